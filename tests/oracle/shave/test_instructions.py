"""What each instruction computes, against NumPy."""

import re

import numpy as np
import pytest

from blobkit.formats.shave.forms import Unit
from blobkit.formats.shave.isa import instruction_set
from tests.oracle.shave.support import Registers, run_rows, scalars_after

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ROWS = 256
FLOAT_IMMEDIATES = {0: 0.5, 1: 1, 2: 2, 3: 3, 6: np.pi, 8: 10, 9: 128, 10: 255, 16: -0.5, 26: -255}


def forms(pattern):
    chosen = [form for form in instruction_set("3720").forms if re.fullmatch(pattern, spelling(form))]
    assert chosen, pattern
    return pytest.mark.parametrize("form", chosen, ids=str)


def spelling(form):
    return f"{form.unit.name}.{form.name}"


def dtype_of(suffix):
    return np.dtype({"X": "u"}.get(suffix[0], suffix[0].lower()) + str(int(suffix[1:]) // 8))


def edges(dtype):
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [
            0,
            0.5,
            1,
            1.5,
            2.5,
            255.9,
            2**15,
            2**31,
            info.max,
            info.tiny,
            info.smallest_subnormal,
            np.inf,
        ]
        return np.array([*sizes, *(-np.float64(size) for size in sizes), np.nan]).astype(dtype)
    info = np.iinfo(dtype)
    return np.array([0, 1, 2, 7, info.bits - 1, info.bits, -1, info.min, info.max], "i8").astype(dtype)


def registers_of(dtype):
    """Random bits, everyday values and edge values, mixed lane by lane."""
    registers, rng = Registers.random(ROWS), np.random.default_rng(1)
    lanes = registers.raw.view(dtype)
    everyday = rng.uniform(-40 * (dtype.kind != "u"), 40, lanes.shape).astype(dtype)
    lanes[:] = np.choose(
        rng.integers(0, 3, lanes.shape), [lanes, everyday, rng.choice(edges(dtype), lanes.shape)]
    )
    return registers


def assert_same(actual, expected):
    expected = np.broadcast_to(np.asarray(expected).astype(actual.dtype), actual.shape)
    np.testing.assert_array_equal(actual, expected)
    if actual.dtype.kind == "f":
        np.testing.assert_array_equal(
            np.signbit(actual) | np.isnan(actual), np.signbit(expected) | np.isnan(actual)
        )


def flushed(values):
    """As NPU3720 takes and gives half floats."""
    if values.dtype != np.float16:
        return values
    return np.where(np.abs(values) < 2.0**-14, values * np.float16(0), values)


def shift_count(a, b):
    return np.minimum(b.view(f"u{b.itemsize}"), 8 * a.itemsize).astype("i8")


def quotient(a, b):
    return a / b if a.dtype.kind == "f" else np.trunc(a.astype("f8") / b).astype("i8")


ARITHMETIC = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "LMULL": np.multiply,
    "LMULH": lambda a, b: a.astype("i8") * b >> 32,
    "DIV": quotient,
    "MOD": lambda a, b: np.fmod(a.astype("i8"), b),
    "ADIFF": lambda a, b: np.abs(a - b),
    "SUBSU": lambda a, b: np.maximum(a.astype("i8") - b, 0),
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "SHL": lambda a, b: a.astype("i8") << shift_count(a, b),
    "SHR": lambda a, b: a.astype("i8") >> shift_count(a, b),
    "ROL": lambda a, b: (a.astype("u8") * 0x100000001 << b) >> 32,
    **dict.fromkeys(("MINI", "MINU"), np.minimum),
    **dict.fromkeys(("MAXI", "MAXU"), np.maximum),
    "NOT": np.invert,
    "ABS": np.abs,
    "FRAC": lambda a: np.where(np.isinf(a), 0, a - np.floor(a)),
    "BSR": lambda a: np.frexp(a.astype("f8"))[1] - 1,
    "BSF": lambda a: np.frexp((a & -a).astype("f8"))[1] - 1,
}


@forms(rf"[ISV]AU\.({'|'.join(ARITHMETIC)})(\..*)?")
def test_arithmetic(form):
    verb, _, suffix = form.name.partition(".")
    signed = verb in ("MINI", "MAXI", "LMULH", "ABS")
    dtype, file = dtype_of(suffix or ("I32" if signed else "U32")), form.fields[0].kind
    before = registers_of(dtype)
    a, b = before(f"{file}1", dtype), before(f"{file}2", dtype)
    if verb in ("DIV", "MOD") and dtype.kind != "f":
        b[b == 0] = 3
    last = form.fields[-1]
    if len(form.fields) == 2:
        variants = {"": ()}
    elif last.kind == file:
        variants = {f"{file}2": (b,)}
    elif dtype.kind == "f":
        variants = {number: (np.full_like(a, value),) for number, value in FLOAT_IMMEDIATES.items()}
    else:
        numbers = (0, 5, -3 if last.kind == "s" else (1 << last.width) - 1)
        variants = {number: (np.full(a.shape, number).astype(dtype),) for number in numbers}
    for operand, others in variants.items():
        after = run_rows(f"{spelling(form)} {file}0 {file}1 {operand}", before)
        if spelling(form) == "VAU.SHL.X32":
            others = (others[0] % 32,)
        exact = np.asarray(ARITHMETIC[verb](a, *others))
        expected = exact if verb == "ABS" else flushed(ARITHMETIC[verb](*map(flushed, (a, *others))))
        assert_same(after(f"{file}0", dtype), expected)
        if dtype.kind == "f":
            after = run_rows(f"{spelling(form)} {file}0 {file}1 {operand}", before, keep_subnormals=True)
            assert_same(after(f"{file}0", dtype), exact)


@pytest.mark.parametrize(("verb", "operation"), [("ADD", np.add), ("SUB", np.subtract)])
def test_carry_chains_make_64_bit_arithmetic(verb, operation):
    def pair(registers, low):
        return np.hstack([registers(f"i{low}"), registers(f"i{low + 1}")]).view("u8")

    before = registers_of(np.dtype("u4"))
    after = run_rows(f"IAU.{verb} i0 i2 i4\nIAU.{verb}CI i1 i3 i5", before)
    assert_same(pair(after, 0), operation(pair(before, 2), pair(before, 4)))


def test_bit_fields_and_increment():
    body = "IAU.FEXTU i0 i7 4 11\nIAU.FINS i1 i7 8 7\nIAU.FEXTU i2 i7 0 31\nIAU.INCS i3 -8192"
    assert scalars_after(body, i1=-1, i3=8195, i7=0x87654321)[:4] == [0x432, 0xFFFF21FF, 0x87654321, 3]


FUNCTIONS = {
    "SQT": np.sqrt,
    "RCP": np.reciprocal,
    "RQT": lambda x: np.reciprocal(np.sqrt(x)),
    "SIN": np.sin,
    "COS": np.cos,
    "LOG": np.log,
    "LOG2": np.log2,
    "EXP": np.exp,
    "EXP2": np.exp2,
    "SIGM": lambda x: np.exp(-np.logaddexp(0, -x)),
    "TANH": np.tanh,
}


@forms(rf"[SV]AU\.({'|'.join(FUNCTIONS)})")
def test_half_float_functions(form):
    def function(halves):
        return flushed(FUNCTIONS[form.name](flushed(halves).astype("f8")).astype("f2"))

    before = registers_of(np.dtype("f2"))
    if form.unit == Unit.VAU:
        after = run_rows(f"{spelling(form)} v0 v1", before)
        assert_same(after("v0", "f2"), function(before("v1", "f2")))
    else:
        after = run_rows(f"{spelling(form)} i0 i1.1", before)
        assert_same(after("i0", "f2")[:, 0], function(before("i1", "f2")[:, 1]))


@pytest.mark.parametrize("suffix", ["F16", "F32"])
def test_sum_of_lanes_rounds_once(suffix):
    dtype = dtype_of(suffix)
    before = registers_of(dtype)
    if suffix == "F16":  # just above a tie, by less than a float can show
        before("v1", dtype)[0] = [2048, 1, 2**-24, 0, 0, 0, 0, 0]
    after = run_rows(f"SAU.SUMX.{suffix} i0 v1", before)
    totals = np.cumsum(flushed(before("v1", dtype)).astype("f8"), axis=1)[:, -1]
    assert_same(after("i0", dtype)[:, 0], flushed(totals.astype(dtype)))
    after = run_rows(f"SAU.SUMX.{suffix} i0 v1", before, keep_subnormals=True)
    assert_same(after("i0", dtype)[:, 0], np.cumsum(before("v1", dtype).astype("f8"), axis=1)[:, -1])


@pytest.mark.parametrize(
    ("body", "suffix", "expected"),
    [
        ("SAU.MACPZ.I32 i1 i2 1; SAU.MACP.I32 i2 i3 1; SAU.MACPW.I32 i0 i1 i3 1", "I32", "a*b + b*c + a*c"),
        ("SAU.MACPZ.I32 i1 i2 0; SAU.MACN.I32 i2 i3 0; SAU.MACNW.I32 i0 i1 i3 0", "I32", "a*b - b*c - a*c"),
        ("VAU.MACPZ.I32 v1 v2 0; VAU.MACP.I32 v2 v3 0; VAU.MACPW.I32 v0 v1 v3 0", "I32", "a*b + b*c + a*c"),
        (
            "VAU.ACCPZ.I32 v1 0; VAU.ACCPZ.I32 v2 1; VAU.ACCP.I32 v3 0; VAU.ACCPW.I32 v0 v3 0",
            "I32",
            "a + c + c",
        ),
        ("VAU.ACCPZ.F32 v1 1; VAU.MACP.F32 v2 v3 1; VAU.MACPW.F32 v0 v1 v3 1", "F32", "0 + a + b*c + a*c"),
        ("VAU.ACCPZ.F32 v1 0; VAU.ACCP.F32 v2 0; VAU.ACCPW.F32 v0 v3 0", "F32", "0 + a + b + c"),
        ("VAU.ACCPZ.F16 v1 0; VAU.ACCP.F16 v2 0; VAU.ACCPW.F16 v0 v3 0", "F16", "0 + a + b + c"),
    ],
)
def test_accumulators(body, suffix, expected):
    dtype, file = dtype_of(suffix), "i" if body.startswith("SAU") else "v"
    before = registers_of(dtype)
    after = run_rows(body.replace(";", "\nNOP 1\n"), before, keep_subnormals=True)
    sources = {name: before(f"{file}{n}", dtype) for n, name in enumerate("abc", start=1)}
    assert_same(after(f"{file}0", dtype), eval(expected, sources))


@forms(r"CMU\.(MIN|MAX|CLAMP0|CLAMPAB)\..*")
def test_minimum_maximum_and_clamps(form):
    verb, suffix = form.name.split(".")
    dtype, file = dtype_of(suffix), form.fields[0].kind
    before = registers_of(dtype)
    d, a, b = (before(f"{file}{n}", dtype) for n in range(3))
    if verb.startswith("CLAMP"):
        a[a != a] = b[b != b] = 1
    expected = {
        "MIN": lambda: np.fmin(a, b),
        "MAX": lambda: np.fmax(a, b),
        "CLAMP0": lambda: np.minimum(np.maximum(a, 0), b),
        "CLAMPAB": lambda: np.minimum(np.maximum(d, a), b),
    }[verb]()
    after = run_rows(f"{spelling(form)} {file}0 {file}1 {file}2", before)
    np.testing.assert_array_equal(after(f"{file}0", dtype), expected)


RELATIONS = {1: np.equal, 2: np.greater, 3: np.greater_equal, 4: np.less, 0: lambda a, b: (a != a) | (b != b)}


@forms(r"CMU\.CM(II|VV|Z)\..*")
def test_compares_steer_packets_and_lanes(form):
    dtype, file = dtype_of(form.name.split(".")[1]), form.fields[0].kind
    before = registers_of(dtype)
    before.raw[:, 48:128], before.raw[:, 140:] = 0, 0  # registers 3 to 7
    a, b = before(f"{file}1", dtype), before(f"{file}2", dtype) if len(form.fields) == 2 else 0
    if file == "i":
        uses = [f"IAU.NOT i{n} i{n} || PEU.PC1C {mask}" for n, mask in enumerate(RELATIONS, start=3)]
    else:
        uses = [
            f"VAU.NOT v{n} v{n} || PEU.PVV{8 * dtype.itemsize} {mask}" for n, mask in enumerate(RELATIONS, 3)
        ]
    compare = f"{spelling(form)} {file}1 " + f"{file}2" * (len(form.fields) == 2)
    after = run_rows("\n".join([compare, *uses]), before)
    for n, relation in enumerate(RELATIONS.values(), start=3):
        lanes = slice(None) if file == "v" else 0
        assert_same(after(f"{file}{n}", f"i{dtype.itemsize}")[:, lanes], -1 * relation(a, b)[:, lanes])


@pytest.mark.parametrize(
    ("setter", "predicate", "holds"),
    [
        ("CMU.CMPI i1 0xfffb", "PC1C 1", True),
        ("CMU.CMPI i1 5", "PC1C 3", False),
        ("IAU.ADD i2 i1 5", "PC1I 1", True),
        ("IAU.ADD i2 i1 4", "PC1I 3", False),
        ("IAU.MUL i2 i1 i1\nNOP 1", "PC1I 2", True),
        ("CMU.CMII.I8 i1 i2", "PCXC 4 3", True),
        ("LSU0.LDIL i2 0x120\nCMU.CPIT 18 i2", "PCXC 2 1", True),
        ("LSU0.LDIL i2 0x120\nCMU.CPIT 18 i2", "PCXC 2 2", False),
        ("CMU.CMZ.I32 i1\nCMU.CMTI.BITN i1 31 || PEU.ANDACC", "PC1C 4", True),
        ("CMU.CMZ.I32 i1\nCMU.CMTI.BITN i1 31 || PEU.ANDACC", "PC1C 3", False),
        ("CMU.CMZ.I32 i1\nCMU.CMPI i1 0xfff0 || PEU.ANDACC", "PC1C 7", False),
        ("CMU.CMTI.C16 i1 31", "PC1C 1", True),
    ],
)
def test_other_sources_of_flags(setter, predicate, holds):
    assert scalars_after(f"{setter}\nLSU0.LDIL i0 1 || PEU.{predicate}", i1=-5)[0] == holds


def test_a_guard_mask_switches_off_only_its_units():
    packet = "IAU.NOT i0 i7 || SAU.OR i1 i7 i7 || CMU.CP.32 i2 i7 || LSU0.LDIL i3 1 || LSU1.LDIL i4 1"
    for bit, register in ((0, 0), (1, 1), (2, 2), (4, 3), (5, 4)):
        after = scalars_after(f"CMU.CMZ.I32 i7\n{packet} || PEU.PCCX 1 {1 << bit}", i7=9)
        assert [n for n in range(5) if not after[n]] == [register]


def last_element(form, index, size):
    """An operand that names the last element of register `index`, and that element's bytes."""
    field = form.fields[index]
    whole = 4 if field.kind == "i" else 16
    element = min(1 << field.element_width, max(whole // size, 1)) - 1
    start = (2 * index * whole if field.kind == "v" else 128 + 8 * index) + element * size
    return f"{field.kind}{2 * index}" + f".{element}" * bool(field.element_width), slice(start, start + size)


def conversion(values, dtype):
    if dtype.kind == "f":
        return flushed(flushed(values).astype(dtype))
    limits = np.iinfo(dtype)
    return np.trunc(np.nan_to_num(values.astype("f8"))).clip(limits.min, limits.max).astype(dtype)


@forms(r"CMU\.(CV\d|SPLAT)\..*")
def test_conversions(form):
    verb, *suffixes = form.name.split(".")
    source, target = map(dtype_of, suffixes)
    lanes = 1 if verb == "SPLAT" else int(verb[2:])
    written, to = last_element(form, 0, 16 if verb == "SPLAT" else lanes * target.itemsize)
    read, start = last_element(form, 1, lanes * source.itemsize)
    before = registers_of(source)
    after = run_rows(f"{spelling(form)} {written} {read}", before)
    assert_same(after.raw[:, to].view(target), conversion(before.raw[:, start].view(source), target))
    after.raw[:, to] = before.raw[:, to]
    assert_same(after.raw, before.raw)


@forms(r"(CMU|LSU.)\.CP\..*")
def test_copies(form):
    size = int(form.name.split(".")[1]) // 8
    (written, to), (read, start) = last_element(form, 0, size), last_element(form, 1, size)
    expected = Registers.random(2)
    after = run_rows(f"{spelling(form)} {written} {read}", expected)
    expected.raw[:, to] = expected.raw[:, start]
    assert_same(after.raw, expected.raw)


def _lanes(size, *lanes):
    return [lane * size + byte for lane in lanes for byte in range(size)]


# Byte k of v0 to v7 holds k, i0 starts as 128 to 131, and so on.
@pytest.mark.parametrize(
    ("body", "register", "expected"),
    [
        ("CMU.ALIGNVEC v0 v1 v3 5", "v0", [*range(21, 32), *range(48, 53)]),
        ("LSU0.LDIL i8 19\nCMU.ALIGNVEC v0 v1 v2 i8", "v0", range(19, 35)),
        ("CMU.VSZM.WORD v1 v2 0o4107", "v1", [*_lanes(4, 11), 0, 0, 0, 0, *_lanes(4, 6, 8)]),
        ("CMU.VSZM.BYTE v0 v1 0o4567", "v0", [16 + (n ^ 3) for n in range(16)]),
        ("CMU.VSZM.BYTE i0 i1 0o1054", "i0", [132, 133, 0, 131]),
        ("SAU.SWZ i0 i1 0b00011011", "i0", [135, 134, 133, 132]),
        ("VAU.CMB v0 v1 0b0110", "v0", _lanes(4, 0, 5, 6, 3)),
        ("CMU.VDILV.X32 v0 v3 v1 v2", "v0", _lanes(4, 5, 7, 9, 11)),
        ("CMU.VDILV.X16 v3 v0 v1 v2", "v0", _lanes(2, *range(8, 24, 2))),
        ("CMU.VILV.X32 v0 v3 v1 v2", "v0", _lanes(4, 8, 4, 9, 5)),
        ("CMU.VILV.X8 v3 v0 v1 v2", "v0", [n + half for n in range(24, 32) for half in (16, 0)]),
        ("CMU.VDILV.X16 v3 v4 v1 v2\nCMU.VILV.X16 v0 v5 v3 v4", "v0", range(16, 32)),
        ("CMU.CPZV v2 1", "v3", [0] * 16),
        ("CMU.CPZV v2 1", "v4", range(64, 80)),
        ("CMU.CP.128 v0 v1 || PEU.PVEN8C 0x81", "v0", _lanes(2, 8, 1, 2, 3, 4, 5, 6, 15)),
        ("CMU.VSIGNF.F32 v0 v1 0b0001", "v0", [16, 17, 18, 19 + 128, *range(20, 32)]),
        ("CMU.VSIGNF.F16 i0 i1 0b10", "i0", [132, 133, 134, 135 - 128]),
        ("LSU0.LDIL i8 0x82\nCMU.CMASK v0 i8 1", "v0", [0, 0, 255, 255, *[0] * 10, 255, 255]),
        ("LSU0.LDIL i8 2\nCMU.CPX.32 i0 v1 i8 i8", "i0", _lanes(4, 6)),
        ("LSU0.LDIL i8 2 || LSU1.LDIL i9 1\nCMU.CPX.32 v0 v1 i8 i9", "v0", _lanes(4, 0, 6, 2, 3)),
        ("LSU0.LDIL i8 21\nCMU.LUT.U16 i0 i8 0", "i0", [42, 43, 0, 0]),
        ("VAU.NOT v1 v1 || LSU0.LDIL i8 17\nCMU.LUT.I8 i0 i8 0", "i0", [255 - 17, 255, 255, 255]),
        ("LSU0.LDIL i8 9\nCMU.LUTW.X16 i0 i8 0", "v1", _lanes(2, 8, 64, *range(10, 16))),
        ("CMU.CPZV v2 0\nVAU.OR v0 v1 v2 || LSU0.SWZV8 0o01234567", "v0", _lanes(2, *range(15, 7, -1))),
        ("CMU.ALIGNVEC v0 v1 v2 12 || LSU1.SWZC8 0", "v0", [16, 17, 16, 17, *range(32, 44)]),
        (
            "CMU.ALIGNVEC v0 v1 v2 0 || LSU0.SWZMC4.WORD 0b00011011 0b11100100",
            "v0",
            [*_lanes(4, 7), *(255 - n for n in _lanes(4, 6)), 0, 0, 0, 0, 1, 0, 0, 0],
        ),
        (
            "CMU.ALIGNVEC v0 v1 v2 0 || LSU0.SWZMC8.L 0o4567 0",
            "v0",
            _lanes(2, 15, 14, 13, 12, 12, 13, 14, 15),
        ),
        ("LSU0.LDIL i0 0x201", "i0", [1, 2, 0, 0]),
        ("LSU0.LDIH i0 0x403", "i0", [128, 129, 3, 4]),
        ("LSU0.LDIH i0 0x403 || LSU1.LDIL i0 0x201", "i0", [1, 2, 3, 4]),
        ("CMU.CPTI i0 27", "i0", [9, 0, 0, 0]),
    ],
)
def test_rearrangements(body, register, expected):
    body = re.sub(r"0o\d+", lambda octal: str(int(octal[0], 8)), body)
    after = run_rows(body, Registers(np.arange(160, dtype=np.uint8)[None]))
    assert after(register, "u1")[0].tolist() == list(expected)


def access_operands(form, size):
    """Operands that address the 16 bytes at i9 + 32, and what the base register has gained afterwards."""
    verb, (data, where) = form.name.split(".")[0], last_element(form, 0, size)
    if form.name.endswith(".H"):
        where = slice(8, 16)
    if verb[-1] in "OX":
        return f"{data} i9 {'32' if verb[-1] == 'O' else 'i10'}", where, 0
    return f"{data} i11 " + "i10" * (len(form.fields) == 3), where, 32 if len(form.fields) == 3 else None


def run_access(form, size, before):
    """Run one access of the stack, which holds v4 before it and is put in v5 afterwards."""
    operands, where, gain = access_operands(form, size)
    after = run_rows(
        f"""IAU.SUB i9 i19 64 || LSU0.LDIL i10 32
        IAU.SUB i11 i19 32
        LSU0.ST.128 v4 i11
        NOP 1
        {spelling(form)} {operands}
        IAU.SUB i12 i19 32
        IAU.SUB i7 i11 i12 || LSU0.LDI.128 v5 i12""",
        before,
    )
    return after, where, gain


@forms(r"LSU.\.(LD|ST)[OXI]?\.\d+(\.[LH])?")
def test_loads_and_stores(form):
    size, before = int(form.name.split(".")[1]) // 8, Registers.random(2)
    after, where, gain = run_access(form, size, before)
    expected = before.copy()
    expected("v5")[:] = before("v4")
    expected("i7")[:] = (gain or size) * form.name.startswith(("LDI", "STI"))
    if form.name.startswith("LD"):
        expected.raw[:, where] = before("v4", "u1")[:, :size]
    else:
        expected("v5", "u1")[:, :size] = before.raw[:, where]
    assert_same(after.raw, expected.raw)


@forms(r"LSU.\.LDC[XI]?\..*")
def test_converting_loads(form):
    _, stored, target = form.name.split(".")
    register = form.fields[0].kind + "0"
    before = registers_of(np.dtype("f2"))
    after, _, _ = run_access(form, 4 if register == "i0" else 16, before)
    if target == "R":
        assert_same(after(register, dtype_of("U" + stored)), before("v4", dtype_of("U" + stored))[:, :1])
        return
    if stored == "B16":
        values = (before("v4", "u2").astype("u4") << 16).view("f4")
    elif stored[1:] == "4":
        nibbles = (
            np.stack([before("v4", "u1") & 15, before("v4", "u1") >> 4], -1).reshape(ROWS, -1).astype("i4")
        )
        values = nibbles - (nibbles > 7) * 16 * (stored[0] == "I")
    else:
        values = flushed(before("v4", dtype_of(stored)))
    actual = after(register, dtype_of(target))
    assert_same(actual, values[:, : actual.shape[1]])
    assert_same(after("i7"), 8 * form.name.startswith("LDCI"))


@forms(r"LSU.\.STC[XI]?\.\w+\.\w+")
def test_converting_stores(form):
    stored, source = map(dtype_of, form.name.split(".")[1:])
    register, before = form.fields[0].kind + "0", registers_of(source)
    values = before(register, source)
    if stored.kind == "u":
        values[~((values >= 0) & (values < 256))] = 7.9
    after, _, _ = run_access(form, values[0].nbytes, before)
    lanes = values.shape[1]
    assert_same(after("v5", stored)[:, :lanes], flushed(values.astype(stored)))
    assert_same(after("v5", stored)[:, lanes:], before("v4", stored)[:, lanes:])
    assert_same(after("i7"), lanes * stored.itemsize * form.name.startswith("STCI"))


def test_lane_predicates_on_loads_and_stores():
    before = Registers.random(16)
    after = run_rows(
        """LSU0.LDIL i7 0 || IAU.SUB i9 i19 32 || CMU.CMZ.I16 v1
        LSU0.ST.128 v2 i9
        NOP 1
        LSU0.ST.128 v3 i9 || PEU.PVL016 4
        NOP 1
        LSU0.LDX.128 v0 i9 i7
        LSU1.LDI.128 v4 i9 || PEU.PVL116 3""",
        before,
    )
    negative = before("v1", "i2") < 0
    assert_same(after("v0", "u2"), np.where(negative, before("v3", "u2"), before("v2", "u2")))
    assert_same(after("v4", "u2"), np.where(negative, before("v4", "u2"), before("v2", "u2")))
