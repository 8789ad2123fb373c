"""How a blob shows a model's state: each variable is one more input, and one more output.

The prefixes are those by which OpenVINO's NPU plugin knows them. The host carries the value from one to the
other, and starts it at zero.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol, TypeVar

READ_PREFIX = "vpux_ie_read_value_"
ASSIGN_PREFIX = "vpux_ie_assign_"
# blobkit's own: a variable of this suffix is 1 once the variable before it no longer means its initial value.
STARTED_SUFFIX = "/blobkit_started"


class _Named(Protocol):
    @property
    def name(self) -> str: ...


_Port = TypeVar("_Port", bound=_Named)


def is_state(name: str) -> bool:
    return name.startswith((READ_PREFIX, ASSIGN_PREFIX))


def without_state(ports: Iterable[_Port]) -> list[_Port]:
    return [port for port in ports if not is_state(port.name)]


def variables(input_names: Iterable[str], output_names: Iterable[str]) -> list[str]:
    """The ids of those that have both their ports."""
    assigned = set(output_names)
    read = (name.removeprefix(READ_PREFIX) for name in input_names if name.startswith(READ_PREFIX))
    return [variable for variable in read if ASSIGN_PREFIX + variable in assigned]
