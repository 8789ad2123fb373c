"""The control registers that Intel's kernels use, and the instructions that read and write them."""

from __future__ import annotations

from typing import NamedTuple

from blobkit.formats.chips import Core
from blobkit.formats.shave.detect import PREEMPTION_CONTROL
from blobkit.oracle.shave import state
from blobkit.oracle.shave.codegen import Function, Operand
from blobkit.oracle.shave.ir import U8, U32, U64
from blobkit.oracle.shave.operations import (
    Operation,
    Refusal,
    bitwise,
    compared,
    copy,
    means,
    truncation_bit,
)
from blobkit.oracle.shave.state import Place, Stop
from blobkit.oracle.shave.steps import Constant, Kind, Step, step

FLAGS_CONTROL = 18  # on NPU3720, it holds the flags of lanes 0 to 7
SHAVES_PER_TILE = 2


class Controls(NamedTuple):
    """A core's numbers for its control registers."""

    configuration: int  # chooses how floats round to integers
    identity: int  # which SHAVE this is
    always_zero: tuple[int, int]  # one would ask for pre-emption, and the other say where to go for it


_FIRST_CONTROLS = Controls(27, 28, (31, 26))
_LATER_CONTROLS = Controls(4, 3, (0, 5))


def controls_of(core: Core) -> Controls:
    return _LATER_CONTROLS if core.is_wide else _FIRST_CONTROLS


def first_configuration(core: Core) -> int:
    """An NPU3720 starts with 9. Intel's kernels for later chips need no more than that they truncate."""
    return truncation_bit(core) | 1


def identity(core: Core, tile: int, shave: int) -> int:
    if not core.is_wide:
        return 0x20 + SHAVES_PER_TILE * tile + shave
    is_act_shave = 2
    return is_act_shave << 10 | tile << 5 | shave << 4


def _control(op: Operation, index: int) -> Place | Constant:
    controls = controls_of(op.core)
    number = op.number(index)
    if number in controls.always_zero:
        return Constant(0)
    places = {controls.configuration: state.CONFIGURATION, controls.identity: state.IDENTITY}
    if op.core.is_wide:
        places[PREEMPTION_CONTROL] = state.PREEMPTION
    if number not in places:
        raise Refusal(f"what control register {number} holds is not modelled")
    return places[number]


def probe_control(f: Function, kind: str, flags: Operand, bits: Operand, control: Operand) -> None:
    if kind == "BITN":  # some bit is clear: every flag, so that ANDACC changes nothing
        flags.set(f.constant(U8, 15).where((bits.get(U32) & ~control.get(U32)).differs(0), 0))
    else:
        flags.set(compared(bits.get(U32) & control.get(U32), 0))


@means(r"CMU\.CMTI\.(BITN|C16)")
def _probe_control(op: Operation) -> list[Step]:
    return [step(probe_control, op.words[1], op.flags(1), op.place(0), _control(op, 1))]


@means(r"CMU\.CPTI")
def _read_control(op: Operation) -> list[Step]:
    return [step(copy, 4, op.result(), _control(op, 1))]


@means(r"CMU\.CPTI\.16")
def _read_control_half(op: Operation) -> list[Step]:
    return [step(bitwise, "AND", 4, op.result(), _control(op, 2), Constant(0xFFFF))]


def unpack_flags(f: Function, flags: Operand, source: Operand) -> None:
    flags.set((source.get(U32).splat(8) >> f.constants(U32, range(0, 32, 4)) & 15).to(U8))


def keep_control(f: Function, site: Operand, source: Operand, control: Operand) -> None:
    value = source.get(U32)
    with f.when(value.differs(control.get(U32)), rarely=True):
        f.stop(Stop.CONFIGURATION, site.get(U64), value)


def configure(f: Function, site: Operand, source: Operand, control: Operand) -> None:
    """Intel's quantising kernels clear one bit, to round to the nearest. No other change is known."""
    value = source.get(U32)
    with f.when((value | truncation_bit(f.core)).differs(first_configuration(f.core)), rarely=True):
        f.stop(Stop.CONFIGURATION, site.get(U64), value)
    control.set(value)


@means(r"CMU\.CPIT")
def _write_control(op: Operation) -> list[Step]:
    if op.number(0) == FLAGS_CONTROL and not op.core.is_wide:
        return [step(unpack_flags, op.flags(8), op.place(1))]
    control = _control(op, 0)
    if control is state.PREEMPTION:
        return [step(copy, 4, control, op.place(1))]
    return [
        step(configure if control is state.CONFIGURATION else keep_control, Kind.SITE, op.place(1), control)
    ]
