"""The models, the forms that they are measured in, and where the files of each are kept."""

from dataclasses import dataclass
from pathlib import Path

CHIPS = ("3720", "4000", "5010")
FORMS = {"fp16": "FP16", "w8": "int8 weights", "w4": "int4 weights", "int8": "all int8"}
_TRANSFORMER = ("fp16", "w8", "w4")
_CONVOLUTIONAL = ("fp16", "w8", "int8")  # NNCF makes int4 weights only for matrix products


@dataclass(frozen=True)
class Model:
    title: str
    source: str | None  # its name on Hugging Face; None if it is built here, with seeded weights
    size: int  # tokens, audio frames, or the side of the image
    forms: tuple[str, ...]


MODELS = {
    "minilm": Model("MiniLM", "sentence-transformers/all-MiniLM-L6-v2", 128, _TRANSFORMER),
    "distilbert": Model("DistilBERT", "distilbert/distilbert-base-uncased", 64, _TRANSFORMER),
    "smollm2": Model("SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct", 32, _TRANSFORMER),
    "whisper": Model("Whisper-tiny's encoder", "openai/whisper-tiny", 3000, _TRANSFORMER),
    "resnet50": Model("ResNet-50", "microsoft/resnet-50", 224, _CONVOLUTIONAL),
    "vit": Model("ViT-base", "google/vit-base-patch16-224", 224, tuple(FORMS)),
    "dinov2": Model("DINOv2-small", "facebook/dinov2-small", 224, tuple(FORMS)),
    "detector": Model("YOLO-like detector", None, 320, _CONVOLUTIONAL),
    "unet": Model("UNet", None, 128, _CONVOLUTIONAL),
}
# For two tiles, Intel's compiler fails on the rotary positions of the keys (in UnrollPermuteDMA).
BUILD_FLAGS = {("smollm2", "3720"): '--config NPU_TILES="1"'}


@dataclass(frozen=True)
class Row:
    """One model in one form on one chip."""

    folder: Path
    model: str
    form: str
    chip: str = ""

    def __str__(self):
        return f"{self.model} {self.form} {self.chip}".strip()

    @property
    def inputs(self):
        return self.folder / self.model / "inputs.npz"

    @property
    def ir(self):
        return self.folder / self.model / f"{self.form}.xml"

    @property
    def expected(self):
        return self.ir.with_suffix(".expected.npz")

    @property
    def blob(self):
        return self.ir.with_suffix(f".{self.chip}.blob")

    @property
    def result(self):
        return self.ir.with_suffix(f".{self.chip}.json")
