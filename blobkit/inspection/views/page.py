"""The page of `blobkit view`: one HTML file that loads nothing and runs only its own script."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from blobkit.formats.blob import BlobFile
from blobkit.inspection.views.page_data import page_data

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = ("model.js", "details.js", "bytes.js", "schedule.js", "time.js", "errors.js", "page.js")


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def render(
    blob: BlobFile, name: str, time: Mapping[str, Any] | None = None, errors: Mapping[str, Any] | None = None
) -> str:
    """Text from the blob reaches the page only as JSON, and the script sets it only as text."""
    script = "\n".join(map(_asset, _SCRIPTS))
    style = _asset("page.css")
    slots = {
        "policy": f"default-src 'none'; script-src {_allowed(script)}; style-src {_allowed(style)}",
        "style": style,
        "script": script,
        "data": json.dumps(
            page_data(blob, name) | {"time": time, "errors": errors}, separators=(",", ":")
        ).replace("<", "\\u003c"),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: slots[slot[1]], _asset("page.html"))
