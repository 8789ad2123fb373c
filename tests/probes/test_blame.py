"""A failure is put down to the party that caused it."""

from dataclasses import replace

import numpy as np
import pytest

from blobkit import probes
from blobkit.kernels import building as kernels
from tests.device.stand_in import CRASH, DEVICE_LOST
from tests.probes.support import subject


@pytest.mark.parametrize(
    ("name", "settings"), [("lost_nan", {}), ("lost_nan", {"against": None}), ("overrun", {})]
)
def test_a_miscompile_is_the_toolchains(monkeypatch, name, settings):
    build = kernels.build_kernel
    monkeypatch.setattr(
        kernels, "build_kernel", lambda c, *rest: build(replace(c, definitions=("BUG",)), *rest)
    )
    report = probes.run_campaign(subject(name, **settings), seed=0)
    assert [one.result.blame for one in report.counterexamples] == ["toolchain"]


def test_wrong_results_from_a_device_are_its_own(stand_in):
    def tamper(blob, outputs):
        outputs[0].flat[-1] += 64

    stand_in.tamper = tamper
    report = probes.run_campaign(subject("assumed_alignment", backend="npu", compiler="builtin"), seed=0)
    (found,) = report.counterexamples
    assert (found.result.blame, found.result.backend) == ("device", "npu")
    assert found.inputs == ("input 0: i16[1] = 0",)
    assert report.environments[0]["device.driver_version"] == stand_in.config.driver_version


def test_a_faulty_kernel_never_reaches_the_device(stand_in):
    broken = subject("overrun", bug=True, backend="npu", compiler="builtin")
    with pytest.raises(AssertionError, match=r"(?s)kernel's logic.*out of bounds"):
        probes.assert_example(broken, probes.Example((np.zeros(9, np.float32),), ("f32",)))
    assert stand_in.count("job") == 0


@pytest.mark.parametrize("code", [DEVICE_LOST, CRASH])
def test_a_loss_or_a_crash_costs_one_example(stand_in, code):
    stand_in.fail("job", code, after=1)
    report = probes.run_campaign(subject("lost_nan", backend="npu", compiler="builtin"), examples=3, seed=0)
    assert [(case.status, case.blame) for case in report.cases] == [
        ("passed", None),
        ("lost", "device"),
        ("passed", None),
    ]
    assert stand_in.count("job") == 3  # nothing was retried or shrunk


def test_a_device_that_stays_down_stops_the_run_until_it_is_back(stand_in):
    def run(backend="npu"):
        return probes.run_suite(only=["instruction/IAU.SH*"], backend=backend, compiler="builtin")

    count = len(run("emulator").cases)
    assert count > 4
    stand_in.fail("job", DEVICE_LOST, after=1, times=100)
    assert [case.status for case in run().cases] == ["passed", "lost", "lost", "lost"]
    stand_in.heal()
    assert [case.status for case in run().cases] == ["passed", "lost", *["passed"] * (count - 2)]
    assert stand_in.count("job") == count + 2
