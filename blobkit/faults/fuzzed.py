"""The entries that `blobkit probe --models` found."""

from __future__ import annotations

from blobkit.faults import conditions
from blobkit.faults import fuzzed_conditions as when
from blobkit.faults.entries import Case, Fault

_ALL = ("3720", "4000", "5010")
_LATER = ("4000", "5010")
_UNWRITTEN = "The kernel writes nothing"
_RETURNS = "Given that type in its descriptor, it returns within 100 cycles, whatever the length"


def _slice(shape: str, result: str, start: int, step: int) -> Case:
    """Backwards along the first axis, to its start."""
    return Case(
        f"(float16[{shape}] x) => (float16[{result}] y)"
        f" <int64[1] start = {{{start}}}, int64[1] end = {{-99}}, int64[1] axis = {{0}},"
        f" int64[1] step = {{{step}}}> {{ y = Slice(x, start, end, axis, step) }}"
    )


FUZZED = (
    Fault(
        "lone-quantiser",
        ("FakeQuantize",),
        "In a model where nothing comes to run on quantised values",
        "It is dropped, and its clipping with it. So is a Clip to the same range before it",
        "No task computes: for a quantiser alone, the blob is one DMA task",
        _ALL,
        when.is_never_quantised,
        Case(
            "(float[8] x) => (float[8] y) <float s = {0.00390625}, int8 z = {0}>"
            " { q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }"
        ),
    ),
    Fault(
        "quantised-clip",
        ("Clamp", "Maximum", "Minimum"),
        "A Clip after a quantiser, where a SHAVE runs it on the codes, as for a batch of FP16",
        "It clips at other limits",
        "For a Clip to 6 after a scale of 2/255, the kernel is told to clip the codes at 12, not at 765",
        _ALL,
        when.clips_codes,
        Case(
            "(float16[2,1,1,1] x) => (float16[2,1,1,1] y)"  # 2/255 and 6, by their bits
            " <float16 s = {8196}, uint8 z = {0}, float16 low = {0}, float16 high = {17920}>"
            " { q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) y = Clip(d, low, high) }"
        ),
    ),
    Fault(
        "quantised-concat",
        ("Concat",),
        "Of a quantised tensor and one that is not",
        "The other is quantised too, and so clipped to the first one's range",
        "Each input passes through a DPU task with the quantiser's scale and clamp",
        _ALL,
        when.joins_codes_and_floats,
        Case(
            "(float[8] a, float[8] b) => (float[16] y) <float s = {0.001}, uint8 z = {0}>"
            " { q = QuantizeLinear(a, s, z) d = DequantizeLinear(q, s, z) y = Concat<axis = 0>(d, b) }"
        ),
    ),
    Fault(
        "integer-reductions",
        ("CumSum", "ReduceL1", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"),
        "On u32 or u64; ReduceMax and ReduceMin also on i8, and ReduceMin on u8",
        _UNWRITTEN,
        _RETURNS,
        _ALL,
        when.reduces_a_type_that_it_lacks,
        Case("(int8[2,8] x) => (int8[2,1] y) <int64[1] a = {1}> { y = ReduceMax(x, a) }", magnitude=20),
    ),
    Fault(
        "integer-scatter",
        ("ScatterElementsUpdate",),
        "On integers other than i8",
        _UNWRITTEN,
        _RETURNS,
        _ALL,
        conditions.of_type("u8", "i16", "u16", "i32", "u32", "i64", "u64"),
        Case(
            "(int32[8] x, int32[2] u) => (int32[8] y) <int64[2] i = {1, 5}> { y = ScatterElements(x, i, u) }",
            magnitude=20,
        ),
    ),
    Fault(
        "unsigned-scatter",
        ("ScatterNDUpdate",),
        "On u16 or u32",
        _UNWRITTEN,
        "Given that type in its descriptor, it returns within 290 cycles, whatever the length",
        _ALL,
        conditions.of_type("u16", "u32"),
        Case(
            "(uint16[8] x, int64[1,1] i, uint16[1] u) => (uint16[8] y) { y = ScatterND(x, i, u) }",
            magnitude=20,
            given={"i": ((5,),)},
        ),
    ),
    Fault(
        "unsigned-gather",
        ("Gather",),
        "On u16",
        _UNWRITTEN,
        _RETURNS,
        ("3720",),
        conditions.of_type("u16"),
        Case(
            "(uint16[8] x, int32[4] i) => (uint16[4] y) { y = Gather(x, i) }",
            magnitude=20,
            given={"i": (7, 0, 3, 3)},
        ),
        seen_on_device=True,
    ),
    Fault(
        "blocks-in-a-batch",
        ("DepthToSpace", "SpaceToDepth"),
        "With a batch of more than 1",
        "All but the first of the batch are junk",
        "The DMA tasks that rearrange the data move as many bytes as the batch has, but half are on a tile "
        "from which no task copies the result",
        ("3720",),
        when.has_a_batch,
        Case("(float16[2,4,4,4] x) => (float16[2,1,8,8] y) { y = DepthToSpace<blocksize = 2>(x) }"),
    ),
    Fault(
        "integer-matmul",
        ("MatMul",),
        "On i32 or i64, with values or sums beyond 2,048",
        "They are rounded to FP16",
        "Kernels convert the operands to FP16 and the DPU's result back",
        _ALL,
        conditions.of_type("i32", "i64"),
        Case("(int32[4,16] a, int32[16,4] b) => (int32[4,4] y) { y = MatMul(a, b) }", magnitude=40),
    ),
    Fault(
        "norm-of-one",
        ("ReduceL1", "ReduceL2"),
        "Over axes of length 1",
        "Negative values keep their sign",
        "No task computes: the blob only copies",
        _ALL,
        lambda site: site.data.spec.element_count == site.result.spec.element_count,
        Case("(float16[8,1] x) => (float16[8,1] y) <int64[1] a = {1}> { y = ReduceL2(x, a) }"),
    ),
    Fault(
        "backward-steps",
        ("Slice", "StridedSlice"),
        "With a step below -1",
        "The elements come in rising order",
        "One DMA task moves them, with a positive stride",
        _ALL,
        when.steps_back_by_several,
        _slice("8,16", "4,16", 6, -2),
    ),
    Fault(
        "reversed-rows",
        ("Slice", "StridedSlice"),
        "With a step of -1 along the rows of a matrix that is not FP32",
        "It takes every second row, from past the end of the data",
        "The DMA task is that of a Gather, but for 8 rows its list holds 14, 12 and so on, not 7, 6",
        _LATER,
        when.reverses_the_rows_of_a_matrix,
        _slice("8,16", "8,16", 7, -1),
    ),
    Fault(
        "top-k-batches",
        ("TopK",),
        "On four axes or more, where an invocation gets several of the batch. ArgMax and ArgMin are TopK",
        "All but the first of them may be unwritten, or come from other elements",
        "Along the last axis, an invocation with two of the batch takes the same cycles as one with one",
        _ALL,
        when.searches_several_batches,
        Case("(float[3,2,3,4] x) => (float[3,2,3,1] y) <int64[1] k = {1}> { y, i = TopK(x, k) }"),
    ),
    Fault(
        "one-hot-halves",
        ("OneHot",),
        "Where the compiler cuts the new axis in two, as for Hardmax of one row",
        "Each half is filled as if it were the first",
        "Two invocations get the same index and attributes, and half of the output each",
        _ALL,
        when.cuts_its_new_axis,
        Case("(float[6] x) => (float[6] y) { y = Hardmax(x) }"),
    ),
    Fault(
        "dilated-depth",
        ("Convolution", "GroupConvolution"),
        "In three dimensions, with a dilation along the depth",
        "That dilation is left out",
        "It becomes a convolution for each plane. With a dilation of 2, they read planes that are neighbours",
        _ALL,
        when.is_dilated_in_depth,
        Case(
            "(float[1,16,3,2,2] x) => (float[1,16,1,1,1] y) { y = Conv<dilations = [2, 1, 1]>(x, w) }",
            {"w": (16, 16, 2, 2, 2)},
        ),
    ),
    Fault(
        "transposed-depth",
        ("ConvolutionBackpropData", "GroupConvolutionBackpropData"),
        "In three dimensions, with a kernel or a stride of more than 1 along the depth",
        "The kernel is not mirrored along the depth, and the stride there is left out",
        "With a stride of 2, two planes are written side by side, and the output's third comes from no task",
        _ALL,
        when.is_transposed_in_depth,
        Case(
            "(float[1,1,2,1,1] x) => (float[1,1,3,1,1] y) { y = ConvTranspose<strides = [2, 2, 2]>(x, w) }",
            {"w": (1, 1, 1, 1, 1)},
        ),
    ),
    Fault(
        "pool-layout",
        ("MaxPool",),
        "With dilations, after a layer that the compiler runs in NHWC, such as a Clip",
        "Part of the output is unwritten",
        "The kernel max_pool8 gets operands that are described as NHWC. It is right wherever they are NCHW",
        ("3720", "4000"),
        when.pools_in_nhwc,
        Case(
            "(float[1,5,4,8] x) => (float[1,5,1,5] y) <float low = {-1}, float high = {1}>"
            " { c = Clip(x, low, high) y = MaxPool<dilations = [3, 3], kernel_shape = [2, 2]>(c) }"
        ),
    ),
    Fault(
        "pool-folded",
        ("MaxPool",),
        "In one dimension, with the kernel as its stride, on a length that four strides divide",
        "A window holds every fourth element, and not neighbours",
        "The DPU pools down the columns of rows of four, as in Intel's adjust_maxpool_input_shape.cpp",
        _ALL,
        when.pools_a_folded_line,
        Case("(float[1,16,16] x) => (float[1,16,8] y) { y = MaxPool<kernel_shape = [2], strides = [2]>(x) }"),
    ),
    Fault(
        "pool-one-window",
        ("MaxPool",),
        "In one dimension, with a single window that is shorter than the input",
        "It takes the maximum of the whole input",
        "The DPU's kernel has as many elements as the input",
        _ALL,
        when.has_one_short_window,
        Case("(float[1,16,8] x) => (float[1,16,1] y) { y = MaxPool<kernel_shape = [3], strides = [8]>(x) }"),
    ),
    Fault(
        "pool-last-window",
        ("AvgPool",),
        "With padding that does not count, where the last window ends before the padding does",
        "The last row and column average the wrong pixels",
        "For a kernel of 3x3, those windows are 4 long",
        _ALL,
        when.stops_short_of_its_padding,
        Case(
            "(float[1,4,9,9] x) => (float[1,4,3,3] y)"
            " { y = AveragePool<kernel_shape = [3, 3], strides = [3, 3], pads = [1, 1, 1, 1]>(x) }"
        ),
    ),
    Fault(
        "resize-height",
        ("Interpolate",),
        "Bilinear along the height alone, where a SHAVE runs it",
        "It is interpolated along the width too, and reads past the data",
        "The tables that a kernel takes for a row of 8 pixels have an entry for each of the 16 output rows",
        _ALL,
        when.resizes_only_the_height,
        Case(
            "(float16[1,3,8,8] x) => (float16[1,3,16,8] y) <float[4] s = {1, 1, 2, 1}>"
            ' { y = Resize<mode = "linear">(x, , s) }'
        ),
    ),
    Fault(
        "shifting-pad",
        ("Pad",),
        "That crops as much as it adds, on every axis",
        "It is dropped",
        "No task computes: the blob only copies",
        _ALL,
        when.only_shifts,
        Case("(float[8] x) => (float[8] y) <int64[2] pads = {-1, 1}> { y = Pad(x, pads) }"),
    ),
    Fault(
        "clip-in-fp16",
        ("Clamp", "Maximum"),
        "A Clip of i64, with values beyond 2,048",
        "They are rounded to FP16",
        "Kernels convert the data to FP16 for the DPU, and back",
        _ALL,
        when.clips_wide_integers_as_halves,
        Case(
            "(int64[64] x) => (int64[64] y) <int64 low = {0}> { y = Clip(x, low) }",
            magnitude=10_000,
        ),
    ),
    Fault(
        "clip-and-function",
        ("Exp", "Gelu", "Sigmoid", "Swish", "Tanh"),
        "After a Clip, where the DPU takes both into the operation before",
        "The two are applied in the other order",
        "One task has the function's table and the Clip's limits, just as for the other order",
        ("5010",),
        when.follows_a_fused_clip,
        Case(
            "(float[16,16] x) => (float[16,16] y) <float low = {-0.5}, float high = {0.5}>"
            " { a = MatMul(x, w) b = Clip(a, low, high) y = Tanh(b) }",
            {"w": (16, 16)},
        ),
    ),
)
