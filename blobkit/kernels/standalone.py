"""A kernel outside any graph: the parameter block to build it for, and running it on the host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from blobkit._base.clang import CSource
from blobkit._base.errors import InputError, blaming, warn
from blobkit._base.files import StrPath
from blobkit.formats.dtypes import dtype_name
from blobkit.formats.kernels.extension import Extension, IndexMap
from blobkit.graph.hints import make_hint
from blobkit.graph.ops import to_scope, to_scratch
from blobkit.graph.specs import NUMPY_TYPES, TensorSpec
from blobkit.kernels.reading import Definitions
from blobkit.kernels.source import kernel_of
from blobkit.kernels.usage import type_warnings, usage_of
from blobkit.patches.scopes import chunk_shape, operand_shapes
from blobkit.patches.toolchains import Target, source_for

Scalars = Mapping[str, int | float]


def extension_for(
    source: CSource,
    scope: str | int | None = None,
    scalars: Scalars | None = None,
    operands: int | None = None,
) -> Extension | None:
    """What is not given is read off the source. None if the kernel needs nothing but its tensors."""
    usage = usage_of(source)
    named_scope, row_axes = to_scope(scope or usage.scope or "element")
    assumed = [name for name in usage.scalars if name not in (scalars or {})]
    kinds = _kinds({**dict.fromkeys(usage.scalars, 0.0), **(scalars or {})})
    if named_scope == "element" and not (kinds or usage.indexed or usage.scratch):
        return None
    count = usage.operands if operands is None else operands
    if count is None or count < 2:
        raise InputError(
            "a kernel with rows, scalars or an index is built for a number of operands, which is not clear",
            "Give `--operands N`, or `operands=N` in Python: its inputs and outputs together.",
            file=source.name,
        )
    if assumed:
        warn([f"taking {', '.join(assumed)} as float; `--scalar {assumed[0]}=1` makes an int"])
    return Extension(count, named_scope, usage.indexed, kinds, row_axes=row_axes, scratch=usage.scratch)


def _kinds(scalars: Scalars) -> tuple[tuple[str, str], ...]:
    return tuple((name, "int" if isinstance(value, int) else "float") for name, value in scalars.items())


def run_on_host(
    kernel: object,
    inputs: Sequence[ArrayLike],
    outputs: Any = None,
    *,
    scope: str | int | None = None,
    scalars: Scalars | None = None,
    scratch: int = 0,
    definitions: Definitions = (),
    include_dirs: Sequence[StrPath] = (),
) -> list[NDArray[Any]]:
    """Run a C kernel's host build once, on whole arrays, as a custom node with these settings would see them.

    `outputs` lists TensorSpecs, (shape, dtype) pairs or text such as "f32[4,64]". What it leaves out is
    like the first input.
    """
    from blobkit.oracle.host import build_host_kernel

    source = kernel_of(kernel).with_settings(definitions, None, include_dirs).code
    if not isinstance(source, CSource):
        raise InputError("only C has a host build, and this kernel is compiled already", "Give its source.")
    if isinstance(inputs, np.ndarray) or not inputs:
        raise InputError("the inputs are not a list of arrays", "Write [x] for one input.")
    arrays = [np.asarray(one) for one in inputs]
    like = TensorSpec(arrays[0].shape, arrays[0].dtype)  # type: ignore[arg-type]
    specs = [
        TensorSpec(like.shape if one.dims is None else one.dims, one.dtype or like.dtype)  # type: ignore[arg-type]
        for one in make_hint(outputs or [like], None).outputs
    ]
    usage = usage_of(source)
    named_scope, row_axes = to_scope(scope or usage.scope or "element")
    with blaming(source.name):
        whole = operand_shapes(named_scope, row_axes, [a.shape for a in arrays], [s.shape for s in specs])
        shapes = [chunk_shape(named_scope, shape) for shape in whole]
        extension = Extension(
            operands=len(shapes),
            scope=named_scope,
            indexed=True,
            scalars=_kinds(scalars or {}),
            row_axes=row_axes,
            outer_axes=len(shapes[-1]) - row_axes if named_scope == "row" else 1,
            scratch=to_scratch(scratch) > 0,
        )
        dtypes = [*(dtype_name(array.dtype) for array in arrays), *(spec.dtype for spec in specs)]
        warn(type_warnings(source, dtypes, "this call"))
        staged = [array.reshape(shape) for array, shape in zip(arrays, shapes, strict=False)]
        empty = [
            np.empty(shape, NUMPY_TYPES[spec.dtype])
            for spec, shape in zip(specs, shapes[len(arrays) :], strict=True)
        ]
        attributes = extension.attributes(scalars or {}, IndexMap.contiguous(0, specs[0].element_count))
        built = build_host_kernel(source_for(source, Target(extension=extension)))
        results = built.run_arrays(staged, empty, attributes=attributes, scratch=scratch)
    return [result.reshape(spec.shape) for result, spec in zip(results, specs, strict=True)]
