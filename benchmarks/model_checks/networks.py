"""Small ONNX models of different kinds, with seeded weights, each healthy or with a fault in one layer."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

FAULTY = "faulty"  # the name of the node that has the fault


class Net:
    """Tensors are names. Arrays and numbers become constants."""

    def __init__(self, has_fault=False):
        self._has_fault = has_fault
        self._random = np.random.default_rng(0)
        self._inputs = []
        self._nodes = []
        self._constants = []

    def input(self, *shape, kind=onnx.TensorProto.FLOAT):
        self._inputs.append(helper.make_tensor_value_info(f"x{len(self._inputs)}", kind, shape))
        return self._inputs[-1].name

    def op(self, kind, *operands, name=None, **attributes):
        name = name or f"{kind}_{len(self._nodes)}"
        inputs = [one if isinstance(one, str) else self._constant(one) for one in operands]
        self._nodes.append(helper.make_node(kind, inputs, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def _constant(self, value):
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name

    def weights(self, *shape, fan_in=1):
        return self._random.normal(0, fan_in**-0.5, shape).astype(np.float32)

    def fault(self, x, *shape):
        """One channel changes its sign. `shape` broadcasts to the tensor's, and is long only there."""
        signs = np.ones(shape, np.float32)
        signs.flat[3] = -1
        return self.op("Mul", x, signs, name=FAULTY) if self._has_fault else x

    def dense(self, x, inner, outer):
        product = self.op("MatMul", x, self.weights(inner, outer, fan_in=inner))
        return self.op("Add", product, self.weights(outer, fan_in=100))

    def conv(self, x, inner, outer, side=3, stride=1, groups=1):
        filters = self.weights(outer, inner // groups, side, side, fan_in=inner // groups * side**2)
        geometry = {"pads": [side // 2] * 4, "strides": [stride] * 2, "group": groups}
        return self.op("Conv", x, filters, self.weights(outer, fan_in=100), **geometry)

    def norm(self, x, width):
        return self.op(
            "LayerNormalization", x, 1 + self.weights(width, fan_in=100), self.weights(width, fan_in=100)
        )

    def requantised(self, x, step, zero):
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, step, zero), step, zero)

    def int8(self, *shape, axis):
        """Weights with a step for each output channel, which is `axis`."""
        codes = self._random.integers(-127, 128, shape, np.int8)
        steps = self._random.uniform(0.5, 1.5, shape[axis]) / (73 * np.sqrt(codes.size / shape[axis]))
        zeros = np.zeros(shape[axis], np.int8)
        return self.op("DequantizeLinear", codes, steps.astype(np.float32), zeros, axis=axis)

    def save(self, output, path):
        outputs = [helper.make_empty_tensor_value_info(output)]
        graph = helper.make_graph(self._nodes, "net", self._inputs, outputs, self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        onnx.save(onnx.shape_inference.infer_shapes(model, strict_mode=True), path)
        return path


def cnn(net):
    x = net.op("Relu", net.conv(net.input(1, 3, 32, 32), 3, 16))
    x = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = net.op("Relu", net.fault(net.conv(x, 16, 32), 32, 1, 1))
    return net.op("Softmax", net.dense(net.op("Flatten", net.op("GlobalAveragePool", x)), 32, 10))


def mlp(net):
    x = net.op("Relu", net.dense(net.input(1, 128), 128, 256))
    x = net.op("Relu", net.fault(net.dense(x, 256, 128), 128))
    return net.op("Relu", net.dense(x, 128, 512))


def transformer_block(net):
    x = net.input(1, 32, 64)
    normed = net.norm(x, 64)
    q, k, v = (
        net.op("Transpose", net.op("Reshape", net.dense(normed, 64, 64), [1, 32, 4, 16]), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    mixed = net.op("MatMul", net.op("Softmax", net.op("Mul", net.op("MatMul", q, k), 0.25)), v)
    joined = net.op("Reshape", net.op("Transpose", mixed, perm=[0, 2, 1, 3]), [1, 32, 64])
    x = net.op("Add", x, net.dense(joined, 64, 64))
    hidden = net.op("Gelu", net.fault(net.dense(net.norm(x, 64), 64, 256), 256))
    return net.op("Add", x, net.dense(hidden, 256, 64))


def lstm(net):
    x = net.fault(net.dense(net.input(16, 1, 32), 32, 32), 32)
    gates = [net.weights(1, 128, 32, fan_in=32) for _ in range(2)]
    return net.op("LSTM", x, *gates, net.weights(1, 256, fan_in=100), hidden_size=32)


def mobile_block(net):
    x = net.input(1, 16, 16, 16)
    wide = net.op("HardSwish", net.conv(x, 16, 64, side=1))
    wide = net.op("HardSwish", net.fault(net.conv(wide, 64, 64, groups=64), 64, 1, 1))
    squeezed = net.op("Relu", net.conv(net.op("GlobalAveragePool", wide), 64, 16, side=1))
    gate = net.op("Sigmoid", net.conv(squeezed, 16, 64, side=1))
    return net.op("Add", x, net.conv(net.op("Mul", wide, gate), 64, 16, side=1))


def unet(net):
    fine = net.op("Relu", net.conv(net.input(1, 3, 32, 32), 3, 16))
    coarse = net.op("Relu", net.fault(net.conv(fine, 16, 32, stride=2), 32, 1, 1))
    up = net.op("ConvTranspose", coarse, net.weights(32, 16, 2, 2, fan_in=32), strides=[2, 2])
    return net.op("Sigmoid", net.conv(net.op("Concat", up, fine, axis=1), 32, 4))


def text_classifier(net):
    ids = net.input(4, 24, kind=onnx.TensorProto.INT64)
    x = net.op("Tanh", net.fault(net.dense(net.op("Gather", net.weights(500, 64), ids), 64, 64), 64))
    return net.op("LogSoftmax", net.dense(net.op("ReduceMean", x, [1], keepdims=0), 64, 8))


def detection_head(net):
    """Boxes in pixels beside scores, in one tensor. The fault changes only the scores."""
    x = net.conv(net.input(1, 16, 16, 16), 16, 32)
    x = net.op("Mul", x, net.op("Sigmoid", x))
    boxes = net.op("Mul", net.op("Sigmoid", net.conv(x, 32, 4, side=1)), 640.0)
    scores = net.op("Sigmoid", net.op("Sub", net.fault(net.conv(x, 32, 12, side=1), 12, 1, 1), 3.0))
    return net.op("Reshape", net.op("Concat", boxes, scores, axis=1), [1, 16, 256])


def quantised_cnn(net):
    x = net.requantised(net.input(1, 16, 16, 16), 1 / 30, np.uint8(128))
    for layer in range(3):
        x = net.op("Conv", x, net.int8(32, 32 if layer else 16, 3, 3, axis=0), pads=[1] * 4)
        x = net.op("Relu", net.fault(x, 32, 1, 1) if layer == 1 else x)
        x = net.requantised(x, 1 / 20, np.uint8(0))
    return x


def quantised_mlp(net):
    x = net.requantised(net.input(32, 128), 1 / 30, np.int8(0))
    x = net.op("Relu", net.fault(net.op("MatMul", x, net.int8(128, 128, axis=1)), 128))
    x = net.op("MatMul", net.requantised(x, 1 / 10, np.int8(0)), net.int8(128, 64, axis=1))
    return net.requantised(x, 1 / 12, np.int8(0))


NETWORKS = (cnn, mlp, transformer_block, lstm, mobile_block, unet, text_classifier, detection_head)
QUANTISED = (quantised_cnn, quantised_mlp)


def write(network, path, has_fault=False):
    net = Net(has_fault)
    return net.save(network(net), path)
