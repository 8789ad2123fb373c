"""Small models that make Intel's compiler choose its SHAVE kernels, one or two each."""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

SHAPE, LONG, PLANE = (1, 3, 6, 11), (1, 2, 3, 150), (1, 4, 6, 8)


class Case(NamedTuple):
    build: Callable  # from the opset and the parameters to a node
    inputs: list
    tolerance: float = 5e-3  # relative, and absolute below 1


def constant(value, dtype="i8"):
    return np.array(value, dtype)


def half(value):
    return constant(value, "f2")


def all_cases():
    """By name. Every call gives the same inputs."""
    rng = np.random.default_rng(8)

    def real(shape=SHAPE, low=-3.0, high=3.0):
        return rng.uniform(low, high, shape).astype("f2")

    def whole(shape=SHAPE, low=-40, high=40, dtype="i4"):
        return rng.integers(low, high, shape).astype(dtype)

    def distinct(shape):
        return rng.permutation(int(np.prod(shape))).reshape(shape).astype("f2")

    def calling(name, *arguments):
        return lambda op, *xs: getattr(op, name)(*xs, *arguments)

    cases = {}
    for table in (
        _elementwise,
        _reductions,
        _movement,
        _networks,
        _selection,
        _quantising,
        _transformers,
        _sequences,
        _broadcasts,
        _narrow_types,
        _fuzzed,
    ):
        for name, build, *inputs in table(calling, real, whole, distinct):
            tolerance = inputs.pop() if isinstance(inputs[-1], float) else 5e-3
            cases[name] = Case(build, inputs, tolerance)
    return cases


def _elementwise(calling, real, whole, distinct):
    domains = dict.fromkeys(("acos", "asin", "atanh", "tan"), (-0.9, 0.9))
    domains |= dict.fromkeys(("acosh", "log", "sqrt"), (1.2, 8))
    unary = "absolute asinh atan ceiling cos cosh erf exp floor hsigmoid hswish mish sigmoid sign sin sinh"
    for name in (*unary.split(), "softsign", "tanh", *domains):
        yield name, calling(name), real(LONG, *domains.get(name, (-3, 3)))
    yield "softplus", calling("softplus"), real(), 1e-2
    for name in ("absolute", "negative", "relu", "sign", "bitwise_not"):
        yield f"{name}_i32", calling(name), whole()
    yield "gelu", calling("gelu", "erf"), real()
    yield "elu", calling("elu", 0.5), real()
    yield "swish", calling("swish", half(1.25)), real()
    yield "selu", calling("selu", half([1.5]), half([1.1])), real()
    yield "hard_sigmoid", calling("hard_sigmoid", half(0.25), half(0.5)), real()
    yield "clamp_i32", calling("clamp", -7, 9), whole()
    yield "round", calling("round", "half_to_even"), real()
    yield "prelu", calling("prelu"), real(), real((1, 3, 1, 1))
    yield "power", calling("power"), real(low=0.3), real(low=-1, high=2)
    with_extremes = np.where(whole(low=0, high=4) == 0, np.inf, real()).astype("f2")
    for name in ("is_inf", "is_finite"):
        yield name, calling(name), with_extremes
    comparisons = "equal not_equal greater greater_equal less less_equal"
    for name in f"maximum minimum squared_difference mod floor_mod divide {comparisons}".split():
        yield name, calling(name), real(low=0).round(), real(low=1).round()
    for name in f"add subtract multiply maximum minimum mod divide {comparisons}".split():
        yield f"{name}_i32", calling(name), whole(LONG, 0), whole(LONG, 1)
    for name in ("and", "or", "xor"):
        yield f"logical_{name}", calling(f"logical_{name}"), whole() > 0, whole() > 0
        yield f"bitwise_{name}", calling(f"bitwise_{name}"), whole(), whole()
    yield "logical_not", calling("logical_not"), whole() > 0
    for name in ("bitwise_left_shift", "bitwise_right_shift"):
        yield name, calling(name), whole(LONG), whole(LONG, 0, 8)
    yield "select", calling("select"), whole() > 0, real(), real()
    yield "select_i32", calling("select"), whole() > 0, whole(), whole()
    for source, target in ("f2", "i4"), ("i4", "f2"), ("f2", "f4"), ("u1", "f2"), ("f2", "u1"), ("i4", "i8"):
        yield (
            f"convert_{source}_{target}",
            calling("convert", np.dtype(target).type),
            whole(LONG, 0, 99, source),
        )


def _reductions(calling, real, whole, distinct):
    for name in ("sum", "mean", "max", "min", "prod", "l1", "l2"):
        dtype = "f2" if name in ("mean", "l2") else "i4"
        yield f"reduce_{name}", calling(f"reduce_{name}", constant([2]), True), whole(SHAPE, 1, 4, dtype)
    for axis in (1, 3):
        for name, share in (("and", -38), ("or", 38)):
            yield (
                f"reduce_{name}_{axis}",
                calling(f"reduce_logical_{name}", constant([axis]), True),
                whole(LONG) > share,
            )
        yield f"softmax_{axis}", calling("softmax", axis), real(LONG)
        yield f"log_softmax_{axis}", calling("log_softmax", axis), real()
        yield f"normalize_l2_{axis}", calling("normalize_l2", constant([axis]), 1e-4, "add"), real()
        yield f"cum_sum_{axis}", calling("cum_sum", constant(axis)), real(low=0)
        yield f"topk_{axis}", calling("topk", constant(2), axis, "max", "value"), distinct(SHAPE)
    for name, axes, shape in (
        ("mvn", [2, 3], SHAPE),
        ("mvn_wide", [2, 3], (1, 16, 8, 16)),
        ("mvn6", [1, 3], SHAPE),
    ):
        yield name, calling("mvn", constant(axes), True, 1e-3, "inside_sqrt"), real(shape)
    yield "lrn", calling("lrn", constant([1]), 0.01, 0.75, 1.0, 3), real()
    yield "adaptive_average", calling("adaptive_avg_pool", constant([2, 4], "i4")), real()
    yield "adaptive_max", calling("adaptive_max_pool", constant([2, 4], "i4"), "i32"), distinct(SHAPE)
    yield "matmul_i32", calling("matmul", False, True), whole((3, 8), 0, 5), whole((4, 8), 0, 5)
    for name in ("dft", "idft", "irdft"):
        yield name, calling(name, constant([1])), real((2, 6, 2), -1, 1)
    yield "inverse", calling("inverse"), real((2, 3, 3), -1, 1) + 4 * np.eye(3, dtype="f2")
    yield "ctc", calling("ctc_greedy_decoder"), distinct((5, 2, 4)), np.ones((5, 2), "f2")
    yield "ctc_lengths", calling("ctc_greedy_decoder_seq_len"), distinct((2, 5, 4)), whole((2,), 2, 5)


def _movement(calling, real, whole, distinct):
    rows = constant([3, 0], "i4")
    yield "gather_nd", calling("gather_nd"), real((4, 5, 6)), whole((3, 2), 0, 4)
    yield "gather_elements", calling("gather_elements", 2), real(), whole(SHAPE, 0, 6)
    yield "scatter_update", calling("scatter_update", constant(0)), real((5, 7)), rows, real((2, 7))
    yield "scatter_nd", calling("scatter_nd_update"), real((5, 7)), rows[:, None], real((2, 7))
    yield (
        "scatter_elements",
        calling("scatter_elements_update", constant(0)),
        real((5, 7)),
        whole((1, 7), 0, 5),
        real((1, 7)),
    )
    yield "one_hot", calling("one_hot", constant(5), half(1), half(0), -1), whole((6,), 0, 5)
    yield "roll", calling("roll", constant([4]), constant([3])), whole()
    yield "reverse_sequence", calling("reverse_sequence", 0, 1), real((2, 5, 4)), whole((2,), 1, 5)
    yield "bucketize", calling("bucketize", "i32"), real(), half([-2, -0.5, 0, 1.5])
    yield "pad", calling("pad", constant([0, 0, 2, 1]), constant([0, 0, 1, 2]), "symmetric"), whole()
    blocks = constant([1, 1, 2, 2]), constant([0] * 4), constant([0] * 4)
    yield "space_to_batch", calling("space_to_batch", *blocks), real(PLANE)
    yield "batch_to_space", calling("batch_to_space", *blocks), real((4, 2, 3, 5))
    yield "patches", calling("extract_image_patches", [2, 2], [2, 3], [1, 2], "valid"), real()
    yield "region_yolo", calling("region_yolo", 4, 3, 2, False, [0, 1], 1, 3), real((1, 16, 2, 3))
    yield "embedding_packed", calling("embedding_bag_packed_sum"), real((5, 7)), whole((3, 2), 0, 5)
    yield (
        "embedding_offsets",
        calling("embedding_bag_offsets_sum"),
        real((5, 7)),
        whole((4,), 0, 5),
        constant([0, 1, 3], "i4"),
    )
    yield (
        "embedding_segments",
        calling("embedding_segments_sum", constant(2, "i4")),
        real((5, 7)),
        whole((3,), 0, 5),
        constant([0, 1, 1], "i4"),
    )
    for name in ("nv12_to_rgb", "i420_to_rgb"):
        yield name, calling(name), whole((1, 6, 16, 1), 16, 235, "f2")
    regions = half([[0, 1, 1, 7, 4], [0, 2, 0, 9, 5]])
    yield "roi_pooling", calling("roi_pooling", [2, 2], 1.0, "max"), real(), regions
    yield "psroi_pooling", calling("psroi_pooling", 1, 2, 1.0, 1, 1, "average"), real((1, 4, 6, 11)), regions
    yield (
        "roi_align",
        calling("roi_align", 2, 2, 2, 1.0, "avg"),
        real(),
        regions[:, 1:].copy(),
        np.zeros(2, "i4"),
    )
    sampling = {"align_corners": True, "mode": "bilinear", "padding_mode": "zeros"}
    yield "grid_sample", calling("grid_sample", sampling), real(SHAPE, -1, 1), real((1, 3, 4, 2), -1, 1)
    for mode in ("nearest", "linear_onnx"):
        yield (
            f"interpolate_{mode}",
            lambda op, x, mode=mode: op.interpolate(
                x, constant([8, 15]), mode, "sizes", axes=constant([2, 3])
            ),
            real(SHAPE, -1, 1),
        )


def _networks(calling, real, whole, distinct):
    """Mostly DPU work."""

    def weights(*shape):
        return real(shape, -0.2, 0.2)

    def convolution(filters, stride=1):
        return calling("convolution", filters, [stride] * 2, [1, 1], [1, 1], [1, 1])

    yield "convolution", convolution(weights(32, 16, 3, 3)), real((1, 16, 24, 20))
    yield "first_convolution", convolution(weights(16, 3, 3, 3), 2), real((1, 3, 32, 32))
    yield (
        "depthwise",
        calling("group_convolution", weights(32, 1, 1, 3, 3), *[[1, 1]] * 4),
        real((1, 32, 12, 12)),
    )
    yield "max_pool", calling("max_pool", [2, 2], [1, 1], [0, 0], [0, 0], [2, 2]), distinct((1, 16, 8, 8))
    yield "average_pool", calling("avg_pool", [2, 2], [0, 0], [0, 0], [2, 2], True), real((1, 16, 8, 8))
    for name in ("add", "subtract", "multiply"):
        yield name, calling(name), real((1, 32, 6, 8)), real((1, 32, 6, 8))
    matrix = weights(64, 256)
    for name in ("exp", "tanh", "sigmoid", "relu"):
        yield (
            f"matmul_{name}",
            lambda op, x, name=name: getattr(op, name)(op.matmul(x, matrix, False, False)),
            real((8, 64), -1, 1),
        )
    cell = weights(128, 6), weights(128, 32), weights(128), 32
    yield "lstm_cell", calling("lstm_cell", *cell), real((1, 6)), real((1, 32)), real((1, 32))
    yield (
        "gru_cell",
        calling("gru_cell", weights(15, 6), weights(15, 5), weights(15), 5),
        real((1, 6)),
        real((1, 5)),
    )


def _selection(calling, real, whole, distinct):
    """Sizes and modes for which one kernel takes quite different paths."""
    for length, count in ((8, 2), (32, 4), (64, 8), (128, 8), (256, 8), (1000, 5), (1000, 1), (300, 40)):
        values = np.stack([distinct((length,)) - length // 2 for _ in range(4)])[None, None]
        yield f"topk_{count}_of_{length}", calling("topk", constant(count), 3, "max", "value"), values
    yield "topk_least", calling("topk", constant(3), 3, "min", "value"), distinct((1, 1, 4, 70))
    yield "argmax_channels", calling("topk", constant(1), 1, "max", "none"), distinct((1, 5, 10, 40))
    for length in (2, 3, 4, 8, 16, 49, 197):
        yield f"softmax_of_{length}", calling("softmax", 3), real((1, 4, 100, length))
    for shape in ((1, 1, 50, 384), (1, 2, 33, 100), (1, 8, 64, 8)):
        yield f"layer_norm_{shape[-1]}", calling("mvn", constant([3]), True, 1e-3, "inside_sqrt"), real(shape)
    yield "group_norm", calling("mvn", constant([2, 3]), True, 1e-3, "inside_sqrt"), real((1, 4, 160, 160))
    for name in ("sum", "mean", "max", "min", "l2"):
        yield (
            f"reduce_{name}_rows",
            calling(f"reduce_{name}", constant([3]), True),
            real((1, 2, 5, 333), 0, 1),
        )
    yield (
        "reduce_or_rows",
        calling("reduce_logical_or", constant([3]), True),
        whole((1, 2, 9, 200), 0, 300) < 1,
    )
    for mode, size in (
        ("cubic", [9, 17]),
        ("cubic", [12, 22]),
        ("linear_onnx", [7, 13]),
        ("linear", [9, 17]),
    ):
        yield (
            f"interpolate_{mode}_{size[0]}",
            lambda op, x, mode=mode, size=size: op.interpolate(
                x, constant(size), mode, "sizes", axes=constant([2, 3])
            ),
            real(SHAPE, -1, 1),
            1e-2,
        )
    for mode, padding in (("bicubic", "zeros"), ("nearest", "border"), ("bilinear", "reflection")):
        sampling = {"align_corners": False, "mode": mode, "padding_mode": padding}
        yield (
            f"grid_sample_{mode}",
            calling("grid_sample", sampling),
            real(SHAPE, -1, 1),
            real((1, 3, 40, 2), -1, 1),
            2e-2,
        )
    for block, channels in ((2, 12), (3, 9), (4, 16)):
        yield (
            f"depth_to_space_{block}",
            calling("depth_to_space", "depth_first", block),
            real((1, channels, 8, 40)),
        )
    yield "select_broadcast", calling("select"), whole((1, 1, 1, 150)) > 0, real(LONG), real((1, 1, 1, 1))
    for source, target in (
        ("i1", "f2"),
        ("f2", "i1"),
        ("u1", "f4"),
        ("f4", "u1"),
        ("f4", "i4"),
        ("i4", "u1"),
        ("u1", "i4"),
        ("i1", "i4"),
        ("i4", "i1"),
        ("i8", "f2"),
        ("f4", "i1"),
    ):
        yield (
            f"convert_{source}_{target}",
            calling("convert", np.dtype(target).type),
            whole(LONG, 0, 99, source),
        )


def _quantising(calling, real, whole, distinct):
    def faked(op, x, low, high, levels=256):
        return op.fake_quantize(x, *map(half, (low, high, low, high)), levels)

    # Quarters, with steps of a half: every other value is a tie, and must round to even.
    quarters = whole((1, 16, 9, 20), 0, 500).astype("f2") / 4
    steps = 2.0 ** whole((1, 16, 1, 1), -1, 2)
    for name, low, high in (("tensor", 0, 127.5), ("channel", 0 * steps, 255 * steps)):
        for dtype, offset in (("u1", 0), ("i1", -128)):
            yield (
                f"quantize_{name}_{dtype}",
                lambda op, x, given=(low, high, offset, offset + 255), dtype=dtype: op.convert(
                    op.fake_quantize(x, *map(half, given), 256), np.dtype(dtype).type
                ),
                quarters,
            )
    # With 256 levels and nothing after it, the compiler would drop the rounding.
    yield "fake_quantize", lambda op, x: faked(op, x, 0, 127.5, 511), quarters

    def quantised(op, x, step, dtype):
        lowest = np.iinfo(dtype).min
        limits = (0 * step, 255 * step, lowest, lowest + 255)
        return op.convert(
            op.fake_quantize(x, *(constant(one, x.element_type.to_dtype()) for one in limits), 256),
            np.dtype(dtype).type,
        )

    # The DPU has no step for each column, so a SHAVE rounds.
    for name, shape, axes in (("columns", (1, 3, 5, 70), (70,)), ("whole_vectors", (1, 2, 16, 256), (256,))):
        step = 2.0 ** whole(axes, -1, 2)
        for source, dtype in (("f2", "u1"), ("f2", "i1"), ("f4", "u1")):
            yield (
                f"quantize_{name}_{source}_{dtype}",
                lambda op, x, given=(step, dtype): quantised(op, x, *given),
                whole(shape, 0, 500, source) / 4,
            )
    weights = whole((16, 16, 1, 1), -1, 2, "f2")

    def quantised_convolution(op, x):
        return op.convolution(
            faked(op, x, 0, 127.5), faked(op, weights, -127, 127, 255), *[[1, 1], [0, 0], [0, 0], [1, 1]]
        )

    yield "quantised_after_abs", lambda op, x: quantised_convolution(op, op.absolute(x)), quarters
    yield (
        "quantised_product",
        lambda op, x, y: quantised_convolution(op, op.multiply(op.absolute(x), y)),
        quarters,
        whole((1, 16, 9, 20), 0, 2, "f2"),
    )
    for dtype in ("i1", "u1"):
        yield (
            f"dequantize_{dtype}",
            lambda op, x, codes, scales: op.matmul(
                x, op.multiply(op.convert(codes, np.float16), scales), False, True
            ),
            real((4, 128), -1, 1),
            whole((64, 128), 0, 16, dtype),
            real((64, 1), 0.01, 0.02),
        )


def _transformers(calling, real, whole, distinct):
    def rotated(op, x, cosines, sines):
        middle = x.shape[3] // 2
        first, second = (op.slice(x, *map(constant, ([at], [at + middle], [1], [3]))) for at in (0, middle))
        turned = op.concat([op.multiply(second, half(-1)), first], 3)
        return op.add(op.multiply(x, cosines), op.multiply(turned, sines))

    for length, width in ((16, 64), (1, 128), (7, 80)):
        table = (1, 1, length, width)
        yield f"rope_{width}", rotated, real((1, 9, length, width)), real(table, -1, 1), real(table, -1, 1)

    def rms_norm(op, x, gains):
        squares = op.reduce_mean(op.power(x, half(2)), constant([2]), True)
        return op.multiply(op.multiply(x, op.divide(half(1), op.sqrt(op.add(squares, half(1e-3))))), gains)

    for width in (576, 100):
        gains = real((width,))
        yield f"rms_norm_{width}", lambda op, x, gains=gains: rms_norm(op, x, gains), real((1, 7, width))
    for heads, queries, keys, width in (
        (12, 128, 128, 32),
        (8, 1, 256, 64),
        (6, 197, 197, 64),
        (8, 49, 49, 32),
        (4, 64, 64, 64),
        (3, 16, 16, 16),
    ):
        operands = [real((1, heads, length, width), -1, 1) for length in (queries, keys, keys)]
        mask = np.where(whole((1, 1, queries, keys)) > 20, half(-1e4), half(0))
        yield f"attention_{queries}", calling("scaled_dot_product_attention"), *operands
        yield f"attention_{queries}_masked", calling("scaled_dot_product_attention"), *operands, mask


def _sequences(calling, real, whole, distinct):
    for direction, hidden in (("forward", 64), ("bidirectional", 32), ("reverse", 20), ("forward", 256)):
        ways = 2 if direction == "bidirectional" else 1
        shapes = (ways, 4 * hidden, 16), (ways, 4 * hidden, hidden), (ways, 4 * hidden)
        weights = [real(shape, -0.1, 0.1) for shape in shapes]
        states = [real((1, ways, hidden), -1, 1) for _ in range(2)]
        sequence = calling("lstm_sequence", constant([6], "i4"), *weights, hidden, direction)
        yield f"lstm_{direction}_{hidden}", sequence, real((1, 6, 16), -1, 1), *states
    for hidden in (16, 48):
        weights = [
            real(shape, -0.1, 0.1)
            for shape in ((1, 4 * hidden, 16), (1, 4 * hidden, hidden), (1, 4 * hidden))
        ]
        states = [real((2, 1, hidden), -1, 1) for _ in range(2)]
        sequence = calling("lstm_sequence", *weights, hidden, "forward")
        yield f"lstm_lengths_{hidden}", sequence, real((2, 6, 16), -1, 1), *states, constant([6, 6], "i4")
    weights = [real(shape, -0.1, 0.1) for shape in ((1, 96, 16), (1, 96, 32), (1, 128))]
    sequence = calling(
        "gru_sequence", constant([6], "i4"), *weights, 32, "forward", None, None, None, 0.0, True
    )
    yield "gru_sequence", sequence, real((1, 6, 16), -1, 1), real((1, 1, 32), -1, 1)


def _broadcasts(calling, real, whole, distinct):
    """One operand has a single element, or one for each row, as masks do in text models."""
    for kind, shape in (("scalar", (1, 1, 1, 1)), ("column", (1, 2, 3, 1))):
        for name in ("bitwise_and", "bitwise_or", "logical_and", "logical_xor"):
            yield f"{name}_{kind}", calling(name), whole(shape) > -20, whole(LONG) > 0
        for dtype in ("f2", "i4"):
            operands = whole(LONG, 0, 9, dtype), whole(shape, 2, 7, dtype)
            yield f"greater_{kind}_{dtype}", calling("greater"), *operands
        yield f"equal_{kind}", calling("equal"), whole(LONG, 0, 4), whole(shape, 0, 4)
        yield f"power_{kind}", calling("power"), real(LONG, -2, 2), whole(shape, 2, 4, "f2"), 1e-2
    yield "bitwise_and_short", calling("bitwise_and"), np.ones((1, 1, 1, 1), bool), whole((1, 1, 16, 1)) > 0
    yield "bitwise_and_outer", calling("bitwise_and"), whole((1, 1, 37, 1)) > 0, whole((1, 1, 1, 150)) > 0
    yield "power_negative_bases", calling("power"), real(LONG, -2, -0.5), whole(LONG, -2, 4, "f2"), 1e-2


def _narrow_types(calling, real, whole, distinct):
    wide = (1, 2, 5, 333)
    for name, dtype in (("add", "u1"), ("subtract", "i1"), ("subtract", "u1")):
        yield f"{name}_{dtype}", calling(name), whole(wide, 30, 60, dtype), whole(wide, 0, 30, dtype)
    for axis in (2, 3):
        yield (
            f"reduce_max_u1_{axis}",
            calling("reduce_max", constant([axis]), True),
            whole(wide, 0, 255, "u1"),
        )
        yield f"reduce_l2_i4_{axis}", calling("reduce_l2", constant([axis]), True), whole(wide, 0, 5), 0.2
    yield "reduce_l1_signed", calling("reduce_l1", constant([3]), True), whole(wide, -5, 5)
    yield "reduce_and_rows", calling("reduce_logical_and", constant([3]), True), whole(wide, 0, 500) > 0
    yield "reduce_or_columns", calling("reduce_logical_or", constant([2]), True), whole(wide, 0, 9) < 1
    yield "cum_sum_rows", calling("cum_sum", constant(3), True, True), whole(LONG, 0, 3, "f2")
    yield (
        "pad_reflect",
        calling("pad", constant([0, 0, 2, 9]), constant([0, 0, 1, 20]), "reflect"),
        real(LONG),
    )
    yield "reverse_rows", calling("reverse_sequence", 0, 1), real((3, 150)), whole((3,), 70, 150)
    yield "dft_64", calling("dft", constant([1])), real((2, 64, 2), -1, 1), 2e-2
    yield "rdft_400", calling("rdft", constant([1])), real((3, 400), -0.3, 0.3), 2e-2
    yield "lrn_wide", calling("lrn", constant([1]), 0.01, 0.6, 1.0, 5), real((1, 7, 3, 5))
    yield "asinh_short", calling("asinh"), real((1, 1, 1, 7))
    yield (
        "group_norm_large",
        calling("mvn", constant([2, 3]), True, 1e-3, "inside_sqrt"),
        real((1, 1, 777, 1001)),
    )
    for dtype in ("i4", "u4"):

        def unpacked(op, codes, scales, dtype=dtype):
            kind = getattr(sys.modules["openvino"].Type, dtype)
            return op.multiply(op.convert(op.convert(codes, kind), np.float16), scales)

        yield f"nibbles_{dtype}", unpacked, whole((64, 128), 0, 8, "f2"), real((64, 1))
    for dtype in ("i1", "u1"):
        yield (
            f"dequantize_rows_{dtype}",
            lambda op, codes, scales: op.multiply(op.convert(codes, np.float16), scales),
            whole((64, 150), 0, 100, dtype),
            real((64, 1)),
        )
    for dtype in ("f2", "u1"):
        yield (
            f"transpose_{dtype}",
            calling("transpose", constant([0, 2, 3, 1])),
            whole((1, 3, 16, 40), 0, 99, dtype),
        )


def _fuzzed(calling, real, whole, distinct):
    """Paths that `probe --models` reached first."""
    sampling = {"align_corners": False, "mode": "bicubic", "padding_mode": "reflection"}
    yield (
        "fuzzed_bicubic",
        calling("grid_sample", sampling),
        real(PLANE, -1, 1),
        real((1, 5, 4, 2), -3, 3),
        5e-2,
    )
    yield "fuzzed_equal", calling("equal"), whole((1, 24, 32, 2), 0, 3, "f4"), whole((1,), 1, 2, "f4")
    yield "fuzzed_l1", calling("reduce_l1", constant([0, 2]), True), whole((6, 9, 3))
    yield "fuzzed_max_u1", calling("reduce_max", constant([2]), True), whole((1, 16, 16, 15), 0, 255, "u1")
    yield "fuzzed_argmax", calling("topk", constant(1), 3, "max", "none"), distinct((2, 2, 3, 2))
