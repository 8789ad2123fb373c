"""Wrappers written from their published layouts, with none of blobkit's code."""

import hashlib
import io
import json
import struct
import zipfile


def padded(raw, alignment=4096):
    return raw + bytes(-len(raw) % alignment)


def export(payload, minor=7, inits=(), encrypted=0, payload_type=0, future=b""):
    payloads = [padded(payload), *map(padded, inits)]
    compatibility = b"compiler=8.5;npu=3720"
    fields = [
        struct.pack("<3H", 2026, 5, 1),
        struct.pack(f"<{len(inits) + 1}Q", len(inits), *map(len, payloads[1:])),
        struct.pack("<q", 0),
        struct.pack("<QQH5sH5s", 1, 1, 5, b"[N,C]", 5, b"[...]"),
        struct.pack("<I", 8 << 16 | 5),
        bytes([encrypted]),
        struct.pack("<Q", len(compatibility)) + compatibility,
        bytes([payload_type]),
    ]
    metadata = struct.pack("<HH", minor, 2) + b"".join(fields[: minor + 1]) + future
    return b"".join(payloads) + metadata + struct.pack("<Q", sum(map(len, payloads))) + b"OVNPU"


def export_1_0(payload):
    build = b"2025.0.0-17942"
    return (
        payload + struct.pack("<HHI", 0, 1, len(build)) + build + struct.pack("<Q", len(payload)) + b"OVNPU"
    )


def cache_entry(content, alignment=4096):
    attribute = f' header_size_alignment="{alignment}"' if alignment else ""
    header = f'<?xml version="1.0"?><compiled_blob ie_version="2026.5.1-1" file_info="7"{attribute}/>\n'
    return padded(header.encode(), alignment or 1) + content


def _lengths(exports):
    return [b"\0" * 9 + struct.pack("<Q", len(one)) + one + b"tail" for one in exports]


def npuw_stream(*exports, tag=b"COMPMO"):
    return b"\x13\x37npuw" + tag + struct.pack("<3IQ4s", 2026, 0, 0, 4, b"0.18") + b"".join(_lengths(exports))


def npuw_records(*exports):
    def record(kind, flags, body):
        return struct.pack("<HHQQ", kind, 0, flags, len(body)) + body

    leaves = b"".join(record(200, 2, body) for body in _lengths(exports))
    return b"NPUWORC\0\0\0NPUWCMODPHASE001" + record(100, 0, record(20, 2, b"model") + leaves)


def _bson(document):
    body = b""
    for key, value in document.items():
        if isinstance(value, dict):
            kind, data = 3, _bson(value)
        elif isinstance(value, str):
            kind, data = 2, struct.pack("<i", len(value) + 1) + value.encode() + b"\0"
        else:
            kind, data = 0x10, struct.pack("<i", value)
        body += bytes([kind]) + key.encode() + b"\0" + data
    return struct.pack("<i", len(body) + 5) + body + b"\0"


def context_binary(blobs, alignment=1 << 16, copies=1):
    body, entries = bytes(40), {}
    for name, blob in blobs.items():
        body = padded(body, alignment)
        entries |= {
            name + "'" * bool(k) + str(k or ""): {"data_offset": len(body), "size": len(blob)}
            for k in range(copies)
        }
        body += blob
    index = _bson({"blob_metadata_map": entries, "producer": "test", "version": "1.0.0"})
    return b"OVEP_BIN" + struct.pack("<4Q", 1, 40, len(body), len(index)) + body[40:] + index


def _varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def onnx_model(*contexts, embedded=True, source=b"OpenVINOExecutionProvider", op_type=b"EPContext"):
    nodes = b""
    for number, context in enumerate(contexts):
        attributes = {b"embed_mode": int(embedded), b"ep_cache_context": context, b"source": source}
        node = _field(1, b"x") + _field(3, b"node%d" % number) + _field(4, op_type)
        for name, value in attributes.items():
            node += _field(5, _field(1, name) + _field(3 if isinstance(value, int) else 4, value))
        nodes += _field(1, node + _field(7, b"com.microsoft"))
    return (
        _field(1, 10) + _field(2, b"test") + _field(7, nodes + _field(2, b"graph")) + _field(8, _field(2, 21))
    )


def driver_entry(blob, digits=40):
    checksum = hashlib.sha1(blob).hexdigest() if digits == 40 else "1f" * 32 + "0" * 16
    return blob + checksum.encode()


def bundle(blob, name="graph.blob", schema="npunlock.program.v1"):
    entry = {"path": name, "size": len(blob), "sha256": hashlib.sha256(blob).hexdigest()}
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("manifest.json"), json.dumps({"schema": schema, "graph": entry}))
        archive.writestr(zipfile.ZipInfo(name), blob, zipfile.ZIP_DEFLATED)
    return out.getvalue()
