"""Commands that make code: cc, asm and patch."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from blobkit._base.files import read_source, refuse_overwriting, write_atomic
from blobkit.cli import options
from blobkit.cli.output import note, print_json, say

if TYPE_CHECKING:
    from blobkit.formats.kernels.kernel import Kernel
    from blobkit.patches.splice import KernelSummary


@click.command()
@click.argument("source", metavar="K.c")
@options.output("K.elf", "The kernel to write. With -S it may be left out, for stdout.", required=False)
@click.option("--for", "blob", metavar="BLOB", help="Take the chip and the descriptor layout from this blob.")
@options.c_compiler
@click.option("-S", "as_assembly", is_flag=True, help="Write assembly text in place of an ELF.")
@options.as_json
def cc(
    source: str, output: str | None, blob: str | None, as_assembly: bool, as_json: bool, **build: Any
) -> None:
    """Compile a C kernel to SHAVE code."""
    from blobkit.blob import open as open_blob
    from blobkit.formats.kernels.kernel_elf import write_kernel_elf
    from blobkit.formats.shave.listing import disassemble
    from blobkit.kernels.building import build_for_shave
    from blobkit.kernels.reading import read_c
    from blobkit.patches.toolchains import BuildOptions, Target

    if output is None and (as_json or not as_assembly):
        raise click.UsageError("Missing option '-o' / '--output'.")
    if output is not None:
        refuse_overwriting(output, [source, blob])
    target = Target() if blob is None else open_blob(blob)._target()
    text = read_c(source, build.pop("definitions"), build.pop("include_dirs"))
    built = build_for_shave(text, target, BuildOptions(**build))
    for remark in built.remarks:
        note(remark)
    if output is None:
        click.echo(disassemble(built.kernel), nl=False)
        return
    write_atomic(
        output, disassemble(built.kernel).encode() if as_assembly else write_kernel_elf(built.kernel)
    )
    _report_kernel("cc", output, built.kernel, as_json, warnings=built.warnings, remarks=built.remarks)


@click.command()
@click.argument("source", metavar="K.s")
@options.output("K.elf", "The kernel to write.")
@options.as_json
def asm(source: str, output: str, as_json: bool) -> None:
    """Assemble SHAVE text into a kernel ELF."""
    from blobkit.formats.kernels.kernel_elf import write_kernel_elf
    from blobkit.formats.shave.assembler import assemble

    refuse_overwriting(output, [source])
    kernel = assemble(read_source(source), source)
    write_atomic(output, write_kernel_elf(kernel))
    _report_kernel("asm", output, kernel, as_json)


def _report_kernel(command: str, output: str, kernel: Kernel, as_json: bool, **more: object) -> None:
    from blobkit.patches.splice import KernelSummary

    notes = kernel.notes
    if as_json:
        facts = {
            "chip": notes.chip,
            "descriptor_size": notes.descriptor_size,
            "stack_bytes": notes.stack_bytes,
        }
        summary = asdict(KernelSummary.of(kernel))
        print_json({"schema": f"blobkit.{command}.v1", "output": output, **summary, **facts, **more})
        return
    parts = [f"{len(kernel.text):,} bytes for NPU{notes.chip}", f"toolchain {notes.toolchain}"]
    parts += [f"at most {notes.stack_bytes:,} bytes of stack"] if notes.stack_bytes is not None else []
    parts += [f"descriptors of {notes.descriptor_size:#x} bytes"] if notes.descriptor_size else []
    say(f"{output}: {', '.join(parts)}")


@click.command()
@click.argument("blob")
@click.option(
    "--kernel", required=True, metavar="FILE", help="C, assembly (.s), a kernel ELF, or another blob."
)
@options.group("The group to change. It may be left out when only one can take the kernel.")
@click.option(
    "--kernel-group", type=int, metavar="N", help="The group of the other blob to take the kernel from."
)
@click.option("--kernel-chip", metavar="CHIP", help="The chip that a bare ELF was built for, such as 3720.")
@options.output("OUT", "The blob to write.")
@options.c_compiler
@options.as_json
def patch(blob: str, kernel: str, output: str, as_json: bool, **choices: Any) -> None:
    """Write a copy of a blob in which one group runs another kernel."""
    from blobkit.blob import open as open_blob

    refuse_overwriting(output, [blob, kernel])
    patched = open_blob(blob).patch(kernel, **choices)
    patched.save(output)
    change = patched.change
    assert change
    if as_json:
        print_json({"schema": "blobkit.patch.v1", "file": blob, "output": output, **asdict(change)})
        return
    tiles = ", ".join(map(str, change.tiles))
    plural = "s" if len(change.tiles) > 1 else ""
    say(
        f"{output}: group {change.group} {change.signature}, "
        f"{len(change.invocations)} invocations on tile{plural} {tiles}"
    )
    say(f"  kernel:   {_name(change.old_kernel)} -> {_name(change.new_kernel)}")
    say(f"  sections: {', '.join(change.sections) or 'none changed'}")
    say(f"  size:     {change.old_size:,} -> {change.new_size:,} bytes")


def _name(kernel: KernelSummary) -> str:
    toolchain = f"{kernel.toolchain}, " if kernel.toolchain else ""
    return f"{kernel.name or kernel.sha256[:8]} ({toolchain}{kernel.size:,} bytes)"


COMMANDS = (cc, asm, patch)
