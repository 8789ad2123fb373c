"""What `compile_model` says of a kernel that it generated."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class GeneratedKernel:
    node: str
    op: str
    reason: str
    scope: str | int
    scratch: int  # bytes
    takes_constants: bool  # as operands; the small ones are in the source
    checked_against: str
    estimated_us: float | None  # for the node alone, with its transfers; None if it became a constant
    source: str = field(repr=False)

    @property
    def settings(self) -> str:
        """What follows the file's name in a `--custom` that uses this source."""
        scratch = f",scratch={self.scratch}" if self.scratch else ""
        return f",scope={self.scope}{scratch}{'' if self.takes_constants else ',constants=none'}"

    def to_json(self) -> dict[str, Any]:
        keys = ("node", "op", "reason", "scope", "scratch", "checked_against", "estimated_us", "settings")
        return {key: getattr(self, key) for key in keys}
