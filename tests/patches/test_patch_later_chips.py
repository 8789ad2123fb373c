"""Kernels put into NPU4000 and NPU5010 blobs."""

import random
import warnings
from dataclasses import replace

import pytest

import blobkit
from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels.extension import Extension
from blobkit.formats.kernels.kernel import TEXT_BASE, KernelNotes
from blobkit.formats.kernels.kernel_elf import write_kernel_elf
from blobkit.patches.editor import Editor
from blobkit.patches.splice import KernelSummary
from blobkit.patches.verify import verify
from tests.data import BLOBS as NPU3720_BLOBS
from tests.data.later_chips import BLOBS
from tests.data.later_chips.make_blobs import SIDES, after_convolutions, compile_graph
from tests.formats.readers.support import loaded_bytes, marker_elf, marker_kernel, parsed
from tests.formats.test_damage import mutate
from tests.intel.fixtures import offline  # noqa: F401

CHIPS = pytest.mark.parametrize("chip", BLOBS)


def groups_of(blob, name):
    return [group for group in blob.groups if KernelSummary.of(blob.kernel(group.code)).name == name]


def with_kernel_everywhere(blob, kernel, groups=None):
    editor = Editor(blob)
    for group in groups or blob.groups:
        editor.install(group.invocations, kernel)
    return BlobFile(b"".join(editor.finish()))


def assert_exp_in_abs_is_exp(carrier, target):
    """Whether the compiler split both alike; if it did, the patched blob must load as the target does."""
    before, (wanted_state, wanted_code) = loaded_bytes(carrier), loaded_bytes(target)
    donors = groups_of(target, "activation_exp")
    if not donors:  # on NPU5010, Exp can vanish into the DPU
        return False
    patched = with_kernel_everywhere(
        carrier, target.kernel(donors[0].code), groups_of(carrier, "activation_abs")
    )
    state, code = loaded_bytes(patched)
    assert (state, verify(patched)) == (before[0], [])
    if before[0] != wanted_state:
        return False
    assert code == wanted_code != before[1]
    return True


@pytest.mark.parametrize(("chip", "alike"), [("4000", 12), ("5010", 9)])
def test_exp_patched_into_abs_loads_as_intels_exp(corpus, chip, alike):
    folder = corpus / "2026.5.1" / chip
    paths = [path for path in folder.glob("*abs*.blob") if not path.name.startswith("chain")]
    pairs = [(path, path.with_name(path.name.replace("abs", "exp"))) for path in paths]
    blobs = [[BlobFile(path.read_bytes()) for path in pair] for pair in pairs if pair[1].exists()]
    assert sum(assert_exp_in_abs_is_exp(*pair) for pair in blobs) >= alike


def test_so_it_does_with_a_warm_up_call(offline):  # noqa: F811
    graphs = (after_convolutions(name, SIDES["4000"]) for name in ("Abs", "Exp"))
    carrier, target = (BlobFile(compile_graph(graph, "4000")) for graph in graphs)
    assert any(task.kind == "warm-up" for task in target.schedule.invocations)
    assert assert_exp_in_abs_is_exp(carrier, target)


@CHIPS
def test_every_range_gets_the_kernel_and_its_entry(chip):
    original = BlobFile(BLOBS[chip].read_bytes())
    patched = with_kernel_everywhere(original, marker_kernel(chip, entry=0x40))
    state, code = loaded_bytes(patched)
    assert {entry[1:] for entry in code} == {(TEXT_BASE + 0x40, marker_kernel().text)}
    assert (state, verify(patched)) == (loaded_bytes(original)[0], [])


@CHIPS
def test_patching_again_takes_the_preloads_along_and_does_not_grow(chip):
    once = with_kernel_everywhere(BlobFile(BLOBS[chip].read_bytes()), marker_kernel(chip))
    twice = with_kernel_everywhere(once, marker_kernel(chip, fill=0x5A))
    assert {entry[2] for entry in loaded_bytes(twice)[1]} == {marker_kernel(fill=0x5A).text}
    assert len(twice.raw) == len(once.raw)


@CHIPS
def test_a_preload_stays_while_its_kernel_is_in_use(chip):
    blob = BlobFile(BLOBS[chip].read_bytes())
    editor = Editor(blob)
    editor.install(blob.groups[0].invocations[:1], marker_kernel(chip))
    patched = BlobFile(b"".join(editor.finish()))
    [preload] = [task.preloads for task in patched.schedule.invocations if task.preloads]
    assert patched.kernel(preload).text == blob.kernel(blob.groups[0].code).text


def test_a_warm_up_never_calls_a_kernel_that_needs_scalars():
    plain = with_kernel_everywhere(BlobFile(BLOBS["4000"].read_bytes()), marker_kernel("4000"))
    extension = Extension(2, scalars=(("gain", "float"),))
    patched = with_kernel_everywhere(plain, marker_kernel("4000", fill=1, extension=extension))
    [warm_up] = [task.preloads for task in patched.schedule.invocations if task.preloads]
    assert (patched.kernel(warm_up).text, verify(patched)) == (marker_kernel().text, [])


@pytest.mark.parametrize("path", [*BLOBS.values(), NPU3720_BLOBS["mlp"]], ids=lambda path: path.stem)
def test_new_parameters_keep_the_operands_and_the_numbering(path):
    blob = BlobFile(path.read_bytes())
    editor, task = Editor(blob), blob.groups[0].invocations[1]
    shifted = replace(task.inputs[0], address=task.inputs[0].address + 2, shape=(1,), bit_strides=(16,))
    editor.set_parameters(task, [shifted], task.outputs, b"scalars!")
    patched = BlobFile(b"".join(editor.finish()))
    expected = [(one.inputs, one.outputs, one.parameters.attributes) for one in blob.schedule.invocations]
    expected[task.index] = ((shifted,), task.outputs, b"scalars!")
    assert [(t.inputs, t.outputs, t.parameters.attributes) for t in patched.schedule.invocations] == expected


@CHIPS
def test_a_bare_elf_needs_its_chip_named(chip):
    blob = blobkit.open(BLOBS[chip])
    with pytest.raises(blobkit.UnsupportedError, match=f"--kernel-chip {chip}"):
        blob.patch(marker_elf(), 0)
    patched = parsed(blob.patch(marker_elf(), 0, kernel_chip=chip))
    assert patched.kernel(patched.groups[0].code).text == marker_kernel().text


def test_a_kernel_for_another_chip_is_refused():
    lunar, panther = map(blobkit.open, BLOBS.values())
    for kernel in (marker_elf("3720"), panther):
        with pytest.raises(blobkit.UnsupportedError, match=r"is for NPU\d+ and the blob for NPU4000"):
            lunar.patch(kernel, 0)
    file = parsed(panther)
    intels = write_kernel_elf(replace(file.kernel(file.groups[0].code), notes=KernelNotes()))
    with pytest.raises(blobkit.UnsupportedError, match="is for NPU5010"):  # known by its hash
        lunar.patch(intels, 0, kernel_chip="4000")


def test_mutations_raise_only_our_errors(rounds=40, seed=0):
    raw, chance = BLOBS["4000"].read_bytes(), random.Random(seed)
    assert 0 < refusals(raw, chance, rounds) < rounds
    assert refusals(BLOBS["5010"].read_bytes(), chance, rounds // 4)


def refusals(raw, chance, rounds):
    blob = BlobFile(raw)
    records = (
        s
        for s in blob.elf.sections
        if len(s.data) and s.name.startswith(("task", "prog", "rela", "sym", "shave.p"))
    )
    stretches = [blob.elf.table_span, *(range(s.offset, s.offset + min(s.size, 2400)) for s in records)]
    kernel, refused = marker_elf(blob.chip), 0
    for _ in range(rounds):
        damaged, failed = mutate(raw, stretches, chance), False
        for action in (blobkit.Blob.inspect, lambda one: one.patch(kernel, 0), blobkit.Blob.verify):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", blobkit.BlobkitWarning)
                try:
                    result = action(blobkit.open(damaged))
                    failed |= isinstance(result, list) and bool(result)
                except blobkit.BlobkitError:
                    failed = True
        refused += failed
    return refused
