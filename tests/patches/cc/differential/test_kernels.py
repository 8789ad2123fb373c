"""Each file in kernels/ gives the same results on the emulated SHAVE as its host build.

A kernel's first line names its operands, all of one length: `// f32 i8[0,9] -> f32 within 1e-6`. An input
without a range takes any value of its type. Without a tolerance, the bits must match.
"""

import re
import zlib
from pathlib import Path

import numpy as np
import pytest

from blobkit._base.clang import CSource
from tests.patches.cc.differential.compare import (
    DTYPES,
    LEVELS,
    Trial,
    assert_matches_host,
    differences,
    random_values,
)

KERNELS = {path.stem: path for path in sorted((Path(__file__).parent / "kernels").glob("*.c"))}
# far_branches is large by design, and takes seconds to compile.
CASES = [(name, level) for name in KERNELS for level in (["2"] if name == "far_branches" else LEVELS)]
LENGTHS_AND_SKEWS = ((1, 0), (7, 3), (64, 0), (203, 1))


def operand(rng, text, count):
    name, *span = re.split(r"[\[,]", text.rstrip("]"))
    if span:
        return rng.uniform(*map(float, span), count).astype(DTYPES[name])
    return random_values(rng, DTYPES[name], count)


def load(name):
    """The source, its trials and its tolerance."""
    source = CSource.from_file(KERNELS[name])
    inputs, outputs, tolerance = re.match(r"// (.*) -> (.*?)(?: within (.*))?\n", source.text).groups()
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    trials = [
        Trial(*([operand(rng, text, count) for text in side.split()] for side in (inputs, outputs)), skew)
        for count, skew in LENGTHS_AND_SKEWS
    ]
    return source, trials, float(tolerance or 0)


@pytest.mark.parametrize(("name", "level"), CASES)
def test_kernel_matches_its_host_build(name, level):
    source, trials, tolerance = load(name)
    assert_matches_host(source, trials, level, tolerance)


@pytest.mark.parametrize("name", ["gelu", "softmax", "rms_norm", "rotary", "silu_fp16"])
def test_kernel_stays_close_with_fast_math(name):
    source, trials, _ = load(name)
    has_halves = any(output.dtype == np.float16 for output in trials[0].outputs)
    assert_matches_host(source, trials, "2", 2.0**-8 if has_halves else 1e-5, fast_math=True)


@pytest.mark.parametrize("name", ["gelu", "npunlock_window"])
def test_the_narrow_descriptor(name):
    source, trials, tolerance = load(name)
    assert_matches_host(source, trials, "2", tolerance, descriptor_size=0x24)


def test_a_difference_between_the_builds_is_caught():
    text = """#include <blobkit/kernel.h>
        #ifdef __BLOBKIT_HOST__
        #define ZERO -0.0f
        #else
        #define ZERO 0.0f
        #endif
        BLOBKIT_KERNEL(args) { *(float *)bk_data(args, 0) = ZERO; }"""
    with pytest.raises(AssertionError, match="differs at 1 of 3 places"):
        assert_matches_host(CSource(text), [Trial([], [np.zeros(3, np.float32)])], "2")


def test_a_tolerance_forgives_only_small_finite_errors():
    actual = np.float32([1.0000001, 1.001, np.nan, 3e38, np.nan])
    assert differences(actual, np.float32([1, 1, 1, np.inf, -np.nan]), 1e-6).tolist() == [1, 2, 3]
