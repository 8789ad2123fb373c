"""What the tests of the later chips share."""

from blobkit.formats.blob import BlobFile
from blobkit.formats.container.loader import Image
from blobkit.formats.kernels.kernel import TEXT_BASE, Kernel, KernelNotes
from blobkit.formats.kernels.kernel_elf import write_kernel_elf
from blobkit.formats.readers.npu4000.records import ACT_RANGE
from blobkit.formats.tasks.schedule import DpuTask


def parsed(blob):
    return BlobFile(blob.to_bytes())


def marker_kernel(chip=None, entry=0, fill=0xA5, **notes):
    """Bytes that are easy to recognise. Patching does not look at instructions."""
    return Kernel(
        bytes([fill]) * 0x240, TEXT_BASE + entry, KernelNotes(chip=chip, descriptor_size=0x28, **notes)
    )


def marker_elf(*arguments, **options):
    return write_kernel_elf(marker_kernel(*arguments, **options))


def changed(blob, site, **fields):
    """The file with new values in one record."""
    raw = bytearray(blob.raw)
    site.layout.update(raw, blob.elf_offset + blob.elf.sections[site.section].offset + site.offset, **fields)
    return bytes(raw)


def with_tables_as_output(blob):
    """The file with DPU tasks that the emulator refuses."""
    for task in blob.schedule.tasks:
        if isinstance(task, DpuTask):
            blob = BlobFile(changed(blob, task.site, write_pt=1))
    return bytes(blob.raw)


def loaded_bytes(blob):
    """Without the schedule reader: each loaded section but for code and ranges, and each range's code."""
    image = Image(blob.elf)
    state, code = {}, []
    for segment in image.segments:
        if segment.name.startswith("task.shave.range"):
            for row in ACT_RANGE.rows(segment.data):
                text = image.find(row.text_window_base)
                start = row.text_window_base - text.address if text else 0
                code.append(
                    (row.type, row.kernel_entry, text and bytes(text.data[start : start + row.code_size]))
                )
        elif segment.name != "shave.text":
            state[segment.name] = segment.address, segment.size, segment.data and bytes(segment.data)
    return state, code
