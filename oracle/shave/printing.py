"""Running the build of a kernel that prints. Only its output is kept: the results are the real code's."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from blobkit._base.errors import KernelFault
from blobkit.formats.kernels.kernel import PRINT_PORT, TEXT_BASE, Kernel
from blobkit.oracle.call import Call
from blobkit.oracle.console import Console
from blobkit.oracle.memory import Bytes, Memory
from blobkit.oracle.shave.core import ShaveCore

_PORT_BYTES = 12  # the format's address, the arguments', and a word whose store prints


class _FullError(Exception):
    """Nothing more would be shown."""


def run_printing(core: ShaveCore, text: bytes, call: Call, budget: int, console: Console) -> None:
    writable = (call.parameters, call.stack, *call.outputs)
    views = [core.memory.view(span.start, len(span)) for span in writable if span]
    saved = [(view, view.copy()) for view in views if view.flags.writeable]
    try:
        with suppress(_FullError):
            core.run(Kernel(text), replace(call, surroundings=_Port(core.memory, text, console)), budget)
    except KernelFault as fault:  # the real code will show it, unless the printing was to blame
        console.end_line()
        console.lines.append(f"(printing stopped: {fault.cause})")
    finally:
        for view, content in saved:
            view[:] = content
        console.flush()


class _Port:
    """Surroundings that answer only the stores of <blobkit/printing.h>."""

    has_registers = False
    flushes = 0

    def __init__(self, memory: Memory, text: bytes, console: Console) -> None:
        self._memory = memory
        self._text = text
        self._console = console
        self._cells = np.zeros(_PORT_BYTES, np.uint8)

    def reach(self, address: int, size: int, writes: bool) -> Bytes | None:
        offset = address - PRINT_PORT
        if not writes or not 0 <= offset <= _PORT_BYTES - size:
            return None
        if offset + size == _PORT_BYTES:
            format_address, arguments_address, _ = map(int, self._cells.view("<u4"))
            self._console.print(self._read, format_address, arguments_address)
            if self._console.is_full:
                raise _FullError
        return self._cells[offset : offset + size]

    def settle(self) -> None:
        """The last store prints as it is made."""

    def _read(self, address: int, size: int) -> bytes:
        if 0 <= address - TEXT_BASE < len(self._text):
            return self._text[address - TEXT_BASE :][:size]
        region = self._memory.find(address)
        return region.data[address - region.address :][:size].tobytes() if region else b""
