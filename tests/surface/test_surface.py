"""Today's public surface has all that the record lists. `--record-surface` adds what is new to the record."""

import pytest

from tests.surface import command_line, headers, python_api


def test_python(assert_kept):
    assert_kept("python", python_api.describe(python_api.public_names()))


def test_commands(assert_kept):
    commands = command_line.commands().items()
    assert_kept("commands", (line for one in commands for line in command_line.describe_command(*one)))


def test_pytest_plugin(assert_kept):
    assert_kept("pytest", command_line.describe_plugin())


def test_environment(assert_kept):
    assert_kept("environment", command_line.describe_environment())


@pytest.mark.parametrize("name", headers.HEADERS)
def test_header(assert_kept, name):
    path = headers.find(name)
    assert_kept(f"header-{path.stem}", headers.describe(path.name, path, headers.HEADERS[name]))
