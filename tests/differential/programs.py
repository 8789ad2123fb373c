"""Seeded random C kernels, free of undefined behaviour, with their inputs.

A kernel has an input and an output of each type, all of length n, and a last output that logs a hash of its
variables after each top-level statement. Each statement stands on lines of its own and every variable is
initialised where it is declared, so any statement can be deleted: `sweep.py` shrinks failures that way.
"""

import random
from collections import defaultdict
from contextlib import contextmanager
from itertools import count

import numpy as np

from blobkit._base.clang import CSource
from tests.differential.compare import DTYPES, Trial, random_values
from tests.differential.expressions import (
    F16,
    F32,
    F64,
    HELPERS,
    INTEGERS,
    TYPES,
    U32,
    Expressions,
    Scope,
    Type,
)

MIN_LENGTH = 40
LOG_LENGTH = 16
TABLE_LENGTH = 7

PRELUDE = """\
#include <blobkit/kernel.h>
#include <math.h>
#include <stdint.h>
#include <string.h>
{typedefs}
typedef {half} f16; typedef float f32; typedef double f64;
{helpers}
static u32 mix(u32 hash, u64 value) {{ return (hash ^ (u32)value) * 0x01000193u + (u32)(value >> 32) + (hash >> 15); }}
static u32 mix_f32(u32 hash, f32 value) {{ return mix(hash, value != value ? 1 : __builtin_bit_cast(u32, value)); }}
static u32 mix_f64(u32 hash, f64 value) {{ return mix(hash, value != value ? 1 : __builtin_bit_cast(u64, value)); }}
"""


def mix(value, kind):
    function = "mix_f64" if kind == F64 else "mix_f32" if kind.is_float else "mix"
    return f"hash = {function}(hash, {value});"


class Body:
    """The statements of one function."""

    def __init__(self, program, scope, *, is_kernel):
        self.program, self.rng, self.scope, self.is_kernel = program, program.rng, scope, is_kernel
        self.make = Expressions(self.rng, scope, program.types)
        self.lines, self.indent, self.loops = [], 1, 0
        self.targets, self.writable = [], []  # (text, type); (name, type, length)

    def emit(self, line):
        self.lines.append("    " * self.indent + line)

    @contextmanager
    def block(self, opening, closing="}", value=None, is_loop=False):
        """`value` is the name and the type of a variable that the opening declares."""
        self.emit(f"{opening} {{".strip())
        self.indent, self.loops = self.indent + 1, self.loops + is_loop
        if value:
            self.scope.values[value[1]].append(value[0])
        yield
        if value:
            self.scope.values[value[1]].remove(value[0])
        self.indent, self.loops = self.indent - 1, self.loops - is_loop
        self.emit(closing)

    def expression(self, kind):
        return self.make.of(kind, self.rng.choice([1, 2, 2, 3]))

    def add_variable(self, text, kind):
        self.targets.append((text, kind))
        self.scope.values[kind].append(text)

    def declare(self, scalars):
        self.emit("u32 hash = 1;")
        for _ in range(scalars):
            kind, name = self.make.any_type(), self.program.name("v")
            self.emit(f"{'volatile ' * (self.rng.random() < 0.08)}{kind} {name} = {self.make.of(kind, 1)};")
            self.add_variable(name, kind)
        kind, name, length = self.make.any_type(), self.program.name("a"), self.rng.randint(3, 19)
        self.emit(f"{kind} {name}[{length}] = {{{', '.join(self.make.leaf(kind) for _ in range(3))}}};")
        self.scope.arrays.append((name, kind, length))
        self.writable.append((name, kind, length))

    def statements(self, depth):
        for _ in range(self.rng.randint(1, 2)):
            self.statement(depth)

    def statement(self, depth):
        choices = [self.assignment] * 3 + [self.element, self.observation]
        if self.loops:
            choices.append(self.escape)
        if self.is_kernel:
            choices.append(self.structure)
        if depth > 0:
            choices += [self.branch, self.branch, self.switch, self.jump]
            choices += [self.loop, self.loop] * (self.loops < 1 + self.is_kernel)
        if self.is_kernel and depth > 0 and not self.loops:
            choices += [self.map_loop] * 5 + [self.reduction, self.vectors] * 2 + [self.block_move]
        self.rng.choice(choices)(depth - 1)

    def assignment(self, depth):
        target, kind = self.rng.choice(self.targets)
        operators = (
            ["=", "+=", "-=", "*="]
            if kind.is_float or kind.name in ("u32", "u64", "i8", "u8")
            else ["=", "^="]
        )
        self.emit(f"{target} {self.rng.choice(operators)} {self.expression(kind)};")

    def element(self, depth):
        name, kind, length = self.rng.choice(self.writable)
        self.emit(f"{name}[{self.make.index(length)}] = {self.expression(kind)};")

    def observation(self, depth):
        kind = self.make.any_type()
        self.emit(mix(self.expression(kind), kind))

    def escape(self, depth):
        self.emit(f"if ({self.make.condition(1)}) {self.rng.choice(['break', 'continue'])};")

    def structure(self, depth):
        a, b = self.rng.sample(["s0", "s1"], 2)
        self.emit(
            self.rng.choice(
                [f"{a} = {b};", f"{a} = rebuild({b});", f"update(&{a}, &{self.rng.choice([a, b])});"]
            )
        )

    def branch(self, depth):
        with self.block(f"if ({self.make.condition(2)})"):
            self.statements(depth)
            if self.rng.random() < 0.5:
                self.lines.append("    " * (self.indent - 1) + "} else {")
                self.statements(depth)

    def switch(self, depth):
        rng, kind = self.rng, self.rng.choice(INTEGERS)
        spacing, offset = rng.choice([1, 1, 1, 37, 1 << 20]), rng.choice([0, 0, -3, 100])
        labels = [f"case {key * spacing + offset}" for key in rng.sample(range(8), rng.randint(2, 7))]
        with self.block(f"switch ((i32)({self.make.of(kind, 1)} & 7) * {spacing} + {offset})"):
            for label in rng.sample([*labels, "default"], len(labels)):
                self.emit(f"{label}:;")
                self.statement(0)
                if rng.random() < 0.7:
                    self.emit("break;")

    def jump(self, depth):
        label = self.program.name("skip")
        self.emit(f"if ({self.make.condition(1)}) goto {label};")
        self.statements(depth)
        self.emit(f"{label}:;")

    def loop(self, depth):
        name, kind = self.program.name("k"), self.rng.choice(INTEGERS)
        trips = self.rng.choice([str(self.rng.randint(1, 9)), f"(i32)({self.make.index(7)})"])
        opening, closing = self.rng.choice(
            [
                (
                    f"for ({kind} {name} = 0, end = {trips}; {name} < end; {name} += {self.rng.randint(1, 3)})",
                    "}",
                ),
                (f"for ({kind} {name} = {trips}; {name} > 0; {name}--)", "}"),
                (f"{{ {kind} {name} = {trips}; do", f"}} while ({name}-- > 1); }}"),
            ]
        )
        with self.block(opening, closing, (name, kind), is_loop=True):
            self.statements(depth)

    def lane_expressions(self, kind, operands):
        """Expressions of a loop's own elements, mostly in one type, as in the loops that get vectorised."""
        values = defaultdict(list)
        for text, element in operands:
            values[element] += [text] * 3
        values[kind] += self.scope.values[kind][:1]
        return Expressions(
            self.rng, Scope(values, loyalty=0.95), [kind] * 4 + [element for _, element in operands]
        )

    def operands(self, kind):
        """Elements near index i, which stays below n - 8."""
        rng, others = self.rng, [kind, self.rng.choice([kind, self.make.any_type()])]
        places = ["i"] * 6 + [f"i + {rng.randint(1, 8)}"] * 3 + ["n - 1 - i", "i / 2"]
        found = [(f"{rng.choice(['in', 'in', 'in', 'out'])}_{t}[{rng.choice(places)}]", t) for t in others]
        return found + [("i", Type("i32"))] * (rng.random() < 0.15)

    def sweep(self):
        rng = self.rng
        start, end = (
            rng.choice([0, 0, 1, 3, 5]),
            rng.choice(["n - 8", "n - 8", f"n - {rng.randint(9, 40)}", rng.randint(6, 32)]),
        )
        if rng.random() < 0.1:
            return f"for (i32 i = {end} - 1; i >= {start}; i--)"
        return f"for (i32 i = {start}; i < {end}; {rng.choice(['i++'] * 8 + ['i += 2'])})"

    def map_loop(self, depth):
        rng = self.rng
        with self.block(self.sweep()):
            for _ in range(rng.choice([1, 1, 2])):
                kind = self.make.any_type()
                make = self.lane_expressions(kind, self.operands(kind))
                guard = f"if ({make.condition(0)}) " * (rng.random() < 0.15)
                self.emit(
                    f"{guard}out_{kind}[i + {rng.choice([0, 0, 0, 1, 4, 7])}] = {make.of(kind, rng.randint(1, 3))};"
                )

    def reduction(self, depth):
        rng, (target, kind) = self.rng, self.rng.choice(self.targets)
        term = self.lane_expressions(kind, self.operands(kind)).of(kind, rng.randint(0, 2))
        wide = kind if kind.is_float else f"u{max(kind.bits, 32)}"
        steps = [f"({wide}){target} {operator} {term}" for operator in ("++" if kind.is_float else "++^|&*")]
        if kind != F16:
            steps += [f"PICK({operator}, {term}, ({kind}){target})" for operator in "<>"]
        with self.block(self.sweep()):
            self.emit(f"{target} = {rng.choice(steps)};")

    def vectors(self, depth):
        rng, kind = self.rng, self.make.any_type()
        lanes = rng.choice([2, 4, 8, *[max(128 // kind.bits, 2)] * 3])
        other = rng.choice([t for t in TYPES if t.is_float or not kind.is_float])
        vector, unsigned = self.program.vector(kind, lanes), self.program.vector(Type(f"u{kind.bits}"), lanes)

        def load():
            return f"*(const {vector} *)(in_{kind} + {rng.randrange(MIN_LENGTH - lanes)})"

        def step():
            a, b = rng.choice(["p", "q"]), rng.choice(["p", "q", f"({vector})({self.make.leaf(kind)})"])
            picks = ", ".join(str(rng.randrange(2 * lanes)) for _ in range(lanes))
            options = [f"__builtin_shufflevector(p, q, {picks})", f"p {rng.choice('<>')} q ? {a} : {b}"]
            if kind.is_float:
                return rng.choice([*options, f"-{a}", *(f"{a} {operator} {b}" for operator in "+-*/")])
            options += [f"({vector})(({unsigned}){a} {operator} ({unsigned}){b})" for operator in "+-*&|^"]
            options += [f"{a} >> ({b} & ({kind}){kind.bits - 1})", f"{a} / (({b} | ({kind})2) & ({kind})-2)"]
            options += [
                f"__builtin_elementwise_{rng.choice(['min', 'max'])}(p, q)",
                f"({vector})({a} == {b})",
            ]
            return rng.choice(options)

        with self.block(f"{{ {vector} p = {load()}, q = {load()};", "} }"):
            for _ in range(rng.randint(1, 4)):
                self.emit(f"{rng.choice('ppq')} = {step()};")
            self.emit(
                f"p[{rng.choice([rng.randrange(lanes), self.make.index(lanes)])}] = {self.make.leaf(kind)};"
            )
            self.emit(mix(f"q[{self.make.index(lanes)}]", kind))
            target = self.program.vector(other, lanes)
            self.emit(
                f"*({target} *)(out_{other} + {rng.randrange(MIN_LENGTH - lanes)}) = __builtin_convertvector(p, {target});"
            )

    def block_move(self, depth):
        rng, kind = self.rng, self.rng.choice(INTEGERS)
        to, source = (
            f"(char *){name}_{kind} + {rng.randrange(9)}" for name in ("out", rng.choice(["in", "out"]))
        )
        size = rng.choice([rng.randrange(32), self.make.index(32)])
        self.emit(
            rng.choice([f"memmove({to}, {source}, {size});", f"memset({to}, {self.make.leaf(U32)}, {size});"])
        )

    def observe_all(self):
        for target, kind in self.targets:
            self.emit(mix(target, kind))
        name, kind, length = self.writable[0]
        self.emit(f"for (i32 i = 0; i < {length}; i++) {mix(f'{name}[i]', kind)}")


class Program:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        # Each program leans on a few types, so that they meet often.
        self.types = TYPES + rng.sample(TYPES, 2) * 4 + [F32, U32] * 2
        self.numbers, self.vector_types, self.tables, self.functions = count(), {}, [], []
        self.fields = [(f"m{index}", rng.choice(self.types)) for index in range(rng.randint(1, 5))]

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def vector(self, kind, lanes):
        attributes = f"ext_vector_type({lanes}), aligned({kind.bits // 8})"
        self.vector_types[f"typedef {kind} {kind}x{lanes} __attribute__(({attributes}));"] = None
        return f"{kind}x{lanes}"

    def scope(self, values):
        scope = Scope(arrays=list(self.tables), functions=list(self.functions))
        for text, kind in values:
            scope.values[kind].append(text)
        return scope

    def table(self):
        kind, name = self.rng.choice(self.types), self.name("table")
        entries = ", ".join(Expressions(self.rng, None, None).constant(kind) for _ in range(TABLE_LENGTH))
        self.tables.append((name, kind, TABLE_LENGTH))
        return [f"static const {self.rng.choice(['', '', 'volatile '])}{kind} {name}[] = {{{entries}}};"]

    def function(self, name, result, parameters):
        values = [(f"p{index}", kind) for index, kind in enumerate(parameters)]
        body = Body(self, self.scope(values), is_kernel=False)
        body.declare(2)
        body.statement(1)
        body.observe_all()
        body.scope.values[U32].append("hash")
        body.emit(
            f"return {body.make.of(result, 1)} + {body.make.convert('(hash % 64)', U32, result)};"
            if result.is_float
            else f"return {body.make.of(result, 1)} ^ hash;"
        )
        attribute = self.rng.choice(["", "__attribute__((noinline)) "])
        return [
            f"static {attribute}{result} {name}({', '.join(f'{t} {p}' for p, t in values)}) {{",
            *body.lines,
            "}",
        ]

    def family(self):
        """One function, or two of the same type behind pointers."""
        rng = self.rng
        result, *parameters = (rng.choice(self.types) for _ in range(rng.choice([2, 3, 4, 12])))
        names = [self.name("fn") for _ in range(rng.randint(1, 2))]
        lines = [line for name in names for line in self.function(name, result, parameters)]
        callee = names[0]
        if len(names) > 1:
            lines.append(f"static __typeof__({callee}) *const {callee}_table[] = {{{', '.join(names)}}};")
            callee = rng.choice([f"{callee}_table[{{}} & 1]", f"({{}} & 2 ? {names[0]} : {names[1]})"])
        self.functions.append((callee, result, parameters))
        return lines

    def structure(self):
        rng, members = self.rng, " ".join(f"{kind} {name};" for name, kind in self.fields)
        packed = rng.choice(["", "", "__attribute__((packed)) "])
        name, kind = rng.choice(self.fields)

        def changed(*owners):
            scope = self.scope((f"{owner}{name}", kind) for owner in owners for name, kind in self.fields)
            return Expressions(rng, Scope(scope.values), self.types).of(kind, 2)

        return [
            f"typedef struct {packed}{{ {members} u32 low : 5; i32 high : 13; }} Record;",
            f"static __attribute__((noinline)) Record rebuild(Record r) {{ r.{name} = {changed('r.')}; r.low++; return r; }}",
            f"static void update(Record *a, const Record *b) {{ a->{name} = {changed('a->', 'b->')}; a->high += b->low; }}",
        ]

    def kernel(self):
        scope = self.scope((f"in_{kind}[{self.rng.randrange(MIN_LENGTH)}]", kind) for kind in TYPES * 2)
        body = Body(self, scope, is_kernel=True)
        for index, kind in enumerate(TYPES):
            restrict = self.rng.choice(["", "restrict "])
            body.emit(
                f"const {kind} *in_{kind} = bk_data(args, {index}); {kind} *{restrict}out_{kind} = bk_data(args, {index + len(TYPES)});"
            )
        body.emit(f"u32 *trace = bk_data(args, {2 * len(TYPES)}); const i32 n = bk_count(args, 0);")
        body.declare(self.rng.choice([4, 6, 8, 24]))
        for record in ("s0", "s1"):
            body.emit(
                f"Record {record} = {{{', '.join(body.make.leaf(kind) for _, kind in self.fields)}, n}};"
            )
        for record in ("s0", "s1"):
            for name, kind in self.fields:
                body.add_variable(f"{record}.{name}", kind)
        for kind in self.rng.sample(TYPES, 2):
            scope.arrays += [(f"in_{kind}", kind, "n"), (f"out_{kind}", kind, "n")]
            body.writable.append(scope.arrays[-1])
        for step in range(self.rng.randint(6, LOG_LENGTH - 4)):
            body.statement(2)
            body.emit(f"trace[{step}] = {mix(*self.rng.choice(body.targets))}")
        body.observe_all()
        body.emit(f"trace[{LOG_LENGTH - 1}] = hash + s0.high * s1.low + s1.high;")
        return ["BLOBKIT_KERNEL(args) {", *body.lines, "}"]

    def text(self):
        typedefs = " ".join(f"typedef {'u' * (not t.is_signed)}int{t.bits}_t {t};" for t in INTEGERS)
        prelude = PRELUDE.format(
            typedefs=typedefs, half=self.rng.choice(["_Float16", "__fp16"]), helpers=HELPERS
        )
        parts = [self.table, self.table, self.structure, *[self.family] * self.rng.randint(0, 2), self.kernel]
        lines = [line for part in parts for line in part()]
        return "\n".join([prelude, *self.vector_types, *lines, ""])


def random_program(seed):
    return CSource(Program(seed).text(), f"seed_{seed}.c")


def random_trials(seed):
    rng = np.random.default_rng(seed)

    def trial(length, skew):
        arrays = [random_values(rng, DTYPES[kind.name], length) for kind in TYPES]
        return Trial(arrays, [*arrays, np.zeros(LOG_LENGTH, np.uint32)], skew)

    return [trial(MIN_LENGTH + int(rng.integers(spread)), int(rng.integers(8))) for spread in (8, 40, 120)]
