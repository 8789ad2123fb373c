"""What each kernel in this folder should compute, under the kernel's name."""

import numpy as np


def dropped_tail(x):
    return -x


def overrun(x):
    return 2 * x.astype(np.float64)


def assumed_alignment(x):
    return ~x


def chunk_for_whole(x):
    return x ^ np.arange(x.size).reshape(x.shape)


def half_overflow(a, b):
    return (a.astype(np.float64) + b) / 2


def lost_nan(x):
    return np.maximum(x, 0)


def uninitialised(x):
    return x.sum(axis=-1, keepdims=True, dtype=np.uint32)


def stale_stack(x):
    return (x % 16) ** 2


def swapped_broadcast(a, b):
    return a - b


def short_counter(x):
    return x // 2


def signed_zero(x):
    return np.copysign(1, x)


def wrong_width(x):
    return x.astype(np.float64) + 1
