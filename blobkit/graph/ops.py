"""Making nodes: inputs, constants, OpenVINO's operations and custom kernels."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from types import MappingProxyType
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from blobkit._base.errors import InputError
from blobkit._base.files import StrPath
from blobkit.graph.inference import Call, NotInferable, broadcast
from blobkit.graph.opset import ATTRIBUTE_ALIASES, OPERATIONS, REQUIRED, Operation
from blobkit.graph.tensor import (
    CONSTANT,
    NO_CARRIER,
    NUMPY_TYPES,
    PARAMETER,
    CustomOp,
    Node,
    Scope,
    Tensor,
    TensorSpec,
    suggestion,
    to_dtype,
    to_text,
)

_METADATA = ("_name", "_shape", "_dtype", "_outputs", "_opset")
_C_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_ATTRIBUTE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]*")


def input(name: str, *, shape: Iterable[int], dtype: object) -> Tensor:
    """An input of the graph."""
    spec = TensorSpec(shape, dtype)  # type: ignore[arg-type]
    return Node(PARAMETER, (), {}, (spec,), to_text(name, "an input's name")).outputs[0]


def constant(value: ArrayLike, *, name: str | None = None) -> Tensor:
    """A constant with a copy of an array's data, and its shape and type."""
    given = np.asarray(value)
    dtype = to_dtype(given.dtype)
    data = np.array(given, NUMPY_TYPES[dtype], order="C")
    data.flags.writeable = False
    spec = TensorSpec.unchecked(data.shape, dtype)
    return Node(CONSTANT, (), {}, (spec,), _optional_name(name), value=data).outputs[0]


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
    call = Call(_operands(name, operation, inputs), _attributes(name, operation, attrs))
    specs = _output_specs(name, operation, call, declared)
    return _result(_make_node(name, operation, call, specs, metadata))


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
    scope: Scope = "element",
    scalars: Mapping[str, int | float] | None = None,
    index: bool | None = None,
    name: str | None = None,
    _patch_targets: Iterable[object] | None = None,
    **keywords: Any,
) -> Any:
    """A node that runs your kernel: `source` (bytes are C text, a string is a path) or `kernel`.

    `carrier` is the operation whose place the kernel takes, and plain keywords are its attributes.
    `scope` says how much of the tensor one invocation must see. `scalars` are named parameters of the
    kernel, and `index` says whether it calls `bk_index`, where its source does not show that.
    The output is like the first input, unless `_shape`, `_dtype` or `_outputs` say otherwise.
    """
    attrs, metadata = _split_keywords(keywords)
    if name is not None and metadata.setdefault("_name", name) != name:
        raise InputError("name and _name differ", "Give one of them.")
    if source is not None and kernel is not None:
        raise InputError("a custom node was given both source and kernel", "Give one of them.")
    if scope not in get_args(Scope):
        raise InputError(f"unknown scope {scope!r}", f"Choose one of {', '.join(get_args(Scope))}.")
    if not inputs or not all(isinstance(tensor, Tensor) for tensor in inputs):
        raise InputError("a custom node needs Tensors as inputs", "Make them with `input` or `constant`.")
    if carrier is None and attrs:
        raise TypeError(
            f"custom() got {next(iter(attrs))!r}, but only a carrier has attributes. "
            "Name a carrier, or pass the kernel its parameters in scalars={...}"
        )
    opset = metadata.get("_opset")
    operation = Operation("opset1") if carrier is None else _look_up(carrier, opset, must_exist=not opset)
    call = Call(inputs, _attributes(carrier or NO_CARRIER, operation, attrs))
    _check_arity(carrier or NO_CARRIER, operation, len(inputs))
    carried = _try_rule(operation, call)  # it also completes the attributes
    specs = _declared_outputs(metadata) or (_custom_output(call, carrier, carried, metadata),)
    targets = None if _patch_targets is None else tuple(_patch_targets)
    request = CustomOp(_source(source), kernel, carrier, scope, _scalars(scalars or {}), targets, index)
    node = _make_node(carrier or NO_CARRIER, operation, call, specs, metadata)
    return _result(dataclasses.replace(node, custom=request))


def inferred_outputs(node: Node) -> tuple[TensorSpec, ...] | None:
    """What OpenVINO will take the node's outputs to be, where that is known."""
    operation = OPERATIONS.get(node.op)
    if operation is None or operation.opset != node.opset:
        return None
    return _try_rule(operation, Call(node.inputs, {**operation.attributes, **node.attrs}))


def _try_rule(operation: Operation, call: Call) -> tuple[TensorSpec, ...] | None:
    try:
        return tuple(operation.rule(call)) if operation.rule else None
    except ValueError:
        return None


def _custom_output(
    call: Call, carrier: str | None, carried: Sequence[TensorSpec] | None, metadata: Mapping[str, Any]
) -> TensorSpec:
    shape, dtype = call.shape, call.inputs[0].dtype
    if carried:
        shape, dtype = carried[0].shape, carried[0].dtype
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


def _optional_name(name: object) -> str | None:
    return None if name is None else to_text(name, "a node's name")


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


def _check_arity(name: str, operation: Operation, count: int) -> None:
    if count not in (arity := operation.arity):
        wanted = str(arity.start) if len(arity) == 1 else f"{arity.start} to {arity[-1]}"
        raise InputError(f"{name} takes {wanted} inputs, not {count}", "Attributes go in keywords.")


def _operands(name: str, operation: Operation, inputs: Sequence[object]) -> tuple[Tensor, ...]:
    """Numbers and lists take the type of the data beside them, or i64 where they are axes or sizes."""
    _check_arity(name, operation, len(inputs))
    data = [one for at, one in enumerate(inputs) if isinstance(one, Tensor) and at not in operation.indices]
    if name in ("Select", "OneHot") and isinstance(inputs[0], Tensor):  # their first input is not data
        data = data[1:]
    like = NUMPY_TYPES.get(data[0].dtype) if data and operation.rule else None
    return tuple(
        one if isinstance(one, Tensor) else _wrap(name, one, None if at in operation.indices else like)
        for at, one in enumerate(inputs)
    )


def _wrap(name: str, value: Any, like: np.dtype[Any] | None) -> Tensor:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} takes Tensors, arrays and numbers as inputs, not {type(value).__name__}")
    if isinstance(value, np.ndarray | np.generic) or array.dtype.kind == "b":
        return constant(array)
    if like is None:
        return constant(array.astype(np.float32 if array.dtype.kind == "f" and array.size else np.int64))
    with np.errstate(all="ignore"):
        cast = array.astype(like)
    if not np.array_equal(*((np.isfinite(cast), np.isfinite(array)) if like.kind == "f" else (cast, array))):
        raise InputError(f"{name}: {value!r} does not fit {to_dtype(like)}", "Convert the other input first.")
    return constant(cast)


def _attributes(name: str, operation: Operation, given: Mapping[str, Any]) -> dict[str, Any]:
    attrs = dict(operation.attributes)
    for keyword, value in given.items():
        key = ATTRIBUTE_ALIASES.get((name, keyword), keyword)
        # OpenVINO ignores attributes that it does not know, so a typing mistake would go unseen.
        if (operation.rule and key not in attrs) or not _ATTRIBUTE_NAME.fullmatch(key):
            known = f"It has: {', '.join(operation.attributes) or 'none'}. A node is named with _name."
            raise InputError(
                f"{name} has no attribute {key!r}", suggestion(key, operation.attributes) + known
            )
        attrs[key] = _attribute_value(name, key, value)
    for key, value in attrs.items():
        if value is REQUIRED:
            raise InputError(f"{name} needs the attribute {key}", f"Pass {key}=...")
    return attrs


def _attribute_value(name: str, key: str, value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return tuple(_attribute_value(name, key, item) for item in value)
    if isinstance(value, np.dtype | type):
        return to_dtype(value)
    if isinstance(value, str):
        return value and to_text(value, f"{name}'s {key}")
    if not isinstance(value, Real):
        raise InputError(f"{name}'s {key} cannot be {value!r}", "Give a number, text, or a list of them.")
    return value


def _output_specs(
    name: str, operation: Operation, call: Call, declared: tuple[TensorSpec, ...] | None
) -> tuple[TensorSpec, ...]:
    applied = f"{name}({', '.join(str(tensor.spec) for tensor in call.inputs)})"
    try:
        if operation.rule is None:
            raise NotInferable("blobkit has no shape rule for it")
        specs = tuple(operation.rule(call))
    except NotInferable as reason:
        if declared:
            return declared
        raise InputError(
            f"cannot infer the output of {applied}: {reason}", "Give _shape and _dtype, or _outputs."
        ) from None
    except (ValueError, TypeError) as problem:
        raise InputError(f"{applied}: {problem}", "Check its inputs and attributes.") from None
    if declared and declared != specs:
        raise InputError(
            f"{applied} gives {', '.join(map(str, specs))}, not {', '.join(map(str, declared))}",
            "Correct the declared output, or leave it out.",
        )
    return specs


def _make_node(
    name: str, operation: Operation, call: Call, specs: tuple[TensorSpec, ...], metadata: dict[str, Any]
) -> Node:
    attrs = MappingProxyType({key: value for key, value in call.attrs.items() if value is not None})
    node_name = _optional_name(metadata.get("_name"))
    return Node(
        name, tuple(call.inputs), attrs, specs, node_name, MappingProxyType(metadata), operation.opset
    )


def _result(node: Node) -> Tensor | tuple[Tensor, ...]:
    return node.outputs[0] if len(node.outputs) == 1 else node.outputs
