"""The smallest part of a node that can be computed by itself, so that its kernel spreads over the SHAVEs.

These are proposals. A trial against the whole node's reference decides.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from blobkit.generating.operators import ALONG_AXES, BY_MATRIX, BY_PLANE, ELEMENT_WISE
from blobkit.generating.piece import Piece, value_info
from blobkit.graph import Shape, TensorSpec
from blobkit.patches.scopes import broadcasts

_IMAGE_AXES = 2  # the batch and the channels


@dataclass(frozen=True)
class Spread:
    scope: str | int  # as `custom` takes it
    model: Any  # computes one element, one row, or the whole


def spreads_of(piece: Piece) -> Iterator[Spread]:
    """The best first."""
    inputs = [one.shape for one in piece.inputs]
    outputs = [spec.shape for spec in piece.match.output_specs]
    has_tables = any(math.prod(one.dims) > 1 for one in piece.model.graph.initializer)
    if piece.is_element_wise and not has_tables and all(shape == outputs[0] for shape in (*inputs, *outputs)):
        yield Spread("element", _reshaped(piece, [(1,)] * len(inputs), [(1,)] * len(outputs)))
    else:
        whole = outputs[0] if piece.is_element_wise else inputs[0]
        outer = _outer_axes(piece, whole)
        row_axes = len(whole) - outer
        has_rows = all(shape[:outer] == whole[:outer] for shape in outputs) and all(
            broadcasts(shape[:-row_axes], whole[:outer]) for shape in inputs
        )
        if row_axes and has_rows and math.prod(whole[:outer]) > 1:
            rows_in = [(1,) * len(shape[:-row_axes]) + shape[-row_axes:] for shape in inputs]
            rows_out = [(1,) * outer + shape[outer:] for shape in outputs]
            yield Spread("row" if row_axes == 1 else row_axes, _reshaped(piece, rows_in, rows_out))
    yield Spread("tensor", piece.model)


def _outer_axes(piece: Piece, shape: Shape) -> int:
    """How many of the first axes no step mixes values along."""
    rank = len(shape)
    outer = max(rank - 1, 0)
    for step in piece.steps:
        if step.op in ALONG_AXES:
            given = step.constants.get(step.inputs[1]) if len(step.inputs) > 1 else None
            axes = step.attributes.get("axis", step.attributes.get("axes"))
            if axes is None and given is not None and given.producer.value is not None:
                axes = tuple(given.producer.value.ravel().tolist())
            listed = axes if isinstance(axes, tuple) else (axes or 0,)
            outer = min(outer, min((int(axis) % max(rank, 1) for axis in listed), default=0))
        elif step.op in BY_PLANE and len(step.outputs) == 1:
            outer = min(outer, _IMAGE_AXES)
        elif step.op in BY_MATRIX:
            outer = min(outer, rank - 2)
        elif step.op not in ELEMENT_WISE:
            return 0
    return outer


def _reshaped(piece: Piece, inputs: list[Shape], outputs: list[Shape]) -> Any:
    model = copy.deepcopy(piece.model)
    specs = [*(one.spec for one in piece.inputs), *piece.match.output_specs]
    ports = (*model.graph.input, *model.graph.output)
    for port, spec, shape in zip(ports, specs, (*inputs, *outputs), strict=True):
        port.CopyFrom(value_info(port.name, TensorSpec(shape, spec.dtype)))
    if all(shape == (1,) for shape in outputs) and piece.is_element_wise:
        for constant in model.graph.initializer:
            del constant.dims[1:]
    return model
