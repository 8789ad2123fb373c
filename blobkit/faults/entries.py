"""What the catalogue holds for each fault, and what its conditions see of a node."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels.names import known_kernel
from blobkit.formats.tasks.schedule import ActTask
from blobkit.graph import Graph, Node, Shape, Tensor


@dataclass(frozen=True)
class Site:
    """A node as OpenVINO spells it, with its surroundings."""

    node: Node
    graph: Graph
    readers: Mapping[Tensor, Sequence[Node]]
    kept_in_fp32: frozenset[str]  # the types of operation that the compiler's options name, in lower case
    blob: BlobFile | None = None  # of the whole graph, for faults that hang on a choice of the compiler's

    @property
    def data(self) -> Tensor:
        return self.node.inputs[0]

    @property
    def result(self) -> Tensor:
        return self.node.outputs[0]

    def users(self, tensor: Tensor | None = None) -> Sequence[Node]:
        return self.readers.get(tensor or self.result, ())

    def numbers(self, attribute: str) -> tuple[int, ...]:
        """A model's attributes are text."""
        return tuple(int(part) for part in str(self.node.attrs.get(attribute, "")).split(",") if part.strip())

    def calls_of(self, kernel: str) -> list[ActTask]:
        """The blob's invocations of one of Intel's kernels, for whichever node."""
        blob = self.blob
        if blob is None:
            return []
        tasks = blob.schedule.invocations
        known = {code: known_kernel(blob.kernel(code).text) for code in {t.code for t in tasks} if code}
        codes = {code for code, one in known.items() if one and kernel in one.names}
        return [task for task in tasks if task.code in codes]


@dataclass(frozen=True)
class Case:
    """A minimal model that shows a fault."""

    graph: str  # in ONNX's text form, without the name
    weights: Mapping[str, Shape] = field(default_factory=dict)  # FP32, drawn at random
    magnitude: float = 1  # of the inputs
    keep_in_fp32: tuple[str, ...] = ()
    as_ir: bool = False  # reading ONNX would fold what the fault needs
    opset: int = 21
    given: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # inputs that are not drawn


@dataclass(frozen=True)
class Fault:
    name: str
    operators: tuple[str, ...]  # OpenVINO's types
    condition: str
    effect: str
    evidence: str  # what the blob's own bytes show, so that the emulator is not the cause
    chips: tuple[str, ...]
    applies: Callable[[Site], bool]
    case: Case
    seen_in: tuple[str, ...] = ("2026.5.1",)
    absent_from: tuple[str, ...] = ()  # any other release is taken to have it
    seen_on_device: bool = False

    def to_json(self) -> dict[str, Any]:
        texts = ("name", "condition", "effect", "evidence", "seen_on_device")
        lists = ("operators", "chips", "seen_in", "absent_from")
        return {
            **{key: getattr(self, key) for key in texts},
            **{key: list(getattr(self, key)) for key in lists},
            "case": self.case.graph,
        }
