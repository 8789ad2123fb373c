"""The prototype interpreter, where it is present: an outside check that shares nothing with the core."""

import importlib
import sys
from unittest import mock

import numpy as np

from tests.evidence import SHARED, from_shared

PROTOTYPES = SHARED / "prototypes"


class _Bus:
    def __init__(self, memory):
        self.memory = memory

    def read(self, address, size):
        return self.memory.view(address, size).tobytes()

    def write(self, address, data):
        self.memory.view(address, len(data))[:] = np.frombuffer(data, np.uint8)


def run_prototype(kernel, staged):
    """Run a staged call, and return its cycles."""
    from_shared(PROTOTYPES.name)
    with (
        mock.patch.multiple(sys, path=[str(PROTOTYPES), *sys.path], dont_write_bytecode=True),
        np.errstate(all="ignore"),
    ):
        core = importlib.import_module("interp").Core(kernel.text, _Bus(staged.memory))
        return core.run(staged.call.parameters.start, staged.call.stack.stop, entry=kernel.entry)
