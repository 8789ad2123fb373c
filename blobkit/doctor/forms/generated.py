"""The cases that are generated from a form's entry in the instruction table: its values, and its latency."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from blobkit.doctor.forms.harness import EXACT, INPUT, OUTPUT, ROWS, SETTLE, VARIANTS, Case, Frame
from blobkit.formats.dtypes import numpy_dtype
from blobkit.formats.shave.forms import Field, Form, Unit, reads_memory
from blobkit.formats.shave.isa import instruction_set
from blobkit.formats.shave.timing import latency
from blobkit.oracle.compare import Tolerance
from blobkit.patches.cc.target.operations import EQ, GT, LT, NE
from blobkit.running.arrays import Array

_FUNCTIONS = ("SQT", "RQT", "RCP", "SIGM", "TANH", "LOG", "LOG2", "EXP", "EXP2", "SIN", "COS")
_ON_POSITIVES = ("SQT", "RQT", "RCP", "LOG", "LOG2", "SUMX")
_APPROXIMATION = Tolerance(2e-3, 2e-3)
_CONDITIONS = (EQ, GT, LT, NE)
_FLOAT_SELECTORS = (0, 1, 3, 0x12)  # 0.5, 1, 3 and -2
_COMPARED_NUMBER = 300
_FIXED_IMMEDIATES = {
    "FEXTU": (1, 7, 12, 15),
    "FINS": (1, 7, 12, 15),
    "CMPI": (_COMPARED_NUMBER,) * VARIANTS,
    "CPZV": (0, 1, 2, 0),
}
# By the access's size in bits. Vectors are aligned only to their elements.
_MISALIGNMENTS = {"32": (0, 4, 8, 12), "16": (0, 2, 6, 14), "8": (0, 1, 3, 15)}
_OF_VECTORS = (0, 4, 2, 5)
_OF_CONVERSIONS = (0, 2, 6, 8)


class FormTest:
    def __init__(self, form: Form, frame: Frame) -> None:
        self.form = form
        self.frame = frame
        self.family = form.name.partition(".")[0]
        self.compares = self.family in ("CMII", "CMVV", "CMZ", "CMPI")
        self.accumulates = self.family.startswith(("ACC", "MAC"))
        self.modifies = form.unit == Unit.PEU or self.family == "SWZV"  # another slot of its packet
        self.stores = self.family.startswith(("ST", "PVL"))
        self.loads = reads_memory(form.name)
        self.file = "v" if self.modifies else form.fields[0].kind
        types = [name.lower().replace("x", "u") for name in re.findall(r"\.([FIUX](?:8|16|32))", form.name)]
        types = types or ["f16" if self.family in _FUNCTIONS else "i32"]
        if self.stores:  # its name has the type in memory first
            types.reverse()
        self.source_type = types[0]
        self.result_type = types[-1]
        sums_floats = self.source_type.startswith("f") and (self.accumulates or self.family == "SUMX")
        self.is_approximate = sums_floats or self.family in _FUNCTIONS

    @property
    def has_destination(self) -> bool:
        only_accumulates = self.accumulates and not self.family.endswith("W")
        return not (self.compares or self.stores or self.modifies or only_accumulates)

    def _line(self, variant: int, form: Form | None = None) -> str:
        form = form or self.form
        first = 1 if FormTest(form, self.frame).has_destination else 2
        operands = [self._operand(field, at, variant) for at, field in enumerate(form.fields, start=first)]
        return " ".join([f"{form.unit.name}.{form.name}", *operands])

    def _operand(self, field: Field, position: int, variant: int) -> str:
        if field.kind not in "iv":
            return str(self._immediates(field)[variant])
        number = min(position, 3)
        if not field.element_width:
            return f"{field.kind}{number}"
        count = 1 << field.element_width
        is_counted_in_own_width = self.family in ("SPLAT", *_FUNCTIONS) and field.kind == "i"
        if is_counted_in_own_width:  # though the field could hold more
            count = min(count, 4 // numpy_dtype(self.source_type).itemsize)
        return f"{field.kind}{number}.{(0, -1, number, 5 * number + 2)[variant] % count}"

    def _immediates(self, field: Field) -> Sequence[int]:
        limit = 1 << field.width
        bits = 8 * numpy_dtype(self.source_type).itemsize
        if self.family in _FIXED_IMMEDIATES:
            return [number % limit for number in _FIXED_IMMEDIATES[self.family]]
        if self.accumulates:
            return 0, 1, 0, 1
        if self.source_type.startswith("f"):
            return _FLOAT_SELECTORS
        if self.family in ("SHL", "SHR", "ROL"):
            return 1, 3, bits // 2, bits - 1
        if field.kind == "s":
            return 1, 7, limit // 2 - 1, -limit // 2
        return 1, 7 % limit, limit // 2, limit - 1

    def _transfer(self, variant: int) -> list[str]:
        """Loads read the second operand, and stores write it. The offsets have both signs."""
        slot = self.frame.slot_bytes
        size = self.form.name.split(".")[1]
        misalignment = _MISALIGNMENTS.get(size, _OF_VECTORS if size.isdigit() else _OF_CONVERSIONS)[variant]
        address = misalignment + slot * (2 if self.loads else variant)
        data, _, *has_offset = self.form.fields
        offset = slot * (0, 1, -1, 2)[variant] if has_offset else 0
        operands = [
            self._operand(data, 1 if self.loads else 2, variant),
            "i4",
            *[str(offset)][: len(has_offset)],
        ]
        base = [f"IAU.ADD i4 {INPUT if self.loads else OUTPUT} 0", f"IAU.INCS i4 {address - offset}"]
        return [*base, " ".join([f"{self.form.unit.name}.{self.form.name}", *operands])]

    def _accumulation(self, variant: int) -> list[str]:
        """Between a start and an end, and as close to them as the compiler may put it."""
        isa = instruction_set(self.frame.chip)
        type_name = self.form.name.partition(".")[2]

        def line(ending: str) -> str:
            names = (f"{verb}{ending}.{type_name}" for verb in ("ACCP", "MACP"))
            forms = (form for name in names for form in isa.forms_named(self.form.unit, name))
            return self._line(variant, next(form for form in forms if not form.is_guess))

        gap = ["NOP 1"] if self.source_type.startswith("f") else []
        a, b = f"{self.file}2", f"{self.file}3"  # each step has its own term, so that none cancel
        end = [] if self.has_destination else [*gap, line("W").replace(b, a)]
        return [line("Z").replace(a, b), *gap, self._line(variant), *end]

    def _modified(self, variant: int) -> list[str]:
        """The operation that a lane predicate or a swizzle acts on, with that beside it."""
        if self.family == "SWZV":
            return [f"VAU.XOR v1 v2 v3 || {self._line(variant)}"]
        copy = f"CMU.CP.{8 * self.frame.slot_bytes} v1 v2"
        if self.family.startswith("PVEN"):
            return [f"{copy if self.family.endswith('C') else 'VAU.OR v1 v2 v2'} || {self._line(variant)}"]
        match = re.fullmatch(r"PV(?:C|L([01]))(\d+)", self.family)
        assert match, f"no case is written for {self.form}"
        if match[1]:
            copy = self.frame.half("STO", "v2", 0, OUTPUT, variant * self.frame.slot_bytes, f"LSU{match[1]}")
        return [f"CMU.CMVV.I{match[2]} v2 v3", f"{copy} || PEU.{self.family} {_CONDITIONS[variant]}"]

    def _body(self, variant: int) -> list[str]:
        if self.modifies:
            return self._modified(variant)
        if self.loads or self.stores:
            return self._transfer(variant)
        if self.accumulates:
            return self._accumulation(variant)
        line = self._line(variant)
        if self.family in ("ADDCI", "SUBCI"):  # they take the carry of the operation before
            return [f"IAU.{self.family[:3]} i4 i1 i3", line]
        if not self.compares:
            return [line]
        if self.file == "i":
            return ["LSU0.LDIL i1 0", line, f"IAU.ADD i1 i1 1 || PEU.PCCX {_CONDITIONS[variant]} 1"]
        lanes = 8 * numpy_dtype(self.source_type).itemsize
        return ["VAU.XOR v1 v1 v1", line, f"VAU.OR v1 v0 v0 || PEU.PVV{lanes} {_CONDITIONS[variant]}"]

    def _operands(self, edges: Array | None = None) -> list[Array]:
        kind = numpy_dtype(self.source_type)
        random = np.random.default_rng(0)
        shape = (3, ROWS, self.frame.slot_bytes // kind.itemsize)
        if edges is not None:
            return list(random.choice(edges, shape))
        if kind.kind == "f":
            is_positive = self.family in _ON_POSITIVES or self.accumulates or self.result_type.startswith("u")
            scale = 4 if self.result_type.startswith("f") else 100
            scale = 1 if self.accumulates else scale
            values = (scale * random.uniform(0.01 if is_positive else -1, 1, shape)).astype(kind)
        else:
            values = random.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape, kind, endpoint=True)
            values[1:] >>= random.integers(0, 4 * kind.itemsize + 1, values[1:].shape).astype(kind)
        old, a, b = values
        if self.family in ("SHL", "SHR"):
            b %= 8 * kind.itemsize
        elif self.family in ("ALIGNVEC", "VSHL", "VSHR"):
            b[:, 0] %= self.frame.slot_bytes
        elif self.family in ("DIV", "MOD") and kind.kind != "f":
            b[(b == 0) | (b == -1)] = 3
        elif self.compares or self.modifies:
            a[::4] = {"CMZ": 0, "CMPI": _COMPARED_NUMBER}.get(self.family, b[::4])
        return [old, a, b]

    @property
    def _defined_bytes(self) -> int:
        """A narrow scalar result leaves the rest of its register in a state that nothing relies on."""
        if self.file == "v" or self.stores:
            return self.frame.slot_bytes
        if self.form.fields[0].element_width or self.compares:
            return 4
        if self.family == "LDO":
            return int(self.form.name.split(".")[1]) // 8
        is_narrow = self.form.unit == Unit.SAU or self.family in ("MIN", "MAX", "CLAMP0", "CLAMPAB")
        return numpy_dtype(self.result_type).itemsize if is_narrow else 4

    def _view(self, output: Array) -> Array:
        raw = np.ascontiguousarray(output[..., : self._defined_bytes])
        if self.compares or not self.result_type.startswith("f"):
            return raw.view(f"<u{min(raw.shape[-1], 4)}")
        floats = raw.view(numpy_dtype(self.result_type))
        if self.is_approximate:
            return floats
        # All NaNs are alike. A comparison of floats would take the two zeros for equal as well.
        return np.where(np.isnan(floats), 1, raw.view(f"<u{floats.itemsize}"))

    def values(self, edges: Array | None = None) -> Case:
        """On ordinary operands, or on ones drawn from `edges`."""
        frame = self.frame
        if self.stores:
            row = [x for at in range(VARIANTS) for x in (*frame.store("v1", at), *self._body(at), "NOP 2")]
            row = [*frame.load_operands(row), *row]
        else:
            row = frame.variants([self._body(variant) for variant in range(VARIANTS)], f"{self.file}1")
        tolerance = _APPROXIMATION if self.is_approximate else EXACT
        about = "the results by row, variant and lane"
        return Case(row, self._operands(edges), self._view, about, tolerance=tolerance)

    def timing(self) -> Case:
        """Copies the destination on four cycles running, to see on which the old value gives way."""
        frame = self.frame
        expected = latency(self.form, frame.chip)
        first = max(expected - 1, 1)
        copies = {"i": "IAU.ADD i{0} i1 0", "v": "VAU.OR v{0} v1 v1"}
        if self.form.unit != Unit.CMU:  # two results from one unit in one cycle would collide
            copies = {"i": "CMU.CP.32 i{0} i1", "v": f"CMU.CP.{8 * frame.slot_bytes} v{{0}} v1"}
        row = self._body(1)
        if first > 1:
            row.append(f"NOP {first - 1}")
        row += [*(copies[self.file].format(4 + at) for at in range(VARIANTS)), SETTLE]
        row += [line for at in range(VARIANTS) for line in frame.store(f"{self.file}{4 + at}", at)]
        operands = self._operands()
        width = 4 if self.file == "i" else frame.slot_bytes
        old = operands[0].view(np.uint8)[:, None, :width]

        def view(output: Array) -> Array:
            unchanged = (output[..., :width] == old).all(axis=(0, 2))
            return np.array([first + np.append(unchanged, False).argmin()])

        row = [*frame.load_operands(row), *row]
        return Case(row, operands, view, "cycles until the result lands", np.array([expected]))
