"""Small models that make Intel's compiler use each feature of the DPU. Every call gives the same model."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from blobkit.formats.blob import BlobFile
from blobkit.formats.tasks.schedule import DpuTask
from blobkit.intel.offline import compile_ir
from blobkit.oracle.emulator import emulate
from tests.oracle.later_chips.sweep import openvino

CHIPS = ("3720", "4000", "5010")
# Its own int8 convolutions overflow on processors without VNNI, so the CPU works in floats throughout.
_CPU = {
    "LP_TRANSFORMS_MODE": "NO",
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    "SNIPPETS_MODE": "DISABLE",
}


class Net:
    """An FP32 model under construction, with its inputs."""

    def __init__(self, seed=0):
        self.ov = openvino()
        self.op = self.ov.opset13
        self.rng = np.random.default_rng(seed)
        self.parameters = []
        self.inputs = []

    def normal(self, *shape, scale=1):
        return self.rng.normal(0, scale, shape).astype("f2").astype("f4")

    def input(self, *shape, scale=1):
        self.inputs.append(self.normal(*shape, scale=scale))
        self.parameters.append(self.op.parameter(shape, np.float32, name=f"x{len(self.inputs)}"))
        return self.parameters[-1]

    def quantise(self, x, step=1 / 24, zero=128):
        low, high = np.float32(-zero * step), np.float32((255 - zero) * step)
        return self.op.fake_quantize(x, low, high, low, high, 256)

    def weights(self, *shape, axis=0, quantised=False, density=1.0):
        """Quantised ones are symmetric int8, with a scale for each index along `axis`."""
        values = self.normal(*shape, scale=(density * np.prod(shape) / shape[axis]) ** -0.5)
        values *= self.rng.random(shape) < density
        if not quantised:
            return self.op.constant(values)
        others = tuple(other for other in range(len(shape)) if other != axis)
        steps = np.maximum(np.abs(values).max(others, keepdims=True), 1e-3) / 127
        codes = self.op.constant(np.rint(values / steps).astype("i1"))
        return self.op.multiply(self.op.convert(codes, np.float32), steps.astype("f4"))

    def conv(self, x, channels, size=3, stride=1, dilation=1, **weights):
        """With a bias. It is depthwise if `channels` is None."""
        pads = [size // 2 * dilation] * 2
        geometry = [stride] * 2, pads, pads, [dilation] * 2
        if channels is None:
            y = self.op.group_convolution(x, self.weights(x.shape[1], 1, 1, size, size, **weights), *geometry)
        else:
            y = self.op.convolution(x, self.weights(channels, x.shape[1], size, size, **weights), *geometry)
        return self.op.add(y, self.normal(1, y.shape[1], 1, 1, scale=0.2))

    def deconv(self, x, channels, size, **weights):
        filters = self.weights(x.shape[1], channels, size, size, axis=1, **weights)
        return self.op.convolution_backprop_data(x, filters, [2, 2])

    def max_pool(self, x, size, stride):
        pads = [(size - 1) // 2] * 2
        return self.op.max_pool(x, [stride] * 2, [1, 1], pads, pads, [size] * 2).output(0)

    def average_pool(self, x, size):
        return self.op.avg_pool(x, [size] * 2, [0, 0], [0, 0], [size] * 2, False)

    def leaky(self, x, slope):
        return self.op.prelu(x, np.float32([slope]))

    def resize(self, x, factor, mode="linear_onnx"):
        return self.op.interpolate(x, np.float32([factor] * 2), mode, "scales", axes=np.int64([2, 3]))

    def attention(self, q, k, v):
        scores = self.op.multiply(self.op.matmul(q, k, False, True), np.float32(q.shape[3] ** -0.5))
        return self.op.matmul(self.op.softmax(scores, 3), v, False, False)

    def case(self, *outputs, tolerance=5e-3, options=""):
        results = [self.op.result(output) for output in outputs]
        return Case(self.ov.Model(results, self.parameters, "model"), self.inputs, tolerance, options)


class Case(NamedTuple):
    model: object
    inputs: list
    tolerance: float  # the largest error, as a share of the largest value
    options: str  # for NPU_COMPILATION_MODE_PARAMS

    def compile(self, chip, version=None):
        with tempfile.TemporaryDirectory() as folder:
            xml = Path(folder, "model.xml")
            openvino().save_model(self.model, xml, compress_to_fp16=False)
            names = {}  # OpenVINO numbers its nodes across models, which would defeat the compiler's cache
            text = re.sub(
                rb'(?<=")[A-Za-z0-9]+_\d+',
                lambda m: names.setdefault(m[0], b"n%d" % len(names)),
                xml.read_bytes(),
            )
            weights = xml.with_suffix(".bin").read_bytes()
        config = {"NPU_COMPILATION_MODE_PARAMS": self.options} if self.options else {}
        return BlobFile(compile_ir(text, weights, chip=chip, config=config, version=version))

    def expected(self):
        return list(openvino().Core().compile_model(self.model, "CPU", _CPU)(self.inputs).values())

    def error(self, blob):
        outputs = emulate(blob, self.inputs).outputs
        return max(map(relative_error, outputs, self.expected()))


def relative_error(got, expected):
    return float(np.nan_to_num(np.abs(got - expected), nan=np.inf).max() / np.abs(expected).max())


def workloads(blob):
    return [work for task in blob.schedule.tasks if isinstance(task, DpuTask) for work in task.workloads()]


def features(blob):
    """What the blob's workloads use, in words."""
    found = set()
    for work in workloads(blob):
        source, finish = work.sources[0], work.finish
        found |= {work.operation, f"{source.coding.dtype} input", f"{work.destination.dtype} output"}
        uses = {
            "pointers": source.sparsity and source.sparsity.pointers,
            "sparse input": source.sparsity and not source.sparsity.pointers,
            "sparse output": work.destination.bitmap,
            "sparse weights": work.weights and work.weights.sparse,
            "palette": work.weights and work.weights.coding.palette,
            "factors": source.factor != 1,
            "function": finish.function_table,
            "gain": finish.gain != 1,
            "slope": finish.negative_scale or finish.negative_slope not in (0, 1),
            "table without weights": finish.table and not work.weights,
        }
        found |= {name for name, is_used in uses.items() if is_used}
        if work.weights:
            found.add(f"{work.weights.coding.dtype} weights")
    return found


def compressed_matmul(kind, zero=None, group=None):
    """Weights as NNCF compresses them. `zero` is one zero point, or "each" for one with each scale."""
    net = Net()
    op, element = net.op, getattr(net.ov.Type, kind)
    shape = [128, 256 // group, group] if group else [128, 256]
    codes = net.ov.Tensor(element, shape)
    raw = codes.data.reshape(-1).view("u1")
    raw[:] = net.rng.integers(0, 256, raw.shape, "u1") & (0xBF if kind.startswith("f8") else 0xFF)
    weights = op.convert(net.ov.op.Constant(codes), np.float16)
    levels, scales = 1 << element.bitwidth, [*shape[:-1], 1]
    if zero is not None:
        zeros = (
            net.rng.integers(levels // 4, levels * 3 // 4, scales)
            if zero == "each"
            else np.full([1] * len(shape), zero)
        )
        constant = net.ov.op.Constant(element, net.ov.Shape(list(zeros.shape)), zeros.ravel().tolist())
        weights = op.subtract(weights, op.convert(constant, np.float16))
    weights = op.multiply(weights, (net.rng.uniform(0.5, 1.5, scales) / (4 * levels)).astype("f2"))
    if group:
        weights = op.reshape(weights, [128, 256], False)
    return net.case(op.matmul(net.input(1, 4, 256), op.convert(weights, np.float32), False, True))


def residual_block():
    net = Net()
    op, q = net.op, net.quantise
    x = q(op.relu(net.conv(q(net.input(1, 3, 32, 32), zero=114), 32, 5, 2, quantised=True)), 1 / 48, 0)
    x = q(net.max_pool(x, 3, 2), 1 / 48, 0)
    x = q(op.relu(op.add(x, q(net.conv(x, 32, quantised=True), 1 / 20, 131))), 1 / 30, 0)
    x = q(net.leaky(net.conv(x, None, quantised=True), 0.1), 1 / 20, 30)
    x = q(net.average_pool(x, 2), 1 / 20, 30)
    return net.case(net.leaky(net.conv(x, 24, 1, quantised=True), 0.2), tolerance=0.02)


def floats_into_integers():
    """A leaky ReLU or a function, and then a quantiser's scale."""
    net = Net()
    x = net.quantise(net.leaky(net.conv(net.input(1, 32, 8, 8), 32), 0.25), 1 / 40, 40)
    x = net.quantise(net.op.swish(net.conv(x, 32, quantised=True)), 1 / 40, 12)
    return net.case(net.conv(x, 16, quantised=True), tolerance=0.02)


def scales_by_channel():
    """Each channel of an activation has its own step, as NNCF gives it before a depthwise convolution."""
    net = Net()
    steps = net.rng.uniform(1 / 40, 1 / 20, (1, 32, 1, 1))
    x = net.op.add(net.quantise(net.input(1, 32, 8, 8)), net.quantise(net.input(1, 32, 8, 8), 1 / 30, 120))
    x = net.conv(net.quantise(x, steps), None, quantised=True)
    return net.case(net.average_pool(net.quantise(x, 2 * steps), 2), tolerance=0.04)


def quantised_upsampling():
    net = Net()
    x = net.quantise(net.conv(net.quantise(net.input(1, 32, 12, 12)), 48, quantised=True), zero=120)
    x = net.quantise(
        net.conv(net.quantise(net.resize(x, 2, "nearest"), zero=120), 32, quantised=True), zero=110
    )
    return net.case(net.deconv(x, 16, 3, quantised=True), tolerance=0.02)


def bilinear_by_pointers():
    net = Net()
    y = net.conv(net.resize(net.conv(net.input(1, 16, 40, 40), 96, 1), 2), 16, 1)
    return net.case(y, options="enable-se-ptrs-operations=true")


def sparse_activations(side, channels, quantised=False):
    """A large side is split among tiles by rows, and a small one by channels."""
    net = Net()
    x = net.input(1, 32, side, side)
    for zero in (128, 0, 20):
        x = net.op.relu(
            net.conv(net.quantise(x, zero=zero) if quantised else x, channels, quantised=quantised)
        )
    return net.case(x, tolerance=0.02 if quantised else 5e-3, options="enable-activation-sparsity=true")


def sparse_weights():
    net = Net()
    x = net.quantise(net.conv(net.input(1, 64, 16, 16), 64, density=0.2), zero=120)
    return net.case(net.conv(x, 64, quantised=True, density=0.2), tolerance=0.02)


def long_attention(scale=1):
    net = Net()
    q, k = (net.input(1, 2, 384, 32, scale=scale) for _ in "qk")
    return net.case(net.attention(q, k, net.input(1, 2, 384, 32)), tolerance=5e-3 * scale**2)


def clamps():
    net = Net()
    op, x = net.op, net.input(1, 32, 8, 8, scale=3)
    pool = op.clamp(net.max_pool(x, 2, 1), 0, 1)
    return net.case(op.clamp(net.conv(x, 32), 0, 6), op.clamp(net.conv(x, 32), -0.5, 1), pool)


def eight_bit_floats(kind, last_scale=1):
    """A residual block in FP8. `last_scale` is what the sum is multiplied by before it is rounded."""
    net = Net()

    def rounded(x, scale):
        return net.op.fake_convert(x, np.float32(scale), np.float32(0), destination_type=kind)

    shape = net.ov.Shape([32, 32, 3, 3])
    codes = net.ov.op.Constant(getattr(net.ov.Type, kind), shape, net.normal(32 * 32 * 9).tolist())
    weights = net.op.multiply(net.op.convert(codes, np.float32), np.full((32, 1, 1, 1), 1 / 16, "f4"))
    x = rounded(net.input(1, 32, 8, 8), 2)
    y = net.op.add(rounded(net.op.convolution(x, weights, *[[1, 1]] * 4), 8), x)
    return net.case(net.average_pool(rounded(y, last_scale), 2), tolerance=0.01)


def four_bit_activations():
    net = Net()
    x = net.conv(net.input(1, 32, 8, 8), 64)
    for channels in (64, 32):
        limits = np.float32(-2), np.float32(1.75)
        x = net.conv(net.op.fake_quantize(x, *limits, *limits, 16), channels, quantised=True)
    return net.case(x, tolerance=0.03)
