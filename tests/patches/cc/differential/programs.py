"""Seeded random C kernels, free of undefined behaviour, with their inputs.

A kernel has an input and an output of each type, all of length n, and a last output that logs a hash of its
variables after each top-level statement. Each statement stands on lines of its own and every variable is
initialised where it is declared, so any statement can be deleted: `sweep.py` shrinks failures that way.
"""

import random
import re
from itertools import count

import numpy as np

from blobkit._base.clang import CSource
from tests.patches.cc.differential.compare import DTYPES, Trial, random_values
from tests.patches.cc.differential.expressions import (
    F32,
    HELPERS,
    INTEGERS,
    TYPES,
    U32,
    WHOLE_LIMIT,
    Expressions,
    Scope,
)
from tests.patches.cc.differential.statements import MIN_LENGTH, Body, mix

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
static u32 mix(u32 hash, u64 value) {{
    return (hash ^ (u32)value) * 0x01000193u + (u32)(value >> 32) + (hash >> 15);
}}
static u32 mix_f32(u32 hash, f32 value) {{
    return mix(hash, value != value ? 1 : __builtin_bit_cast(u32, value));
}}
static u32 mix_f64(u32 hash, f64 value) {{
    return mix(hash, value != value ? 1 : __builtin_bit_cast(u64, value));
}}
"""


def prelude_for(half, whole):
    typedefs = " ".join(f"typedef {'u' * (not t.is_signed)}int{t.bits}_t {t};" for t in INTEGERS)
    prelude = PRELUDE.format(typedefs=typedefs, half=half, helpers=HELPERS)
    if whole:  # the sign of a zero is not kept
        return re.sub(r"value != value .*value\)\);", "(i64)value);", prelude)
    return prelude


class Program:
    def __init__(self, seed, whole=False):
        self.whole = whole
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
        entries = ", ".join(
            Expressions(self.rng, None, None, self.whole).constant(kind) for _ in range(TABLE_LENGTH)
        )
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
            return Expressions(rng, Scope(scope.values), self.types, self.whole).of(kind, 2)

        return [
            f"typedef struct {packed}{{ {members} u32 low : 5; i32 high : 13; }} Record;",
            f"static __attribute__((noinline)) Record rebuild(Record r) {{"
            f" r.{name} = {changed('r.')}; r.low++; return r; }}",
            f"static void update(Record *a, const Record *b) {{"
            f" a->{name} = {changed('a->', 'b->')}; a->high += b->low; }}",
        ]

    def kernel(self):
        scope = self.scope((f"in_{kind}[{self.rng.randrange(MIN_LENGTH)}]", kind) for kind in TYPES * 2)
        body = Body(self, scope, is_kernel=True)
        for index, kind in enumerate(TYPES):
            restrict = self.rng.choice(["", "restrict "])
            body.emit(
                f"const {kind} *in_{kind} = bk_data(args, {index});"
                f" {kind} *{restrict}out_{kind} = bk_data(args, {index + len(TYPES)});"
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
        prelude = prelude_for(self.rng.choice(["_Float16", "__fp16"]), self.whole)
        parts = [self.table, self.table, self.structure, *[self.family] * self.rng.randint(0, 2), self.kernel]
        lines = [line for part in parts for line in part()]
        return "\n".join([prelude, *self.vector_types, *lines, ""])


def random_program(seed, whole=False):
    """With `whole`, its floats are small whole numbers, for which -ffast-math must give the same results."""
    return CSource(Program(seed, whole).text(), f"seed_{seed}.c")


def random_trials(seed, whole=False):
    rng = np.random.default_rng(seed)

    def trial(length, skew):
        arrays = [random_values(rng, DTYPES[kind.name], length) for kind in TYPES]
        if whole:
            small = rng.integers(1 - WHOLE_LIMIT, WHOLE_LIMIT, (len(arrays), length))
            arrays = [
                y.astype(x.dtype) if x.dtype.kind == "f" else x for x, y in zip(arrays, small, strict=True)
            ]
        return Trial(arrays, [*arrays, np.zeros(LOG_LENGTH, np.uint32)], skew)

    return [trial(MIN_LENGTH + int(rng.integers(spread)), int(rng.integers(8))) for spread in (8, 40, 120)]
