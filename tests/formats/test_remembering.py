"""No cache entry outlives the code that made it."""

import ast
import sys
from pathlib import Path

import pytest

import blobkit
from blobkit.formats import remembering
from blobkit.formats.blob import BlobFile
from blobkit.oracle.shave import jit
from tests.data import BLOBS


def test_the_key_covers_every_module_that_inspect_loads():
    blobkit.open(BLOBS["mlp"]).inspect()
    loaded = {module.__file__ for name, module in sys.modules.items() if name.split(".")[0] == "blobkit"}
    covered = {stamp.rsplit(" ", 2)[0] for stamp in remembering._stamps(remembering._ALL_CODE)}
    assert len(loaded) > 50
    assert loaded <= covered


@pytest.mark.parametrize("name", ["blob.py", "inspection/usage.py", "formats/kernels/names.tsv"])
def test_an_edit_at_any_depth_makes_a_new_entry(tmp_path, monkeypatch, name):
    root = tmp_path / "code"
    for folder in ("inspection", "formats", "formats/kernels"):
        (root / folder).mkdir(parents=True)
        (root / folder / "__init__.py").touch()
    monkeypatch.setenv("BLOBKIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(remembering, "_ALL_CODE", root)
    file = BlobFile(BLOBS["mlp"].read_bytes()).elf

    def in_a_new_process(result):
        remembering._code_digest.cache_clear()
        return remembering.remembered("test", file, lambda: result)

    (root / name).write_text("old")
    assert [in_a_new_process(1), in_a_new_process(2)] == [1, 1]
    (root / name).write_text("edited")
    assert in_a_new_process(3) == 3


def modules_behind(name, found):
    """The module and all that it imports from blobkit, at any remove."""
    if name.startswith("blobkit.") and name in sys.modules and name not in found:
        found.add(name)
        for node in ast.walk(ast.parse(Path(sys.modules[name].__file__).read_bytes())):
            if isinstance(node, ast.ImportFrom):
                for imported in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names)):
                    modules_behind(imported, found)
    return found


def test_the_key_of_native_code_covers_all_that_writes_it():
    names = modules_behind(jit.__name__, set())
    assert "blobkit.formats.chips" in names
    files = (Path(sys.modules[name].__file__) for name in names if not name.startswith("blobkit._base"))
    assert [file for file in files if not any(map(file.is_relative_to, jit.SOURCE_FOLDERS))] == []
