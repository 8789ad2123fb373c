import json
import os
import subprocess
import sys
import time

import pytest
from hypothesis import given, settings

from blobkit import InputError, probes
from blobkit.probes.journal import open_journal
from tests.evidence import ROOT
from tests.probes.support import KERNELS, reference, run_json, subject


def outcomes(report):
    return sorted((case.id, case.status, case.digest) for case in report.cases)


def test_shards_run_the_examples_of_the_seed():
    def run(**more):
        return probes.run_campaign(subject("lost_nan"), examples=40, seed=7, **more)

    whole, shards = run(), [run(shard=(number, 3)) for number in (1, 2, 3)]
    merged = probes.merge_reports(shards)
    assert [len(shard.cases) for shard in shards] == [25, 15, 0]
    assert outcomes(merged) == outcomes(whole)
    assert (merged.planned, merged.seeds) == (40, (7,))
    assert merged.to_json()["errors"] == whole.to_json()["errors"]


def test_processes_run_the_same_examples_and_a_death_costs_one(tmp_path):
    (tmp_path / "ref.py").write_text(
        f"import contextlib, os, numpy\nPARENT = {os.getpid()}\n"
        "def f(x):\n"
        "    with contextlib.suppress(FileExistsError):\n"
        "        if os.getpid() != PARENT:\n"
        "            os.mkdir(__file__ + '.died')\n"
        "            os._exit(9)\n"
        "    return numpy.maximum(x, 0)\n"
    )
    report = probes.run_campaign(
        subject("lost_nan", against=f"{tmp_path}/ref.py:f"), examples=5, jobs=2, seed=7
    )
    alone = probes.run_campaign(subject("lost_nan"), examples=5, seed=7)
    assert report.counts == {"passed": 4, "crashed": 1}
    assert len(set(outcomes(report)) & set(outcomes(alone))) == 4


def test_a_killed_campaign_resumes_with_nothing_lost(tmp_path, capsys):
    log, journal = tmp_path / "calls", tmp_path / "run.jsonl"
    (tmp_path / "ref.py").write_text(
        "import os, time, numpy\n"
        "def f(x):\n"
        f"    with open({str(log)!r}, 'a') as calls: calls.write('.')\n"
        f"    if os.environ.get('STALL') and os.path.getsize({str(log)!r}) == 12: time.sleep(600)\n"
        "    return numpy.maximum(x, 0)\n"
    )
    arguments = ["probe", KERNELS / "lost_nan.c", "--against", f"{tmp_path}/ref.py:f", "--examples", 30]
    arguments += ["--max-elements", 600, "--backend", "emulator", "--no-database"]
    start = "import os, sys; os.environ['STALL'] = '1'; from blobkit.cli import main; main(sys.argv[1:])"
    with subprocess.Popen(
        [sys.executable, "-c", start, *map(str, arguments), "--journal", journal], cwd=ROOT
    ) as child:
        while child.poll() is None and not (log.exists() and log.stat().st_size == 12):
            time.sleep(0.05)
        child.kill()
    with journal.open("ab") as stream:
        stream.write(b'{"result":{"id":"half wri')
    log.unlink()
    code, resumed = run_json(capsys, *arguments, "--journal", journal)
    assert log.stat().st_size == 1 + 20  # one call identifies the reference, and ten examples were done
    _, afresh = run_json(capsys, *arguments, "--seed", resumed["seeds"][0])
    assert (code, resumed["counts"]) == (0, {"passed": 30})
    assert (resumed["cases"], resumed["errors"]) == (afresh["cases"], afresh["errors"])


@pytest.mark.parametrize(("uses_device", "deaths"), [(True, 1), (False, 2)])
def test_a_case_that_kills_the_run_is_not_tried_for_ever(uses_device, deaths):
    blank = probes.Result("deadly", "skipped")
    for _ in range(deaths):
        with open_journal("key", 0, uses_device) as journal:
            journal.write({"started": blank.id})
    with open_journal("key", 0, uses_device) as journal:
        assert journal.run(blank, pytest.fail).status == "crashed"


def test_a_case_is_under_way_only_once_its_blob_runs(tmp_path, monkeypatch):
    """What the journal holds while the host build is made is what a kill there would leave."""
    from blobkit.probes import trial

    kernel, journal, seen = tmp_path / "k.c", tmp_path / "journal", []
    kernel.write_text("#include <blobkit/kernel.h>\nBLOBKIT_KERNEL(a) { *(float *)bk_data(a, 1) = 77; }\n")
    build = trial.build_for_host
    monkeypatch.setattr(trial, "build_for_host", lambda *a: seen.append(journal.read_text()) or build(*a))
    subject = probes.Subject(kernel, max_elements=1, compiler="builtin")
    probes.run_campaign(subject, examples=1, seed=1, database=False, journal=journal)
    assert '"started"' not in seen[0]
    assert '"started"' in journal.read_text()


def test_a_file_that_is_no_journal_is_left_alone(tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a journal"):
        probes.run_campaign(subject("lost_nan"), journal=path, fresh=True)
    assert path.read_text() == "mine"


def test_a_failure_is_tried_first_until_it_passes(own_state):
    def first(bug):
        return probes.run_campaign(subject("lost_nan", bug=bug), examples=25, seed=0).cases[0]

    assert first(bug=True).status == "passed"
    assert first(bug=True).id.startswith("database/")
    assert first(bug=False).id.startswith("database/")
    assert first(bug=False).id.startswith("0/0/")
    assert not list((own_state / "journals").iterdir())


def test_a_time_budget_ends_the_run():
    assert probes.run_campaign(subject("lost_nan"), seconds=1e-9).counts == {"passed": 1}


def test_the_assertion_names_a_reproducer_that_fails(own_state):
    with pytest.raises(AssertionError, match=r"(?s)kernel's logic.*f16\[1\] = nan.*--replay"):
        probes.assert_kernel(
            KERNELS / "lost_nan.c", reference("lost_nan"), definitions=["BUG"], seed=0, backend="emulator"
        )
    (path,) = (own_state / "reproducers").iterdir()
    assert not probes.replay(path)
    assert probes.replay(path, definitions=[])


def test_the_strategies_serve_a_test_of_ones_own():
    broken = subject("lost_nan", bug=True, max_elements=4)

    @settings(max_examples=200)
    @given(probes.examples(broken))
    def check(example):
        probes.assert_example(broken, example)

    with pytest.raises(AssertionError, match=r"input 0: f16\[\d\] = .*nan"):
        check()


def test_intels_compiler_shows_its_own_chunking(offline):
    report = probes.run_campaign(subject("chunk_for_whole", compiler="offline"), examples=3, seed=0)
    assert report.counts == {"passed": 3}
    assert report.environments[0]["compiler"].startswith("offline 2026.")


def test_the_plugin_shards_over_xdist_and_merges(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytest.importorskip("xdist")
    (tmp_path / "test_mine.py").write_text(
        "import numpy as np\n"
        "def test_relu(probe_kernel):\n"
        f"    kernel = {str(KERNELS / 'lost_nan.c')!r}\n"
        "    probe_kernel(kernel, lambda x: np.maximum(x, 0), max_elements=64, database=False)\n"
    )
    options = ["-n1", "--probe-shards=2", "--probe-examples=30", "--probe-backend=emulator"]
    plugins = [
        "-p",
        "xdist.plugin",
        "-p",
        "blobkit.probes.pytest_plugin",
        "-p",
        "no:cacheprovider",
    ]
    command = [
        sys.executable,
        "-m",
        "pytest",
        *plugins,
        *options,
        f"--probe-reports={tmp_path}/out",
        tmp_path,
    ]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    assert "2 passed" in done.stdout, done.stdout + done.stderr
    (path,) = (tmp_path / "out").iterdir()
    assert json.loads(path.read_text())["counts"] == {"passed": 30}


def test_the_plugin_imports_nothing_heavy():
    script = "import sys, pytest; known = set(sys.modules); "
    script += "import blobkit.probes.pytest_plugin; print(*set(sys.modules) - known)"
    added = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT).split()
    assert set(added) == {"blobkit", "blobkit._base", "blobkit.probes", "blobkit.probes.pytest_plugin"}
