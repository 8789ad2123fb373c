"""How long the main job takes: `demo`, compiling a kernel, compiling a graph, and running MiniLM.

Each case gets its own cache folder where it must be cold. The peer is the tool that blobkit calls: Intel's
compiler, timed inside the same compile. Cases that need `blobkit setup`, or MiniLM's path in
BLOBKIT_TEST_MINILM, are left out without them.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

import blobkit as npu
from benchmarks.bytecode import compile_blobkit
from blobkit import samples
from blobkit.intel import offline, worker
from blobkit.kernels import building
from tests.kernels import elementwise

ROOT = Path(__file__).parent.parent


def seconds(action, repeats=1):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def command(*arguments, cache):
    env = {**os.environ, "BLOBKIT_CACHE_DIR": cache}
    return lambda: subprocess.run(
        [sys.executable, *arguments], env=env, cwd=ROOT, check=True, capture_output=True
    )


def show(name, value, unit="s"):
    print(f"{name:<64} {value:>9.3g} {unit}", flush=True)


def processes():
    compile_blobkit()
    with tempfile.TemporaryDirectory() as cache:
        bare = seconds(command("-c", "pass", cache=cache), 9)
        show("import blobkit", 1000 * (seconds(command("-c", "import blobkit", cache=cache), 9) - bare), "ms")
        demo = command("-m", "blobkit", "demo", "--backend", "emulator", cache=cache)
        show("demo, empty cache", seconds(demo))
        show("demo, warm", seconds(demo, 5))
        kernel = Path(cache, "k.c")
        output = str(Path(cache, "k.elf"))

        def edited():
            kernel.write_text(samples.GELU.read_text().replace("0.5f", f"0.5{time.time_ns()}f"))
            command("-m", "blobkit", "cc", str(kernel), "-o", output, cache=cache)()

        show("cc on an edited GELU, whole process", seconds(edited, 5))


def quick_start(length=2048):
    x = npu.input("x", shape=(1, length), dtype="f32")
    return npu.Graph([x], [npu.custom(x, source=samples.GELU)], f"graph{time.time_ns()}")


def own_share(name, action):
    """blobkit's time, and that of compiling the C, as shares of that spent waiting for Intel's compiler."""
    intels = []
    c_compilers = []

    def timed(owner, attribute, times):
        function = getattr(owner, attribute)

        def call(*arguments, **keywords):
            started = time.perf_counter()
            try:
                return function(*arguments, **keywords)
            finally:
                times.append(time.perf_counter() - started)

        return mock.patch.object(owner, attribute, call)

    with timed(worker.Worker, "compile", intels), timed(building, "build_kernel", c_compilers):
        total = seconds(action)
    show(f"{name}: Intel's compiler", sum(intels))
    show(f"{name}: compiling the C", 100 * sum(c_compilers) / sum(intels), "%")
    show(f"{name}: blobkit's other work", 100 * ((total - sum(c_compilers)) / sum(intels) - 1), "%")


def graphs():
    npu.compile(quick_start(), compiler="builtin")
    show(
        "builtin links the quick start",
        1000 * seconds(lambda: npu.prepare(quick_start(), compiler="builtin"), 21),
        "ms",
    )
    show(
        "  with its cached kernel put in",
        1000 * seconds(lambda: npu.compile(quick_start(), compiler="builtin"), 21),
        "ms",
    )
    if offline.is_available():
        npu.compile(quick_start(), compiler="offline")
        own_share(
            "10 quick starts", lambda: [npu.compile(quick_start(), compiler="offline") for _ in range(10)]
        )


def minilm(path):
    model = npu.read_model(path, {"*": (1, 128)})
    kernel = unseen((ROOT / "examples/kernels/gelu_erf.c").read_bytes())
    replaced = npu.replace_nodes(model, "type:Gelu", kernel)
    renamed = npu.Graph(
        replaced.inputs, replaced.outputs, f"minilm{time.time_ns()}"
    )  # so that no cache has it
    programs = {"stock": npu.compile(model, compiler="offline", backend="emulator")}
    own_share(
        "MiniLM", lambda: programs.update(custom=npu.compile(renamed, compiler="offline", backend="emulator"))
    )
    tokens = np.random.default_rng(0).integers(1000, 30000, (1, 128))
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": 0 * tokens}
    for name, program in programs.items():
        program.run(inputs)
        warm = seconds(lambda program=program: program.run(inputs), 3)
        show(f"MiniLM, {name}, on the emulator ({program.last_run.shave_cycles:,} cycles)", warm)


def own_operator(name, source, selector, kernel, shapes=None):
    """From the ONNX file to the deployable one, reading included. Its Erf nodes move to an unknown domain."""
    import onnx

    model = onnx.load(source)
    renamed = f"unseen{time.time_ns()}"  # so that no cache has it
    next(node for node in model.graph.node if node.op_type == "MatMul").name = renamed
    for node in (node for node in model.graph.node if node.op_type == "Erf"):
        node.domain = "com.example"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(model, path)
        del model
        custom = {selector: kernel}
        deployable = Path(folder, "model.npu.onnx")
        own_share(
            name, lambda: npu.compile_model(path, custom, shapes=shapes, compiler="offline").save(deployable)
        )


def unseen(kernel):
    """So that the kernel is compiled too."""
    return f"typedef int unseen{time.time_ns()};\n".encode() + kernel


def own_operators(minilm_path):
    example = ROOT / "examples/own_operator"
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, example / "make_model.py"], cwd=folder, check=True)
        small = Path(folder, "model.onnx")
        snake = (example / "snake.c").read_bytes()
        npu.compile_model(small, {"type:Snake": snake}, compiler="offline")  # loads the libraries
        own_operator("Snake, kernel cached", small, "type:Snake", snake)
        own_operator("Snake, kernel edited", small, "type:Snake", unseen(snake))
    if minilm_path:
        erf = elementwise("erff(a)", ["f32"])
        own_operator("MiniLM, ONNX to ONNX", minilm_path, "type:Erf", unseen(erf), {"*": (1, 128)})


if __name__ == "__main__":
    processes()
    graphs()
    if offline.is_available() and os.environ.get("BLOBKIT_TEST_MINILM"):
        minilm(os.environ["BLOBKIT_TEST_MINILM"])
    if offline.is_available():
        own_operators(os.environ.get("BLOBKIT_TEST_MINILM"))
