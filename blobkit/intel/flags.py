"""Build flags: the text in which Intel's compiler takes its configuration, through VCL or the driver."""

from __future__ import annotations

import re
from collections.abc import Mapping

from blobkit._base.errors import InputError

_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Intel's parser has no escapes, and looks for its section markers (such as --config) inside values too.
_UNSAFE_IN_VALUE = re.compile(r'["\x00-\x1f]|--(?:config|inputs_|outputs_)')
_WORD = re.compile(r"""\s*(?:(--config)|([^\s="']+)=(?:"([^"]*)"|'([^']*)'|([^\s"']*)))(?=\s|$)""")
_EXAMPLE = 'Write them as: --config KEY="VALUE" KEY="VALUE"'


def format_build_flags(config: Mapping[str, str]) -> str:
    """`--config KEY="VALUE" ...`, in an order that does not depend on the mapping's."""
    for key, value in config.items():
        if not isinstance(key, str) or not _KEY.fullmatch(key):
            raise InputError(f"{key!r} is not a compiler option", "Options have names such as NPU_TILES.")
        if not isinstance(value, str) or _UNSAFE_IN_VALUE.search(value):
            raise InputError(
                f"the compiler option {key} cannot be {value!r}",
                "Give one line of text with no double quotes and no further flags in it.",
            )
    settings = [f'{key}="{value}"' for key, value in sorted(config.items())]
    return " ".join(["--config", *settings]) if settings else ""


def parse_build_flags(flags: str) -> dict[str, str]:
    """The options in `--config KEY="VALUE" ...`. Values without spaces need no quotes."""
    config: dict[str, str] = {}
    flags = flags.strip()
    position = 0
    opened = False
    while position < len(flags):
        word = _WORD.match(flags, position)
        rest = flags[position:].strip()
        if rest.startswith(("--inputs_", "--outputs_")):
            raise InputError(
                f"the build flag {rest.split()[0].partition('=')[0]!r} is not supported",
                "Inputs and outputs keep the graph's types and layouts: add a Convert or a Transpose node.",
            )
        if word is None or not (word[1] or (opened and _KEY.fullmatch(word[2]))):
            raise InputError(f"cannot read the build flags from {rest!r}", _EXAMPLE)
        position = word.end()
        opened = True
        if key := word[2]:
            config[key] = word[3] or word[4] or word[5] or ""
    return config
