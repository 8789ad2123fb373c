"""Rewrites what SHAVE lacks into simpler operations, or into calls to the runtime."""

from __future__ import annotations

import math
from collections.abc import Callable, Container
from functools import reduce

from blobkit.patches.cc.front.program import Program, in_runtime, plain_name, runtime_symbol
from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import (
    F32,
    F64,
    I1,
    I32,
    I64,
    Block,
    Const,
    Function,
    Inst,
    Symbol,
    Type,
    Value,
    Writer,
    assumes_no_nans,
    sign_bit,
    unsupported,
)
from blobkit.patches.cc.passes.folding import reduce_lanes
from blobkit.patches.cc.passes.integer_intrinsics import INTEGER_EXPANSIONS
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.target.operations import APPROXIMATIONS

_LIBM = (
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "sqrt", "fma", "frem"),
    *("exp", "exp2", "exp10", "ldexp", "log", "log2", "log10", "pow", "powi", "floor", "ceil", "ftrunc"),
    *("rint", "nearbyint", "roundeven", "round", "lrint", "llrint", "lround", "llround"),
)
_LIBM_NAMES = {"roundeven": "rint", "ftrunc": "trunc", "frem": "fmod", "powi": "pow"}
_DOUBLE_ARITHMETIC = {"fadd": "__adddf3", "fsub": "__subdf3", "fmul": "__muldf3", "fdiv": "__divdf3"}
_LONG_DIVISIONS = {"udiv": "__udivdi3", "sdiv": "__divdi3", "urem": "__umoddi3", "srem": "__moddi3"}
_INVERSE_PREDICATES = {"ueq": "one", "une": "oeq", "ugt": "ole", "uge": "olt", "ult": "oge", "ule": "ogt"}
_MIN_MAX = {"minnum": "min", "maxnum": "max", "minimumnum": "min", "maximumnum": "max"}
_INTRINSIC_PREFIX = "__blobkit_half_"  # the functions that <blobkit/shave.h> declares
_LONGEST_INLINE_COPY = 128
_LINEAR_CASES = 3
_ROUNDINGS = ("floor", "ceil", "ftrunc", "rint", "nearbyint", "roundeven")


def expand(function: Function, target: Target, program: Program, keep: Container[str] = ()) -> None:
    expander = _Expander(target, program, in_runtime(function.name))
    for block in list(function.blocks):
        if block.insts[-1].op == "switch":
            _expand_switch(function, block)
        _expand_trap(function, block)
    for block in function.blocks:
        pending = block.insts[::-1]
        block.insts = []
        while pending:
            inst = pending.pop()
            writer = Writer([], inst.where)
            if inst.op != "phi":
                inst.args = [ssa.resolve(arg, expander.replacements) for arg in inst.args]
            result = inst if inst.op in keep and inst.type != F64 else expander.rewrite(writer, inst)
            if result is inst:
                block.insts.append(inst)
            elif result is not None:
                expander.replacements[inst] = result
            pending += reversed(writer.insts)
    function.substitute(expander.replacements)


def _expand_trap(function: Function, block: Block) -> None:
    """A kernel cannot report a fault, so a trap spins."""
    trap = next((inst for inst in block.insts if inst.op in ("trap", "debugtrap", "ubsantrap")), None)
    if trap:
        for successor in block.successors:
            successor.drop_predecessor(block)
        block.insts = block.insts[: block.insts.index(trap)]
        spin = Block(hints=frozenset({"short"}))
        function.blocks.append(spin)
        for source in (block, spin):
            Writer(source.insts, trap.where).jump(spin)


def _expand_switch(function: Function, block: Block) -> None:
    """A binary search. Jump tables would need a data section."""
    switch = block.insts.pop()
    (value,) = switch.args
    default, *targets = switch.blocks
    sources: list[Block] = []

    def search(into: Block, cases: list[tuple[Const, Block]]) -> None:
        writer = Writer(into.insts, switch.where)
        sources.append(into)
        if not cases:
            writer.jump(default)
            return
        middle = len(cases) // 2
        rest = Block()
        function.blocks.append(rest)
        if len(cases) <= _LINEAR_CASES:
            writer.jump(cases[0][1], rest, condition=writer.compare("eq", value, cases[0][0]))
            search(rest, cases[1:])
        else:
            lower = Block()
            function.blocks.append(lower)
            writer.jump(lower, rest, condition=writer.compare("ult", value, cases[middle][0]))
            search(lower, cases[:middle])
            search(rest, cases[middle:])

    search(block, sorted(zip(switch.detail, targets, strict=True), key=lambda case: case[0].bits))
    for target in dict.fromkeys(switch.blocks):
        arrivals = [source for source in sources if target in source.successors]
        for phi in target.phis:
            index = phi.blocks.index(block)
            phi.blocks[index : index + 1] = arrivals
            phi.args[index : index + 1] = [phi.args[index]] * len(arrivals)


def _helper(w: Writer, name: str, type_: Type, *args: Value) -> Value:
    """Arithmetic always uses our own helpers: kernels for MoviTools define dummies with these names."""
    return w.emit("call", type_, Symbol(runtime_symbol(name)), *args)


def _as_bits(w: Writer, value: Value) -> Value:
    return w.cast("bitcast", value, value.type.as_integer)


def _pair(w: Writer, type_: Type, first: Value, second: Value) -> Value:
    partial = w.emit("insertvalue", type_, Const(type_, 0, undefined=True), first, detail=(0,))
    return w.emit("insertvalue", type_, partial, second, detail=(1,))


class _Expander:
    def __init__(self, target: Target, program: Program, in_runtime: bool) -> None:
        self._target = target
        self.replacements: dict[Inst, Value] = {}
        self._symbol = runtime_symbol if in_runtime else program.symbol

    def rewrite(self, w: Writer, inst: Inst) -> Value | None:
        """The instruction itself if it may stay, and else what replaces its result."""
        if rule := _RULES.get(inst.op):
            return rule(w, inst)
        if inst.op in _ROUNDINGS and inst.type.scalar == ssa.F16:
            return _round_half(w, inst)
        if inst.op in ("memcpy", "memmove", "memset"):
            self._memory(w, inst)
            return None
        if inst.op.startswith("vector.reduce."):
            return _reduction(w, inst)
        call = self._call_for(inst)
        if call is None:
            return inst
        if inst.args[0].type.kind != "vector":
            return call(w, inst)
        if inst.type.kind != "vector":
            raise unsupported(inst)
        lanes = (
            [w.lane(x, k) if x.type.kind == "vector" else x for x in inst.args]
            for k in range(inst.type.length)
        )
        return w.gather([w.emit(inst.op, inst.type.scalar, *lane, detail=inst.detail) for lane in lanes])

    def _call_for(self, inst: Inst) -> Callable[[Writer, Inst], Value] | None:
        if inst.op in _LIBM:
            return self._libm
        if inst.op in ("frexp", "modf", "sincos"):
            return self._two_results
        types = (inst.type.scalar, inst.args[0].type.scalar) if inst.args else ()
        if inst.op in _DOUBLE_ARITHMETIC or inst.op in ("fcmp", "fpext", "fptrunc"):
            return _double if F64 in types else None
        if inst.op in _LONG_DIVISIONS or inst.op in ("fptosi", "fptoui", "sitofp", "uitofp"):
            return _long if max(type_.bits for type_ in types) > 32 else None
        return None

    def _math_call(self, w: Writer, name: str, type_: Type, *args: Value) -> Value:
        """FP16 is computed in FP32."""
        args = tuple(w.cast("fpext", arg, F32) if arg.type == ssa.F16 else arg for arg in args)
        suffix = "f" if args[0].type == F32 else ""
        callee = Symbol(self._symbol(name + suffix))
        return w.cast("fptrunc", w.emit("call", F32 if type_ == ssa.F16 else type_, callee, *args), type_)

    def _libm(self, w: Writer, inst: Inst) -> Value:
        name = _LIBM_NAMES.get(inst.op, inst.op)
        args = inst.args
        if inst.op == "powi":
            args = [args[0], w.emit("sitofp", inst.type, args[1])]
        elif inst.op == "exp10":
            name = "pow"
            args = [ssa.constant(inst.type, 10), args[0]]
        return self._math_call(w, name, inst.type, *args)

    def _two_results(self, w: Writer, inst: Inst) -> Value:
        x = inst.args[0]
        if inst.op == "sincos":
            return _pair(w, inst.type, w.op("sin", x), w.op("cos", x))
        if inst.op == "modf":
            whole = w.op("ftrunc", x)
            fraction = w.select(w.compare("oeq", x, whole), ssa.constant(x.type, 0), w.op("fsub", x, whole))
            return _pair(w, inst.type, w.op("copysign", fraction, x), whole)
        cell = w.emit("alloca", I32, Const(I32, 4), detail=4, flags=("fixed",))
        return _pair(w, inst.type, self._math_call(w, "frexp", x.type, x, cell), w.emit("load", I32, cell))

    def _memory(self, w: Writer, inst: Inst) -> None:
        to, source, size, volatile = inst.args
        fills = inst.op == "memset"
        if not isinstance(size, Const) or size.bits > _LONGEST_INLINE_COPY or volatile != Const(I1, 0):
            second = w.resize(source, 32)
            w.emit("call", I32, Symbol(self._symbol(inst.op)), to, second, w.resize(size, 32))
            return
        step = self._target.vector_bytes
        chunks = [(at, ssa.vector(ssa.I8, min(size.bits - at, step))) for at in range(0, size.bits, step)]
        values = [
            w.gather([source] * type_.length) if fills else w.emit("load", type_, w.offset(source, at))
            for at, type_ in chunks
        ]
        for (at, _), value in zip(chunks, values, strict=True):
            w.emit("store", ssa.VOID, value, w.offset(to, at))


def _double(w: Writer, inst: Inst) -> Value:
    x = inst.args[0]
    y = inst.args[-1]
    if inst.op == "fpext":
        return _helper(w, "__extendsfdf2", F64, w.cast("fpext", x, F32))
    if inst.op == "fptrunc":
        return _helper(w, "__truncdfsf2" if inst.type == F32 else "__truncdfhf2", inst.type, x)
    if inst.op != "fcmp":
        return _helper(w, _DOUBLE_ARITHMETIC[inst.op], F64, x, y)
    predicate = inst.detail
    if predicate in _INVERSE_PREDICATES:
        return w.op("xor", w.compare(_INVERSE_PREDICATES[predicate], x, y), 1)
    if predicate == "one":
        return w.op("or", w.compare("olt", x, y), w.compare("ogt", x, y))
    if predicate in ("ord", "uno"):
        return w.compare("eq" if predicate == "ord" else "ne", _helper(w, "__unorddf2", I32, x, y), 0)
    relation = predicate[1:]
    return w.compare(
        "eq" if relation == "eq" else "s" + relation, _helper(w, f"__{relation}df2", I32, x, y), 0
    )


def _long(w: Writer, inst: Inst) -> Value:
    """Division and conversion where an integer has over 32 bits or a float is a double."""
    name = inst.op
    x = inst.args[0]
    result = inst.type
    if max(x.type.bits, result.bits) > 64:
        raise unsupported(inst)
    is_signed = name in ("sdiv", "srem", "sitofp", "fptosi")
    extension = "sext" if is_signed else "zext"
    if name in _LONG_DIVISIONS:
        operands = (w.resize(arg, 64, extension) for arg in inst.args)
        return w.resize(_helper(w, _LONG_DIVISIONS[name], I64, *operands), result.bits)
    whole, real = (x.type, result) if result.kind == "float" else (result, x.type)
    whole, whole_code = (I64, "di") if whole.bits > 32 else (I32, "si")
    real, real_code = (F64, "df") if real == F64 else (F32, "sf")
    if result.kind == "float":
        helper = f"__float{'' if is_signed else 'un'}{whole_code}{real_code}"
        return w.cast("fptrunc", _helper(w, helper, real, w.resize(x, whole.bits, extension)), result)
    helper = f"__fix{'' if is_signed else 'uns'}{real_code}{whole_code}"
    return w.resize(_helper(w, helper, whole, w.cast("fpext", x, real)), result.bits)


def _reduction(w: Writer, inst: Inst) -> Value:
    name = inst.op.removeprefix("vector.reduce.")
    *start, source = inst.args
    name = {"fmin": "minnum", "fmax": "maxnum", "fminimum": "minimum", "fmaximum": "maximum"}.get(name, name)
    in_any_order = not start or not inst.flags.isdisjoint(("fast", "reassoc"))
    if in_any_order and source.type.length.bit_count() == 1 and source.type.scalar.bits in (8, 16, 32):
        folded = reduce_lanes(w, name, source, inst.flags)
        return w.emit(name, inst.type, *start, folded, flags=inst.flags) if start else folded
    lanes = [*start, *(w.lane(source, k) for k in range(source.type.length))]
    return reduce(lambda x, y: w.emit(name, inst.type, x, y, flags=inst.flags), lanes)


def _sign(w: Writer, inst: Inst) -> Value:
    bits = inst.type.scalar.bits
    if inst.op != "copysign" and bits < 64:
        return inst
    x = _as_bits(w, inst.args[0])
    sign = sign_bit(bits)
    result = w.op("xor", x, sign) if inst.op == "fneg" else w.op("and", x, sign - 1)
    if inst.op == "copysign":
        result = w.op("or", result, w.op("and", _as_bits(w, inst.args[1]), sign))
    return w.cast("bitcast", result, inst.type)


def _round_half(w: Writer, inst: Inst) -> Value:
    """In FP16 itself, so that a vector does eight lanes. From 1024 up, it has no fractions."""
    x = inst.args[0]
    size = w.op("fabs", x)
    sign = w.op("xor", _as_bits(w, x), _as_bits(w, size))

    def signed(value: Value) -> Value:
        return w.cast("bitcast", w.op("or", _as_bits(w, value), sign), x.type)

    nearest = w.select(w.compare("olt", size, 1024), w.op("fsub", w.op("fadd", size, 1024), 1024), size)
    if inst.op == "ftrunc":
        return signed(w.select(w.compare("ogt", nearest, size), w.op("fsub", nearest, 1), nearest))
    nearest = signed(nearest)
    if inst.op == "floor":
        return w.select(w.compare("ogt", nearest, x), w.op("fsub", nearest, 1), nearest)
    if inst.op == "ceil":
        return signed(w.select(w.compare("olt", nearest, x), w.op("fadd", nearest, 1), nearest))
    return nearest


def _min_max(w: Writer, inst: Inst) -> Value:
    """What MIN and MAX do with a NaN is not known, so they are used only where none can occur."""
    x, y = inst.args if not isinstance(inst.args[0], Const) else inst.args[::-1]
    which = inst.op[:3]
    if assumes_no_nans(inst) and inst.type.scalar != F64 and inst.op in _MIN_MAX:
        return w.op("f" + which, x, y)
    better = w.compare("olt" if which == "min" else "ogt", x, y)
    if inst.op in _MIN_MAX:
        number = ssa.number_of(y)
        is_number = number is not None and not math.isnan(number)
        other = y if is_number else w.select(w.compare("oeq", y, y), y, x)
        return w.select(better, x, other)
    tie = w.cast("bitcast", w.op("or" if which == "min" else "and", _as_bits(w, x), _as_bits(w, y)), x.type)
    other = w.select(w.compare("oeq", x, y), tie, w.select(w.compare("oeq", x, x), y, x))
    return w.select(better, x, other)


def _classify(w: Writer, inst: Inst) -> Value:
    """Each class is a range of bit patterns. The test's bits: two for NaNs, then -inf up to +inf."""
    x = _as_bits(w, inst.args[0])
    test = inst.args[1]
    assert isinstance(test, Const)
    bits = x.type.scalar.bits
    sign = sign_bit(bits)
    infinity = ssa.float_bits(float("inf"), bits)
    normal = infinity & -infinity  # its lowest set bit, which is the least normal number
    positive = [(0, 1), (1, normal), (normal, infinity), (infinity, infinity + 1)]
    nans = [(infinity + 1, infinity + normal // 2), (infinity + normal // 2, sign)]
    classes = [*nans, *((low + sign, high + sign) for low, high in reversed(positive)), *positive]
    result: Value = ssa.constant(inst.type, 0)
    for index, (low, high) in enumerate(classes):
        is_asked_for = test.bits & (1 << index)
        if is_asked_for:
            subject = w.op("and", x, sign - 1) if index < len(nans) else x
            result = w.op("or", w.compare("ult", w.op("sub", subject, low), high - low), result)
    return result


def _saturating_conversion(w: Writer, inst: Inst) -> Value:
    x = inst.args[0]
    bits = inst.type.scalar.bits
    is_signed = inst.op == "fptosi.sat"
    x = w.cast("fpext", x, x.type.like(F32)) if x.type.scalar == ssa.F16 else x
    lowest, limit = (-sign_bit(bits), sign_bit(bits)) if is_signed else (0, 1 << bits)
    result: Value = w.emit(inst.op.removesuffix(".sat"), inst.type, x)
    for predicate, bound, answer in (("olt", lowest, lowest), ("oge", limit, limit - 1), ("uno", 0, 0)):
        result = w.select(w.compare(predicate, x, bound), ssa.constant(inst.type, answer), result)
    return result


def _variable_lane(w: Writer, inst: Inst) -> Value:
    source = inst.args[0]
    index = inst.args[-1]
    if isinstance(index, Const):
        return inst
    lanes = [w.lane(source, k) for k in range(source.type.length)]
    if inst.op == "insertelement":
        return w.gather([w.select(w.compare("eq", index, k), inst.args[1], x) for k, x in enumerate(lanes)])
    return reduce(
        lambda rest, k: w.select(w.compare("eq", index, k), lanes[k], rest), range(1, len(lanes)), lanes[0]
    )


def _select(w: Writer, inst: Inst) -> Value:
    test, chosen, otherwise = inst.args
    if test.type == inst.type and otherwise == Const(inst.type, 0):
        return w.op("and", test, chosen)
    return w.op("or", test, otherwise) if test.type == inst.type and chosen == Const(inst.type, 1) else inst


def _call(w: Writer, inst: Inst) -> Value:
    callee = inst.args[0]
    if isinstance(callee, Symbol) and in_runtime(callee.name):
        name = "half." + plain_name(callee.name).removeprefix(_INTRINSIC_PREFIX)
        if _INTRINSIC_PREFIX in callee.name and name in APPROXIMATIONS:
            return w.op(name, inst.args[1])
    return inst


def _copy_list(w: Writer, inst: Inst) -> None:
    w.emit("store", ssa.VOID, w.emit("load", I32, inst.args[1]), inst.args[0])


_RULES: dict[str, Callable[[Writer, Inst], Value | None]] = {
    **INTEGER_EXPANSIONS,
    **dict.fromkeys(("fneg", "fabs", "copysign"), _sign),
    **dict.fromkeys((*_MIN_MAX, "minimum", "maximum"), _min_max),
    **dict.fromkeys(("fptosi.sat", "fptoui.sat"), _saturating_conversion),
    **dict.fromkeys(("extractelement", "insertelement"), _variable_lane),
    **dict.fromkeys(
        ("expect", "canonicalize", "arithmetic.fence", "threadlocal.address"), lambda w, x: x.args[0]
    ),
    "is.fpclass": _classify,
    "select": _select,
    "call": _call,
    "fmuladd": lambda w, x: w.op("fadd", w.op("fmul", x.args[0], x.args[1]), x.args[2]),
    "ptrmask": lambda w, x: w.op("and", *x.args),
    "is.constant": lambda w, x: Const(I1, 0),
    "objectsize": lambda w, x: ssa.constant(x.type, 0 if x.args[1] == Const(I1, 1) else -1),
    "va_copy": _copy_list,
    "va_end": lambda w, x: None,
}
