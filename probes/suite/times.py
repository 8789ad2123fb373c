"""A few blobs, each of which leans on one cost of the time model, timed beside their estimates."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from blobkit import samples
from blobkit.blob import Blob
from blobkit.device.errors import DeviceLost
from blobkit.formats.blob import BlobFile
from blobkit.graph import Graph, input, op
from blobkit.probes.discovery import Lab
from blobkit.probes.operations import OPERATIONS
from blobkit.probes.results import Result
from blobkit.probes.running import Run, on_device
from blobkit.probes.suite.checks import Check
from blobkit.running.arrays import random_inputs
from blobkit.running.bench import measure

RUNS = 50
WARMUP = 5


def _abs(dtype: str, shape: tuple[int, ...], lab: Lab) -> Blob:
    operation = OPERATIONS["Abs"]
    return lab.compile(operation.graph(dtype, shape), operation.config(dtype))


def _gelu(lab: Lab) -> Blob:
    return _abs("f32", (64, 2048), lab).patch(samples.GELU, toolchain=lab.toolchain)


def _matmul(lab: Lab) -> Blob:
    x = input("x", shape=(512, 1024), dtype="f16")
    weights = np.random.default_rng(0).uniform(-0.1, 0.1, (1024, 1024)).astype(np.float16)
    return lab.compile(Graph([x], [op("MatMul", x, weights)], "MatMul"))


_BLOBS: dict[str, Callable[[Lab], Blob]] = {
    "launch": partial(_abs, "f16", (1, 2048)),
    "dma": partial(_abs, "f16", (2048, 2048)),
    "shave": _gelu,
    "dpu": _matmul,
}


def checks(lab: Lab) -> Iterator[Check]:
    return (Check(f"time/{name}", partial(_time, lab, make)) for name, make in _BLOBS.items())


def _time(lab: Lab, make: Callable[[Lab], Blob], name: str) -> Result:
    """No time is wrong, so only a loss or a crash fails."""
    blob = BlobFile(make(lab).to_bytes())
    inputs = list(random_inputs(blob.metadata.inputs, 0, (-4, 4)).values())
    modelled = measure(blob, inputs, "emulator", 1, 0)
    assert modelled.estimate
    estimated = modelled.estimate.total_us
    detail = f"estimated {estimated:,.0f} us, with {modelled.shave_cycles:,} SHAVE cycles"
    result = Result(name, "recorded", detail=detail, backend="emulator")
    first = on_device(blob, inputs, lab.backend, result)
    if not isinstance(first, Run):
        return first or result
    try:
        latency = measure(blob, inputs, lab.backend, RUNS, WARMUP).latency
    except DeviceLost as loss:
        return replace(
            result, status="lost", blame="device", symptom="loss", detail=loss.cause, backend="npu"
        )
    assert latency
    measured = f"median {latency.median:,.0f} us ({latency.median / estimated:.2f} of that)"
    return replace(
        result, backend="npu", detail=f"{detail}; measured {measured}, least {latency.min:,.0f} us"
    )
