"""The names of a blob's invocations and DPU tasks, which only a build with PERF_COUNT=YES records.

Layout: `src/vpux_utils/src/profiling/schema/profiling.fbs` in openvinotoolkit/npu_compiler.
"""

from __future__ import annotations

import struct
from typing import Any

import construct as c

from blobkit._base.errors import DamagedError
from blobkit.formats.container import elf
from blobkit.formats.container.elf import Elf
from blobkit.formats.layout import Record, span
from blobkit.formats.tasks.schedule import DpuTask, Schedule, Task

PROFILING_HEADER = Record("profiling header", 8, "encoding" / c.Int32ul, "length" / c.Int32ul)
_DPU_TASKS_FIELD = 5
_SOFTWARE_TASKS_FIELD = 6
_NAME_FIELD = 0
_OFFSET_BYTES = 4
_MAX_NAME_BYTES = 4096


def invocation_names(file: Elf, schedule: Schedule) -> list[str] | None:
    """One name for each invocation, such as `first?t_Abs/tile_0/cluster_1`; None without profiling data."""
    names = _names_in(file, _SOFTWARE_TASKS_FIELD, len(schedule.invocations))
    kernels = [task for task in schedule.invocations if task.code]
    if names is None or len(names) not in (len(kernels), len(schedule.invocations)):
        return None
    named = dict(zip(kernels if len(names) == len(kernels) else schedule.invocations, names, strict=True))
    return [named.get(task, "") for task in schedule.invocations]


def task_names(file: Elf, schedule: Schedule) -> dict[Task, str]:
    """Those of the invocations and of the DPU tasks, where each has one."""
    named: dict[Task, str] = {}
    named.update(zip(schedule.invocations, invocation_names(file, schedule) or (), strict=False))
    tasks = sorted(
        (task for task in schedule.tasks if isinstance(task, DpuTask)), key=lambda task: task.index
    )
    names = _names_in(file, _DPU_TASKS_FIELD, len(tasks))
    if names and len(names) == len(tasks):
        named.update(zip(tasks, names, strict=True))
    return named


def _names_in(file: Elf, field: int, most: int) -> list[str] | None:
    from flatbuffers.table import Table

    section = next(file.of_type(elf.SHT_PROFILING), None)
    if section is None:
        return None
    length = PROFILING_HEADER.at(section.data).length
    raw = span(section.data, PROFILING_HEADER.size, length, "the profiling metadata")
    try:
        root = Table(raw, Table(raw, 0).Indirect(0))
        tasks = _field(root, field)
        count = root.VectorLen(tasks) if tasks else 0
        if count > most:
            return None
        return [
            _name(Table(raw, root.Indirect(root.Vector(tasks) + _OFFSET_BYTES * k))) for k in range(count)
        ]
    except (struct.error, TypeError, IndexError):
        raise DamagedError("its profiling metadata is unreadable") from None


def node_of(invocation_name: str) -> str:
    return invocation_name.partition("?")[0]


def _field(table: Any, number: int) -> int:
    offset: int = table.Offset(4 + 2 * number)  # past the vtable's two lengths
    return offset


def _name(task: Any) -> str:
    at = _field(task, _NAME_FIELD)
    if not at:
        return ""
    start = task.Vector(at)
    length = min(task.VectorLen(at), _MAX_NAME_BYTES)
    return bytes(task.Bytes[start : start + length]).decode(errors="backslashreplace")
