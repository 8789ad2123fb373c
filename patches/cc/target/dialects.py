"""The forms in which the cores differ. Selection takes its own core's from here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

from blobkit.patches.cc.target.machine import Again


class Idiom(NamedTuple):
    """An operation, and the operands that follow those which its user gives."""

    key: str
    rest: tuple[int | Again, ...]


class Part(NamedTuple):
    """How a load or a store names some bytes of a register: by the end of its name, and by an element."""

    suffix: str
    element: int | None = None


@dataclass(frozen=True, eq=False)
class Dialect:
    word_parts: Mapping[int, Part]  # by size, the lowest bytes of an i register
    vector_parts: Mapping[int, tuple[Part, ...]]  # by size, largest first: a v register's parts in order
    rotate: str  # by a number of bytes, toward the first lane
    word_splat_element: int | None  # how a splat names a whole i register
    clear_vector: Idiom
    move_lanes: Idiom  # into the lanes that the PVV in its packet lets through
    narrowings: Mapping[tuple[int, int], str]  # by old and new bits; right for values that fit the new type
    request_register: int  # the control register whose bit 0 asks a kernel to yield
    handler_register: int  # the one that holds the address to yield to


NARROW = Dialect(
    word_parts=MappingProxyType({1: Part("8"), 2: Part("16"), 4: Part("32")}),
    vector_parts=MappingProxyType({8: (Part("64.L"), Part("64.H"))}),
    rotate="CMU.ALIGNVEC",
    word_splat_element=0,
    clear_vector=Idiom("CMU.CPZV", (0,)),
    move_lanes=Idiom("VAU.CMB", (0b1111,)),  # takes all four words from the source
    narrowings=MappingProxyType({(32, 16): "U32.U16", (32, 8): "U32.U8", (16, 8): "U16.U8"}),
    request_register=31,
    handler_register=26,
)
WIDE = Dialect(
    word_parts=MappingProxyType({1: Part("8", 0), 2: Part("16", 0), 4: Part("32")}),
    vector_parts=MappingProxyType(
        {size: tuple(Part(str(8 * size), element) for element in range(64 // size)) for size in (32, 16, 8)}
    ),
    rotate="CMU.VROT",
    word_splat_element=None,
    clear_vector=Idiom("VAU.XOR", (Again(0), Again(0))),
    move_lanes=Idiom("VAU.OR", (Again(1),)),
    narrowings=MappingProxyType({(32, 16): "I32.I16.WRAP", (32, 8): "I32.I8.WRAP", (16, 8): "I16.I8.WRAP"}),
    request_register=0,
    handler_register=5,
)
