"""A blob that is loaded on a back end, and what a run of it gives back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np

from blobkit._base.jobs import require_unchanged
from blobkit.formats.blob import BlobFile
from blobkit.formats.dtypes import numpy_dtype
from blobkit.formats.tasks.schedule import ActTask
from blobkit.oracle.call import Outcome
from blobkit.oracle.console import Printed
from blobkit.oracle.emulator import Settings, emulate
from blobkit.running.arrays import Array

if TYPE_CHECKING:
    from blobkit.device.origin import DeviceRecord


@dataclass(frozen=True, eq=False)
class RunResult(Mapping[str, Array]):
    """The outputs by name, and what produced them."""

    outputs: Mapping[str, Array]
    backend: str
    shave_cycles: int | None = None  # summed over invocations; only the emulator counts them
    warnings: tuple[str, ...] = field(default=(), repr=False)
    device: DeviceRecord | None = field(default=None, repr=False)  # the chip and the versions, from an NPU
    # The subnormals that each operation turned into zeros; only the emulator counts them.
    flushes: Mapping[str, int] = field(default_factory=dict, repr=False)
    printed: tuple[Printed, ...] = field(default=(), repr=False)  # by kernels, on the emulator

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
        self.blob = blob
        self.settings = settings
        self.outcomes: Mapping[ActTask, Outcome] = {}  # of the last run, if it was profiled

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array] | None = None) -> RunResult:
        require_unchanged(self.blob.part.data)
        try:
            emulation = emulate(self.blob, inputs, self.settings)
        finally:
            require_unchanged(self.blob.part.data)
        if self.settings.profile:
            self.outcomes = emulation.outcomes
        for target, array in zip(outputs or (), emulation.outputs, strict=False):
            target[...] = array
        names = (port.name for port in self.blob.metadata.outputs)
        arrays = dict(zip(names, outputs or emulation.outputs, strict=True))
        return RunResult(
            arrays,
            self.backend,
            emulation.shave_cycles,
            emulation.warnings,
            flushes=emulation.flushes,
            printed=emulation.printed,
        )

    def allocate(self, shape: tuple[int, ...], dtype: str) -> Array:
        return np.zeros(shape, numpy_dtype(dtype))

    def close(self) -> None:
        """The emulator holds nothing that needs releasing."""
