"""A gap in the emulator is blobkit's limit, and no finding about the user's blob."""

from pathlib import Path

import numpy as np
import pytest

import blobkit
from blobkit.formats.kernels.kernel_elf import write_kernel_elf
from blobkit.formats.shave.assembler import assemble

SAMPLE = Path(blobkit.__file__).with_name("samples") / "abs_f16.blob"


@pytest.fixture
def guessing():
    """A blob whose kernel reaches an instruction that the emulator will not guess at."""
    return blobkit.open(SAMPLE).patch(write_kernel_elf(assemble("IAU.RAW3 0x1e\nBRU.JMP i30\nNOP 6")))


def test_it_has_its_own_error_and_advice(guessing):
    (port,) = guessing.inputs
    with pytest.raises(
        blobkit.NotModelled, match=r"(?s)invocation 0.*IAU.RAW3.*limit of blobkit's"
    ) as caught:
        guessing.run([np.ones(port.shape, np.float16)], backend="emulator")
    assert isinstance(caught.value, blobkit.UnsupportedError)
    assert not isinstance(caught.value, blobkit.KernelFault)


def test_the_command_line_does_not_exit_with_a_finding(cli, guessing):
    guessing.save("guessing.blob")
    np.save("x.npy", np.ones(guessing.inputs[0].shape, np.float16))
    finished = cli(
        "run", "guessing.blob", "--input", "x.npy", "-o", "y.npy", "--backend", "emulator", "--json"
    )
    assert (finished.code, finished.json["kind"]) == (2, "limit")
    assert "limit: guessing.blob: " in finished.err
