"""Making nodes from what users write: inputs, OpenVINO's operations and custom kernels."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from types import MappingProxyType
from typing import Any, cast, get_args

from blobkit._base.errors import InputError
from blobkit._base.files import StrPath
from blobkit.formats.kernels.extension import MAX_SCRATCH_BYTES
from blobkit.graph.calls import check_arity, complete_attributes
from blobkit.graph.inference import Call, broadcast
from blobkit.graph.opset import OPERATIONS, Operation
from blobkit.graph.specs import TensorSpec, suggestion, to_dtype, to_text
from blobkit.graph.tensor import (
    CONSTANT,
    NO_CARRIER,
    PARAMETER,
    CustomOp,
    Node,
    Scope,
    Tensor,
    apply_operation,
    call_on,
    make_node,
)

_METADATA = ("_name", "_shape", "_dtype", "_outputs", "_opset")
_MAX_ROW_AXES = 7
_C_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def input(name: str, *, shape: Iterable[int], dtype: object) -> Tensor:
    """An input of the graph."""
    spec = TensorSpec(shape, dtype)  # type: ignore[arg-type]
    return Node(PARAMETER, (), {}, (spec,), to_text(name, "an input's name")).outputs[0]


def op(name: str, /, *inputs: object, **keywords: Any) -> Any:
    """Apply an OpenVINO operation. Gives a Tensor, or a tuple of them for several outputs.

    Inputs are Tensors; arrays, lists and numbers become constants. Plain keywords are the operation's
    attributes. `_name` names the node. Where outputs cannot be inferred, give `_shape` and `_dtype`, or
    `_outputs`. `_opset` picks another version of the operation, or the opset of one that is not listed.
    """
    attrs, metadata = _split_keywords(keywords)
    if ("_shape" in metadata) != ("_dtype" in metadata):
        raise InputError(f"{name} was given only one of _shape and _dtype", "Give both, or neither.")
    declared = _declared_outputs(metadata)
    if declared is None and "_shape" in metadata:
        declared = (TensorSpec(metadata["_shape"], metadata["_dtype"]),)
    operation = _look_up(name, metadata.get("_opset"), must_exist=declared is None)
    return _result(apply_operation(name, operation, inputs, attrs, declared, metadata))


@cache
def factory(name: str) -> Callable[..., Any]:
    """The function that applies one known operation. AttributeError, for a module's `__getattr__`."""
    if name not in OPERATIONS:
        raise AttributeError(f"blobkit has no attribute or operation {name!r}. {_unknown_advice(name)}")

    def apply(*inputs: object, **keywords: Any) -> Any:
        return op(name, *inputs, **keywords)

    apply.__name__ = apply.__qualname__ = name
    apply.__doc__ = f"OpenVINO's {name} ({OPERATIONS[name].opset}). See `op`."
    return apply


def custom(
    *inputs: Tensor,
    source: bytes | StrPath | None = None,
    kernel: object = None,
    carrier: str | None = None,
    scope: Scope | int = "element",
    scratch: int = 0,
    scalars: Mapping[str, int | float] | None = None,
    index: bool | None = None,
    name: str | None = None,
    _patch_targets: Iterable[object] | None = None,
    **keywords: Any,
) -> Any:
    """A node that runs your kernel: `source` (bytes are C text, a string is a path) or `kernel`.

    `carrier` is the operation whose place the kernel takes, and plain keywords are its attributes.
    `scope` says how much of the tensor one invocation must see: a name, or a number of last axes.
    `scratch` is how many bytes it finds at `bk_scratch`. `scalars` are named parameters of the kernel, and
    `index` says whether it calls `bk_index`, where its source does not show that.
    The output is like the first input, unless `_shape`, `_dtype` or `_outputs` say otherwise.
    """
    attrs, metadata = _split_keywords(keywords)
    if name is not None and metadata.setdefault("_name", name) != name:
        raise InputError("name and _name differ", "Give one of them.")
    if source is not None and kernel is not None:
        raise InputError("a custom node was given both source and kernel", "Give one of them.")
    named_scope, row_axes = to_scope(scope)
    if not inputs or not all(isinstance(tensor, Tensor) for tensor in inputs):
        raise InputError("a custom node needs Tensors as inputs", "Make them with `input` or `constant`.")
    if carrier is None and attrs:
        raise TypeError(
            f"custom() got {next(iter(attrs))!r}, but only a carrier has attributes. "
            "Name a carrier, or pass the kernel its parameters in scalars={...}"
        )
    opset = metadata.get("_opset")
    operation = Operation("opset1") if carrier is None else _look_up(carrier, opset, must_exist=not opset)
    call = call_on(inputs, complete_attributes(carrier or NO_CARRIER, operation, attrs))
    check_arity(carrier or NO_CARRIER, operation, len(inputs))
    carried = _try_rule(operation, call)  # it also completes the attributes
    specs = _declared_outputs(metadata) or (_custom_output(call, carrier, carried, metadata),)
    targets = None if _patch_targets is None else tuple(_patch_targets)
    request = CustomOp(
        source=_source(source),
        kernel=kernel,
        carrier=carrier,
        scope=named_scope,
        scalars=_scalars(scalars or {}),
        patch_targets=targets,
        index=index,
        row_axes=row_axes,
        scratch=to_scratch(scratch),
    )
    node = make_node(carrier or NO_CARRIER, operation, inputs, call.attrs, specs, metadata)
    return _result(dataclasses.replace(node, custom=request))


def to_scope(scope: object) -> tuple[Scope, int]:
    """The scope's name, and how many axes make up a row. A number may come as text, from a command line."""
    if isinstance(scope, str) and scope in get_args(Scope):
        return cast(Scope, scope), 1
    if str(scope) not in map(str, range(1, _MAX_ROW_AXES + 1)):
        raise InputError(
            f"unknown scope {scope!r}",
            f"Choose one of {', '.join(get_args(Scope))}, or 1 to {_MAX_ROW_AXES} last axes.",
        )
    return "row", int(str(scope))


def to_scratch(size: object) -> int:
    if not isinstance(size, Integral) or isinstance(size, bool) or not 0 <= int(size) <= MAX_SCRATCH_BYTES:
        raise InputError(f"scratch is {size!r}", f"Give a number of bytes from 0 to {MAX_SCRATCH_BYTES:,}.")
    return int(size)


def inferred_outputs(node: Node) -> tuple[TensorSpec, ...] | None:
    """What OpenVINO will take the node's outputs to be, where that is known."""
    operation = OPERATIONS.get(node.op)
    if operation is None or operation.opset != node.opset:
        return None
    return _try_rule(operation, call_on(node.inputs, {**operation.attributes, **node.attrs}))


def _try_rule(operation: Operation, call: Call) -> tuple[TensorSpec, ...] | None:
    try:
        return tuple(operation.rule(call)) if operation.rule else None
    except ValueError:
        return None


def _custom_output(
    call: Call, carrier: str | None, carried: Sequence[TensorSpec] | None, metadata: Mapping[str, Any]
) -> TensorSpec:
    shape = call.shape
    dtype = call.inputs[0].dtype
    if carried:
        shape = carried[0].shape
        dtype = carried[0].dtype
    elif carrier is None and "_shape" not in metadata:
        try:
            shape = broadcast(*(tensor.shape for tensor in call.inputs))
        except ValueError:
            shape = call.shape
    if "destination_type" in call.attrs:
        dtype = to_dtype(call.attrs["destination_type"])
    return TensorSpec(metadata.get("_shape", shape), metadata.get("_dtype", dtype))


def _source(source: bytes | StrPath | None) -> bytes | Path | None:
    if source is None:
        return None
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, str) and "\n" in source:
        raise InputError("source is a string, so it is taken as a path", 'Give C text as bytes: b"...".')
    return Path(os.fspath(source)).absolute()


def _scalars(scalars: Mapping[str, object]) -> Mapping[str, int | float]:
    checked: dict[str, int | float] = {}
    for name, value in scalars.items():
        if not isinstance(name, str) or not _C_IDENTIFIER.fullmatch(name):
            raise InputError(f"the scalar name {name!r} is not a C identifier", "Use letters, digits and _.")
        if not isinstance(value, Real):
            raise InputError(f"the scalar {name} is {value!r}", "Give an int or a float.")
        checked[name] = int(value) if isinstance(value, Integral) else float(value)
    return MappingProxyType(checked)


def _split_keywords(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    attrs = {key: value for key, value in keywords.items() if not key.startswith("_")}
    for key in keywords.keys() - attrs.keys() - set(_METADATA):
        raise TypeError(f"unknown keyword {key!r}. Those that start with _ are {', '.join(_METADATA)}")
    return attrs, {key: keywords[key] for key in _METADATA if keywords.get(key) is not None}


def _declared_outputs(metadata: Mapping[str, Any]) -> tuple[TensorSpec, ...] | None:
    if "_outputs" not in metadata:
        return None
    if "_shape" in metadata or "_dtype" in metadata:
        raise InputError("_outputs was given with _shape or _dtype", "Give one or the other.")
    try:
        specs = tuple(
            one if isinstance(one, TensorSpec) else TensorSpec(*one) for one in metadata["_outputs"]
        )
    except TypeError:
        specs = ()
    if not specs:
        raise InputError(f"_outputs is {metadata['_outputs']!r}", "List TensorSpecs or (shape, dtype) pairs.")
    return specs


def _unknown_advice(name: str) -> str:
    return (
        f"{suggestion(name, OPERATIONS)}An operation that is not listed is applied with "
        "op(name, ..., _shape=, _dtype=, _opset=)."
    )


def _look_up(name: str, opset: int | str | None, *, must_exist: bool) -> Operation:
    if to_text(name, "an operation's name") in (PARAMETER, CONSTANT, "Constant", "Result", NO_CARRIER):
        raise InputError(
            f"{name} is not an operation to apply", "Use `input`, `constant`, `custom` or Graph."
        )
    known = OPERATIONS.get(name)
    if known is None and must_exist:
        raise InputError(f"unknown operation {name!r}", _unknown_advice(name))
    if opset is None:
        return known or Operation("opset1")
    opset = f"opset{opset}" if isinstance(opset, int) else to_text(opset, "an opset")
    return known if known and known.opset == opset else Operation(opset)


def _result(node: Node) -> Tensor | tuple[Tensor, ...]:
    return node.outputs[0] if len(node.outputs) == 1 else node.outputs
