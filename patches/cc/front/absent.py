"""What to tell a user who calls a standard function that a kernel cannot have."""

from __future__ import annotations

import re

from blobkit.patches.cc.ir.ssa import Location, refusal

# clang turns some calls of printf into puts or putchar, and of fprintf into fwrite or fputc.
_REASONS = (
    (
        r"v?(f|sn?)?(printf|scanf)|f?(puts|putc|getc|gets)|(put|get)char|f(open|close|flush|read|write)|perror"
        r"|std(in|out|err)",
        "of <stdio.h>, a kernel can only call printf and its like, by name",
        "Include <stdio.h>. Then printf, fprintf, puts and putchar print on the emulator.",
    ),
    (
        r"malloc|calloc|realloc|aligned_alloc|free",
        "a kernel has no heap",
        "Use a local array, within the 7 KB of stack, or a further output tensor.",
    ),
    (
        r"errno|s?rand",
        "a kernel has no writable data section to keep that in",
        "Test results with isnan and isinf, and keep the state of a generator in a local variable.",
    ),
    (r"time|clock|timespec_get", "a kernel has no clock", "`blobkit run` reports its cycles."),
)


def undefined(name: str, used_at: Location | None) -> Exception:
    for pattern, cause, advice in _REASONS:
        if re.fullmatch(pattern, name):
            return refusal(used_at, f"'{name}' is not available: {cause}", advice)
    return refusal(
        used_at,
        f"'{name}' is used but never defined",
        "Define it in this file. A kernel links only with <math.h> and the memory functions.",
    )
