"""Every set bit of a DPU record is modelled, without effect on values, or a refusal."""

from importlib import import_module

import pytest

from blobkit.formats.blob import BlobFile
from blobkit.formats.tasks.schedule import DpuTask
from tests.data.later_chips.make_blobs import BLOBS
from tests.device.make_blobs import QUANTISED
from tests.oracle.dpu.models import workloads

# They order the tasks, and the schedule's reader takes them.
SCHEDULING = """
    wait_mask post_mask start_after variant_count invariant_index cluster
    next_sram_job_valid next_sram_job_addr
"""
SAMPLES = {"npu3720": [QUANTISED], "npu4000": list(BLOBS.values())}
EACH_GENERATION = pytest.mark.parametrize("generation", SAMPLES)


class Records:
    """Pairs of an invariant and a variant from real blobs, each as two numbers."""

    def __init__(self, generation):
        package = f"blobkit.formats.readers.{generation}"
        accounts = import_module(f"{package}.dpu_accounts")
        self.accounts = accounts.INVARIANT_ACCOUNT, accounts.VARIANT_ACCOUNT
        self.read_work = import_module(f"{package}.dpu_reader").read_work
        kinds = {}
        for path in SAMPLES[generation]:
            for task in BlobFile(path.read_bytes()).schedule.tasks:
                if isinstance(task, DpuTask):
                    invariant, variants = task.workloads._decode.args
                    rows = zip(self.accounts, (invariant, variants[0]), strict=True)
                    pair = [int.from_bytes(account.layout.raw(row), "little") for account, row in rows]
                    kinds.setdefault((path, task.operation, invariant.amode, invariant.odu_dtype), pair)
        self.pairs = list(kinds.values())

    def read(self, pair):
        layouts = (account.layout for account in self.accounts)
        rows = [layout.at(n.to_bytes(layout.size, "little")) for layout, n in zip(layouts, pair, strict=True)]
        return self.read_work(*rows)

    def fields(self):
        """Each field with its record's place in a pair, its account, and the positions of its bits."""
        for side, account in enumerate(self.accounts):
            for field in account.layout.fields:
                first = 8 * field.offset + field.shift
                yield side, account, field.name, range(first, first + (field.width or 8 * field.size))


def flipped(pair, side, bit):
    return [n ^ 1 << bit if index == side else n for index, n in enumerate(pair)]


def test_no_blob_of_the_corpus_has_a_bit_that_is_not_accounted_for(corpus):
    paths = [path for folder in ("2026.*", "rare") for path in corpus.glob(f"{folder}/**/*.blob")]
    blobs = [BlobFile(path.read_bytes()) for path in paths]
    assert {blob.chip for blob in blobs if workloads(blob)} >= {"3720", "4000", "5010"}
    assert {work.unsupported for blob in blobs for work in workloads(blob)} == {None}


@EACH_GENERATION
def test_an_inert_bit_changes_nothing_and_an_unknown_one_is_refused_by_name(generation):
    records = Records(generation)
    pair = records.pairs[-1]
    usual = records.read(pair)
    assert usual.unsupported is None
    for side, account, name, bits in records.fields():
        works = (records.read(flipped(pair, side, bit)) for bit in bits)
        if name in account.inert:
            assert all(work == usual for work in works), name
        elif name not in account.modelled and name not in account.limited:
            assert all(f"{name} = " in work.unsupported for work in works), name


@EACH_GENERATION
def test_each_field_that_is_called_modelled_changes_some_workload(generation):
    """A field may count only once another turns it on."""
    records = Records(generation)
    modelled = [
        entry for entry in records.fields() if entry[2] in entry[1].modelled - set(SCHEDULING.split())
    ]
    switches = [(side, bits[0]) for side, _, name, bits in modelled if len(bits) <= 3]

    def pairs():
        yield from records.pairs
        once = [flipped(pair, *switch) for pair in records.pairs for switch in switches]
        yield from once
        yield from (flipped(pair, *switch) for pair in once for switch in switches)

    for side, _, name, bits in modelled:
        changes = (
            records.read(pair) != records.read(flipped(pair, side, bit))
            for pair in pairs()
            for bit in (bits[0], bits[-1])
        )
        assert any(changes), name
