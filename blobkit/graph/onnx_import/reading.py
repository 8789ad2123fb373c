"""An imported ONNX model as a Graph that remembers the model's own nodes and tensor names."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path

from blobkit._base.errors import warn
from blobkit.graph.converting import ChooseShapes, to_graph
from blobkit.graph.graph import Graph
from blobkit.graph.hints import Hint
from blobkit.graph.onnx_import.importer import Imported, claim, identity, imported, is_open, producers
from blobkit.graph.tensor import CONSTANT, PARAMETER, ModelNode, Node, Tensor


def read_onnx(path: Path, choose: ChooseShapes, hints: Mapping[str, Hint]) -> Graph:
    with imported(path, choose, hints) as found:
        names = _worth_keeping(found)
        found.conversion.attach_tensors(found.tensors[name] for name in names)
        whole = to_graph(found.conversion.model)
    tensors = dict(zip(names, whole.outputs[-1].producer.inputs, strict=True))
    warn(_overruled(found, tensors))
    # OpenVINO names an output after its input if the nodes between them change nothing.
    pairs = zip(whole.output_names[:-1], found.outputs, strict=True)
    output_names = [declared if name in whole.input_names else name for name, declared in pairs]
    graph = Graph(
        whole.inputs,
        whole.outputs[:-1],
        whole.name,
        output_names=output_names,
        allow_unused_inputs=True,
    )
    names_of: dict[Tensor, list[str]] = {}
    for name, tensor in tensors.items():
        names_of.setdefault(tensor, []).append(name)
    return graph.annotated(names_of, _origins(path.absolute(), found, whole, tensors))


def _worth_keeping(found: Imported) -> list[str]:
    """The tensors around each node that did not fold away, as far as an IR can hold them."""
    tensors = found.tensors
    folded = {name for name, output in tensors.items() if output.get_node().get_type_name() == "Constant"}
    remaining = (step for step in found.steps if not folded.issuperset(step.writes))
    wanted = dict.fromkeys(name for step in remaining for name in (*step.reads, *step.writes))
    sound: set[Hashable] = set(map(identity, found.conversion.model.get_ordered_ops()))
    kept = []
    for name in (name for name in wanted if name in tensors):
        unused = claim([tensors[name].get_node()], producers, identity, sound)
        if any(map(is_open, unused)):
            sound.difference_update(map(identity, unused))
        else:
            kept.append(name)
    return kept


def _origins(
    path: Path, found: Imported, whole: Graph, tensors: Mapping[str, Tensor]
) -> dict[Node, tuple[ModelNode, ...]]:
    """Each graph node comes from the first of the model's nodes whose outputs depend on it."""
    varying = whole.varying_nodes

    def completed(node: ModelNode) -> ModelNode:
        specs = {name: tensors[name].spec for name in (*node.inputs, *node.outputs) if name in tensors}
        read = {name: tensors[name] for name in node.inputs if name in tensors}
        constants = {name: tensor for name, tensor in read.items() if tensor.producer not in varying}
        return dataclasses.replace(node, specs=specs, constants=constants, file=str(path))

    calls = {call: completed(call) for call in {call for step in found.steps for call in step.calls}}
    origins = {}
    claimed: set[Hashable] = set()
    for step in found.steps:
        own = completed(step.node)
        if step in found.refusals:
            sized = found.conversion.sized.get(step)
            own = dataclasses.replace(
                own, refusal=found.refusals[step], sizing=sized.sizing if sized else "open rank"
            )
        roots = [tensors[name].producer for name in step.writes if name in tensors]
        for node in claim(roots, lambda one: (t.producer for t in one.inputs), lambda one: one, claimed):
            if node.op not in (PARAMETER, CONSTANT):
                origins[node] = (*(calls[call] for call in step.calls), own)
    return origins


def _overruled(found: Imported, tensors: Mapping[str, Tensor]) -> Iterator[str]:
    for name, wanted in found.declarations.by_user.items():
        if name in tensors and not wanted.admits(tensors[name].spec):
            yield f"the model makes {name!r} {tensors[name].spec}, so the {wanted} that was given is not used"
