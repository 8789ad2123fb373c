"""Comparing a repaired model's first run with its reference. Trials cannot know the user's data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from blobkit._base.files import StrPath
from blobkit.formats.blob import BlobFile
from blobkit.oracle.compare import Comparison, compare_within
from blobkit.oracle.precision import steps_in_a_row, working_precision
from blobkit.running.arrays import Array

_LARGEST_FILE = 1 << 30  # bytes; the reference holds a copy of the weights


class FirstRun:
    """It applies the rule of `check` for a model in FP16."""

    def __init__(self, model: StrPath, blob: BlobFile) -> None:
        self._path = Path(model).absolute()
        self._stamp = self._current_stamp()
        self._blob = blob

    def doubts(self, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> Iterator[str]:
        """None if the file has changed or gone, or if no reference runs it."""
        from blobkit.generating.references import file_answers

        if self._stamp is None or self._stamp != self._current_stamp() or self._stamp[0] > _LARGEST_FILE:
            return
        share = working_precision(self._blob).error_after(steps_in_a_row(self._blob))
        first = None
        for reference, expected in file_answers(self._path, inputs):
            compared = _compared(outputs, expected, share)
            failed = next((name for name, one in compared.items() if not one.passed), None)
            if failed is None:
                return
            first = first or (
                f"on these inputs, output {failed!r} differs from {reference} by up to "
                f"{compared[failed].max_abs_error:.3g}. They may be beyond FP16, or meet an unknown fault. "
                "`blobkit debug` with the same inputs finds the layer, and `--generate NODE` gives it a "
                "kernel in the model's own type."
            )
        if first:
            yield first

    def _current_stamp(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns


def _compared(got: Mapping[str, Array], expected: Mapping[str, Array], share: float) -> dict[str, Comparison]:
    return {
        name: compare_within(got[name], wanted.reshape(got[name].shape), share)
        for name, wanted in expected.items()
        if name in got and got[name].size == wanted.size
    }
