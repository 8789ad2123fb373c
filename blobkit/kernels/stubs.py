"""A C file to start from, for the nodes that a selector matches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from blobkit._base.errors import InputError, UnsupportedError, warn
from blobkit._base.text import printable
from blobkit.graph import Graph, TensorSpec
from blobkit.graph.naming import usual_type
from blobkit.graph.selection import Selection, select
from blobkit.graph.unhandled import size_needed
from blobkit.kernels import signatures
from blobkit.kernels.usage import C_TYPES
from blobkit.patches.scopes import row_shapes

# Operators whose result at one place needs only their inputs at that place, in ONNX's and OpenVINO's names.
_POINTWISE = """abs acos acosh add and asin asinh atan atanh bitshift
    bitwiseand bitwisenot bitwiseor bitwisexor
    cast ceil ceiling celu clamp clip convert cos cosh div divide elu equal erf exp floor gelu greater
    hardsigmoid hardswish hsigmoid hswish isinf isnan leakyrelu less log max maximum mean min minimum mish mod
    mul multiply neg negative not or pow power prelu reciprocal relu round select selu shrink sigmoid sign sin
    sinh softplus softsign sqrt sub subtract sum swish tan tanh thresholdedrelu where xor"""
_ALONG_AN_AXIS = "gatherelements hardmax layernormalization logsoftmax lpnormalization rmsnorm softmax topk"
_SCOPES = ("element", "row", "tensor")
_MEANINGS = {
    "element": "Each call gets a chunk of the elements. To see more, ask for scope=row or tensor.",
    "row": "Each call gets some whole rows of the last axis.",
    "tensor": "One call gets the whole tensors, in row-major order.",
}


class _Operand(NamedTuple):
    variable: str
    spec: TensorSpec
    remark: str

    @property
    def is_output(self) -> bool:
        return self.variable.startswith("out")

    def declaration(self, source: str) -> str:
        return f"{'' if self.is_output else 'const '}{C_TYPES[self.spec.dtype]} *{self.variable} = {source};"


def write_stub(
    graph: Graph,
    selector: str,
    *,
    scope: str | None = None,
    dtype: str | None = None,
    constants: bool | None = None,
) -> str:
    """C that compiles for these nodes as it stands, and writes zeros. The keywords are `replace_nodes`'s."""
    first, *others = select(graph, selector)
    if needed := size_needed(first):
        raise InputError(
            f"the model does not fix the size of what {first.name!r} gives",
            f"Write `--stub {selector},{needed}`.",
        )
    operands = _operands(first, dtype, constants)
    types = [one.spec.dtype for one in operands]
    for other in others:
        if [one.spec.dtype for one in _operands(other, dtype, constants)] != types:
            warn([f"the stub is for {first.name!r}; {other.name!r} has other operands, and needs its own"])
            break
    for one in (one for one in operands if one.spec.dtype not in C_TYPES):
        raise UnsupportedError(f"C has no type for the {one.spec} of {first.name!r}", "Give a dtype.")
    scope = scope or _scope_for(first, operands)
    if scope not in _SCOPES:
        raise InputError(f"there is no stub for the scope {scope!r}", f"Choose one of {', '.join(_SCOPES)}.")
    more = f" and {len(others)} more" if others else ""
    about = [f"A kernel for {first.name!r} ({first.op}){more}.", _MEANINGS[scope], "", "Operands:"]
    about += [f"  {at}  {one.spec}  {one.remark}" for at, one in enumerate(operands)]
    about += _left_out(first, constants)
    about += ["", f"Use it with: --custom {selector}=FILE.c{f',dtype={dtype}' if dtype else ''}"]
    lines = [*_comment(about), "#include <blobkit/kernel.h>", "#include <math.h>", "#include <stdint.h>", ""]
    if scope == "tensor":
        lines += ["#ifndef BLOBKIT_SCOPE_TENSOR", '#error "This kernel needs scope=tensor."', "#endif", ""]
    body = _row_body(operands) if scope == "row" else _flat_body(operands, scope)
    lines += ["BLOBKIT_KERNEL(args) {", *(f"    {line}" for line in (*_scalars(first), *body)), "}", ""]
    return "\n".join(lines)


def _operands(match: Selection, dtype: str | None, constants: bool | None) -> list[_Operand]:
    inputs = signatures.usual_operands(match)
    if constants is not None:
        inputs = signatures.choose_operands(match, constants, None)

    def operand(variable: str, spec: TensorSpec, remark: str) -> _Operand:
        converted = TensorSpec.unchecked(spec.shape, signatures.kernel_dtype(spec.dtype, dtype))
        return _Operand(variable, converted, remark.strip())

    found = []
    for at, tensor in enumerate(inputs):
        role = "input" if tensor in match.inputs else "constant"
        found.append(operand(f"in{at}", tensor.spec, f"{role} {signatures.label(tensor)}"))
    for at, (output, spec) in enumerate(zip(match.outputs, match.output_specs, strict=True)):
        found.append(operand(f"out{at}", spec, f"output {output.name or '' if output else '(unused)'}"))
    return found


def _scope_for(match: Selection, operands: Sequence[_Operand]) -> str:
    """The narrowest that is sure to do. The user's own operator counts as element-wise if it may be."""
    inputs = [one.spec for one in operands if not one.is_output]
    outputs = [one.spec for one in operands if one.is_output]
    ops = [usual_type(op) for op in match.op.split("+")]
    is_pointwise = set(ops) <= set(_POINTWISE.split())
    is_same_shape = len({one.spec.shape for one in operands}) == 1
    if signatures.is_element_wise(inputs, outputs) and (
        is_pointwise or (not match.is_standard and is_same_shape)
    ):
        return "element"
    axis = match.attributes.get("axis", -1)
    if len(ops) > 1 or ops[0] not in _ALONG_AN_AXIS.split() or axis not in (-1, len(inputs[0].shape) - 1):
        return "tensor"
    try:
        row_shapes([spec.shape for spec in inputs], [spec.shape for spec in outputs])
    except UnsupportedError:
        return "tensor"
    return "row"


def _left_out(match: Selection, constants: bool | None) -> list[str]:
    passed = match.operands if constants else () if constants is False else signatures.usual_operands(match)
    lines = []
    for tensor in (one for one in match.constants if one not in passed):
        value = tensor.producer.value
        is_shown = value is not None and not tensor.producer.inputs and value.size <= 16
        lines.append(f"  {tensor.spec} {signatures.label(tensor)}" + (f" = {value}" if is_shown else ""))
    texts = [f"  {key} = {value[:80]!r}" for key, value in match.attributes.items() if isinstance(value, str)]
    return [
        *(["Constants that are not passed:", *lines] if lines else []),
        *(["Attributes that are not numbers:", *texts] if texts else []),
    ]


def _comment(lines: Sequence[str]) -> list[str]:
    """Names come from the model, and must not end the comment."""
    safe = [printable(line).replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?") for line in lines]
    return [f"/* {safe[0]}", *(f" * {line}".rstrip() for line in safe[1:]), " */"]


def _scalars(match: Selection) -> list[str]:
    """As comments, since only the scalars that a kernel names are passed."""
    return [
        f"/* {type(value).__name__} {name} = bk_scalar(args, {name});  is {value:.7g} here */"
        for name, value in signatures.offered_scalars(match).items()
    ]


def _flat_body(operands: Sequence[_Operand], scope: str) -> list[str]:
    lines = [one.declaration(f"bk_data(args, {at})") for at, one in enumerate(operands)]
    last = len(operands) - 1
    for at, one in enumerate(operands):
        if scope == "element" and one.spec.element_count != operands[last].spec.element_count:
            lines.append(f"/* It broadcasts: read {one.variable}[bk_offset(args, {at}, {last}, i)]. */")
        if one.is_output:
            lines.append(f"for (unsigned i = 0, n = bk_count(args, {at}); i < n; i++) {one.variable}[i] = 0;")
    return lines


def _row_body(operands: Sequence[_Operand]) -> list[str]:
    inner = [one.declaration(f"bk_row(args, {at}, row)") for at, one in enumerate(operands)]
    inner += [
        f"for (unsigned i = 0, n = bk_row_length(args, {at}); i < n; i++) {one.variable}[i] = 0;"
        for at, one in enumerate(operands)
        if one.is_output
    ]
    return ["for (unsigned row = 0; row < bk_rows(args); row++) {", *(f"    {line}" for line in inner), "}"]
