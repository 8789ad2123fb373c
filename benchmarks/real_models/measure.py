"""The steps that are measured, each in a process of its own. Each prints one JSON object.

python -m benchmarks.real_models.measure {cpu,compile,emulate} FOLDER MODEL FORM [CHIP]
"""

import json
import re
import sys
import time
from pathlib import Path

import numpy as np
import psutil

import blobkit
from benchmarks.real_models.catalogue import BUILD_FLAGS, Row
from blobkit.graph.models import import_openvino

CPU_RUNS = 3
# Otherwise the CPU may work in bfloat16, and quantises the activations of a model with integer weights.
_CPU_SETTINGS = {
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    "INFERENCE_NUM_THREADS": "1",
}
# For the right answer: the integer kernels of a CPU without VNNI saturate their sums at 16 bits.
_QUANTISERS_IN_FP32 = {"LP_TRANSFORMS_MODE": False}


def timed(action):
    start = time.process_time()
    result = action()
    return time.process_time() - start, result


def peak_memory():
    status = Path("/proc/self/status")  # Linux passes a parent's peak on to its child, except in VmHWM
    if status.exists():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1])
    return psutil.Process().memory_info().peak_wset


def cosine(got, expected):
    """0 if there is an infinity or a NaN."""
    a, b = (np.asarray(array, np.float64).ravel() for array in (got, expected))
    if not (np.isfinite(a).all() and a.any()):
        return 0.0
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))


def on_cpu(row):
    core = import_openvino().Core()
    request = core.compile_model(row.ir, "CPU", _CPU_SETTINGS).create_infer_request()
    inputs = dict(np.load(row.inputs))
    outputs = request.infer(inputs)
    seconds = min(timed(lambda: request.infer(inputs))[0] for _ in range(CPU_RUNS))
    if row.form == "int8":
        outputs = core.compile_model(row.ir, "CPU", _CPU_SETTINGS | _QUANTISERS_IN_FP32)(inputs)
    np.savez(row.expected, **{port.any_name: array for port, array in outputs.items()})
    return {"cpu_seconds": seconds}


def compile_blob(row):
    flags = BUILD_FLAGS.get((row.model, row.chip), "")
    blobkit.compile_model(row.ir, chip=row.chip, compiler="offline", build_flags=flags).save(row.blob)
    return {}


def on_emulator(row):
    inputs = dict(np.load(row.inputs))
    program = blobkit.load(row.blob, backend="emulator")
    first = timed(lambda: program.run(inputs))[0]
    seconds, outputs = timed(lambda: program.run(inputs))
    peak = peak_memory()
    return {
        "cosine": min(cosine(outputs[name], array) for name, array in np.load(row.expected).items()),
        "first_seconds": first,
        "seconds": seconds,
        "peak_bytes": peak,
        "blob_bytes": row.blob.stat().st_size,
    }


def main(step, folder, *names):
    action = {"cpu": on_cpu, "compile": compile_blob, "emulate": on_emulator}[step]
    try:
        result = action(Row(Path(folder), *names))
    except blobkit.MissingToolError:
        raise
    except blobkit.BlobkitError as error:
        result = {"stopped": step, "error": f"{type(error).__name__}: {' '.join(error.cause.split())}"}
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
