"""What `inspect` says about a blob, as plain data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from blobkit._base.errors import DamagedError, InputError, UnsupportedError
from blobkit.formats.blob import BlobFile
from blobkit.formats.container import elf
from blobkit.formats.container.metadata import Metadata, Port
from blobkit.formats.container.performance import compilers_estimate
from blobkit.formats.groups.group import Group
from blobkit.formats.kernels.names import known_kernel
from blobkit.formats.kernels.parameters import Operand
from blobkit.formats.readers.precision import dpu_precision
from blobkit.formats.remembering import is_worth_remembering, remembered
from blobkit.formats.tasks.schedule import ActTask, Code, DmaTask, DpuTask, Schedule
from blobkit.formats.wrappers.parts import Part
from blobkit.inspection import usage
from blobkit.inspection.requirements import requirements
from blobkit.patches.splice import KernelSummary

SCHEMA = "blobkit.inspect.v1"
PARTS_SCHEMA = "blobkit.parts.v1"
_KNOWN_TASK_FORMATS = ("7.", "11.")  # major versions of the mapped inference
_UNREAD = dict.fromkeys(("descriptor_size", "barrier_count", "tasks", "memory"))


def summarize(blob: BlobFile) -> dict[str, Any]:
    """`unread` says why, if the chip or version is such that only the container can be shown."""
    report: dict[str, Any] = (
        _container(blob, None) | _UNREAD | {"groups": [], "dpu": [], "dma": [], "unread": None}
    )
    try:
        report |= _container(blob, blob.metadata)
        if is_worth_remembering(blob.elf):
            report |= remembered("summaries", blob.elf, lambda: _work(blob))
        else:
            report |= _work(blob)
    except (UnsupportedError, DamagedError) as error:
        is_known = (blob.versions.mapped_inference or "7.").startswith(_KNOWN_TASK_FORMATS)
        if isinstance(error, DamagedError) and is_known:
            raise
        report["unread"] = error.cause
    return report


def summarize_parts(raw: memoryview, parts: Sequence[Part]) -> dict[str, Any]:
    """A file of several blobs."""
    return {
        "schema": PARTS_SCHEMA,
        "size": len(raw),
        "wrappers": wrapper_list(parts[0], shared_with=parts[-1]),
        "parts": [outline(raw, part) for part in parts],
    }


def outline(raw: memoryview, part: Part) -> dict[str, Any]:
    """What can be said of a blob without reading its tasks: one row of a table."""
    row: dict[str, Any] = {"part": part.name or None, "size": len(part.data), "wrappers": wrapper_list(part)}
    try:
        blob = BlobFile(raw, part)
        report = _container(blob, blob.metadata)
    except InputError as error:
        return row | {"error": error.cause}
    return row | {key: report[key] for key in ("name", "chip", "tiles", "versions", "inputs", "outputs")}


def wrapper_list(part: Part, shared_with: Part | None = None) -> list[dict[str, Any]]:
    return [
        {"kind": wrapper.kind, "description": wrapper.description, **wrapper.facts}
        for wrapper in part.wrappers
        if shared_with is None or any(wrapper is other for other in shared_with.wrappers)
    ]


def _container(blob: BlobFile, metadata: Metadata | None) -> dict[str, Any]:
    versions = blob.versions
    trailer = blob.trailer
    intels = compilers_estimate(blob.elf)
    tiles = metadata.tiles if metadata else None
    return {
        "schema": SCHEMA,
        "size": len(blob.raw),
        "part": blob.part.name or None,
        "wrappers": wrapper_list(blob.part),
        "name": metadata and metadata.name,
        "chip": blob.chip,
        "tiles": tiles,
        "versions": {
            "compiler": versions.compiler,
            "openvino": trailer and trailer.openvino,
            "export_trailer": trailer and trailer.version,
            "loader_abi": versions.loader_abi,
            "mapped_inference": versions.mapped_inference,
        },
        "intel_estimate": intels and intels._asdict(),
        "requires": requirements(blob, tiles),
        "inputs": list(map(port_summary, metadata.inputs if metadata else ())),
        "outputs": list(map(port_summary, metadata.outputs if metadata else ())),
        "section_count": len(blob.elf.sections),
        "relocation_count": blob.relocation_count,
        "bytes": usage.file_bytes(blob),
        "sections": usage.section_list(blob),
    }


def _work(blob: BlobFile) -> dict[str, Any]:
    schedule = blob.schedule
    kernels = {code: _kernel(blob, code) for code in {group.code for group in blob.groups}}
    nodes = _node_names(blob)
    return {
        "descriptor_size": blob.descriptor_size,
        "barrier_count": len(schedule.barriers),
        "tasks": _task_counts(schedule),
        "groups": [_group(group, kernels[group.code], nodes) for group in blob.groups],
        "dpu": _dpu_operations(blob),
        "dma": usage.dma_routes(schedule),
        "memory": usage.memory_use(blob),
    }


def port_summary(port: Port) -> dict[str, Any]:
    return {"name": port.name, "shape": list(port.shape), "dtype": port.dtype}


def _task_counts(schedule: Schedule) -> dict[str, Any]:
    places: dict[str, Counter[int]] = {"dma": Counter(), "dpu": Counter(), "act": Counter()}
    for task in schedule.tasks:
        if isinstance(task, DmaTask | DpuTask | ActTask):
            places[task.engine.lower()][task.port if isinstance(task, DmaTask) else task.tile] += 1
    counts: dict[str, dict[str, Any]] = {
        engine: {
            "count": counts.total(),
            "by_port" if engine == "dma" else "by_tile": {str(at): n for at, n in sorted(counts.items())},
        }
        for engine, counts in places.items()
    }
    counts["act"]["by_kind"] = dict(Counter(task.kind for task in schedule.invocations))
    return counts


def _dpu_operations(blob: BlobFile) -> list[dict[str, Any]]:
    tasks = (task for task in blob.schedule.tasks if isinstance(task, DpuTask))
    counts = Counter((task.operation, dpu_precision(blob.elf, blob.chip, task)) for task in tasks)
    return [
        {"operation": operation, **precision._asdict(), "tasks": count}
        for (operation, precision), count in counts.most_common()
    ]


def _node_names(blob: BlobFile) -> dict[ActTask, str]:
    if next(blob.elf.of_type(elf.SHT_PROFILING), None) is None:
        return {}
    from blobkit.formats.readers.profiling import invocation_names, node_of

    return dict(
        zip(
            blob.schedule.invocations,
            map(node_of, invocation_names(blob.elf, blob.schedule) or ()),
            strict=False,
        )
    )


def _kernel(blob: BlobFile, code: Code) -> tuple[str | None, dict[str, Any]]:
    kernel = blob.kernel(code)
    known = known_kernel(kernel.text)
    return kernel.notes.node, {
        **asdict(KernelSummary.of(kernel)),
        "releases": list(known.releases if known else ()),
    }


def _group(
    group: Group, kernel: tuple[str | None, dict[str, Any]], nodes: dict[ActTask, str]
) -> dict[str, Any]:
    names = dict.fromkeys(filter(None, map(nodes.get, group.invocations)))
    return {
        "index": group.index,
        "node": kernel[0] or ", ".join(names) or None,
        "kernel": dict(kernel[1]),
        "input_dtypes": list(group.input_dtypes),
        "output_dtypes": list(group.output_dtypes),
        "invocations": [
            {
                "index": task.index,
                "tile": task.tile,
                "inputs": list(map(_chunk, task.inputs)),
                "outputs": list(map(_chunk, task.outputs)),
            }
            for task in group.invocations
        ],
    }


def _chunk(operand: Operand) -> dict[str, Any]:
    return {"elements": operand.count, "shape": list(operand.shape), "dense": operand.is_dense}
