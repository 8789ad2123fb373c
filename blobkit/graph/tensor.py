"""Symbolic tensors and the nodes that produce them."""

from __future__ import annotations

import dataclasses
import difflib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import InputError
from blobkit.formats.dtypes import NUMPY_CODES

Shape = tuple[int, ...]
DType = str
Scope = Literal["element", "row", "tensor"]

PARAMETER, CONSTANT = "Parameter", "Const"
NO_CARRIER = "Custom"  # the `op` of a custom node whose carrier is left to the compiler

NUMPY_TYPES: Mapping[DType, np.dtype[Any]] = {name: np.dtype(code) for name, code in NUMPY_CODES.items()}
_DTYPE_NAMES = {alias: name for name, dtype in NUMPY_TYPES.items() for alias in (name, dtype.name)}
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """`Did you mean ...? ` if some of `choices` are close to `word`, else nothing."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = [word.lower()] if word.lower() in by_lower else difflib.get_close_matches(word.lower(), by_lower)
    return f"Did you mean {' or '.join(repr(by_lower[name]) for name in close)}? " if close else ""


def to_dtype(dtype: object) -> DType:
    """The canonical name of a type given by name ("F16", "float16") or as a NumPy type."""
    given = dtype
    if isinstance(dtype, np.dtype) or (isinstance(dtype, type) and issubclass(dtype, np.generic)):
        given = np.dtype(dtype).name
    if isinstance(given, str) and given.lower() in _DTYPE_NAMES:
        return _DTYPE_NAMES[given.lower()]
    raise InputError(f"{dtype!r} is not a supported data type", f"Use one of: {' '.join(NUMPY_TYPES)}.")


def to_shape(shape: object) -> Shape:
    if isinstance(shape, Iterable) and not isinstance(shape, str | bytes):
        dims = tuple(shape)
        if all(isinstance(dim, Integral) and not isinstance(dim, bool) and int(dim) > 0 for dim in dims):
            return tuple(map(int, dims))
    raise InputError(
        f"{shape!r} is not a static shape", "Give a tuple of positive integers, such as (1, 32)."
    )


def to_text(text: object, what: str) -> str:
    if not isinstance(text, str) or not text or _NOT_IN_XML.search(text):
        raise InputError(f"{what} cannot be {text!r}", "Give non-empty text with no control characters.")
    return text


@dataclass(frozen=True)
class TensorSpec:
    shape: Shape
    dtype: DType

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", to_shape(self.shape))
        object.__setattr__(self, "dtype", to_dtype(self.dtype))

    @classmethod
    def unchecked(cls, shape: Shape, dtype: str) -> TensorSpec:
        """For what model files hold but users cannot declare: empty tensors, and types such as u4."""
        spec = object.__new__(cls)
        spec.__dict__.update(shape=shape, dtype=dtype)
        return spec

    @property
    def element_count(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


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
    from blobkit.graph.ops import op  # it is built on this module

    result: Tensor = op(name, *operands)
    return result
