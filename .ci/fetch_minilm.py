"""Download the model that the tests of whole networks use into a folder, and print its path."""

import os
import sys

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

from huggingface_hub import hf_hub_download

print(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", local_dir=sys.argv[1]))
