"""What the builtin compiler is given: kernels, and the tensors between them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from blobkit.formats.dtypes import dtype_bits
from blobkit.formats.kernels.kernel import Kernel


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor: a graph input, a job's output, or a constant if it has `data`."""

    shape: tuple[int, ...]
    dtype: str
    data: bytes | None = field(default=None, repr=False)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return dtype_bits(self.dtype) // 8

    @property
    def nbytes(self) -> int:
        return self.count * self.itemsize


@dataclass(frozen=True, eq=False)
class Job:
    """One custom node. Its kernel's notes give its scope, and say whether it takes scalars or an index."""

    name: str
    kernel: Kernel
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    scalars: Mapping[str, int | float] = field(default_factory=dict)
    scratch: int = 0  # bytes for each invocation

    @property
    def scope(self) -> str:
        extension = self.kernel.notes.extension
        return extension.scope if extension else "element"

    @property
    def row_axes(self) -> int:
        extension = self.kernel.notes.extension
        return extension.row_axes if extension else 1

    @property
    def operands(self) -> tuple[Value, ...]:
        return (*self.inputs, *self.outputs)
