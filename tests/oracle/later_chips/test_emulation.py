"""Intel's blobs for the later chips, emulated. `python -m tests.oracle.later_chips.sweep` runs many more."""

import numpy as np
import pytest

from blobkit.formats.blob import BlobFile
from blobkit.formats.shave.assembler import assemble
from blobkit.formats.shave.isa import instruction_set
from blobkit.oracle.emulator import Settings, emulate
from blobkit.oracle.errors import NotModelled
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage
from tests.data.later_chips.make_blobs import BLOBS, SIDES
from tests.formats.shave.survey import LATER_CHIPS
from tests.oracle.later_chips.sweep import corpus_case, judge

EACH_CHIP = pytest.mark.parametrize("chip", LATER_CHIPS)
RETURN = "BRU.JMP i30\nNOP 6\n"


def convolve(x, weights):
    patches = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))
    return np.einsum("cyxij,kcij->kyx", patches, weights, optimize=True)


@EACH_CHIP
@pytest.mark.parametrize("order_seed", [None, 1])
def test_ten_convolutions_then_abs(chip, order_seed):
    """Tiles swap halos, and the kernel is warmed up or prefetched."""
    x = np.random.default_rng(0).uniform(-1, 1, (1, 16, SIDES[chip], SIDES[chip])).astype(np.float16)
    expected, generator = x[0].astype(np.float32), np.random.default_rng(4000)
    for _ in range(10):
        weights = (generator.standard_normal((16, 16, 3, 3)) / 12).astype(np.float16)
        expected = convolve(expected, weights.astype(np.float32))
    run = emulate(BlobFile(BLOBS[chip].read_bytes()), [x], Settings(order_seed=order_seed))
    np.testing.assert_allclose(run.outputs[0][0], np.abs(expected), atol=5e-3)
    assert run.shave_cycles > 0


@EACH_CHIP
@pytest.mark.parametrize(
    "name", ["abs_f32_33x65", "exp_f16_17", "maximum_f16_row_broadcast", "mlp_exp", "transformer_block"]
)
def test_a_corpus_blob_matches_the_cpu(corpus, chip, name):
    pytest.importorskip("openvino")
    assert judge(*corpus_case(corpus / "2026.5.1" / chip / f"{name}.blob")).problem is None


def run_assembly(chip, text, x):
    staged = stage([x], [x])
    operands = "LSU0.LD.32 i1 i18 || LSU1.LDO.32 i2 i18 40\nNOP 8\n"
    ShaveCore(staged.memory, chip).run(assemble(operands + text + RETURN, chip=chip), staged.call)
    return staged.outputs[0]


@EACH_CHIP
@pytest.mark.parametrize(("wait", "expected"), [(7, 5), (8, 77)])
def test_a_load_takes_nine_cycles(chip, wait, expected):
    text = f"LSU0.LDIL i3 5\nLSU0.LD.32 i3 i1\nNOP {wait}\nLSU1.ST.32 i3 i2\n"
    assert run_assembly(chip, text, np.array([77], np.int32)) == expected


@EACH_CHIP
def test_a_guessed_form_is_refused_by_name(chip):
    guess = next(form for form in instruction_set(chip).forms if form.is_guess and form.unit.name == "VAU")
    text = f"VAU.RAW{guess.size_class} {guess.value}\n"
    with pytest.raises(NotModelled, match=f"VAU.{guess.name} on NPU{chip} is only a guess"):
        run_assembly(chip, text, np.zeros(1, np.int32))
