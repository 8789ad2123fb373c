"""The `driver` compiler: Intel's own, as the NPU's driver brings it. BLOBKIT_DEVICE chooses the device."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType

from blobkit._base.cache import cached
from blobkit._base.errors import MissingToolError, ToolError, UnsupportedError
from blobkit.device.discovery import find_device, may_have_npu
from blobkit.device.info import DeviceInfo, describe_product
from blobkit.device.options import checked_timeout, loader_path

DEFAULT_TIMEOUT = 600.0


def is_available() -> bool:
    """Whether there is an NPU whose driver has a compiler. With no NPU, this starts nothing."""
    try:
        return may_have_npu() and find_device().has_compiler
    except (MissingToolError, ToolError):
        return False


def provenance() -> DeviceInfo:
    """The device and the driver that `compile_ir` uses."""
    return find_device()


def chip() -> str:
    """The chip that `compile_ir` compiles for, such as "3720"."""
    device = find_device()
    if device.chip is None:
        raise UnsupportedError(f"the device is {describe_product(device.device_id)}", "Upgrade blobkit.")
    return device.chip


def compile_ir(
    xml: bytes,
    weights: bytes,
    *,
    config: Mapping[str, str] = MappingProxyType({}),
    timeout: float = DEFAULT_TIMEOUT,
) -> bytes:
    """Compile an OpenVINO IR model to a bare blob for this machine's NPU.

    Raises CompileError if the compiler refuses the model, and ToolError if it crashes or takes more than
    `timeout` seconds.
    """
    from blobkit.device import child
    from blobkit.formats.wrappers.ir_payload import payload_parts
    from blobkit.intel.diagnostics import Refusal, compile_error
    from blobkit.intel.flags import format_build_flags

    timeout = checked_timeout(timeout)
    flags = format_build_flags(config)
    device = find_device()
    if not device.has_compiler:
        raise MissingToolError(
            "the NPU's driver has no compiler",
            "Install its package (intel-driver-compiler-npu), or run `blobkit setup` for the offline one.",
        )

    def run_compiler() -> bytes:
        request = {"job": "compile", "loader": loader_path(), "index": device.index, "flags": flags}
        reply = child.ask(request, [payload_parts(device.compiler_version, xml, weights)], deadline=timeout)
        if not reply.parts:
            raise compile_error(Refusal(reply.result["log"], reply.printed), xml)
        return reply.parts[0]

    return cached("blobs", ("driver", loader_path(), repr(device), flags, xml, weights), run_compiler)
