"""A blob's model as Intel's compiler builds it with no custom kernel, and with the names of its tasks."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from blobkit._base.errors import InputError, blaming
from blobkit._base.files import StrPath
from blobkit._base.progress import log
from blobkit.formats.blob import BlobFile
from blobkit.formats.tasks.schedule import Task
from blobkit.graph import Graph, serialize_ir
from blobkit.graph.converting import ModelInput
from blobkit.graph.matches import shown_name
from blobkit.graph.models import read_shaped
from blobkit.graph.specs import Shape
from blobkit.graph.tensor import CONSTANT, Node
from blobkit.graph.unhandled import require_handled
from blobkit.intel.offline import compile_ir
from blobkit.running.node_names import recorded_names

_WITHOUT_MODEL = (
    "Check that the blob was compiled from this model. If it cannot be built without your kernels, leave it "
    "out, and compile the blob with PERF_COUNT=YES, which makes it record its own names."
)


def _shapes_in(blob: BlobFile, inputs: Sequence[ModelInput]) -> dict[int, Shape]:
    """The blob's shapes, by the position of the model's inputs."""
    ports = {port.name: port.shape for port in blob.metadata.inputs}
    shapes = {}
    for at, one in enumerate(inputs):
        shape = next((ports[name] for name in one.names if name in ports), None)
        if shape is None:
            raise InputError(
                f"its input {min(one.names, default=at)!r} is not among the blob's ({', '.join(ports)})",
                "Give the model that this blob was compiled from.",
            )
        if (one.shape, shape) != ((), (1,)):
            shapes[at] = shape
    return shapes


@dataclass(frozen=True)
class StockBuild:
    graph: Graph
    blob: BlobFile
    shown: dict[str, str]  # for each layer of the IR, the node that the model's author knows
    names: dict[Task, str]  # those nodes

    @classmethod
    def like(cls, blob: BlobFile, model: StrPath) -> StockBuild:
        """For the same chip, tiles and input shapes."""
        with blaming(model):
            graph = read_shaped(model, partial(_shapes_in, blob), {})
            require_handled(graph, _WITHOUT_MODEL)
            log.info("Compiling the model, for the names of its nodes")
            ir = serialize_ir(graph)
            build = partial(compile_ir, ir.xml, ir.weights, chip=blob.chip)
            built = BlobFile(build(config={"PERF_COUNT": "YES"}))
            if built.metadata.tiles != blob.metadata.tiles:
                built = BlobFile(build(config={"PERF_COUNT": "YES", "NPU_TILES": str(blob.metadata.tiles)}))
        shown = {layer: shown_name(graph, node) for node, layer in graph.layer_names.items()}
        return cls(
            graph, built, shown, {task: shown.get(name, name) for task, name in recorded_names(built).items()}
        )

    def replaced_by(self, custom: str, kept: Collection[str]) -> list[str]:
        """The node `custom`, and those ahead of it back to the nodes that the blob has `kept`."""
        names = {node: shown_name(self.graph, node) for node in self.graph.nodes}
        found: list[Node] = [
            node for node, name in names.items() if custom in (name, self.graph.layer_names[node])
        ]
        for node in found:
            for producer in (tensor.producer for tensor in node.inputs):
                is_work = producer.inputs and producer.op != CONSTANT
                if is_work and producer not in found and names[producer] not in kept:
                    found.append(producer)
        with_tasks = set(self.names.values())
        return list(
            dict.fromkeys(name for node, name in names.items() if node in found and name in with_tasks)
        )
