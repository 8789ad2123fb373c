"""What each custom node of a graph needs from a compiler."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from blobkit._base.cache import digest
from blobkit._base.clang import CSource
from blobkit._base.errors import BlobkitError
from blobkit.formats.kernels.extension import Extension
from blobkit.formats.kernels.kernel import Kernel
from blobkit.graph import CustomOp, Graph, Node
from blobkit.graph.tensor import PARAMETER
from blobkit.kernels.source import KernelSource, kernel_of
from blobkit.patches.scopes import Shape, operand_shapes

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Request:
    node: Node
    custom: CustomOp
    name: str
    kernel: KernelSource | None  # None until a plan supplies one
    extension: Extension | None  # None where the carrier's own parameter block will do
    reads_attributes: bool

    @cached_property
    def shapes(self) -> list[Shape]:
        """Of the whole operands, as the kernel's scope shows them. Raises if they do not suit that scope."""
        return _shapes(self.node, self.custom)

    @property
    def indexed(self) -> bool:
        return bool(self.extension and self.extension.indexed)

    @property
    def has_c_source(self) -> bool:
        return self.kernel is not None and isinstance(self.kernel.code, CSource)

    def __str__(self) -> str:
        return f"custom node {self.name!r}"


def requests_of(graph: Graph) -> tuple[Request, ...]:
    return tuple(_request(node, node.custom, graph.layer_names[node]) for node in graph.nodes if node.custom)


def _request(node: Node, custom: CustomOp, name: str) -> Request:
    given = custom.source if custom.kernel is None else custom.kernel
    kernel = None if given is None else kernel_of(given)
    found = kernel.code if kernel else None
    text = _COMMENT.sub(" ", found.text) if isinstance(found, CSource) else ""
    built_for = found.notes.extension if isinstance(found, Kernel) else None
    indexed = custom.index
    if indexed is None:
        indexed = bool(re.search(r"\bbk_(row_)?index\b", text) or (built_for and built_for.indexed))
    scalars = tuple(
        (key, "int" if isinstance(value, int) else "float") for key, value in custom.scalars.items()
    )
    try:
        extension = Extension(
            operands=len(node.inputs) + len(node.outputs),
            scope=custom.scope,
            indexed=indexed,
            scalars=scalars,
            row_axes=custom.row_axes,
            outer_axes=len(_shapes(node, custom)[-1]) - custom.row_axes if custom.scope == "row" else 1,
            scratch=custom.scratch > 0,
        )
    except BlobkitError as error:
        error.cause = f"custom node {name!r}: {error.cause}"
        raise
    is_plain = extension == Extension(extension.operands)
    return Request(node, custom, name, kernel, None if is_plain else extension, "bk_attributes" in text)


def _shapes(node: Node, custom: CustomOp) -> list[Shape]:
    inputs = [tensor.shape for tensor in node.inputs]
    outputs = [tensor.shape for tensor in node.outputs]
    return operand_shapes(custom.scope, custom.row_axes, inputs, outputs)


def fingerprint(graph: Graph, requests: tuple[Request, ...], names: Mapping[Node, str]) -> str:
    """A hash of everything about a graph but its kernels' code, with these names for its nodes."""
    numbers = {node: number for number, node in enumerate(graph.layer_names)}
    parts: list[bytes | str] = [repr([(r.extension, dict(r.custom.scalars)) for r in requests])]
    for request in requests:
        if request.extension and request.extension.additions:
            parts.append(repr((request.name, request.extension.additions, request.custom.scratch)))
    for node in graph.layer_names:
        name = names.get(node)
        sources = [(numbers[tensor.producer], tensor.output_index) for tensor in node.inputs]
        specs = [str(spec) for spec in node.output_specs]
        parts.append(
            repr((name, node.op, node.opset, sorted(node.attrs.items()), specs, sources, node.xml_extras))
        )
        parts.append(b"" if node.value is None else node.value.tobytes())
    outputs = [(numbers[tensor.producer], tensor.output_index) for tensor in graph.outputs]
    return digest([*parts, repr((outputs, graph.output_names))])


def lasting_fingerprint(graph: Graph, requests: tuple[Request, ...]) -> str:
    """It leaves out the names of stock nodes, many of which OpenVINO numbers afresh at each reading."""
    names = {node: name for node, name in graph.layer_names.items() if node.custom or node.op == PARAMETER}
    return fingerprint(graph, requests, names)
