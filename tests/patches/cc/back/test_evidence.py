"""The compiler's code keeps to what Intel's kernels show to be safe."""

import numpy as np
import pytest

from blobkit.formats.chips import CORES
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage
from tests.patches.cc.support import compiled

STORES_THEN_LOADS = """
    __attribute__((noinline)) static int first(const int *y) { return y[0]; }
    BLOBKIT_KERNEL(args) {
        const int *x = bk_data(args, 0);
        int *y = bk_data(args, 1);
        y[x[0]] = 7;
        y[2] = y[0] + y[1];
        y[x[1]] = 8;
        y[3] = first(y);
        for (int i = 4; i < x[2]; i++) y[i] = y[i - 1 - x[0]] + y[i - 1];
    }"""


@pytest.mark.parametrize("level", ["0", "2"])
@pytest.mark.parametrize("chip", CORES)
def test_loads_wait_for_stores_that_may_overlap(chip, level):
    """The emulator faults on a load that comes too soon."""
    staged = stage([np.int32([0, 0, 7])], [np.zeros(7, np.int32)], junk=0)
    ShaveCore(staged.memory, chip).run(compiled(STORES_THEN_LOADS, level, chip=chip).kernel, staged.call)
    assert staged.outputs[0].tolist() == [8, 0, 7, 8, 16, 32, 64]
