"""Choosing the chip in `cc` and `asm`, and looking at the compiler's stages."""

import re
from pathlib import Path

import pytest

import blobkit
from blobkit.patches.cc import STAGES
from tests.data import BLOBS

SOURCE = """#include <blobkit/kernel.h>
#include <math.h>
BLOBKIT_KERNEL(args) {
    const _Float16 *x = bk_data(args, 0);
    _Float16 *y = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) y[i] = tanhf(x[i]);
}"""
# What each stage is the first to show.
NEWS = {
    "llvm": r"@llvm\.tanh",
    "read": r"= tanh .*; k\.c:6",
    "approximate": r"half\.tanh f16",
    "vectorize": r"half\.tanh <8 x f16>",
    "select": r"VAU\.TANH %v",
    "pipeline": r"pipeline \{",
    "allocate": r"VAU\.TANH v\d",
    "asm": r"\.entry controlled_act",
}


@pytest.fixture(autouse=True)
def source(cli):
    Path("k.c").write_text(SOURCE)


def test_each_stage_shows_its_own_work(cli):
    texts = {stage: cli("cc", "k.c", "-ffast-math", "--emit", stage).out for stage in STAGES}
    assert all("controlled_act" in text for text in texts.values())
    for stage, pattern in NEWS.items():
        assert next(name for name in STAGES if re.search(pattern, texts[name])) == stage
    assert texts["asm"] == cli("cc", "k.c", "-ffast-math", "-S").out
    assert set(STAGES) <= set(re.findall(r"\w+", cli("cc", "--help").out))


def test_a_stage_goes_to_a_file_and_to_python(cli):
    report = cli("cc", "k.c", "--chip", "4000", "--emit", "select", "-o", "k.txt", "--json").json
    assert (report["stage"], report["chip"]) == ("select", "4000")
    text = Path("k.txt").read_text()
    assert "CMU.CV16.F16.F32" in text
    assert blobkit.emit_stage("k.c", "select", chip="4000") == text


def test_an_early_stage_shows_even_if_a_later_one_refuses(cli):
    Path("k.c").write_text("int missing(int); void controlled_act(unsigned p) { *(int *)p = missing(p); }")
    text = cli("cc", "k.c", "--emit", "read").out
    assert "@/missing" in text
    assert re.search("; the compiler stopped here: .*'missing' is used but never defined", text)


@pytest.mark.parametrize("chip", ["3720", "4000", "5010"])
def test_cc_and_asm_build_for_the_chip(cli, chip):
    assert cli("cc", "k.c", "--chip", chip, "-o", "k.elf", "--json").json["chip"] == chip
    assert Path("k.elf").read_bytes() == blobkit.compile_kernel("k.c", chip=chip).elf
    Path("k.s").write_text("BRU.JMP i30\nNOP 6\n")
    assert cli("asm", "k.s", "--chip", chip, "-o", "k.elf", "--json").json["chip"] == chip
    assert Path("k.elf").read_bytes() == blobkit.compile_kernel("k.s", chip=chip).elf


def test_a_chip_may_agree_with_the_blob(cli):
    assert cli("cc", "k.c", "--for", BLOBS["abs_f16"], "--chip", "3720", "-o", "k.elf").code == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ("cc", "k.c", "--for", BLOBS["abs_f16"], "--chip", "4000"),
            "for NPU3720, but --chip asks for NPU4000",
        ),
        (("cc", "k.c", "--chip", "9"), "Choose one of 3720, 4000"),
        (("cc", "k.c", "--emit", "parse"), "Choose one of llvm, read"),
        (("cc", "k.c", "--emit", "read", "-S"), "not both"),
        (("cc", "k.c", "--emit", "read", "--toolchain", "movitools"), "stages of the open compiler"),
        (("asm", "k.s", "--chip", "3720"), "says NPU4000, but --chip asks for NPU3720"),
        (("asm", "k.s", "--chip", "9"), "Choose one of 3720, 4000"),
    ],
)
def test_refusals(cli, arguments, message):
    Path("k.s").write_text(".chip 4000\nBRU.JMP i30\nNOP 6\n")
    finished = cli(*arguments, "-o", "out")
    assert finished.code == 2
    assert message in finished.err
    assert not Path("out").exists()
