"""The worker's protocol and lifetime, against a stand-in library."""

import os
import signal
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from blobkit._base.errors import CompileError, InputError, MissingToolError, ToolError
from blobkit.formats.wrappers.ir_payload import parse_payload
from blobkit.intel.offline import compile_ir
from tests.evidence import ROOT

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals or fork")


def running(process):
    try:
        # A zombie cannot be reaped until its other threads have gone too.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


def workers(parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if running(child) and "vcl_worker" in " ".join(child.cmdline())]


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def test_the_library_receives_the_chip_the_payload_and_the_flags(stand_in):
    weights = bytes(range(256)) * 12_000
    blob = compile_ir(b"<net/>", weights, chip="4000", config={"B": "x y", "A": "1"})
    payload = struct.pack("<HHIQ6sQ", 9, 3, 2, 6, b"<net/>", len(weights)) + weights
    assert blob == struct.pack("<II", 0x643E, 6) + payload + b'--config A="1" B="x y"'
    assert parse_payload(payload) == ((9, 3), [b"<net/>", weights])


def test_one_worker_serves_threads_refusals_and_noise(stand_in):
    compile_ir(b"<", b"")
    (worker,) = workers()
    with pytest.raises(CompileError, match=r"no \\x1b\[31mthanks"):
        compile_ir(b"refuse", b"")
    with ThreadPoolExecutor(4) as pool:
        blobs = list(pool.map(lambda n: compile_ir(b"noisy", bytes([n])), range(8)))
    assert [blob[-1] for blob in blobs] == list(range(8))
    assert workers() == [worker]


@pytest.mark.parametrize(
    ("xml", "timeout", "message"),
    [
        (b"crash", 60, r"crashed \(an access violation\)\nlast words"),
        (b"exit", 60, r"crashed \(exit status 7\)"),
        (b"hang", 0.3, "did not finish in 0.3 s"),
    ],
)
def test_a_failure_is_reported_leaves_nothing_and_is_not_contagious(stand_in, xml, timeout, message):
    with pytest.raises(ToolError, match=message):
        compile_ir(xml, b"", timeout=timeout)
    assert workers() == []
    assert compile_ir(b"<", b"fine").endswith(b"fine")


def test_a_worker_that_died_while_idle_is_replaced(stand_in):
    compile_ir(b"<", b"")
    (worker,) = workers()
    worker.kill()
    assert eventually(lambda: not running(worker))
    assert compile_ir(b"<", b"fine").endswith(b"fine")


def test_blobs_are_cached_by_all_that_decides_them(stand_in):
    first = compile_ir(b"<", b"w", config={"A": "1", "B": "2"})
    assert compile_ir(b"<", b"w", config={"A": "1", "B": "3"}) != first
    assert compile_ir(b"<", b"w", config={"A": "1", "B": "2"}, chip="5010") != first
    assert compile_ir(b"<", b"x", config={"A": "1", "B": "2"}) != first
    workers()[0].kill()
    assert eventually(lambda: not workers())
    assert compile_ir(b"<", b"w", config={"B": "2", "A": "1"}) == first
    assert workers() == []


def test_a_library_that_does_not_load_is_explained(stand_in):
    (stand_in / "openvino_intel_npu_compiler_loader.dll").write_bytes(b"not a library")
    with pytest.raises(MissingToolError, match=r"(?s)did not load.*blobkit setup"):
        compile_ir(b"<", b"")
    assert workers() == []


@pytest.mark.parametrize("arguments", [{"chip": "9999"}, {"timeout": 0}, {"config": {"A": '"'}}])
def test_bad_arguments_are_refused_before_anything_starts(arguments):
    with pytest.raises(InputError):
        compile_ir(b"<", b"", **arguments)


def python(code):
    prelude = "import os, sys; from blobkit.intel.offline import compile_ir; compile_ir(b'<', b'')\n"
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [sys.executable, "-c", prelude + code], cwd=ROOT, stdin=pipe, stdout=pipe, stderr=pipe
    )


@posix_only
@pytest.mark.parametrize("ending", ["SIGKILL", "SIGINT", "exit"])
def test_the_worker_ends_with_its_parent(stand_in, ending):
    work = "sys.stdin.read()" if ending == "exit" else "compile_ir(b'hang', b'')"
    with python(f"print(flush=True); {work}") as parent:
        parent.stdout.readline()
        (worker,) = workers(parent.pid)
        time.sleep(0.2)
        if ending != "exit":
            parent.send_signal(getattr(signal, ending))
        parent.communicate(timeout=30)
    assert eventually(lambda: not running(worker))


@posix_only
def test_a_forked_child_leaves_its_parents_worker_alone(stand_in):
    code = """
print(flush=True); input()
if os.fork() == 0:
    sys.exit(not compile_ir(b'<', b'child').endswith(b'child'))
print(os.wait()[1], compile_ir(b'<', b'parent')[-6:].decode(), flush=True); input()
"""
    with python(code) as parent:
        parent.stdout.readline()
        before = workers(parent.pid)
        parent.stdin.write(b"\n")
        parent.stdin.flush()
        assert parent.stdout.readline() == b"0 parent\n"
        assert workers(parent.pid) == before
        assert parent.communicate(b"\n", timeout=30)[1] == b""
