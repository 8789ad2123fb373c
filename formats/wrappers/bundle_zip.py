"""Saved programs: a ZIP of `manifest.json` and the members that it lists with their sizes and hashes.

blobkit's bundles and npunlock's share this shape; the manifest's `schema` tells them apart.
"""

from __future__ import annotations

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from blobkit._base.errors import DamagedError, UnknownFormatError, UnsupportedError
from blobkit.formats.layout import Buffer

MAGIC = b"PK\x03\x04"
MANIFEST = "manifest.json"
MAX_MEMBERS = 20_000
MAX_MANIFEST_BYTES = 64 << 20
MAX_UNPACKED_BYTES = 4 << 30
_MAX_RATIO = 200
_ALWAYS_UNPACKED_BYTES = 64 << 20
_UNIX = 3
_READABLE_BY_ALL = 0o644 << 16  # the file's mode is in the high half


@dataclass(frozen=True)
class Bundle:
    manifest: Mapping[str, Any]
    members: Mapping[str, bytes]

    @property
    def schema(self) -> str:
        return str(self.manifest["schema"])

    @property
    def blobs(self) -> dict[str, bytes]:
        return {path: data for path, data in self.members.items() if path.endswith(".blob")}


def member_entry(path: str, data: bytes) -> dict[str, Any]:
    """How a manifest lists a member."""
    return {"path": path, "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def write_bundle(bundle: Bundle) -> bytes:
    """The same bundle always gives the same bytes."""
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for path, data in {
            MANIFEST: json.dumps(bundle.manifest, indent=1).encode(),
            **bundle.members,
        }.items():
            info = zipfile.ZipInfo(path)
            info.create_system = _UNIX
            info.external_attr = _READABLE_BY_ALL
            archive.writestr(info, data)
    return out.getvalue()


def read_bundle(raw: Buffer) -> Bundle:
    """A bundle whose members are exactly those that its manifest lists."""
    if raw[: len(MAGIC)] != MAGIC:
        raise _not_a_bundle()
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            _check_limits(archive.infolist(), len(raw))
            if MANIFEST not in archive.namelist():
                raise _not_a_bundle()
            members = {info.filename: _unpack(archive, info) for info in archive.infolist()}
        manifest = json.loads(members.pop(MANIFEST))
        listed = {entry["path"]: entry for entry in _entries(manifest)}
    except (UnknownFormatError, UnsupportedError):
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        EOFError,
        OSError,
        RuntimeError,
        OverflowError,
    ) as error:
        raise DamagedError(f"the bundle is unreadable ({error})") from None
    if not isinstance(manifest, dict) or not isinstance(manifest.get("schema"), str):
        raise _not_a_bundle()
    if odd := listed.keys() ^ members.keys():
        raise DamagedError(f"the manifest and the bundle disagree about {min(odd)}")
    for path, data in members.items():
        if not member_entry(path, data).items() <= listed[path].items():
            raise DamagedError(f"{path} does not have the size and hash that the manifest gives")
    return Bundle(manifest, members)


def _unpack(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    with archive.open(info) as member:
        return member.read(info.file_size)


def _check_limits(members: list[zipfile.ZipInfo], packed: int) -> None:
    limit = min(MAX_UNPACKED_BYTES, max(_MAX_RATIO * packed, _ALWAYS_UNPACKED_BYTES))
    too_large = sum(info.file_size for info in members) > limit
    manifest_too_large = any(
        info.filename == MANIFEST and info.file_size > MAX_MANIFEST_BYTES for info in members
    )
    if too_large or manifest_too_large or len(members) > MAX_MEMBERS:
        raise UnsupportedError(
            f"the bundle passes the limit of {MAX_MEMBERS:,} members or {limit:,} unpacked bytes",
            "Check that this is the file you meant.",
        )
    if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in members):
        raise UnsupportedError("the bundle uses an unusual compression", "Export the program again.")


def _entries(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and isinstance(value.get("path"), str) and "sha256" in value:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _entries(item)


def _not_a_bundle() -> UnknownFormatError:
    return UnknownFormatError("this is not a saved program", "Give a file that `Program.export` wrote.")
