"""Errors are told apart by type, and keep their fields on the way back from a process pool."""

import pickle
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

import numpy as np
import pytest

import blobkit as npu
from tests.kernels import kernel


def every_kind(base=npu.BlobkitError):
    return {base}.union(*map(every_kind, base.__subclasses__()))


def test_every_kind_of_error_survives_pickling():
    for layer in ("", ".formats", ".oracle", ".patches", ".probes"):
        package = import_module(f"blobkit{layer}")
        for found in pkgutil.walk_packages(package.__path__[:1], f"{package.__name__}."):
            if not found.name.endswith("__main__"):
                import_module(found.name)
    kinds = every_kind()
    assert len(kinds) > 10
    for kind in kinds:
        error = kind.__new__(kind)  # their constructors differ
        npu.BlobkitError.__init__(error, "cause", "advice", file="f")
        error.more = 7
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), copy.args, vars(copy)) == (kind, ("cause",), vars(error))


def compile_and_run(body):
    x = npu.input("x", shape=(1, 64), dtype="f32")
    graph = npu.Graph([x], [npu.custom(x, source=kernel(body))])
    npu.compile(graph, compiler="builtin", backend="emulator").run_one(np.zeros((1, 64), np.float32))


def test_a_pool_sends_errors_back_whole():
    cases = [
        ("undeclared = 1;", npu.CompileError, "shavecc", "tool failed"),
        ("((float *)bk_data(args, 1))[4000] = 1;", npu.KernelFault, "graphinfer", "driver failed"),
    ]
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        for body, kind, stage, status in cases:
            with pytest.raises(kind) as here:
                compile_and_run(body)
            sent = pool.submit(compile_and_run, body).exception()
            assert isinstance(sent, npu.NativeError)
            assert (type(sent), str(sent)) == (here.type, str(here.value))
            assert (sent.stage, sent.status_name) == (stage, status)
