"""Which device to use and how carefully, from arguments or else from BLOBKIT_* variables."""

from __future__ import annotations

import math
import os
import sys
from dataclasses import dataclass

from blobkit._base.errors import InputError

DEFAULT_TIMEOUT = 90.0  # longer than Linux lets a job run, so that a hang is reported by the driver
LOADER_VARIABLE = "BLOBKIT_ZE_LOADER"
_SWITCH = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


def loader_path() -> str:
    if chosen := os.environ.get(LOADER_VARIABLE):
        return chosen
    if sys.platform == "win32":  # by its full path, so that no DLL in the working folder is taken for it
        return os.environ.get("SYSTEMROOT", "C:\\Windows") + "\\System32\\ze_loader.dll"
    return "libze_loader.so.1"


def parse_index(text: str, where: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InputError(f"{where} does not name a device", "Give its number; `blobkit doctor` lists them.")
    return int(text)


def default_index() -> int:
    text = os.environ.get("BLOBKIT_DEVICE", "").strip()
    return parse_index(text, f"BLOBKIT_DEVICE={text!r}") if text else 0


def checked_timeout(given: float | str, where: str = "the timeout") -> float:
    try:
        seconds = float(given)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 1e6:
        raise InputError(f"{where} is {given!r}", "Give a positive number of seconds, up to a million.")
    return seconds


@dataclass(frozen=True)
class DeviceOptions:
    index: int
    timeout: float  # seconds for one inference
    preflight: bool
    isolate: bool  # every run in a child process, not only a blob's first

    @classmethod
    def resolve(
        cls,
        index: int | None = None,
        timeout: float | None = None,
        preflight: bool | None = None,
        isolate: bool | None = None,
    ) -> DeviceOptions:
        if timeout is None:
            variable = "BLOBKIT_NPU_TIMEOUT"
            timeout = checked_timeout(os.environ.get(variable) or DEFAULT_TIMEOUT, variable)
        return cls(
            default_index() if index is None else index,
            checked_timeout(timeout),
            not _switch("BLOBKIT_SKIP_PREFLIGHT") if preflight is None else preflight,
            _switch("BLOBKIT_NPU_ISOLATE") if isolate is None else isolate,
        )


def _switch(variable: str) -> bool:
    text = os.environ.get(variable, "").strip().lower()
    if text not in _SWITCH:
        raise InputError(f"{variable} is {text!r}", "Set it to 1 or 0.")
    return _SWITCH[text]
