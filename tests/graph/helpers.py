import numpy as np

import blobkit.graph as g

F32 = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}


def tensor(*shape, dtype="f32", name="x"):
    return g.input(name, shape=shape, dtype=dtype)


def to_openvino(core, graph):
    import openvino

    ir = g.serialize_ir(graph)
    return core.read_model(ir.xml, openvino.Tensor(np.frombuffer(ir.weights, np.uint8).copy()))


def on_cpu(core, model, inputs):
    """A Graph's or an OpenVINO model's outputs, in order."""
    model = to_openvino(core, model) if isinstance(model, g.Graph) else model
    results = core.compile_model(model, "CPU", F32)(inputs)
    return [results[index] for index in range(len(model.outputs))]
