"""A plugin that runs every Program of other suites on the stand-in NPU, whichever backend it asks for.

pytest -p tests.device.everywhere tests/compiling
"""

from dataclasses import replace
from functools import partial

import pytest

from blobkit.programs import program
from blobkit.running.backends import open_session
from tests.device.fixtures import stand_in  # noqa: F401

jobs = []


class Disguised:
    """The NPU's session with the emulator's name and cycle count, which those suites check."""

    backend = "emulator"

    def __init__(self, npu, blob, *_, **__):
        self.npu, self.session = npu, open_session(blob, "npu")
        self.allocate, self.close = self.session.allocate, self.session.close

    def run(self, inputs, outputs=None):
        result = self.session.run(inputs, outputs)
        return replace(result, backend=self.backend, shave_cycles=self.npu.last_emulation.shave_cycles)


@pytest.fixture(autouse=True)
def programs_run_on_the_stand_in(stand_in, monkeypatch):  # noqa: F811
    monkeypatch.setattr(program, "open_session", partial(Disguised, stand_in))
    yield
    jobs.extend(stand_in.jobs)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"{len(jobs)} jobs ran on the stand-in NPU")
