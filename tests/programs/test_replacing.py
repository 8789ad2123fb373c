"""What a kernel gets when it replaces a model's nodes, and what its source shows."""

import warnings

import numpy as np
import pytest

import blobkit as npu
from blobkit.kernels.usage import type_warnings, usage_of
from tests.kernels import elementwise, kernel
from tests.onnx_models import ramp, write_model


def addressing(count, more=""):
    return kernel(" ".join(f"void *p{at} = bk_data(args, {at});" for at in range(count)) + more)


@pytest.fixture
def read(tmp_path):
    def run(body, **weights):
        text = f"g (float[4,8] x) => (float[?,?] y) {{ {body} }}"
        return npu.read_model(write_model(tmp_path / "m.onnx", text, **weights))

    return run


def given(graph, selector, source, **options):
    (info,) = npu.list_kernels(npu.replace_nodes(graph, selector, source, **options))
    return info


def specs(info):
    return [str(operand.spec) for operand in info.operands]


def test_a_standard_nodes_settings_are_left_out_unless_the_kernel_has_room(read):
    graph = read("y, at = TopK(x, k)", k=[2])
    assert specs(given(graph, "type:TopK", b"")) == ["f32[4,8]", "f32[4,2]", "i64[4,2]"]
    assert specs(given(graph, "type:TopK", addressing(4)))[1] == "i64[1]"


def test_a_node_of_the_users_own_gets_all_its_inputs_in_order(read):
    graph = read('y = my.Op(x, "", sizes, table)', sizes=[4, 8], table=ramp(3, dtype=np.float16))
    assert specs(given(graph, "type:Op", b""))[:3] == ["f32[4,8]", "i64[2]", "f16[3]"]


def test_a_kernel_for_openvinos_spelling_of_a_node_still_fits(read):
    graph = read("[act] y = LeakyRelu(x)")
    assert [len(given(graph, "act", addressing(count)).operands) for count in (2, 3)] == [2, 3]


def test_a_chains_weights_are_passed_or_their_loss_is_told(read):
    graph = read("[a] m = Mul(x, gain) h = Mul(m, half) [b] y = Tanh(h)", gain=ramp(8), half=np.float32(0.5))
    with pytest.warns(npu.BlobkitWarning, match=r"'b' does not get the weights.*f32\[8\]"):
        assert specs(given(graph, "a..b", addressing(2))) == ["f32[4,8]"] * 2
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert specs(given(graph, "a..b", addressing(3))) == ["f32[4,8]", "f32[8]", "f32[4,8]"]
        assert len(given(graph, "a..b", addressing(2), constants=False).operands) == 2
        assert len(given(graph, "a..b", addressing(4), constants=True).operands) == 4


def test_too_many_operands_draw_a_warning(read):
    with pytest.warns(npu.BlobkitWarning, match="addresses 5 operands, but has 1 inputs and 1 outputs"):
        given(read("y = Neg(x)"), "y", addressing(5))


def test_the_attributes_that_a_kernel_names_become_scalars(read):
    graph = read('y = my.Op <alpha = 0.5, taps = [3, 4], count = 7, unused = 1, mode = "a"> (x)')
    uses = "".join(f"bk_scalar(args, {name});" for name in ("alpha", "taps_count", "taps_1", "count"))
    scalars = given(graph, "y", kernel(uses), scalars={"count": 9}).scalars
    assert scalars == {"alpha": 0.5, "taps_count": 2, "taps_1": 4, "count": 9}
    assert given(read("y = Elu(x)"), "y", kernel("bk_scalar(args, alpha);")).scalars == {"alpha": 1.0}


def test_a_header_and_a_macro_may_name_the_scalar(read, tmp_path):
    (tmp_path / "get.h").write_text("#define GET(name) bk_scalar(args, name)\n")
    (tmp_path / "k.c").write_bytes(b'#include "get.h"\n' + kernel("GET(alpha);"))
    assert given(read("y = my.Op <alpha = 2.0, beta = 1> (x)"), "y", tmp_path / "k.c").scalars == {"alpha": 2}


def test_the_scope_follows_the_kernel_and_the_shapes(read):
    graph = read("a = Neg(x) y = MatMul(a, w)", w=ramp(8, 3))
    assert given(graph, "a", addressing(2)).scope == "element"
    assert given(graph, "a", addressing(2, "bk_rows(args);")).scope == "row"
    assert given(graph, "y", addressing(3)).scope == "tensor"


def test_a_node_on_constants_alone_is_computed_by_its_host_build(read):
    graph = read("row = my.Op <k = 3.0> (w) y = Add(x, row)", w=ramp(8))
    replaced = npu.replace_nodes(graph, "type:Op", elementwise("a * bk_scalar(args, k)", ["f32"]))
    assert not replaced.custom_nodes
    np.testing.assert_array_equal(replaced.named_tensors["row"].producer.value, 3 * ramp(8))


def test_a_float_type_leaves_integers_alone(read):
    graph = read("y = GatherElements <axis = 1> (x, at)", at=np.ones((4, 2), np.int32))
    assert specs(given(graph, "y", b"", dtype="f16")) == ["f16[4,8]", "i32[4,2]", "f16[4,2]"]


@pytest.mark.parametrize(
    ("body", "dtypes", "wrong"),
    [
        ("const float *x = bk_data(args, 0); __fp16 *y = bk_data(args, 1);", ["f16", "f16"], [0]),
        ("float *restrict a = bk_row(args, 0, r), *b = bk_row(args, 1, r);", ["f16", "f16"], [0, 1]),
        ("((_Float16 *)bk_data(args, 0))[0] = *(long long *)bk_data(args, 1);", ["f32", "i64"], [0]),
        ("int *at = bk_data(args, 0); unsigned short *bits = bk_data(args, 1);", ["i64", "f16"], [0]),
        ("typedef float T; T *x = bk_data(args, 0); char *bytes = bk_data(args, 1);", ["f16", "f32"], [0]),
        ("if (bk_dtype(args, 0) == 1) { float *x = bk_data(args, 0); }", ["f16"], []),
        ("\n#if WIDE\nfloat *x = bk_data(args, 0);\n#endif\n/* float *x = bk_data(args, 0); */", ["f16"], []),
    ],
)
def test_pointers_to_the_wrong_type_are_found(body, dtypes, wrong):
    found = type_warnings(npu.CSource(kernel(body).decode()), dtypes, "it")
    assert [int(text.split()[3]) for text in found] == wrong


def test_operands_are_not_counted_where_one_is_computed():
    assert usage_of(npu.CSource(addressing(2, "bk_data(args, 1 + k);").decode())).operands is None


def test_compiling_warns_of_a_float_pointer_on_halves():
    x = npu.input("x", shape=(8,), dtype="f16")
    graph = npu.Graph([x], [npu.custom(x, source=kernel("const float *x = bk_data(args, 0);"))])
    with pytest.warns(npu.BlobkitWarning, match=r"operand 0 .* as `float \*`, but its data is f16"):
        npu.prepare(graph, compiler="builtin")
