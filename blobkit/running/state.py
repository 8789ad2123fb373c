"""Carrying a model's variables from each run to the next, on any back end."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from blobkit._base.errors import InputError, UnsupportedError
from blobkit.formats.container.metadata import Metadata, Port
from blobkit.formats.container.variables import (
    ASSIGN_PREFIX,
    READ_PREFIX,
    STARTED_SUFFIX,
    is_state,
    without_state,
)
from blobkit.formats.dtypes import numpy_dtype
from blobkit.running.arrays import Array, describe, require_match
from blobkit.running.sessions import RunResult, Session


def state_ports(metadata: Metadata) -> list[Port]:
    """Each variable under the model's name for it."""
    read, assigned = (
        {
            Port(port.name.removeprefix(prefix), port.shape, port.dtype): None
            for port in side
            if is_state(port.name)
        }
        for side, prefix in ((metadata.inputs, READ_PREFIX), (metadata.outputs, ASSIGN_PREFIX))
    )
    for port in read.keys() ^ assigned.keys():
        raise UnsupportedError(
            f"its variable {describe(port)} is not both read and assigned, in one shape and type",
            "Carry the state yourself: `Blob.run` takes and gives it as ports.",
        )
    return list(read)


class StatefulSession:
    """A session whose arrays are those of the ordinary ports only.

    Each variable has two arrays in the back end's own memory, which change roles after a run that succeeds.
    """

    def __init__(self, session: Session, metadata: Metadata) -> None:
        self.backend = session.backend
        self._session = session
        self._metadata = metadata
        self._ports = {port.name: port for port in state_ports(metadata)}
        self._current, self._next = (
            {name: session.allocate(port.shape, port.dtype) for name, port in self._ports.items()}
            for _ in range(2)
        )
        self._turn = threading.Lock()

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array] | None = None) -> RunResult:
        ports = without_state(self._metadata.outputs)
        outputs = outputs or [np.empty(port.shape, numpy_dtype(port.dtype)) for port in ports]
        with self._turn:
            result = self._session.run(
                _merged(self._metadata.inputs, inputs, self._current, READ_PREFIX),
                _merged(self._metadata.outputs, outputs, self._next, ASSIGN_PREFIX),
            )
            self._current, self._next = self._next, self._current
        return replace(result, outputs={port.name: array for port, array in zip(ports, outputs, strict=True)})

    def stored(self) -> dict[str, Array]:
        """A copy of every variable, blobkit's own flags included."""
        with self._turn:
            return {name: array.copy() for name, array in self._current.items()}

    def store(self, values: Mapping[str, Array]) -> None:
        """Variables that are not named become zero."""
        for name, value in values.items():
            if name not in self._ports:
                known = (describe(port) for port in self._ports.values() if STARTED_SUFFIX not in port.name)
                raise InputError(f"the model has no variable {name!r}", f"It has {'; '.join(known)}.")
            require_match(self._ports[name], np.shape(value), np.asarray(value).dtype, "variable")
        with self._turn:
            for name, array in self._current.items():
                array[...] = values.get(name, 0)

    def values(self) -> dict[str, Array]:
        """The model's own variables, less those whose flag says that they still mean their initial value."""
        stored = self.stored()
        own = (name for name in stored if not name.endswith(STARTED_SUFFIX))
        return {name: stored[name] for name in own if np.all(stored.get(name + STARTED_SUFFIX, True))}

    def assign(self, values: Mapping[str, Array]) -> None:
        flags = self._ports.keys() & {name + STARTED_SUFFIX for name in values}
        self.store({**values, **dict.fromkeys(flags, np.ones(1, np.float16))})

    def allocate(self, shape: tuple[int, ...], dtype: str) -> Array:
        return self._session.allocate(shape, dtype)

    def close(self) -> None:
        self._session.close()


def carrying_state(session: Session, metadata: Metadata) -> Session:
    """The session itself, if the blob has no variables."""
    return StatefulSession(session, metadata) if state_ports(metadata) else session


def _merged(
    ports: Sequence[Port], ordinary: Sequence[Array], state: Mapping[str, Array], prefix: str
) -> list[Array]:
    given = iter(ordinary)
    return [state[port.name.removeprefix(prefix)] if is_state(port.name) else next(given) for port in ports]
