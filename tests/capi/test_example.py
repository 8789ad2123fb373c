"""The command, the header and the example, as a C programmer meets them."""

import json
import shutil
import subprocess
import sys

import pytest

from blobkit import samples
from blobkit._base.clang import run_zig, zig_folder
from blobkit.capi import build
from blobkit.cli import main
from tests.evidence import ROOT, missing

EXAMPLE = ROOT / "examples" / "c_api" / "leaky_relu.c"
STRICT = ["-Wall", "-Wextra", "-Werror"]


@pytest.fixture
def cc():
    if sys.platform == "win32":
        pytest.skip("needs a Unix C compiler")
    return shutil.which("cc") or missing("a C compiler")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_example_builds_and_runs(cc, tmp_path, capsys):
    assert main(["native", "-o", str(tmp_path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["library"] == str(tmp_path / "libblobkit.so")
    link = [f"-I{tmp_path}", f"-L{tmp_path}", "-lblobkit", "-Wl,-rpath,$ORIGIN"]
    run(cc, "-std=c99", "-pedantic", *STRICT, EXAMPLE, *link, "-o", tmp_path / "example")
    assert run(tmp_path / "example", samples.ABS_F32).startswith("2048 of 2048 outputs are right (backend: ")


def test_the_library_is_clean_under_sanitizers(cc, tmp_path):
    (tmp_path / "config.h").write_text(build.configuration())
    sources = [path for path in build.SOURCES.glob("*.c") if path.name != "host_windows.c"]
    options = ["-fsanitize=address,undefined", f"-I{tmp_path}", f"-I{build.SOURCES}"]
    run(cc, *STRICT, *options, EXAMPLE, *sources, "-o", tmp_path / "example")
    assert run(tmp_path / "example", samples.ABS_F32).startswith("2048 of 2048")


def test_the_header_is_cpp_too(library):
    options = ["-xc++", "-fsyntax-only", "-pedantic", *STRICT, "-ffreestanding"]
    done = run_zig(["clang", *options, "-isystem", zig_folder() / "lib" / "include", library.files["header"]])
    assert (done.returncode, done.stderr) == (0, b"")


def test_an_output_that_is_a_file(tmp_path, capsys):
    (tmp_path / "file").write_text("mine")
    assert main(["native", "-o", str(tmp_path / "file")]) == 2
    assert "cannot use this folder" in capsys.readouterr().err
