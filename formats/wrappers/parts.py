"""Finding the blobs in a file. Wrappers are known by their content, and they nest."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from blobkit._base.errors import InputError, UnsupportedError
from blobkit.formats.container import elf
from blobkit.formats.layout import Buffer, Record
from blobkit.formats.wrappers import bundles, context_binary, driver_cache, ep_context, npuw, openvino
from blobkit.formats.wrappers.foreign import is_obsolete_blob
from blobkit.formats.wrappers.wrapper import EXTRACT_ADVICE, Member, Pieces, Wrapper, check_part_count

MAX_NESTING = 6
_PARTS_LISTED = 12


@dataclass(frozen=True)
class Part:
    """What is left when no wrapper fits any more: a blob, if all is well."""

    data: memoryview
    layers: tuple[tuple[Wrapper, Member], ...] = ()  # outermost first
    name: str = ""  # unique in its file; empty if the file holds nothing else

    @property
    def wrappers(self) -> list[Wrapper]:
        return [wrapper for wrapper, _ in self.layers]

    @property
    def is_main(self) -> bool:
        return all(member.is_main or len(wrapper.members) == 1 for wrapper, member in self.layers)

    def locate(self, raw: memoryview) -> tuple[memoryview, int, dict[int, Record]]:
        """The outermost bytes that hold the part as it is, its offset there, and the wrappers' records.

        Those bytes are `raw`, the whole file, unless the part was unpacked or lies in another file.
        """
        offset = 0
        records: dict[int, Record] = {}
        for wrapper, member in self.layers:
            if member.offset is None:
                raw = member.data
                offset = 0
                records = {}
            else:
                records |= {offset + at: layout for at, layout in wrapper.records}
                offset += member.offset
        return raw, offset, records

    def rewrap(self, pieces: Pieces, down_to: int = 0) -> Pieces:
        """The whole file with new content for this part, or what wrapper number `down_to` then holds."""
        for _, member in reversed(self.layers[down_to:]):
            if isinstance(member.rewrap, str):
                raise UnsupportedError(f"it cannot be patched in place: {member.rewrap}", EXTRACT_ADVICE)
            pieces = member.rewrap(pieces)
        return pieces


def _reader(raw: memoryview, folder: Path | None) -> Callable[[memoryview], Wrapper] | None:
    # An outer wrapper ends as its last member does, so those known by their start come first.
    readers: Sequence[tuple[Callable[[memoryview], bool], Callable[[memoryview], Wrapper]]] = (
        (openvino.is_cache_entry, openvino.read_cache_entry),
        (context_binary.is_context_binary, context_binary.read_context_binary),
        (npuw.is_npuw, npuw.read_npuw),
        (bundles.is_bundle, bundles.read_bundle_wrapper),
        (_is_whole_onnx, partial(ep_context.read_ep_context, folder=folder)),
        (openvino.is_export, openvino.read_export),
        (driver_cache.is_driver_cache_entry, driver_cache.read_driver_cache_entry),
    )
    return next((read for fits, read in readers if fits(raw)), None)


def _is_whole_onnx(raw: memoryview) -> bool:
    return ep_context.is_onnx(raw) and not is_obsolete_blob(raw)


def may_hold_blob(raw: Buffer) -> bool:
    """Whether this is a blob, a wrapper or something easily taken for them, rather than source text."""
    view = memoryview(raw)
    return view[: len(elf.MAGIC)] == elf.MAGIC or is_obsolete_blob(view) or _reader(view, None) is not None


def find_parts(raw: Buffer, folder: Path | None = None) -> list[Part]:
    """Every blob in a file. `folder` is the file's own, where an ONNX model keeps its context binary."""
    parts: list[Part] = []
    for part in _peel(Part(memoryview(raw)), folder):
        parts.append(part)
        check_part_count(len(parts))
    names = ["/".join(m.name for w, m in part.layers if len(w.members) > 1) for part in parts]
    if len(parts) > 1 and (len(set(names)) < len(names) or not all(names)):
        names = list(map(str, range(len(parts))))
    return [replace(part, name=name) for part, name in zip(parts, names, strict=True)]


def _peel(part: Part, folder: Path | None) -> Iterator[Part]:
    read = _reader(part.data, None if part.layers else folder)
    if read is None:
        yield part
        return
    # Only the outermost wrapper may unpack, which bounds the memory that a small file can ask for.
    if len(part.layers) == MAX_NESTING or (part.layers and read is bundles.read_bundle_wrapper):
        raise UnsupportedError(
            f"its wrappers pass the limit: {MAX_NESTING} levels, and a bundle only as the outermost",
            "Check that this is the file you meant.",
        )
    wrapper = read(part.data)
    for member in wrapper.members:
        yield from _peel(Part(member.data, (*part.layers, (wrapper, member))), folder)


def choose_part(parts: Sequence[Part], name: str | None = None) -> Part:
    """The part of this name or number; without one, the file's only or main part."""
    if name is None:
        found = [part for part in parts if part.is_main]
    else:
        found = [part for part in parts if part.name == name]
        found = found or [part for number, part in enumerate(parts) if str(number) == name]
    if len(found) == 1:
        return found[0]
    names = [part.name or "0" for part in parts]
    listed = ", ".join(names[:_PARTS_LISTED])
    if len(names) > _PARTS_LISTED:
        listed += ", ..."
    raise InputError(
        f"it holds {len(parts)} blobs" if name is None else f"it has no part {name}",
        f"Choose one by adding #PART to the file's name. Its parts: {listed}.",
    )
