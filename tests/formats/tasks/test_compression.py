"""BitCompactor streams, against an encoder of the tests' own."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobkit._base.errors import DamagedError
from blobkit.formats.tasks.compression import compress, decompress, expanded_size
from blobkit.formats.tasks.schedule import Compression
from tests.formats.tasks.encoder import PREDICTIONS, encode

BYTES = Compression(expands=True, is_aligned=True)


@given(st.randoms(use_true_random=True), st.booleans(), st.booleans())
def test_every_kind_of_block_expands_to_its_bytes(random, is_aligned, of_halves):
    centre = random.randrange(256)
    spread = random.choice([1, 6, 100])
    data = bytes(round(random.gauss(centre, spread)) % 256 for _ in range(random.randrange(700)))
    stream = encode(
        data, lambda: (random.choice([None, *PREDICTIONS]), random.randrange(6)), is_aligned, of_halves
    )
    compression = Compression(True, is_aligned, of_halves)
    assert decompress(np.frombuffer(stream, np.uint8), compression).tobytes() == data
    assert expanded_size(stream, compression) == len(data)


@given(st.binary(max_size=400), st.booleans())
def test_the_emulator_writes_stored_blocks(data, of_halves):
    stream = compress(np.frombuffer(data, np.uint8), Compression(False, True, of_halves))
    assert stream.tobytes() == encode(data, lambda: (None, 0), True, of_halves)


@pytest.mark.parametrize(("stream", "words"), [(b"\2abc", "ends inside"), (b"\x1f" * 99, "prediction 7")])
def test_a_broken_stream_is_named(stream, words):
    with pytest.raises(DamagedError, match=words):
        decompress(np.frombuffer(stream, np.uint8), BYTES)
