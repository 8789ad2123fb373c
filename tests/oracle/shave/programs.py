"""Seeded random programs: dense packets, predicates and branches, with results in flight throughout."""

import random
import re

from blobkit._base.errors import KernelFault
from blobkit.formats.shave.assembler import assemble
from blobkit.formats.shave.forms import Reg, Unit
from blobkit.formats.shave.hazards import check_hazards
from blobkit.formats.shave.isa import instruction_set
from blobkit.oracle.errors import NotModelled
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage
from tests.oracle.shave.support import row_text

_LEFT_OUT = r"BRU|PEU|CMU\.(TP4R|SHRIV|CPIT|CPTI|CMTI)|SAU\.ORX|LSU.\.(SWZ|.*SAT)"
_PREDICATES = (
    "PC1C {}",
    "PC1I {}",
    "PCCX {} 21",
    "PCIX {} 42",
    "PVV8 {}",
    "PVV32 {}",
    "PVL016 {}",
    "PVEN8C 0x5{}",
)
_NUMBERS = {"VSZM": (0o4567, 0o1054, 0o7710), "CMASK": (0, 1, 2), "CPZV": (0, 1), "LUT": (0,), "LUTW": (0,)}
# i9 points into the stack, and i10 is a safe index, stride and divisor.
_SETUP = "LSU0.LDIL i8 4096 || LSU1.LDIL i10 8\nIAU.SUB i9 i19 i8 || CMU.CMZ.I8 i0\nCMU.CMVV.I8 v0 v1"
_CLEARS = [f"CMU.CPZV v{first} 3" for first in range(8, 32, 4)]  # LUT reads every register
_ACCUMULATORS = [f"{unit}AU.MACPZ.I32 {file}0 {file}1 {n}" for unit, file in ("Vv", "Si") for n in (0, 1)]


def runnable_forms(without=r"$"):
    pattern = f"{_LEFT_OUT}|{without}"
    return [
        form
        for form in instruction_set("3720").forms
        if not re.match(pattern, f"{form.unit.name}.{form.name}")
    ]


def _slot(rng, form):
    verb, operands = form.name.split(".")[0], []
    for field in form.fields:
        if field.kind in "iv":
            elements = min(1 << field.element_width, 2 if field.kind == "i" else 16)
            operands.append(
                Reg(field.kind, rng.randrange(7), rng.randrange(elements) if field.element_width else None)
            )
        elif ".F" in form.name and verb in ("ADD", "SUB", "MUL"):
            operands.append(rng.choice((0, 1, 3, 18)))
        else:
            operands.append(
                rng.choice(_NUMBERS.get(verb) or range(min(1 << field.width, 200) >> (field.kind == "s")))
            )
    if re.match("LD(?!I[LH])|ST", verb):
        operands[1:] = [Reg("i", 9), *(Reg("i", 10) if isinstance(x, Reg) else x for x in operands[2:])]
    if verb in ("DIV", "MOD") and ".F" not in form.name:
        operands[2] = Reg("i", 10)
    return " ".join([f"{form.unit.name}.{form.name}", *map(str, operands)])


def _packet(rng, forms, label):
    chosen = {form.unit: form for form in rng.sample(forms, rng.choice((1, 2, 3, 5)))}
    slots = [_slot(rng, form) for form in chosen.values()]
    roll = rng.random()
    if roll < 0.06:
        slots.append(f"BRU.BRA at{label} || PEU.PCCX {rng.randrange(1, 7)} {rng.randrange(64)}")
    elif roll < 0.3 and not (Unit.CMU in chosen and re.match("CPX|LUTW", chosen[Unit.CMU].name)):
        slots.append("PEU." + rng.choice(_PREDICATES).format(rng.randrange(1, 7)))
    return " || ".join(slots)


def random_kernel(seed, forms, raw, length=100):
    """A kernel for these `Registers` rows, with NOPs in place of hazards and of what the core refuses."""
    rng = random.Random(seed)
    packets = [
        f"NOP {rng.randrange(1, 5)}"
        if rng.random() < 0.1
        else _packet(rng, forms, min(n + rng.randrange(7, 16), length))
        for n in range(length)
    ]
    while True:
        lines = [f"at{n}: {packet}" for n, packet in enumerate([*packets, "NOP 16"])]
        text = row_text("\n".join([_SETUP, *_CLEARS, *_ACCUMULATORS, *lines]), len(raw))
        kernel = assemble(text)
        offsets = [hazard.offset for hazard in check_hazards(kernel)] or _refused(kernel, raw)
        if not offsets:
            return kernel
        first_line = text[: text.index("at0:")].count("\n") + 1
        for offset in offsets:
            packets[kernel.notes.line_at(offset).line - first_line] = "NOP 1"


def _refused(kernel, raw):
    try:
        run(kernel, raw)
    except (NotModelled, KernelFault) as fault:
        refusal = re.match(r"\w+: (two results|how a lane|this loads bytes).* at offset (\w+)", fault.cause)
        assert refusal, fault.cause
        return [int(refusal[2], 16)]
    return []


def staged_rows(raw):
    return stage([raw], [raw], junk=0x3C)


def run(kernel, raw, keep_subnormals=False):
    """The cycles that a kernel takes on these rows, and its output."""
    staged = staged_rows(raw)
    core = ShaveCore(staged.memory, keep_subnormals=keep_subnormals)
    return core.run(kernel, staged.call).cycles, staged.outputs[0].tobytes()
