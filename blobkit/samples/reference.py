"""What gelu.c should compute: `blobkit check gelu.blob --against reference.py:gelu`."""

from typing import Any

import numpy as np


def gelu(x: Any) -> Any:
    x = x.astype(np.float64)
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
