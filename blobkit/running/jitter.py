"""A model that is a little off wherever a blob rounds, by as much as one more input says."""

from __future__ import annotations

import math

import numpy as np

from blobkit.graph import NUMPY_TYPES, Graph, Node, Shape, Tensor, input, op
from blobkit.graph.graph import UniqueNames
from blobkit.graph.ranges import MOVERS

_FLOATS = ("f16", "f32", "f64")
# Their results are some of their inputs, so rounding adds nothing.
_CHOOSING = """Abs DepthToSpace GatherElements GatherND MaxPool Maximum Minimum Negative Pad ReduceMax
    ReduceMin ReLU Relu Select SpaceToDepth TopK"""
_EXACT = MOVERS | frozenset(_CHOOSING.split())
# Polynomials and tables compute these, with an error that does not shrink with the result.
_FUNCTIONS = """Acos Acosh Asin Asinh Atan Atanh Cos Elu Erf GRUCell GRUSequence Gelu HSigmoid HSwish
    HardSigmoid LSTMCell LSTMSequence Log LogSoftmax Mish RNNCell RNNSequence Selu Sigmoid Sin Sinh SoftPlus
    Swish Tan Tanh"""
_APPROXIMATED = frozenset(_FUNCTIONS.split())
_SIZE_OF_APPROXIMATED = 0.25  # their error is that of rounding a value of this size
_CONVOLUTIONS = ("Convolution", "GroupConvolution", "ConvolutionBackpropData", "GroupConvolutionBackpropData")
_NEARLY_HALF = 0.499  # of a step; a value that lies on a code stays there
_SMALLEST_NORMAL_HALF = 2.0**-14
_WITH_SCALE = 5  # inputs of an attention; one more is a sink
_STARTS = 1 << 16  # places in the noise at which a tensor's share of it may begin


def quantisers(graph: Graph) -> list[Node]:
    """Those of activations. The reference has the same weights as the blob."""
    return [node for node in graph.nodes if node in graph.varying_nodes and _is_quantiser(node)]


def _is_quantiser(node: Node) -> bool:
    is_dynamic = node.op == "Round" and any(one.op == "DynamicQuantizeLinear" for one in node.origins)
    return node.custom is None and (node.op == "FakeQuantize" or is_dynamic)


def jittered(graph: Graph) -> Graph:
    """Its last input holds the relative errors. With zeros there, it computes what `graph` does."""
    jitter = _Jitter(graph)
    new = {one: jitter.rounded(one) for one in graph.inputs}
    for node in (node for node in graph.nodes if node.outputs and node.outputs[0] not in new):
        inputs = [new[one] for one in node.inputs]
        outputs = jitter.applied(node, inputs) if node in graph.varying_nodes else node.outputs
        new.update(zip(node.outputs, outputs, strict=True))
    return Graph(
        [*graph.inputs, jitter.noise],
        [new[one] for one in graph.outputs],
        output_names=graph.output_names,
        allow_unused_inputs=True,
    )


class _Jitter:
    def __init__(self, graph: Graph) -> None:
        self._varying = graph.varying_nodes
        largest = max((math.prod(one.shape) for node in self._varying for one in node.outputs), default=0)
        names = UniqueNames()
        names.take_all(graph.input_names)
        self.noise = input(names.take("noise"), shape=[largest + _STARTS], dtype="f32")
        self._random = np.random.default_rng(0)

    def applied(self, node: Node, inputs: list[Tensor]) -> list[Tensor]:
        if node.custom is None and node.op == "ScaledDotProductAttention" and len(inputs) <= _WITH_SCALE:
            return [self.rounded(self._attention(node, *inputs))]
        if _is_quantiser(node):
            inputs[0] = self._pushed(node, inputs)
        elif node.custom is None and node.op in ("MatMul", *_CONVOLUTIONS):
            at = 0 if node.inputs[0].producer in self._varying else 1
            inputs[at] = self._weighted(node, inputs[at])
        outputs = list(node.with_inputs(inputs).outputs)
        if node.custom is None and node.op in _EXACT:
            return outputs
        if node.op in ("Softmax", "SoftMax"):
            return [self._flushed(self.rounded(one)) for one in outputs]
        if node.op in _APPROXIMATED:
            return [self._approximated(one) for one in outputs]
        return [self.rounded(one) for one in outputs]

    def rounded(self, x: Tensor) -> Tensor:
        """Whole numbers stay, since masks, positions and codes are exact in FP16."""
        if not _has_floats(x):
            return x
        result: Tensor = op("Select", op("Equal", x, op("Floor", x)), x, self._scaled(x, x.shape))
        return result

    def _approximated(self, x: Tensor) -> Tensor:
        if not _has_floats(x):
            return x
        return self._scaled(x, x.shape) + self._errors(x, x.shape) * _SIZE_OF_APPROXIMATED

    def _flushed(self, weights: Tensor) -> Tensor:
        """A chip drops a softmax's subnormal weights, which add up over a long row."""
        least = op("Sign", op("Abs", self._errors(weights, (1,)))) * _SMALLEST_NORMAL_HALF
        result: Tensor = op("Select", op("Less", weights, least), weights * 0.0, weights)
        return result

    def _attention(
        self,
        node: Node,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None = None,
        scale: Tensor | None = None,
    ) -> Tensor:
        """Spelled out, to reach its weights."""
        scores = op("MatMul", q * (q.shape[-1] ** -0.5 if scale is None else scale), k, transpose_b=True)
        lowest = np.array(-np.inf, NUMPY_TYPES[q.dtype])
        if str(node.attrs.get("causal")).lower() == "true":
            scores = op("Select", np.tri(*scores.shape[-2:], dtype=np.bool_), scores, lowest)
        elif mask is not None:
            scores = op("Select", mask, scores, lowest) if mask.dtype == "boolean" else scores + mask
        result: Tensor = op("MatMul", self._flushed(op("Softmax", scores, axis=len(scores.shape) - 1)), v)
        return result

    def _weighted(self, node: Node, x: Tensor) -> Tensor:
        """A rounded weight is off alike at every position, so a later mean does not even that out."""
        if not _has_floats(x):
            return x
        channels = 1 if node.op in _CONVOLUTIONS else len(x.shape) - 1
        return self._scaled(x, tuple(size if axis == channels else 1 for axis, size in enumerate(x.shape)))

    def _pushed(self, node: Node, inputs: list[Tensor]) -> Tensor:
        """Up or down, so that one of two opposite runs takes the code on the value's other side."""
        x = inputs[0]
        if not _has_floats(x):
            return x
        push: Tensor = op("Sign", self._errors(x, x.shape)) * _NEARLY_HALF
        if node.op == "Round":
            return x + push
        return x + push * ((inputs[2] - inputs[1]) * (1 / (int(node.attrs["levels"]) - 1)))

    def _scaled(self, x: Tensor, shape: Shape) -> Tensor:
        return x * (self._errors(x, shape) + 1.0)

    def _errors(self, like: Tensor, shape: Shape) -> Tensor:
        start = int(self._random.integers(_STARTS))
        flat = op("Slice", self.noise, [start], [start + math.prod(shape)], [1])
        errors: Tensor = op("Reshape", flat, np.array(shape, np.int64))
        return errors if like.dtype == "f32" else op("Convert", errors, destination_type=like.dtype)


def _has_floats(x: Tensor) -> bool:
    return x.dtype in _FLOATS and math.prod(x.shape) > 0
