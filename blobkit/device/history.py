"""What has already worked on this machine's NPU. It is in the cache: losing it only brings back caution."""

from __future__ import annotations

import hashlib
import json
import platform
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from blobkit._base import VERSION
from blobkit._base.cache import cache_folder, cache_root, digest
from blobkit._base.errors import InputError
from blobkit._base.files import write_atomic
from blobkit.device.info import DeviceInfo
from blobkit.device.options import loader_path
from blobkit.formats.shave.forms import Form
from blobkit.formats.shave.timing import latency

_FORMAT = "devices-v1"
_FORMS = "forms.txt"
_LAST_LOSS = "last-loss.json"


class History:
    """Another machine, driver, firmware interface or blobkit starts with none."""

    def __init__(self, device: DeviceInfo) -> None:
        versions = (device.driver_version, device.loader_abi, device.mapped_inference, VERSION)
        identity = (platform.node(), loader_path(), device.index, device.device_id, *versions)
        self._chip = str(device.chip)
        self._folder = f"{_FORMAT}/{digest(map(str, identity))[:32]}"

    def has(self, entry: str) -> bool:
        with suppress(OSError):
            return self._path(entry).exists()
        return False

    def add(self, entry: str) -> None:
        write_atomic(cache_folder(self._folder) / entry, b"")

    def remove(self, entry: str) -> None:
        with suppress(OSError):
            self._path(entry).unlink()

    def set_passed_forms(self, forms: Iterable[Form]) -> None:
        lines = sorted(f"{self._form_entry(form)}\n" for form in forms)
        write_atomic(cache_folder(self._folder) / _FORMS, "".join(lines).encode())

    def untried_forms(self, forms: Iterable[Form]) -> list[str]:
        """Their labels. No rung's entry stands for a form, so an older history vouches for none."""
        passed: set[str] = set()
        with suppress(OSError, ValueError):
            passed.update(self._path(_FORMS).read_text("ascii").splitlines())
        return sorted({form.label for form in forms if self._form_entry(form) not in passed})

    def _form_entry(self, form: Form) -> str:
        """A pass lapses if the form's encoding or latency is corrected."""
        return f"{form.label} {form.size_class} {form.value:x} {latency(form, self._chip)}"

    def _path(self, entry: str) -> Path:
        return cache_root() / self._folder / entry


def blob_entry(content: bytes) -> str:
    """This blob has run to its end."""
    return f"ran-{hashlib.sha256(content).hexdigest()}"


def rung_entry(rung: str) -> str:
    """This rung of the self-test has passed."""
    return f"passed-{rung}"


def note_loss(model: str, cause: str) -> None:
    fields = {
        "time": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "model": model,
        "cause": cause,
    }
    with suppress(InputError):
        write_atomic(cache_folder(_FORMAT) / _LAST_LOSS, json.dumps(fields).encode())


def last_loss() -> str | None:
    try:
        fields = json.loads((cache_root() / _FORMAT / _LAST_LOSS).read_bytes())
        return f"at {fields['time']}, running {fields['model']!r}: {fields['cause']}"
    except (OSError, ValueError, KeyError, TypeError):
        return None
