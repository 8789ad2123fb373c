"""Which compiler, toolchain and backend a run uses, and their versions."""

from __future__ import annotations

import platform
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from blobkit._base import VERSION
from blobkit._base.errors import BlobkitError
from blobkit.compiling.compilers import CompilerOptions, compiler_identity
from blobkit.device.discovery import find_device, may_have_npu
from blobkit.device.info import DeviceInfo
from blobkit.device.options import parse_index
from blobkit.device.origin import toolchain_version
from blobkit.formats.chips import DEFAULT_CHIP
from blobkit.patches.toolchains import BuildOptions
from blobkit.running.backends import split_backend

COMPILE_SECONDS = 120.0  # for one small graph
_LIBRARIES = ("numpy", "hypothesis", "llvmlite", "wasmtime", "ziglang")


@dataclass(frozen=True)
class Tools:
    chip: str | None = None
    compiler: str | None = None
    openvino: str | None = None
    toolchain: str = "auto"
    backend: str = "auto"

    def __post_init__(self) -> None:
        split_backend(self.backend)

    def device(self) -> DeviceInfo | None:
        """The NPU that runs may go to. One that was asked for by name must be there."""
        name, colon, number = split_backend(self.backend)
        if name == "npu":
            return find_device(parse_index(number, repr(self.backend)) if colon else None)
        try:
            return find_device() if name == "auto" and may_have_npu() else None
        except BlobkitError:
            return None

    def compiler_options(self) -> CompilerOptions:
        """With no compiler named, the emulator gets the builtin one, which is ten times as quick."""
        device = self.device()
        devices_chip = device.chip if device else None
        chip = str(self.chip) if self.chip else devices_chip
        is_quick = device is None and chip in (None, DEFAULT_CHIP) and not self.openvino
        compiler = self.compiler or ("builtin" if is_quick else "auto")
        return CompilerOptions(compiler, chip, timeout=COMPILE_SECONDS, openvino=self.openvino)

    def environment(self) -> dict[str, Any]:
        """Everything that a result depends on, and nothing that names the user or the machine."""
        compiler, chip, version = compiler_identity(self.compiler_options()).split(" ", 2)
        toolchain = "movitools" if BuildOptions(self.toolchain).movitools() else "open"
        device = self.device()
        # What follows the number of a Linux kernel can be its builder's name.
        release = (
            platform.version() if platform.system() == "Windows" else platform.release().partition("-")[0]
        )
        facts = device.to_json() if device else {}
        return {
            "blobkit": VERSION,
            "chip": chip,
            "compiler": f"{compiler} {version}".strip(),
            "toolchain": f"{toolchain} ({toolchain_version(toolchain)})",
            **{f"device.{key}": value for key, value in facts.items() if not key.endswith("index")},
            "system": f"{platform.system()} {release}",
            "machine": platform.machine(),
            "python": platform.python_version(),
            **{name: metadata.version(name) for name in _LIBRARIES},
        }
