"""The pass: finds the FP16 results of a function, and computes each as cheaply as the contract allows."""

from __future__ import annotations

import math
from collections import defaultdict

from blobkit.patches.cc.approximate import shares, translation
from blobkit.patches.cc.approximate.enclosures import LIBRARY_FUNCTIONS, bounds
from blobkit.patches.cc.approximate.formulas import SINGLE, Formula, cast, number
from blobkit.patches.cc.approximate.maxima import differences_from_maxima
from blobkit.patches.cc.approximate.search import Tolerance
from blobkit.patches.cc.approximate.sums import Sum, only_scales_halves, sums_of
from blobkit.patches.cc.approximate.translation import Reader, operation_of
from blobkit.patches.cc.ir.ssa import F16, F32, F64, HALF_LEAST, Block, Function, Inst, Value, Writer
from blobkit.patches.cc.passes.simplification import remove_unused

# The contract, which wiki/fast-math.md states.
STORED = Tolerance(2.0**-8, 2.0**-8)
COMPUTED_WITH = Tolerance(2.0**-9, 1.01 * HALF_LEAST)  # an FP16 value that later arithmetic may magnify
TERM = Tolerance(2.0**-9, 2.0**-120)
# Where one term is 1, the others need not be known far below that. No chunk has over 2**20 of them.
TERM_BESIDE_ONE = Tolerance(0.0055, 2.0**-28)

_LARGEST_FORMULA = 80
_LONGEST_WRITTEN = 400  # the identities walk a shared part once for each use
_MOST_FORMULAS = 200  # bounds the time for one function
_PASSES_ON = ("fneg", "fabs", "select", "phi", "fmin", "fmax", "minnum", "maxnum", "insertelement")


def use_approximations(function: Function) -> None:
    _Rewriter(function).run()
    remove_unused(function, pure_calls=set(filter(operation_of, function.instructions())))


class _Rewriter:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._users: defaultdict[Value, list[Inst]] = defaultdict(list)
        for inst in function.instructions():
            for arg in inst.args:
                self._users[arg].append(inst)
        self._from_maxima = differences_from_maxima(function)
        self._known: dict[Value, tuple[float, float]] = dict.fromkeys(self._from_maxima, (-math.inf, 0.0))
        self._terms: dict[Inst, tuple[Sum, Tolerance]] = {}
        self._left = _MOST_FORMULAS

    def run(self) -> None:
        for total in sums_of(self._function, self._users):
            self._study(total)
        replacements: dict[Inst, Value] = {}
        for block in self._function.blocks:
            replacements |= self._rewrite(block)
        self._function.substitute(replacements)

    def _study(self, total: Sum) -> None:
        term = Reader(set(total.loop.insts), self._known).read(total.step.args[total.position])
        if bounds(term)[0] < 0:
            return
        least = 0.0
        if len(term.inputs) == 1:
            (variable,) = term.inputs
            if variable.detail.value in self._from_maxima and variable.detail.value in total.loop.insts:
                least = bounds(term.replacing(variable, number(0)))[0]
        if not any(user in total.loop.insts for user in self._users[total.step] if user is not total.carried):
            self._known[total.step] = (least, math.inf)
        if only_scales_halves(total, self._users):
            self._terms[total.step] = (total, TERM_BESIDE_ONE if least >= 1 else TERM)

    def _parts(self, block: Block) -> tuple[set[Inst], set[Inst]]:
        """The block's FP16 results, and the instructions that serve only them and its sums."""
        results: set[Inst] = set()
        inner: set[Inst] = set()
        inside = set(block.insts)
        for inst in reversed(block.insts):
            users = self._users[inst]
            is_half = inst.type.scalar == F16
            rounds = inst.op == "fptrunc" and is_half
            chooses = is_half and operation_of(inst) == "select" and self._rounds_an_arm(inst)
            is_arm = len(users) == 1 and users[0].op == "select" and users[0] in inside
            if (rounds or chooses) and is_arm and operation_of(users[0]) and users[0] in results | inner:
                inner.add(inst)
            elif rounds or chooses or (is_half and inst.op in LIBRARY_FUNCTIONS):
                results.add(inst)
            elif operation_of(inst):
                served = all(user in results or user in inner or user in self._terms for user in users)
                if inst.type.scalar not in (F32, F64) or (served and inside.issuperset(users)):
                    inner.add(inst)
        return results, inner

    def _rounds_an_arm(self, select: Inst) -> bool:
        arms = [arm for arm in select.args[1:] if isinstance(arm, Inst) and len(self._users[arm]) == 1]
        return any(arm.op == "fptrunc" or (arm.op == "select" and self._rounds_an_arm(arm)) for arm in arms)

    def _is_only_stored(self, result: Inst) -> bool:
        reached = [result]
        for value in reached:
            for user in self._users[value]:
                if user.op in _PASSES_ON and user not in reached:
                    reached.append(user)
                elif user.op not in (*_PASSES_ON, "store"):
                    return False
        return True

    def _rewrite(self, block: Block) -> dict[Inst, Value]:
        results, inner = self._parts(block)
        reader = Reader(inner, self._known)
        replacements = {}
        old = block.insts
        block.insts = []
        for inst in old:
            w = Writer(block.insts, inst.where)
            if inst in results:
                tolerance = STORED if self._is_only_stored(inst) else COMPUTED_WITH
                if value := self._cheaper(w, reader.result(inst), tolerance, inst):
                    replacements[inst] = value
            elif inst in self._terms:
                total, tolerance = self._terms[inst]
                if value := self._cheaper(w, reader.read(inst.args[total.position]), tolerance, inst):
                    inst.args[total.position] = value
            block.insts.append(inst)
        return replacements

    def _cheaper(self, w: Writer, formula: Formula, tolerance: Tolerance, like: Inst) -> Value | None:
        if (
            len(formula.nodes) > _LARGEST_FORMULA
            or formula.written_length > _LONGEST_WRITTEN
            or not self._left
        ):
            return None
        self._left -= 1
        to_half = like.type.scalar == F16
        found = shares.improved(formula, tolerance, to_half)
        if not found:
            return None
        if like.type.members and any(map(translation.needs_call, found.nodes)):
            return None
        return translation.write(w, found if to_half else cast(found, SINGLE), like.type)
