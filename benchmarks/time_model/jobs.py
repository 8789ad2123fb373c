"""Whole jobs that others timed on real NPUs, and how each is rebuilt. NOTICE names the sources."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import blobkit as npu
from benchmarks.time_model import networks

# The published loops are MoviTools' and take an element at a time, so these must not become vectors.
_LOOP = """
#include <blobkit/kernel.h>
BLOBKIT_KERNEL(args) {
    const volatile __fp16 *x = bk_data(args, 0);
    volatile __fp16 *y = bk_data(args, 1);
    #pragma clang loop unroll(disable)
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) y[i] = %s;
}
"""


@dataclass(frozen=True)
class Job:
    chip: str
    name: str
    published_ms: float
    build: Callable[[str], npu.Blob]
    fitted: bool = False  # whether the costs were chosen to match it

    @property
    def file(self):
        return f"{self.chip} {self.name}.blob"


def network(function, shape, dtype=np.float32):
    def build(chip):
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.xml")
            networks.ov.save_model(networks.model(function, shape, dtype), path)
            return npu.compile_model(path, chip=chip, compiler="offline").blob

    return build


def product(rows, inner, columns, form):
    return network(partial(networks.product, columns=columns, form=form), [rows, inner], np.float16)


def loop(rows, value):
    def build(chip):
        x = npu.input("x", shape=(rows, 576), dtype="f16")
        y = npu.custom(x, source=(_LOOP % value).encode(), name="y")
        return npu.compile(npu.Graph([x], [y]), chip=chip, compiler="offline", optimization="s").blob

    return build


def _difference(x):
    return networks.ops.subtract(x, networks.weights(*x.get_output_shape(0)))


JOBS = (
    Job("4000", "product 1x1024x1024 FP16", 0.227, product(1, 1024, 1024, "FP16"), fitted=True),
    Job("4000", "product 1x1024x1024 W8A16", 0.212, product(1, 1024, 1024, "W8A16")),
    Job("4000", "product 1x1024x1024 W8A8", 0.217, product(1, 1024, 1024, "W8A8")),
    Job("4000", "product 128x1024x1024 FP16", 0.319, product(128, 1024, 1024, "FP16"), fitted=True),
    Job("4000", "product 128x1024x1024 W8A16", 0.331, product(128, 1024, 1024, "W8A16")),
    Job("4000", "product 128x1024x1024 W8A8", 0.303, product(128, 1024, 1024, "W8A8")),
    Job("4000", "copy loop 32x576", 0.295, loop(32, "x[i]")),
    Job("4000", "copy loop 256x576", 0.577, loop(256, "x[i]")),
    Job("4000", "copy loop 512x576", 0.829, loop(512, "x[i]"), fitted=True),
    Job("4000", "zero loop 32x576", 0.311, loop(32, "0")),
    Job("4000", "zero loop 256x576", 0.429, loop(256, "0")),
    Job("4000", "zero loop 512x576", 0.620, loop(512, "0")),
    Job("5010", "ResNet-18", 1.10, network(networks.resnet18, [1, 3, 224, 224]), fitted=True),
    Job("5010", "VGG-19 at 512", 15.72, network(networks.vgg19_density, [1, 3, 512, 512]), fitted=True),
    Job("5010", "RepVGG-B1g2", 3.15, network(networks.repvgg_b1g2, [1, 3, 224, 224])),
    Job("5010", "EfficientNet-B0", 1.11, network(networks.efficientnet_b0, [1, 3, 224, 224])),
    Job("5010", "ResNet-50 at 448", 5.79, network(networks.resnet50, [1, 3, 448, 448])),
    Job("3720", "ByteTrack 1x1, carrier alone", 0.57, network(_difference, [1, 1152]), fitted=True),
    Job("3720", "NMS, carrier alone", 0.37, network(networks.ops.abs, [2, 2048], np.float16), fitted=True),
    Job("3720", "product 256x5120x17408 W8A8", 8.8, product(256, 5120, 17408, "W8A8")),
    Job("5010", "wav2vec2 encoder", 6.97, network(networks.wav2vec2_encoder, [1, 49, 768])),
    Job("5010", "wav2vec2 front end", 7.53, network(networks.wav2vec2_front_end, [1, 16000])),
    Job("5010", "EDSR-base x4", 18.18, network(networks.edsr_base, [1, 3, 128, 128])),
    Job("5010", "DINOv2-small at 448", 27.55, network(networks.dinov2_small, [1, 3, 448, 448])),
    Job("3720", "product 2048x5120x17408 W8A8", 49, product(2048, 5120, 17408, "W8A8"), fitted=True),
)
