"""Adding tensor names to a blob's ports, which are what OpenVINO and ONNX Runtime find them by."""

from __future__ import annotations

from collections.abc import Sequence

from blobkit._base.errors import UnsupportedError
from blobkit.formats.container.metadata import MAX_NAMES, NAME_BYTES, NODE, iter_lists
from blobkit.formats.layout import Buffer, c_string, fixed_string


def with_tensor_names(raw: Buffer, inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
    """The metadata section, in which each port has this name beside those that it had."""
    wanted = {"parameters": inputs, "results": outputs}
    section = bytearray(raw)
    for side, _, header, _ in iter_lists(raw):
        if side not in wanted:
            continue
        if header.count != len(wanted[side]):
            raise UnsupportedError(
                f"the blob's metadata describes {header.count} {side} for {len(wanted[side])} ports",
                "OpenVINO needs one for each. Compile the model again.",
            )
        for index, name in enumerate(wanted[side]):
            offset = header.data_offset + index * NODE.size
            node = NODE.at(raw, offset)
            field = fixed_string(name, NAME_BYTES)
            starts = range(0, min(node.tensor_names_count, MAX_NAMES) * NAME_BYTES, NAME_BYTES)
            names = [fixed_string(c_string(node.tensor_names[at:][:NAME_BYTES]), NAME_BYTES) for at in starts]
            if field not in names:
                names = [*names[: MAX_NAMES - 1], field]
                table = b"".join(names).ljust(MAX_NAMES * NAME_BYTES, b"\0")
                NODE.update(section, offset, tensor_names=table, tensor_names_count=len(names))
    return bytes(section)
