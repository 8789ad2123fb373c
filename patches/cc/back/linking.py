"""Lays functions and constants out in one text section, and bounds the stack."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from blobkit._base.errors import CompileError
from blobkit.formats.kernels.kernel import (
    MAX_TEXT_BYTES,
    STACK_BYTES,
    TEXT_BASE,
    Function,
    Kernel,
    KernelNotes,
    SourceLine,
)
from blobkit.patches.cc.back.emission import Code
from blobkit.patches.cc.front.program import plain_name
from blobkit.patches.cc.ir.flow import postorder
from blobkit.patches.cc.ir.ssa import Data, Symbol, align_up
from blobkit.patches.cc.target.machine import Label, MachineFunction

_ALIGNMENT = 16


def link(codes: Mapping[str, Code], constants: Mapping[str, Data], notes: KernelNotes) -> Kernel:
    """The first function is the entry point."""
    offsets = {}
    size = 0
    for name, code in codes.items():
        offsets[name] = align_up(size, _ALIGNMENT)
        size = offsets[name] + len(code.content)
    code_bytes = size
    for name, data in constants.items():
        offsets[name] = align_up(size, max(data.alignment, 4))
        size = offsets[name] + len(data.content)
    if size > MAX_TEXT_BYTES:
        raise CompileError(
            f"the kernel has {size:,} bytes of code and constants, and the limit is {MAX_TEXT_BYTES:,}",
            "Use smaller tables, or compile with -Os.",
        )

    def address(start: int, of: Symbol | Label) -> int:
        return (TEXT_BASE + (offsets[of.name] if isinstance(of, Symbol) else start) + of.offset) % (1 << 32)

    text = bytearray(align_up(size, _ALIGNMENT))
    functions = []
    lines = []
    for name, code in codes.items():
        start = offsets[name]
        text[start : start + len(code.content)] = code.linked(partial(address, start))
        functions.append(Function(plain_name(name), start, len(code.content)))
        lines += [SourceLine(start + at, *(where or ("", 0))) for at, where in code.lines]
    for name, data in constants.items():
        start = offsets[name]
        text[start : start + len(data.content)] = data.content
        for at, pointee in data.pointers:
            text[start + at : start + at + 4] = address(0, pointee).to_bytes(4, "little")
    notes = replace(notes, code_bytes=code_bytes, functions=tuple(functions), lines=tuple(lines))
    return Kernel(bytes(text), TEXT_BASE, notes)


def stack_bound(
    functions: Mapping[str, MachineFunction], entry: str, address_taken: set[str]
) -> tuple[int | None, tuple[str, ...]]:
    """The most stack that the kernel can use, or None and a warning. Refuses a kernel that needs too much."""
    direct = {name: [callee for callee in each.callees() if callee] for name, each in functions.items()}
    possible = {
        name: direct[name] + (sorted(address_taken) if "" in each.callees() else [])
        for name, each in functions.items()
    }
    needed, chain, _ = _deepest(functions, direct, entry)
    if needed > STACK_BYTES:
        frames = " > ".join(f"{plain_name(name)} ({functions[name].frame_bytes:,})" for name in chain)
        raise CompileError(
            f"the kernel needs {needed:,} bytes of stack, and a SHAVE has {STACK_BYTES:,}: {frames}",
            "Use smaller local arrays, or make constant ones static const.",
            file=functions[entry].where,
        )
    bound, _, recursive = _deepest(functions, possible, entry)
    growing = next((name for name, each in functions.items() if each.grows_stack), None)
    if culprit := recursive or growing:
        reason = "may call itself" if recursive else "has a variable-length array or calls alloca"
        cause = f"'{plain_name(culprit)}' {reason}, so the stack has no static bound"
    elif bound > STACK_BYTES:
        culprit = entry
        cause = f"calls through pointers may take the stack to {bound:,} bytes"
    else:
        return bound, ()
    warning = f"{functions[culprit].where or culprit}: warning: {cause}; a SHAVE has {STACK_BYTES:,} bytes"
    return None, (warning,)


def _deepest(
    functions: Mapping[str, MachineFunction], callees: Mapping[str, list[str]], entry: str
) -> tuple[int, list[str], str | None]:
    """The deepest chain of calls without repeats, its stack, and a function that is part of a cycle."""
    deepest: dict[str, tuple[int, list[str]]] = {}
    recursive = None
    for name in postorder(entry, callees.__getitem__):
        recursive = next((callee for callee in callees[name] if callee not in deepest), recursive)
        below, chain = max(
            (deepest[callee] for callee in callees[name] if callee in deepest), default=(0, [])
        )
        deepest[name] = functions[name].frame_bytes + below, [name, *chain]
    return *deepest[entry], recursive
