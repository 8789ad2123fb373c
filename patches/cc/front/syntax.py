"""LLVM's text syntax below the level of an instruction: tokens, types and constants."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping

from blobkit._base.errors import CompileError
from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import Aggregate, Const, Symbol, Type, Value

_TOKEN = re.compile(r'[%@c!]?"[^"]*"|[%@!#]?[-+\w.$]+|[^\s;]|;.*')
_SIMPLE_TYPES = {"ptr": ssa.I32, "half": ssa.F16, "float": ssa.F32, "double": ssa.F64, "void": ssa.VOID}
_SIMPLE_TYPES |= {"metadata": ssa.VOID, "label": ssa.VOID}
_OTHER_TYPES = ("bfloat", "fp128", "target")
_EXPRESSIONS = ("getelementptr", "inttoptr", "ptrtoint", "ptrtoaddr", "bitcast", "trunc", "add", "sub", "xor")
_WORD_CONSTANTS = {"true": 1, "false": 0, "null": 0, "zeroinitializer": 0, "undef": 0, "poison": 0}
_NOT_ATTRIBUTES = frozenset(
    (*_SIMPLE_TYPES, *_OTHER_TYPES, *_EXPRESSIONS, *_WORD_CONSTANTS, "splat", "asm", "blockaddress")
)


def unescape(text: str) -> bytes:
    def byte(match: re.Match[bytes]) -> bytes:
        return b"\\" if match[1] == b"\\" else bytes([int(match[1], 16)])

    return re.sub(rb"\\(\\|[0-9A-Fa-f]{2})", byte, text.encode())


def symbol_name(token: str) -> str:
    """The name in `@name` or `@"name"`."""
    return unescape(token[1:].strip('"')).decode(errors="replace").removeprefix("\1")


def _is_integer_type(token: str) -> bool:
    return token[0] == "i" and token[1:].isdigit()


class Cursor:
    """Reads one line of a module."""

    def __init__(self, line: str, named_types: Mapping[str, str], symbol: Callable[[str], str]) -> None:
        self._tokens = [*_TOKEN.findall(line), ";"]
        self._position = 0
        self._named_types = named_types
        self._symbol = symbol

    def peek(self, ahead: int = 0) -> str:
        return self._tokens[min(self._position + ahead, len(self._tokens) - 1)]

    def take(self) -> str:
        self._position += 1
        return self._tokens[self._position - 1]

    def accept(self, token: str) -> bool:
        found = self._tokens[self._position] == token
        if found:
            self._position += 1
        return found

    def expect(self, token: str) -> None:
        found = self.take()
        assert found == token, f"{found} stands where {token} should"

    def attributes(self) -> frozenset[str]:
        """The keywords up to the next type or value, without their arguments."""
        words = []
        while (word := self.peek())[0].isalpha() and '"' not in word:
            if word in _NOT_ATTRIBUTES or _is_integer_type(word):
                break
            words.append(self.take())
            if word == "align":
                self.take()
            elif self.peek() == "(" and word not in ("nuw", "nusw", "nsw", "inbounds"):
                self._skip_parentheses()
        return frozenset(words)

    def _skip_parentheses(self) -> None:
        self.expect("(")
        depth = 1
        while depth:
            depth += {"(": 1, ")": -1}.get(self.take(), 0)

    def type(self) -> Type:
        token = self.take()
        if token in _SIMPLE_TYPES:
            return _SIMPLE_TYPES[token]
        if _is_integer_type(token):
            return ssa.integer(int(token[1:]))
        if token[0] == "%":
            return Cursor(self._named_types[token], self._named_types, self._symbol).type()
        if token == "{" or (token == "<" and self.accept("{")):
            members = []
            while not self.accept("}"):
                members.append(self.type())
                self.accept(",")
            packed = token == "<" and self.accept(">")
            return Type("struct", 0, len(members), tuple(members), packed)
        if token not in "<[":
            raise CompileError(f"the type {token} is not supported", "Use _Float16, float or double.")
        length = int(self.take())
        self.expect("x")
        element = self.type()
        self.expect(">" if token == "<" else "]")
        return ssa.vector(element, length) if token == "<" else Type("array", 0, length, (element,))

    def operand(self) -> Value:
        """A type, then a value."""
        type_ = self.type()
        self.attributes()
        return self.value(type_)

    def operands(self, closer: str) -> list[Value]:
        values = []
        while not self.accept(closer):
            values.append(self.operand())
            self.accept(",")
        return values

    def value(self, type_: Type) -> Value:
        token = self.take()
        if token[0] == "%":
            return self.local(token, type_)
        if token[0] == "@":
            return Symbol(self._symbol(symbol_name(token)))
        if token[0] in "-0123456789":
            return _number(token, type_)
        if token in _WORD_CONSTANTS or token[0] == "!":
            return Const(type_, _WORD_CONSTANTS.get(token, 0), token in ("undef", "poison"))
        if token in _EXPRESSIONS:
            return self._expression(token)
        return self._aggregate(token, type_)

    def _aggregate(self, token: str, type_: Type) -> Value:
        if token.startswith('c"'):
            return Aggregate(type_, tuple(Const(ssa.I8, byte) for byte in unescape(token[2:-1])))
        if token == "splat":
            self.take()
            elements = self.operands(")") * type_.length
        elif type_.packed:
            self.take()
            elements = self.operands("}")
            self.take()
        elif token in ("[", "{", "<"):
            elements = self.operands({"[": "]", "{": "}", "<": ">"}[token])
        else:
            raise CompileError("the address of a label is not supported", "Use a switch statement.")
        if type_.kind == "vector" and isinstance(elements[0], Const) and len(set(elements)) == 1:
            return Const(type_, elements[0].bits)
        return Aggregate(type_, tuple(elements))

    def _expression(self, op: str) -> Value:
        self.attributes()
        self.take()
        if op == "getelementptr":
            pointee = self.type()
            self.take()
            base, *indices = self.operands(")")
            return self.combine(
                "add", ssa.I32, base, ssa.constant(ssa.I32, split_indices(pointee, indices)[0])
            )
        first = self.operand()
        if self.accept("to"):
            type_ = self.type()
            self.expect(")")
            return self.combine("resize", type_, first)
        self.take()
        return self.combine(op, first.type, first, *self.operands(")"))

    def combine(self, op: str, type_: Type, first: Value, second: Value | None = None) -> Value:
        """The value of a constant expression."""
        if op == "resize" and type_ == first.type:
            return first
        if op == "resize" and isinstance(first, Const):
            return ssa.constant(type_, first.bits)
        if op == "add" and isinstance(second, Const):
            if isinstance(first, Symbol):
                return Symbol(first.name, first.offset + ssa.signed(second.bits))
            if isinstance(first, Const):
                return ssa.constant(type_, first.bits + second.bits)
        return self.compute(op, type_, [first] if second is None else [first, second])

    def compute(self, op: str, type_: Type, args: list[Value]) -> Value:
        raise CompileError(
            "an initialiser does arithmetic on addresses that the linker cannot do",
            "Compute the value inside a function.",
        )

    def local(self, name: str, type_: Type) -> Value:
        raise AssertionError(f"{name} is outside a function")


def _number(token: str, type_: Type) -> Const:
    if type_.kind == "int":
        return ssa.constant(type_, int(token))
    if token.startswith("0xH"):
        return Const(type_, int(token[3:], 16))
    if not token.startswith("0x"):
        return ssa.constant(type_, float(token))
    pattern = int(token, 16)
    is_finite = math.isfinite(ssa.float_value(pattern, 64))
    if type_ == ssa.F32 and not is_finite:  # by hand, to keep a NaN's payload
        sign = pattern >> 63
        exponent_and_payload = (pattern >> 29) & ssa.low_bits(31)
        return Const(type_, (sign << 31) | exponent_and_payload)
    return Const(type_, pattern) if type_ == ssa.F64 else ssa.constant(type_, ssa.float_value(pattern, 64))


def split_indices(pointee: Type, indices: list[Value]) -> tuple[int, list[tuple[Value, int]]]:
    """The bytes that `getelementptr` adds: a constant, and each variable index with its scale."""
    type_ = Type("array", members=(pointee,))
    offset = 0
    scaled: list[tuple[Value, int]] = []
    for index in indices:
        if isinstance(index, Const):
            position = ssa.signed(index.bits, index.type.bits)
            offset += ssa.offset_of(type_, position)
            type_ = type_.member(position)
        else:
            type_ = type_.members[0]
            scaled.append((index, ssa.size_of(type_)))
    return offset, scaled
