"""The command line: a thin shell on the Python API. Commands import what they need when they run."""

from __future__ import annotations

import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

import click

from blobkit._base import VERSION
from blobkit._base.errors import BlobkitError
from blobkit.cli.output import report_error, stderr_messages

INTERRUPTED, BROKEN_PIPE = 130, 141


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION, prog_name="blobkit")
def cli() -> None:
    """Inspect Intel NPU blobs, run your own C kernels inside them, and check the results.

    Exit codes: 0 fine, 1 a finding, 2 bad input or usage, 3 a missing tool or device.
    """


for _module in pkgutil.iter_modules(__path__):
    for _command in getattr(import_module(f"{__name__}.{_module.name}"), "COMMANDS", ()):
        cli.add_command(_command)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a legacy code page must not turn a name into a crash
            stream.reconfigure(errors="backslashreplace")
    try:
        with stderr_messages():
            # Click would expand `*` on Windows, which breaks node patterns.
            code = cli.main(arguments, "blobkit", standalone_mode=False, windows_expand_args=False)
        sys.stdout.flush()
        return int(code or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except BlobkitError as error:
        report_error(error, as_json="--json" in arguments)
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again at exit
        return BROKEN_PIPE
