"""Every wrapper opens wherever a blob is accepted, and a patch keeps it valid or says to extract."""

import random
import struct
import warnings

import numpy as np
import pytest

import blobkit
from blobkit import samples
from blobkit.formats.blob import BlobFile
from blobkit.formats.byte_map import iter_stretches
from blobkit.formats.wrappers.parts import find_parts
from tests.data import BLOBS
from tests.formats.test_damage import mutate
from tests.formats.wrappers import builders as b

ABS, EXP = samples.ABS_F16.read_bytes(), BLOBS["exp_f16"].read_bytes()
MLP = BLOBS["mlp"].read_bytes()

# How each wraps a bare blob, the kinds that it then has, and the part that the blob is.
REWRAPPED = {
    "padded": (b.padded, [], None),
    "unknown tail": (lambda raw: raw + b"tail", [], None),
    "export 1.0": (b.export_1_0, ["openvino-export"], None),
    **{f"export 2.{n}": (lambda raw, n=n: b.export(raw, n), ["openvino-export"], None) for n in range(8)},
    "export 2.9": (lambda raw: b.export(raw, 9, future=b"\1\2\3"), ["openvino-export"], None),
    "weightless": (lambda raw: b.export(raw, inits=[MLP]), ["openvino-export"], None),
    "init schedule": (lambda raw: b.export(MLP, inits=[raw, MLP]), ["openvino-export"], "init0"),
    "cache": (lambda raw: b.cache_entry(b.export(raw)), ["openvino-cache", "openvino-export"], None),
    "old cache": (lambda raw: b.cache_entry(raw, alignment=0), ["openvino-cache"], None),
    "npuw stream": (
        lambda raw: b.npuw_stream(b.export(raw), b.export(MLP)),
        ["npuw", "openvino-export"],
        "0",
    ),
    "cached npuw": (
        lambda raw: b.cache_entry(b.npuw_records(b.export(MLP), b.export(raw), b.export(MLP))),
        ["openvino-cache", "npuw", "openvino-export"],
        "1",
    ),
    "onnx": (
        lambda raw: b.onnx_model(b.export(MLP), b.export(raw)),
        ["onnx-epcontext", "openvino-export"],
        "node1",
    ),
    "driver sha1": (b.driver_entry, ["driver-cache"], None),
}
TO_EXTRACT = {
    "driver cityhash": (lambda raw: b.driver_entry(raw, 80), ["driver-cache"], None),
    "driver, wrong sha1": (lambda raw: raw + b"a" * 40, ["driver-cache"], None),
    "llm": (lambda raw: b.npuw_stream(b.export(raw), tag=b"LLMCMO"), ["npuw-llm", "openvino-export"], None),
    "program": (b.bundle, ["bundle"], None),
    "prepared": (lambda raw: b.bundle(raw, "carrier.blob", "npunlock.prepared.v1"), ["bundle"], None),
}
CONTEXTS = {
    "context": (
        lambda raw: b.context_binary({"a": b.export(raw), "b": b.export(MLP)}),
        ["onnxruntime-context", "openvino-export"],
        "a",
    ),
    "embedded context": (
        lambda raw: b.onnx_model(b.context_binary({"a": b.export(raw)})),
        ["onnx-epcontext", "onnxruntime-context", "openvino-export"],
        None,
    ),
}
ALL = REWRAPPED | TO_EXTRACT | CONTEXTS


def opened(raw, part):
    return blobkit.open(raw).parts[part] if part else blobkit.open(raw)


@pytest.fixture(scope="module")
def patched_bare():
    return blobkit.open(ABS).patch(EXP).to_bytes()


@pytest.mark.parametrize("name", ALL)
def test_it_opens_as_a_blob_and_gives_its_kernel(name, tmp_path, patched_bare):
    wrap, kinds, part = ALL[name]
    assert [wrapper["kind"] for wrapper in opened(wrap(ABS), part).inspect()["wrappers"]] == kinds
    assert opened(wrap(ABS), part).diff(ABS) == []
    path = tmp_path / "donor.c"  # the name says nothing
    path.write_bytes(wrap(EXP))
    assert blobkit.open(ABS).patch(f"{path}#{part}" if part else path).to_bytes() == patched_bare


@pytest.mark.parametrize("name", REWRAPPED)
def test_a_patched_wrapper_is_the_wrapper_of_the_patched_blob(name, patched_bare):
    wrap, _, part = REWRAPPED[name]
    assert opened(wrap(ABS), part).patch(EXP).to_bytes() == wrap(patched_bare)


@pytest.mark.parametrize("name", CONTEXTS)
def test_a_patched_context_binary_keeps_its_other_blobs(name, patched_bare):
    wrap, _, part = CONTEXTS[name]
    before, after = map(find_parts, (wrap(ABS), opened(wrap(ABS), part).patch(EXP).to_bytes()))
    assert [bytes(one.data) for one in after] == [b.padded(patched_bare), *(one.data for one in before[1:])]
    assert after[0].layers[-2][1].offset % (1 << 16) == 0


@pytest.mark.parametrize("name", TO_EXTRACT)
def test_the_others_say_to_extract(name, tmp_path):
    blob = blobkit.open(TO_EXTRACT[name][0](ABS))
    with pytest.raises(blobkit.UnsupportedError, match="blobkit extract"):
        blob.patch(EXP)
    blob.extract(tmp_path)
    assert (tmp_path / "bare.blob").read_bytes() == ABS


def test_a_wrapped_blob_runs():
    x = np.linspace(-1, 1, 33 * 65).astype(np.float16).reshape(33, 65)
    blob = opened(ALL["cached npuw"][0](ABS), "1")
    assert np.array_equal(blob.run(x, backend="emulator").outputs["y"], abs(x))


def test_several_blobs_need_a_choice(tmp_path):
    path = tmp_path / "llm #1.bin"
    path.write_bytes(b.npuw_records(b.export(ABS), b.export(MLP)))
    whole = blobkit.open(path)
    assert [(row["part"], row["name"]) for row in whole.inspect()["parts"]] == [
        ("0", "abs_f16"),
        ("1", "mlp"),
    ]
    assert (whole.verify(), whole.diff(whole)) == ([], [])
    with pytest.raises(blobkit.InputError, match=r"(?s)holds 2 blobs.*#PART.*0, 1"):
        whole.patch(EXP)
    with pytest.raises(blobkit.InputError, match="has no part 2"):
        blobkit.open(f"{path}#2")
    assert blobkit.load(f"{path}#1").blob.diff(f"{path}#1") == []
    patched = blobkit.open(f"{path}#0").patch(EXP)
    assert [difference.subject for difference in whole.diff(patched.to_bytes())] == [
        "part 0: kernel of group 0"
    ]
    for made_from_it in (patched, blobkit.open(EXP).patch(f"{path}#0")):
        with pytest.raises(blobkit.InputError, match="overwrite"):
            made_from_it.save(path)


def test_an_onnx_model_leads_to_the_file_beside_it(tmp_path):
    (tmp_path / "context.bin").write_bytes(b.context_binary({"a": b.export(ABS)}))
    model = tmp_path / "model_ctx.onnx"
    model.write_bytes(b.onnx_model(b"context.bin", b"context.bin", embedded=False))
    assert blobkit.open(model).diff(ABS) == []
    with pytest.raises(blobkit.UnsupportedError, match=r"context\.bin, which is the file to patch"):
        blobkit.open(model).patch(EXP)
    with pytest.raises(blobkit.InputError, match="by its path"):
        blobkit.open(model.read_bytes())
    (tmp_path / "inner").mkdir()
    for name in ("../context.bin", "..\\context.bin", str(tmp_path / "context.bin"), "C:context.bin"):
        (tmp_path / "inner/m.onnx").write_bytes(b.onnx_model(name.encode(), embedded=False))
        with pytest.raises(blobkit.UnsupportedError, match="outside the model's folder"):
            blobkit.open(tmp_path / "inner/m.onnx")


def nested(raw, depth):
    return nested(b.cache_entry(raw, alignment=0), depth - 1) if depth else raw


REFUSED = {
    "encrypted export": b.export(bytes(5000), encrypted=1),
    "may be encrypted": b.export(b"\x5a" * 5000, minor=3),
    "LLVM code or bytecode": b.export(ABS, payload_type=1),
    "pre-ELF": struct.pack("<I4s", 24, b"BLOB") + bytes(100),
    "Myriad X": b"\x7fELF".ljust(52, b"\0") + struct.pack("<I", 9709) + bytes(100),
    "CPU or GPU": b.cache_entry(bytes(48) + b"<net/>"),
    "QNN": b.onnx_model(b"context", source=b"QNNExecutionProvider"),
    "ONNX model that is not compiled": b.onnx_model(b"", op_type=b"Abs"),
    "OpenVINO IR": b.onnx_model(b'<?xml version="1.0"?><net/>'),
    "NPUW export holds no": b.npuw_stream(b"\x5a" * 100),
    "6 levels": nested(ABS, 7),
    "only as the outermost": b.bundle(b.bundle(ABS)),
    "4,096 blobs": b.context_binary({"a": ABS}, copies=5000),
    "limit of 4,096": b.context_binary({"a": b.context_binary({"a": ABS}, 8, 4000)}, 8, 4000),
    "100,000 fields": b"\x08\x0a" * 200_000,
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_no_blob_is_refused_by_name(name):
    for use in (blobkit.open, blobkit.open(ABS).patch):
        with pytest.raises(blobkit.InputError, match=name):
            use(REFUSED[name])


def test_a_bundle_that_unpacks_to_too_much_is_refused():
    raw = bytearray(b.bundle(ABS))
    struct.pack_into("<I", raw, raw.rindex(b"PK\x01\x02") + 24, 3 << 30)
    with pytest.raises(blobkit.UnsupportedError, match="unpacked bytes"):
        blobkit.open(raw)


def test_a_real_cpu_cache_entry_is_refused_by_name(tmp_path):
    openvino = pytest.importorskip("openvino")
    from openvino import opset13

    x = opset13.parameter([4], np.float32)
    core = openvino.Core()
    core.compile_model(openvino.Model([opset13.absolute(x)], [x]), "CPU", {"CACHE_DIR": str(tmp_path)})
    with pytest.raises(blobkit.UnsupportedError, match="CPU or GPU"):
        blobkit.open(next(tmp_path.glob("*.blob")))


def rebuilt(blob):
    """Each record parsed and built again, and the bytes between them, none of which may be unexplained."""
    out = bytearray()
    for offset, size, kind, layout in iter_stretches(blob):
        assert (offset, kind != "unknown") == (len(out), True)
        out += layout.build(layout.parse(blob.raw, offset)) if layout else blob.raw[offset : offset + size]
    return out


def test_every_file_of_the_corpus_is_rewritten_byte_for_byte(corpus):
    refused = {}
    for path in sorted(corpus.glob("**/*.blob")):
        raw = path.read_bytes()
        try:
            blobs = [BlobFile(raw, part) for part in find_parts(raw)]
        except blobkit.UnsupportedError as error:
            refused[path.name] = error.cause[:27]
            continue
        for blob in blobs:
            contents = {section.index: bytes(section.data) for section in blob.elf.sections}
            assert b"".join(blob.with_contents(contents)) == raw, path
            assert "unknown" not in {stretch.kind for stretch in iter_stretches(blob)}, path
    assert refused == {"encrypted_xor5a_2026.5.1.blob": "this is an encrypted export"}


@pytest.mark.parametrize("pattern", ["wrappers/[nw]*", "rare/scatter*", "2026.*/[45]*/conv_abs_conv.blob"])
def test_records_are_built_again_as_they_were(corpus, pattern):
    for path in corpus.glob(pattern):
        raw = path.read_bytes()
        assert rebuilt(BlobFile(raw, find_parts(raw)[-1])) == raw, path


def test_real_wrappers_stay_valid_when_patched(corpus):
    for path in sorted((corpus / "wrappers").glob("[!e]*.blob")):
        whole = blobkit.open(path)
        blob = next(part for part in whole.parts.values() or [whole] if part.inspect()["groups"])
        patched = blobkit.open(blob.patch(blob.kernel_elf(0), 0).to_bytes())
        assert len(patched.to_bytes()) > path.stat().st_size
        assert (patched.verify(), patched.diff(whole)) == ([], []), path
        assert patched.inspect()["wrappers"] == whole.inspect()["wrappers"]


@pytest.mark.parametrize(
    "name", ["export 2.7", "weightless", "cached npuw", "npuw stream", "onnx", "program", *CONTEXTS]
)
def test_mutations_raise_only_our_errors(name, rounds=60, seed=0):
    raw, chance = ALL[name][0](ABS), random.Random(seed)
    starts = [part.locate(memoryview(raw))[1] for part in find_parts(raw)]
    ends = [at + len(part.data) for at, part in zip(starts, find_parts(raw), strict=True)]
    edges = [range(max(at - 60, 0), at + 8) for at in starts] + [
        range(at, min(at + 200, len(raw))) for at in ends
    ]
    stretches = [range(120), range(len(raw) - 200, len(raw)), *filter(None, edges)]
    refusals = 0
    for _ in range(rounds):
        damaged = mutate(raw, stretches, chance)
        try:
            whole = blobkit.open(
                damaged[: chance.choice([None] * 7 + [chance.choice(chance.choice(stretches))])]
            )
            whole.inspect()
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", blobkit.BlobkitWarning)
                whole.parts.get(ALL[name][2], whole).patch(EXP, 0).inspect()
        except blobkit.BlobkitError:
            refusals += 1
    assert refusals
