"""Small blobs from Intel's compiler (made by tests/data/make_blobs.py), and the kernel of `blobkit demo`."""

from pathlib import Path

FOLDER = Path(__file__).parent
ABS_F32 = FOLDER / "abs_f32.blob"
ABS_F16 = FOLDER / "abs_f16.blob"
EXP_F16 = FOLDER / "exp_f16.blob"
GELU = FOLDER / "gelu.c"
