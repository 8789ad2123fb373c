"""What the compiler tells of a kernel's innermost loops."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class LoopReport:
    """An innermost loop. Once it is under way, it starts `lanes` elements every `cycles` cycles."""

    file: str
    line: int
    lanes: int = 1
    cycles: int | None = None  # known only if it was pipelined
    bound: str | None = None  # the busiest unit, such as "VAU", or "latency" if all have slots to spare
    reason: str | None = None  # why it was not vectorised

    def __str__(self) -> str:
        if self.cycles is None:
            return f"{self.file}:{self.line}: loop is scalar, and not pipelined"
        lanes = "1 lane" if self.lanes == 1 else f"{self.lanes} lanes"
        cycles = "1 cycle" if self.cycles == 1 else f"{self.cycles} cycles"
        return f"{self.file}:{self.line}: loop has {lanes}, {cycles} an iteration, bound by {self.bound}"
