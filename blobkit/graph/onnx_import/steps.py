"""An ONNX graph as one list of nodes, with its local functions spelled out and its dead nodes left out."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

import onnx
from onnx import AttributeProto, helper, numpy_helper

from blobkit._base.errors import DamagedError, UnsupportedError
from blobkit._base.text import printable
from blobkit.graph.graph import UniqueNames
from blobkit.graph.onnx_import.files import EXPORT_AGAIN, subgraphs
from blobkit.graph.tensor import ModelNode

MAX_NODES = 500_000
MAX_CALL_DEPTH = 64

_PLAIN_ATTRIBUTES = (AttributeProto.INT, AttributeProto.FLOAT)
_LIST_ATTRIBUTES = (AttributeProto.INTS, AttributeProto.FLOATS)


@dataclass(frozen=True, eq=False)
class Step:
    node: ModelNode
    calls: tuple[ModelNode, ...]  # of the functions that it lies in, the outermost first
    reads: tuple[str, ...]  # its inputs, then what its branches or its loop's body take from outside

    @property
    def writes(self) -> tuple[str, ...]:
        return tuple(filter(None, self.node.outputs))


def domain_of(proto: Any) -> str:
    return "" if proto.domain == "ai.onnx" else str(proto.domain)


@cache
def schema_of(op: str, domain: str, version: int) -> Any:
    try:
        return onnx.defs.get_schema(op, version, domain)
    except (onnx.defs.SchemaError, TypeError):  # TypeError: a version beyond C's int
        return None


class Flattening:
    """`keep_call` says whether a function's call stays one node."""

    def __init__(self, model: Any, keep_call: Callable[[ModelNode], bool]) -> None:
        self._functions = {(domain_of(one), one.name, one.overload): one for one in model.functions}
        self._keep_call = keep_call
        self._names = UniqueNames()
        self._count = 0
        imports = [*(entry for one in model.functions for entry in one.opset_import), *model.opset_import]
        self.opsets: dict[str, int] = {domain_of(entry): entry.version for entry in imports}
        self.value_infos: list[Any] = []  # what the functions declare about their own tensors
        self.kept_calls: set[ModelNode] = set()
        self.steps = list(self._flatten(model.graph.node, (), is_listed=True))

    def _flatten(
        self, protos: Sequence[Any], calls: tuple[ModelNode, ...], is_listed: bool
    ) -> Iterator[Step]:
        self._count += len(protos)
        if self._count > MAX_NODES or len(calls) > MAX_CALL_DEPTH:
            raise UnsupportedError(
                f"it has more than {MAX_NODES:,} nodes, or functions that nest beyond {MAX_CALL_DEPTH}",
                "Check that no function calls itself.",
            )
        wanted = [one.name or next(filter(None, one.output), one.op_type) for one in protos]
        names = self._names.take_all([printable(str(name)) for name in wanted])
        for proto, name in zip(protos, names, strict=True):
            function = self._functions.get((domain_of(proto), proto.op_type, proto.overload))
            node = self._describe(proto, name, function)
            if function is not None and not (is_listed and self._keep_call(node)):
                yield from self._flatten(self._body(function, node), (*calls, node), is_listed)
                continue
            if function is not None:
                self.kept_calls.add(node)
            for graph in subgraphs(node.proto) if self._functions else ():
                inner = [step.node.proto for step in self._flatten(graph.node, calls, False)]
                graph.ClearField("node")
                graph.node.extend(inner)
            yield Step(node, calls, _tensors_read(proto))

    def _describe(self, proto: Any, name: str, function: Any) -> ModelNode:
        domain = domain_of(proto)
        version = self.opsets.setdefault(domain, 1)
        if function is not None:
            defaults = list(function.attribute_proto)
        else:
            defaults = _default_attributes(proto.op_type, domain, version)
        # A Constant's value can be large, and no kernel takes its place.
        stated = () if proto.op_type == "Constant" else proto.attribute
        values = {one.name: _attribute_value(one) for one in (*defaults, *stated)}
        attributes = {key: value for key, value in values.items() if value is not None}
        op = printable(str(proto.op_type))
        own = copy.deepcopy(proto)  # a part of the model would keep all of it in memory
        return ModelNode(name, op, domain, tuple(proto.input), tuple(proto.output), attributes, own, version)

    def _body(self, function: Any, call: ModelNode) -> list[Any]:
        """The function's nodes, on the tensors and with the attributes of one call."""
        actual = dict.fromkeys(function.input, "") | dict(zip(function.input, call.inputs, strict=False))
        actual |= {own: name for own, name in zip(function.output, call.outputs, strict=False) if name}
        attributes = {one.name: one for one in (*function.attribute_proto, *call.proto.attribute)}

        def rename(name: str) -> str:
            return name and str(actual.get(name, f"{call.name}/{name}"))

        body = copy.deepcopy(function)
        _instantiate(body.node, call.name, rename, attributes)
        for info in body.value_info:
            info.name = rename(info.name)
            self.value_infos.append(info)
        return list(body.node)


def _instantiate(
    protos: Iterable[Any], prefix: str, rename: Callable[[str], str], attributes: Mapping[str, Any]
) -> None:
    for proto in protos:
        proto.name = f"{prefix}/{proto.name or proto.op_type}"
        proto.input[:] = [rename(name) for name in proto.input]
        proto.output[:] = [rename(name) for name in proto.output]
        for graph in subgraphs(proto):
            for entry in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
                entry.name = rename(entry.name)
            _instantiate(graph.node, prefix, rename, attributes)
        for attribute in [one for one in proto.attribute if one.ref_attr_name]:
            name = attribute.name
            if attribute.ref_attr_name in attributes:
                attribute.CopyFrom(attributes[attribute.ref_attr_name])
                attribute.name = name
            else:
                proto.attribute.remove(attribute)


@cache
def _default_attributes(op: str, domain: str, version: int) -> list[Any]:
    schema = schema_of(op, domain, version)
    defaults = [one.default_value for one in schema.attributes.values()] if schema else []
    return [one for one in defaults if one.name]


def _attribute_value(attribute: Any) -> Any:
    """None for what is neither numbers nor text."""
    if attribute.type in _PLAIN_ATTRIBUTES:
        return helper.get_attribute_value(attribute)
    if attribute.type in _LIST_ATTRIBUTES:
        return tuple(helper.get_attribute_value(attribute))
    if attribute.type == AttributeProto.STRING:
        return attribute.s.decode(errors="replace")
    if attribute.type != AttributeProto.TENSOR:
        return None
    try:
        array = numpy_helper.to_array(attribute.t)
    except (ValueError, TypeError, KeyError):
        raise DamagedError(f"the attribute {attribute.name!r} is unreadable", EXPORT_AGAIN) from None
    if array.dtype.kind not in "biuf":
        return None
    return array.item() if array.size == 1 else tuple(array.ravel().tolist())


def _tensors_read(proto: Any) -> tuple[str, ...]:
    """A node's inputs, then the outer tensors that its subgraphs read."""
    captured: dict[str, None] = {}
    for graph in subgraphs(proto):
        own = {entry.name for entry in (*graph.input, *graph.initializer)}
        own.update(name for node in graph.node for name in node.output)
        read = [name for node in graph.node for name in _tensors_read(node)]
        read += [entry.name for entry in graph.output]
        captured |= dict.fromkeys(name for name in read if name and name not in own)
    return (*filter(None, proto.input), *captured)


def live_steps(steps: Sequence[Step], given: Collection[str], outputs: Sequence[str]) -> list[Step]:
    """The steps that the outputs need, producers first. `given` names the inputs and the initializers."""
    producers = {name: step for step in steps for name in step.writes}
    needs: dict[Step, list[Step]] = {}
    wanted = list(outputs)
    for name in wanted:
        step = producers.get(name)
        if step is None and name not in given:
            raise DamagedError(f"nothing in the model gives the tensor {name!r}", EXPORT_AGAIN)
        if step is not None and step not in needs:
            needs[step] = [producers[read] for read in step.reads if read in producers]
            wanted += step.reads
    position = {step: at for at, step in enumerate(steps)}
    if all(position[earlier] < position[step] for step in needs for earlier in needs[step]):
        return [step for step in steps if step in needs]
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError:
        raise DamagedError("the model's nodes form a cycle", EXPORT_AGAIN) from None
