"""Whether a variable that is not declared const is nevertheless never written, and so can live with the code.

Its address is followed through the whole program, without regard to order. A value's depth says how many
loads separate it from that address: a pointer into the variable has depth 0, a local that holds one depth 1.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from blobkit.patches.cc.ir.ssa import Aggregate, Data, Function, Inst, Symbol, Value, made_by, root_of

_DEEPEST = 4
_COPIES = ("memcpy", "memmove")
_ONLY_READ = ("/memcmp", "/strlen", "/strcmp", "/strncmp")


class _MayBeWritten(Exception):
    pass


def symbols_in(value: Value) -> Iterator[Symbol]:
    if isinstance(value, Symbol):
        yield value
    elif isinstance(value, Aggregate):
        for element in value.elements:
            yield from symbols_in(element)


class _Tracker:
    def __init__(self, definitions: Mapping[str, Function | Data]) -> None:
        self._definitions = definitions
        self._depths: defaultdict[Value | Function, set[int]] = defaultdict(set)  # a function's: its result's
        self._changed = False

    def follow(self, name: str) -> None:
        self._give(Symbol(name), {0})
        while self._changed:
            self._changed = False
            for definition in self._definitions.values():
                if isinstance(definition, Data):
                    for _, pointer in definition.pointers:
                        self._give(Symbol(definition.name), {depth + 1 for depth in self._of(pointer)})
                else:
                    for inst in definition.instructions():
                        self._visit(inst, definition)

    def _of(self, value: Value) -> set[int]:
        if isinstance(value, Inst):
            return self._depths[value]
        return {depth for symbol in symbols_in(value) for depth in self._depths[replace(symbol, offset=0)]}

    def _give(self, holder: Value | Function, depths: set[int]) -> None:
        if max(depths, default=0) > _DEEPEST:
            raise _MayBeWritten
        if not depths <= self._depths[holder]:
            self._depths[holder] |= depths
            self._changed = True

    def _write(self, address: Value, contents: set[int]) -> None:
        local = made_by(root_of(address), "alloca")
        if 0 in self._of(address) or (contents and not local):
            raise _MayBeWritten
        if local:
            self._give(local, {depth + 1 for depth in contents})

    def _loaded(self, address: Value) -> set[int]:
        return {depth - 1 for depth in self._of(address) if depth}

    def _visit(self, inst: Inst, function: Function) -> None:
        if inst.op == "load":
            self._give(inst, self._loaded(inst.args[0]))
        elif inst.op == "store":
            self._write(inst.args[1], self._of(inst.args[0]))
        elif inst.op in _COPIES:
            self._write(inst.args[0], self._loaded(inst.args[1]))
        elif inst.op == "memset":
            self._write(inst.args[0], set())
        elif inst.op == "call":
            self._call(inst)
        elif inst.op != "icmp":
            for arg in inst.args:
                self._give(function if inst.op == "ret" else inst, self._of(arg))

    def _call(self, call: Inst) -> None:
        target, *args = call.args
        name = target.name if isinstance(target, Symbol) else ""
        callee = self._definitions.get(name)
        if isinstance(callee, Function) and len(callee.parameters) == len(args):
            for parameter, arg in zip(callee.parameters, args, strict=True):
                self._give(parameter, self._of(arg))
            self._give(call, self._depths[callee])
        elif name.removeprefix("/") in _COPIES:
            self._write(args[0], self._loaded(args[1]))
            self._give(call, self._of(args[0]))
        elif name not in _ONLY_READ and any(map(self._of, args)):
            raise _MayBeWritten
        elif not name:  # any function may be called, and return the address
            for other in self._definitions.values():
                if isinstance(other, Function):
                    self._give(call, self._depths[other])


def is_never_written(name: str, definitions: Mapping[str, Function | Data]) -> bool:
    """`definitions` holds all of the user's code and data that the kernel reaches."""
    try:
        _Tracker(definitions).follow(name)
    except _MayBeWritten:
        return False
    return True
