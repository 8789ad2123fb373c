"""Finds vectors whose lanes all come from one scalar formula, and applies that formula to whole vectors.

This is how `bk_exp8`, and math functions on clang's vector types, become vector code.
"""

from __future__ import annotations

from dataclasses import replace

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import Const, Function, Inst, Value, Writer, made_by
from blobkit.patches.cc.passes.inlining import Templates
from blobkit.patches.cc.passes.simplification import is_speculable

Lanes = tuple[Value, ...]

_DEEPEST = 24


def join_lanes(function: Function, templates: Templates) -> None:
    replacements: dict[Inst, Value] = {}
    for block in function.blocks:
        old = block.insts
        block.insts = []
        for inst in old:
            if lanes := _lanes_of(inst):
                joiner = _Joiner(Writer([], inst.where), templates)
                if whole := joiner.join(lanes, _DEEPEST):
                    block.insts += joiner.writer.insts
                    replacements[inst] = whole
            block.insts.append(inst)
    function.substitute(replacements)


def _lanes_of(inst: Inst) -> Lanes:
    if inst.op == "build":
        return tuple(inst.args)
    lanes: dict[int, Value] = {}
    link: Value = inst
    while (insert := made_by(link, "insertelement")) and isinstance(insert.args[2], Const):
        lanes.setdefault(insert.args[2].bits, insert.args[1])
        link = insert.args[0]
    complete = sorted(lanes) == list(range(inst.type.length))
    return tuple(lanes[index] for index in sorted(lanes)) if complete else ()


class _Joiner:
    def __init__(self, writer: Writer, templates: Templates) -> None:
        self.writer = writer
        self._templates = templates
        self._joined: dict[Lanes, Value | None] = {}

    def join(self, lanes: Lanes, depth: int) -> Value | None:
        if lanes not in self._joined:
            self._joined[lanes] = self._join(lanes, depth) if depth and not lanes[0].type.members else None
        return self._joined[lanes]

    def _join(self, lanes: Lanes, depth: int) -> Value | None:
        first = lanes[0]
        type_ = ssa.vector(lanes[0].type, len(lanes))
        if len(set(lanes)) == 1 or all(isinstance(lane, Const) for lane in lanes):
            return self._literal(lanes)
        insts = [lane for lane in lanes if isinstance(lane, Inst)]
        kinds = {(inst.op, inst.type, inst.detail, *(arg.type for arg in inst.args)) for inst in insts}
        if not isinstance(first, Inst) or len(insts) < len(lanes) or len(kinds) > 1:
            return None
        if first.op == "extractelement":
            source = first.args[0]
            in_order = all(x.args[0] == source and ssa.number_of(x.args[1]) == k for k, x in enumerate(insts))
            return source if in_order and source.type == type_ else None
        return self._operation(insts, depth)

    def _literal(self, lanes: Lanes) -> Value:
        first = lanes[0]
        if isinstance(first, Const) and len(set(lanes)) == 1:
            return replace(first, type=ssa.vector(first.type, len(lanes)))
        return self.writer.gather(lanes)

    def _operation(self, insts: list[Inst], depth: int) -> Value | None:
        first = insts[0]
        calls = insts[0].op == "call"
        template = self._templates.of(first) if calls and len({inst.args[0] for inst in insts}) == 1 else None
        if not (template and not template.rare) and (not is_speculable(first) or not first.args):
            return None
        rows = (inst.args[1:] if calls else inst.args for inst in insts)
        columns = list(zip(*rows, strict=True))
        args = [whole for column in columns if (whole := self.join(column, depth - 1))]
        if len(args) < len(columns):
            return None
        if not template:
            return self._widened(
                first, args, len(insts), frozenset.intersection(*(inst.flags for inst in insts))
            )
        wide: dict[Value, Value] = dict(zip(template.parameters, args, strict=True))
        for inst in template.insts:
            operands = [wide.get(arg) or self._literal((arg,) * len(insts)) for arg in inst.args]
            wide[inst] = self._widened(inst, operands, len(insts), inst.flags)
        return wide.get(template.result)

    def _widened(self, model: Inst, args: list[Value], width: int, flags: frozenset[str]) -> Value:
        return self.writer.emit(
            model.op, ssa.vector(model.type, width), *args, detail=model.detail, flags=flags
        )
