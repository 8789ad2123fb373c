"""The `driver` compiler."""

import numpy as np
import pytest

import blobkit
from blobkit import samples
from blobkit.device import compiler
from blobkit.graph import Graph, constant, input, op
from tests.device import stand_in as codes
from tests.device.kernels import TEMPLATE
from tests.intel.fixtures import offline  # noqa: F401

XML = b'<net><layers><layer id="0" name="odd one" type="Abs"/></layers></net>'


@pytest.fixture(autouse=True)
def no_stored_blobs(monkeypatch, tmp_path):
    """The cache keeps its key, but entries live only as long as the test."""
    stored = {}
    monkeypatch.setattr(
        compiler, "cached", lambda _, key, make: stored.get(key) or stored.setdefault(key, make())
    )


def test_the_model_and_its_options_reach_the_driver_once(stand_in):
    seen, blob = [], samples.ABS_F16.read_bytes()
    stand_in.compiler = lambda *given: seen.append(given) or blob
    for _ in range(2):
        assert compiler.compile_ir(XML, b"\0weights", config={"NPU_TILES": "2"}) == blob
    assert seen == [(XML, b"\0weights", '--config NPU_TILES="2"')]
    assert all(call.in_child for call in stand_in.calls)
    found = compiler.provenance()
    assert (compiler.is_available(), compiler.chip()) == (True, "3720")
    assert (found.vendor_id, found.device_id, found.compiler_version) == (0x8086, 0x7D1D, (7, 28))


def test_a_refusal_names_the_node(stand_in):
    def refuse(*_):
        raise ValueError("Unsupported precision in node 'odd one'")

    stand_in.compiler = refuse
    with pytest.raises(blobkit.CompileError, match=r"refused node 'odd one' \(Abs\)"):
        compiler.compile_ir(XML, b"")


@pytest.mark.parametrize(
    ("fault", "timeout", "words"),
    [
        (codes.CRASH, 60, "compiler crashed"),
        (codes.HANG, 0.5, "compiler did not answer in 0.5 s"),
        (codes.UNSUPPORTED_VERSION, 60, "different releases"),
    ],
)
def test_a_broken_compiler_is_a_tool_error(stand_in, fault, timeout, words):
    stand_in.fail("compile", fault)
    with pytest.raises(blobkit.ToolError, match=words):
        compiler.compile_ir(XML, b"", timeout=timeout)


def test_a_driver_without_its_compiler(stand_in):
    stand_in.config.has_compiler = False
    assert not compiler.is_available()
    with pytest.raises(blobkit.MissingToolError, match="no compiler"):
        compiler.compile_ir(XML, b"")


def test_a_loader_without_a_device(stand_in):
    stand_in.config.devices = 0
    assert not compiler.is_available()
    with pytest.raises(blobkit.MissingToolError, match="doctor"):
        compiler.chip()


def test_a_graph_with_a_custom_node_compiles_and_runs(any_npu, request):
    if "stand_in" in request.node.name:  # Intel's real compiler, behind the stand-in
        from blobkit.intel.flags import parse_build_flags

        real = request.getfixturevalue("offline")
        request.getfixturevalue("stand_in").compiler = lambda xml, weights, flags: real.compile_ir(
            xml, weights, config=parse_build_flags(flags)
        )
    x = input("x", shape=(1, 512), dtype="f16")
    shifted = op("Maximum", x, constant(np.full((1, 512), -1, np.float16)))
    graph = Graph([x], [blobkit.custom(shifted, source=TEMPLATE.replace("EXTRA", "0").encode())])
    values = np.linspace(-4, 4, 512, dtype=np.float16)[None]
    with blobkit.compile(graph, compiler="driver", toolchain="open", backend="npu") as program:
        assert np.array_equal(program.run_one(values), 2 * np.maximum(values, -1))
        assert program.compiler == "driver"
