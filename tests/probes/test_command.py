import json
import shutil

import pytest

from blobkit.cli import main
from tests.probes.support import KERNELS, SAMPLE_REPORT, reference, run_json

QUICK = ["--backend", "emulator", "--max-elements", "600", "--seed", "0"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "Zoë's kernels").mkdir()
    monkeypatch.chdir(folder)
    source = "#define BUG\n" + (KERNELS / "lost_nan.c").read_text()
    (folder / "k.c").write_bytes(source.replace("\n", "\r\n").encode("utf-8-sig"))
    return folder


def test_find_replay_fix_replay(folder, capsys):
    reports = ["--report", "r.json", "--report", "r.md", "--report", "r.html"]
    assert main(["probe", str(folder / "k.c"), "--against", reference("lost_nan"), *QUICK, *reports]) == 1
    assert "--replay k.failure.json" in capsys.readouterr().out
    for name in ("r.json", "r.md", "r.html"):
        text = (folder / name).read_text(encoding="utf-8")
        assert "= nan" in text
        assert "kernels" not in text  # the folder of the kernel, and of its reference
    assert run_json(capsys, "probe", "--replay", "k.failure.json")[1]["counts"] == {"failed": 1}
    shutil.copy(KERNELS / "lost_nan.c", folder / "k.c")
    assert run_json(capsys, "probe", "--replay", "k.failure.json")[0] == 0
    (folder / "k.c").unlink()  # the stored source has the bug
    assert run_json(capsys, "probe", "--replay", "k.failure.json")[0] == 1

    stored = json.loads((folder / "k.failure.json").read_text())
    for damage in ({"example": {}}, {"settings": {**stored["settings"], "atol": "x"}}, {"expected": [3]}):
        (folder / "bad.json").write_text(json.dumps(stored | damage))
        assert run_json(capsys, "probe", "--replay", "bad.json")[0] == 2


def test_a_stored_reproducer_of_version_1_replays(capsys):
    stored = SAMPLE_REPORT.with_name("reproducer_v1.json")
    assert run_json(capsys, "probe", "--replay", stored)[1]["counts"] == {"failed": 1}
    assert run_json(capsys, "probe", KERNELS / "lost_nan.c", "--replay", stored)[0] == 0


def test_a_file_of_the_reproducers_name_is_kept(folder, capsys):
    (folder / "k.failure.json").write_text("mine")
    code, report = run_json(capsys, "probe", "k.c", "--against", reference("lost_nan"), *QUICK)
    assert (code, (folder / "k.failure.json").read_text()) == (1, "mine")
    assert run_json(capsys, "probe", "--replay", report["reproducer"])[0] == 1


def test_scalars_and_several_outputs(folder, capsys):
    (folder / "two.c").write_text(
        "#include <blobkit/kernel.h>\nBLOBKIT_KERNEL(a) {\n"
        "    const short *x = bk_data(a, 0); int *y = bk_data(a, 1); float *z = bk_data(a, 2);\n"
        "    for (unsigned i = 0; i < bk_count(a, 1); i++) y[i] = x[i] + bk_scalar(a, k), z[i] = x[i];\n}\n"
    )
    (folder / "ref.py").write_text("def reference(x):\n    return x.astype(int) + 3, x\n")
    arguments = ["probe", "two.c", "--against", "ref.py", "--inputs", 1, "--examples", 10, *QUICK]
    code, report = run_json(capsys, *arguments, "--scalar", "k=3")
    assert (code, report["subject"]["dtype"]) == (0, ["i16:i32,f32"])


def test_merge_and_compare(folder, capsys):
    assert run_json(capsys, "probe", "--merge", SAMPLE_REPORT, SAMPLE_REPORT)[1]["planned"] == 25
    assert main(["probe", "--compare", str(SAMPLE_REPORT), str(SAMPLE_REPORT), "--report", "c.md"]) == 0
    assert "25 unchanged" in (folder / "c.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "0 files were given"),
        ("missing.c", "no such file"),
        ("k.c --dtype f17", "unknown dtype"),
        ("k.c --domain 1:2 --domain 3:4", "2 domains for 1 inputs"),
        ("k.c --examples 0", "cannot run 0 examples"),
        ("k.c --shard 3/2 --seed 1", "no shard 3 of 2"),
        ("k.c --shard 1/2", "need a seed"),
        ("k.c --atol -1", "tolerance"),
        ("k.c --time nan", "time budget"),
        ("k.c --backend gpu", "unknown backend"),
        ("k.c --chip 9", "unknown chip"),
        ("k.c --scalar k", "as a scalar"),
        ("k.c --dtype f32 --exhaustive", "16 bits"),
        ("k.c --report k.c", "overwrite an input"),
        ("k.c --report nowhere/r.json", "cannot write"),
        ("k.c --against k.c", "cannot be a reference"),
        ("k.c --only stock", "--only does not go with"),
        ("--suite --examples 3", "--examples does not go with --suite"),
        ("--suite --only nothing", "no check matches"),
        ("--replay k.c", "not a reproducer"),
        ("--compare k.c", "1 files were given"),
    ],
)
def test_bad_input_is_explained(folder, capsys, arguments, message):
    assert main(["probe", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in folder.iterdir()] == ["k.c"]


def test_c_that_does_not_compile_is_an_error_and_no_finding(folder, capsys):
    (folder / "k.c").write_text("void controlled_act(unsigned a) { nonsense }")
    assert main(["probe", "k.c", "--dtype", "f16", *QUICK]) == 2
    assert "nonsense" in capsys.readouterr().err
