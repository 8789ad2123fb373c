"""How two blobs differ in meaning. Wrappers, file offsets and load addresses do not count."""

from __future__ import annotations

import difflib
import hashlib
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

from blobkit._base.errors import UnsupportedError
from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.shave.listing import disassemble
from blobkit.formats.tasks.schedule import ActTask, Task
from blobkit.inspection.summary import summarize
from blobkit.inspection.task_facts import FactFinder, Facts
from blobkit.inspection.usage import purpose_of
from blobkit.patches.splice import KernelSummary

_MAX_ALIGNED_PAIRS = 25_000_000  # beyond this, difflib may take minutes, so items pair by position
_PLACE_IN_LISTING = re.compile(r"\s+; [0-9a-f]{4,}.*|(?<=\.L)[0-9a-f]{4,}")
_ABSENT = "none"


@dataclass(frozen=True)
class Difference:
    """`category` is versions, ports, tasks, parameters, constants, code, sections or parts."""

    category: str
    subject: str
    old: str
    new: str
    count: int = 1  # the tasks that differ in this way; `old` and `new` are those of the first
    listing: str | None = field(default=None, repr=False)  # for code, a unified diff of the disassembly


@dataclass
class Side:
    """All that is compared, read in advance so that an error names the right file."""

    report: dict[str, Any]
    sections: dict[str, str]
    queues: dict[str, list[tuple[Task, Facts]]] = field(default_factory=dict)
    kernels: dict[Task, Kernel] = field(default_factory=dict)
    groups: dict[Task, int] = field(default_factory=dict)
    barriers: list[tuple[int, int]] = field(default_factory=list)


def prepare(blob: BlobFile) -> Side:
    report = summarize(blob)
    stored = [section for section in blob.elf.sections if len(section.data)]
    if report["unread"]:  # only the bytes can be compared
        return Side(report, {f"{s.name} ({s.index})": _digest(s.data) for s in stored})
    schedule = blob.schedule
    finder = FactFinder(blob)
    codes = {task: code for task in schedule.invocations if (code := task.code or task.preloads)}
    kernels = {code: blob.kernel(code) for code in set(codes.values())}
    dispatchers = (s for s in stored if purpose_of(s) == "code" and re.search("RtConfig|runtime", s.name))
    side = Side(report, {"the SHAVE dispatcher": "; ".join(_digest(s.data) for s in dispatchers) or _ABSENT})
    for task in schedule.tasks:
        side.queues.setdefault(task.queue, []).append((task, finder.of(task)))
    side.kernels = {task: kernels[code] for task, code in codes.items()}
    side.groups = {task: group.index for group in blob.groups for task in group.invocations}
    side.barriers = [(barrier.producers, barrier.consumers) for barrier in schedule.barriers]
    return side


def _digest(data: Any) -> str:
    return f"{len(data):,} bytes, SHA-256 {hashlib.sha256(data).hexdigest()[:16]}"


def compare(a: Side, b: Side) -> list[Difference]:
    found = [*_versions(a.report, b.report), *_ports(a.report, b.report)]
    found += _changed("sections" if a.report["unread"] else "code", a.sections, b.sections)
    if a.report["unread"] or b.report["unread"]:
        return found
    found += _barriers(a.barriers, b.barriers)
    merged: dict[Hashable, Difference] = {}
    pairs = []
    for queue in dict.fromkeys([*a.queues, *b.queues]):
        for old, new in _aligned(a.queues.get(queue, []), b.queues.get(queue, [])):
            for key, difference in _task_differences(old, new):
                first = merged.get(key)
                merged[key] = replace(first, count=first.count + 1) if first else difference
            if old and new:
                pairs.append((old[0], new[0]))
    return [*found, *merged.values(), *_code(a, b, pairs)]


def _changed(category: str, old: dict[str, Any], new: dict[str, Any]) -> Iterator[Difference]:
    for key in dict.fromkeys([*old, *new]):
        if old.get(key) != new.get(key):
            yield Difference(category, key, str(old.get(key, _ABSENT)), str(new.get(key, _ABSENT)))


def _versions(a: dict[str, Any], b: dict[str, Any]) -> Iterator[Difference]:
    old, new = (
        {key: report[key] for key in ("name", "chip", "tiles", "descriptor_size")} | report["versions"]
        for report in (a, b)
    )
    # A bare blob does not say which OpenVINO exported it, and that is no difference.
    stated = [key for key in old if old[key] is not None and new[key] is not None]
    before = {key.replace("_", " "): old[key] for key in stated}
    after = {key.replace("_", " "): new[key] for key in stated}
    return _changed("versions", before, after)


def _ports(a: dict[str, Any], b: dict[str, Any]) -> Iterator[Difference]:
    old, new = (
        {
            f"{kind} {index}": f"{port['name']}: {port['dtype']} {port['shape']}"
            for kind in ("input", "output")
            for index, port in enumerate(report[f"{kind}s"])
        }
        for report in (a, b)
    )
    return _changed("ports", old, new)


def _barriers(old: Sequence[tuple[int, int]], new: Sequence[tuple[int, int]]) -> list[Difference]:
    if len(old) != len(new):
        return [Difference("tasks", "number of barriers", str(len(old)), str(len(new)))]
    odd = [index for index in range(len(old)) if old[index] != new[index]]
    if not odd:
        return []
    before, after = ("{} producers, {} consumers".format(*side[odd[0]]) for side in (old, new))
    return [Difference("tasks", f"barrier {odd[0]}", before, after, len(odd))]


def _blocks(a: Sequence[Hashable], b: Sequence[Hashable]) -> Iterator[tuple[range, range]]:
    """Stretches of the two that correspond."""
    if len(a) == len(b) or len(a) * len(b) > _MAX_ALIGNED_PAIRS:
        yield range(len(a)), range(len(b))
        return
    for _, i, i_end, j, j_end in difflib.SequenceMatcher(None, a, b).get_opcodes():
        yield range(i, i_end), range(j, j_end)


Entry = tuple[Task, Facts]


def _aligned(a: Sequence[Entry], b: Sequence[Entry]) -> Iterator[tuple[Entry | None, Entry | None]]:
    keys = ([tuple(facts.meaning.items()) for _, facts in side] for side in (a, b))
    for old, new in _blocks(*keys):
        yield from zip_longest(a[old.start : old.stop], b[new.start : new.stop])


def _task_differences(old: Entry | None, new: Entry | None) -> Iterator[tuple[Hashable, Difference]]:
    """Each with a key, which is equal for differences that are reported as one."""
    if old is None or new is None:
        task, facts = old or new  # type: ignore[misc]
        text = ", ".join(list(facts.meaning.values())[:3])
        sides = (text, _ABSENT) if old else (_ABSENT, text)
        yield (
            (task.engine, old is None),
            Difference("tasks", f"{task} ({'removed' if old else 'added'})", *sides),
        )
        return
    task = old[0]
    before, after = (
        {**facts.meaning, "barriers": f"waits for {list(one.waits)}, posts {list(one.posts)}"}
        for one, facts in (old, new)
    )
    if before == after and old[1].addresses != new[1].addresses:
        # Tensors that move within CMX or scratch can come to overlap, so this much placement counts.
        before["addresses"], after["addresses"] = (", ".join(facts.addresses) for _, facts in (old, new))
    for change in _changed("tasks", before, after):
        category = "tasks"
        if change.subject == "constants":
            category = "constants"
        elif isinstance(task, ActTask) and change.subject not in ("barriers", "kind"):
            category = "parameters"
        yield (
            (task.engine, change.subject),
            replace(change, category=category, subject=f"{task}: {change.subject}"),
        )


def _code(a: Side, b: Side, pairs: Sequence[tuple[Task, Task]]) -> Iterator[Difference]:
    changes: dict[Hashable, list[tuple[Task, Task]]] = {}
    for old, new in pairs:
        if old in a.kernels and new in b.kernels and _identity(a.kernels[old]) != _identity(b.kernels[new]):
            changes.setdefault((_identity(a.kernels[old]), _identity(b.kernels[new])), []).append((old, new))
    for tasks in changes.values():
        before = a.kernels[tasks[0][0]]
        after = b.kernels[tasks[0][1]]
        groups = sorted({a.groups[old] for old, _ in tasks if old in a.groups})
        subject = f"kernel of group {', '.join(map(str, groups))}" if groups else f"kernel of {tasks[0][0]}"
        yield Difference(
            "code", subject, _title(before), _title(after), len(tasks), _listing_diff(before, after)
        )


def _identity(kernel: Kernel) -> Hashable:
    return kernel.text, kernel.entry


def _title(kernel: Kernel) -> str:
    summary = KernelSummary.of(kernel)
    return f"{summary.name or 'unnamed'} ({summary.size:,} bytes, SHA-256 {summary.sha256[:8]})"


def _listing_diff(before: Kernel, after: Kernel) -> str:
    listings = [_lines(before), _lines(after)]
    # Without offsets, one added instruction is one added line.
    unplaced = [[_PLACE_IN_LISTING.sub("", line) for line in lines] for lines in listings]
    old, new = unplaced if unplaced[0] != unplaced[1] else listings
    if len(old) * len(new) > _MAX_ALIGNED_PAIRS:
        return "\n".join([*(f"-{line}" for line in old), *(f"+{line}" for line in new)])
    return "\n".join(list(difflib.unified_diff(old, new, lineterm=""))[2:])


def _lines(kernel: Kernel) -> list[str]:
    try:
        return disassemble(kernel).splitlines()
    except UnsupportedError:  # a chip whose instructions are not known
        return [kernel.text[at : at + 16].hex(" ") for at in range(0, len(kernel.text), 16)]
