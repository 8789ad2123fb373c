"""The back end's passes in order, from clang's output to a linked kernel."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from blobkit._base.clang import ENTRY_POINT
from blobkit._base.errors import CompileError
from blobkit.formats.kernels.kernel import Kernel, KernelNotes
from blobkit.patches.cc.allocation import allocate, check_frame
from blobkit.patches.cc.emission import emit
from blobkit.patches.cc.expansion import expand
from blobkit.patches.cc.fast_math import as_min_max, use_approximations
from blobkit.patches.cc.flow import postorder
from blobkit.patches.cc.inlining import Templates
from blobkit.patches.cc.ir import Aggregate, Data, Function, Location, Symbol, Value
from blobkit.patches.cc.lanes import join_lanes
from blobkit.patches.cc.linking import link, stack_bound
from blobkit.patches.cc.liveness import coalesce, remove_dead_code
from blobkit.patches.cc.machine import CALLER_SAVED, MachineFunction, Register
from blobkit.patches.cc.pipelining import pipeline_loops
from blobkit.patches.cc.polling import add_polls
from blobkit.patches.cc.program import Program, in_runtime
from blobkit.patches.cc.selection import select_instructions
from blobkit.patches.cc.simplification import SHORT_BRANCH, convert_branches, remove_unused
from blobkit.patches.cc.target import VECTOR_BYTES
from blobkit.patches.cc.vectorization import vectorize

_VECTOR_BRANCH = 300  # instructions that a loop may run needlessly in order to become branch-free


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
    remarks = tuple(f"{where}: loop not vectorised: {reason}" for where, reason in sorted(set(build.remarks)))
    codes = {name: emit(function, serial=options.level == "0") for name, function in build.functions.items()}
    return (
        link(codes, build.constants, replace(notes, stack_bytes=stack_bytes)),
        warnings,
        remarks,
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
        self.templates = Templates(program, options.fast_math)
        self.remarks: list[tuple[Location, str]] = []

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

    def _optimize(self, function: Function) -> None:
        if self.options.fast_math and not in_runtime(function.name):
            use_approximations(function)
            for inst in function.instructions():
                as_min_max(inst)
            remove_unused(function)
        expand(function, self.program, keep=("minnum", "maxnum"))  # those may be reductions
        join_lanes(function, self.templates)
        remove_unused(function)
        for_speed = self.options.level in ("2", "3")
        convert_branches(function, self.templates.cost, _VECTOR_BRANCH if for_speed else SHORT_BRANCH)
        remarks = vectorize(function, self.templates, for_speed)
        if not in_runtime(function.name):
            self.remarks += [(where or Location(function.name, 0), reason) for where, reason in remarks]

    def _select(self, function: Function) -> MachineFunction:
        optimize = self.options.level != "0"
        if optimize:
            self._optimize(function)
        expand(function, self.program)
        remove_unused(function)
        selected = select_instructions(function, self._pool, hoist=optimize)
        check_frame(selected)
        remove_dead_code(selected)
        coalesce(selected)
        if optimize:
            pipeline_loops(selected)
            add_polls(selected)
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
