"""Intel's kernels, the peer in two benchmarks, taken from its compiler when they run."""

from functools import cache

from blobkit.formats.kernels.library import extract_kernels
from blobkit.intel.install import DEFAULT_VERSION, find_installation


@cache
def activation_kernels():
    """The NPU3720 ELFs by names such as "abs". Empty without `blobkit setup`."""
    installation = find_installation(DEFAULT_VERSION)
    kernels = extract_kernels(installation.compiler_library) if installation else {}
    prefix, suffix = "activation_", "_3720xx"
    return {
        name[len(prefix) : -len(suffix)]: image
        for name, image in kernels.items()
        if name.startswith(prefix) and name.endswith(suffix)
    }
