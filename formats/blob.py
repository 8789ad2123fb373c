"""A blob's bytes, and each layer of their meaning, parsed on first use."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from blobkit._base.errors import DamagedError, UnsupportedError
from blobkit.formats.chips import CHIPS
from blobkit.formats.container import elf
from blobkit.formats.container.elf import Elf
from blobkit.formats.container.metadata import Metadata, read_metadata
from blobkit.formats.container.versions import Versions, read_versions
from blobkit.formats.groups.group import Group, find_groups
from blobkit.formats.kernels.kernel import Kernel, KernelNotes, installed_kernel
from blobkit.formats.layout import Buffer
from blobkit.formats.readers.generations import reader_of
from blobkit.formats.remembering import is_worth_remembering, remembered
from blobkit.formats.tasks.schedule import Code, Schedule
from blobkit.formats.wrappers.foreign import refusal
from blobkit.formats.wrappers.openvino import EXPORT
from blobkit.formats.wrappers.parts import Part, choose_part, find_parts
from blobkit.formats.wrappers.trailer import PAYLOAD_ALIGNMENT, Trailer, read_trailer


class BlobFile:
    """One blob: the `part` of a file that `find_parts` gave, or else the file's only or main one."""

    def __init__(self, raw: Buffer, part: Part | None = None) -> None:
        self.part = part = part or choose_part(find_parts(raw))
        # `raw` is the whole file, unless the blob had to be unpacked. Offsets count from its start.
        self.raw, self.elf_offset, self.wrapper_records = part.locate(memoryview(raw))
        if elf.elf_class(part.data) != elf.CLASS_64:
            raise refusal(part.data, part.wrappers)
        self.elf = Elf(part.data)
        if next(self.elf.of_type(elf.SHT_METADATA), None) is None:
            raise refusal(part.data, ())

    @cached_property
    def export(self) -> memoryview | None:
        """The bytes of the OpenVINO export that holds the blob, if one does."""
        layers = self.part.layers
        if not layers or layers[-1][0].kind != EXPORT:
            return None
        return layers[-2][1].data if len(layers) > 1 else self.raw

    @cached_property
    def trailer(self) -> Trailer | None:
        return None if self.export is None else read_trailer(self.export)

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
        try:
            return self.versions.chip or self.metadata.arch.removeprefix("NPU")
        except UnsupportedError:
            return "unknown"

    @property
    def relocation_count(self) -> int:
        return sum(len(table.data) // elf.RELOCATION.size for table in self.elf.of_type(elf.SHT_RELA))

    @cached_property
    def schedule(self) -> Schedule:
        if self.chip not in CHIPS:
            known = ", ".join(map(str, CHIPS.values()))
            raise UnsupportedError(f"blobkit cannot read the tasks of NPU{self.chip}", f"It reads {known}.")
        return reader_of(CHIPS[self.chip]).read_schedule(self.elf, self.metadata, self.chip)

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        """Finding them takes longer than all else in reading a large blob, so they are remembered."""
        if not is_worth_remembering(self.elf):
            return find_groups(self.schedule)
        tasks = self.schedule.invocations
        numbers = {task: number for number, task in enumerate(tasks)}
        members = remembered(
            "groups",
            self.elf,
            lambda: [[numbers[t] for t in g.invocations] for g in find_groups(self.schedule)],
        )
        found = (tuple(tasks[number] for number in group) for group in members)
        return tuple(Group(k, group[0].code, group) for k, group in enumerate(found) if group[0].code)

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
        if code.entry >> 32:
            raise DamagedError(f"a kernel's entry point, {code.entry:#x}, is no SHAVE address")
        kernel, taken = installed_kernel(segment.data, code.address - segment.address, code.size, code.entry)
        if taken is None:  # Intel's own, which fits this blob
            return replace(kernel, notes=KernelNotes(chip=self.chip, descriptor_size=self.descriptor_size))
        return kernel

    def with_contents(self, contents: Mapping[int, Buffer]) -> list[Buffer]:
        """The whole file in pieces, with new contents for some sections and wrappers that fit."""
        pieces = self.elf.with_contents(contents)
        size = sum(map(len, pieces))
        tail = self.elf.raw[self.elf.end :]
        is_padding = 0 < len(tail) < PAYLOAD_ALIGNMENT and not len(self.elf.raw) % PAYLOAD_ALIGNMENT
        if is_padding and not any(tail):
            return self.part.rewrap([*pieces, bytes(-size % PAYLOAD_ALIGNMENT)])
        return self.part.rewrap([*pieces, tail])
