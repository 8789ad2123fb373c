"""Every set bit of a DMA, ACT or barrier record is modelled, without effect, or a refusal."""

import pytest

import blobkit
from blobkit.formats.blob import BlobFile
from blobkit.formats.container.loader import Image
from blobkit.formats.readers.npu3720 import accounts as first
from blobkit.formats.readers.npu3720.memory_map import runtime_symbols
from blobkit.formats.readers.npu4000 import accounts as later
from blobkit.formats.tasks.schedule import DpuTask
from blobkit.running.arrays import random_inputs
from tests import data
from tests.data import later_chips
from tests.formats.readers.support import changed

_ON_BOTH = ("RANGE_ACCOUNT", "INVOCATION_ACCOUNT", "BARRIER_ACCOUNT")
ACCOUNTS = {
    "3720": [first.DMA_ACCOUNTS[first.DMA], *(getattr(first, name) for name in _ON_BOTH)],
    "4000": [later.DMA_ACCOUNT, later.WORK_ITEM_ACCOUNT, *(getattr(later, name) for name in _ON_BOTH)],
}
SAMPLES = {"3720": data.BLOBS["mlp"], "4000": later_chips.FP32_BLOBS["4000"]}
CASES = [
    pytest.param(chip, one, id=f"{chip} {one.layout.name}") for chip in ACCOUNTS for one in ACCOUNTS[chip]
]


def refusals(schedule):
    found = (task.unsupported for task in schedule.tasks if not isinstance(task, DpuTask))
    return {*found, schedule.unsupported} - {None}


def outputs_of(raw):
    blob = blobkit.open(raw)
    inputs = random_inputs(blob.inputs, 0, (-1, 1))
    return blob.run(inputs, backend="emulator")


def with_a_bit_flipped(blob, site, field):
    raw = bytearray(blob.raw)
    byte, bit = divmod(8 * field.offset + field.shift, 8)
    raw[blob.elf_offset + blob.elf.sections[site.section].offset + site.offset + byte] ^= 1 << bit
    return bytes(raw)


def loaded(blob, site):
    return bytes(Image(blob.elf, runtime_symbols(2)).sections[site.section].data)


def test_nothing_in_the_corpus_is_refused(corpus):
    paths = [*corpus.glob("2026.*/*/*.blob"), *corpus.glob("rare/*.blob")]
    assert len(paths) > 200
    found = {path.name: refusals(BlobFile(path.read_bytes()).schedule) for path in paths}
    assert {name: texts for name, texts in found.items() if texts} == {}


@pytest.mark.parametrize(("chip", "account"), CASES)
def test_a_bit_that_is_not_accounted_for_stops_the_emulator(chip, account):
    blob = BlobFile(SAMPLES[chip].read_bytes())
    site = next(site for site in blob.schedule.sites() if site.layout is account.layout)
    known = {*account.modelled, *account.inert, *account.limited}
    others = [field for field in account.layout.fields if field.name not in known]
    assert others
    for field in others:
        raw = with_a_bit_flipped(blob, site, field)
        if loaded(BlobFile(raw), site) == loaded(blob, site):
            continue  # a relocation overwrites it
        with pytest.raises(blobkit.NotModelled, match=f"{field.name} = 0x.* in its {account.layout.name}"):
            outputs_of(raw)


def test_a_write_to_an_unknown_register_is_refused():
    blob = BlobFile(later_chips.FP32_BLOBS["5010"].read_bytes())
    task = next(task for task in blob.schedule.tasks if getattr(task, "kind", "") == "register")
    with pytest.raises(blobkit.NotModelled, match="register at 0x2f020000"):
        outputs_of(changed(blob, task.site, dst=0x2F020000))
