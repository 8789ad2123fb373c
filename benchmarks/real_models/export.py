"""Write one model as OpenVINO IR, with its inputs. The arguments are FOLDER MODEL FORM.

This step alone needs torch, transformers, nncf and scikit-image, and it does not need blobkit.
"""

import os
import sys
from pathlib import Path

import numpy as np

from benchmarks.real_models.catalogue import MODELS, Row

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # NNCF reports through it too

TEXT = (
    "The ferry left the harbour an hour late, because fog lay on the water and nobody could see the buoys. "
    "Most passengers stayed below and drank coffee, while two children counted gulls on the upper deck. "
    "By noon the sky had cleared, and the island rose ahead with its white lighthouse and its three farms."
)
PHOTOS = ("chelsea", "astronaut", "coffee", "rocket", "immunohistochemistry")  # they ship with scikit-image
CROPS = 3  # of each photo; the first crop of all is the input, and the others calibrate
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
_SAMPLE_RATE = 16_000


def images(name):
    from skimage import data, transform

    side = MODELS[name].size
    crops = []
    for photo in (getattr(data, title)() for title in PHOTOS):
        extent = min(photo.shape[:2]) * 7 // 8
        for step in range(CROPS):
            top, left = ((length - extent) * step // CROPS for length in photo.shape[:2])
            crops.append(transform.resize(photo[top : top + extent, left : left + extent], (side, side)))
    mean, deviation = (0.5, 0.5) if name == "vit" else (_IMAGENET_MEAN, _IMAGENET_DEVIATION)
    return ((np.stack(crops) - mean) / deviation).transpose(0, 3, 1, 2).astype(np.float32, order="C")


def tokens(name, padded):
    from transformers import AutoTokenizer

    model = MODELS[name]
    tokenizer = AutoTokenizer.from_pretrained(model.source)
    padding = "max_length" if padded else False
    encoded = tokenizer([TEXT], padding=padding, truncation=True, max_length=model.size, return_tensors="np")
    return {key: value.astype(np.int64) for key, value in encoded.items()}


def spectrogram(name):
    """Of ten seconds of a gliding tone with harmonics, in noise."""
    from transformers import AutoFeatureExtractor

    time = np.arange(10 * _SAMPLE_RATE) / _SAMPLE_RATE
    phase = 2 * np.pi * (140 * time + 10 * np.sin(3 * time))
    tone = sum(np.sin(k * phase) / k for k in range(1, 12)) * np.sin(7 * time) ** 2
    sound = 0.1 * tone + np.random.default_rng(0).normal(0, 0.003, time.size)
    extractor = AutoFeatureExtractor.from_pretrained(MODELS[name].source)
    return extractor(sound, sampling_rate=_SAMPLE_RATE, return_tensors="np")["input_features"]


def pretrained(name, kind, inputs, output, **settings):
    """A module that takes `inputs` in order and gives one tensor."""
    import torch
    import transformers

    network = getattr(transformers, kind).from_pretrained(MODELS[name].source, dtype=torch.float32)

    class Plain(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network.get_encoder() if name == "whisper" else network

        def forward(self, *tensors):
            return self.network(**dict(zip(inputs, tensors, strict=True)), **settings)[output]

    return Plain().eval(), inputs, [output]


def build(name):
    """The torch module, its inputs by name, and its outputs' names."""
    if name in ("minilm", "distilbert"):
        inputs = tokens(name, padded=True)
        if name == "distilbert":
            inputs.pop("token_type_ids", None)
        return pretrained(name, "AutoModel", inputs, "last_hidden_state")
    if name == "smollm2":
        return pretrained(name, "AutoModelForCausalLM", tokens(name, padded=False), "logits", use_cache=False)
    if name == "whisper":
        return pretrained(name, "AutoModel", {"input_features": spectrogram(name)}, "last_hidden_state")
    batch = images(name)
    if name == "dinov2":
        return pretrained(name, "AutoModel", {"pixel_values": batch[:1]}, "last_hidden_state")
    if MODELS[name].source:
        return pretrained(name, "AutoModelForImageClassification", {"pixel_values": batch[:1]}, "logits")
    from benchmarks.real_models.seeded import Detector, UNet, seeded

    if name == "detector":
        return seeded(Detector, batch), {"image": batch[:1]}, ["boxes", "scores"]
    return seeded(UNet, batch), {"image": batch[:1]}, ["logits"]


def converted(row):
    import openvino as ov
    import torch

    module, inputs, outputs = build(row.model)
    example = tuple(map(torch.from_numpy, inputs.values()))
    with torch.no_grad():
        model = ov.convert_model(module, example_input=example, input=[x.shape for x in inputs.values()])
    for port, name in zip([*model.inputs, *model.outputs], [*inputs, *outputs], strict=True):
        port.get_tensor().set_names({name})
    np.savez(row.inputs, **inputs)
    return model


def quantised(row):
    import nncf
    import openvino as ov

    model = ov.Core().read_model(Row(row.folder, row.model, "fp16").ir)
    if row.form == "w8":
        return nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT8_ASYM)
    if row.form == "w4":
        return nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT4_SYM, group_size=64)
    samples = [image[None] for image in images(row.model)[1:]]
    kind = nncf.ModelType.TRANSFORMER if row.model in ("vit", "dinov2") else None
    device = nncf.TargetDevice.NPU
    return nncf.quantize(
        model, nncf.Dataset(samples), subset_size=len(samples), model_type=kind, target_device=device
    )


def main(folder, name, form):
    import openvino as ov

    row = Row(Path(folder), name, form)
    row.ir.parent.mkdir(parents=True, exist_ok=True)
    model = converted(row) if form == "fp16" else quantised(row)
    partial = row.ir.with_name("partial.xml")
    ov.save_model(model, partial, compress_to_fp16=True)
    partial.with_suffix(".bin").replace(row.ir.with_suffix(".bin"))
    partial.replace(row.ir)  # last, since it marks the step as done


if __name__ == "__main__":
    main(*sys.argv[1:])
