"""What the compiler tells of the loops that it sped up."""

from __future__ import annotations

from typing import NamedTuple


class LoopReport(NamedTuple):
    """A loop in its steady state: it starts `lanes` elements every `cycles` cycles."""

    file: str
    line: int
    lanes: int
    cycles: int
    bound: str  # the unit that has no slot to spare, such as "VAU", or else "latency"

    def __str__(self) -> str:
        lanes = "1 lane" if self.lanes == 1 else f"{self.lanes} lanes"
        cycles = "1 cycle" if self.cycles == 1 else f"{self.cycles} cycles"
        return f"{self.file}:{self.line}: loop has {lanes}, {cycles} an iteration, bound by {self.bound}"
