"""Machine code before scheduling: SHAVE operations on virtual registers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from blobkit.formats.shave.forms import Unit
from blobkit.patches.cc.ir.ssa import Group, Location, Symbol, Twin, align_up, low_bits
from blobkit.patches.cc.target.operations import MARKER, Operation

WHOLE = -1  # the mask of all the bytes of a register, however many it has


def byte_mask(start: int, size: int) -> int:
    return low_bits(size) << start


@dataclass(eq=False, slots=True)
class Register:
    file: str  # "i" or "v"
    number: int = -1  # until it is allocated
    fixed: bool = False
    constant: int | Symbol | None = None  # cheaper to load again than to spill
    spillable: bool = True


I = tuple(Register("i", number, fixed=True) for number in range(32))  # noqa: E741
V = tuple(Register("v", number, fixed=True) for number in range(32))

SCRATCH = I[0]
STACK = I[19]
FRAME = I[29]
LINK = I[30]
EXTRA_ARGUMENTS = I[10]  # their address in the caller's frame
VARIADIC_ARGUMENTS = I[9]  # likewise
ARGUMENTS = {"i": I[18:10:-1], "v": V[23:15:-1]}
RESULTS = {"i": I[18:0:-1], "v": V[23::-1]}
CALLER_SAVED = {"i": I[1:19], "v": V[:24]}
CALLEE_SAVED = {"i": (*I[20:30], I[31]), "v": V[24:]}
PREEMPTION_HANDLER = "the pre-emption handler"
STACK_ALIGNMENT = 8  # all that the runtime's stacks are known to have


class Lane(NamedTuple):
    """One element of a register."""

    register: Register
    number: int


class Half(NamedTuple):
    """16 bits of an address that is known only after layout."""

    address: Symbol | Label
    high: bool


@dataclass(eq=False)
class Label:
    """A place in the code. As an operand it means the distance from the packet that names it."""

    offset: int = 0
    far: bool = False


class Again(NamedTuple):
    """Names an earlier operand's register once more, as in `XOR v1 v1 v1`. It is no further use of it."""

    position: int


Operand = Register | int | Half | Label | Again


@dataclass(eq=False, slots=True)
class Op:
    """One slot's work."""

    operation: Operation
    operands: list[Operand]
    lanes: tuple[int | None, ...] = ()
    writes: int = 0  # which bytes of the first operand it writes
    merges: bool = False  # the first operand's old value may survive, wholly or in part
    guarded: bool = False  # by the PCCX in its packet
    time: int = 0  # cycles after its instruction starts

    @property
    def result(self) -> Register | None:
        first = self.operands[0] if self.writes else None
        return first if isinstance(first, Register) else None

    @property
    def sources(self) -> list[Register]:
        read = self.operands[1:] if self.writes else self.operands
        return [x for x in read if isinstance(x, Register)]

    @property
    def is_transfer(self) -> bool:
        """Whether it is a load or a store. Its operands are then the data, a base and an offset."""
        return self.operation.name.startswith(("LDO", "STO", "LDC", "STC"))

    @property
    def lands(self) -> int:
        return self.time + self.operation.latency

    def renamed(self, names: Mapping[Register, Register]) -> Op:
        return replace(
            self, operands=[names.get(x, x) if isinstance(x, Register) else x for x in self.operands]
        )


class Access(NamedTuple):
    """A memory access at `base` + `offset`, within the object `root` if that is known."""

    store: bool
    base: object = None
    offset: int = 0
    size: int = 0
    root: object = None
    group: Group | None = None

    def conflicts(self, other: Access) -> bool:
        if not (self.store or other.store):
            return False
        if self.base is None or other.base is None:
            return True
        if self.base == other.base:
            return self.offset < other.offset + other.size and other.offset < self.offset + self.size
        if SPILL_AREA in (self.root, other.root) or ACCUMULATORS in (self.root, other.root):
            return False
        if self.group and other.group and self.group.loop is other.group.loop and self.group != other.group:
            return False
        return self.root is None or other.root is None or self.root is other.root


SPILL_AREA = object()
ACCUMULATORS = object()  # they count as memory, which keeps their operations in order
BARRIER = Access(store=True)

Packet = list[tuple[Unit, Op, "Location | None"]]


@dataclass(eq=False, slots=True)
class Instr:
    """Operations whose relative timing is fixed, such as a compare and the move that it guards.

    Flags and carries therefore never live from one instruction to another.
    """

    ops: list[Op]
    where: Location | None = None
    access: Access | None = None
    is_copy: bool = False
    callee: str | None = None  # for a call: the function, or "" if it goes through a pointer
    scheduled: Scheduled | None = None
    choice: Choice | None = None  # where to enter `scheduled`, by the register that its first marker reads

    def registers(self) -> Iterator[Register]:
        return (x for each in self.ops for x in each.operands if isinstance(x, Register))

    def rename(self, names: Mapping[Register, Register]) -> None:
        for each in (*self.ops, *(self.scheduled.ops() if self.scheduled else ())):
            each.operands = [names.get(x, x) if isinstance(x, Register) else x for x in each.operands]


@dataclass(eq=False)
class Scheduled:
    """Packets, one for each cycle, and the labels that stand before some of them."""

    packets: list[Packet]
    labels: dict[int, Label] = field(default_factory=dict)

    def ops(self) -> Iterator[Op]:
        return (each for packet in self.packets for _, each, _ in packet)

    def section(self, entry: Label, entries: list[Label]) -> Scheduled:
        """From one of `entries` up to the next, or else to the end."""
        cycles = {label: cycle for cycle, label in self.labels.items()}
        start = cycles[entry]
        stop = min((cycles[x] for x in entries if cycles[x] > start), default=len(self.packets) + 1)
        labels = {cycle - start: label for cycle, label in self.labels.items() if start <= cycle < stop}
        return Scheduled(self.packets[start:stop], labels)


@dataclass(eq=False)
class Choice:
    """Goes to `taken` if a number compares with `value` as `condition` says.

    Its labels, those of `otherwise` first, stand in that order in the scheduled packets.
    """

    condition: int
    value: int
    taken: Choice | Label
    otherwise: Choice | Label

    def entries(self) -> list[Label]:
        ways = (self.otherwise, self.taken)
        return [label for way in ways for label in (way.entries() if isinstance(way, Choice) else [way])]


def reading(*registers: Register) -> Op:
    return Op(MARKER, list(registers))


def writing(register: Register, merges: bool = False) -> Op:
    return Op(MARKER, [register], writes=WHOLE, merges=merges)


@dataclass(eq=False)
class MachineBlock:
    """With two successors, it goes to the first if `condition` holds after `exit`. With none it returns."""

    instrs: list[Instr] = field(default_factory=list)
    successors: list[MachineBlock] = field(default_factory=list)
    exit: Instr = field(default_factory=lambda: Instr([]))  # a compare, or a marker that reads the results
    condition: int = 0
    invertible: bool = True
    hints: frozenset[str] = frozenset()
    label: Label = field(default_factory=Label)
    twin: Twin | None = None

    def everything(self) -> list[Instr]:
        return [*self.instrs, self.exit]


@dataclass(eq=False)
class MachineFunction:
    name: str
    blocks: list[MachineBlock]
    where: Location | None = None
    frame_bytes: int = 0
    grows_stack: bool = False  # by alloca or a variable-length array; FRAME then points to the frame
    clobbers: frozenset[Register] = frozenset((*CALLER_SAVED["i"], *CALLER_SAVED["v"]))

    @property
    def frame_base(self) -> Register:
        return FRAME if self.grows_stack else STACK

    def reserve(self, size: int, alignment: int = STACK_ALIGNMENT) -> int:
        offset = align_up(self.frame_bytes, alignment)
        self.frame_bytes = offset + size
        return offset

    def instructions(self) -> Iterator[Instr]:
        return (instr for block in self.blocks for instr in block.everything())

    def callees(self) -> list[str]:
        names = (instr.callee for instr in self.instructions())
        return [name for name in names if name is not None and name != PREEMPTION_HANDLER]
