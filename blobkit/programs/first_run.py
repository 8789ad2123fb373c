"""Comparing a repaired model's first run with its reference. Trials cannot know the user's data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from blobkit._base.files import StrPath
from blobkit.formats.blob import BlobFile
from blobkit.running.arrays import Array

_LARGEST_FILE = 1 << 30  # bytes; the reference holds a copy of the weights


class FirstRun:
    """It applies the rule of `check` for a model."""

    def __init__(self, model: StrPath, blob: BlobFile) -> None:
        self._path = Path(model).absolute()
        self._stamp = self._current_stamp()
        self._blob = blob

    def doubts(
        self, inputs: Mapping[str, Array], by_port: Sequence[Array], outputs: Mapping[str, Array]
    ) -> Iterator[str]:
        """None if the file has changed or gone, or if no reference runs it.

        `by_port` holds the inputs again. Like `outputs`, it is in the order of the blob's ports.
        """
        from blobkit.generating.references import file_answers
        from blobkit.oracle.model_rule import compare_to_model
        from blobkit.running.checking import model_share
        from blobkit.running.model_reference import as_graph
        from blobkit.running.sensitivity import Trials

        if self._stamp is None or self._stamp != self._current_stamp() or self._stamp[0] > _LARGEST_FILE:
            return
        ports = (self._blob.metadata.inputs, self._blob.metadata.outputs)
        trials = Trials(partial(as_graph, self._path, ports, by_port, ()), {})
        share = model_share(self._blob, trials)
        first = None
        for reference, expected in file_answers(self._path, inputs):
            compared = {
                name: compare_to_model(got, expected[name].reshape(got.shape), share, trials.of(at))
                for at, (name, got) in enumerate(outputs.items())
                if name in expected and got.size == expected[name].size
            }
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
