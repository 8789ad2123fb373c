"""What an installed blobkit holds, and what importing it costs."""

import ast
import inspect
import re
import subprocess
import sys
from fnmatch import fnmatch

import pytest

import blobkit
from tests.evidence import ROOT

LAYERS = ("formats", "oracle", "patches", "probes")


def test_the_wheel_takes_every_module_and_data_file():
    settings = pytest.importorskip("tomllib").loads((ROOT / "pyproject.toml").read_text("utf-8"))
    packages, patterns = (settings["tool"]["setuptools"][key] for key in ("packages", "package-data"))
    files = [path for top in ("blobkit", *LAYERS) for path in (ROOT / top).rglob("*") if path.is_file()]
    files = [path.relative_to(ROOT) for path in files if "__pycache__" not in path.parts]
    found = {".".join(path.parent.parts) for path in files if path.suffix == ".py"}
    assert {name if name.startswith("blobkit") else f"blobkit.{name}" for name in found} == set(packages)
    names = [pattern.removeprefix("**/") for pattern in (*patterns["*"], "*.py")]
    assert [path for path in files if not any(fnmatch(path.name, name) for name in names)] == []


@pytest.mark.parametrize("module", ["blobkit", "blobkit.cli"])
def test_importing_loads_nothing_heavy(module):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    heavy = {"numpy", "construct", "llvmlite", "lief", "rich", "hypothesis", "wasmtime", "openvino"}
    assert not heavy & set(loaded.stdout.split())


def test_type_checkers_see_every_public_name():
    imports = (
        node for node in ast.walk(ast.parse(inspect.getsource(blobkit))) if isinstance(node, ast.ImportFrom)
    )
    seen = {one.name: node.module for node in imports for one in node.names if one.asname == one.name}
    assert seen == {name: f"blobkit.{module}" for name, module in blobkit._HOMES.items()}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("wiki/*.md"))], ids=lambda path: path.name
)
def test_links_in_the_manual_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
