"""One example for a kernel: its inputs, and the conditions that a device would leave to chance."""

from __future__ import annotations

import base64
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from blobkit._base.cache import digest
from blobkit.formats.dtypes import dtype_name, numpy_dtype
from blobkit.probes.domains import Signature
from blobkit.running.arrays import Array

DEFAULT_JUNK = 0xFF
DEFAULT_MAX_ELEMENTS = 1 << 20
MAX_ELEMENTS = 1 << 24
_VALUES_SHOWN = 8


@dataclass(frozen=True, eq=False)
class Example:
    inputs: tuple[Array, ...]
    output_dtypes: tuple[str, ...]
    order_seed: int | None = None  # picks among the tasks that could run at the same time
    junk: int = DEFAULT_JUNK  # the byte in memory that nothing has written

    @property
    def signature(self) -> Signature:
        return Signature(tuple(dtype_name(array.dtype) for array in self.inputs), self.output_dtypes)

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(array.shape for array in self.inputs)

    @cached_property
    def digest(self) -> str:
        conditions = repr((self.signature, self.shapes, self.order_seed, self.junk))
        return digest([conditions, *(array.tobytes() for array in self.inputs)])

    def describe(self) -> list[str]:
        lines = [f"input {at}: {describe_array(array)}" for at, array in enumerate(self.inputs)]
        if self.junk != DEFAULT_JUNK:
            lines.append(f"unwritten memory holds {self.junk:#04x}")
        if self.order_seed is not None:
            lines.append(f"task order {self.order_seed}")
        return lines

    def __repr__(self) -> str:
        return f"<Example {'; '.join(self.describe())}>"

    def to_json(self) -> dict[str, Any]:
        return {
            "inputs": list(map(array_to_json, self.inputs)),
            "output_dtypes": list(self.output_dtypes),
            "order_seed": self.order_seed,
            "junk": self.junk,
        }

    @classmethod
    def from_json(cls, fields: Any) -> Example:
        """Raises one of JSON_ERRORS if the fields are wrong."""
        order = fields["order_seed"]
        junk = int(fields["junk"])
        (signature,) = Signature.parse("f16:" + ",".join(fields["output_dtypes"]), 1)
        inputs = tuple(map(array_from_json, fields["inputs"]))
        if not inputs or not 0 <= junk <= 0xFF:
            raise ValueError("no inputs, or junk that is no byte")
        return cls(inputs, signature.outputs, None if order is None else int(order), junk)


JSON_ERRORS = (
    KeyError,
    IndexError,
    TypeError,
    ValueError,
    AttributeError,
    OverflowError,
    RecursionError,
    zlib.error,
)


def spell(value: Any) -> str:
    """The fewest digits that name the value. NumPy would write FP16's 65504 as 6.55e+04."""
    return f"{float(value):.0f}" if value.dtype == np.float16 and abs(value) >= 1000 else str(value)


def describe_array(array: Array) -> str:
    flat = array.ravel()
    if flat.size > 1 and flat.tobytes() == flat[:1].tobytes() * flat.size:
        values = f"all {spell(flat[0])}"
    else:
        values = ", ".join(map(spell, flat[:_VALUES_SHOWN]))
        if flat.size > _VALUES_SHOWN:
            values += ", ..."
    return f"{dtype_name(array.dtype)}{list(array.shape)} = {values}"


def array_to_json(array: Array) -> dict[str, Any]:
    packed = base64.b64encode(zlib.compress(array.tobytes(), 1)).decode()
    return {"dtype": dtype_name(array.dtype), "shape": list(array.shape), "zlib_base64": packed}


def array_from_json(fields: Any) -> Array:
    dtype = numpy_dtype(fields["dtype"])
    shape = tuple(map(int, fields["shape"]))
    if min(shape) < 1 or math.prod(shape) > MAX_ELEMENTS:
        raise ValueError(f"an array has the shape {shape}")
    raw = zlib.decompressobj().decompress(
        base64.b64decode(fields["zlib_base64"]), math.prod(shape) * dtype.itemsize
    )
    return np.frombuffer(raw, dtype).reshape(shape).copy()


def arrays_digest(arrays: Sequence[Array]) -> str:
    return digest(array.tobytes() for array in arrays)[:12]
