"""What the host build compiles, and what it computes."""

import logging
import subprocess
import sys

import numpy as np
import pytest

from blobkit._base.clang import CSource
from blobkit._base.errors import CompileError, InputError
from blobkit.oracle.host import build, build_host_kernel
from blobkit.oracle.staging import stage
from tests.oracle.host.kernels import elementwise, evaluate

GELU = "0.5f * x[i] * (1 + tanhf(0.7978845608f * (x[i] + 0.044715f * x[i] * x[i] * x[i])))"


@pytest.mark.parametrize("descriptor_size", [0x24, 0x28])
def test_gelu_with_an_undeclared_tanhf_matches_numpy(descriptor_size):
    x = np.linspace(-4, 4, 1001, dtype=np.float32)
    staged = stage([x], [x], descriptor_size=descriptor_size, skew=1)
    kernel = build_host_kernel(elementwise(f"y[i] = {GELU};"), descriptor_size)
    outcome = kernel.run(staged.memory, staged.call)
    wide = x.astype(np.float64)
    expected = 0.5 * wide * (1 + np.tanh(np.sqrt(2 / np.pi) * (wide + 0.044715 * wide**3)))
    assert np.abs(staged.outputs[0] - expected).max() < 1e-6
    assert outcome.cycles is None and outcome.warnings == () and outcome.written[0].all()


def test_types_are_those_of_the_shave_compiler():
    table = "sizeof(void *), sizeof(long), sizeof(long double), _Alignof(long long), (char)200"
    body = f"static const int facts[] = {{{table}, _Generic((size_t)0, unsigned: 1)}}; y[i] = facts[i];"
    assert evaluate(body, np.zeros(6, np.int32), "#include <stddef.h>").tolist() == [4, 4, 8, 8, -56, 1]


def test_products_and_sums_round_apart():
    x = np.float32([1 + 2**-12])
    assert evaluate("y[i] = x[i] * x[i] - 1;", x) == x * x - 1 != np.float32(x.astype(float) ** 2 - 1)


@pytest.mark.parametrize("header", ["", "#include <string.h>\n#include <math.h>"])
def test_a_kernel_may_bring_its_own_prototypes(header):
    prelude = f"{header}\nvoid *memcpy(void *, const void *, unsigned); float sqrtf(float);"
    x = np.float32([4, 9, 2])
    assert (evaluate("memcpy(y + i, x + i, n + 1); y[i] = sqrtf(y[i]);", x, prelude) == np.sqrt(x)).all()


def test_npunlocks_header_and_link_stubs():
    source = """
        #define MLIBM_DEFINE_LINK_COMPAT 1
        #include <npunlock/npu3720_kernel.h>
        void controlled_act(unsigned parameters) {
            act_abi_invocation call;
            ACT_ABI_LOAD_INVOCATION32_OR_RETURN(parameters, call);
            const float *x = ACT_ABI_INPUT_PTR32(const float, call, 0);
            float *y = ACT_ABI_OUTPUT_PTR32(float, call, 1);
            for (unsigned i = 0; i < call.element_count; i++) y[i] = exp(x[i]);
        }"""
    x = np.float32([0, 1, -2])
    staged = stage([x], [x])
    build_host_kernel(CSource(source)).run(staged.memory, staged.call)
    np.testing.assert_allclose(staged.outputs[0], np.exp(x), 2e-7)


def test_a_kernels_own_link_stubs_do_not_replace_conversions():
    stubs = """float strtof(const char *text, char **end) { return 0; }
        float __truncdfsf2(double x) { return 0; }
        long long __fixsfdi(float x) { return 0; }"""
    assert evaluate("y[i] = (long long)x[i] / 3.0;", np.float32([7.5]), stubs) == np.float32(7 / 3)


HALVES = np.random.default_rng(0).uniform(-8, 8, 500).astype(np.float16)
EACH_STEP = HALVES * HALVES * HALVES + np.float16(0.1)
AT_THE_END = (HALVES.astype(np.float32) ** 2 * HALVES + np.float16(0.1)).astype(np.float16)


@pytest.mark.parametrize(
    ("kind", "tenth", "prelude", "expected"),
    [
        ("_Float16", "0.1f16", "", EACH_STEP),
        ("__fp16", "(__fp16)0.1", "", AT_THE_END),
        ("_Float16", "1e-1f16", "typedef __fp16 both_types_are_in_use;", AT_THE_END),
    ],
)
def test_rounding_of_halves(kind, tenth, prelude, expected):
    assert (EACH_STEP != AT_THE_END).any()
    prelude += f"__attribute__((noinline)) {kind} f({kind} v) {{ return v * v * v + {tenth}; }}"
    assert (evaluate("y[i] = f(x[i]);", HALVES, prelude, kind) == expected).all()


@pytest.mark.parametrize("kind", ["__fp16", "_Float16"])
def test_vectors_of_halves_convert_by_value(kind):
    prelude = f"""typedef {kind} half2 __attribute__((ext_vector_type(2)));
        typedef float float2 __attribute__((ext_vector_type(2)));"""
    body = "y[i] = __builtin_convertvector(-__builtin_convertvector((float2)x[i], half2), float2).y;"
    x = np.float32([0.1, -3, 1000.3])
    assert (evaluate(body, x, prelude) == -x.astype(np.float16)).all()


def test_half_spellings_in_strings_and_integers_are_left_alone():
    body = 'y[i] = i ? "_Float16 1.0f16"[i] : 0x1f16;'
    assert evaluate(body, np.zeros(15, np.int32)).tolist() == [0x1F16, *b"Float16 1.0f16"]


@pytest.mark.parametrize("header", ["", "#include <math.h>"])
def test_long_double_functions_are_the_double_ones(header):
    x = np.float64([0.5, 2, 9])
    body = (
        "y[i] = tanhl(x[i]) + sqrtl(x[i]) + powl(x[i], 1.5L) + erfl(x[i]) - erf(x[i]) + isnan(x[i] * 1.0L);"
    )
    result = evaluate(body.replace("isnan", "isnan" if header else "__builtin_isnan"), x, header)
    np.testing.assert_allclose(result, np.tanh(x) + np.sqrt(x) + x**1.5, 1e-15)


def test_corners_where_the_libc_itself_is_wrong():
    calls = (
        "acoshf(x[0]), acosh(x[1]), log2(x[2]), log10l(x[2]), fma(x[2], -x[2], x[3]), nexttowardf(x[3], -1)"
    )
    x = np.float64([-68.32225, -1e6 - 0.3, 1.68696665e-308, 0, 0, 0])
    y = evaluate(f"y[i] = (double[]){{{calls}}}[i];", x, "#include <math.h>")
    np.testing.assert_allclose(y, [np.nan, np.nan, np.log2(x[2]), np.log10(x[2]), 0, -(2.0**-149)], 4e-16)
    assert np.signbit(y[4])


def test_definitions_and_include_folders(tmp_path):
    (tmp_path / "my hé").mkdir()
    (tmp_path / "my hé" / "far.h").write_text("#define FAR 20")
    path = tmp_path / "k é.c"
    path.write_text(elementwise("y[i] = NEAR + FAR + GIVEN;", '#include "near.h"\n#include <far.h>').text)

    def result(near):
        (tmp_path / "near.h").write_text(f"#define NEAR {near}")
        staged = stage([np.float32([0])], [np.float32([0])])
        kernel = build_host_kernel(CSource.from_file(path, ["GIVEN=300"], [tmp_path / "my hé"]))
        kernel.run(staged.memory, staged.call)
        return staged.outputs[0][0]

    assert (result(1), result(2)) == (321, 322)  # the cache sees into headers


def test_a_second_build_comes_from_the_cache(monkeypatch):
    source = elementwise("y[i] = x[i];")
    first = build_host_kernel(source)
    monkeypatch.setattr(build, "_compile", None)
    assert build_host_kernel(source) is first


def test_the_first_build_says_why_it_is_slow(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(build, "cache_folder", lambda kind: tmp_path)
    monkeypatch.setattr(build, "cached", lambda kind, key, make: make())
    with caplog.at_level(logging.INFO, "blobkit"):
        for _ in range(2):
            build_host_kernel(elementwise("y[i] = x[i];"))
    assert caplog.text.count("Building the C library") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\nvoid controlled_act(unsigned p) { oops; }", r'my "k"\.c:3:\d+: error: .*oops'),
        ('#include "absent.h"', "absent.h"),
        ("void other(void) {}", "no function controlled_act"),
        ("void controlled_act(unsigned p) { mystery(p); }", "nothing defines mystery"),
        ("void controlled_act(float a, float b) {}", "wrong type"),
        ('#include <stdio.h>\nvoid controlled_act(unsigned p) { perror("hi"); }', "operating system"),
    ],
)
def test_bad_source_is_refused_with_the_cause(text, message):
    with pytest.raises(CompileError, match=message) as caught:
        build_host_kernel(CSource(text, 'my "k".c'))
    assert caught.value.file == 'my "k".c'


def test_an_unknown_descriptor_size_is_refused():
    with pytest.raises(InputError, match="0x24 or 0x28"):
        build_host_kernel(CSource(""), 0x30)


def test_importing_loads_neither_wasmtime_nor_the_shave_compiler():
    script = (
        "import sys, blobkit.oracle.host; sys.exit(bool({'wasmtime', 'blobkit.patches'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
