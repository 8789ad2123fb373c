"""Files that are easily taken for a blob, each refused by its name."""

from __future__ import annotations

from collections.abc import Sequence

import construct as c

from blobkit._base.errors import InputError, UnknownFormatError, UnsupportedError
from blobkit.formats.container import elf
from blobkit.formats.kernels.kernel_elf import is_kernel_elf
from blobkit.formats.layout import Record
from blobkit.formats.wrappers.context_binary import CONTEXT_BINARY
from blobkit.formats.wrappers.ep_context import EP_CONTEXT
from blobkit.formats.wrappers.openvino import CACHE_ENTRY, EXPORT
from blobkit.formats.wrappers.wrapper import Wrapper

# `BlobFormat.hpp` in luxonis/depthai-core.
_MYRIAD = Record("Myriad header", 56, "elf_header" / c.Bytes(52), "magic" / c.Int32ul)
_MYRIAD_MAGIC = 9709
# A FlatBuffer: `VPUIP/graph-schema/export.cpp` in openvinotoolkit/npu_compiler, up to mid 2024.
_GRAPH_FILE = Record("graph file header", 8, "root" / c.Int32ul, "identifier" / c.Bytes(4))
_XML_STARTS = (b"<?xml", b"\xef\xbb\xbf<?xml", b"<net")


def is_obsolete_blob(raw: memoryview) -> bool:
    return _is_myriad(raw) or _is_graph_file(raw)


def _is_myriad(raw: memoryview) -> bool:
    return len(raw) >= _MYRIAD.size and _MYRIAD.at(raw).magic == _MYRIAD_MAGIC


def _is_graph_file(raw: memoryview) -> bool:
    if len(raw) < _GRAPH_FILE.size:
        return False
    header = _GRAPH_FILE.at(raw)
    return bool(header.identifier == b"BLOB" and header.root < len(raw))


def refusal(raw: memoryview, wrappers: Sequence[Wrapper]) -> InputError:
    """Why these bytes, found inside `wrappers`, are not a blob."""
    if _is_myriad(raw):
        return UnsupportedError(
            "this is a Myriad X blob, for the Neural Compute Stick 2 or an OAK camera",
            "Compile the model for the NPU with `blobkit compile`.",
        )
    if _is_graph_file(raw):
        return UnsupportedError(
            "this is a pre-ELF graph file, which NPU compilers wrote until 2024",
            "Compile the model again with a current OpenVINO, or with `blobkit compile`.",
        )
    if is_kernel_elf(raw):
        return UnknownFormatError("this is a SHAVE kernel, not a blob", "`blobkit disasm` reads kernels.")
    innermost = wrappers[-1] if wrappers else None
    if innermost and innermost.kind == CACHE_ENTRY and elf.elf_class(raw) is None:
        return UnsupportedError(
            "this OpenVINO cache entry holds a model for the CPU or GPU, not the NPU",
            "Compile the model for the device NPU, and take the entry that this adds.",
        )
    if bytes(raw[:16]).startswith(_XML_STARTS):
        return UnknownFormatError(
            "this is XML, such as OpenVINO IR, and not compiled", "Make a blob of IR with `blobkit compile`."
        )
    if innermost and innermost.kind in (CONTEXT_BINARY, EP_CONTEXT) and elf.elf_class(raw) is None:
        return UnsupportedError(
            "this ONNX Runtime context holds a model for the CPU or GPU, not the NPU",
            "Make the context with the OpenVINO provider's device_type set to NPU.",
        )
    if innermost and innermost.kind == EXPORT:
        return UnsupportedError(
            "the payload of this export is not an NPU blob; it may be encrypted",
            "Export the model without encryption callbacks.",
        )
    return UnknownFormatError(
        "this is not a compiled NPU blob",
        "Give a file from OpenVINO's `export_model` for the NPU, or make one with `blobkit compile`.",
    )
