"""Building a graph step by step. Each node is computed at once, so that the next can suit its values."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper

from blobkit.probes.models.evaluating import Unfit, evaluate
from blobkit.probes.models.recipes import Recipe, Step
from blobkit.probes.models.specimens import Operation, Specimen, Value
from blobkit.probes.models.values import ANY_VALUES, F16, F32, I8, I32, I64, U8, Type, fill
from blobkit.running.arrays import Array

MOST_ELEMENTS = 1 << 17
LARGEST_FLOAT = 2000.0  # well inside FP16, so that an overflow is never the graph's own doing
INDEXING = ("ArgMax", "ArgMin", "Hardmax", "TopK")  # a near tie may move their result anywhere

_Option = TypeVar("_Option")
_MAY_WRAP = ("Abs", "Add", "CumSum", "Einsum", "MatMul", "Mul", "Neg", "Pow", "PRelu", "Sub", "Sum")
_SQUARING = ("Normalization", "ReduceL2", "LRN", "LpPool")
_LARGEST_SQUARED = 120.0
_ONE_IN = 8  # steps whose result is an output too
_INVALID = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, onnx.defs.SchemaError)


@dataclass(frozen=True)
class Operator:
    """One kind of step. `build` adds its nodes after `Builder.x`, and gives the result."""

    name: str
    build: Callable[[Builder, str], Value]
    types: Sequence[Type]
    ranks: Sequence[int] = range(1, 6)
    values: Sequence[str] = ANY_VALUES  # the styles that suit it, when it comes first
    weight: int = 1  # how often it is drawn


@dataclass(frozen=True)
class Repertoire:
    operators: Mapping[str, Operator]
    opset: int

    def build(self, recipe: Recipe) -> Specimen:
        """Raises Unfit."""
        builder = Builder(self, recipe.x)
        for step in recipe.steps:
            builder.add(step)
        return builder.finish()


class Builder:
    def __init__(self, repertoire: Repertoire, x: Array) -> None:
        self.repertoire = repertoire
        self._first = x
        self.x = Value("x", x.dtype, _widened(x))
        self.named: dict[str, Value] = {}  # what stands for the tensors of a user's model
        self.steps: list[Step] = []
        self.operations: list[Operation] = []
        self._stages: list[Value] = []
        self._tapped: list[Value] = []
        self._step = Step("")
        self._made: dict[str, int] = {}
        self._draw: Callable[[int], int] | None = None
        self._count = 0

    def add(self, step: Step, draw: Callable[[int], int] | None = None) -> None:
        """`draw` makes the choices, as an index below a count. After Unfit, the graph is as it was."""
        operator = self.repertoire.operators[step.operator]
        is_closed = bool(self.operations) and self.operations[-1].node.op_type in INDEXING
        if is_closed or self.x.dtype not in operator.types or self.x.rank not in operator.ranks:
            raise Unfit(f"{operator.name} does not take {self.x}")
        self._step = step
        self._draw = draw
        self._made = {}
        before = len(self.operations), self._count, dict(self.named)
        try:
            result = operator.build(self, operator.name)
        except Unfit:
            length, self._count, self.named = before
            del self.operations[length:]
            raise
        is_tapped = bool(self.steps) and self.pick("its input is an output", range(_ONE_IN)) == _ONE_IN // 2
        if is_tapped:
            self._tapped.append(self.x)
        self.steps.append(replace(step, choices={key: at for key, at in self._made.items() if at}))
        self._stages.append(self.x)
        self.x = result

    def finish(self) -> Specimen:
        read = dict.fromkeys(value for one in self.operations for value in one.operands)
        written = [value for one in self.operations for value in one.results]
        inputs = [value for value in read if not value.is_constant and value not in written]
        outputs = [value for value in written if value not in read or value in self._tapped]
        if not inputs:
            raise Unfit("the graph reads nothing")
        inputs.sort(key=lambda value: value.name != "x")
        recipe = Recipe(self._first, tuple(self.steps))
        return Specimen(recipe, self.repertoire.opset, self.operations, inputs, outputs, self._stages)

    def pick(self, label: str, options: Sequence[_Option]) -> _Option:
        """The simplest option comes first."""
        if not options:
            raise Unfit(f"there is no {label}")
        if label not in self._made:
            stored = self._step.choices.get(label, 0)
            self._made[label] = self._draw(len(options)) if self._draw else stored
        self._made[label] = min(self._made[label], len(options) - 1)
        return options[self._made[label]]

    def flag(self, label: str) -> int:
        return self.pick(label, (0, 1))

    def each(self, label: str, count: int, options: Sequence[_Option]) -> list[_Option]:
        """One for each axis; mostly the same."""
        if self.pick(f"{label} varies", (False, False, True)):
            return [self.pick(f"{label} {at}" if at else label, options) for at in range(count)]
        return [self.pick(label, options)] * count

    def axis(self, label: str = "axis") -> int:
        """The last, then the others in order, and then those counted from the end."""
        rank = self.x.rank
        return self.pick(label, [-1, *range(rank), *range(-rank, -1)])

    def random(self, label: str) -> np.random.Generator:
        return np.random.default_rng([self._step.seed, zlib.crc32(label.encode())])

    def constant(self, values: Any, dtype: Type | None = None) -> Value:
        """Of the current tensor's type, by default."""
        array = np.asarray(values).astype(self.x.dtype if dtype is None else dtype)
        return Value(self._name("c"), array.dtype, _widened(array), is_constant=True)

    def integers(self, values: Any) -> Value:
        return self.constant(values, I64)

    def input(self, array: Array) -> Value:
        _require_tame(array)
        return Value(self._name("x"), array.dtype, _widened(array))

    def given(self, label: str, array: Array) -> Value:
        """A constant, or an input of the model."""
        return self.input(array) if self.flag(f"{label} is an input") else self.constant(array, array.dtype)

    def filled(self, label: str, shape: Sequence[int], style: str = "normal") -> Array:
        return fill(style, self.x.dtype, shape, self.random(label))

    def operand(self, label: str, shape: Sequence[int], style: str = "normal") -> Value:
        """An input, a constant, or a tensor that the graph has already."""
        known = (*self._stages, self.x)
        alike = [one for one in known if (one.shape, one.dtype) == (tuple(shape), self.x.dtype)]
        source = self.pick(f"{label} comes from", ["input", "constant", *alike])
        if isinstance(source, Value):
            return source
        array = self.filled(label, shape, style)
        return self.input(array) if source == "input" else self.constant(array)

    def node(self, op: str, *operands: Value | None, outputs: int = 1, **attributes: Any) -> Value:
        """Its first result. An attribute that is None is left out."""
        given = {key: value for key, value in attributes.items() if value is not None}
        return self.attach(helper.make_node(op, [], [], **given), operands, outputs)[0]

    def attach(self, like: onnx.NodeProto, operands: Sequence[Value | None], outputs: int) -> list[Value]:
        """A node with the type and the attributes of `like`."""
        node = onnx.NodeProto(op_type=like.op_type, attribute=like.attribute)
        node.input.extend(one.name if one else "" for one in operands)
        while node.input and not node.input[-1]:
            node.input.pop()
        node.output.extend(self._name("t") for _ in range(outputs))
        node.name = node.output[0]
        present = [one for one in operands if one]
        declared = _inferred(node, present, self.repertoire.opset)
        _require_defined(node, present, self.repertoire.opset)
        arrays = evaluate(node, self.repertoire.opset, [one.array for one in present])
        is_weight = all(one.is_constant for one in present)
        results = []
        for name, (dtype, shape), array in zip(node.output, declared, arrays, strict=True):
            if shape not in (None, array.shape):
                raise Unfit("ONNX's rules and the reference give different shapes")
            _require_tame(array, is_weight)
            results.append(Value(name, dtype, array.astype(_widened(np.zeros(0, dtype)).dtype)))
        self.operations.append(Operation(node, present, results))
        return results

    def _name(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"


def _widened(array: Array) -> Array:
    wider = {F16.name: F32, "int4": I8, "uint4": U8}
    return array.astype(wider.get(array.dtype.name, array.dtype))


def _inferred(
    node: onnx.NodeProto, operands: Sequence[Value], opset: int
) -> list[tuple[Type, tuple[int, ...] | None]]:
    """The type of each output by ONNX's own rules, with its shape if they fix it."""
    types = {one.name: one.port().type for one in operands}
    settings = (one for one in operands if one.is_constant and one.rank < 2)
    data = {one.name: onnx.numpy_helper.from_array(one.stored) for one in settings}
    imports = [helper.make_opsetid("", opset)]
    try:
        schema = onnx.defs.get_schema(node.op_type, opset)
        found = onnx.shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=imports)
    except _INVALID as error:
        raise Unfit(str(error)) from None
    inferred = []
    for name in node.output:
        tensor = found[name].tensor_type if name in found else types[operands[0].name].tensor_type
        is_fixed = name in found and tensor.HasField("shape")
        is_fixed = is_fixed and all(dim.HasField("dim_value") for dim in tensor.shape.dim)
        shape = tuple(dim.dim_value for dim in tensor.shape.dim) if is_fixed else None
        if shape and not 0 < np.prod(shape, dtype=float) <= 64 * MOST_ELEMENTS:
            raise Unfit(f"it gives the shape {shape}")
        inferred.append((np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type)), shape))
    return inferred


def _require_tame(array: Array, is_weight: bool = False) -> None:
    if not array.size or (array.size > MOST_ELEMENTS and not is_weight):
        raise Unfit(f"a tensor has {array.size} elements")
    if array.dtype.kind == "f" and not (np.abs(array) <= LARGEST_FLOAT).all():
        raise Unfit("a value is too large, or not a number")


def _require_defined(node: onnx.NodeProto, operands: Sequence[Value], opset: int) -> None:
    """ONNX does not say what an overflow gives, nor an integer division by zero."""
    first = operands[0]
    op = node.op_type
    if op == "Cast":
        target = next(one.i for one in node.attribute if one.name == "to")
        _require_within(first.array, np.dtype(helper.tensor_dtype_to_np_dtype(target)))
    if first.is_float and op.endswith(_SQUARING) and np.abs(first.array).max() > _LARGEST_SQUARED:
        raise Unfit("a square would overflow FP16")
    if first.dtype.kind not in "iu":
        return
    if op in ("Div", "Mod") and not ((operands[1].array != 0) & (operands[1].array != -1)).all():
        raise Unfit("an integer is divided by 0 or -1")
    if op in _MAY_WRAP or op.startswith("Reduce"):
        is_data = [at == 0 or not op.startswith(("Reduce", "CumSum")) for at in range(len(operands))]
        pairs = zip(operands, is_data, strict=True)
        exact = [one.array.astype(np.float64) if wide else one.array for one, wide in pairs]
        _require_within(evaluate(node, opset, exact)[0], first.dtype)


def _require_within(array: Array, dtype: Type) -> None:
    """Intel's compiler keeps 32 bits of any integer, which the manual gives as a limit."""
    if dtype.kind in "iu":
        low = max(np.iinfo(dtype).min, np.iinfo(I32).min)
        high = min(np.iinfo(dtype).max, np.iinfo(I32).max)
        if not low <= float(array.min()) <= float(array.max()) <= high:
            raise Unfit(f"a value does not fit in {dtype}")
