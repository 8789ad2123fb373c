"""Whether `auto` may send a blob to this machine's NPU."""

from __future__ import annotations

from blobkit._base.errors import MissingToolError, ToolError, UnsupportedError
from blobkit.device.compatibility import require_fit
from blobkit.device.discovery import find_device
from blobkit.device.history import History, rung_entry
from blobkit.device.origin import rungs_needed
from blobkit.formats.blob import BlobFile

_CODE = {"open": "code from the open toolchain", "builtin": "a blob from the builtin compiler"}


def objection(blob: BlobFile, index: int) -> str | None:
    """Why the emulator runs it instead, and how to go on; None if the device may."""
    try:
        device = find_device(index)
        require_fit(blob, device)
    except (MissingToolError, ToolError) as error:
        return f"This runs on the emulator: {_first_line(error.cause)}. See `blobkit doctor`."
    except UnsupportedError as error:
        return f"This runs on the emulator: {_first_line(error.cause)}. `--backend npu` says more."
    history = History(device)
    if untried := [_CODE[rung] for rung in rungs_needed(blob) if not history.has(rung_entry(rung))]:
        return (
            f"This runs on the emulator: {' and '.join(untried)} has not passed the self-test on this NPU. "
            "Run `blobkit doctor --self-test`, or choose the backend `npu` by name."
        )
    return None


def _first_line(text: str) -> str:
    return text.partition("\n")[0]
