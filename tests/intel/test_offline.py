"""Intel's real compiler. The corpus came from OpenVINO's NPU plugin, on Microsoft's own C runtime."""

import io

import pytest
from elftools.elf.elffile import ELFFile

import blobkit.graph as g
from blobkit._base.errors import CompileError
from blobkit.intel import offline as offline_module

KEEP_F32 = {"NPU_COMPILATION_MODE_PARAMS": "compute-layers-with-higher-precision=Abs,Exp"}


@pytest.fixture(autouse=True)
def no_blob_cache(monkeypatch):
    monkeypatch.setattr(offline_module, "cached", lambda kind, key, make: make())


@pytest.fixture
def compile_graph(offline):
    def compile_graph(inputs, outputs, **options):
        ir = g.serialize_ir(g.Graph(inputs, outputs))
        return offline.compile_ir(ir.xml, ir.weights, **options)

    return compile_graph


def sections(blob):
    return {section.name: section for section in ELFFile(io.BytesIO(blob)).iter_sections()}


def need_version(offline, version):
    if not offline.is_available(version):
        pytest.skip(f"needs Intel's compiler from OpenVINO {version}")


@pytest.mark.parametrize(
    "name",
    [
        "2026.5.1/3720/transformer_block",
        "2026.5.1/3720/abs_f32kept_33x65",
        "2026.5.1/3720/branches_f32_unary_f16_binary",
        "2026.5.1/4000/mlp_abs",
        "2026.5.1/5010/conv_abs_conv",
        "2026.2.1/3720/abs_f16_1x2048",
    ],
)
def test_the_blob_is_the_plugins_without_its_trailer(offline, corpus, name):
    version, chip, model = name.split("/")
    need_version(offline, version)
    xml, weights = ((corpus / "ir" / f"{model}.{suffix}").read_bytes() for suffix in ("xml", "bin"))
    config = KEEP_F32 if "f32kept" in model else {}
    blob = offline.compile_ir(xml, weights, chip=chip, config=config, version=version)
    exported = (corpus / f"{name}.blob").read_bytes()
    assert exported.startswith(blob)
    assert len(exported) - len(blob) < 8192  # the trailer, and padding to a page


def test_each_option_reaches_the_compiler(compile_graph):
    x = g.input("x", shape=(16, 128), dtype="f16")
    y = g.op("Relu", g.op("Abs", x, _name="needle") + x)
    plain = compile_graph([x], [y])
    assert b"needle" not in plain
    assert (
        b"needle?t_Abs"
        in sections(compile_graph([x], [y], config={"PERF_COUNT": "YES"}))[".profiling"].data()
    )
    assert b"t=2" in plain
    assert b"t=1" in compile_graph([x], [y], config={"NPU_TILES": "1"})
    software = compile_graph([x], [y], config={"NPU_COMPILATION_MODE": "ReferenceSW"})
    assert ".text.DPUInvariants" in sections(plain).keys() - sections(software).keys()


def test_inputs_and_outputs_keep_their_order_names_and_types(compile_graph):
    types = {"z": "f32", "a": "i64", "m é": "f16", "b": "u8"}
    inputs = [g.input(name, shape=(1, 8), dtype=dtype) for name, dtype in types.items()]
    outputs = [g.op("Concat", x, x, axis=0, _name=f"twice {x.name}") for x in inputs][::-1]
    found = sections(compile_graph(inputs, outputs))

    def symbols(table):
        strings = found[table].stringtable.data()
        entries = list(found[table].iter_symbols())[1:]
        return [(strings[one["st_name"] :].split(b"\0")[0].decode(), one["st_size"]) for one in entries]

    assert symbols(".symtab.input") == [("z", 32), ("a", 64), ("m é", 16), ("b", 8)]
    assert symbols(".symtab.output") == [
        ("twice b", 16),
        ("twice m é", 32),
        ("twice a", 128),
        ("twice z", 64),
    ]


@pytest.mark.parametrize("version", ["2026.5.1", "2026.2.1"])
def test_errors_name_the_node(offline, compile_graph, version):
    need_version(offline, version)
    a, b = g.input("a", shape=(1, 8), dtype="f16"), g.input("b", shape=(1, 8), dtype="i32")
    fine = g.op("Exp", a, _name="fine")
    with pytest.raises(CompileError, match=r"""node 'the "bad" é' \(Exp\):\n.*must be ranked tensor"""):
        compile_graph([a, b], [fine, g.op("Exp", b, _name='the "bad" é')], version=version)
    with pytest.raises(CompileError, match=r"node 'odd' \(Frobnicate\)"):
        compile_graph(
            [a], [g.op("Frobnicate", fine, _shape=(1, 8), _dtype="f16", _name="odd")], version=version
        )
    with pytest.raises(CompileError, match="Option 'NPU_TYLES' is not supported"):
        compile_graph([a], [fine], config={"NPU_TYLES": "1"}, version=version)


def test_a_failure_with_no_location_is_traced_to_its_node(compile_graph):
    a, b = g.input("a", shape=(4, 6, 8), dtype="f16"), g.input("b", shape=(3, 1, 5, 8), dtype="f16")
    # Valid, but Intel's compiler cannot broadcast both batches.
    product = g.op("MatMul", g.op("Sin", a), b, transpose_b=True, _name="both")
    with pytest.raises(CompileError, match=r"node 'both' \(MatMul\):\n.*failed to legalize"):
        compile_graph([a, b], [g.op("Cos", a), g.op("Exp", product), g.op("Abs", b)])


def test_an_empty_constant_compiles(compile_graph):
    x = g.input("x", shape=(2, 8), dtype="f16")
    assert compile_graph([x], [g.op("Transpose", x, [])]).startswith(b"\x7fELF")
