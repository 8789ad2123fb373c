"""A model as `check`'s reference: a runtime on the CPU, and the user's code for the nodes that they name."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from blobkit._base.errors import InputError, blaming
from blobkit._base.files import StrPath
from blobkit._base.jobs import note_read
from blobkit._base.progress import log
from blobkit.formats.container.metadata import Port
from blobkit.formats.container.variables import is_state
from blobkit.graph import NUMPY_TYPES, Graph, Node, Shape, Tensor, TensorSpec, custom, serialize_ir
from blobkit.graph.converting import ModelInput, import_extra, import_openvino, relayed
from blobkit.graph.cutting import part_of
from blobkit.graph.models import is_onnx, read_shaped
from blobkit.graph.ranges import integer_ranges
from blobkit.graph.selection import Selection, replace_with_custom
from blobkit.graph.unhandled import require_handled
from blobkit.kernels.replacing import Replacement, replace_nodes, require_sizes
from blobkit.kernels.signatures import choose_operands
from blobkit.kernels.standalone import run_on_host
from blobkit.running.arrays import Array
from blobkit.running.references import as_outputs, load_function, names_function

ONNX_RUNTIME = "ONNX Runtime"
CPU_PLUGIN = "OpenVINO's CPU plugin"

Stretches = dict[tuple[Tensor, ...], tuple[Any, list[Tensor]]]  # by outputs: the CPU's model, and its inputs

_ONLY_FATAL = 4
# Left to itself, the plugin quantises the activations beside narrow weights, and may saturate sums.
IN_FP32 = {
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    "LP_TRANSFORMS_MODE": False,
}
_ADVICE = "Check that it is the model that this blob was compiled from."
_GIVE_VALUES = (
    "The CPU cannot run these. Give each its kernel, whose host build then stands in, or a function: "
    "`--custom SELECTOR=ref.py:FUNCTION`. In Python, `custom={SELECTOR: function}`."
)


def run_model(
    path: StrPath,
    ports: tuple[Sequence[Port], Sequence[Port]],
    inputs: Sequence[Array],
    replacements: Sequence[Replacement] = (),
    **preprocessor: Any,
) -> tuple[list[Array], str]:
    """What the model computes, in FP32, for a blob with these input and output `ports`, and what ran it."""
    input_ports, output_ports = ports
    with blaming(path):
        keeps_state = any(is_state(port.name) for port in input_ports)  # only the graph has it as ports
        if not (replacements or keeps_state):
            if is_onnx(path) and (results := _on_onnx_runtime(path, ports, inputs)):
                return as_outputs(output_ports, results), ONNX_RUNTIME
            if results := _run_whole(Path(path), ports, inputs):
                return as_outputs(output_ports, results), CPU_PLUGIN
        graph, values = as_graph(path, ports, inputs, replacements)
        evaluate(graph, values, preprocessor)
        results = _shaped([values[one] for one in graph.outputs], output_ports)
        return as_outputs(output_ports, results), CPU_PLUGIN


def as_graph(
    path: StrPath,
    ports: tuple[Sequence[Port], Sequence[Port]],
    inputs: Sequence[Array],
    replacements: Sequence[Replacement],
) -> tuple[Graph, dict[Tensor, Array]]:
    """The model as the CPU can run it, with the blob's outputs in their order, and its inputs' values."""
    input_ports, output_ports = ports
    graph = read_shaped(path, partial(_shapes, input_ports), {r.selector: r.hint for r in replacements})
    for one in replacements:
        graph = with_references(graph, one)
    require_handled(graph, _GIVE_VALUES)
    places = _matching([(one.name or "", *one.names) for one in graph.inputs], input_ports, "inputs")
    values = {
        graph.inputs[at]: array.reshape(graph.inputs[at].shape)
        for at, array in zip(places, inputs, strict=True)
    }
    places = _matching([(name,) for name in graph.output_names], output_ports, "outputs")
    return Graph(graph.inputs, [graph.outputs[at] for at in places], allow_unused_inputs=True), values


def valid_ranges(
    path: StrPath, ports: Sequence[Port], replacements: Sequence[Replacement]
) -> dict[str, range]:
    """By port, for the integer inputs whose use in the model limits them."""
    with blaming(path):
        graph = read_shaped(path, partial(_shapes, ports), {r.selector: r.hint for r in replacements})
        places = _matching([(one.name or "", *one.names) for one in graph.inputs], ports, "inputs")
    ranges = integer_ranges(graph)
    tensors = {port.name: graph.inputs[at] for port, at in zip(ports, places, strict=True)}
    return {name: ranges[tensor] for name, tensor in tensors.items() if tensor in ranges}


def _on_onnx_runtime(
    path: StrPath, ports: tuple[Sequence[Port], Sequence[Port]], inputs: Sequence[Array]
) -> tuple[Array, ...] | None:
    """It shares nothing with Intel's stack. None if it is not installed, or cannot run this model."""
    try:
        runtime = import_module("onnxruntime")
    except ImportError:
        return None
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL  # some change results
    options.log_severity_level = _ONLY_FATAL
    try:
        session = runtime.InferenceSession(os.fspath(path), options, ["CPUExecutionProvider"])
        declared = session.get_inputs()
        fed = _matching([(one.name,) for one in declared], ports[0], "inputs")
        wanted = _matching([(one.name,) for one in session.get_outputs()], ports[1], "outputs")
        feed = {
            declared[at].name: array.reshape(()) if array.size == 1 and not declared[at].shape else array
            for at, array in zip(fed, inputs, strict=True)
        }
        results = session.run(None, feed)
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001 (its exception types have no common base)
        log.info(
            "ONNX Runtime cannot run the model, so OpenVINO does: %s", str(error).partition("\n")[0][:300]
        )
        return None
    return _shaped([results[at] for at in wanted], ports[1])


def _run_whole(
    path: Path, ports: tuple[Sequence[Port], Sequence[Port]], inputs: Sequence[Array]
) -> tuple[Array, ...] | None:
    """Without blobkit's graph in between, so that a fault in that shows. None if OpenVINO cannot read it."""
    if not is_onnx(path):
        note_read(path.with_suffix(".bin"))
        with relayed("run the model on the CPU", _ADVICE):
            model = import_openvino().Core().read_model(path)
        return _run_ports(model, ports, inputs)
    import_extra("onnx")
    from blobkit.graph.onnx_import.importer import imported

    with imported(path, partial(_shapes, ports[0]), {}) as found:
        return None if found.refusals else _run_ports(found.conversion.model, ports, inputs)


def _run_ports(
    model: Any, ports: tuple[Sequence[Port], Sequence[Port]], inputs: Sequence[Array]
) -> tuple[Array, ...]:
    fed = _matching([tuple(port.get_names()) for port in model.inputs], ports[0], "inputs")
    wanted = _matching([tuple(port.get_names()) for port in model.outputs], ports[1], "outputs")
    feed = {}
    for at, array in zip(fed, inputs, strict=True):
        is_scalar = model.inputs[at].get_partial_shape().rank == 0 and array.size == 1
        feed[at] = array.reshape(()) if is_scalar else array
    results = _on_cpu(model, feed)
    return _shaped([results[at] for at in wanted], ports[1])


@cache
def cpu_core() -> Any:
    """One for the process: two that end out of order unmap its signal stack, and Ctrl-C then crashes it."""
    return import_openvino().Core()


def _on_cpu(model: Any, feed: Mapping[int, Array]) -> list[Array]:
    with relayed("run the model on the CPU", _ADVICE):
        compiled = cpu_core().compile_model(model, "CPU", IN_FP32)
        return list(compiled(dict(feed)).to_tuple())


def _shaped(arrays: Sequence[Array], ports: Sequence[Port]) -> tuple[Array, ...]:
    """A blob gives a scalar the shape [1]."""
    pairs = zip(arrays, ports, strict=True)
    return tuple(
        array.reshape(1) if not array.ndim and port.shape == (1,) else array for array, port in pairs
    )


def _matching(names: Sequence[Sequence[str]], ports: Sequence[Port], side: str) -> list[int]:
    """For each of the blob's ports, the model's: by name where all names agree, otherwise by position."""
    positions = {name: at for at, its_names in enumerate(names) for name in its_names}
    if len(names) < len(ports) or (side == "inputs" and len(names) > len(ports)):
        raise InputError(f"it has {len(names)} {side}, and the blob {len(ports)}", _ADVICE)
    if all(port.name in positions for port in ports):
        return [positions[port.name] for port in ports]
    return list(range(len(ports)))


def _shapes(ports: Sequence[Port], inputs: Sequence[ModelInput]) -> dict[int, Shape]:
    places = _matching([one.names for one in inputs], ports, "inputs")
    pairs = zip(places, ports, strict=True)
    return {at: port.shape for at, port in pairs if (inputs[at].shape, port.shape) != ((), (1,))}


def with_references(graph: Graph, one: Replacement) -> Graph:
    """The matches as custom nodes, whose kernel is C or else a Python function."""
    function = one.kernel
    if isinstance(function, str | os.PathLike) and names_function(function):
        function = load_function(function)
    if not callable(function):
        return replace_nodes(graph, one.selector, one.kernel, **one.options)
    parameters = _parameters(function)

    def make(match: Selection, inputs: tuple[Tensor, ...]) -> Any:
        require_sizes(match, one.selector)
        offered = {**match.attributes, **(one.options.get("scalars") or {})}
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
        named = {each.name for each in parameters if each.kind is not each.POSITIONAL_ONLY}
        keywords = {key: value for key, value in offered.items() if takes_all or key in named}
        required = [each for each in parameters if each.default is each.empty and each.name not in keywords]
        positional = [each for each in required if each.kind is not each.VAR_KEYWORD]
        is_counted = all(each.kind is not each.VAR_POSITIONAL for each in positional)
        count = len(positional) + len(match.outputs) if is_counted else None
        current = dict(zip(match.inputs, inputs, strict=True))
        operands = [current.get(t, t) for t in choose_operands(match, one.options.get("constants"), count)]
        bound = partial(function, **keywords)
        return custom(*operands, kernel=bound, scope="tensor", name=match.name, _outputs=match.output_specs)

    return replace_with_custom(graph, one.selector, make)


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # one that is written in C, such as NumPy's
        return [inspect.Parameter("operands", inspect.Parameter.VAR_POSITIONAL)]


def evaluate(
    graph: Graph,
    values: dict[Tensor, Array],
    preprocessor: Mapping[str, Any],
    compiled: Stretches | None = None,
) -> None:
    """Fills in `values` up to the graph's outputs. The CPU runs each stretch between custom nodes once.

    `compiled` keeps the stretches, for another call with other values of the same tensors.
    """
    for node in graph.custom_nodes:
        _compute(graph, node.inputs, values, compiled)
        results = _call(node, graph.layer_names[node], [values[one] for one in node.inputs], preprocessor)
        values.update(zip(node.outputs, results, strict=True))
    _compute(graph, graph.outputs, values, compiled)


def _compute(
    graph: Graph, tensors: Sequence[Tensor], values: dict[Tensor, Array], compiled: Stretches | None
) -> None:
    for tensor in tensors:
        if not tensor.producer.inputs and tensor.producer.value is not None and tensor.dtype in NUMPY_TYPES:
            values[tensor] = tensor.producer.value
    wanted = [tensor for tensor in dict.fromkeys(tensors) if tensor not in values]
    if not wanted:
        return
    nodes: set[Node] = set()
    reached = list(wanted)
    for tensor in reached:
        if tensor not in values and tensor.producer not in nodes:
            nodes.add(tensor.producer)
            reached += tensor.producer.inputs
    # What later nodes read is kept too, such as the stream that a residual connection carries on.
    later = (one for node in graph.nodes if node not in nodes for one in node.inputs)
    kept = (one for one in later if one.producer in nodes and one.producer in graph.varying_nodes)
    wanted = list(dict.fromkeys([*wanted, *(one for one in kept if one not in values)]))
    compiled = {} if compiled is None else compiled
    with relayed("run the model on the CPU", _ADVICE):
        if tuple(wanted) not in compiled:
            part, fed = part_of(graph, {one for one in values if one.producer in graph.varying_nodes}, wanted)
            ir = serialize_ir(part)
            core = cpu_core()
            compiled[tuple(wanted)] = (
                core.compile_model(core.read_model(ir.xml, ir.weights), "CPU", IN_FP32),
                fed,
            )
        run, fed = compiled[tuple(wanted)]
        results = run({at: values[tensor] for at, tensor in enumerate(fed)}).to_tuple()
    values.update(zip(wanted, results, strict=False))


def _call(node: Node, name: str, operands: Sequence[Array], preprocessor: Mapping[str, Any]) -> list[Array]:
    request = node.custom
    assert request is not None
    if not isinstance(request.kernel, partial):
        return run_on_host(
            request.kernel or request.source,
            operands,
            node.output_specs,
            scope=request.row_axes if request.scope == "row" else request.scope,
            scalars=request.scalars,
            scratch=request.scratch,
            **preprocessor,
        )
    result = request.kernel(*(array.copy() for array in operands))
    listed = list(result) if isinstance(result, tuple) else [result]
    if isinstance(result, list) and len(node.outputs) > 1:
        listed = result
    arrays = [np.asarray(one) for one in listed]
    if [array.shape for array in arrays] != [spec.shape for spec in node.output_specs] or any(
        array.dtype.kind not in "biuf" for array in arrays
    ):
        given = ", ".join(f"{array.dtype}{list(array.shape)}" for array in arrays)
        raise InputError(
            f"the function for node {name!r} gives {given}, not {', '.join(map(str, node.output_specs))}",
            "Return an array of real numbers for each of the node's outputs, in its shape.",
        )
    return [_as_type(array, spec) for array, spec in zip(arrays, node.output_specs, strict=True)]


def _as_type(array: Array, spec: TensorSpec) -> Array:
    with np.errstate(all="ignore"):
        return np.array(array, NUMPY_TYPES[spec.dtype], order="C")
