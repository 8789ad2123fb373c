"""How a kernel of each scope sees its operands' shapes. Both graph compilers follow these rules."""

from __future__ import annotations

import math
from collections.abc import Sequence

from blobkit._base.errors import UnsupportedError

Shape = tuple[int, ...]


def element_shapes(inputs: Sequence[Shape], outputs: Sequence[Shape]) -> list[Shape]:
    """Each operand at one rank, with neighbouring axes merged wherever all operands broadcast alike."""
    full = outputs[0]
    count = math.prod(full)
    if all(math.prod(shape) == count for shape in (*inputs, *outputs)):
        return [(count,)] * (len(inputs) + len(outputs))
    if any(math.prod(shape) != count for shape in outputs) or not all(broadcasts(s, full) for s in inputs):
        raise UnsupportedError(
            f"its inputs {[list(shape) for shape in inputs]} do not broadcast to its output {list(full)}",
            'A kernel that is not element-wise needs scope="row" or scope="tensor".',
        )
    padded = [(1,) * (len(full) - len(shape)) + shape[-len(full) :] for shape in inputs]
    padded += [full] * len(outputs)
    merged: list[list[int]] = []
    for axis in (list(axis) for axis in zip(*padded, strict=True) if axis[-1] > 1):
        if merged and [length > 1 for length in merged[-1]] == [length > 1 for length in axis]:
            merged[-1] = [outer * inner for outer, inner in zip(merged[-1], axis, strict=True)]
        else:
            merged.append(axis)
    return list(zip(*merged, strict=True))


def broadcasts(shape: Shape, full: Shape) -> bool:
    pairs = zip(reversed(shape), (*reversed(full), *[1] * len(shape)), strict=False)
    return all(length in (1, whole) for length, whole in pairs)


def row_shapes(inputs: Sequence[Shape], outputs: Sequence[Shape]) -> list[Shape]:
    """Each operand as (rows, length). An input has as many rows as the others, or one row that all share."""
    own = [(math.prod(shape[:-1]), math.prod(shape[-1:])) for shape in inputs]
    rows = max(count for count, _ in own)
    counts = [math.prod(shape) for shape in outputs]
    if any(count not in (1, rows) for count, _ in own) or any(count % rows for count in counts):
        shapes = ", ".join(str(list(shape)) for shape in (*inputs, *outputs))
        raise UnsupportedError(
            f"its operands ({shapes}) do not have the same rows",
            f"Each must have {rows} rows along its last axis; an input may also have just one.",
        )
    return [*own, *((rows, count // rows) for count in counts)]
