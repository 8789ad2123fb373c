"""The ACT-SHAVE instruction set: forms, packets, timing, and the text they are written in."""
