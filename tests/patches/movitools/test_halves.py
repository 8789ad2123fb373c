"""FP16 for MoviTools. clang for SPARC stands in: it has `__fp16` in memory and in casts, and no more."""

import re

import pytest

from blobkit._base.clang import CSource, run_zig
from blobkit.formats.kernels.descriptor import c_definitions
from blobkit.patches.movitools import build
from blobkit.patches.movitools.halves import conversion_warnings, with_fp16
from blobkit.patches.movitools.pasting import paste
from tests.evidence import ROOT

HEADERS = (build._FOLDER / "include", build.RUNTIME_DIR / "include")
EVERY_HEADER = """#include <blobkit/kernel.h>
#include <blobkit/shave.h>
#include <math.h>
BLOBKIT_KERNEL(args) {
    const _Float16 *x = bk_data(args, 0);
    _Float16 *y = bk_data(args, 1);
    *(bk_half8 *)y = bk_tanh8(*(const bk_half8 *)x);
    y[0] = bk_exp(x[0]) * 0.5f16;
}"""


def kernels():
    yield EVERY_HEADER
    for path in (*ROOT.glob("examples/**/*.py"), *ROOT.glob("examples/kernels/*.c")):
        text = path.read_text(encoding="utf-8")
        sources = [text] if path.suffix == ".c" else re.findall(r'(?s)"""(\s*#include.*?)"""', text)
        yield from (source for source in sources if "_Float16" in source or "shave.h" in source)


def complaints(text):
    options = ["--target=sparc", "-nostdinc", "-fsyntax-only", "-w", "-x", "c", "-"]
    return run_zig(["clang", *options], stdin=text.encode()).stderr.decode()


def test_our_headers_and_examples_need_no_more_than_the_fixtures_show():
    found = list(kernels())
    assert len(found) >= 2
    for text in found:
        pasted = paste(CSource(text, definitions=("BLOBKIT_MOVITOOLS", *c_definitions(0x28))), HEADERS).text
        assert "_Float16 is not supported" in complaints(pasted)
        assert complaints(with_fp16(pasted)) == ""


def test_only_types_and_literals_are_respelled():
    text = '_Float16 a = 1.5e1f16, buf16 = 0x1f16; /* _Float16 */ char *s = "2.f16"; // it\'s _Float16'
    assert with_fp16(text) == text.replace("_Float16", "  __fp16", 1).replace("1.5e1f16", "((__fp16)1.5e1f)")


@pytest.mark.parametrize(
    ("source", "result", "warns"), [("__fp16", "F", True), ("__fp16", "U", False), ("short", "F", False)]
)
def test_the_miscompiled_conversion_is_warned_of(source, result, warns):
    text = f"""typedef {source} H __attribute__((ext_vector_type(4)));
    typedef float F __attribute__((ext_vector_type(4)));
    typedef unsigned U __attribute__((ext_vector_type(4)));
    {result} widen(H *h) {{ return __builtin_convertvector(*(H *)at(h, 1), {result}); }}"""
    assert len(list(conversion_warnings(text, text))) == warns
