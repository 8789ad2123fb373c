"""Running a host build under wasmtime, with the call's tensors at the addresses that they have on the NPU."""

from __future__ import annotations

import atexit
import weakref
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from blobkit._base.clang import ENTRY_POINT
from blobkit._base.errors import CompileError, InputError, KernelFault, ToolError, UnsupportedError, warn
from blobkit.formats.chips import core_of
from blobkit.formats.dtypes import NUMPY_CODES, dtype_name
from blobkit.formats.kernels.descriptor import DEFAULT_DESCRIPTOR_SIZE
from blobkit.formats.layout import signed
from blobkit.oracle.call import Call, Outcome
from blobkit.oracle.console import Console
from blobkit.oracle.host.signal_stack import install_signal_stack
from blobkit.oracle.memory import Bytes, Memory, byte_count
from blobkit.oracle.staging import stage

if TYPE_CHECKING:
    import wasmtime

DEFAULT_BUDGET = 4_000_000_000  # WebAssembly instructions, checks included: a few seconds
_PAGE_BYTES = 0x10000
_ROW_BYTES = 16  # guard.c's table is rows of four words: two of its own, then one for each span
_FUEL_OF_A_PRINT = 2_000
_PRINT = ("blobkit", "print")  # as <blobkit/printing.h> imports it
_TRAP_CAUSES = {
    "UNREACHABLE": "reached a trap, or code that C leaves undefined",
    "STACK_OVERFLOW": "overflowed its stack",
    "MEMORY_OUT_OF_BOUNDS": "overflowed its stack, or gave a library function a bad pointer",
    "INTEGER_DIVISION_BY_ZERO": "divided an integer by zero",
    "INTEGER_OVERFLOW": "overflowed in an integer division",
    "BAD_SIGNATURE": "called a function through a pointer of another type",
    "INDIRECT_CALL_TO_NULL": "called a null function pointer",
    "TABLE_OUT_OF_BOUNDS": "called a pointer that is not a function",
}


class _Fault(IntEnum):
    """As in guard.c."""

    NONE = 0
    STRAY_READ = 1
    STRAY_WRITE = 2
    FAILED_ASSERTION = 3


class _Stop(NamedTuple):
    """Why a run ended early."""

    trap: str
    fault: int
    where: int
    size: int


@cache
def _engine() -> wasmtime.Engine:
    import wasmtime

    config = wasmtime.Config()
    config.consume_fuel = True
    config.parallel_compilation = False  # its thread pool would not survive a fork
    engine = wasmtime.Engine(config)
    atexit.register(engine.close)  # wasmtime's destructors fail once the interpreter has begun to shut down
    return engine


class HostKernel:
    """A compiled kernel. Each run gets a new sandbox, which can only print: no files, clock or network."""

    def __init__(self, module: bytes, descriptor_size: int = DEFAULT_DESCRIPTOR_SIZE) -> None:
        import wasmtime

        self._descriptor_size = descriptor_size
        try:
            self._module = wasmtime.Module(_engine(), module)
        except wasmtime.WasmtimeError:
            raise ToolError(
                "clang made an invalid host build of it",
                "This is no fault of the kernel's. Report it, and check against a Python function instead.",
            ) from None
        weakref.finalize(self, self._module.close)
        imports = [(entry.module, str(entry.name)) for entry in self._module.imports]
        self._prints = _PRINT in imports
        if needs := sorted(name for module, name in imports if (module, name) != _PRINT):
            raise CompileError(
                f"the kernel needs an operating system ({', '.join(needs)})",
                "A kernel has no files. For printf, include <stdio.h>.",
            )
        entry = next(export.type for export in self._module.exports if export.name == ENTRY_POINT)
        parameters = [str(kind) for kind in entry.params] if isinstance(entry, wasmtime.FuncType) else None
        if parameters not in ([], ["i32"]):
            raise CompileError(f"{ENTRY_POINT} has the wrong type", f"Write void {ENTRY_POINT}(unsigned).")
        self._takes_argument = bool(parameters)

    def run_arrays(
        self,
        inputs: Sequence[ArrayLike],
        outputs: Sequence[ArrayLike] | None = None,
        *,
        attributes: bytes = b"",
        scratch: int = 0,
        budget: int = DEFAULT_BUDGET,
    ) -> list[NDArray[Any]]:
        """Call the kernel once on whole arrays. It must write all of each output.

        `outputs` only give shapes and types; by default there is one, like the first input.
        """
        if isinstance(inputs, np.ndarray) or isinstance(outputs, np.ndarray) or not inputs:
            raise InputError("the operands are not lists of arrays", "Write [x] for one input.")
        likes = [np.asarray(one) for one in outputs or inputs[:1]]
        for array in (*map(np.asarray, inputs), *likes):
            if dtype_name(array.dtype) not in NUMPY_CODES or not array.dtype.isnative:
                raise InputError(f"a kernel cannot take {array.dtype}", "Convert it to a plain number type.")
        spare = [np.empty(scratch, np.uint8)] if scratch else []
        staged = stage(inputs, [*likes, *spare], attributes=attributes, descriptor_size=self._descriptor_size)
        outcome = self.run(staged.memory, staged.call, budget)
        warn(outcome.warnings)
        for index, (like, written) in enumerate(zip(likes, outcome.written, strict=False)):
            missed = np.flatnonzero(~written.reshape(-1, like.itemsize).all(axis=1))
            if missed.size:
                raise KernelFault(
                    f"the host build left {missed.size:,} of the {like.size:,} elements of output {index} "
                    f"unwritten, from element {missed[0]:,}",
                    "Write every element, also those past a result that is shorter than its capacity.",
                )
        return [output.copy() for output in staged.outputs[: len(likes)]]

    def run(
        self, memory: Memory, call: Call, budget: int = DEFAULT_BUDGET, *, chip: str | None = None
    ) -> Outcome:
        """Run one call and store its outputs in `memory`, which a KernelFault leaves as it was.

        With `chip`, it flushes the subnormals that this chip does. Without, it keeps them.
        """
        if not 0 < budget < 1 << 63:
            raise InputError(f"the budget is {budget:,}", "Give a positive count below 2**63.")
        readable = list(call.inputs)
        warnings = []
        console = call.console or Console("host build")
        while isinstance(result := self._attempt(memory, call, readable, budget, chip, console), _Stop):
            region = memory.find(result.where) if result.fault == _Fault.STRAY_READ else None
            if region is None:
                console.flush()
                raise _describe(result, call, budget)
            console.clear()
            # Reading past a tensor does no harm on the NPU, so start again with all that lies around it.
            warnings.append(f"the host build {_access('read', result, call)}")
            readable.append(range(region.address, region.end))
        console.flush()
        return Outcome(None, result, tuple(warnings))

    def _attempt(
        self,
        memory: Memory,
        call: Call,
        readable: Sequence[range],
        budget: int,
        chip: str | None,
        console: Console,
    ) -> tuple[np.typing.NDArray[np.bool_], ...] | _Stop:
        import wasmtime

        def read(address: int, size: int) -> bytes:
            return space[address:][:size].tobytes() if address >= _PAGE_BYTES else b""

        def on_print(format_address: int, arguments_address: int) -> None:
            console.print(read, format_address % (1 << 32), arguments_address % (1 << 32))
            if console.is_full:  # a call out of the sandbox is slow, so an endless loop must pay for it
                store.set_fuel(max(store.get_fuel() - _FUEL_OF_A_PRINT, 0))

        install_signal_stack()
        with wasmtime.Store(_engine()) as store:
            store.set_fuel(budget)
            two_words = [wasmtime.ValType.i32(), wasmtime.ValType.i32()]
            imports = (
                [wasmtime.Func(store, wasmtime.FuncType(two_words, []), on_print)] if self._prints else []
            )
            exports = wasmtime.Instance(store, self._module, imports).exports(store)
            entry = exports[ENTRY_POINT]
            linear = exports["memory"]
            heap = exports["__heap_base"]
            assert isinstance(entry, wasmtime.Func) and isinstance(linear, wasmtime.Memory)
            assert isinstance(heap, wasmtime.Global)
            layout = _Layout(heap.value(store), call, readable)
            try:
                linear.grow(store, max(0, layout.end // _PAGE_BYTES + 1 - linear.size(store)))
            except wasmtime.WasmtimeError:
                raise ToolError(
                    f"the host build cannot reserve {layout.end >> 20:,} MB of address space",
                    "Raise the limit on virtual memory, or enlarge the paging file.",
                ) from None
            space = np.frombuffer(memoryview(linear.get_buffer_ptr(store)), np.uint8)
            layout.fill(space, memory, core_of(chip).flushed_float_bits if chip else ())
            arguments = [signed(call.parameters.start, 32)] if self._takes_argument else []
            try:
                entry(store, *arguments)
            except wasmtime.Trap as trap:
                return _Stop(trap.trap_code.name if trap.trap_code else "", *layout.fault(space))
            for output in filter(None, call.outputs):
                memory.view(output.start, len(output))[:] = space[output.start : output.stop]
            return tuple(space[flags.start : flags.stop].astype(np.bool_) for flags in layout.flags)


class HostStandIn(NamedTuple):
    """A host build in the place of SHAVE code. It flushes subnormals as `chip` does, if there is one."""

    kernel: HostKernel
    chip: str | None

    def run(self, memory: Memory, call: Call) -> Outcome:
        return self.kernel.run(memory, call, chip=self.chip)


class _Layout:
    """Where guard.c's table and the flags of the outputs go, and what the table says."""

    def __init__(self, table: int, call: Call, readable: Sequence[range]) -> None:
        self._table = table
        self._spans = [*call.outputs, call.parameters, *readable]
        self.flags = []
        free = table + _ROW_BYTES * (2 + len(self._spans))
        for output in call.outputs:
            self.flags.append(range(free, free + len(output)))
            free += len(output)
        if (lowest := min(span.start for span in self._spans if span)) < free:
            raise UnsupportedError(
                f"the call uses address {lowest:#x}, and the host build needs all below {free:#x} for itself",
                "Place the tensors where the NPU does, in CMX or DDR.",
            )
        self.end = max(span.stop for span in self._spans)

    def fill(self, space: Bytes, memory: Memory, flushed_bits: Sequence[int]) -> None:
        half_limit, float_limit = (
            (1 << np.finfo(f"float{bits}").nmant) - 1 if bits in flushed_bits else 0 for bits in (16, 32)
        )
        rows = [(_Fault.NONE.value, 0, 0, len(self._spans)), (half_limit, float_limit, 0, 0)]
        for index, span in enumerate(self._spans):
            flags = self.flags[index].start if index < len(self.flags) else 0
            is_writable = index <= len(self.flags)  # the outputs, then the parameters
            rows.append((span.start, len(span), is_writable, flags))
            if span:
                space[span.start : span.stop] = memory.view(span.start, len(span))
        space[self._table :][: _ROW_BYTES * len(rows)] = np.array(rows, "<u4").view(np.uint8).ravel()

    def fault(self, space: Bytes) -> list[int]:
        return [int(word) for word in space[self._table :][:_ROW_BYTES].view("<u4")[:3]]


def _describe(stop: _Stop, call: Call, budget: int) -> KernelFault:
    if stop.fault == _Fault.STRAY_WRITE:
        cause = _access("wrote", stop, call)
        advice = "A kernel may write only its outputs, its parameters and its stack. Globals are read-only."
    elif stop.fault == _Fault.STRAY_READ:
        cause = f"{_access('read', stop, call)}; that is unmapped"
        advice = "Check the kernel's indices."
    elif stop.fault == _Fault.FAILED_ASSERTION:
        cause = f"failed the assertion on line {stop.where}"
        advice = ""
    elif stop.trap == "OUT_OF_FUEL":
        cause = f"did not return within {budget:,} instructions"
        advice = "Look for an endless loop, or raise the budget."
    else:
        cause = _TRAP_CAUSES.get(stop.trap, "trapped")
        advice = "The emulator can name the line."
    return KernelFault(f"the host build {cause}", advice)


def _access(verb: str, stop: _Stop, call: Call) -> str:
    """The access, and where it lies relative to the nearest tensor."""
    text = f"{verb} {byte_count(stop.size)} at {stop.where:#x}"
    named = [(f"output {index}", span) for index, span in enumerate(call.outputs)]
    named += [(f"input {index}", span) for index, span in enumerate(call.inputs)]
    named.append(("the parameters", call.parameters))

    def distance(span: range) -> int:
        return max(span.start - stop.where, stop.where + 1 - span.stop, 0)

    name, span = min(named, key=lambda entry: distance(entry[1]))
    if stop.where < _PAGE_BYTES:
        return f"{text}, through a null pointer or because it overflowed its stack"
    if distance(span) > _PAGE_BYTES:
        return f"{text}, far from every tensor"
    if stop.where < span.start:
        return f"{text}, {span.start - stop.where:,} bytes before {name}"
    if stop.where >= span.stop:
        return f"{text}, {stop.where - span.stop:,} bytes past the end of {name}"
    return f"{text}, at byte {stop.where - span.start:,} of {name}"
