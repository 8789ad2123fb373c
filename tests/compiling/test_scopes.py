"""What a kernel can ask for: its index, scalars, rows or the whole tensor. Both compilers must agree."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import blobkit as npu
from blobkit import samples
from blobkit.compiling.markers import infer_index_map
from tests.compiling.helpers import assert_computes, tensor
from tests.kernels import C_TYPES, elementwise, kernel


def positions(x):
    return np.arange(x.size).reshape(x.shape)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("f16", (1, 3, 31, 29)), ("f16", (300, 257)), ("f32", (7,)), ("i32", (2, 3, 4, 5, 6))],
)
def test_the_global_index_and_scalars(compiler, dtype, shape):
    x = tensor("x", shape, dtype)
    source = elementwise(
        "a * bk_scalar(args, scale) + (int)bk_index(args, i) % bk_scalar(args, period)", [dtype]
    )
    y = npu.custom(x, source=source, scalars={"scale": 2.0, "period": 1009})
    assert_computes([x], [y], lambda x: 2 * x + positions(x) % 1009, compiler)


def test_the_index_behind_a_convolution(offline):
    x = tensor("x", (1, 16, 10, 12))
    same = npu.Convolution(x, npu.constant(2 * np.eye(16, dtype=np.float16)[:, :, None, None]))
    y = npu.custom(same, source=elementwise("a + bk_index(args, i)"))
    assert_computes([x], [y], lambda x: 2 * x + positions(x))


@pytest.mark.parametrize("dtype", ["f16", "f32"])
def test_rows_with_a_shared_operand_and_a_shorter_output(compiler, dtype):
    x, w = tensor("x", (2, 9, 20), dtype), tensor("w", (20,), dtype)
    source = kernel(f"""
    for (unsigned r = 0; r < bk_rows(args); r++) {{
        const {C_TYPES[dtype]} *x = bk_row(args, 0, r), *w = bk_row(args, 1, r);
        double sum = bk_row_index(args, r);
        for (unsigned i = 0; i < bk_row_length(args, 0); i++) sum += (double)x[i] * w[i];
        *({C_TYPES[dtype]} *)bk_row(args, 2, r) = sum;
    }}""")
    y = npu.custom(x, w, source=source, scope="row", _shape=(2, 9))
    assert_computes([x, w], [y], lambda x, w: x @ w + np.arange(18).reshape(2, 9), compiler)


def test_the_whole_tensor_with_two_outputs(compiler):
    x = tensor("x", (5, 41), "i32")
    source = kernel("""
    const int *x = bk_data(args, 0);
    int *reversed = bk_data(args, 1), *dims = bk_data(args, 2);
    for (unsigned i = 0, n = bk_count(args, 0); i < n; i++) reversed[i] = x[n - 1 - i];
    dims[0] = bk_dim(args, 0, 1), dims[1] = bk_dim(args, 0, 0);""")
    outputs = npu.custom(x, source=source, scope="tensor", _outputs=[((5, 41), "i32"), ((2,), "i32")])
    assert_computes([x], outputs, lambda x: (x[::-1, ::-1], [5, 41]), compiler)


@pytest.mark.parametrize("shapes", [[(9, 1), (40,)], [(2, 9, 40), (40,), (9, 1)], [(6, 10)] * 5], ids=str)
def test_several_inputs_that_broadcast(compiler, shapes):
    inputs = [tensor(f"x{k}", shape, "f32") for k, shape in enumerate(shapes)]
    terms = " + ".join(f"{k + 1} * {'abcde'[k]}" for k in range(len(shapes)))
    y = npu.custom(*inputs, source=elementwise(terms, ["f32"] * len(shapes)))
    assert_computes(inputs, [y], lambda *xs: sum((k + 1) * x for k, x in enumerate(xs)), compiler)


def test_the_builtin_compiler_refuses_a_tensor_scope_past_cmx():
    x = tensor("x", (1 << 20,), "f32")
    graph = npu.Graph([x], [npu.custom(x, source=b"", scope="tensor", name="sum")])
    with pytest.raises(npu.UnsupportedError, match=r"(?s)custom node 'sum'.*bytes.*smaller scope"):
        npu.compile(graph, compiler="builtin")


def test_a_kernel_that_is_not_elementwise_must_say_so(compiler):
    x = tensor("x", (4, 8))
    with pytest.raises(npu.UnsupportedError, match='scope="row"'):
        npu.compile(npu.Graph([x], [npu.custom(x, source=b"", _shape=(4, 1))]), compiler=compiler)


def test_a_bare_blob_has_no_index():
    with pytest.raises(npu.CompileError, match="only a graph's custom node knows"):
        npu.open(samples.ABS_F16).patch(elementwise("bk_index(args, i)"))


def test_patching_a_compiled_node_keeps_its_scalars_and_index():
    x = tensor("x", (3, 50))
    y = npu.custom(x, source=elementwise("a"), scalars={"k": 3}, index=True)
    blob = npu.compile(npu.Graph([x], [y]), compiler="builtin").blob
    patched = blob.patch(elementwise("bk_index(args, i) * bk_scalar(args, k)"))
    assert patched.check(lambda x: 3 * positions(x), backend="emulator", atol=0)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=5), st.data())
def test_every_stretch_of_a_permuted_box_has_an_index_map(shape, data):
    box = np.arange(np.prod(shape)).reshape(shape).transpose(data.draw(st.permutations(range(len(shape)))))
    flat = box[tuple(slice(data.draw(st.integers(0, length - 1)), None) for length in box.shape)].ravel()
    start = data.draw(st.integers(0, len(flat) - 1))
    chunk = flat[start : data.draw(st.integers(start + 1, len(flat)))]
    found = infer_index_map(chunk.copy())
    position, index = np.arange(len(chunk)), found.first
    for skip, length, step in found.levels[:-1]:
        position, inner = np.divmod(position + skip, length)
        index = index + inner * step
    np.testing.assert_array_equal(index + position * found.levels[-1].step, chunk)


def test_shuffled_indices_have_none():
    assert infer_index_map(np.random.default_rng(0).permutation(1000)) is None
