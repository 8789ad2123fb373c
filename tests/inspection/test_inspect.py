"""inspect: its answers, folders, records and single bytes."""

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

import blobkit
from blobkit import samples
from blobkit.formats import remembering
from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels import make_names as make_kernel_names
from blobkit.formats.kernels.names import TABLE, KnownKernel
from blobkit.formats.readers.npu4000 import dpu_records, records
from blobkit.graph import Graph, constant, input, op
from tests.data import BLOBS, RETURN_AT_ONCE
from tests.data.later_chips import BLOBS as LATER
from tests.data.later_chips.make_blobs import compile_graph
from tests.formats.wrappers import builders as b
from tests.inspection.support import HOSTILE, MARKUP, with_names
from tests.intel.fixtures import offline  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:the kernel does not say")

ABS = samples.ABS_F16.read_bytes()


def test_it_says_what_the_blob_needs(run):
    _, report = run("inspect", LATER["4000"], "--json")
    assert report["requires"] == {
        "chip": "4000",
        "products": ["Lunar Lake"],
        "tiles": 4,
        "loader_abi": "1.2",
        "mapped_inference": "11.4",
        "firmware_file": "vpu_40xx_v1.bin",
        "firmware_of_linux_driver": "1.6.0",
    }
    code, text = run("inspect", LATER["5010"])
    assert code == 0
    for words in ("Panther Lake", "ELF 2.0", "mapped inference 11.13", "activation_abs", "1 cache prefetch"):
        assert words in text


def test_it_shows_the_real_precision():
    """The model is f32, and the compiler computes it in f16 between two conversions."""
    groups = blobkit.open(BLOBS["abs_converted"]).inspect()["groups"]
    assert [(g["kernel"]["name"], *g["input_dtypes"], *g["output_dtypes"]) for g in groups] == [
        ("convert", "f32", "f16"),
        ("activation_abs", "f16", "f16"),
        ("convert", "f16", "f32"),
    ]
    for path in (BLOBS["mlp"], *LATER.values()):
        rows = [row for row in blobkit.open(path).inspect()["dpu"] if row["operation"] == "convolution"]
        assert [(row["input"], row["weights"], row["output"]) for row in rows] == [("f16", "f16", "f16")]


@pytest.mark.parametrize("chip", ["3720", "4000"])
def test_it_shows_quantised_work(offline, chip):  # noqa: F811
    def quantised(tensor, low, high, levels=256):
        limits = [constant(np.full((1, 1, 1, 1), limit, np.float16)) for limit in (low, high) * 2]
        return op("FakeQuantize", tensor, *limits, levels=levels)

    x = input("x", shape=(1, 16, 16, 16), dtype="f16")
    weights = constant(np.random.default_rng(1).uniform(-1, 1, (16, 16, 3, 3)).astype(np.float16))
    y = op("Convolution", quantised(x, 0, 2.55), quantised(weights, -1.27, 1.27, 255))
    rows = blobkit.open(compile_graph(Graph([x], [y], "quantised"), chip)).inspect()["dpu"]
    found = {(row["operation"], row["input"], row["weights"], row["output"]) for row in rows}
    assert {("add", "f16", None, "8-bit"), ("convolution", "u8", "u8", "f16")} <= found


def test_it_accounts_for_the_bytes():
    raw = b.cache_entry(b.export(ABS))
    report = blobkit.open(raw).inspect()
    assert sum(report["bytes"].values()) == len(raw)
    tensor = 33 * 65 * 2
    moved = {(route["source"], route["destination"]): route["bytes"] for route in report["dma"]}
    assert moved == {("input", "CMX"): tensor, ("CMX", "output"): tensor}
    assert sum(tile["used"] for tile in report["memory"]["cmx"]) == 2 * tensor


def test_sections_agree_with_pyelftools():
    with LATER["5010"].open("rb") as stream:
        theirs = [(s.name, s["sh_size"]) for s in ELFFile(stream).iter_sections()][1:]
    assert [(s["name"], s["size"]) for s in blobkit.open(LATER["5010"]).inspect()["sections"]] == theirs


def test_every_kernel_of_the_corpus_has_a_name(corpus):
    for path in corpus.glob("2026.*/*/*"):
        if path.stem in ("softmax", "gelu_f16_1x2048", "abs_f16_1x2048"):
            group = blobkit.open(path).inspect()["groups"][0]
            name = path.stem.partition("_")[0]
            assert group["kernel"]["name"] == (name if name == "softmax" else f"activation_{name}")
            assert path.parts[-3] in group["kernel"]["releases"]


def test_the_script_gives_the_table_of_names_and_extract_the_kernels(offline, tmp_path, run):  # noqa: F811
    library = offline.require_installation("2026.5.1").compiler_library
    make_kernel_names.main([f"2026.5.1={library}", "--table", str(tmp_path / "names.tsv")])

    def rows(path):
        found = {row[:12]: KnownKernel.from_row(row) for row in path.read_text().splitlines()[1:]}
        return {digest: known for digest, known in found.items() if "2026.5.1" in known.releases}

    made, shipped = rows(tmp_path / "names.tsv"), rows(TABLE)
    assert made.keys() == shipped.keys()
    assert all(set(known.names) <= set(shipped[digest].names) for digest, known in made.items())
    assert run("extract", library, "-o", tmp_path / "out")[0] == 0
    assert ".chip 4000" in run("disasm", tmp_path / "out/kernels/activation_abs_4000xx.elf")[1]


def test_a_folder_is_one_table(run, tmp_path):
    (tmp_path / "deep").mkdir()
    files = {
        "1.blob": b.cache_entry(b.export(ABS)),
        "deep/0a1b": b.driver_entry(ABS, 80),
        "gpu.blob": b.cache_entry(bytes(99)),
        "llm": b.npuw_stream(b.export(ABS), b.export(ABS), tag=b"LLMCMO"),
        "empty": b"",
        "notes.txt": b"text",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    code, report = run("inspect", tmp_path, "--json")
    assert (code, report["other_files"]) == (0, 2)
    assert [(row["file"], row["part"], row.get("chip")) for row in report["blobs"]] == [
        ("1.blob", None, "3720"),
        ("gpu.blob", None, None),
        ("llm", "0", "3720"),
        ("llm", "1", "3720"),
        ("deep/0a1b", None, "3720"),
    ]
    text = run("inspect", tmp_path)[1]
    assert all(words in text for words in ("4 blobs, 1 refused", "llm#1", "CPU or GPU", "driver-cache"))
    assert "NPUW LLM export, 2 parts" in run("inspect", tmp_path / "llm")[1].splitlines()[0]


def test_a_weightless_export_says_so_at_the_top(run, tmp_path):
    (tmp_path / "w").write_bytes(b.export(ABS, inits=[ABS]))
    assert "runs only with the model's weights" in run("inspect", tmp_path / "w")[1].splitlines()[1]


@pytest.mark.parametrize(
    "layout",
    [records.DMA, records.MAPPED_INFERENCE, dpu_records.INVARIANT, dpu_records.VARIANT],
    ids=lambda layout: layout.name,
)
def test_fields_cover_each_bit_once(layout):
    position = 0
    for field in layout.fields:
        assert 8 * field.offset + field.shift == position
        position += field.width or 8 * field.size
    assert position == 8 * layout.size


def test_records_give_each_field_at_its_offset_in_the_file(run, tmp_path):
    raw = b.cache_entry(b.export(ABS))
    (tmp_path / "entry").write_bytes(raw)
    listed = run("inspect", tmp_path / "entry", "--records", "--json")[1]["records"]
    for field in (
        field for record in listed for field in record["fields"] if isinstance(field["value"], int)
    ):
        word = int.from_bytes(raw[field["offset"] :][: field["size"]], "little")
        low, high = field.get("bits", (0, 8 * field["size"] - 1))
        assert (word >> low) % (2 << high - low) == field["value"] % (2 << high - low), field
    unknown = {field["name"] for record in listed for field in record["fields"] if field["unknown"]}
    assert {"pad", "reserved_08", "config.unused"} <= unknown
    assert not unknown & {"wait_mask", "src", "pad_value"}
    text = run("inspect", tmp_path / "entry", "--records")[1]
    assert "ACT invocation (invocation 0), 64 bytes" in text
    assert "(unknown)" in text


def test_at_says_what_a_byte_is(run, tmp_path):
    path = tmp_path / "entry"
    path.write_bytes(b.cache_entry(b.export(blobkit.open(ABS).patch(RETURN_AT_ONCE).to_bytes())))
    sections = {section["name"]: section for section in blobkit.open(path).inspect()["sections"]}
    text = sections[".text.KernelText"]["offset"]
    expected = {
        3: ["wrapper", "OpenVINO cache entry"],
        4096 + 0x29: ["ELF header", "e_shoff"],
        sections[".text.ActKernelInvocations"]["offset"] + 64 + 5: [
            "invocation 1",
            "kernel_args",
            "R_VPU_32",
        ],
        text + 0x1800: ["code", "of group 0", "BRU.JMP i30"],
        path.stat().st_size - 1: ["export footer", "magic"],
    }
    for offset, words in expected.items():
        code, answer = run("inspect", path, "--at", hex(offset))
        assert code == 0
        assert all(word in answer for word in words), answer
    assert run("inspect", path, "--at", "4096", "--json")[1]["record"]["fields"][0]["name"] == "ei_magic"
    assert [run("inspect", path, "--at", bad)[0] for bad in ("-1", "junk", path.stat().st_size)] == [2] * 3


def test_names_stay_text_in_the_terminal(run, tmp_path):
    path = tmp_path / "hostile.blob"
    path.write_bytes(with_names(HOSTILE, HOSTILE))
    code_offset = next(s.offset for s in BlobFile(path.read_bytes()).elf.sections if s.name == HOSTILE)
    for arguments in (
        ["inspect", path, "--sections"],
        ["inspect", path, "--records"],
        ["inspect", path, "--at", code_offset],
        ["inspect", tmp_path],
        ["diff", path, samples.ABS_F16],
    ):
        text = run(*arguments)[1]
        assert MARKUP + r"\x1b[2J\x1b]0;title\x07\r\n\u202e[red]" in text
        assert all(line.isprintable() for line in text.split("\n"))
    assert run("inspect", path, "--json")[1]["inputs"][0]["name"] == HOSTILE


def test_what_is_remembered_is_what_is_found(tmp_path, monkeypatch):
    raw = BLOBS["abs_sqrt_abs"].read_bytes()
    patched = blobkit.open(raw).patch(RETURN_AT_ONCE, 1).to_bytes()
    found = [blobkit.open(one).inspect() for one in (raw, patched)]
    monkeypatch.setenv("BLOBKIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(remembering, "_FROM_RELOCATIONS", 0)
    assert [blobkit.open(one).inspect() for one in (raw, patched)] == found
    monkeypatch.setattr("blobkit.formats.blob.find_groups", None)  # so that only the cache can answer
    assert [blobkit.open(one).inspect() for one in (raw, patched)] == found
    assert blobkit.open(raw).patch(RETURN_AT_ONCE, 1).to_bytes() == patched
