"""Wrong results of SHAVE tasks that lie in Intel's blob (2026.5.1), each shown from its bytes."""

import numpy as np
import pytest

from blobkit._base.errors import KernelFault
from blobkit.formats.blob import BlobFile
from blobkit.formats.chips import CORES
from blobkit.formats.shave.listing import disassemble
from blobkit.oracle.emulator import Settings, emulate
from tests.oracle.later_chips.cases import Case, constant
from tests.oracle.later_chips.sweep import compiled_case

pytestmark = [pytest.mark.usefixtures("offline"), pytest.mark.parametrize("chip", CORES)]


def calls(blob):
    return [task for task in blob.schedule.invocations if task.code]


def test_the_table_of_a_shrinking_resize_takes_half_of_the_last_column_from_past_the_row(chip):
    def resize(op, x):
        corners = {"coordinate_transformation_mode": "align_corners"}
        return op.interpolate(x, np.float32([0.25] * 2), "linear_onnx", "scales", axes=[2, 3], **corners)

    x = np.random.default_rng(0).uniform(1, 2, (1, 1, 64, 64)).astype("f2")
    blob, inputs, (expected,), _ = compiled_case(Case(resize, [x]), chip)

    # For each column: the offset of a pixel, and the weights of the next one and of itself.
    pixels, fractions = np.divmod(np.arange(16) * 63, 15)
    offsets = (pixels * x.itemsize).astype("i4").tobytes()
    right = np.stack([fractions / 15, 1 - fractions / 15], axis=-1).astype("f2")
    wrong = np.concatenate([right[:-1], np.float16([[0.5, 0.5]])])
    raw = bytes(blob.raw)
    assert offsets in raw
    assert wrong.tobytes() in raw

    settings = Settings(junk=0)  # a weight of zero does not hide a NaN
    is_close = np.isclose(emulate(blob, inputs, settings).outputs[0], expected, atol=5e-3)
    assert is_close.all(axis=(0, 1, 2)).tolist() == [True] * 15 + [False]
    mended = BlobFile(raw.replace(wrong.tobytes(), right.tobytes()))
    np.testing.assert_allclose(emulate(mended, inputs, settings).outputs[0], expected, atol=5e-3)


def test_a_split_of_int64_passes_through_tensors_of_int32(chip):
    x = np.random.default_rng(0).integers(2**33, 2**40, (2, 16))
    blob, inputs, _, _ = compiled_case(Case(lambda op, x: op.split(x, constant(0), 2), [x]), chip)
    types = {(task.inputs[0].dtype, task.outputs[0].dtype) for task in calls(blob)}
    assert types == {("i64", "i32"), ("i32", "i64")}
    np.testing.assert_array_equal(np.concatenate(emulate(blob, inputs).outputs), x.astype("i4"))


def test_gather_elements_stores_two_bytes_of_each_int32(chip):
    rng = np.random.default_rng(0)
    data = rng.integers(2**17, 2**24, (4, 64), "i4")
    indices = rng.integers(0, 64, (4, 8), "i4")
    blob, inputs, _, _ = compiled_case(
        Case(lambda op, *xs: op.gather_elements(*xs, 1), [data, indices]), chip
    )
    run = emulate(blob, inputs, Settings(profile=True, allow_unwritten=True))

    lines = disassemble(blob.kernel(calls(blob)[0].code), chip).splitlines()
    (store,) = (int(line.rpartition(";")[2], 16) for line in lines if "STX.16" in line)
    for task in calls(blob):
        (output,) = task.outputs
        outcome = run.outcomes[task]
        assert (output.dtype, outcome.profile[store].runs) == ("i32", output.count)
        assert outcome.written[0].tolist() == [True, True, False, False] * output.count
    assert any("only 2 of the 4 bytes of each i32" in warning for warning in run.warnings)
    expected = np.take_along_axis(data, indices, 1)
    np.testing.assert_array_equal(run.outputs[0].astype("u2"), expected.astype("u2"))


def described(blob):
    """What decides the results of a blob's invocations, apart from where their data lies."""
    return [
        (blob.kernel(task.code).text, task.parameters.attributes, [one.dtype for one in task.inputs])
        for task in calls(blob)
    ]


def test_division_that_rounds_down_is_the_task_of_one_that_truncates(chip):
    operands = [np.int32([-7, 7, -46, 9]), np.int32([2, 2, 90, -4])]

    def divided(floors):
        def build(op, a, b):
            node = op.divide(a, b)
            node.set_attribute("m_pythondiv", floors)
            return node

        return compiled_case(Case(build, operands), chip)

    flooring, _, (floored,), _ = divided(True)
    truncating, _, (truncated,), _ = divided(False)
    assert (floored.tolist(), truncated.tolist()) == ([-4, 3, -1, -3], [-3, 3, 0, -2])
    assert described(flooring) == described(truncating)


def test_exclusive_or_of_bytes_runs_the_code_for_int32(chip):
    narrow, wide = (
        compiled_case(Case(lambda op, a, b: op.bitwise_xor(a, b), [np.ones(4096, dtype)] * 2), chip)[0]
        for dtype in ("u1", "i4")
    )
    assert {one[:2] for one in described(narrow)} == {one[:2] for one in described(wide)}
    with pytest.raises(KernelFault, match="past output 0"):
        emulate(narrow, [np.ones(4096, "u1")] * 2)


def test_tiles_of_a_deformable_convolution_are_all_told_the_same_origin(chip):
    rng = np.random.default_rng(0)
    x, shifts, mask = (
        rng.normal(size=(1, n, side, side)).astype("f2") for n, side in ((1, 9), (8, 8), (4, 8))
    )

    def deform(op, x, shifts, mask):
        weights = op.constant(np.ones((1, 1, 2, 2), "f2"))
        return op.deformable_convolution(x, shifts, weights, [1, 1], [0, 0], [0, 0], [1, 1], mask)

    blob = compiled_case(Case(deform, [x, shifts, mask]), chip)[0]
    assert {task.inputs[0].shape for task in calls(blob)} == {x.shape}
    assert sum(task.outputs[0].count for task in calls(blob)) == 64  # no pixel is computed twice
    first, second = ([t.parameters.attributes for t in calls(blob) if t.tile == tile] for tile in (0, 1))
    assert first == second
