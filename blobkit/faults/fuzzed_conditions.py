"""When a node meets one of the entries that fuzzing found."""

from __future__ import annotations

import math
from collections.abc import Iterator

from blobkit.faults.conditions import has_one_padded_corner, is_bilinear, is_last_quantiser, source_of
from blobkit.faults.entries import Site
from blobkit.formats.tasks.dpu import DpuWork
from blobkit.formats.tasks.schedule import DpuTask
from blobkit.graph import Tensor

_LARGEST_HALF = 65504
_QUANTISING_KERNELS = ("fake_quantize", "quantize", "dequantize")
_NARROW_REDUCTIONS = {"ReduceMax": ("i8",), "ReduceMin": ("i8", "u8")}
_FOLD = 4  # elements in a row, when the compiler folds a line into a plane
_NCHW = 0x4321


def is_never_quantised(site: Site) -> bool:
    """No task of the blob works on integers, clamps from above or quantises."""
    if site.blob is None or is_last_quantiser(site):
        return False
    for work in _first_workloads(site):
        if work.finish.clamp[1] < _LARGEST_HALF or any(one.coding.is_integer for one in work.sources):
            return False
    return not any(map(site.calls_of, _QUANTISING_KERNELS))


def clips_codes(site: Site) -> bool:
    has_codes = any(task.inputs[0].dtype in ("u8", "i8") for task in site.calls_of("activation_clamp"))
    return any(map(_is_quantised, site.node.inputs)) and has_codes


def joins_codes_and_floats(site: Site) -> bool:
    kinds = {_is_quantised(one) for one in site.node.inputs}
    return kinds == {True, False}


def _is_quantised(tensor: Tensor) -> bool:
    return source_of(tensor).op == "FakeQuantize"


def reduces_a_type_that_it_lacks(site: Site) -> bool:
    return site.data.dtype in ("u32", "u64", *_NARROW_REDUCTIONS.get(site.node.op, ()))


def _steps(site: Site) -> list[int]:
    steps = site.node.inputs[3].producer.value if len(site.node.inputs) > 3 else None
    return [] if steps is None else steps.ravel().tolist()


def steps_back_by_several(site: Site) -> bool:
    return any(step < -1 for step in _steps(site))


def reverses_the_rows_of_a_matrix(site: Site) -> bool:
    has_a_list = site.blob is not None and any(
        getattr(task, "indices", None) for task in site.blob.schedule.tasks
    )
    return -1 in _steps(site) and len(site.data.shape) == 2 and has_a_list


def searches_several_batches(site: Site) -> bool:
    """It is right along the batch itself, and along the rows."""
    shapes = ((task.inputs[0].shape, task.outputs[0].shape) for task in site.calls_of("topk"))
    is_cut_so = any(given[0] == kept[0] > 1 and given[-2] == kept[-2] for given, kept in shapes)
    return len(site.data.shape) >= 4 and is_cut_so


def cuts_its_new_axis(site: Site) -> bool:
    depth = site.result.spec.element_count // site.data.spec.element_count
    calls = site.calls_of("onehot")
    return any(math.prod(one.outputs[0].shape) < depth * math.prod(one.inputs[0].shape) for one in calls)


def is_dilated_in_depth(site: Site) -> bool:
    """A kernel that is 1x1 in each plane comes out right."""
    if len(site.data.shape) != 5 or site.node.inputs[1].shape[-2:] == (1, 1):
        return False
    return site.numbers("dilations")[0] > 1 and _kernel_depth(site) > 1


def is_transposed_in_depth(site: Site) -> bool:
    return len(site.data.shape) == 5 and max(_kernel_depth(site), site.numbers("strides")[0]) > 1


def _kernel_depth(site: Site) -> int:
    return site.node.inputs[1].shape[-3]


def pools_in_nhwc(site: Site) -> bool:
    is_dilated = max(site.numbers("dilations"), default=1) > 1
    return is_dilated and any(task.inputs[0].order != _NCHW for task in site.calls_of("max_pool8"))


def _is_an_unpadded_line(site: Site) -> bool:
    lengths = site.data.shape[2:]
    is_padded = any(site.numbers("pads_begin") + site.numbers("pads_end"))
    return len(lengths) <= 2 and max(lengths) == math.prod(lengths) > 1 and not is_padded


def pools_a_folded_line(site: Site) -> bool:
    """The compiler takes a 1-D pool's axis for the height. Along the width, its fold is right."""
    stride = site.numbers("strides")[0]
    is_tiling = site.numbers("kernel") == site.numbers("strides") and stride > 1
    return _is_an_unpadded_line(site) and is_tiling and site.data.shape[2] % (_FOLD * stride) == 0


def has_one_short_window(site: Site) -> bool:
    is_short = math.prod(site.numbers("kernel")) < math.prod(site.data.shape[2:])
    return _is_an_unpadded_line(site) and is_short and math.prod(site.result.shape[2:]) == 1


def stops_short_of_its_padding(site: Site) -> bool:
    if site.node.attrs.get("exclude-pad") != "true" or has_one_padded_corner(site):
        return False
    geometry = (site.numbers(key) for key in ("kernel", "strides", "pads_begin", "pads_end"))
    axes = zip(site.data.shape[2:], *geometry, strict=False)  # automatic padding has no numbers
    return any(end and (length + begin + end - size) % stride for length, size, stride, begin, end in axes)


def resizes_only_the_height(site: Site) -> bool:
    changed = [given != made for given, made in zip(site.data.shape, site.result.shape, strict=True)]
    return is_bilinear(site) and changed[2:] == [True, False] and bool(site.calls_of("interpolate"))


def only_shifts(site: Site) -> bool:
    begins = site.node.inputs[1].producer.value
    return site.data.shape == site.result.shape and begins is not None and bool(begins.any())


def clips_wide_integers_as_halves(site: Site) -> bool:
    is_clip = site.node.op == "Clamp" or any(node.op == "Minimum" for node in site.users())
    converted = {(task.inputs[0].dtype, task.outputs[0].dtype) for task in site.calls_of("convert")}
    return site.result.dtype == "i64" and is_clip and ("f16", "i64") in converted


def follows_a_fused_clip(site: Site) -> bool:
    if site.data.producer.op not in ("Clamp", "Minimum"):
        return False
    finishes = (work.finish for work in _first_workloads(site))
    return any(one.function_table is not None and one.clamp[1] < _LARGEST_HALF for one in finishes)


def _first_workloads(site: Site) -> Iterator[DpuWork]:
    tasks = site.blob.schedule.tasks if site.blob else ()
    return (work for task in tasks if isinstance(task, DpuTask) for work in task.workloads()[:1])


def has_a_batch(site: Site) -> bool:
    return site.data.shape[0] > 1
