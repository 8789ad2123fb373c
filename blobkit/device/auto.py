"""Whether `auto` may send a blob to this machine's NPU."""

from __future__ import annotations

from blobkit._base.errors import MissingToolError, ToolError, UnsupportedError
from blobkit.device.compatibility import require_fit
from blobkit.device.discovery import find_device
from blobkit.device.history import History, rung_entry
from blobkit.device.origin import rungs_needed, slots_to_vouch_for
from blobkit.formats.blob import BlobFile

_CODE = {
    "open": "code from the open toolchain",
    "builtin": "a blob from the builtin compiler",
    "external": "an external kernel",
}
_FORMS_NAMED = 3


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
    untried = [_CODE[rung] for rung in rungs_needed(blob) if not history.has(rung_entry(rung))]
    if untried := untried or _untried_code(blob, history):
        return (
            f"This runs on the emulator: {' and '.join(untried)} has not passed the self-test on this NPU. "
            "Run `blobkit doctor --self-test`, or choose the backend `npu` by name."
        )
    return None


def _untried_code(blob: BlobFile, history: History) -> list[str]:
    slots = slots_to_vouch_for(blob)
    labels = history.untried_forms({slot.form for slot in slots if slot.form})
    labels += sorted({f"{slot.unit.name}.{slot.name}" for slot in slots if not slot.form})
    more = f" and {len(labels) - _FORMS_NAMED} more forms" if len(labels) > _FORMS_NAMED else ""
    return [f"code with {' '.join(labels[:_FORMS_NAMED])}{more}"] if labels else []


def _first_line(text: str) -> str:
    return text.partition("\n")[0]
