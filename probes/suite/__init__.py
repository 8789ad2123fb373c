"""Hardware validation: a fixed list of checks, each run on the emulator and then on the device."""
