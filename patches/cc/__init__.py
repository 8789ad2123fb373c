"""The open C compiler: clang parses and optimises, and this package's back end makes SHAVE code."""

from blobkit.patches.cc.compiler import Compilation, compile_c, stage_text, vector_definition
from blobkit.patches.cc.options import OPTIMIZATION_LEVELS, STAGES
from blobkit.patches.cc.report import LoopReport

__all__ = [
    "OPTIMIZATION_LEVELS",
    "STAGES",
    "Compilation",
    "LoopReport",
    "compile_c",
    "stage_text",
    "vector_definition",
]
