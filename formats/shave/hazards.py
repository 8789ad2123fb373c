"""Rules beyond latency, which a schedule must keep because the core does not check them.

Units share ports and datapaths. An operation *claims* each one that it needs for the cycles in which it
needs it, and two claims on one cycle are a hazard: on a device, one operation then gives wrong data. The
rules are those that qwen.rs found on a device (see NOTICE), as far as all of Intel's kernels keep them.
For the wide cores no device has been measured: their rules are those of the first core that Intel's
kernels for them keep in all straight code. The emulator applies the rules to the path that runs, and
`check_hazards` to every path.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum
from functools import cache, lru_cache
from typing import NamedTuple

from blobkit.formats.chips import DEFAULT_CHIP, core_of
from blobkit.formats.kernels.kernel import TEXT_BASE, Kernel
from blobkit.formats.layout import align
from blobkit.formats.shave.flow import branch_of, branch_target, code_packets
from blobkit.formats.shave.forms import Form, Reg, Slot, Unit
from blobkit.formats.shave.isa import Packet, instruction_set
from blobkit.formats.shave.timing import BRANCH_DELAY_CYCLES, latency


class Resource(Enum):
    """Each value says what is wrong when two operations claim it at once."""

    VAU_V = "two VAU results land in the same cycle"
    SAU_I = "two SAU results land in the same cycle"
    IAU_I = "two IAU results land in the same cycle"
    CMU_I = "two CMU results land in i registers in the same cycle"
    CMU_V = "two CMU results land in v registers in the same cycle"
    LSU0_I = "two results land in i registers through LSU0 in the same cycle (a 64-bit load uses both LSUs)"
    LSU1_I = "two results land in i registers through LSU1 in the same cycle (a 64-bit load uses both LSUs)"
    LSU0_V = "two LSU0 results land in v registers in the same cycle"
    LSU1_V = "two LSU1 results land in v registers in the same cycle"
    LSU0_ACCESS = "LSU0 is still busy with the 128-bit access of the cycle before"
    LSU1_ACCESS = "LSU1 is still busy with the 128-bit access of the cycle before"
    LSU0_DATA = "a 64-bit store of i registers on LSU1 needs the port through which LSU0 reads its data"
    LSU1_DATA = "a 64-bit store of i registers on LSU0 needs the port through which LSU1 reads its data"
    LSU1_BASE = "CMII needs the port through which an LSU1 load or store reads its address"
    SECOND_VECTOR = "SUMX needs the port through which the CMU reads a second vector"
    DATAPATH = "these SAU and VAU operations share one datapath"
    VAU_ACC0 = "the VAU's accumulator 0 takes one float operation every two cycles"
    VAU_ACC1 = "the VAU's accumulator 1 takes one float operation every two cycles"
    SAU_ACC0 = "the SAU's accumulator 0 takes one float operation every two cycles"
    SAU_ACC1 = "the SAU's accumulator 1 takes one float operation every two cycles"
    FLAGS = "the flags of this compare and of the MIN or MAX before it land in the same cycle"


class _Rule(NamedTuple):
    """Forms that match `pattern` claim `resource` for `cycles` cycles, from issue or from landing.

    A pattern matches from the start of "UNIT.NAME kinds", such as "LSU0.LDO.64 iis". In a resource's name,
    {unit} is the form's unit, {other} the other LSU, {file} the file of its first operand and {last} its
    last operand.
    """

    pattern: str
    resource: str
    cycles: int = 1
    delay: int = 0
    on_landing: bool = False
    first_core_only: bool = False  # Intel's kernels for the wide cores break it


_COMPARES = r"CMU\.CM(II|VV|Z|PI|TI)"
_EXTREMES = r"CMU\.(MIN|MAX)"
_RULES = (
    _Rule(
        rf"(?!{_COMPARES}|CMU\.(CPIT|LUTW)|.AU\.(MAC|ACC)[PN]Z?\.|LSU.\.(ST|SWZ)|BRU|PEU)",
        "{unit}_{file}",
        on_landing=True,
    ),
    _Rule(r"CMU\.LUTW", "CMU_I", on_landing=True, first_core_only=True),
    _Rule(r"LSU.\.LD.?\.128", "{unit}_V", delay=1, on_landing=True, first_core_only=True),
    _Rule(r"LSU.\.LD.?\.64 i", "{other}_I", on_landing=True),
    _Rule(r"LSU.\.(LD(?!I[LH])|ST)", "{unit}_ACCESS"),
    _Rule(r"LSU.\.(LD|ST).?\.128", "{unit}_ACCESS", delay=1, first_core_only=True),
    _Rule(r"LSU.\.(ST\S* i|CP\S* .i)", "{unit}_DATA"),
    _Rule(r"LSU.\.ST.?\.64 i", "{other}_DATA"),
    _Rule(r"CMU\.CMII|LSU1\.(LD(?!I[LH])|ST)", "LSU1_BASE"),
    _Rule(rf"SAU\.SUMX|CMU\.ALIGNVEC|{_EXTREMES}\S* v", "SECOND_VECTOR"),
    _Rule(r"VAU|SAU\.(?!DIV|MOD|SUMX|SQT|RCP|RQT|SIN|COS|LOG|EXP|FRAC)", "DATAPATH"),
    _Rule(r"SAU\.FRAC", "DATAPATH", first_core_only=True),
    _Rule(r".AU\.MAC\w+\.F", "{unit}_ACC{last}", cycles=2),
    _Rule(r".AU\.ACC\w+\.F", "{unit}_ACC{last}"),
    _Rule(r".AU\.ACC\w+\.F", "{unit}_ACC{last}", delay=1, first_core_only=True),
    _Rule(_COMPARES, "FLAGS"),
    _Rule(_EXTREMES, "FLAGS", delay=1),
)
_RESOURCES = list(Resource)
_CYCLE_BITS = len(_RESOURCES)
_GUARD_BITS = (Unit.IAU, Unit.SAU, Unit.CMU, Unit.VAU, Unit.LSU0, Unit.LSU1)
_FLAG_TESTS = ("PC1C", "PCCX", "PCXC")  # Intel's topk does mask lanes by the flags of a MAX
_FLAGS_LOST = 1
_FLAGS_GOING = 3  # MIN and MAX write the flags when their result lands, two cycles on


class Hazard(NamedTuple):
    offset: int
    message: str


class Conflict(Exception):
    """A packet breaks a rule. The text says which."""


def condition_of(packet: Packet) -> Slot | None:
    """The predicate that switches whole slots of this packet on or off, if it has one."""
    last = packet.slots[-1] if packet.slots else None
    return last if last and last.unit == Unit.PEU and last.name.startswith("PC") else None


def slots_that_run(packet: Packet, holds: bool) -> tuple[Slot, ...]:
    predicate = None if holds else condition_of(packet)
    if predicate is None:
        return packet.slots
    if predicate.name not in ("PCCX", "PCIX"):
        return (predicate,)
    mask = predicate.operands[1]
    assert isinstance(mask, int)
    guarded = [Unit.BRU, *(unit for bit, unit in enumerate(_GUARD_BITS) if mask >> bit & 1)]
    return tuple(slot for slot in packet.slots if slot.unit not in guarded)


@cache
def _form_claims(form: Form, last: int, chip: str) -> int:
    kinds = "".join(field.kind for field in form.fields)
    other = Unit.LSU0 if form.unit == Unit.LSU1 else Unit.LSU1
    claims = 0
    for rule in _RULES:
        if rule.first_core_only and core_of(chip).is_wide:
            continue
        if re.match(rule.pattern, f"{form.unit.name}.{form.name} {kinds}"):
            name = rule.resource.format(
                unit=form.unit.name, other=other.name, file=kinds[0].upper(), last=last
            )
            first = rule.delay
            if rule.on_landing:
                first += latency(form, chip)
            for cycle in range(first, first + rule.cycles):
                claims |= 1 << (cycle * _CYCLE_BITS + _RESOURCES.index(Resource[name]))
    return claims


def claims_of(slot: Slot, chip: str) -> int:
    """A bit for each resource and cycle that a slot claims. See `Scoreboard`."""
    if slot.form is None or slot.form.is_guess:  # its latency is a guess too
        return 0
    last = slot.operands[-1] if slot.operands else 0
    return _form_claims(slot.form, last & 1 if isinstance(last, int) else 0, chip)


def _conflict(clash: int) -> Conflict:
    lowest_bit = clash & -clash
    return Conflict(_RESOURCES[(lowest_bit.bit_length() - 1) % _CYCLE_BITS].value)


class _Needs(NamedTuple):
    claims: int
    compares: bool
    has_extreme: bool
    tests_flags: bool


@lru_cache(maxsize=1 << 15)
def _needs(slots: tuple[Slot, ...], chip: str) -> _Needs:
    claims = 0
    compares = False
    has_extreme = False
    for slot in slots:
        own = claims_of(slot, chip)
        if own & claims:
            raise _conflict(own & claims)
        claims |= own
        if slot.unit == Unit.CMU:
            compares = bool(re.match(_COMPARES, f"CMU.{slot.name}")) or slot.name == "CPIT"
            has_extreme = bool(re.match(_EXTREMES, f"CMU.{slot.name}"))
    tests_flags = bool(slots) and slots[-1].name in _FLAG_TESTS
    return _Needs(claims, compares, has_extreme, tests_flags)


class Scoreboard(NamedTuple):
    """What earlier packets have claimed from this cycle on."""

    claims: int = 0
    flags: int = 0  # 0 while they are a compare's; after a MIN or MAX, it counts down to _FLAGS_LOST

    def issue(self, packet: Packet, holds: bool, chip: str) -> Scoreboard:
        """Add a packet, whose predicate `holds` or not. Raises Conflict if that breaks a rule."""
        claims, compares, has_extreme, tests_flags = _needs(slots_that_run(packet, holds), chip)
        if claims & self.claims:
            raise _conflict(claims & self.claims)
        if tests_flags and self.flags == _FLAGS_LOST:
            raise Conflict("a MIN or MAX has rewritten the flags between this predicate and its compare")
        flags = self.flags
        if compares:
            flags = 0
        elif has_extreme and not flags:
            flags = _FLAGS_GOING
        return Scoreboard(self.claims | claims, flags)

    def after(self, cycles: int) -> Scoreboard:
        return Scoreboard(
            self.claims >> (cycles * _CYCLE_BITS), self.flags and max(self.flags - cycles, _FLAGS_LOST)
        )


class _Point(NamedTuple):
    """A packet, and what is in flight on one path to it."""

    offset: int
    scoreboard: Scoreboard = Scoreboard()
    branches: tuple[tuple[int, int], ...] = ()  # cycles to wait, and the offset of the branch
    flag_age: int = 0  # cycles since the last compare; 0 if there was none, or it is not being counted


class _Routes:
    """Where branches lead. A register is taken to hold the code address last loaded into it."""

    def __init__(self, kernel: Kernel, packets: dict[int, Packet]) -> None:
        self._notes = kernel.notes
        self.loops: dict[int, int] = {}  # the first packet of each hardware loop, by its last
        self._known: dict[int, list[int]] = {}
        self._returns: dict[int, list[int]] = {}  # by the function called
        loaded: dict[object, int] = {}
        for packet in packets.values():
            if flow := packet.slot(Unit.BRU):
                self._note(packet, flow, loaded)
            for slot in sorted(packet.slots, key=lambda slot: slot.name == "LDIH"):
                _track_constant(slot, loaded)
        end = max(packets, default=0)
        words = (kernel.text[at : at + 4] for at in range(align(end, 4), len(kernel.text), 4))
        self._tabled = {int.from_bytes(word, "little") - TEXT_BASE for word in words} & packets.keys()

    def _note(self, packet: Packet, flow: Slot, loaded: dict[object, int]) -> None:
        target = branch_target(packet)
        if target is None and flow.operands and flow.operands[0] in loaded:
            target = loaded.pop(flow.operands[0]) - TEXT_BASE
        if flow.name == "RPL" and target is not None:
            self.loops[target] = packet.offset
        elif target is not None or flow.name == "SWP":
            self._known[packet.offset] = [] if target is None else [target]
        if flow.name == "SWP" and target is not None and isinstance(flow.operands[1], int):
            self._returns.setdefault(target, []).append(packet.end + flow.operands[1])

    def targets(self, origin: int) -> list[int]:
        if origin in self.loops:
            return [self.loops[origin]]
        if origin not in self._known:  # a return, or a jump through a table
            self._known[origin] = []
            if function := self._notes.function_at(origin):
                cases = (at for at in self._tabled if 0 < at - function.offset < function.size)
                self._known[origin] = [*self._returns.get(function.offset, ()), *cases]
        return self._known[origin]


def _track_constant(slot: Slot, loaded: dict[object, int]) -> None:
    if not slot.operands or not isinstance(register := slot.operands[0], Reg):
        return
    value = slot.operands[-1]
    if slot.name == "LDIL" and isinstance(value, int):
        loaded[register] = value
    elif slot.name == "LDIH" and isinstance(value, int) and register in loaded:
        loaded[register] = value << 16 | loaded[register] & 0xFFFF
    else:
        loaded.pop(register, None)


class _Checker:
    def __init__(self, kernel: Kernel, chip: str, flag_reach: int | None) -> None:
        self._chip = chip
        self._flag_reach = flag_reach
        self._packets = {packet.offset: packet for packet in code_packets(kernel, instruction_set(chip))}
        self._routes = _Routes(kernel, self._packets)
        self._found: set[Hazard] = set()

    def hazards(self) -> list[Hazard]:
        seen: set[_Point] = set()
        reached: set[int] = set()
        for offset in self._packets:
            pending = [] if offset in reached else [_Point(offset)]
            while pending:
                point = pending.pop()
                if point not in seen and point.offset in self._packets:
                    seen.add(point)
                    reached.add(point.offset)
                    packet = self._packets[point.offset]
                    for holds in (True, False) if condition_of(packet) else (True,):
                        pending += self._successors(point, packet, holds)
        return sorted(self._found)

    def _successors(self, point: _Point, packet: Packet, holds: bool) -> Iterator[_Point]:
        scoreboard = point.scoreboard
        branches = point.branches
        age = point.flag_age
        flow = packet.slot(Unit.BRU) if holds else None
        if packet.slots:
            try:
                age = self._flag_age(age, packet, holds)
                scoreboard = scoreboard.issue(packet, holds, self._chip)
            except Conflict as conflict:
                self._found.add(Hazard(packet.offset, f"{packet}: {conflict}"))
                scoreboard = Scoreboard()
                age = 0
        cycles = min(packet.cycles, branches[0][0]) if branches else packet.cycles
        scoreboard = scoreboard.after(cycles)
        if age and self._flag_reach is not None:
            age = min(age + cycles, self._flag_reach + 2)
        if flow and flow.name == "RPI":
            yield _Point(packet.offset, scoreboard, branches, age)
        taken = (*branches, (BRANCH_DELAY_CYCLES + 1, packet.offset))
        ways = [taken if flow and branch_of(packet) else branches]
        if packet.offset in self._routes.loops:
            ways.append(taken)
        for way in ways:
            waiting = tuple((wait - cycles, origin) for wait, origin in way)
            if waiting and waiting[0][0] == 0:
                for target in self._routes.targets(waiting[0][1]):
                    yield _Point(target, scoreboard, waiting[1:], age)
            else:
                yield _Point(packet.end, scoreboard, waiting, age)

    def _flag_age(self, age: int, packet: Packet, holds: bool) -> int:
        if self._flag_reach is None:
            return 0
        needs = _needs(slots_that_run(packet, holds), self._chip)
        if age > self._flag_reach + 1 and needs.tests_flags and branch_of(packet):
            raise Conflict(f"this branch comes more than {self._flag_reach} cycles after its compare")
        return 1 if needs.compares else age


def check_hazards(kernel: Kernel, chip: str | None = None, *, flag_reach: int | None = None) -> list[Hazard]:
    """The packets that break a rule on some path, whichever way each predicate goes.

    Without `chip`, the rules are those of the chip that the kernel's notes name.
    `flag_reach` adds a rule that Intel's kernels do not keep: a branch comes at most that many cycles
    after its compare. One kernel hung a device at 28 cycles and ran at 1, for no known reason.
    """
    return _Checker(kernel, chip or kernel.notes.chip or DEFAULT_CHIP, flag_reach).hazards()
