"""OpenVINO's export trailer: the payload, metadata, optional zeros, the payload's size, `OVNPU`.

Layout: `src/plugins/intel_npu/src/plugin/src/metadata.cpp` in openvinotoolkit/openvino. Each minor version
appends fields to the one before.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import construct as c

from blobkit._base.errors import DamagedError
from blobkit.formats.layout import Buffer, Record, c_string

MAGIC = b"OVNPU"
PAYLOAD_ALIGNMENT = 4096
MAX_METADATA_BYTES = 1 << 20

FOOTER = Record("export footer", 13, "payload_size" / c.Int64ul, "magic" / c.Bytes(len(MAGIC)))


def _since(minor: int, field: Any) -> Any:
    return c.If(lambda this: this.major == 2 and this.minor >= minor, field)


_LAYOUT = c.Prefixed(c.Int16ul, c.GreedyBytes)
_TEXT = c.FocusedSeq(
    "text",
    "length" / c.Rebuild(c.Int64ul, c.len_(c.this.text)),
    c.Check(c.this.length <= MAX_METADATA_BYTES),
    "text" / c.Bytes(c.this.length),
)
METADATA = c.Struct(
    "minor" / c.Int16ul,
    "major" / c.Int16ul,
    "build" / c.If(c.this.major == 1, c.Prefixed(c.Int32ul, c.GreedyBytes)),
    "openvino" / _since(0, c.Int16ul[3]),
    "init_sizes" / _since(1, c.PrefixedArray(c.Int64ul, c.Int64ul)),
    "batch_size" / _since(2, c.Int64sl),
    "layouts"
    / _since(
        3,
        c.Struct(
            "input_count" / c.Int64ul,
            "output_count" / c.Int64ul,
            "inputs" / _LAYOUT[c.this.input_count],
            "outputs" / _LAYOUT[c.this.output_count],
        ),
    ),
    "compiler_version" / _since(4, c.Int32ul),  # the major version is in the high half
    "encrypted" / _since(5, c.Int8ul),
    "compatibility" / _since(6, _TEXT),
    "payload_type" / _since(7, c.Int8ul),  # 0 is ELF
    "rest" / c.GreedyBytes,  # padding, or fields of later versions
)


@dataclass(frozen=True)
class Trailer:
    payload_size: int  # with its padding; the metadata starts here
    fields: Any  # as METADATA parses them

    @property
    def version(self) -> str:
        return f"{self.fields.major}.{self.fields.minor}"

    @property
    def openvino(self) -> str | None:
        if self.fields.build is not None:
            return c_string(self.fields.build)
        return None if self.fields.openvino is None else ".".join(map(str, self.fields.openvino))

    @property
    def compiler(self) -> str | None:
        version = self.fields.compiler_version
        return f"{version >> 16}.{version & 0xFFFF}" if version else None

    def to_bytes(self, payload_size: int, init_sizes: Sequence[int]) -> bytes:
        """The metadata and the footer, for a payload and init schedules of these sizes."""
        metadata: bytes = METADATA.build({**self.fields, "init_sizes": init_sizes})
        return metadata + FOOTER.make(payload_size=payload_size, magic=MAGIC)


def read_trailer(raw: Buffer) -> Trailer | None:
    end = len(raw) - FOOTER.size
    if end < 0 or FOOTER.at(raw, end).magic != MAGIC:
        return None
    payload_size = FOOTER.at(raw, end).payload_size
    if not 0 < end - payload_size <= MAX_METADATA_BYTES:
        raise DamagedError(f"OpenVINO's trailer gives a payload of {payload_size:,} bytes in {len(raw):,}")
    try:
        return Trailer(payload_size, METADATA.parse(raw[payload_size:end]))
    except (c.ConstructError, OverflowError):
        raise DamagedError(f"OpenVINO's trailer at offset {payload_size:#x} is unreadable") from None
