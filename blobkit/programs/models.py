"""Putting custom kernels into ONNX and OpenVINO IR models."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, overload

from blobkit._base.errors import blaming
from blobkit._base.files import StrPath
from blobkit._base.jobs import job
from blobkit.graph import Shape
from blobkit.graph.cutting import cut
from blobkit.graph.hints import Hint
from blobkit.graph.models import is_onnx, read_model
from blobkit.kernels.replacing import Replacements, parse_replacements, replace_nodes
from blobkit.programs.first_run import FirstRun
from blobkit.programs.program import Program
from blobkit.programs.program_set import ProgramSet
from blobkit.programs.repairing import ModelBuild, misread_nodes

Shapes = Mapping[str, Shape]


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
    generate: str | Sequence[str] = (),
    generate_missing: bool = False,
    **options: Any,
) -> Program | ProgramSet:
    """Compile a model file. Other keywords go to `compile`.

    `custom` maps selectors to kernels, or to the keywords of `replace_nodes`. Among those, `outputs` and
    `capacity` say what a node gives where the model does not. `shapes` fixes dynamic inputs by name; a list
    of such mappings gives a ProgramSet. UnhandledNodes lists the nodes that still need a kernel.
    `cut_from` and `cut_to` name the tensors at which the model starts and ends instead.

    `generate` selects ONNX nodes whose kernels blobkit writes, and `generate_missing` adds every node that
    Intel's stack refuses or gets wrong. The program's `generated` lists them. With `generate_missing`, a
    first run on the emulator warns if it differs from the model's reference.
    """
    if shapes is not None and not isinstance(shapes, Mapping):
        options |= {"generate": generate, "generate_missing": generate_missing}
        options |= {"cut_from": cut_from, "cut_to": cut_to}
        return ProgramSet(compile_model(path, custom, shapes=one, **options) for one in shapes)
    with blaming(os.fspath(path)):
        replacements = parse_replacements(custom)
        hints = {one.selector: one.hint for one in replacements}
        graph = read_model(path, shapes, hints)
        if generate_missing and (misread := misread_nodes(graph)):
            graph = read_model(path, shapes, dict.fromkeys(misread, Hint(misread=True)) | hints)
        if cut_from or cut_to:
            graph = cut(graph, cut_from, cut_to)
        for one in replacements:
            graph = replace_nodes(graph, one.selector, one.kernel, **one.options)
        build = ModelBuild(options, is_onnx(path))
        graph = build.with_generated(graph, [generate] if isinstance(generate, str) else generate)
        program = build.repaired(graph) if generate_missing else build.as_it_is(graph)
        if generate_missing and is_onnx(path) and not (replacements or cut_from or cut_to):
            program._first_run = FirstRun(path, program.blob._parsed)
        return program if cut_from or cut_to else program._compiled_from(path)
