"""One record for each chip, which every part of blobkit follows."""

from importlib import import_module

import numpy as np
import pytest

import blobkit as npu
from blobkit.formats import chips
from blobkit.formats.blob import BlobFile
from blobkit.formats.shave.isa import instruction_set


@pytest.mark.parametrize("chip", chips.CHIPS.values(), ids=str)
def test_the_tables_that_a_chip_names_exist(chip):
    assert import_module(f"blobkit.formats.readers.{chip.reader}.reader").read_schedule
    assert instruction_set(chip.name).chip == chip.core.name


def test_ids_belong_to_one_chip_each():
    for chip in chips.KNOWN_CHIPS.values():
        assert chips.chip_with_platform_number(chip.platform_number) is chip
        assert {chips.chip_with_pci_id(product.pci_id) for product in chip.products} == {chip}
    assert chips.chip_with_pci_id(0x1234) is None


def test_a_chip_that_is_only_known_by_name_is_refused():
    with pytest.raises(npu.UnsupportedError, match="3720, 4000, 5010, 5020"):
        chips.chip_named("6010")


def test_no_blob_asks_for_more_than_its_chip_has(corpus):
    blobs = [BlobFile(path.read_bytes()) for path in corpus.glob("2026.*/*/*.blob")]
    assert len({blob.chip for blob in blobs}) >= 3
    for blob in blobs:
        chip = chips.chip_named(blob.chip)
        assert blob.metadata.tiles <= chip.tiles
        assert blob.metadata.cmx_bytes <= chip.cmx_bytes


@pytest.mark.parametrize("chip", chips.CHIPS)
def test_c_runs_on_every_chip(offline, chip):
    source = b"""#include <blobkit/kernel.h>
    BLOBKIT_KERNEL(args) {
        const _Float16 *x = bk_data(args, 0);
        _Float16 *y = bk_data(args, 1);
        for (unsigned i = 0; i < bk_count(args, 1); i++) y[i] = x[i] * 2 - 1;
    }"""
    x = npu.input("x", shape=(1, 512), dtype="f16")
    graph = npu.Graph([x], [npu.custom(x, source=source)])
    program = npu.compile(graph, compiler="offline", chip=chip, backend="emulator")
    values = np.arange(512, dtype=np.float16)[None]
    assert program.blob.chip == chip
    np.testing.assert_array_equal(program.run_one(values), values * 2 - 1)
