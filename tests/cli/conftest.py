import json
from typing import NamedTuple

import pytest

from blobkit.cli import main


class Finished(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in a folder whose name has a space and non-ASCII letters."""
    folder = tmp_path / "mes modèles 模型"
    folder.mkdir()
    monkeypatch.chdir(folder)

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return Finished(code, *capsys.readouterr())

    return run
