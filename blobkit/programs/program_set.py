"""One program for several static shapes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from blobkit._base import VERSION
from blobkit._base.errors import InputError
from blobkit._base.files import StrPath, write_atomic
from blobkit._base.jobs import job
from blobkit.formats.wrappers.bundle_zip import Bundle, write_bundle
from blobkit.programs.program import Program
from blobkit.running.arrays import Array

SCHEMA = "blobkit.program-set.v1"


class ProgramSet:
    """Programs with the same input names and different shapes. `run` picks by the shapes that it is given."""

    def __init__(self, programs: Iterable[Program]) -> None:
        self.programs = tuple(programs)
        self._last: Program | None = None  # it holds the model's state
        self._by_shapes = {frozenset((c.name, c.shape) for c in p.input_contracts): p for p in self.programs}
        if len({frozenset(name for name, _ in key) for key in self._by_shapes}) != 1:
            raise InputError(
                "a ProgramSet needs programs with the same input names", "Give one or more such."
            )
        if len(self._by_shapes) < len(self.programs):
            raise InputError("two programs take the same shapes", "List each set of shapes once.")

    def __repr__(self) -> str:
        return f"<ProgramSet of {len(self.programs)}: {self._choices()}>"

    def _choices(self) -> str:
        return "; ".join(_spelled((c.name, c.shape) for c in p.input_contracts) for p in self.programs)

    def select(self, shapes: Mapping[str, tuple[int, ...]]) -> Program:
        """The program for these input shapes."""
        program = self._by_shapes.get(frozenset((name, tuple(shape)) for name, shape in shapes.items()))
        if program is None:
            raise InputError(
                f"no program takes {_spelled(shapes.items())}",
                f"Pad the inputs to one of: {self._choices()}.",
            )
        return program

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self._turn_to({name: np.shape(array) for name, array in inputs.items()}).run(inputs)

    def run_one(self, x: Array) -> Array:
        return self._turn_to({c.name: np.shape(x) for c in self.programs[0].input_contracts}).run_one(x)

    def _turn_to(self, shapes: Mapping[str, tuple[int, ...]]) -> Program:
        program = self.select(shapes)
        if self._last not in (None, program):
            program.set_state(self.get_state())
        self._last = program
        return program

    def get_state(self) -> dict[str, Array]:
        """As for a Program. The state passes from each run to the next, whatever their shapes."""
        return (self._last or self.programs[0]).get_state()

    def set_state(self, values: Mapping[str, Array]) -> None:
        self._last = self._last or self.programs[0]
        self._last.set_state(values)

    def reset_state(self) -> None:
        self.set_state({})

    @job
    def export(self, path: StrPath) -> None:
        """Write one bundle that `load` opens."""
        bundles = [program._bundle(f"{at:03}/") for at, program in enumerate(self.programs)]
        manifest = {"schema": SCHEMA, "blobkit": VERSION, "programs": [bundle.manifest for bundle in bundles]}
        members = {name: data for bundle in bundles for name, data in bundle.members.items()}
        write_atomic(path, write_bundle(Bundle(manifest, members)))

    def close(self) -> None:
        for program in self.programs:
            program.close()

    def __enter__(self) -> ProgramSet:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _spelled(shapes: Iterable[tuple[str, tuple[int, ...]]]) -> str:
    return ", ".join(f"{name}={list(shape)}" for name, shape in shapes)
