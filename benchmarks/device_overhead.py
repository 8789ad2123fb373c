"""Measure what blobkit adds to one inference on a device, and whether memory grows.

    python -m benchmarks.device_overhead

The device is the tests' stand-in for Level Zero, set to finish each job at once, so the time is blobkit's and
ctypes'. The result is Markdown, in CPU time. The exit code is 1 if a path misses the target or memory grows.
"""

import os
import sys
import tempfile
import time

import numpy as np
import psutil

import blobkit
from blobkit import samples
from blobkit.formats.blob import BlobFile
from blobkit.running.backends import open_session
from tests.device.fixtures import live_objects
from tests.device.stand_in import StandIn

TARGET_MICROSECONDS = 30
RUNS = 100_000
WARM_UP = 2_000
# Under three bytes a run: the smallest object that could leak has sixteen.
GROWTH_ALLOWED = 256 << 10


def paths():
    """Each way to run an FP32 blob of 2,048 elements, as a function."""
    session = open_session(BlobFile(samples.ABS_F32.read_bytes()), "npu")
    plain = np.ones((1, 2048), np.float32)
    x, y = (session.allocate(plain.shape, "f32") for _ in range(2))
    for _ in range(2):
        session.run([x], [y])
    runner = session._loaded.runner
    (commands,) = runner._lists.values()

    def bare():
        runner._submit(runner._queue, 1, commands.as_array, runner._fence)
        runner._synchronize(runner._fence, 1)
        runner._reset(runner._fence)

    yield "The three Level Zero calls alone", bare
    yield "Session, shared arrays", lambda: session.run([x], [y])
    yield "Session, ordinary arrays", lambda: session.run([plain])

    source = blobkit.input("x", shape=plain.shape, dtype="f32")
    graph = blobkit.Graph([source], [blobkit.custom(source, source=samples.GELU)])
    program = blobkit.compile(graph, compiler="builtin", toolchain="open", backend="npu")
    inputs = program.shared_inputs()
    outputs = program.shared_outputs()
    named = {"x": plain}
    yield "Program.run, shared arrays", lambda: program.run(inputs, outputs=outputs)
    yield "Program.run, ordinary arrays", lambda: program.run(named)


def measure(run, npu):
    def state():
        return np.array([psutil.Process().memory_info().rss, sys.getallocatedblocks(), live_objects(npu)])

    for _ in range(WARM_UP):
        run()
    state()
    before = state()
    start = time.thread_time()
    for _ in range(RUNS):
        run()
    return (time.thread_time() - start) / RUNS * 1e6, *(state() - before)


def main():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        npu = StandIn(folder)
        npu.config.idle = True
        os.environ.update(npu.environment)
        rows = [(name, *measure(run, npu)) for name, run in paths()]
        npu.close()
    print(
        f"| Path | Microseconds a run | Growth over {RUNS:,} runs: bytes | Python blocks | Driver objects |"
    )
    print("|---|--:|--:|--:|--:|")
    for name, microseconds, resident, blocks, objects in rows:
        print(f"| {name} | {microseconds:.1f} | {resident:,} | {blocks:,} | {objects} |")
    missed = any(row[1] >= TARGET_MICROSECONDS or row[2] > GROWTH_ALLOWED or row[4] > 0 for row in rows)
    return int(missed or bool(npu.violations))


if __name__ == "__main__":
    sys.exit(main())
