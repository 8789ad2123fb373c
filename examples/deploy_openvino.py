"""Put your own kernel in a model that OpenVINO compiled, and run the result with OpenVINO alone.

    pip install openvino
    python examples/deploy_openvino.py

It needs an NPU, and exits with 3 if there is none. Only `patch` uses blobkit: an application would ship the
patched file, and call `infer`.
"""

import io
import sys

import numpy as np

sys.modules["openvino_telemetry"] = None  # or importing OpenVINO sends usage reports

import openvino as ov  # noqa: E402
import openvino.opset13 as ops  # noqa: E402

SHAPE = (1, 2048)
KERNEL = b"""
#include <blobkit/kernel.h>
BLOBKIT_KERNEL(args) {
    const _Float16 *x = bk_data(args, 0);
    _Float16 *y = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) y[i] = x[i] > 0 ? x[i] * x[i] : 0;
}
"""


def squared_relu(x):
    return np.maximum(x.astype(np.float32), 0) ** 2


def export_carrier(core, device="NPU"):
    """A model in which Abs holds the place of our operation, as `export_model` writes it."""
    x = ops.parameter(SHAPE, np.float16, name="x")
    stream = io.BytesIO()
    core.compile_model(ov.Model([ops.abs(x)], [x]), device).export_model(stream)
    return stream.getvalue()


def patch(export):
    """The same export, with our kernel in it. OpenVINO has no pre-flight, so the emulator tries it here."""
    import blobkit

    patched = blobkit.open(export).patch(KERNEL)
    if patched.verify() or not patched.check(squared_relu, backend="emulator"):
        raise SystemExit("The patched blob is wrong on the emulator, so it stays off the device.")
    return patched.to_bytes()


def infer(core, export, x, device="NPU"):
    return core.import_model(io.BytesIO(export), device)(x)[0]


def main():
    core = ov.Core()
    if "NPU" not in core.available_devices:
        print("OpenVINO finds no NPU. `blobkit doctor` says why.", file=sys.stderr)
        return 3
    x = np.linspace(-4, 4, SHAPE[1], dtype=np.float16).reshape(SHAPE)
    y = infer(core, patch(export_carrier(core)), x)
    print(f"Ran on OpenVINO's NPU plugin. Max error: {np.abs(y - squared_relu(x)).max():.3g}")
    return int(not np.allclose(y, squared_relu(x), rtol=2e-3, atol=1e-4))


if __name__ == "__main__":
    sys.exit(main())
