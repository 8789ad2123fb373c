"""How a kernel of each scope sees its operands' shapes. Both graph compilers follow these rules."""

from __future__ import annotations

import math
from collections.abc import Sequence

from blobkit._base.errors import UnsupportedError

Shape = tuple[int, ...]

_ELEMENTWISE_RANK = 4  # Intel's compiler pads shapes to this rank, and kernels written for it expect that


def operand_shapes(
    scope: str, row_axes: int, inputs: Sequence[Shape], outputs: Sequence[Shape]
) -> list[Shape]:
    """What a kernel would see if it were given all of each operand."""
    if scope == "tensor":
        return [shape or (1,) for shape in (*inputs, *outputs)]
    if scope == "row":
        return row_shapes(inputs, outputs, row_axes)
    return element_shapes(inputs, outputs)


def chunk_shape(scope: str, shape: Shape) -> Shape:
    """A chunk's shape in its descriptor."""
    return _at_rank(shape, max(len(shape), _ELEMENTWISE_RANK)) if scope == "element" else shape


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
    return _merged([*(_at_rank(shape, len(full)) for shape in inputs), *[full] * len(outputs)])


def _at_rank(shape: Shape, rank: int) -> Shape:
    """The last `rank` axes, of which missing ones have length 1."""
    return ((1,) * rank + shape)[len(shape) :]


def _merged(shapes: Sequence[Shape]) -> list[Shape]:
    """The shapes have one rank, and the last one broadcasts along no axis."""
    merged: list[list[int]] = []
    for axis in (list(axis) for axis in zip(*shapes, strict=True) if axis[-1] > 1):
        if merged and [length > 1 for length in merged[-1]] == [length > 1 for length in axis]:
            merged[-1] = [outer * inner for outer, inner in zip(merged[-1], axis, strict=True)]
        else:
            merged.append(axis)
    return list(zip(*merged, strict=True))


def broadcasts(shape: Shape, full: Shape) -> bool:
    pairs = zip(reversed(shape), (*reversed(full), *[1] * len(shape)), strict=False)
    return all(length in (1, whole) for length, whole in pairs)


def row_shapes(inputs: Sequence[Shape], outputs: Sequence[Shape], row_axes: int = 1) -> list[Shape]:
    """Each operand as the axes that count its rows, and then the `row_axes` axes of one row.

    One axis counts the rows, unless some input has neither all of them nor just one.
    """
    grids = _row_grids([shape[:-row_axes] for shape in inputs], outputs[0][:-row_axes])
    rows = math.prod(grids[-1]) if grids else 0
    if not grids or any(math.prod(shape) % rows for shape in outputs):
        shapes = ", ".join(str(list(shape)) for shape in (*inputs, *outputs))
        row = "last axis" if row_axes == 1 else f"last {row_axes} axes"
        raise UnsupportedError(
            f"its operands ({shapes}) do not have the same rows",
            f"A row is the {row}. The inputs' other axes must broadcast, and each output must have "
            'all the rows. Operands of any shapes need scope="tensor".',
        )
    seen = [(*grid, *_at_rank(shape, row_axes)) for grid, shape in zip(grids, inputs, strict=False)]
    for shape in outputs:
        has_row_axes = math.prod(shape[:-row_axes]) == rows
        row_shape = shape if has_row_axes else (math.prod(shape) // rows,)
        seen.append((*grids[-1], *_at_rank(row_shape, row_axes)))
    return seen


def _row_grids(leading: Sequence[Shape], of_output: Shape) -> list[Shape]:
    """The axes that count each input's rows, and then those of the outputs. Empty if the inputs disagree."""
    counts = [math.prod(shape) for shape in leading]
    rows = max(counts)
    rank = max(map(len, leading))
    padded = [_at_rank(shape, rank) for shape in leading]
    full = tuple(map(max, zip(*padded, strict=True)))
    all_broadcast = all(broadcasts(shape, full) for shape in padded)
    # Inputs such as [4,1,n] and [1,4,n] have four rows each, or sixteen: the output tells.
    is_outer_product = all_broadcast and math.prod(full) > rows and of_output == full
    if all(count in (1, rows) for count in counts) and not is_outer_product:
        return [(count,) for count in (*counts, rows)]
    return _merged([*padded, full]) if all_broadcast else []
