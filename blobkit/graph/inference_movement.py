"""Shape rules for the operations that only move data. See inference.py."""

from __future__ import annotations

import math

from blobkit.graph.inference import Call, NotInferable, Specs, broadcast, require
from blobkit.graph.specs import to_dtype


def _with_dim(call: Call, axis: int, size: int) -> Specs:
    return call.output((*call.shape[:axis], size, *call.shape[axis + 1 :]))


def _fill_in(dims: list[int], rest: int) -> list[int]:
    require(dims.count(-1) <= 1 and min(dims, default=0) >= -1, "only one size may be -1, and none below")
    return [rest if dim == -1 else dim for dim in dims]


def concat(call: Call) -> Specs:
    axis = call.axis(call.int_attr("axis"))
    shapes = [tensor.shape for tensor in call.inputs]
    others = {(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}
    require(len(others) == 1, f"the shapes differ outside axis {axis}")
    call.common_dtype()
    return _with_dim(call, axis, sum(shape[axis] for shape in shapes))


def transpose(call: Call) -> Specs:
    rank = len(call.shape)
    order = call.ints(1) or list(reversed(range(rank)))
    require(sorted(order) == list(range(rank)), f"{order} is not an order of {rank} axes")
    return call.output(call.shape[axis] for axis in order)


def reshape(call: Call) -> Specs:
    pattern = call.ints(1)
    count = math.prod(call.shape)
    copied = len(call.shape) if call.flag("special_zero") else 0
    dims = [call.shape[i] if dim == 0 and i < copied else dim for i, dim in enumerate(pattern)]
    dims = _fill_in(dims, count // (abs(math.prod(dims)) or 1))
    require(math.prod(dims) == count, f"{count} elements do not fill {pattern}")
    return call.output(dims)


def squeeze(call: Call) -> Specs:
    axes = call.axes(1) if len(call.inputs) > 1 else []
    require(all(call.shape[axis] == 1 for axis in axes), "only axes of size 1 can be removed")
    removed = axes or [axis for axis, dim in enumerate(call.shape) if dim == 1]
    return call.output(dim for axis, dim in enumerate(call.shape) if axis not in removed)


def unsqueeze(call: Call) -> Specs:
    dims = list(call.shape)
    for axis in sorted(call.axes(1, len(dims) + len(call.ints(1)))):
        dims.insert(axis, 1)
    return call.output(dims)


def split(call: Call) -> Specs:
    axis = call.axis(call.one_int(1))
    parts = call.int_attr("num_splits", 1)
    require(call.shape[axis] % parts == 0, f"{call.shape[axis]} does not divide into {parts} equal parts")
    return list(_with_dim(call, axis, call.shape[axis] // parts)) * parts


def variadic_split(call: Call) -> Specs:
    axis = call.axis(call.one_int(1))
    given = call.ints(2)
    lengths = _fill_in(given, call.shape[axis] - sum(given) - 1)
    require(sum(lengths) == call.shape[axis], f"{given} does not add up to {call.shape[axis]}")
    return [_with_dim(call, axis, length)[0] for length in lengths]


def pad(call: Call) -> Specs:
    call.choice("pad_mode", "constant", "edge", "reflect", "symmetric")
    call.common_dtype(0, 3)
    begin = call.ints(1)
    end = call.ints(2)
    require(len(begin) == len(end) == len(call.shape), "give one pad for each axis at each end")
    require(min(begin + end, default=0) >= 0, "pads cannot be negative: use Slice")
    return call.output(map(sum, zip(begin, call.shape, end, strict=True)))


def slice_(call: Call) -> Specs:
    starts = call.ints(1)
    stops = call.ints(2)
    steps = call.ints(3)
    axes = call.axes(4) if len(call.inputs) > 4 else [call.axis(axis) for axis in range(len(starts))]
    require(len(starts) == len(stops) == len(steps) == len(axes), "give a start, stop and step for each axis")
    dims = list(call.shape)
    for axis, start, stop, step in zip(axes, starts, stops, steps, strict=True):
        start = max(start, -dims[axis])  # going backwards from before the first, OpenVINO takes the first
        dims[axis] = len(range(dims[axis])[start:stop:step])
    return call.output(dims)


def gather(call: Call) -> Specs:
    axis = call.axis(call.one_int(2))
    indices = call.inputs[1].shape
    batch = call.int_attr("batch_dims")
    if batch < 0:
        batch += len(indices)
    require(0 <= batch <= axis and call.shape[:batch] == indices[:batch], "the batch dimensions do not fit")
    return call.output((*call.shape[:axis], *indices[batch:], *call.shape[axis + 1 :]))


def gather_elements(call: Call) -> Specs:
    call.axis(call.int_attr("axis"))
    require(len(call.inputs[1].shape) == len(call.shape), "the indices must have the data's rank")
    return call.output(call.inputs[1].shape)


def gather_nd(call: Call) -> Specs:
    indices = call.inputs[1].shape
    batch = call.int_attr("batch_dims", 0)
    require(indices and batch + indices[-1] <= len(call.shape), "the indices reach past the data's rank")
    return call.output(indices[:-1] + call.shape[batch + indices[-1] :])


def scatter(call: Call) -> Specs:
    return call.output(call.shape, call.common_dtype(0, 2))


def tile(call: Call) -> Specs:
    repeats = call.ints(1)
    rank = max(len(repeats), len(call.shape))
    dims, repeats = ([1] * (rank - len(values)) + list(values) for values in (call.shape, repeats))
    return call.output(dim * count for dim, count in zip(dims, repeats, strict=True))


def broadcast_to(call: Call) -> Specs:
    mode = call.choice("mode", "numpy", "bidirectional", "explicit")
    target = tuple(call.ints(1))
    shape = target if mode == "explicit" else broadcast(call.shape, target)
    require(mode == "bidirectional" or shape == target, f"the data does not broadcast to {target}")
    return call.output(shape)


def depth_to_space(call: Call) -> Specs:
    block, volume = _block(call)
    require(call.shape[1] % volume == 0, f"the channels do not divide by {volume}")
    return call.output((call.shape[0], call.shape[1] // volume, *(dim * block for dim in call.shape[2:])))


def space_to_depth(call: Call) -> Specs:
    block, volume = _block(call)
    require(all(dim % block == 0 for dim in call.shape[2:]), f"the spatial axes do not divide by {block}")
    return call.output((call.shape[0], call.shape[1] * volume, *(dim // block for dim in call.shape[2:])))


def _block(call: Call) -> tuple[int, int]:
    require(len(call.shape) > 2, "the data needs batch, channel and spatial axes")
    block = call.int_attr("block_size", 1)
    return block, block ** (len(call.shape) - 2)


def interpolate(call: Call) -> Specs:
    dims = list(call.shape)
    for name in ("pads_begin", "pads_end"):
        call.attrs[name] = call.attrs[name] or (0,) * len(dims)
    padded = any(call.attrs["pads_begin"]) or any(call.attrs["pads_end"])
    if padded or call.choice("shape_calculation_mode", "sizes", "scales") == "scales":
        raise NotInferable("only unpadded resizing to given sizes is modelled")
    axes = call.axes(2) if len(call.inputs) > 2 else range(len(dims))
    sizes = call.ints(1)
    require(len(axes) == len(sizes), "give one size for each axis")
    for axis, size in zip(axes, sizes, strict=True):
        dims[axis] = size
    return call.output(dims)


def one_hot(call: Call) -> Specs:
    dims = list(call.shape)
    dims.insert(call.axis(call.int_attr("axis"), len(dims) + 1), call.one_int(1))
    return call.output(dims, call.common_dtype(2, 3))


def shape_of(call: Call) -> Specs:
    return call.output([len(call.shape)], to_dtype(call.attrs["output_type"]))
