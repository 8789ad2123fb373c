"""The right answer, on the host: the emulator, the host build and comparison."""
