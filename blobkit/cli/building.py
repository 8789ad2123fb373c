"""Commands that make code: cc, asm and patch."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import click

from blobkit._base.errors import InputError
from blobkit._base.files import read_source, refuse_overwriting, write_atomic
from blobkit.cli import options
from blobkit.cli.output import note, print_json, say
from blobkit.cli.replacements import parse_scalars

if TYPE_CHECKING:
    from blobkit._base.clang import CSource
    from blobkit.formats.kernels.kernel import Kernel
    from blobkit.patches.splice import KernelSummary
    from blobkit.patches.toolchains import BuildOptions, Target


@click.command()
@click.argument("source", metavar="K.c")
@options.output(
    "K.elf", "The kernel to write. With -S or --emit it may be left out, for stdout.", required=False
)
@click.option("--for", "blob", metavar="BLOB", help="Take the chip and the descriptor layout from this blob.")
@click.option("--chip", metavar="CHIP", help="3720, 4000, 5010 or 5020.  [default: 3720]")
@click.option(
    "--scope", metavar="S", help="element, row, tensor or a number of last axes.  [default: by the source]"
)
@options.scalars
@click.option(
    "--operands", type=int, metavar="N", help="Its inputs and outputs together.  [default: by the source]"
)
@options.c_compiler
@click.option("-S", "as_assembly", is_flag=True, help="Write assembly text in place of an ELF.")
@click.option(
    "--emit",
    "stage",
    metavar="STAGE",
    help="Write the code as a stage of the open compiler leaves it: llvm, read, approximate, expand, "
    "simplify, vectorize, legalize, select, pipeline, allocate or asm.",
)
@click.option("--loops", "shows_loops", is_flag=True, help="Tell each loop's lanes, cycles and busiest unit.")
@options.as_json
def cc(
    source: str,
    output: str | None,
    blob: str | None,
    chip: str | None,
    as_assembly: bool,
    stage: str | None,
    shows_loops: bool,
    as_json: bool,
    **build: Any,
) -> None:
    """Compile a C kernel to SHAVE code."""
    from blobkit.formats.kernels.kernel_elf import write_kernel_elf
    from blobkit.formats.shave.listing import disassemble
    from blobkit.kernels.building import build_for_shave
    from blobkit.kernels.reading import read_c
    from blobkit.kernels.standalone import extension_for
    from blobkit.patches.toolchains import BuildOptions

    if as_assembly and stage is not None:
        raise click.UsageError("Give -S or --emit, not both.")
    writes_text = as_assembly or stage is not None
    if output is None and (as_json or not writes_text):
        raise click.UsageError("Missing option '-o' / '--output'.")
    if output is not None:
        refuse_overwriting(output, [source, blob])
    target = _target(blob, chip)
    text = read_c(source, build.pop("definitions"), build.pop("include_dirs"))
    scalars = parse_scalars(build.pop("scalars"))
    target = replace(
        target, extension=extension_for(text, build.pop("scope"), scalars, build.pop("operands"))
    )
    settings = BuildOptions(**build)
    if stage is not None:
        _emit(text, stage, target, settings, output, as_json)
        return
    built = build_for_shave(text, target, settings)
    for remark in built.remarks:
        note(remark)
    for loop in built.loops if shows_loops else ():
        note(str(loop))
    if output is None:
        click.echo(disassemble(built.kernel), nl=False)
        return
    write_atomic(
        output, disassemble(built.kernel).encode() if as_assembly else write_kernel_elf(built.kernel)
    )
    loops = [asdict(loop) for loop in built.loops]
    _report_kernel(
        "cc", output, built.kernel, as_json, warnings=built.warnings, remarks=built.remarks, loops=loops
    )


def _target(blob: str | None, chip: str | None) -> Target:
    from blobkit.blob import open as open_blob
    from blobkit.formats.chips import chip_named
    from blobkit.patches.toolchains import Target

    named = None if chip is None else chip_named(chip)
    if blob is None:
        return Target(named.name) if named else Target()
    opened = open_blob(blob)
    target = opened._target(tasks=opened._parsed.schedule.invocations)  # it may go into any group
    if named and named.name != target.chip:
        raise InputError(
            f"the blob is for NPU{target.chip}, but --chip asks for {named}",
            "Leave out --chip: --for takes the chip from the blob.",
            file=blob,
        )
    return target


def _emit(
    source: CSource, stage: str, target: Target, settings: BuildOptions, output: str | None, as_json: bool
) -> None:
    from blobkit.patches.cc import stage_text
    from blobkit.patches.toolchains import source_for

    if settings.toolchain == "movitools":
        raise InputError("--emit shows the stages of the open compiler", "For MoviTools' assembly, give -S.")
    text = stage_text(
        source_for(source, target),
        stage,
        descriptor_size=target.descriptor_size,
        optimization=settings.optimization,
        fast_math=settings.fast_math,
        chip=target.chip,
    )
    if output is None:
        click.echo(text, nl=False)
        return
    write_atomic(output, text.encode())
    if as_json:
        facts = {"output": output, "stage": stage, "chip": target.chip, "toolchain": "open"}
        print_json({"schema": "blobkit.emit.v1", **facts})
    else:
        say(f"{output}: stage {stage} for NPU{target.chip}, toolchain open")


@click.command()
@click.argument("source", metavar="K.s")
@options.output("K.elf", "The kernel to write.")
@click.option("--chip", metavar="CHIP", help="3720, 4000, 5010 or 5020.  [default: its .chip line, or 3720]")
@options.as_json
def asm(source: str, output: str, chip: str | None, as_json: bool) -> None:
    """Assemble SHAVE text, in blobkit's syntax or MoviTools', into a kernel ELF."""
    from blobkit.formats.chips import DEFAULT_CHIP, chip_named, run_the_same_code
    from blobkit.formats.kernels.kernel_elf import write_kernel_elf
    from blobkit.patches.movitools.assembly import assemble_any

    refuse_overwriting(output, [source])
    wanted = chip_named(DEFAULT_CHIP if chip is None else chip)
    kernel = assemble_any(read_source(source), source, chip and wanted.name)
    if chip is not None and not run_the_same_code(kernel.notes.chip or chip, chip):
        raise InputError(
            f"its .chip line says NPU{kernel.notes.chip}, but --chip asks for {wanted}",
            "Leave out one of the two.",
            file=source,
        )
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
