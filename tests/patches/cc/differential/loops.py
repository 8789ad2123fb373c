"""Seeded random kernels made of loops that the vectoriser may take, with their inputs.

For each of three types, a kernel has an input, an input that broadcasts and an output. A last output logs
what its reductions found. They are smaller than those of `programs.py`, and their operands are longer.
"""

import math
import random
from collections import defaultdict
from contextlib import contextmanager

import numpy as np

from blobkit._base.clang import CSource
from blobkit.formats.kernels.extension import IndexLevel, IndexMap
from tests.patches.cc.differential.compare import DTYPES, Trial, random_values
from tests.patches.cc.differential.expressions import (
    COMPARISONS,
    F16,
    F32,
    I32,
    TYPES,
    U32,
    WHOLE_LIMIT,
    Expressions,
    Scope,
    Type,
)
from tests.patches.cc.differential.programs import prelude_for
from tests.patches.cc.differential.statements import mix

KINDS = 3
LOG_LENGTH = 8
MARGIN = 8  # how far past a loop's index its accesses may reach
_LIKELY_TYPES = [F16] * 4 + [F32] * 3 + [I32, U32, *map(Type, ("u8", "u8", "i8", "i16", "u16")), *TYPES[6:8]]
_ROW_LENGTHS = (1, 3, 7, 8, 15, 16, 17, 24, 31, 32, 33, 40, 48, 63, 64, 65, 96, 100, 128, 161, 256, 333, 700)


def kinds_of(seed):
    return random.Random(f"kinds {seed}").choices(_LIKELY_TYPES, k=KINDS)


class LoopProgram:
    def __init__(self, seed, whole):
        self.whole = whole
        self.rng = random.Random(seed)
        self.kinds = kinds_of(seed)
        self.lines = []
        self.indent = 1
        self.logged = 0

    def emit(self, line):
        self.lines.append("    " * self.indent + line)

    @contextmanager
    def block(self, opening):
        self.emit(f"{opening} {{".strip())
        self.indent += 1
        yield
        self.indent -= 1
        self.emit("}")

    def operand(self):
        number = self.rng.randrange(KINDS)
        return number, self.kinds[number]

    def value(self, kind, elements, depth):
        values = defaultdict(list)
        for text, element in elements:
            values[element].append(text)
        types = [kind] * 3 + [element for _, element in elements] + [F32] * kind.is_float
        return Expressions(self.rng, Scope(values, loyalty=0.9), types, self.whole).of(kind, depth)

    def divisor(self):
        return self.rng.choice(["m", "m", "m", "(m + 30)", "32", "48", "64", "5"])

    def position(self, base):
        """A number made from the loop's index."""
        rng = self.rng
        index = rng.choice(["i", "i", f"bk_index(args, {base}i)", f"(i + {rng.randint(1, 70)})"])
        divisor = self.divisor()
        options = [index, f"{index} / {divisor}", f"{index} % {divisor}", f"{index} / {divisor} % {divisor}"]
        return rng.choice([*options, f"{index} % (3 * {divisor}) / {divisor}"])

    def element(self, base, own):
        """Its text and its type. `own` is the operand that the loop writes."""
        rng = self.rng
        number = own if rng.random() < 0.6 else self.operand()[0]
        near = ["i"] * 8 + [f"i + {rng.randint(1, MARGIN)}", "i + (m & 7)"]
        places = [f"in{number}[{base}{place}]" for place in near]
        places += [f"out{number}[{base}{rng.choice(near)}]"] * 2
        places += [f"few{number}[bk_offset(args, {KINDS + number}, {2 * KINDS + number}, {base}i)]"] * 3
        places += [f"in{number}[i {rng.choice('%/')} {self.divisor()}]", f"in{number}[m & 1 ? i : 0]"]
        places.append(f"({base}i >= 2 ? in{number}[{base}i - 2] : in{number}[{base}i])")
        return rng.choice(places), self.kinds[number]

    def elements(self, base, own):
        found = [self.element(base, own) for _ in range(self.rng.randint(1, 2))]
        if self.rng.random() < 0.15:
            found.append((f"(u32)({self.position(base)})", U32))
        return found

    def named(self, elements):
        """Most often they are loaded first. Otherwise that happens where they are used, if they are."""
        if self.rng.random() < 0.3:
            return elements
        for k, (text, kind) in enumerate(elements):
            self.emit(f"{kind} e{k} = {text};")
        return [(f"e{k}", kind) for k, (_, kind) in enumerate(elements)]

    def header(self, length):
        rng = self.rng
        counter = rng.choice(["u32", "u32", "i32"])
        end = rng.choice([length] * 5 + [f"({length} < 50 ? 0 : {rng.choice([8, 20, 32, 37, 50])})"])
        guard = ""
        if rng.random() < 0.1:
            guard = f"if ({length} >= 150) "
            end = rng.choice([16, 47, 64, 150])
        return f"{guard}for ({counter} i = {rng.choice([0, 0, 0, 1, 3])}; i < ({counter}){end}; i++)"

    def map_loop(self, base, length):
        rng = self.rng
        with self.block(self.header(length)):
            number, kind = self.operand()
            elements = self.named(self.elements(base, number))
            for _ in range(rng.choice([1, 1, 1, 2])):
                value = self.value(kind, elements, rng.randint(0, 2))
                if rng.random() < 0.25:
                    bound = rng.choice(["m", "(i32)m - 40", "n / 2", "-5", self.position(base)])
                    test = f"{self.position(base)} {rng.choice(COMPARISONS)} {bound}"
                    value = f"{test} ? {value} : {self.value(kind, elements, 0)}"
                self.emit(f"out{number}[{base}i + {rng.choice([0, 0, 0, 0, 1, MARGIN])}] = {value};")
                number, kind = self.operand()

    def packed_loop(self, base, length):
        """Each iteration handles some neighbours, such as the two parts of a complex number."""
        rng = self.rng
        size = rng.choice([2, 2, 2, 3, 4])
        with self.block(f"for (u32 i = 0; i + {size} <= {length}; i += {size})"):
            number, kind = self.operand()
            name = rng.choice(["in", "in", "out"])
            elements = self.named([(f"{name}{number}[{base}i + {k}]", kind) for k in range(size)])
            for k in rng.sample(range(size), rng.choice([size, size, size, 1])):
                self.emit(f"out{number}[{base}i + {k}] = {self.value(kind, elements, 1)};")

    def reduction(self, base, length):
        rng = self.rng
        number, element = self.operand()
        kind = rng.choice([element, F32 if element.is_float else I32])
        with self.block(""):
            first = rng.choice(
                [f"in{number}[{base}0]", Expressions(rng, None, None, self.whole).constant(kind)]
            )
            self.emit(f"{kind} best = {first}; i32 at = -1;")
            with self.block(self.header(length)):
                elements = self.named([(f"in{number}[{base}i]", element), *self.elements(base, number)])
                self.emit(
                    f"{kind} term = {rng.choice([*[elements[0][0]] * 2, self.value(kind, elements, 1)])};"
                )
                self.emit(self.update(kind))
                if rng.random() < 0.25:
                    self.emit(f"out{number}[{base}i] = {self.value(element, elements, 1)};")
            self.emit(f"{mix('best', kind)} {mix('at', I32)}")

    def update(self, kind):
        rng = self.rng
        sides = rng.sample(["term", "best"], 2)
        test = f"{sides[0]} {rng.choice(COMPARISONS[:4])} {sides[1]}"
        updates = [f"if ({test}) best = term, at = {rng.choice(['i', 'i', '3 * i + m'])};"] * 3
        updates += [f"if ({test}) best = term;", f"if (!({test})) best = term, at = i;"]
        if kind.is_float and self.whole:  # sums in FP16 would not be exact
            sums = ["best += term;", "best += term * term;", "best -= term;"] * 2 * (kind == F32)
            return rng.choice([*updates, *sums, "best = fmaxf(best, term);", "best = fminf(term, best);"])
        if kind.is_float:
            return rng.choice([*updates, "best += term;"])
        return rng.choice([*updates, *(f"best = (u64)best {operator} (u64)term;" for operator in "+-^|&*")])

    def statement(self):
        loops = [self.map_loop] * 3 + [self.reduction] * 2 + [self.packed_loop]
        if self.rng.random() < 0.5:
            self.rng.choice(loops)("", "n")
        else:
            with self.block("for (u32 row = 0; row < n / m; row++)"):
                for _ in range(self.rng.randint(1, 2)):
                    self.rng.choice(loops)("row * m + ", "m")
        self.emit(f"trace[{self.logged}] = hash;")
        self.logged += 1

    def text(self):
        rng = self.rng
        for number, kind in enumerate(self.kinds):
            for name, operand in (("in", number), ("few", KINDS + number), ("out", 2 * KINDS + number)):
                self.emit(
                    f"{kind} *{rng.choice(['', 'restrict '])}{name}{number} = bk_data(args, {operand});"
                )
        self.emit(f"u32 *trace = bk_data(args, {3 * KINDS}), hash = 1;")
        self.emit(f"const u32 n = bk_count(args, 0) - {MARGIN}, m = bk_dim(args, 0, 0);")
        for number in range(KINDS if self.whole else 0):  # the loops may read them
            self.emit(f"memcpy(out{number}, in{number}, (n + {MARGIN}) * sizeof *in{number});")
        for _ in range(rng.randint(2, 3)):
            self.statement()
        layout = f"#define BLOBKIT_OPERANDS {3 * KINDS + 1}\n#define BLOBKIT_INDEX_AT 0"
        prelude = prelude_for("_Float16", self.whole)
        return "\n".join([layout, prelude, "BLOBKIT_KERNEL(args) {", *self.lines, "}", ""])


def random_program(seed, whole=False):
    """With `whole`, its floats are small whole numbers, for which -ffast-math must give the same results."""
    return CSource(LoopProgram(seed, whole).text(), f"loops_{seed}.c")


def _shape(rng, most):
    shape = [rng.choice(_ROW_LENGTHS)]
    while math.prod(shape) <= 2 * MARGIN or (len(shape) < 5 and rng.random() < 0.8):
        length = rng.choice([1, 2, 3, 5, 11])
        if math.prod(shape) * length <= max(most, 2 * shape[-1]):
            shape.insert(0, length)
        elif math.prod(shape) > 2 * MARGIN:
            break
    return shape if len(shape) <= 5 else [math.prod(shape[:-4]), *shape[-4:]]


def _index_map(rng):
    levels = []
    for _ in range(rng.randint(1, 3)):
        length = rng.choice(_ROW_LENGTHS)
        levels.append(IndexLevel(rng.randrange(length), length, rng.choice([1, 1, 1, 3, -1, 1000])))
    return IndexMap(rng.choice([0, 77, 5000, (1 << 31) - 100, (1 << 32) - 100]), tuple(levels))


def random_trials(seed, whole=False):
    rng = random.Random(seed)
    numbers = np.random.default_rng(seed)
    dtypes = [DTYPES[kind.name] for kind in kinds_of(seed)]

    def array(dtype, shape):
        values = random_values(numbers, dtype, math.prod(shape))
        if whole and dtype.kind == "f":
            values = numbers.integers(1 - WHOLE_LIMIT, WHOLE_LIMIT, len(values)).astype(dtype)
        if rng.random() < 0.3:  # few values, so that ties are common
            values = numbers.choice(values[:6], len(values))
        return values.reshape(shape)

    def trial(most):
        shape = _shape(rng, most)
        full = [array(dtype, shape) for dtype in dtypes]
        few = [array(dtype, [rng.choice([1, length]) for length in shape]) for dtype in dtypes]
        outputs = [*full, np.zeros(LOG_LENGTH, np.uint32)]
        return Trial([*full, *few], outputs, rng.randrange(8), _index_map(rng).to_bytes())

    return [trial(most) for most in (100, 300, 300, 1000, 1000, 6000)]
