"""What a user says about the outputs of a node whose model leaves them open."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

from blobkit._base.errors import InputError
from blobkit.graph.specs import DType, TensorSpec, to_dtype, to_shape

_WRITTEN = re.compile(r"([A-Za-z]\w*)?:?(?:\[(\d[\d,x ]*)?\]|(\d[\d,x ]*))?", re.ASCII)


class PartialSpec(NamedTuple):
    """None is unknown: the type, the rank, or one length."""

    dtype: DType | None = None
    dims: tuple[int | None, ...] | None = None

    @property
    def is_sized(self) -> bool:
        return self.dims is not None and None not in self.dims

    def completed_by(self, other: PartialSpec) -> PartialSpec:
        dims = other.dims if self.dims is None else self.dims
        if self.dims is not None and other.dims is not None and len(self.dims) == len(other.dims):
            dims = tuple(its if own is None else own for own, its in zip(self.dims, other.dims, strict=True))
        return PartialSpec(self.dtype or other.dtype, dims)

    def admits(self, spec: TensorSpec) -> bool:
        return self.completed_by(PartialSpec(spec.dtype, spec.shape)) == (spec.dtype, spec.shape)

    def __str__(self) -> str:
        dims = "" if self.dims is None else f"[{','.join(map(str, self.dims))}]"
        return f"{self.dtype or ''}{dims}"


@dataclass(frozen=True)
class Hint:
    outputs: tuple[PartialSpec, ...] = ()
    capacity: int | None = None  # the length of each axis that depends on the data
    misread: bool = False  # OpenVINO's reading of the node is not to be used


def to_hint(given: Any) -> Hint:
    """From a capacity, or a list of outputs."""
    if isinstance(given, Hint):
        return given
    return make_hint(None, given) if isinstance(given, Integral) else make_hint(given, None)


def make_hint(outputs: Any, capacity: Any) -> Hint:
    if capacity is not None and not (isinstance(capacity, Integral) and int(capacity) > 0):
        raise InputError(f"the capacity is {capacity!r}", "Give a positive whole number.")
    listed = [outputs] if isinstance(outputs, str | TensorSpec) else outputs or ()
    if not isinstance(listed, Sequence):
        raise _unusable(outputs)
    return Hint(tuple(map(_partial_spec, listed)), None if capacity is None else int(capacity))


def _partial_spec(given: Any) -> PartialSpec:
    """From a TensorSpec, a (shape, dtype) pair, or text such as f32[4,64], f32:4x64, 4x64 or f32."""
    if isinstance(given, TensorSpec):
        return PartialSpec(given.dtype, given.shape)
    shape: Any
    if isinstance(given, str) and given and (match := _WRITTEN.fullmatch(given)):
        dtype = match[1]
        lengths = [int(length) for length in re.findall(r"\d+", match[2] or match[3] or "")]
        shape = lengths if lengths or given.endswith("]") else None
    elif isinstance(given, tuple | list) and len(given) == 2:
        shape, dtype = given
    else:
        raise _unusable(given)
    return PartialSpec(None if dtype is None else to_dtype(dtype), None if shape is None else to_shape(shape))


def _unusable(given: Any) -> InputError:
    return InputError(
        f"{given!r} does not describe an output", "Write f32[4,64], or list (shape, dtype) pairs in Python."
    )
