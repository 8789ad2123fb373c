"""Writing a plan as an NPU3720 blob.

What does not depend on the graph comes from a template, a blob of Intel's compiler: the ACT runtime, the
version notes, each section's flags, and the constant fields of each record.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from blobkit.formats.blob import BlobFile
from blobkit.formats.container import elf
from blobkit.formats.container.metadata import Port, write_metadata
from blobkit.formats.container.relocation import R_32, R_32_RTM, R_64, R_64_LSHIFT
from blobkit.formats.container.versions import parse_compatibility
from blobkit.formats.kernels.descriptor import DEFAULT_DESCRIPTOR_SIZE
from blobkit.formats.kernels.kernel import TEXT_ALIGNMENT, installed_form
from blobkit.formats.kernels.parameters import BLOCK_ALIGNMENT, build_parameter_block
from blobkit.formats.layout import align
from blobkit.formats.readers.npu3720 import memory_map
from blobkit.formats.readers.npu3720.memory_map import RuntimeSymbol
from blobkit.formats.readers.npu3720.records import (
    ACT_INVOCATION,
    ACT_RANGE,
    BARRIER,
    DMA,
    MAPPED_INFERENCE,
    barrier_group,
)
from blobkit.formats.readers.tables import NO_SUCCESSOR
from blobkit.patches.builtin.container import Container
from blobkit.patches.builtin.jobs import Job
from blobkit.patches.builtin.planner import Copy, Launch, Place, Plan

COMPILER_NAME = "builtin"
_PHYSICAL_BARRIERS = memory_map.BARRIERS_PER_TILE
_COPIED_TYPES = (elf.SHT_PERF_METRICS, elf.SHT_NOTE, elf.SHT_PLATFORM_INFO)
_DDR_SECTIONS = {
    "constant": elf.Section(
        0,
        ".data.ConstIO",
        elf.SHT_PROGBITS,
        flags=memory_map.SHF_DMA | elf.SHF_ALLOC,
        alignment=64,
        entry_size=1,
    ),
    "scratch": elf.Section(
        0,
        ".data.BuffersIO",
        elf.SHT_NOBITS,
        flags=memory_map.SHF_DMA | elf.SHF_ALLOC | elf.SHF_WRITE,
        alignment=64,
    ),
}


def link(template: BlobFile, name: str, inputs: Sequence[Port], outputs: Sequence[Port], plan: Plan) -> bytes:
    """`template` must have a kernel, and a DMA list on each tile."""
    linker = _Linker(template, plan)
    metadata = replace(template.metadata, name=name, inputs=tuple(inputs), outputs=tuple(outputs))
    linker.out.add(next(template.elf.of_type(elf.SHT_METADATA)), write_metadata(metadata))
    return linker.out.write(linker.write_sections(), inputs, outputs)


def _mask_of(barrier: int) -> int:
    physical_id = barrier % _PHYSICAL_BARRIERS
    return 1 << physical_id


class _Linker:
    def __init__(self, template: BlobFile, plan: Plan) -> None:
        self.template = template
        self.plan = plan
        self.like = {section.name: section for section in template.elf.sections}
        self.out = Container()
        self.ddr: dict[str, int] = {}
        self.tasks = [(number, task) for number, stage in enumerate(plan.stages) for task in stage]

    def write_sections(self) -> int:
        """The index of the entry section."""
        if self.plan.constants:
            self.ddr["constant"] = self.out.add(_DDR_SECTIONS["constant"], self.plan.constants)
        if self.plan.scratch_bytes:
            self.ddr["scratch"] = self.out.add(
                replace(_DDR_SECTIONS["scratch"], size=self.plan.scratch_bytes)
            )
        runtime = self.out.add(self.like[".text.actKernelRtConfigSec"])
        lists = {f"dma_{port}": self._dma_list(port) for port in range(memory_map.TILES)}
        lists["barriers"] = self._barriers()
        lists["ranges"], lists["invocations"] = self._act_lists()

        inference = bytearray(self.like[".text.MappedInference"].data)
        entry = self.out.add(self.like[".text.MappedInference"], inference)
        self.out.point_to_section(entry, MAPPED_INFERENCE.offset("act_rt_window_base"), R_32, runtime)
        for field, (section, count) in lists.items():
            MAPPED_INFERENCE.update(inference, 0, **{f"{field}.count": count})
            if count:
                self.out.point_to_section(entry, MAPPED_INFERENCE.offset(f"{field}.address"), R_64, section)

        for copied in (section for section in self.template.elf.sections if section.type in _COPIED_TYPES):
            self.out.add(copied)
        fields = parse_compatibility(self.template.versions.compatibility) | {"compiler": COMPILER_NAME}
        text = ";".join(f"{key}={value}" for key, value in fields.items())
        self.out.add(next(self.template.elf.of_type(elf.SHT_COMPATIBILITY)), text.encode() + b"\0")
        return entry

    @staticmethod
    def _barrier_fields(stage: int) -> dict[str, int]:
        """Stage n posts barrier n, and waits for barrier n - 1."""
        wait_mask = _mask_of(stage - 1) if stage else 0
        post_mask = _mask_of(stage)
        return {
            "wait_mask": wait_mask,
            "post_mask": post_mask,
            "start_after": stage + 1,
            "clean_after": stage,
        }

    def _barriers(self) -> tuple[int, int]:
        counts = [*map(len, self.plan.stages), 0]
        count = len(self.plan.stages)
        records = (
            BARRIER.make(
                next_same_id=number + _PHYSICAL_BARRIERS
                if number + _PHYSICAL_BARRIERS < count
                else NO_SUCCESSOR,
                producer_count=counts[number],
                consumer_count=counts[number + 1],
                real_id=number % _PHYSICAL_BARRIERS,
            )
            for number in range(count)
        )
        return self.out.add(self.like[".text.BarrierConfigs"], b"".join(records)), count

    def _dma_list(self, port: int) -> tuple[int, int]:
        copies = [(stage, task) for stage, task in self.tasks if isinstance(task, Copy) and task.port == port]
        if not copies:
            return 0, 0
        like = self.like[f".text.dmaTasks{port}"]
        records = bytearray(bytes(like.data[: DMA.size]) * len(copies))
        section = self.out.add(like, records)
        for number, (stage, copy) in enumerate(copies):
            at = number * DMA.size
            is_last = number == len(copies) - 1
            fields: dict[str, Any] = {"link_address": 0 if is_last else number + 1, "length": copy.size}
            for name, side in (("src", copy.source), ("dst", copy.destination)):
                width = copy.size // side.runs
                fields |= {f"{name}_width": width, f"{name}_stride": side.stride or width}
                self._address(section, at + DMA.offset(name), R_64, side.place)
            DMA.update(records, at, **fields, **self._barrier_fields(stage))
            if not is_last:
                ring = RuntimeSymbol.DMA_RING_0 + port
                self.out.relocate(section, at + DMA.offset("link"), R_32_RTM, "runtime", ring, DMA.size)
            for mask in ("post_mask", "wait_mask"):
                self.out.relocate(
                    section, at + DMA.offset(mask), R_64_LSHIFT, "runtime", RuntimeSymbol.FIRST_BARRIER
                )
        return section, len(copies)

    def _address(self, section: int, offset: int, kind: int, place: Place) -> None:
        if place.space == "cmx":
            self.out.relocate(section, offset, kind, "runtime", RuntimeSymbol.WORKSPACE, place.offset)
        elif place.space in self.ddr:
            self.out.point_to_section(section, offset, kind, self.ddr[place.space], place.offset)
        else:
            self.out.relocate(section, offset, kind, place.space, place.number + 1, place.offset)

    def _act_lists(self) -> tuple[tuple[int, int], tuple[int, int]]:
        launches = [(stage, task) for stage, task in self.tasks if isinstance(task, Launch)]
        names = ("KernelText", "KernelData", "KernelParams", "ActKernelRanges", "ActKernelInvocations")
        contents = [bytearray() for _ in names]
        text, _, blocks, ranges, invocations = contents
        text_at, data_at, blocks_at, ranges_at, invocations_at = (
            self.out.add(self.like[f".text.{name}"], content)
            for name, content in zip(names, contents, strict=True)
        )
        starts: dict[Job, int] = {}
        for number, (stage, launch) in enumerate(launches):
            kernel = launch.job.kernel
            if launch.job not in starts:
                starts[launch.job] = align(len(text), TEXT_ALIGNMENT)
                text += bytes(starts[launch.job] - len(text)) + installed_form(kernel)
            code_pointer = len(ranges) + ACT_RANGE.offset("text_window_base")
            self.out.point_to_section(ranges_at, code_pointer, R_32, text_at, starts[launch.job])
            ranges += ACT_RANGE.make(
                kernel_entry=kernel.entry, code_size=len(kernel.text), kernel_invo_count=1
            )

            at = len(invocations)
            barriers = self._barrier_fields(stage)
            block = self._parameter_block(blocks_at, blocks, launch)
            ring = RuntimeSymbol.RANGE_RING
            self.out.relocate(
                invocations_at, at + ACT_INVOCATION.offset("range"), R_32_RTM, "runtime", ring, ACT_RANGE.size
            )
            self.out.point_to_section(
                invocations_at, at + ACT_INVOCATION.offset("data_window_base"), R_32, data_at
            )
            self.out.point_to_section(
                invocations_at, at + ACT_INVOCATION.offset("kernel_args"), R_32, blocks_at, block
            )
            numbers = {"range": number, "invo_index": number, "kernel_range_index": number}
            invocations += ACT_INVOCATION.make(
                invo_tile=launch.tile, **numbers, **barriers, **barrier_group(barriers["wait_mask"])
            )
        return (ranges_at, len(launches)), (invocations_at, len(launches))

    def _parameter_block(self, section: int, blocks: bytearray, launch: Launch) -> int:
        start = align(len(blocks), BLOCK_ALIGNMENT)
        block = build_parameter_block(
            launch.inputs, launch.outputs, launch.attributes, DEFAULT_DESCRIPTOR_SIZE
        )
        blocks += bytes(start - len(blocks)) + block.data
        for field, target in block.pointers.items():
            self.out.point_to_section(section, start + field, R_32, section, start + target)
        for field, operand in zip(block.data_fields, (*launch.inputs, *launch.outputs), strict=True):
            self._address(section, start + field, R_32, Place("cmx", operand.address))
        return start
