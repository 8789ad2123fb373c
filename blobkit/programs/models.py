"""Putting custom kernels into ONNX and OpenVINO IR models."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, overload

from blobkit._base.errors import InputError, blaming
from blobkit._base.files import StrPath
from blobkit._base.progress import log
from blobkit.graph import Graph, Shape, Tensor, TensorSpec, op
from blobkit.graph import custom as custom_node
from blobkit.graph.models import read_model
from blobkit.graph.selection import Selection, replace_with_custom, select
from blobkit.graph.specs import to_dtype
from blobkit.kernels.objects import CompiledKernel, KernelSpec
from blobkit.programs.building import compile
from blobkit.programs.program import Program
from blobkit.programs.program_set import ProgramSet

Kernel = KernelSpec | CompiledKernel | bytes | StrPath
Shapes = Mapping[str, Shape]
Replacements = Mapping[str, Kernel | Mapping[str, Any]]


def replace_nodes(
    graph: Graph,
    selector: str,
    kernel: Kernel,
    *,
    dtype: str | None = None,
    constants: bool | None = None,
    **options: Any,
) -> Graph:
    """A graph in which each node or chain that `selector` matches is one custom node.

    The kernel gets the match's inputs. `constants` says whether its constant tensors follow them: by default
    a single node's do, if they have the data's type, and a chain's do not. With `dtype`, the kernel works in
    that type between two conversions. Other keywords, such as `scope` and `scalars`, go to `custom`.
    """
    given = {"kernel" if isinstance(kernel, KernelSpec | CompiledKernel) else "source": kernel}

    def make(match: Selection, inputs: tuple[Tensor, ...]) -> list[Tensor]:
        operands = _operands(match, inputs, constants)
        specs = [TensorSpec(spec.shape, dtype or spec.dtype) for spec in match.output_specs]
        operands = [_converted(tensor, dtype or tensor.dtype) for tensor in operands]
        made = custom_node(*operands, name=match.name, _outputs=specs, **given, **options)  # type: ignore[arg-type]
        outputs = made if isinstance(made, tuple) else [made]
        signature = f"({', '.join(str(t.spec) for t in operands)}) -> {', '.join(map(str, specs))}"
        chain = f" ({len(match.nodes)} nodes)" if len(match.nodes) > 1 else ""
        log.info("Replacing %s%s: %s", match.name, chain, signature)
        return [_converted(t, spec.dtype) for t, spec in zip(outputs, match.output_specs, strict=True)]

    return replace_with_custom(graph, select(graph, selector), make)


def _operands(match: Selection, inputs: tuple[Tensor, ...], constants: bool | None) -> list[Tensor]:
    if len(match.nodes) > 1 or constants is False:
        return [*inputs, *(match.constants if constants else ())]
    varying = dict(zip(match.inputs, inputs, strict=True))
    dtypes = {tensor.dtype for tensor in inputs}
    return [
        varying.get(t, t) for t in match.nodes[0].inputs if t in varying or constants or t.dtype in dtypes
    ]


def _converted(tensor: Tensor, dtype: str) -> Tensor:
    result: Tensor = (
        tensor if tensor.dtype == to_dtype(dtype) else op("Convert", tensor, destination_type=dtype)
    )
    return result


@overload
def compile_model(
    path: StrPath, custom: Replacements | None = None, *, shapes: Shapes | None = None, **options: Any
) -> Program: ...


@overload
def compile_model(
    path: StrPath, custom: Replacements | None = None, *, shapes: Sequence[Shapes], **options: Any
) -> ProgramSet: ...


def compile_model(
    path: StrPath,
    custom: Replacements | None = None,
    *,
    shapes: Shapes | Sequence[Shapes] | None = None,
    **options: Any,
) -> Program | ProgramSet:
    """Compile a model file. Other keywords go to `compile`.

    `custom` maps selectors to kernels, or to the keywords of `replace_nodes`. `shapes` fixes dynamic inputs
    by name; a list of such mappings gives a ProgramSet.
    """
    if shapes is not None and not isinstance(shapes, Mapping):
        return ProgramSet(compile_model(path, custom, shapes=one, **options) for one in shapes)
    graph = read_model(path, shapes)
    with blaming(os.fspath(path)):
        for selector, kernel in (custom or {}).items():
            if isinstance(kernel, Mapping) and "kernel" not in kernel:
                raise InputError(f"the settings for {selector!r} name no kernel", 'Add "kernel": "K.c".')
            graph = replace_nodes(
                graph, selector, **(kernel if isinstance(kernel, Mapping) else {"kernel": kernel})
            )
        return compile(graph, **options)._compiled_from(path)
