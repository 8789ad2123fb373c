"""Proposing a new chip's instruction forms from kernels that were also compiled for a known chip.

The same source, through the same compiler, gives nearly the same instructions and registers. Slots that read
alike anchor the two listings; the slots between anchors then pair up, and each known form is fitted to the
payloads that it was paired with. What one round finds anchors the next.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise, product
from typing import NamedTuple

from blobkit.formats.shave.forms import Form, Operand, Reg, Slot, Unit
from blobkit.formats.shave.isa import InstructionSet

Namesakes = Sequence[tuple[Sequence[Slot], Sequence[Slot]]]  # the slots of a kernel: known chip, new chip
Sample = tuple[tuple[Operand, ...], int]  # operands on the known chip, and the payload on the new one

MIN_SUPPORT = 4  # different payloads that must agree with a proposal
_ROUNDS = 4
_LONGEST_GAP = 6
_ENOUGH_SAMPLES = 200
_NARROWEST_OFFSET = 8
_SCALES = (1, 2, 4, 8)
_MIN_ANCHORED_SHARE = 0.1


class Proposal(NamedTuple):
    form: Form
    support: int  # different payloads that decode to the operands of the slot they were paired with


class Pairing(NamedTuple):
    anchored: Counter[Form]  # by the new chip's form
    gaps: list[tuple[Slot, Slot]]


def _kind(unit: Unit) -> Unit:
    """The two LSUs share their forms, and the scheduler picks either."""
    return Unit.LSU0 if unit == Unit.LSU1 else unit


def _token(slot: Slot) -> object:
    # Branch distances and addresses differ between the two builds.
    positional = slot.unit == Unit.BRU
    return _kind(slot.unit), slot.name, () if positional else slot.operands


def pair_slots(namesakes: Namesakes, isa: InstructionSet) -> Pairing:
    """Align each kernel with its namesake, reading the new chip's slots with the forms found so far."""
    pairing = Pairing(Counter(), [])
    for old, raw in namesakes:
        new = [isa.decode_slot(*slot[:3]) for slot in raw]
        tokens = [_token(slot) if slot.form else index for index, slot in enumerate(new)]
        blocks = SequenceMatcher(
            None, [_token(slot) for slot in old], tokens, autojunk=False
        ).get_matching_blocks()
        for block in blocks:
            pairing.anchored.update(slot.form for slot in new[block.b : block.b + block.size] if slot.form)
        for before, after in pairwise(blocks):
            gap = old[before.a + before.size : after.a], new[before.b + before.size : after.b]
            pairing.gaps.extend(_pairs_in_gap(*gap))
    return pairing


def _pairs_in_gap(old: Sequence[Slot], new: Sequence[Slot]) -> Iterator[tuple[Slot, Slot]]:
    for kind in {_kind(slot.unit) for slot in new if not slot.form}:
        olds, news = ([slot for slot in side if _kind(slot.unit) == kind] for side in (old, new))
        if len(olds) == len(news) <= _LONGEST_GAP:
            yield from ((a, b) for a, b in zip(olds, news, strict=True) if a.form and not b.form)


def _bits(position: int, width: int) -> int:
    """A mask of `width` bits, from `position` up."""
    return ((1 << width) - 1) << position


def _field_of(payload: int, position: int, width: int) -> int:
    return (payload & _bits(position, width)) >> position


def _parts(form: Form, operands: Sequence[Operand]) -> list[tuple[int, int]]:
    """The width and the value of each run of bits that the operands need."""
    parts = []
    for field, operand in zip(form.fields, operands, strict=True):
        number = operand.number if isinstance(operand, Reg) else operand
        parts.append((field.width, number // field.scale % (1 << field.width)))
        if isinstance(operand, Reg) and field.element_width:
            parts.append((field.element_width, operand.element or 0))
    return parts


def fit_form(known: Form, samples: Iterable[Sample], size_class: int, bits: int) -> Proposal | None:
    """Place each operand where most payloads hold its value. The bits left over are the opcode."""
    rows = [(_parts(known, operands), payload) for operands, payload in samples]
    widths = [width for width, _ in rows[0][0]]
    positions: dict[int, int] = {}
    used = 0
    for part in sorted(range(len(widths)), key=lambda part: -widths[part]):
        width = widths[part]
        agreeing = {
            at: [
                (parts, payload) for parts, payload in rows if _field_of(payload, at, width) == parts[part][1]
            ]
            for at in range(bits - width + 1)
            if not _bits(at, width) & used
        }
        # A value that never varies would also match opcode bits, so it places nothing.
        variety = {at: len({parts[part][1] for parts, _ in found}) for at, found in agreeing.items()}
        candidates = [at for at in agreeing if variety[at] > 1]
        if not candidates:
            return None
        positions[part] = max(candidates, key=lambda at: len(agreeing[at]))
        rows = agreeing[positions[part]]
        used |= _bits(positions[part], width)
    payloads = {payload for _, payload in rows}
    opcodes = Counter(payload & ~used for payload in payloads)
    value, support = opcodes.most_common(1)[0]
    places = iter(positions[part] for part in range(len(widths)))
    fields = tuple(
        f._replace(position=next(places), element_position=next(places) if f.element_width else 0)
        for f in known.fields
    )
    form = Form(_kind(known.unit), size_class, _bits(0, bits) & ~used, value, known.name, fields)
    return Proposal(form, support) if support >= MIN_SUPPORT else None


def _variants(form: Form) -> Iterator[Form]:
    """The form, and for a load or a store also with its offset narrower, or counted in larger units."""
    yield form
    if form.unit == Unit.LSU0 and form.fields[-1].kind == "s":
        *others, offset = form.fields
        for width, scale in product(range(offset.width, _NARROWEST_OFFSET - 1, -1), _SCALES):
            yield replace(form, fields=(*others, offset._replace(width=width, scale=scale)))


def _best_fit(known: Form, samples: Iterable[Sample], size_class: int, bits: int) -> Proposal | None:
    some = sorted(samples, key=lambda sample: (sample[1], str(sample[0])))
    some = some[:: len(some) // _ENOUGH_SAMPLES + 1]
    fits = (fit_form(variant, some, size_class, bits) for variant in _variants(known))
    return max(filter(None, fits), key=lambda proposal: proposal.support, default=None)


def _overlap(a: Form, b: Form) -> bool:
    fixed_in_both = a.mask & b.mask
    opcodes_agree = (a.value & fixed_in_both) == (b.value & fixed_in_both)
    return (a.unit, a.size_class) == (b.unit, b.size_class) and opcodes_agree


def _on_both_lsus(proposals: Iterable[Proposal]) -> Iterator[Form]:
    for form, _ in proposals:
        yield form
        if form.unit == Unit.LSU0:
            yield replace(form, unit=Unit.LSU1)


def proposed_set(proposals: Iterable[Proposal], like: InstructionSet) -> InstructionSet:
    return InstructionSet(like.chip, _on_both_lsus(proposals), like.widths)


def _unchanged(namesakes: Namesakes, known: InstructionSet, new: InstructionSet) -> list[Proposal]:
    """The known forms that, read with the same bits, keep landing on their own counterparts."""
    same_width = [
        Proposal(form, 0)
        for form in known.forms
        if form.unit != Unit.LSU1
        and known.slot_bits(form.unit, form.size_class) == new.slot_bits(form.unit, form.size_class)
    ]
    trial = proposed_set(same_width, new)
    anchored = pair_slots(namesakes, trial).anchored
    decoded = Counter(trial.decode_slot(*slot[:3]).form for _, raw in namesakes for slot in raw)
    return [
        Proposal(form, anchored[form])
        for form, _ in same_width
        if anchored[form] >= max(MIN_SUPPORT, _MIN_ANCHORED_SHARE * decoded[form])
    ]


def propose_forms(namesakes: Namesakes, known: InstructionSet, new: InstructionSet) -> list[Proposal]:
    """Forms for the chip whose slot widths `new` gives. No two of them match the same payload."""
    accepted = _unchanged(namesakes, known, new)
    for _ in range(_ROUNDS):
        samples: dict[tuple[Form, int], set[Sample]] = defaultdict(set)
        for old, slot in pair_slots(namesakes, proposed_set(accepted, new)).gaps:
            form = known.decode_slot(_kind(old.unit), old.size_class, old.payload).form
            if form:
                samples[form, slot.size_class].add((old.operands, slot.payload))
        fits = (
            _best_fit(form, seen, size, new.slot_bits(form.unit, size))
            for (form, size), seen in samples.items()
        )
        before = len(accepted)
        for proposal in sorted(filter(None, fits), key=lambda proposal: -proposal.support):
            if not any(_overlap(proposal.form, other.form) for other in accepted):
                accepted.append(proposal)
        if len(accepted) == before:
            break
    return accepted
