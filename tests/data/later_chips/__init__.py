"""Blobs from Intel's compiler, by make_blobs.py: Abs after ten convolutions, and of an FP32 input."""

from pathlib import Path

BLOBS = {chip: Path(__file__).with_name(f"deep_abs_{chip}.blob") for chip in ("4000", "5010")}
FP32_BLOBS = {chip: Path(__file__).with_name(f"abs_converted_{chip}.blob") for chip in BLOBS}
