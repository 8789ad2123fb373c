"""The command that builds the C API."""

from __future__ import annotations

import sys

import click

from blobkit.cli import options
from blobkit.cli.output import print_json, say


@click.command()
@options.output("FOLDER", "Where the header and the library go.")
@options.as_json
def native(output: str, as_json: bool) -> None:
    """Build the C API: blobkit.h and a shared library."""
    from blobkit.capi.build import build_library

    files = {role: str(path) for role, path in build_library(output).items()}
    if as_json:
        print_json({"schema": "blobkit.native.v1", **files, "python": sys.executable})
        return
    for role, path in files.items():
        say(f"{role.replace('_', ' ').capitalize()}: {path}")
    say(f"It calls blobkit through {sys.executable}, unless BLOBKIT_PYTHON names another.")


COMMANDS = (native,)
