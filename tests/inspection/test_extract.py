"""extract: everything comes out, and nothing lands outside the folder."""

import pytest

import blobkit
from blobkit import samples
from blobkit.formats.blob import BlobFile
from blobkit.inspection import extraction
from tests.data import BLOBS
from tests.formats.wrappers import builders as b
from tests.inspection.support import HOSTILE, with_names

ABS, MLP = samples.ABS_F16.read_bytes(), BLOBS["mlp"].read_bytes()


def test_it_writes_the_blob_its_sections_constants_and_kernels(run, tmp_path):
    (tmp_path / "entry").write_bytes(b.cache_entry(b.export(MLP)))
    out = tmp_path / "new" / "folder é"
    code, report = run("extract", tmp_path / "entry", "-o", out, "--json")
    assert code == 0
    assert sorted(report["files"]) == sorted(
        p.relative_to(out).as_posix() for p in out.rglob("*") if p.is_file()
    )
    assert ((out / "bare.blob").read_bytes(), (out / "export.blob").read_bytes()) == (MLP, b.export(MLP))
    for section in BlobFile(MLP).elf.sections:
        files = [path.read_bytes() for path in out.glob(f"*/{section.index:03}_*.bin")]
        assert files == [section.data] * bool(len(section.data))
    assert len(list(out.glob("constants/*ConstIO*"))) == 1
    kernel = out / "kernels/000_activation_abs.elf"
    assert blobkit.open(BLOBS["exp_f16"]).patch(kernel).disassemble() == blobkit.open(MLP).disassemble()


def test_each_inner_blob_gets_a_folder(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "llm").write_bytes(b.npuw_records(b.export(ABS), b.export(MLP)))
    assert "001_1/bare.blob" in run("extract", "llm")[1]
    assert [path.read_bytes() for path in sorted(tmp_path.glob("llm.extracted/*/bare.blob"))] == [ABS, MLP]
    assert run("extract", "llm#1", "-o", "one")[0] == 0
    assert (tmp_path / "one/bare.blob").read_bytes() == MLP


@pytest.mark.parametrize(
    "name", ["../../up", "/absolute", "..\\..\\up", "C:\\x", "..", "NUL", "a" * 999, HOSTILE], ids=range(8)
)
def test_no_name_leads_outside_the_folder(name, tmp_path):
    raw = b.context_binary({name: with_names("x", name), "other": ABS})
    out = tmp_path / "a" / "b" / "out"
    written = blobkit.open(raw).extract(out)
    assert sorted(written) == sorted(path for path in tmp_path.rglob("*") if path.is_file())
    for path in written:
        parts = path.resolve().relative_to(out.resolve()).parts
        assert all(
            part.isascii() and part[0].isalnum() and ".." not in part and len(part) < 99 for part in parts
        )


def test_a_folder_with_content_is_left_alone(run, tmp_path):
    (tmp_path / "bare.blob").write_bytes(b"mine")
    for output in (tmp_path, tmp_path / "bare.blob"):
        code, text = run("extract", samples.ABS_F16, "-o", output)
        assert (code, "not an empty folder" in text) == (2, True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"mine"]


def test_unpacking_too_much_is_refused_before_anything_is_written(tmp_path):
    raw = b.context_binary({"a": ABS + bytes(1)}, copies=4000)
    with pytest.raises(blobkit.UnsupportedError, match="would pass the limit"):
        blobkit.open(raw).extract(tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(blobkit.InputError, match="cannot write"):
        extraction.write_files(tmp_path / "out", [(("a",), b"1"), (("a", "b"), b"2")])
    assert not list(tmp_path.iterdir())
