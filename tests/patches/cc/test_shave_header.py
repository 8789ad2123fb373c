"""The vectors of the chip's own width in <blobkit/shave.h>, on the SHAVE and in the host build."""

import numpy as np
import pytest

from blobkit._base.clang import CSource
from blobkit.formats.chips import core_of
from blobkit.oracle.host import build_host_kernel
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage
from blobkit.patches.cc import compile_c, vector_definition

VECTORS = 40
SOURCE = """#include <blobkit/kernel.h>
#include <blobkit/shave.h>
BLOBKIT_KERNEL(args) {
    const bk_halfv *h = bk_data(args, 0);
    const bk_floatv *f = bk_data(args, 1);
    const bk_intv *n = bk_data(args, 2);
    float *found = bk_data(args, 3);
    bk_halfv *y = bk_data(args, 4);
    for (unsigned k = 0; k < bk_count(args, 0) / BLOBKIT_HALF_LANES; k++, found += 9) {
        found[0] = bk_sum_halfv(h[k]), found[1] = bk_max_halfv(h[k]), found[2] = bk_argmax_halfv(h[k]);
        found[3] = bk_sum_floatv(f[k]), found[4] = bk_max_floatv(f[k]), found[5] = bk_argmax_floatv(f[k]);
        found[6] = bk_sum_intv(n[k]), found[7] = bk_max_intv(n[k]), found[8] = bk_argmax_intv(n[k]);
    }
    for (unsigned k = 0; k < bk_count(args, 0) / BLOBKIT_HALF_LANES; k++)
        y[k] = bk_tanhv(bk_narrow(bk_widen_high(h[k]), 0.25f * bk_widen_low(h[k])));
}"""


def searches(x):
    none = np.isnan(x).all(1)
    return x.sum(1), np.fmax.reduce(x, 1), np.where(none, 0, np.nan_to_num(x, nan=-99).argmax(1))


@pytest.mark.parametrize(
    ("chip", "level"), [("3720", "2"), ("4000", "2"), ("5010", "0"), ("3720", "host"), ("4000", "host")]
)
def test_horizontal_operations_and_conversions(chip, level):
    lanes = core_of(chip).vector_bytes // 4
    rng = np.random.default_rng(0)
    h, f, n = (
        rng.integers(-9, 9, (VECTORS, count)).astype(dtype)
        for count, dtype in ((2 * lanes, np.float16), (lanes, np.float32), (lanes, np.int32))
    )
    for floats in (h, f):
        floats[0] = np.nan
        floats[1, ::3] = np.nan
    staged = stage([h, f, n], [np.empty((VECTORS, 9), np.float32), h], skew=1)
    if level == "host":
        host = build_host_kernel(CSource(SOURCE, definitions=(vector_definition(chip),)))
        host.run(staged.memory, staged.call)
    else:
        built = compile_c(CSource(SOURCE), chip=chip, optimization=level, verify=True)
        ShaveCore(staged.memory, chip).run(built.kernel, staged.call)
        assert level == "0" or (built.loops[-1].lanes, built.loops[-1].cycles <= 5) == (2 * lanes, True)
    found, y = staged.outputs
    expected = [column for x in (h, f, n) for column in searches(x.astype(np.float64))]
    np.testing.assert_array_equal(found, np.transpose(expected))
    np.testing.assert_allclose(y, np.tanh(np.hstack([h[:, lanes:], h[:, :lanes] / 4])), atol=1e-3)
