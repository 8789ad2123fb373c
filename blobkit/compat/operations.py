"""The factories of operations, with npunlock's second form of Split."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from blobkit.graph import factory as plain_factory


def factory(name: str) -> Callable[..., Any]:
    apply = plain_factory(name)
    if name != "Split":
        return apply

    @wraps(apply)
    def split(*inputs: object, **keywords: Any) -> Any:
        if len(inputs) == 1 and "axis" in keywords:
            inputs = (*inputs, keywords.pop("axis"))
            if "_outputs" in keywords:
                keywords.setdefault("num_splits", len(keywords["_outputs"]))
        return apply(*inputs, **keywords)

    return split
