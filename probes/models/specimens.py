"""A graph that has been built, with the right value of every tensor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from blobkit._base.cache import digest
from blobkit.probes.models.evaluating import as_model
from blobkit.probes.models.recipes import Recipe
from blobkit.probes.models.values import Type
from blobkit.running.arrays import Array

_VALUES_SHOWN = 8


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    dtype: Type  # as the model declares it
    array: Array  # as the reference has it: FP32 for FP16, and 8 bits for 4
    is_constant: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def rank(self) -> int:
        return self.array.ndim

    @property
    def is_float(self) -> bool:
        return self.array.dtype.kind == "f"

    @property
    def stored(self) -> Array:
        return self.array.astype(self.dtype)

    def port(self) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(
            self.name, helper.np_dtype_to_tensor_dtype(self.dtype), self.shape
        )

    def __str__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"


class Operation(NamedTuple):
    node: onnx.NodeProto
    operands: Sequence[Value]
    results: Sequence[Value]


@dataclass(frozen=True, eq=False)
class Specimen:
    recipe: Recipe
    opset: int
    operations: Sequence[Operation]
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    stages: Sequence[Value]  # what each step starts from

    @cached_property
    def model(self) -> bytes:
        return self.with_constants(())

    def with_constants(self, fixed: Sequence[Value]) -> bytes:
        """The model, in which these inputs are constants."""
        constants = [numpy_helper.from_array(one.stored, one.name) for one in (*self._constants, *fixed)]
        inputs = [one.port() for one in self.inputs if one not in fixed]
        outputs = [one.port() for one in self.outputs]
        graph = helper.make_graph([one.node for one in self.operations], "probe", inputs, outputs, constants)
        return bytes(as_model(graph, self.opset).SerializeToString())

    @property
    def _constants(self) -> list[Value]:
        read = dict.fromkeys(value for one in self.operations for value in one.operands)
        return [value for value in read if value.is_constant]

    @property
    def feeds(self) -> dict[str, Array]:
        return {one.name: one.stored for one in self.inputs}

    @cached_property
    def digest(self) -> str:
        return digest([self.model, *(array.tobytes() for array in self.feeds.values())])

    @property
    def operators(self) -> list[str]:
        return [one.node.op_type for one in self.operations]

    @property
    def signature(self) -> str:
        return f"{self.inputs[0].dtype.name}: {' '.join(self.operators)}"

    def describe(self) -> Iterator[str]:
        """A line for each input and each node."""
        for value in self.inputs:
            yield f"{value.name}: {value} = {_first_values(value)}"
        for node, operands, results in self.operations:
            arguments = [_as_argument(one) for one in operands]
            arguments += (f"{one.name}={spell_attribute(one)}" for one in node.attribute)
            written = ", ".join(f"{one.name}: {one}" for one in results)
            yield f"{written} = {node.op_type}({', '.join(arguments)})"


def spell_attribute(attribute: onnx.AttributeProto) -> str:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return f"{value:g}" if isinstance(value, float) else " ".join(str(value).split())


def _as_argument(value: Value) -> str:
    if not value.is_constant:
        return value.name
    if value.array.size > _VALUES_SHOWN or value.rank > 1:
        return str(value)
    return f"[{_first_values(value)}]" if value.rank else _first_values(value)


def _first_values(value: Value) -> str:
    flat = np.ravel(value.array)
    shown = [f"{one:.4g}" if value.is_float else str(one) for one in flat[:_VALUES_SHOWN].tolist()]
    return ", ".join(shown) + (", ..." if flat.size > _VALUES_SHOWN else "")
