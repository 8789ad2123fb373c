"""What a selector says about one node of a model."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase

from blobkit.graph.tensor import ModelNode

TYPE = "type:"
CHAIN = ".."

# Names under which exporters write one operation. The first is the name of its idiom, if it has one.
_SYNONYMS = (
    ("rmsnorm", "rmsnormalization", "simplifiedlayernormalization", "rms"),
    ("layernormalization", "layernorm"),
    ("swish", "silu"),
)


def usual_type(op: str) -> str:
    """In small letters, and the same for all of an operation's names."""
    lower = op.lower()
    return next((names[0] for names in _SYNONYMS if lower in names), lower)


def has_type(op: str, domain: str, wanted: str) -> bool:
    """`wanted` is a pattern, and may start with the domain."""
    spellings = [op]
    if "." in wanted or ":" in wanted:
        spellings += [f"{domain or 'ai.onnx'}{separator}{op}" for separator in (".", ":", "::")]
    is_synonym = usual_type(op) == usual_type(wanted)
    return is_synonym or any(fnmatchcase(one.lower(), wanted.lower()) for one in spellings)


def named(nodes: Iterable[ModelNode], name: str) -> list[ModelNode]:
    """The node of that name, or else the one that gives the tensor of that name."""
    listed = list(nodes)
    by_tensor = [node for node in listed if name and name in node.outputs]
    return [node for node in listed if node.name == name] or by_tensor[:1]


def matching(nodes: Iterable[ModelNode], selector: str) -> list[ModelNode]:
    """The nodes that a selector other than a chain picks."""
    listed = list(nodes)
    if found := named(listed, selector):
        return found
    if selector.startswith(TYPE):
        return [node for node in listed if has_type(node.op, node.domain, selector.removeprefix(TYPE))]
    return [node for node in listed if fnmatchcase(node.name, selector)]
