"""Stage arrays for one call of a kernel, with no blob around it.

staged = stage([x], [np.empty_like(x)])
ShaveCore(staged.memory).run(kernel, staged.call)  # or: host_kernel.run(staged.memory, staged.call)
staged.outputs[0]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from blobkit._base.errors import UnsupportedError
from blobkit.formats.dtypes import dtype_name
from blobkit.formats.kernels.descriptor import DEFAULT_DESCRIPTOR_SIZE
from blobkit.formats.kernels.kernel import STACK_BYTES
from blobkit.formats.kernels.parameters import Operand, build_parameter_block
from blobkit.formats.layout import align
from blobkit.oracle.call import Call
from blobkit.oracle.memory import Memory

WORKSPACE = 0x2E014000
STACK = 0x2E000800
PARAMETERS = 0x80000000
GAP = 256  # Intel's kernels read past their tensors


@dataclass
class Staged:
    memory: Memory
    call: Call
    outputs: list[NDArray[Any]]  # live views of the memory


def stage(
    inputs: Sequence[ArrayLike],
    outputs: Sequence[ArrayLike],
    *,
    attributes: bytes = b"",
    descriptor_size: int = DEFAULT_DESCRIPTOR_SIZE,
    skew: int = 0,
    junk: int = 0xFF,
) -> Staged:
    """`outputs` only give shapes and dtypes. Each tensor starts `skew` elements past a 64-byte boundary."""
    arrays = [np.asarray(array) for array in (*inputs, *outputs)]
    operands = []
    end = WORKSPACE + GAP
    for array in arrays:
        address = align(end, 64) + skew * array.itemsize
        operands.append(Operand.dense(address, dtype_name(array.dtype), array.shape or (1,)))
        end = address + array.nbytes + GAP
    if end > PARAMETERS:
        raise UnsupportedError(
            f"one call's operands cannot pass {PARAMETERS - WORKSPACE:,} bytes", "Use less."
        )
    sources = operands[: len(inputs)]
    results = operands[len(inputs) :]
    block = build_parameter_block(sources, results, attributes, descriptor_size, PARAMETERS).data

    memory = Memory()
    memory.map("CMX", WORKSPACE, np.full(end - WORKSPACE, junk, np.uint8))
    memory.map("stack", STACK, np.full(STACK_BYTES, junk, np.uint8))
    memory.map("parameters", PARAMETERS, np.frombuffer(block + bytes(GAP), np.uint8).copy())
    views = [
        memory.view(operand.address, array.nbytes).view(array.dtype).reshape(array.shape)
        for operand, array in zip(operands, arrays, strict=True)
    ]
    for view, array in zip(views, arrays[: len(inputs)], strict=False):
        view[...] = array
    call = Call(
        parameters=range(PARAMETERS, PARAMETERS + len(block)),
        inputs=tuple(operand.span for operand in sources),
        outputs=tuple(operand.span for operand in results),
        stack=range(STACK, STACK + STACK_BYTES),
    )
    return Staged(memory, call, views[len(inputs) :])
