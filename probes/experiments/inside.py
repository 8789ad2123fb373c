"""For experiments whose kernels report from inside: a carrier, and the records that come back through it."""

from __future__ import annotations

import numpy as np

from blobkit import samples
from blobkit._base.errors import MissingToolError, UnsupportedError
from blobkit.blob import Blob
from blobkit.blob import open as open_blob
from blobkit.probes.discovery import Lab
from blobkit.probes.operations import OPERATIONS
from blobkit.probes.tools import Tools
from blobkit.running.arrays import Array

MARK = 0x0B10B417  # each invocation starts its record with this word
CHUNK_WORDS = 64  # the least that a record may count on


def carrier(lab: Lab) -> Blob:
    """An FP32 Abs, whose output reaches the host bit for bit. Its rows go to different tiles."""
    operation = OPERATIONS["Abs"]
    device = Tools(backend=lab.backend).device()
    try:
        return lab.compile(operation.graph("f32", (16, 128)), operation.config("f32"))
    except (MissingToolError, UnsupportedError):
        packaged = open_blob(samples.ABS_F32)
        chip = lab.chip or (device and device.chip) or packaged.chip
        if lab.openvino or lab.compiler in ("offline", "driver") or chip != packaged.chip:
            raise
        lab.used("the packaged Abs blob")
        return packaged


def records(lab: Lab, patched: Blob) -> list[Array]:
    """The words after each mark, as far as the next."""
    (port,) = patched.inputs
    result = patched.run([np.zeros(port.shape, np.float32)], backend=lab.backend, allow_unwritten=True)
    lab.used(
        f"the npu ({result.device})"
        if result.device
        else "the emulator, which shows blobkit's model and no device"
    )
    (words,) = (output.ravel().view(np.uint32) for output in result.values())
    return [part[1:] for part in np.split(words, np.flatnonzero(words == MARK))[1:]]
