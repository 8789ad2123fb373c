"""Commands, the pytest plugin and environment variables as lines."""

import re
from types import SimpleNamespace

import click

from blobkit.cli import cli
from blobkit.probes import list_experiments, pytest_plugin
from tests.evidence import ROOT
from tests.surface.python_api import spell

SOURCE_FOLDERS = ("blobkit", "formats", "oracle", "patches", "probes")
# Macros for kernels, and what blobkit tells its own child processes.
_NO_SETTING = re.compile(r"BLOBKIT_(DESCRIPTOR_|DTYPE_|SC|INDEX_|OPERANDS|KERNEL|MOVI_|MOVITOOLS$|VCL_)")


def commands(command=cli, path="blobkit"):
    """Every command by its words, such as "blobkit discover abi"."""
    found = {path: command}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in list_experiments() if command.name == "discover" else command.list_commands(context):
            found |= commands(command.get_command(context, name), f"{path} {name}")
    return found


def describe_command(path, command):
    yield f"{path}: command"
    arguments = [one for one in command.params if isinstance(one, click.Argument)]
    options = [one for one in command.params if isinstance(one, click.Option)]
    for number, argument in enumerate(arguments, 1):
        yield from _parameter_lines(f"{path} <argument {number}>", argument)
    for option in options:
        for flag in (*option.opts, *option.secondary_opts):
            yield from _parameter_lines(f"{path} {flag}", option)
    required = [f"argument {number}" for number, one in enumerate(arguments, 1) if one.required]
    required += sorted(option.opts[0] for option in options if option.required)
    yield f"{path}: requires {', '.join(required) or 'nothing'}"


def _parameter_lines(subject, parameter):
    facts = parameter.to_info_dict()
    kind = "flag" if facts.get("is_flag") else parameter.type.name.removesuffix(" range")
    traits = [kind]
    if parameter.multiple or parameter.nargs == -1:
        traits.append("many")
    # Releases of click spell "no default" differently.
    if facts["default"] is not None and facts["default"] is not False and facts["default"] != ():
        traits.append(f"default {spell(facts['default'])}")
    yield f"{subject}: {', '.join(traits)}"
    yield from (f"{subject}: may be {choice}" for choice in getattr(parameter.type, "choices", ()))


def describe_plugin():
    options = {}
    group = SimpleNamespace(addoption=lambda flag, **settings: options.update({flag: settings}))
    pytest_plugin.pytest_addoption(SimpleNamespace(getgroup=lambda *_: group))
    for flag, settings in options.items():
        kind = settings.get("action") or settings.get("type", str).__name__
        yield f"pytest {flag}: {kind}, default {spell(settings.get('default'))}"
    for name, value in vars(pytest_plugin).items():
        # The mark's name changed in pytest 8.4.
        if hasattr(value, "_fixture_function_marker") or hasattr(value, "_pytestfixturefunction"):
            yield f"pytest {name}: fixture"


def describe_environment():
    """The variables whose names stand as whole strings in the source."""
    for folder in SOURCE_FOLDERS:
        for path in (*(ROOT / folder).rglob("*.py"), *(ROOT / folder).rglob("*.c")):
            names = re.findall(r'"((?:BLOBKIT|NPUNLOCK)_[A-Z_]+)"', path.read_text(encoding="utf-8"))
            yield from (f"{name}: variable" for name in names if not _NO_SETTING.match(name))
