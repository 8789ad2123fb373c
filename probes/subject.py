"""The kernel under test, what it promises, and the tools that build and run it."""

from __future__ import annotations

import inspect
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from blobkit._base.cache import digest
from blobkit._base.clang import CSource
from blobkit._base.errors import InputError
from blobkit._base.files import StrPath
from blobkit._base.jobs import job
from blobkit._base.progress import log
from blobkit.formats.kernels.kernel import Kernel
from blobkit.graph.ops import to_scope, to_scratch
from blobkit.graph.tensor import Scope
from blobkit.kernels.reading import with_preprocessor
from blobkit.kernels.source import kernel_of
from blobkit.oracle.compare import Tolerance
from blobkit.oracle.emulator import Settings
from blobkit.probes.domains import MAX_INPUTS, Domain, DomainLike, Signature
from blobkit.probes.example import DEFAULT_MAX_ELEMENTS, MAX_ELEMENTS
from blobkit.probes.guessing import Hints
from blobkit.probes.tools import Tools
from blobkit.running.references import load_function, names_function


@dataclass(frozen=True, eq=False)
class Subject:
    """`kernel` is a path, or C text as bytes. What is left as None is read from its source."""

    kernel: StrPath | bytes
    against: Callable[..., Any] | StrPath | None = None  # a function or FILE.py:NAME; else the host build
    _: KW_ONLY
    dtype: str | Sequence[str] | None = None  # "f16", "f16,f32" (either), or "f16,i32:f32" (inputs:outputs)
    inputs: int | None = None
    scope: str | int | None = None
    scratch: int = 0  # bytes at bk_scratch
    broadcast: bool | None = None
    reduces: bool = False  # with no `against`: an output has one element for each row, or for the tensor
    scalars: Mapping[str, int | float] = field(default_factory=dict)
    domain: DomainLike | list[DomainLike] = None  # a list has one for each input
    max_elements: int = DEFAULT_MAX_ELEMENTS
    atol: float | None = None
    rtol: float | None = None
    ulp: float | None = None
    definitions: Sequence[str] = ()
    include_dirs: Sequence[StrPath] = ()
    optimization: str = "2"
    fast_math: bool = False
    cycle_budget: int | None = None
    chip: str | None = None
    compiler: str | None = None  # by default builtin for the emulator, which is quickest, else auto
    openvino: str | None = None
    toolchain: str = "auto"
    backend: str = "auto"

    @job
    def __post_init__(self) -> None:
        if not 1 <= self.max_elements <= MAX_ELEMENTS:
            raise InputError(
                f"the largest size is {self.max_elements:,}", f"Give 1 to {MAX_ELEMENTS:,} elements."
            )
        to_scope(self.stated_scope)
        to_scratch(self.scratch)
        Settings.of(self.cycle_budget)  # refuses a bad one now
        if self.reduces and self.kernel_scope == "element":
            raise InputError("an element-wise kernel cannot reduce", "Give it the scope row or tensor.")
        if self.reference is None and not isinstance(self.code, CSource):
            raise InputError(
                "only C has a host build to compare with", "Give a function, with --against.", file=self.name
            )
        for signature in self.signatures:
            for dtype, domain in zip(signature.inputs, self.domains, strict=True):
                domain.bounds(dtype)

    @property
    def name(self) -> str:
        return "kernel.c" if isinstance(self.kernel, bytes) else Path(self.kernel).name

    @cached_property
    def code(self) -> CSource | Kernel:
        found = kernel_of(self.kernel).code
        if not isinstance(found, CSource):
            return found
        return with_preprocessor(replace(found, name=self.name), self.definitions, self.include_dirs)

    @cached_property
    def _hints(self) -> Hints:
        return Hints(self.code.text if isinstance(self.code, CSource) else "")

    @cached_property
    def reference(self) -> Callable[..., Any] | None:
        if self.against is None or callable(self.against):
            return self.against
        if not names_function(self.against):
            raise InputError("this cannot be a reference", "Give FILE.py:FUNCTION.", file=self.against)
        return load_function(self.against)

    @property
    def reference_name(self) -> str:
        if callable(self.against):
            return str(getattr(self.against, "__name__", "a function"))
        return "the host build" if self.against is None else Path(self.against).name

    @property
    def stated_scope(self) -> str:
        """As `custom` takes it: a name, or a number of last axes."""
        return self._hints.scope if self.scope is None else str(self.scope)

    @property
    def kernel_scope(self) -> Scope:
        return to_scope(self.stated_scope)[0]

    @property
    def row_axes(self) -> int:
        return to_scope(self.stated_scope)[1]

    @property
    def broadcasts(self) -> bool:
        return self._hints.broadcasts if self.broadcast is None else self.broadcast

    @cached_property
    def signatures(self) -> tuple[Signature, ...]:
        count = self.inputs if self.inputs is not None else self._hints.input_count or _arity(self.reference)
        if not 1 <= count <= MAX_INPUTS:
            raise InputError(
                f"the kernel is taken to have {count} inputs", f"Give 1 to {MAX_INPUTS}, with --inputs."
            )
        texts = [self.dtype] if isinstance(self.dtype, str) else self.dtype or ()
        found = [one for text in texts for one in Signature.parse(text, count)]
        found = found or self._hints.signatures(count)
        if not found:
            log.warning("%s does not show its types, so f16 is assumed. --dtype says otherwise.", self.name)
            found = Signature.parse("f16", count)
        input_counts = {len(one.inputs) for one in found}
        if self.inputs is not None:
            input_counts.add(self.inputs)
        if len(input_counts) > 1:
            raise InputError("the dtypes disagree about the number of inputs", "Give each the same number.")
        return tuple(dict.fromkeys(found))

    @cached_property
    def domains(self) -> tuple[Domain, ...]:
        count = len(self.signatures[0].inputs)
        given = (self.domain or [None]) if isinstance(self.domain, list) else [self.domain]
        if len(given) not in (1, count):
            raise InputError(
                f"there are {len(given)} domains for {count} inputs", "Give one, or one for each."
            )
        return tuple(map(Domain.of, given)) * (count // len(given))

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(self.atol, self.rtol, self.ulp)

    @property
    def emulator_settings(self) -> Settings:
        return Settings.of(self.cycle_budget)

    @cached_property
    def tools(self) -> Tools:
        return Tools(self.chip, self.compiler, self.openvino, self.toolchain, self.backend)

    def promises(self) -> dict[str, Any]:
        """The keywords that make an equal subject of the same files, but for those that name tools."""
        tolerance = {
            key: value if value is None or math.isfinite(value) else 1e308
            for key, value in asdict(self.tolerance).items()
        }
        return {
            "dtype": list(map(str, self.signatures)),
            "scope": self.stated_scope,
            **({"scratch": self.scratch} if self.scratch else {}),
            "broadcast": self.broadcasts,
            "reduces": self.reduces,
            "scalars": {
                key: value if isinstance(value, int) else float(value) for key, value in self.scalars.items()
            },
            "domain": list(map(str, self.domains)),
            "max_elements": self.max_elements,
            **tolerance,
            "definitions": list(self.definitions),
            "optimization": self.optimization,
            "fast_math": self.fast_math,
            "cycle_budget": self.cycle_budget,
        }

    def describe(self) -> dict[str, Any]:
        """For a report."""
        source = digest([self.code.text])[:16]
        return {
            "kernel": self.name,
            "source_digest": source,
            "against": self.reference_name,
            **self.promises(),
        }

    def to_json(self) -> dict[str, Any]:
        """The keywords that make it again in another process on this machine."""
        if callable(self.against) or isinstance(self.kernel, bytes):
            raise InputError(
                "other processes need the kernel and the reference in files", "Give K.c and FILE.py:NAME."
            )
        return {
            "kernel": os.fspath(self.kernel),
            "against": self.against and os.fspath(self.against),
            "include_dirs": [os.fspath(folder) for folder in self.include_dirs],
            **self.promises(),
            **asdict(self.tools),
        }


def _arity(function: Callable[..., Any] | None) -> int:
    if hasattr(function, "nin"):  # a NumPy ufunc
        return int(function.nin)  # type: ignore[union-attr]
    try:
        parameters = inspect.signature(function).parameters.values() if function else ()
    except (TypeError, ValueError):
        return 1
    positional = [one for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
    required = [one for one in positional if one.default is one.empty]
    return len(required) or 1
