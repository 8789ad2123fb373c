"""Putting custom kernels into ONNX and OpenVINO IR models."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, overload

from blobkit._base.errors import blaming
from blobkit._base.files import StrPath
from blobkit._base.jobs import job
from blobkit.graph import Graph, Shape
from blobkit.graph.cutting import cut
from blobkit.graph.models import read_model
from blobkit.graph.unhandled import unhandled_error, unread
from blobkit.intel.diagnostics import CompilerCrashed, GraphRefused
from blobkit.kernels.replacing import Replacements, parse_replacements, replace_nodes
from blobkit.programs.building import compile, prepare
from blobkit.programs.program import Program
from blobkit.programs.program_set import ProgramSet
from blobkit.programs.refusals import refused_nodes

Shapes = Mapping[str, Shape]

_COMPILER_OPTIONS = ("compiler", "chip", "openvino", "build_flags", "timeout_ms")


@overload
def compile_model(
    path: StrPath, custom: Replacements | None = None, *, shapes: Shapes | None = None, **options: Any
) -> Program: ...


@overload
def compile_model(
    path: StrPath, custom: Replacements | None = None, *, shapes: Sequence[Shapes], **options: Any
) -> ProgramSet: ...


@job
def compile_model(
    path: StrPath,
    custom: Replacements | None = None,
    *,
    shapes: Shapes | Sequence[Shapes] | None = None,
    cut_from: Sequence[str] = (),
    cut_to: Sequence[str] = (),
    **options: Any,
) -> Program | ProgramSet:
    """Compile a model file. Other keywords go to `compile`.

    `custom` maps selectors to kernels, or to the keywords of `replace_nodes`. Among those, `outputs` and
    `capacity` say what a node gives where the model does not. `shapes` fixes dynamic inputs by name; a list
    of such mappings gives a ProgramSet. UnhandledNodes lists the nodes that still need a kernel.
    `cut_from` and `cut_to` name the tensors at which the model starts and ends instead.
    """
    if shapes is not None and not isinstance(shapes, Mapping):
        options |= {"cut_from": cut_from, "cut_to": cut_to}
        return ProgramSet(compile_model(path, custom, shapes=one, **options) for one in shapes)
    with blaming(os.fspath(path)):
        replacements = parse_replacements(custom)
        graph = read_model(path, shapes, {one.selector: one.hint for one in replacements})
        if cut_from or cut_to:
            graph = cut(graph, cut_from, cut_to)
        for one in replacements:
            graph = replace_nodes(graph, one.selector, one.kernel, **one.options)
        program = _compile_or_list(graph, options)
        return program if cut_from or cut_to else program._compiled_from(path)


def _compile_or_list(graph: Graph, options: Mapping[str, Any]) -> Program:
    unreadable = unread(graph)
    refusal = None
    if not unreadable:
        try:
            return compile(graph, **options)
        except (GraphRefused, CompilerCrashed) as error:
            refusal = error
    compile_part = partial(prepare, **{key: options[key] for key in _COMPILER_OPTIONS if key in options})
    refused = refused_nodes(graph, compile_part, refusal)
    if refusal and not refused:
        raise refusal
    raise unhandled_error(graph, [*unreadable, *refused])
