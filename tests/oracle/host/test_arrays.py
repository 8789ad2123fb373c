"""Host builds on plain arrays."""

import numpy as np
import pytest

import blobkit as npu
from tests.kernels import elementwise, kernel


def built(source):
    return npu.build_host_kernel(npu.CSource(source.decode()))


def test_the_output_is_like_the_input_unless_it_is_given():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.testing.assert_array_equal(built(elementwise("-a", ["f32"])).run_arrays([x]), [-x])
    (y,) = built(elementwise("a * 2", ["f32"], "i16")).run_arrays([x.T], [np.empty((3, 2), np.int16)])
    assert (y.dtype, y.tolist()) == (np.int16, (x.T * 2).tolist())


def test_an_element_left_unwritten_is_a_fault():
    with pytest.raises(
        npu.KernelFault, match="left 1 of the 4 elements of output 0 unwritten, from element 3"
    ):
        built(elementwise("a", count="n - 1")).run_arrays([np.ones(4, np.float16)])


def test_a_bare_array_is_not_taken_for_a_list_of_inputs():
    with pytest.raises(npu.InputError, match=r"Write \[x\]"):
        built(elementwise("a")).run_arrays(np.ones((1, 4), np.float16))


def test_a_kernel_gets_its_scope_scalars_index_and_scratch():
    source = kernel("""
        float *spare = bk_scratch(args);
        for (unsigned r = 0; r < bk_rows(args); r++) {
            const float *x = bk_row(args, 0, r);
            *spare = bk_row_index(args, r) * bk_scalar(args, step);
            for (unsigned i = 0; i < bk_row_length(args, 0); i++) *spare += x[i];
            *(float *)bk_row(args, 1, r) = *spare;
        }""")
    x = np.ones((3, 2, 5), np.float32)
    (y,) = npu.run_on_host(source, [x], ["f32[3]"], scope=2, scalars={"step": 100}, scratch=4)
    assert y.tolist() == [10, 110, 210]
