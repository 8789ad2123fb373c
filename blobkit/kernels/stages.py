"""A look inside the open compiler: a kernel's code after one of its stages, and what became of its loops."""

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
from blobkit.kernels.standalone import Scalars, extension_for
from blobkit.patches.cc import LoopReport, compile_c, stage_text
from blobkit.patches.toolchains import Target, source_for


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
    return stage_text(
        _c_source(kernel, definitions, include_dirs),
        stage,
        descriptor_size=descriptor_size,
        optimization=optimization,
        fast_math=fast_math,
        chip=chip,
    )


def explain_loops(
    kernel: KernelSpec | bytes | StrPath,
    *,
    optimization: str = "2",
    fast_math: bool = False,
    chip: str = DEFAULT_CHIP,
    descriptor_size: int = DEFAULT_DESCRIPTOR_SIZE,
    definitions: Definitions = (),
    include_dirs: Sequence[StrPath] = (),
    scope: str | int | None = None,
    scalars: Scalars | None = None,
    operands: int | None = None,
) -> tuple[LoopReport, ...]:
    """What the open compiler makes of each innermost loop, in the order of the source.

    The last three describe the node, as for `compile_kernel`.
    """
    source = _c_source(kernel, definitions, include_dirs)
    return compile_c(
        source_for(source, Target(extension=extension_for(source, scope, scalars, operands))),
        descriptor_size=descriptor_size,
        optimization=optimization,
        fast_math=fast_math,
        chip=chip,
    ).loops


def _c_source(
    kernel: KernelSpec | bytes | StrPath, definitions: Definitions, include_dirs: Sequence[StrPath]
) -> CSource:
    source = kernel_of(kernel)
    if source.is_complete and (definitions or include_dirs):
        raise InputError("a KernelSpec's own settings cannot be overridden", "Put them in the KernelSpec.")
    code = source.with_settings(definitions, None, include_dirs).code
    if not isinstance(code, CSource):
        raise InputError("only C source goes through the compiler's stages", "`disasm` shows built code.")
    return code
