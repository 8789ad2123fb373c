"""The outputs of a node that OpenVINO cannot read: by the model, else by the user, else like its inputs."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

import onnx
from onnx import helper

from blobkit.graph.hints import PartialSpec
from blobkit.graph.inference import broadcast
from blobkit.graph.onnx_import.files import DTYPES
from blobkit.graph.onnx_import.steps import Step, schema_of
from blobkit.graph.specs import Shape, TensorSpec
from blobkit.graph.tensor import Sizing

_ELEMENT_TYPES = {dtype: number for number, dtype in DTYPES.items()}


class Sized(NamedTuple):
    specs: tuple[TensorSpec, ...]
    sizing: Sizing


def declared_dims(kind: Any) -> tuple[int | str | None, ...] | None:
    """A TypeProto's lengths: a number, a symbol or None for each axis."""
    if not kind.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in kind.tensor_type.shape.dim
    )


class Declarations:
    """What the model and the user say about tensors, by name."""

    def __init__(self, value_infos: Iterable[Any]) -> None:
        self._types: dict[str, Any] = {}
        self._symbols: dict[str, int] = {}
        self._outdated: set[int] = set()  # lengths that the model was written for, but the user changed
        self.by_user: dict[str, PartialSpec] = {}
        self.capacities: dict[str, int] = {}
        self.add(value_infos)

    def add(self, value_infos: Iterable[Any]) -> None:
        for info in value_infos:
            if info.type.HasField("tensor_type"):
                self._types.setdefault(info.name, info.type)

    def set_input(self, name: str, shape: Shape) -> None:
        self._symbols |= self._bindings(name, shape)
        pairs = zip(declared_dims(self._types[name]) or (), shape, strict=False)
        self._outdated.update(old for old, new in pairs if isinstance(old, int) and old != new)

    def is_settled(self, name: str) -> bool:
        spec = self._declared(name, self._symbols).completed_by(self.by_user.get(name, PartialSpec()))
        return spec.is_sized and spec.dtype is not None

    def outputs_of(self, step: Step, inputs: Sequence[TensorSpec], values: Mapping[str, Any]) -> Sized:
        """`inputs` go with the step's `reads`, and `values` are TensorProtos of the small constants."""
        symbols = dict(self._symbols)
        for name, spec in zip(step.reads, inputs, strict=True):
            symbols |= self._bindings(name, spec.shape)
        inferred = _infer(step, inputs, values)
        default = _like(inputs)
        specs = []
        sizings: list[Sizing] = ["known"]
        for name in step.writes:
            found = _partial(inferred[name], {}) if name in inferred else PartialSpec()
            found = found.completed_by(self._declared(name, symbols))
            found = found.completed_by(self.by_user.get(name, PartialSpec()))
            if name in self.capacities and found.dims is not None:
                found = found.completed_by(PartialSpec(None, (self.capacities[name],) * len(found.dims)))
            guess = found.completed_by(default)
            # What ONNX's own rules leave open depends on the data, so the inputs are no guide to it.
            if not guess.is_sized or (inferred and not found.is_sized):
                sizings.append("open rank" if found.dims is None else "open length")
            elif guess != found:
                sizings.append("guessed")
            shape = tuple(1 if length is None else length for length in guess.dims or ())
            specs.append(TensorSpec.unchecked(shape, guess.dtype or "f32"))
        return Sized(tuple(specs), max(sizings, key=get_args(Sizing).index))

    def _bindings(self, name: str, shape: Shape) -> dict[str, int]:
        dims = declared_dims(self._types[name]) if name in self._types else None
        if dims is None or len(dims) != len(shape):
            return {}
        return {dim: length for dim, length in zip(dims, shape, strict=True) if isinstance(dim, str)}

    def _declared(self, name: str, symbols: Mapping[str, int]) -> PartialSpec:
        if name not in self._types:
            return PartialSpec()
        return _partial(self._types[name], symbols, self._outdated)


def _partial(kind: Any, symbols: Mapping[str, int], outdated: Container[object] = ()) -> PartialSpec:
    dtype = DTYPES.get(kind.tensor_type.elem_type)
    dims = declared_dims(kind)
    if dims is None:
        return PartialSpec(dtype)
    current = (None if dim in outdated else dim for dim in dims)
    return PartialSpec(
        dtype, tuple(_length(dim, symbols) if isinstance(dim, str) else dim for dim in current)
    )


def _length(text: str, symbols: Mapping[str, int]) -> int | None:
    """A symbol's value. Exporters also write sums of products, such as `2*batch + 1`."""
    if text in symbols:
        return symbols[text]
    try:
        terms = [[factor.strip() for factor in term.split("*")] for term in text.split("+")]
        length = sum(math.prod(symbols.get(factor) or int(factor) for factor in term) for term in terms)
    except ValueError:
        return None
    return length if length > 0 else None


def _like(inputs: Sequence[TensorSpec]) -> PartialSpec:
    """The defaults of `custom`."""
    if not inputs:
        return PartialSpec()
    try:
        shape = broadcast(*(spec.shape for spec in inputs))
    except ValueError:
        shape = inputs[0].shape
    return PartialSpec(inputs[0].dtype, shape)


def _infer(step: Step, inputs: Sequence[TensorSpec], values: Mapping[str, Any]) -> Mapping[str, Any]:
    """The outputs' TypeProtos by ONNX's own rules, for the operators that have them."""
    node = step.node
    schema = schema_of(node.op, node.domain, node.opset)
    if schema is None:
        return {}
    types = {
        name: helper.make_tensor_type_proto(_ELEMENT_TYPES.get(spec.dtype, 0), spec.shape)
        for name, spec in zip(step.reads, inputs, strict=True)
    }
    opsets = [helper.make_opsetid(node.domain, node.opset)]
    try:
        return onnx.shape_inference.infer_node_outputs(
            schema, node.proto, types, dict(values), opset_imports=opsets
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError):
        return {}
