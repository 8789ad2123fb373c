"""What all commands share."""

import pkgutil
import re
import subprocess
import sys
from importlib import import_module

import pytest

import blobkit.cli
from tests.data import BLOBS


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


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports a closed pipe as an invalid argument")
def test_a_closed_pipe_is_no_finding():
    command = [sys.executable, "-m", "blobkit", "inspect", "--records", BLOBS["mlp"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 141)
