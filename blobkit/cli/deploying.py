"""The `wrap` command, and the files that `compile` writes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from blobkit._base.errors import InputError
from blobkit.cli import options
from blobkit.cli.output import print_json, say

if TYPE_CHECKING:
    from blobkit.blob import Blob
    from blobkit.programs.program import Program

BUNDLE = "bundle"
BUNDLE_SUFFIXES = (".zip", ".blobkit")
_DESCRIPTIONS = {
    "bare": "a bare blob",
    "openvino": "an export for OpenVINO {openvino}",
    "onnx": "an EPContext model for ONNX Runtime, with OpenVINO {openvino}",
    BUNDLE: "a bundle for `blobkit.load`",
}

output_format = click.option(
    "--as",
    "format",
    metavar="FORMAT",
    help="bare, openvino (for import_model) or onnx (for ONNX Runtime).  [default: onnx for OUT.onnx]",
)


@click.command()
@click.argument("file", metavar="BLOB")
@output_format
@click.option(
    "--openvino",
    metavar="VERSION",
    help="The release that is to load it.  [default: the blob's own; for onnx, ONNX Runtime 1.24's]",
)
@click.option("--model", metavar="FILE", help="The original model, for its port names, layouts and metadata.")
@options.output("OUT", "The file to write.")
@options.as_json
def wrap(
    file: str, format: str | None, openvino: str | None, model: str | None, output: str, as_json: bool
) -> None:
    """Convert between a bare blob, an OpenVINO export and an ONNX Runtime model."""
    from blobkit.inspection.summary import port_summary
    from blobkit.programs.deploying import wrap as wrap_blob
    from blobkit.programs.wrapping import format_for

    chosen = format_for(output, format)
    if format is None and chosen == "bare":
        raise click.UsageError("Missing option '--as'.")
    blob = wrap_blob(file, chosen, openvino=openvino, model=model)
    blob.save(output)
    release = _release_in(blob)
    if as_json:
        print_json(
            {
                "schema": "blobkit.wrap.v1",
                "file": file,
                "output": output,
                "format": chosen,
                "openvino": release,
                "chip": blob.chip,
                "inputs": list(map(port_summary, blob.inputs)),
                "outputs": list(map(port_summary, blob.outputs)),
            }
        )
    else:
        say(f"{output}: NPU{blob.chip}, {_DESCRIPTIONS[chosen].format(openvino=release)}")


def _release_in(blob: Blob) -> str | None:
    trailer = blob._parsed.trailer
    return trailer.openvino if trailer else None


def choose_format(output: str, format: str | None, program_count: int) -> str:
    """What `compile` is to write. A mistake here should not wait for the compiler."""
    from blobkit.programs.wrapping import format_for

    if Path(output).suffix.lower() in BUNDLE_SUFFIXES:
        if format is not None:
            raise InputError(f"a bundle cannot be written as {format}", "Leave --as out.", file=output)
        return BUNDLE
    if program_count > 1:
        raise InputError(
            "a blob holds only one set of shapes", "Name a .zip file, for a bundle.", file=output
        )
    return format_for(output, format)


def write_programs(programs: Sequence[Program], output: str, format: str) -> dict[str, Any]:
    """Gives the facts about the file for the JSON report."""
    from blobkit.programs.deploying import wrap as wrap_blob
    from blobkit.programs.program_set import ProgramSet

    release = None
    if format == BUNDLE:
        (ProgramSet(programs) if len(programs) > 1 else programs[0]).export(output)
    elif format == "bare":
        programs[0].save(output)
    else:
        blob = wrap_blob(programs[0], format)
        blob.save(output)
        release = _release_in(blob)
    return {"format": format, "openvino": release}


def describe_output(facts: dict[str, Any]) -> str:
    return _DESCRIPTIONS[facts["format"]].format(**facts)


COMMANDS = (wrap,)
