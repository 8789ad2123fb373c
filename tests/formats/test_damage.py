"""Damaged blobs raise only blobkit's own errors."""

import random
import tracemalloc
import warnings

import pytest

import blobkit
from blobkit import samples
from blobkit.formats.container import elf
from tests.data import BLOBS, RETURN_AT_ONCE

EXTREMES = (
    0,
    1,
    0x7F,
    0xFF,
    0xFFFF,
    0x7FFFFFFF,
    0x80000000,
    0xFFFFFFFF,
    1 << 40,
    (1 << 63) - 1,
    (1 << 64) - 1,
)
MEMORY_LIMIT = 1 << 30


def structured_bytes(raw):
    """The stretches that hold records, where a change is most likely to matter."""
    file = elf.Elf(raw)
    bulk = ("KernelText", "RtConfig", "ConstIO", "metadata")
    stretches = [range(file.table_span.stop), range(max(len(raw) - 160, 0), len(raw))]
    for section in file.sections:
        size = min(len(section.data), 2400 if any(name in section.name for name in bulk) else 1 << 20)
        stretches += [range(section.offset, section.offset + size)] * bool(size)
    return stretches


def mutate(raw, stretches, chance):
    damaged = bytearray(raw)
    for _ in range(chance.choice((1, 1, 2, 6))):
        at = chance.choice(chance.choice(stretches))
        if chance.random() < 0.5:
            damaged[at] ^= 1 << chance.randrange(8)
        else:
            width = chance.choice((1, 4, 8))
            at -= at % width
            damaged[at : at + width] = (chance.choice(EXTREMES) % (1 << 8 * width)).to_bytes(width, "little")
    return bytes(damaged)


def exercise(raw, kernel):
    """How many of the operations refused the blob."""
    try:
        blob = blobkit.open(raw)
    except blobkit.BlobkitError:
        return 5
    actions = (
        blob.inspect,
        blob.verify,
        lambda: blob.kernel_elf(0),
        lambda: blob.patch(kernel, 0).verify(),
        lambda: blob.check(blob, backend="emulator", cycle_budget=20_000, allow_unwritten=True),
    )
    refusals = 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", blobkit.BlobkitWarning)
        for action in actions:
            try:
                action()
            except blobkit.BlobkitError as error:
                assert error.cause
                refusals += 1
    return refusals


def originals():
    with pytest.warns(blobkit.BlobkitWarning, match="descriptor layout"):
        patched = blobkit.open(samples.ABS_F16).patch(RETURN_AT_ONCE).to_bytes()
    return {"patched": patched, **{name: BLOBS[name].read_bytes() for name in ("mlp", "abs_converted")}}


@pytest.mark.parametrize("name", ["patched", "mlp", "abs_converted"])
def test_mutations(name, rounds=120, seed=0):
    raw, chance = originals()[name], random.Random(seed)
    stretches = structured_bytes(raw)
    refusals = [exercise(mutate(raw, stretches, chance), RETURN_AT_ONCE) for _ in range(rounds)]
    assert 0 < sum(map(bool, refusals)) < rounds


def test_mutations_of_an_export(corpus, rounds=100, seed=0):
    raw, chance = (corpus / "2026.2.1/3720/chain_abs_sqrt_abs.blob").read_bytes(), random.Random(seed)
    stretches = structured_bytes(raw)
    stretches += [stretches[1]] * 10  # the trailer
    assert any([exercise(mutate(raw, stretches, chance), RETURN_AT_ONCE) for _ in range(rounds)])  # noqa: C419


def test_every_truncation_is_refused():
    raw = samples.ABS_F16.read_bytes()
    for length in (*range(200), *range(200, len(raw), 97)):
        with pytest.raises(blobkit.InputError):
            blobkit.open(raw[:length])


@pytest.mark.parametrize("size", EXTREMES[5:])
def test_a_huge_section_or_buffer_takes_no_memory(size):
    raw = bytearray(BLOBS["mlp"].read_bytes())
    file = elf.Elf(bytes(raw))
    inputs = next(s for s in file.of_type(elf.SHT_SYMTAB) if s.flags & elf.SHF_USER_OUTPUT)
    elf.ELF64.symbol.update(raw, inputs.offset + elf.ELF64.symbol.size, st_size=size)
    scratch = next(s for s in file.sections if s.name == ".text.KernelData")
    at = file.table_span.start + scratch.index * elf.ELF64.section.size
    elf.ELF64.section.update(raw, at, sh_type=elf.SHT_NOBITS, sh_size=size)
    tracemalloc.start()
    try:
        assert exercise(bytes(raw), RETURN_AT_ONCE)
        assert tracemalloc.get_traced_memory()[1] < MEMORY_LIMIT // 10
    finally:
        tracemalloc.stop()
