"""A counterexample in a file: the kernel, its settings, the exact inputs and the expected outputs.

It names no Python to run, so one from a stranger is as safe as their C, which runs only in sandboxes.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from blobkit._base.clang import CSource
from blobkit._base.errors import InputError, UnsupportedError
from blobkit._base.files import StrPath, refuse_overwriting, write_atomic
from blobkit._base.jobs import job
from blobkit._base.progress import log
from blobkit.probes.example import Example, array_from_json, array_to_json
from blobkit.probes.reports.files import read_stored, refusing_damage
from blobkit.probes.reports.record import Counterexample
from blobkit.probes.reports.report import Report
from blobkit.probes.subject import Subject
from blobkit.probes.trial import bench_of

SCHEMA = "blobkit.reproducer.v1"
_TOOLS = ("chip", "compiler", "openvino", "toolchain", "backend")
_SETTINGS = (
    *("dtype", "scope", "broadcast", "reduces", "scalars", "domain", "max_elements", "atol", "rtol", "ulp"),
    *("definitions", "optimization", "fast_math", "cycle_budget", *_TOOLS),
)


@job
def write_reproducer(path: StrPath, subject: Subject, example: Example) -> None:
    """Paths in it are relative to its own folder."""
    kernel = None if isinstance(subject.kernel, bytes) else subject.kernel
    refuse_overwriting(path, [kernel])
    folder = Path(path).absolute().parent
    expected = bench_of(subject).expected(example)
    tools = asdict(subject.tools) | {"compiler": subject.tools.compiler_options().compiler}
    fields: dict[str, Any] = {
        "schema": SCHEMA,
        "inputs": example.describe(),
        "kernel": kernel and _relative(kernel, folder),
        "include_dirs": [_relative(one, folder) for one in subject.include_dirs],
        "settings": {**subject.promises(), **tools},
        "source": subject.code.text if isinstance(subject.code, CSource) else None,
        "example": example.to_json(),
        "against": subject.reference_name,
        "expected": list(map(array_to_json, expected)) if expected else None,
    }
    write_atomic(path, json.dumps(fields, indent=2).encode(), b"\n")


def _relative(path: StrPath, folder: Path) -> str:
    with suppress(ValueError):  # on another drive
        return Path(os.path.relpath(path, folder)).as_posix()
    return Path(path).name


def replay(
    path: StrPath,
    kernel: StrPath | None = None,
    against: Callable[..., Any] | StrPath | None = None,
    **settings: Any,
) -> Report:
    """Run the stored example on the kernel's file as it is now. `settings` are keywords of Subject.

    The expected values are the stored ones unless `against` is given. The stored source serves if the file
    is gone. A stored backend of "npu" becomes "auto", so that any machine can run it.
    """
    fields = read_stored(path, SCHEMA, "reproducer")
    folder = Path(path).parent
    started = time.monotonic()
    with refusing_damage(path, "reproducer"):
        example = Example.from_json(fields["example"])
        expected = None if against else [array_from_json(one) for one in fields["expected"] or ()]
        stored = {key: fields["settings"][key] for key in _SETTINGS}
        stored["scratch"] = fields["settings"].get("scratch", 0)
        if stored["backend"] != "emulator" and "backend" not in settings:
            stored["backend"] = "auto"
        stored |= {
            "dtype": str(example.signature),
            "include_dirs": [folder / one for one in fields["include_dirs"]],
        }
        reference = _stored_reference(expected, str(fields["against"])) if expected else against
        subject = Subject(kernel or _kernel(fields, folder), reference, **stored | settings)
        subject.describe()
    result = bench_of(subject).run(f"replay/{example.digest[:8]}", example)
    if result.status == "skipped":
        raise UnsupportedError(
            f"the example cannot be run: {result.detail}", "Try another compiler.", file=path
        )
    found = []
    if result.is_failure:
        found.append(Counterexample(replace(result, points=()), tuple(example.describe()), example))
    return Report.of(
        "replay",
        subject.describe(),
        subject.tools.environment(),
        [result],
        1,
        time.monotonic() - started,
        (),
        found,
    )


def _stored_reference(expected: list[Any], name: str) -> Callable[..., Any]:
    def reference(*_: object) -> Any:
        return tuple(expected)

    reference.__name__ = f"the stored values of {name}"
    return reference


def _kernel(fields: dict[str, Any], folder: Path) -> StrPath | bytes:
    file = folder / str(fields["kernel"]) if fields["kernel"] else None
    if file and os.path.isfile(file):  # noqa: PTH113 (it also takes names that cannot exist)
        return file
    if fields["source"] is None:
        raise InputError("the kernel is not where the reproducer says", "Give its path too.", file=file)
    if file:
        log.warning("%s is not there, so the source stored in the reproducer is used.", file)
    return str(fields["source"]).encode()
