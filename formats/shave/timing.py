"""When results land. The core has no interlocks: until then, a read gives the old value."""

from __future__ import annotations

import re
from functools import cache

from blobkit.formats.chips import core_of
from blobkit.formats.shave.forms import Form

BRANCH_DELAY_CYCLES = 6
# The least that Intel's kernels keep, on every core, between a store and the other LSU's load of those bytes.
# On one LSU they keep only one cycle.
STORE_TO_LOAD_CYCLES = 2


@cache
def latency(form: Form, chip: str) -> int:
    """Cycles from issue until the form's register result can be read."""
    name = f"{form.unit.name}.{form.name}"
    return next((cycles for pattern, cycles in core_of(chip).latencies if re.fullmatch(pattern, name)), 1)
