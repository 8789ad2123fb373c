"""A blob's bytes, and each layer of their meaning, parsed on first use."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial

from blobkit._base.errors import DamagedError, UnknownFormatError, UnsupportedError
from blobkit.formats import elf
from blobkit.formats.elf import Elf
from blobkit.formats.groups import Group, find_groups
from blobkit.formats.kernel import Kernel, KernelNotes, installed_kernel
from blobkit.formats.kernel_elf import is_kernel_elf
from blobkit.formats.layout import Buffer
from blobkit.formats.metadata import Metadata, read_metadata
from blobkit.formats.npu3720.reader import read_schedule as read_3720_schedule
from blobkit.formats.npu4000.reader import read_schedule as read_4000_schedule
from blobkit.formats.schedule import Code, Schedule
from blobkit.formats.trailer import FOOTER, read_trailer
from blobkit.formats.versions import Versions, read_versions

_SCHEDULE_READERS: dict[str, Callable[[Elf, Metadata], Schedule]] = {
    "3720": read_3720_schedule,
    **{chip: partial(read_4000_schedule, chip=chip) for chip in ("4000", "5010")},
}


class BlobFile:
    def __init__(self, raw: Buffer) -> None:
        self.raw = memoryview(raw)
        self.trailer = read_trailer(self.raw)
        payload = self.raw[: self.trailer.payload_size] if self.trailer else self.raw
        if self.trailer and self.trailer.fields.encrypted:
            raise UnsupportedError(
                "this export is encrypted", "Export the model without encryption callbacks."
            )
        if is_kernel_elf(payload):
            raise UnknownFormatError("this is a SHAVE kernel, not a blob", "`blobkit disasm` reads kernels.")
        if elf.elf_class(payload) != elf.CLASS_64:
            raise _not_a_blob()
        self.elf = Elf(payload)
        self.elf_offset = 0  # in `raw`
        self.footer_offset = len(self.raw) - FOOTER.size
        if next(self.elf.of_type(elf.SHT_METADATA), None) is None:
            raise _not_a_blob()

    @cached_property
    def metadata(self) -> Metadata:
        return read_metadata(next(self.elf.of_type(elf.SHT_METADATA)).data)

    @cached_property
    def versions(self) -> Versions:
        versions = read_versions(self.elf)
        return replace(
            versions, compiler=versions.compiler or (self.trailer.compiler if self.trailer else None)
        )

    @property
    def chip(self) -> str:
        return self.versions.chip or self.metadata.arch.removeprefix("NPU")

    @property
    def relocation_count(self) -> int:
        return sum(len(table.data) // elf.RELOCATION.size for table in self.elf.of_type(elf.SHT_RELA))

    @cached_property
    def schedule(self) -> Schedule:
        if self.chip not in _SCHEDULE_READERS:
            known = ", ".join(f"NPU{chip}" for chip in _SCHEDULE_READERS)
            raise UnsupportedError(f"blobkit cannot read the tasks of NPU{self.chip}", f"It reads {known}.")
        return _SCHEDULE_READERS[self.chip](self.elf, self.metadata)

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        return find_groups(self.schedule)

    @property
    def descriptor_size(self) -> int | None:
        """None if no kernel in the blob has a descriptor."""
        return next(
            filter(None, (task.parameters.descriptor_size for task in self.schedule.invocations)), None
        )

    def kernel(self, code: Code) -> Kernel:
        """The kernel that a range points at."""
        segment = self.schedule.segment_at(range(code.address, code.address + code.size))
        if segment is None or segment.data is None:
            raise DamagedError(f"a kernel's code ({code.size:,} bytes) lies outside the blob's sections")
        kernel, taken = installed_kernel(segment.data, code.address - segment.address, code.size, code.entry)
        if taken is None:  # Intel's own, which fits this blob
            return replace(kernel, notes=KernelNotes(chip=self.chip, descriptor_size=self.descriptor_size))
        return kernel

    def with_contents(self, contents: Mapping[int, Buffer]) -> list[Buffer]:
        """The whole file in pieces, with new contents for some sections and a trailer that fits."""
        if self.trailer and self.trailer.fields.init_sizes:
            raise UnsupportedError("this is a weightless export", "Export the model with its weights.")
        pieces = self.elf.with_contents(contents)
        if self.trailer:
            return [*pieces, self.trailer.after(sum(map(len, pieces)))]
        return pieces


def _not_a_blob() -> UnknownFormatError:
    return UnknownFormatError(
        "this is not a compiled NPU blob",
        "Give a file from OpenVINO's `export_model` for the NPU, or make one with `blobkit compile`.",
    )
