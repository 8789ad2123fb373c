"""Run one kernel on the emulated SHAVE and as a host build, and compare what they store."""

from dataclasses import dataclass, replace

import numpy as np

from blobkit._base.clang import CSource
from blobkit.formats.chips import DEFAULT_CHIP
from blobkit.formats.kernels.descriptor import DEFAULT_DESCRIPTOR_SIZE
from blobkit.oracle.host import build_host_kernel
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage
from blobkit.patches.cc import compile_c, vector_definition
from tests.patches.cc.support import assert_keeps_to_the_evidence

LEVELS = ("0", "2", "s")  # one for each way that the back end works
DTYPES = {
    f"{kind}{8 * size}": np.dtype(f"{kind}{size}")
    for kind in "iuf"
    for size in (1, 2, 4, 8)
    if (kind, size) != ("f", 1)
}
JUNK = 0x2B  # a finite number in every type, since kernels may read their outputs
BUDGET = 200_000_000


@dataclass(frozen=True)
class Trial:
    inputs: list
    outputs: list  # only their shapes and dtypes matter
    skew: int = 0
    attributes: bytes = b""

    def staged(self, descriptor_size=DEFAULT_DESCRIPTOR_SIZE):
        return stage(
            self.inputs,
            self.outputs,
            attributes=self.attributes,
            skew=self.skew,
            junk=JUNK,
            descriptor_size=descriptor_size,
        )


def random_values(rng, dtype, count):
    """Integers of every length, or floats that are mostly moderate; both with their extremes."""
    if dtype.kind == "f":
        info = np.finfo(dtype)
        values = (rng.normal(size=count) * 2.0 ** rng.integers(-4, 7, count)).astype(dtype)
        extremes = [
            0,
            -0.0,
            1,
            -1,
            0.5,
            2.5,
            -3,
            info.max,
            info.tiny,
            info.tiny / -8,
            np.inf,
            -np.inf,
            np.nan,
        ]
    else:
        info = np.iinfo(dtype)
        shifts = rng.integers(-info.bits, info.bits, count).clip(0).astype(dtype)
        values = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype) >> shifts
        extremes = [0, 1, info.min, info.max, info.max // 2 + 1, -1 if info.min else 2]
    return np.where(rng.random(count) < 0.12, rng.choice(np.array(extremes, dtype), count), values)


def differences(actual, expected, tolerance=0, signed_zeros=True):
    """Where two outputs differ. All NaNs are alike. A tolerance is relative, and absolute below 1."""
    if actual.dtype.kind != "f":
        return np.flatnonzero(actual != expected)
    same = actual == expected
    if signed_zeros:
        same &= np.signbit(actual) == np.signbit(expected)
    same |= np.isnan(actual) & np.isnan(expected)
    if tolerance:
        with np.errstate(all="ignore"):
            a, b = actual.astype(np.float64), expected.astype(np.float64)
            same |= np.isfinite(b) & (np.abs(a - b) <= tolerance * np.maximum(np.abs(b), 1))
    return np.flatnonzero(~same)


def assert_matches_host(
    source: CSource,
    trials,
    level,
    tolerance=0,
    descriptor_size=DEFAULT_DESCRIPTOR_SIZE,
    chip=DEFAULT_CHIP,
    fast_math=False,
):
    sized = replace(source, definitions=(vector_definition(chip), *source.definitions))
    host = build_host_kernel(sized, descriptor_size)
    kernel = compile_c(
        source,
        descriptor_size=descriptor_size,
        optimization=level,
        chip=chip,
        fast_math=fast_math,
        verify=True,
    ).kernel
    assert_keeps_to_the_evidence(kernel)
    for trial in trials:
        ours, theirs = trial.staged(descriptor_size), trial.staged(descriptor_size)
        reference = host.run(theirs.memory, theirs.call, chip=chip)
        assert not reference.warnings and any(flags.any() for flags in reference.written), (
            "a poor test kernel"
        )
        ShaveCore(ours.memory, chip).run(kernel, ours.call, BUDGET)
        for index, (actual, expected) in enumerate(zip(ours.outputs, theirs.outputs, strict=True)):
            wrong = differences(actual, expected, tolerance, signed_zeros=not fast_math)
            assert not len(wrong), (
                f"{source.name} at -O{level}, skew {trial.skew}: output {index} ({actual.dtype}) differs at"
                f" {len(wrong)} of {actual.size} places. At {wrong[:4]},"
                f" SHAVE has {actual.ravel()[wrong[:4]]} and the host {expected.ravel()[wrong[:4]]}"
            )
