"""Transfers that are more than copies: from Intel's compiler where it makes them, and else from records."""

import numpy as np
import pytest

import blobkit as npu
from blobkit.formats.blob import BlobFile
from blobkit.formats.container.segments import Segment
from blobkit.formats.readers.npu4000.dma import read_transfers, size_restored_spills
from blobkit.formats.readers.npu4000.records import DMA
from blobkit.formats.readers.tables import Table
from blobkit.formats.tasks.schedule import DmaTask, Schedule
from blobkit.oracle.dma import DmaEngine
from blobkit.oracle.emulator import Settings, emulate
from blobkit.running.arrays import random_inputs
from tests.formats.readers.support import changed
from tests.formats.tasks.encoder import SIGNED, encode
from tests.kernels import kernel

DDR = 0x80000000
CMX = 0x40200000
LIST = CMX + 0x800
RNG = np.random.default_rng(0)


def moved(records, ddr=b"", cmx=b"", entries=()):
    """DDR and CMX after these records of the later chips have run."""
    segments = (Segment("CMX", CMX, 4096, tile=0), Segment("DDR", DDR, 4096))
    cells = {
        segment: np.frombuffer(bytearray(bytes(content).ljust(4096, b"\0")), np.uint8)
        for segment, content in zip(segments, (cmx, ddr), strict=True)
    }
    cells[segments[0]][LIST - CMX :].view("<i8")[: len(entries)] = entries
    tasks = read_transfers(Table(DMA, data=b"".join(DMA.make(**one) for one in records)), 0, "DMA", 0)
    size_restored_spills(tasks)
    engine = DmaEngine(Schedule("4000", segments, (), (), (), tuple(tasks), {}, tuple), cells.get, {})
    for task in tasks:
        engine.run(task)
    return cells[segments[1]].tobytes(), cells[segments[0]].tobytes()


def embedding(chip, table):
    ids = npu.input("ids", shape=(1, 16), dtype="i32")
    rows = npu.Gather(npu.constant(table), ids, npu.constant(np.int32(0)))
    program = npu.compile(npu.Graph([ids], [rows]), chip=chip, compiler="offline", backend="emulator")
    assert any(isinstance(task, DmaTask) and task.indices for task in program.blob._parsed.schedule.tasks)
    assert program.blob.verify() == []
    return program


@pytest.mark.parametrize("chip", ["4000", "5010"])
def test_an_embedding_is_gathered_by_a_list(offline, chip):
    table = RNG.normal(size=(1000, 64)).astype(np.float16)
    ids = np.array([[0, 999, *RNG.integers(0, 1000, 14)]], np.int32)
    program = embedding(chip, table)
    np.testing.assert_array_equal(program.run_one(ids), table[ids])
    with pytest.raises(npu.KernelFault, match=r"(?s)given index 5,000.*Check the indices"):
        program.run_one(np.full_like(ids, 5000))


def cache_update(tokens):
    """Too large for CMX, so NPU5010 gets a kernel that writes DMA records."""
    cache = npu.input("cache", shape=(1, 8, 1024, 128), dtype="f16")
    places = npu.input("places", shape=(tokens,), dtype="i32")
    new = npu.input("new", shape=(1, 8, tokens, 128), dtype="f16")
    graph = npu.Graph(
        [cache, places, new], [npu.ScatterUpdate(cache, places, new, npu.constant(np.int32(2)))]
    )
    blob = npu.compile(graph, chip="5010", compiler="offline", backend="emulator").blob
    assert any(isinstance(task, DmaTask) and task.detour for task in blob._parsed.schedule.tasks)
    return blob


@pytest.mark.parametrize("stray", [None, 1, 6, 15, 17])
def test_a_kernel_drives_the_engine_with_records_of_its_own(offline, stray):
    """It moves consecutive places at once, so one that strays must be noticed in any lane."""
    blob = cache_update(20)
    places = np.arange(7, 27, dtype=np.int32)
    if stray:
        places[stray] = 900
    cache, new = (RNG.normal(size=blob.inputs[at].shape).astype(np.float16) for at in (0, 2))
    (result,) = emulate(blob._parsed, [cache, places, new], Settings(order_seed=stray)).outputs
    cache[:, :, places] = new
    np.testing.assert_array_equal(result, cache)


def test_a_kernel_that_keeps_the_list_is_a_deadlock(offline):
    blob = cache_update(20)
    patched = blob.patch(kernel(""))
    inputs = random_inputs(blob.inputs, 0, (0, 9))
    with pytest.raises(npu.KernelFault, match=r"deadlock.*hand its list back"):
        patched.run(inputs, backend="emulator", allow_unwritten=True)


@pytest.mark.parametrize(("mode", "entries"), [(2, [3, 0, 3]), (1, [DDR + 6, DDR, DDR + 6])])
def test_a_list_holds_row_numbers_or_addresses(mode, entries):
    record = {"src": DDR, "dst": CMX, "src_width": 2, "dst_width": 6, "src_list_cfg": mode}
    record |= {"dim_size_src_1": 3, "dim_size_src_2": LIST}
    assert moved([record], ddr=b"aabbccdd", entries=entries)[1][:7] == b"ddaadd\0"


def test_a_list_scatters():
    record = {"src": CMX, "dst": DDR, "src_width": 4, "dst_width": 2, "dst_list_cfg": 2}
    record |= {"dim_size_dst_1": 2, "dim_size_dst_2": LIST}
    assert moved([record], ddr=b"........", cmx=b"aabb", entries=[2, 0])[0][:8] == b"bb..aa.."


def test_a_memset_repeats_its_word():
    record = {"dst": DDR, "dst_width": 10, "memset_en": 1, "acc_info": int.from_bytes(b"abcd", "little")}
    assert moved([record])[0][:11] == b"abcdabcdab\0"


def test_bf16_rounds_to_even_and_keeps_nan():
    words = np.array([0x3F808000, 0x3F818000, 0x3F808001, 0x7F7FFFFF, 0x7F800001, 0xFFFFFFFF], "<u4")
    record = {"src": DDR, "dst": CMX, "src_width": 24, "dst_width": 12, "conversion_cfg": 4}
    halves = np.frombuffer(moved([record], ddr=words.tobytes())[1][:12], "<u2")
    assert halves.tolist() == [0x3F80, 0x3F82, 0x3F81, 0x7F80, 0x7FC0, 0xFFFF]


def test_i4_is_packed_where_it_fits():
    record = {"src": DDR, "dst": CMX, "src_width": 4, "dst_width": 2, "conversion_cfg": 1}
    assert moved([record], ddr=np.int8([1, -8, -1, 7]).tobytes())[1][:2] == b"\x81\x7f"
    with pytest.raises(npu.NotModelled, match="does not fit"):
        moved([record], ddr=b"\x08")


@pytest.mark.parametrize("dtype", [0, 1])
def test_a_compressed_spill_comes_back(dtype):
    tensor = RNG.bytes(1000)
    codec = {"acc_info": 0x10 | dtype}
    spill = {"src": CMX, "dst": DDR, "src_width": 1000, "dst_width": 1024, "acceleration_cfg": 1}
    restore = {"src": DDR, "dst": CMX + 1024, "acceleration_cfg": 2, "rwf_en": 1, "src_width": LIST}
    _, cmx = moved([codec | spill | {"rws_en": 1, "stride_dst_2": LIST}, codec | restore], cmx=tensor)
    assert cmx[1024:2025] == tensor + b"\0"
    assert int.from_bytes(cmx[LIST - CMX :][:4], "little") == 15 * 65 + 41 + 1


def with_compressed_weights(blob, weights):
    """The file, with its largest transfer of constants turned into a decompression, as the compiler would."""
    schedule = blob.schedule
    from_constants = (
        (task, segment)
        for task in schedule.tasks
        if isinstance(task, DmaTask) and task.kind == "data" and task.destinations
        if (segment := schedule.segment_at(task.source.span)).data
    )
    task, segment = max(from_constants, key=lambda pair: pair[0].source.size)
    assert task.source.size >= weights.nbytes / 4
    start = task.source.address - segment.address
    is_later = blob.chip != "3720"
    data = bytes(segment.data[start : start + task.source.size])
    stream = encode(data, lambda: (SIGNED, 1), is_later, is_later)
    assert len(stream) < len(data)
    if is_later:
        raw = changed(blob, task.site, acceleration_cfg=2, acc_info=0x11, src_width=len(stream), num_dim=0)
    else:
        row = task.site.layout.at(blob.elf.sections[task.site.section].data, task.site.offset)
        assert row.post_mask < 1 << 32 and row.wait_mask < 1 << 32  # a plain record has them 16 bytes earlier
        masks = {"src_width": row.post_mask, "src_stride": 0, "dst_width": row.wait_mask, "dst_stride": 0}
        raw = changed(
            blob, task.site, type=0, dec_en=1, length=len(stream), post_mask=0, wait_mask=0, **masks
        )
    at = blob.elf_offset + blob.elf.sections[segment.section].offset + start
    return raw[:at] + stream.ljust(len(data), b"\0") + raw[at + len(data) :]


@pytest.mark.parametrize("chip", ["3720", "4000", "5010"])
def test_compressed_weights_give_the_same_result(offline, chip):
    weights = RNG.choice(np.float16([0.25, 0.5, -0.5]), (64, 64))
    x = npu.input("x", shape=(4, 64), dtype="f16")
    graph = npu.Graph([x], [npu.MatMul(x, npu.constant(weights))])
    plain = npu.compile(graph, chip=chip, compiler="offline", backend="emulator").blob
    compressed = npu.open(with_compressed_weights(BlobFile(plain.to_bytes()), weights))
    assert compressed.verify() == []
    values = RNG.integers(-4, 5, (4, 64)).astype(np.float16)
    for _ in range(2):  # the second run finds the weights expanded
        (result,) = compressed.run(values, backend="emulator").values()
        np.testing.assert_array_equal(result, values @ weights)
