"""What generating needs to know about ONNX's operators."""

ELEMENT_WISE = frozenset(
    {
        *("Abs", "Ceil", "Clip", "Floor", "Neg", "Reciprocal", "Round", "Sign", "Sqrt"),
        *("Erf", "Exp", "Expm1", "Log", "Log1p", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh"),
        *("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh"),
        *("Add", "Div", "Max", "Mean", "Min", "Mod", "Mul", "Pow", "Sub", "Sum"),
        *("And", "Not", "Or", "Xor", "BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor"),
        *("Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual", "Where"),
        *("Celu", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "PRelu", "Relu", "Selu"),
        *("Shrink", "Sigmoid", "Softplus", "Softsign", "Swish", "ThresholdedRelu"),
        *("Cast", "DequantizeLinear", "Identity", "QuantizeLinear"),
    }
)

# These mix values along their `axis` or `axes`, or from there on, and never along an earlier axis.
ALONG_AXES = frozenset(
    {
        *("ArgMax", "ArgMin", "CumProd", "CumSum", "GatherElements", "Hardmax", "LogSoftmax", "Softmax"),
        *("LayerNormalization", "LogCumSumExp", "LpNormalization", "RMSNormalization", "TopK"),
        *("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean"),
        *("ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare"),
    }
)

# These treat each channel of each image by itself.
BY_PLANE = frozenset(
    {"AveragePool", "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "LpPool", "MaxPool", "Resize"}
)
BY_MATRIX = frozenset({"Det", "Trilu"})

RECURRENT = frozenset({"GRU", "LSTM", "RNN"})

# What fills the unused part of such an output is for the model's author to say.
SIZED_BY_DATA = frozenset({"Compress", "NonMaxSuppression", "NonZero", "Unique"})
RANDOM = frozenset({"Bernoulli", "Multinomial", "RandomNormalLike", "RandomUniformLike"})

# These make squares, powers or products, which FP16 may not hold though it holds the data.
OUTGROWING = frozenset(
    {
        *("GlobalLpPool", "LpNormalization", "LpPool", "LRN", "ReduceL2", "ReduceLogSumExp", "ReduceProd"),
        *("GroupNormalization", "InstanceNormalization", "LayerNormalization", "MeanVarianceNormalization"),
    }
)

# Among equal values, these may name any.
PICKING = frozenset({"ArgMax", "ArgMin", "Hardmax", "MaxPool", "TopK"})

# Intel's compiler folds these into their neighbours, so what one does alone says little.
FUSED = frozenset({"DequantizeLinear", "QuantizeLinear"})
