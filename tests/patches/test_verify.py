"""Each structural check finds the damage that it is for."""

import numpy as np
import pytest

import blobkit
from blobkit.formats.blob import BlobFile
from blobkit.formats.container import elf
from blobkit.formats.tasks.accesses import accesses
from blobkit.formats.tasks.schedule import DpuTask
from tests.data import BLOBS

RAW = BLOBS["abs_f16"].read_bytes()
BLOB = BlobFile(RAW)


def with_field(section, layout, number=0, **values):
    raw = bytearray(RAW)
    start = (
        next(s.offset for s in BLOB.elf.sections if s.name == section)
        if section
        else BLOB.elf.table_span.start
    )
    layout.update(raw, start + number * layout.size, **values)
    return bytes(raw)


def with_record(name, number=0, **values):
    site = next(site for site in BLOB.schedule.sites() if site.layout.name == name)
    return with_field(BLOB.elf.sections[site.section].name, site.layout, number, **values)


def with_header(name, **values):
    index = next(section.index for section in BLOB.elf.sections if section.name == name)
    return with_field(None, elf.ELF64.section, index, **values)


DAMAGE = {
    "overlaps": ("sections", with_header(".perf.metrics", sh_size=0x200)),
    "off its alignment": ("sections", with_header(".strtab", sh_addralign=0x4000)),
    "outside its symbol table": (
        "relocations",
        with_field(".rlt.text.ActKernelRanges", elf.RELOCATION, r_offset=999),
    ),
    "its symbol says 5,000": ("buffers", with_field(".symtab.input", elf.ELF64.symbol, 1, st_size=5000)),
    "out of bounds": ("bounds", with_record("DMA task", length=0x8A2 * 4)),
    "counts 3 producers": ("barriers", with_record("barrier", producer_count=3)),
    "deadlock": ("barriers", with_record("DMA task", start_after=9)),
    "lies outside its": ("code", with_record("ACT range", kernel_entry=0x1D100000)),
    "is out of bounds": ("code", with_record("ACT range", code_size=0x100000)),
    "not aligned to 0x400": ("code", with_field(".rlt.text.ActKernelRanges", elf.RELOCATION, r_addend=16)),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_found(message):
    check, raw = DAMAGE[message]
    findings = blobkit.open(raw).verify()
    assert any(finding.check == check and message in finding.message for finding in findings), findings


@pytest.mark.parametrize("name", BLOBS)
def test_intels_blobs_pass(name):
    assert blobkit.open(BLOBS[name]).verify() == []


@pytest.mark.parametrize(
    ("message", "complaint"),
    [
        ("counts 3 producers", "deadlock: .* waits for barrier"),
        ("out of bounds", "DMA task 0 on port 0 reads"),
    ],
)
def test_the_emulator_stops_at_it_too(message, complaint):
    with pytest.raises(blobkit.KernelFault, match=complaint):
        blobkit.open(DAMAGE[message][1]).run(np.zeros((33, 65), np.float16), backend="emulator")


def test_one_unmodelled_workload_does_not_hide_the_others():
    tasks = BlobFile(BLOBS["mlp"].read_bytes()).schedule.tasks
    task = next(task for task in tasks if isinstance(task, DpuTask))
    known, works = list(accesses(task)), task.workloads()
    task.workloads = lambda: (works[0]._replace(unsupported="a continued convolution"), *works)
    assert list(accesses(task)) == known != []
