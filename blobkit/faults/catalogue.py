"""The entries. `blobkit discover faults` runs their cases again, and prints the manual's table."""

from __future__ import annotations

from blobkit.faults import conditions
from blobkit.faults.entries import Case, Fault
from blobkit.faults.fuzzed import FUZZED

_ALL = ("3720", "4000", "5010")
_UNSIGNED = ("u8", "u16", "u32", "u64")
_UNWRITTEN = "The kernel writes nothing"
_RETURNS = "Given that type in its descriptor, it returns within 70 cycles, whatever the length"

FAULTS = (
    Fault(
        "negative-cube",
        ("Negative",),
        "[N, C, H, W] with C = W, a multiple of 16, beside a convolution, a Relu or a Clamp",
        "The result is stored in the wrong order of axes",
        "Both DPU tasks write NHWC as NCHW, and none turns the input into NHWC, as a third does in 2026.2.1",
        _ALL,
        conditions.negates_a_cube,
        Case(
            "(float[1,16,16,16] x) => (float[1,16,16,16] y) { n = Neg(x) y = Conv(n, w) }",
            {"w": (16, 16, 1, 1)},
        ),
        absent_from=("2026.2.1",),
    ),
    Fault(
        "resize-to-fp32",
        ("Interpolate",),
        "Giving an FP32 output of the model, where a SHAVE runs it",
        "It is written as FP16, and the rest is junk",
        "The kernel's output is described as f32. With f16 there, it gives the same bytes in the same cycles",
        ("5010",),
        conditions.resizes_to_fp32,
        Case(
            "(float[1,3,32,32] x) => (float[1,3,48,48] y) <float[4] s = {1, 1, 1.5, 1.5}>"
            ' { y = Resize<mode = "linear">(x, "", s) }'
        ),
    ),
    Fault(
        "resize-layout",
        ("Interpolate",),
        "Bilinear by 4, between a convolution and an output of the model",
        "It is written in the wrong layout",
        "The kernel's input is described as NHWC and its output as NCHW. With NHWC there, it gives the same "
        "bytes in the same cycles",
        ("3720",),
        conditions.resizes_a_convolution,
        Case(
            "(float[1,32,8,8] x) => (float[1,32,32,32] y) <float[4] s = {1, 1, 4, 4}>"
            ' { c = Conv(x, w) y = Resize<mode = "linear">(c, "", s) }',
            {"w": (32, 32, 1, 1)},
        ),
    ),
    Fault(
        "attention-one-key",
        ("Softmax",),
        "In attention without a mask, over 384 keys or more, where a query's weight falls on one key alone",
        "That row is multiplied by 65,504",
        "In the table of reciprocals, the flat range for 65,504 runs from 0 to 1, and such a row sums to 1",
        ("5010",),
        conditions.is_long_attention,
        Case(
            "(float[1,2,384,32] q, float[1,2,384,32] k, float[1,2,384,32] v) => (float[1,2,384,32] y)"
            " <float c = {0.176777}> { t = Transpose<perm = [0, 1, 3, 2]>(k) m = MatMul(q, t) s = Mul(m, c)"
            " p = Softmax(s) y = MatMul(p, v) }",
            magnitude=3,
        ),
    ),
    Fault(
        "leaky-pool",
        ("PRelu",),
        "With one slope, after an average pool",
        "Negative results are sums, not means",
        "One multiplier serves for the scale and the slope. It holds a quantiser's scale, but not a pool's",
        ("3720", "4000"),
        conditions.follows_an_average_pool,
        Case(
            "(float[1,32,8,8] x) => (float[1,32,4,4] y)"
            " { p = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(x) y = LeakyRelu<alpha = 0.125>(p) }"
        ),
    ),
    Fault(
        "pool-corner",
        ("AvgPool",),
        "3x3 with stride 2 on even lengths, with padding that does not count",
        "The bottom left corner leaves out a row",
        "Two tasks have a 2x2 kernel, where only the top left window has that size",
        _ALL,
        conditions.has_one_padded_corner,
        Case(
            "(float[1,16,14,14] x) => (float[1,16,7,7] y)"
            " { y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x) }"
        ),
    ),
    Fault(
        "dropped-quantiser",
        ("FakeQuantize",),
        "After a convolution or a MatMul, with no quantised operation after it",
        "It is dropped, and its clipping with it",
        "The DPU task writes floats with no clamp. On NPU5010 it has the quantiser's range as its clamp",
        ("3720", "4000"),
        conditions.is_last_quantiser,
        Case(
            "(float[32,128] x) => (float[32,64] y) <float s = {0.0078125}, int8 z = {0}>"
            " { m = MatMul(x, w) q = QuantizeLinear(m, s, z) y = DequantizeLinear(q, s, z) }",
            {"w": (128, 64)},
        ),
    ),
    Fault(
        "one-weight-a-scale",
        ("Convolution",),
        "1x1 on one channel, with int8 weights and a scale for each",
        "The weights are rounded to whole numbers",
        "The weights, already scaled, go through the kernel fake_quantize with the limits -128 and 127",
        _ALL,
        conditions.has_one_weight_a_scale,
        Case(
            "(float[1,1,8,8] x) => (float[1,4,8,8] y)"
            " <int8[4,1,1,1] c = {127, 127, 127, 127}, float[4] s = {0.001, 0.003, 0.005, 0.011}>"
            " { w = DequantizeLinear<axis = 0>(c, s) y = Conv(x, w) }",
            as_ir=True,
        ),
    ),
    Fault(
        "fp8-sum",
        ("Add",),
        "With FP8 inputs and output",
        "The output's scale is inverted",
        "To store a tensor with scale 2, a pool multiplies by 2. For scale 4, the addition multiplies by 1/4",
        ("5010",),
        conditions.adds_in_fp8,
        Case(
            "(float[1,32,8,8] a, float[1,32,8,8] b) => (float[1,32,4,4] y)"
            " <float s = {0.5}, float t = {0.25}, float8e4m3fn z = {0}>"
            " { p = QuantizeLinear(a, s, z) c = DequantizeLinear(p, s, z)"
            " q = QuantizeLinear(b, s, z) d = DequantizeLinear(q, s, z) e = Add(c, d)"
            " r = QuantizeLinear(e, t, z) f = DequantizeLinear(r, t, z)"
            " y = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(f) }"
        ),
    ),
    Fault(
        "floor-mod-sign",
        ("FloorMod",),
        "On integers of different signs",
        "-46 mod 90 gives -46, not 44",
        "It stores the result of MOD.I32 uncorrected, as Mod does, so the two cannot both be right",
        _ALL,
        conditions.of_type("i8", "i16", "i32", "i64"),
        Case("(int32[64] a, int32[64] b) => (int32[64] y) { y = Mod(a, b) }", magnitude=50),
    ),
    Fault(
        "clamped-divisor",
        ("Divide",),
        "With a divisor that is computed, used only there, and may be negative",
        "Divisors below 1e-4, negative ones included, become 1e-4",
        "The divisor passes through a clamp that the model lacks: a kernel, or on NPU5010 a DPU task",
        _ALL,
        conditions.has_a_signed_divisor,
        Case("(float[1,64] a, float[1,64] b) => (float[1,64] y) { t = Sin(b) y = Div(a, t) }"),
    ),
    Fault(
        "integer-extremes",
        ("Maximum", "Minimum"),
        "On i8, i16 or unsigned integers, which includes ONNX's Clip",
        _UNWRITTEN,
        _RETURNS,
        _ALL,
        conditions.of_type("i8", "i16", *_UNSIGNED),
        Case("(int8[64] a, int8[64] b) => (int8[64] y) { y = Max(a, b) }", magnitude=20),
        seen_on_device=True,
    ),
    Fault(
        "bitwise-not",
        ("BitwiseNot",),
        "On i16 or unsigned integers",
        _UNWRITTEN,
        _RETURNS,
        _ALL,
        conditions.of_type("i16", *_UNSIGNED),
        Case("(uint16[64] x) => (uint16[64] y) { y = BitwiseNot(x) }", magnitude=50),
    ),
    Fault(
        "bitwise-and-or",
        ("BitwiseAnd", "BitwiseOr"),
        "On i16 or unsigned integers",
        _UNWRITTEN,
        _RETURNS,
        _ALL,
        conditions.of_type("i16", *_UNSIGNED),
        Case("(uint8[64] a, uint8[64] b) => (uint8[64] y) { y = BitwiseAnd(a, b) }", magnitude=50),
    ),
    Fault(
        "bitwise-xor",
        ("BitwiseXor",),
        "On integers of 8 or 16 bits",
        "The kernel writes past its output",
        "Its code is that of the i32 blob. It loads each descriptor's address, dims and strides, but no type",
        _ALL,
        conditions.of_type("i8", "u8", "i16", "u16"),
        Case("(uint8[4096] a, uint8[4096] b) => (uint8[4096] y) { y = BitwiseXor(a, b) }", magnitude=50),
    ),
    Fault(
        "narrow-product",
        ("Multiply", "Negative"),
        "On i8 or i16",
        _UNWRITTEN,
        "Given that type in its descriptor, it returns within 280 cycles, whatever the length",
        _ALL,
        conditions.of_type("i8", "i16"),
        Case("(int8[64] a, int8[64] b) => (int8[64] y) { y = Mul(a, b) }", magnitude=3),
    ),
    Fault(
        "unsigned-top-k",
        ("TopK",),
        "On u32 or u64",
        _UNWRITTEN,
        _RETURNS,
        _ALL,
        conditions.of_type("u32", "u64"),
        Case("(uint32[64] x) => (uint32[4] y) <int64[1] k = {4}> { y, i = TopK(x, k) }", magnitude=50),
    ),
    Fault(
        "floor-divide",
        ("Divide",),
        "On signed integers, rounding down, as in an IR or in ONNX's BitShift to the right",
        "It rounds towards zero: -7 / 2 gives -3, not -4",
        "The task is that of a division towards zero: the same code, types and attributes",
        _ALL,
        conditions.rounds_a_quotient_down,
        Case(
            '(int32[64] x) => (int32[64] y) <int32 n = {1}> { y = BitShift<direction = "RIGHT">(x, n) }',
            magnitude=50,
            opset=28,
        ),
    ),
    Fault(
        "negative-shift",
        ("Power",),
        "In ONNX's BitShift of signed integers, by a count that is computed and may be negative",
        "Such a count leaves the value as it is, where ONNX shifts all bits out",
        "There is no shift, only a power of 2 and a product or a quotient. No task tests the count",
        _ALL,
        conditions.shifts_by_any_count,
        Case(
            '(int32[64] x, int32[64] n) => (int32[64] y) { y = BitShift<direction = "LEFT">(x, n) }',
            magnitude=3,
            opset=28,
        ),
    ),
    Fault(
        "narrowed-split",
        ("Split", "VariadicSplit"),
        "On an i64 input of the model, giving one of its outputs",
        "The values keep 32 bits",
        "Kernels convert the data to i32 and back",
        _ALL,
        conditions.passes_i64_through,
        Case("(int64[2,16] x) => (int64[1,16] y) { y, z = Split<num_outputs = 2>(x) }", magnitude=2**38),
        seen_on_device=True,
    ),
    Fault(
        "pool-border",
        ("AvgPool",),
        "With padding of 2 that does not count",
        "Most of the output is misplaced or junk",
        "It becomes nine pools, as if the border were one pixel wide",
        _ALL,
        conditions.has_a_wide_border,
        Case(
            "(float[1,1,5,5] x) => (float[1,1,5,5] y)"
            " { y = AveragePool<kernel_shape = [5, 5], pads = [2, 2, 2, 2]>(x) }"
        ),
    ),
    Fault(
        "transposed-shape",
        ("ConvolutionBackpropData",),
        "With an output shape beyond the kernel's reach",
        "The extra row and column hold other pixels",
        "For 10x8, the DPU writes 9x7, and the last DMA task reads 10 rows of 8 that lie 7 apart. On NPU3720 "
        "it reads 160 bytes in rows of 70, which the emulator refuses",
        _ALL,
        conditions.exceeds_its_reach,
        Case(
            "(float[1,1,3,3] x) => (float[1,2,10,8] y)"
            " { y = ConvTranspose<strides = [3, 2], output_shape = [10, 8]>(x, w) }",
            {"w": (1, 2, 3, 3)},
        ),
    ),
    Fault(
        "resize-edge",
        ("Interpolate",),
        "Bilinear and shrinking, with aligned corners",
        "The last column mixes in what follows it",
        "The tables give that column the last pixel's offset, and the weights 0.5 and 0.5",
        _ALL,
        conditions.shrinks_with_aligned_corners,
        Case(
            "(float[1,1,64,64] x) => (float[1,1,16,16] y) <float[4] s = {1, 1, 0.25, 0.25}>"
            ' { y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, "", s) }'
        ),
    ),
    Fault(
        "gather-16-bits",
        ("GatherElements",),
        "On i32 or i64",
        "Only the low 16 bits are right",
        "It moves each element with one LDX.16 and one STX.16",
        _ALL,
        conditions.of_type("i32", "i64"),
        Case(
            "(int32[4,8] x) => (int32[4,2] y) <int32[4,2] i = {0, 1, 2, 3, 4, 5, 6, 7}>"
            " { y = GatherElements<axis = 1>(x, i) }",
            magnitude=2**22,
        ),
    ),
    Fault(
        "negative-indices",
        ("GatherElements", "GatherND"),
        "With negative indices; only constant ones draw the warning",
        "It reads before the data",
        "No task adjusts the indices",
        _ALL,
        conditions.has_negative_indices,
        Case(
            "(float[2,8] x) => (float[2,2] y) <int32[2,2] i = {0, 1, -2, -3}>"
            " { y = GatherElements<axis = 1>(x, i) }"
        ),
    ),
    Fault(
        "negative-gather",
        ("Gather",),
        "With negative indices that are computed; a constant table draws no warning",
        "It reads before the data",
        "The indices go to a DMA task's list of rows, and tasks only convert them on the way",
        ("4000", "5010"),
        conditions.gathers_by_any_index,
        Case("(float[16,16] x, int32[8] i) => (float[8,16] y) { y = Gather(x, i) }", magnitude=3),
    ),
    Fault(
        "deformed-tiles",
        ("DeformableConvolution",),
        "With so few output channels that the tiles share each plane",
        "Every tile samples the image as if it were the first",
        "Tiles that compute different pixels get the whole image and the same attributes, origin included",
        _ALL,
        conditions.deforms_on_several_tiles,
        Case(
            "(float[1,1,9,9] x, float[1,8,8,8] shifts, float[1,4,8,8] mask) => (float[1,1,8,8] y)"
            ' { y = DeformConv<kernel_shape = [2, 2]>(x, w, shifts, "", mask) }',
            {"w": (1, 1, 2, 2)},
        ),
    ),
    Fault(
        "lstm-units",
        ("LSTMSequence",),
        "With sequence lengths as an input, and hidden units that are 8 or no multiple of 8",
        "The result is junk",
        "The kernel sums eight rows of weights at a time, with no tail. For 8 units, its branch past that "
        "loop also skips the start of one sum",
        ("4000", "5010"),
        conditions.has_odd_hidden_units,
        Case(
            "(float[1,1,4] x, float[1,1,12] h, int32[1] n) => (float[1,1,1,12] y)"
            ' { y = LSTM<hidden_size = 12>(x, w, r, "", n, h) }',
            {"w": (1, 48, 4), "r": (1, 48, 12)},
            given={"n": [1]},
        ),
    ),
    Fault(
        "cast-to-boolean",
        ("Convert",),
        "From floats to boolean",
        "2 stays 2, and 0.5 becomes 0",
        "The task is that of a conversion to int8: the same code, types and attributes",
        _ALL,
        conditions.makes_booleans_of_floats,
        Case("(float[64] x) => (bool[64] y) { y = Cast<to = 9>(x) }"),
    ),
    Fault(
        "infinity-sign",
        ("IsInf",),
        "For one sign",
        "Both signs count",
        "The task has no attributes, and the kernel masks the sign off",
        _ALL,
        conditions.looks_for_one_sign,
        Case("(float[64] x) => (bool[64] y) { y = IsInf<detect_negative = 0>(x) }", magnitude=1e6),
    ),
    Fault(
        "grid-ties",
        ("GridSample",),
        "Nearest, at points halfway between pixels",
        "Ties round away from zero, and not to even",
        "It rounds the magnitude up when its fraction is at least 0.5",
        _ALL,
        lambda site: site.node.attrs.get("mode") == "nearest",
        Case(
            "(float[1,1,4,4] x) => (float[1,1,1,2] y) <float[1,1,2,2] g = {-0.5, -0.5, 0.5, 0.5}>"
            ' { y = GridSample<mode = "nearest">(x, g) }'
        ),
    ),
    Fault(
        "reversed-halves",
        ("ReverseSequence",),
        "Along the outer axis",
        "Each half is reversed alone",
        "On NPU3720, each invocation gets two of the four steps",
        _ALL,
        lambda site: site.numbers("seq_axis") == (0,),
        Case("(float[4,4] x) => (float[4,4] y) <int64[4] n = {4, 3, 2, 1}> { y = ReverseSequence(x, n) }"),
    ),
    Fault(
        "fp32-taken-for-fp16",
        (
            *("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceiling", "Cos", "Cosh", "Elu", "Erf"),
            *("Floor", "Gelu", "HSigmoid", "HSwish", "LogSoftmax", "Mish", "PRelu", "Round", "Selu"),
            *("Sigmoid", "Sin", "Sinh", "SoftPlus", "SoftSign", "Swish", "Tan", "Tanh"),
        ),
        "Kept in FP32 with compute-layers-with-higher-precision",
        "The kernel takes the data for FP16, and writes half of each chunk",
        "On NPU3720, its code is that of the FP16 blob, byte for byte",
        _ALL,
        conditions.is_kept_in_fp32,
        Case("(float[1,64] x) => (float[1,64] y) { y = Tanh(x) }", keep_in_fp32=("Tanh",)),
    ),
    Fault(
        "fp32-unwritten",
        (
            *("CumSum", "FloorMod", "HardSigmoid", "Maximum", "Minimum", "ReduceL1", "ReduceMax", "Sign"),
            "SquaredDifference",
        ),
        "Kept in FP32 with compute-layers-with-higher-precision",
        _UNWRITTEN,
        "On NPU3720, it compares the descriptor's type with those that it handles, and returns",
        _ALL,
        conditions.is_kept_in_fp32,
        Case("(float[1,64] x) => (float[1,64] y) { y = Sign(x) }", keep_in_fp32=("Sign",)),
    ),
    *FUZZED,
)
