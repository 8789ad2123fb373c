"""`prepare_ir`: an IR that was made elsewhere, and a file that says which invocations take the kernel."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from blobkit._base.errors import DamagedError, InputError, UnknownFormatError, blaming, in_stage, warn
from blobkit._base.files import MAX_SOURCE_BYTES, StrPath, decode_source, read_bytes
from blobkit._base.jobs import job
from blobkit.blob import Blob
from blobkit.compat.libraries import groups_in, parsed
from blobkit.compiling.compilers import provenance_of
from blobkit.device import compiler as driver
from blobkit.formats.blob import BlobFile
from blobkit.formats.layout import Buffer
from blobkit.graph import TensorSpec
from blobkit.intel import offline
from blobkit.kernels.building import movitools_folder, target_in
from blobkit.kernels.objects import CompiledKernel, KernelSpec, seconds
from blobkit.kernels.reading import Definitions
from blobkit.kernels.source import kernel_of
from blobkit.patches.editor import Editor
from blobkit.patches.splice import check_fit
from blobkit.patches.toolchains import BuildOptions
from blobkit.programs.carried import config_of
from blobkit.programs.groups import PatchTargetV2, PatchTensorContract, described_target
from blobkit.programs.program import Origin, Program, TensorContract
from blobkit.programs.records import IrCompileResult, NpuProvenance, write_patch_report

SCHEMA = "npunlock.reviewed-patch-binding.v1"
_REVIEW_AGAIN = "Review the binding again, or name the node: `compile_model(path, {selector: kernel})`."

Ports = tuple[tuple[str, tuple[int, ...], str], ...]


def _sha256(data: Buffer) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class ReviewedPatchBinding:
    """One exact IR, the blob that it compiled to, and the invocations there that someone chose."""

    xml_sha256: str
    weights_sha256: str
    build_flags: str
    native_graph_sha256: str
    provenance: NpuProvenance
    targets: tuple[PatchTargetV2, ...]
    inputs: Ports
    outputs: Ports
    metadata: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def from_bytes(cls, payload: bytes) -> ReviewedPatchBinding:
        try:
            fields = json.loads(decode_source(bytes(payload), None))
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict) or fields.get("schema") != SCHEMA:
            raise UnknownFormatError(
                "this is not a reviewed patch binding", f"Give JSON of the schema {SCHEMA}."
            )
        try:
            return cls(
                xml_sha256=_digest(fields["serialized_ir"]["xml_sha256"]),
                weights_sha256=_digest(fields["serialized_ir"]["weights_sha256"]),
                build_flags=str(fields["build_flags"]),
                native_graph_sha256=_digest(fields["native_graph_sha256"]),
                provenance=NpuProvenance.from_json(fields["provenance"]),
                targets=_targets(fields["targets"]),
                inputs=_ports(fields["inputs"]),
                outputs=_ports(fields["outputs"]),
                metadata=dict(fields["metadata"]),
            )
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            cause = error.cause if isinstance(error, InputError) else repr(error)
            raise DamagedError(f"a field of the binding is missing or invalid: {cause}", "Mend it.") from None

    @classmethod
    def load(cls, source: StrPath) -> ReviewedPatchBinding:
        with blaming(source):
            return cls.from_bytes(read_bytes(source, MAX_SOURCE_BYTES))

    def validate_ir(self, xml: Buffer, weights: Buffer) -> None:
        for part, data, wanted in (("XML", xml, self.xml_sha256), ("weights", weights, self.weights_sha256)):
            if _sha256(data) != wanted:
                raise InputError(f"the binding was reviewed for an IR with other {part}", _REVIEW_AGAIN)


def _digest(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", text):
        raise ValueError(f"{text[:70]} is no SHA-256")
    return text


def _ports(entries: Sequence[Any]) -> Ports:
    specs = {str(entry["name"]): TensorSpec(entry["shape"], entry["dtype"]) for entry in entries}
    if not specs or len(specs) < len(entries):
        raise ValueError("inputs and outputs need at least one port each, with distinct names")
    return tuple((name, spec.shape, spec.dtype) for name, spec in specs.items())


def _targets(entries: Sequence[Any]) -> tuple[PatchTargetV2, ...]:
    targets = tuple(
        PatchTargetV2(
            int(entry["invocation_index"]),
            int(entry["range_index"]),
            tuple(PatchTensorContract(**tensor) for tensor in entry["tensors"]),
            int(entry.get("target_flags", 0)),
        )
        for entry in entries
    )
    if not targets or len({target.invocation_index for target in targets}) < len(targets):
        raise ValueError("the targets must be one or more distinct invocations")
    return targets


@dataclass(frozen=True)
class PreparedIr:
    """Made by `prepare_ir`. Any number of programs can be built from it."""

    binding: ReviewedPatchBinding
    ir_provenance: IrCompileResult
    compiler: str
    _targets: tuple[PatchTargetV2, ...]  # as they are in this blob
    _backend: str

    @property
    def provenance(self) -> NpuProvenance:
        return NpuProvenance.from_ir_result(self.ir_provenance)

    def build(
        self,
        kernel: KernelSpec | CompiledKernel | bytes | StrPath,
        *,
        toolchain: str = "auto",
        movi_dll_dir: StrPath | None = None,
        definitions: Definitions = (),
        linker_script: bytes | StrPath | None = None,
        movi_worker: object = None,
    ) -> Program:
        carrier = parsed(self.ir_provenance.graph_blob)
        source = kernel_of(kernel)
        if source.is_complete and (definitions or linker_script is not None):
            raise InputError(
                "a KernelSpec's own settings cannot be overridden", "Put them in the KernelSpec."
            )
        options = BuildOptions(toolchain, movi_dll_dir=movitools_folder(movi_dll_dir, toolchain))
        tasks = [carrier.schedule.invocations[one.invocation_index] for one in self._targets]
        target = target_in(carrier, tasks=tasks)
        with in_stage("shavecc"):
            built = source.with_settings(definitions, linker_script, ()).build(target, options)
        warn(check_fit(carrier, built, tasks))
        editor = Editor(carrier)
        editor.install(tasks, built)
        patched = Blob(editor.finish(), "the blob of the IR")
        origin = Origin(
            self.compiler,
            provenance=self.provenance,
            ir_provenance=lambda: self.ir_provenance,
            patch_reports=lambda: [write_patch_report(carrier, patched._parsed, "", built, self._targets)],
        )
        inputs = [TensorContract(*port) for port in self.binding.inputs]
        outputs = [TensorContract(*port) for port in self.binding.outputs]
        return Program(patched, inputs, outputs, origin, self._backend)


@job
def prepare_ir(
    xml: Buffer,
    weights: Buffer,
    *,
    binding: ReviewedPatchBinding,
    backend: str = "auto",
    timeout_ms: float | None = None,
    native_dir: object = None,
    libraries: object = None,
    ir_worker: object = None,
) -> PreparedIr:
    """Compile the IR as it stands, with the driver's compiler or else the offline one.

    The last three keywords name parts of npunlock, and have no effect.
    """
    if not isinstance(binding, ReviewedPatchBinding):
        raise InputError("`binding` is not a ReviewedPatchBinding", "Read it with ReviewedPatchBinding.load.")
    binding.validate_ir(xml, weights)
    options: dict[str, Any] = {
        "config": config_of(binding.build_flags, warns=True),
        "timeout": seconds(timeout_ms, offline.DEFAULT_TIMEOUT),
    }
    compiler = "driver" if driver.is_available() else "offline"
    with in_stage("ir2blob"):
        compile_ir = driver.compile_ir if compiler == "driver" else offline.compile_ir
        raw = compile_ir(bytes(xml), bytes(weights), **options)
    blob = parsed(raw)
    provenance = NpuProvenance.from_json(provenance_of(compiler, blob))
    result = IrCompileResult(**vars(provenance), graph_blob=raw)
    return PreparedIr(binding, result, compiler, _locate(binding, blob), backend)


def _locate(binding: ReviewedPatchBinding, blob: BlobFile) -> tuple[PatchTargetV2, ...]:
    """Another compiler numbers its invocations differently, so they are then found by their operands."""
    tasks = blob.schedule.invocations
    groups = [
        tuple(described_target(tasks[at], tasks[at].inputs, tasks[at].outputs) for at in group)
        for group in groups_in(blob)
    ]
    wanted = list(map(_operands, binding.targets))
    indices = [target.invocation_index for target in binding.targets]
    if _sha256(blob.raw) == binding.native_graph_sha256:
        known = {target.invocation_index: target for group in groups for target in group}
        targets = tuple(known[index] for index in indices if index in known)
        if list(map(_operands, targets)) != wanted:
            raise InputError("the binding's targets are not in the blob that it names", _REVIEW_AGAIN)
        return targets
    fitting = [group for group in groups if list(map(_operands, group)) == wanted]
    in_place = [group for group in fitting if [target.invocation_index for target in group] == indices]
    found = in_place or fitting
    problem = (
        f"the compiler here ({blob.versions.compiler}) gives another blob than the one that was reviewed"
    )
    if len(found) != 1:
        raise InputError(
            f"{problem}, and {len(found)} of its groups have the targets' operands", _REVIEW_AGAIN
        )
    chosen = [target.invocation_index for target in found[0]]
    warn([f"{problem}; invocations {chosen} have the targets' operands, and take the kernel"])
    return found[0]


def _operands(target: PatchTargetV2) -> list[PatchTensorContract]:
    return [replace(tensor, observed_flags=0) for tensor in target.tensors]
