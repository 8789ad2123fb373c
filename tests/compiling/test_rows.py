"""Shared rows, scopes of several axes, partial broadcasts and scratch memory, with each compiler and chip."""

import numpy as np
import pytest

import blobkit as npu
from blobkit.formats.dtypes import numpy_dtype
from blobkit.formats.tasks.schedule import DmaTask
from blobkit.oracle.emulator import Settings
from blobkit.probes import assert_kernel
from blobkit.running.preflight import preflight
from tests.compiling.helpers import build, run, tensor
from tests.kernels import C_TYPES, elementwise, kernel


@pytest.fixture(params=["builtin", "3720", "4000", "5010"])
def site(request):
    """A chip and a compiler."""
    if request.param == "builtin":
        return "3720", "builtin"
    request.getfixturevalue("offline")
    return request.param, "offline"


def whole_numbers(shape, dtype="f16", seed=0):
    return np.random.default_rng([seed, *shape]).integers(1, 9, shape).astype(numpy_dtype(dtype))


def calls(program):
    return [task for task in program.blob._parsed.schedule.invocations if task.code]


def assert_spread(program):
    assert len(calls(program)) >= 3
    assert len({task.tile for task in calls(program)}) > 1


def moved_bytes(program):
    tasks = program.blob._parsed.schedule.tasks
    return sum(task.source.size for task in tasks if isinstance(task, DmaTask) and task.kind == "data")


def affine(*dtypes):
    """Each row of the first input, reversed, times the second's and plus the third's."""
    x, gain, bias = (C_TYPES[dtype] for dtype in dtypes)
    return kernel(f"""
    for (unsigned r = 0, n = bk_row_length(args, 0); r < bk_rows(args); r++) {{
        const {x} *x = bk_row(args, 0, r);
        const {gain} *gain = bk_row(args, 1, r);
        const {bias} *bias = bk_row(args, 2, r);
        {x} *y = bk_row(args, 3, r);
        for (unsigned i = 0; i < n; i++)
            y[i] = x[n - 1 - i] * gain[i % bk_row_length(args, 1)] + bias[i % bk_row_length(args, 2)];
    }}""")


@pytest.mark.parametrize(("dtype", "bias_dtype", "rows"), [("f16", "f16", 127), ("f32", "i16", 769)])
def test_shared_rows_are_stored_once_and_moved_once_a_tile(site, dtype, bias_dtype, rows):
    x = tensor("x", (1, rows, 1001), dtype)
    gain = tensor("gain", (1001,), dtype)
    bias = whole_numbers((1001,), bias_dtype, seed=1)
    y = npu.custom(x, gain, npu.constant(bias), source=affine(dtype, dtype, bias_dtype), scope="row")
    program = build([x, gain], [y], *site)
    values = whole_numbers(x.shape, dtype)
    gains = whole_numbers(gain.shape, dtype)
    np.testing.assert_array_equal(*run(program, values, gains), values[..., ::-1] * gains + bias)
    assert moved_bytes(program) < 1.05 * 2 * values.nbytes
    assert program.graph_blob.count(bias.tobytes()) == 1
    assert_spread(program)


def test_two_whole_inputs_and_a_shared_row_move_once(site):
    x, residual = (tensor(name, (3, 43, 1001)) for name in ("x", "residual"))
    gain = whole_numbers((1001,))
    y = npu.custom(x, npu.constant(gain), residual, source=affine("f16", "f16", "f16"), scope="row")
    program = build([x, residual], [y], *site)
    values, residuals = (whole_numbers(x.shape, seed=seed) / 8 - 0.5 for seed in (1, 2))
    np.testing.assert_array_equal(*run(program, values, residuals), values[..., ::-1] * gain + residuals)
    assert moved_bytes(program) < 1.05 * 3 * values.nbytes
    assert_spread(program)


NUMBERED = kernel("""
    for (unsigned r = 0, n = bk_row_length(args, 0); r < bk_rows(args); r++) {
        const __fp16 *x = bk_row(args, 0, r);
        __fp16 *y = bk_row(args, 1, r);
        for (unsigned i = 0; i < n; i++) y[i] = x[n - 1 - i] + bk_row_index(args, r);
    }""")


def test_rows_that_know_their_number_move_once(site):
    x = tensor("x", (131, 1001))
    program = build([x], [npu.custom(x, source=NUMBERED, scope="row")], *site)
    values = whole_numbers(x.shape) / 4
    np.testing.assert_array_equal(*run(program, values), values[:, ::-1] + np.arange(131)[:, None])
    assert moved_bytes(program) < 1.05 * 2 * values.nbytes
    assert_spread(program)


@pytest.mark.parametrize("chip", ["3720", "4000", "5010"])
def test_numbered_rows_between_transposes_and_the_dpu(offline, chip):
    x = tensor("x", (1, 32, 32))
    weights = npu.constant(np.eye(32, k=1, dtype=np.float16) / 4)
    turned = npu.Transpose(npu.MatMul(x, weights), [0, 2, 1])
    y = npu.Transpose(npu.custom(turned, source=NUMBERED, scope="row"), [0, 2, 1])
    program = build([x], [y + y], chip)
    values = whole_numbers(x.shape) - 4
    rows = (values @ weights.producer.value).swapaxes(1, 2)
    expected = (rows[..., ::-1] + np.arange(32)[:, None]).swapaxes(1, 2)
    np.testing.assert_array_equal(*run(program, values), 2 * expected)


@pytest.mark.parametrize("dtype", ["i32", "u8"])
def test_integer_rows_share_their_constants(site, dtype):
    x = tensor("x", (301, 1001), dtype)
    gain = whole_numbers((1001,), "i16")
    bias = whole_numbers((1001,), "u8", seed=1)
    source = affine(dtype, "i16", "u8")
    program = build([x], [npu.custom(x, *map(npu.constant, (gain, bias)), source=source, scope="row")], *site)
    values = whole_numbers(x.shape, dtype)
    np.testing.assert_array_equal(*run(program, values), values[..., ::-1] * gain + bias)
    assert moved_bytes(program) < 1.05 * 2 * values.nbytes
    assert_spread(program)


def test_an_elementwise_node_shares_its_small_inputs_too(site):
    x = tensor("x", (96, 500), "f32")
    gain = whole_numbers((500,), "f32")
    source = elementwise("a * b + c", ["f32"] * 3)
    program = build(
        [x], [npu.custom(x, npu.constant(gain), npu.constant(np.float32(3)), source=source)], *site
    )
    values = whole_numbers(x.shape, "f32")
    np.testing.assert_array_equal(*run(program, values), values * gain + 3)
    assert moved_bytes(program) < 1.05 * 2 * values.nbytes


@pytest.mark.parametrize(
    ("shapes", "dtype"),
    [
        ([(2, 6, 5, 8), (5, 8), (6, 1, 1)], "f16"),
        ([(2, 6, 5, 8), (2, 1, 5, 8), (8,)], "f32"),
        ([(3, 4, 8), (3, 1, 8), (4, 8)], "i32"),
        ([(3, 4, 8), (3, 1, 8), (4, 8)], "i64"),
    ],
    ids=str,
)
def test_inputs_that_broadcast_along_some_axes(site, shapes, dtype):
    inputs = [tensor(f"x{at}", shape, dtype) for at, shape in enumerate(shapes)]
    program = build(inputs, [npu.custom(*inputs, source=affine(*[dtype] * 3), scope="row")], *site)
    x, gain, bias = (whole_numbers(shape, dtype) for shape in shapes)
    np.testing.assert_array_equal(*run(program, x, gain, bias), x[..., ::-1] * gain + bias)


def test_a_scope_of_the_last_two_axes(site):
    source = kernel("""
    unsigned width = bk_dim(args, 0, 0), height = bk_dim(args, 0, 1);
    for (unsigned r = 0; r < bk_rows(args); r++) {
        const float *x = bk_row(args, 0, r), *mask = bk_row(args, 1, r);
        float *turned = bk_row(args, 2, r), *number = bk_row(args, 3, r);
        for (unsigned i = 0; i < bk_row_length(args, 0); i++)
            turned[i % width * height + i / width] = x[i] * mask[i];
        *number = 100 * bk_row_index(args, r) + bk_dim(args, 2, 0);
    }""")
    x = tensor("x", (2, 9, 5, 7), "f32")
    mask = whole_numbers((5, 7), "f32")
    outputs = [((2, 9, 7, 5), "f32"), ((2, 9), "f32")]
    program = build([x], npu.custom(x, npu.constant(mask), source=source, scope=2, _outputs=outputs), *site)
    values = whole_numbers(x.shape, "f32")
    turned, numbers = run(program, values)
    np.testing.assert_array_equal(turned, (values * mask).swapaxes(2, 3))
    np.testing.assert_array_equal(numbers.ravel(), 100 * np.arange(18) + 5)
    assert_spread(program)


def test_outputs_whose_rows_interleave_count_as_written(site):
    def source(length):
        return kernel(f"""
        for (unsigned r = 0; r < bk_rows(args); r++) {{
            const __fp16 *x = bk_row(args, 0, r);
            __fp16 *more = bk_row(args, 1, r), *twice = bk_row(args, 2, r);
            for (unsigned i = 0; i < 48; i++) more[i] = x[i] + 1;
            for (unsigned i = 0; i < {length}; i++) twice[i] = x[i] * 2;
        }}""")

    x = tensor("x", (64, 48))
    values = whole_numbers(x.shape)
    whole, short = (
        build([x], npu.custom(x, source=source(length), scope="row", _outputs=[x.spec] * 2), *site)
        for length in (48, 47)
    )
    np.testing.assert_array_equal(run(whole, values), [values + 1, values * 2])
    with pytest.raises(npu.KernelFault, match="of output 1 unwritten, first element 47 "):
        run(short, values)


def through_scratch(dtype, past=0):
    """Reverses each row by way of the far end of its scratch memory."""
    return kernel(f"""
    unsigned n = bk_row_length(args, 0), misalignment = (unsigned)bk_scratch(args) % 16;
    volatile {C_TYPES[dtype]} *end = (void *)((char *)bk_scratch(args) + bk_scratch_bytes(args));
    for (unsigned r = 0; r < bk_rows(args); r++) {{
        const {C_TYPES[dtype]} *x = bk_row(args, 0, r);
        {C_TYPES[dtype]} *y = bk_row(args, 1, r);
        for (unsigned i = 0; i < n; i++) *(end + {past} - 1 - i) = x[i];
        for (unsigned i = 0; i < n; i++) y[i] = (end - n)[i] + bk_scalar(args, k) + misalignment;
    }}""")


@pytest.mark.parametrize(
    ("dtype", "shape"), [("f32", (40, 33)), ("f32", (160, 4000)), ("i32", (9, 7))], ids=str
)
def test_scratch_memory(site, dtype, shape, tmp_path):
    x = tensor("x", shape, dtype)
    source = tmp_path / "reverse.c"
    source.write_bytes(through_scratch(dtype))
    program = build([x], [npu.custom(x, source=source, scope="row", scratch=40_000, scalars={"k": 2})], *site)
    values = whole_numbers(shape, dtype)
    np.testing.assert_array_equal(*run(program, values), values[:, ::-1] + 2)
    assert program.blob.check(source, inputs=[values], backend="emulator", atol=0, rtol=0)
    assert preflight(program.blob._parsed, [values], Settings()) == ()
    if dtype == "f32":
        assert_spread(program)
    at_once = [(task.waits, task.outputs[-1].address) for task in calls(program)]
    assert len(set(at_once)) == len(at_once)


def test_a_write_past_scratch_memory_is_a_fault(site):
    x = tensor("x", (8, 8), "f32")
    y = npu.custom(x, source=through_scratch("f32", past=1), scope="row", scratch=64, scalars={"k": 2})
    with pytest.raises(npu.KernelFault, match="reaching 4 bytes past"):
        run(build([x], [y], *site), whole_numbers(x.shape, "f32"))


@pytest.mark.parametrize(("scope", "size"), [("element", 30_000), ("tensor", 30_000), ("tensor", 5_000_000)])
def test_scratch_memory_in_the_other_scopes(site, scope, size):
    x = tensor("x", (50, 64), "f32")
    source = kernel("""
    volatile float *last = (float *)bk_scratch(args) + bk_scratch_bytes(args) / 4 - 1;
    const float *x = bk_data(args, 0);
    float *y = bk_data(args, 1);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) *last = x[i], y[i] = *last + 1;""")
    y = npu.custom(x, source=source, scope=scope, scratch=size)
    if site[1] == "builtin" and size > 2_000_000:
        with pytest.raises(npu.UnsupportedError, match=r"(?s)with their scratch memory.*Intel's compiler"):
            build([x], [y], *site)
        return
    program = build([x], [y], *site)
    values = whole_numbers(x.shape, "f32")
    np.testing.assert_array_equal(*run(program, values), values + 1)
    assert (len(calls(program)) == 1) == (scope == "tensor")


def test_a_row_too_long_for_a_carrier(offline):
    x = tensor("x", (2, 200_000), "f32")  # within the limit of NPU3720, and past that of the later chips
    ones = npu.constant(np.ones(1, np.float32))
    program = build([x], [npu.custom(x, ones, ones, source=affine(*["f32"] * 3), scope="row")], "4000")
    values = whole_numbers(x.shape, "f32")
    np.testing.assert_array_equal(*run(program, values), values[:, ::-1] + 1)


@pytest.mark.parametrize(
    "keywords", [{"scope": 0}, {"scope": 8}, {"scope": True}, {"scratch": -1}, {"scratch": "1"}]
)
def test_a_scope_or_a_size_that_makes_no_sense(keywords):
    with pytest.raises(npu.InputError, match=next(iter(keywords))):
        npu.custom(tensor("x", (4, 4)), source=b"", **keywords)


def test_a_kernel_is_told_how_to_get_scratch_memory():
    x = tensor("x", (4, 4))
    with pytest.raises(npu.CompileError, match="scratch=BYTES"):
        build([x], [npu.custom(x, source=kernel("*(int *)bk_scratch(args) = 0;"))], compiler="builtin")


def test_a_prepared_graph_keeps_scratch_memory_and_notices_another_size(offline, tmp_path):
    def graph(scratch):
        x = tensor("x", (16, 8), "f32")
        y = npu.custom(x, source=through_scratch("f32"), scope="row", scratch=scratch, scalars={"k": 2})
        return npu.Graph([x], [y])

    npu.prepare(graph(64), compiler="offline").export(tmp_path / "prepared")
    program = npu.load_prepared(tmp_path / "prepared", graph=graph(64), backend="emulator").build()
    values = whole_numbers((16, 8), "f32")
    np.testing.assert_array_equal(*run(program, values), values[:, ::-1] + 2)
    with pytest.raises(npu.InputError, match="another graph"):
        npu.load_prepared(tmp_path / "prepared", graph=graph(128))


def test_probe_draws_blocks_of_several_axes_and_supplies_scratch_memory():
    def reference(x):
        return x[..., ::-1, ::-1] + 2

    settings = {"scope": 2, "scratch": 4096, "scalars": {"k": 2}, "dtype": "f32", "domain": "1:9"}
    assert_kernel(through_scratch("f32"), reference, examples=10, max_elements=1000, inputs=1, **settings)


@pytest.mark.parametrize("chip", ["3720", "4000"])
@pytest.mark.parametrize(
    "shared",
    [np.arange(64), np.arange(64)[::-1], np.zeros(64), np.full(64, -1), np.arange(64) * -(1 << 24)],
    ids=["identity", "reversal", "zeros", "minus one", "far out"],
)
def test_a_shared_row_that_means_something_as_indices(offline, chip, shared):
    x = tensor("x", (32, 64), "i32")
    source = kernel("""
    for (unsigned r = 0; r < bk_rows(args); r++) {
        const int *x = bk_row(args, 0, r), *shared = bk_row(args, 1, r);
        for (unsigned i = 0; i < 64; i++) ((int *)bk_row(args, 2, r))[i] = x[i] + shared[i];
    }""")
    y = npu.custom(x, npu.constant(shared.astype(np.int32)), source=source, scope="row")
    values = whole_numbers(x.shape, "i32")
    np.testing.assert_array_equal(*run(build([x], [y], chip), values), values + shared)
