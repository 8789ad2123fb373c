"""One call of a kernel, as the SHAVE core and the host build both receive it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Call:
    """Address ranges in a `Memory`. The kernel may write its outputs, parameters and stack, nothing else."""

    parameters: range  # its start is the kernel's argument; it includes the dims and strides arrays
    inputs: tuple[range, ...]
    outputs: tuple[range, ...]
    stack: range


@dataclass(frozen=True)
class Outcome:
    cycles: int | None  # None from the host build
    written: tuple[NDArray[np.bool_], ...]  # for each output, which of its bytes were stored
    warnings: tuple[str, ...] = ()
