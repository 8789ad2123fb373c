"""A plain BitCompactor encoder on strings of bits, which shares nothing with the decoder."""

PLAIN, SIGNED, SIGNED_FROM_BASE, FROM_BASE, FROM_PREVIOUS = PREDICTIONS = range(5)


def lowest_first(value, width):
    return f"{value:0{width}b}"[::-1]


def zigzag(byte):
    value = byte - 256 if byte > 127 else byte
    return 2 * value if value >= 0 else -2 * value - 1


def rests_of(block, previous, prediction):
    """The base, if the prediction has one, and what is left of each byte."""
    base = min(block) if prediction in (SIGNED_FROM_BASE, FROM_BASE) else None
    guesses = previous if prediction == FROM_PREVIOUS else [base or 0] * 64
    rests = [(byte - guess) % 256 for byte, guess in zip(block, guesses, strict=True)]
    return base, rests if prediction in (PLAIN, FROM_BASE) else list(map(zigzag, rests))


def packed(block, previous, prediction, narrow, pad):
    """With `narrow`, a map marks the rests that need more bits than that."""
    base, rests = rests_of(block, previous, prediction)
    width = narrow or max(max(rests).bit_length(), 1)
    values = "".join(lowest_first(rest, width if rest >> width == 0 else 8) for rest in rests)
    head = "11" + lowest_first(prediction, 3) + lowest_first(width % 8, 3)
    head = pad(head + ("10" + lowest_first(len(values), 10) if narrow else "00"))
    head += "" if base is None else lowest_first(base, 8)
    head += "".join("1" if rest >> width else "0" for rest in rests) if narrow else ""
    return pad(head + values)


def sorted_halves(data):
    out = bytearray(data)
    for start in range(0, len(data) - 127, 128):
        for k in range(64):
            low, high = (f"{byte:08b}" for byte in data[start + 2 * k : start + 2 * k + 2])
            out[start + k] = int(low[1:] + high[0], 2)
            out[start + 64 + k] = int(high[1:] + low[0], 2)
    return bytes(out)


def encode(data, choose, is_aligned, of_halves=False):
    """`choose()` gives each block's prediction (None to store it) and its narrow width (0 for no map)."""

    def pad(bits):
        return bits + "0" * (-len(bits) % 8 if is_aligned else 0)

    data = sorted_halves(data) if of_halves else data
    parts = []
    for start in range(0, len(data), 64):
        block = data[start : start + 64]
        whole = "".join(lowest_first(byte, 8) for byte in block)
        prediction, narrow = choose()
        if len(block) < 64:
            parts.append("10" + lowest_first(len(block), 6) + whole)
        elif prediction is None or (prediction == FROM_PREVIOUS and not start):
            parts.append(pad("01") + whole)
        else:
            parts.append(packed(block, data[start - 64 : start], prediction, narrow, pad))
    bits = "".join(parts) + "00"
    return int(bits[::-1], 2).to_bytes(-(-len(bits) // 8), "little")
