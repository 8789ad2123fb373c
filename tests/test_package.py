"""What an installed blobkit holds, and what importing it costs."""

import ast
import inspect
import re
import subprocess
import sys
from fnmatch import fnmatch

import pytest

import blobkit
from blobkit import probes
from blobkit.graph import OPERATIONS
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


def _classes_by_name():
    sources = (path for top in ("blobkit", *LAYERS) for path in (ROOT / top).rglob("*.py"))
    return {name for path in sources for name in re.findall(r"^class (\w+)", path.read_text("utf-8"), re.M)}


def _results_of(public):
    """The annotations of what a function returns, or of a class's fields, properties and methods."""
    if not inspect.isclass(public):
        return {"": getattr(public, "__annotations__", {}).get("return")}
    results = {}
    for kind in public.__mro__:
        results |= vars(kind).get("__annotations__", {})
        for name, member in vars(kind).items():
            function = getattr(member, "fget", None) or getattr(member, "func", member)
            results.setdefault(name, getattr(function, "__annotations__", {}).get("return"))
    return {name: result for name, result in results.items() if not name.startswith("_")}


def test_the_types_that_public_functions_return_are_public():
    private = _classes_by_name() - {*blobkit.__all__, *probes.__all__}
    leaks = {
        f"{name}.{member}"
        for module in (blobkit, probes)
        for name in module.__all__
        for member, result in _results_of(getattr(module, name)).items()
        if private.intersection(re.findall(r"\w+", str(result)))
    }
    # How a Subject hands its settings to a campaign, which the manual does not show.
    assert leaks == {"Subject.code", "Subject.emulator_settings", "Subject.tolerance", "Subject.tools"}


def test_no_public_name_hides_an_operation():
    assert not set(blobkit.__all__) & set(OPERATIONS)
