"""The life of a session's Python process."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psutil
import pytest

from blobkit import samples
from blobkit._base.process import kill_tree
from tests.capi.binding import Failure, Session
from tests.evidence import ROOT

CARRIER = samples.ABS_F32.read_bytes()
X = np.linspace(-8, 8, 2048, dtype=np.float32)


def load_in_new_process(session):
    before = psutil.Process().children()
    program = session.load(CARRIER)
    (process,) = set(psutil.Process().children()).difference(before)
    return program, process


def test_a_crash_costs_only_the_programs_and_release_order_is_free(library):
    session = Session(library)
    stale, process = load_in_new_process(session)
    kill_tree(process.pid)
    with pytest.raises(Failure, match=r"^BLOBKIT_TOOL_FAILED: .*ended unexpectedly"):
        session.run(stale, [X], [X.copy()])
    program, process = load_in_new_process(session)
    with pytest.raises(Failure, match=r"^BLOBKIT_TOOL_FAILED: .*\nLoad it again"):
        session.run(stale, [X], [X.copy()])
    library.program_release(stale)
    session.close()
    np.testing.assert_array_equal(session.run(program, [X], [X.copy()])[0], abs(X))
    library.program_release(program)
    assert process not in psutil.Process().children()


def test_sessions_work_side_by_side_whatever_the_working_folder_holds(library, tmp_path, monkeypatch):
    (tmp_path / "construct.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)

    def work(python):
        with closing(Session(library, python)) as session:
            return session.call("inspect", CARRIER)

    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep if os.environ.get("PYTHONPATH") else None)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(work, [None, sys.executable])
    assert first == second


def test_a_python_that_is_missing_is_named(library, monkeypatch):
    monkeypatch.setenv("BLOBKIT_PYTHON", "no pythön")
    for python, name in ((None, "no pythön"), ("none either", "none either")):
        with closing(Session(library, python)) as session, pytest.raises(Failure) as raised:
            session.call("inspect", CARRIER)
        assert str(raised.value).startswith(f"BLOBKIT_MISSING_TOOL: {name}: this Python does not start")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell")
@pytest.mark.parametrize("script", ["exit 1", "echo some other program"])
def test_a_program_that_is_not_the_server(library, tmp_path, script):
    impostor = tmp_path / "python"
    impostor.write_text(f"#!/bin/sh\n{script}\n")
    impostor.chmod(0o755)
    with (
        closing(Session(library, impostor)) as session,
        pytest.raises(Failure, match=r"^BLOBKIT_MISSING_TOOL"),
    ):
        session.call("inspect", CARRIER)
