"""What the page plots of a report of `debug`."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

from blobkit._base.errors import InputError
from blobkit._base.files import StrPath, read_bytes

_SCHEMA = "blobkit.debug.v1"
_MAX_REPORT_BYTES = 64 << 20
_ADVICE = "Save what `blobkit debug MODEL --json` prints."


def plotted_errors(report: Mapping[str, Any] | StrPath) -> dict[str, Any]:
    """A row is a node, its operation, its error and its own. An error that is not finite is "inf"."""
    file = None if isinstance(report, Mapping) else report
    try:
        fields = report if file is None else json.loads(read_bytes(file, _MAX_REPORT_BYTES))
        if not isinstance(fields, Mapping) or fields["schema"] != _SCHEMA:
            raise ValueError("another schema")
        wrong = fields["first_wrong"]
        return {
            "chip": str(fields["chip"]),
            "backend": str(fields["backend"]),
            "wrong": wrong and {"node": str(wrong["node"]), "cause": str(wrong["cause"])},
            "layers": [
                [str(layer["node"]), str(layer["op"]), _error(layer["error"]), _error(layer["own_error"])]
                for layer in fields["layers"]
            ],
        }
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise InputError("this is not a report of `debug`", _ADVICE, file=file) from None


def _error(value: Any) -> float | str | None:
    if value is None:
        return None
    return abs(float(value)) if math.isfinite(float(value)) else "inf"
