"""The packets of a loop whose iterations overlap: a ramp up, a repeating kernel, and a ramp down.

The kernel is unrolled so that no value is overwritten while it is needed. A *version* is straight code for
some number of iterations. One that fills the pipeline can branch into the kernel, so versions for every
count up to the ramp and one pass leave no iteration over.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from blobkit.formats.shave.forms import Unit
from blobkit.formats.shave.timing import BRANCH_DELAY_CYCLES
from blobkit.patches.cc.back.body import Body, address_of
from blobkit.patches.cc.back.modulo import Timing, lifetimes, span
from blobkit.patches.cc.back.scheduling import Reservations, put
from blobkit.patches.cc.ir.ssa import divide_up, low_bits, power_of_two_from
from blobkit.patches.cc.target.machine import Choice, Instr, Label, Packet, Register, Scheduled
from blobkit.patches.cc.target.operations import GE, LT, NE

_REGISTERS = {"i": 26, "v": 32}  # the counter, the version and the frame take the other i registers
_BRANCH_CYCLES = BRANCH_DELAY_CYCLES + 1
_SHORTEST_KERNEL = _BRANCH_CYCLES + 1  # room to count and branch
_LONGEST_KERNEL = 600  # cycles; keeps its branch within reach
_LARGEST_INCREMENT = 1 << 13
_MOST_VERSION_SLOTS = 1600  # about 6 KB of code


def _arc(start: int, length: int, period: int) -> int:
    """A bit for each of `length` cycles from `start`, wrapping round at `period`."""
    cycles = low_bits(length) << (start % period)
    wrapped = cycles >> period
    return (cycles & low_bits(period)) | wrapped


def _search(counts: list[int], entries: dict[int, Label]) -> Choice | Label:
    """A binary search by direct branches, since a device has refused a kernel with a jump table."""
    if len(counts) == 1:
        return entries[counts[0]]
    middle = len(counts) // 2
    return Choice(LT, counts[middle], _search(counts[:middle], entries), _search(counts[middle:], entries))


class Kernel:
    @classmethod
    def of(cls, body: Body, timing: Timing) -> Kernel | None:
        lives = lifetimes(body.instrs, timing, body.temporaries)
        copies = divide_up(max([_SHORTEST_KERNEL, *map(len, lives.values())]), timing.interval)
        kernel = cls(body, timing, power_of_two_from(copies))
        if not kernel._place_control() or not kernel.has_all_versions or not kernel._offsets_fit():
            kernel = cls(body, timing, copies)
            if not kernel._place_control() or not kernel._offsets_fit():
                return None
        if kernel.period > _LONGEST_KERNEL:
            return None
        kernel._assign_registers(lifetimes(body.instrs, kernel.timing, body.temporaries))
        return kernel

    def __init__(self, body: Body, timing: Timing, copies: int) -> None:
        self.body = body
        self.target = body.target
        self.timing = timing
        self.copies = copies
        self.period = copies * timing.interval
        self.where = body.instrs[-1].where
        self.names: list[dict[Register, Register]] = [{} for _ in range(copies)]
        self.excess: dict[str, int] = {}
        self._label = Label()
        self._stepped_at: dict[Register, int] = {}  # each pointer's cycle in a pass

    @property
    def ramp(self) -> int:
        """Iterations that start before the kernel does."""
        last_issue = max(start + self.body.instrs[k].ops[-1].time for k, start in self.timing.starts.items())
        return max(last_issue // self.timing.interval, 1)

    @property
    def least(self) -> int:
        """The fewest iterations that run the kernel."""
        return self.ramp + self.copies

    @property
    def has_all_versions(self) -> bool:
        """Whether it can afford them. The entry is chosen by a count's low bits."""
        slots = sum(len(instr.ops) for instr in self.body.instrs) * sum(range(self.least + 1))
        return slots <= _MOST_VERSION_SLOTS and self.copies.bit_count() == 1

    def cost(self, iterations: int) -> float:
        left_over = 0 if self.has_all_versions else (self.copies - 1) / 2
        if not self.has_all_versions and iterations < self.least:
            left_over = iterations
        return iterations * self.timing.interval + (1 + left_over) * span(self.body.instrs, self.timing)

    def _offsets_fit(self) -> bool:
        pointers = self.body.pointers
        if any(abs(step) * self.least >= _LARGEST_INCREMENT for step in pointers.values()):
            return False
        transfers = ((x, *address_of(x)) for instr in self.body.instrs if (x := instr.ops[0]).is_transfer)
        return all(
            self.target.reaches(transfer.operation, offset + ahead * pointers.get(base, 0))
            for transfer, base, offset in transfers
            for ahead in (-self.copies, self.least)
        )

    def _branch(self, count: int) -> Instr:
        """Count iterations off, and go to the kernel if another pass remains."""
        jump = replace(self.target.op("BRU.BRA", self._label, time=1), guarded=True)
        counting = self.body.increment(self.body.counter, -count).ops
        return Instr([*counting, self.target.op("PEU.PCIX", GE, time=1), jump], self.where)

    def _place_control(self) -> bool:
        """Fit the branch and the increments into free slots. Passes begin after the branch."""
        body = self.body
        interval = self.timing.interval
        table = Reservations(self.period)
        for index, start in self.timing.starts.items():
            for copy in range(self.copies):
                table.claim(body.instrs[index], start + copy * interval)
        branch = self._branch(0)
        shifts = (x for x in range(interval) if table.claim(branch, self.period - _SHORTEST_KERNEL - x))
        shift = next(shifts, None)
        if shift is None:
            return False
        self.timing = self.timing.shifted(shift)
        for pointer in body.pointers:
            step = body.increment(pointer, 0)
            cycle = next((at for at in reversed(range(self.period)) if table.claim(step, at - shift)), None)
            if cycle is None:
                return False
            self._stepped_at[pointer] = cycle
        return True

    def _assign_registers(self, lives: dict[Register, range]) -> None:
        """Lives are arcs on a circle of one pass; those that do not overlap share a register."""
        period = self.period
        pools = {file: dict[Register, int]() for file in _REGISTERS}
        for temporary, life in sorted(lives.items(), key=lambda item: -len(item[1])):
            pool = pools[temporary.file]
            for copy, names in enumerate(self.names):
                arc = _arc(life.start + copy * self.timing.interval, len(life), period)
                register = next((x for x, busy in pool.items() if not busy & arc), None)
                register = register or Register(temporary.file, spillable=False)
                names[temporary] = register
                pool[register] = pool.get(register, 0) | arc
        outside = Counter(register.file for register in self.body.outside_registers())
        needed = {file: len(pools[file]) + outside[file] - _REGISTERS[file] for file in ("v", "i")}
        self.excess = {file: count for file, count in needed.items() if count > 0}

    def _lay_out(self, count: int, passes: list[tuple[int, int, int | None]]) -> tuple[list[Packet], int]:
        """Straight code for `count` iterations, and the cycle at which another would start.

        Each of `passes` is the control of one pass: the iterations that have started when it ends, those by
        which it steps the pointers, and those that its branch counts off if it has one.
        """
        body = self.body
        timing = self.timing
        packets: list[Packet] = []
        origin = self.period  # leaves room for control that comes before the first iteration
        steps: dict[Register, list[tuple[int, int]]] = {pointer: [] for pointer in body.pointers}
        for started, stepped, counted in passes:
            end = origin + started * timing.interval
            if counted is not None:
                put(packets, self._branch(counted), end - _SHORTEST_KERNEL, (Unit.IAU, Unit.PEU, Unit.BRU))
            for pointer, cycle in self._stepped_at.items() if stepped else ():
                at = end - self.period + cycle
                put(packets, body.increment(pointer, stepped * body.pointers[pointer]), at, [Unit.IAU])
                steps[pointer].append((at, stepped))
        for iteration in range(count):
            names = self.names[(iteration - count + self.ramp) % self.copies]
            for index, start in timing.starts.items():
                instr = body.instrs[index]
                cycle = origin + start + iteration * timing.interval
                ops = [each.renamed(names) for each in instr.ops]
                if ops[0].is_transfer and address_of(ops[0])[0] in steps:
                    base, offset = address_of(ops[0])
                    behind = sum(stepped for at, stepped in steps[base] if at < cycle)
                    ops[0].operands[2] = offset + (iteration - behind) * body.pointers[base]
                put(packets, Instr(ops, instr.where), cycle, timing.units[index])
        end = origin + count * timing.interval
        if any(counted is not None for _, _, counted in passes):
            packets += [[] for _ in range(end - len(packets))]
        idle = next(cycle for cycle, packet in enumerate(packets) if packet)
        return packets[idle:], end - idle

    def repeating(self, count: int) -> Scheduled:
        """`count` iterations, which fill the pipeline, then passes of the kernel while the counter lasts.

        The counter must hold the iterations after the first pass, and ends one pass below what is left over.
        """
        assert count >= self.ramp
        entering = (count, count - self.ramp, None)
        packets, end = self._lay_out(
            count + self.copies, [entering, (count + self.copies, self.copies, self.copies)]
        )
        start = end - self.period
        if start < 0:
            packets = [*([] for _ in range(-start)), *packets]
        return Scheduled(packets, {max(start, 0): self._label})

    def straight(self, count: int) -> Scheduled:
        return Scheduled(self._lay_out(count, [])[0])

    def versions(self, surplus: int) -> tuple[Scheduled, Choice | None]:
        """Code for any count, which the counter holds, and how to enter it by a number below `least`.

        The first test is for long counts that are `surplus` more than a multiple of a pass.
        """
        likeliest = self.ramp + (surplus - self.ramp) % self.copies
        others = [count for count in range(1, self.least) if count != likeliest]
        entries = {count: Label() for count in (likeliest, *reversed(others))}
        result = Scheduled([])
        done = Label()
        for count, label in entries.items():
            passes = [(count, count - self.ramp, count + self.copies)] if count >= self.ramp else []
            packets, end = self._lay_out(count, list(passes))
            self._leave(packets, done, earliest=end if passes else 0)
            result.labels[len(result.packets)] = label
            result.packets += packets
        kernel = self.repeating(self.ramp)
        (start,) = kernel.labels
        result.labels[len(result.packets)] = self._label
        result.packets += kernel.packets[start:]
        result.labels[len(result.packets)] = done
        if not others:
            return result, None
        return result, Choice(NE, likeliest, _search(others, entries), entries[likeliest])

    def _leave(self, packets: list[Packet], to: Label, earliest: int) -> None:
        """End with a jump, which overlaps the last cycles. A predicate in its packet would guard it."""
        cycle = max(len(packets) - _BRANCH_CYCLES, earliest)
        while cycle < len(packets) and any(unit == Unit.PEU for unit, _, _ in packets[cycle]):
            cycle += 1
        put(packets, Instr([self.target.op("BRU.BRA", to)], self.where), cycle, [Unit.BRU])
        packets += [[] for _ in range(cycle + _BRANCH_CYCLES - len(packets))]
