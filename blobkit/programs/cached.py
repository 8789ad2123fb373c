"""`compile_cached`: a compile that keeps its result in a folder of the user's."""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blobkit._base import VERSION
from blobkit._base.cache import digest
from blobkit._base.errors import BlobkitError
from blobkit._base.files import StrPath
from blobkit.compiling.compilers import CompilerOptions, compiler_identity
from blobkit.compiling.requests import lasting_fingerprint, requests_of
from blobkit.graph import Graph
from blobkit.programs.building import prepare
from blobkit.programs.carried import CarriedGraph
from blobkit.programs.prepared import PreparedGraph, load_prepared
from blobkit.programs.program import Contract, Program

_PREPARE_KEYWORDS = ("compiler", "chip", "openvino", "build_flags", "backend", "timeout_ms")
_UNUSED_KEYWORDS = ("native_dir", "libraries", "ir_worker")


@dataclass(frozen=True)
class CacheStatus:
    state: str  # "disabled", "hit", "miss", "invalid", "stored", "refreshed" or "write-error"
    diagnostic: str | None = None
    load_ms: float = 0.0


@dataclass(frozen=True)
class CachedCompileResult:
    program: Program
    cache: CacheStatus
    build_ms: float
    explanation: str


def compile_cached(
    graph: Graph,
    *,
    cache_dir: StrPath | None,
    carrier_contract: Contract[CarriedGraph] | None = None,
    program_contract: Contract[Program] | None = None,
    **options: Any,
) -> CachedCompileResult:
    """`compile`, which takes the other keywords, with the prepared graph kept in `cache_dir`, if any.

    Kernels have their own cache, which follows their headers, so an edit to one is never missed.
    """
    early = {key: options.pop(key) for key in _PREPARE_KEYWORDS if key in options}
    late = {key: value for key, value in options.items() if key not in _UNUSED_KEYWORDS}
    compiler = CompilerOptions(
        early.get("compiler", "auto"), early.get("chip"), openvino=early.get("openvino")
    )
    key = [
        VERSION,
        compiler_identity(compiler),
        early.get("build_flags", ""),
        lasting_fingerprint(graph, requests_of(graph)),
    ]
    path = None if cache_dir is None else Path(cache_dir, f"{digest(key)}.prepared")

    started = time.perf_counter()
    prepared, problem = _load(path, graph, early.get("backend", "auto")) if path else (None, None)
    loaded = time.perf_counter()
    state = "hit" if prepared else "refreshed" if problem else "stored"
    prepared = prepared or prepare(graph, **early)
    if carrier_contract:
        prepared.require(carrier_contract)
    program = prepared.build(**late)
    if program_contract:
        program.require(program_contract)
    if path is None:
        state = "disabled"
    elif state != "hit":
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            prepared.export(path)
        except (BlobkitError, OSError) as error:
            state = "write-error"
            problem = str(error)
    status = CacheStatus(state, problem, 1000 * (loaded - started))
    return CachedCompileResult(program, status, 1000 * (time.perf_counter() - loaded), prepared.explain())


def _load(path: Path, graph: Graph, backend: str) -> tuple[PreparedGraph | None, str | None]:
    try:
        return (load_prepared(path, graph=graph, backend=backend) if path.exists() else None), None
    except (BlobkitError, OSError) as error:
        return None, str(error)
