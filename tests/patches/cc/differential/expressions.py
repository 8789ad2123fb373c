"""Random C expressions that have no side effects and no undefined behaviour.

Integer arithmetic that could overflow is done unsigned, or in a wider type. Nothing here lets the sign or
the payload of a NaN reach a result, since C leaves both open.
"""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Type:
    name: str  # also its typedef in the program

    @property
    def bits(self):
        return int(self.name[1:])

    @property
    def is_float(self):
        return self.name[0] == "f"

    @property
    def is_signed(self):
        return self.name[0] == "i"

    @property
    def limits(self):
        return (
            (-(1 << self.bits - 1), (1 << self.bits - 1) - 1) if self.is_signed else (0, (1 << self.bits) - 1)
        )

    def __str__(self):
        return self.name


INTEGERS = [Type(f"{sign}{bits}") for bits in (8, 16, 32, 64) for sign in "iu"]
FLOATS = F16, F32, F64 = [Type(f"f{bits}") for bits in (16, 32, 64)]
TYPES = INTEGERS + FLOATS
I32, U32, I64, U64 = INTEGERS[4:]
WHOLE_LIMIT = 8
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")

HELPERS = """\
#define WITH(name, value, result) ({ __auto_type name = (value); result; })
#define TO_INTEGER(type, low, high, x) WITH(v_, x, v_ > low && v_ < high ? (type)v_ : (type)3)
#define CLAMP(low, high, x) WITH(c_, x, c_ < low ? low : c_ > high ? high : c_)
#define PICK(op, a, b) WITH(a_, a, WITH(b_, b, a_ op b_ ? a_ : b_))
#define OVERFLOWS(op, type, a, b) ({ type r_; __builtin_##op##_overflow((type)(a), (type)(b), &r_); })
"""


@dataclass
class Scope:
    """What an expression may use."""

    values: dict = field(default_factory=lambda: defaultdict(list))  # by type
    arrays: list = field(default_factory=list)  # (name, type, length as C text)
    functions: list = field(default_factory=list)  # (callee, with {} for an index, result, parameters)
    loyalty: float = 0.6  # how often a leaf has the type of its expression


class Expressions:
    """With `whole`, every float is a small whole number, so that -ffast-math may change no result."""

    def __init__(self, rng, scope, types, whole=False):
        self.rng, self.scope, self.types = rng, scope, types
        self.whole = whole

    def tamed(self, text, kind):
        if not (self.whole and kind.is_float):
            return text
        return f"({kind})({self.convert(text, kind, I32)} % {WHOLE_LIMIT})"

    def any_type(self):
        return self.rng.choice(self.types)

    def constant(self, kind):
        rng = self.rng
        if kind.is_float and self.whole:
            return f"({kind}){rng.randrange(1 - WHOLE_LIMIT, WHOLE_LIMIT)}"
        if kind.is_float:
            value = rng.choice(
                [0.0, -0.0, 0.5, 1.0, -1.0, 2.0, 3.0, 10.0, 128.0, 255.0, *[rng.gauss(0, 20)] * 8]
            )
            return f"({kind}){value!r}"
        low, high = kind.limits
        power = 1 << rng.randrange(kind.bits)
        value = rng.choice(
            [low, high, power, power - 1, -power, rng.getrandbits(64), *[rng.randint(-9, 300)] * 4]
        )
        return f"({kind}){value % (1 << kind.bits):#x}u"

    def index(self, length):
        return f"{self.of(U32, 0)} % {length}"

    def leaf(self, kind):
        text = self.any_leaf(kind)
        is_input = text.startswith(f"in_{kind}[")
        return text if is_input else self.tamed(text, kind)

    def any_leaf(self, kind):
        rng, draw = self.rng, self.rng.random()
        if draw < 0.15:
            return self.constant(kind)
        if draw < 0.3 and self.scope.arrays:
            name, element, length = rng.choice(self.scope.arrays)
            return self.convert(f"{name}[{self.index(length)}]", element, kind)
        # Some come from any type, so that a type with few variables is not always the same few values.
        keeps_type = self.scope.values[kind] and rng.random() < self.scope.loyalty
        source = kind if keeps_type else rng.choice([t for t in TYPES for _ in self.scope.values[t]])
        return self.convert(rng.choice(self.scope.values[source]), source, kind)

    def convert(self, text, source, target):
        if source == target:
            return text
        if source.is_float and not target.is_float:
            low, high = (float(limit) * 0.99 for limit in target.limits)
            suffix = "" if source == F64 else "f"
            return f"TO_INTEGER({target}, {low}{suffix}, {high}{suffix}, {'(f32)' * (source == F16)}{text})"
        return f"({target}){text}"

    def of(self, kind, depth):
        """An expression of exactly this type, which binds as tightly as a cast."""
        if depth <= 0:
            return self.leaf(kind)
        own = [self.float_arithmetic] * 6 + [self.float_function] * 2
        if not kind.is_float:
            own = [self.wrapping] * 4 + [self.widening, self.shift, self.division, self.bit_trick, self.truth]
        make = self.rng.choice([*own, self.conversion, self.conversion, self.selection, self.call])
        text = make(kind, depth - 1)
        return text if make == self.selection else self.tamed(text, kind)

    def pair(self, kind, depth):
        return self.rng.sample([self.of(kind, depth), self.of(kind, self.rng.randint(0, depth))], 2)

    def condition(self, depth):
        rng, kind = self.rng, self.any_type()
        if depth > 0 and rng.random() < 0.35:
            joint = rng.choice(["&&", "||", "&", "|", "^"])
            return f"{rng.choice(['', '!'])}({self.condition(depth - 1)} {joint} {self.condition(depth - 1)})"
        if not kind.is_float and rng.random() < 0.25:
            return f"!({self.of(kind, depth)} & {1 << rng.randrange(7)})"
        a, b = self.pair(kind, depth)
        return f"({a} {rng.choice(COMPARISONS + COMPARISONS[:4])} {b})"

    def conversion(self, kind, depth):
        source = self.any_type()
        return self.convert(self.of(source, depth), source, kind)

    def selection(self, kind, depth):
        a, b = self.pair(kind, depth)
        if self.rng.random() < 0.4:
            cast = "(f32)" * (kind == F16)
            return f"({kind})PICK({self.rng.choice(COMPARISONS[:4])}, {cast}{a}, {cast}{b})"
        return f"({kind})({self.condition(depth)} ? {a} : {b})"

    def call(self, kind, depth):
        if not self.scope.functions:
            return self.of(kind, depth + 1)
        callee, result, parameters = self.rng.choice(self.scope.functions)
        arguments = ", ".join(self.of(parameter, 0) for parameter in parameters)
        return self.convert(f"{callee.format(self.of(U32, 0))}({arguments})", result, kind)

    def wrapping(self, kind, depth):
        (a, b), unsigned = self.pair(kind, depth), U64 if kind.bits == 64 else U32
        operator, prefix = self.rng.choice("++--**&|^"), self.rng.choice(["", "", "", "~", "-"])
        return f"({kind})(({unsigned}){a} {operator} {prefix}({unsigned}){b})"

    def widening(self, kind, depth):
        """Signed arithmetic with room to spare, then its high part or a saturation."""
        narrow = self.rng.choice([Type(name) for name in ("i8", "u8", "i16", "i32", "u32")])
        wide = {"i32": I64, "u32": U64}.get(narrow.name, I32)
        a, b = self.pair(narrow, depth)
        value = f"({wide}){a} {self.rng.choice('+-*')} {b}"
        if self.rng.random() < 0.5:
            return f"({kind})(({value}) >> {self.rng.choice([0, 1, narrow.bits - 1, narrow.bits])})"
        return f"({kind})CLAMP(({wide}){narrow.limits[0]}, ({wide}){narrow.limits[1]}, {value})"

    def shift(self, kind, depth):
        rng, width = self.rng, max(kind.bits, 32)
        count = rng.choice(
            [str(rng.randrange(kind.bits)), f"({self.of(U32, 0)} & {rng.choice([kind.bits, width]) - 1})"]
        )
        value = self.of(kind, depth)
        return rng.choice(
            [
                f"({kind})((u{width}){value} << {count})",
                f"({kind})({value} >> {count})",
                f"({kind})__builtin_rotate{rng.choice(['left', 'right'])}{kind.bits}({value}, {count})",
            ]
        )

    def division(self, kind, depth):
        rng, (a, b) = self.rng, self.pair(kind, depth)
        variable = f"(({b} | 2) & ~1)" if kind.is_signed else f"({b} | 1)"  # neither 0 nor -1
        operator, constants = rng.choice("/%"), rng.sample([2, 3, 7, 10, 64, 255, 1000, -8, -5], 2)
        return f"({kind})({a} {operator} {rng.choice([variable, variable, *constants])})"

    def bit_trick(self, kind, depth):
        rng, value, suffix = self.rng, self.of(kind, depth), "ll" * (kind.bits == 64)
        zeros = f"__builtin_{rng.choice(['clz', 'ctz'])}{suffix}"
        return rng.choice(
            [
                f"({kind})__builtin_popcount{suffix}({value})",
                f"({kind})WITH(z_, {value}, z_ ? {zeros}(z_) : {kind.bits})",
                f"({kind})__builtin_bswap{max(kind.bits, 16)}({value})",
                f"({kind})WITH(n_, {value}, n_ < 0 ? -(u{max(kind.bits, 32)})n_ : n_)",
            ]
        )

    def truth(self, kind, depth):
        if self.rng.random() < 0.2:
            a, b = self.pair(kind, depth)
            return f"({kind})OVERFLOWS({self.rng.choice(['add', 'sub', 'mul'])}, {kind}, {a}, {b})"
        return f"({kind}){self.rng.choice(['', '-'])}{self.condition(depth)}"

    def float_arithmetic(self, kind, depth):
        a, b = self.pair(kind, depth)
        third = self.rng.choice(["", "", f" + {self.leaf(kind)}"])
        operators = "++--***" if self.whole else "++--***/"
        return f"({kind})({self.rng.choice(['', '', '', '-'])}{a} {self.rng.choice(operators)} {b}{third})"

    def float_function(self, kind, depth):
        """Only functions whose results are exact, so that every libm agrees."""
        rng, (a, b), f = self.rng, self.pair(kind, depth), "" if kind == F64 else "f"
        if self.whole:
            return f"({kind})" + rng.choice([f"fabs{f}({a})", f"fmin{f}({a}, {b})", f"fmax{f}({a}, {b})"])
        return f"({kind})" + rng.choice(
            [
                *[f"{rng.choice(['floor', 'ceil', 'trunc', 'rint', 'round', 'fabs', 'fabs'])}{f}({a})"] * 4,
                f"sqrt{f}(fabs{f}({a}))",
                f"({rng.choice(['fmin', 'fmax'])}{f}({a}, {b}) + 0)",  # the sum settles the sign of a zero
                f"copysign{f}({a}, {self.of(I32, 0)})",
                rng.choice([f"fmod{f}({a}, {b})", f"ldexp{f}({a}, {self.of(I32, 0)} % 9)"]),
            ]
        )
