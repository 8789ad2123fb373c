"""One call of a kernel, as the SHAVE core and the host build both receive it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Call:
    """Address ranges in a `Memory`. The kernel may write its outputs, parameters and stack, nothing else."""

    parameters: range  # its start is the kernel's argument; it includes the dims and strides arrays
    inputs: tuple[range, ...]
    outputs: tuple[range, ...]
    stack: range
    lsu1_only: tuple[range, ...] = ()  # the operands that LSU0 must not load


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
