"""BitCompactor, the DMA engine's compression. The format is that of `bitc` in openvinotoolkit/npu_compiler.

A stream is a row of blocks of 64 bytes each, written from the lowest bit up. A block holds what is left of
each byte after a prediction, in a few bits; a map may mark the bytes that need all eight.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blobkit._base.errors import DamagedError
from blobkit.formats.layout import Buffer, align
from blobkit.formats.tasks.schedule import Compression

Bytes = NDArray[np.uint8]

BLOCK_BYTES = 64
_END, _LAST, _STORED, _PACKED = range(4)  # the kinds of block
# The predictions: none; a signed rest; the same from a base; an unsigned rest from a base; the block before.
_PLAIN, _SIGNED, _SIGNED_FROM_BASE, _FROM_BASE, _FROM_PREVIOUS = range(5)
_HEAD_BYTES = 13  # the longest header, with its base and its map, wherever in a byte it starts


class _Block(NamedTuple):
    start: int  # of its values, in bits
    length: int = BLOCK_BYTES
    width: int = 8
    prediction: int = _PLAIN
    base: int = 0
    wide: int = 0  # a bit for each value that has eight bits


def _blocks(stream: Buffer, is_aligned: bool) -> list[_Block]:
    alignment = 8 if is_aligned else 1
    blocks = []
    position = 0
    while position + 2 <= 8 * len(stream):
        first, shift = divmod(position, 8)
        head = int.from_bytes(stream[first : first + _HEAD_BYTES], "little") >> shift
        kind = head & 3
        if kind == _END:
            break
        if kind == _LAST:
            block = _Block(position + 8, length=head >> 2 & 63)
        elif kind == _STORED:
            block = _Block(position + align(2, alignment))
        else:
            block = _packed_block(head, position, alignment)
        blocks.append(block)
        value_bits = block.length * block.width + block.wide.bit_count() * (8 - block.width)
        position = align(block.start + value_bits, alignment)
    if position > 8 * len(stream):
        raise DamagedError("a compressed stream ends inside a block")
    return blocks


def _packed_block(head: int, position: int, alignment: int) -> _Block:
    prediction = head >> 2 & 7
    width = head >> 5 & 7 or 8
    has_map = head >> 8 & 3
    if prediction > _FROM_PREVIOUS:
        raise DamagedError(f"a compressed stream uses prediction {prediction}, which no encoder writes")
    used = align(20 if has_map else 10, alignment)
    base = 0
    if prediction in (_SIGNED_FROM_BASE, _FROM_BASE):
        base = head >> used & 0xFF
        used += 8
    wide = 0
    if has_map:
        wide = (head >> used) % (1 << BLOCK_BYTES)
        used += BLOCK_BYTES
    return _Block(position + used, BLOCK_BYTES, width, prediction, base, wide)


def expanded_size(stream: Buffer, compression: Compression) -> int:
    return sum(block.length for block in _blocks(stream, compression.is_aligned))


def decompress(stream: Bytes, compression: Compression) -> Bytes:
    blocks = _blocks(stream.data, compression.is_aligned)
    if not blocks:
        return np.zeros(0, np.uint8)
    *columns, maps = zip(*blocks, strict=True)
    starts, lengths, widths, predictions, bases = (np.array(column)[:, None] for column in columns)
    is_wide = np.unpackbits(np.array(maps, "<u8").view(np.uint8), bitorder="little").reshape(-1, BLOCK_BYTES)
    rests = _bit_fields(stream, starts, np.where(is_wide, 8, widths))
    is_signed = np.isin(predictions, (_SIGNED, _SIGNED_FROM_BASE, _FROM_PREVIOUS))
    magnitudes = rests >> 1
    signed = np.where(rests & 1, ~magnitudes, magnitudes)
    values = np.where(is_signed, signed, rests) + bases.astype(np.uint8)
    values = _chained(values, predictions.ravel() == _FROM_PREVIOUS)
    data: Bytes = values[np.arange(BLOCK_BYTES) < lengths]
    return _joined_halves(data) if compression.of_halves else data


def compress(data: Bytes, compression: Compression) -> Bytes:
    """A valid stream for the later chips, of stored blocks only: the longest that the engine may write."""
    data = _split_halves(data) if compression.of_halves else data
    whole = len(data) // BLOCK_BYTES * BLOCK_BYTES
    stored = np.insert(data[:whole].reshape(-1, BLOCK_BYTES), 0, _STORED, axis=1)
    rest = data[whole:].tolist()
    last = [len(rest) << 2 | _LAST, *rest] if rest else []
    return np.concatenate([stored.ravel(), np.array([*last, _END], np.uint8)])


def _bit_fields(stream: Bytes, starts: NDArray[np.int_], widths: NDArray[np.int_]) -> Bytes:
    """For each row, fields of these widths that follow one another from its start."""
    positions = starts + np.cumsum(widths, axis=1) - widths
    padded = np.pad(stream, (0, BLOCK_BYTES + 1)).astype(np.uint16)
    pairs = padded[:-1] | padded[1:] << 8
    fields: Bytes = (pairs[positions // 8] >> positions % 8 & (1 << widths) - 1).astype(np.uint8)
    return fields


def _chained(values: Bytes, follows: NDArray[np.bool_]) -> Bytes:
    """Add to each block that `follows` the finished one before it."""
    if not follows.any():
        return values
    sums = np.cumsum(values, axis=0, dtype=np.uint8)
    firsts = np.maximum.accumulate(np.where(follows, 0, np.arange(len(follows))))
    chained: Bytes = sums - sums[firsts] + values[firsts]
    return chained


def _split_halves(data: Bytes) -> Bytes:
    """Of each 64 FP16 values, first the mantissas with the sign, and then the exponents.

    Each byte is shifted up, and takes in the other byte's top bit.
    """
    whole = len(data) // (2 * BLOCK_BYTES) * 2 * BLOCK_BYTES
    planes = data[:whole].reshape(-1, BLOCK_BYTES, 2).transpose(0, 2, 1)
    return np.concatenate([(planes << 1 | planes[:, ::-1] >> 7).ravel(), data[whole:]], dtype=np.uint8)


def _joined_halves(data: Bytes) -> Bytes:
    whole = len(data) // (2 * BLOCK_BYTES) * 2 * BLOCK_BYTES
    planes = data[:whole].reshape(-1, 2, BLOCK_BYTES)
    pairs = (planes >> 1 | planes[:, ::-1] << 7).transpose(0, 2, 1)
    return np.concatenate([pairs.ravel(), data[whole:]], dtype=np.uint8)
