"""blobkit on a Windows Python, under Wine. `.ci/windows FOLDER` prepares one; BLOBKIT_TEST_WINDOWS names it.

BLOBKIT_TEST_WINDOWS_ONLY replaces the selection with other arguments for pytest, such as "tests/cli -x".
"""

import json
import os
import shlex
import shutil
import subprocess
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest

from blobkit._base import wine
from blobkit.intel import install
from tests.evidence import ROOT, missing
from tests.windows import linux_zig, spool

SELECTION = [
    "tests/windows",
    "tests/device/test_driver.py::test_the_steady_state_makes_three_calls_and_copies_nothing",
    "tests/capi/test_calls.py::test_compile_patch_and_run",
    "tests/capi/test_process.py::test_a_crash_costs_only_the_programs_and_release_order_is_free",
    "tests/capi/test_process.py::test_a_python_that_is_missing_is_named",
    "tests/patches/movitools/test_dlls.py::test_each_stage_is_called_once_and_frees_its_results_in_any_folder",
    "tests/patches/movitools/test_dlls.py::test_a_hang_is_stopped_and_leaves_no_process",
]
# Microsoft's own C runtime, which comes with this Python: Wine's lacks functions that NumPy calls.
NATIVE_RUNTIME = "ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b"
SECONDS = 900


def _capture(command, env):
    """Under Wine, Python takes only pipes as its streams. Wine's server may keep stderr open."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    child, errors = (
        subprocess.Popen(command, env=env, cwd=ROOT, encoding="utf-8", errors="replace", **pipes),
        [],
    )
    child.stdin.close()
    reader = threading.Thread(target=lambda: errors.extend(child.stderr), daemon=True)
    watchdog = threading.Timer(SECONDS, wine.stop_program, [child])
    reader.start()
    watchdog.start()
    try:
        with child.stdout:
            output = child.stdout.read()
        child.wait()
    finally:
        watchdog.cancel()
        wine.stop_program(child)
    reader.join(0.5)
    return subprocess.CompletedProcess(command, child.returncode, output, "".join(errors))


@pytest.fixture(scope="module")
def windows_python(tmp_path_factory):
    """A function that runs it, with a cache of its own."""
    folder = Path(os.environ.get("BLOBKIT_TEST_WINDOWS", "missing")).absolute()
    if not (folder / "ready").is_file() or not wine.find_wine():
        missing("Wine and a Windows Python (run `.ci/windows FOLDER`, and set BLOBKIT_TEST_WINDOWS)")
    shim = wine.build_program(Path(__file__).with_name("bcryptprimitives.c"), "-shared")
    if not (folder / "python" / "bcryptprimitives.dll").exists():
        shutil.copy(shim, folder / "python" / "bcryptprimitives.dll")
    cache = tmp_path_factory.mktemp("windows") / "caché 缓存"
    (cache / "intel-compiler").mkdir(parents=True)
    if intel := install.find_installation(install.DEFAULT_VERSION):
        (cache / "intel-compiler" / intel.version).symlink_to(intel.folder)
    loader = wine.require_wine()
    env = wine._wine_environment(wine.prepare_prefix(loader), wine._NOT_LOADED_ONCE_READY)
    env["WINEDLLOVERRIDES"] += f";{NATIVE_RUNTIME}"
    places = {"PYTHONPATH": ROOT, "BLOBKIT_CACHE_DIR": cache, "PYTHONPYCACHEPREFIX": folder / "bytecode"}
    env["PYTHONIOENCODING"] = "utf-8"
    env |= {name: wine.windows_path(path) for name, path in places.items()}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYT", "BLOBKIT"))}

    def run(*arguments, **more):
        return _capture([loader, folder / "python" / "python.exe", *arguments], inherited | env | more)

    return run


def test_demo(windows_python):
    done = windows_python("-m", "blobkit", "demo", "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["backend"], report["kernel"]["toolchain"]) == ("emulator", "open")
    assert 0 < report["max_abs_error"] < 1e-6


def test_the_suite(windows_python, tmp_path):
    chosen = shlex.split(os.environ.get("BLOBKIT_TEST_WINDOWS_ONLY", ""))
    options = ["-p", "tests.windows.linux_zig", "-p", "no:cacheprovider", "-p", "no:hypothesispytest"]
    options += ["-q", "--tb=short", "--durations=8", "--assert=plain"]
    options += [f"--{flag}={wine.windows_path(tmp_path / flag)}" for flag in ("basetemp", "junitxml")]
    with spool.serving(tmp_path, linux_zig.answer):
        where = {linux_zig.VARIABLE: wine.windows_path(tmp_path)}
        done = windows_python("-m", "pytest", *options, *(chosen or SELECTION), **where)
    print(done.stdout, done.stderr)
    assert done.returncode == 0, "see the captured output"
    if not chosen:
        skipped = [one.get("message") for one in ElementTree.parse(tmp_path / "junitxml").iter("skipped")]
        if skipped:
            missing(f"all that the Windows tests need: {'; '.join(skipped)}")
