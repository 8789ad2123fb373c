"""Structural checks that Intel's loader omits. A blob that fails one can corrupt memory or hang a device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from blobkit._base.errors import DamagedError, KernelFault
from blobkit.formats.blob import BlobFile
from blobkit.formats.chips import chip_named
from blobkit.formats.container import elf
from blobkit.formats.dtypes import dtype_bits
from blobkit.formats.groups.group import is_installed
from blobkit.formats.kernels.kernel import STACK_BYTES, TEXT_ALIGNMENT, TEXT_BASE, Kernel
from blobkit.formats.kernels.names import known_kernel
from blobkit.formats.kernels.parameters import BLOCK_ALIGNMENT
from blobkit.formats.tasks.accesses import accesses
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.rings import ring_deadlock
from blobkit.formats.tasks.schedule import ActTask, Schedule, Task

MAX_FINDINGS_OF_A_CHECK = 20


@dataclass(frozen=True)
class Finding:
    check: str
    message: str


def verify(blob: BlobFile) -> list[Finding]:
    """Everything that is wrong with the blob; empty if nothing is."""
    findings = _run("sections", _sections, blob) + _run("relocations", _loads, blob)
    if any(finding.check == "relocations" for finding in findings):
        return findings  # the other checks read the loaded schedule
    return findings + [
        finding for name, check in _SCHEDULE_CHECKS.items() for finding in _run(name, check, blob)
    ]


def _run(name: str, check: Callable[[BlobFile], Iterator[str]], blob: BlobFile) -> list[Finding]:
    messages: list[str] = []
    try:
        for message in check(blob):
            if len(messages) == MAX_FINDINGS_OF_A_CHECK:
                messages.append("and more of the same kind")
                break
            messages.append(message)
    except (DamagedError, KernelFault) as error:
        messages.append(error.cause)
    return [Finding(name, message) for message in messages]


def _sections(blob: BlobFile) -> Iterator[str]:
    file = blob.elf
    stored = [section for section in file.sections if len(section.data)]
    for section in stored:
        if section.alignment.bit_count() > 1:
            yield f"{section} has alignment {section.alignment}, which is not a power of two"
        elif section.alignment and section.offset % section.alignment:
            yield f"{section} starts at {section.offset:#x}, off its alignment of {section.alignment}"
        record = {elf.SHT_RELA: elf.RELOCATION, elf.SHT_SYMTAB: file.layouts.symbol}.get(section.type)
        if record and (section.entry_size != record.size or section.size % record.size):
            yield f"{section} is not a whole number of {record.name} records"
    extents = [
        (0, file.layouts.header.size, "the ELF header"),
        (file.table_span.start, file.table_span.stop, "the section table"),
        *((section.offset, section.offset + section.size, str(section)) for section in stored),
    ]
    for (_, end, first), (start, _, second) in pairwise(sorted(extents)):
        if start < end:
            yield f"{first} overlaps {second} at {start:#x}"


def _loads(blob: BlobFile) -> Iterator[str]:
    if not blob.schedule.tasks:
        yield "it has no tasks"


def _buffers(blob: BlobFile) -> Iterator[str]:
    metadata = blob.metadata
    schedule = blob.schedule
    for kind, ports, buffers in (
        ("input", metadata.inputs, schedule.inputs),
        ("output", metadata.outputs, schedule.outputs),
    ):
        if len(ports) != len(buffers):
            yield f"the metadata lists {len(ports)} {kind}s, and the symbols {len(buffers)}"
        for port, buffer in zip(ports, buffers, strict=False):
            if port.nbytes != buffer.size:
                yield f"{kind} {port.name} has {port.nbytes:,} bytes, and its symbol says {buffer.size:,}"


def _bounds(blob: BlobFile) -> Iterator[str]:
    schedule = blob.schedule
    for task in schedule.tasks:
        for verb, span in accesses(task):
            segment = schedule.segment_at(span)
            access = f"{task} {verb} {span.stop - span.start:,} bytes at"
            if segment is None:
                yield f"{access} {schedule.describe(span.start)}, out of bounds"
            elif verb == "writes" and (segment.data is not None or segment in schedule.inputs):
                yield f"{access} {schedule.describe(span.start)}, which it must not change"


def _barriers(blob: BlobFile) -> Iterator[str]:
    schedule = blob.schedule
    producers: Counter[int] = Counter()
    consumers: Counter[int] = Counter()
    for task in schedule.tasks:
        producers.update(dict.fromkeys(task.posts, task.weight))
        consumers.update(dict.fromkeys(task.waits, task.weight))
    consistent = True
    for index, barrier in enumerate(schedule.barriers):
        for role, declared, found in (
            ("producers", barrier.producers, producers[index]),
            ("consumers", barrier.consumers, consumers[index]),
        ):
            if declared != found:
                consistent = False
                yield f"barrier {index} counts {declared} {role}, and the tasks supply {found}"
        successor = barrier.successor
        if successor is not None and schedule.barriers[successor].physical_id != barrier.physical_id:
            yield f"barrier {index} passes its physical id to barrier {successor}, which has another"
    if consistent and not schedule.faults:
        execution_order(schedule)
        yield from _rings(blob)


def _rings(blob: BlobFile) -> Iterator[str]:
    def clean_after(task: Task) -> int:
        section, offset, layout = task.site
        return int(layout.at(blob.elf.sections[section].data, offset).clean_after)

    halves = chip_named(blob.chip).ring_halves
    if halves and (deadlock := ring_deadlock(blob.schedule, halves, clean_after)):
        yield deadlock


def _dispatch(blob: BlobFile) -> Iterator[str]:
    yield from blob.schedule.faults


def _code(blob: BlobFile) -> Iterator[str]:
    schedule = blob.schedule
    users = {code: task for task in reversed(schedule.invocations) if (code := task.code or task.preloads)}
    for code, task in users.items():
        segment = schedule.segment_at(range(code.address, code.address + code.size))
        where = schedule.describe(code.address)
        if segment is None or segment.data is None:
            yield f"the code of {task} ({code.size:,} bytes at {where}) is out of bounds"
            continue
        if code.address % TEXT_ALIGNMENT:
            yield f"the code of {task} at {where} is not aligned to {TEXT_ALIGNMENT:#x}"
        if not TEXT_BASE <= code.entry < TEXT_BASE + code.size:
            yield f"the entry point of {task}, {code.entry:#x}, lies outside its {code.size:,} bytes of code"
        notes = blob.kernel(code).notes
        if notes.descriptor_size and task.parameters.descriptor_size not in (None, notes.descriptor_size):
            yield f"the kernel of {task} was built for descriptors of {notes.descriptor_size:#x} bytes"
        if (notes.stack_bytes or 0) > STACK_BYTES:
            yield f"the kernel of {task} needs {notes.stack_bytes:,} bytes of stack, over {STACK_BYTES:,}"
        if is_installed(schedule, code) and (offset := _jump_table(blob.kernel(code), blob.chip)):
            yield (
                f"the kernel of {task} has a jump table at {offset:#x}, and a device has refused a custom "
                "kernel with one: write the `switch` as `if`s, or build it with the open toolchain"
            )


def _jump_table(kernel: Kernel, chip: str) -> int | None:
    from blobkit.formats.shave.isa import instruction_set
    from blobkit.formats.shave.jump_tables import find_jump_table

    # Intel's kernels run with tables among their code.
    if kernel.notes.from_listing or known_kernel(kernel.text):
        return None
    return find_jump_table(kernel, instruction_set(chip))


def _operands(blob: BlobFile) -> Iterator[str]:
    for task in blob.schedule.invocations:
        if task.code and task.parameters.span.start % BLOCK_ALIGNMENT:
            yield f"the parameter block of {task} is not aligned to {BLOCK_ALIGNMENT}"
        yield from _operand_faults(blob.schedule, task)


def _operand_faults(schedule: Schedule, task: ActTask) -> Iterator[str]:
    for operand in (*task.inputs, *task.outputs):
        if operand.address % max(dtype_bits(operand.dtype) // 8, 1):
            yield f"{task} has {operand.dtype} data at the unaligned {schedule.describe(operand.address)}"
    for output in task.outputs:
        for operand in task.inputs:
            overlaps = operand.address < output.span.stop and output.address < operand.span.stop
            if overlaps and operand.span != output.span and operand.is_dense and output.is_dense:
                yield f"an output of {task} partly overlaps an input at {schedule.describe(output.address)}"


_SCHEDULE_CHECKS = {
    "buffers": _buffers,
    "bounds": _bounds,
    "barriers": _barriers,
    "dispatch": _dispatch,
    "code": _code,
    "operands": _operands,
}
CHECKS = ("sections", "relocations", *_SCHEDULE_CHECKS)
