import json

import pytest

from blobkit.cli import main
from tests.device.fixtures import any_npu, real_npu, stand_in  # noqa: F401


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its exit code, stdout (parsed, with --json) and stderr."""

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return code, json.loads(out) if "--json" in arguments else out, err

    return run
