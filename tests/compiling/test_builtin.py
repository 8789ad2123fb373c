"""The builtin compiler, against Intel's output and against NumPy."""

from dataclasses import replace

import numpy as np
import pytest

import blobkit as npu
from blobkit.compiling.builtin import template
from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels.kernel import KernelNotes
from blobkit.patches.builtin.jobs import Job, Value
from blobkit.patches.builtin.linker import link
from blobkit.patches.builtin.planner import plan
from blobkit.patches.builtin.split import Load, Split
from tests.compiling.helpers import assert_computes, tensor
from tests.data import BLOBS
from tests.formats.loaded_state import loaded_state
from tests.kernels import elementwise

ADD_ONE = elementwise("a + 1")


def by_rows(*bounds):
    """For each tile: its first row, where its second invocation starts, and its end."""
    return [Load((range(a, c),), ((range(a, b),), (range(b, c),))) for a, b, c in bounds]


def by_rows_then_channels(channels, middle, *rows):
    halves = (range(middle), range(middle, channels))
    return [Load((range(channels), span), tuple((half, span) for half in halves)) for span in rows]


def assert_equals_intels(intel, shape, loads):
    (source,), (result,) = intel.metadata.inputs, intel.metadata.outputs
    x, y = (Value(port.shape, port.dtype) for port in (source, result))
    kernel = replace(intel.kernel(intel.groups[0].code), notes=KernelNotes())
    stages = plan(
        [x], [y], [Job("abs", kernel, (x,), (y,))], lambda _: Split((shape, shape), (tuple(loads),))
    )
    ours = BlobFile(link(template(), "abs", [source], [result], stages))
    assert loaded_state(ours) == loaded_state(intel)

    def stored(blob):
        same = (
            "dmaTasks",
            "BarrierConfigs",
            "ActKernel",
            "MappedInference",
            "RtConfig",
            "LoaderABI",
            "Platform",
        )
        sections = (s for s in blob.elf.sections if any(n in s.name for n in same) and s.type not in (2, 4))
        return {s.name: (s.type, s.flags, s.alignment, bytes(s.data)) for s in sections}

    def relocations(blob):
        sections, tables = blob.elf.sections, list(blob.elf.of_type(4))
        return sorted(
            (sections[t.info].name, t.flags, t.link == 0xFF20, offset, kind, addend)
            for t in tables
            for offset, kind, _, addend in np.frombuffer(t.data, "<u8,<u4,<u4,<i8").tolist()
        )

    assert stored(ours) == stored(intel)
    assert relocations(ours) == relocations(intel)


@pytest.mark.parametrize("name", ["abs_f16", "exp_f16"])
def test_with_intels_split_the_blob_is_intels(name):
    assert_equals_intels(BlobFile(BLOBS[name].read_bytes()), (33, 65), by_rows((0, 9, 17), (17, 26, 33)))


@pytest.mark.parametrize(
    ("name", "shape", "loads"),
    [
        ("abs_f32kept_33x65", (33, 65), by_rows((0, 9, 17), (17, 26, 33))),
        ("abs_f16_1x3x512x512", (3, 512, 512), by_rows_then_channels(3, 2, range(256), range(256, 512))),
    ],
)
def test_with_intels_split_the_blob_is_the_corpus_one(corpus, name, shape, loads):
    assert_equals_intels(BlobFile((corpus / f"2026.5.1/3720/{name}.blob").read_bytes()), shape, loads)


def test_a_tensor_larger_than_cmx_is_tiled_over_both_tiles():
    x, column = tensor("x", (3, 700_001), "f32"), tensor("c", (3, 1), "i8")
    y = npu.custom(x, column, source=elementwise("a + b + bk_index(args, i) % 5", ["f32", "i8"]))
    program = assert_computes(
        [x, column], [y], lambda x, c: x + c + np.arange(x.size).reshape(x.shape) % 5, "builtin"
    )
    assert program.blob.inspect()["tasks"]["act"]["by_tile"] == {"0": 10, "1": 8}


def test_a_long_chain_reuses_barriers():
    y = x = tensor("x", (5, 7))
    for _ in range(40):
        y = npu.custom(y, source=ADD_ONE)
    program = assert_computes([x], [y], lambda x: x + 40, "builtin")
    assert program.blob.inspect()["barrier_count"] == 120


def test_any_types_constants_and_repeated_outputs():
    a, b = tensor("a", (3, 5), "u8"), tensor("b", (), "i64")
    table = np.arange(5, dtype=np.float64)
    source = elementwise("a * c + b", ["u8", "i64", "f64"], "f64")
    y = npu.custom(a, b, npu.constant(table), source=source, _dtype="f64")
    z = npu.custom(y, source=elementwise("a", ["f64"], "i16"), _dtype="i16")
    assert_computes([a, b], [y, z, y, a], lambda a, b: (*[a * table + b] * 3, a), "builtin")


def test_auto_uses_it_when_intels_compiler_is_absent(monkeypatch):
    monkeypatch.setattr("blobkit.intel.offline.is_available", lambda: False)
    monkeypatch.setattr("blobkit.device.compiler.is_available", lambda: False)
    x = tensor("x", (4,))
    assert npu.compile(npu.Graph([x], [npu.custom(x, source=ADD_ONE)])).compiler == "builtin"
    with pytest.raises(npu.MissingToolError, match=r"(?s)stock Abs.*blobkit setup"):
        npu.compile(npu.Graph([x], [npu.Abs(x)]))


def test_auto_uses_it_where_intels_compiler_has_no_carrier(without_external_kernels):
    x = tensor("x", (4,), "i64")
    graph = npu.Graph([x], [npu.custom(x, source=elementwise("a << 40", ["i64"]))])
    assert npu.compile(graph).compiler == "builtin"
    with pytest.raises(npu.UnsupportedError, match="no carrier"):
        npu.compile(graph, compiler="offline")
