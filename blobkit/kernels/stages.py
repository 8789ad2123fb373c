"""A look inside the open compiler: a kernel's code after one of its stages."""

from __future__ import annotations

from collections.abc import Sequence

from blobkit._base.clang import CSource
from blobkit._base.errors import InputError
from blobkit._base.files import StrPath
from blobkit.formats.chips import DEFAULT_CHIP
from blobkit.formats.kernels.descriptor import DEFAULT_DESCRIPTOR_SIZE
from blobkit.kernels.objects import KernelSpec
from blobkit.kernels.reading import Definitions
from blobkit.kernels.source import kernel_of
from blobkit.patches.cc import stage_text


def emit_stage(
    kernel: KernelSpec | bytes | StrPath,
    stage: str,
    *,
    optimization: str = "2",
    fast_math: bool = False,
    chip: str = DEFAULT_CHIP,
    descriptor_size: int = DEFAULT_DESCRIPTOR_SIZE,
    definitions: Definitions = (),
    include_dirs: Sequence[StrPath] = (),
) -> str:
    """What `blobkit cc --emit STAGE` writes. The text is for reading, and may change between releases."""
    source = kernel_of(kernel)
    if source.is_complete and (definitions or include_dirs):
        raise InputError("a KernelSpec's own settings cannot be overridden", "Put them in the KernelSpec.")
    code = source.with_settings(definitions, None, include_dirs).code
    if not isinstance(code, CSource):
        raise InputError("only C source goes through the compiler's stages", "`disasm` shows built code.")
    return stage_text(
        code,
        stage,
        descriptor_size=descriptor_size,
        optimization=optimization,
        fast_math=fast_math,
        chip=chip,
    )
