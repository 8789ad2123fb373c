"""A model's ReadValue and Assign nodes, as the inputs and outputs that they become in a blob."""

from __future__ import annotations

from collections.abc import Sequence
from types import MappingProxyType

import numpy as np

from blobkit._base.errors import InputError
from blobkit.formats.container.variables import ASSIGN_PREFIX, READ_PREFIX, STARTED_SUFFIX
from blobkit.graph.specs import NUMPY_TYPES, TensorSpec
from blobkit.graph.tensor import CONSTANT, PARAMETER, Node, Tensor

READ_VALUE = "ReadValue"
ASSIGN = "Assign"
_FLAG = TensorSpec((1,), "f16")


class Variables:
    """Sees a model's nodes in order, and collects the ports of its state."""

    def __init__(self) -> None:
        self.inputs: list[Tensor] = []
        self._values: dict[str, Tensor] = {}  # what each variable reads as
        self._stored: dict[str, Tensor] = {}  # the input of each
        self._assigned: dict[str, Tensor] = {}

    @property
    def outputs(self) -> dict[str, Tensor]:
        """A variable that nothing assigns keeps its value, and one that nothing reads is dropped."""
        return {
            ASSIGN_PREFIX + variable: self._assigned.get(variable, self._values[variable])
            for variable in self._stored
        }

    def outputs_of(self, node: Node) -> Sequence[Tensor]:
        if node.op not in (READ_VALUE, ASSIGN):
            return node.outputs
        variable = node.attrs["variable_id"]
        if node.op == ASSIGN:
            if self._assigned.setdefault(variable, node.inputs[0]) is not node.inputs[0]:
                raise InputError(f"variable {variable!r} is assigned twice", "Keep one Assign for it.")
            return node.inputs[: len(node.outputs)]
        if variable not in self._values:
            self._values[variable] = self._read(variable, node)
        return [self._values[variable]]

    def _read(self, variable: str, node: Node) -> Tensor:
        """Intel's compiler drops an initial value, so any but zero is chosen in the graph, by a flag."""
        (spec,) = node.output_specs
        stored = self._input(variable, spec)
        if not node.inputs or _is_zero(node.inputs[0]):
            return stored
        flag_name = variable + STARTED_SUFFIX
        flag = self._values[flag_name] = self._input(flag_name, _FLAG)
        self._assigned[flag_name] = _node("Clamp", [flag], _FLAG, flag_name, min=1, max=1)
        truth = TensorSpec((1,) * len(spec.shape), "boolean")
        started = _node("Convert", [flag], TensorSpec((1,), "boolean"), destination_type="boolean")
        shape = Node(
            CONSTANT, (), {}, (TensorSpec((len(spec.shape),), "i64"),), value=np.array(truth.shape, np.int64)
        )
        started = _node("Reshape", [started, *shape.outputs], truth, special_zero=False)
        return _node("Select", [started, stored, node.inputs[0]], spec, node.name, auto_broadcast="numpy")

    def _input(self, variable: str, spec: TensorSpec) -> Tensor:
        self._stored[variable] = _node(PARAMETER, [], spec, READ_PREFIX + variable)
        self.inputs.append(self._stored[variable])
        return self._stored[variable]


def _node(
    op: str, inputs: Sequence[Tensor], spec: TensorSpec, name: str | None = None, **attrs: object
) -> Tensor:
    return Node(op, tuple(inputs), MappingProxyType(attrs), (spec,), name).outputs[0]


def _is_zero(tensor: Tensor) -> bool:
    node = tensor.producer
    while node.op in ("Convert", "Broadcast", "Reshape"):
        node = node.inputs[0].producer
    is_plain = node.op == CONSTANT and node.output_specs[0].dtype in NUMPY_TYPES
    return is_plain and node.value is not None and not node.value.any()
