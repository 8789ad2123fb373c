"""Nodes of any signature, through Intel's real compiler for each chip."""

import numpy as np
import pytest

import blobkit as npu
from blobkit.device.origin import holds_external_kernels
from blobkit.formats.dtypes import numpy_dtype
from tests.compiling.helpers import build, run, tensor
from tests.kernels import C_TYPES, elementwise, kernel

pytestmark = pytest.mark.usefixtures("offline")
CHIPS = ("3720", "4000", "5010")
each_chip = pytest.mark.parametrize("chip", CHIPS)

LOOKUP = kernel("""
    const __fp16 *table = bk_data(args, 0);
    const int *indices = bk_data(args, 1);
    __fp16 *rows = bk_data(args, 2);
    long long *sums = bk_data(args, 3);
    unsigned width = bk_dim(args, 0, 0);
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) {
        for (unsigned k = 0; k < width; k++) rows[i * width + k] = table[indices[i] * width + k];
        sums[i] = ((long long)indices[i] << 40) + bk_rank(args, 2);
    }""")
COPY = kernel("""
    for (unsigned k = 0; k < BLOBKIT_OPERANDS / 2; k++) {
        unsigned type = bk_dtype(args, k), size = 1;
        if (type == BLOBKIT_DTYPE_F16 || type == BLOBKIT_DTYPE_I16 || type == BLOBKIT_DTYPE_U16) size = 2;
        if (type == BLOBKIT_DTYPE_F32 || type == BLOBKIT_DTYPE_I32 || type == BLOBKIT_DTYPE_U32) size = 4;
        if (type == BLOBKIT_DTYPE_F64 || type == BLOBKIT_DTYPE_I64 || type == BLOBKIT_DTYPE_U64) size = 8;
        __builtin_memcpy(bk_data(args, k + BLOBKIT_OPERANDS / 2), bk_data(args, k), size * bk_count(args, k));
    }""")


def copied(*inputs, **options):
    return npu.custom(*inputs, source=COPY, scope="tensor", _outputs=[one.spec for one in inputs], **options)


def every_bit(shape, dtype, seed=0):
    """Values that no narrower type holds."""
    generator = np.random.default_rng(seed)
    kind = numpy_dtype(dtype)
    if kind.kind == "b":
        return np.asarray(generator.integers(0, 2, shape), kind)
    if kind.kind == "f":
        return np.asarray(generator.normal(size=shape), kind)
    return np.asarray(generator.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape, kind))


def kernel_calls(program):
    return [task for task in program.blob._parsed.schedule.invocations if task.code]


@each_chip
def test_a_table_of_many_megabytes_between_stock_nodes(chip, tmp_path):
    table = np.random.default_rng(0).integers(-99, 99, (70_000, 32)).astype(np.float16)
    indices = tensor("indices", (3, 7), "i32")
    outputs = [((3, 7, 32), "f16"), ((3, 7), "i64")]
    rows, sums = npu.custom(
        npu.constant(table), npu.Abs(indices), source=LOOKUP, scope="tensor", _outputs=outputs
    )
    program = build([indices], [rows @ npu.constant(np.eye(32, dtype=np.float16)[::-1]), sums], chip)
    given = np.random.default_rng(1).integers(-69_999, 70_000, (3, 7), np.int32)
    flipped, got = run(program, given)
    np.testing.assert_array_equal(flipped, table[abs(given)][..., ::-1])
    np.testing.assert_array_equal(got, (abs(given).astype(np.int64) << 40) + 3)
    assert holds_external_kernels(program.blob._parsed)
    (tmp_path / "lookup.c").write_bytes(LOOKUP)
    assert program.blob.check(tmp_path / "lookup.c", inputs=[given], backend="emulator", atol=0, rtol=0)


@each_chip
def test_every_type_and_rank_arrives_exactly_and_runs_once(chip):
    dtypes = [*C_TYPES, "u64", "boolean"]
    inputs = [tensor(dtype, (2, 3, 1, 2, 2, 3, 2)[: at % 8], dtype) for at, dtype in enumerate(dtypes)]
    program = build(inputs, copied(*inputs), chip)
    given = [every_bit(one.shape, one.dtype) for one in inputs]
    for got, wanted in zip(run(program, *given), given, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
    assert len(kernel_calls(program)) == 1


@each_chip
def test_ports_larger_than_cmx(chip):
    x = tensor("x", (700, 1001), "f32")
    given = every_bit(x.shape, "f32")
    np.testing.assert_array_equal(*run(build([x], [copied(x)], chip), given), given)


@each_chip
@pytest.mark.parametrize(("inputs", "output"), [(["f32"], "f16"), (["u8", "i16", "f32"], "i32")], ids=str)
def test_an_elementwise_node_of_mixed_types(chip, inputs, output):
    tensors = [
        tensor(dtype, shape, dtype) for dtype, shape in zip(inputs, [(6, 9, 5), (9, 1), (5,)], strict=False)
    ]
    source = elementwise(" + ".join("abc"[: len(inputs)]) + " + 1", inputs, output)
    program = build(tensors, [npu.custom(*tensors, source=source, _dtype=output)], chip)
    given = [abs(every_bit(one.shape, one.dtype) * 100 // 1) for one in tensors]
    wanted = sum(array.astype(np.float64) for array in given) + 1
    np.testing.assert_array_equal(*run(program, *given), wanted.astype(numpy_dtype(output)))


@each_chip
def test_fp32_and_64_bits_pass_through_moves_whole(chip):
    x = tensor("x", (6, 8), "f32")
    n = tensor("n", (6, 8), "i64")
    floats, integers = copied(npu.Slice(npu.Transpose(x, [1, 0]), [1], [5], [1], [0]), npu.Reshape(n, [48]))
    outputs = [npu.Concat(floats, floats, axis=1), npu.Unsqueeze(npu.Reshape(integers, [4, 12]), [0])]
    given = every_bit(x.shape, "f32"), every_bit(n.shape, "i64")
    got = run(build([x, n], outputs, chip), *given)
    np.testing.assert_array_equal(got[0], np.tile(given[0].T[1:5], 2))
    np.testing.assert_array_equal(got[1], given[1].reshape(1, 4, 12))


def test_fp32_passes_through_gathers_and_padding_whole():
    x = tensor("x", (6, 8), "f32")
    padded = npu.op("Pad", npu.Gather(x, np.array([2, 0], np.int32), 0), [0, 1], [1, 0], pad_mode="constant")
    given = every_bit(x.shape, "f32")
    wanted = np.pad(given[[2, 0]], [(0, 1), (1, 0)])
    np.testing.assert_array_equal(*run(build([x], [copied(padded)], "5010"), given), wanted)


def test_narrowing_that_cannot_be_prevented_is_reported():
    n = tensor("n", (6, 8), "i64")
    x = tensor("x", (6, 8), "f32")
    outputs = copied(npu.Transpose(n, [1, 0], _name="turn"), npu.Exp(x, _name="grow"), name="mine")
    with pytest.warns(npu.BlobkitWarning, match="i64 values of custom node 'mine'.*'turn'.*to i32"):
        prepared = npu.prepare(npu.Graph([n, x], outputs), compiler="offline")
    assert "run in FP16: grow" in prepared.explain()


@each_chip
def test_equal_nodes_constant_inputs_unused_outputs_and_a_stock_gather_tree(chip):
    x = tensor("x", (3, 2, 4))
    steps = npu.constant(np.full(2, 3, np.float16))
    parents = npu.constant(np.zeros(x.shape, np.float16))
    tree = npu.op("GatherTree", x, parents, steps, np.float16(-1), _shape=x.shape, _dtype="f16")
    constant = every_bit((5,), "u32")
    outputs = [copied(x), copied(x, x)[1], copied(npu.constant(constant)), copied(tree)]
    given = every_bit(x.shape, "f16")
    got = run(build([x], outputs, chip), given)
    np.testing.assert_array_equal(got[:2], [given, given])
    np.testing.assert_array_equal(got[2], constant)
    np.testing.assert_array_equal(got[3][-1], given[-1])


@each_chip
def test_constants_that_the_compiler_stores_back_to_back_are_aligned(chip):
    x = tensor("x", (3,), "u8")
    sizes = {"u8": 1_600_001, "f32": 400_001, "i16": 800_001, "i64": 200_001}  # too large for CMX
    values = [every_bit((size,), dtype) for dtype, size in sizes.items()]
    halves = every_bit((400_001,), "f16")
    constants = [*map(npu.constant, values), npu.Convert(npu.constant(halves), destination_type="f32")]
    source = kernel("""
    double *last = bk_data(args, 6);
    last[0] = ((unsigned char *)bk_data(args, 1))[1600000];
    last[1] = ((float *)bk_data(args, 2))[400000];
    last[2] = ((short *)bk_data(args, 3))[800000];
    last[3] = ((long long *)bk_data(args, 4))[200000];
    last[4] = ((float *)bk_data(args, 5))[400000];""")
    y = npu.custom(x, *constants, source=source, scope="tensor", _shape=(5,), _dtype="f64")
    (got,) = run(build([x], [y], chip), np.zeros(3, np.uint8))
    np.testing.assert_array_equal(got, [float(one[-1]) for one in (*values, halves)])


def test_explain_says_which_route_and_why():
    x = tensor("x", (64, 32))
    spread = npu.custom(x, source=b"", name="spread")
    mixed = npu.custom(spread, x, source=b"", _dtype="i32", name="mixed")
    lines = npu.prepare(npu.Graph([x], [mixed]), compiler="offline", chip="4000").explain().splitlines()
    assert "a carrier spreads it over 8 invocations on 4 tiles" in lines[-2]
    assert "an external kernel, run once" in lines[-1]
    assert "no carrier has the types of (f16[64,32], f16[64,32]) -> i32[64,32]" in lines[-1]


def test_a_carrier_is_not_taken_for_an_external_kernel():
    x = tensor("x", (64, 32))
    assert not holds_external_kernels(build([x], [npu.custom(x, source=elementwise("a"))]).blob._parsed)


def test_another_release_names_the_way_on(without_external_kernels):
    x = tensor("x", (8, 8))
    n = tensor("n", (8, 8), "i32")
    with pytest.raises(
        npu.UnsupportedError, match=r"(?s)'mine'.*types.*2099.1.0, and this is.*blobkit setup"
    ):
        build([x, n], copied(x, n, name="mine"), "4000")
    given = every_bit(x.shape, "f16")
    np.testing.assert_array_equal(*run(build([x], [copied(x)], "4000"), given), given)


def test_auto_leaves_the_drivers_compiler_for_a_node_that_it_cannot_take(monkeypatch):
    monkeypatch.setattr("blobkit.device.compiler.is_available", lambda: True)
    monkeypatch.setattr("blobkit.device.compiler.chip", lambda: "4000")
    x = tensor("x", (8, 8), "i64")
    graph = npu.Graph([x], [copied(x)])
    assert npu.prepare(graph).compiler == "offline"
    with pytest.raises(npu.UnsupportedError, match=r"(?s)the driver's compiler cannot.*--compiler offline"):
        npu.prepare(graph, compiler="driver")


def test_a_prepared_graph_and_a_patch_keep_what_makes_it_external(tmp_path):
    x = tensor("x", (8, 8), "i64")
    graph = npu.Graph([x], [copied(x)])
    npu.prepare(graph, compiler="offline").export(tmp_path / "prepared")
    blob = npu.load_prepared(tmp_path / "prepared", graph=graph).build().blob
    patched = blob.patch(elementwise("a + 1", ["i64"]))
    given = every_bit(x.shape, "i64")
    np.testing.assert_array_equal(*patched.run([given], backend="emulator").values(), given + 1)
    assert holds_external_kernels(patched._parsed)
