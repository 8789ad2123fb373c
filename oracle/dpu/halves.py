"""Conversions between FP16 and FP32 that flush subnormals to zero, and count them.

They are native loops, since NumPy's own conversions would take most of the DPU's time.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blobkit.oracle.memory import host_address
from blobkit.oracle.shave.jit import NativeCode, this_host

Floats = NDArray[np.float32]
_LANES = 16

# Each body turns %x into %y, and says in %flushed which lanes lost a value. `I` and `B` are vectors of i32
# and i1, and `#` makes a vector of a constant.
_WIDEN = """
  %h = zext H %x to I
  %magnitude = and I %h, #0x7FFF
  %sign16 = xor I %h, %magnitude
  %sign = shl I %sign16, #16
  %is_special = icmp sge I %magnitude, #0x7C00
  %is_tiny = icmp slt I %magnitude, #0x400
  %rebias = select B %is_special, I #0x70000000, I #0x38000000
  %moved = shl I %magnitude, #13
  %normal = add I %moved, %rebias
  %kept = select B %is_tiny, I #0, I %normal
  %y = or I %kept, %sign
  %is_something = icmp sgt I %magnitude, #0
  %flushed = and B %is_tiny, %is_something
"""
# From 0x387FE000 on, a number rounds to the smallest normal one. Up to 0x33000000 it rounds to zero anyway.
_NARROW = """
  %magnitude = and I %x, #0x7FFFFFFF
  %sign32 = xor I %x, %magnitude
  %sign = lshr I %sign32, #16
  %upper = lshr I %magnitude, #13
  %is_odd = and I %upper, #1
  %rebiased = sub I %magnitude, #0x37FFF001
  %nudged = add I %rebiased, %is_odd
  %rounded = ashr I %nudged, #13
  %is_large = icmp sgt I %rounded, #0x7C00
  %capped = select B %is_large, I #0x7C00, I %rounded
  %is_small = icmp slt I %capped, #0x400
  %normal = select B %is_small, I #0x400, I %capped
  %is_nan = icmp sgt I %magnitude, #0x7F800000
  %number = select B %is_nan, I #0x7E00, I %normal
  %is_tiny = icmp slt I %magnitude, #0x387FE000
  %kept = select B %is_tiny, I #0, I %number
  %signed = or I %kept, %sign
  %y = trunc I %signed to H
  %is_something = icmp sgt I %magnitude, #0x33000000
  %flushed = and B %is_tiny, %is_something
"""
_LOOP = """
define i32 @{name}(ptr %source, ptr %target, i64 %count) {{
entry:
  %end = and i64 %count, -{lanes}
  br label %test
test:
  %at = phi i64 [0, %entry], [%next, %loop]
  %total = phi I [#0, %entry], [%more, %loop]
  %is_done = icmp eq i64 %at, %end
  br i1 %is_done, label %done, label %loop
loop:
  %from = getelementptr i{read}, ptr %source, i64 %at
  %x = load <{lanes} x i{read}>, ptr %from, align 1
  {body}
  %to = getelementptr i{written}, ptr %target, i64 %at
  store <{lanes} x i{written}> %y, ptr %to, align 1
  %ones = zext B %flushed to I
  %more = add I %total, %ones
  %next = add i64 %at, {lanes}
  br label %test
done:
  %sum = call i32 @llvm.vector.reduce.add.v{lanes}i32(I %total)
  {rest}
  ret i32 %all
}}
"""
_REST = """
  %rest_from = getelementptr i{read}, ptr %source, i64 %end
  %rest_to = getelementptr i{written}, ptr %target, i64 %end
  %left = sub i64 %count, %end
  %others = call i32 @{name}_rest(ptr %rest_from, ptr %rest_to, i64 %left)
  %all = add i32 %sum, %others
"""


def _loop(name: str, body: str, read: int, written: int, lanes: int) -> str:
    """The wide loop leaves its last few elements to one with a single lane."""
    rest = _REST.format(name=name, read=read, written=written) if lanes > 1 else "%all = add i32 %sum, 0"
    own_name = name if lanes > 1 else f"{name}_rest"
    text = _LOOP.format(name=own_name, body=body, read=read, written=written, lanes=lanes, rest=rest)
    text = re.sub(r"#(\w+)", lambda constant: f"splat (i32 {int(constant[1], 0)})", text)
    types = {"I": "i32", "H": "i16", "B": "i1"}
    return re.sub(r"\b[IHB]\b", lambda letter: f"<{lanes} x {types[letter[0]]}>", text)


class _Loops:
    def __init__(self) -> None:
        kinds = ("widen", _WIDEN, 16, 32), ("narrow", _NARROW, 32, 16)
        text = "".join(_loop(*kind, lanes) for kind in kinds for lanes in (_LANES, 1))
        self._code = NativeCode(this_host(), ["halves", text], lambda: text, simplify=True)
        signature = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
        self.widen: Callable[[int, int, int], int] = signature(self._code.address("widen"))
        self.narrow: Callable[[int, int, int], int] = signature(self._code.address("narrow"))


_loops = cache(_Loops)


class Halves:
    """The conversions of one workload."""

    def __init__(self, keep_subnormals: bool) -> None:
        self.keep_subnormals = keep_subnormals
        self.flushes = 0

    def widen(self, patterns: NDArray[np.uint16]) -> Floats:
        if self.keep_subnormals:
            return patterns.view(np.float16).astype(np.float32, order="C")
        return self._through(_loops().widen, np.ascontiguousarray(patterns, np.uint16), np.float32)

    def narrow(self, values: NDArray[np.floating[Any]]) -> NDArray[np.uint16]:
        singles = np.ascontiguousarray(values, np.float32)
        if self.keep_subnormals:
            return singles.astype(np.float16).view(np.uint16)
        return self._through(_loops().narrow, singles, np.uint16)

    def _through(
        self, loop: Callable[[int, int, int], int], source: NDArray[Any], dtype: Any
    ) -> NDArray[Any]:
        target = np.empty(source.shape, dtype)
        self.flushes += loop(host_address(source), host_address(target), source.size)
        return target
