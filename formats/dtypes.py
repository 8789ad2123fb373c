"""Element types, by the short names that OpenVINO uses."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from blobkit._base.errors import UnsupportedError

if TYPE_CHECKING:
    import numpy as np

NUMPY_CODES = {
    "boolean": "?",
    **{f"f{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"<{kind}{bits // 8}" for kind in "iu" for bits in (8, 16, 32, 64)},
}


@lru_cache(maxsize=256)
def dtype_bits(name: str) -> int:
    """The width of an element. A type that blobkit does not know counts as bytes."""
    match = re.fullmatch(r"(?:bf|nf|f|i|u)(\d+)", name)
    return int(match[1]) if match else 8


def numpy_dtype(name: str) -> np.dtype[Any]:
    import numpy as np

    if name not in NUMPY_CODES:
        raise UnsupportedError(f"NumPy has no type for {name} elements", "Convert them inside the model.")
    return np.dtype(NUMPY_CODES[name])


def dtype_name(dtype: np.dtype[Any]) -> str:
    """The short name of a NumPy type, or NumPy's own name if there is none."""
    name = "boolean" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"
    return name if name in NUMPY_CODES else str(dtype)
