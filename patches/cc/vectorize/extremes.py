"""Loops that look for a largest or a smallest value, and perhaps for where it is.

Each lane keeps its own best value and the round in which it saw it. FP16 values are compared as they are,
even if the source widens them first.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import F16, I32, Const, Inst, Type, Value, Writer, assumes_no_nans, made_by
from blobkit.patches.cc.passes.folding import fold_lanes
from blobkit.patches.cc.vectorize.loops import INVERSE, MIRRORED, LoopBody

MOST_ROUNDS = 0xFFF0  # a round's number must fit a 16-bit lane
_NEVER = 0xFFFF  # stands for the round in lanes that do not hold the best value
# Each operation's kind of comparison, and which way it looks.
_OPERATIONS = {
    **dict.fromkeys(("fmax", "maxnum"), "og"),
    **dict.fromkeys(("fmin", "minnum"), "ol"),
    "smax": "sg",
    "smin": "sl",
    "umax": "ug",
    "umin": "ul",
}

Users = Mapping[Value, list["Inst | None"]]  # None stands for a use after the loop


@dataclass(eq=False)
class Extreme:
    """`phi` becomes `term` whenever `term` `predicate` `phi`. Then each follower becomes its affine value."""

    phi: Inst
    term: Value
    predicate: str
    update: Inst
    followers: dict[Inst, Value] = field(default_factory=dict)

    @property
    def is_placed(self) -> bool:
        """Whether it matters which of two equal values wins."""
        return bool(self.followers) or self.update.op == "select"

    @property
    def _is_largest(self) -> bool:
        return self.predicate[1] == "g"

    @property
    def _first_wins(self) -> bool:
        return self.predicate[2] == "t"

    @property
    def round_type(self) -> Type:
        return self.term.type.as_integer

    def worst(self, width: int) -> Const:
        """What the lanes start from."""
        type_ = ssa.vector(self.term.type, width)
        if self.update.op in ("minnum", "maxnum") and not assumes_no_nans(self.update):
            return ssa.constant(type_, math.nan)
        if self.predicate[0] == "o":
            return ssa.constant(type_, -math.inf if self._is_largest else math.inf)
        lowest = -ssa.sign_bit(self.term.type.bits) if self.predicate[0] == "s" else 0
        return ssa.constant(type_, lowest if self._is_largest else lowest - 1)

    def _better(self, w: Writer, new: Value, old: Value) -> Value:
        if self.update.op == "select":
            return w.select(w.compare(self.predicate, new, old), new, old)
        return w.emit(self.update.op, new.type, new, old, flags=self.update.flags)

    def advance(self, w: Writer, terms: Value, best: Value, when: Value, now: Value) -> tuple[Value, Value]:
        """The lanes' best values, and their rounds, after the round `now`."""
        if self.term.type != self.phi.type and self.update.op == "select":
            terms = w.op("fmul", terms, 1)  # flushes subnormals, as widening would have
        if self.is_placed:
            when = w.select(w.compare(self.predicate, terms, best), now, when)
        return self._better(w, terms, best), when

    def finish(
        self, w: Writer, body: LoopBody, best: Value, when: Value, skipped: Value
    ) -> dict[Value, Value]:
        """The last values of the phi and its followers. Round 1 starts at 0, and round 2 at `skipped`."""
        first = self.phi.args[0]
        top = fold_lanes(w, best, lambda a, b: self._better(w, a, b))
        if not self.is_placed:
            return {self.update: self._better(w, w.cast("fpext", top, first.type), first)}
        width = best.type.length
        holds_top = w.compare("oeq" if self.predicate[0] == "o" else "eq", best, w.gather([top] * width))
        rounds = w.resize(w.select(holds_top, when, _NEVER if self._first_wins else 0), 32)
        keys = w.op("add", w.op("shl", rounds, width.bit_length() - 1), ssa.lane_numbers(I32, width))
        key = fold_lanes(w, keys, lambda a, b: w.op("smin" if self._first_wins else "smax", a, b))
        round_ = w.op("lshr", key, width.bit_length() - 1)
        lane = w.op("and", key, width - 1)
        later = w.op("add", w.op("sub", key, 2 * width), skipped)
        iteration = w.select(w.compare("eq", round_, 1), lane, later)
        if self.predicate[0] == "o" and self.update.op == "select":
            top = self._lane_of(w, best, lane)  # two zeros are equal, yet differ
        top = w.cast("fpext", top, first.type)
        was_seen = w.compare("ult", w.op("sub", round_, 1), _NEVER - 1)
        wins = w.op("and", was_seen, w.compare(self.predicate, top, first))
        finals: dict[Value, Value] = {self.update: w.select(wins, top, first)}
        for follower, value in self.followers.items():
            finals[follower.args[1]] = w.select(wins, body.at(w, value, iteration), follower.args[0])
        return finals

    def _lane_of(self, w: Writer, values: Value, lane: Value) -> Value:
        width = values.type.length
        wanted = w.gather([w.resize(lane, self.round_type.bits)] * width)
        is_wanted = w.compare("eq", ssa.lane_numbers(self.round_type, width), wanted)
        bits = w.select(is_wanted, w.cast("bitcast", values, values.type.as_integer), 0)
        return w.cast("bitcast", fold_lanes(w, bits, lambda a, b: w.op("or", a, b)), self.term.type)


def find_extreme(body: LoopBody, phi: Inst, users: Users) -> Extreme | None:
    update = made_by(phi.args[1], "select", *_OPERATIONS)
    if not update or phi.type.members or phi.type.bits not in (16, 32) or not _is_private(phi, users):
        return None
    others = [arg for arg in update.args[-2:] if arg is not phi]
    tests = [user for user in users[phi] if user is not update]
    if len(others) != 1 or others[0] not in body.varying or len(tests) > 1:
        return None
    term = others[0]
    wide = made_by(term, "fpext")
    narrow = wide.args[0] if wide and wide.args[0].type == F16 else term
    if not tests:
        return None if update.op == "select" else Extreme(phi, narrow, _OPERATIONS[update.op] + "t", update)
    test = tests[0]
    if not test or test.op not in ("icmp", "fcmp") or set(test.args) != {phi, term}:
        return None
    choices = {user: _choice(user, test, users) for user in users[test]}
    ways = {choice and choice[2] for choice in choices.values()}
    if ways not in ({True}, {False}) or not (predicate := _predicate(test, term, holds=ways == {True})):
        return None
    followers = {choice[0]: choice[1] for choice in choices.values() if choice and choice[0] is not phi}
    if update.op == "select":
        agrees = update in choices
    else:
        is_ordered = update.op not in ("minnum", "maxnum") or assumes_no_nans(update)
        agrees = is_ordered and predicate.startswith(_OPERATIONS[update.op])
    only_follow = all(users[x] == [x.args[1]] and body.is_affine(value) for x, value in followers.items())
    return Extreme(phi, narrow, predicate, update, followers) if agrees and only_follow else None


def _is_private(phi: Inst, users: Users) -> bool:
    """Whether the loop has no other use for the phi's next value."""
    return all(user in (phi, None) for user in users[phi.args[1]])


def _choice(select: Inst | None, test: Inst, users: Users) -> tuple[Inst, Value, bool] | None:
    """The phi that a select keeps or replaces, its new value, and the test's result that picks that."""
    if select and select.op == "select" and select.args[0] is test:
        _, chosen, otherwise = select.args
        for old, new, result in ((otherwise, chosen, True), (chosen, otherwise, False)):
            phi = made_by(old, "phi")
            if phi and phi.args[1:] == [select] and _is_private(phi, users):
                return phi, new, result
    return None


def _predicate(test: Inst, term: Value, holds: bool) -> str | None:
    """How the term compares with the best so far when the test gives `holds`. A NaN must never win."""
    kind, relation = test.detail[:-2], test.detail[-2:]
    if relation not in ("lt", "le", "gt", "ge"):
        return None
    if test.op == "fcmp":
        if (kind == "o") != holds and not assumes_no_nans(test):
            return None
        kind = "o"
    relation = relation if test.args[0] is term else MIRRORED[relation]
    return str(kind + (relation if holds else INVERSE[relation]))
