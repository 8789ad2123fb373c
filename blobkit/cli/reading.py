"""Commands that look at a file: inspect, verify and disasm."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from dataclasses import asdict

import click

from blobkit._base.errors import DamagedError, InputError, blaming
from blobkit._base.files import refuse_overwriting, write_atomic
from blobkit._base.text import printable
from blobkit.cli import options
from blobkit.cli.output import print_json, say


@click.command()
@click.argument("file", metavar="FILE|FOLDER")
@click.option("--sections", is_flag=True, help="List the sections too.")
@click.option("--records", is_flag=True, help="Print every field of every record, with its offset.")
@click.option("--at", metavar="OFFSET", help="Say what the byte at this offset is, such as 0x1a40.")
@options.as_json
def inspect(file: str, sections: bool, records: bool, at: str | None, as_json: bool) -> None:
    """Show what a blob needs, what runs where and in which precision, and where its bytes go.

    A folder, or a file of several blobs, gives one table. FILE#PART chooses a blob in such a file.
    """
    from blobkit.blob import open as open_blob
    from blobkit.inspection.views import text

    if records and at is not None:
        raise click.UsageError("--records and --at exclude each other")
    if records:
        _print_records(file, as_json)
        return
    if at is not None:
        from blobkit.inspection.explanation import explain

        with blaming(file):
            report = {"schema": "blobkit.byte.v1", **explain(open_blob(file)._parsed, _offset(at))}
        lines = text.byte_lines(report)
    elif os.path.isdir(file):  # noqa: PTH112 (pathlib raises for a name that is too long)
        from blobkit.inspection.folders import summarize_folder

        report = summarize_folder(file)
        lines = text.folder_lines(file, report)
    else:
        report = open_blob(file).inspect()
        lines = (
            text.parts_lines(file, report) if "parts" in report else text.blob_lines(file, report, sections)
        )
    if as_json:
        print_json({**report, "file": file})
    else:
        _print_lines(lines)


def _offset(text: str) -> int:
    try:
        return int(text, 16 if text.lower().startswith("0x") else 10)
    except ValueError:
        raise click.BadParameter("give a number, such as 4096 or 0x1000", param_hint="--at") from None


def _print_records(file: str, as_json: bool) -> None:
    from blobkit.blob import open as open_blob
    from blobkit.inspection.explanation import list_records
    from blobkit.inspection.views.text import record_lines

    with blaming(file):
        records = list_records(open_blob(file)._parsed)
        if as_json:
            print_json({"schema": "blobkit.records.v1", "file": file, "records": list(records)})
        else:
            _print_lines(line for record in records for line in record_lines(record))


def _print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line if line.isprintable() else printable(line)}\n" for line in lines)


@click.command()
@click.argument("file")
@options.as_json
def verify(file: str, as_json: bool) -> int:
    """Make the structural checks that Intel's loader omits. Exit 1 if one fails."""
    from blobkit.blob import open as open_blob
    from blobkit.patches.verify import Finding
    from blobkit.running.estimating import ALL_CHECKS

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
        say(f"{file}: passed ({', '.join(ALL_CHECKS)})", "green")
    return int(bool(findings))


@click.command()
@click.argument("file")
@options.group("The group to list. Without it, each different kernel of a blob is listed.")
@click.option(
    "--chip", metavar="CHIP", help="The chip of a kernel ELF that does not say. By default it is detected."
)
@options.output("K.s", "Write the listing here.", required=False)
@options.as_json
def disasm(file: str, group: int | None, chip: str | None, output: str | None, as_json: bool) -> None:
    """List the SHAVE code in a blob or a kernel ELF, as text that `asm` takes."""

    with blaming(file):
        listings = _listings(file, group, chip, only_one=output is not None)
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


def _listings(file: str, index: int | None, chip: str | None, only_one: bool) -> list[tuple[list[int], str]]:
    from blobkit.formats.blob_source import BlobSource
    from blobkit.formats.kernels.kernel_elf import is_kernel_elf, read_kernel_elf
    from blobkit.formats.kernels.names import known_kernel
    from blobkit.formats.shave.listing import disassemble
    from blobkit.patches.splice import choose_group

    source = BlobSource.of(file)
    if is_kernel_elf(source.raw):
        if index is not None:
            raise InputError("a kernel ELF has no groups", "Leave --group out.")
        kernel = read_kernel_elf(source.raw)
        known = known_kernel(kernel.text)
        return [([], disassemble(kernel, chip or (known.chips[0] if known else None)))]
    blob = source.blob
    groups = blob.groups if index is None and blob.groups and not only_one else [choose_group(blob, index)]
    return [
        ([group.index for group in groups if group.code == code], disassemble(blob.kernel(code)))
        for code in dict.fromkeys(group.code for group in groups)
    ]


COMMANDS = (inspect, verify, disasm)
