"""Blobs from Intel's compiler, which make_blobs.py makes: ten convolutions, then Abs."""

from pathlib import Path

BLOBS = {chip: Path(__file__).with_name(f"deep_abs_{chip}.blob") for chip in ("4000", "5010")}
