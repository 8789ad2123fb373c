"""Symbolic tensors, the nodes that produce them, and applying an operation to them."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from blobkit._base.errors import InputError
from blobkit.graph.calls import check_arity, complete_attributes, output_specs
from blobkit.graph.inference import Call, Operand
from blobkit.graph.opset import OPERATIONS, Operation
from blobkit.graph.specs import NUMPY_TYPES, DType, Shape, TensorSpec, to_dtype, to_text

Scope = Literal["element", "row", "tensor"]
# How far the shapes of a stand-in's outputs can be trusted, from the best to the worst.
Sizing = Literal["known", "guessed", "open length", "open rank"]

PARAMETER = "Parameter"
CONSTANT = "Const"
NO_CARRIER = "Custom"  # the `op` of a custom node whose carrier is left to the compiler
STAND_IN = "StandIn"  # the `op` in the place of a model's node that OpenVINO cannot read


@dataclass(frozen=True, eq=False)
class CustomOp:
    """What `custom` was asked for. Nothing is read or compiled until the graph is."""

    source: bytes | Path | None = None  # C text, or a C file
    kernel: Any = None
    carrier: str | None = None
    scope: Scope = "element"
    scalars: Mapping[str, int | float] = field(default_factory=dict)
    patch_targets: tuple[Any, ...] | None = None
    index: bool | None = None  # whether the kernel calls bk_index; None looks in its source
    row_axes: int = 1  # in row scope, how many of the last axes make up a row
    scratch: int = 0  # bytes for each invocation


@dataclass(frozen=True, eq=False)
class ModelNode:
    """A node of an ONNX file, as Netron shows it. OpenVINO spells it out as any number of graph nodes."""

    name: str  # unique; a node without one is named after its first output
    op: str
    domain: str  # empty for ONNX's own operators
    inputs: tuple[str, ...]  # tensor names; an optional one that is left out is empty
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(repr=False)  # with the defaults of the operator's schema
    proto: Any = field(repr=False)  # its onnx.NodeProto
    opset: int  # the version of its domain
    specs: Mapping[str, TensorSpec] = field(default_factory=dict, repr=False)  # by tensor name
    constants: Mapping[str, Tensor] = field(default_factory=dict, repr=False)  # among its inputs
    refusal: str | None = None  # why it is a stand-in
    sizing: Sizing = "known"
    file: str = field(default="", repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One operation. Nodes never change, and are equal only to themselves."""

    op: str
    inputs: tuple[Tensor, ...]
    attrs: Mapping[str, Any]
    output_specs: tuple[TensorSpec, ...]
    name: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)  # the underscore keywords, as given
    opset: str = "opset1"
    custom: CustomOp | None = None
    # A constant's read-only data. Raw bytes for types that NumPy lacks, and for a loop body's constants.
    value: NDArray[Any] | None = None
    tensor_names: tuple[tuple[str, ...], ...] = ()  # a model file's names for each output
    xml_extras: tuple[str, ...] = ()  # a model file's other elements of this layer: rt_info, loop bodies
    # The ONNX nodes that it is part of, or stands for. A function's call comes before the nodes of its body.
    origins: tuple[ModelNode, ...] = ()

    @cached_property
    def outputs(self) -> tuple[Tensor, ...]:
        return tuple(Tensor(self, index) for index in range(len(self.output_specs)))

    def with_inputs(self, inputs: Sequence[Tensor]) -> Node:
        """The same operation on other tensors of the same specs."""
        return self if tuple(inputs) == self.inputs else dataclasses.replace(self, inputs=tuple(inputs))

    def __repr__(self) -> str:
        name = "" if self.name is None else f" {self.name!r}"
        return f"<Node {self.op}{name} -> {', '.join(map(str, self.output_specs))}>"


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """One output of a node. It holds no data, and is hashed by identity."""

    producer: Node
    output_index: int = 0

    __array_ufunc__ = None  # so that `array * tensor` reaches __rmul__

    @property
    def spec(self) -> TensorSpec:
        return self.producer.output_specs[self.output_index]

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def names(self) -> tuple[str, ...]:
        """What a model file calls this tensor."""
        return self.producer.tensor_names[self.output_index] if self.producer.tensor_names else ()

    @property
    def name(self) -> str | None:
        node = self.producer
        if self.names:
            return node.name if node.name in self.names else self.names[0]
        if node.name is None or len(node.output_specs) == 1:
            return node.name
        return f"{node.name}.{self.output_index}"

    def __repr__(self) -> str:
        return f"<Tensor {self.spec} from {self.producer.op}{'' if self.name is None else f' {self.name!r}'}>"

    def __add__(self, other: object) -> Tensor:
        return _apply("Add", self, other)

    def __radd__(self, other: object) -> Tensor:
        return _apply("Add", other, self)

    def __sub__(self, other: object) -> Tensor:
        return _apply("Subtract", self, other)

    def __rsub__(self, other: object) -> Tensor:
        return _apply("Subtract", other, self)

    def __mul__(self, other: object) -> Tensor:
        return _apply("Multiply", self, other)

    def __rmul__(self, other: object) -> Tensor:
        return _apply("Multiply", other, self)

    def __truediv__(self, other: object) -> Tensor:
        return _apply("Divide", self, other)

    def __rtruediv__(self, other: object) -> Tensor:
        return _apply("Divide", other, self)

    def __matmul__(self, other: object) -> Tensor:
        return _apply("MatMul", self, other)

    def __rmatmul__(self, other: object) -> Tensor:
        return _apply("MatMul", other, self)

    def __neg__(self) -> Tensor:
        return _apply("Negative", self)


def _apply(name: str, *operands: object) -> Tensor:
    return apply_operation(name, OPERATIONS[name], operands, attrs={}, declared=None, metadata={}).outputs[0]


def apply_operation(
    name: str,
    operation: Operation,
    inputs: Sequence[object],
    attrs: Mapping[str, Any],
    declared: tuple[TensorSpec, ...] | None,
    metadata: Mapping[str, Any],
) -> Node:
    """`declared` gives the outputs where they cannot be inferred."""
    tensors = _operands(name, operation, inputs)
    call = call_on(tensors, complete_attributes(name, operation, attrs))
    specs = output_specs(name, operation, call, declared)
    return make_node(name, operation, tensors, call.attrs, specs, metadata)


def call_on(tensors: Sequence[Tensor], attrs: dict[str, Any]) -> Call:
    # A node with inputs has a value only for the constants of its loop body.
    return Call(
        [Operand(one.spec, None if one.producer.inputs else one.producer.value) for one in tensors], attrs
    )


def make_node(
    name: str,
    operation: Operation,
    inputs: Sequence[Tensor],
    attrs: Mapping[str, Any],
    specs: tuple[TensorSpec, ...],
    metadata: Mapping[str, Any],
) -> Node:
    stated = MappingProxyType({key: value for key, value in attrs.items() if value is not None})
    node_name = _optional_name(metadata.get("_name"))
    return Node(name, tuple(inputs), stated, specs, node_name, MappingProxyType(metadata), operation.opset)


def constant(value: ArrayLike, *, name: str | None = None) -> Tensor:
    """A constant with a copy of an array's data, and its shape and type."""
    given = np.asarray(value)
    dtype = to_dtype(given.dtype)
    data = np.array(given, NUMPY_TYPES[dtype], order="C")
    data.flags.writeable = False
    spec = TensorSpec.unchecked(data.shape, dtype)
    return Node(CONSTANT, (), {}, (spec,), _optional_name(name), value=data).outputs[0]


def _optional_name(name: object) -> str | None:
    return None if name is None else to_text(name, "a node's name")


def _operands(name: str, operation: Operation, inputs: Sequence[object]) -> tuple[Tensor, ...]:
    """Numbers and lists take the type of the data beside them, or i64 where they are axes or sizes."""
    check_arity(name, operation, len(inputs))
    data = [one for at, one in enumerate(inputs) if isinstance(one, Tensor) and at not in operation.indices]
    if name in ("Select", "OneHot") and isinstance(inputs[0], Tensor):  # their first input is not data
        data = data[1:]
    like = NUMPY_TYPES.get(data[0].dtype) if data and operation.rule else None
    return tuple(
        one if isinstance(one, Tensor) else _wrap(name, one, None if at in operation.indices else like)
        for at, one in enumerate(inputs)
    )


def _wrap(name: str, value: Any, like: np.dtype[Any] | None) -> Tensor:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} takes Tensors, arrays and numbers as inputs, not {type(value).__name__}")
    if isinstance(value, np.ndarray | np.generic) or array.dtype.kind == "b":
        return constant(array)
    if like is None:
        return constant(array.astype(np.float32 if array.dtype.kind == "f" and array.size else np.int64))
    with np.errstate(all="ignore"):
        cast = array.astype(like)
    if like.kind == "f":
        fits = np.array_equal(np.isfinite(cast), np.isfinite(array))
    else:
        fits = np.array_equal(cast, array)
    if not fits:
        raise InputError(f"{name}: {value!r} does not fit {to_dtype(like)}", "Convert the other input first.")
    return constant(cast)
