"""Inputs survive every output, an open blob does not follow its file, and the host's failures are errors."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import blobkit as npu
from blobkit import samples
from blobkit._base import files
from blobkit._base.errors import InputError

KERNEL = """#include <blobkit/kernel.h>
#include "my #1 $.h"
BLOBKIT_KERNEL(args) {
    const float *x = bk_data(args, 0);
    float *y = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) y[i] = x[i] * GAIN;
}
"""
HEADERS = ("my #1 $.h", "inner.h", "gain.txt")
pytestmark = pytest.mark.filterwarnings("ignore::blobkit.BlobkitWarning")
ROOT = Path(__file__).parents[2]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's modes, signals and devices")


@pytest.fixture
def project(cli):
    Path("k.c").write_text(KERNEL)
    Path(HEADERS[0]).write_text('#define INNER "inner.h"\n#include INNER\n')
    Path("inner.h").write_text('static const char g[] = {\n#embed "gain.txt"\n};\n#define GAIN g[0]\n')
    Path("gain.txt").write_text("2")
    Path("a.blob").write_bytes(samples.ABS_F32.read_bytes())
    Path("ref.py").write_text("import numpy\nimport its_helper\nG = numpy.load('g.npy')\n")
    Path("its_helper.py").write_text("def twice(x): return 2 * x\n")
    with Path("ref.py").open("a") as stream:
        stream.write("def reference(x): return x * G\n")
    np.save("g.npy", np.float32(ord("2")))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    yield
    sys.modules.pop("its_helper", None)
    assert {path: path.read_bytes() for path in before} == before
    assert not list(Path().glob(".blobkit-*"))


@pytest.mark.parametrize("header", HEADERS)
def test_what_a_kernel_includes_is_spared(cli, project, header):
    for command in (["cc", "k.c"], ["patch", "a.blob", "--kernel", "k.c"]):
        done = cli(*command, "-o", header)
        assert (done.code, "would overwrite an input" in done.err) == (2, True)
    x = npu.input("x", shape=(1, 64), dtype="f32")
    graph = npu.Graph([x], [npu.custom(x, kernel=npu.KernelSpec("k.c"))])
    program = npu.compile(graph, compiler="builtin")
    planned = npu.prepare(graph, compiler="builtin").plan().build()
    patched = npu.open("a.blob").patch("k.c")
    kernel = npu.compile_kernel("k.c")
    from_elf = npu.compile(npu.Graph([x], [npu.custom(x, kernel=kernel)]), compiler="builtin")
    saves = (program.save, program.export, program.blob.save, planned.save, patched.save, kernel.save)
    for save in (*saves, from_elf.save, npu.wrap(patched, "bare").save):
        for path in (header, "k.c"):
            with pytest.raises(InputError, match="would overwrite an input"):
                save(path)


def save_model(path, node_name="sum"):
    """With the ports of the FP32 sample, and its weights in `weights.bin`."""
    from onnx import TensorProto, helper, numpy_helper, save

    blob = npu.open(samples.ABS_F32)
    x, y = (
        helper.make_tensor_value_info(p.name, TensorProto.FLOAT, p.shape)
        for p in (*blob.inputs, *blob.outputs)
    )
    weights = numpy_helper.from_array(np.ones(blob.inputs[0].shape, "f4"), "w")
    node = helper.make_node("Add", [x.name, "w"], [y.name], node_name)
    model = helper.make_model(helper.make_graph([node], "g", [x], [y], [weights]))
    save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)


@pytest.mark.parametrize("model", ["m.onnx", "weights.xml"])
def test_wrap_spares_the_weights_that_it_does_not_read(cli, project, model):
    save_model("m.onnx")
    Path("weights.xml").write_text("<net><layers/></net>")
    before = Path("weights.bin").read_bytes()
    command = ("wrap", "a.blob", "--as", "openvino", "--model", model, "-o")
    assert cli(*command, "new.bin").code == 0
    done = cli(*command, "weights.bin")
    assert (done.code, "would overwrite an input" in done.err) == (2, True)
    assert Path("weights.bin").read_bytes() == before


def test_a_control_character_in_a_models_name_is_named(cli):
    save_model("m.onnx", "red\x1b[31m")
    done = cli("compile", "m.onnx", "--list")
    assert (done.code, "control character" in done.err, "\x1b" in done.err) == (2, True, False)


@pytest.mark.parametrize("read", ["its_helper.py", "g.npy", "inner.h"])
def test_what_a_reference_reads_is_spared(cli, project, read):
    done = cli(
        "probe", "k.c", "--against", "ref.py", "--examples", 1, "--compiler", "builtin", "--report", read
    )
    assert (done.code, "would overwrite an input" in done.err) == (2, True)


def test_a_models_weights_are_spared(cli):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("openvino")
    x, y = (onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [1, 2048]) for n in "xy")
    weights = onnx.numpy_helper.from_array(np.ones((1, 2048), "f4"), "w")
    node = onnx.helper.make_node("Add", ["x", "w"], ["y"], "sum")
    model = onnx.helper.make_model(onnx.helper.make_graph([node], "g", [x], [y], [weights]))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="weights")
    Path("k.c").write_text("#include <blobkit/kernel.h>\nBLOBKIT_KERNEL(args) {}\n")
    graph = npu.replace_nodes(npu.read_model("m.onnx"), "sum", "k.c")
    with pytest.raises(InputError, match="would overwrite an input"):
        npu.compile(graph, compiler="builtin").save("weights")
    done = cli("compile", "m.onnx", "--custom", "sum=k.c", "--compiler", "builtin", "-o", "weights")
    assert (done.code, "would overwrite an input" in done.err) == (2, True)
    assert Path("weights").read_bytes() == np.ones(2048, "f4").tobytes()


def test_an_unrelated_call_may_save_over_what_another_read(cli):
    Path("a.blob").write_bytes(samples.ABS_F32.read_bytes())
    first = npu.open("a.blob")
    first.patch(samples.GELU).save("b.blob")
    npu.open(samples.ABS_F16).save("a.blob")
    first.save("b.blob")
    assert Path("b.blob").read_bytes() == samples.ABS_F32.read_bytes()
    npu.compile_kernel(samples.GELU).save("k.elf")
    npu.CompiledKernel("k.elf").save("k.elf")
    npu.load("a.blob").export("p.zip")
    npu.load("p.zip").export("p.zip")
    assert npu.load("p.zip").to_bytes() == samples.ABS_F16.read_bytes()


@posix
def test_a_replaced_file_keeps_its_mode_and_a_read_only_one_stays(tmp_path):
    (path := tmp_path / "out").write_bytes(b"old")
    path.chmod(0o750)
    files.write_atomic(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o750)
    path.chmod(0o440)
    with pytest.raises(InputError, match="read-only"):
        files.write_atomic(path, b"newer")
    assert path.read_bytes() == b"new"


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_termination_leaves_no_temporary_file(tmp_path, name):
    program = (
        "import signal, sys; from blobkit._base.files import atomic_output\n"
        f"signal.signal(signal.{name}, signal.SIG_DFL)\n"
        f"with atomic_output(sys.argv[1]): signal.raise_signal(signal.{name})"
    )
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "out"], cwd=ROOT, check=False)
    assert (done.returncode, list(tmp_path.iterdir())) == (-getattr(signal, name), [])


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_MAP_FROM_BYTES", 1)
    (path := tmp_path / "a.blob").write_bytes(samples.ABS_F32.read_bytes())
    os.utime(path, (1, 1))
    return path


@posix
@pytest.mark.parametrize("kept", [0, 1])
def test_a_blob_whose_file_was_rewritten_says_so(mapped, kept):
    blob, program = npu.open(mapped), npu.load(mapped)
    patched = blob.patch(samples.GELU)
    x = np.ones(blob.inputs[0].shape, "f4")
    program.run({blob.inputs[0].name: x})
    name = blob.inputs[0].name
    mapped.write_bytes(bytes(mapped.stat().st_size * kept))
    uses = (blob.to_bytes, blob.inspect, blob.verify, patched.to_bytes, program.to_bytes, lambda: blob.chip)
    for use in (*uses, lambda: blob.run(x), lambda: program.run({name: x})):
        with pytest.raises(InputError, match="written to after it was opened"):
            use()


@posix
def test_a_graph_whose_weights_were_rewritten_says_so_and_its_program_goes_on(mapped):
    x = npu.input("x", shape=(1, 2048), dtype="f32")
    ir = npu.serialize_ir(npu.Graph([x], [npu.Add(x, npu.constant(np.ones((1, 2048), "f4")), _name="sum")]))
    (xml := mapped.with_name("m.xml")).write_bytes(ir.xml)
    (weights := mapped.with_name("m.bin")).write_bytes(ir.weights)
    kernel = b"#include <blobkit/kernel.h>\nBLOBKIT_KERNEL(args) {}"
    graph = npu.replace_nodes(npu.read_model(xml), "sum", kernel, constants=True)
    program = npu.compile(graph, compiler="builtin")
    with pytest.raises(InputError, match="would overwrite an input"):
        program.save(weights)
    weights.write_bytes(b"")
    for use in (npu.list_nodes, npu.compile):
        with pytest.raises(InputError, match=r"m\.bin: the file was written to"):
            use(graph)
    program.save(mapped)
    assert npu.open(mapped).verify() == []


@posix
def test_a_blob_outlives_the_replacement_of_its_file(mapped):
    blob = npu.open(mapped)
    npu.open(samples.ABS_F16).save(mapped)
    assert blob.to_bytes() == samples.ABS_F32.read_bytes()


@posix
def test_a_file_that_changes_during_a_call_gives_no_result(mapped):
    def reference(x):
        with mapped.open("r+b") as stream:
            stream.write(b"\x7f")
        return abs(x)

    with pytest.raises(InputError, match="written to after it was opened"):
        npu.open(mapped).check(reference, backend="emulator")


CUT_SHORT = """
import mmap, os, sys, threading
import blobkit as npu
from blobkit._base import files, jobs
from blobkit.cli import main
from blobkit.formats.blob import BlobFile

files._MAP_FROM_BYTES = 1
path, reader = sys.argv[1:]

@jobs.job
def read_in_a_thread():
    view = files.map_file(path)
    os.truncate(path, 0)
    thread = threading.Thread(target=__import__("hashlib").sha256, args=[view])  # without the GIL
    thread.start()
    thread.join()

def cut_then_parse(self, *arguments, parse=BlobFile.__init__):
    os.truncate(path, 0)
    parse(self, *arguments)

if reader == "stranger":
    blob = npu.open(path)
    with open(path, "rb") as stream:
        own = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    os.truncate(path, 0)
    own[0]
BlobFile.__init__ = cut_then_parse
if reader == "command":
    sys.exit(main(["verify", path]))
read_in_a_thread() if reader == "thread" else npu.open(path).inspect()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Windows lets nobody cut a mapped file short")
@pytest.mark.parametrize(
    ("reader", "status"),
    [("command", 2), ("call", 1), ("thread", 1), ("stranger", -getattr(signal, "SIGBUS", 0))],
)
def test_a_file_that_is_cut_short_during_a_call_is_an_error(mapped, reader, status):
    command = [sys.executable, "-c", CUT_SHORT, mapped, reader]
    done = subprocess.run(command, capture_output=True, text=True, cwd=mapped.parent, timeout=120)
    assert done.returncode == status
    assert ("written to after it was opened" in done.stderr) == (reader != "stranger")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("arguments", [["verify", samples.ABS_F32], ["inspect", "absent", "--json"]])
def test_a_full_disk_is_an_error(arguments):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "blobkit", *arguments]
        done = subprocess.run(command, cwd=ROOT, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr[:6], len(done.stderr.splitlines())) == (2, "error:", 2)


def test_an_overlong_name_is_an_error_wherever_it_goes(cli):
    long, blob = "a" * 300, samples.ABS_F32
    for arguments in (
        ["inspect", long],
        ["verify", long],
        ["diff", blob, long],
        ["extract", blob, "-o", long],
        ["view", blob, "-o", long],
        ["demo", "--keep", long],
        ["run", blob, "--input", f"q={long}", "-o", "y.npy"],
        ["check", blob, "--against", long],
        ["compile", long, "-o", "m.blob"],
        ["probe", samples.GELU, "--journal", long, "--compiler", "builtin"],
    ):
        done = cli(*arguments)
        assert (done.code, "error: " in done.err) == (2, True), arguments


def test_a_newline_in_a_name_forges_no_line(cli):
    x = npu.input("x", shape=(1, 64), dtype="f32")
    graph = npu.Graph([x], [npu.custom(x, kernel=samples.GELU, _name="ZZZZZZZZ")])
    raw = npu.compile(graph, compiler="builtin").to_bytes()
    Path("n.blob").write_bytes(raw.replace(b"ZZZZZZZZ", b"y\nPASS\ny"))
    Path("ref.py").write_text("def reference(x): return x\ndef short(x): return x[:, :1]\n")
    np.save("x.npy", np.ones((1, 64), "f4"))
    for arguments in (
        ["check", "n.blob", "--against", "ref.py"],
        ["check", "n.blob", "--against", "ref.py:short"],
        ["run", "n.blob", "--input", "x.npy", "-o", "y.npy", "--profile"],
        ["inspect", "n.blob"],
        ["diff", "n.blob", samples.ABS_F32],
        ["inspect", "a\nPASS\nb"],
    ):
        done = cli(*arguments)
        assert "PASS" in done.out + done.err, arguments
        assert "PASS" not in (done.out + done.err).splitlines(), arguments
