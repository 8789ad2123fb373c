"""What `inspect` says about a blob, as plain data."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
from typing import Any

from blobkit.formats.blob import BlobFile
from blobkit.formats.groups import Group
from blobkit.formats.metadata import Port
from blobkit.formats.parameters import Operand
from blobkit.formats.schedule import ActTask, Code, DmaTask, DpuTask, Schedule
from blobkit.patches.splice import KernelSummary

SCHEMA = "blobkit.inspect.v1"


def summarize(blob: BlobFile) -> dict[str, Any]:
    metadata, versions, trailer = blob.metadata, blob.versions, blob.trailer
    kernels = {code: _kernel(blob, code) for code in {group.code for group in blob.groups}}
    return {
        "schema": SCHEMA,
        "size": len(blob.raw),
        "name": metadata.name,
        "chip": blob.chip,
        "tiles": metadata.tiles,
        "versions": {
            "compiler": versions.compiler,
            "openvino": trailer and trailer.openvino,
            "export_trailer": trailer and trailer.version,
            "loader_abi": versions.loader_abi,
            "mapped_inference": versions.mapped_inference,
        },
        "descriptor_size": blob.descriptor_size,
        "inputs": list(map(port_summary, metadata.inputs)),
        "outputs": list(map(port_summary, metadata.outputs)),
        "section_count": len(blob.elf.sections),
        "relocation_count": blob.relocation_count,
        "barrier_count": len(blob.schedule.barriers),
        "tasks": _task_counts(blob.schedule),
        "groups": [_group(group, kernels[group.code]) for group in blob.groups],
    }


def port_summary(port: Port) -> dict[str, Any]:
    return {"name": port.name, "shape": list(port.shape), "dtype": port.dtype}


def _task_counts(schedule: Schedule) -> dict[str, Any]:
    places: dict[str, Counter[int]] = {"dma": Counter(), "dpu": Counter(), "act": Counter()}
    for task in schedule.tasks:
        if isinstance(task, DmaTask | DpuTask | ActTask):
            places[task.engine.lower()][task.port if isinstance(task, DmaTask) else task.tile] += 1
    return {
        engine: {
            "count": counts.total(),
            "by_port" if engine == "dma" else "by_tile": {str(at): n for at, n in sorted(counts.items())},
        }
        for engine, counts in places.items()
    }


def _kernel(blob: BlobFile, code: Code) -> tuple[str | None, dict[str, Any]]:
    kernel = blob.kernel(code)
    return kernel.notes.node, asdict(KernelSummary.of(kernel))


def _group(group: Group, kernel: tuple[str | None, dict[str, Any]]) -> dict[str, Any]:
    return {
        "index": group.index,
        "node": kernel[0],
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
