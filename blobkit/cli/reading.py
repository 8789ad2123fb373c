"""Commands that look at a file: inspect, verify and disasm."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
from typing import Any

import click

from blobkit._base.errors import DamagedError, InputError, blaming
from blobkit._base.files import map_file, refuse_overwriting, write_atomic
from blobkit.cli import options
from blobkit.cli.output import print_json, print_table, say

_CHUNK_SIZES_SHOWN = 4


@click.command()
@click.argument("file")
@options.as_json
def inspect(file: str, as_json: bool) -> None:
    """Show a blob's chip, versions, inputs, outputs, tasks and groups."""
    from blobkit.blob import open as open_blob

    report = open_blob(file).inspect()
    if as_json:
        print_json({**report, "file": file})
        return
    versions = ", ".join(
        f"{key.replace('_', ' ')} {value}" for key, value in report["versions"].items() if value
    )
    say(
        f"{file}: model {report['name']!r} for NPU{report['chip']}, "
        f"{report['tiles']} tiles, {report['size']:,} bytes"
    )
    say(f"Versions: {versions}")
    layout = f", descriptors of {size:#x} bytes" if (size := report["descriptor_size"]) else ""
    say(
        f"{report['section_count']} sections, {report['relocation_count']:,} relocations, "
        f"{report['barrier_count']:,} barriers{layout}\n"
    )
    ports = (
        (kind, p["name"], p["dtype"], p["shape"]) for kind in ("input", "output") for p in report[f"{kind}s"]
    )
    print_table(("Port", "Name", "Type", "Shape"), ports)
    say()
    print_table(("Engine", "Tasks", "Where"), (_engine_row(*entry) for entry in report["tasks"].items()))
    say()
    if report["groups"]:
        headings = ("Group", "Operands", "Invocations", "Elements in each", "Kernel", "Node")
        print_table(headings, map(_group_row, report["groups"]))
    else:
        say("No group runs on SHAVE, so there is nothing to patch.")


def _engine_row(engine: str, tasks: dict[str, Any]) -> tuple[object, ...]:
    place = "port" if "by_port" in tasks else "tile"
    where = ", ".join(f"{count:,} on {place} {at}" for at, count in tasks[f"by_{place}"].items())
    return engine.upper(), f"{tasks['count']:,}", where


def _group_row(group: dict[str, Any]) -> tuple[object, ...]:
    kernel, invocations = group["kernel"], group["invocations"]
    sizes = Counter(sum(chunk["elements"] for chunk in one["outputs"][:1]) for one in invocations)
    chunks = [f"{size:,}" + f" ({count}x)" * (count > 1) for size, count in sizes.items()]
    origin = ", ".join(filter(None, (kernel["toolchain"], f"{kernel['size']:,} bytes")))
    return (
        group["index"],
        f"({', '.join(group['input_dtypes'])}) -> {', '.join(group['output_dtypes'])}",
        len(invocations),
        ", ".join(chunks[:_CHUNK_SIZES_SHOWN] + ["..."] * (len(chunks) > _CHUNK_SIZES_SHOWN)),
        f"{kernel['name'] or kernel['sha256'][:8]} ({origin})",
        group["node"] or "",
    )


@click.command()
@click.argument("file")
@options.as_json
def verify(file: str, as_json: bool) -> int:
    """Make the structural checks that Intel's loader omits. Exit 1 if one fails."""
    from blobkit.blob import open as open_blob
    from blobkit.patches.verify import CHECKS, Finding

    try:
        findings = open_blob(file).verify()
    except DamagedError as error:
        findings = [Finding("sections", error.cause)]
    if as_json:
        listed = [asdict(finding) for finding in findings]
        print_json({"schema": "blobkit.verify.v1", "file": file, "passed": not findings, "findings": listed})
    elif findings:
        for finding in findings:
            say(f"{file}: {finding.check}: {finding.message}", "red")
        say("Do not run this blob on a device. Compile or patch it again.")
    else:
        say(f"{file}: passed ({', '.join(CHECKS)})", "green")
    return int(bool(findings))


@click.command()
@click.argument("file")
@options.group("The group to list. Without it, each different kernel of a blob is listed.")
@options.output("K.s", "Write the listing here.", required=False)
@options.as_json
def disasm(file: str, group: int | None, output: str | None, as_json: bool) -> None:
    """List the SHAVE code in a blob or a kernel ELF, as text that `asm` takes."""
    with blaming(file):
        listings = _listings(file, group, only_one=output is not None)
    if output is not None:
        refuse_overwriting(output, [file])
        write_atomic(output, listings[0][1].encode())
    if as_json:
        kernels = [{"groups": groups, "listing": listing} for groups, listing in listings]
        print_json({"schema": "blobkit.disasm.v1", "file": file, "kernels": kernels})
    elif output is None:
        for groups, listing in listings:
            heading = f"; group {', '.join(map(str, groups))}\n" if groups else ""
            click.echo(heading + listing, nl=len(listings) > 1)


def _listings(file: str, index: int | None, only_one: bool) -> list[tuple[list[int], str]]:
    from blobkit.formats.blob import BlobFile
    from blobkit.formats.kernel_elf import is_kernel_elf, read_kernel_elf
    from blobkit.formats.shave.listing import disassemble
    from blobkit.patches.splice import choose_group

    raw = map_file(file)
    if is_kernel_elf(raw):
        if index is not None:
            raise InputError("a kernel ELF has no groups", "Leave --group out.")
        return [([], disassemble(read_kernel_elf(raw)))]
    blob = BlobFile(raw)
    groups = blob.groups if index is None and blob.groups and not only_one else [choose_group(blob, index)]
    return [
        ([group.index for group in groups if group.code == code], disassemble(blob.kernel(code)))
        for code in dict.fromkeys(group.code for group in groups)
    ]


COMMANDS = (inspect, verify, disasm)
