"""The compiler's SSA form: LLVM's, with pointers as 32-bit integers and address arithmetic spelled out."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from blobkit._base.errors import CompileError


class Type(NamedTuple):
    kind: str  # void, int, float, vector, array or struct
    bits: int = 0
    length: int = 0
    members: tuple[Type, ...] = ()
    packed: bool = False

    @property
    def scalar(self) -> Type:
        """A vector's element, or else the type itself."""
        return self.members[0] if self.kind == "vector" else self

    def like(self, element: Type) -> Type:
        """`element` in this type's shape."""
        return vector(element, self.length) if self.kind == "vector" else element

    def member(self, index: int) -> Type:
        return self.members[index if self.kind == "struct" else 0]

    @property
    def as_integer(self) -> Type:
        return self.like(integer(self.scalar.bits))


def integer(bits: int) -> Type:
    return Type("int", bits)


def vector(element: Type, length: int) -> Type:
    return Type("vector", element.bits * length, length, (element,))


VOID = Type("void")
I1, I8, I16, I32, I64 = map(integer, (1, 8, 16, 32, 64))
F16, F32, F64 = (Type("float", bits) for bits in (16, 32, 64))
HALF_LEAST, HALF_MAX = 2.0**-14, 65504.0  # the normal FP16 numbers
_FLOAT_CODES = {16: "<e", 32: "<f", 64: "<d"}


def divide_up(value: int, divisor: int) -> int:
    return (value + divisor - 1) // divisor


def align_up(value: int, alignment: int) -> int:
    return divide_up(value, alignment) * alignment


def low_bits(count: int) -> int:
    """A mask of the lowest `count` bits."""
    return (1 << count) - 1


def sign_bit(bits: int) -> int:
    return 1 << (bits - 1)


def power_of_two_from(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


@cache
def alignment_of(type_: Type) -> int:
    if type_.kind in ("array", "struct"):
        return 1 if type_.packed else max(map(alignment_of, type_.members), default=1)
    natural = power_of_two_from(divide_up(type_.bits, 8))
    return natural if type_.kind == "vector" else min(natural, 8)


@cache
def size_of(type_: Type) -> int:
    """The distance between neighbours in an array."""
    if type_.kind == "array":
        return type_.length * size_of(type_.members[0])
    used = offset_of(type_, type_.length) if type_.kind == "struct" else (type_.bits + 7) // 8
    return align_up(used, alignment_of(type_))


def offset_of(type_: Type, index: int) -> int:
    if type_.kind != "struct":
        return index * size_of(type_.members[0])
    offset = 0
    for position, member in enumerate(type_.members[: index + 1]):
        offset = align_up(offset, 1 if type_.packed else alignment_of(member))
        if position < index:
            offset += size_of(member)
    return offset


def signed(value: int, bits: int = 32) -> int:
    return (value + sign_bit(bits)) % (1 << bits) - sign_bit(bits)


def float_bits(number: float, bits: int) -> int:
    try:
        return int.from_bytes(struct.pack(_FLOAT_CODES[bits], number), "little")
    except OverflowError:
        return float_bits(number * float("inf"), bits)


def float_value(pattern: int, bits: int) -> float:
    return float(struct.unpack(_FLOAT_CODES[bits], pattern.to_bytes(bits // 8, "little"))[0])


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def refusal(where: Location | None, cause: str, advice: str = "") -> CompileError:
    return CompileError(cause, advice, file=where)


@dataclass(frozen=True, slots=True)
class Const:
    """A bit pattern. In a vector it fills every lane; an array or struct can only be zero."""

    type: Type
    bits: int
    undefined: bool = False


@dataclass(frozen=True, slots=True)
class Aggregate:
    type: Type
    elements: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class Symbol:
    """The address of a function or a constant."""

    name: str
    offset: int = 0
    type: Type = I32


@dataclass(eq=False, slots=True)
class Inst:
    """An instruction and its result. Intrinsics are operations of their own, named without `llvm.`."""

    op: str
    type: Type
    args: list[Value] = field(default_factory=list)
    detail: Any = None  # a predicate, indices, case values, an alignment, or the count of fixed arguments
    flags: frozenset[str] = frozenset()
    where: Location | None = None
    blocks: list[Block] = field(default_factory=list)  # a phi's predecessors, or a terminator's targets


Value = Const | Aggregate | Symbol | Inst

_EFFECTS = {
    *("store", "call", "br", "switch", "ret", "unreachable", "trap", "debugtrap", "ubsantrap", "alloca"),
    *("memcpy", "memmove", "memset", "va_start", "va_copy", "stacksave", "stackrestore"),
}


def has_effect(inst: Inst) -> bool:
    return inst.op in _EFFECTS or "volatile" in inst.flags


def assumes_no_nans(inst: Inst) -> bool:
    return "nnan" in inst.flags or "fast" in inst.flags


def unsupported(inst: Inst) -> CompileError:
    return refusal(inst.where, f"the operation '{inst.op}' is not supported", "Write it in plain C.")


def constant(type_: Type, number: float) -> Const:
    element = type_.scalar
    if element.kind == "float":
        return Const(type_, float_bits(number, element.bits))
    return Const(type_, int(number) % (1 << element.bits))


def number_of(value: Value) -> float | None:
    """A constant's value: a float, or a signed integer."""
    if not isinstance(value, Const):
        return None
    element = value.type.scalar
    if element.kind == "float":
        return float_value(value.bits, element.bits)
    return signed(value.bits, element.bits)


def made_by(value: Value, *ops: str) -> Inst | None:
    return value if isinstance(value, Inst) and value.op in ops else None


def root_of(address: Value) -> Value:
    """The pointer that an address was derived from."""
    while (step := made_by(address, "add")) and "pointer" in step.flags:
        address = step.args[0]
    return address


def origins_of(address: Value) -> set[Value]:
    """The pointers that an address may have been derived from, on any path."""
    seen = set()
    pending = [address]
    while pending:
        root = root_of(pending.pop())
        if root not in seen:
            seen.add(root)
            if merge := made_by(root, "phi", "select"):
                pending += merge.args[-2:] if merge.op == "select" else merge.args
    return {root for root in seen if not made_by(root, "phi", "select")}


def is_operand_address(value: Value) -> bool:
    """Whether it comes straight from a descriptor, as what `bk_data` gives does. A scalar is flagged safe."""
    load = made_by(value, "load")
    return load is not None and "constant" in load.flags and "safe" not in load.flags


def lane_numbers(element: Type, length: int) -> Aggregate:
    return Aggregate(vector(element, length), tuple(Const(element, k) for k in range(length)))


class Group(NamedTuple):
    """The detail of a load or a store in a twin. Two groups of one loop never touch the same bytes."""

    loop: object
    number: int


def group_of(access: Inst) -> Group | None:
    return access.detail if isinstance(access.detail, Group) else None


class Twin(NamedTuple):
    """Marks a counted loop of one block, whose iterations are independent."""

    lanes: int
    start: Location | None = None
    is_spare: bool = False  # it runs only where a faster one cannot
    reorders_sums: bool = False  # its float sums may be added up in any order
    likely_surplus: int = 0  # its likeliest counts are this much more than a multiple of a power of two


@dataclass(eq=False)
class Block:
    insts: list[Inst] = field(default_factory=list)
    hints: frozenset[str] = frozenset()  # on a loop's last block: what pragmas and passes say of the loop
    loop_start: Location | None = None
    twin: Twin | None = None

    @property
    def successors(self) -> list[Block]:
        return self.insts[-1].blocks

    @property
    def phis(self) -> list[Inst]:
        return [inst for inst in self.insts if inst.op == "phi"]

    def retarget(self, old: Block, new: Block) -> None:
        self.insts[-1].blocks = [new if target is old else target for target in self.successors]

    def drop_predecessor(self, old: Block) -> None:
        for phi in self.phis:
            phi.args = [arg for arg, source in zip(phi.args, phi.blocks, strict=True) if source is not old]
            phi.blocks = [source for source in phi.blocks if source is not old]

    def rename_predecessor(self, old: Block, new: Block) -> None:
        for phi in self.phis:
            phi.blocks = [new if source is old else source for source in phi.blocks]


def incoming(phi: Inst, source: Block) -> Value:
    return phi.args[phi.blocks.index(source)]


@dataclass(eq=False)
class Function:
    name: str
    result: Type
    parameters: list[Inst]
    blocks: list[Block]
    variadic: bool = False
    inlinable: bool = True
    where: Location | None = None

    def instructions(self) -> Iterator[Inst]:
        return (inst for block in self.blocks for inst in block.insts)

    def substitute(self, replacements: Mapping[Inst, Value]) -> None:
        if replacements:
            for inst in self.instructions():
                inst.args = [resolve(arg, replacements) for arg in inst.args]


def resolve(value: Value, replacements: Mapping[Inst, Value]) -> Value:
    while isinstance(value, Inst) and value in replacements:
        value = replacements[value]
    return value


@dataclass(eq=False)
class Data:
    """A global variable. Each pointer is the offset of a word in `content`, and what it points to."""

    name: str
    content: bytearray
    alignment: int
    mutable: bool = False
    pointers: list[tuple[int, Symbol]] = field(default_factory=list)


class Writer:
    """Appends instructions to a list. A plain number stands for a constant of the first operand's type."""

    def __init__(self, insts: list[Inst], where: Location | None = None) -> None:
        self.insts = insts
        self.where = where
        self.block = Block(insts)

    @classmethod
    def of(cls, block: Block, where: Location | None = None) -> Writer:
        writer = cls(block.insts, where)
        writer.block = block
        return writer

    def emit(self, op: str, type_: Type, *args: Value, detail: Any = None, flags: Iterable[str] = ()) -> Inst:
        self.insts.append(Inst(op, type_, list(args), detail, frozenset(flags), self.where))
        return self.insts[-1]

    def op(self, op: str, first: Value, *others: Value | float) -> Value:
        return self.emit(op, first.type, first, *(_typed(other, first.type) for other in others))

    def compare(self, predicate: str, a: Value, b: Value | float) -> Value:
        op = "fcmp" if a.type.scalar.kind == "float" else "icmp"
        return self.emit(op, a.type.like(I1), a, _typed(b, a.type), detail=predicate)

    def select(self, condition: Value, chosen: Value, otherwise: Value | float) -> Value:
        return self.emit("select", chosen.type, condition, chosen, _typed(otherwise, chosen.type))

    def cast(self, op: str, value: Value, type_: Type) -> Value:
        return value if value.type == type_ else self.emit(op, type_, value)

    def resize(self, value: Value, bits: int, extend: str = "zext") -> Value:
        op = "trunc" if bits < value.type.scalar.bits else extend
        return self.cast(op, value, value.type.like(integer(bits)))

    def offset(self, address: Value, by: Value | int) -> Value:
        if by == 0:
            return address
        if isinstance(address, Symbol) and isinstance(by, int):
            return Symbol(address.name, address.offset + by)
        return self.emit("add", I32, address, _typed(by, I32), flags=("pointer",))

    def lane(self, value: Value, index: int) -> Value:
        return self.emit("extractelement", value.type.scalar, value, Const(I32, index))

    def gather(self, lanes: Sequence[Value]) -> Value:
        return self.emit("build", vector(lanes[0].type, len(lanes)), *lanes)

    def jump(self, *targets: Block, condition: Value | None = None) -> None:
        args = [] if condition is None else [condition]
        branch = self.emit("br", VOID, *args)
        branch.blocks = list(targets)

    def phi(self, *sources: tuple[Block, Value]) -> Inst:
        phi = self.emit("phi", sources[0][1].type, *(value for _, value in sources))
        phi.blocks = [block for block, _ in sources]
        return phi


def _typed(value: Value | float, type_: Type) -> Value:
    return constant(type_, value) if isinstance(value, int | float) else value
