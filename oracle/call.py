"""One call of a kernel, as the SHAVE core and the host build both receive it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from blobkit.oracle.console import Console


class Surroundings(Protocol):
    """What answers a kernel's accesses that would otherwise be faults."""

    has_registers: bool  # whether the kernel may wait for what a write sets off

    @property
    def flushes(self) -> int:
        """Those of the work that the kernel has set off."""

    def reach(self, address: int, size: int, writes: bool) -> NDArray[np.uint8] | None:
        """The bytes that the access is about to use, or None for a fault."""

    def settle(self) -> None:
        """Act on the last write. The core calls this before it asks again, and at each pause."""


@dataclass(frozen=True)
class Call:
    """Address ranges in a `Memory`. The kernel may write its outputs, parameters and stack, nothing else."""

    parameters: range  # its start is the kernel's argument; it includes the dims and strides arrays
    inputs: tuple[range, ...]
    outputs: tuple[range, ...]
    stack: range
    lsu1_only: tuple[range, ...] = ()  # the operands that LSU0 must not load
    tile: int = 0
    shave: int = 0  # within the tile
    scratch: tuple[range, ...] = ()  # inputs that it may also write
    surroundings: Surroundings | None = None
    console: Console | None = None  # for what it prints


class PacketCount(NamedTuple):
    runs: int
    cycles: int
    operations: tuple[int, ...]  # by Unit; a slot that its predicate switched off does not count


@dataclass(frozen=True)
class Outcome:
    cycles: int | None  # None from the host build
    written: tuple[NDArray[np.bool_], ...]  # for each output, which of its bytes were stored
    warnings: tuple[str, ...] = ()
    profile: Mapping[int, PacketCount] | None = None  # by offset in the kernel's text, if asked for
    flushes: int = 0  # the subnormal operands and results that became zero
