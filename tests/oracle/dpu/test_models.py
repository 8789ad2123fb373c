"""Intel's blobs for each feature of the DPU, against OpenVINO on the CPU."""

from functools import partial

import pytest

from tests.oracle.dpu import models
from tests.oracle.dpu.models import CHIPS, compressed_matmul, sparse_activations

pytestmark = pytest.mark.usefixtures("offline")

LATER = CHIPS[1:]
# A model, and for some chips what its blob must use.
CASES = {
    "residual block": (models.residual_block, dict.fromkeys(CHIPS, "u8 input, factors, slope, max pool")),
    "floats into integers": (models.floats_into_integers, {"3720": "slope", "4000": "slope", "5010": "gain"}),
    "scales by channel": (models.scales_by_channel, dict.fromkeys(CHIPS, "depthwise, u8 output")),
    "upsampling": (models.quantised_upsampling, dict.fromkeys(LATER, "pointers, u8 input")),
    "bilinear": (models.bilinear_by_pointers, dict.fromkeys(CHIPS, "pointers")),
    "sparse, by rows": (partial(sparse_activations, 24, 64), dict.fromkeys(CHIPS[:2], "sparse input")),
    "sparse, by channels": (partial(sparse_activations, 4, 256), dict.fromkeys(CHIPS, "sparse input")),
    "sparse bytes": (partial(sparse_activations, 24, 64, True), {"4000": "sparse input, u8 input"}),
    "sparse weights": (models.sparse_weights, dict.fromkeys(CHIPS, "sparse weights, u8 weights")),
    "attention": (models.long_attention, {"5010": "channel sum, function"}),
    "clamps": (models.clamps, dict.fromkeys(CHIPS, "max pool")),
    "i8": (partial(compressed_matmul, "i8"), dict.fromkeys(CHIPS, "i8 weights")),
    "u8": (partial(compressed_matmul, "u8", 120), dict.fromkeys(CHIPS, "convolution")),
    "u4": (partial(compressed_matmul, "u4", 8), {"3720": "i4 weights", "4000": "palette", "5010": "palette"}),
    "i4 in groups": (partial(compressed_matmul, "i4", None, 64), {"3720": "i4 weights", "4000": "palette"}),
    "u4 in groups": (partial(compressed_matmul, "u4", "each", 64), dict.fromkeys(LATER, "palette")),
    "nf4": (partial(compressed_matmul, "nf4"), dict.fromkeys(LATER, "palette")),
    "u2": (partial(compressed_matmul, "u2", 2), dict.fromkeys(LATER, "palette")),
    "i4 activations": (models.four_bit_activations, dict.fromkeys(LATER, "i4 input, i4 output")),
    **{
        kind: (partial(models.eight_bit_floats, kind), {"5010": f"{kind} input, {kind} output, factors"})
        for kind in ("f8e4m3", "f8e5m2")
    },
}


@pytest.mark.parametrize(("name", "chip"), [(name, chip) for name in CASES for chip in CASES[name][1]])
def test_it_uses_the_feature_and_matches_the_cpu(name, chip):
    build, wanted = CASES[name]
    case = build()
    blob = case.compile(chip)
    assert set(wanted[chip].split(", ")) <= models.features(blob)
    assert case.error(blob) <= case.tolerance
