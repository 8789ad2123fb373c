"""The instructions and control registers of the later chips against NumPy, step by step and fused."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest

from blobkit.formats.shave.assembler import assemble
from blobkit.formats.shave.forms import Reg, Unit
from blobkit.formats.shave.isa import instruction_set
from blobkit.oracle.errors import NotModelled
from blobkit.oracle.shave import core, jit, program
from blobkit.oracle.staging import stage

CHIP = "4000"
COUNT = 4  # registers of each file that go in and come out
SCALARS = 64 * COUNT


def transfers(verb, base):
    halves = (f"LSU0.{verb}.256 v{n // 2}.{n % 2} {base} {32 * n}\nNOP 1" for n in range(2 * COUNT))
    words = (f"LSU0.{verb}.32 i{n} {base} {SCALARS + 4 * n}" for n in range(COUNT))
    return "\n".join([*halves, *words, "NOP 16"])


def registers(seed=0):
    return np.random.default_rng(seed).integers(0, 256, SCALARS + 4 * COUNT, np.uint8)


def lanes(raw, name, dtype):
    number = int(name[1:])
    start, size = (64 * number, 64) if name[0] == "v" else (SCALARS + 4 * number, 4)
    return raw[start : start + size].view(dtype)


@pytest.fixture
def run(monkeypatch):
    def both_tiers(lines, before, **call):
        body = "\nNOP 16\n".join([*lines, transfers("STO", "i29")])
        start = f"LSU0.LD.32 i28 i18\nLSU0.LDO.32 i29 i18 40\nNOP 16\n{transfers('LDO', 'i28')}"
        kernel = assemble(f"{start}\n{body}\nBRU.JMP i30\nNOP 6", chip=CHIP)
        translated = program.Program(kernel.text, CHIP, jit.this_host())
        monkeypatch.setattr(core, "program_for", lambda *_: translated)
        results = []
        for is_fused in (False, True):
            if is_fused:
                translated.fuse(0)
            staged = stage([before], [before])
            outcome = core.ShaveCore(staged.memory, CHIP).run(kernel, replace(staged.call, **call))
            results.append((staged.outputs[0].tobytes(), outcome.cycles, outcome.flushes))
        assert results[0] == results[1]
        return np.frombuffer(results[0][0], np.uint8)

    return both_tiers


def chosen(raw, count):
    return np.unpackbits(lanes(raw, "i3", "u1"), bitorder="little")[:count].astype(bool)


def compressed(raw):
    kept = lanes(raw, "v1", "u2")[chosen(raw, 32)]
    return np.pad(kept, (0, 32 - len(kept)))


def expanded(raw):
    result, mask = lanes(raw, "v0", "u2").copy(), chosen(raw, 32)
    result[mask] = lanes(raw, "v1", "u2")[: mask.sum()]
    return result


def shifted_down(raw):
    count = int(lanes(raw, "i3", "u1")[0]) % 64
    return np.pad(lanes(raw, "v1", "u1")[count:], (0, count))


def shifted_up(raw):
    count = int(lanes(raw, "i3", "u1")[0]) % 64
    return np.pad(lanes(raw, "v1", "u1")[: 64 - count], (count, 0))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("CMU.COMPRESS.X16 v0 v1 i3", compressed),
        ("CMU.EXPANDM.X16 v0 v1 i3", expanded),
        ("CMU.VSHR v0 v1 i3", shifted_down),
        ("CMU.VSHL v0 v1 i3", shifted_up),
        ("CMU.VROT v0 v1 5", lambda raw: np.roll(lanes(raw, "v1", "u1"), -5)),
        ("CMU.ALIGNVEC v0 v1 v2 37", lambda raw: raw[64 + 37 :][:64]),
        ("CMU.SWZ4.X128 v0 v1 27", lambda raw: lanes(raw, "v1", "u1").reshape(4, 16)[::-1].ravel()),
        ("CMU.CMB4.X128 v0 v1 4", lambda raw: np.r_[raw[:32], raw[96:112], raw[48:64]]),
        (
            "CMU.MINMAX.U32 v0 v3 v1 v2",
            lambda raw: np.minimum(lanes(raw, "v1", "u4"), lanes(raw, "v2", "u4")),
        ),
        (
            "CMU.MINMAX.U32 v3 v0 v1 v2",
            lambda raw: np.maximum(lanes(raw, "v1", "u4"), lanes(raw, "v2", "u4")),
        ),
        (
            "CMU.CLAMP0.I32 v0 v1 v2",
            lambda raw: np.minimum(lanes(raw, "v1", "i4").clip(0), lanes(raw, "v2", "i4")),
        ),
    ],
)
def test_moves_between_lanes(run, line, expected):
    before = registers()
    assert lanes(run([line], before), "v0", "u1").tobytes() == expected(before).tobytes()


def test_a_function_looks_up_every_lane(run):
    before = registers()
    x = lanes(before, "v1", "f2")
    x[:] = np.linspace(-4, 4, 32)
    assert (lanes(run(["VAU.EXP v0 v1"], before), "v0", "f2") == np.exp(x.astype("f8")).astype("f2")).all()


@pytest.mark.parametrize("mode", [0, 1])
def test_the_rounding_mode(run, mode):
    before = registers()
    x = lanes(before, "v1", "f4")
    x[:] = [*(np.arange(-7, 7) / 2 - 1), 2.75, 2**23 + 1]
    lines = [f"LSU0.LDIL i4 {mode << 4 | 1}", "CMU.CPIT 4 i4", "CMU.CV16.F32.I32 v0 v1"]
    assert lanes(run(lines, before), "v0", "i4").tolist() == (np.trunc(x) if mode else np.rint(x)).tolist()


def test_another_rounding_mode_is_refused(run):
    with pytest.raises(NotModelled, match="control register that holds 0x21"):
        run(["LSU0.LDIL i4 0x21", "CMU.CPIT 4 i4"], registers())


def test_a_shave_knows_its_place(run):
    (identity,) = lanes(run(["CMU.CPTI i0 3"], registers(), tile=5, shave=1), "i0", "u4")
    assert (identity >> 5 & 7, identity >> 4 & 1) == (5, 1)


def test_a_clear_takes_one_whole_register(run):
    expected = registers()
    lanes(expected, "v1", "u1")[:] = 0
    assert run(["CMU.CPZV v1 0"], registers()).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("name", "source", "result"),
    [("I16.I32", "i2", "i4"), ("U16.U32", "u2", "u4"), ("I32.I16.WRAP", "i4", "i2")],
)
def test_four_lanes_are_converted(run, name, source, result):
    expected = registers()
    lanes(expected, "v0", result)[:4] = lanes(expected, "v1", source)[:4].astype(result)
    assert run([f"CMU.CV4.{name} v0.0 v1.0"], registers()).tolist() == expected.tolist()


def test_not_equal_holds_for_nan_in_a_condition_of_three_bits(run):
    before = registers()
    lanes(before, "i3", "f4")[:] = np.nan
    lines = ["LSU0.LDIL i0 0 || LSU1.LDIL i1 0", "CMU.CMII.F32 i3 i3"]
    after = run([*lines, "IAU.INCS i0 1 || PEU.PCCX 6 1", "IAU.INCS i1 1 || PEU.PC1C 6"], before)
    assert after[SCALARS:].view("u4")[:2].tolist() == [1, 0]


@pytest.mark.parametrize("seed", range(2))
def test_fused_blocks_agree_on_a_sample_of_the_vector_forms(run, seed):
    rng = random.Random(seed)
    forms = [
        form
        for form in instruction_set(CHIP).forms
        if form.unit in (Unit.VAU, Unit.CMU)
        and not form.is_guess
        and not re.match("CPIT|CPTI|CMTI|LUT|CP.128|CP.64|.*X8", form.name)
    ]
    lines = []
    for form in rng.sample(forms, 40):
        numbers = rng.sample(range(COUNT), COUNT)
        operands = [
            Reg(field.kind, numbers.pop(), 0 if field.element_width else None)
            if field.kind in "iv"
            else min(field.width, 1)
            for field in form.fields
        ]
        lines.append(" ".join([f"{form.unit.name}.{form.name}", *map(str, operands)]))
    assert run(lines, registers(seed)).tobytes() != registers(seed).tobytes()
