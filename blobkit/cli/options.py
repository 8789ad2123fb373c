"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from blobkit._base.errors import InputError

Command = TypeVar("Command", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def output(metavar: str, description: str, required: bool = True) -> Callable[[Command], Command]:
    return click.option("-o", "--output", metavar=metavar, required=required, help=description)


def group(description: str) -> Callable[[Command], Command]:
    return click.option("--group", type=int, metavar="N", help=description)


def pairs(arguments: Sequence[str], option: str, form: str) -> dict[str, str]:
    """The values of an option that is written KEY=VALUE."""
    found: dict[str, str] = {}
    for argument in arguments:
        key, _, value = argument.partition("=")
        if not key or not value or key in found:
            raise InputError(f"cannot use {option} {argument}", f"Write {option} {form}, once for each.")
        found[key] = value
    return found


def _use_movitools_folder(context: click.Context, _: click.Parameter, folder: str | None) -> None:
    """Makes it the default until the command ends, so that no command has to pass it on."""
    if folder is not None:
        from blobkit.patches import movitools

        before = movitools.default_directory()
        context.find_root().call_on_close(lambda: movitools.set_default_directory(before))
        movitools.set_default_directory(folder)


movi_dll_dir = click.option(
    "--movi-dll-dir",
    metavar="FOLDER",
    expose_value=False,
    callback=_use_movitools_folder,
    help="MoviTools' folder, or one above it.  [default: $BLOBKIT_MOVITOOLS_DIR]",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
scalars = click.option(
    "--scalar", "scalars", metavar="NAME=NUMBER", multiple=True, help="A value for bk_scalar."
)
preprocessor = together(
    click.option("-D", "definitions", metavar="NAME[=VALUE]", multiple=True, help="Define a macro."),
    click.option("-I", "include_dirs", metavar="FOLDER", multiple=True, help="Look for headers here too."),
)
c_compiler = together(
    preprocessor,
    click.option("-O", "optimization", default="2", metavar="LEVEL", help="0, 1, 2, 3 or s.  [default: 2]"),
    click.option("-ffast-math", "--fast-math", "fast_math", is_flag=True, help="Trade exactness for speed."),
    click.option(
        "--toolchain", default="auto", metavar="NAME", help="auto, open or movitools.  [default: auto]"
    ),
    movi_dll_dir,
)
backend = click.option(
    "--backend", default="auto", metavar="NAME", help="auto, emulator, npu or npu:N.  [default: auto]"
)
keep_subnormals = click.option(
    "--keep-subnormals", is_flag=True, help="On the emulator: do not flush them to zero, as a device does."
)
input_files = click.option(
    "--input",
    "input_files",
    metavar="NAME=F.npy",
    multiple=True,
    help="An input. A lone F.npy gives the only one, and F.npz gives several by name.",
)
random_inputs = together(
    click.option(
        "--seed", type=int, default=0, show_default=True, help="For random inputs, used without --input."
    ),
    click.option(
        "--range",
        "value_range",
        type=(float, float),
        default=(-4, 4),
        metavar="LOW HIGH",
        help="[default: -4 4]",
    ),
)
graph_compiler = together(
    click.option("--chip", metavar="CHIP", help="3720, 4000 or 5010.  [default: the device's, or 3720]"),
    click.option(
        "--compiler",
        default="auto",
        metavar="NAME",
        help="auto, offline, driver or builtin.  [default: auto]",
    ),
    click.option("--openvino", metavar="VERSION", help="The release of the offline compiler."),
    click.option(
        "--config", "settings", metavar="KEY=VALUE", multiple=True, help="An option of Intel's compiler."
    ),
)
execution = together(
    input_files,
    backend,
    click.option(
        "--cycle-budget", type=int, metavar="N", help="Emulator cycles allowed for each invocation."
    ),
    click.option("--allow-unwritten", is_flag=True, help="Let kernels leave output elements unwritten."),
    keep_subnormals,
)
