"""Turning what Intel's compiler logs into one error that names the node at fault."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple
from xml.etree import ElementTree

from blobkit._base.errors import CompileError, ToolError
from blobkit._base.text import printable

_MAX_LINES = 8
_MAX_LINE_LENGTH = 500
_MAX_NODES = 5
_PREFIX = re.compile(r"^(?:\[NPU_VCL\]|\[ERROR\] [\d:.]+ \[[^\]]*\])\s*(?:Got Diagnostic at )?")
_LOCATION = re.compile(r"loc\(.*?\)\s*:\s+(?:error: )?")
_SOURCE_LINE = re.compile(r"Exception from \S+:\d+:")
_NOISE = re.compile(
    r"Compiler returned msg:|Failed Pass |Check '.*' failed at "
    r"|Failed to (?:parse model info|parse and update|prepare io)"
)
_QUOTED_NAME = re.compile(r"""name = "([^"]*)"|(?:node|friendly_name) '([^']*)'""")
_OP_TYPE = re.compile(r"'(?:IE|VPU)\.(\w+)' op|node 'opset\d+::(\w+) |with type:? '?(\w+)")
_MLIR_TENSOR = re.compile(r"tensor<((?:\d+x)*)(\w+)")


class GraphRefused(CompileError):
    """Intel's compiler refused a graph."""

    nodes: frozenset[str] = frozenset()  # the names of those that it is blamed on


class Misshaped(GraphRefused):
    """Intel's compiler gave an output another size than the graph does."""


class CompilerCrashed(ToolError):
    """Intel's compiler ended while it worked on a graph."""


class _Layer(NamedTuple):
    name: str
    type: str
    tensors: set[tuple[str, str]]  # as MLIR spells them: ("1x256x", "si32")
    producers: list[str]


class Refusal(NamedTuple):
    log: str  # what the compiler's API returned
    printed: str  # what it wrote to the console

    @property
    def pass_errors(self) -> list[str]:
        """What its passes reported. There is nothing here if it refused the options or the XML."""
        return [line for line in self.printed.splitlines() if line.startswith("[ERROR]")]

    @property
    def lines(self) -> list[str]:
        return self.pass_errors + self.log.replace("\0", "").splitlines()

    @property
    def reasons(self) -> list[str]:
        distinct = dict.fromkeys(filter(None, map(_tidy, self.lines)))
        return list(distinct)[:_MAX_LINES] or ["It gave no reason."]


def compile_error(refusal: Refusal, xml: bytes, search: Callable[[], str] = str) -> GraphRefused:
    """`search` finds the failing layer's name the slow way, or gives "", if the text does not settle it."""
    layers = _layers(xml)
    suspects = _suspects("\n".join(refusal.lines), layers)
    if len(suspects) != 1 and refusal.pass_errors and (found := search()):
        suspects = [layer for layer in layers if layer.name == found]
    named = [f"'{printable(layer.name)}' ({printable(layer.type)})" for layer in suspects[:_MAX_NODES]]
    if len(suspects) > _MAX_NODES:
        named.append(f"{len(suspects) - _MAX_NODES} more")
    subject = "node " + " or ".join(named) if named else "the graph"
    advice = "Check the model and the compiler options."
    if named:
        advice = "Check that operation's data types, shapes and attributes."
    error = GraphRefused("\n  ".join([f"Intel's compiler refused {subject}:", *refusal.reasons]), advice)
    intels_words = "\n".join(refusal.reasons)
    quoted = [layer for layer in layers if f"'{layer.name}'" in intels_words]
    error.nodes = frozenset(layer.name for layer in (*suspects[:_MAX_NODES], *quoted))
    return error


def _tidy(line: str) -> str:
    line = _SOURCE_LINE.sub("", _LOCATION.sub("", _PREFIX.sub("", line))).strip()
    return "" if _NOISE.match(line) else printable(line[:_MAX_LINE_LENGTH])


def _suspects(text: str, layers: list[_Layer]) -> list[_Layer]:
    """The layers that the text names, or else those that fit the operation and the operands it describes."""
    quoted = {_unescape(mlir) or plain for mlir, plain in _QUOTED_NAME.findall(text) if mlir != "main"}
    if named := [layer for layer in layers if layer.name in quoted]:
        return named
    types = {name.lower() for match in _OP_TYPE.findall(text) for name in match if name}
    suspects = [layer for layer in layers if layer.type.lower() in types]
    tensors = set(_MLIR_TENSOR.findall(text))
    by_tensor = [layer for layer in suspects if layer.tensors & tensors]
    by_producer = [layer for layer in suspects if all(f" {name}[" in text for name in layer.producers)]
    return by_tensor or by_producer or suspects


def _unescape(name: str) -> str:
    r"""MLIR writes a backslash as \\, and quotes and non-ASCII bytes as \XX."""
    escape = re.compile(rb"\\([0-9A-F]{2}|\\)")
    raw = escape.sub(lambda m: m[1] if m[1] == b"\\" else bytes([int(m[1], 16)]), name.encode())
    return raw.decode(errors="replace")


def _layers(xml: bytes) -> list[_Layer]:
    layers: dict[str | None, _Layer] = {}
    with suppress(ElementTree.ParseError, LookupError, ValueError):
        net = ElementTree.fromstring(xml)
        for layer in net.iterfind("layers/layer"):
            tensors = {_mlir_tensor(port) for port in layer.iter("port")}
            layers[layer.get("id")] = _Layer(layer.get("name", ""), layer.get("type", ""), tensors, [])
        for edge in net.iterfind("edges/edge"):
            layers[edge.get("to-layer")].producers.append(layers[edge.get("from-layer")].name)
    return list(layers.values())


def _mlir_tensor(port: ElementTree.Element) -> tuple[str, str]:
    precision = port.get("precision", "").lower()
    element = {"f": "f" + precision[2:], "i": "s" + precision, "u": "ui" + precision[1:]}.get(precision[:1])
    return "".join(f"{dim.text}x" for dim in port.iterfind("dim")), element or precision
