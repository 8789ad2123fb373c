"""Compiling IR for the host and loading it. Object code is cached on disk, by content."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from blobkit._base.cache import cached, source_digest
from blobkit._base.errors import MissingToolError
from blobkit.formats import chips
from blobkit.oracle.shave import access, codegen
from blobkit.oracle.shave.issue import every_step
from blobkit.oracle.shave.steps import Routine
from blobkit.oracle.shave.translate import OWN_ROUTINES

# What generated code depends on. From formats come the forms, the latencies and the address of the text.
SOURCE_FOLDERS = (Path(__file__).parents[1], Path(chips.__file__).parent)

# With AVX-512, LLVM 22 never finishes some blocks of the later chips, and the rest run no faster.
_SHUNNED_FEATURES = ("avx512", "avx10", "amx-avx512")
_RESUME = "resume"
_llvm_lock = threading.RLock()


class Host(NamedTuple):
    """All that generated code may assume about the machine. It is part of every cache key."""

    triple: str
    cpu: str
    features: str

    @property
    def converts_halves(self) -> bool:
        features = self.features.split(",")
        return self.triple.startswith(("aarch64", "arm64")) or {"+f16c", "+avx"} <= set(features)


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        llvm.check_jit_execution()
    except OSError as error:
        raise MissingToolError(
            f"this system does not let the emulator run the code that it generates ({error})",
            "Allow executable memory for Python; with SELinux, turn deny_execmem off.",
        ) from None
    return llvm


@cache
def this_host() -> Host:
    llvm = _llvm()
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list this CPU's features, so assume none
        return Host(llvm.get_process_triple(), "", "")
    for name in features:
        if name.startswith(_SHUNNED_FEATURES):
            features[name] = False
    return Host(llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten())


def _machine(host: Host) -> Any:
    target = _llvm().Target.from_triple(host.triple)
    return target.create_target_machine(cpu=host.cpu, features=host.features, opt=2, jit=True)


def compile_object(host: Host, text: str, *, simplify: bool) -> bytes:
    llvm = _llvm()
    machine = _machine(host)
    with llvm.parse_assembly(text, llvm.create_context()) as module:
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        if simplify:
            passes = llvm.create_new_module_pass_manager()
            passes.add_instruction_combine_pass()
            passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2)))
        return bytes(machine.emit_object(module))


class NativeCode:
    """Loaded functions. They stay in memory for as long as this object lives."""

    def __init__(self, host: Host, key: Iterable[str], write: Callable[[], str], *, simplify: bool) -> None:
        llvm = _llvm()
        sources = source_digest(*SOURCE_FOLDERS)
        with _llvm_lock:
            self.object_code = cached(
                "shave",
                [sources, str(llvm.llvm_version_info), *host, *key],
                lambda: compile_object(host, write(), simplify=simplify),
            )
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(host))
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(self.object_code))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        address: int = self._engine.get_function_address(name)
        assert address, f"no native function {name}"
        return address


def library_text(chip: str, converts_halves: bool) -> str:
    core = chips.core_of(chip)
    routines = dict.fromkeys(OWN_ROUTINES)
    # Routines for wide vectors take too long to compile for that to be done in advance.
    for step in () if core.is_wide else every_step(chip):
        routines |= dict.fromkeys([step.routine, *(r.landing for _, r in step.results if r.landing)])
    resume = codegen.Function(core, converts_halves)
    resume.jump(resume.address(codegen.STEP))
    functions = [(resume, resume.text(_RESUME)), access.window_finder(core, converts_halves)]
    return codegen.module([*functions, *(_generic(routine, core, converts_halves) for routine in routines)])


def _generic(routine: Routine, core: chips.Core, converts_halves: bool) -> tuple[codegen.Function, str]:
    function = codegen.generic_function(routine, core, converts_halves)
    return function, function.text(routine.name)


class Library(dict[Routine, int]):
    """The address of the generic function of every routine that one chip needs."""

    def __init__(self, chip: str, host: Host) -> None:
        super().__init__()
        self.host = host
        self._core = chips.core_of(chip)
        self._routines: dict[int, Routine] = {}
        self._later_code: list[NativeCode] = []
        self.code = NativeCode(
            host, ["library", chip], lambda: library_text(chip, host.converts_halves), simplify=False
        )
        self.window_finder = self.code.address(access.WINDOW_FINDER)
        signature = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_void_p, ctypes.c_void_p)
        self.resume: Callable[[int, int], int] = signature(self.code.address(_RESUME))

    def __missing__(self, routine: Routine) -> int:
        code = self.code
        if self._core.is_wide and routine not in OWN_ROUTINES:
            text = codegen.module([_generic(routine, self._core, self.host.converts_halves)])
            code = NativeCode(self.host, ["routine", text], lambda: text, simplify=False)
            self._later_code.append(code)
        address = self[routine] = code.address(routine.name)
        self._routines[address] = routine
        return address

    def fuse(self, blocks: Sequence[Sequence[int]]) -> tuple[NativeCode, list[int]]:
        """One function for each block of words, which does what its steps do."""
        functions = []
        for number, words in enumerate(blocks):
            function = codegen.FusedFunction(self._core, self.host.converts_halves, words)
            index = 0
            while not function.ended:
                index = function.call(self._routines[words[index]], index)
            functions.append((function, function.text(f"block{number}")))
        text = codegen.module(functions)
        code = NativeCode(self.host, ["blocks", text], lambda: text, simplify=True)
        return code, [code.address(f"block{number}") for number in range(len(blocks))]


@cache
def library(chip: str, host: Host) -> Library:
    return Library(chip, host)
