"""diff: by meaning, whatever the placement."""

import random

import pytest

import blobkit
from blobkit import samples
from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels.kernel_elf import write_kernel_elf
from blobkit.formats.shave.assembler import assemble
from blobkit.formats.tasks.schedule import DmaTask, DpuTask
from tests.data import BLOBS, RETURN_AT_ONCE
from tests.data.later_chips import BLOBS as LATER
from tests.formats.readers.support import changed, marker_elf
from tests.formats.test_damage import mutate, structured_bytes

pytestmark = pytest.mark.filterwarnings("ignore:the kernel does not say")

MLP = BLOBS["mlp"].read_bytes()


def subjects(first, second):
    return [(d.category, d.subject.rpartition(": ")[2]) for d in blobkit.open(first).diff(second)]


@pytest.mark.parametrize("path", [BLOBS["abs_sqrt_abs"], BLOBS["mlp"], *LATER.values()], ids=lambda p: p.stem)
def test_a_patched_copy_differs_in_the_kernel_and_nothing_else(path):
    blob = blobkit.open(path)
    patched = blob.patch(marker_elf(blob.chip), 0)
    [difference] = blob.diff(patched)
    assert (difference.category, difference.subject) == ("code", "kernel of group 0")
    assert difference.old.startswith("activation_abs")
    assert difference.count >= len(patched.change.invocations)


def test_code_is_a_disassembly_diff_without_offsets(run, tmp_path):
    body = "loop:\nIAU.ADD i1 i1 1\nBRU.BRA loop\nNOP 6\nBRU.JMP i30\nNOP 6"
    for name, source in (("a", body), ("b", f"IAU.SUB i2 i2 7\n{body}")):
        blobkit.open(samples.ABS_F16).patch(write_kernel_elf(assemble(f"NOP\n{source}"))).save(
            tmp_path / name
        )
    code, report = run("diff", tmp_path / "a", tmp_path / "b", "--json")
    [difference] = report["differences"]
    assert (code, report["same"]) == (1, False)
    assert [line for line in difference["listing"].splitlines() if line[0] in "+-"] == [
        "+    IAU.SUB i2 i2 7"
    ]
    assert run("diff", tmp_path / "a", tmp_path / "a")[0] == 0
    assert run("diff", tmp_path / "a", tmp_path / "missing")[0] == 2


def test_long_listings_are_cut_unless_asked_for(run):
    files = samples.ABS_F16, BLOBS["exp_f16"]
    short, full = run("diff", *files)[1], run("diff", *files, "--full")[1]
    assert "--full shows them" in short
    assert len(full) > 5 * len(short)


def test_placement_does_not_count():
    blob = BlobFile(MLP)
    grown = {
        s.index: bytes(s.data) + bytes(1 << 17)
        for s in blob.elf.sections
        if "ConstIO" in s.name or "KernelText" in s.name
    }
    assert subjects(MLP, b"".join(blob.with_contents(grown))) == []
    blob = blobkit.open(MLP)
    assert blob.patch(RETURN_AT_ONCE).patch(blob).diff(blob) == []


def test_a_changed_weight_is_found():
    weights = next(section for section in BlobFile(MLP).elf.sections if "ConstIO" in section.name)
    raw = bytearray(MLP)
    raw[weights.offset + 1000] ^= 1
    assert subjects(MLP, raw) == [("constants", "constants")]


def test_changed_tasks_are_found():
    blob = BlobFile(LATER["4000"].read_bytes())
    dpu = next(task for task in blob.schedule.tasks if isinstance(task, DpuTask))
    dma = next(
        task for task in blob.schedule.tasks if isinstance(task, DmaTask) and len(task.destinations) == 4
    )
    assert subjects(blob.raw, changed(blob, dpu.site, ppe_fp_scale=3.0)) == [("tasks", "ppe_fp_scale")]
    assert subjects(blob.raw, changed(blob, dma.site, dst=0x41E80000)) == [("tasks", "addresses")]


def test_changed_parameters_are_found():
    blob = BlobFile(MLP)
    block = next(section for section in blob.elf.sections if "KernelParams" in section.name)
    raw = bytearray(MLP)
    raw[block.offset + 0x18] = 10  # the first descriptor's type
    [difference] = blobkit.open(MLP).diff(raw)
    assert (difference.category, difference.old[:3], difference.new[:3]) == ("parameters", "f16", "i16")


def test_versions_ports_and_added_tasks_are_found():
    assert ("versions", "descriptor size") in subjects(samples.ABS_F16, BLOBS["abs_f16_narrow"])
    found = subjects(samples.ABS_F16, BLOBS["abs_converted"])
    assert {("ports", "input 0"), ("ports", "output 0")} <= set(found)
    assert any(subject.endswith("(added)") for _, subject in found)
    assert ("versions", "chip") in subjects(*LATER.values())


def test_an_unknown_chip_is_compared_by_its_sections():
    raw = bytearray(LATER["4000"].read_bytes().replace(b"npu=4000", b"npu=7777"))
    other = bytearray(raw)
    other[next(s.offset for s in BlobFile(raw).elf.sections if s.name == "shave.text")] ^= 1
    assert [category for category, _ in subjects(raw, other)] == ["sections"]


def test_mutations_raise_only_our_errors_in_every_view(tmp_path, run, rounds=40, seed=0):
    original = blobkit.open(MLP).patch(RETURN_AT_ONCE).to_bytes()
    chance, stretches = random.Random(seed), structured_bytes(original)
    (tmp_path / "original").write_bytes(original)
    path, codes = tmp_path / "damaged", set()
    for number in range(rounds):
        path.write_bytes(mutate(original, stretches, chance))
        codes.add(run("diff", path, tmp_path / "original")[0])
        codes.add(run("view", path, "-o", tmp_path / "page.html")[0])
        codes.add(run("extract", path, "-o", tmp_path / str(number))[0])
        codes.add(run("inspect", path, "--at", chance.choice(chance.choice(stretches)))[0])
    assert codes == {0, 1, 2}
