"""Steps: calls of small native routines, which are all that a translated kernel consists of.

A step is stored as 64-bit words: its routine's address, then its operands. A routine is a Python
function that writes IR (see `codegen`), specialised for those arguments that are not operands.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import NamedTuple

from blobkit.oracle.shave.ir import Type
from blobkit.oracle.shave.state import Place

WORD_MASK = (1 << 64) - 1


class Kind(str, Enum):
    """How an operand is stored in its step."""

    PLACE = "p"  # an offset in the state
    CONSTANT = "c"
    WIDE = "w"  # a constant of two words
    WIDEST = "x"  # of eight
    LIVE = "l"  # a word that changes, or is an address in this process, so is never compiled in
    SITE = "s"  # a constant that the translator fills in: which instruction this is


CONSTANT_WORDS = {Kind.CONSTANT: 1, Kind.WIDE: 2, Kind.WIDEST: 8}


class Constant(NamedTuple):
    bits: int
    size: int = 8

    @classmethod
    def of_lanes(cls, lanes: Iterable[int], lane_bytes: int = 1) -> Constant:
        mask = (1 << (8 * lane_bytes)) - 1
        raw = b"".join((lane & mask).to_bytes(lane_bytes, "little") for lane in lanes)
        return cls(int.from_bytes(raw, "little"), len(raw))


class Live(NamedTuple):
    word: int = 0


@dataclass(frozen=True, eq=False)
class Routine:
    body: Callable[..., None]
    arguments: tuple[Hashable, ...]  # a Kind for each operand, and the other arguments themselves

    @property
    def name(self) -> str:
        return ".".join([self.body.__name__, *map(_spelling, self.arguments)])


def _spelling(argument: Hashable) -> str:
    if isinstance(argument, Type):
        return f"{argument.kind}{argument.bits}x{argument.lanes}"
    return argument.value if isinstance(argument, Kind) else str(argument)


routine = cache(Routine)


class Result(NamedTuple):
    """A register write that takes time. The step writes a latch, and `landing` later empties it.

    Without a `landing` routine that is a plain copy. With one, `selector` is captured at issue and
    passed to it after the place and the latch.
    """

    place: Place
    latency: int
    size: int
    landing: Routine | None = None
    selector: Place | None = None


class Step(NamedTuple):
    routine: Routine
    words: tuple[int, ...]
    results: tuple[tuple[int, Result], ...]  # each with the index of its word
    touched: int  # a bit for each byte of state that it reads or writes
    site: int | None  # the index of that word


def step(body: Callable[..., None], *arguments: Hashable) -> Step:
    """A call of `body`. Places, results, constants, live words and Kind.SITE are its operands."""
    kinds: list[Hashable] = []
    words: list[int] = []
    results = []
    touched = 0
    site = None
    for argument in arguments:
        if isinstance(argument, Result):
            results.append((len(words), argument))
            argument = argument.place
        if isinstance(argument, Place):
            kinds.append(Kind.PLACE)
            words.append(argument.offset)
            touched |= argument.bytes_mask
        elif isinstance(argument, Constant):
            kind = next(kind for kind, count in CONSTANT_WORDS.items() if argument.size <= 8 * count)
            kinds.append(kind)
            words += (argument.bits >> (64 * index) & WORD_MASK for index in range(CONSTANT_WORDS[kind]))
        elif isinstance(argument, Live):
            kinds.append(Kind.LIVE)
            words.append(argument.word)
        else:
            kinds.append(argument)
            if argument is Kind.SITE:
                site = len(words)
                words.append(0)
    return Step(routine(body, tuple(kinds)), tuple(words), tuple(results), touched, site)
