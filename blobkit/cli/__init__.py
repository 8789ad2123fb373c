"""The command line: a thin shell on the Python API. Commands import what they need when they run."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, TextIO

import click

from blobkit._base import VERSION
from blobkit._base.errors import BlobkitError, InputError, host_error
from blobkit._base.jobs import blaming_changed_inputs, command_job, require_sound_inputs
from blobkit._base.termination import unwinding_on_termination
from blobkit.cli.output import report_error, stderr_messages

INTERRUPTED = 130
BROKEN_PIPE = 141
_COMMANDS_OF_MODULE = {
    "building": "asm cc patch",
    "debugging": "debug",
    "demo": "demo",
    "deploying": "wrap",
    "devices": "bench doctor top",
    "exploring": "diff extract view",
    "models": "compile setup",
    "native": "native",
    "probing": "discover probe",
    "reading": "disasm inspect verify",
    "running": "check run",
}
_MODULES = {name: module for module, names in _COMMANDS_OF_MODULE.items() for name in names.split()}
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For a name that is unknown, click looks among all the commands for a similar one.
        for module in [_MODULES[cmd_name]] if cmd_name in _MODULES else _COMMANDS_OF_MODULE:
            for command in import_module(f"{__name__}.{module}").COMMANDS:
                self.add_command(command)
        return super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would exit with 1, which means a finding here
            return _stop_writing()


def _stop_writing() -> int:
    _silence(sys.stdout)
    return BROKEN_PIPE


def _silence(stream: TextIO) -> None:
    """Or else Python tries to write it again at exit, and changes the exit code."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(VERSION, prog_name="blobkit")
def cli() -> None:
    """Inspect Intel NPU blobs, run your own C kernels inside them, and check the results.

    Exit codes: 0 fine, 1 a finding, 2 bad input or usage, 3 a missing tool or device.
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Without `arguments`, the process is taken to be the command's own."""
    if arguments is not None:
        return _run(list(arguments))
    # Commands make many objects and few cycles, so look for those seldom, and not at all at exit.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    with unwinding_on_termination():
        return _run(sys.argv[1:])


def _run(arguments: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a legacy code page must not turn a name into a crash
            stream.reconfigure(errors="backslashreplace")
    try:
        with stderr_messages(), command_job(), blaming_changed_inputs():
            # Click would expand `*` on Windows, which breaks node patterns.
            code = cli.main(arguments, "blobkit", standalone_mode=False, windows_expand_args=False)
            require_sound_inputs()
        sys.stdout.flush()
        return int(code or 0)
    except click.ClickException as error:
        with suppress(OSError):
            error.show()
        return error.exit_code
    except BlobkitError as error:
        return _fail(error, arguments)
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except BrokenPipeError:
        return _stop_writing()
    except OSError as error:
        return _fail(host_error(error), arguments)
    except MemoryError:
        return _fail(
            InputError("there is not enough memory", "Close other programs, or try less."), arguments
        )


def _fail(error: BlobkitError, arguments: list[str]) -> int:
    with suppress(OSError):  # what failed may be the very stream
        report_error(error, as_json="--json" in arguments)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            _silence(stream)
    return error.exit_code
