"""Files that onnxruntime-openvino 1.24.1 wrote for one Abs, with `ep.context_embed_mode` 1 and 0.

Without a device it compiles only for the CPU, but the wrappers are the same.
"""

from pathlib import Path

import pytest

import blobkit
from blobkit import samples
from blobkit.formats.wrappers.parts import find_parts
from tests.formats.wrappers import builders

FOLDER = Path(__file__).parent / "onnx_runtime"
EMBEDDED, EXTERNAL, BINARY = "emb_ctx.onnx", "ext_ctx.onnx", "ext_ctx_OpenVINOExecutionProvider.bin"


@pytest.mark.parametrize("name", [EMBEDDED, EXTERNAL, BINARY])
def test_a_context_for_the_cpu_is_refused_by_name(name):
    with pytest.raises(blobkit.UnsupportedError, match="holds a model for the CPU or GPU"):
        blobkit.open(FOLDER / name)


@pytest.mark.parametrize(
    ("name", "outer"),
    [(EMBEDDED, ["onnx-epcontext", "onnxruntime-context"]), (BINARY, ["onnxruntime-context"])],
)
def test_a_blob_in_their_place_is_found_and_patched(name, outer):
    (part,) = find_parts((FOLDER / name).read_bytes())
    assert b"<cnndata>" in bytes(part.data[:128])  # how the CPU plugin's export starts
    blob = blobkit.open(b"".join(part.rewrap([builders.export(samples.ABS_F16.read_bytes())])))
    assert blob.diff(samples.ABS_F16) == []
    report = blobkit.open(blob.patch(samples.EXP_F16).to_bytes()).inspect()
    assert [wrapper["kind"] for wrapper in report["wrappers"]][:-1] == outer
    assert report["groups"][0]["kernel"]["name"] == "activation_exp"
