"""Each bit of a record is modelled, inert or a refusal."""

import construct as c
import pytest

from blobkit.formats.layout import Record, bits
from blobkit.formats.readers.accounts import Account

LAYOUT = Record(
    "sample",
    12,
    "address" / c.Int32ul,
    "config" / bits(2, mode=2, timer=1, compress=1, enable=1),
    "table" / c.Int16ul[2],
    "pad" / c.Bytes(2),
)
ACCOUNT = Account(
    LAYOUT,
    modelled="address mode",
    inert={"only counts time": "timer"},
    limited={"mode": (0, 1), "enable": (1,)},
    features={"compression": "compress"},
)


def refusal(**values):
    return ACCOUNT.refusal(LAYOUT.at(b"\xff" + LAYOUT.make(**{"enable": 1, **values}), 1))


def test_a_refusal_names_the_field_and_its_value():
    assert refusal(address=0xFFFFFFFF, mode=1, timer=1) is None
    assert refusal(mode=2) == "mode = 0x2 in its sample"
    assert refusal(enable=0) == "enable = 0x0 in its sample"
    assert refusal(compress=1) == "compression (compress = 0x1 in its sample)"


def test_every_bit_that_is_not_accounted_for_is_refused():
    usual = int.from_bytes(LAYOUT.make(enable=1), "little")
    flipped = (LAYOUT.at((usual ^ 1 << bit).to_bytes(12, "little")) for bit in range(96))
    passed = [bit for bit, row in enumerate(flipped) if ACCOUNT.refusal(row) is None]
    assert passed == [*range(32), 32, 34]


def test_an_account_cannot_name_a_field_that_is_not_there():
    with pytest.raises(AssertionError, match="adress"):
        Account(LAYOUT, modelled="adress", inert={}).refusal(LAYOUT.at(bytes(12)))
