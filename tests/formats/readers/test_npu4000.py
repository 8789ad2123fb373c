"""NPU4000 and NPU5010 blobs as a Schedule."""

from collections import Counter

import pytest

import blobkit
from blobkit.formats.blob import BlobFile
from blobkit.formats.readers.npu4000 import memory_map
from blobkit.formats.readers.npu4000.dma import read_transfers
from blobkit.formats.readers.npu4000.records import BARRIER, DMA, MAPPED_INFERENCE, WORK_ITEM
from blobkit.formats.readers.tables import Table
from blobkit.formats.tasks.ordering import execution_order
from blobkit.formats.tasks.schedule import DmaTask, Pattern
from blobkit.patches.verify import verify
from tests.data.later_chips import BLOBS
from tests.data.later_chips.make_blobs import after_convolutions, compile_graph
from tests.formats.readers.support import changed
from tests.intel.fixtures import offline  # noqa: F401

CHIPS = pytest.mark.parametrize("chip", BLOBS)


def read(chip):
    return BlobFile(BLOBS[chip].read_bytes())


def site_of(blob, layout, index=0):
    return [site for site in blob.schedule.sites() if site.layout is layout][index]


def transfers(*records):
    return read_transfers(Table(DMA, data=b"".join(DMA.make(**fields) for fields in records)), 0, "DMA", 0)


def messages(raw, check):
    return " ".join(finding.message for finding in verify(BlobFile(raw)) if finding.check == check)


@pytest.mark.parametrize(("chip", "tiles", "extra"), [("4000", 4, "warm-up"), ("5010", 3, "cache prefetch")])
def test_preloads_are_told_apart_and_kept_out_of_groups(chip, tiles, extra):
    blob = read(chip)
    schedule = blob.schedule
    assert (blob.chip, list(schedule.stacks), verify(blob)) == (chip, list(range(tiles)), [])
    [preload] = [task for task in schedule.invocations if task.kind != "kernel"]
    assert (preload.kind, preload.code, preload.preloads) == (extra, None, blob.groups[0].code)
    assert sum(len(group.invocations) for group in blob.groups) == len(schedule.invocations) - 1
    assert [task.index for task in schedule.invocations] == list(range(len(schedule.invocations)))


@CHIPS
def test_stacks_lie_outside_every_segment(chip):
    schedule = read(chip).schedule
    for tile, stack in schedule.stacks.items():
        assert (len(stack), memory_map.tiles_of(stack.start)) == (7168, (tile,))
        assert not any(s.address < stack.stop and stack.start < s.address + s.size for s in schedule.segments)


def test_a_broadcast_has_one_destination_for_each_tile():
    (task,) = transfers({"src": 0x80000000, "dst": 0x41A18000, "src_width": 64, "dst_width": 64})
    assert [d.address for d in task.destinations] == [0x40218000, 0x40818000, 0x41018000]


def test_records_of_one_shape_keep_their_own_addresses():
    first = {"src": 0x80000000, "dst": 0x40218000, "src_width": 64, "dst_width": 64}
    tasks = transfers(
        first, first | {"src": 0x80000100}, first | {"dst": 0x2F000000}, first | {"memset_en": 1}
    )
    assert [(task.source.address, task.kind, task.feature) for task in tasks] == [
        (0x80000000, "data", None),
        (0x80000100, "data", None),
        (0x80000000, "register", None),
        (0x80000000, "data", "a memset"),
    ]


def test_dimensions_become_loops_outermost_first():
    sizes = {"dim_size_src_1": 2, "stride_src_1": 32, "dim_size_src_2": 4, "stride_src_2": 128}
    sizes |= {"dim_size_src_3": 1, "stride_src_3": 4096, "dim_size_dst_1": 29, "stride_dst_1": 8}
    (transfer,) = transfers(
        dict(src=0x80000000, dst=0x40218000, num_dim=3, src_width=8, dst_width=8, **sizes)
    )
    assert transfer.source == Pattern(0x80000000, 8, ((2, 4096), (5, 128), (3, 32)))
    assert (transfer.destinations, transfer.unsupported) == ((Pattern(0x40218000, 240),), None)


@pytest.mark.parametrize(
    ("fields", "conversion", "feature"),
    [
        ({"conversion_cfg": 3, "dst_width": 32}, ("f32", "f16"), "conversion from f32 to f16"),
        ({"conversion_cfg": 3, "dst_width": 64}, None, "sides of different sizes"),
        ({"acceleration_cfg": 2, "acc_info": 0x10, "dst_width": 99}, None, "compression"),
        ({"acceleration_cfg": 2, "acc_info": 0x18}, None, "compression of a sparse tensor"),
        ({"src_list_cfg": 2, "dim_size_src_1": 3, "dst_width": 192}, None, "an index list"),
        ({"src_list_cfg": 2, "dst_width": 192}, None, "an index list and sides of different sizes"),
        ({"sra": 1, "dst_width": 64}, None, "relative addresses (sra = 0x1 in its DMA task)"),
    ],
)
def test_what_is_more_than_a_copy_is_named(fields, conversion, feature):
    (transfer,) = transfers(dict(src=0x80000000, dst=0x40218000, src_width=64, **fields))
    assert (transfer.conversion, transfer.feature) == (conversion, feature)


@pytest.mark.parametrize("pattern", ["2026.*/4000/*.blob", "2026.*/5010/*.blob", "rare/*.blob"])
def test_the_corpus_verifies(corpus, pattern):
    """Every barrier's counts match its tasks, every chain is started, and all accesses are in bounds."""
    paths = sorted(corpus.glob(pattern))
    assert paths
    assert {path.name: found for path in paths if (found := blobkit.open(path).verify())} == {}


@CHIPS
def test_reused_barrier_ids_keep_a_long_chain_in_order(corpus, chip):
    blob = BlobFile((corpus / f"rare/long_abs_{chip}.blob").read_bytes())
    assert max(Counter(barrier.physical_id for barrier in blob.schedule.barriers).values()) > 1
    groups = {task: group.index for group in blob.groups for task in group.invocations}
    for seed in range(3):
        order = [groups[task] for task in execution_order(blob.schedule, seed) if task in groups]
        assert order == sorted(order)
        assert len(set(order)) == 80


def test_a_work_item_that_points_elsewhere_is_found():
    blob = read("4000")
    raw = changed(blob, site_of(blob, WORK_ITEM, -1), wi_desc_ptr=0x41000040)
    assert "nothing starts" in messages(raw, "dispatch")
    with pytest.raises(blobkit.KernelFault, match="nothing starts"):
        execution_order(BlobFile(raw).schedule)


def test_a_fifo_write_that_goes_elsewhere_is_found():
    blob = read("5010")
    writes = [task for task in blob.schedule.tasks if isinstance(task, DmaTask) and task.kind == "register"]
    rows = ((task, DMA.at(blob.elf.sections[task.site.section].data, task.site.offset)) for task in writes)
    feeder = next(task for task, row in rows if row.dst == memory_map.SHAVE_FIFO)
    assert "nothing starts ACT 0" in messages(changed(blob, feeder.site, dst=0x2F00F000), "dispatch")


@CHIPS
def test_a_short_fetch_is_found(chip):
    blob = read(chip)
    fetch = next(task for task in blob.schedule.tasks if isinstance(task, DmaTask) and task.kind == "fetch")
    assert "no DMA task" in messages(changed(blob, fetch.site, src_width=8, dst_width=8), "dispatch")


@CHIPS
def test_a_wrong_count_is_found(chip):
    blob = read(chip)
    raw = changed(blob, site_of(blob, BARRIER, 2), producer_count=99)
    assert "barrier 2 counts 99 producers" in messages(raw, "barriers")
    assert "deadlock" in messages(raw, "dispatch")


def test_an_entry_point_beyond_32_bits_is_damage(tmp_path):
    blob = read("4000")
    raw = changed(blob, blob.groups[0].invocations[0].range_site, kernel_entry=1 << 40)
    assert "entry point" in messages(raw, "code")
    with pytest.raises(blobkit.DamagedError, match="entry point"):
        blobkit.open(raw).extract(tmp_path)


def test_a_tensor_beyond_its_tile_is_found():
    blob = read("4000")
    task = next(t for t in blob.schedule.tasks if isinstance(t, DmaTask) and len(t.destinations) > 1)
    assert "out of bounds" in messages(changed(blob, task.site, dst=0x41F7FFF0), "bounds")


@pytest.mark.parametrize("chip", ["4000", "5010", "5020"])
def test_a_profiling_build_names_its_node(offline, chip):  # noqa: F811
    raw = compile_graph(after_convolutions("Abs", 16, count=0), chip, config={"PERF_COUNT": "YES"})
    [group] = blobkit.open(raw).inspect()["groups"]
    assert group["node"].startswith("Abs")
    assert (group["kernel"]["name"], blobkit.open(raw).verify()) == ("activation_abs", [])


def test_an_unknown_chip_still_shows_its_container():
    raw = BLOBS["5010"].read_bytes().replace(b"npu=5010", b"npu=7777")
    report = blobkit.open(raw).inspect()
    assert (report["chip"], report["name"], report["tasks"]) == ("7777", "deep", None)
    assert report["inputs"] == [{"name": "x", "shape": [1, 16, 256, 256], "dtype": "f16"}]
    assert "shave.text" in [section["name"] for section in report["sections"]]
    assert "NPU7777" in report["unread"]
    with pytest.raises(blobkit.UnsupportedError, match="NPU7777"):
        blobkit.open(raw).verify()


def test_an_unknown_version_still_shows_its_container():
    blob = read("4000")
    raw = bytearray(changed(blob, site_of(blob, BARRIER), next_same_id=1 << 20))
    with pytest.raises(blobkit.DamagedError):
        blobkit.open(raw).inspect()
    note = next(section for section in blob.elf.sections if section.name == "note.MappedInferenceVersion")
    raw[note.offset + 20] = 12
    report = blobkit.open(raw).inspect()
    assert (report["versions"]["mapped_inference"], report["groups"]) == ("12.4.10", [])
    assert report["unread"]


def test_layouts_agree_with_the_offsets_in_intels_headers():
    assert MAPPED_INFERENCE.offset("managed_inference") == 0x698
    offsets = [DMA.offset(name) for name in ("cfg", "source", "post_mask", "dim_size_src_2", "stride_src_3")]
    assert offsets == [0x10, 0x28, 0x40, 0x70, 0x90]
