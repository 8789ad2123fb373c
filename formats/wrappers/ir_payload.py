"""An OpenVINO IR model as Intel's compiler takes it, through its VCL API or through the Level Zero driver.

Source: `vcl_executable_desc_t` in Intel's npu_driver_compiler.h.
"""

from __future__ import annotations

import construct as c

from blobkit.formats.layout import Buffer, Record, span

HEADER = Record(
    "IR payload header",
    8,
    "compiler_major" / c.Int16ul,
    "compiler_minor" / c.Int16ul,
    "element_count" / c.Int32ul,
)
ELEMENT_SIZE = Record("IR payload element size", 8, "size" / c.Int64ul)


def payload_parts(compiler_version: tuple[int, int], xml: Buffer, weights: Buffer) -> list[Buffer]:
    """The payload in pieces, to be joined or streamed, so that the weights need not be copied."""
    major, minor = compiler_version
    parts: list[Buffer] = [HEADER.make(compiler_major=major, compiler_minor=minor, element_count=2)]
    for element in (xml, weights):
        parts += ELEMENT_SIZE.make(size=len(element)), element
    return parts


def parse_payload(raw: Buffer) -> tuple[tuple[int, int], list[memoryview]]:
    """The compiler version and the elements: the XML, then the weights."""
    header = HEADER.parse(raw)
    elements = []
    offset = HEADER.size
    for index in range(header.element_count):
        size = ELEMENT_SIZE.parse(raw, offset).size
        offset += ELEMENT_SIZE.size
        elements.append(span(raw, offset, size, f"element {index} of the IR payload"))
        offset += size
    return (header.compiler_major, header.compiler_minor), elements
