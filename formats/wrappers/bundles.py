"""Programs that npunlock or blobkit saved, as a wrapper round their blobs."""

from __future__ import annotations

from blobkit._base.errors import UnsupportedError
from blobkit.formats.wrappers.wrapper import Member, Wrapper, check_part_count

BUNDLE = "bundle"
_ZIP_MAGIC = b"PK\x03\x04"
_MAIN_BLOBS = ("graph.blob", "carrier.blob")
_REFUSAL = "a bundle's manifest and reports vouch for its blob as it is"


def is_bundle(raw: memoryview) -> bool:
    return raw[: len(_ZIP_MAGIC)] == _ZIP_MAGIC


def read_bundle_wrapper(raw: memoryview) -> Wrapper:
    from blobkit.formats.wrappers.bundle_zip import read_bundle  # zipfile is slow to import

    bundle = read_bundle(raw)
    check_part_count(len(bundle.blobs))
    members = [
        Member(path.removesuffix(".blob"), memoryview(data), None, _REFUSAL, is_main=path in _MAIN_BLOBS)
        for path, data in bundle.blobs.items()
    ]
    if not members:
        raise UnsupportedError("this bundle holds no blob", "Export the program again.")
    return Wrapper(BUNDLE, f"saved program ({bundle.schema[:80]})", members, {"schema": bundle.schema})
