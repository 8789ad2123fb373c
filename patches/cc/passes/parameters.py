"""What <blobkit/kernel.h> keeps from clang, and the compiler knows: the parameter block does not change.

Its words are read through a function that clang takes as constant, and which becomes a load here. The
header's functions with loops are *look-ups*. They stay whole until the vectoriser has had its turn.
"""

from __future__ import annotations

from collections.abc import Callable

from blobkit.patches.cc.front.program import Program, runtime_symbol
from blobkit.patches.cc.ir.ssa import Block, Function, Inst, Symbol, Value, Writer, origins_of

# Each reader, and the flags of its load. A scalar is always there, so it may be read needlessly.
_READERS = {
    Symbol(runtime_symbol("__blobkit_parameter")): {"constant"},
    Symbol(runtime_symbol("__blobkit_scalar")): {"constant", "safe"},
}
_LOOKUPS = ("bk_count", "bk_offset", "bk_index")
_SIGN_OF_THE_HEADER = "bk_offset_sheet_"


def read_parameters(function: Function) -> None:
    """An operand's address that a `restrict` pointer is made from gets that flag too."""
    for inst in function.instructions():
        if inst.op == "call" and isinstance(inst.args[0], Symbol) and inst.args[0] in _READERS:
            inst.op = "load"
            inst.flags |= _READERS[inst.args[0]]
            inst.args = inst.args[1:]
    for inst in function.instructions():
        for origin in origins_of(inst) if "restrict" in inst.flags else ():
            if isinstance(origin, Inst):
                origin.flags |= {"restrict"}


def mark_lookups(function: Function, program: Program) -> None:
    if not program.defines(_SIGN_OF_THE_HEADER):
        return
    for inst in function.instructions():
        callee = inst.args[0] if inst.op == "call" else None
        if isinstance(callee, Symbol) and callee.name in _LOOKUPS:
            inst.op = "lookup"
            inst.detail = callee.name
            inst.args = inst.args[1:]


def inline_lookups(function: Function, definition: Callable[[str], Function]) -> None:
    """`definition` gives a fresh copy of a function."""
    replacements: dict[Inst, Value] = {}
    for block in function.blocks:  # which grows, so that the rest of a block has its turn too
        lookup = next((inst for inst in block.insts if inst.op == "lookup"), None)
        if lookup:
            callee = definition(lookup.detail)
            callee.substitute(dict(zip(callee.parameters, lookup.args, strict=True)))
            replacements[lookup] = _splice(function, block, lookup, callee)
    function.substitute(replacements)


def _splice(function: Function, block: Block, call: Inst, callee: Function) -> Value:
    rest = Block(hints=block.hints, loop_start=block.loop_start)
    position = block.insts.index(call)
    following = block.insts[position + 1 :]
    for successor in block.successors:
        successor.rename_predecessor(block, rest)
    del block.insts[position:]
    Writer(block.insts, call.where).jump(callee.blocks[0])
    results = []
    for inner in callee.blocks:
        inner.hints |= block.hints & {"cold"}
        for inst in inner.insts:
            inst.where = call.where
        if inner.insts[-1].op == "ret":
            results.append((inner, inner.insts.pop().args[0]))
            Writer(inner.insts, call.where).jump(rest)
    result = Writer(rest.insts, call.where).phi(*results)
    rest.insts += following
    function.blocks += [*callee.blocks, rest]
    return result
