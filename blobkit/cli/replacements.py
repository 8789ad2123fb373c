"""The argument of `--custom`: a selector, a kernel, and that kernel's own settings."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import click
from click.core import ParameterSource

from blobkit._base.errors import InputError, warn
from blobkit.cli import options

SETTINGS_HELP = (
    "After the kernel may follow ,scope=S ,dtype=T ,NAME=NUMBER ,scratch=BYTES ,constants=all|none and, "
    "where the model leaves them open, ,output=f32[4,64] or ,capacity=N."
)

_NEXT_SETTING = re.compile(r",(?=\s*[A-Za-z_]\w*=)", re.ASCII)
_CONSTANTS = {"all": True, "none": False}
_FORM = "Write --custom NODE=K.c, once for each. " + SETTINGS_HELP

shared_settings = options.together(
    click.option("--dtype", metavar="T", help="Run the kernels in this type, between conversions."),
    click.option(
        "--scope",
        default="element",
        metavar="S",
        help="element, row, tensor or a number of last axes.  [default: element, or what the kernel needs]",
    ),
    options.scalars,
)


class CommandWithKernels(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """It is natural to give each --custom a --scope, but click keeps only the last."""
        for name in ("dtype", "scope"):
            if sum(argument.partition("=")[0] == f"--{name}" for argument in args) > 1:
                warn([f"the last --{name} is for every kernel; for one, write --custom NODE=K.c,{name}=..."])
        return super().parse_args(ctx, args)


def take_shared(keywords: dict[str, Any]) -> dict[str, Any]:
    """Removes the options of `shared_settings`, and gives them as the keywords of `replace_nodes`."""
    scope = keywords.pop("scope")
    is_given = click.get_current_context().get_parameter_source("scope") is not ParameterSource.DEFAULT
    scalars = parse_scalars(keywords.pop("scalars"))
    return {"dtype": keywords.pop("dtype"), "scope": scope if is_given else None, "scalars": scalars}


def parse_customs(
    arguments: Sequence[str], shared: Mapping[str, Any], needs_kernel: bool = True
) -> dict[str, dict[str, Any]]:
    """The mapping that `compile_model` takes."""
    parsed: dict[str, dict[str, Any]] = {}
    for argument in arguments:
        selector, kernel, settings = _split(argument)
        if not selector or (needs_kernel and not kernel) or selector in parsed:
            raise InputError(f"cannot use --custom {argument}", _FORM)
        parsed[selector] = {"kernel": kernel, **_with_settings(shared, settings, argument)}
    return parsed


def parse_scalars(arguments: Sequence[str]) -> dict[str, int | float]:
    return {name: _number(text) for name, text in options.pairs(arguments, "--scalar", "NAME=NUMBER").items()}


def _split(argument: str) -> tuple[str, str, list[str]]:
    """A file's name may hold "=" and "," too, so a split that names a file wins."""
    ends = [len(argument), *(found.start() for found in reversed(list(_NEXT_SETTING.finditer(argument))))]
    signs = [at for at, sign in enumerate(argument) if sign == "=" and at]
    splits = ((at, end) for at in signs for end in ends if at < end and _names_file(argument[at + 1 : end]))
    first_end = ends[-1]
    at, end = next(splits, (min([*signs, first_end]), first_end))
    return argument[:at], argument[at + 1 : end], _NEXT_SETTING.split(argument[end:])[1:]


def _names_file(text: str) -> bool:
    return os.path.isfile(re.sub(r"(?<=\.py):[\w.]+$", "", text))  # noqa: PTH113 (it takes any text)


def _with_settings(shared: Mapping[str, Any], settings: Sequence[str], argument: str) -> dict[str, Any]:
    result = {**shared, "scalars": dict(shared["scalars"])}
    for setting in settings:
        key, _, value = (part.strip() for part in setting.partition("="))
        if key == "scope":
            result[key] = value
        elif key in ("dtype", "type"):
            result["dtype"] = value
        elif key in ("output", "outputs"):
            result.setdefault("outputs", []).append(value)
        elif key in ("capacity", "scratch"):
            result[key] = _number(value)
        elif key == "constants":
            if value not in _CONSTANTS:
                raise InputError(f"cannot use --custom {argument}", "Write constants=all or constants=none.")
            result[key] = _CONSTANTS[value]
        else:
            result["scalars"][key] = _number(value, SETTINGS_HELP)
    return result


def _number(text: str, advice: str = "") -> int | float:
    try:
        return int(text) if re.fullmatch(r"[+-]?\d+", text) else float(text)
    except ValueError:
        raise InputError(
            f"{text!r} is not a number", f"Write 3 for an int, or 3.0 for a float. {advice}".strip()
        ) from None
