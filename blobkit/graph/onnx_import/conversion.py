"""One pass of an ONNX model through OpenVINO's front end, with stand-ins for some of its nodes.

Three operators of a private domain are added to the model: a stand-in, a weight that is shared with
OpenVINO in place of being copied, and one node that reads every tensor. That last one shows what became of
each tensor, which OpenVINO's own names do not, since it drops and moves them.
"""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any

from onnx import helper, numpy_helper

from blobkit.graph.converting import import_openvino, telling_lines
from blobkit.graph.onnx_import.files import Weight
from blobkit.graph.onnx_import.sizing import Declarations, Sized
from blobkit.graph.onnx_import.steps import Step
from blobkit.graph.specs import NUMPY_TYPES, TensorSpec

ov = import_openvino()

NO_RULE = "ONNXFrameworkNode"  # what OpenVINO leaves in place of an operator that it does not know
FAILED = "NotSupportedONNXNode"  # and of a node that its rule failed on

_DOMAIN = "blobkit.reading"
_ALL_TENSORS = "blobkit: all tensors"
_LARGEST_SETTING = 64  # elements of a constant whose values may decide a shape

Infer = Callable[[Sequence[Any]], Sequence[TensorSpec] | None]


class StandIn(ov.Op):  # type: ignore[misc,name-defined]
    """An operation that computes nothing. `infer` gives its outputs, or None while its inputs are open."""

    def __init__(self, inputs: Sequence[Any] = (), count: int = 1, infer: Infer | None = None) -> None:
        super().__init__(self)
        self._count = count
        self._infer = infer
        self.set_arguments(list(inputs))
        self.set_output_size(count)
        self.constructor_validate_and_infer_types()

    def validate_and_infer_types(self) -> None:
        specs = self._infer(self.input_values()) if self._infer else [TensorSpec((1,), "f32")]
        for index in range(self._count):
            if specs is None:
                self.set_output_type(index, ov.Type.dynamic, ov.PartialShape.dynamic())
            else:
                shape = ov.PartialShape(list(specs[index].shape))
                self.set_output_type(index, getattr(ov.Type, specs[index].dtype, ov.Type.dynamic), shape)

    def clone_with_new_inputs(self, inputs: Sequence[Any]) -> StandIn:
        return StandIn(inputs, self._count, self._infer)

    def visit_attributes(self, visitor: Any) -> bool:
        return True

    def has_evaluate(self) -> bool:
        return False

    def evaluate(self, outputs: Any, inputs: Any) -> bool:
        """Constant folding asks this without asking `has_evaluate`, and the default says yes."""
        return False

    def release(self) -> None:
        """It and its C++ half hold each other for ever, so it must let go of the model and its weights."""
        self._infer = None
        self.set_arguments([])


def spec_of(output: Any) -> TensorSpec | None:
    """None unless the type and the shape are both fixed."""
    shape = output.get_partial_shape()
    kind = output.get_element_type()
    if shape.is_dynamic or kind.is_dynamic():
        return None
    return TensorSpec.unchecked(tuple(shape.to_shape()), kind.get_type_name())


class Conversion:
    """`frame` is the model without its nodes. Call `release` once `model` is no longer needed."""

    def __init__(
        self,
        frame: Any,
        steps: Sequence[Step],
        weights: Mapping[str, Weight],
        stand_ins: Collection[Step],
        declarations: Declarations,
    ) -> None:
        self._steps = steps
        self._weights = list(weights.values())
        self._declarations = declarations
        self._made: list[StandIn] = []
        self._names = list(dict.fromkeys(name for step in steps for name in (*step.reads, *step.writes)))
        self._held: list[str] = []
        self.sized: dict[Step, Sized] = {}
        self._bytes = self._rewritten(frame, list(weights), stand_ins)
        self._front_end = self._open_front_end()
        self.model = self._front_end.convert_partially(self._front_end.load(io.BytesIO(self._bytes)))

    def tensors(self) -> dict[str, Any]:
        """OpenVINO's output for each of the model's tensors, until `detach_tensors`."""
        reader = self.model.get_results()[-1].input_value(0).get_node()
        return dict(zip(self._held, reader.input_values(), strict=True))

    def detach_tensors(self) -> None:
        """Takes the node that reads every tensor out of the model."""
        self.model.remove_result(self.model.get_results()[-1])

    def attach_tensors(self, outputs: Iterable[Any]) -> None:
        """Gives the model a last output, from a stand-in that reads these."""
        self.model.add_results([ov.op.Result(self._make(list(outputs)).output(0))])

    def failures(self) -> dict[str, str]:
        """OpenVINO's last words on each type of operator that its rules failed on."""
        try:
            self._front_end.convert(self._front_end.load(io.BytesIO(self._bytes)))
        except Exception as error:  # noqa: BLE001 (its front ends have exception types with no common base)
            sections = re.findall(
                r"^-- (\S+) with a message:\n(.*?)(?=^-- |^Summary)", str(error), re.S | re.M
            )
            last_lines = {label: telling_lines(text)[-1:] for label, text in sections}
            return {
                re.sub(r".*\.|-\d+$", "", label): lines[0] for label, lines in last_lines.items() if lines
            }
        return {}

    def release(self) -> None:
        """OpenVINO holds this object's methods, in a cycle that Python's collector cannot see."""
        for node in self._made:
            node.release()
        self._front_end = None
        self._weights = []
        self.model = None

    def _rewritten(self, frame: Any, weights: Sequence[str], stand_ins: Collection[Step]) -> bytes:
        model = type(frame)()
        model.CopyFrom(frame)
        model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
        add = partial(helper.make_node, domain=_DOMAIN)
        nodes = model.graph.node
        nodes.extend(add("Weight", [], [name], name, number=at) for at, name in enumerate(weights))
        for at, step in enumerate(self._steps):
            if step in stand_ins:
                nodes.append(add("StandIn", step.reads, step.writes, step.node.name, number=at))
            else:
                nodes.append(step.node.proto)
        nodes.append(add("AllTensors", self._names, [_ALL_TENSORS]))
        model.graph.output.append(helper.make_empty_tensor_value_info(_ALL_TENSORS))
        return bytes(model.SerializeToString())

    def _open_front_end(self) -> Any:
        front_end = import_module("openvino.frontend").FrontEndManager().load_by_framework("onnx")
        extension = import_module("openvino.frontend.onnx").ConversionExtension
        rules = {"Weight": self._weight, "StandIn": self._stand_in, "AllTensors": self._all_tensors}
        for op, rule in rules.items():
            front_end.add_extension(extension(op, _DOMAIN, rule))
        return front_end

    def _make(self, inputs: Sequence[Any], count: int = 1, infer: Infer | None = None) -> StandIn:
        self._made.append(StandIn(inputs, count, infer))
        return self._made[-1]

    def _weight(self, context: Any) -> Any:
        weight = self._weights[context.get_attribute("number")]
        tensor = ov.Tensor(weight.data, ov.Shape(weight.shape), getattr(ov.Type, weight.dtype))
        return ov.op.Constant(tensor, shared_memory=True).outputs()

    def _stand_in(self, context: Any) -> Any:
        step = self._steps[context.get_attribute("number")]
        return self._make(_inputs(context), len(step.writes), partial(self._infer, step)).outputs()

    def _all_tensors(self, context: Any) -> Any:
        pairs = zip(self._names, _inputs(context), strict=True)
        present = {name: one for name, one in pairs if one.get_node().get_type_name() != "NullNode"}
        self._held = list(present)
        return self._make(list(present.values())).outputs()

    def _infer(self, step: Step, inputs: Sequence[Any]) -> Sequence[TensorSpec] | None:
        specs = [spec for spec in map(spec_of, inputs) if spec is not None]
        if len(specs) < len(inputs):
            return None
        values = {
            name: numpy_helper.from_array(output.get_node().get_data(), name)
            for name, output, spec in zip(step.reads, inputs, specs, strict=True)
            if output.get_node().get_type_name() == "Constant"
            and spec.dtype in NUMPY_TYPES
            and spec.element_count <= _LARGEST_SETTING
        }
        self.sized[step] = self._declarations.outputs_of(step, specs, values)
        return self.sized[step].specs


def _inputs(context: Any) -> list[Any]:
    return [context.get_input(index) for index in range(context.get_input_size())]
