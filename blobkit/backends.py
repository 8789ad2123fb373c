"""Where a blob runs, and what a run gives back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

import numpy as np

from blobkit._base.errors import InputError, MissingToolError
from blobkit._base.progress import log
from blobkit.arrays import Array
from blobkit.formats.blob import BlobFile
from blobkit.formats.dtypes import numpy_dtype
from blobkit.oracle.emulator import Settings, emulate

BACKENDS = ("auto", "emulator", "npu")


@dataclass(frozen=True, eq=False)
class RunResult(Mapping[str, Array]):
    """The outputs by name, and what produced them."""

    outputs: Mapping[str, Array]
    backend: str
    shave_cycles: int | None = None  # summed over invocations; only the emulator counts them
    warnings: tuple[str, ...] = field(default=(), repr=False)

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

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array] | None = None) -> RunResult:
        emulation = emulate(self.blob, inputs, self.settings)
        for target, array in zip(outputs or (), emulation.outputs, strict=False):
            target[...] = array
        names = (port.name for port in self.blob.metadata.outputs)
        arrays = dict(zip(names, outputs or emulation.outputs, strict=True))
        return RunResult(arrays, self.backend, emulation.shave_cycles, emulation.warnings)

    def allocate(self, shape: tuple[int, ...], dtype: str) -> Array:
        return np.zeros(shape, numpy_dtype(dtype))

    def close(self) -> None:
        """The emulator keeps nothing between runs."""


def open_session(blob: BlobFile, backend: str = "auto", settings: Settings | None = None) -> Session:
    """A backend chosen by name never falls back to another."""
    if backend not in BACKENDS:
        raise InputError(f"unknown backend {backend!r}", f"Choose one of {', '.join(BACKENDS)}.")
    if backend == "npu":
        raise MissingToolError("this version of blobkit cannot run on a device", "Use the emulator backend.")
    if backend == "auto":
        _say_once("No NPU is in use: running on the emulator.")
    return EmulatorSession(blob, settings or Settings())


@cache
def _say_once(message: str) -> None:
    log.warning(message)
