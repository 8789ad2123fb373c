"""Where a blob runs, and what a run gives back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Protocol

import numpy as np

from blobkit._base.errors import InputError
from blobkit._base.progress import log
from blobkit.device.discovery import find_device, may_have_npu
from blobkit.device.options import DeviceOptions, parse_index
from blobkit.formats.blob import BlobFile
from blobkit.formats.dtypes import numpy_dtype
from blobkit.formats.tasks.schedule import ActTask
from blobkit.oracle.call import Outcome
from blobkit.oracle.emulator import Settings, emulate
from blobkit.running.arrays import Array

if TYPE_CHECKING:
    from blobkit.device.origin import DeviceRecord

BACKENDS = ("auto", "emulator", "npu")


@dataclass(frozen=True, eq=False)
class RunResult(Mapping[str, Array]):
    """The outputs by name, and what produced them."""

    outputs: Mapping[str, Array]
    backend: str
    shave_cycles: int | None = None  # summed over invocations; only the emulator counts them
    warnings: tuple[str, ...] = field(default=(), repr=False)
    device: DeviceRecord | None = field(default=None, repr=False)  # the chip and the versions, from an NPU

    def __getitem__(self, name: str) -> Array:
        return self.outputs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.outputs)

    def __len__(self) -> int:
        return len(self.outputs)


class Session(Protocol):
    """One blob, loaded on one backend."""

    backend: str

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array] | None = None) -> RunResult:
        """The arrays are in port order and already checked. Results go into `outputs` if it is given."""

    def allocate(self, shape: tuple[int, ...], dtype: str) -> Array:
        """A zeroed array that `run` needs no copy of. It stays readable after `close`."""

    def close(self) -> None: ...


class EmulatorSession:
    backend = "emulator"

    def __init__(self, blob: BlobFile, settings: Settings) -> None:
        self.blob, self.settings = blob, settings
        self.outcomes: Mapping[ActTask, Outcome] = {}  # of the last run, if it was profiled

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array] | None = None) -> RunResult:
        emulation = emulate(self.blob, inputs, self.settings)
        if self.settings.profile:
            self.outcomes = emulation.outcomes
        for target, array in zip(outputs or (), emulation.outputs, strict=False):
            target[...] = array
        names = (port.name for port in self.blob.metadata.outputs)
        arrays = dict(zip(names, outputs or emulation.outputs, strict=True))
        return RunResult(arrays, self.backend, emulation.shave_cycles, emulation.warnings)

    def allocate(self, shape: tuple[int, ...], dtype: str) -> Array:
        return np.zeros(shape, numpy_dtype(dtype))

    def close(self) -> None:
        """The emulator holds nothing that needs releasing."""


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
    needs_emulator = settings.profile or settings.stand_ins
    if name == "npu" and needs_emulator:
        raise InputError("only the emulator can profile a kernel or stand in for one", "Use that backend.")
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


@cache
def _say_once(message: str) -> None:
    log.warning(message)
