"""`probe` and `discover`."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from blobkit._base.errors import InputError
from blobkit._base.files import refuse_overwriting, write_atomic
from blobkit._base.text import printable
from blobkit.cli import options
from blobkit.cli.output import print_json, print_table, say, say_lines

if TYPE_CHECKING:
    from blobkit.probes.command import Outcome
    from blobkit.probes.discovery import Experiment, Progress
    from blobkit.probes.tables import Table

_tools = options.together(
    click.option("--chip", metavar="CHIP", help="3720, 4000 or 5010.  [default: the device's, or 3720]"),
    click.option("--compiler", metavar="NAME", help="auto, builtin, offline or driver."),
    click.option("--openvino", metavar="RELEASE", help="The release that the offline compiler comes from."),
    options.backend,
)
_LAB_SETTINGS = ("chip", "compiler", "openvino", "toolchain", "backend")
_OPTION_TYPES = {"int": int, "float": float}


@contextmanager
def _progress_bar() -> Iterator[Progress | None]:
    """None unless stderr is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda what, done, total: bar.update(
            task, description=printable(what), completed=done, total=total or done + 1
        )


def _print_tables(tables: Iterable[Table]) -> None:
    for table in tables:
        say(f"\n{table.title}")
        print_table(table.headings, table.rows)
        if table.note:
            say_lines(table.note)


@click.command()
@click.argument("files", nargs=-1, metavar="[K.c | MODEL.onnx | REPORT...]")
@click.option(
    "--against", metavar="ref.py:FUNCTION", help="The reference.  [default: the kernel's host build]"
)
@click.option(
    "--dtype", multiple=True, metavar="T", help="f16; f16,f32 for either; f16,i32:f32 for inputs:outputs."
)
@click.option("--inputs", type=int, metavar="N", help="How many inputs the kernel takes.")
@click.option("--scope", metavar="NAME", help="What one call must see: element, row, tensor or N last axes.")
@click.option("--scratch", type=int, metavar="BYTES", help="Memory for each call, at bk_scratch.")
@click.option("--broadcast/--no-broadcast", default=None, help="Whether inputs may broadcast.")
@click.option(
    "--reduces", is_flag=True, help="With no --against: one output element for each row, or in all."
)
@click.option("--scalar", "scalars", multiple=True, metavar="NAME=VALUE", help="A value for bk_scalar.")
@click.option(
    "--domain",
    multiple=True,
    metavar="VALUES",
    help="all, finite, normal or LOW:HIGH; once, or for each input.",
)
@click.option(
    "--range", "value_range", type=(float, float), metavar="LOW HIGH", help="The same as --domain LOW:HIGH."
)
@click.option("--max-elements", type=int, metavar="N", help="The largest tensor.  [default: 1048576]")
@click.option("--atol", type=float, help="Absolute error allowed.")
@click.option("--rtol", type=float, help="Error allowed on top of that, relative to the reference.")
@click.option("--ulp", type=float, help="Error allowed in units in the last place.")
@click.option("--cycle-budget", type=int, metavar="N", help="Emulator cycles allowed for each invocation.")
@options.c_compiler
@_tools
@click.option("--examples", type=int, metavar="N", help="[default: 200, or all that fit in --time]")
@click.option("--seed", type=int, help="[default: a new one]")
@click.option("--time", "seconds", type=float, metavar="SECONDS", help="Start no case after this long.")
@click.option("--exhaustive", is_flag=True, help="Run all 65,536 inputs of a unary FP16 kernel.")
@click.option("--keep-going", is_flag=True, help="Go on after a failure, to fill the pass map.")
@click.option("-j", "--jobs", type=int, metavar="N", help="Processes to run examples on.  [default: 1]")
@click.option("--shard", metavar="K/N", help="Run the Kth of N parts, for --merge.")
@click.option("--database/--no-database", default=True, help="Try first what failed before.  [default: do]")
@click.option("--journal", metavar="FILE", help="Keep the progress here, not in the cache.")
@click.option("--fresh", is_flag=True, help="Do not resume an unfinished run.")
@click.option("--reproducer", metavar="FILE", help="Where a counterexample goes.  [default: K.failure.json]")
@click.option("--replay", metavar="FILE", help="Run a reproducer.")
@click.option("--models", is_flag=True, help="Fuzz graphs of stock operations, or a model's own layers.")
@click.option(
    "--shape", "shapes", metavar="[INPUT=]1,128", multiple=True, help="With --models: an input's shape."
)
@click.option(
    "--findings", metavar="FOLDER", help="With --models: where the small models go.  [default: findings]"
)
@click.option("--suite", is_flag=True, help="Validate the hardware, or with none the emulator.")
@click.option(
    "--only",
    multiple=True,
    metavar="PATTERN",
    help="With --suite: such as stock, or 'latency/SAU.*'. With --models: an operator, such as 'Reduce*'.",
)
@click.option("--merge", is_flag=True, help="Join the given reports, or show one.")
@click.option("--compare", is_flag=True, help="Compare two reports: before, and after.")
@click.option(
    "--report", "reports", multiple=True, metavar="FILE", help="Write a report: .json, .md or .html."
)
@options.as_json
@click.pass_context
def probe(
    context: click.Context, /, files: tuple[str, ...], reports: tuple[str, ...], as_json: bool, **values: Any
) -> int:
    """Find the shapes and values that break a kernel or a model, or validate a device. Exit 1 on a failure.

    The kernel's types, inputs, scope and broadcasting are read from its source unless they are given.
    """
    from blobkit.probes import command

    given = {
        k: v for k, v in values.items() if context.get_parameter_source(k) is not ParameterSource.DEFAULT
    }
    if "shapes" in given:
        from blobkit.cli.models import shape_sets

        given["shapes"], *more = shape_sets(given["shapes"])
        if more:
            raise InputError("an input has several shapes", "Give one. The campaign varies it.")
    flags = {parameter.name: parameter.opts[-1] for parameter in context.command.params}
    with _progress_bar() as progress:
        outcome = command.run(files, reports, given, flags, progress)
    if as_json:
        print_json(outcome.to_json())
    else:
        _print_outcome(outcome)
    for path in reports:
        outcome.found.save(path)
    return int(not outcome.found.passed)


def _print_outcome(outcome: Outcome) -> None:
    say(outcome.heading)
    _print_tables(outcome.tables)
    for line in outcome.lines:
        say(line)
    say(*(("PASS", "green") if outcome.found.passed else ("FAIL", "red")))


class _Experiments(click.Group):
    """Makes a command of each experiment when it is asked for."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        from blobkit.probes.discovery import load_experiment

        return None if cmd_name.startswith("-") else _experiment_command(load_experiment(cmd_name))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from blobkit.probes.discovery import list_experiments

        with formatter.section("Experiments"):
            formatter.write_dl([*list_experiments().items(), ("FILE.py", "An experiment of your own.")])


@click.group(cls=_Experiments, subcommand_metavar="EXPERIMENT [ARGUMENTS]...", invoke_without_command=True)
@click.pass_context
def discover(context: click.Context) -> None:
    """Find out by experiment what a field means, or how a compiler or a chip behaves."""
    if context.invoked_subcommand is None:
        say_lines(context.get_help())


def _experiment_command(experiment: Experiment) -> click.Command:
    own = experiment.parameters

    @click.command(experiment.name, help=experiment.description)
    @_tools
    @click.option("--toolchain", default="auto", metavar="NAME", help="auto, open or movitools.")
    @options.output("FILE", "Also write the findings: as JSON if FILE ends in .json, else Markdown.", False)
    @options.as_json
    def command(output: str | None, as_json: bool, **given: Any) -> int:
        from blobkit.probes.discovery import Lab

        arguments: list[Any] = []
        for one in (one for one in own if one.kind != one.KEYWORD_ONLY):
            value = given[one.name.lower()]
            arguments += value if one.kind == one.VAR_POSITIONAL else [value]
        keywords = {one.name: given[one.name] for one in own if one.kind == one.KEYWORD_ONLY}
        if output:
            files = (one for one in (*arguments, *keywords.values()) if isinstance(one, str))
            refuse_overwriting(output, [experiment.file, *files])
        with _progress_bar() as progress, redirect_stdout(sys.stderr):
            lab = Lab(**{key: given[key] for key in _LAB_SETTINGS if given[key]}, progress=progress)
            found = experiment.run(lab, *arguments, **keywords)
        if output:
            is_json = output.lower().endswith(".json")
            text = json.dumps(found.to_json(), indent=2) + "\n" if is_json else found.to_markdown()
            write_atomic(output, text.encode())
        if as_json:
            print_json(found.to_json())
        else:
            say_lines(found.question)
            _print_tables(found.tables)
            say_lines(f"\n{found.answer}")
            if found.tools:
                say(f"Found with: {'; '.join(found.tools)}")
        return int(found.surprising)

    taken = {parameter.name for parameter in command.params}
    command.params[:0] = [_as_click_parameter(one) for one in own if one.name not in taken]
    return command


def _as_click_parameter(parameter: inspect.Parameter) -> click.Parameter:
    required = parameter.default is parameter.empty
    annotation = getattr(parameter.annotation, "__name__", str(parameter.annotation))
    kind = _OPTION_TYPES.get(annotation.removesuffix(" | None"))
    settings: dict[str, Any] = {"required": True} if required else {"default": parameter.default}
    if parameter.kind == parameter.VAR_POSITIONAL:
        return click.Argument([parameter.name], nargs=-1, type=kind)
    if parameter.kind != parameter.KEYWORD_ONLY:
        return click.Argument([parameter.name], type=kind, **settings)
    flag = parameter.name.replace("_", "-")
    if isinstance(parameter.default, bool):
        return click.Option([f"--{flag}/--no-{flag}", parameter.name], show_default=True, **settings)
    multiple = isinstance(parameter.default, tuple)
    return click.Option(
        [f"--{flag}", parameter.name], type=kind, multiple=multiple, show_default=True, **settings
    )


COMMANDS = (probe, discover)
