"""The steps that start and end a block, and the predicates that choose between blocks."""

from __future__ import annotations

from blobkit.formats.kernels.kernel import TEXT_BASE
from blobkit.oracle.shave import state
from blobkit.oracle.shave.codegen import STEP, Function, Operand
from blobkit.oracle.shave.ir import I32, I64, U8, U32, U64, Value
from blobkit.oracle.shave.operations import compared
from blobkit.oracle.shave.state import Stop

# The words of the step that starts every block, after its routine's address.
CYCLES_WORD, RUNS_WORD, CONTEXT_WORD, SIBLING_WORD = range(1, 5)


def enter(f: Function, cycles: Operand, runs: Operand, context: Operand, sibling: Operand) -> None:
    """Pay for the block in advance, and count it. `dispatch` reads the last two words."""
    fuel = f.at(state.FUEL)
    left = fuel.get(I64) - cycles.get(I64)
    with f.when(left < 0, rarely=True):
        f.stop(Stop.FUEL, f.address(STEP))
    fuel.set(left)
    runs.set(runs.get(U64) + 1)


def leave(f: Function, exit: Operand) -> None:
    """Where a link points until the block that it leads to has been translated."""
    f.stop(Stop.EXIT, exit.get(U64))


def go(f: Function, link: Operand) -> None:
    f.settle()
    f.jump(link.get(U64))


def _fork(f: Function, condition: Value, yes: Operand, no: Operand) -> None:
    f.settle()
    with f.when(condition):
        f.jump(yes.get(U64))
    f.jump(no.get(U64))


def fork_on_flags(f: Function, flags: Operand, condition: Operand, yes: Operand, no: Operand) -> None:
    _fork(f, (flags.get(U8) & condition.get(U8)).differs(0), yes, no)


def fork_on_sign(f: Function, value: Operand, condition: Operand, yes: Operand, no: Operand) -> None:
    _fork(f, (compared(value.get(I32), 0) & condition.get(U8)).differs(0), yes, no)


def fork_on_both(f: Function, value: Operand, sign: Operand, flags: Operand, *rest: Operand) -> None:
    condition, yes, no = rest
    signed = (compared(value.get(I32), 0) & sign.get(U8)).differs(0)
    _fork(f, signed & (flags.get(U8) & condition.get(U8)).differs(0), yes, no)


def count_down(f: Function, counter: Operand, again: Operand, done: Operand) -> None:
    count = counter.get(U32)
    counter.set(count - 1)
    _fork(f, count > 1, again, done)


def dispatch(f: Function, target: Operand, context: Operand, exit: Operand) -> None:
    """Go to the block for a computed address. The table holds a list of siblings for each offset."""
    address = target.get(U32)
    wanted = context.get(U64)
    number = exit.get(U64)
    table = f.at(state.BLOCK_TABLE).get(U64)
    limit = f.at(state.TEXT_BYTES).get(U64)
    f.settle()
    offset = (address - TEXT_BASE).to(U64)
    with f.when(offset >= limit, rarely=True):
        f.stop(Stop.EXIT, number, address)
    with f.repeat(f.load(U64, f.pointer(table), offset * 8)) as block:
        with f.when(block[0].equals(0), rarely=True):
            f.stop(Stop.EXIT, number, address)
        words = f.pointer(block[0])
        with f.when(f.load(U64, words, 8 * CONTEXT_WORD).equals(wanted)):
            f.jump(block[0])
        block[0] = f.load(U64, words, 8 * SIBLING_WORD)


def mask_lanes(
    f: Function, lane_bytes: int, size: int, mask: Operand, flags: Operand, condition: Operand
) -> None:
    type = U8.times(size)
    each_byte = flags.get(type).shuffled([byte // lane_bytes for byte in range(size)])
    mask.set(f.constant(type, 255).where((each_byte & condition.get(U8).splat(size)).differs(0), 0))
