"""Files for applications, held against those that OpenVINO and ONNX Runtime wrote."""

import struct
from pathlib import Path

import numpy as np
import pytest

import blobkit as npu
from blobkit import samples
from blobkit.formats.wrappers import ep_context_writer
from tests.evidence import ROOT
from tests.formats.wrappers import builders
from tests.kernels import elementwise

RELEASES = ("2026.0.0", "2026.2.1", "2026.3.1", "2026.4.1", "2026.5.1")


def trailer_of(export):
    (payload_size,) = struct.unpack("<Q", export[-13:-5])
    return export[payload_size:-13]


def attributes_of(node):
    return {one.name: one.s or one.i for one in node.attribute}


@pytest.fixture
def onnx():
    return pytest.importorskip("onnx")


@pytest.fixture
def program():
    x = npu.input("x", shape=(1, 32), dtype="f16")
    graph = npu.Graph([x], [npu.custom(x, source=elementwise("-a"), name="y")])
    return npu.compile(graph, compiler="builtin", backend="emulator")


@pytest.mark.parametrize("release", RELEASES)
def test_every_real_export_comes_back_from_its_bare_blob(corpus, release):
    paths = sorted((corpus / release).glob("*/*.blob"))
    assert paths
    for path in paths:
        export = path.read_bytes()
        bare = npu.wrap(export, "bare").to_bytes()
        assert bare.startswith(b"\x7fELF") and not bare.endswith(b"OVNPU")
        assert npu.wrap(bare, "openvino", openvino=release).to_bytes() == export, path


@pytest.mark.parametrize("name", ["plain_2026.1.0", "plain_2026.2.1", "layout_2026.5.1"])
def test_an_export_keeps_its_release_and_layouts(corpus, name):
    export = (corpus / f"wrappers/{name}.blob").read_bytes()
    assert npu.wrap(export, "openvino").to_bytes() == export


@pytest.mark.parametrize(
    ("release", "metadata"),
    [
        ("2025.3", "01000200e907030000000000000000000000"),
        ("2025.4", "03000200e90704000100" + "00" * 16 + "0100000000000000" * 2 + "05005b2e2e2e5d" * 2),
    ],
)
def test_the_trailers_that_2025_wrote_for_one_input_and_one_output(release, metadata):
    export = npu.wrap(samples.ABS_F16, "openvino", openvino=release).to_bytes()
    assert trailer_of(export) == bytes.fromhex(metadata).ljust(4096 - 13, b"\0")


@pytest.mark.parametrize(
    ("release", "chip"), [("2026.5.1", "3720"), ("2026.5.1", "5010"), ("2026.2.1", "4000")]
)
def test_compile_writes_what_openvino_exports_for_the_same_model(cli, corpus, offline, release, chip):
    if not offline.is_available(release):
        pytest.skip(f"needs `blobkit setup --openvino {release}`")
    model = corpus / "ir/abs_f16_1x2048.xml"
    arguments = ("--openvino", release, "--chip", chip, "--as", "openvino", "-o", "m.blob", "--json")
    report = cli("compile", model, *arguments).json
    assert (report["format"], report["openvino"]) == ("openvino", release)
    real = corpus / release / chip / "abs_f16_1x2048.blob"
    assert trailer_of(Path("m.blob").read_bytes()) == trailer_of(real.read_bytes())
    assert npu.open("m.blob").diff(real) == []


def test_an_irs_layouts_reach_the_trailer(tmp_path):
    x = npu.input("x", shape=(1, 32), dtype="f16")
    xml = npu.serialize_ir(npu.Graph([x], [npu.Abs(x, _name="y")])).xml
    layout = b'<rt_info><attribute name="layout" version="0" layout="[N,C]"/></rt_info></port>'
    model = tmp_path / "m.xml"
    model.write_bytes(xml.replace(b"</port>", layout, 1))
    npu.compile_model(model, {"y": elementwise("-a")}, compiler="builtin").save(
        tmp_path / "m", format="openvino"
    )
    assert b"\x05\0[N,C]\x05\0[...]" in trailer_of((tmp_path / "m").read_bytes())


def test_the_node_is_like_one_that_onnx_runtime_wrote(onnx, program, tmp_path):
    program.save(tmp_path / "m.ONNX")
    (node,) = onnx.load(tmp_path / "m.ONNX", format="protobuf").graph.node
    (real,) = onnx.load(ROOT / "tests/formats/wrappers/onnx_runtime/emb_ctx.onnx").graph.node
    assert (node.op_type, node.domain, node.input, node.output) == (real.op_type, real.domain, ["x"], ["y"])
    ours = attributes_of(node)
    theirs = attributes_of(real)
    for key in ("source", "embed_mode", "main_context", "ep_sdk_version"):
        assert ours[key] == theirs[key]
    binary = ours["ep_cache_context"]
    assert binary[:32] == theirs["ep_cache_context"][:32]
    export = npu.wrap(program, "openvino", openvino="2025.4.1").to_bytes()
    entry = b"\x12data_offset\0" + struct.pack("<q", 65536) + b"\x12size\0" + struct.pack("<q", len(export))
    assert b"\x03" + ours["partition_name"] + b"\0" + struct.pack("<i", len(entry) + 5) + entry in binary
    assert binary[65536:].startswith(export)


def test_onnx_runtime_1_23_gets_the_export_itself(onnx, program):
    model = onnx.load_from_string(npu.wrap(program, "onnx", openvino="2025.3").to_bytes())
    attributes = attributes_of(model.graph.node[0])
    assert attributes["ep_sdk_version"] == b"2025.3"
    assert attributes["ep_cache_context"] == npu.wrap(program, "openvino", openvino="2025.3").to_bytes()


def test_the_application_sees_the_original_models_ports_and_metadata(cli, onnx, offline):
    pytest.importorskip("openvino")
    helper = onnx.helper
    types = onnx.TensorProto

    def values(*ports):
        return [helper.make_tensor_value_info(*port) for port in ports]

    nodes = [
        helper.make_node("Abs", ["z"], ["t"]),
        helper.make_node("Identity", ["t"], ["size, é"]),
        helper.make_node("Greater", ["z", "limit"], ["flag"]),
        helper.make_node("ReduceSum", ["z"], ["sum"], keepdims=0),
        helper.make_node("Identity", ["ids"], ["again"]),
    ]
    row = [1, 32]
    inputs = values(
        ("z", types.FLOAT, row),
        ("unused", types.UINT8, [4]),
        ("limit", types.FLOAT, []),
        ("ids", types.INT64, row),
    )
    outputs = values(
        ("sum", types.FLOAT, []),
        ("size, é", types.FLOAT, row),
        ("flag", types.BOOL, row),
        ("again", types.INT64, row),
    )
    graph = helper.make_graph(nodes, "g", inputs, outputs)
    original = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(original, {"names": "{0: 'cat'}"})
    onnx.save(original, "m.onnx")

    assert cli("compile", "m.onnx", "-o", "compiled.onnx").code == 0
    assert cli("wrap", "compiled.onnx", "-o", "again.onnx").code == 0
    assert cli("wrap", "compiled.onnx", "--as", "bare", "-o", "m.blob").code == 0
    assert cli("wrap", "m.blob", "--model", "m.onnx", "-o", "wrapped.onnx").code == 0
    for name in ("compiled.onnx", "again.onnx", "wrapped.onnx"):
        model = onnx.load(name)
        onnx.checker.check_model(model, full_check=True)
        assert (list(model.graph.input), list(model.graph.output)) == (inputs, outputs)
        assert model.metadata_props == original.metadata_props
        assert [node.op_type for node in model.graph.node] == ["Flatten", "EPContext", "Transpose"]
        blob = npu.open(name)
        context = model.graph.node[1]
        for operand, port in zip(
            (*context.input, *context.output), (*blob.inputs, *blob.outputs), strict=True
        ):
            assert operand in (port.name, *port.aliases)
    assert [port.name for port in npu.open("compiled.onnx").inputs] == ["z", "unused", "limit", "ids"]


def test_a_programs_own_port_names_go_into_the_blob():
    port = npu.open(samples.ABS_F16).inputs[0]
    pixels = npu.input("pixels", shape=port.shape, dtype="f16")
    graph = npu.Graph([pixels], [npu.Abs(pixels, _name="size")])
    blob = npu.wrap(npu.load_native_file(samples.ABS_F16, graph=graph), "openvino")
    assert "pixels" in (blob.inputs[0].name, *blob.inputs[0].aliases)
    assert "size" in (blob.outputs[0].name, *blob.outputs[0].aliases)
    assert blob.verify() == []
    assert blob.check(np.abs, backend="emulator")


def test_a_batch_that_openvino_splits_stays_a_batch(onnx):
    export = bytearray(builders.export(samples.ABS_F16.read_bytes()))
    batch_at = len(export) - 13 - len(trailer_of(export)) + 18
    export[batch_at] = 3
    model = onnx.load_from_string(npu.wrap(bytes(export), "onnx").to_bytes())
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 3
    with pytest.warns(npu.BlobkitWarning, match="batch of 3"):
        npu.wrap(bytes(export), "bare")


def test_each_format_runs_and_converts_back(cli, program):
    program.save("m.blob")
    assert Path("m.blob").read_bytes() == program.to_bytes()
    report = cli(
        "wrap", "m.blob", "--as", "openvino", "--openvino", "2027.1.0-123-abc", "-o", "e.blob", "--json"
    )
    assert report.json["openvino"] == "2027.1.0"
    assert "ONNX Runtime" in cli("wrap", "e.blob", "-o", "m.onnx").out
    assert npu.open("m.onnx").check(np.negative, backend="emulator")
    assert cli("wrap", "m.onnx", "--as", "bare", "-o", "back.blob").code == 0
    assert Path("back.blob").read_bytes() == program.to_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("wrap m.blob -o out.blob", "Missing option '--as'"),
        ("wrap m.blob --as tflite -o out.blob", "unknown format"),
        ("wrap m.blob --as bare -o out.onnx", "the name says ONNX"),
        ("wrap m.blob --as openvino -o m.blob", "overwrite an input"),
        ("wrap m.blob --as openvino --openvino new -o out.blob", "not an OpenVINO release"),
        ("wrap m.blob --as openvino --openvino 2024.6 -o out.blob", "2025.3.0 or later"),
        ("wrap m.blob --as bare --openvino 2026.0 -o out.blob", "names no OpenVINO release"),
        ("wrap m.blob --model m.blob -o out.onnx", "not a model"),
        ("wrap m.blob --model other.onnx -o out.onnx", "no port 'x'"),
        ("wrap weightless.blob -o out.onnx", "weightless"),
        ("compile absent.onnx --as openvino -o out.zip", "a bundle cannot"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(cli, program, arguments, message):
    program.save("m.blob")
    Path("weightless.blob").write_bytes(builders.export(program.to_bytes(), inits=[program.to_bytes()]))
    other = npu.input("other", shape=(1, 32), dtype="f16")
    npu.load_native(program.to_bytes(), graph=npu.Graph([other], [npu.Abs(other)])).save("other.onnx")
    finished = cli(*arguments.split())
    assert finished.code == 2 and message in finished.err
    assert not list(Path().glob("out.*"))


def test_what_the_provider_cannot_load_is_refused(program, monkeypatch):
    x = npu.input("x", shape=(1, 32), dtype="u32")
    graph = npu.Graph([x], [npu.custom(x, source=elementwise("a"))])
    with pytest.raises(npu.UnsupportedError, match="type u32"):
        npu.wrap(npu.compile(graph, compiler="builtin"), "onnx")
    monkeypatch.setattr(ep_context_writer, "MAX_MODEL_BYTES", 1000)
    with pytest.raises(npu.UnsupportedError, match="2 GiB"):
        npu.wrap(program, "onnx")
