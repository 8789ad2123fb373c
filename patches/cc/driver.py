"""The back end's stages in order, from clang's output to a linked kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Concatenate, ParamSpec, TypeVar

from blobkit._base.clang import ENTRY_POINT
from blobkit._base.errors import BlobkitError, CompileError
from blobkit._base.text import printable
from blobkit.formats.kernels.kernel import Kernel, KernelNotes
from blobkit.patches.cc.approximate.doubles import shorten_doubles
from blobkit.patches.cc.approximate.rewriting import use_approximations
from blobkit.patches.cc.back.allocation import allocate, check_frame
from blobkit.patches.cc.back.emission import Code, emit
from blobkit.patches.cc.back.linking import link, stack_bound
from blobkit.patches.cc.back.liveness import coalesce, remove_dead_code
from blobkit.patches.cc.back.pipelining import pipeline_loops
from blobkit.patches.cc.back.polling import add_polls
from blobkit.patches.cc.front.program import Program, in_runtime
from blobkit.patches.cc.front.variables import symbols_in
from blobkit.patches.cc.ir.flow import postorder
from blobkit.patches.cc.ir.printer import format_function
from blobkit.patches.cc.ir.ssa import Data, Function, Location, Symbol
from blobkit.patches.cc.ir.verifier import verify
from blobkit.patches.cc.options import Options
from blobkit.patches.cc.passes.clamps import use_clamps
from blobkit.patches.cc.passes.expansion import expand
from blobkit.patches.cc.passes.fast_math import use_min_max
from blobkit.patches.cc.passes.inlining import Templates, inline_between_loops
from blobkit.patches.cc.passes.narrowing import narrow_choices, start_searches_in_range
from blobkit.patches.cc.passes.parameters import inline_lookups, mark_lookups, read_parameters
from blobkit.patches.cc.passes.simplification import SHORT_BRANCH, convert_branches, remove_unused
from blobkit.patches.cc.report import LoopReport
from blobkit.patches.cc.select.selection import select_instructions
from blobkit.patches.cc.target.description import Target
from blobkit.patches.cc.target.machine import CALLER_SAVED, MachineFunction, Register
from blobkit.patches.cc.target.printer import format_machine_function
from blobkit.patches.cc.vectorize.lanes import join_lanes
from blobkit.patches.cc.vectorize.twins import vectorize

_VECTOR_BRANCH = 300  # instructions that a loop may run needlessly in order to become branch-free


_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass
class _Unit:
    """A function on its way through the back end, and what it needs in the kernel."""

    function: MachineFunction
    constants: dict[str, Data] = field(default_factory=dict)
    references: list[tuple[str, Location | None]] = field(default_factory=list)
    addresses: set[str] = field(default_factory=set)  # the symbols that it uses other than by calling them
    code: Code | None = None


# The runtime's functions come out the same in every kernel, and are often half of its code.
_finished_runtime: dict[tuple[str, Target, Options], _Unit] = {}


def build_kernel(
    llvm_text: str, target: Target, options: Options, notes: KernelNotes
) -> tuple[Kernel, tuple[str, ...], tuple[LoopReport, ...]]:
    """The kernel, the back end's warnings and what became of the loops."""
    build = _Build(Program(llvm_text), target, options)
    build.select_reachable()
    build.allocate_registers()
    stack_bytes, warnings = stack_bound(build.functions, ENTRY_POINT, build.address_taken & set(build.units))
    kernel = link(build.emit_functions(), build.constants, replace(notes, stack_bytes=stack_bytes))
    return kernel, warnings, build.loop_reports()


def functions_after(stage: str, llvm_text: str, target: Target, options: Options) -> list[str]:
    """The text of each function that the kernel reaches, as `stage` leaves it.

    If a later stage refuses the kernel, these are the functions that got as far as `stage`.
    """
    build = _Build(Program(llvm_text), target, options, shown_stage=stage)
    try:
        build.select_reachable()
        if stage == "allocate":
            build.allocate_registers()
    except BlobkitError as error:
        if not build.shown:
            raise
        reason = printable(str(error).splitlines()[0])
        return [*build.shown, f"; the compiler stopped here: {reason}\n"]
    return build.shown


class _Build:
    def __init__(self, program: Program, target: Target, options: Options, shown_stage: str = "") -> None:
        self.program = program
        self.target = target
        self.shown_stage = shown_stage
        self.shown: list[str] = []
        self.options = options
        self.units: dict[str, _Unit] = {}
        self.constants: dict[str, Data] = {}
        self.address_taken: set[str] = set()
        self.templates = Templates(program, target, options.fast_math)
        self.remarks: list[tuple[Location, str]] = []
        self.pipelines: list[LoopReport] = []

    @property
    def functions(self) -> dict[str, MachineFunction]:
        return {name: unit.function for name, unit in self.units.items()}

    def loop_reports(self) -> tuple[LoopReport, ...]:
        reasons = {(where.file, where.line): reason for where, reason in self.remarks}
        twins = [
            replace(twin, reason=reasons.get((twin.file, twin.line))) if twin.lanes == 1 else twin
            for twin in self.pipelines
        ]
        told = {(twin.file, twin.line, twin.reason) for twin in twins}
        others = [LoopReport(*where, reason=why) for where, why in self.remarks if (*where, why) not in told]
        return tuple(sorted(dict.fromkeys([*twins, *others]), key=lambda loop: (loop.file, loop.line)))

    def select_reachable(self) -> None:
        if not self.program.defines(ENTRY_POINT):
            raise CompileError(
                f"there is no function {ENTRY_POINT}",
                f"Define `void {ENTRY_POINT}(unsigned args)`, not static, or use BLOBKIT_KERNEL(args).",
            )
        pending: list[tuple[str, Location | None]] = [(ENTRY_POINT, None)]
        for name, used_at in pending:
            if name in self.units or name in self.constants:
                continue
            definition = self._read(name, used_at)
            if isinstance(definition, _Unit):
                self.units[name] = definition
                self.constants |= definition.constants
                self.address_taken |= definition.addresses
                pending += [(symbol, where or used_at) for symbol, where in definition.references]
            elif name == ENTRY_POINT:
                raise CompileError(f"{ENTRY_POINT} is not a function")
            else:
                self.constants[name] = definition
                self.address_taken.update(symbol.name for _, symbol in definition.pointers)
                pending += [(symbol.name, used_at) for _, symbol in definition.pointers]

    def _read(self, name: str, used_at: Location | None) -> _Unit | Data:
        finished = _finished_runtime.get((name, self.target, self.options))
        if finished and not self.shown_stage:
            return finished
        definition = self.program.read(name, used_at)
        return self._unit_of(definition) if isinstance(definition, Function) else definition

    def _unit_of(self, function: Function) -> _Unit:
        constants = {}

        def pool(content: bytes) -> Symbol:
            name = f"vector/{content.hex()}"
            constants[name] = Data(name, bytearray(content), self.target.vector_bytes)
            return Symbol(name)

        self._transform(function)
        unit = _Unit(self._select(function, pool), constants)
        for inst in function.instructions():
            as_data = inst.args[1:] if inst.op == "call" else inst.args
            unit.addresses.update(symbol.name for arg in as_data for symbol in symbols_in(arg))
            unit.references += [(symbol.name, inst.where) for arg in inst.args for symbol in symbols_in(arg)]
        return unit

    def _run(
        self,
        step: Callable[Concatenate[Function, _Arguments], _Result],
        function: Function,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        """One pass on the SSA form."""
        result = step(function, *args, **kwargs)
        if self.options.verify:
            verify(function, after=step.__name__)
        return result

    def _finished(self, stage: str, function: Function | MachineFunction) -> None:
        if stage != self.shown_stage:
            return
        if isinstance(function, Function):
            self.shown.append(format_function(function))
        else:
            self.shown.append(format_machine_function(function))

    def _transform(self, function: Function) -> None:
        """The stages on the SSA form."""
        options = self.options
        is_users = not in_runtime(function.name)
        if options.verify:
            verify(function, after="reading")
        self._run(read_parameters, function)
        if options.optimizes:
            self._run(mark_lookups, function, self.program)
        self._finished("read", function)

        if options.optimizes and is_users:
            self._approximate(function)
        self._finished("approximate", function)

        if options.optimizes:
            may_be_reductions = ("minnum", "maxnum")
            self._run(expand, function, self.target, self.program, keep=may_be_reductions)
            self._run(join_lanes, function, self.templates)
            self._run(remove_unused, function)
        self._finished("expand", function)

        if options.optimizes:
            loop_budget = _VECTOR_BRANCH if options.favours_speed else SHORT_BRANCH
            self._run(convert_branches, function, self.templates.cost, loop_budget)
        if options.favours_speed:
            self._run(inline_between_loops, function, self.templates)
        self._finished("simplify", function)

        if options.optimizes:
            remarks = self._run(vectorize, function, self.target, self.templates, options.favours_speed)
            if is_users:
                self.remarks += [(where or Location(function.name, 0), reason) for where, reason in remarks]
        self._finished("vectorize", function)

        self._run(remove_unused, function)
        self._run(inline_lookups, function, self._lookup)
        self._run(expand, function, self.target, self.program)
        self._run(use_clamps, function)
        self._run(remove_unused, function)
        self._finished("legalize", function)

    def _approximate(self, function: Function) -> None:
        fast_math = self.options.fast_math
        if fast_math:
            if self.options.favours_speed:  # a formula takes in selects, but no branches
                self._run(convert_branches, function, self.templates.cost, _VECTOR_BRANCH, budget=0)
            self._run(use_min_max, function)
            self._run(shorten_doubles, function)
            self._run(remove_unused, function)
            self._run(start_searches_in_range, function)
        self._run(narrow_choices, function)
        self._run(remove_unused, function)
        if fast_math:
            self._run(use_approximations, function)

    def _lookup(self, name: str) -> Function:
        function = self.program.read(name, None)
        assert isinstance(function, Function)
        self._run(read_parameters, function)
        self._run(convert_branches, function, self.templates.cost, SHORT_BRANCH)
        return function

    def _select(self, function: Function, pool: Callable[[bytes], Symbol]) -> MachineFunction:
        """The stages on virtual registers."""
        selected = select_instructions(function, self.target, pool, hoist=self.options.optimizes)
        check_frame(selected)
        remove_dead_code(selected)
        coalesce(selected)
        self._finished("select", selected)

        if self.options.optimizes:
            reports = pipeline_loops(selected, self.target)
            if not in_runtime(function.name):
                self.pipelines += reports
            add_polls(selected, self.target)
        self._finished("pipeline", selected)
        return selected

    def allocate_registers(self) -> None:
        """Callees go first, so that their callers know which registers they leave alone."""
        functions = self.functions

        def clobbers(name: str) -> Iterable[Register]:
            return functions[name].clobbers if name else (*CALLER_SAVED["i"], *CALLER_SAVED["v"])

        def callees(name: str) -> list[str]:
            if not name:
                return list(functions)
            return [callee for callee in functions[name].callees() if callee]

        for name, function in functions.items():
            if data := next((callee for callee in callees(name) if callee in self.constants), None):
                raise CompileError(f"'{data}' is called, but it is not a function", file=function.where)
        for name in postorder("", callees)[:-1]:
            if not self.units[name].code:
                allocate(functions[name], self.target, clobbers)
        for function in functions.values():
            self._finished("allocate", function)

    def emit_functions(self) -> dict[str, Code]:
        codes = {}
        for name, unit in self.units.items():
            unit.code = unit.code or emit(unit.function, self.target, serial=not self.options.optimizes)
            codes[name] = unit.code
        for name in filter(in_runtime, self.units):
            _finished_runtime[name, self.target, self.options] = self.units[name]
        return codes
