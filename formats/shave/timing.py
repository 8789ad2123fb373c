"""When results land. The core has no interlocks: until then, a read gives the old value.

Most figures were measured on a device by qwen.rs (see NOTICE); Intel's schedules bound the rest.
"""

from __future__ import annotations

import re
from functools import cache

from blobkit.formats.shave.forms import Form

BRANCH_DELAY_CYCLES = 6

# The first pattern that matches UNIT.NAME gives its latency; everything else takes one cycle.
_LATENCIES: dict[str, tuple[tuple[str, int], ...]] = {
    "3720": (
        (r"LSU.\.LDI[LH]", 1),
        (r"LSU.\.LD.*", 7),  # the high half of a 128-bit load lands one cycle later
        (r"IAU\.(MUL|LMULL|LMULH)", 2),
        (r"SAU\.DIV\.F16", 8),
        (r"SAU\.DIV\.F32", 12),
        (r"SAU\.DIV\..32", 14),
        (r"SAU\.MOD\..32", 15),
        (r"SAU\.DIV\..16", 9),
        (r"SAU\.MOD\..16", 10),
        (r".AU\.(SQT|RCP|RQT|SIN|COS|LOG2?|EXP2?|SIGM|TANH|SUMX\.F..|MAC.W\.F..)", 5),
        (r".AU\.MAC.W\..*", 4),
        (r"[SV]AU\.(MUL\..*|(ADD|SUB|ADIFF|ACC.W)\.F..)", 3),
        (r"[SV]AU\.((ADD|SUB|SHL|SHR|FRAC|ACC.W|BSR|BSF)\..*|SWZ)", 2),
        (r"CMU\.(MIN|MAX|CLAMP0|CLAMPAB|LUTW?)\..*", 2),
        (r"CMU\.(CV.|SPLAT)\.(F\d+\.[IU]\d+|[IU]\d+\.F\d+)", 2),
    ),
}
# Where NPU4000 and NPU5010 differ. No device has confirmed their figures. One cycle more breaks Intel's
# kernels, so each is a safe wait; wiki/later-chips.md lists the exceptions.
_LATER = (
    (r"LSU.\.LDI[LH]", 1),
    (r"LSU.\.LD.*", 9),
    (r"SAU\.MULH\..*", 3),
    (r"CMU\.(COMPRESS|EXPANDM?|PERM)\..*", 2),
    (r"CMU\.CV\d+\.(F\d+\.[IU]\d+|[IU]\d+\.F\d+).*", 2),
)
_LATENCIES |= dict.fromkeys(("4000", "5010"), (*_LATER, *_LATENCIES["3720"]))


@cache
def latency(form: Form, chip: str = "3720") -> int:
    """Cycles from issue until the form's register result can be read."""
    name = f"{form.unit.name}.{form.name}"
    return next((cycles for pattern, cycles in _LATENCIES[chip] if re.fullmatch(pattern, name)), 1)
