"""Where the time goes in one run of a blob: the emulator's cycles, and the estimate by node."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from blobkit._base.errors import BlobkitError, DamagedError, InputError, KernelFault, UnsupportedError, warn
from blobkit._base.files import StrPath, write_atomic
from blobkit._base.progress import log
from blobkit.formats.blob import BlobFile
from blobkit.formats.groups.group import Group, is_installed
from blobkit.formats.tasks.schedule import ActTask, Task
from blobkit.oracle.call import Outcome
from blobkit.oracle.emulator import Settings
from blobkit.oracle.shave.profile import summarize_profile
from blobkit.oracle.timing.estimate import Estimate, estimate_time
from blobkit.running import node_times
from blobkit.running.arrays import Array, Inputs, in_port_order
from blobkit.running.backends import open_session
from blobkit.running.estimating import run_and_estimate
from blobkit.running.node_names import borrowed_names, label_tasks, recorded_names
from blobkit.running.sessions import EmulatorSession, RunResult

if TYPE_CHECKING:
    from blobkit.running.stock_build import StockBuild


@dataclass(frozen=True)
class Profile:
    """Its lists are as `run --profile --json` gives them."""

    result: RunResult
    groups: list[dict[str, Any]]  # within each, the costliest functions and lines come first
    estimate: Estimate | None = None
    nodes: list[dict[str, Any]] = field(default_factory=list)
    critical_path: list[dict[str, Any]] = field(default_factory=list)
    replacements: list[dict[str, Any]] = field(
        default_factory=list
    )  # with a model: each custom kernel beside Intel's layer
    stock_estimate: Estimate | None = None  # with those: of the model with no custom kernel
    _labels: Mapping[Task, str] = field(default_factory=dict, repr=False)

    def save_trace(self, path: StrPath) -> None:
        """Write the estimated schedule as a file that ui.perfetto.dev opens."""
        assert self.estimate
        write_atomic(path, json.dumps(node_times.chrome_trace(self.estimate, self._labels)).encode())


def profile_run(
    blob: BlobFile, inputs: Inputs, backend: str, settings: Settings, model: StrPath | None = None
) -> Profile:
    session = open_session(blob, backend, replace(settings, profile=True))
    assert isinstance(session, EmulatorSession)  # a device refuses to profile
    arrays = in_port_order(blob.metadata.inputs, inputs)
    labels, stock = labels_from(blob, model)
    result = session.run(arrays)
    estimate = estimate_time(blob.schedule, session.outcomes)
    if estimate.hang_risk:
        result = replace(result, warnings=(*result.warnings, estimate.hang_risk))
    profile = Profile(
        result,
        [_group(blob, group, session.outcomes) for group in blob.groups],
        estimate,
        node_times.by_node(estimate, labels),
        node_times.critical_steps(estimate, labels),
        _labels=labels,
    )
    customs = [
        labels[group.invocations[0]] for group in blob.groups if is_installed(blob.schedule, group.code)
    ]
    if not (stock and customs):
        return profile
    before = _stock_estimate(blob, stock, arrays, settings)
    stock_labels = label_tasks(stock.blob, stock.names)
    kept = set(labels.values())
    replacements = []
    for node in dict.fromkeys(customs):
        replaced = stock.replaced_by(node, kept)
        replacements.append(
            {
                "node": node,
                "custom_us": node_times.computing_time(estimate, labels, [node]),
                "replaced": replaced,
                "replaced_us": node_times.computing_time(before, stock_labels, replaced),
            }
        )
    return replace(profile, replacements=replacements, stock_estimate=before)


def labels_from(blob: BlobFile, model: StrPath | None) -> tuple[dict[Task, str], StockBuild | None]:
    """Each task's node, and the build of the model that gave the names."""
    if model is None:
        return label_tasks(blob, recorded_names(blob)), None
    from blobkit.running.stock_build import StockBuild

    stock = StockBuild.like(blob, model)
    names = borrowed_names(blob, stock.blob, stock.names)
    names |= {task: stock.shown.get(name, name) for task, name in recorded_names(blob).items()}
    if 2 * len(names) < len(stock.names):
        warn([f"few of its tasks match those of {model}: was it compiled from that, by this release?"])
    return label_tasks(blob, names), stock


def time_axis(blob: BlobFile, profile: Profile | None, model: StrPath | None) -> dict[str, Any] | None:
    """The estimate as `view` draws it, with a slot for each task. None for a schedule that has no order."""
    if profile and profile.estimate:
        estimate = profile.estimate
        labels = profile._labels
        if labels.keys() != set(blob.schedule.tasks):
            raise InputError("the profile is of another blob", "Give what this object's `profile` returned.")
    else:
        try:
            estimate = estimate_time(blob.schedule)
        except (DamagedError, KernelFault, UnsupportedError):
            return None
        labels = labels_from(blob, model)[0]
    return node_times.axis(blob.schedule.tasks, estimate, labels)


def _stock_estimate(
    blob: BlobFile, stock: StockBuild, arrays: Sequence[Array], settings: Settings
) -> Estimate:
    log.info("Running the model without its custom kernels, to compare")
    given = {port.name: array for port, array in zip(blob.metadata.inputs, arrays, strict=True)}
    try:
        inputs = in_port_order(stock.blob.metadata.inputs, given)
        return run_and_estimate(stock.blob, inputs, replace(settings, allow_unwritten=True))[1]
    except BlobkitError as error:  # the blob's own profile is still worth having
        warn([f"the times of Intel's layers are too low, as the stock model does not run: {error.cause}"])
        return estimate_time(stock.blob.schedule)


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
