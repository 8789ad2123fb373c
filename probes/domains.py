"""The types of a kernel's operands, and the values that they may take."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blobkit._base.errors import InputError
from blobkit.formats.dtypes import numpy_dtype
from blobkit.running.arrays import Array

DTYPES = ("f16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64")
MAX_INPUTS = 8
_NUMPY_NAMES = {numpy_dtype(name).name: name for name in DTYPES}
_DOMAIN_ADVICE = (
    "Write all, finite, normal or LOW:HIGH. Add ,nan to allow NaN, or ,normal to leave subnormals out."
)


@dataclass(frozen=True)
class Signature:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    @classmethod
    def parse(cls, text: str, input_count: int) -> list[Signature]:
        """`f16,i32:f32` is one signature. `f16,f32` is two, in each of which all operands have one type."""
        before, colon, after = text.partition(":")
        inputs = tuple(map(_dtype, before.split(",")))
        if colon:
            return [cls(inputs, tuple(map(_dtype, after.split(","))))]
        return [cls((dtype,) * input_count, (dtype,)) for dtype in inputs]

    @property
    def bytes_per_element(self) -> int:
        return sum(numpy_dtype(dtype).itemsize for dtype in (*self.inputs, *self.outputs))

    def __str__(self) -> str:
        return f"{','.join(self.inputs)}:{','.join(self.outputs)}"


def _dtype(text: str) -> str:
    name = _NUMPY_NAMES.get(text.strip().lower(), text.strip().lower())
    if name not in DTYPES:
        raise InputError(f"unknown dtype {text!r}", f"Choose among {', '.join(DTYPES)}.")
    return name


@dataclass(frozen=True)
class Domain:
    """The values from `low` to `high`, both included. By default, every value of the type."""

    low: float = -math.inf
    high: float = math.inf
    nan: bool | None = None  # by default, allowed only if there is no bound
    infinities: bool = True
    subnormals: bool = True

    def __post_init__(self) -> None:
        if not self.low <= self.high:
            raise InputError(
                f"no value lies between {self.low} and {self.high}", "Give the lower bound first."
            )
        if self.nan is None:
            object.__setattr__(
                self, "nan", self.infinities and (self.low, self.high) == (-math.inf, math.inf)
            )

    @classmethod
    def of(cls, given: DomainLike) -> Domain:
        if isinstance(given, Domain):
            return given
        if not isinstance(given, str):
            return cls() if given is None else cls(float(given[0]), float(given[1]))
        fields: dict[str, Any] = {}
        for word in given.lower().replace(" ", "").split(","):
            fields |= _fields_of(word)
        return cls(**fields)

    def bounds(self, dtype: str) -> tuple[Any, Any]:
        """The least and the greatest finite value of the type that it holds."""
        kind = numpy_dtype(dtype)
        low: Any
        high: Any
        if kind.kind == "f":
            largest = float(np.finfo(kind).max)
            low, high = (kind.type(min(max(bound, -largest), largest)) for bound in (self.low, self.high))
            with np.errstate(over="ignore"):
                low = float(low if float(low) >= self.low else np.nextafter(low, kind.type(math.inf)))
                high = float(high if float(high) <= self.high else np.nextafter(high, kind.type(-math.inf)))
            normal = float(np.finfo(kind).smallest_normal)
            if not self.subnormals and 0 < low < normal:
                low = normal
            if not self.subnormals and -normal < high < 0:
                high = -normal
        else:
            limits = np.iinfo(kind)
            low = math.ceil(min(max(self.low, limits.min), limits.max + 1))
            high = math.floor(max(min(self.high, limits.max), limits.min - 1))
        if low > high:
            raise InputError(f"the domain {self} holds no finite {dtype} value", "Widen it.")
        return low, high

    def holds(self, values: Array) -> Array:
        exact = values.astype(np.float64)
        inside: Array = (self.low <= exact) & (exact <= self.high) & (self.infinities | np.isfinite(exact))
        if values.dtype.kind == "f" and not self.subnormals:
            inside &= (exact == 0) | (np.abs(exact) >= float(np.finfo(values.dtype).smallest_normal))
        if self.nan:
            inside |= np.isnan(exact)
        return inside

    def edges(self, dtype: str) -> Array:
        """Its values at which code tends to break, the plainest first."""
        kind = numpy_dtype(dtype)
        low, high = self.bounds(dtype)
        if kind.kind == "f":
            limits = np.finfo(kind)
            tiny, normal, largest = map(
                float, (limits.smallest_subnormal, limits.smallest_normal, limits.max)
            )
            sizes = (0.0, 1.0, 0.5, 1.5, 2.5, 1 + float(limits.eps), 1 / float(limits.eps), 255.0, 256.0)
            sizes += (tiny, normal - tiny, normal, math.sqrt(largest), largest, math.inf)  # type: ignore[assignment]
            listed = [*(sign * size for size in sizes for sign in (1, -1)), math.nan, low, high]
        else:
            powers = (
                sign * ((1 << bits) + step)
                for bits in (7, 8, 15, 16, 24)
                for step in (-1, 0)
                for sign in (1, -1)
            )
            listed = [n for n in (0, 1, -1, 2, *powers, low, low + 1, high - 1, high) if low <= n <= high]
        values = np.array(listed, kind)
        inside: Array = values[self.holds(values)]
        return inside

    def __str__(self) -> str:
        words = []
        if (self.low, self.high) != (-math.inf, math.inf):
            words.append(f"{self.low!r}:{self.high!r}")
        if not self.infinities:
            words.append("finite")
        if not self.subnormals:
            words.append("normal")
        implied = replace(self, nan=None).nan
        if self.nan != implied:
            words.append("nan" if self.nan else "no-nan")
        return ",".join(words) or "all"


DomainLike = Domain | str | tuple[float, float] | None


def _fields_of(word: str) -> dict[str, Any]:
    known: dict[str, dict[str, Any]] = {
        "all": {},
        "finite": {"infinities": False},
        "normal": {"subnormals": False},
        "nan": {"nan": True},
        "no-nan": {"nan": False},
    }
    low, colon, high = word.partition(":")
    if colon:
        with suppress(ValueError):
            return {"low": float(low or "-inf"), "high": float(high or "inf")}
    if word not in known:
        raise InputError(f"cannot read {word!r} as a domain", _DOMAIN_ADVICE)
    return known[word]
