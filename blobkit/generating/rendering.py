"""An ONNX model as a kernel's C. emx-onnx-cgen writes the arithmetic, and this the entry point around it."""

from __future__ import annotations

import copy
import math
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from blobkit.generating.definitions import DEFINED
from blobkit.generating.lowering import lowered
from blobkit.generating.piece import CannotGenerate, Piece
from blobkit.generating.spreading import Spread
from blobkit.kernels.usage import C_TYPES

_LARGEST_ON_STACK = 64  # bytes of a temporary
_ALIGNMENT = 16  # that of bk_scratch
_ALLOCATION = re.compile(
    r"^ *(?P<type>\w[\w ]*?) (?P<declarator>\(?\*(?P<name>\w+)\)?(?P<dims>(?:\[\d+\])*))"
    r" = malloc\(sizeof\(\*(?P=name)\) \* (?P<count>\d+)\);\s*if \((?P=name) == NULL\) \{\s*return;\s*\}",
    re.MULTILINE,
)
_RELEASE = re.compile(r"^ *free\(\w+\);\n", re.MULTILINE)
_SETTINGS = re.compile(r"\A/\*.*?\*/\s*", re.DOTALL)
_LOADER = re.compile(r"^_Bool node_load\(.*?^\}\s*", re.DOTALL | re.MULTILINE)
_ENTRY = re.compile(r"^void node\(", re.MULTILINE)
_BYTES = {"_Bool": 1, "bool": 1, "float": 4, "double": 8}

_turn = threading.Lock()


@dataclass(frozen=True)
class Rendered:
    source: str
    scope: str | int
    scratch: int


def renderings(piece: Piece, spread: Spread, failures: list[str]) -> Iterator[Rendered]:
    """From the nodes as they stand, then from ONNX's definitions of them in simpler operators."""
    seen = []
    rewrites: tuple[Callable[[Any], Any], ...] = (_spelled_out_in_fp32, _spelled_out)
    if not any(step.op in DEFINED for step in piece.steps):
        rewrites = (_in_fp32, copy.deepcopy, *rewrites)
    for rewrite in rewrites:
        try:
            model = rewrite(spread.model)
            if model in seen:
                continue
            seen.append(model)
            arithmetic, scratch = _with_scratch(_generated(model))
        except CannotGenerate as error:
            failures.append(error.cause)
            continue
        except Exception as error:  # noqa: BLE001 (the generator and ONNX raise every kind)
            words = str(error).strip().partition("\n")[0].partition(" (while lowering")[0]
            failures.append(f"the generator says: {words}")
            continue
        yield Rendered(arithmetic + _entry(piece, spread.scope, scratch), spread.scope, scratch)


def _generated(model: Any) -> str:
    with _turn:
        text = _compiler().compile(copy.deepcopy(model))
    return _LOADER.sub("", _SETTINGS.sub("", text))


@cache
def _compiler() -> Any:
    """Each new one would spend over a second on loading its templates."""
    generator = import_module("emx_onnx_cgen.compiler")
    options = generator.CompilerOptions(
        model_name="node", large_temp_threshold_bytes=_LARGEST_ON_STACK, large_weight_threshold=0
    )
    return generator.Compiler(options)


def _in_fp32(original: Any) -> Any:
    """On FP16, the generator would sum in FP16 and call the library's doubles."""
    model = copy.deepcopy(original)
    graph = model.graph
    halves = [port.name for port in (*graph.input, *graph.output) if _is_half(port)]
    for node in graph.node:
        node.input[:] = [f"{name}_wide" if name in halves else name for name in node.input]
        node.output[:] = [f"{name}_wide" if name in halves else name for name in node.output]
    for port in filter(_is_half, graph.input):
        graph.node.insert(
            0, helper.make_node("Cast", [port.name], [f"{port.name}_wide"], to=TensorProto.FLOAT)
        )
    for port in filter(_is_half, graph.output):
        graph.node.append(
            helper.make_node("Cast", [f"{port.name}_wide"], [port.name], to=TensorProto.FLOAT16)
        )
    for one in graph.initializer:
        if one.data_type == TensorProto.FLOAT16:
            one.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(one).astype(np.float32), one.name))
    return model


def _is_half(port: Any) -> bool:
    return bool(port.type.tensor_type.elem_type == TensorProto.FLOAT16)


def _spelled_out(model: Any) -> Any:
    import_module("emx_onnx_cgen.lowering").load_lowering_registry()
    return lowered(model, import_module("emx_onnx_cgen.lowering.registry").get_lowering_registry())


def _spelled_out_in_fp32(model: Any) -> Any:
    return _spelled_out(_in_fp32(model))


def _with_scratch(text: str) -> tuple[str, int]:
    """A SHAVE has no heap, so each temporary gets a fixed place in scratch memory."""
    entry = _ENTRY.search(text)
    if entry is None:
        raise CannotGenerate("no entry point is in its C")
    size = 0

    def place(found: re.Match[str]) -> str:
        nonlocal size
        offset = size
        bits = re.search(r"\d+", found["type"])
        width = int(bits[0]) // 8 if bits else _BYTES[found["type"]]
        count = int(found["count"]) * math.prod(map(int, re.findall(r"\d+", found["dims"])))
        size += math.ceil(width * count / _ALIGNMENT) * _ALIGNMENT
        return f"    {found['type']} {found['declarator']} = (void *)(scratch + {offset});"

    body = _RELEASE.sub("", _ALLOCATION.sub(place, text[entry.end() :]))
    return f"{text[: entry.start()]}static inline void node({'char *scratch, ' if size else ''}{body}", size


def _entry(piece: Piece, scope: str | int, scratch: int) -> str:
    outputs = range(len(piece.operands), len(piece.operands) + len(piece.match.outputs))
    specs = [*(one.spec for one in piece.operands), *piece.match.output_specs]
    used = [*piece.fed, *outputs]
    lines = []
    if scope == "element":
        lines = [f"{C_TYPES[specs[at].dtype]} *p{at} = bk_data(args, {at});" for at in used]
        lines.append(f"for (unsigned i = 0, n = bk_count(args, {outputs[0]}); i < n; i++)")
        arguments = [f"(void *)(p{at} + i)" for at in used]
    elif scope == "tensor":
        arguments = [f"bk_data(args, {at})" for at in used]
    else:
        lines.append("for (unsigned row = 0, rows = bk_rows(args); row < rows; row++)")
        arguments = [f"bk_row(args, {at}, row)" for at in used]
    if scratch:
        arguments.insert(0, "bk_scratch(args)")
    lines.append(f"{'    ' if lines else ''}node({', '.join(arguments)});")
    body = "".join(f"    {line}\n" for line in lines)
    return f"\n#include <blobkit/kernel.h>\n\nBLOBKIT_KERNEL(args) {{\n{body}}}\n"
