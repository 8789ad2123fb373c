import re

import numpy as np
import pytest

from blobkit import probes
from blobkit.doctor.forms import generated
from blobkit.formats.kernels.descriptor import DESCRIPTORS
from blobkit.formats.shave.flow import code_packets
from blobkit.formats.shave.isa import instruction_set
from blobkit.kernels.reading import read_kernel
from blobkit.oracle.emulator import Settings, emulate
from blobkit.patches.cc import compile_c
from blobkit.patches.cc.target.operations import selectable_forms
from blobkit.probes.operations import OPERATIONS
from blobkit.probes.reports.summary import markdown
from blobkit.probes.suite import stock
from blobkit.probes.suite.runner import list_checks
from blobkit.probes.tools import Tools
from tests.evidence import ROOT
from tests.probes.support import KERNELS

_WITHOUT_INTEL = {"compiler": "builtin", "backend": "emulator"}


def test_ids_are_unique():
    ids = [check.id for check in list_checks(Tools(), "3720")]
    assert len(set(ids)) == len(ids)


@pytest.mark.parametrize("chip", ["3720", "4000", "5010"])
def test_every_form_that_the_compiler_emits_has_a_check(chip):
    isa, emitted = instruction_set(chip), set()
    others = ("gelu", "half_vectors", "integer_vectors", "float_vectors", "hash_64", "narrow_integers")
    for path in (
        *KERNELS.glob("[dhlos]*.c"),
        *(ROOT / f"tests/patches/cc/differential/kernels/{name}.c" for name in others),
    ):
        kernel = compile_c(read_kernel(path), chip=chip).kernel
        emitted |= {slot.form.label for packet in code_packets(kernel, isa) for slot in packet.slots}
    assert len(emitted) > 60
    selectable = {form.label for form in selectable_forms(chip)}
    checked = {check.id.removeprefix("instruction/") for check in list_checks(Tools(), chip)}
    assert emitted <= selectable <= checked


@pytest.mark.parametrize("chip", ["4000", "5010"])
def test_instructions_and_latencies_are_checked_on_later_chips(offline, chip):
    only = ["*/VAU.MUL.F16:v,v,v", "latency/LSU1.LDC.F16.F32:v,i", "instruction/PEU.PCIX"]
    report = probes.run_suite(only=only, chip=chip, compiler="offline", backend="emulator")
    assert report.counts == {"passed": 3, "recorded": 1}


def test_a_time_stands_beside_its_estimate(stand_in, offline):
    report = probes.run_suite(only=["time/launch"], compiler="offline", backend="npu")
    assert re.search(r"time/launch.*estimated [\d,]+ us.*measured median [\d,]+ us", markdown(report))


def test_a_sample_runs_with_no_compiler_of_intels():
    only = [
        "*/packaged/*",
        "linker/f16/*",
        "linker/rows",
        "instruction/[BP]*",
        "*/SAU.DIV.F32*",
        "*/LSU1.*O.64.H*",
    ]
    report = probes.run_suite(only=only, **_WITHOUT_INTEL)
    assert report.counts == {"passed": 19, "recorded": 8}


def test_a_latency_check_measures_and_does_not_repeat_the_table(monkeypatch):
    monkeypatch.setattr(generated, "latency", lambda form, chip: 11)
    (case,) = probes.run_suite(only=["latency/SAU.DIV.F32"], **_WITHOUT_INTEL).cases
    assert "is 12 at [0], not 11" in case.detail


def test_a_device_that_differs_in_one_bit_is_blamed(stand_in):
    def tamper(blob, outputs):
        outputs[0][5, 4] ^= 1

    only = ["instruction/VAU.MUL.F32:v,v,v", "stock/packaged/exp_f16"]
    before = probes.run_suite(only=only, backend="npu", compiler="builtin")
    stand_in.tamper = tamper
    after = probes.run_suite(only=only[:1], backend="npu", compiler="builtin")
    assert (before.counts, before.backend) == ({"passed": 3}, "npu")
    assert [(case.status, case.blame) for case in after.cases] == [("failed", "device")] * 2
    assert len(probes.compare_reports(before, after).regressions) == 2


def test_intels_kernels_agree_with_numpy_or_are_known_not_to(offline):
    only = ["stock/Sin/f*", "stock/LogSoftmax/f16/odd", "stock/Divide/i32", "transplant/Exp-in-Abs/f32"]
    report = probes.run_suite(only=only, compiler="offline", backend="emulator")
    assert {case.id for case in report.cases if case.status != "passed"} == {
        "stock/Sin/f32",
        "stock/Divide/i32",
    }
    assert report.passed


def _traced(name, dtype, inputs):
    """The output, and the slots that the first invocation ran."""
    operation = OPERATIONS[name]
    blob = (
        probes.Lab("3720", "offline")
        .compile(operation.graph(dtype, stock.SHAPE), operation.config(dtype))
        ._parsed
    )
    run = emulate(blob, inputs, Settings(allow_unwritten=True, profile=True))
    task, outcome = next(iter(run.outcomes.items()))
    text = blob.kernel(task.code).text
    ran = [
        slot
        for at, count in outcome.profile.items()
        if count.runs
        for slot in instruction_set("3720").decode_packet(text, at).slots
    ]
    return run.outputs[0], outcome, ran


def test_the_evidence_that_a_kernel_takes_fp32_for_fp16(offline):
    halves = OPERATIONS["Sin"].inputs("f16", (16, 256))[0]
    output, outcome, _ = _traced("Sin", "f32", [halves.view(np.float32)])
    assert outcome.written[0].mean() == 0.5
    np.testing.assert_allclose(output.view(np.float16)[0], np.sin(halves[0].astype(float)), atol=1e-3)


def test_the_evidence_that_a_kernel_has_no_fp32_branch(offline):
    _, outcome, ran = _traced("Maximum", "f32", OPERATIONS["Maximum"].inputs("f32", stock.SHAPE))
    assert outcome.cycles < 100 and not outcome.written[0].any()
    assert any(
        re.fullmatch(rf"LSU.\.LDO\.32 i\d+ i18 {DESCRIPTORS[0x28].offset('dtype')}", str(slot))
        for slot in ran
    )
    assert {slot.operands[1] for slot in ran if slot.name == "CMPI"} == {2, 9}  # f16 and i32


@pytest.mark.parametrize(("name", "instruction"), [("Divide", "DIV.I32"), ("FloorMod", "MOD.I32")])
def test_the_evidence_that_integer_division_truncates(offline, name, instruction):
    a, b = OPERATIONS[name].inputs("i32", stock.SHAPE)
    output, _, ran = _traced(name, "i32", [a, b])
    assert instruction in {slot.name for slot in ran}
    assert (output == (np.trunc(a / b) if name == "Divide" else np.fmod(a, b))).all()


def test_by_default_the_self_test_opens_the_way_to_the_device(few_forms):
    report = probes.run_suite(only=["instruction/IAU.NOT"], compiler="builtin")
    assert [(case.id.partition(".")[0], case.status, case.backend) for case in report.cases] == [
        ("self-test", "passed", "npu"),
        ("instruction/IAU", "passed", "npu"),
    ]
