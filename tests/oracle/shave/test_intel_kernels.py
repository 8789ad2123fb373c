"""Intel's kernels calibrate the core: they must run, give right answers and break no rule."""

import math
from dataclasses import replace

import numpy as np
import pytest

from blobkit.formats.kernels.descriptor import WIDE_DESCRIPTOR
from blobkit.formats.kernels.kernel import TEXT_BASE
from blobkit.formats.kernels.kernel_elf import read_kernel_elf
from blobkit.formats.shave.assembler import assemble
from blobkit.formats.shave.hazards import check_hazards
from blobkit.formats.shave.isa import instruction_set
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage
from tests.oracle.shave.prototype import run_prototype
from tests.oracle.shave.support import POINTERS, RETURN

BUILDS = pytest.mark.parametrize("build", ["3720xx", "3720xx_lsu0_wo"])
ACTIVATIONS = {
    "abs": np.abs,
    "exp": np.exp,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "floor": np.floor,
    "erf": np.vectorize(math.erf),
    "sin": np.sin,
    "atan": np.arctan,
}


def run(kernel, staged):
    """The names of the operations that ran."""
    profile = ShaveCore(staged.memory).run(kernel, staged.call, profile=True).profile
    packets = {offset: instruction_set("3720").decode_packet(kernel.text, offset) for offset in profile}
    return {
        slot.name
        for at, packet in packets.items()
        for slot in packet.slots
        if profile[at].operations[slot.unit]
    }


def descriptor_field(staged, operand, name):
    address = staged.call.parameters.start + operand * WIDE_DESCRIPTOR.size + WIDE_DESCRIPTOR.offset(name)
    return staged.memory.view(address, 4).view("u4")


@BUILDS
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_match_numpy_and_the_prototype(intel_kernels, name, build):
    kernel = read_kernel_elf(intel_kernels[f"activation_{name}_{build}"])
    x = np.random.default_rng(0).uniform(-4, 4, 141).astype("f2")
    ours, theirs = stage([x], [x], skew=1), stage([x], [x], skew=1)
    outcome = ShaveCore(ours.memory).run(kernel, ours.call)
    assert outcome.written[0].all()
    np.testing.assert_allclose(ours.outputs[0], ACTIVATIONS[name](x.astype("f8")), 5e-3, 5e-3)
    assert outcome.cycles == run_prototype(kernel, theirs)
    assert ours.outputs[0].tobytes() == theirs.outputs[0].tobytes()


# Each test below pins an operation that no small compiled model reaches.


@BUILDS
def test_rotate(intel_kernels, build):
    a, b = np.arange(8, dtype="i4").reshape(1, 1, 1, 8), np.int32([10, 20]).reshape(1, 1, 2, 1)
    staged = stage([a, b], [a + b])
    assert "ROL" in run(read_kernel_elf(intel_kernels[f"eltwise_add_{build}"]), staged)
    np.testing.assert_array_equal(staged.outputs[0], a + b)


@BUILDS
def test_bfloat16_load(intel_kernels, build):
    x = np.arange(67, dtype="f4") - 9.5
    staged = stage([(x.view("u4") >> 16).astype("u2")], [x.astype("f2")])
    descriptor_field(staged, 0, "dtype")[0] = 15
    assert "LDC.B16.F32" in run(read_kernel_elf(intel_kernels[f"convert_{build}"]), staged)
    np.testing.assert_array_equal(staged.outputs[0], x)


@BUILDS
@pytest.mark.parametrize(("code", "lowest", "name"), [(12, -8, "LDC.I4.I8"), (18, 0, "LDC.U4.U8")])
def test_four_bit_loads(intel_kernels, build, code, lowest, name):
    values = np.random.default_rng(0).integers(lowest, lowest + 16, (1, 1, 2, 64))
    packed = np.resize((values.flat[::2] & 15 | values.flat[1::2] << 4).astype("u1"), values.shape)
    scale, zero = np.float16([1, 2]).reshape(1, 1, 2, 1), np.zeros((1, 1, 1, 1), "u1")
    staged = stage([packed, scale, zero], [values.astype("f2")], attributes=bytes(32))
    descriptor_field(staged, 0, "dtype")[0] = descriptor_field(staged, 2, "dtype")[0] = code
    staged.memory.view(int(descriptor_field(staged, 0, "strides")[0]), 32).view("i8")[:] //= 2
    assert name in run(read_kernel_elf(intel_kernels[f"dynamic_dequantize_{build}"]), staged)
    # Type 18 is NF4, whose codes stand for sixteen rising values.
    levels = np.unique(staged.outputs[0] / scale) if code == 18 else np.arange(lowest, lowest + 16)
    np.testing.assert_array_equal(staged.outputs[0], levels[values - lowest] * scale)


@BUILDS
def test_lowest_set_bit(intel_kernels, build):
    library = read_kernel_elf(intel_kernels[f"reorg_yolo_{build}"])
    divide = next(f for f in library.notes.functions if f.name == "__udivmoddi4")
    caller = assemble(
        f"""{POINTERS}
        LSU0.LDO.64 i17 i28 0
        LSU0.LDO.64 i15 i28 8
        LSU0.LDIL i14 0 || CMU.CP.32 i27 i30
        LSU0.LDIL i30 {divide.offset} || LSU1.LDIH i30 {TEXT_BASE >> 16}
        BRU.SWP i30
        NOP 6
        LSU0.ST.64 i17 i29 || CMU.CP.32 i30 i27
        {RETURN}"""
    )
    kernel = replace(library, text=library.text + caller.text, entry=TEXT_BASE + len(library.text))
    for divisor in (1 << 7, 1 << 37):
        staged = stage([np.uint64([0xFEDCBA9876543210, divisor])], [np.uint64([0])])
        assert "BSF" in run(kernel, staged)
        assert int(staged.outputs[0][0]) == 0xFEDCBA9876543210 // divisor


def test_no_kernel_has_a_hazard(sampled_kernels):
    found = {name: check_hazards(read_kernel_elf(image)) for name, image in sampled_kernels.items()}
    assert {name: hazards for name, hazards in found.items() if hazards} == {}
