"""Entries of the Linux driver's cache: the ELF, then its checksum in hexadecimal.

Layout: `umd/level_zero_driver/source/ext/disk_cache.cpp` in intel/linux-npu-driver.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from functools import partial

from blobkit._base.errors import UnsupportedError
from blobkit.formats.container import elf
from blobkit.formats.layout import Buffer
from blobkit.formats.wrappers.wrapper import EXTRACT_ADVICE, Member, Pieces, Wrapper

_SHA1_DIGITS = 40  # drivers 1.17 to 1.28
_CITY_HASH_DIGITS = 80  # 1.30 on
_HEX = re.compile(rb"[0-9a-fA-F]+")
_DELETED = "the driver deletes a cache entry whose checksum is wrong"


def _checksum_digits(raw: memoryview) -> int:
    if elf.elf_class(raw) != elf.CLASS_64 or not _HEX.fullmatch(raw[-_SHA1_DIGITS:]):
        return 0
    room = len(raw) - elf.Elf(raw).end
    fitting = (n for n in (_CITY_HASH_DIGITS, _SHA1_DIGITS) if n <= room and _HEX.fullmatch(raw[-n:]))
    return next(fitting, 0)


def is_driver_cache_entry(raw: memoryview) -> bool:
    return _checksum_digits(raw) > 0


def read_driver_cache_entry(raw: memoryview) -> Wrapper:
    digits = _checksum_digits(raw)
    is_sha1 = digits == _SHA1_DIGITS
    rewrap = partial(_rewrap, raw) if is_sha1 else f"{_DELETED}, and blobkit does not compute CityHash"
    facts = {"checksum": "SHA-1" if is_sha1 else "CityHash"}
    return Wrapper(
        "driver-cache", "entry of the Linux driver's cache", [Member("", raw[:-digits], 0, rewrap)], facts
    )


def _sha1(pieces: Iterable[Buffer]) -> bytes:
    digest = hashlib.sha1(usedforsecurity=False)
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest().encode()


def _rewrap(raw: memoryview, pieces: Pieces) -> Pieces:
    if _sha1([raw[:-_SHA1_DIGITS]]) != raw[-_SHA1_DIGITS:]:
        raise UnsupportedError(f"{_DELETED}, and this one's is not the SHA-1 of its blob", EXTRACT_ADVICE)
    return [*pieces, _sha1(pieces)]
