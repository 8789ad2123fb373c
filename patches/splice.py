"""Putting a kernel into one group of a blob: choosing the group, and refusing kernels that do not fit."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from blobkit._base.errors import InputError, UnsupportedError
from blobkit.formats.blob import BlobFile
from blobkit.formats.chips import NPU3720, run_the_same_code
from blobkit.formats.groups.group import Group
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.kernels.names import known_kernel
from blobkit.formats.layout import Buffer
from blobkit.formats.tasks.schedule import ActTask
from blobkit.patches.editor import Editor

_GROUPS_LISTED = 12
_FIRST_CHIP = NPU3720.name  # MoviTools and npunlock build for it, and their ELFs name no chip


@dataclass(frozen=True)
class KernelSummary:
    name: str | None
    toolchain: str | None  # None for the kernels of Intel's compiler
    size: int
    entry: int
    sha256: str

    @classmethod
    def of(cls, kernel: Kernel) -> KernelSummary:
        digest = hashlib.sha256(kernel.text).hexdigest()
        known = known_kernel(kernel.text)
        name = kernel.notes.name or (known.names[0] if known else None)
        return cls(name, kernel.notes.toolchain, len(kernel.text), kernel.entry, digest)


@dataclass(frozen=True)
class Change:
    """What one patch did."""

    group: int
    signature: str
    invocations: tuple[int, ...]
    tiles: tuple[int, ...]
    old_kernel: KernelSummary
    new_kernel: KernelSummary
    sections: tuple[str, ...]  # those whose content changed
    old_size: int
    new_size: int
    warnings: tuple[str, ...]


def list_groups(groups: Sequence[Group]) -> str:
    lines = [f"  {g.index}: {g.signature}, {len(g.invocations)} invocations" for g in groups[:_GROUPS_LISTED]]
    if len(groups) > _GROUPS_LISTED:
        lines.append("  and more: see `blobkit inspect`")
    return "\n".join(lines)


def choose_group(blob: BlobFile, index: int | None, option: str = "--group") -> Group:
    groups = blob.groups
    if not groups:
        raise UnsupportedError(
            "it has no SHAVE kernel: all its work runs on the DPU or as DMA",
            "Compile a model with a carrier operation, such as Abs.",
        )
    if index is None and len(groups) > 1:
        raise InputError(f"it has {len(groups)} groups", f"Choose one with {option}:\n{list_groups(groups)}")
    if not 0 <= (index or 0) < len(groups):
        raise InputError(f"it has no group {index}", f"Its groups:\n{list_groups(groups)}")
    return groups[index or 0]


def pair_groups(
    blob: BlobFile, index: int | None, donor: BlobFile, donor_index: int | None
) -> tuple[Group, Group]:
    """The group to patch and the donor's group to take the kernel from, where one pairing stands out."""
    targets = blob.groups if index is None and blob.groups else [choose_group(blob, index)]
    sources = donor.groups if donor_index is None and donor.groups else [choose_group(donor, donor_index)]
    pairs = [
        (target, source) for target in targets for source in sources if target.signature == source.signature
    ]
    if not pairs:
        raise InputError(
            "the other blob's kernel takes different operands",
            f"This blob has:\n{list_groups(targets)}\nThe other has:\n{list_groups(sources)}",
        )
    texts = {group.code: blob.kernel(group.code).text for group in targets}
    donor_texts = {group.code: donor.kernel(group.code).text for group in sources}
    changing = [(t, s) for t, s in pairs if texts[t.code] != donor_texts[s.code]] or pairs
    if len({target.index for target, _ in changing}) > 1:
        choices = list({target.index: target for target, _ in changing}.values())
        raise InputError(
            "several groups can take this kernel", f"Choose one with --group:\n{list_groups(choices)}"
        )
    if len({donor_texts[source.code] for _, source in changing}) > 1:
        raise InputError(
            "the other blob has several kernels that fit",
            f"Choose one with --kernel-group:\n{list_groups([source for _, source in changing])}",
        )
    return changing[0]


def _detect_chip(kernel: Kernel) -> str | None:
    from blobkit.formats.shave.detect import detect_chip  # which loads the instruction set

    return detect_chip(kernel)


def check_fit(blob: BlobFile, kernel: Kernel, tasks: Sequence[ActTask] = ()) -> list[str]:
    """Refuse a kernel that is known not to fit the blob. The result lists what could not be established."""
    warnings = _check_chip_and_layout(blob, kernel)
    if any(map(blob.schedule.lsu1_only, tasks)) and _loads_through_lsu0(kernel, blob.chip):
        warnings.append(
            f"the kernel has loads through LSU0, which on NPU{blob.chip} must not reach its operands, as "
            "they lie in DDR; the emulator stops at any that does. Give its C source to the open toolchain"
        )
    return warnings


def _loads_through_lsu0(kernel: Kernel, chip: str) -> bool:
    from blobkit.formats.shave.flow import loads_through_lsu0
    from blobkit.formats.shave.isa import instruction_set

    return loads_through_lsu0(kernel, instruction_set(chip))


def _check_chip_and_layout(blob: BlobFile, kernel: Kernel) -> list[str]:
    notes = kernel.notes
    layout = blob.descriptor_size
    # Intel's own are for their chip, whatever the user says. But an empty function equals one by chance.
    known = None if notes.toolchain == "open" else known_kernel(kernel.text)
    known_misfit = known and not any(run_the_same_code(chip, blob.chip) for chip in known.chips)
    built_for = known.chips[0] if known and known_misfit else notes.chip or blob.chip
    if not run_the_same_code(built_for, blob.chip):
        raise UnsupportedError(
            f"the kernel is for NPU{built_for} and the blob for NPU{blob.chip}",
            "Build the kernel for this chip.",
        )
    if not notes.chip and blob.chip != _FIRST_CHIP:
        raise UnsupportedError(
            f"the kernel does not say which chip it is for, and NPU{blob.chip} has its own machine code",
            f"If it was built for this chip, say so with --kernel-chip {blob.chip}.",
        )
    if not notes.chip and (detected := _detect_chip(kernel)) not in (None, _FIRST_CHIP):
        raise UnsupportedError(
            f"the kernel's code looks like NPU{detected}'s, and the blob is for NPU{blob.chip}",
            f"Build it for this chip, or insist with --kernel-chip {blob.chip}.",
        )
    if layout and notes.descriptor_size and notes.descriptor_size != layout:
        raise UnsupportedError(
            f"the kernel reads tensor descriptors of {notes.descriptor_size:#x} bytes, and this blob's "
            f"have {layout:#x}",
            "Build it for this blob: give `patch` the C source, or use `blobkit cc --for BLOB`.",
        )
    if layout and not notes.descriptor_size:
        return [
            f"the kernel does not say which descriptor layout it reads; this blob's has {layout:#x} bytes, "
            "and a kernel built for the other misreads it"
        ]
    return []


def splice(blob: BlobFile, group: Group, kernel: Kernel) -> tuple[list[Buffer], Change]:
    """The patched file in pieces, and what changed."""
    warnings = check_fit(blob, kernel, group.invocations)
    old = blob.kernel(group.code)
    if kernel.notes.extension and kernel.notes.extension != old.notes.extension:
        raise UnsupportedError(
            f"the kernel expects scalars, an index or a scope that group {group.index} does not supply",
            "Compile it as a custom node of the graph.",
        )
    if not all(operand.is_dense for task in group.invocations for operand in (*task.inputs, *task.outputs)):
        warnings.append(f"group {group.index} has strided tensors; the kernel must follow bk_stride")
    # The parameter blocks stay as they are, so their description must stay too.
    notes = replace(
        kernel.notes, node=old.notes.node, extension=old.notes.extension, external=old.notes.external
    )
    editor = Editor(blob)
    editor.install(group.invocations, replace(kernel, notes=notes))
    pieces = editor.finish()
    sections = blob.elf.sections
    return pieces, Change(
        group=group.index,
        signature=group.signature,
        invocations=tuple(task.index for task in group.invocations),
        tiles=tuple(sorted({task.tile for task in group.invocations})),
        old_kernel=KernelSummary.of(old),
        new_kernel=KernelSummary.of(kernel),
        sections=tuple(
            sections[i].name for i, data in sorted(editor.contents.items()) if data != sections[i].data
        ),
        old_size=len(blob.raw),
        new_size=sum(map(len, pieces)),
        warnings=tuple(warnings),
    )
