"""Random C statements. Every loop is bounded by its own header, and every index is in range."""

from collections import defaultdict
from contextlib import contextmanager

from tests.patches.cc.differential.expressions import F16, F64, INTEGERS, TYPES, U32, Expressions, Scope, Type

MIN_LENGTH = 40  # of the kernel's operands


def mix(value, kind):
    function = "mix_f64" if kind == F64 else "mix_f32" if kind.is_float else "mix"
    return f"hash = {function}(hash, {value});"


class Body:
    """The statements of one function."""

    def __init__(self, program, scope, *, is_kernel):
        self.program, self.rng, self.scope, self.is_kernel = program, program.rng, scope, is_kernel
        self.make = Expressions(self.rng, scope, program.types, program.whole)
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
        if kind.is_float and self.program.whole:
            operators.remove("*=")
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
        stride = self.rng.randint(1, 3)
        opening, closing = self.rng.choice(
            [
                (
                    f"for ({kind} {name} = 0, end = {trips}; {name} < end; {name} += {stride})",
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
        types = [kind] * 4 + [element for _, element in operands]
        return Expressions(self.rng, Scope(values, loyalty=0.95), types, self.program.whole)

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
                offset = rng.choice([0, 0, 0, 1, 4, 7])
                self.emit(f"{guard}out_{kind}[i + {offset}] = {make.of(kind, rng.randint(1, 3))};")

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
                operators = "+-" if self.program.whole else "+-*/"
                return rng.choice([*options, f"-{a}", *(f"{a} {operator} {b}" for operator in operators)])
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
            target, offset = self.program.vector(other, lanes), rng.randrange(MIN_LENGTH - lanes)
            self.emit(f"*({target} *)(out_{other} + {offset}) = __builtin_convertvector(p, {target});")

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
