"""A model in simpler operators: function bodies are spelled out, loops unrolled, and constants folded.

ONNX's bodies compute their shapes as they run, and the generator needs every one fixed.
"""

from __future__ import annotations

import copy
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from blobkit.generating.definitions import own_definition
from blobkit.generating.piece import CannotGenerate
from blobkit.graph.onnx_import.steps import schema_of

_MAX_NODES = 2000
_OF_THE_TYPE_ALONE = ("Shape", "Size")

Scope = dict[str, str]  # a body's names, and the model's for them


def lowered(model: Any, native: Container[str]) -> Any:
    """The model's own nodes are opened if they have a body. Inside, those that are `native` stay."""
    lowering = _Lowering(model, native)
    scope = {name: name for name in lowering.samples}
    for node in model.graph.node:
        lowering.add(node, scope, {}, is_outermost=True)
    return lowering.finished(scope)


class _Lowering:
    """It runs ONNX's reference on zeros as it goes, which tells every tensor's type and shape."""

    def __init__(self, model: Any, native: Container[str]) -> None:
        self._model = model
        self._native = native
        self._opsets = {entry.domain: entry.version for entry in model.opset_import}
        self._nodes: list[Any] = []
        self.samples: dict[str, Any] = {
            one.name: numpy_helper.to_array(one) for one in model.graph.initializer
        }
        self._constants = set(self.samples)
        for port in model.graph.input:
            kind = port.type.tensor_type
            shape = [dim.dim_value for dim in kind.shape.dim]
            self.samples[port.name] = np.zeros(shape, helper.tensor_dtype_to_np_dtype(kind.elem_type))

    def finished(self, scope: Scope) -> Any:
        graph = self._model.graph
        needed = {scope[port.name] for port in graph.output}
        kept = []
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.output):
                needed.update(node.input)
                kept.append(node)
        kept.reverse()
        infos = [
            helper.make_value_info(name, self._type(name)) for node in kept for name in node.output if name
        ]
        kept += [helper.make_node("Identity", [scope[port.name]], [port.name]) for port in graph.output]
        constants = [
            numpy_helper.from_array(self.samples[name], name) for name in sorted(needed & self._constants)
        ]
        result = copy.deepcopy(self._model)
        result.graph.CopyFrom(
            helper.make_graph(kept, "node", graph.input, graph.output, constants, None, infos)
        )
        return result

    def add(
        self, original: Any, scope: Scope, attributes: Mapping[str, Any], is_outermost: bool = False
    ) -> None:
        node = _with_attributes(original, attributes)
        inputs = [name and scope[name] for name in node.input]
        body = self._body(node, inputs, is_outermost)
        if node.op_type == "Identity":
            outputs = inputs
        elif node.op_type == "CastLike":
            cast = helper.make_node("Cast", [], ["y"], to=self._type(inputs[1]).tensor_type.elem_type)
            outputs = self._plain(cast, inputs[:1])
        elif node.op_type == "If" and inputs[0] in self._constants:
            branch = "then_branch" if self.samples[inputs[0]].all() else "else_branch"
            outputs = self._graph(helper.get_node_attr_value(node, branch), [], scope, attributes)
        elif node.op_type in ("Loop", "Scan"):
            outputs = self._unrolled(node, inputs, scope, attributes)
        elif body:
            outputs = self._call(node, body, inputs)
        else:
            outputs = self._plain(node, inputs)
        scope.update(zip(node.output, outputs, strict=False))

    def _body(self, node: Any, inputs: Sequence[str], is_outermost: bool) -> Any:
        if not is_outermost and node.op_type in self._native:
            return None
        samples = [self.samples.get(name) for name in inputs]
        constants = [self.samples[name] if name in self._constants else None for name in inputs]
        if own := own_definition(node, samples, constants):
            return own
        types = [self._type(name) if name else onnx.TypeProto() for name in inputs]
        version = self._opsets.get(node.domain, 1)
        schema = schema_of(node.op_type, node.domain, version)
        if schema and schema.has_context_dependent_function:
            known = schema.context_dependent_function_opset_versions
            raw = schema.get_context_dependent_function_with_opset_version(
                max((one for one in known if one <= version), default=min(known)),
                node.SerializeToString(),
                [one.SerializeToString() for one in types],
            )
            return onnx.FunctionProto.FromString(raw) if raw else None
        return schema.function_body if schema and schema.has_function else None

    def _call(self, node: Any, function: Any, inputs: Sequence[str]) -> list[str]:
        schema = schema_of(node.op_type, node.domain, self._opsets.get(node.domain, 1))
        defaults = [one.default_value for one in schema.attributes.values()] if schema else []
        attributes = {one.name: one for one in (*defaults, *node.attribute) if one.name}
        scope = dict.fromkeys(function.input, "") | dict(zip(function.input, inputs, strict=False))
        for inner in function.node:
            self.add(inner, scope, attributes)
        return [scope.get(name, "") for name in function.output]

    def _graph(
        self, graph: Any, inputs: Sequence[str], outer: Scope, attributes: Mapping[str, Any]
    ) -> list[str]:
        scope = outer | {one.name: self._constant(numpy_helper.to_array(one)) for one in graph.initializer}
        scope.update(zip((port.name for port in graph.input), inputs, strict=True))
        for node in graph.node:
            self.add(node, scope, attributes)
        return [scope[port.name] for port in graph.output]

    def _unrolled(
        self, node: Any, inputs: list[str], scope: Scope, attributes: Mapping[str, Any]
    ) -> list[str]:
        body = helper.get_node_attr_value(node, "body")
        rounds = []
        if node.op_type == "Scan":
            if any(any(one.ints) for one in node.attribute):
                raise CannotGenerate("its Scan does not run forwards along the first axis")
            count = helper.get_node_attr_value(node, "num_scan_inputs")
            state = inputs[:-count]
            for at in range(len(self.samples[inputs[-1]])):
                index = self._constant(np.array(at, np.int64))
                parts = [self._apply("Gather", [name, index], axis=0) for name in inputs[-count:]]
                results = self._graph(body, [*state, *parts], scope, attributes)
                state = results[: len(state)]
                rounds.append(results[len(state) :])
        else:
            limit, condition, *state = inputs
            condition = condition or self._constant(np.array(True))
            while (not limit or len(rounds) < self._known(limit)) and self._known(condition):
                index = self._constant(np.array(len(rounds), np.int64))
                condition, *results = self._graph(body, [index, condition, *state], scope, attributes)
                state = results[: len(state)]
                rounds.append(results[len(state) :])
        return [*state, *(self._stacked(names) for names in zip(*rounds, strict=True))]

    def _stacked(self, names: Sequence[str]) -> str:
        shape = self._constant(np.array([1, *self.samples[names[0]].shape], np.int64))
        return self._apply("Concat", [self._apply("Reshape", [name, shape]) for name in names], axis=0)

    def _known(self, name: str) -> Any:
        if name not in self._constants:
            raise CannotGenerate("how often its loop runs depends on the data")
        return self.samples[name].item()

    def _apply(self, op: str, inputs: Sequence[str], **attributes: Any) -> str:
        return self._plain(helper.make_node(op, [], ["y"], **attributes), inputs)[0]

    def _plain(self, original: Any, inputs: Sequence[str]) -> list[str]:
        node = copy.deepcopy(original)
        node.input[:] = inputs
        node.output[:] = [name and f"s{len(self.samples)}_{at}" for at, name in enumerate(original.output)]
        feeds = {name: self.samples[name] for name in inputs if name}
        written = [name for name in node.output if name]
        ports = [list(map(helper.make_empty_tensor_value_info, side)) for side in (feeds, written)]
        alone = helper.make_graph([node], "node", ports[0], ports[1])
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(alone, opsets=self._opsets).run(None, feeds)
        for name, value in zip(written, results, strict=True):
            self._note(name, value)
        if self._constants.issuperset(feeds) or node.op_type in _OF_THE_TYPE_ALONE:
            self._constants.update(written)
        else:
            self._nodes.append(node)
        return list(node.output)

    def _constant(self, value: Any) -> str:
        name = f"s{len(self.samples)}"
        self._note(name, value)
        self._constants.add(name)
        return name

    def _note(self, name: str, value: Any) -> None:
        if len(self.samples) > _MAX_NODES:
            raise CannotGenerate(f"spelled out, it has more than {_MAX_NODES:,} nodes")
        self.samples[name] = np.asarray(value)

    def _type(self, name: str) -> Any:
        sample = self.samples[name]
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(sample.dtype), sample.shape)


def _with_attributes(original: Any, attributes: Mapping[str, Any]) -> Any:
    """With the call's values for the attributes that refer to them."""
    node = copy.deepcopy(original)
    node.ClearField("attribute")
    for one in original.attribute:
        value = attributes.get(one.ref_attr_name) if one.ref_attr_name else one
        if value is not None:
            node.attribute.append(value)
            node.attribute[-1].name = one.name
    return node
