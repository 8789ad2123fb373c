"""Saying where a kernel went wrong, in terms of its operands and its source."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from blobkit._base.errors import DamagedError, KernelFault, NativeError
from blobkit.formats.kernels.kernel import TEXT_BASE, Kernel
from blobkit.formats.shave.forms import Unit
from blobkit.formats.shave.isa import instruction_set
from blobkit.oracle.call import Call
from blobkit.oracle.errors import NotModelled, ShaveLimitExceeded, StackOverflow
from blobkit.oracle.memory import Memory, byte_count
from blobkit.oracle.shave.state import Stop
from blobkit.oracle.shave.translate import REFUSAL_ADVICE, Exit

_NEAR_BYTES = 1 << 20  # further from every operand than this, an address is simply wild
_NULL_BYTES = 4096
_FRAME_BYTES = 1 << 28  # further below the stack than this, i19 is not being used as its pointer


@dataclass(frozen=True)
class Reporter:
    kernel: Kernel
    call: Call
    memory: Memory
    chip: str
    stack_pointer: int

    def instruction(self, offset: int, unit: Unit | None = None) -> str:
        """Such as "at offset 0x1c (LSU1.STO.32 i3 i4 0) in gelu, gelu.c:12"."""
        text = f"at offset {offset:#x}"
        notes = self.kernel.notes
        with suppress(DamagedError):
            packet = instruction_set(self.chip).decode_packet(self.kernel.text, offset)
            text += f" ({packet if unit is None else packet.slot(unit)})"
        function = notes.function_at(offset)
        line = notes.line_at(offset)
        places = [function.name] if function else []
        places += [f"{line.file}:{line.line}"] if line else []
        return f"{text} in {', '.join(places)}" if places else text

    def site(self, site: int) -> str:
        offset, unit = divmod(site, len(Unit))
        return self.instruction(offset, Unit(unit))

    def fault(
        self, what: str, offset: int, advice: str, kind: type[NativeError] = KernelFault
    ) -> NativeError:
        return kind(f"{what}, {self.instruction(offset)}", advice)

    def over_budget(self, offset: int, budget: int) -> NativeError:
        what = f"the kernel did not return within its budget of {budget:,} cycles"
        return self.fault(
            what, offset, "Look for a loop that never ends, or raise the budget.", ShaveLimitExceeded
        )

    def bad_exit(self, exit: Exit, target: int) -> NativeError:
        if exit.origin is None and target == len(self.kernel.text) and not exit.computes:
            return KernelFault(
                "the kernel runs off the end of its code", "End it with BRU.JMP i30 and NOP 6."
            )
        if exit.fault:
            kind = NotModelled if exit.is_refusal else KernelFault
            return self.fault(exit.fault, exit.context.offset, exit.advice, kind)
        outside = f"{TEXT_BASE + target:#x}, outside the kernel's code"
        if exit.computes == "loop":
            what = f"a hardware loop ends at {outside}"
            return self.fault(what, exit.context.offset, "Check the register that holds its end.")
        assert exit.origin is not None
        advice = "Check function pointers, and local arrays whose overrun could reach a saved return address."
        return self.fault(f"jump to {outside}", exit.origin, advice)

    def stopped(self, reason: Stop, site: int, value: int, size: int) -> NativeError:
        if reason == Stop.DIVISION:
            return KernelFault(
                f"integer division by zero, {self.site(site)}",
                "What the device gives for it is not known. Test the divisor first.",
            )
        if reason == Stop.CONFIGURATION:
            return NotModelled(
                f"refused: a control register that holds {value:#x} is not modelled, {self.site(site)}",
                REFUSAL_ADVICE,
            )
        if reason == Stop.LSU0_READ and any(value in span for span in self.call.lsu1_only):
            return KernelFault(
                f"load from DDR through LSU0, {self._position(value, size)}, {self.site(site)}",
                f"On NPU{self.chip} only LSU1 may load operands that lie in DDR. Give blobkit the kernel's C "
                "source and the open toolchain, which then keeps to LSU1.",
            )
        return self._bad_access(reason == Stop.WRITE, site, value, size)

    def _bad_access(self, writes: bool, site: int, address: int, size: int) -> KernelFault:
        access = f"{'write' if writes else 'read'} of {byte_count(size)} at {address:#x}"
        name, span = self._nearest(address, size)
        stack = self.call.stack
        is_in_frame = stack.start - _FRAME_BYTES < self.stack_pointer <= address
        if address < stack.start and (span is stack or is_in_frame):
            return StackOverflow(
                f"stack overflow: {access}, {byte_count(stack.start - address)} below the "
                f"{len(stack):,}-byte stack, {self.site(site)}",
                "Use smaller local arrays and less recursion.",
            )
        region = self.memory.find(address, size)
        if not writes:
            what = "unmapped memory"
            advice = "Check the kernel's pointers and loop bounds."
        elif name.startswith(("output", "the parameter")) and address in span and address + size <= span.stop:
            what = "read-only memory"
            advice = f"Map {name} in writable memory."
        else:
            what = "out of bounds" if region or name == "the kernel's code" else "unmapped memory"
            advice = "A kernel may write only its outputs, its parameter block and its stack."
        return KernelFault(f"{what}: {access}, {self._position(address, size)}, {self.site(site)}", advice)

    def early_load(self, site: int) -> KernelFault:
        return KernelFault(
            f"hazard: this loads bytes that the other LSU stored one cycle before, {self.site(site)}",
            "Intel's kernels never do that. Use the store's LSU, or wait one more cycle.",
        )

    def stray_read(self, site: int, address: int, size: int) -> str:
        position = self._position(address, size)
        return f"read of {byte_count(size)} outside the operands, {position}, {self.site(site)}"

    def _operands(self) -> Iterator[tuple[str, range]]:
        yield from ((f"output {n}", span) for n, span in enumerate(self.call.outputs))
        yield from ((f"input {n}", span) for n, span in enumerate(self.call.inputs))
        yield "the parameter block", self.call.parameters
        yield "the stack", self.call.stack
        yield "the kernel's code", range(TEXT_BASE, TEXT_BASE + len(self.kernel.text))

    def _nearest(self, address: int, size: int) -> tuple[str, range]:
        def distance(operand: tuple[str, range]) -> int:
            return max(operand[1].start - address, address - operand[1].stop + 1, 0)

        nearest = min(self._operands(), key=distance)
        return nearest if distance(nearest) <= _NEAR_BYTES else ("", range(0))

    def _position(self, address: int, size: int) -> str:
        name, span = self._nearest(address, size)
        if not name:
            return "through a null pointer" if address < _NULL_BYTES else "far from every operand"
        if address < span.start:
            return f"{byte_count(span.start - address)} before {name}"
        if address + size > span.stop:
            return f"reaching {byte_count(address + size - span.stop)} past {name}"
        inside = f"{byte_count(address - span.start)} into {name}"
        # Tensors lie back to back, so an overrun of an output often lands in an input.
        for number, output in enumerate(self.call.outputs):
            if output.stop <= address < output.stop + 64:
                overrun = byte_count(address + size - output.stop)
                return f"reaching {overrun} past output {number} and {inside}"
        return inside
