"""The tables of NPU4000 and NPU5010. `python -m tests.formats.shave.survey` reads all of Intel's kernels."""

from collections import Counter
from itertools import combinations

import pytest

from blobkit._base.errors import CompileError, InputError
from blobkit.formats.kernels.kernel import TEXT_BASE, Kernel
from blobkit.formats.shave.assembler import assemble
from blobkit.formats.shave.detect import detect_chip
from blobkit.formats.shave.isa import instruction_set
from blobkit.formats.shave.listing import disassemble
from blobkit.probes.discovery import Lab, load_experiment
from tests.formats.shave.survey import LATER_CHIPS, SUFFIXES, kernels_of, reassembles, survey

SAMPLE = ("activation_abs", "activation_log", "activation_swish", "gatherND", "log_softmax", "roll", "lrn")
EACH_CHIP = pytest.mark.parametrize("chip", LATER_CHIPS)


def sample(library, chip):
    return kernels_of({name: raw for name, raw in library.items() if name[:-7] in SAMPLE}, chip)


@EACH_CHIP
def test_no_payload_is_two_forms(chip):
    for a, b in combinations(instruction_set(chip).forms, 2):
        if (a.unit, a.size_class) == (b.unit, b.size_class):
            assert (a.value ^ b.value) & a.mask & b.mask, (str(a), str(b))


@EACH_CHIP
def test_intel_kernels_decode_and_reassemble(kernel_library, chip):
    kernels = sample(kernel_library, chip).values()
    total = sum((survey(kernel, chip) for kernel in kernels), Counter())
    assert total["framed"] == len(kernels) > 4
    assert total["reencoded"] == total["slots"] > 3000
    assert all(reassembles(kernel, chip) for kernel in kernels)


@pytest.mark.parametrize("chip", SUFFIXES)
def test_a_bare_elf_is_detected(kernel_library, chip):
    kernels = sample(kernel_library, chip)
    assert {detect_chip(kernel) for kernel in kernels.values()} == {chip}
    assert disassemble(kernels["activation_log"]).startswith(f".chip {chip}\n")


@pytest.mark.parametrize("text", [b"", bytes(64), b"\xa5" * 512, bytes(range(256)), b"\xfe"])
def test_other_bytes_are_no_chips_code(text):
    assert detect_chip(Kernel(text, TEXT_BASE)) is None


def test_offsets_are_stored_scaled():
    # The first packet of Intel's relu.
    assert assemble("LSU0.LDO.32 i10 i18 24", chip="4000").text == bytes.fromhex("c24249031c")
    for offset in (2, 4096):
        with pytest.raises(CompileError, match="cannot take"):
            assemble(f"LSU0.LDO.32 i10 i18 {offset}", chip="4000")


def test_the_experiment_finds_the_widths_and_most_forms_again(kernel_library):
    found = load_experiment("isa").run(Lab(), "4000", kernels=12)
    assert found.data["widths"] == [list(row) for row in instruction_set("4000").widths]
    assert found.data["framed"] == 12 and not found.surprising
    assert found.data["agreeing"] > 0.9 * found.data["decoded"] > 0.3 * found.data["slots"]


def test_the_experiment_names_the_generations_it_has(kernel_library):
    with pytest.raises(InputError, match="both 3720 and 9000") as error:
        load_experiment("isa").run(Lab(), "9000")
    assert "4000" in error.value.advice
