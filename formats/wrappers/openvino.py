"""OpenVINO's exports, weightless or not, and the entries of its `cache_dir`.

Cache header: `src/inference/src/dev/compilation_context.cpp` in openvinotoolkit/openvino.
"""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from blobkit._base.errors import DamagedError, UnsupportedError
from blobkit.formats.layout import align, c_string
from blobkit.formats.wrappers.trailer import FOOTER, MAGIC, PAYLOAD_ALIGNMENT, Trailer, read_trailer
from blobkit.formats.wrappers.wrapper import Member, Pieces, Wrapper, check_part_count, size_of

EXPORT = "openvino-export"
CACHE_ENTRY = "openvino-cache"
_MAX_HEADER_BYTES = 1 << 16
_CACHE_HEADER = re.compile(rb"<\?xml[^\n]{0,200}<compiled_blob([^\n]*)\n")
_ATTRIBUTE = re.compile(r'\s(\w{1,64})="([^"]{0,4096})"')


def is_export(raw: memoryview) -> bool:
    return len(raw) >= FOOTER.size and raw[-len(MAGIC) :] == MAGIC


def read_export(raw: memoryview) -> Wrapper:
    trailer = read_trailer(raw)
    assert trailer
    fields = trailer.fields
    facts = _facts(trailer)
    origin = ", ".join(filter(None, (f"OpenVINO {trailer.openvino}", facts["compatibility"])))
    if fields.encrypted:
        raise UnsupportedError(
            f"this is an encrypted export ({origin})", "Export the model without encryption callbacks."
        )
    if fields.payload_type:
        raise UnsupportedError(
            f"this export holds LLVM code or bytecode for the host, not an NPU blob ({origin})",
            "Compile the model with static shapes.",
        )
    inits = list(fields.init_sizes or ())
    check_part_count(len(inits))
    if sum(inits) > trailer.payload_size:
        raise DamagedError("the export's init schedules are larger than its payload")
    main_name = "main" if inits else ""
    members = []
    offset = 0
    for index, size in enumerate([trailer.payload_size - sum(inits), *inits]):
        name = f"init{index - 1}" if index else main_name
        rewrap = partial(_rewrap_export, raw, trailer, index, range(offset, offset + size))
        members.append(Member(name, raw[offset : offset + size], offset, rewrap, is_main=not index))
        offset += size
    description = f"OpenVINO export, trailer {trailer.version}"
    if inits:
        description = f"weightless {description}: it runs only with the model's weights"
    return Wrapper(EXPORT, description, members, facts, [(len(raw) - FOOTER.size, FOOTER)])


def _facts(trailer: Trailer) -> dict[str, Any]:
    fields = trailer.fields
    layouts = fields.layouts and {s: list(map(c_string, fields.layouts[s])) for s in ("inputs", "outputs")}
    return {
        "version": trailer.version,
        "openvino": trailer.openvino,
        "compiler": trailer.compiler,
        "compatibility": c_string(fields.compatibility or b"") or None,
        "batch_size": fields.batch_size or None,
        "layouts": layouts,
        "weightless": bool(fields.init_sizes),
    }


def _rewrap_export(raw: memoryview, trailer: Trailer, index: int, old: range, pieces: Pieces) -> Pieces:
    size = size_of(pieces)
    padded = size if len(old) % PAYLOAD_ALIGNMENT else align(size, PAYLOAD_ALIGNMENT)
    inits = list(trailer.fields.init_sizes or ())
    if index:
        inits[index - 1] = padded
    payload = [raw[: old.start], *pieces, bytes(padded - size), raw[old.stop : trailer.payload_size]]
    return [*payload, trailer.to_bytes(size_of(payload), inits)]


def is_cache_entry(raw: memoryview) -> bool:
    return _CACHE_HEADER.match(raw[:_MAX_HEADER_BYTES]) is not None


def read_cache_entry(raw: memoryview) -> Wrapper:
    header = _CACHE_HEADER.match(raw[:_MAX_HEADER_BYTES])
    assert header
    attributes = dict(_ATTRIBUTE.findall(c_string(header[1])))
    alignment = attributes.get("header_size_alignment") or "0"
    if not re.fullmatch("[0-9]{1,9}", alignment) or align(header.end(), int(alignment)) >= len(raw):
        raise DamagedError("the cache entry ends within its header")
    start = align(header.end(), int(alignment))
    member = Member("", raw[start:], start, lambda pieces: [raw[:start], *pieces])
    return Wrapper(CACHE_ENTRY, "OpenVINO cache entry", [member], {"openvino": attributes.get("ie_version")})
