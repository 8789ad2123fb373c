"""The `offline` compiler: Intel's own, run with no NPU, in one long-lived worker for each version used."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from types import MappingProxyType

from blobkit._base import wine
from blobkit._base.cache import cached, digest
from blobkit._base.errors import BlobkitError, InputError, MissingToolError, ToolError
from blobkit.formats.chips import DEFAULT_CHIP, chip_named
from blobkit.intel.diagnostics import Refusal, compile_error
from blobkit.intel.flags import format_build_flags
from blobkit.intel.install import Installation, find_installation
from blobkit.intel.worker import Outcome, Worker

DEFAULT_TIMEOUT = 600.0

_SEARCH_SECONDS = 20.0
_Attempt = Callable[[bytes, bytes, float], bytes | Refusal]

_workers: dict[Path, Worker] = {}
_turn = threading.Lock()


def is_available(version: str | None = None) -> bool:
    """Whether the compiler is installed and this machine can run it. Starts nothing."""
    return find_installation(version) is not None and wine.can_run_windows_programs()


def require_installation(version: str | None = None) -> Installation:
    if installation := find_installation(version):
        return installation
    if version is None:
        raise MissingToolError("Intel's compiler is not installed", "Run `blobkit setup`.")
    raise MissingToolError(
        f"Intel's compiler from OpenVINO {version} is not installed", "Install it with `blobkit setup`."
    )


def compile_ir(
    xml: bytes,
    weights: bytes,
    *,
    chip: str = DEFAULT_CHIP,
    config: Mapping[str, str] = MappingProxyType({}),
    version: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> bytes:
    """Compile an OpenVINO IR model to a bare blob, whose inputs and outputs are exactly the model's.

    Raises CompileError if the compiler refuses the model, and ToolError if it crashes or takes more than
    `timeout` seconds.
    """
    target = chip_named(chip)
    if not timeout > 0:
        raise InputError(f"the timeout is {timeout!r}", "Give a positive number of seconds.")
    flags = format_build_flags(config)
    installation = require_installation(version)

    def attempt(xml: bytes, weights: bytes, timeout: float) -> bytes | Refusal:
        with _turn:
            worker = _worker_for(installation)
            reply = worker.compile(target.products[0].pci_id, target.tiles, flags, xml, weights, timeout)
            if reply.outcome == Outcome.REFUSED:
                return Refusal(reply.body.decode(errors="replace"), worker.printed())
            return reply.body

    def run_compiler() -> bytes:
        try:
            result = attempt(xml, weights, timeout)
        except (ToolError, MissingToolError) as error:
            raise installation.damage(thorough=True) or error from None
        if isinstance(result, Refusal):
            budget = min(timeout, _SEARCH_SECONDS)
            raise compile_error(result, xml, partial(_search, xml, weights, result, attempt, budget))
        return result

    return cached("blobs", (installation.version, chip, flags, xml, _digest_of(weights)), run_compiler)


@lru_cache(maxsize=1)
def _digest_of(weights: bytes) -> str:
    """A graph and its profiling twin share their weights, which take a while to hash."""
    return digest([weights])


def _search(xml: bytes, weights: bytes, refusal: Refusal, attempt: _Attempt, seconds: float) -> str:
    """The layer that brings `refusal` about, or "" if it cannot be found in time."""
    from blobkit.intel.bisection import first_failing_layer

    deadline = time.monotonic() + seconds

    def fails_alike(xml: bytes, weights: bytes) -> bool:
        result = attempt(xml, weights, max(deadline - time.monotonic(), 0))
        return isinstance(result, Refusal) and result.reasons[0] == refusal.reasons[0]

    try:
        return first_failing_layer(xml, weights, fails_alike)
    except BlobkitError:
        return ""


@atexit.register
def stop_workers() -> None:
    """End the workers and free their memory. The next compile starts one again."""
    _digest_of.cache_clear()
    while _workers:
        _workers.popitem()[1].stop()


def _worker_for(installation: Installation) -> Worker:
    worker = _workers.get(installation.folder)
    if worker is None or not worker.alive:
        if worker is not None:
            worker.stop()
        if damage := installation.damage():
            raise damage
        worker = _workers[installation.folder] = Worker(installation.folder)
    return worker


def _disown_workers() -> None:
    """A forked child must neither talk to its parent's workers nor keep them alive through their pipes."""
    global _turn
    _turn = threading.Lock()
    _digest_of.cache_clear()
    while _workers:
        worker = _workers.popitem()[1]
        worker.close_files()
        worker.process.poll()  # not our child, so this marks it as finished


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_workers)
