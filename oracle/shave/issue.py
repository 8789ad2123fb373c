"""What one packet does when it issues: its slots' steps, combined as its predicate and swizzles say."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from blobkit.formats.chips import core_of
from blobkit.formats.shave.forms import Form, Reg, Slot, Unit
from blobkit.formats.shave.isa import instruction_set
from blobkit.formats.shave.timing import latency
from blobkit.oracle.shave import access, arithmetic, control, controls, moves, state, wide  # noqa: F401
from blobkit.oracle.shave.operations import (
    Operation,
    Refusal,
    bit_fields,
    bitwise,
    copy,
    lane_mask,
    meaning_of,
    rearrangement,
)
from blobkit.oracle.shave.state import Place, place_of
from blobkit.oracle.shave.steps import Constant, Live, Step, step

Steps = tuple[tuple[Unit, Step], ...]
# Its table has no column for this. No result of Intel's kernels for it has yet depended on these.
_UNPINNED_ON_FIRST_CORE = re.compile(r"SHRIV.*|ORX.*|STC.*SAT")
_MASKED_UNITS = {"V": Unit.VAU, "C": Unit.CMU, "S": Unit.SAU, "L0": Unit.LSU0, "L1": Unit.LSU1}


def _number(slot: Slot, index: int) -> int:
    operand = slot.operands[index]
    assert isinstance(operand, int)
    return operand


def _condition(predicate: Slot, index: int = 0) -> Constant:
    """A mask over a lane's flags. In three bits, "unordered" and "not equal" lose the flag for NaN."""
    assert predicate.form
    mask = _number(predicate, index)
    is_not_equal = mask == state.GREATER | state.LESS and predicate.form.fields[index].width == 3
    return Constant(mask | state.UNORDERED if is_not_equal or not mask else mask)


def fork_for(predicate: Slot) -> Step:
    """The step that ends a block by testing a predicate. Its last two words are links."""
    if predicate.name in ("PC1I", "PCIX"):
        return step(control.fork_on_sign, state.IAU_RESULT, _condition(predicate), Live(), Live())
    if predicate.name == "PCIC":
        tests = (
            state.IAU_RESULT,
            _condition(predicate),
            state.FLAGS.element(0, 1),
            _condition(predicate, 1),
        )
        return step(control.fork_on_both, *tests, Live(), Live())
    lane = _number(predicate, 1) if predicate.name == "PCXC" else 0
    return step(control.fork_on_flags, state.FLAGS.element(lane, 1), _condition(predicate), Live(), Live())


class _LaneMask(NamedTuple):
    unit: Unit
    step: Step
    lane_bytes: int = 0


def _lane_mask(predicate: Slot, chip: str) -> _LaneMask | None:
    size = core_of(chip).vector_bytes
    if match := re.fullmatch(r"PVEN(\d)([CV])", predicate.name):
        parts = int(match[1])
        mask = Constant.of_lanes(map(lane_mask, bit_fields(_number(predicate, 0), parts, 1)), size // parts)
        return _LaneMask(_MASKED_UNITS[match[2]], step(copy, size, state.LANE_MASK, mask))
    if match := re.fullmatch(r"PV([VCS]|L0|L1)(8|16|32)", predicate.name):
        operands = state.LANE_MASK, state.FLAGS, _condition(predicate)
        lane_bytes = int(match[2]) // 8
        return _LaneMask(
            _MASKED_UNITS[match[1]], step(control.mask_lanes, lane_bytes, size, *operands), lane_bytes
        )
    return None


def _is_swizzle(slot: Slot) -> bool:
    return slot.unit in (Unit.LSU0, Unit.LSU1) and slot.name.startswith("SWZ")


@lru_cache(maxsize=1 << 16)
def _slot_steps(
    slot: Slot, chip: str, mask: _LaneMask | None, ands_flags: bool, swizzle: Slot | None
) -> Steps:
    form = slot.form
    assert form
    meaning = meaning_of(form)
    if meaning is None:
        raise Refusal(f"the meaning of {slot.unit.name}.{slot.name} is only a guess")
    swizzled = state.SWIZZLED.element(slot.unit, core_of(chip).vector_bytes) if swizzle else None
    flags = state.NEW_FLAGS if ands_flags else state.FLAGS
    op = Operation(form, slot.operands, latency(form, chip), chip, mask is not None, swizzled, flags)
    op.mask_lane_bytes = mask.lane_bytes if mask and core_of(chip).is_wide else 0
    steps = list(meaning(op))
    if swizzle and swizzled:
        if op.replaced is None:
            raise Refusal(f"how {swizzle.name} applies to {slot.unit.name}.{slot.name} is not known")
        steps.insert(0, rearrangement(swizzled, op.replaced, op.replaced, access.swizzle_of(swizzle)[1]))
    if ands_flags and op.flag_lanes:
        steps.append(_and_flags(op.flag_lanes))
    return tuple((slot.unit, one) for one in steps)


def _merge_constant(slots: dict[Unit, Slot]) -> None:
    """LDIL and LDIH of one register in one packet make one constant, although LDIL clears the high half."""
    halves = {slot.name: slot for unit in (Unit.LSU0, Unit.LSU1) if (slot := slots.get(unit))}
    low, high = halves.get("LDIL"), halves.get("LDIH")
    if low and high and low.operands[0] == high.operands[0]:
        slots[low.unit] = low._replace(operands=(low.operands[0], _number(high, 1) << 16 | _number(low, 1)))
        del slots[high.unit]


@lru_cache(maxsize=1 << 15)
def steps_for(slots: tuple[Slot, ...], chip: str) -> Steps:
    """The steps of the slots that run, each with its unit. Branches are the translator's business."""
    workers: dict[Unit, Slot] = {}
    swizzles: dict[Unit, Slot] = {}
    for slot in slots:
        if slot.form is None:
            raise Refusal(f"{slot} is not an instruction that blobkit can decode")
        if slot.form.is_guess or (_UNPINNED_ON_FIRST_CORE.fullmatch(slot.name) and not core_of(chip).is_wide):
            raise Refusal(f"the meaning of {slot.unit.name}.{slot.name} on NPU{chip} is only a guess")
        if _is_swizzle(slot):
            if swizzles.setdefault(access.swizzle_of(slot)[0], slot) is not slot:
                raise Refusal("two swizzles apply to one unit, and which wins is not known")
        elif slot.unit < Unit.BRU:
            workers[slot.unit] = slot
    mask = _lane_mask(slots[-1], chip) if slots[-1].unit == Unit.PEU else None
    masked_unit = mask.unit if mask else None
    ands_flags = slots[-1].name == "ANDACC"
    if Unit.LSU0 in workers and masked_unit not in (Unit.LSU0, Unit.LSU1):
        _merge_constant(workers)
    steps: Steps = ((Unit.PEU, mask.step),) if mask else ()
    # A load does not see a store of its own packet.
    for slot in sorted(workers.values(), key=lambda slot: slot.name.startswith("ST")):
        own_mask = mask if slot.unit == masked_unit else None
        steps += _slot_steps(slot, chip, own_mask, ands_flags, swizzles.get(slot.unit))
    return steps


def _and_flags(lanes: int) -> Step:
    flags = state.FLAGS.element(0, lanes)
    return step(bitwise, "AND", lanes, flags, flags, state.NEW_FLAGS.element(0, lanes))


def register_operand(slot: Slot, index: int) -> Place:
    operand = slot.operands[index]
    assert isinstance(operand, Reg)
    return place_of(operand)


def _samples(form: Form, chip: str) -> Iterator[Operation]:
    # Control registers are the only operands whose values choose between routines.
    known = controls.controls_of(core_of(chip))
    for number in (0, controls.FLAGS_CONTROL, known.configuration, known.identity, *known.always_zero):
        operands = tuple(number if f.kind in "#s" else f.read(0) for f in form.fields)
        for masked in (False, True):
            yield Operation(form, operands, latency(form, chip), chip, masked)
        if not form.name.startswith(("CPIT", "CPTI", "CMTI")):
            return


def every_step(chip: str) -> Iterator[Step]:
    """A step for each routine that `steps_for` and `fork_for` can use on this chip."""
    yield from map(_and_flags, (1, 2, 4, 8, 16))
    for form in instruction_set(chip).forms:
        if form.unit == Unit.PEU:
            predicate = Slot(form.unit, form.size_class, form.value, form, (0, 0))
            yield mask.step if (mask := _lane_mask(predicate, chip)) else fork_for(predicate)
        elif meaning := meaning_of(form):
            for op in _samples(form, chip):
                with suppress(Refusal):
                    yield from meaning(op)
