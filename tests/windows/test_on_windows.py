"""What differs on Windows. On Linux, test_under_wine.py runs this file with a Windows Python."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import blobkit
from blobkit import samples
from blobkit._base.cache import cache_root, cached
from blobkit._base.files import atomic_output, map_file, write_atomic
from blobkit._base.process import run_tool
from blobkit.cli import main
from blobkit.intel import install

SCALE = '#include <blobkit/kernel.h>\n#include "sous dossier\\é.h"\n' + (
    "BLOBKIT_KERNEL(args) {\n"
    "    const float *x = bk_data(args, 0);\n"
    "    float *y = bk_data(args, 1);\n"
    "    for (unsigned i = 0; i < bk_count(args, 1); i++) y[i] = x[i] * FACTOR;\n"
    "}\n"
)


@pytest.fixture
def folder(tmp_path):
    """Outside every legacy code page."""
    (tmp_path / "José 核 ω").mkdir()
    return tmp_path / "José 核 ω"


@pytest.fixture
def kernel(folder):
    """As Notepad and PowerShell save files."""
    (folder / "sous dossier").mkdir()
    (folder / "sous dossier" / "é.h").write_text("#define FACTOR 3\n", "utf-8-sig", newline="\r\n")
    (folder / "scale.c").write_text(SCALE, "utf-16", newline="\r\n")
    return folder / "scale.c"


def test_the_whole_loop_in_an_awkward_folder(folder, kernel, capsys):
    x = np.linspace(-4, 4, 2048, dtype=np.float32).reshape(blobkit.open(samples.ABS_F32).inputs[0].shape)
    np.save(folder / "x.npy", x)
    blob, elf, listing, y = (str(folder / name) for name in ("k.blob", "k.elf", "k.s", "y.npy"))
    assert main(["cc", str(kernel), "-S", "-o", listing]) == 0
    assert main(["cc", str(kernel), "-o", str(folder / "sous dossier" / "é.h")]) == 2
    assert main(["asm", listing, "-o", elf]) == 0
    assert main(["patch", str(samples.ABS_F32), "--kernel", elf, "-o", blob]) == 0
    assert main(["verify", blob]) == 0
    assert main(["run", blob, "--input", str(folder / "x.npy"), "-o", y, "--backend", "emulator"]) == 0
    np.testing.assert_array_equal(np.load(y), x * 3)
    (folder / "ref.py").write_text("def triple(x):\n    return 3 * x\n", "utf-8-sig")
    assert main(["check", blob, "--against", f"{folder / 'ref.py'}:triple", "--backend", "emulator"]) == 0


def test_the_host_build_agrees_with_the_emulator(kernel):
    assert blobkit.open(samples.ABS_F32).patch(kernel).check(kernel, backend="emulator").passed


def test_a_diagnostic_keeps_its_path(folder):
    (folder / "new.c").write_text("\nint x = y;\n")
    with pytest.raises(blobkit.CompileError) as raised:
        blobkit.open(samples.ABS_F32).patch(folder / "new.c")
    assert f"{folder / 'new.c'}:2:9: error" in str(raised.value)
    assert "\r" not in str(raised.value)


def test_output_to_a_pipe_in_a_legacy_code_page(folder):
    command = [sys.executable, "-m", "blobkit", "verify", str(folder / "absent.blob"), "--json"]
    done = subprocess.run(command, capture_output=True, env={**os.environ, "PYTHONIOENCODING": "cp437"})
    assert done.returncode == 2
    assert json.loads(done.stdout)["file"] == str(folder / "absent.blob")
    assert b"no such file" in done.stderr


def test_an_input_under_another_spelling_is_not_overwritten(folder, capsys):
    (folder / "k.c").write_text("void controlled_act(unsigned p) {}")
    assert main(["cc", str(folder / "k.c"), "-o", str(folder / "K.C")]) == 2
    assert "would overwrite an input" in capsys.readouterr().err


def test_a_write_is_whole_or_absent(folder):
    target = folder / "out.bin"
    write_atomic(target, b"old\n")
    held = map_file(target)
    write_atomic(target, b"new\n\x1a")
    with pytest.raises(KeyboardInterrupt), atomic_output(target) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    with target.open("rb"), pytest.raises(blobkit.InputError, match="cannot write it"):
        write_atomic(target, b"another program has it open")
    assert (bytes(held), target.read_bytes(), list(folder.iterdir())) == (b"old\n", b"new\n\x1a", [target])


@pytest.mark.parametrize("name", ["a?b.bin", "a|b.bin", "absent\\b.bin"])
def test_names_that_windows_refuses(folder, name):
    with pytest.raises(blobkit.InputError):
        write_atomic(folder / name, b"")
    with pytest.raises(blobkit.InputError):
        blobkit.open(folder / name)
    assert not list(folder.iterdir())


def test_the_cache_is_local_to_the_user_and_survives_a_race(folder, monkeypatch):
    monkeypatch.delenv("BLOBKIT_CACHE_DIR", raising=False)
    assert cache_root().is_relative_to(os.environ["LOCALAPPDATA"])
    monkeypatch.setenv("BLOBKIT_CACHE_DIR", str(folder))
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda i: cached("race", [str(i // 8)], lambda: bytes([i // 8]) * 9999), range(64))
    assert list(results) == [bytes([i // 8]) * 9999 for i in range(64)]
    assert len(list((folder / "race").iterdir())) == 8


def test_a_deadline_ends_the_whole_tree(folder):
    sleeper = "import time; time.sleep(600)"
    parent = (
        "import pathlib, subprocess, sys\n"
        f"child = subprocess.Popen([sys.executable, '-S', '-c', {sleeper!r}])\n"
        "pathlib.Path('pid').write_text(str(child.pid))\n"
        "child.wait()"
    )
    for seconds in (1, 4, 16):  # until a busy machine has started both in time
        with pytest.raises(blobkit.ToolError, match="did not finish"):
            run_tool([sys.executable, "-S", "-c", parent], timeout=seconds, cwd=folder)
        if (folder / "pid").exists():
            break
    pid = int((folder / "pid").read_text())
    _, alive = psutil.wait_procs([one for one in psutil.process_iter() if one.pid == pid], timeout=10)
    assert not alive


def test_intels_compiler_runs_without_wine():
    from blobkit import graph
    from blobkit.intel import offline

    if not offline.is_available(install.DEFAULT_VERSION):
        pytest.skip("needs Intel's compiler (run `blobkit setup`)")
    name = f"x{os.urandom(4).hex()}"  # so that the cache cannot answer
    x = graph.input(name, shape=(1, 32), dtype="f16")
    ir = graph.serialize_ir(graph.Graph([x], [graph.op("Abs", x)]))
    blob = blobkit.open(offline.compile_ir(ir.xml, ir.weights))
    offline.stop_workers()
    values = np.arange(-16, 16, dtype=np.float16).reshape(1, 32)
    (y,) = blob.run({name: values}, backend="emulator").values()
    np.testing.assert_array_equal(y, abs(values))
