"""Commands that take a blob apart: diff, extract and view."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from blobkit._base.files import open_input, refuse_overwriting, write_atomic
from blobkit._base.text import printable
from blobkit.cli import options
from blobkit.cli.output import print_json, say

if TYPE_CHECKING:
    from blobkit.blob import Blob
    from blobkit.inspection.differences import Difference
    from blobkit.running.profile import Profile

_LISTING_LINES = 60
_VALUE_LENGTH = 200
_LINE_COLOURS = {"-": "red", "+": "green", "@": "cyan"}


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@click.option(
    "--full", is_flag=True, help=f"Show all of a code difference, not its first {_LISTING_LINES} lines."
)
@options.as_json
def diff(first: str, second: str, full: bool, as_json: bool) -> int:
    """Compare two blobs by meaning: versions, ports, tasks, parameters and code. Exit 1 if they differ."""
    from blobkit.blob import open as open_blob

    differences = open_blob(first).diff(second)
    if as_json:
        listed = [asdict(difference) for difference in differences]
        print_json(
            {"schema": "blobkit.diff.v1", "files": [first, second], "same": not listed, "differences": listed}
        )
    elif differences:
        say(f"- {first}")
        say(f"+ {second}")
        for difference in differences:
            _show(difference, full)
    else:
        say(f"{first} and {second} are the same in meaning", "green")
    return int(bool(differences))


def _show(difference: Difference, full: bool) -> None:
    more = f" ({difference.count:,} differ in this way)" if difference.count > 1 else ""
    say(f"\n{difference.category}: {printable(difference.subject)}{more}")
    for sign, value in (("-", difference.old), ("+", difference.new)):
        shown = value if full or len(value) <= _VALUE_LENGTH else f"{value[:_VALUE_LENGTH]}..."
        say(f"  {sign} {printable(shown)}", _LINE_COLOURS[sign])
    lines = (difference.listing or "").splitlines()
    for line in lines if full else lines[:_LISTING_LINES]:
        say(f"    {line}", _LINE_COLOURS.get(line[:1]))
    if not full and len(lines) > _LISTING_LINES:
        say(f"    and {len(lines) - _LISTING_LINES:,} more lines; --full shows them")


@click.command()
@click.argument("file")
@options.output("FOLDER", "A new or empty folder.  [default: FILE.extracted, here]", required=False)
@options.as_json
def extract(file: str, output: str | None, as_json: bool) -> None:
    """Unpack a file: bare blobs, sections, constants and kernels, or the kernels of a compiler library."""
    from collections import Counter
    from pathlib import Path

    from blobkit._base.files import split_part
    from blobkit.blob import open as open_blob
    from blobkit.inspection.extraction import library_files, write_files

    path, _ = split_part(file)
    folder = f"{Path(path).name}.extracted" if output is None else output
    with open_input(path) as stream:
        is_library = stream.read(2) == b"MZ"
    written = write_files(folder, library_files(path)) if is_library else open_blob(file).extract(folder)
    names = [one.relative_to(folder) for one in written]
    if as_json:
        files = [name.as_posix() for name in names]
        print_json({"schema": "blobkit.extract.v1", "file": file, "output": folder, "files": files})
        return
    say(f"Wrote {len(names):,} files to {folder}:")
    is_bulk = {name: not name.name.endswith(".blob") for name in names}
    for name, count in Counter(name.parent if bulk else name for name, bulk in is_bulk.items()).items():
        say(f"  {name.as_posix()}" + ("" if name in is_bulk else f"/ ({count:,})"))


@click.command()
@click.argument("file")
@options.output("PAGE.html", "The page to write.  [default: FILE.html, here]", required=False)
@click.option(
    "--profile", is_flag=True, help="Run it on the emulator, for its kernels' share of the time axis."
)
@click.option(
    "--input", "input_files", metavar="NAME=F.npy", multiple=True, help="For --profile.  [default: random]"
)
@click.option("--model", metavar="MODEL", help="The model that it was compiled from, to name its nodes.")
@click.option("--errors", metavar="DEBUG.json", help="Plot the layers' errors that `debug --json` printed.")
@options.as_json
def view(
    file: str,
    output: str | None,
    profile: bool,
    input_files: tuple[str, ...],
    model: str | None,
    errors: str | None,
    as_json: bool,
) -> None:
    """Write one self-contained page: a byte map, the schedule in time, CMX use, hex and the disassembly."""
    from pathlib import Path

    from blobkit._base.files import split_part
    from blobkit.blob import open as open_blob

    path, _ = split_part(file)
    output = f"{Path(path).name}.html" if output is None else output
    refuse_overwriting(output, [path, model, errors])
    blob = open_blob(file)
    profiled = _profile(blob, input_files, model) if profile or input_files else None
    page = blob.to_html(profile=profiled, model=model, errors=errors).encode()
    write_atomic(output, page)
    if as_json:
        print_json({"schema": "blobkit.view.v1", "file": file, "output": output, "size": len(page)})
    else:
        say(f"Wrote {output} ({len(page):,} bytes). Open it in a browser; it needs no network.")


def _profile(blob: Blob, input_files: Sequence[str], model: str | None) -> Profile:
    from blobkit.running import DEFAULT_RANGE
    from blobkit.running.arrays import random_inputs, read_inputs

    ports = blob.inputs
    inputs = read_inputs(ports, input_files)[0] if input_files else random_inputs(ports, 0, DEFAULT_RANGE)
    return blob.profile(inputs, backend="emulator", allow_unwritten=True, model=model)


COMMANDS = (diff, extract, view)
