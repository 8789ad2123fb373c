"""The back end's passes in order, from clang's output to a linked kernel."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from blobkit._base.clang import ENTRY_POINT
from blobkit._base.errors import CompileError
from blobkit.formats.kernel import Kernel, KernelNotes
from blobkit.patches.cc.allocation import allocate, check_frame
from blobkit.patches.cc.emission import emit
from blobkit.patches.cc.expansion import expand
from blobkit.patches.cc.flow import postorder
from blobkit.patches.cc.ir import Aggregate, Data, Function, Location, Symbol, Value
from blobkit.patches.cc.linking import link, stack_bound
from blobkit.patches.cc.liveness import coalesce, remove_dead_code
from blobkit.patches.cc.machine import CALLER_SAVED, MachineFunction, Register
from blobkit.patches.cc.program import Program
from blobkit.patches.cc.selection import select_instructions
from blobkit.patches.cc.target import VECTOR_BYTES


@dataclass(frozen=True)
class Options:
    level: str
    fast_math: bool


def build_kernel(
    llvm_text: str, options: Options, notes: KernelNotes
) -> tuple[Kernel, tuple[str, ...], tuple[str, ...]]:
    """The kernel, the back end's warnings and its remarks."""
    build = _Build(Program(llvm_text), options)
    build.select_reachable()
    build.allocate_registers()
    stack_bytes, warnings = stack_bound(
        build.functions, ENTRY_POINT, build.address_taken & set(build.functions)
    )
    codes = {name: emit(function, serial=options.level == "0") for name, function in build.functions.items()}
    return (
        link(codes, build.constants, replace(notes, stack_bytes=stack_bytes)),
        warnings,
        tuple(build.remarks),
    )


def _symbols(values: Iterable[Value]) -> Iterator[Symbol]:
    for value in values:
        if isinstance(value, Symbol):
            yield value
        elif isinstance(value, Aggregate):
            yield from _symbols(value.elements)


class _Build:
    def __init__(self, program: Program, options: Options) -> None:
        self.program = program
        self.options = options
        self.functions: dict[str, MachineFunction] = {}
        self.constants: dict[str, Data] = {}
        self.address_taken: set[str] = set()
        self.remarks: list[str] = []

    def select_reachable(self) -> None:
        if not self.program.defines(ENTRY_POINT):
            raise CompileError(
                f"there is no function {ENTRY_POINT}",
                f"Define `void {ENTRY_POINT}(unsigned args)`, not static, or use BLOBKIT_KERNEL(args).",
            )
        pending: list[tuple[str, Location | None]] = [(ENTRY_POINT, None)]
        for name, used_at in pending:
            if name in self.functions or name in self.constants:
                continue
            definition = self.program.read(name, used_at)
            if isinstance(definition, Function):
                self.functions[name] = self._select(definition)
                pending += self._references(definition, used_at)
            elif name == ENTRY_POINT:
                raise CompileError(f"{ENTRY_POINT} is not a function")
            else:
                self.constants[name] = definition
                self.address_taken.update(symbol.name for _, symbol in definition.pointers)
                pending += [(symbol.name, used_at) for _, symbol in definition.pointers]

    def _references(
        self, function: Function, used_at: Location | None
    ) -> Iterator[tuple[str, Location | None]]:
        for inst in function.instructions():
            self.address_taken.update(symbol.name for symbol in _symbols(inst.args[inst.op == "call" :]))
            yield from ((symbol.name, inst.where or used_at) for symbol in _symbols(inst.args))

    def _pool(self, content: bytes) -> Symbol:
        name = f"vector/{content.hex()}"
        self.constants[name] = Data(name, bytearray(content), VECTOR_BYTES)
        return Symbol(name)

    def _select(self, function: Function) -> MachineFunction:
        expand(function, self.program)
        selected = select_instructions(function, self._pool, hoist=self.options.level != "0")
        check_frame(selected)
        remove_dead_code(selected)
        coalesce(selected)
        return selected

    def allocate_registers(self) -> None:
        """Callees go first, so that their callers know which registers they leave alone."""

        def clobbers(name: str) -> Iterable[Register]:
            return self.functions[name].clobbers if name else (*CALLER_SAVED["i"], *CALLER_SAVED["v"])

        def callees(name: str) -> list[str]:
            return (
                [callee for callee in self.functions[name].callees() if callee]
                if name
                else list(self.functions)
            )

        for name, function in self.functions.items():
            if data := next((callee for callee in callees(name) if callee in self.constants), None):
                raise CompileError(f"'{data}' is called, but it is not a function", file=function.where)
        for name in postorder("", callees)[:-1]:
            allocate(self.functions[name], clobbers)
