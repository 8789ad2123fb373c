"""Calls that Intel's compiler makes and its own kernel cannot serve; see wiki/evidence.md.

The emulator still gives what the chip would. This only puts a name to it.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from blobkit.formats.dtypes import dtype_bits
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.kernels.names import known_kernel
from blobkit.formats.kernels.parameters import Operand
from blobkit.formats.tasks.schedule import ActTask

_LINEAR_RESIZE_INPUTS = 3  # the image, and tables of coordinates and of weights


def intels_fault(task: ActTask, kernel: Kernel, output: Operand, written: NDArray[np.bool_]) -> str | None:
    """`written` says which bytes of this output the kernel stored."""
    is_all_written = bool(written.all())
    if fault := _resize_fault(task, kernel, is_all_written):
        return fault
    return None if is_all_written else _narrow_stores(kernel, output, written)


def _narrow_stores(kernel: Kernel, output: Operand, written: NDArray[np.bool_]) -> str | None:
    size = dtype_bits(output.dtype) // 8
    if size < 2 or len(written) != output.count * size:
        return None
    stored = written.reshape(-1, size).sum(axis=1)
    if not (0 < stored[0] < size and (stored == stored[0]).all()):
        return None
    known = known_kernel(kernel.text)
    name = f" {known.names[0]}" if known else ""
    return (
        f"Intel's kernel{name} stores only {stored[0]} of the {size} bytes of each {output.dtype}, and the "
        "rest is junk, on a device too. The manual has a catalogue of such faults."
    )


def _resize_fault(task: ActTask, kernel: Kernel, is_all_written: bool) -> str | None:
    if len(task.inputs) != _LINEAR_RESIZE_INPUTS or len(task.outputs) != 1:
        return None
    source = task.inputs[0]
    target = task.outputs[0]
    is_mistyped = (source.dtype, target.dtype) == ("f16", "f32") and not is_all_written
    is_misordered = source.order != target.order and 1 not in source.shape[1:]
    known = known_kernel(kernel.text) if is_mistyped or is_misordered else None
    if not known or "interpolate" not in known.names:
        return None
    asked = "FP32 output" if is_mistyped else "an output in another layout than its input"
    return (
        f"Intel's compiler asks its Resize kernel for {asked}, which that kernel does not write. The result "
        "is wrong on a device too. The manual has a catalogue of such faults."
    )


def advice_for_unwritten(kernel: Kernel, dtype: str) -> str:
    """Intel's compiler accepts types, mostly narrow integers, for which a kernel returns at once."""
    if known := known_kernel(kernel.text):
        return (
            f"This is Intel's own kernel {known.names[0]}, and a device would leave junk there too. "
            f"If it lacks {dtype}, convert the operation's inputs to FP16 or int32 in the model."
        )
    return "A device would leave junk there. Check the loop's bounds and the element type."
