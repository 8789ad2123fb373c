"""What `debug` found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from blobkit.running.arrays import Array
from blobkit.running.checking import CheckResult

SCHEMA = "blobkit.debug.v1"
FROM_BLOB = "blob"
FROM_PART = "part"


@dataclass(frozen=True)
class LayerError:
    """Errors are RMS errors over the reference's root mean square, and None if the layer was not read."""

    node: str
    op: str
    source: str | None  # "blob": the run of the real blob; "part": some layers, compiled apart
    error: float | None  # against the model on the CPU
    own_error: float | None  # against this layer, and unread ones before it, on the inputs that it really had


@dataclass(frozen=True)
class NextStep:
    text: str
    verified: bool = False  # the whole model was compiled that way, and passed
    config: Mapping[str, str] | None = None  # the options of Intel's compiler that did it


@dataclass(frozen=True)
class WrongLayer:
    node: str
    op: str
    cause: str
    evidence: str
    confirmed: bool  # whether the run of the real blob bears it out, and not only a part compiled apart
    fused_with: tuple[str, ...]  # earlier layers whose error cannot be told from its own
    next_step: NextStep


@dataclass(frozen=True)
class Reproducer:
    model: str
    inputs: str
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class DebugReport:
    """True when the model's outputs are right."""

    chip: str
    check: CheckResult  # of the outputs
    layers: tuple[LayerError, ...]
    first_wrong: WrongLayer | None
    device_parts_at: str | None = None  # the first node after which a device and the emulator differ
    reproducer: Reproducer | None = None
    notes: tuple[str, ...] = ()
    tensors: Mapping[str, Array] = field(default_factory=dict, repr=False)  # those that `dump` chose

    @property
    def passed(self) -> bool:
        return self.check.passed and self.first_wrong is None

    @property
    def backend(self) -> str:
        return self.check.backend

    def __bool__(self) -> bool:
        return self.passed

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "passed": self.passed,
            "chip": self.chip,
            "backend": self.backend,
            "first_wrong": self.first_wrong and asdict(self.first_wrong),
            "device_parts_at": self.device_parts_at,
            "layers": [asdict(layer) for layer in self.layers],
            "check": self.check.to_json(),
            "reproducer": self.reproducer and asdict(self.reproducer),
            "notes": list(self.notes),
        }
