"""Writing and reading the files of `blobkit probe`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from blobkit._base.errors import BlobkitError, DamagedError, UnknownFormatError, UnsupportedError
from blobkit._base.files import StrPath, decode_source, read_bytes, write_atomic
from blobkit.probes.example import JSON_ERRORS

MAX_FILE_BYTES = 256 << 20


class _Document(Protocol):
    def to_json(self) -> dict[str, Any]: ...
    def to_markdown(self) -> str: ...
    def to_html(self) -> str: ...


def save_as(path: StrPath, document: _Document) -> None:
    makers = {".md": document.to_markdown, ".html": document.to_html, ".htm": document.to_html}
    make = makers.get(Path(path).suffix.lower(), lambda: _one_case_a_line(document.to_json()))
    write_atomic(path, make().encode(errors="backslashreplace"))


def _one_case_a_line(fields: Mapping[str, Any]) -> str:
    def spread(value: Any) -> str:
        if value and isinstance(value, dict):
            return (
                "{\n"
                + ",\n".join(f"    {json.dumps(k)}: {json.dumps(v)}" for k, v in value.items())
                + "\n  }"
            )
        if value and isinstance(value, list) and isinstance(value[0], dict):
            return "[\n" + ",\n".join(f"    {json.dumps(item)}" for item in value) + "\n  ]"
        return json.dumps(value)

    return "{\n" + ",\n".join(f'  "{key}": {spread(value)}' for key, value in fields.items()) + "\n}\n"


def read_stored(path: StrPath, schema: str, what: str) -> dict[str, Any]:
    """The object in one of blobkit's JSON files, which must have this schema."""
    try:
        fields = json.loads(decode_source(read_bytes(path, MAX_FILE_BYTES), path))
    except (json.JSONDecodeError, RecursionError):
        fields = None
    found = str(fields.get("schema")) if isinstance(fields, dict) else ""
    if found != schema and found.startswith(schema.rpartition(".")[0] + ".v"):
        raise UnsupportedError(f"this {what} is of a later version ({found})", "Update blobkit.", file=path)
    if found != schema:
        advice = f"Give the JSON {what} that `blobkit probe` wrote, whole."
        raise UnknownFormatError(f"this is not a {what}", advice, file=path)
    return dict(fields)


@contextmanager
def refusing_damage(path: StrPath, what: str) -> Iterator[None]:
    """Blame the file for a field that is missing, or of the wrong kind."""
    try:
        yield
    except BlobkitError:
        raise
    except JSON_ERRORS as error:
        raise DamagedError(
            f"the {what} is damaged ({type(error).__name__}: {error})",
            "Get the file again, as `blobkit probe` wrote it.",
            file=path,
        ) from None
