"""What has already worked on this machine's NPU. It is in the cache: losing it only brings back caution."""

from __future__ import annotations

import hashlib
import json
import platform
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from blobkit._base import VERSION
from blobkit._base.cache import cache_folder, cache_root, digest
from blobkit._base.errors import InputError
from blobkit._base.files import write_atomic
from blobkit.device.info import DeviceInfo
from blobkit.device.options import loader_path

_FORMAT = "devices-v1"
_LAST_LOSS = "last-loss.json"


class History:
    """Another machine, driver, firmware interface or blobkit starts with none."""

    def __init__(self, device: DeviceInfo) -> None:
        versions = (device.driver_version, device.loader_abi, device.mapped_inference, VERSION)
        identity = (platform.node(), loader_path(), device.index, device.device_id, *versions)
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
