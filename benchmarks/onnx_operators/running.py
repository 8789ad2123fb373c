"""One test on one chip, and the folder that keeps its result."""

from __future__ import annotations

import json
import tempfile
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnx

import blobkit as npu
from benchmarks.onnx_operators.suite import Test
from blobkit._base.files import write_atomic

_SCHEMA = "blobkit.onnx-operators.v1"
_TOLERANCE = 0.02  # relative, plus absolute


@dataclass(frozen=True)
class Outcome:
    status: str  # right, differs, stops, refused or crashes
    warned_by: str | None = None  # compile or run
    detail: str = ""

    @property
    def is_right(self) -> bool:
        return self.status == "right"

    @property
    def is_silent(self) -> bool:
        return self.status == "differs" and not self.warned_by


@dataclass(frozen=True)
class Result:
    stock: Outcome
    repaired: Outcome


def run_test(test: Test, chip: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "test.onnx")
        onnx.save(test.model, path)
        return Result(*(_outcome(test, path, chip, repair) for repair in (False, True)))


def _outcome(test: Test, path: Path, chip: str, repair: bool) -> Outcome:
    failure = "refused"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", npu.BlobkitWarning)
        try:
            program = npu.compile_model(
                path, chip=chip, compiler="offline", backend="emulator", generate_missing=repair
            )
            failure = "stops"
            warned_by = "compile" if program.doubts else None
            caught.clear()
            with program:
                ports = program.input_contracts
                got = program.run({port.name: test.feeds[port.name].reshape(port.shape) for port in ports})
            is_right = all(_agrees(got[name], expected) for name, expected in test.expected.items())
        except npu.MissingToolError:
            raise
        except npu.BlobkitError as error:
            return Outcome(failure, None, error.cause)
        except Exception as error:  # noqa: BLE001 (a bug of blobkit's, which must not end the run)
            return Outcome("crashes", None, repr(error))
    notes = [
        *(one.reason for one in program.generated),
        *program.doubts,
        *(str(one.message) for one in caught),
    ]
    warned_by = warned_by or ("run" if caught else None)
    return Outcome("right" if is_right else "differs", warned_by, "\n".join(notes))


def _agrees(got: np.ndarray, expected: np.ndarray) -> bool:
    have, want = (one.astype(np.float64).ravel() for one in (got, expected))
    return have.size == want.size and np.allclose(have, want, _TOLERANCE, _TOLERANCE, equal_nan=True)


class Results:
    """A file for each test and chip, so that a run resumes and seeds share their work."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, test: Test, chip: str) -> Result | None:
        path = self._path(test, chip)
        stored = json.loads(path.read_bytes()) if path.exists() else {}
        if stored.get("schema") != _SCHEMA:
            return None
        return Result(Outcome(**stored["stock"]), Outcome(**stored["repaired"]))

    def put(self, test: Test, chip: str, result: Result) -> None:
        path = self._path(test, chip)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, json.dumps({"schema": _SCHEMA, **asdict(result)}).encode())

    def _path(self, test: Test, chip: str) -> Path:
        return self._folder / chip / f"{test.name}.json"
