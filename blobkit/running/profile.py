"""Where the emulator's cycles went in one run of a blob."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from blobkit.formats.blob import BlobFile
from blobkit.formats.groups.group import Group
from blobkit.formats.tasks.schedule import ActTask
from blobkit.oracle.call import Outcome
from blobkit.oracle.emulator import Settings
from blobkit.oracle.shave.profile import summarize_profile
from blobkit.running.arrays import Inputs, in_port_order
from blobkit.running.backends import open_session
from blobkit.running.sessions import EmulatorSession, RunResult


@dataclass(frozen=True)
class Profile:
    result: RunResult
    # As `run --profile --json` lists them. Within each, the costliest functions and lines come first.
    groups: list[dict[str, Any]]


def profile_run(blob: BlobFile, inputs: Inputs, backend: str, settings: Settings) -> Profile:
    session = open_session(blob, backend, replace(settings, profile=True))
    assert isinstance(session, EmulatorSession)  # a device refuses to profile
    result = session.run(in_port_order(blob.metadata.inputs, inputs))
    return Profile(result, [_group(blob, group, session.outcomes) for group in blob.groups])


def _group(blob: BlobFile, group: Group, outcomes: Mapping[ActTask, Outcome]) -> dict[str, Any]:
    kernel = blob.kernel(group.code)
    summary = summarize_profile(kernel, (outcomes[task] for task in group.invocations))
    return {
        "group": group.index,
        "node": kernel.notes.node,
        "kernel": kernel.notes.name,
        "toolchain": kernel.notes.toolchain,
        "cycles": summary.cycles,
        "invocations": [
            {
                "index": task.index,
                "tile": task.tile,
                "elements": sum(operand.count for operand in task.outputs[:1]),
                "cycles": outcomes[task].cycles,
            }
            for task in group.invocations
        ],
        "functions": [{"name": name, "cycles": cycles} for name, cycles in summary.by_function.items()],
        "lines": [
            {"file": place and place[0], "line": place and place[1], "cycles": cycles}
            for place, cycles in summary.by_line.items()
        ],
        "occupancy": summary.occupancy,
    }
