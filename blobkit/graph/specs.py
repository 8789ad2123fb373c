"""Shapes, data types and names, checked as users give them."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from blobkit._base.errors import InputError
from blobkit.formats.dtypes import NUMPY_CODES

Shape = tuple[int, ...]
DType = str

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
