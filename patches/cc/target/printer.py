"""Machine code as text, before it is packed. %i0 is a virtual register, and i0 a real one."""

from __future__ import annotations

from blobkit.patches.cc.ir.printer import format_symbol, with_location
from blobkit.patches.cc.ir.ssa import Symbol
from blobkit.patches.cc.target.machine import (
    Again,
    Half,
    Instr,
    MachineBlock,
    MachineFunction,
    Op,
    Operand,
    Register,
    Scheduled,
)
from blobkit.patches.cc.target.operations import CONDITIONS, MARKER

_CONDITION_NAMES = {mask: name for name, mask in CONDITIONS.items()}


def format_machine_function(function: MachineFunction) -> str:
    printer = _Printer(function)
    lines = [f"function {format_symbol(Symbol(function.name))}, frame of {function.frame_bytes} bytes"]
    for block in function.blocks:
        lines += printer.block(block)
    return "\n".join(lines) + "\n"


class _Printer:
    def __init__(self, function: MachineFunction) -> None:
        self._blocks = {block: f"b{number}" for number, block in enumerate(function.blocks)}
        self._virtual: dict[Register, int] = {}

    def block(self, block: MachineBlock) -> list[str]:
        lines = [
            " ".join(
                [f"{self._blocks[block]}:", *sorted(block.hints), *(["independent"] if block.twin else [])]
            )
        ]
        for instr in block.everything():
            if instr.choice:
                lines.append(f"  enter a version by {self._operand(instr.ops[0].operands[0])}")
            if instr.scheduled:
                lines += self._packets(instr.scheduled)
            elif instr.ops:
                lines.append(with_location(f"  {self._instruction(instr)}", instr.where))
        targets = [self._blocks[successor] for successor in block.successors]
        if len(targets) == 2:
            lines.append(f"  if {_CONDITION_NAMES[block.condition]} goto {targets[0]} else {targets[1]}")
        else:
            lines.append(f"  goto {targets[0]}" if targets else "  return")
        return lines

    def _packets(self, scheduled: Scheduled) -> list[str]:
        lines = ["  pipeline {"]
        for cycle, packet in enumerate(scheduled.packets):
            if cycle in scheduled.labels:
                lines.append("  label:")
            slots = (f"{unit.name}.{self._op(each)}" for unit, each, _ in packet)
            lines.append(f"    {' || '.join(slots) or 'NOP'}")
        return [*lines, "  }"]

    def _instruction(self, instr: Instr) -> str:
        parts = []
        if instr.callee is not None:
            parts.append(f"call {format_symbol(Symbol(instr.callee))}" if instr.callee else "call")
        for each in instr.ops:
            delay = f"+{each.time} " if each.time else ""
            group = f"{each.operation.group}." if each.operation.group else ""
            parts.append(delay + group + self._op(each))
        return " | ".join(parts)

    def _op(self, op: Op) -> str:
        words = [op.operation.name]
        if op.operation is MARKER:
            words = ["writes" if op.writes else "reads"]
        for position, operand in enumerate(op.operands):
            lane = op.lanes[position] if op.lanes else None
            text = self._operand(op.operands[operand.position] if isinstance(operand, Again) else operand)
            words.append(text if lane is None else f"{text}.{lane}")
        return " ".join(words)

    def _operand(self, operand: Operand) -> str:
        if isinstance(operand, Register):
            if operand.fixed:
                return f"{operand.file}{operand.number}"
            return f"%{operand.file}{self._virtual.setdefault(operand, len(self._virtual))}"
        if isinstance(operand, Half) and isinstance(operand.address, Symbol):
            return f"{'hi' if operand.high else 'lo'}({format_symbol(operand.address)})"
        return str(operand) if isinstance(operand, int) else "label"
