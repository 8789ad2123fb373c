"""Records of how a program was made: the compiler's provenance, and one report for each patched node."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from blobkit._base.errors import DamagedError, UnsupportedError
from blobkit._base.keywords import also_named
from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.kernels.kernel_elf import write_kernel_elf
from blobkit.formats.tasks.schedule import ActTask

PATCH_REPORT_SCHEMAS = ("blobkit.patch-report.v1", "npunlock.patchblob.v1", "npunlock.patchblob.v2")


@dataclass(frozen=True)
class NpuProvenance:
    """The driver and the compiler that made a blob. What played no part is 0."""

    driver_index: int = 0
    device_index: int = 0
    driver_version: int = 0
    vendor_id: int = 0
    device_id: int = 0
    graph_extension_version: int = 0
    compiler_version: tuple[int, int] = (0, 0)

    @classmethod
    @also_named(result="value")
    def from_ir_result(cls, result: IrCompileResult) -> NpuProvenance:
        return NpuProvenance.from_json(result.to_json())

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> NpuProvenance:
        try:
            major, minor = map(int, value.get("compiler_version", (0, 0)))
            numbers = {one.name: int(value.get(one.name, 0)) for one in fields(NpuProvenance)[:-1]}
        except (TypeError, ValueError, AttributeError, OverflowError):
            raise DamagedError("its provenance is unreadable") from None
        return NpuProvenance(**numbers, compiler_version=(major, minor))

    def to_json(self) -> dict[str, Any]:
        values = {one.name: getattr(self, one.name) for one in fields(NpuProvenance)}
        return {**values, "compiler_version": list(self.compiler_version)}


@dataclass(frozen=True)
class IrCompileResult(NpuProvenance):
    graph_blob: bytes = field(default=b"", repr=False)


class _Summary(str):
    """A sentence, which also answers as the dictionary that npunlock gives."""

    facts: dict[str, Any]

    def __getitem__(self, key: Any) -> Any:
        return self.facts[key] if isinstance(key, str) else super().__getitem__(key)

    def __getattr__(self, name: str) -> Any:
        if name in ("get", "items", "keys", "values"):
            return getattr(self.facts, name)
        raise AttributeError(name)


@dataclass(frozen=True)
class PatchReport:
    """What installing one node's kernel did. Its input hash is the output hash of the report before."""

    raw: bytes = field(repr=False)
    schema: str
    input_graph_sha256: str
    output_graph_sha256: str
    shave_elf_sha256: str
    graph_contract: Mapping[str, Any]
    targets: tuple[Mapping[str, Any], ...]
    append: Mapping[str, Any]
    validation: Mapping[str, Any]

    @classmethod
    @also_named(raw="payload")
    def parse(cls, raw: bytes) -> PatchReport:
        try:
            value = json.loads(raw)
            schema = value["schema"]
            hashes = [str(value[f"{name}_sha256"]) for name in ("input_graph", "output_graph", "shave_elf")]
            contract, append, validation = (
                dict(value[k]) for k in ("graph_contract", "append", "validation")
            )
            targets = tuple(map(dict, value["targets"]))
        except (TypeError, ValueError, KeyError, RecursionError):
            raise DamagedError("a patch report is unreadable") from None
        if schema not in PATCH_REPORT_SCHEMAS:
            raise UnsupportedError(f"a patch report has the unknown schema {schema!r}", "Upgrade blobkit.")
        return cls(bytes(raw), schema, hashes[0], hashes[1], hashes[2], contract, targets, append, validation)

    @property
    def compiler(self) -> str | None:
        return self.graph_contract.get("compiler")

    @property
    def npu(self) -> str | None:
        return self.graph_contract.get("npu")

    def summary(self) -> str:
        summary = _Summary(
            f"kernel {self.shave_elf_sha256[:12]} in {len(self.targets)} invocations, "
            f"NPU{self.npu}, compiler {self.compiler}"
        )
        summary.facts = {key: value for key, value in vars(self).items() if key not in ("raw", "targets")}
        summary.facts["patched_target_count"] = len(self.targets)
        return summary

    def to_json(self) -> dict[str, Any]:
        return dict(json.loads(self.raw))


def write_patch_report(
    before: BlobFile, after: BlobFile, node: str, kernel: Kernel, targets: Sequence[Any]
) -> bytes:
    changed = {target.invocation_index for target in targets}
    pairs = list(zip(before.schedule.invocations, after.schedule.invocations, strict=True))
    task = after.schedule.invocations[min(changed)]
    assert task.code
    homes = (
        after.schedule.segment_at(range(at, at)) for at in (task.code.address, task.parameters.span.start)
    )
    editable = {task.site.section, task.range_site.section, *(home.section for home in homes if home)}
    editable |= {
        section
        for one in after.schedule.invocations
        for section in (one.site.section, one.range_site.section)
    }
    sections = zip(before.elf.sections, after.elf.sections, strict=True)
    report = {
        "schema": PATCH_REPORT_SCHEMAS[0],
        "node": node,
        "toolchain": kernel.notes.toolchain,
        "input_graph_sha256": hashlib.sha256(before.raw).hexdigest(),
        "output_graph_sha256": hashlib.sha256(after.raw).hexdigest(),
        "shave_elf_sha256": hashlib.sha256(write_kernel_elf(kernel)).hexdigest(),
        "graph_contract": {"compiler": after.versions.compiler, "npu": after.chip},
        "targets": list(map(asdict, targets)),
        "append": {"size": len(kernel.text), "entry": kernel.entry},
        "validation": {
            "section_contents_preserved": all(
                old.data == new.data for old, new in sections if not {old.index, old.info} & editable
            ),
            "mutation_set_preserved": all(
                _work(before, old) == _work(after, new) for old, new in pairs if old.index not in changed
            ),
        },
    }
    return json.dumps(report, indent=1).encode()


def _work(blob: BlobFile, task: ActTask) -> object:
    shapes = [(operand.dtype, operand.shape) for operand in (*task.inputs, *task.outputs)]
    return task.code and blob.kernel(task.code).text, shapes, task.parameters.attributes
