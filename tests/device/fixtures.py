"""NPUs for tests. Import the fixtures that you need into a conftest.py."""

import ctypes
import gc
import json
import os

import pytest

from blobkit._base.errors import BlobkitError
from blobkit.cli import main
from blobkit.device import discovery, history, runner
from blobkit.running import backends
from tests.device.stand_in import StandIn

_VARIABLES = ("BLOBKIT_DEVICE", "BLOBKIT_NPU_TIMEOUT", "BLOBKIT_SKIP_PREFLIGHT", "BLOBKIT_NPU_ISOLATE")


@pytest.fixture
def stand_in(tmp_path_factory, monkeypatch):
    """A StandIn, which blobkit now takes for this machine's NPU. Breaking one of its rules fails the test.

    It has no history, since that is kept for each loader's path.
    """
    folder = tmp_path_factory.mktemp("npu")
    npu = StandIn(folder)
    for name in _VARIABLES:
        monkeypatch.delenv(name, raising=False)
    for name, value in npu.environment.items():
        monkeypatch.setenv(name, value)
    # The rest of the cache is worth keeping between tests.
    monkeypatch.setattr(history, "cache_root", lambda: folder)
    monkeypatch.setattr(history, "cache_folder", lambda kind: _made(folder / kind))
    backends._say_once.cache_clear()
    yield npu
    npu.heal()
    runner._release_finished()
    gc.collect(1)
    npu.close()
    assert not npu.violations


@pytest.fixture
def few_forms(stand_in, monkeypatch):
    """The self-test tries only the forms whose labels start with one in this list, and one assumption.

    All of them take up to 50 child processes. Those listed at first make up an NPU3720's harness.
    """
    from blobkit.doctor.forms import cases, survey

    labels = ["BRU.BRA", "BRU.JMP", "PEU.PCCX", "CMU.CMZ.I32:i", "VAU.XOR", "VAU.NOT", "LSU0.LDIL"]
    labels += ["IAU.ADD:i,i,#", "IAU.SUB:i,i,#", "IAU.INCS", "IAU.NOT"]
    labels += [f"LSU0.{verb}.{size}" for verb in ("LDO", "STO") for size in ("32", "64")]

    def chosen(frame):
        for entry in cases.entries(frame):
            if entry.form.label.startswith(tuple(labels)) if entry.form else "store-then" in entry.id:
                yield entry

    monkeypatch.setattr(survey, "entries", chosen)
    stand_in.config.has_compiler = False
    return labels


def _made(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def live_objects(npu):
    """How many of the driver's objects this process still holds."""
    return ctypes.CDLL(os.fspath(npu.library)).stand_in_live_objects()


@pytest.fixture
def real_npu(request):
    """This machine's NPU3720, as a DeviceInfo. Tests that take it are marked `npu`."""
    if not discovery.may_have_npu():
        pytest.skip("needs an Intel NPU")
    if "npu" not in request.config.getoption("markexpr"):
        pytest.skip("needs `-m npu`, since it runs untried code on the NPU")
    try:
        device = discovery.find_device()
    except BlobkitError as error:
        pytest.skip(f"needs a working NPU driver: {error.cause}")
    if device.chip != "3720":
        pytest.skip(f"needs an NPU3720 for its blobs, not {device}; `blobkit doctor --self-test` suits any")
    return device


@pytest.fixture(params=["stand_in", pytest.param("real_npu", marks=pytest.mark.npu)])
def any_npu(request):
    """Runs a test on the stand-in and, under `pytest -m npu`, on the real device."""
    request.getfixturevalue(request.param)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its exit code, stdout (parsed, with --json) and stderr."""

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return code, json.loads(out) if "--json" in arguments else out, err

    return run
