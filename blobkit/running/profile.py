"""Where the emulator's cycles went in one run of a blob, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from blobkit.formats.blob import BlobFile
from blobkit.formats.groups.group import Group
from blobkit.formats.tasks.schedule import ActTask
from blobkit.oracle.call import Outcome
from blobkit.oracle.shave.profile import summarize_profile


def profile_groups(blob: BlobFile, outcomes: Mapping[ActTask, Outcome]) -> list[dict[str, Any]]:
    """In the order of the groups. Within each, the costliest functions and lines come first."""
    return [_group(blob, group, outcomes) for group in blob.groups]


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
