"""Printing: results on stdout, everything else on stderr, and no control characters on either."""

from __future__ import annotations

import json
import logging
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from blobkit._base.errors import BlobkitError, BlobkitWarning
from blobkit._base.progress import log
from blobkit._base.text import printable
from blobkit.oracle.errors import NotModelled

# A compiler's FILE:LINE:COLUMN stays at the margin, where editors look for it.
_UNINDENTED_LINE = re.compile(r"\n(?![ \n]|.+:\d+:\d+: )")


def say(text: str = "", colour: str | None = None) -> None:
    """One line, perhaps after blank ones. Any other newline comes from a name, and is spelled out."""
    line = text.lstrip("\n")
    click.secho(text.removesuffix(line) + printable(line), fg=colour)


def say_lines(text: str, colour: str | None = None) -> None:
    """For text in which the names are printable already."""
    click.secho(printable(text, keep="\n"), fg=colour)


def note(text: str, colour: str | None = None) -> None:
    """Lines after the first are indented, so that a name in the text cannot pass for a message."""
    click.secho(printable(_UNINDENTED_LINE.sub("\n  ", text), keep="\n\t"), fg=colour, err=True)


def print_json(report: Mapping[str, Any]) -> None:
    click.echo(json.dumps(_finite(report), indent=2, allow_nan=False))


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become "nan", "inf" and "-inf"."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # a pipe gets one line for each row
    with console.capture() as capture:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in capture.get().splitlines()), color=console.is_terminal)


def report_error(error: BlobkitError, as_json: bool) -> None:
    kind = "fault" if error.exit_code == 1 else "error"
    if isinstance(error, NotModelled):
        kind = "limit"
    place = "" if error.file is None else f"{printable(error.file)}: "
    note(f"{kind}: {place}{error.cause}", "red")
    if error.advice:
        note(error.advice, "red")
    if as_json:
        fields = {
            "error": error.cause,
            "kind": kind,
            "advice": error.advice,
            "file": error.file,
            "exit_code": error.exit_code,
        }
        print_json({"schema": "blobkit.error.v1", **fields, **error.details()})


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextmanager
def stderr_messages() -> Iterator[None]:
    """Show the library's progress and warnings as plain lines."""
    handler = _Progress()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", BlobkitWarning)
            warnings.showwarning = _show_warning
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    text = str(message)
    note(text if "warning: " in text else f"warning: {text}", "yellow")
