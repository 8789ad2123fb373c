"""Blobs with kernels of our own, each built once."""

from functools import cache

import numpy as np

import blobkit
from blobkit.formats.blob import BlobFile
from blobkit.running.arrays import random_inputs
from tests.data import BLOBS

TEMPLATE = """#include <blobkit/kernel.h>
BLOBKIT_KERNEL(args) {
    const _Float16 *x = bk_data(args, 0);
    _Float16 *y = bk_data(args, 1);
    for (unsigned i = 0; i < bk_count(args, 1) + EXTRA; i++) y[i] = x[i] + x[i];
}"""


@cache
def doubling(carrier=BLOBS["abs_f16"], extra=0):
    """With `extra`, it writes that many elements past its output."""
    return blobkit.open(carrier).patch(TEMPLATE.encode(), definitions=[f"EXTRA={extra}"], toolchain="open")


@cache
def stock(name="abs_f16"):
    return BlobFile(BLOBS[name].read_bytes())


def inputs_for(blob, seed=0):
    ports = blob.metadata.inputs if isinstance(blob, BlobFile) else blob.inputs
    return list(random_inputs(ports, seed, (-4, 4)).values())


def runs_abs(session, seed=0):
    (x,) = inputs_for(stock(), seed)
    return np.array_equal(session.run([x])["y"], np.abs(x))
