"""all-MiniLM-L6-v2 with its six GELUs replaced by a C kernel, against OpenVINO on the CPU.

    python examples/minilm.py model.onnx

The model is `onnx/model.onnx` of Xenova/all-MiniLM-L6-v2. Needs `blobkit setup` and the `models` extra.
"""

import sys
from pathlib import Path

import numpy as np

import blobkit as npu

sys.modules["openvino_telemetry"] = None  # or importing openvino sends usage reports
import openvino  # noqa: E402

if len(sys.argv) != 2:
    raise SystemExit(__doc__)
model = sys.argv[1]
kernel = Path(__file__).parent / "kernels" / "gelu_erf.c"
program = npu.compile_model(model, {"type:Gelu": kernel}, shapes={"*": (1, 128)})

tokens = np.random.default_rng(0).integers(1000, 30000, (1, 128))
inputs = {
    "input_ids": tokens,
    "attention_mask": np.ones_like(tokens),
    "token_type_ids": np.zeros_like(tokens),
}
result = program.run(inputs)["last_hidden_state"].ravel().astype(np.float64)

on_cpu = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
expected = on_cpu(inputs)[0].ravel()
cosine = result @ expected / np.linalg.norm(result) / np.linalg.norm(expected)
nodes = len(program.graph.custom_nodes)
print(f"MiniLM with {nodes} custom nodes: cosine {cosine:.6f} to the CPU (ran on: {program.backend})")
raise SystemExit(int(not cosine >= 0.9999))
