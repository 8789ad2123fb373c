"""Commands that run a blob: run and check."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from blobkit._base.errors import blaming
from blobkit._base.files import refuse_overwriting
from blobkit.cli import options
from blobkit.cli.output import print_json, say

if TYPE_CHECKING:
    from blobkit.checking import CheckResult


@click.command()
@click.argument("blob")
@options.execution
@options.output("OUT.npz", "The outputs, by name. OUT.npy takes a single one.")
@options.as_json
def run(blob: str, input_files: tuple[str, ...], output: str, as_json: bool, **settings: Any) -> None:
    """Run one inference. Exit 1 if a kernel faults."""
    from blobkit.arrays import describe, read_inputs, write_outputs
    from blobkit.blob import open as open_blob
    from blobkit.summary import port_summary

    opened = open_blob(blob)
    with blaming(blob):
        inputs, files = read_inputs(opened.inputs, input_files)
    refuse_overwriting(output, [blob, *files])
    result = opened.run(inputs, **settings)
    write_outputs(output, result)
    if as_json:
        print_json(
            {
                "schema": "blobkit.run.v1",
                "file": blob,
                "output": output,
                "backend": result.backend,
                "shave_cycles": result.shave_cycles,
                "outputs": list(map(port_summary, opened.outputs)),
                "warnings": result.warnings,
            }
        )
        return
    say(f"{output}: {'; '.join(map(describe, opened.outputs))}")
    say(what_ran(result.backend, result.shave_cycles))


@click.command()
@click.argument("blob")
@click.option(
    "--against",
    required=True,
    metavar="REFERENCE",
    help="ref.py:FUNCTION, K.c (its host build), an ONNX or IR model (OpenVINO on the CPU), or another blob.",
)
@options.execution
@click.option(
    "--seed", type=int, default=0, show_default=True, help="For random inputs, used without --input."
)
@click.option(
    "--range", "value_range", type=(float, float), default=(-4, 4), metavar="LOW HIGH", help="[default: -4 4]"
)
@click.option("--atol", type=float, help="Absolute error allowed.")
@click.option("--rtol", type=float, help="Error allowed on top of that, relative to the reference.")
@click.option("--ulp", type=float, help="Error allowed in units in the last place.")
@options.group("With K.c: the group that the host build stands in for.")
@options.preprocessor
@options.as_json
def check(blob: str, against: str, input_files: tuple[str, ...], as_json: bool, **settings: Any) -> int:
    """Run a blob and compare its outputs with a reference. Exit 1 if they differ."""
    from blobkit.arrays import read_inputs
    from blobkit.blob import open as open_blob

    opened = open_blob(blob)
    with blaming(blob):
        inputs = read_inputs(opened.inputs, input_files)[0] if input_files else None
    result = opened.check(against, inputs, **settings)
    if as_json:
        print_json({**result.to_json(), "file": blob})
    else:
        print_check(result)
    return int(not result.passed)


def what_ran(backend: str, shave_cycles: int | None) -> str:
    return f"Ran on: {backend}" + ("" if shave_cycles is None else f" ({shave_cycles:,} SHAVE cycles)")


def print_check(result: CheckResult) -> None:
    for name, found in result.outputs.items():
        say(
            f"{name}: max error {found.max_abs_error:.3g} absolute, {found.max_rel_error:.3g} relative, "
            f"{found.max_ulp_error:.3g} ULP, over {found.count:,} elements"
        )
        if found.flushed_subnormals:
            say(f"  {found.flushed_subnormals:,} subnormal results came out as zero, which is accepted")
        if not found.passed:
            allowed = f"atol {found.atol:g}, rtol {found.rtol:g}, {found.ulp:g} ULP"
            say(f"  {found.mismatch_count:,} elements are outside the tolerance ({allowed}); the first:")
        for mismatch in found.mismatches:
            source = "" if mismatch.invocation is None else f", from invocation {mismatch.invocation}"
            say(f"    {list(mismatch.index)}: got {mismatch.got!r}, expected {mismatch.expected!r}{source}")
    say(f"Reference: {result.reference}")
    say(what_ran(result.backend, result.shave_cycles))
    say(*(("PASS", "green") if result.passed else ("FAIL", "red")))


COMMANDS = (run, check)
