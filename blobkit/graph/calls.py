"""Checking one use of an operation: its inputs, its attributes and its outputs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from blobkit._base.errors import InputError
from blobkit.graph.inference import Call, NotInferable
from blobkit.graph.opset import ATTRIBUTE_ALIASES, REQUIRED, Operation
from blobkit.graph.specs import TensorSpec, suggestion, to_dtype, to_text

_ATTRIBUTE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]*")


def check_arity(name: str, operation: Operation, count: int) -> None:
    if count not in (arity := operation.arity):
        wanted = str(arity.start) if len(arity) == 1 else f"{arity.start} to {arity[-1]}"
        raise InputError(f"{name} takes {wanted} inputs, not {count}", "Attributes go in keywords.")


def complete_attributes(name: str, operation: Operation, given: Mapping[str, Any]) -> dict[str, Any]:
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


def output_specs(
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
