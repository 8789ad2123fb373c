"""Every NPU3720 blob of the corpus: its bytes, structure and results, and kernels moved between blobs."""

import io

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

import blobkit
from blobkit.formats.blob import BlobFile
from blobkit.formats.byte_map import iter_stretches
from blobkit.formats.tasks.schedule import DpuTask
from blobkit.oracle.flushes import without_subnormals
from tests.evidence import corpus_blobs
from tests.formats.corpus_models import evaluate, inputs_for
from tests.formats.loaded_state import loaded_state

every_blob = pytest.mark.parametrize("path", corpus_blobs())


@every_blob
def test_it_rebuilds_byte_for_byte(corpus, path):
    raw = path.read_bytes()
    blob, rebuilt = BlobFile(raw), b""
    for offset, size, kind, layout in iter_stretches(blob):
        assert kind != "unknown"
        rebuilt += layout.build(layout.parse(raw, offset)) if layout else raw[offset : offset + size]
    assert rebuilt == raw
    assert b"".join(blob.with_contents({s.index: bytes(s.data) for s in blob.elf.sections})) == raw


@every_blob
def test_it_verifies_and_has_the_relocations_that_pyelftools_finds(corpus, path):
    sections = ELFFile(io.BytesIO(path.read_bytes())).iter_sections("SHT_RELA")
    blob = blobkit.open(path)
    assert blob.inspect()["relocation_count"] == sum(section.num_relocations() for section in sections)
    assert blob.verify() == []


@every_blob
def test_it_computes_what_its_model_does(corpus, path):
    blob = blobkit.open(path)
    model = blobkit.read_model(corpus / "ir" / f"{path.stem}.xml")
    inputs = inputs_for(model)
    # 2026.0.0 compiles some models for a batch of one, and leaves the loop to OpenVINO.
    inputs = {port.name: inputs[port.name][: port.shape[0]] for port in blob.inputs}
    result = blob.run(inputs, backend="emulator")
    expected = evaluate(model, {name: without_subnormals(array) for name, array in inputs.items()})
    uses_dpu = any(isinstance(task, DpuTask) for task in blob._parsed.schedule.tasks)
    for name, wanted in expected.items():
        scale = 1 + (np.abs(wanted).max() if uses_dpu else np.abs(wanted))
        limit = 1e-6 if "f32kept" in path.stem else 5e-3
        assert (np.abs(result[name] - wanted) / scale).max() <= limit


def exp_twin(path):
    return path.with_name(path.name.replace("abs", "exp", 1))


PAIRS = [one for one in corpus_blobs() if one and "abs" in one.id and exp_twin(one.values[0]).exists()]


def transplanted(path):
    # Only in the chain do several groups differ in code from one of the other blob's.
    groups = {"group": 0, "kernel_group": 0} if "chain" in path.stem else {}
    return blobkit.open(path).patch(exp_twin(path), **groups), blobkit.open(exp_twin(path))


@pytest.mark.parametrize("path", PAIRS or [None])
def test_intels_exp_in_an_abs_blob_gives_the_exp_blobs_bits(corpus, path):
    patched, exp = transplanted(path)
    inputs = inputs_for(blobkit.read_model(corpus / "ir" / f"{path.stem}.xml"))
    got, expected, before = (
        blob.run(inputs, backend="emulator")["y"].tobytes() for blob in (patched, exp, blobkit.open(path))
    )
    assert got == expected != before
    assert patched.verify() == []
    assert patched._parsed.trailer.fields == blobkit.open(path)._parsed.trailer.fields


@pytest.mark.parametrize(
    "name", ["abs_f16_1x2048", "abs_f16_33x65", "abs_f32kept_33x65", "conv_abs_conv", "chain_abs_sqrt_abs"]
)
def test_where_both_are_split_alike_the_loaded_state_is_the_exp_blobs(corpus, name):
    path = corpus / "2026.5.1/3720" / f"{name}.blob"
    patched, exp = transplanted(path)
    assert (
        loaded_state(patched._parsed)
        == loaded_state(exp._parsed)
        != loaded_state(BlobFile(path.read_bytes()))
    )


def test_a_patched_export_keeps_a_valid_trailer(corpus):
    patched, _ = transplanted(corpus / "2026.0.0/3720/abs_f16_1x2048.blob")
    raw = patched.to_bytes()
    payload_size = int.from_bytes(raw[-13:-5], "little")
    assert raw.endswith(b"OVNPU")
    assert payload_size % 4096 == 0
    assert raw[payload_size : payload_size + 4] == b"\3\0\2\0"
    sections = ELFFile(io.BytesIO(raw)).iter_sections()
    assert max(section["sh_offset"] + section["sh_size"] for section in sections) <= payload_size


def test_a_kernel_from_a_compiler_with_the_other_descriptors_is_refused(corpus):
    new, old = (corpus / version / "3720/exp_f16_1x2048.blob" for version in ("2026.5.1", "2026.2.1"))
    with pytest.raises(blobkit.UnsupportedError, match=r"0x24 bytes.*0x28"):
        blobkit.open(new).patch(old)
