"""Where a kernel's cycles went: by function, by line of source, and by unit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.shave.forms import Unit
from blobkit.oracle.call import Outcome


@dataclass(frozen=True)
class ProfileSummary:
    """The costliest entries come first. The key None holds cycles in code that the notes do not cover."""

    cycles: int
    by_function: dict[str | None, int]  # a function's own cycles, without its callees'
    by_line: dict[tuple[str, int] | None, int]  # by file and line
    occupancy: dict[str, float]  # for each unit, the share of cycles in which it began an operation


def summarize_profile(kernel: Kernel, outcomes: Iterable[Outcome]) -> ProfileSummary:
    """Add up calls of one kernel that ran with `profile=True`."""
    by_offset: Counter[int] = Counter()
    operations: Counter[Unit] = Counter()
    for outcome in outcomes:
        if outcome.profile is None:
            raise ValueError("the call was not profiled")
        for offset, count in outcome.profile.items():
            by_offset[offset] += count.cycles
            operations.update(dict(zip(Unit, count.operations, strict=True)))

    by_function: Counter[str | None] = Counter()
    by_line: Counter[tuple[str, int] | None] = Counter()
    for offset, cycles in by_offset.items():
        function = kernel.notes.function_at(offset)
        line = kernel.notes.line_at(offset)
        by_function[function.name if function else None] += cycles
        by_line[(line.file, line.line) if line else None] += cycles
    total = by_offset.total()
    occupancy = {unit.name: operations[unit] / max(total, 1) for unit in Unit}
    return ProfileSummary(total, dict(by_function.most_common()), dict(by_line.most_common()), occupancy)
