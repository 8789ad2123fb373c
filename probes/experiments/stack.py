"""Where is a kernel's stack, and how much of it can the kernel use?

One kernel reports its stack pointer on entry. Others fill ever more of the stack with a pattern and read it
back. Only those that stay inside the stack that blobkit assumes go to a device.
"""

from __future__ import annotations

from dataclasses import replace

from blobkit._base.errors import KernelFault
from blobkit.blob import Blob
from blobkit.device.errors import DeviceLost
from blobkit.formats.kernels.descriptor import DESCRIPTORS
from blobkit.formats.kernels.kernel import STACK_BYTES
from blobkit.formats.kernels.kernel_elf import write_kernel_elf
from blobkit.formats.shave.assembler import assemble
from blobkit.probes.discovery import Findings, Lab
from blobkit.probes.experiments import inside
from blobkit.probes.tables import Table

_MOST_WORDS = 1 << 13
# It records the mark, the stack pointer, and the words that read back wrong. Each word is given its address.
_KERNEL = """
        .descriptor {descriptor}
        LSU0.LDO.32 i9 i18 {output}
        NOP 8
        LSU0.LDIH i1 {mark_high} || LSU1.LDIL i1 {mark_low}
        LSU0.LDIL i2 {size}
        LSU0.LDIL i5 0
        IAU.SUB i3 i19 i2
fill:   LSU0.STO.32 i3 i3 0
        IAU.INCS i3 4
        CMU.CMII.U32 i3 i19
        BRU.BRA fill || PEU.PCCX 4 0
        NOP 6
        IAU.SUB i3 i19 i2
check:  LSU0.LDO.32 i4 i3 0
        NOP 8
        CMU.CMII.U32 i4 i3
        IAU.ADD i5 i5 1 || PEU.PCCX 6 1
        IAU.INCS i3 4
        CMU.CMII.U32 i3 i19
        BRU.BRA check || PEU.PCCX 4 0
        NOP 6
        LSU0.STO.32 i1 i9 0
        LSU0.STO.32 i19 i9 4
        LSU0.STO.32 i5 i9 8
        BRU.JMP i30
        NOP 6
"""


def _fill(lab: Lab, blob: Blob, words: int) -> list[tuple[int, int]]:
    """For each invocation, its stack pointer and the count of words that did not keep their value."""
    layout = DESCRIPTORS[blob.descriptor_size or 0]
    high, low = divmod(inside.MARK, 1 << 16)
    text = _KERNEL.format(
        descriptor=layout.size,
        output=layout.size + layout.offset("data"),
        mark_high=high,
        mark_low=low,
        size=4 * words,
    )
    patched = blob.patch(write_kernel_elf(assemble(text, "stack.s", blob.chip)))
    return [(int(record[0]), int(record[1])) for record in inside.records(lab, patched)]


def _holds(lab: Lab, blob: Blob, words: int) -> bool:
    try:
        if 4 * words > STACK_BYTES:  # even where the pre-flight is switched off
            lab = replace(lab, backend="emulator", tools=[])
        return not any(wrong for _, wrong in _fill(lab, blob, words))
    except DeviceLost:
        raise
    except KernelFault:
        return False


def run(lab: Lab) -> Findings:
    blob = inside.carrier(lab)
    tops = [top for top, _ in _fill(lab, blob, 1)]
    good = 0
    bad = _MOST_WORDS
    for _ in lab.track(range(_MOST_WORDS.bit_length()), "Filling the stack"):
        middle = (good + bad) // 2
        if middle == good:
            continue
        if _holds(lab, blob, middle):
            good = middle
        else:
            bad = middle
    usable = 4 * good
    rows = [[f"{top:#x}", f"{top - usable:#x}", tops.count(top)] for top in sorted(set(tops))]
    answer = f"{usable:,} bytes below the stack pointer keep what is written to them. "
    answer += f"blobkit assumes {STACK_BYTES:,}."
    table = Table("Stacks", ("Pointer on entry", "Lowest address that held", "Invocations"), rows)
    return Findings(answer, [table], {"tops": tops, "usable_bytes": usable}, usable < STACK_BYTES or not tops)
