"""Commands for models: compile, and setup, which installs the compiler."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from blobkit._base.errors import InputError
from blobkit._base.files import refuse_overwriting, write_atomic
from blobkit.cli import deploying, generated, options, replacements
from blobkit.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from blobkit.graph import Graph
    from blobkit.kernels.listing import KernelInfo
    from blobkit.programs.program import Program

_SHAPE = re.compile(r"(?:(.+)=)?\[?(\d{1,10}(?:\s*[,x]\s*\d{1,10})*)\]?", re.ASCII | re.DOTALL)


@click.command()
@click.option("--openvino", "version", metavar="VERSION", help="The OpenVINO release to take it from.")
@options.as_json
def setup(version: str | None, as_json: bool) -> None:
    """Download Intel's compiler, which then runs with no NPU. On Linux it needs Wine."""
    from blobkit.intel.install import DEFAULT_VERSION, install

    installation = install(version or DEFAULT_VERSION)
    if as_json:
        print_json(
            {
                "schema": "blobkit.setup.v1",
                "openvino": installation.version,
                "folder": str(installation.folder),
            }
        )
    else:
        say(f"Intel's compiler from OpenVINO {installation.version} is in {installation.folder}")


@click.command(name="compile", cls=replacements.CommandWithKernels)
@click.argument("model")
@click.option(
    "--custom",
    "customs",
    metavar="NODE=K.c",
    multiple=True,
    help="Replace nodes with a kernel. NODE is a name, a pattern with *, type:OP or a chain FIRST..LAST. "
    + replacements.SETTINGS_HELP,
)
@replacements.shared_settings
@generated.generating
@click.option("--stub", metavar="NODE", help="Write a C file to start from, to -o or stdout, and stop.")
@click.option(
    "--shape",
    "shapes",
    metavar="[INPUT=]1,128",
    multiple=True,
    help="An input's shape; with no name, every input's. Several shapes for one input give a bundle.",
)
@click.option(
    "--list", "list_only", is_flag=True, help="List the nodes, or those that --custom selects, and stop."
)
@click.option(
    "--from",
    "cut_from",
    metavar="TENSOR",
    multiple=True,
    help="Make this tensor an input, and drop what computes it.",
)
@click.option("--to", "cut_to", metavar="TENSOR", multiple=True, help="End the model at this tensor.")
@options.graph_compiler
@options.c_compiler
@deploying.output_format
@options.output("OUT", "The file to write. OUT.zip is a bundle, which `blobkit.load` opens.", required=False)
@options.as_json
def compile_command(
    model: str,
    customs: Sequence[str],
    stub: str | None,
    shapes: Sequence[str],
    output: str | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Compile an ONNX or OpenVINO IR model, with some of its nodes replaced by your kernels."""
    from blobkit.intel.flags import format_build_flags
    from blobkit.programs.models import compile_model

    variants = shape_sets(shapes)
    list_only = rest.pop("list_only")
    shared = replacements.take_shared(rest)
    custom = replacements.parse_customs(customs, shared, needs_kernel=not list_only)
    if list_only:
        _list_nodes(model, _read(model, variants[0], custom), [*custom, *rest["generate"]], as_json)
        return
    if stub is not None:
        wanted = replacements.parse_customs([stub], shared, needs_kernel=False)
        ((selector, settings),) = wanted.items()
        _write_stub(model, _read(model, variants[0], custom | wanted), selector, settings, output, as_json)
        return
    if output is None:
        raise click.UsageError("Missing option '-o' / '--output'.")
    format = deploying.choose_format(output, rest.pop("format"), len(variants))
    kernels = [settings["kernel"] for settings in custom.values()]
    refuse_overwriting(output, [model, Path(model).with_suffix(".bin"), *kernels])
    flags = format_build_flags(options.pairs(rest.pop("settings"), "--config", "KEY=VALUE"))
    folder = rest.pop("keep_generated")
    programs = [compile_model(model, custom, shapes=one, build_flags=flags, **rest) for one in variants]
    made = generated.describe([kernel for one in programs for kernel in one.generated], folder)
    _report(model, output, programs, deploying.write_programs(programs, output, format), made, as_json)


def shape_sets(arguments: Sequence[str]) -> list[dict[str, tuple[int, ...]]]:
    """The n-th set has each input's n-th shape, or its only one."""
    from blobkit.graph.converting import EVERY_INPUT

    shapes: dict[str, list[tuple[int, ...]]] = {}
    for argument in arguments:
        match = _SHAPE.fullmatch(argument)
        if not match:
            raise InputError(f"cannot use --shape {argument}", "Write --shape INPUT=1,128 or --shape 1,128.")
        shapes.setdefault(match[1] or EVERY_INPUT, []).append(tuple(map(int, re.findall(r"\d+", match[2]))))
    count = max(map(len, shapes.values()), default=1)
    if any(len(listed) not in (1, count) for listed in shapes.values()):
        raise InputError(
            "the inputs have different numbers of shapes", f"Give each input one shape, or {count}."
        )
    return [{name: listed[at % len(listed)] for name, listed in shapes.items()} for at in range(count)]


def _read(model: str, shapes: dict[str, tuple[int, ...]], custom: dict[str, dict[str, Any]]) -> Graph:
    from blobkit.graph.models import read_model
    from blobkit.kernels.replacing import parse_replacements

    return read_model(model, shapes, {one.selector: one.hint for one in parse_replacements(custom)})


def _list_nodes(model: str, graph: Graph, selectors: Sequence[str], as_json: bool) -> None:
    from blobkit.graph.selection import describe, list_nodes, select

    nodes = [describe(graph, match) for one in selectors for match in select(graph, one)] or list_nodes(graph)
    rows = [(n.name, n.op, list(map(str, n.inputs)), list(map(str, n.outputs)), n.problem) for n in nodes]
    if as_json:
        listed = [dict(zip(("name", "op", "inputs", "outputs", "problem"), row, strict=True)) for row in rows]
        print_json({"schema": "blobkit.nodes.v1", "file": model, "nodes": listed})
        return
    cells = (
        (name, f"{op} (needs a kernel)" if problem else op, " ".join(inputs), " ".join(outputs))
        for name, op, inputs, outputs, problem in rows
    )
    print_table(("Node", "Type", "Inputs", "Outputs"), cells)


def _write_stub(
    model: str, graph: Graph, selector: str, settings: dict[str, Any], output: str | None, as_json: bool
) -> None:
    from blobkit.kernels.stubs import write_stub

    source = write_stub(
        graph, selector, **{key: settings.get(key) for key in ("scope", "dtype", "constants")}
    )
    if output is not None:
        if os.path.isfile(output) and Path(output).stat().st_size:  # noqa: PTH113 (it takes any text)
            raise InputError("this file exists, and may hold your work", "Name a new one.", file=output)
        write_atomic(output, source.encode())
    if as_json:
        print_json({"schema": "blobkit.stub.v1", "file": model, "output": output, "source": source})
    elif output is None:
        click.echo(source, nl=False)
    else:
        say(f"{output}: a kernel for {selector} that writes zeros. Its first comment lists the operands.")


def _print_kernels(kernels: Sequence[KernelInfo]) -> None:
    """Nodes with the same operands are shown once."""
    alike: dict[str, list[KernelInfo]] = {}
    for one in kernels:
        key = repr((one.scope, [(operand.role, operand.spec) for operand in one.operands], one.scalars))
        alike.setdefault(key, []).append(one)
    for first, *others in alike.values():
        say(f"  {first.node}{f' and {len(others)} more' if others else ''}, {first.scope} scope:")
        for at, operand in enumerate(first.operands):
            say(f"    operand {at}: {operand.role} {operand.spec} {operand.name}".rstrip())
        for name, value in first.scalars.items():
            say(
                f"    scalar {name} = {value:.7g}"
                if isinstance(value, float)
                else f"    scalar {name} = {value}"
            )


def _report(
    model: str,
    output: str,
    programs: Sequence[Program],
    written: dict[str, Any],
    made: list[dict[str, Any]],
    as_json: bool,
) -> None:
    from blobkit.inspection.summary import port_summary
    from blobkit.kernels.listing import list_kernels
    from blobkit.running.arrays import describe

    first = programs[0]
    kernels = list_kernels(first.graph) if first.graph else []
    nodes = [kernel.node for kernel in kernels]
    if as_json:
        ports = [
            {
                "inputs": list(map(port_summary, p.blob.inputs)),
                "outputs": list(map(port_summary, p.blob.outputs)),
            }
            for p in programs
        ]
        facts = {
            "compiler": first.compiler,
            "chip": first.blob.chip,
            "custom_nodes": nodes,
            "kernels": [kernel.to_json() for kernel in kernels],
            "generated": made,
            "known_faults": [fault.to_json() for one in programs for fault in one.known_faults],
            "programs": ports,
        }
        print_json({"schema": "blobkit.compile.v1", "file": model, "output": output, **written, **facts})
        return
    say(f"{output}: NPU{first.blob.chip}, {first.compiler} compiler, {len(nodes)} custom nodes")
    for program in programs:
        inputs, outputs = (
            ", ".join(map(describe, side)) for side in (program.blob.inputs, program.blob.outputs)
        )
        say(f"  {inputs} -> {outputs}")
    _print_kernels(kernels)
    generated.print_generated(made)
    if written["openvino"]:
        say(f"  It is {deploying.describe_output(written)}.")


COMMANDS = (compile_command, setup)
