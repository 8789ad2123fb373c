"""The command that finds a model's first wrong layer."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from blobkit._base.errors import InputError
from blobkit._base.files import refuse_overwriting
from blobkit.cli import options, replacements
from blobkit.cli.models import shape_sets
from blobkit.cli.output import print_json, print_table, say
from blobkit.cli.running import print_outputs, what_ran

if TYPE_CHECKING:
    from blobkit.debugging.report import DebugReport, WrongLayer

_SOURCES = {"blob": "the real blob", "part": "a part, compiled apart", None: "not read"}


@click.command(cls=replacements.CommandWithKernels)
@click.argument("model")
@click.option(
    "--custom",
    "customs",
    metavar="NODE=K.c",
    multiple=True,
    help="Replace nodes with a kernel, as in `compile`.",
)
@click.option(
    "--reference",
    "references",
    metavar="NODE=ref.py:F",
    multiple=True,
    help="The right answer for nodes that the CPU cannot run.",
)
@replacements.shared_settings
@click.option("--shape", "shapes", metavar="[INPUT=]1,128", multiple=True, help="An input's shape.")
@options.graph_compiler
@options.c_compiler
@options.input_files
@options.random_inputs
@options.backend
@click.option("--atol", type=float, help="Absolute error allowed in the outputs.")
@click.option("--rtol", type=float, help="Error allowed on top of that, relative to the reference.")
@click.option(
    "--every-layer", is_flag=True, help="Compile apart the layers that the real blob does not show."
)
@click.option(
    "--dump", metavar="TENSOR", multiple=True, help="Save a tensor, or those of the nodes that it selects."
)
@click.option(
    "--dump-to", metavar="OUT.npz", default="dump.npz", show_default=True, help="Where --dump saves."
)
@options.output(
    "SMALL.onnx", "Write the smallest model that still fails, and SMALL.npz with its inputs.", required=False
)
@options.as_json
def debug(
    model: str, input_files: Sequence[str], dump_to: str, output: str | None, as_json: bool, **rest: Any
) -> int:
    """Name the first layer of a model that goes wrong on the NPU, and the cause. Exit 1 if there is one."""
    from blobkit.debugging.session import debug_model
    from blobkit.intel.flags import format_build_flags
    from blobkit.running.arrays import read_inputs, write_outputs

    shapes, *more = shape_sets(rest.pop("shapes"))
    if more:
        raise InputError("an input has several shapes", "Debug one shape at a time.")
    if rest["dump"]:
        refuse_overwriting(dump_to, [model, *input_files])
        if output and Path(output).with_suffix(".npz").resolve() == Path(dump_to).resolve():
            raise InputError("the small model's inputs go there too", "Change --dump-to.", file=dump_to)
    if output:
        refuse_overwriting(Path(output).with_suffix(".npz"), input_files)
    shared = replacements.take_shared(rest)
    report = debug_model(
        model,
        replacements.parse_customs(rest.pop("customs"), shared),
        references=replacements.parse_customs(rest.pop("references"), shared),
        inputs=(lambda ports: read_inputs(ports, input_files)[0]) if input_files else None,
        shapes=shapes,
        reproducer=output,
        build_flags=format_build_flags(options.pairs(rest.pop("settings"), "--config", "KEY=VALUE")),
        **rest,
    )
    dumped = dump_to if report.tensors else None
    if dumped:
        write_outputs(dumped, report.tensors)
    if as_json:
        print_json({**report.to_json(), "file": model, "dump": dumped})
    else:
        _print_report(report, dumped)
    return int(not report.passed)


def _print_report(report: DebugReport, dumped: str | None) -> None:
    wrong = report.first_wrong
    rows = (
        (
            layer.node,
            layer.op,
            *("" if error is None else f"{error:.2g}" for error in (layer.error, layer.own_error)),
            _SOURCES[layer.source],
            "<- first wrong" if wrong and layer.node == wrong.node else "",
        )
        for layer in report.layers
    )
    print_table(("Node", "Type", "RMS error", "Its own", "Values from", ""), rows)
    if any(layer.source is None for layer in report.layers):
        say("A layer that is not read was fused, only moves data, or was not found. See --every-layer.")
    say()
    print_outputs(report.check)
    for note in report.notes:
        say(f"Note: {note}")
    say(f"Reference: {report.check.reference}")
    say(f"{what_ran(report.check)}, for NPU{report.chip}")
    if report.device_parts_at:
        say(f"The device and the emulator part at {report.device_parts_at}.")
    if dumped:
        say(f"{dumped}: {', '.join(report.tensors)}")
    if small := report.reproducer:
        say(f"{small.model}: {len(small.nodes)} of the layers, which still fail on {small.inputs}")
    if wrong:
        _print_finding(wrong)
    elif report.check.undecided:
        say("No verdict on the outputs, so no layer is blamed. The table has each one's own error.", "yellow")
    else:
        say("No layer makes the outputs wrong.", "green")


def _print_finding(wrong: WrongLayer) -> None:
    say(f"\nFirst wrong layer: {wrong.node} ({wrong.op})", "red")
    if wrong.fused_with:
        say(f"  or one that cannot be told from it: {', '.join(wrong.fused_with)}")
    if not wrong.confirmed:
        say("  This could not be confirmed in the run of the real blob.")
    say(f"Cause: {wrong.cause}. {wrong.evidence}")
    say(f"Next step: {wrong.next_step.text}")


COMMANDS = (debug,)
