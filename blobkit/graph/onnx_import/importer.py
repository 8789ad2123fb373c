"""Converting an ONNX model until OpenVINO takes all of it, with a stand-in for each node that it does not."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import onnx
from onnx import helper

from blobkit._base.errors import InputError, UnsupportedError
from blobkit.graph.converting import ChooseShapes, ModelInput, fold_constants, relayed
from blobkit.graph.hints import Hint
from blobkit.graph.naming import CHAIN, matching
from blobkit.graph.onnx_import.conversion import FAILED, NO_RULE, Conversion, spec_of
from blobkit.graph.onnx_import.files import EXPORT_AGAIN, OnnxFile
from blobkit.graph.onnx_import.sizing import Declarations, declared_dims
from blobkit.graph.onnx_import.steps import Flattening, Step, live_steps
from blobkit.graph.tensor import ModelNode

_Item = TypeVar("_Item")

_UNKNOWN_OPERATOR = "OpenVINO does not know this operator"
_FAILED = "OpenVINO cannot convert it"
_OPEN_SIZE = "a size in it depends on the data"
_MISREAD = "OpenVINO gives it another shape than ONNX does"
_KEPT_CALL = "it was read as one node, for a kernel to replace"


@dataclass(frozen=True)
class Imported:
    conversion: Conversion
    steps: list[Step]
    refusals: Mapping[Step, str]  # the stand-ins, and why each is one
    tensors: Mapping[str, Any]  # OpenVINO's output for each of the model's tensors
    declarations: Declarations
    outputs: list[str]


@contextmanager
def imported(path: Path, choose: ChooseShapes, hints: Mapping[str, Hint]) -> Iterator[Imported]:
    """The model in OpenVINO's form, with fixed shapes and folded constants."""
    file = OnnxFile(path)
    graph = file.model.graph
    constants = {*file.weights, *(one.name for one in graph.initializer)}
    constants.update(one.values.name for one in graph.sparse_initializer)
    outputs = [one.name for one in graph.output]
    inputs = [one for one in graph.input if one.name not in constants]
    declarations = Declarations([*graph.input, *graph.output, *graph.value_info])
    shaped = _shaped_inputs(inputs, choose, declarations)

    def keep_call(call: ModelNode) -> bool:
        """A body that is about to be replaced need not be readable."""
        is_selected = _apply_hints([call], hints, declarations)
        return is_selected and all(declarations.is_settled(name) for name in call.outputs if name)

    flat = Flattening(file.model, keep_call)
    declarations.add(flat.value_infos)
    steps = live_steps(flat.steps, {*constants, *(one.name for one in inputs)}, outputs)
    _apply_hints([step.node for step in steps], hints, declarations)
    frame = _frame(file.model, shaped, flat.opsets)
    refusals = {step: _KEPT_CALL for step in steps if step.node in flat.kept_calls}
    for selector in (selector for selector, hint in hints.items() if hint.misread):
        nodes = matching([step.node for step in steps], selector)
        refusals |= {step: _MISREAD for step in steps if step.node in nodes}
    while True:
        with relayed("read the model", EXPORT_AGAIN):
            conversion = Conversion(frame, steps, file.weights, refusals, declarations)
        try:
            tensors, refused = _examine(conversion, steps, refusals)
            if not refused:
                yield Imported(conversion, steps, refusals, tensors, declarations, outputs)
                return
            refusals |= refused
        finally:
            conversion.release()


def _shaped_inputs(inputs: list[Any], choose: ChooseShapes, declarations: Declarations) -> list[Any]:
    described = []
    for one in inputs:
        if not one.type.HasField("tensor_type"):
            raise UnsupportedError(f"its input {one.name!r} is not a tensor", "Export it with tensors only.")
        dims = declared_dims(one.type)
        lengths = tuple(dim for dim in dims or () if isinstance(dim, int))
        written = "[...]" if dims is None else f"[{','.join('?' if d is None else str(d) for d in dims)}]"
        described.append(ModelInput((one.name,), lengths if lengths == dims else None, written))
    chosen = choose(described)
    shaped = []
    for at, one in enumerate(inputs):
        shape = chosen.get(at, described[at].shape or ())
        declarations.set_input(one.name, shape)
        shaped.append(helper.make_tensor_value_info(one.name, one.type.tensor_type.elem_type, shape))
    return shaped


def _apply_hints(nodes: list[ModelNode], hints: Mapping[str, Hint], declarations: Declarations) -> bool:
    """Whether any of the nodes is selected. A chain's capacity is for both ends, its outputs for the last."""
    is_selected = False
    for selector, hint in hints.items():
        first, _, last = selector.rpartition(CHAIN)
        whole = matching(nodes, selector)
        starts = [] if whole or not first else matching(nodes, first)
        ends = whole or matching(nodes, last)
        is_selected |= bool(ends)
        if hint.capacity:
            names = (name for node in (*starts, *ends) for name in node.outputs)
            declarations.capacities |= dict.fromkeys(names, hint.capacity)
        for node in ends if hint.outputs else ():
            written = [name for name in node.outputs if name]
            if len(written) != len(hint.outputs):
                raise InputError(
                    f"node {node.name!r} has {len(written)} outputs, and {len(hint.outputs)} were given",
                    "Give one for each, in order.",
                )
            declarations.by_user |= dict(zip(written, hint.outputs, strict=True))
    return is_selected


def _frame(model: Any, inputs: list[Any], opsets: Mapping[str, int]) -> Any:
    """The model without its nodes, and without the shapes that it declares, which may be out of date."""
    frame = onnx.ModelProto(ir_version=model.ir_version, producer_name=model.producer_name)
    frame.opset_import.extend(helper.make_opsetid(*entry) for entry in opsets.items())
    frame.graph.name = model.graph.name
    frame.graph.input.extend(inputs)
    frame.graph.initializer.extend(model.graph.initializer)
    frame.graph.sparse_initializer.extend(model.graph.sparse_initializer)
    frame.graph.output.extend(helper.make_empty_tensor_value_info(one.name) for one in model.graph.output)
    return frame


def claim(
    roots: Iterable[_Item],
    sources: Callable[[_Item], Iterable[_Item]],
    key: Callable[[_Item], Hashable],
    claimed: set[Hashable],
) -> list[_Item]:
    """The roots and all that they come from, as far as no earlier call has claimed them."""
    found = []
    waiting = list(roots)
    while waiting:
        item = waiting.pop()
        if key(item) not in claimed:
            claimed.add(key(item))
            found.append(item)
            waiting += sources(item)
    return found


def producers(op: Any) -> list[Any]:
    return [output.get_node() for output in op.input_values()]


def identity(op: Any) -> int:
    return int(op.get_instance_id())


def is_open(op: Any) -> bool:
    """Whether it is not converted, or has an output whose type or shape is not fixed."""
    return op.get_type_name() == FAILED or any(spec_of(output) is None for output in op.outputs())


def _examine(
    conversion: Conversion, steps: list[Step], stand_ins: Mapping[Step, str]
) -> tuple[dict[str, Any], dict[Step, str]]:
    """OpenVINO's output for each tensor, and the steps that must become stand-ins too."""
    tensors = conversion.tensors()
    unknown = {name for name, one in tensors.items() if one.get_node().get_type_name() == NO_RULE}
    refused = {step: _UNKNOWN_OPERATOR for step in steps if not unknown.isdisjoint(step.writes)}
    if refused.keys() - stand_ins.keys():
        return tensors, refused
    # Folding may trip over a node that failed. The next pass, without that node, folds the rest.
    has_failures = any(op.get_type_name() == FAILED for op in conversion.model.get_ordered_ops())
    guessed = [repr(step.node.name) for step, sized in conversion.sized.items() if sized.sizing != "known"]
    advice = "Check the shapes of its inputs."
    if guessed:
        advice += f" What {', '.join(guessed)} gives was guessed: add `,output=f32[4,64]` to its --custom."
    try:
        with relayed("give the model those shapes", advice):
            fold_constants(conversion.model)
    except InputError:
        if not has_failures:
            raise
    tensors = conversion.tensors()
    conversion.detach_tensors()
    open_ops = {identity(op) for op in conversion.model.get_ordered_ops() if is_open(op)}
    if not open_ops:
        return tensors, {}
    refused = {}
    failed_kinds: set[str] = set()
    doubtful: set[str] = set()  # tensors that come from a refused step, and may do better in the next pass
    claimed: set[Hashable] = set()
    for step in steps:
        roots = [tensors[name].get_node() for name in step.writes if name in tensors]
        own = [op for op in claim(roots, producers, identity, claimed) if identity(op) in open_ops]
        has_failed = any(op.get_type_name() == FAILED for op in own)
        kind = repr((step.node.op, step.node.attributes))
        is_doubtful = not doubtful.isdisjoint(step.reads)
        # Taking a failure's twins along saves a pass for each layer of the model.
        is_twin = has_failed and kind in failed_kinds
        if own and step not in stand_ins and (is_twin or not is_doubtful):
            refused[step] = _FAILED if has_failed else _OPEN_SIZE
            failed_kinds.update([kind] if has_failed else [])
        if is_doubtful or step in refused:
            doubtful.update(step.writes)
    reasons = conversion.failures() if failed_kinds else {}
    for step, reason in refused.items():
        if reason == _FAILED and step.node.op in reasons:
            refused[step] = f"{_FAILED}: {reasons[step.node.op]}"
    return tensors, refused
