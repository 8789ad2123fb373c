"""What hung or misled real devices is kept from them."""

import threading
from concurrent import futures
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import blobkit as npu
from blobkit import samples
from blobkit.compiling.compilers import CompilerOptions, compiler_identity
from blobkit.device import discovery, driver, options, turns
from blobkit.device.context import Context, Memory
from blobkit.device.runner import Runner
from blobkit.formats.blob import BlobFile
from blobkit.formats.chips import NPU3720
from blobkit.formats.container import elf
from blobkit.formats.container.metadata import write_metadata
from blobkit.formats.kernels.kernel import KernelNotes
from blobkit.formats.kernels.kernel_elf import write_kernel_elf
from blobkit.formats.shave.assembler import assemble
from blobkit.formats.shave.isa import instruction_set
from blobkit.formats.shave.jump_tables import find_jump_table
from blobkit.formats.tasks.rings import ring_deadlock
from blobkit.kernels.reading import read_kernel
from blobkit.oracle.emulator import Settings
from blobkit.patches.cc import compile_c
from blobkit.running.backends import open_session
from blobkit.running.preflight import preflight
from tests.data import BLOBS
from tests.device.kernels import inputs_for, runs_abs, stock
from tests.patches.cc.differential import compare

pytestmark = pytest.mark.filterwarnings("ignore::blobkit.BlobkitWarning")
JUMP_TABLE = """
.function controlled_act
    LSU0.LDIL i1 lo(table) || LSU1.LDIH i1 hi(table)
    LSU0.LD.32 i1 i1
    NOP 9
    BRU.JMP i1
    NOP 6
first:  NOP 1
second: BRU.JMP i30
    NOP 6
.data
.align 4
table: .word first second
"""


@pytest.fixture(scope="module")
def long_chain():
    """So many invocations that their ring is reloaded."""
    y = x = npu.input("x", shape=(1, 4096), dtype="f32")
    for _ in range(20):
        y = npu.custom(y, kernel=samples.GELU)
    return npu.compile(npu.Graph([x], [y]), compiler="builtin", chip="3720").blob


@pytest.mark.parametrize(("cleaned_after", "hangs"), [(27, False), (28, True)])
def test_a_barrier_may_span_two_halves_of_a_ring_and_not_three(long_chain, cleaned_after, hangs):
    assert long_chain.verify() == []
    blob = long_chain._parsed
    invocations = blob.schedule.invocations
    first, last = invocations[0], invocations[cleaned_after + 4]
    raw = bytearray(long_chain.to_bytes())
    offset = blob.elf.sections[first.site.section].offset + first.site.offset
    first.site.layout.update(raw, offset, clean_after=last.waits[0])
    messages = [finding.message for finding in npu.open(bytes(raw)).verify()]
    assert ["spans three halves of the ring of invocations" in one for one in messages] == [True] * hangs
    if hangs:
        with pytest.raises(npu.KernelFault, match=r"pre-flight: barrier \d+ spans three halves"):
            preflight(BlobFile(raw), inputs_for(blob), Settings())


def test_a_task_that_posts_no_barrier_holds_no_ring(long_chain):
    """In large models Intel's compiler gives hundreds of such DMA tasks the last barrier to wait for."""
    schedule = long_chain._parsed.schedule
    port = [task for task in schedule.tasks if task.queue == "DMA 0"]
    idle = [replace(port[0], waits=(), posts=()) for _ in range(300)]
    longer = replace(schedule, tasks=(*idle, *schedule.tasks))
    last = len(schedule.barriers) - 1
    assert ring_deadlock(longer, NPU3720.ring_halves, lambda task: max(task.posts, default=last)) is None


@pytest.mark.parametrize("chip", ["3720", "4000", "5010"])
def test_a_jump_table_is_found_with_or_without_symbols(chip):
    kernel = assemble(JUMP_TABLE, chip=chip)
    for one in (kernel, replace(kernel, notes=KernelNotes())):
        assert find_jump_table(one, instruction_set(chip)) == len(kernel.text) - 8
    calls = JUMP_TABLE.replace("first: ", ".function first\n").replace("second:", ".function second\n")
    assert find_jump_table(assemble(calls, chip=chip), instruction_set(chip)) is None


def test_a_custom_kernel_with_a_jump_table_is_kept_from_the_device():
    patched = npu.open(BLOBS["abs_f16"]).patch(write_kernel_elf(assemble(JUMP_TABLE)))
    assert [(one.check, "has a jump table" in one.message) for one in patched.verify()] == [("code", True)]
    with pytest.raises(npu.KernelFault, match=r"pre-flight: .* has a jump table"):
        preflight(patched._parsed, inputs_for(patched), Settings())


def test_intels_own_jump_tables_pass_wherever_they_are_put():
    donor = npu.open(BLOBS["abs_f16"])
    assert find_jump_table(donor._kernel(None), instruction_set("3720"))
    assert donor.patch(samples.GELU).patch(donor).verify() == []


@pytest.mark.parametrize("name", ["switches", "function_pointers"])
def test_the_open_toolchains_kernels_pass_also_by_way_of_their_listing(name, tmp_path):
    patched = npu.open(samples.ABS_F32).patch(compare.__file__.replace("compare.py", f"kernels/{name}.c"))
    (listing := tmp_path / "k.s").write_text(patched.disassemble())
    assert patched.verify() == patched.patch(listing).verify() == []


def test_one_array_as_input_and_output_is_two_buffers_on_the_device(stand_in):
    with closing(open_session(stock(), "npu")) as session:
        assert runs_abs(session)
        (x,) = inputs_for(stock())
        both = session.allocate(x.shape, "f16")
        for _ in range(2):
            both[...] = x
            session.run([both], [both])
            assert np.array_equal(both, np.abs(x))
    context = Context(driver.open_device(options.loader_path(), 0))
    memory = Memory(context, x.nbytes)
    runner = Runner(context, bytes(stock().raw), [x.nbytes], [x.nbytes], 1)
    with closing(runner), pytest.raises(npu.InputError, match="one buffer"):
        runner.run((memory, memory))


def one_tile_blob():
    blob = stock()
    raw = bytearray(blob.raw)
    section = next(blob.elf.of_type(elf.SHT_METADATA))
    metadata = write_metadata(replace(blob.metadata, tiles=1))
    raw[section.offset : section.offset + len(metadata)] = metadata
    assert len(metadata) <= section.size
    return BlobFile(bytes(raw))


@pytest.mark.parametrize("isolate", [False, True])
def test_a_one_tile_graph_waits_for_its_turn_and_others_do_not(stand_in, isolate):
    with closing(open_session(one_tile_blob(), "npu", preflight=False, isolate=isolate)) as session:
        stand_in._on_job = lambda raw, *buffers: (0, bytes(len(buffers[0])))
        stand_in._on_relocate = lambda raw: (0, b"")
        inputs = inputs_for(stock())
        session.run(inputs)
        loaded = threading.Event()
        stand_in._on_relocate = lambda raw: loaded.set() or (0, b"")
        other = turns.Turn(options.loader_path(), 0)
        other.take(0)
        with closing(open_session(stock(), "npu")) as two_tiles:
            two_tiles.run(inputs)
        loaded.clear()
        jobs = len(stand_in.jobs)
        with futures.ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(session.run, inputs)
            try:
                assert loaded.wait(60)
                with pytest.raises(futures.TimeoutError):
                    waiting.result(0.3)
                assert len(stand_in.jobs) == jobs
            finally:
                other.give_up()
            waiting.result()
        assert len(stand_in.jobs) == jobs + 1
        other.take(0)


def test_a_turn_that_never_comes_is_an_error():
    holder, waiter = (turns.Turn("a test's loader", 0) for _ in range(2))
    holder.take(5)
    with pytest.raises(npu.ToolError, match="another one-tile graph"):
        waiter.take(0.01)
    holder.give_up()


@pytest.mark.parametrize(("pci_id", "chip"), [(0x643E, "4000"), (0xB03E, "5010"), (0xD71D, "3720")])
def test_without_the_drivers_compiler_the_chip_is_still_the_devices(stand_in, pci_id, chip):
    stand_in.config.device_id = pci_id
    stand_in.config.has_compiler = False
    assert discovery.default_chip() == chip
    assert compiler_identity(CompilerOptions()).split()[1] == chip


@pytest.mark.parametrize("chip", ["3720", "4000", "5010"])
def test_the_open_compiler_enters_pipelined_loops_without_a_table(chip):
    source = b"""#include <blobkit/kernel.h>
    BLOBKIT_KERNEL(args) {
        const float *x = bk_data(args, 0);
        float *y = bk_data(args, 1);
        for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) y[i] = x[i] * 3 + 1;
    }"""
    kernel = compile_c(read_kernel(source), chip=chip).kernel
    assert find_jump_table(kernel, instruction_set(chip)) is None


def test_the_open_toolchain_has_no_excuse_for_a_table():
    kernel = assemble(JUMP_TABLE)
    kernel = replace(kernel, notes=replace(kernel.notes, toolchain="open"))
    patched = npu.open(BLOBS["abs_f16"]).patch(write_kernel_elf(kernel))
    assert ["has a jump table" in one.message for one in patched.verify()] == [True]
