"""The kernel's symbols: the user's module first, then the C runtime."""

from __future__ import annotations

import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path

from blobkit import _base
from blobkit._base.cache import cached, source_digest
from blobkit._base.clang import ENTRY_POINT, HEADER_DIR
from blobkit.patches.cc.front.absent import undefined
from blobkit.patches.cc.front.frontend import RUNTIME_DIR, clang_identity, compile_runtime_file
from blobkit.patches.cc.front.locals import share_locals
from blobkit.patches.cc.front.reader import Module, inline_assembly
from blobkit.patches.cc.front.variables import is_never_written, symbols_in
from blobkit.patches.cc.ir.ssa import Data, Function, Location, Symbol, refusal

# A runtime symbol is "/name" if it is public and "file.c/name" if it is static. No C name has a slash.
_SCOPE = "/"
_COARSE_MATH = Path(__file__).with_name("coarse_math.c")


def runtime_symbol(name: str) -> str:
    return _SCOPE + name


def in_runtime(symbol: str) -> bool:
    return _SCOPE in symbol


def plain_name(symbol: str) -> str:
    return symbol.rpartition(_SCOPE)[2]


@cache
def _runtime() -> tuple[dict[str, str], dict[str, str]]:
    """The LLVM text of each runtime file, and the file that defines each public name."""

    def build() -> bytes:
        paths = [*sorted(RUNTIME_DIR.glob("*.c")), _COARSE_MATH]
        with ThreadPoolExecutor(4) as pool:
            texts = dict(
                zip((path.name for path in paths), pool.map(compile_runtime_file, paths), strict=True)
            )
        homes = {name: file for file, text in texts.items() for name in Module(text, str).exports()}
        return json.dumps([texts, homes]).encode()

    key = (source_digest(RUNTIME_DIR, Path(__file__).parent, Path(_base.__file__).parent), clang_identity())
    texts, homes = json.loads(cached("cc-runtime", key, build))
    return texts, homes


@cache
def _runtime_module(file: str) -> Module:
    texts, homes = _runtime()

    def symbol(name: str) -> str:
        is_static = module.defines(name) and homes.get(name) != file
        return file + _SCOPE + name if is_static else runtime_symbol(name)

    module = Module(texts[file], symbol)
    return module


class Program:
    def __init__(self, llvm_text: str) -> None:
        if "\nmodule asm " in llvm_text:
            raise inline_assembly()
        self._module = Module(llvm_text, self.symbol, str(HEADER_DIR))

    def defines(self, name: str) -> bool:
        return self._module.defines(name)

    def symbol(self, name: str) -> str:
        """What a C name means in the user's source."""
        if self.defines(name):
            return name
        homes = _runtime()[1]
        if name not in homes and name.endswith("l") and name[:-1] + "f" in homes:
            name = name[:-1]  # long double is double
        return runtime_symbol(name)

    @cached_property
    def _reachable(self) -> dict[str, Function | Data] | None:
        """The user's definitions that the kernel may use. None if an alias hides which they are."""
        found = {}
        pending = [ENTRY_POINT]
        for name in pending:
            if name in found or not self.defines(name):
                continue
            definition = self._module.read(name)
            if isinstance(definition, Symbol):
                return None
            found[name] = definition
            if isinstance(definition, Data):
                pending += [symbol.name for _, symbol in definition.pointers]
            else:
                operands = (arg for inst in definition.instructions() for arg in inst.args)
                pending += [symbol.name for arg in operands for symbol in symbols_in(arg)]
        return found

    def _is_never_written(self, variable: Data) -> bool:
        if not variable.content or self._reachable is None:
            return False
        return is_never_written(variable.name, self._reachable)

    def read(self, symbol: str, used_at: Location | None) -> Function | Data:
        """A fresh copy of a definition."""
        file, scope, name = symbol.rpartition(_SCOPE)
        if scope and not file:
            if name not in _runtime()[1]:
                raise undefined(name, used_at)
            file = _runtime()[1][name]
        definition = (_runtime_module(file) if scope else self._module).read(name)
        if isinstance(definition, Function):
            share_locals(definition)
        elif isinstance(definition, Symbol):
            definition = self.read(definition.name, used_at)
            definition.name = symbol
        if isinstance(definition, Data) and definition.mutable and not self._is_never_written(definition):
            variable = next(part for part in reversed(name.split(".")) if not part.isdigit())  # f.counter.1
            raise refusal(
                used_at,
                f"'{variable}' is a mutable global variable, and a kernel has no writable data section",
                "Declare it const, or make it a local variable that is not static.",
            )
        return definition
