"""An estimate in the model's terms: by node, along the critical path, and as a trace."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from itertools import groupby
from typing import Any

from blobkit.formats.tasks.schedule import Task
from blobkit.oracle.timing.estimate import Estimate, Slot, critical_path_of, slots_of

Labels = Mapping[Task, str]
ENGINES = {"ACT": "shave", "DPU": "dpu", "DMA": "dma"}
_CRITICAL_LANE = "Critical path"


def _covered(slots: Iterable[Slot]) -> float:
    """How long at least one of them runs."""
    total = 0.0
    reached = 0.0
    for start, end in sorted((slot.start, slot.end) for slot in slots):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total


def by_node(estimate: Estimate, labels: Labels) -> list[dict[str, Any]]:
    """Those that add most to the total come first."""
    slots = slots_of(estimate)
    critical = critical_path_of(estimate)
    members: dict[str, list[Task]] = {}
    for task in slots:
        members.setdefault(labels[task], []).append(task)
    rows: list[dict[str, Any]] = [
        {
            "node": node,
            "critical_us": sum(critical.get(task, 0.0) for task in tasks),
            **{
                f"{name}_us": _covered(slots[task] for task in tasks if task.engine == engine)
                for engine, name in ENGINES.items()
            },
            "tasks": len(tasks),
        }
        for node, tasks in members.items()
    ]
    return sorted(rows, key=lambda row: -row["critical_us"])


def computing_time(estimate: Estimate, labels: Labels, nodes: Collection[str]) -> float:
    """How long a SHAVE or a DPU works for these nodes."""
    slots = slots_of(estimate).items()
    return _covered(slot for task, slot in slots if task.engine != "DMA" and labels[task] in nodes)


def critical_steps(estimate: Estimate, labels: Labels) -> list[dict[str, Any]]:
    """The critical path in order, with a row for each stretch of one node on one kind of engine."""
    path = critical_path_of(estimate)
    steps = []
    start = 0.0
    for (node, engine), run in groupby(path, lambda task: (labels[task], ENGINES[task.engine])):
        times = [path[task] for task in run]
        steps.append(
            {"node": node, "engine": engine, "start_us": start, "us": sum(times), "tasks": len(times)}
        )
        start += sum(times)
    return steps


def axis(tasks: Iterable[Task], estimate: Estimate, labels: Labels) -> dict[str, Any]:
    """A slot is a lane, a start, an end, a node, and whether the task is on the critical path."""
    nodes = by_node(estimate, labels)
    node_numbers = {row["node"]: number for number, row in enumerate(nodes)}
    lanes = list(estimate.busy_us)
    slots = slots_of(estimate)
    critical = critical_path_of(estimate)

    def row(task: Task) -> list[Any]:
        slot = slots[task]
        span = round(slot.start, 3), round(slot.end, 3)
        return [lanes.index(slot.lane), *span, node_numbers[labels[task]], task in critical]

    return {**estimate.to_json(), "lanes": lanes, "nodes": nodes, "slots": list(map(row, tasks))}


def chrome_trace(estimate: Estimate, labels: Labels) -> dict[str, Any]:
    """In the Trace Event Format, which Perfetto opens. Each engine is a thread."""
    lanes = {lane: number for number, lane in enumerate([_CRITICAL_LANE, *estimate.busy_us], 1)}
    events: list[dict[str, Any]] = [
        {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "NPU (estimated by blobkit)"}},
        *(
            {"ph": "M", "pid": 1, "tid": number, "name": "thread_name", "args": {"name": lane}}
            for lane, number in lanes.items()
        ),
    ]

    def add(lane: str, name: str, start: float, end: float, details: Mapping[str, Any]) -> None:
        # Whole nanoseconds, since Perfetto drops a slice that overlaps the last by a rounding error.
        first, last = (round(1000 * time) for time in (start, end))
        span = {"ts": first / 1000, "dur": (last - first) / 1000}
        events.append({"ph": "X", "pid": 1, "tid": lanes[lane], "name": name, **span, "args": details})

    launch = estimate.parts_us["launch"]
    add(_CRITICAL_LANE, "(launch)", 0, launch, {})
    critical = critical_path_of(estimate)
    for task, slot in slots_of(estimate).items():
        details = {"task": str(task), **{f"{part}_us": time for part, time in slot.parts.items()}}
        for lane in (slot.lane, _CRITICAL_LANE) if task in critical else (slot.lane,):
            add(lane, labels[task], launch + slot.start, launch + slot.end, details)
    return {"traceEvents": events, "displayTimeUnit": "ns"}
