"""Rebuilds of the networks whose times are published: their shapes, with random weights."""

import numpy as np

from blobkit.graph.models import import_openvino

ov = import_openvino()
ops = ov.opset13
_RANDOM = np.random.default_rng(0)


def model(network, shape, dtype=np.float32):
    x = ops.parameter(shape, dtype, name="x")
    return ov.Model([network(x)], [x])


def weights(*shape, fan_in=1, dtype=np.float32):
    values = (_RANDOM.random(shape, np.float32) - 0.5) * (6 / fan_in) ** 0.5
    return ops.constant(values.astype(dtype))


def size(x, axis):
    return x.get_output_shape(0)[axis]


def conv(x, channels, side, stride=1, groups=1):
    depth = size(x, 1) // groups
    geometry = [stride] * 2, [side // 2] * 2, [side // 2] * 2, [1, 1]
    fan_in = depth * side * side
    if groups == 1:
        y = ops.convolution(x, weights(channels, depth, side, side, fan_in=fan_in), *geometry)
    else:
        filters = weights(groups, channels // groups, depth, side, side, fan_in=fan_in)
        y = ops.group_convolution(x, filters, *geometry)
    return ops.add(y, weights(1, channels, 1, 1, fan_in=100))


def dense(x, width):
    product = ops.matmul(x, weights(width, size(x, -1), fan_in=size(x, -1)), False, True)
    return ops.add(product, weights(width, fan_in=100))


def pool(x, side, padding):
    return ov.opset1.max_pool(x, [2, 2], [padding] * 2, [padding] * 2, [side] * 2)


def classify(x, classes):
    return dense(ops.reduce_mean(x, [2, 3], False), classes)


def resnet(x, depths, bottleneck, classes):
    x = pool(ops.relu(conv(x, 64, 7, 2)), 3, 1)
    for stage, depth in enumerate(depths):
        width = 64 << stage
        for block in range(depth):
            stride = 2 if stage and not block else 1
            if bottleneck:
                y = conv(ops.relu(conv(ops.relu(conv(x, width, 1)), width, 3, stride)), 4 * width, 1)
            else:
                y = conv(ops.relu(conv(x, width, 3, stride)), width, 3)
            fits = x.get_output_shape(0) == y.get_output_shape(0)
            x = ops.relu(ops.add(y, x if fits else conv(x, size(y, 1), 1, stride)))
    return classify(x, classes)


def resnet18(x):
    return resnet(x, (2, 2, 2, 2), False, 1081)


def resnet50(x):
    return resnet(x, (3, 4, 6, 3), True, 180)


def efficientnet_b0(x):
    stages = [(1, 16, 3, 1, 1), (6, 24, 3, 2, 2), (6, 40, 5, 2, 2), (6, 80, 3, 2, 3)]
    stages += [(6, 112, 5, 1, 3), (6, 192, 5, 2, 4), (6, 320, 3, 1, 1)]
    x = ops.swish(conv(x, 32, 3, 2))
    for expansion, channels, side, stride, depth in stages:
        for block in range(depth):
            wide = size(x, 1) * expansion
            y = ops.swish(conv(x, wide, 1)) if expansion > 1 else x
            y = ops.swish(conv(y, wide, side, 1 if block else stride, wide))
            squeezed = ops.swish(conv(ops.reduce_mean(y, [2, 3], True), size(x, 1) // 4, 1))
            y = conv(ops.multiply(y, ops.sigmoid(conv(squeezed, wide, 1))), channels, 1)
            x = ops.add(x, y) if block else y
    return classify(ops.swish(conv(x, 1280, 1)), 8)


def repvgg_b1g2(x):
    x = ops.relu(conv(x, 64, 3, 2))
    stages = (128, 4), (256, 6), (512, 16), (2048, 1)
    layers = [(channels, 1 if block else 2) for channels, depth in stages for block in range(depth)]
    for number, (channels, stride) in enumerate(layers, 1):
        x = ops.relu(conv(x, channels, 3, stride, 1 if number % 2 else 2))
    return classify(x, 6)


def vgg19_density(x):
    for stage, (channels, depth) in enumerate([(64, 2), (128, 2), (256, 4), (512, 4), (512, 4)]):
        x = pool(x, 2, 0) if stage else x
        for _ in range(depth):
            x = ops.relu(conv(x, channels, 3))
    x = ops.interpolate(x, np.int64([64, 64]), "linear_onnx", "sizes", axes=np.int64([2, 3]))
    return ops.relu(conv(ops.relu(conv(ops.relu(conv(x, 256, 3)), 128, 3)), 1, 1))


def normalised(x):
    scaled = ops.multiply(ops.mvn(x, [-1], True, 1e-5, "inside_sqrt"), weights(size(x, -1)))
    return ops.add(scaled, weights(size(x, -1)))


def scalar(value):
    return np.float32(value)


def spelled_gelu(x):
    """The published transformers were rewritten for a GPU that lacks some operators, and timed that way."""
    cube = ops.multiply(ops.multiply(ops.multiply(x, scalar(0.044715)), x), x)
    gate = ops.add(ops.tanh(ops.multiply(ops.add(x, cube), scalar(0.7978845608))), scalar(1))
    return ops.multiply(ops.multiply(x, scalar(0.5)), gate)


def spelled_norm(x, axes, shrink=1):
    """Without its gain and bias. The deviations may be shrunk before they are squared."""
    deviation = ops.subtract(x, ops.reduce_mean(x, axes, True))
    small = deviation if shrink == 1 else ops.multiply(deviation, scalar(1 / shrink))
    variance = ops.reduce_mean(ops.multiply(small, small), axes, True)
    if shrink != 1:
        variance = ops.multiply(variance, scalar(shrink**2))
    return ops.multiply(deviation, ops.divide(scalar(1), ops.sqrt(ops.add(variance, scalar(1e-5)))))


def dinov2_norm(x):
    return ops.add(ops.multiply(spelled_norm(x, [-1], 64), weights(size(x, -1))), weights(size(x, -1)))


def encoder(x, heads, norm, depth=12):
    _, tokens, width = x.get_output_shape(0)
    for _ in range(depth):
        y = norm(x)
        q, k, v = (
            ops.transpose(ops.reshape(dense(y, width), [1, tokens, heads, -1], False), [0, 2, 1, 3])
            for _ in "qkv"
        )
        mixed = ops.matmul(ops.softmax(ops.matmul(q, k, False, True), 3), v, False, False)
        joined = ops.reshape(ops.transpose(mixed, [0, 2, 1, 3]), [1, tokens, width], False)
        x = ops.add(x, dense(joined, width))
        x = ops.add(x, dense(spelled_gelu(dense(norm(x), 4 * width)), width))
    return x


def wav2vec2_encoder(x):
    return dense(ops.reduce_mean(encoder(x, 12, normalised), [1], False), 12)


def dinov2_small(x):
    patches = ops.convolution(x, weights(384, 3, 14, 14, fan_in=588), [14, 14], [0, 0], [0, 0], [1, 1])
    tokens = ops.transpose(ops.reshape(patches, [1, 384, -1], False), [0, 2, 1])
    return dinov2_norm(encoder(ops.concat([weights(1, 1, 384), tokens], 1), 6, dinov2_norm))


def wav2vec2_front_end(x):
    x = ops.unsqueeze(x, 1)
    for layer, (side, stride) in enumerate([(10, 5), *[(3, 2)] * 4, *[(2, 2)] * 2]):
        filters = weights(512, size(x, 1), side, fan_in=size(x, 1) * side)
        x = ops.convolution(x, filters, [stride], [0], [0], [1])
        x = spelled_gelu(x if layer else _group_norm(x))
    return dense(normalised(ops.transpose(x, [0, 2, 1])), 768)


def _group_norm(x):
    """A group for each channel."""
    shape = list(x.get_output_shape(0))
    groups = spelled_norm(ops.reshape(x, [1, shape[1], 1, shape[2]], False), [2, 3])
    scaled = ops.multiply(ops.reshape(groups, shape, False), weights(1, shape[1], 1))
    return ops.add(scaled, weights(1, shape[1], 1))


def edsr_base(x):
    first = x = conv(x, 64, 3)
    for _ in range(16):
        x = ops.add(x, conv(ops.relu(conv(x, 64, 3)), 64, 3))
    x = ops.add(first, conv(x, 64, 3))
    for _ in range(2):
        x = _shuffled_by_convolution(conv(x, 256, 3))
    return conv(x, 3, 3)


def _shuffled_by_convolution(x):
    """A pixel shuffle as a transposed convolution: zeros between the pixels, then a 2 x 2 filter."""
    side = 2 * size(x, 2)
    mask = np.zeros((1, 1, side, side), np.float32)
    mask[..., ::2, ::2] = 1
    spread = ops.interpolate(x, np.int64([side, side]), "nearest", "sizes", axes=np.int64([2, 3]))
    filters = weights(64, 256, 2, 2, fan_in=256)
    return ops.convolution(ops.multiply(spread, mask), filters, [1, 1], [1, 1], [0, 0], [1, 1])


def _quantised(x):
    low = np.array(-4, x.get_element_type().to_dtype())
    high = np.array(4 * 127 / 128, low.dtype)
    return ops.fake_quantize(x, low, high, low, high, 256)


def product(x, columns, form):
    """`form` is FP16, W8A16 or W8A8."""
    shape = columns, size(x, 1)
    if form == "FP16":
        return ops.matmul(x, weights(*shape, fan_in=shape[1], dtype=np.float16), False, True)
    integers = ops.constant(_RANDOM.integers(-127, 128, shape, np.int8))
    scales = (1 + _RANDOM.random((columns, 1))) / 4096
    matrix = ops.multiply(ops.convert(integers, np.float16), scales.astype(np.float16))
    return ops.matmul(_quantised(x) if form == "W8A8" else x, matrix, False, True)
