"""Making a host build flush subnormals where a SHAVE does, by rewriting its LLVM assembly.

The limits are in guard.c's table, so one build serves every chip, and also keeps subnormals when asked.
"""

from __future__ import annotations

import re
from itertools import count

_TYPE = r"(?:half|float|<\d+ x (?:half|float)>)"
_FLAGS = r"(?:(?:tail|nnan|ninf|nsz|arcp|contract|afn|reassoc|fast) )*"
_VALUE = r"(?:<[^>]*>|splat \([^)]*\)|[^\s,()]+)"
_DEFINITION = re.compile(rf"  (?P<name>%[\w.]+) = (?P<verb>{_FLAGS}\w+ {_FLAGS})(?P<rest>.*)")
_ARITHMETIC = re.compile(rf"(?P<type>{_TYPE}) (?P<a>{_VALUE}), (?P<b>{_VALUE})(?P<tail>.*)")
_CONVERSION = re.compile(rf"(?P<type>{_TYPE}) (?P<a>{_VALUE}) to (?P<to><[^>]*>|\w+)(?P<tail>.*)")
_CALL = re.compile(
    rf"(?P<head>[^@]*?(?P<type>{_TYPE}) @(?:llvm\.)?(?P<callee>[a-z]+\d*p?)(?:\.\w+)?)"
    r"\((?P<given>.*)\)(?P<tail>.*)"
)
_ARGUMENT = re.compile(rf"(?P<type>{_TYPE}) (?:noundef )?(?P<a>%[\w.]+)")
# The SHAVE's library computes these results in floats. It makes those of the other functions from bits.
_COMPUTED = re.compile(r"(a?(sin|tan)h?|atan2|erfc?|exp(2|10)?|pow|hypot|tgamma|fdim|log1p)f?")
# On halves, these see a subnormal whole. The compiler works out the others between two conversions.
_UNFLUSHED = ("fabs", "copysign", "minnum", "maxnum", "floor", "ceil")


def with_flushing(module: bytes) -> bytes:
    rewriter = _Rewriter()
    for line in module.decode("latin-1").split("\n"):
        rewriter.add(line)
    return "\n".join([*rewriter.lines, _LIMIT]).encode("latin-1")


class _Rewriter:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names = (f"%flush.{number}" for number in count())

    def add(self, line: str) -> None:
        definition = _DEFINITION.fullmatch(line)
        if not (definition and self._rewrite(*definition.groups())):
            self.lines.append(line)

    def _rewrite(self, name: str, verb: str, rest: str) -> bool:
        words = set(verb.split())
        widens = "frem" in words and "half" in rest  # clang's fmodf of two halves
        if (widens or words & {"fadd", "fsub", "fmul", "fdiv"}) and (found := _ARITHMETIC.fullmatch(rest)):
            type = found["type"]
            a, b = (self._flushed(type, found[side]) for side in "ab")
            self._define(name, type, f"{verb}{type} {a}, {b}{found['tail']}")
        elif words & {"fpext", "fptrunc"} and (found := _CONVERSION.fullmatch(rest)):
            type = found["type"]
            # Doubles are in software, which sees a float whole. A half is first widened by the hardware.
            if "half" in type:
                self.lines.append(
                    f"  {name} = {verb}{type} {self._flushed(type, found['a'])} to {found['to']}"
                )
            elif "half" in found["to"]:
                self._define(name, found["to"], verb + rest)
            else:
                return False
        elif "call" in words and (found := _CALL.fullmatch(rest)):
            if "half" in found["type"] and found["callee"] not in _UNFLUSHED and "@llvm." in rest:
                given = _ARGUMENT.sub(lambda one: f"{one[1]} {self._flushed(one[1], one[2])}", found["given"])
                self._define(name, found["type"], f"{verb}{found['head']}({given}){found['tail']}")
            elif _COMPUTED.fullmatch(found["callee"]):
                self._define(name, found["type"], verb + rest)
            else:
                return False
        else:
            return False
        return True

    def _flushed(self, type: str, value: str, name: str = "") -> str:
        name = name or next(self._names)
        self.lines.append(_flushing(type, value, name, next(self._names)))
        return name

    def _define(self, name: str, type: str, instruction: str) -> None:
        exact = next(self._names)
        self.lines.append(f"  {exact} = {instruction}")
        self._flushed(type, exact, name)


_LIMIT = "declare i32 @__flush_limit(i32)\n"


def _flushing(type: str, value: str, result: str, own: str) -> str:
    """Lines that define `result`, and names that start with `own`.

    They are no function, since LLVM makes invalid WebAssembly of some calls that return a vector of halves.
    """
    width = 16 if "half" in type else 32
    lanes = re.match(r"<(\d+)", type)
    count = int(lanes[1]) if lanes else 1
    bits = f"<{count} x i{width}>"
    parts = f"<{32 // width} x i{width}>"
    return f"""\
  {own}.word = call i32 @__flush_limit(i32 {width})
  {own}.parts = bitcast i32 {own}.word to {parts}
  {own}.limit = shufflevector {parts} {own}.parts, {parts} poison, <{count} x i32> zeroinitializer
  {own}.bits = bitcast {type} {value} to {bits}
  {own}.sign = and {bits} {own}.bits, splat (i{width} {-(1 << width - 1)})
  {own}.size = xor {bits} {own}.bits, {own}.sign
  {own}.small = icmp ule {bits} {own}.size, {own}.limit
  {own}.kept = select <{count} x i1> {own}.small, {bits} {own}.sign, {bits} {own}.bits
  {result} = bitcast {bits} {own}.kept to {type}"""
