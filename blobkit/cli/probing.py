"""`probe` and `discover`."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from blobkit._base.files import refuse_overwriting, write_atomic
from blobkit._base.text import printable
from blobkit.cli import options
from blobkit.cli.output import print_json, print_table, say

if TYPE_CHECKING:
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
            task, description=printable(what), completed=done, total=total
        )


def _print_tables(tables: Iterable[Table]) -> None:
    for table in tables:
        say(f"\n{table.title}")
        print_table(table.headings, table.rows)
        if table.note:
            say(table.note)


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
        say(context.get_help())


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
            say(found.question)
            _print_tables(found.tables)
            say(f"\n{found.answer}" + f"\nFound with: {'; '.join(found.tools)}" * bool(found.tools))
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


COMMANDS = (discover,)
