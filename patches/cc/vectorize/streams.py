"""A loop's memory accesses, and the test at run time that its iterations do not touch each other's bytes."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.linear import Linear, combined, evaluate, linear
from blobkit.patches.cc.ir.ssa import I32, Const, Function, Inst, Symbol, Value, Writer, made_by, origins_of
from blobkit.patches.cc.vectorize.loops import LoopBody, Unsuitable

_MOST_TESTS = 32
_LARGEST_ENTRY = 1 << 12
_DEPENDENT = "an iteration may use memory that another one writes"


def address_of(access: Inst) -> Value:
    return access.args[-1]


def element_of(access: Inst) -> ssa.Type:
    return access.args[0].type if access.op == "store" else access.type


def bytes_of(access: Inst) -> int:
    return ssa.size_of(element_of(access))


@dataclass(eq=False)
class Stream:
    """Accesses at fixed distances from one address, which moves by `stride` in each iteration."""

    first: Value
    stride: Value
    origins: set[Value]
    offsets: dict[Inst, int] = field(default_factory=dict)
    group: ssa.Group | None = None

    @property
    def step(self) -> int | None:
        return ssa.signed(self.stride.bits) if isinstance(self.stride, Const) else None

    @property
    def kinds(self) -> set[str]:
        return {access.op for access in self.offsets}

    @property
    def window(self) -> range:
        """The bytes that one iteration spans."""
        return range(min(self.offsets.values()), max(at + bytes_of(x) for x, at in self.offsets.items()))

    def extent(self, w: Writer, count: Value) -> tuple[Value, Value]:
        """The lowest address and the length of all that `count` iterations touch."""
        start = w.offset(self.first, self.window.start)
        last = w.op("sub", count, 1)
        if self.step is not None:
            span = combined({}, linear(last), abs(self.step))
            low = w.op("sub", start, evaluate(w, span)) if self.step < 0 else start
            return low, evaluate(w, combined(span, {None: len(self.window)}, 1))
        travel = w.op("mul", last, self.stride)
        return w.op("add", start, w.op("smin", travel, 0)), w.op("add", w.op("abs", travel), len(self.window))


class Table(Stream):
    """A load from anywhere between `first` and `first` + `stride`."""

    @property
    def step(self) -> None:
        return None

    def extent(self, w: Writer, count: Value) -> tuple[Value, Value]:
        return self.first, w.op("add", self.stride, len(self.window))


def _bounds(body: LoopBody, index: Value) -> tuple[Value, Value] | None:
    """The lowest value of an index and how far above that it may go, if its last operation limits it."""
    inst = made_by(index, "zext", "sext", "and", "umin", "urem", "srem")
    w = body.setup
    if inst and inst.op in ("zext", "sext") and (bits := inst.args[0].type.bits) <= 16:
        lowest = -ssa.sign_bit(bits) if inst.op == "sext" else 0
        return ssa.constant(I32, lowest), Const(I32, ssa.low_bits(bits))
    if not inst or len(inst.args) != 2 or inst.args[1] in body.varying:
        return None
    if inst.op != "srem":
        return Const(I32, 0), inst.args[1]
    size = w.op("abs", inst.args[1])
    return w.op("sub", Const(I32, 0), size), w.op("add", size, size)


def _table(body: LoopBody, load: Inst) -> Table:
    form = linear(address_of(load))
    moving = [term for term in form if term is not None and term in body.varying]
    bounds = _bounds(body, moving[0]) if len(moving) == 1 else None
    if not bounds or not 0 < (scale := form.pop(moving[0])) <= _LARGEST_ENTRY:
        raise Unsuitable(
            "it loads from an index without known bounds, and its stores may change what is there"
        )
    first = evaluate(body.setup, combined(form, linear(bounds[0]), scale))
    # The cap keeps the length from wrapping round, and still covers more than all of a tile's memory.
    reach = body.setup.op("mul", body.setup.op("umin", bounds[1], (1 << 31) // scale), scale)
    return Table(first, reach, origins_of(address_of(load)), {load: 0})


def find_streams(body: LoopBody) -> list[Stream]:
    """Also the tables that a store might overlap."""
    tables: list[Stream] = []
    streams: dict[object, tuple[Stream, int]] = {}
    accesses = [inst for inst in body.insts if inst.op in ("load", "store")]
    for access in accesses:
        address = address_of(access)
        if not body.is_affine(address):
            if access.op == "store":
                raise Unsuitable("it stores to an address that does not move in even steps")
            stored = (origins_of(address_of(other)) for other in accesses if other.op == "store")
            is_constant = "constant" in access.flags
            if not is_constant and not all(_are_distinct(origins_of(address), x) for x in stored):
                tables.append(_table(body, access))
            continue
        form = linear(address)
        offset = form.pop(None, 0)
        key = frozenset(form.items())
        if key not in streams:
            streams[key] = (
                Stream(body.at(body.setup, address, 0), body.stride(address), origins_of(address)),
                offset,
            )
        stream, origin = streams[key]
        stream.offsets[access] = offset - origin
    return [stream for stream, _ in streams.values()] + tables


def _is_own_object(root: Value) -> bool:
    return isinstance(root, Inst) and (
        root.op == "alloca" or (root.op == "argument" and "noalias" in root.flags)
    )


def _place_of_pointer(root: Value) -> Linear | None:
    """For an operand's address, where the parameter block holds it."""
    return linear(root.args[0]) if isinstance(root, Inst) and ssa.is_operand_address(root) else None


def _differ_by_a_constant(a: Linear, b: Linear) -> bool:
    return set(combined(a, b, -1)) == {None}


def _never_meet(a: Value, b: Value) -> bool:
    if isinstance(a, Symbol) or isinstance(b, Symbol):
        return True
    if a is b:
        return False
    a_place = _place_of_pointer(a)
    b_place = _place_of_pointer(b)
    if a_place and b_place:
        is_promised = any(isinstance(x, Inst) and "restrict" in x.flags for x in (a, b))
        return is_promised and _differ_by_a_constant(a_place, b_place)
    if place := a_place or b_place:
        other = b if a_place else a
        in_parameters = bool(made_by(other, "argument")) and place.get(other) == 1
        return in_parameters or bool(made_by(other, "alloca")) or _differ_by_a_constant(place, linear(other))
    return _is_own_object(a) and _is_own_object(b)


def _are_distinct(a: set[Value], b: set[Value]) -> bool:
    return all(_never_meet(x, y) for x in a for y in b)


def independence_tests(w: Writer, streams: list[Stream], count: Value, repeatable: bool) -> list[Value]:
    """What must hold for iterations to overlap. If `repeatable`, running them twice must be harmless too.

    It also sorts the streams into groups that then share no bytes.
    """
    tests = []
    for stream in (stream for stream in streams if "store" in stream.kinds):
        if stream.step is None:
            tests.append(w.compare("uge", w.op("abs", stream.stride), len(stream.window)))
        elif len(stream.window) > abs(stream.step):
            raise Unsuitable(_DEPENDENT)
        if repeatable and "load" in stream.kinds:
            raise Unsuitable("it updates memory in place with sinf, cosf or tanf")
    pairs = [
        (a, b)
        for a, b in combinations(streams, 2)
        if "store" in a.kinds | b.kinds and not _are_distinct(a.origins, b.origins)
    ]
    if len(pairs) > _MOST_TESTS:
        raise Unsuitable("it uses too many arrays that may overlap")
    groups = {stream: ssa.Group(streams[0], number) for number, stream in enumerate(streams)}
    gaps: dict[int, dict[frozenset[object], Linear]] = {}  # by the bytes of an iteration
    for a, b in pairs:
        in_step = a.step and a.step == b.step and len(a.window) == len(b.window) and not repeatable
        if in_step:
            # They may be the very same bytes, so their accesses keep their order.
            groups = {x: groups[a] if group == groups[b] else group for x, group in groups.items()}
            gap = combined(linear(b.first), linear(a.first), -1)
            gap = combined(gap, {None: b.window.start - a.window.start}, 1)
            gaps.setdefault(abs(a.step or 0), {})[frozenset(gap.items())] = gap
        else:
            tests.append(_are_apart(w, a, b, count))
    for step, forms in gaps.items():
        # One less than the least distance, where 0 counts as the largest.
        distances = (evaluate(w, form) for form in forms.values())
        nearest = [w.op("umin", w.op("sub", gap, 1), w.op("xor", gap, -1)) for gap in distances]
        least = reduce(lambda x, y: w.op("umin", x, y), nearest)
        tests.append(w.compare("uge", least, w.op("sub", w.op("mul", count, step), 1)))
    for stream, group in groups.items():
        stream.group = group
    return tests


def _are_apart(w: Writer, a: Stream, b: Stream, count: Value) -> Value:
    a_low, a_length = a.extent(w, count)
    b_low, b_length = b.extent(w, count)
    gap = evaluate(w, combined(linear(b_low), linear(a_low), -1))
    back = w.op("sub", Const(I32, 0), gap)
    return w.op("and", w.compare("uge", gap, a_length), w.compare("uge", back, b_length))


def can_speculate(body: LoopBody) -> bool:
    """Whether `bounds_tests` can vouch for each load that may be needless."""
    addresses = [address_of(inst) for inst in body.insts if "speculative" in inst.flags]
    origins = [origins_of(address) for address in addresses]
    is_known = all(len(found) == 1 and body.varying.isdisjoint(found) for found in origins)
    return is_known and all(map(body.is_affine, addresses))


def bounds_tests(w: Writer, function: Function, streams: list[Stream], count: Value) -> list[Value]:
    """That the loads which may be needless stay inside their operands."""
    tests = []
    for stream in streams:
        sizes = [bytes_of(access) for access in stream.offsets if "speculative" in access.flags]
        if sizes:
            (start,) = stream.origins
            reach = _reach_of(function, w, start)
            low, length = stream.extent(w, count)
            first = w.op("sub", low, start)
            last = w.op("add", first, w.op("sub", length, min(sizes)))
            tests.append(w.compare("ule", w.op("umax", first, last), reach))
    return tests


def _reach_of(function: Function, w: Writer, start: Value) -> Value:
    """Looked up where the operand's address is, and so outside the loops if that is."""
    assert isinstance(start, Inst)
    block = next(block for block in function.blocks if start in block.insts)
    lookup = Inst("lookup", I32, list(start.args), "bk_reach_", where=w.where)
    block.insts.insert(block.insts.index(start), lookup)
    return lookup


def all_of(w: Writer, tests: list[Value]) -> Value:
    return reduce(lambda a, b: w.op("and", a, b), tests)
