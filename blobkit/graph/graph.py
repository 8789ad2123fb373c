"""A graph: its inputs, its outputs, and the nodes between them."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from blobkit._base.errors import InputError
from blobkit.graph.specs import to_text
from blobkit.graph.tensor import PARAMETER, STAND_IN, ModelNode, Node, Tensor

Replace = Callable[[Node, tuple[Tensor, ...]], Sequence[Tensor] | None]

_NEVER_CONSTANT = (PARAMETER, STAND_IN, "RandomUniform", "Multinomial")


class UniqueNames:
    """Hands out each name once, and numbers the later takers."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._last: Counter[str] = Counter()

    def take(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._last[wanted] += 1
            name = f"{wanted}_{self._last[wanted] + 1}"
        self._taken.add(name)
        return name

    def take_all(self, wanted: Sequence[str]) -> list[str]:
        """Like `take` on each, but no numbered name displaces one that is asked for further on."""
        names: dict[int, str] = {}
        for index, name in enumerate(wanted):
            if name not in self._taken:
                names[index] = self.take(name)
        return [names.get(index) or self.take(name) for index, name in enumerate(wanted)]


class Graph:
    """An immutable graph. `nodes` is in depth-first post-order from the outputs, so producers come first.

    An output is named after its tensor, or else `Result_<i>`, unless `output_names` names them all.
    """

    def __init__(
        self,
        inputs: Iterable[Tensor],
        outputs: Iterable[Tensor],
        name: str = "npunlock_graph",
        *,
        output_names: Sequence[str] | None = None,
        allow_unused_inputs: bool = False,
    ) -> None:
        self.inputs = _tensors(inputs, "inputs")
        self.outputs = _tensors(outputs, "outputs")
        self.name = to_text(name, "a graph's name")
        self.nodes = _post_order(self.outputs)
        self.input_names = tuple(tensor.name or "" for tensor in self.inputs)
        self._check_inputs(allow_unused_inputs)
        self.output_names = self._name_outputs(output_names)

    @property
    def custom_nodes(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.custom is not None)

    @cached_property
    def layer_names(self) -> Mapping[Node, str]:
        """A unique name for each node, in the order of the IR's layers. Nameless ones get `<op>_<id>`."""
        layers = list(dict.fromkeys([*(tensor.producer for tensor in self.inputs), *self.nodes]))
        unique = UniqueNames()
        named = {node: node.name for node in layers if node.name}
        given = dict(zip(named, unique.take_all(list(named.values())), strict=True))
        return {node: given.get(node) or unique.take(f"{node.op}_{id}") for id, node in enumerate(layers)}

    def rewritten(self, replace: Replace) -> Graph:
        """A graph with the same inputs and output names, in which some nodes are replaced.

        `replace(node, inputs)` sees each node but the inputs, in order, with its already rewritten inputs.
        It returns tensors that stand in for the node's outputs, or None to keep the node. A kept node
        whose inputs changed is a copy, with the same `custom` object.
        """
        new: dict[Tensor, Tensor] = {}
        for node in self.nodes:
            inputs = tuple(new[tensor] for tensor in node.inputs)
            outputs = None if node.op == PARAMETER else replace(node, inputs)
            if outputs is None:
                outputs = node.with_inputs(inputs).outputs
            elif tuple(tensor.spec for tensor in outputs) != node.output_specs:
                raise InputError(
                    f"node {self.layer_names[node]!r} gives {', '.join(map(str, node.output_specs))}, but "
                    f"its replacement gives {', '.join(str(tensor.spec) for tensor in outputs) or 'nothing'}",
                    "A replacement must keep the shapes and data types.",
                )
            new.update(zip(node.outputs, outputs, strict=True))
        outputs = [new[tensor] for tensor in self.outputs]
        return Graph(
            self.inputs, outputs, self.name, output_names=self.output_names, allow_unused_inputs=True
        )

    def annotated(
        self, names: Mapping[Tensor, Sequence[str]], origins: Mapping[Node, tuple[ModelNode, ...]]
    ) -> Graph:
        """The same graph, with more names for some tensors, and the origins of some nodes."""

        def annotate(node: Node, inputs: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
            if node not in origins and not any(tensor in names for tensor in node.outputs):
                return None
            merged = tuple(tuple(dict.fromkeys((*one.names, *names.get(one, ())))) for one in node.outputs)
            own = origins.get(node, node.origins)
            return dataclasses.replace(node, inputs=inputs, tensor_names=merged, origins=own).outputs

        return self.rewritten(annotate)

    @cached_property
    def model_nodes(self) -> Mapping[ModelNode, tuple[Node, ...]]:
        """For each node of the ONNX file that the graph came from, the nodes that compute it."""
        members: dict[ModelNode, list[Node]] = {}
        for node in self.nodes:
            for origin in node.origins:
                members.setdefault(origin, []).append(node)
        return {origin: tuple(nodes) for origin, nodes in members.items()}

    @cached_property
    def varying_nodes(self) -> frozenset[Node]:
        """The nodes whose values are not known until the graph runs."""
        varying = {tensor.producer for tensor in self.inputs}  # even one that OpenVINO's reading ignores
        for node in self.nodes:
            if node.op in _NEVER_CONSTANT or node.custom or any(t.producer in varying for t in node.inputs):
                varying.add(node)
        return frozenset(varying)

    @cached_property
    def named_tensors(self) -> Mapping[str, Tensor]:
        """The tensors by the names that the model file gives them."""
        return {name: one for node in self.layer_names for one in node.outputs for name in one.names}

    def _views(self) -> Iterable[object]:
        """Its constants, which may be views of a model's file."""
        return (node.value for node in self.nodes)

    def __repr__(self) -> str:
        inputs = ", ".join(self.input_names)
        outputs = ", ".join(self.output_names)
        return f"<Graph {self.name!r}: {inputs} -> {outputs}, {len(self.nodes)} nodes>"

    def _check_inputs(self, allow_unused: bool) -> None:
        for tensor in self.inputs:
            if tensor.producer.op != PARAMETER:
                raise InputError(f"{tensor!r} is not a graph input", "Make inputs with `input(...)`.")
        for name, count in Counter(self.input_names).items():
            if count > 1:
                raise InputError(f"duplicate input {name!r}", "List each input once, with its own name.")
        declared = {tensor.producer for tensor in self.inputs}
        used = [node for node in self.nodes if node.op == PARAMETER]
        for node in used:
            if node not in declared:
                raise InputError(f"undeclared input {node.name!r}", "Add it to the graph's inputs.")
        for tensor in () if allow_unused else self.inputs:
            if tensor.producer not in used:
                raise InputError(f"unused input {tensor.name!r}", "No output depends on it: remove it.")

    def _name_outputs(self, given: Sequence[str] | None) -> tuple[str, ...]:
        if given is None:
            names = [tensor.name or f"Result_{index}" for index, tensor in enumerate(self.outputs)]
            return tuple(UniqueNames().take_all(names))
        if len(given) != len(self.outputs) or len(set(given)) != len(given):
            raise InputError(
                f"{list(given)!r} cannot name {len(self.outputs)} outputs", "Give each output its own name."
            )
        return tuple(to_text(name, "an output's name") for name in given)


def _tensors(tensors: Iterable[Tensor], what: str) -> tuple[Tensor, ...]:
    found = (tensors,) if isinstance(tensors, Tensor) else tuple(tensors)
    if not found:
        raise InputError(f"the graph has no {what}", "Give at least one.")
    for tensor in found:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"a graph's {what} must be Tensors, not {type(tensor).__name__}")
    return found


def _post_order(outputs: Sequence[Tensor]) -> tuple[Node, ...]:
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(tensor.producer, False) for tensor in reversed(outputs)]
    while stack:
        node, inputs_done = stack.pop()
        if inputs_done:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack += [(tensor.producer, False) for tensor in reversed(node.inputs)]
    return tuple(order)
