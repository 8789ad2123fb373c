"""The open C compiler: clang parses and optimises, and this package's back end makes SHAVE code."""

from blobkit.patches.cc.compiler import Compilation, compile_c, stage_text
from blobkit.patches.cc.options import OPTIMIZATION_LEVELS, STAGES

__all__ = ["OPTIMIZATION_LEVELS", "STAGES", "Compilation", "compile_c", "stage_text"]
