"""A generated check for each instruction form and each latency that the open compiler relies on."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from blobkit.formats.dtypes import numpy_dtype
from blobkit.formats.shave.forms import Field, Form
from blobkit.formats.shave.isa import instruction_set
from blobkit.formats.shave.timing import latency
from blobkit.oracle.compare import Tolerance
from blobkit.probes.domains import Domain
from blobkit.probes.results import Result
from blobkit.probes.suite import harness as h
from blobkit.probes.suite.checks import EXACT, Check, Trial
from blobkit.probes.suite.control import CONTROL
from blobkit.running.arrays import Array

# Every family that the compiler selects from, whole. The forms in CONTROL have programs of their own.
_RELIED_ON = re.compile(
    r"IAU\.(?!SUBSU).*|[SV]AU\.(NOT|AND|OR|XOR|CMB|ADD|SUB|MUL|DIV|MOD|SH[LR]|ABS|SUMX)\b.*"
    r"|VAU\.(SQT|SIGM|TANH|LOG|EXP) .*|CMU\.(CV\d|SPLAT\.U|CM(II|VV|Z|PI)|MIN|MAX|CPZV).*"
    r"|(CMU|LSU.)\.CP\.(128|32|16|8) .*|LSU.\.(LDI[LH]|(LD|ST)O\.(64\.[LH]|32|16|8)) .*"
)
_APPROXIMATE = re.compile(r"SQT|SIGM|TANH|LOG|EXP|SUMX")
_HAS_EDGES = re.compile(r"(ADD|SUB|MUL|DIV|ABS|CMII|CMVV|CMZ)\.F\d+|CV\d\.F\d+\.F\d+|SH[LR]\..32")
_APPROXIMATION = Tolerance(2e-3, 2e-3)
_CONDITIONS = (h.EQ, h.GT, h.LT, h.GT | h.LT)
_FLOAT_SELECTORS = (0, 1, 3, 0x12)  # 0.5, 1, 3 and -2
_COMPARED_NUMBER = 300
# By the access's size. Vectors are aligned only to their elements.
_ACCESS_OFFSETS = {8: (0, 4, 2, 5), 4: (0, 4, 8, 12), 2: (0, 2, 6, 14), 1: (0, 1, 3, 15)}


def name_of(form: Form) -> str:
    """Such as `CMU.CP.32:v.e,i`."""
    name = f"{form.unit.name}.{form.name}"
    kinds = [field.kind.replace("s", "#") + (".e" if field.element_width else "") for field in form.fields]
    return f"{name}:{','.join(kinds)}" if kinds else name


def generated_forms() -> dict[str, Form]:
    """By name. Of two encodings of one operation, the one that the assembler picks."""
    forms = [
        form
        for form in instruction_set(h.CHIP).forms
        if _RELIED_ON.fullmatch(str(form)) and not form.is_guess
    ]
    return {name_of(form): form for form in forms}


def checks(harness: h.Harness) -> Iterator[Check]:
    def check(name: str, make: Callable[[h.Harness], Trial]) -> Check:
        return Check(name, partial(_judge, harness, make))

    for name, program in CONTROL.items():
        yield check(f"instruction/{name}", program.trial)
    tests = {name: _FormTest(form) for name, form in generated_forms().items()}
    for name, test in tests.items():
        yield check(f"instruction/{name}", test.values)
        if _HAS_EDGES.fullmatch(test.form.name):
            yield check(f"instruction/{name}/edges", partial(test.values, edges=True))
    for name, test in tests.items():
        if not test.compares and not test.stores:
            yield check(f"latency/{name}", test.timing)


def _judge(harness: h.Harness, make: Callable[[h.Harness], Trial], name: str) -> Result:
    return make(harness).judge(name, harness.tools.backend)


class _FormTest:
    def __init__(self, form: Form) -> None:
        self.form = form
        self.family = form.name.partition(".")[0]
        self.compares = self.family in ("CMII", "CMVV", "CMZ", "CMPI")
        self.stores = self.family == "STO"
        self.loads = self.family == "LDO"
        self.file = form.fields[0].kind
        types = [name.lower().replace("x", "u") for name in re.findall(r"\.([FIUX](?:8|16|32))", form.name)]
        types = types or ["f16" if _APPROXIMATE.match(form.name) else "i32"]
        self.source_type = types[0]
        self.result_type = types[-1]

    @property
    def _access_bytes(self) -> int:
        return int(self.form.name.split(".")[1]) // 8

    def _line(self, variant: int) -> str:
        if self.loads or self.stores:
            offset = _ACCESS_OFFSETS[self._access_bytes][variant]
            place = (
                f"{h.INPUT} {2 * h.SLOT_BYTES + offset}"
                if self.loads
                else f"{h.OUTPUT} {h.SLOT_BYTES * variant + offset}"
            )
            register = 2 if self.stores else 1
            operands = [f"{self.file}{register}", place]
        else:
            first_register = 2 if self.compares else 1  # a compare has no destination
            fields = enumerate(self.form.fields, start=first_register)
            operands = [self._operand(field, number, variant) for number, field in fields]
        return f"{self.form.unit.name}.{self.form.name} {' '.join(operands)}"

    def _operand(self, field: Field, number: int, variant: int) -> str:
        if field.kind not in "iv":
            return str(self._immediates(field)[variant])
        if not field.element_width:
            return f"{field.kind}{number}"
        # A splat's element is counted in its own width, though the field could hold more.
        count = (
            4 // numpy_dtype(self.source_type).itemsize
            if self.family == "SPLAT"
            else 1 << field.element_width
        )
        return f"{field.kind}{number}.{(0, -1, number, 5 * number + 2)[variant] % count}"

    def _immediates(self, field: Field) -> Sequence[int]:
        limit = 1 << field.width
        bits = 8 * numpy_dtype(self.source_type).itemsize
        if self.source_type.startswith("f"):
            return _FLOAT_SELECTORS
        if self.family in ("SHL", "SHR", "ROL"):
            return 1, 3, bits // 2, bits - 1
        fixed = {
            "FEXTU": (1, 7, 12, 15),
            "FINS": (1, 7, 12, 15),
            "CMPI": [_COMPARED_NUMBER] * 4,
            "CPZV": (0, 1, 2, 0),
        }
        signed = (1, 7, limit // 2 - 1, -limit // 2)
        return fixed.get(self.family, signed if field.kind == "s" else (1, 7, limit // 2, limit - 1))

    def _body(self, variant: int) -> list[str]:
        line = self._line(variant)
        if self.family in ("ADDCI", "SUBCI"):  # they take the carry of the operation before
            return [f"IAU.{self.family[:3]} i4 i1 i3", line]
        if not self.compares:
            return [line]
        if self.file == "i":
            return ["LSU0.LDIL i1 0", line, f"IAU.ADD i1 i1 1 || PEU.PCCX {_CONDITIONS[variant]} 1"]
        lanes = 8 * numpy_dtype(self.source_type).itemsize
        return ["CMU.CPZV v1 0", line, f"VAU.OR v1 v0 v0 || PEU.PVV{lanes} {_CONDITIONS[variant]}"]

    def _operands(self, edges: bool) -> list[Array]:
        kind = numpy_dtype(self.source_type)
        random = np.random.default_rng(0)
        shape = (3, h.ROWS, h.SLOT_BYTES // kind.itemsize)
        if edges:
            values = random.choice(Domain().edges(self.source_type), shape)
        elif kind.kind == "f":
            is_positive = self.family in ("SQT", "LOG", "SUMX") or self.result_type.startswith("u")
            scale = 4 if self.result_type.startswith("f") else 100
            values = (scale * random.uniform(0.01 if is_positive else -1, 1, shape)).astype(kind)
        else:
            values = random.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape, kind, endpoint=True)
            values[1:] >>= random.integers(0, 4 * kind.itemsize + 1, values[1:].shape).astype(kind)
        old, a, b = values
        if self.family in ("SHL", "SHR") and not edges:
            b %= 8 * kind.itemsize
        elif self.family in ("DIV", "MOD") and kind.kind != "f":
            b[(b == 0) | (b == -1)] = 3
        elif self.compares:
            a[::4] = {"CMZ": 0, "CMPI": _COMPARED_NUMBER}.get(self.family, b[::4])
        return [old, a, b]

    def _defined_bytes(self, output: Array) -> Array:
        """A narrow scalar result leaves the rest of its register in a state that nothing relies on."""
        is_scalar = self.file == "i" and not self.stores
        width = self._access_bytes if self.loads else numpy_dtype(self.result_type).itemsize
        is_narrow = (
            self.loads
            or (self.form.unit.name == "SAU" and "F" in self.form.name)
            or self.family in ("DIV", "MOD")
        )
        if not is_scalar:
            width = h.SLOT_BYTES
        elif not is_narrow:
            width = 4
        return np.ascontiguousarray(h.slots(output)[..., :width])

    def values(self, harness: h.Harness, edges: bool = False) -> Trial:
        if self.stores:
            row = [*h.load_operands()]
            row += [
                line for at in range(h.VARIANTS) for line in (*h.store("v1", at), self._line(at), "NOP 2")
            ]
        else:
            row = h.variants([self._body(variant) for variant in range(h.VARIANTS)], f"{self.file}1")

        def view(outputs: Sequence[Array]) -> list[Array]:
            raw = self._defined_bytes(outputs[0])
            if self.compares or not self.result_type.startswith("f"):
                return [raw.view(f"<u{min(raw.shape[-1], 4)}")]
            # All NaNs are alike. A comparison of floats would take the two zeros for equal as well.
            floats = raw.view(numpy_dtype(self.result_type))
            bits = np.where(np.isnan(floats), 1, raw.view(f"<u{floats.itemsize}"))
            return [floats if _APPROXIMATE.match(self.form.name) else bits]

        tolerance = _APPROXIMATION if _APPROXIMATE.match(self.form.name) else EXACT
        inputs = [h.pack_rows(*self._operands(edges))]
        return Trial(harness.blob(row), inputs, None, tolerance, view, "the results by row, variant and lane")

    def timing(self, harness: h.Harness) -> Trial:
        """Copies the destination on four cycles running, to see on which the old value gives way."""
        expected = latency(self.form, h.CHIP)
        first = max(expected - 1, 1)
        copies = {"i": "IAU.ADD i{0} i1 0", "v": "VAU.OR v{0} v1 v1"}
        if self.form.unit.name != "CMU":  # two results from one unit in one cycle would collide
            copies = {"i": "CMU.CP.32 i{0} i1", "v": "CMU.CP.128 v{0} v1"}
        row = [*h.load_operands(), *self._body(1)]
        if first > 1:
            row.append(f"NOP {first - 1}")
        row += [*(copies[self.file].format(4 + at) for at in range(h.VARIANTS)), h.SETTLE]
        row += [line for at in range(h.VARIANTS) for line in h.store(f"{self.file}{4 + at}", at)]
        operands = self._operands(edges=False)
        width = 4 if self.file == "i" else h.SLOT_BYTES
        old = operands[0].view(np.uint8)[:, None, :width]

        def view(outputs: Sequence[Array]) -> list[Array]:
            unchanged = (h.slots(outputs[0])[..., :width] == old).all(axis=(0, 2))
            return [np.array([first + np.append(unchanged, False).argmin()])]

        inputs = [h.pack_rows(*operands)]
        return Trial(
            harness.blob(row), inputs, [np.array([expected])], EXACT, view, "cycles until the result lands"
        )
