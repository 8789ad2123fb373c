"""The `movitools` toolchain: Intel's own SHAVE compiler, which the user supplies."""

from blobkit.patches.movitools.location import (
    MoviTools,
    default_directory,
    find_movitools,
    set_default_directory,
)

__all__ = ["MoviTools", "default_directory", "find_movitools", "set_default_directory"]
