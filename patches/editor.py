"""Changing the kernels and parameter blocks of a blob, and nothing else."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from blobkit._base.errors import DamagedError, UnsupportedError
from blobkit.formats.blob import BlobFile
from blobkit.formats.container import elf
from blobkit.formats.container.segments import Segment
from blobkit.formats.groups.group import is_installed
from blobkit.formats.kernels.descriptor import DESCRIPTORS
from blobkit.formats.kernels.kernel import TEXT_ALIGNMENT, Kernel, installed_form
from blobkit.formats.kernels.parameters import BLOCK_ALIGNMENT, Operand, build_parameter_block
from blobkit.formats.layout import Buffer, Row, align
from blobkit.formats.tasks.schedule import ActTask, Code, Site

Place = tuple[int, int]  # a section, and an offset in it


def _wrapped_to_i64(number: int) -> int:
    half_range = 1 << 63
    return (number + half_range) % (2 * half_range) - half_range


class Editor:
    def __init__(self, blob: BlobFile) -> None:
        self.blob = blob
        self.schedule = blob.schedule
        self.contents: dict[int, bytearray] = {}
        self._relocations: dict[int, dict[int, Place]] = {}
        self._installs: list[tuple[Kernel, Sequence[ActTask]]] = []
        self._reshaped: set[ActTask] = set()

    def install(self, tasks: Sequence[ActTask], kernel: Kernel) -> None:
        """Give these invocations a copy of `kernel` that no other shares."""
        chosen = set(tasks)
        ranges = {task.range_site for task in tasks}
        for other in self.schedule.invocations:
            if other not in chosen and other.range_site in ranges:
                raise UnsupportedError(
                    f"{other} shares a range with the group, so it would change too",
                    "Compile the blob again.",
                )
        self._installs.append((kernel, tasks))

    def set_parameters(
        self, task: ActTask, inputs: Sequence[Operand], outputs: Sequence[Operand], attributes: bytes
    ) -> None:
        """Give an invocation a new block. Each operand must lie within one of its present ones."""
        old = task.parameters
        self._reshaped.add(task)
        segment, section = self._stored(old.span)
        assert old.descriptor_size
        layout = DESCRIPTORS[old.descriptor_size]
        unplaced = [[replace(operand, address=0) for operand in side] for side in (inputs, outputs)]
        block = build_parameter_block(unplaced[0], unplaced[1], attributes, layout.size)
        content = self._content(section)
        start = align(len(content), BLOCK_ALIGNMENT)
        old_start = old.span.start - segment.address
        content += bytes(start - len(content)) + block.data

        present = (*old.inputs, *old.outputs)
        for operand, field in zip((*inputs, *outputs), block.data_fields, strict=True):
            index = next(k for k, p in enumerate(present) if operand.address in p.span)
            model = (section, old_start + index * layout.size + layout.offset("data"))
            if self._is_relocated(model):
                self._relocate_like(model, start + field, operand.address - present[index].address)
            else:  # from NPU4000 on, CMX addresses are final in the file
                layout.update(content, start + field - layout.offset("data"), data=operand.address)
        model = (section, old_start + layout.offset("dims"))
        first_array = old_start + len(present) * layout.size + len(old.attributes)
        for field, target in block.pointers.items():
            self._relocate_like(model, start + field, start + target - first_array)
        self._move_pointer(task.site, "kernel_args", start - old_start)

    def finish(self) -> list[Buffer]:
        """The new file, in pieces."""
        if self._installs:
            self._lay_out_text()
        return self.blob.with_contents(self.contents)

    def _lay_out_text(self) -> None:
        """Intel's code stays where it is. blobkit's kernels follow it, without those no longer used."""
        installs = [(kernel, [*tasks]) for kernel, tasks in self._installs]
        self._carry_preloads(installs)
        replaced = {task for _, tasks in installs for task in tasks}
        users = {task: code for task in self.schedule.invocations if (code := task.code or task.preloads)}
        earlier: dict[Code, list[ActTask]] = {
            code: [] for code in set(users.values()) if is_installed(self.schedule, code)
        }
        for task, code in users.items():
            if code in earlier and task not in replaced:
                earlier[code].append(task)
        codes = set(users.values())
        segment, section = self._stored(range(min(codes).address, max(c.address + c.size for c in codes)))
        keep = max(
            min((code.address - segment.address for code in earlier), default=segment.size),
            *(code.address + code.size - segment.address for code in codes if code not in earlier),
            0,
        )
        kept = [(self.blob.kernel(code), tasks) for code, tasks in earlier.items() if tasks]
        text = self._content(section)
        del text[keep:]
        for kernel, tasks in sorted([*kept, *installs], key=lambda entry: min(t.index for t in entry[1])):
            start = align(len(text), TEXT_ALIGNMENT)
            text += bytes(start - len(text)) + installed_form(kernel)
            for site, code in {task.range_site: users[task] for task in tasks if task in users}.items():
                self._move_pointer(site, "text_window_base", start - (code.address - segment.address))
                fields = {"kernel_entry": kernel.entry, "code_size": len(kernel.text)}
                site.layout.update(self._content(site.section), site.offset, **fields)

    def _carry_preloads(self, installs: list[tuple[Kernel, list[ActTask]]]) -> None:
        """When no invocation runs a kernel any more, its prefetches and warm-ups go to its successor."""
        successors = {task: install for install in installs for task in install[1]}
        for preload in (task for task in self.schedule.invocations if task.preloads):
            users = [task for task in self.schedule.invocations if task.code == preload.preloads]
            if users and all(task in successors for task in users):
                kernel, tasks = successors[users[0]]
                # A warm-up really calls the code, on a block that holds no scalars and no index map.
                extension = kernel.notes.extension
                plain = not (extension and (extension.scalars or extension.indexed))
                if preload.kind != "warm-up" or (plain and users[0] not in self._reshaped):
                    tasks.append(preload)

    def _stored(self, span: range) -> tuple[Segment, int]:
        segment = self.schedule.segment_at(span)
        if segment is None or segment.section is None or segment.data is None:
            raise DamagedError("its kernels or their parameters do not lie in one section")
        return segment, segment.section

    def _content(self, section: int) -> bytearray:
        if section not in self.contents:
            self.contents[section] = bytearray(self.blob.elf.sections[section].data)
        return self.contents[section]

    def _is_relocated(self, place: Place) -> bool:
        section, offset = place
        if section not in self._relocations:
            self._relocations[section] = {
                target: (table.index, number * elf.RELOCATION.size)
                for table in self.blob.elf.of_type(elf.SHT_RELA)
                if table.info == section
                for number, (target, *_) in enumerate(elf.RELOCATION.tuples(table.data))
            }
        return offset in self._relocations[section]

    def _find_relocation(self, place: Place) -> Place:
        """The entry that has the last word on the pointer at `place`."""
        section, offset = place
        if not self._is_relocated(place):
            raise DamagedError(
                f"the pointer at {offset:#x} in {self.blob.elf.sections[section]} is not relocated"
            )
        return self._relocations[section][offset]

    def _relocation(self, place: Place) -> Row:
        table, offset = self._find_relocation(place)
        return elf.RELOCATION.at(self.blob.elf.sections[table].data, offset)

    def _move_pointer(self, site: Site, field: str, distance: int) -> None:
        place = (site.section, site.offset + site.layout.offset(field))
        table, offset = self._find_relocation(place)
        addend = _wrapped_to_i64(self._relocation(place).r_addend + distance)
        elf.RELOCATION.update(self._content(table), offset, r_addend=addend)

    def _relocate_like(self, model: Place, offset: int, distance: int) -> None:
        """Add a relocation at `offset` that gives what the one at `model` gives, plus `distance`."""
        table, _ = self._find_relocation(model)
        entry = self._relocation(model)
        self._content(table).extend(
            elf.RELOCATION.make(
                r_offset=offset, r_type=entry.r_type, r_sym=entry.r_sym, r_addend=entry.r_addend + distance
            )
        )
