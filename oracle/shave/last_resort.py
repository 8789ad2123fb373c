"""How native code asks a call's `Surroundings` about an access that none of its windows holds."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from blobkit.oracle.call import Call
from blobkit.oracle.memory import Bytes, host_address
from blobkit.oracle.shave import state

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_uint32, ctypes.c_uint64, ctypes.c_uint32)


class _Answerer:
    """Apart from the callback that holds it, so that no cycle keeps a run's memory alive."""

    def __init__(self) -> None:
        self.call: Call | None = None
        self.written: Sequence[NDArray[np.bool_]] = ()
        self.error: BaseException | None = None
        self._lent: Bytes | None = None
        self._window = ctypes.create_string_buffer(state.WINDOW.size)

    def __call__(self, address: int, size: int, writes: int) -> int:
        assert self.call and self.call.surroundings
        try:
            self.call.surroundings.settle()
            self._lent = self.call.surroundings.reach(address, size, bool(writes))
        except BaseException as error:  # noqa: BLE001
            # Native code cannot pass it on, so it stops as for a fault.
            self.error = error
            return 0
        if self._lent is None:
            return 0
        for span, flags in zip(self.call.outputs, self.written, strict=True) if writes else ():
            flags[max(address - span.start, 0) : max(address + size - span.start, 0)] = True
        # With a size of 0, it serves this access and no later one.
        host = host_address(self._lent)
        state.WINDOW.pack_into(self._window, 0, address, 0, host, host)
        return ctypes.addressof(self._window)


class LastResort:
    def __init__(self) -> None:
        self._answerer = _Answerer()
        self._callback = _SIGNATURE(self._answerer)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def serve(self, call: Call, written: Sequence[NDArray[np.bool_]]) -> None:
        self._answerer.call = call
        self._answerer.written = written

    def settle(self) -> None:
        """For when native code has returned."""
        answerer = self._answerer
        if error := answerer.error:
            answerer.error = None
            raise error
        if answerer.call and answerer.call.surroundings:
            answerer.call.surroundings.settle()
