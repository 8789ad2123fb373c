"""Patching changes one group's kernel, and nothing else."""

from dataclasses import replace

import numpy as np
import pytest

import blobkit
from blobkit.formats.kernels.kernel import KernelNotes
from blobkit.formats.kernels.kernel_elf import read_kernel_elf, write_kernel_elf
from blobkit.formats.shave.assembler import assemble
from tests.data import BLOBS
from tests.formats.loaded_state import loaded_state
from tests.kernels import elementwise

ADD_ONE = elementwise("a + 1")
NPUNLOCK_STYLE = b"""
#define MLIBM_DEFINE_LINK_COMPAT 1
#include <npunlock/npu3720_kernel.h>

void controlled_act(unsigned layerParams) {
    act_abi_invocation call;
    ACT_ABI_LOAD_OUTPUT_INVOCATION32_OR_RETURN(layerParams, 1, call);
    const __fp16 *x = ACT_ABI_INPUT_PTR32(const __fp16, call, 0);
    __fp16 *y = ACT_ABI_OUTPUT_PTR32(__fp16, call, 1);
    unsigned rank = act_abi_load_le_u32(call.params32 + ACT_ABI_RANK_OFFSET);
    for (unsigned i = 0; i < call.element_count; i++)
        y[i] = tanhf(x[i]) + act_abi_dimension(&call, 0) + act_abi_dimension(&call, rank);
}
"""


def passes(blob, reference, **options):
    return blob.check(reference, backend="emulator", **options).passed


@pytest.mark.parametrize("name", ["abs_f16", "abs_f16_narrow"])
def test_both_headers_fit_both_descriptor_layouts(name):
    carrier = blobkit.open(BLOBS[name])
    assert passes(carrier.patch(ADD_ONE), lambda x: x + 1, atol=0)
    assert passes(carrier.patch(NPUNLOCK_STYLE), lambda x: np.tanh(x.astype("f4")) + 65, ulp=1)
    assert not passes(carrier, lambda x: x + 1)


@pytest.mark.parametrize(
    ("group", "reference"),
    [(0, lambda x: np.sqrt(x + 1)), (1, lambda x: abs(x) + 1), (2, lambda x: np.sqrt(abs(x)) + 1)],
)
def test_only_the_chosen_group_changes(group, reference):
    carrier = blobkit.open(BLOBS["abs_sqrt_abs"])
    patched = carrier.patch(ADD_ONE, group)
    assert passes(patched, reference, value_range=(-1, 4))
    before, after = (loaded_state(blob._parsed)["tasks"] for blob in (carrier, patched))
    assert sum(old != new for old, new in zip(before, after, strict=True)) == 4
    assert (patched.change.group, patched.change.tiles) == (group, (0, 1))
    assert patched.verify() == []


def test_patching_again_does_not_grow_the_blob():
    blob = blobkit.open(BLOBS["abs_sqrt_abs"]).patch(ADD_ONE, 0).patch(ADD_ONE, 2)
    first = blob.to_bytes()
    for _ in range(3):
        blob = (
            blob.patch(BLOBS["exp_f16"], 0).patch(elementwise("a * 3"), 2).patch(ADD_ONE, 2).patch(ADD_ONE, 0)
        )
    assert blob.to_bytes() == first
    assert passes(blob, lambda x: np.sqrt(x + 1) + 1, value_range=(-1, 4))


def test_the_entry_point_is_honoured(tmp_path):
    listing = blobkit.open(BLOBS["abs_f16"]).patch(ADD_ONE).disassemble()
    trap = "trap: BRU.BRA trap\nNOP 6\n"
    (tmp_path / "k.s").write_text(trap + listing, encoding="utf-8")
    patched = blobkit.open(BLOBS["abs_f16"]).patch(tmp_path / "k.s")
    assert patched.change.new_kernel.entry > 0x1D000000
    assert passes(patched, lambda x: x + 1, cycle_budget=1_000_000)


def test_a_binary_kernel_with_a_broadcast_row():
    patched = blobkit.open(BLOBS["maximum_row"]).patch(elementwise("a - 2 * b", ("f16", "f16")))
    assert passes(patched, lambda a, b: a.astype("f4") - 2 * b, ulp=0.5)


def test_the_layout_is_checked_where_known_and_warned_about_where_not():
    wide = blobkit.open(BLOBS["abs_f16"]).patch(ADD_ONE).kernel_elf()
    narrow = blobkit.open(BLOBS["abs_f16_narrow"])
    with pytest.raises(blobkit.UnsupportedError, match="--for BLOB"):
        narrow.patch(wide)
    with pytest.raises(blobkit.UnsupportedError, match="0x28 bytes"):
        narrow.patch(BLOBS["exp_f16"])
    bare = write_kernel_elf(replace(read_kernel_elf(wide), notes=KernelNotes()))
    with pytest.warns(blobkit.BlobkitWarning, match="does not say which descriptor layout"):
        assert passes(blobkit.open(BLOBS["abs_f16"]).patch(bare), lambda x: x + 1)


def test_a_kernel_for_another_chip_is_refused():
    bare = write_kernel_elf(replace(assemble("NOP 1"), notes=KernelNotes()))
    with pytest.raises(blobkit.UnsupportedError, match="NPU4000"):
        blobkit.open(BLOBS["abs_f16"]).patch(bare, kernel_chip="4000")


def test_the_group_may_be_left_out_only_when_one_fits():
    converted = blobkit.open(BLOBS["abs_converted"])
    assert converted.patch(BLOBS["exp_f16"]).change.group == 1
    with pytest.raises(blobkit.InputError, match=r"(?s)3 groups.*1: \(f16\) -> f16"):
        converted.patch(ADD_ONE)
    with pytest.raises(blobkit.InputError, match="no group 3"):
        converted.patch(ADD_ONE, 3)
    with pytest.raises(blobkit.InputError, match="different operands"):
        converted.patch(BLOBS["maximum_row"])


def test_a_blob_is_never_saved_over_its_source(tmp_path):
    path = tmp_path / "carrier.blob"
    path.write_bytes(original := BLOBS["abs_f16"].read_bytes())
    with pytest.raises(blobkit.InputError, match="overwrite an input"):
        blobkit.open(path).patch(ADD_ONE).save(path)
    assert path.read_bytes() == original


def test_a_blob_does_not_record_where_its_kernel_was_kept(tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/add.c").write_bytes(ADD_ONE)
    notes = read_kernel_elf(
        blobkit.open(BLOBS["abs_f16"]).patch(tmp_path / "private/add.c").kernel_elf()
    ).notes
    assert notes.name == "add"
    assert "private" not in repr(notes)
