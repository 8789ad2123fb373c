"""The strategies to try for a custom node, best first."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

from blobkit._base.errors import UnsupportedError
from blobkit.compiling.markers import MARKER_DTYPES
from blobkit.compiling.requests import Request
from blobkit.compiling.strategies import (
    BINARY,
    ELEMENTWISE,
    UNARY_FLOAT,
    UNARY_INTEGER,
    Direct,
    Marked,
    Packed,
    Strategy,
)
from blobkit.formats.dtypes import dtype_bits
from blobkit.graph import Node
from blobkit.patches.scopes import element_shapes, row_shapes

_PACKED_DTYPES = ("f16", "f32", "i32")
# A packed row and its result must fit CMX together; Intel's compiler can take minutes to find that out.
MAX_ROW_BYTES = 900_000
_SHAVES = 4
_BUILTIN_ADVICE = 'A graph of custom nodes alone has no such limit with compiler="builtin".'


def candidates(request: Request, number: int, stock_ops: Collection[str]) -> list[Strategy]:
    """`number` tells the graph's custom nodes apart. Operations in `stock_ops` are tried last, since the
    compiler merges a carrier with an equal stock node."""
    node, custom = request.node, request.custom
    found: list[Strategy] = []
    if custom.carrier and custom.scope == "element" and not request.indexed and not clamps_its_divisor(node):
        found.append(Direct(custom.carrier, is_users=True))
        # Another carrier would cut the tensors differently, which only an element-wise kernel cannot tell.
        if request.reads_attributes or (custom.carrier not in ELEMENTWISE and len(node.inputs) > 1):
            return found
        if not _is_elementwise(request):
            return found
    own = [one for one in _own_choices(request, number) if one.op != custom.carrier or not found]
    found += sorted(own, key=lambda strategy: strategy.op in stock_ops and not isinstance(strategy, Packed))
    if not found:
        inputs, outputs = (", ".join(str(t.spec) for t in side) for side in (node.inputs, node.outputs))
        raise UnsupportedError(
            f"Intel's compiler has no carrier for ({inputs}) -> {outputs}"
            f"{' with an index' * request.indexed} at {custom.scope} scope",
            f"Give all operands one type of {', '.join(_PACKED_DTYPES)}, or name a carrier. "
            + _BUILTIN_ADVICE,
        )
    return found


def clamps_its_divisor(node: Node) -> bool:
    """Intel's compiler may raise a computed divisor to a small positive number, whatever its sign."""
    return node.op == "Divide" and bool(node.inputs[1].producer.inputs) and node.inputs[1].dtype[0] == "f"


def _is_elementwise(request: Request) -> bool:
    try:
        element_shapes([t.shape for t in request.node.inputs], [t.shape for t in request.node.outputs])
    except UnsupportedError:
        return False
    return request.custom.carrier not in ("Softmax", "LogSoftmax", "MVN", "CumSum", "NormalizeL2")


def _own_choices(request: Request, number: int) -> Iterator[Strategy]:
    node = request.node
    inputs, outputs = [t.shape for t in node.inputs], [t.shape for t in node.outputs]
    dtypes = {tensor.dtype for tensor in (*node.inputs, *node.outputs)}
    if request.custom.scope == "row":
        layouts = [row_shapes(inputs, outputs)]
    elif request.custom.scope == "tensor":
        layouts = [[(1, math.prod(shape)) for shape in (*inputs, *outputs)]]
    else:
        shapes = element_shapes(inputs, outputs)
        count = math.prod(shapes[-1])
        if len(outputs) == 1 and all(max(axis[:-1]) == axis[-1] for axis in zip(*shapes, strict=True)):
            yield from _single_operations(request, number, dtypes)
        row_bytes = len(shapes) * count * dtype_bits(node.inputs[0].dtype) // 8
        layouts = [[(rows, count // rows)] * len(shapes) for rows in _row_counts(count, row_bytes)]
    if len(dtypes) == 1 and dtypes <= set(_PACKED_DTYPES):
        for layout in layouts:
            _require_short_rows(request, layout)
            pairs = tuple((rows, length) for rows, length in layout)
            yield from (Packed(pairs), Packed(pairs, padding=1 + number))


def _single_operations(request: Request, number: int, dtypes: set[str]) -> Iterator[Strategy]:
    arity, dtype = len(request.node.inputs), request.node.output_specs[0].dtype
    binary = _rotated(BINARY, number)
    if len(dtypes) > 1:
        if arity == 1 and not request.indexed:
            yield Direct("Convert", {"destination_type": dtype})
        return
    if arity == 1 and not request.indexed and dtype in ("f16", "f32"):
        yield from map(Direct, _rotated(UNARY_FLOAT, number))
        yield Direct("Elu", {"alpha": 1000.0 + number})  # equal to no other node, so never merged
    elif arity == 1 and not request.indexed and dtype in ("i8", "i16", "i32"):
        yield from map(Direct, UNARY_INTEGER)
    if arity == 1 and dtype in MARKER_DTYPES:
        yield from map(Marked, binary)
    elif arity == 2 and not request.indexed and dtype_bits(dtype) <= 32:
        yield from map(Direct, binary)


def _rotated(operations: tuple[str, ...], number: int) -> tuple[str, ...]:
    """The best first. Nodes that fail on it together then try different ones, which tells them apart."""
    best, *rest = operations
    return (best, *rest[number % len(rest) :], *rest[: number % len(rest)])


def _row_counts(count: int, total_bytes: int) -> list[int]:
    """Ways to fold a flat tensor into rows so that an invocation is likely to get exactly one."""
    if total_bytes <= MAX_ROW_BYTES:
        return [rows for rows in (_SHAVES, 2, 1) if count % rows == 0]
    fewest = -(-total_bytes // MAX_ROW_BYTES)
    return [rows for rows in range(fewest, 4 * fewest) if count % rows == 0][:4]


def _require_short_rows(request: Request, layout: list[tuple[int, ...]]) -> None:
    lengths, inputs = [shape[1] for shape in layout], len(request.node.inputs)
    size = max(sum(lengths[:inputs]), sum(lengths[inputs:])) * dtype_bits(request.node.inputs[0].dtype) // 8
    if size > MAX_ROW_BYTES:
        raise UnsupportedError(
            f"one invocation would need {size:,} bytes of operands, and the limit is {MAX_ROW_BYTES:,}",
            "Use a smaller scope, or reduce in two nodes.",
        )
