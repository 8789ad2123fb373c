"""The commands from C source to a checked result, as a user types them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from blobkit.formats.blob import BlobFile
from tests.data import BLOBS
from tests.evidence import ROOT
from tests.kernels import elementwise, kernel

ABS = BLOBS["abs_f16"]
X = np.linspace(-3, 3, 33 * 65).reshape(33, 65).astype(np.float16)
EMULATOR = ("--backend", "emulator")


def patched(cli, source, *more, carrier=ABS):
    Path("k.c").write_bytes(source)
    assert cli("patch", carrier, "--kernel", "k.c", "-o", "k.blob", *more).code == 0
    np.save("x.npy", X)
    return "k.blob"


def test_demo_as_a_process():
    done = subprocess.run(
        [sys.executable, "-m", "blobkit", "demo", *EMULATOR],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "Ran on: emulator" in done.stdout
    assert float(done.stdout.partition("against NumPy: ")[2].split()[0]) <= 1e-6
    assert "[2/3] Compiling" in done.stderr


def test_what_demo_keeps_works_with_the_other_commands(cli):
    report = cli("demo", "--keep", "kept", "--json", *EMULATOR).json
    assert (report["passed"], report["backend"]) == (True, "emulator")
    assert cli("check", "kept/gelu.blob", "--against", "kept/reference.py:gelu", *EMULATOR).code == 0
    host = cli("check", "kept/gelu.blob", "--against", "kept/gelu.c", "--json", *EMULATOR).json
    assert (host["passed"], host["reference"]) == (True, "the host build of kept/gelu.c")
    Path("kept/gelu.c").write_text("mine")
    assert cli("demo", "--keep", "kept", *EMULATOR).code == 2
    assert Path("kept/gelu.c").read_text() == "mine"


def test_inspect(cli):
    report = cli("inspect", BLOBS["abs_converted"], "--json").json
    assert (report["chip"], report["versions"]["compiler"]) == ("3720", "8.5")
    assert [(p["name"], p["shape"], p["dtype"]) for p in report["outputs"]] == [("y", [33, 65], "f32")]
    assert [group["output_dtypes"] for group in report["groups"]] == [["f16"], ["f16"], ["f32"]]
    assert sum(one["outputs"][0]["elements"] for one in report["groups"][1]["invocations"]) == 33 * 65
    assert report["tasks"]["act"]["by_tile"] == {"0": 4, "1": 4}
    assert "(f32) -> f16" in cli("inspect", BLOBS["abs_converted"]).out


def test_cc_disasm_asm_patch_run(cli):
    Path("include").mkdir()
    Path("include/scale.h").write_text("#define SCALE (2 * BASE)\n")
    Path("k.c").write_bytes(b'#include "scale.h"\n' + elementwise("a * SCALE"))
    narrow = BLOBS["abs_f16_narrow"]
    built = cli(
        "cc", "k.c", "--for", narrow, "-DBASE=2", "-I", "include", "-Os", "-o", "k.elf", "--json"
    ).json
    assert (built["descriptor_size"], built["toolchain"]) == (0x24, "open")
    assert cli("disasm", "k.elf", "-o", "k.s").code == 0
    assert cli("asm", "k.s", "-o", "again.elf", "--json").json["sha256"] == built["sha256"]
    change = cli("patch", narrow, "--kernel", "again.elf", "-o", "k.blob", "--json").json
    assert (change["invocations"], change["warnings"]) == ([0, 1, 2, 3], [])
    assert cli("verify", "k.blob").code == 0
    np.save("x.npy", X)
    report = cli("run", "k.blob", "--input", "x=x.npy", "-o", "y.npz", "--json", *EMULATOR).json
    assert report["backend"] == "emulator"
    assert report["shave_cycles"] > 0
    np.testing.assert_array_equal(np.load("y.npz")["y"], 4 * X)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.replace("加一", "").encode("cp1252"),
    ],
    ids=["BOM", "CRLF", "UTF-16", "UTF-16 with no mark", "Windows-1252"],
)
def test_source_compiles_the_same_however_it_was_saved(cli, save):
    text = "// ajoute un à chaque élément 加一\n" + elementwise("a + 1").decode()
    Path("plain.c").write_bytes(elementwise("a + 1"))
    Path("mon noyau é.c").write_bytes(save(text))
    plain, other = (cli("cc", name, "-o", "k.elf", "--json").json for name in ("plain.c", "mon noyau é.c"))
    assert plain["sha256"] == other["sha256"]


def test_a_compile_error_has_the_users_line(cli):
    Path("k.c").write_bytes(kernel("int x = ;"))
    done = cli("cc", "k.c", "-o", "k.elf")
    assert done.code == 2
    assert "k.c:3" in done.err
    assert not Path("k.elf").exists()


RECURSION = b"static int deep(volatile int n) { return n ? deep(n - 1) * n + n : 0; }\n"
FAULTS = {
    "overrun": (elementwise("a", count="n + 1"), ["past output 0", "k.c:3"]),
    "stack": (RECURSION + elementwise("deep(100000)"), ["stack overflow", "deep"]),
    "endless": (kernel("for (volatile int i = 0;; i++) {}"), ["did not return", "k.c:3"]),
    "skipped": (elementwise("a", count="n - 3"), ["3 of the 585 elements", "first element 582"]),
    "null": (elementwise("*(volatile int *)16"), ["unmapped", "k.c:3"]),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_gives_exit_1_and_its_place(cli, name):
    source, phrases = FAULTS[name]
    done = cli(
        "run", patched(cli, source), "--input", "x.npy", "-o", "y.npz", "--cycle-budget", 10**6, *EMULATOR
    )
    assert done.code == 1
    for phrase in ("k.blob", "invocation 0 (group 0, tile 0)", *phrases):
        assert phrase in done.err
    assert not Path("y.npz").exists()


def test_a_mismatch_names_its_index_and_invocation(cli):
    blob = patched(cli, elementwise("i == 1 ? 0.0f / 0.0f : a"), "--group", 1, carrier=BLOBS["abs_converted"])
    Path("ref.py").write_text("def same(x):\n    print('noise')\n    return x\n")
    done = cli("check", blob, "--against", "ref.py:same", "--atol", 0.01, "--json", *EMULATOR)
    (output,) = done.json["outputs"]
    assert (done.code, output["mismatch_count"]) == (1, 4)
    assert (output["mismatches"][0]["index"], output["mismatches"][0]["got"]) == ([0, 1], "nan")
    own = {task.index for task in BlobFile(Path(blob).read_bytes()).groups[1].invocations}
    assert {mismatch["invocation"] for mismatch in output["mismatches"]} == own
    assert "from invocation" in cli("check", blob, "--against", "ref.py:same", *EMULATOR).out


def test_check_against_another_blob(cli):
    assert cli("check", ABS, "--against", BLOBS["abs_f16_narrow"], "--atol", 0, *EMULATOR).code == 0
    assert cli("check", ABS, "--against", BLOBS["exp_f16"], *EMULATOR).code == 1


BAD_INPUT = {
    "inspect absent.blob": "absent.blob: no such file",
    "inspect text.txt": "text.txt: this is not a compiled NPU blob",
    "inspect empty": "empty: this is not a compiled NPU blob",
    "inspect short.blob": "short.blob: .*outside",
    "run a.blob -o y.npz": "missing input x",
    "run a.blob --input z=x.npy -o y.npz": "no input named 'z'",
    "run a.blob --input x=shape.npy -o y.npz": r"shape.npy: input x has shape \[65, 33\], .* \[33, 65\]",
    "run a.blob --input x=dtype.npy -o y.npz": "dtype.npy: input x has dtype float64, .* float16",
    "run a.blob --input x=text.txt -o y.npz": "text.txt: this is not a whole NumPy file",
    "run a.blob --input x=short.npy -o y.npz": "short.npy: this is not a whole NumPy file",
    "run a.blob --input x.npy -o x.npy": "overwrite an input",
    "patch a.blob --kernel a.blob#0 -o a.blob": "overwrite an input",
    "run a.blob --input x.npy -o nowhere/y.npz --backend emulator": "cannot write it",
    "run a.blob --input x.npy -o y.npz --backend gpu": "unknown backend",
    "patch a.blob --kernel a.blob -o ./a.blob": "overwrite an input",
    "patch a.blob --kernel x.npy -o b.blob": "x.npy: this is binary data",
    "check a.blob --against ref.py:absent": "ref.py: it has no function absent",
    "check a.blob --against ref.py:broken": "ref.py:2: the reference raised ZeroDivisionError",
    "check a.blob --against ref.py:flat": r"ref.py:flat: the reference gives float16\[2145\]",
    "check a.blob --against text.txt": "text.txt: this cannot be a reference",
}


@pytest.mark.parametrize("command", BAD_INPUT)
def test_bad_input_gives_exit_2_and_says_why(cli, command):
    shutil.copy(ABS, "a.blob")
    Path("short.blob").write_bytes(ABS.read_bytes()[:9000])
    Path("text.txt").write_text("hello")
    Path("empty").touch()
    Path("ref.py").write_text("def broken(x):\n    return 1 / 0\ndef flat(x):\n    return x.ravel()\n")
    for name, array in {"x": X, "shape": X.T, "dtype": X.astype(float)}.items():
        np.save(name, array)
    Path("short.npy").write_bytes(Path("x.npy").read_bytes()[:-2])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = cli(*command.split())
    assert done.code == 2
    assert re.search(BAD_INPUT[command] + ".*\n.", done.err)  # advice follows
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_errors_are_json_too_when_that_is_asked_for(cli):
    report = cli("inspect", "absent.blob", "--json").json
    assert (report["schema"], report["file"], report["exit_code"]) == ("blobkit.error.v1", "absent.blob", 2)


def test_inputs_from_an_archive_in_any_byte_order(cli):
    a, b = X[:32, :64], X[:1, :64]
    np.savez_compressed("in.npz", b=b.astype(">f2"), a=np.asfortranarray(a))
    assert cli("run", BLOBS["maximum_row"], "--input", "in.npz", "-o", "y.npy", *EMULATOR).code == 0
    np.testing.assert_array_equal(np.load("y.npy"), np.maximum(a, b))
