"""Whether a blob fits a device, and which part is too old if it does not."""

from __future__ import annotations

import sys

from blobkit._base.errors import UnsupportedError
from blobkit.device.errors import UPDATE_DRIVER
from blobkit.device.info import DeviceInfo
from blobkit.formats.blob import BlobFile

_RECOMPILE = "Compile the model for this device, with `blobkit compile --compiler driver`."
_UPDATE_FIRMWARE = (
    f"{UPDATE_DRIVER} It brings the firmware."
    if sys.platform == "win32"
    else "Update the firmware (the package intel-fw-npu, or linux-firmware), then reload intel_vpu."
)


def require_fit(blob: BlobFile, device: DeviceInfo) -> None:
    """The driver makes the same checks, but answers them all with one code."""
    if blob.trailer and blob.trailer.fields.init_sizes:
        raise UnsupportedError("this is a weightless export", "Export the model with its weights.")
    if blob.metadata.profiling_outputs:
        raise UnsupportedError(
            "this blob was compiled for profiling, and blobkit does not collect a device's counters",
            "Compile it without PERF_COUNT, or run it through OpenVINO.",
        )
    if mismatch := _mismatch(blob, device):
        versions = blob.versions
        sides = (
            ("blob:  ", blob.chip, blob.metadata.tiles, versions.loader_abi, versions.mapped_inference),
            ("device:", device.chip, device.tiles, device.loader_abi, device.mapped_inference),
        )
        rows = (
            f"  {side} NPU{chip or '?'}, tiles {tiles}, ELF {elf or '?'}, mapped inference {tasks or '?'}"
            for side, chip, tiles, elf, tasks in sides
        )
        raise UnsupportedError("\n".join([mismatch[0], *rows]), mismatch[1])


def _mismatch(blob: BlobFile, device: DeviceInfo) -> tuple[str, str] | None:
    """The cause and the advice. What either side does not state is left to the driver."""
    if device.chip and blob.chip != device.chip:
        return f"the blob is for NPU{blob.chip}, and npu:{device.index} is an NPU{device.chip}", _RECOMPILE
    if 0 < device.tiles < blob.metadata.tiles:
        return (
            f"the blob needs {blob.metadata.tiles} tiles, and npu:{device.index} has {device.tiles}",
            f"{_RECOMPILE} Or set the compiler option NPU_TILES to {device.tiles}.",
        )
    for part, needed, offered, update in (
        ("driver", blob.versions.loader_abi, device.loader_abi, UPDATE_DRIVER),
        ("firmware", blob.versions.mapped_inference, device.mapped_inference, _UPDATE_FIRMWARE),
    ):
        if needed and offered:
            # The major versions must be equal, the blob's minor may be lower, and the patch level is free.
            blob_side, device_side = (tuple(map(int, text.split(".")[:2])) for text in (needed, offered))
            if blob_side > device_side:
                return f"the {part} is too old for this blob", f"{update} Or: {_RECOMPILE}"
            if blob_side[0] < device_side[0]:
                return f"the blob is too old for this {part}", _RECOMPILE
    return None
