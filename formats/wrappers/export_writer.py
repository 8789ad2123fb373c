"""Writing an export as each release of OpenVINO writes it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from blobkit._base.errors import InputError, UnsupportedError
from blobkit.formats.container.versions import Versions
from blobkit.formats.layout import Buffer, align
from blobkit.formats.wrappers.trailer import FOOTER, MAGIC, METADATA, PAYLOAD_ALIGNMENT
from blobkit.formats.wrappers.wrapper import Pieces, size_of


class Release(NamedTuple):
    year: int
    minor: int
    patch: int

    def __str__(self) -> str:
        return ".".join(map(str, self))


@dataclass(frozen=True)
class _Style:
    """How the releases from `first` on write their exports."""

    first: Release  # the one that was observed; it stands for every patch of that release
    trailer_minor: int
    compiler: str | None = None  # the version of the compiler that it comes with, where the trailer says
    pads_file: bool = False
    counts_nul: bool = False  # at the end of the compatibility text
    blob_has_compatibility: bool = False  # its compiler writes that text into the blob too


_STYLES = (
    _Style(Release(2025, 3, 0), 1, pads_file=True),
    _Style(Release(2025, 4, 1), 3, pads_file=True),
    _Style(Release(2026, 2, 1), 6, "8.1", counts_nul=True),
    _Style(Release(2026, 3, 1), 6, "8.2"),
    _Style(Release(2026, 4, 1), 7, "8.4", blob_has_compatibility=True),
    _Style(Release(2026, 5, 1), 7, "8.5", blob_has_compatibility=True),
)
_RELEASE = re.compile(r"(\d{4})\.(\d{1,3})(?:\.(\d{1,3}))?(?:[-.+].*)?", re.ASCII)
_COMPILER = re.compile(r"(\d{1,4})\.(\d{1,4})", re.ASCII)
_MAJOR_UNIT = 1 << 16  # the trailer keeps the compiler's major version in the high half of a word


@dataclass(frozen=True)
class ExportFacts:
    """What the trailer says about the blob."""

    versions: Versions
    tiles: int
    input_layouts: Sequence[str]
    output_layouts: Sequence[str]
    batch_size: int = 0  # the batch that OpenVINO runs as several inferences


def parse_release(text: str) -> Release:
    """`2026.4`, `2026.4.1`, or all of `openvino.__version__`."""
    match = _RELEASE.fullmatch(str(text).strip())
    if not match:
        raise InputError(f"{text!r} is not an OpenVINO release", f"Give one such as {_STYLES[-1].first}.")
    year, minor, patch = match.groups()
    if patch is None:
        known = (style.first for style in _STYLES if style.first[:2] == (int(year), int(minor)))
        return next(known, Release(int(year), int(minor), 0))
    return Release(int(year), int(minor), int(patch))


def release_of(compiler: str | None) -> Release:
    """The first release whose compiler is at least as new as this one; the newest for one that is newer."""
    wanted = _compiler_number(compiler)
    fitting = (style for style in _STYLES if style.compiler and _compiler_number(style.compiler) >= wanted)
    return next(fitting, _STYLES[-1]).first


def write_export(blob: Buffer, facts: ExportFacts, release: Release) -> Pieces:
    style = _style_of(release)
    if facts.batch_size and style.trailer_minor < 2:
        raise UnsupportedError(
            f"OpenVINO {release} cannot record this export's batch size", "Choose a later release."
        )
    compiler = facts.versions.compiler
    if compiler is None and not style.blob_has_compatibility:
        compiler = style.compiler  # like the release's own blobs, this one does not name its compiler
    text = _compatibility(facts, compiler).encode()
    metadata: bytes = METADATA.build(
        {
            "minor": style.trailer_minor,
            "major": 2,
            "build": None,
            "openvino": list(release),
            "init_sizes": [],
            "batch_size": facts.batch_size,
            "layouts": {
                "input_count": len(facts.input_layouts),
                "output_count": len(facts.output_layouts),
                "inputs": [layout.encode() for layout in facts.input_layouts],
                "outputs": [layout.encode() for layout in facts.output_layouts],
            },
            "compiler_version": _compiler_number(compiler),
            "encrypted": 0,
            "compatibility": text + b"\0" if text and style.counts_nul else text,
            "payload_type": 0,
            "rest": b"",
        }
    )
    payload_size = align(len(blob), PAYLOAD_ALIGNMENT)
    pieces: Pieces = [blob, bytes(payload_size - len(blob)), metadata]
    if style.pads_file:
        pieces.append(bytes(-(size_of(pieces) + FOOTER.size) % PAYLOAD_ALIGNMENT))
    return [*pieces, FOOTER.make(payload_size=payload_size, magic=MAGIC)]


def _style_of(release: Release) -> _Style:
    earlier = [style for style in _STYLES if style.first[:2] <= release[:2]]
    if not earlier:
        raise UnsupportedError(
            f"blobkit cannot write the exports of OpenVINO {release}", f"Use {_STYLES[0].first} or later."
        )
    return earlier[-1]


def _compiler_number(version: str | None) -> int:
    match = _COMPILER.fullmatch(version or "")
    return int(match[1]) * _MAJOR_UNIT + int(match[2]) if match else 0


def _compatibility(facts: ExportFacts, compiler: str | None) -> str:
    """Empty, as OpenVINO allows, unless every field is known."""
    versions = facts.versions
    fields = {
        "compiler": compiler,
        "npu": versions.chip,
        "t": facts.tiles,
        "elf": versions.loader_abi,
        "mi": versions.mapped_inference,
    }
    composed = ";".join(f"{key}={value}" for key, value in fields.items()) if all(fields.values()) else ""
    return versions.compatibility or composed
