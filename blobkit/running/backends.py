"""Choosing where a blob runs."""

from __future__ import annotations

from contextlib import closing
from functools import cache

from blobkit._base.errors import InputError
from blobkit._base.progress import log
from blobkit.device.discovery import find_device, may_have_npu
from blobkit.device.options import DeviceOptions, parse_index
from blobkit.formats.blob import BlobFile
from blobkit.oracle.emulator import Settings
from blobkit.running.arrays import Inputs, in_port_order
from blobkit.running.sessions import EmulatorSession, RunResult, Session

BACKENDS = ("auto", "emulator", "npu")


def split_backend(backend: str) -> tuple[str, str, str]:
    """`npu:1` as its name, its colon and its number."""
    name, colon, number = backend.partition(":") if isinstance(backend, str) else ("", "", "")
    if name not in BACKENDS or (colon and name != "npu"):
        raise InputError(f"unknown backend {backend!r}", f"Choose one of {', '.join(BACKENDS)} or npu:N.")
    return name, colon, number


def open_session(
    blob: BlobFile,
    backend: str = "auto",
    settings: Settings | None = None,
    *,
    timeout: float | None = None,
    preflight: bool | None = None,
    isolate: bool | None = None,
) -> Session:
    """A backend chosen by name never falls back to another. `npu:1` is the second device.

    On a device, `settings` govern the pre-flight. The keywords default to BLOBKIT_NPU_TIMEOUT,
    BLOBKIT_SKIP_PREFLIGHT and BLOBKIT_NPU_ISOLATE.
    """
    name, colon, number = split_backend(backend)
    settings = settings or Settings()
    needs_emulator = settings.profile or settings.stand_ins or settings.keep_subnormals
    if name == "npu" and needs_emulator:
        raise InputError(
            "only the emulator can profile a kernel, stand in for one or keep subnormals", "Use that backend."
        )
    if name == "emulator" or needs_emulator:
        return EmulatorSession(blob, settings)
    if name == "auto" and not may_have_npu():
        _say_once("No NPU is in use: running on the emulator.")
        return EmulatorSession(blob, settings)

    from blobkit.device.auto import objection
    from blobkit.running.npu_session import NpuSession

    index = parse_index(number, repr(backend)) if colon else None
    options = DeviceOptions.resolve(index, timeout, preflight, isolate)
    if name == "auto" and (reason := objection(blob, options.index)):
        _say_once(reason)
        return EmulatorSession(blob, settings)
    return NpuSession(blob, find_device(options.index), settings, options)


def run_once(blob: BlobFile, inputs: Inputs, backend: str, settings: Settings) -> RunResult:
    arrays = in_port_order(blob.metadata.inputs, inputs)
    with closing(open_session(blob, backend, settings)) as session:
        return session.run(arrays)


@cache
def _say_once(message: str) -> None:
    log.warning(message)
