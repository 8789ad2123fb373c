"""Commands for models: compile, and setup, which installs the compiler."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from blobkit._base.errors import InputError
from blobkit._base.files import refuse_overwriting
from blobkit.cli import deploying, options
from blobkit.cli.output import print_json, print_table, say

if TYPE_CHECKING:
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


@click.command(name="compile")
@click.argument("model")
@click.option(
    "--custom",
    "replacements",
    metavar="NODE=K.c",
    multiple=True,
    help="Replace nodes with a kernel. NODE is a name, a pattern with *, type:OP or a chain FIRST..LAST.",
)
@click.option("--dtype", metavar="T", help="Run the kernels in this type, between conversions.")
@click.option("--scope", default="element", metavar="S", help="element, row or tensor.  [default: element]")
@click.option("--scalar", "scalars", metavar="NAME=NUMBER", multiple=True, help="A value for bk_scalar.")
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
@click.option("--chip", metavar="CHIP", help="3720, 4000 or 5010.  [default: the device's, or 3720]")
@click.option(
    "--compiler", default="auto", metavar="NAME", help="auto, offline, driver or builtin.  [default: auto]"
)
@click.option("--openvino", metavar="VERSION", help="The release of the offline compiler.")
@click.option(
    "--config", "settings", metavar="KEY=VALUE", multiple=True, help="An option of Intel's compiler."
)
@options.c_compiler
@deploying.output_format
@options.output("OUT", "The file to write. OUT.zip is a bundle, which `blobkit.load` opens.", required=False)
@options.as_json
def compile_command(
    model: str,
    replacements: Sequence[str],
    shapes: Sequence[str],
    output: str | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Compile an ONNX or OpenVINO IR model, with some of its nodes replaced by your kernels."""
    from blobkit.intel.flags import format_build_flags
    from blobkit.programs.models import compile_model

    variants = _shape_sets(shapes)
    if rest.pop("list_only"):
        _list_nodes(model, variants[0], [one.rpartition("=")[0] or one for one in replacements], as_json)
        return
    if output is None:
        raise click.UsageError("Missing option '-o' / '--output'.")
    format = deploying.choose_format(output, rest.pop("format"), len(variants))
    kernels = _pairs(replacements, "--custom", "NODE=K.c", last=True)
    refuse_overwriting(output, [model, Path(model).with_suffix(".bin"), *kernels.values()])
    scalars = {
        name: _number(text) for name, text in _pairs(rest.pop("scalars"), "--scalar", "NAME=NUMBER").items()
    }
    node = {"dtype": rest.pop("dtype"), "scope": rest.pop("scope"), "scalars": scalars}
    flags = format_build_flags(_pairs(rest.pop("settings"), "--config", "KEY=VALUE"))
    custom = {selector: {"kernel": kernel, **node} for selector, kernel in kernels.items()}
    programs = [compile_model(model, custom, shapes=one, build_flags=flags, **rest) for one in variants]
    _report(model, output, programs, deploying.write_programs(programs, output, format), as_json)


def _pairs(arguments: Sequence[str], option: str, form: str, last: bool = False) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for argument in arguments:
        # A file's name may hold "=" too, so a split that names a file wins.
        splits = [
            (argument[:at], argument[at + 1 :]) for at, sign in enumerate(argument) if sign == "=" and at
        ]
        key, value = next(
            (one for one in splits if last and _is_file(one[1])), splits[0] if splits else ("", "")
        )
        if not value or key in pairs:
            raise InputError(f"cannot use {option} {argument}", f"Write {option} {form}, once for each.")
        pairs[key] = value
    return pairs


def _is_file(path: str) -> bool:
    try:
        return Path(path).is_file()
    except OSError:
        return False


def _number(text: str) -> int | float:
    try:
        return int(text) if re.fullmatch(r"[+-]?\d+", text) else float(text)
    except ValueError:
        raise InputError(f"{text!r} is not a number", "Write 3 for an int, or 3.0 for a float.") from None


def _shape_sets(arguments: Sequence[str]) -> list[dict[str, tuple[int, ...]]]:
    """The n-th set has each input's n-th shape, or its only one."""
    from blobkit.graph.models import EVERY_INPUT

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


def _list_nodes(
    model: str, shapes: dict[str, tuple[int, ...]], selectors: Sequence[str], as_json: bool
) -> None:
    from blobkit.graph.models import read_model
    from blobkit.graph.selection import NodeInfo, list_nodes, select

    graph = read_model(model, shapes)
    nodes = [
        NodeInfo(m.name, "+".join(n.op for n in m.nodes), tuple(t.spec for t in m.inputs), m.output_specs)
        for selector in selectors
        for m in select(graph, selector)
    ] or list_nodes(graph)
    rows = [(one.name, one.op, list(map(str, one.inputs)), list(map(str, one.outputs))) for one in nodes]
    if as_json:
        listed = [dict(zip(("name", "op", "inputs", "outputs"), row, strict=True)) for row in rows]
        print_json({"schema": "blobkit.nodes.v1", "file": model, "nodes": listed})
    else:
        print_table(
            ("Node", "Type", "Inputs", "Outputs"), ((*r[:2], " ".join(r[2]), " ".join(r[3])) for r in rows)
        )


def _report(
    model: str, output: str, programs: Sequence[Program], written: dict[str, Any], as_json: bool
) -> None:
    from blobkit.inspection.summary import port_summary
    from blobkit.running.arrays import describe

    first = programs[0]
    nodes = [first.graph.layer_names[node] for node in first.graph.custom_nodes] if first.graph else []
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
    if written["openvino"]:
        say(f"  It is {deploying.describe_output(written)}.")


COMMANDS = (compile_command, setup)
