"""Reductions, searches and normalisations."""

from __future__ import annotations

from blobkit.probes.models.building import Builder
from blobkit.probes.models.specimens import Value

_EPSILONS = (None, 1e-3, 1e-6, 0.1)


def reduce(graph: Builder, op: str) -> Value:
    rank = graph.x.rank
    kind = graph.pick("axes", ("one", "one", "last two", "two", "all"))
    axes = [-2, -1][-rank:] if kind == "last two" else []
    if kind in ("one", "two"):
        axes = [graph.axis()]
    if kind == "two":
        axes = sorted({axes[0] % rank, graph.axis("second axis") % rank})
    return graph.node(op, graph.x, graph.integers(axes) if axes else None, keepdims=1 - graph.flag("drops"))


def search(graph: Builder, op: str) -> Value:
    last = graph.pick("select_last_index", (None, 1, None))
    return graph.node(
        op, graph.x, axis=graph.axis(), keepdims=1 - graph.flag("drops"), select_last_index=last
    )


def top_k(graph: Builder, op: str) -> Value:
    axis = graph.axis()
    count = graph.integers([graph.pick("k", range(1, min(graph.x.shape[axis], 20) + 1))])
    return graph.node(op, graph.x, count, outputs=2, axis=axis, largest=1 - graph.flag("smallest"))


def running_sum(graph: Builder, op: str) -> Value:
    flags = {name: graph.flag(name) or None for name in ("exclusive", "reverse")}
    return graph.node(op, graph.x, graph.integers(graph.axis()), outputs=1, **flags)


def along_an_axis(graph: Builder, op: str) -> Value:
    return graph.node(op, graph.x, axis=graph.axis())


def lp_norm(graph: Builder, op: str) -> Value:
    return graph.node(op, graph.x, axis=graph.axis(), p=graph.pick("p", (2, 1)))


def layer_norm(graph: Builder, op: str) -> Value:
    axis = graph.pick("axis", (-1, -1, *range(-2, -graph.x.rank - 1, -1)))
    shape = graph.x.shape[axis:]
    scale = graph.constant(graph.filled("scale", shape, "nonzero"))
    bias = graph.constant(graph.filled("bias", shape)) if graph.flag("has a bias") else None
    return graph.node(op, graph.x, scale, bias, axis=axis, epsilon=graph.pick("epsilon", _EPSILONS))


def rms_norm(graph: Builder, _: str) -> Value:
    """As exporters spell it. Intel's compiler makes one kernel of it."""
    squares = graph.node("Pow", graph.x, graph.constant(2))
    mean = graph.node("ReduceMean", squares, graph.integers([-1]))
    root = graph.node("Sqrt", graph.node("Add", mean, graph.constant(graph.pick("epsilon", (1e-3, 1e-5)))))
    if graph.flag("has a reciprocal"):
        normal = graph.node("Mul", graph.x, graph.node("Div", graph.constant(1), root))
    else:
        normal = graph.node("Div", graph.x, root)
    return graph.node("Mul", normal, graph.constant(graph.filled("scale", graph.x.shape[-1:], "nonzero")))


def channel_norm(graph: Builder, op: str) -> Value:
    channels = graph.x.shape[1]
    styles = {"scale": "nonzero", "bias": "normal"}
    groups = None
    if op == "BatchNormalization":
        styles |= {"mean": "normal", "variance": "positive"}
    if op == "GroupNormalization":
        groups = graph.pick("groups", [n for n in range(1, channels + 1) if channels % n == 0])
    weights = (graph.constant(graph.filled(name, [channels], style)) for name, style in styles.items())
    return graph.node(op, graph.x, *weights, epsilon=graph.pick("epsilon", _EPSILONS), num_groups=groups)


def mean_variance_norm(graph: Builder, op: str) -> Value:
    return graph.node(op, graph.x, axes=graph.pick("axes", ([2, 3], [1, 2, 3], [0, 2, 3], [3], [1])))


def local_norm(graph: Builder, op: str) -> Value:
    return graph.node(
        op,
        graph.x,
        size=graph.pick("size", (3, 1, 5)),
        alpha=graph.pick("alpha", (None, 0.5)),
        beta=graph.pick("beta", (None, 0.5)),
        bias=graph.pick("bias", (None, 2.0)),
    )
