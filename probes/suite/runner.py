"""Running the suite, a check at a time, with a journal."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from blobkit._base.cache import digest
from blobkit._base.errors import CompileError, InputError, MissingToolError, ToolError, UnsupportedError
from blobkit._base.files import StrPath
from blobkit._base.progress import log
from blobkit.device.info import DeviceInfo
from blobkit.probes.campaign import check_limits
from blobkit.probes.discovery import Lab, Progress
from blobkit.probes.journal import open_journal
from blobkit.probes.reports.report import Report
from blobkit.probes.results import Result
from blobkit.probes.starts import announce_start
from blobkit.probes.suite import c_kernels, instructions, stock, times
from blobkit.probes.suite.checks import Check
from blobkit.probes.tools import Tools

VERSION = 2  # of the checks: an id means the same test for as long as this stays


def list_checks(tools: Tools, chip: str) -> Iterator[Check]:
    """From the best understood to the least."""
    graph_compiler = "auto" if tools.compiler in (None, "builtin") else tools.compiler
    lab = Lab(chip, str(graph_compiler), tools.openvino, tools.toolchain, tools.backend)
    yield from stock.checks(lab)
    yield from c_kernels.checks(tools)
    yield from times.checks(lab)
    yield from instructions.checks(tools, chip)


def run_suite(
    *,
    only: Sequence[str] = (),
    chip: str | None = None,
    compiler: str = "auto",
    openvino: str | None = None,
    toolchain: str = "auto",
    backend: str = "auto",
    seconds: float | None = None,
    shard: tuple[int, int] = (1, 1),
    journal: StrPath | None = None,
    fresh: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Run the checks whose ids match a pattern in `only`, or start with one. An unfinished run is resumed."""
    check_limits(seconds, shard)
    tools = Tools(chip, compiler, openvino, toolchain, backend)
    environment = tools.environment()
    device = tools.device()
    started = time.monotonic()
    checks = _chosen(list(list_checks(tools, environment["chip"])), [only] if isinstance(only, str) else only)
    checks = checks[shard[0] - 1 :: shard[1]]
    if device is None:
        log.warning("No NPU is in use, so the suite checks the emulator alone.")
    elif backend == "auto":  # which sends blobkit's own code to a device only after this
        checks.insert(0, Check("self-test", partial(_self_test, device)))
    key = digest([json.dumps([VERSION, environment, backend, [check.id for check in checks]])])
    results: list[Result] = []
    with open_journal(key, 0, device is not None, journal, fresh) as kept:
        for check in checks:
            is_late = time.monotonic() - started > (seconds or math.inf)
            if is_late and results and check.id not in kept.results:
                log.warning(
                    "Time is up. Run this again to go on with the last %d checks.", len(checks) - len(results)
                )
                break
            if progress:
                progress(check.id.partition("/")[0], len(results), len(checks))
            results.append(kept.run(Result(check.id, "skipped"), partial(_run, check)))
            if kept.is_device_down:
                break
        kept.is_finished = len(results) == len(checks) and not kept.is_device_down
    if shard[1] == 1 and all(result.status == "skipped" for result in results):
        advice = "Choose other checks, or install Intel's compiler with `blobkit setup`."
        raise MissingToolError(f"no check could be run: {results[0].detail}", advice)
    return Report.of(
        "suite", {"suite": VERSION}, environment, results, len(checks), time.monotonic() - started
    )


def _chosen(checks: list[Check], patterns: Sequence[str]) -> list[Check]:
    def matches(check: Check, pattern: str) -> bool:
        return fnmatchcase(check.id, pattern) or check.id.startswith(
            tuple(pattern.rstrip("/") + end for end in "/:.")
        )

    for pattern in patterns:
        if not any(matches(check, pattern) for check in checks):
            groups = ", ".join(dict.fromkeys(check.id.partition("/")[0] for check in checks))
            raise InputError(
                f"no check matches {pattern!r}", f"Give one of {groups}, or a pattern such as 'stock/*/f16'."
            )
    return [check for check in checks if not patterns or any(matches(check, pattern) for pattern in patterns)]


def _run(check: Check) -> Result:
    try:
        return check.run(check.id)
    except (MissingToolError, UnsupportedError) as error:
        return Result(check.id, "skipped", detail=error.cause)
    except (CompileError, ToolError) as error:
        return Result(check.id, "crashed", "toolchain", "crash", error.cause)


def _self_test(device: DeviceInfo, name: str) -> Result:
    from blobkit.doctor.selftest import self_test

    announce_start()
    rungs = self_test(device)
    result = Result(
        name, "passed", detail="; ".join(f"{rung.name}: {rung.status}" for rung in rungs), backend="npu"
    )
    if failed := next((rung for rung in rungs if rung.is_failure), None):
        status, symptom = ("lost", "loss") if failed.status == "lost" else ("failed", "mismatch")
        first_line = failed.detail.partition("\n")[0]
        detail = f"{failed.name}: {first_line}; code of that kind stays on the emulator"
        return replace(result, status=status, blame="device", symptom=symptom, detail=detail)
    return result
