"""The element types that a DPU task really works in.

Codes: `vpu_nce_hw_37xx.h` and `vpu_nce_hw_40xx.h` in intel/linux-npu-driver. An output's code gives only
its width, so whether that is an integer follows from the input.
"""

from __future__ import annotations

from typing import NamedTuple

from blobkit.formats.chips import CHIPS
from blobkit.formats.container.elf import Elf
from blobkit.formats.readers.dpu_fields import INPUT_DTYPES, WITH_WEIGHTS
from blobkit.formats.readers.generations import reader_of
from blobkit.formats.tasks.schedule import DpuTask


class Precision(NamedTuple):
    input: str
    weights: str | None
    output: str


def dpu_precision(file: Elf, chip: str, task: DpuTask) -> Precision:
    section, offset, layout = task.site
    invariant = layout.at(file.sections[section].data, offset)
    source, weights = (INPUT_DTYPES.get(code, f"type{code}") for code in (invariant.amode, invariant.wmode))
    bits = reader_of(CHIPS[chip]).DPU_OUTPUT_BITS.get(invariant.odu_dtype)
    if bits == 16:
        output = "bf16" if source == "bf16" else "f16"
    elif bits == 32:
        output = "f32" if "f" in source else "32-bit"
    else:
        output = f"{bits}-bit" if bits else f"type{invariant.odu_dtype}"
    return Precision(source, weights if task.operation in WITH_WEIGHTS else None, output)
