"""The open compiler for NPU4000 and NPU5010. differential/later_chips.py runs the whole suite."""

from pathlib import Path

import numpy as np
import pytest

import blobkit
from blobkit import samples
from blobkit._base.clang import CSource
from blobkit.formats.shave.flow import code_packets
from blobkit.formats.shave.isa import instruction_set
from blobkit.intel import offline
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage
from blobkit.patches.cc import compile_c
from blobkit.samples.reference import gelu
from tests.data.later_chips.make_blobs import BLOBS, SIDES
from tests.evidence import missing
from tests.formats.shave.survey import LATER_CHIPS
from tests.patches.cc.differential.later_chips import assert_matches_host

EACH_CHIP = pytest.mark.parametrize("chip", LATER_CHIPS)
GELU = Path(samples.__file__).with_name("gelu.c")
TRIPLED = """#include <blobkit/kernel.h>
BLOBKIT_KERNEL(args) {
    const _Float16 *x = bk_data(args, 0);
    _Float16 *y = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) y[i] = 3 * __builtin_fabsf16(x[i]);
}"""
NUMBERED = b"""#include <blobkit/kernel.h>
BLOBKIT_KERNEL(args) {
    const float *x = bk_data(args, 0);
    float *y = bk_data(args, 1);
    unsigned step = bk_scalar(args, step);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) y[i] = x[i] + step * bk_index(args, i);
}"""


@pytest.mark.parametrize(
    ("chip", "name", "level"),
    [
        ("4000", "quantize", "2"),
        ("5010", "large_stack", "2"),
        ("4000", 0, "0"),
        ("5010", "fp16_storage", "2"),
    ],
)
def test_a_kernel_matches_its_host_build(chip, name, level):
    assert_matches_host(chip, name, level)


@EACH_CHIP
def test_gelu_is_accurate_and_uses_no_guess(chip):
    kernel = compile_c(CSource.from_file(GELU), chip=chip, verify=True).kernel
    slots = [slot for packet in code_packets(kernel, instruction_set(chip)) for slot in packet.slots]
    assert len(slots) > 100 and all(slot.form and not slot.form.is_guess for slot in slots)
    x = np.linspace(-4, 4, 1003, dtype=np.float32)
    staged = stage([x], [x])
    ShaveCore(staged.memory, chip).run(kernel, staged.call)
    assert np.abs(staged.outputs[0] - gelu(x)).max() < 1e-6


@EACH_CHIP
def test_a_patched_kernel_survives_warm_up_and_prefetch(chip, tmp_path):
    source = tmp_path / "tripled.c"
    source.write_text(TRIPLED)
    x = np.random.default_rng(0).uniform(-1, 1, (1, 16, SIDES[chip], SIDES[chip])).astype(np.float16)
    stock = blobkit.open(BLOBS[chip])
    before, after = (blob.run({"x": x}, backend="emulator")["y"] for blob in (stock, stock.patch(source)))
    np.testing.assert_array_equal(after, 3 * before)


@EACH_CHIP
def test_a_custom_node_gets_global_indices_and_scalars(chip):
    if not offline.is_available():
        missing("Intel's compiler (run `blobkit setup`)")
    x = blobkit.input("x", shape=(1, 50, 64), dtype="f32")
    graph = blobkit.Graph([x], [blobkit.custom(x, source=NUMBERED, scalars={"step": 3})])
    program = blobkit.compile(graph, chip=chip, compiler="offline", backend="emulator")
    values = np.random.default_rng(0).normal(size=x.shape).astype(np.float32)
    expected = values + 3 * np.arange(values.size, dtype=np.float32).reshape(x.shape)
    np.testing.assert_array_equal(program.run_one(values), expected)


def test_a_scalar_minimum_needs_no_guessed_form():
    source = CSource(
        """#include <blobkit/kernel.h>
        BLOBKIT_KERNEL(args) {
            const float *x = bk_data(args, 0);
            float *y = bk_data(args, 1);
            y[0] = __builtin_fminf(x[0], x[1]), y[1] = __builtin_fminf(x[2], x[1]) + 1, y[2] = 0;
        }""",
        "minimum.c",
    )
    staged = stage([np.array([3, 2, -1], np.float32)], [np.zeros(3, np.float32)])
    ShaveCore(staged.memory, "5010").run(
        compile_c(source, chip="5010", fast_math=True, verify=True).kernel, staged.call
    )
    assert staged.outputs[0].tolist() == [2, 0, 0]
