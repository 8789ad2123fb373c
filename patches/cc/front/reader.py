"""Reads the LLVM text that clang writes. Functions and variables are parsed only when asked for."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

from blobkit._base.errors import CompileError, blaming
from blobkit.formats.kernels.kernel import MAX_TEXT_BYTES
from blobkit.patches.cc.front.syntax import Cursor, split_indices, symbol_name, unescape
from blobkit.patches.cc.ir import ssa
from blobkit.patches.cc.ir.ssa import (
    Aggregate,
    Block,
    Const,
    Data,
    Function,
    Inst,
    Location,
    Symbol,
    Type,
    Value,
)

MAX_FUNCTION_OPERATIONS = 40_000  # the allocator's memory grows with the square of this

_NAME = r'@(?:"[^"]*"|[-\w.$]+)'
_FUNCTION = re.compile(rf"^define ([^@\n]*)({_NAME})(.*)\n((?:[^}}\n].*\n|\n)*)\}}", re.M)
_VARIABLE = re.compile(rf"^({_NAME}) = ((?:[\w()]+ )*?)(global|constant|alias) (.*)", re.M)
_VARIABLE_VALUE = re.compile(r"#dbg_value\((?:!DIArgList\()?\w+ (%[-\w.$]+)[^!]*(!\d+)")
_TYPE_SUFFIX = re.compile(r"(\.(v\d+)?[ifp]\d+)+$")
_BINARY = "add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv frem"
_CASTS = "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp bitcast ptrtoint ptrtoaddr inttoptr"
_LISTS = "select fneg freeze extractelement insertelement shufflevector extractvalue insertvalue store"
_IGNORED = ("experimental.noalias", "assume", "dbg.", "prefetch", "donothing", "invariant.")


def inline_assembly() -> CompileError:
    return CompileError(
        "inline assembly is not supported", "Use <blobkit/shave.h>, or write the whole kernel in assembly."
    )


class Module:
    """One translation unit. `symbol` gives the program-wide name of each name that it mentions."""

    def __init__(self, text: str, symbol: Callable[[str], str], hidden_folder: str = "\0") -> None:
        self.text = text
        self.symbol = symbol
        self._hidden_folder = hidden_folder  # lines in these headers are charged to their callers
        self._locations: dict[str, Location | None] = {}
        self.types = dict(re.findall(r"^(%.*) = type (.*)", text, re.M))
        self._definitions = {symbol_name(match[2]): match for match in _FUNCTION.finditer(text)}
        for match in _VARIABLE.finditer(text):
            if "extern" not in match[2]:
                self._definitions[symbol_name(match[1])] = match

    def defines(self, name: str) -> bool:
        return name in self._definitions

    def exports(self) -> list[str]:
        return [
            name
            for name, match in self._definitions.items()
            if not re.search("internal|private|available_ext", match[1 if match.re is _FUNCTION else 2])
        ]

    def read(self, name: str) -> Function | Data | Symbol:
        """A definition, or for an alias the symbol that it stands for."""
        match = self._definitions[name]
        if match.re is _FUNCTION:
            if (size := match[4].count("\n") - match[4].count("#dbg_")) > MAX_FUNCTION_OPERATIONS:
                raise CompileError(
                    f"'{name}' has about {size:,} operations, and the limit is {MAX_FUNCTION_OPERATIONS:,}",
                    "Split it into noinline functions, or use loops and tables.",
                )
            return _FunctionReader(self).read(name, match[1], match[3], match[4])
        cursor = Cursor(match[4], self.types, self.symbol)
        if match[3] == "alias":
            return Symbol(self.symbol(symbol_name(re.findall(_NAME, match[4])[-1])))
        value = cursor.operand()
        stated = re.search(r", align (\d+)[^\"]*$", match[4])
        data = Data(self.symbol(name), bytearray(), int(stated[1]) if stated else 16, match[3] == "global")
        if ssa.size_of(value.type) <= MAX_TEXT_BYTES:
            data.content = bytearray(ssa.size_of(value.type))
            _lay_out(value, data, 0)
        elif not data.mutable:
            raise CompileError(
                f"the constant '{name}' is larger than a kernel's limit of {MAX_TEXT_BYTES:,} bytes",
                "Pass large tables as input tensors.",
            )
        return data

    @cached_property
    def metadata(self) -> dict[str, str]:
        return dict(re.findall(r"^(![0-9]+) = (.*)", self.text, re.M))

    @cached_property
    def attribute_groups(self) -> dict[str, str]:
        return dict(re.findall(r"^attributes (#\d+) = (.*)", self.text, re.M))

    def _field(self, node: str, name: str) -> str:
        match = re.search(rf'\b{name}: ("[^"]*"|[!\d]+)', self.metadata.get(node, ""))
        return match[1] if match else ""

    def _file(self, node: str) -> str:
        file = self._field(node, "file") or self._field(self._field(node, "scope"), "file")
        return unescape(self._field(file, "filename")[1:-1]).decode(errors="replace")

    def is_restrict(self, variable: str) -> bool:
        type_ = self._field(variable, "type")
        while re.search("DW_TAG_(const_type|volatile_type|typedef)", self.metadata.get(type_, "")):
            type_ = self._field(type_, "baseType")
        return "DW_TAG_restrict_type" in self.metadata.get(type_, "")

    def is_hidden(self, node: str) -> bool:
        return self._file(node).startswith(self._hidden_folder)

    def location(self, node: str) -> Location | None:
        if node not in self._locations:
            line = int(self._field(node, "line") or 0)
            caller = self._field(node, "inlinedAt")
            if caller and (not line or self.is_hidden(node)):
                self._locations[node] = self.location(caller)
            else:
                self._locations[node] = Location(self._file(node), line) if line else None
        return self._locations[node]


def _lay_out(value: Value, data: Data, offset: int) -> None:
    type_ = value.type
    if isinstance(value, Symbol):
        data.pointers.append((offset, value))
    elif isinstance(value, Aggregate):
        for index, element in enumerate(value.elements):
            _lay_out(element, data, offset + ssa.offset_of(type_, index))
    elif isinstance(value, Const) and value.bits:
        raw = value.bits.to_bytes((type_.scalar.bits + 7) // 8, "little") * max(type_.length, 1)
        data.content[offset : offset + len(raw)] = raw


class _Line(Cursor):
    def __init__(self, line: str, reader: _FunctionReader) -> None:
        super().__init__(line, reader.module.types, reader.module.symbol)
        self._reader = reader

    def local(self, name: str, type_: Type) -> Inst:
        return self._reader.values.setdefault(name, Inst("forward", type_))

    def compute(self, op: str, type_: Type, args: list[Value]) -> Value:
        writer = ssa.Writer(self._reader.preamble)
        return writer.resize(args[0], type_.bits) if op == "resize" else writer.emit(op, type_, *args)

    def block(self) -> Block:
        self.accept(",")
        self.accept("label")
        return self._reader.blocks[self.take()]


class _FunctionReader:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.values: dict[str, Inst] = {}
        self.blocks: defaultdict[str, Block] = defaultdict(Block)
        self.preamble: list[Inst] = []
        self._results: dict[Inst, Value] = {}
        self._writer = ssa.Writer([])

    def read(self, name: str, prefix: str, signature: str, body: str) -> Function:
        head = _Line(prefix + signature, self)
        head.attributes()
        function = Function(self.module.symbol(name), head.type(), [], [])
        head.take()
        while not head.accept(")"):
            if head.accept("..."):
                function.variadic = True
                continue
            type_ = head.type()
            flags = head.attributes()
            parameter = Inst("argument", type_, flags=flags)
            self.values[head.take()] = parameter
            function.parameters.append(parameter)
            head.accept(",")
        groups = re.findall(r"#\d+", signature)
        function.inlinable = not any("noinline" in self.module.attribute_groups[group] for group in groups)
        function.where = self._location(signature)
        if not re.match(r"\S+:", body):
            body = f"{sum(name[1:].isdigit() for name in self.values)}:\n{body}"
        for line in re.sub(r"\n(?:    (?=i\d)|  (?=\]))", " ", body).splitlines():
            if line.startswith("  ") and not line.lstrip().startswith("#"):
                self._writer.where = self._location(line) or self._writer.where or function.where
                with blaming(self._writer.where or name):
                    self._instruction(line, function.blocks[-1])
            elif label := re.match(r'("[^"]*"|[-\w.$]+):', line):
                function.blocks.append(self.blocks["%" + label[1]])
                self._writer.insts = function.blocks[-1].insts
        function.blocks[0].insts[:0] = self.preamble
        function.substitute(self._results)
        self._mark_restrict_pointers(body)
        return function

    def _mark_restrict_pointers(self, body: str) -> None:
        for name, variable in _VARIABLE_VALUE.findall(body):
            if name in self.values and self.module.is_restrict(variable):
                value = ssa.resolve(self.values[name], self._results)
                if isinstance(value, Inst):
                    value.flags |= {"restrict"}

    def _location(self, line: str) -> Location | None:
        match = re.search(r"!dbg (!\d+)", line)
        return self.module.location(match[1]) if match else None

    def _instruction(self, text: str, block: Block) -> None:
        if loop := re.search(r"!llvm\.loop (!\d+)", text):
            self._loop_metadata(loop[1], block)
        line = _Line(text.split(", !")[0], self)
        name = line.take() if line.peek(1) == "=" else ""
        line.accept("=")
        op = line.take()
        op = line.take() if op in ("tail", "musttail", "notail") else op
        if op not in _PARSERS or line.peek() == "atomic":
            what = {"callbr": "inline assembly", "indirectbr": "a computed goto"}.get(
                op, "an atomic operation"
            )
            raise CompileError(f"{what} is not supported", "Write it in plain C.")
        result = _PARSERS[op](self, op, line)
        if name and result is not None:
            self._results[line.local(name, result.type)] = result

    def _loop_metadata(self, node: str, block: Block) -> None:
        nodes = re.findall(r"!\d+", self.module.metadata[node])[1:]
        texts = [self.module.metadata[entry] for entry in nodes]
        block.loop_start = next(filter(None, map(self.module.location, nodes)), None)
        if any(re.search(r'vectorize\.(width", i32 1\}|enable", i1 false)', text) for text in texts):
            block.hints |= {"scalar"}
        if any(map(self.module.is_hidden, nodes)):  # blobkit's headers loop only over axes
            block.hints |= {"short"}

    def _binary(self, op: str, line: _Line) -> Value:
        flags = line.attributes()
        first = line.operand()
        line.expect(",")
        return self._writer.emit(op, first.type, first, line.value(first.type), flags=flags)

    def _compare(self, op: str, line: _Line) -> Value:
        words = []
        while line.peek() in _COMPARE_WORDS:
            words.append(line.take())
        first = line.operand()
        line.expect(",")
        second = line.value(first.type)
        return self._writer.emit(op, first.type.like(ssa.I1), first, second, detail=words.pop(), flags=words)

    def _cast(self, op: str, line: _Line) -> Value:
        flags = line.attributes()
        value = line.operand()
        line.expect("to")
        type_ = line.type()
        if "ptr" in op and "fp" not in op:
            return self._writer.resize(value, type_.scalar.bits)
        return value if value.type == type_ else self._writer.emit(op, type_, value, flags=flags)

    def _list(self, op: str, line: _Line) -> Value:
        flags = line.attributes()
        args = [line.operand()]
        indices = []
        while line.accept(",") and line.peek() != "align":
            if line.peek().isdigit():
                indices.append(int(line.take()))
            else:
                args.append(line.operand())
        type_ = args[1].type if op == "select" else args[0].type
        if op == "extractvalue":
            for index in indices:
                type_ = type_.member(index)
        elif op == "shufflevector":
            mask = args.pop()
            picks = mask.elements if isinstance(mask, Aggregate) else [mask] * mask.type.length
            indices = [pick.bits for pick in picks if isinstance(pick, Const)]
            type_ = mask.type.like(type_.scalar)
        type_ = {"extractelement": type_.scalar, "store": ssa.VOID}.get(op, type_)
        if op == "freeze":
            return args[0]
        return self._writer.emit(op, type_, *args, detail=tuple(indices), flags=flags)

    def _load(self, op: str, line: _Line) -> Value:
        flags = line.attributes()
        type_ = line.type()
        line.expect(",")
        return self._writer.emit(op, type_, line.operand(), flags=flags)

    def _alloca(self, op: str, line: _Line) -> Value:
        size = ssa.size_of(line.type())
        line.expect(",")
        count: Value = Const(ssa.I32, 1)
        if line.peek() != "align":
            count = line.operand()
            line.expect(",")
        if isinstance(count, Const):
            total: Value = Const(ssa.I32, count.bits * size)
        else:
            total = self._writer.op("mul", self._writer.resize(count, 32), size)
        return self._writer.emit(op, ssa.I32, total, detail=int(line.peek(1)))

    def _address(self, op: str, line: _Line) -> Value:
        line.attributes()
        pointee = line.type()
        line.expect(",")
        address = line.operand()
        indices = []
        while line.accept(","):
            indices.append(line.operand())
        offset, scaled = split_indices(pointee, indices)
        for index, scale in scaled:
            index = self._writer.resize(index, 32, "sext")
            address = self._writer.offset(
                address, index if scale == 1 else self._writer.op("mul", index, scale)
            )
        return self._writer.offset(address, offset)

    def _phi(self, op: str, line: _Line) -> Value:
        line.attributes()
        type_ = line.type()
        sources = {}
        while line.accept("["):
            value = line.value(type_)
            sources[line.block()] = value
            line.take()
            line.accept(",")
        return self._writer.phi(*sources.items())

    def _call(self, op: str, line: _Line) -> Value | None:
        flags = line.attributes()
        type_ = line.type()
        fixed = None
        if line.accept("("):
            fixed = 0
            while line.peek() not in ("...", ")"):
                line.type()
                line.accept(",")
                fixed += 1
            line.accept("...")
            line.take()
        if line.peek() == "asm":
            raise inline_assembly()
        if not line.peek().startswith("@llvm."):
            callee = line.value(ssa.I32)
            line.expect("(")
            return self._writer.emit(op, type_, callee, *line.operands(")"), detail=fixed, flags=flags)
        name = _TYPE_SUFFIX.sub("", line.take().removeprefix("@llvm."))
        line.expect("(")
        if name.startswith(_IGNORED):
            return None
        name = "ftrunc" if name == "trunc" else name.removesuffix(".inline")
        return self._writer.emit(name, type_, *line.operands(")"), flags=flags)

    def _branch(self, op: str, line: _Line) -> None:
        if line.peek() == "label":
            self._writer.jump(line.block())
        else:
            condition = line.operand()
            self._writer.jump(line.block(), line.block(), condition=condition)

    def _switch(self, op: str, line: _Line) -> None:
        inst = self._writer.emit(op, ssa.VOID, line.operand(), detail=[])
        inst.blocks.append(line.block())
        line.take()
        while not line.accept("]"):
            inst.detail.append(line.operand())
            inst.blocks.append(line.block())

    def _end(self, op: str, line: _Line) -> None:
        returns_value = op == "ret" and line.peek() != "void"
        args = [line.operand()] if returns_value else []
        self._writer.emit(op, ssa.VOID, *args)


_COMPARE_WORDS = {
    *("samesign", "fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc", "ord", "uno"),
    *(kind + relation for kind in ("", "s", "u", "o") for relation in ("eq", "ne", "gt", "ge", "lt", "le")),
}
_PARSERS: dict[str, Callable[[_FunctionReader, str, _Line], Value | None]] = {
    **dict.fromkeys(_BINARY.split(), _FunctionReader._binary),
    **dict.fromkeys(_CASTS.split(), _FunctionReader._cast),
    **dict.fromkeys(_LISTS.split(), _FunctionReader._list),
    **dict.fromkeys(("icmp", "fcmp"), _FunctionReader._compare),
    **dict.fromkeys(("ret", "unreachable"), _FunctionReader._end),
    "load": _FunctionReader._load,
    "alloca": _FunctionReader._alloca,
    "getelementptr": _FunctionReader._address,
    "phi": _FunctionReader._phi,
    "call": _FunctionReader._call,
    "br": _FunctionReader._branch,
    "switch": _FunctionReader._switch,
}
