"""The `npu` backend. A blob's first run on a device is checked and isolated; later ones are in-process."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from blobkit._base.errors import InputError
from blobkit._base.jobs import require_unchanged
from blobkit.device import child, history
from blobkit.device.compatibility import require_fit
from blobkit.device.driver import open_device
from blobkit.device.errors import DeviceLost
from blobkit.device.info import DeviceInfo
from blobkit.device.options import DeviceOptions, loader_path
from blobkit.device.origin import DeviceRecord
from blobkit.device.turns import Turn
from blobkit.formats.blob import BlobFile
from blobkit.oracle.emulator import Settings
from blobkit.running.arrays import Array
from blobkit.running.npu_loaded import LoadedBlob, SharedArrays, port_view
from blobkit.running.preflight import preflight
from blobkit.running.sessions import RunResult

LOADING_SECONDS = 60.0  # what a child may take to start and load the blob, on top of the timeout

_forks = 0  # since this process's first ancestor; quicker to look at than the process id


def _count_fork() -> None:
    global _forks
    _forks += 1


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_count_fork)


class NpuSession:
    backend = "npu"

    def __init__(
        self, blob: BlobFile, device: DeviceInfo, settings: Settings, options: DeviceOptions
    ) -> None:
        require_fit(blob, device)
        self.blob = blob
        self.device = device
        self.settings = settings
        self.options = options
        self.record = DeviceRecord.of(blob, device)
        self._loader = loader_path()
        self._content = bytes(blob.elf.raw)
        require_unchanged(blob.part.data)
        self._takes_turns = blob.metadata.tiles == 1
        self._names = [port.name for port in blob.metadata.outputs]
        self._history = history.History(device)
        self._entry = history.blob_entry(self._content)
        self._has_run = self._history.has(self._entry)
        self._shared: SharedArrays | None = None
        self._loaded: LoadedBlob | None = None
        self._turn = threading.Lock()
        self._forks = _forks

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array] | None = None) -> RunResult:
        if self._forks != _forks:
            raise _forked()
        warnings: tuple[str, ...] = ()
        with self._turn:
            try:
                if self._has_run and not self.options.isolate:
                    results = (self._loaded or self._load()).run(inputs, outputs)
                else:
                    if self.options.preflight and not self._has_run:
                        require_unchanged(self.blob.part.data)
                        warnings = preflight(self.blob, inputs, self.settings)
                    results = self._run_in_child(inputs, outputs)
            except DeviceLost as loss:
                self._start_afresh(loss)
                raise
        return RunResult(dict(zip(self._names, results, strict=True)), "npu", None, warnings, self.record)

    def allocate(self, shape: tuple[int, ...], dtype: str) -> Array:
        if self._forks != _forks:
            raise _forked()
        with self._turn:
            return self._arrays().allocate(shape, dtype)

    def close(self) -> None:
        if self._forks == _forks:
            with self._turn:
                self._unload()

    def _arrays(self) -> SharedArrays:
        if self._shared is None:
            self._shared = SharedArrays(open_device(self._loader, self.device.index))
        return self._shared

    def _load(self) -> LoadedBlob:
        turn = Turn(self._loader, self.device.index) if self._takes_turns else None
        self._loaded = LoadedBlob(
            self._arrays(), self._content, self.blob.metadata, self.options.timeout, turn
        )
        return self._loaded

    def _unload(self) -> None:
        """The context itself lasts until its last shared array is gone."""
        loaded = self._loaded
        self._loaded = None
        self._shared = None
        if loaded:
            loaded.runner.close()

    def _start_afresh(self, loss: DeviceLost) -> None:
        """If the caller runs this blob again, it is as a new one, in a new context."""
        self._has_run = False
        self._history.remove(self._entry)
        history.note_loss(self.blob.metadata.name, loss.cause)
        self._unload()

    def _run_in_child(self, inputs: Sequence[Array], outputs: Sequence[Array] | None) -> Sequence[Array]:
        metadata = self.blob.metadata
        parts: list[child.Part] = [[self._content]]
        for port, array in zip(metadata.inputs, inputs, strict=True):
            cells = np.empty(port.nbytes, np.uint8)
            port_view(port, cells)[...] = array
            parts.append([cells.data])
        request = {
            "job": "run",
            "loader": self._loader,
            "index": self.device.index,
            "takes_turns": self._takes_turns,
            "timeout": self.options.timeout,
            "inputs": [port.nbytes for port in metadata.inputs],
            "outputs": [port.nbytes for port in metadata.outputs],
        }
        reply = child.ask(request, parts, deadline=self.options.timeout + LOADING_SECONDS)
        self._has_run = True
        with suppress(InputError):  # a read-only cache costs only time
            self._history.add(self._entry)
        results = [
            port_view(port, np.frombuffer(raw, np.uint8)).copy()
            for port, raw in zip(metadata.outputs, reply.parts, strict=True)
        ]
        for target, array in zip(outputs or (), results, strict=False):
            target[...] = array
        return outputs or results


def _forked() -> InputError:
    return InputError("this blob was loaded before the process forked", "Start workers with `spawn`.")
