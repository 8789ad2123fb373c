"""Commands are loaded by name, from a table."""

import pkgutil
import re
from importlib import import_module

import blobkit.cli


def test_help_lists_every_command_of_every_module(cli):
    modules = (
        import_module(f"blobkit.cli.{found.name}") for found in pkgutil.iter_modules(blobkit.cli.__path__)
    )
    defined = [command.name for module in modules for command in getattr(module, "COMMANDS", ())]
    listed = re.findall(r"^  (\w+) ", cli("--help").out.partition("Commands:")[2], re.MULTILINE)
    assert listed == sorted(defined)
    assert "inspect" in listed


def test_an_unknown_command_is_bad_usage(cli):
    finished = cli("insepct")
    assert finished.code == 2
    assert "No such command 'insepct'" in finished.err
