"""Finding a jump table: addresses of code among a kernel's constants, which it jumps through."""

from __future__ import annotations

import struct
from itertools import groupby

from blobkit.formats.kernels.kernel import TEXT_BASE, Kernel
from blobkit.formats.layout import ceil_div
from blobkit.formats.shave.flow import branch_of, code_packets
from blobkit.formats.shave.forms import Reg
from blobkit.formats.shave.isa import InstructionSet

_WORD = struct.Struct("<I")
_RETURN_ADDRESS = Reg("i", 30, None)
_LEAST_ENTRIES = 2


def find_jump_table(kernel: Kernel, isa: InstructionSet) -> int | None:
    """The offset of the first one. A table of whole functions is none: calls go through that."""
    text = kernel.text
    words = [word for (word,) in _WORD.iter_unpack(text[: len(text) - len(text) % _WORD.size])]
    if sum(0 <= word - TEXT_BASE < len(text) for word in words) < _LEAST_ENTRIES:
        return None  # as nearly all kernels do, without being decoded
    packets = code_packets(kernel, isa)
    branches = filter(None, map(branch_of, packets))
    if not any(slot.name == "JMP" and slot.operands[0] != _RETURN_ADDRESS for slot in branches):
        return None
    targets = {packet.offset for packet in packets}
    functions = {function.offset for function in kernel.notes.functions}
    first = ceil_div(packets[-1].end, _WORD.size)
    constants = ((index * _WORD.size, words[index] - TEXT_BASE) for index in range(first, len(words)))
    for is_code, run in groupby(constants, lambda constant: constant[1] in targets):
        entries = list(run)
        if is_code and len(entries) >= _LEAST_ENTRIES and any(to not in functions for _, to in entries):
            return entries[0][0]
    return None
