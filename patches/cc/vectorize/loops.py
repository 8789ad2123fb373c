"""What a one-block loop computes: a copy of its body with math inlined, its strides and its trip count."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from blobkit.patches.cc.front.program import plain_name
from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.flow import postorder
from blobkit.patches.cc.ir.linear import Linear, combined, evaluate, linear
from blobkit.patches.cc.ir.ssa import I32, Const, Inst, Symbol, Value, Writer, made_by
from blobkit.patches.cc.passes.inlining import Templates
from blobkit.patches.cc.passes.simplification import DIVISIONS, is_decoy, is_into_operands, is_speculable
from blobkit.patches.cc.vectorize.sites import Site

INVERSE = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_UNCOUNTED = "its number of iterations is not known when it starts"


class Unsuitable(Exception):
    """Why a loop stays as it is."""


def divide(w: Writer, value: Value, by: int) -> Value:
    if isinstance(value, Const):
        return Const(I32, value.bits // by)
    if by == 1:
        return value
    return w.op("lshr", value, by.bit_length() - 1) if by.bit_count() == 1 else w.op("udiv", value, by)


class LoopBody:
    """Each phi has its first value and its next one as arguments. `setup` computes what does not change.

    If it `speculates`, a load from one of two addresses becomes a choice between two loads, flagged so.
    """

    def __init__(self, site: Site, templates: Templates, speculates: bool = False) -> None:
        block = site.block
        entrance = site.entrance
        self.setup = Writer([], block.loop_start)
        self.insts: list[Inst] = []
        self.rare: list[Value] = []
        self.phis = [
            Inst("phi", phi.type, [ssa.incoming(phi, entrance)], where=phi.where) for phi in block.phis
        ]
        self.copy_of: dict[Value, Value] = dict(zip(block.phis, self.phis, strict=True))
        self.varying: set[Value] = set(self.phis)
        self._shared: dict[Hashable, Value] = {}
        *insts, branch = block.insts[len(self.phis) :]
        for inst in insts:
            args = [self.copy_of.get(arg, arg) for arg in inst.args]
            if inst.op == "call":
                self.copy_of[inst] = self._inline(inst, args, templates)
            elif inst.op == "load" and speculates:
                self.copy_of[inst] = self._load(inst, args[0])
            else:
                self.copy_of[inst] = self._add(inst, args, inst)
        for original, phi in zip(block.phis, self.phis, strict=True):
            following = ssa.incoming(original, block)
            phi.args.append(self.copy_of.get(following, following))
        self.steps: dict[Value, Linear] = {}  # of the induction variables
        self.affine: set[Value] = set()
        self._find_affine_values()
        test = made_by(self.copy_of.get(branch.args[0], branch.args[0]), "icmp") if branch.args else None
        self._counter, self._predicate, self._bound = self._exit_test(test, branch.blocks[0] is block)

    def _add(self, model: Inst, args: list[Value], origin: Inst) -> Value:
        if "volatile" in model.flags:
            raise Unsuitable("it uses a volatile object")
        if ssa.has_effect(model) and model.op != "store":
            raise Unsuitable("it changes the stack")
        inst = replace(model, args=args, where=origin.where)
        key = (inst.op, inst.type, inst.detail, *args)
        if is_speculable(inst) or inst.op in (*DIVISIONS, "lookup"):  # one block runs whole, at least once
            if key in self._shared:
                return self._shared[key]
            self._shared[key] = inst
            if self.varying.isdisjoint(args):
                self.setup.insts.append(inst)
                return inst
        self.insts.append(inst)
        self.varying.add(inst)
        return inst

    def _load(self, model: Inst, address: Value) -> Value:
        choice = made_by(ssa.root_of(address), "select")
        if not choice or choice.args[0] not in self.varying or not is_into_operands(choice):
            return self._add(model, [address], model)
        needless = replace(model, flags=model.flags | {"speculative"})
        arms = [arm for arm in choice.args[1:] if not is_decoy(arm)]
        values = [self._load(needless, self._rebased(address, arm)) for arm in arms]
        if len(values) == 1:
            return values[0]
        return self._add(Inst("select", model.type), [choice.args[0], *values], model)

    def _rebased(self, address: Value, root: Value) -> Value:
        if address is ssa.root_of(address):
            return root
        assert isinstance(address, Inst)
        return self._add(address, [self._rebased(address.args[0], root), address.args[1]], address)

    def _inline(self, call: Inst, args: list[Value], templates: Templates) -> Value:
        template = templates.of(call)
        if not template:
            raise Unsuitable(why_not_inlined(call))
        copies: dict[Value, Value] = dict(zip(template.parameters, args[1:], strict=True))
        for inst in template.insts:
            copies[inst] = self._add(inst, [copies.get(arg, arg) for arg in inst.args], call)
        if template.rare:
            self.rare.append(copies[template.rare])
        return copies.get(template.result, template.result)

    def _find_affine_values(self) -> None:
        for phi in self.phis:
            if phi.type != I32:
                continue
            step = combined(linear(phi.args[1]), {phi: 1}, -1)
            if self.varying.isdisjoint(step):
                self.steps[phi] = step
        for phi in self.phis:
            if phi.type == I32 and phi not in self.steps and (step := self._trailing_step(phi)):
                self.steps[phi] = step
        self.affine.update(self.steps)
        for inst in self.insts:
            moving = [arg for arg in inst.args if arg in self.varying]
            adds = inst.op in ("add", "sub") or (inst.op == "or" and "disjoint" in inst.flags)
            scales = len(moving) == 1 and (
                inst.op == "mul" or (inst.op == "shl" and isinstance(inst.args[1], Const))
            )
            inverts = inst.op == "xor" and ssa.number_of(inst.args[1]) == -1
            chooses = inst.op == "select" and inst.type == I32 and inst.args[0] not in self.varying
            if (adds or scales or inverts or chooses) and self.affine.issuperset(moving):
                self.affine.add(inst)

    def _trailing_step(self, phi: Inst) -> Linear:
        """For a phi that takes a counter's previous value, as `i` does when the test is `i + 8 <= n`."""
        step: Linear = {}
        second: Linear = {}
        for term, factor in linear(phi.args[1]).items():
            if isinstance(term, Inst) and term in self.steps:
                step = combined(step, self.steps[term], factor)
                second = combined(second, linear(term.args[0]), factor)
            elif term in self.varying:
                return {}
            else:
                second = combined(second, {term: 1}, factor)
        return step if combined(second, linear(phi.args[0]), -1) == step else {}

    def is_affine(self, value: Value) -> bool:
        """Whether it changes by the same amount in every iteration."""
        return value in self.affine or value not in self.varying

    def at(self, w: Writer, value: Value, iteration: Value | int) -> Value:
        """An affine value in some iteration, counted from 0."""
        count = ssa.constant(I32, iteration) if isinstance(iteration, int) else iteration
        known: dict[Value, Value] = {}
        for node in postorder(value, self._moving_operands):
            if isinstance(node, Inst) and node in self.steps:
                moved = combined({}, self.steps[node], count.bits) if isinstance(count, Const) else {}
                if not isinstance(count, Const):
                    moved = {w.op("mul", count, evaluate(w, self.steps[node])): 1}
                known[node] = w.offset(node.args[0], evaluate(w, moved)) if moved else node.args[0]
            elif isinstance(node, Inst) and node in self.varying:
                args = (known.get(arg, arg) for arg in node.args)
                known[node] = w.emit("add" if node.op == "or" else node.op, I32, *args)
        return known.get(value, value)

    def _moving_operands(self, value: Value) -> list[Value]:
        return (
            value.args
            if isinstance(value, Inst) and value in self.varying and value not in self.steps
            else []
        )

    def stride(self, value: Value) -> Value:
        """A constant where possible, and else a value from `setup`."""
        total: Linear = {}
        for term, factor in linear(value).items():
            if term in self.steps:
                total = combined(total, self.steps[term], factor)
            elif isinstance(term, Inst) and term in self.varying:
                total = combined(total, linear(self._stride_of(term)), factor)
        return evaluate(self.setup, total)

    def _stride_of(self, inst: Inst) -> Value:
        w = self.setup
        if inst.op == "select":
            return w.select(inst.args[0], *map(self.stride, inst.args[1:]))
        if inst.op == "mul":
            moving, fixed = inst.args if inst.args[0] in self.varying else inst.args[::-1]
            stride = self.stride(moving)
            if isinstance(stride, Const):
                return evaluate(w, combined({}, linear(fixed), stride.bits))
        return w.op("sub", self.at(w, inst, 1), self.at(w, inst, 0))

    def _exit_test(self, test: Inst | None, continues_if: bool) -> tuple[Value, str, Value]:
        if not test or test.args[0].type != I32:
            raise Unsuitable(_UNCOUNTED)
        counter, bound = test.args
        sign = test.detail[:-2]
        relation = test.detail[-2:]
        if bound in self.varying:
            counter, bound = bound, counter
            relation = MIRRORED[relation]
        if counter not in self.affine or bound in self.varying:
            raise Unsuitable(_UNCOUNTED)
        return counter, sign + (relation if continues_if else INVERSE[relation]), bound

    def continues_after(self, w: Writer, iteration: Value) -> Value:
        return w.compare(
            self._predicate, evaluate(w, linear(self.at(w, self._counter, iteration))), self._bound
        )

    @property
    def is_counted_exactly(self) -> bool:
        """Whether the counter cannot pass its bound, and so cannot wrap round."""
        return ssa.number_of(self.stride(self._counter)) in (1, -1) and self._predicate[-2:] in (
            "ne",
            "lt",
            "gt",
        )

    def exact_trip_count(self) -> Value:
        if not self.is_counted_exactly:
            raise Unsuitable(_UNCOUNTED)
        return self.trip_count()

    def trip_count(self) -> Value:
        """Iterations that are certain to run: all of them, unless the counter wraps round."""
        w = self.setup
        relation = self._predicate[-2:]
        step = int(ssa.number_of(self.stride(self._counter)) or 0)
        if not step or relation not in (("ne", "lt", "le") if step > 0 else ("ne", "gt", "ge")):
            raise Unsuitable(_UNCOUNTED)
        first = linear(self.at(w, self._counter, 0))
        excludes_bound = relation in ("lt", "gt")
        distance = combined(
            {None: -1 if excludes_bound else 0},
            combined(linear(self._bound), first, -1),
            1 if step > 0 else -1,
        )
        whole = linear(divide(w, evaluate(w, distance), abs(step)))
        count = evaluate(w, combined(whole, {None: 1 if relation == "ne" else 2}, 1))
        if relation == "ne":
            return count
        return w.select(w.compare(self._predicate, evaluate(w, first), self._bound), count, 1)


def why_not_inlined(call: Inst) -> str:
    callee = call.args[0]
    if ssa.F64 in (value.type for value in (call, *call.args)):
        return "it computes in double (write 0.5f for 0.5, and expf for exp)"
    if not isinstance(callee, Symbol):
        return "it calls a function through a pointer"
    name = plain_name(callee.name)
    return "it divides or converts 64-bit integers" if name.startswith("__") else f"it calls {name}"
