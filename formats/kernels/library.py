"""The SHAVE kernels inside Intel's compiler library for Windows, by name.

The library holds the ELFs and their names apart. Its static initializer pairs them: it takes the address
of a name with one `lea`, and then that of its ELF with another.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from blobkit._base.errors import BlobkitError, UnknownFormatError
from blobkit._base.files import StrPath, read_bytes
from blobkit.formats.container import elf
from blobkit.formats.kernels.kernel_elf import is_kernel_elf

MAX_LIBRARY_BYTES = 1 << 30
_NAME = re.compile(rb"\0(\w{1,120}_\d{4}xx\w{0,40})_elf(?=\0)")
_NAME_END = re.compile(rb"_elf\0")
_LONGEST_NAME = 180
_RIP_RELATIVE_LEA = re.compile(rb"[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](.{4})", re.DOTALL)
_LONGEST_INSTRUCTION = 15


def extract_kernels(path: StrPath) -> dict[str, bytes]:
    """Each kernel's ELF, under a name such as `activation_abs_3720xx`."""
    import lief

    raw = read_bytes(path, MAX_LIBRARY_BYTES)
    lief.logging.disable()
    library: Any = lief.PE.parse(raw) if raw.startswith(b"MZ") else None
    text = library.get_section(".text") if library else None
    if text is None:
        raise UnknownFormatError(
            "this is not a Windows library", "Give openvino_intel_npu_compiler.dll.", file=path
        )

    def address(offset: int) -> int:
        section = library.section_from_offset(offset)
        return offset - section.offset + section.virtual_address if section else -1

    images = {address(offset): image for offset, image in _images(raw)}
    names = {address(offset): name for offset, name in _names(raw)}
    code = raw[text.offset : text.offset + text.sizeof_raw_data]
    kernels = {}
    name = None
    for target in _addresses_taken(code, text.virtual_address, {*images, *names}):
        if target in images and name:
            kernels[name] = images[target]
        name = names.get(target)
    return dict(sorted(kernels.items()))


def _images(raw: bytes) -> Iterator[tuple[int, bytes]]:
    for match in re.finditer(re.escape(elf.MAGIC), raw):
        rest = memoryview(raw)[match.start() :]
        if is_kernel_elf(rest):
            try:
                yield match.start(), bytes(rest[: elf.Elf(rest).end])
            except BlobkitError:
                continue  # bytes that only look like a header


def _names(raw: bytes) -> Iterator[tuple[int, str]]:
    for end in _NAME_END.finditer(raw):
        start = raw.rfind(b"\0", max(end.start() - _LONGEST_NAME, 0), end.start())
        if match := _NAME.match(raw, max(start, 0), end.end()):
            yield match.start(1), match[1].decode()


def _addresses_taken(code: bytes, base: int, wanted: set[int]) -> Iterator[int]:
    """A byte pattern finds the candidates, since decoding all the code would take minutes."""
    import capstone

    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    for match in _RIP_RELATIVE_LEA.finditer(code):
        target = base + match.end() + int.from_bytes(match[1], "little", signed=True)
        if target in wanted:
            window = code[match.start() : match.start() + _LONGEST_INSTRUCTION]
            _, size, mnemonic, _ = next(decoder.disasm_lite(window, 0, 1), (0, 0, "", ""))
            if mnemonic == "lea" and size == len(match[0]):
                yield target
