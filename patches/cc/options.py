"""What a caller may choose about a compilation."""

from __future__ import annotations

from dataclasses import dataclass

from blobkit._base.errors import InputError

OPTIMIZATION_LEVELS = ("0", "1", "2", "3", "s")
# In the order in which they run. A stage that the options leave out hands its input on unchanged.
STAGES = (
    "llvm",
    "read",
    "approximate",
    "expand",
    "simplify",
    "vectorize",
    "legalize",
    "select",
    "pipeline",
    "allocate",
    "asm",
)


@dataclass(frozen=True)
class Options:
    level: str = "2"
    fast_math: bool = False
    verify: bool = False  # check the IR after every pass

    def __post_init__(self) -> None:
        if self.level not in OPTIMIZATION_LEVELS:
            raise InputError(f"there is no optimisation level {self.level!r}", "Choose 0, 1, 2, 3 or s.")

    @property
    def optimizes(self) -> bool:
        return self.level != "0"

    @property
    def favours_speed(self) -> bool:
        return self.level in ("2", "3")
