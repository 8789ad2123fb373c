"""One line of `doctor`'s report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

# "absent" is no fault: the machine or the user simply has no such thing.
Status = Literal["ok", "absent", "warning", "failed"]


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str
    fix: str = ""
    problem: str | None = None  # a stable name for what is wrong, for scripts
