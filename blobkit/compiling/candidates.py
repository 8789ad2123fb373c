"""The strategies to try for a custom node, best first."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from blobkit._base.errors import UnsupportedError
from blobkit.compiling.apart import Apart
from blobkit.compiling.external import MAX_OPERANDS, External
from blobkit.compiling.markers import MARKER_DTYPES
from blobkit.compiling.packing import Packed, Rows
from blobkit.compiling.requests import Request
from blobkit.compiling.sharing import Sharing
from blobkit.compiling.strategies import (
    BINARY,
    ELEMENTWISE,
    RESHAPES,
    UNARY_FLOAT,
    UNARY_INTEGER,
    Direct,
    Marked,
    Strategy,
    value_of,
)
from blobkit.formats.chips import DEFAULT_CHIP, chip_named
from blobkit.formats.dtypes import NUMPY_CODES, dtype_bits
from blobkit.graph import Graph, Node, Tensor
from blobkit.graph.tensor import PARAMETER
from blobkit.intel.external import RELEASE
from blobkit.patches.scopes import Shape, element_shapes

EXTERNAL_ADVICE = (
    f'Run `blobkit setup`, and compile with compiler="offline" (--compiler offline) and OpenVINO {RELEASE}.'
)
_PACKED_DTYPES = ("f16", "f32", "i8", "u8", "i16", "u16", "i32", "u32")
_SHAVES = 4  # that every chip has
_SCRATCH_SLOTS = (2, 4, 8)  # a tile has two SHAVEs, but its invocations may come in steps that overlap
# With fewer or wider rows, the compiler tends to cut a Select within them.
_FEWEST_ROWS_APART = 16
_WIDEST_ROW_APART = 1 << 15
_MOST_FOLDS = 256  # rows into which a flat tensor is folded, unless they would be too long


@dataclass(frozen=True)
class Abilities:
    """What the compiler in use can do."""

    chip: str = DEFAULT_CHIP
    no_external: str | None = None  # why it cannot make external kernels

    @property
    def row_bytes(self) -> int:
        """A carrier's row and its result must fit CMX together. The compiler can take minutes to find out."""
        return chip_named(self.chip).carrier_row_bytes


class Chooser:
    def __init__(self, graph: Graph, abilities: Abilities) -> None:
        self.abilities = abilities
        self._stock_ops = {node.op for node in graph.nodes if node.custom is None}
        self._graph_outputs = set(graph.outputs)
        self._spare_sizes: set[int] = set()
        self._varying: set[Node] = set()
        self._readers: dict[Tensor, list[Node]] = {}
        for node in graph.nodes:
            if node.op == PARAMETER or node.custom or any(t.producer in self._varying for t in node.inputs):
                self._varying.add(node)
            for tensor in node.inputs:
                self._readers.setdefault(tensor, []).append(node)

    def strategies(self, request: Request, number: int) -> list[Strategy]:
        """`number` tells the graph's custom nodes apart."""
        _require_plain_operands(request)
        varies = any(tensor.producer in self._varying for tensor in request.node.inputs)
        found = self._carriers(request, number) if varies else []
        if _is_bound_to_its_carrier(request) and found:
            return found
        why = self._no_carrier(request, varies) if not found else "tensor scope needs no second invocation"
        if obstacle := self.abilities.no_external:
            if not found:
                raise UnsupportedError(
                    f"{why}, so it must be an external kernel; but {obstacle}", EXTERNAL_ADVICE
                )
            return found
        if len(request.node.inputs) + len(request.node.outputs) > MAX_OPERANDS:
            raise UnsupportedError(f"it has more than {MAX_OPERANDS} operands", "Concatenate some of them.")
        shapes = tuple(map(self._shape_as_read, request.node.outputs))
        external = External(self._spare_size(request), shapes, why)
        comes_first = request.custom.scope == "tensor" and not self._may_be_unfit_for_ddr(request)
        return [external, *found] if comes_first else [*found, external]

    def _may_be_unfit_for_ddr(self, request: Request) -> bool:
        """Code that is already built cannot be told to keep to the one LSU that may read DDR."""
        return chip_named(self.abilities.chip).reads_ddr_through_lsu1 and not request.has_c_source

    def _spare_size(self, request: Request) -> int:
        size = max(request.custom.scratch, 1)
        while size in self._spare_sizes:
            size += 1
        self._spare_sizes.add(size)
        return size

    def _shape_as_read(self, tensor: Tensor) -> Shape:
        """The shape that the tensor ends up in, if all that happens to it is reshaping."""
        while tensor not in self._graph_outputs and len(readers := self._readers.get(tensor, [])) == 1:
            (reader,) = readers
            if reader.custom or reader.op not in RESHAPES or reader.inputs[0] is not tensor:
                break
            tensor = reader.outputs[0]
        return tensor.shape

    def _carriers(self, request: Request, number: int) -> list[Strategy]:
        """Operations that the graph also has come late, since the compiler merges equal nodes."""
        custom = request.custom
        found: list[Strategy] = []
        if _can_use_its_carrier(request):
            assert custom.carrier
            found.append(Direct(custom.carrier, is_users=True))
            if _is_bound_to_its_carrier(request):
                return found
        single = list(_single_operations(request, number))
        rows = _apart(request, self.abilities) + _row_carriers(request, number, self.abilities.row_bytes)
        own = [one for one in (*single, *rows) if one.op != custom.carrier or not found]
        return found + sorted(own, key=lambda one: one in single and one.op in self._stock_ops)

    def _no_carrier(self, request: Request, varies: bool) -> str:
        node = request.node
        if not varies:
            return "all its inputs are constant, and Intel's compiler would fold a carrier"
        dtypes = dict.fromkeys(tensor.dtype for tensor in (*node.inputs, *node.outputs))
        if len(dtypes) > 1 or not dtypes.keys() <= set(_PACKED_DTYPES):
            inputs = ", ".join(str(tensor.spec) for tensor in node.inputs)
            return f"no carrier has the types of ({inputs}) -> {', '.join(map(str, node.output_specs))}"
        if request.custom.scratch:
            return f"no carrier takes its operands and {request.custom.scratch:,} bytes of scratch memory"
        if not _can_pack(request):
            return f"no carrier gives an index with {', '.join(dtypes)} operands"
        return f"one invocation needs more than the {self.abilities.row_bytes:,} bytes of a carrier's row"


def _require_plain_operands(request: Request) -> None:
    for tensor in (*request.node.inputs, *request.node.outputs):
        if not tensor.spec.element_count or tensor.dtype not in NUMPY_CODES:
            raise UnsupportedError(
                f"a kernel cannot take the operand {tensor.spec}",
                "Leave empty tensors out, and convert packed types to whole bytes.",
            )


def _can_use_its_carrier(request: Request) -> bool:
    custom = request.custom
    is_plain = custom.scope == "element" and not request.indexed and not custom.scratch
    return bool(custom.carrier) and is_plain and not clamps_its_divisor(request.node)


def _is_bound_to_its_carrier(request: Request) -> bool:
    """Another carrier would cut the tensors differently, which only an element-wise kernel cannot tell."""
    if not _can_use_its_carrier(request):
        return False
    is_special = request.custom.carrier not in ELEMENTWISE and len(request.node.inputs) > 1
    return request.reads_attributes or is_special or not _is_elementwise(request)


def clamps_its_divisor(node: Node) -> bool:
    """Intel's compiler may raise a computed divisor to a small positive number, whatever its sign."""
    return node.op == "Divide" and bool(node.inputs[1].producer.inputs) and node.inputs[1].dtype[0] == "f"


def _is_elementwise(request: Request) -> bool:
    try:
        element_shapes([t.shape for t in request.node.inputs], [t.shape for t in request.node.outputs])
    except UnsupportedError:
        return False
    return request.custom.carrier not in ("Softmax", "LogSoftmax", "MVN", "CumSum", "NormalizeL2")


def _single_operations(request: Request, number: int) -> Iterator[Strategy]:
    node = request.node
    if request.custom.scope != "element" or request.custom.scratch or len(node.outputs) > 1:
        return
    if any(max(axis[:-1]) != axis[-1] for axis in zip(*request.shapes, strict=True)):
        return
    dtypes = {tensor.dtype for tensor in (*node.inputs, *node.outputs)}
    arity = len(node.inputs)
    dtype = node.output_specs[0].dtype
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


def _apart(request: Request, abilities: Abilities) -> list[Strategy]:
    """For rows that another carrier would concatenate. It rests on how one release treats booleans."""
    if request.custom.scope != "row" or request.custom.scratch or abilities.no_external:
        return []
    (shapes,) = _flat_layouts(request, abilities.row_bytes)
    apart = Apart(request, shapes)
    whole_inputs = sum(shape[0] > 1 for shape in shapes[:-1])
    is_worthwhile = whole_inputs + request.indexed > 1
    keeps_rows_whole = apart.count >= _FEWEST_ROWS_APART and apart.width <= _WIDEST_ROW_APART
    return [apart] if is_worthwhile and keeps_rows_whole and apart.is_possible else []


def _row_carriers(request: Request, number: int, row_bytes: int) -> list[Strategy]:
    packed: list[Strategy] = []
    all_inputs = tuple(range(len(request.node.inputs)))
    for shapes in _flat_layouts(request, row_bytes) if _can_pack(request) else ():
        for padding in (0, 1 + number):  # which keeps two nodes on the same inputs from being merged
            rows = Rows(request, shapes, all_inputs, padding)
            if (rows.width - padding) * rows.itemsize <= row_bytes:
                packed.append(Packed(rows))
    sharing = _sharing(request, number, row_bytes)
    # It cuts only the first axis, which may be too short to occupy the SHAVEs.
    most_rows = max((one.rows.count for one in packed if isinstance(one, Packed)), default=1)
    is_spread = any(one.rows.count >= min(most_rows, _SHAVES) for one in sharing)
    return [*sharing, *packed] if is_spread else [*packed, *sharing]


def _can_pack(request: Request) -> bool:
    dtypes = {tensor.dtype for tensor in (*request.node.inputs, *request.node.outputs)}
    allowed = MARKER_DTYPES if request.indexed else _PACKED_DTYPES
    return len(dtypes) == 1 and dtypes <= set(allowed) and not request.custom.scratch


def _flat_layouts(request: Request, row_bytes: int) -> list[tuple[Shape, ...]]:
    """The operands' shapes, for rows in which each input is whole or the same throughout."""
    shapes = request.shapes
    if request.custom.scope == "tensor":
        return [tuple((1, math.prod(shape)) for shape in shapes)]
    if request.custom.scope == "row":
        axes = request.custom.row_axes
        rows = math.prod(shapes[-1][:-axes])
        ones = [1] * (len(shapes[-1]) - axes - 1)
        counts = [1 if math.prod(shape[:-axes]) == 1 else rows for shape in shapes]
        return [tuple((count, *ones, *shape[-axes:]) for count, shape in zip(counts, shapes, strict=True))]
    count = math.prod(shapes[-1])
    total_bytes = len(shapes) * count * dtype_bits(request.node.inputs[0].dtype) // 8
    return [((rows, count // rows),) * len(shapes) for rows in _row_counts(count, total_bytes, row_bytes)]


def _row_counts(count: int, total_bytes: int, row_bytes: int) -> list[int]:
    """Ways to fold a flat tensor into rows so that an invocation is likely to get exactly one."""
    if total_bytes <= row_bytes:
        return [rows for rows in (_SHAVES, 2, 1) if count % rows == 0]
    fewest = -(-total_bytes // row_bytes)
    return [rows for rows in range(fewest, 4 * fewest) if count % rows == 0][:4]


def _sharing(request: Request, number: int, row_bytes: int) -> list[Sharing]:
    """For a node with scratch memory, or with inputs that do not change along the first axis."""
    node = request.node
    dtype = node.output_specs[0].dtype
    if dtype not in (MARKER_DTYPES if request.indexed else _PACKED_DTYPES):
        return []
    found = []
    for shapes in _sharing_layouts(request, row_bytes):
        is_shared = [
            shape[0] < shapes[-1][0] or (shapes[-1][0] == 1 and value_of(tensor) is not None)
            for tensor, shape in zip(node.inputs, shapes, strict=False)
        ]
        packed = tuple(at for at, shared in enumerate(is_shared) if not shared)
        typed = (*(node.inputs[at] for at in packed), *node.outputs)
        if not packed or any(tensor.dtype != dtype for tensor in typed):
            continue
        rows = Rows(request, shapes, packed)
        is_worthwhile = any(is_shared) and (rows.count > 1 or not _can_pack(request))
        for slots in _SCRATCH_SLOTS if request.custom.scratch else [0] if is_worthwhile else []:
            one = Sharing(rows, number, slots)
            fits = 2 * rows.width * rows.itemsize + one.shared_bytes <= 2 * row_bytes
            if fits and one.is_possible:
                found.append(one)
    return found


def _sharing_layouts(request: Request, row_bytes: int) -> list[tuple[Shape, ...]]:
    shapes: Sequence[Shape] = request.shapes
    if request.custom.scope == "row":
        return [tuple(shapes)]
    count = math.prod(shapes[-1])
    # An element-wise kernel's chunks are dense. So one input fills the rows, or they come one at a time.
    whole = sum(math.prod(shape) == count for shape in shapes)
    varying = sum(shape[0] > 1 for shape in shapes)
    if request.custom.scope == "tensor" or request.indexed or not whole == varying == 2:
        return _flat_layouts(request, row_bytes) if request.custom.scratch else []
    if len(shapes[-1]) > 1:
        return [tuple(shapes)]
    most = max(_MOST_FOLDS, count // _MOST_FOLDS**2)
    rows = next(rows for rows in range(min(most, count // 2) or 1, 0, -1) if count % rows == 0)
    return [tuple((rows, count // rows) if shape[0] > 1 else (1, 1) for shape in shapes)]
