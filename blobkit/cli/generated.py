"""The options of `compile` for generated kernels, and what it says of them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from blobkit._base.errors import InputError
from blobkit._base.files import read_bytes, write_atomic
from blobkit.cli import options
from blobkit.cli.output import say

if TYPE_CHECKING:
    from blobkit.generating.records import GeneratedKernel

_LONGEST_STEM = 60

generating = options.together(
    click.option(
        "--generate",
        metavar="NODE",
        multiple=True,
        help="Replace ONNX nodes with kernels that blobkit writes.",
    ),
    click.option(
        "--generate-missing",
        is_flag=True,
        help="Do so for every node that Intel's stack refuses or gets wrong.",
    ),
    click.option(
        "--keep-generated", metavar="FOLDER", help="Write their C there, to edit and use with --custom."
    ),
)


def describe(kernels: Sequence[GeneratedKernel], folder: str | None) -> list[dict[str, Any]]:
    """As JSON. With a folder, each distinct source is written there, under a name that its text decides."""
    return [
        {**one.to_json(), "file": _keep(one, Path(folder)) if folder and one.source else None}
        for one in kernels
    ]


def _keep(kernel: GeneratedKernel, folder: Path) -> str:
    from blobkit._base.cache import digest

    stem = re.sub(r"\W+", "_", kernel.op, flags=re.ASCII)[:_LONGEST_STEM]
    path = folder / f"{stem}_{digest([kernel.source])[:8]}.c"
    folder.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        write_atomic(path, kernel.source.encode())
    elif read_bytes(path, 16 << 20) != kernel.source.encode():
        raise InputError("this file was edited, and may hold your work", "Name another folder.", file=path)
    return str(path)


def print_generated(described: Sequence[dict[str, Any]]) -> None:
    for one in described:
        time = "a constant" if one["estimated_us"] is None else f"about {one['estimated_us']:,.0f} us alone"
        say(f"  Generated for {one['node']} ({one['op']}): {time}; it agrees with {one['checked_against']}")
        say(f"    why: {one['reason']}")
        if one["file"]:
            say(f'    kept: --custom "{one["node"]}={one["file"]}{one["settings"]}"')
