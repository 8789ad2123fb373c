"""Subnormals become zeros as on a device, in the emulator and the host build alike, unless they are kept."""

import json

import numpy as np
import pytest

import blobkit
from blobkit import probes, samples
from blobkit._base.clang import CSource
from blobkit.cli import main
from blobkit.formats.chips import CORES
from blobkit.oracle.host import build_host_kernel
from blobkit.oracle.shave.core import ShaveCore
from blobkit.oracle.staging import stage
from blobkit.patches.cc import compile_c
from tests.oracle.shave.support import Registers, run_rows

SMALL = 3e-5  # subnormal in FP16


def kernel_text(kind, expression):
    return f"""#include <blobkit/kernel.h>
        #include <math.h>
        BLOBKIT_KERNEL(args) {{
            {kind} *in = bk_data(args, 0), *out = bk_data(args, 1);
            for (int i = 0, n = bk_count(args, 1); i < n; i++) {{ {kind} x = in[i]; out[i] = {expression}; }}
        }}"""


@pytest.mark.parametrize("chip", CORES)
@pytest.mark.parametrize(
    ("dtype", "expression", "x", "kept", "flushing_chips"),
    [
        ("f2", "x * x", -(2**-8), 2**-16, CORES),
        ("f2", "x * (_Float16)1024", 2**-16, 2**-6, CORES),
        ("f2", "(float)x * 1e9f > 1", 2**-16, 1, CORES),
        ("f2", "-x", 2**-16, -(2**-16), ()),
        ("f2", "floorf(x)", -(2**-16), -1, ()),
        ("f2", "ceilf(x)", 2**-16, 1, ()),
        ("f4", "x * 0x1p100f", 2**-130, 2**-30, ("4000", "5010")),
        ("f4", "x * x", 2**-65, 2**-130, ("4000", "5010")),
        ("f4", "fabsf(x)", -(2**-130), 2**-130, ()),
    ],
)
def test_what_each_chip_flushes(chip, dtype, expression, x, kept, flushing_chips):
    source = CSource(kernel_text("_Float16" if dtype == "f2" else "float", expression))
    kernel = compile_c(source, descriptor_size=0x28, chip=chip).kernel
    values = np.full(67, x, dtype)
    for keep in (False, True):
        flushes = chip in flushing_chips and not keep
        ours, hosts = stage([values], [values]), stage([values], [values])
        outcome = ShaveCore(ours.memory, chip, keep_subnormals=keep).run(kernel, ours.call)
        build_host_kernel(source).run(hosts.memory, hosts.call, chip=None if keep else chip)
        assert set(ours.outputs[0].tolist()) == set(hosts.outputs[0].tolist()) == {0 if flushes else kept}
        if flushes:
            assert outcome.flushes >= len(values)
        elif keep or not expression.startswith(("floorf", "ceilf")):  # those flush in a step that cannot tell
            assert outcome.flushes == 0


def test_an_accumulator_flushes_its_terms_and_its_total():
    before = Registers.random(1)
    before("v1", "f2")[:] = [1e-4, SMALL, 1e-4, 1, 0, 0, 0, 0]
    before("v2", "f2")[:] = [SMALL, SMALL, -7e-5, 2, 0, 0, 0, 0]
    after = run_rows("VAU.ACCPZ.F16 v1 0\nNOP 1\nVAU.ACCPW.F16 v0 v2 0", before)
    assert after("v0", "f2")[0, :4].tolist() == [np.float16(1e-4), 0, 0, 3]


@pytest.fixture
def exp_blob():
    return blobkit.open(samples.GELU.with_name("exp_f16.blob"))


def test_a_run_counts_flushes_by_operation(exp_blob):
    x = np.zeros(exp_blob.inputs[0].shape, np.float16)
    assert exp_blob.run(x, backend="emulator").flushes == {}
    x.flat[:3] = -11
    flushed, kept = (exp_blob.run(x, backend="emulator", keep_subnormals=keep) for keep in (False, True))
    assert next(iter(flushed.values())).flat[0] == 0
    assert next(iter(kept.values())).flat[0] == np.float16(np.exp(-11))
    ((operation, count),) = flushed.flushes.items()
    assert operation == "group 0 (activation_exp)" and count in (3, 6)  # both tiles may compute them
    assert kept.flushes == {}


def test_the_command_line_has_the_switch_and_the_count(exp_blob, tmp_path, capsys):
    exp_blob.save(tmp_path / "exp.blob")
    np.save(tmp_path / "x.npy", np.full(exp_blob.inputs[0].shape, -11, np.float16))
    command = ["run", f"{tmp_path}/exp.blob", "--input", f"{tmp_path}/x.npy", "-o", f"{tmp_path}/y.npy"]
    for switch in ([], ["--keep-subnormals"]):
        assert main([*command, *switch, "--backend", "emulator", "--json"]) == 0
        assert bool(json.loads(capsys.readouterr().out)["flushes"]) == (not switch)
        assert np.load(tmp_path / "y.npy").all() == bool(switch)
    assert main([*command, "--keep-subnormals", "--backend", "npu"]) == 2


def probed(expression, function, x):
    source = kernel_text("_Float16", expression).encode()
    subject = probes.Subject(source, function, dtype="f16", backend="emulator")
    probes.assert_example(subject, probes.Example((np.array([x, 1, 2], np.float16),), ("f16",)))


@pytest.mark.parametrize("function", [lambda x: np.log(x.astype("f8")), None])
def test_a_probe_lets_a_kernel_read_a_subnormal_input_as_zero(function):
    probed("logf(x)", function, SMALL)


def test_a_probe_still_finds_a_kernel_that_is_wrong_for_subnormals():
    with pytest.raises(AssertionError, match="host build is wrong too"):
        probed("x < (_Float16)6e-5 ? logf(0) : logf(x)", lambda x: np.log(x.astype("f8")), SMALL)


def test_a_probe_finds_a_kernel_that_needs_a_subnormal_intermediate():
    with pytest.raises(AssertionError, match="subnormal intermediate"):
        probed("sqrtf((_Float16)(x * x))", np.abs, 2**-8)
