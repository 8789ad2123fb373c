"""Which of a match's tensors and attributes its kernel gets."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from numbers import Real

from blobkit._base.errors import UnsupportedError
from blobkit.graph import Tensor, TensorSpec
from blobkit.graph.matches import Selection
from blobkit.graph.specs import DType, to_dtype
from blobkit.patches.scopes import element_shapes

_LONGEST_SETTING = 16  # the pads of a tensor of rank 8
_LONGEST_LIST = 32  # of an attribute whose elements become scalars
_INT32 = range(-(1 << 31), 1 << 31)


def is_setting(tensor: Tensor) -> bool:
    """Whether a constant looks like axes, sizes or a count, which the operands' shapes already tell."""
    is_short = len(tensor.shape) <= 1 and tensor.spec.element_count <= _LONGEST_SETTING
    return (tensor.dtype in ("i32", "i64") and is_short) or not tensor.spec.element_count


def weights_of(match: Selection) -> list[Tensor]:
    return [one for one in match.constants if one.spec.element_count > 1 and not is_setting(one)]


def usual_operands(match: Selection) -> list[Tensor]:
    """What a new kernel should take: the data and the weights, and a single node's other constants."""
    if match.is_chain:
        return [*match.inputs, *weights_of(match)]
    dtypes = {tensor.dtype for tensor in match.inputs}
    settings = [one for one in match.constants if is_setting(one) and one.dtype not in dtypes]
    kept = [one for one in match.operands if one not in settings or not match.is_standard]
    return [tensor for tensor in kept if tensor.spec.element_count]


def choose_operands(match: Selection, constants: bool | None, count: int | None) -> list[Tensor]:
    """`count` is the number of operands that the kernel's source addresses, outputs included, if known."""
    if constants is not None:
        return list(match.operands if constants else match.inputs)
    choices: list[Sequence[Tensor]] = [usual_operands(match), match.operands, match.inputs]
    if match.kind == "chain":
        choices.insert(0, match.inputs)
    elif len(match.nodes) == 1:  # as OpenVINO spells it, where LeakyRelu's alpha is an operand
        dtypes = {tensor.dtype for tensor in match.inputs}
        choices.append([tensor for tensor in match.nodes[0].inputs if tensor.dtype in dtypes])
    fitting = (one for one in choices if len(one) + len(match.outputs) == count)
    return list(next(fitting, choices[0]))


def kernel_dtype(own: DType, wanted: str | None) -> DType:
    """A floating-point `wanted` leaves integers as they are, since it would round them."""
    if wanted is None:
        return own
    is_float = own.startswith(("f", "bf"))
    return to_dtype(wanted) if is_float or not to_dtype(wanted).startswith("f") else own


def is_element_wise(inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]) -> bool:
    try:
        element_shapes([spec.shape for spec in inputs], [spec.shape for spec in outputs])
    except UnsupportedError:
        return False
    return True


def offered_scalars(match: Selection) -> dict[str, int | float]:
    """The numeric attributes, under names that C takes. A list gives NAME_count, NAME_0, NAME_1 and so on."""
    return dict(_numbers(match))


def _numbers(match: Selection) -> Iterator[tuple[str, int | float]]:
    for key, value in match.attributes.items():
        name = re.sub(r"^(?=\d)|\W", "_", key, flags=re.ASCII)
        if isinstance(value, Real):
            yield name, _narrowed(value)
        elif isinstance(value, tuple) and len(value) <= _LONGEST_LIST:
            yield f"{name}_count", len(value)
            yield from (
                (f"{name}_{at}", _narrowed(one)) for at, one in enumerate(value) if isinstance(one, Real)
            )


def _narrowed(value: Real) -> int | float:
    """ONNX writes "no limit" as the largest 64-bit integer, which becomes the largest int."""
    if not isinstance(value, int):
        return float(value)
    if abs(value) >= (1 << 63) - 1:
        return _INT32[-1] if value > 0 else _INT32[0]
    return int(value)


def label(tensor: Tensor) -> str:
    """What the model calls an operand."""
    if tensor.producer.op == "Convert" and not tensor.names and not tensor.producer.name:
        return label(tensor.producer.inputs[0])
    return tensor.name or ""
