"""The three graph compilers, and the choice between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from blobkit._base.errors import InputError, MissingToolError, UnsupportedError
from blobkit._base.progress import log
from blobkit.compiling import builtin
from blobkit.compiling.carrier import Carrier
from blobkit.compiling.requests import Request
from blobkit.device import compiler as driver
from blobkit.device.discovery import default_chip
from blobkit.formats.blob import BlobFile
from blobkit.formats.chips import chip_named
from blobkit.graph import Graph, SerializedIR
from blobkit.intel import external, offline

COMPILERS = ("auto", "builtin", "offline", "driver")
_PROVENANCE_FIELDS = (
    "driver_index",
    "device_index",
    "driver_version",
    "vendor_id",
    "device_id",
    "graph_extension_version",
    "compiler_version",
)
_INTEL_VENDOR_ID = 0x8086


@dataclass(frozen=True)
class CompilerOptions:
    compiler: str = "auto"
    chip: str | None = None  # by default the device's, or else DEFAULT_CHIP
    config: Mapping[str, str] = field(default_factory=dict)
    timeout: float = offline.DEFAULT_TIMEOUT
    openvino: str | None = None  # the release that the offline compiler comes from

    def __post_init__(self) -> None:
        if self.compiler not in COMPILERS:
            raise InputError(f"unknown compiler {self.compiler!r}", f"Choose one of {', '.join(COMPILERS)}.")
        if self.chip is not None:
            chip_named(self.chip)


def compile_carrier(
    graph: Graph, requests: Sequence[Request], options: CompilerOptions
) -> tuple[Carrier, SerializedIR | None]:
    """`auto` takes Intel's compiler when one is present. A compiler chosen by name never falls back."""
    name, chip = _choose(options)
    if name == "builtin":
        if options.compiler == "auto" and (reason := builtin.obstacle(graph, requests, chip)):
            raise MissingToolError(
                f"Intel's compiler is not installed, and the builtin one cannot take this graph: {reason}",
                "Run `blobkit setup`.",
            )
        return builtin.compile_builtin(graph, requests, chip), None
    fallback = _fallback(name, chip, graph, requests, options)
    try:
        carrier, ir = _compile_with_intel(name, chip, graph, requests, options)
    except UnsupportedError as error:
        if not fallback:
            raise
        reason = error.cause
    else:
        failed = zip(requests, carrier.placements, strict=True)
        reason = next((f"{r}: {p.reason}" for r, p in failed if not p.invocations), None)
        if (
            fallback == "builtin"
            and not reason
            and (linked := _linked_for_built_code(graph, requests, carrier))
        ):
            return linked, None
        if not reason or not fallback or any(request.custom.patch_targets for request in requests):
            return carrier, ir
    log.warning("Using the %s compiler, since the %s one could not carry %s.", fallback, name, reason)
    if fallback == "offline":
        return _compile_with_intel(fallback, chip, graph, requests, options)
    return builtin.compile_builtin(graph, requests, chip), None


def _linked_for_built_code(graph: Graph, requests: Sequence[Request], carrier: Carrier) -> Carrier | None:
    """On NPU3720 an external kernel reads DDR, which takes a special build. The builtin compiler uses CMX."""
    pairs = zip(requests, carrier.placements, strict=True)
    built = [request for request, placement in pairs if placement.external and not request.has_c_source]
    if not built:
        return None
    try:
        linked = builtin.compile_builtin(graph, requests, builtin.CHIP)
    except UnsupportedError:
        return None
    log.warning("Using the builtin compiler, since %s has no carrier and comes without C source.", built[0])
    return linked


def _fallback(
    name: str, chip: str, graph: Graph, requests: Sequence[Request], options: CompilerOptions
) -> str | None:
    """Where `auto` turns if the compiler `name` cannot take a node."""
    if options.compiler != "auto":
        return None
    if name == "driver" and offline.is_available(external.RELEASE):
        return "offline"
    return "builtin" if builtin.obstacle(graph, requests, chip) is None else None


def _external_obstacle(name: str, options: CompilerOptions) -> str | None:
    """Why this one of Intel's compilers cannot make external kernels, if it cannot."""
    if name == "driver":
        return "the driver's compiler cannot load blobkit's extension for external kernels"
    version = offline.require_installation(options.openvino).version
    if version != external.RELEASE:
        return f"external kernels need the compiler of OpenVINO {external.RELEASE}, and this is {version}"
    return None


def _choose(options: CompilerOptions) -> tuple[str, str]:
    name = options.compiler
    chip = options.chip
    if name == "driver" or (name == "auto" and not options.openvino and driver.is_available()):
        if chip in (None, driver.chip()):
            return "driver", driver.chip()
        if name == "driver":
            raise InputError(
                f"the driver compiles for NPU{driver.chip()}, not NPU{chip}", "Use the offline compiler."
            )
    if name == "auto":
        name = "offline" if options.openvino or offline.is_available() else "builtin"
    if options.compiler == "builtin":  # it writes one chip's blobs, whatever the device is
        return name, chip or builtin.CHIP
    return name, chip or default_chip()


def _compile_with_intel(
    name: str, chip: str, graph: Graph, requests: Sequence[Request], options: CompilerOptions
) -> tuple[Carrier, SerializedIR]:
    from blobkit.compiling.candidates import Abilities
    from blobkit.compiling.intel import compile_with_intel

    def compile_ir(ir: SerializedIR, config: Mapping[str, str]) -> bytes:
        common: dict[str, Any] = {"config": config, "timeout": options.timeout}
        if name == "driver":
            return driver.compile_ir(ir.xml, ir.weights, **common)
        return offline.compile_ir(ir.xml, ir.weights, chip=chip, version=options.openvino, **common)

    abilities = Abilities(chip, _external_obstacle(name, options))
    blob, placements, ir = compile_with_intel(graph, requests, compile_ir, options.config, abilities)
    return Carrier(blob, name, placements, provenance_of(name, blob)), ir


def provenance_of(compiler: str, blob: BlobFile) -> dict[str, Any]:
    """The fields of NpuProvenance, for a blob that one of Intel's compilers has just made."""
    if compiler == "driver":
        return {key: getattr(driver.provenance(), key) for key in _PROVENANCE_FIELDS}
    return {
        "vendor_id": _INTEL_VENDOR_ID,
        "device_id": chip_named(blob.chip).products[0].pci_id,
        "compiler_version": tuple(int(part) for part in (blob.versions.compiler or "0.0").split(".")),
    }


def compiler_identity(options: CompilerOptions) -> str:
    """Text that changes whenever these options would reach another compiler."""
    name, chip = _choose(options)
    if name == "offline":
        return f"{name} {chip} {offline.require_installation(options.openvino).version}"
    return f"{name} {chip} {driver.provenance() if name == 'driver' else ''}"
