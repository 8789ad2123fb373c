"""The self-test vouches for the forms that it tried, and for no others."""

import pytest

import blobkit
from blobkit import samples
from blobkit.compiling.compilers import CompilerOptions
from blobkit.device import discovery, history, origin
from blobkit.device.auto import objection
from blobkit.doctor import selftest
from blobkit.doctor.forms import survey
from blobkit.doctor.forms.cases import entries
from blobkit.doctor.forms.harness import OWN, ROWS, Frame
from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels.kernel_elf import write_kernel_elf
from blobkit.formats.shave.assembler import assemble
from blobkit.formats.shave.flow import code_packets
from blobkit.formats.shave.isa import instruction_set
from blobkit.oracle.emulator import Settings, emulate
from blobkit.patches.cc.target.operations import find_operation, selectable_forms
from tests.device import stand_in as codes

CHIPS = {"3720": (0x7D1D, 2), "4000": (0x643E, 4), "5010": (0xB03E, 3)}
pytestmark = pytest.mark.filterwarnings("ignore::blobkit.BlobkitWarning")
each_chip = pytest.mark.parametrize("chip", CHIPS)


def holding(line):
    kernel = assemble(f"{line}\nBRU.JMP i30\nNOP 6")
    return blobkit.open(samples.ABS_F16).patch(write_kernel_elf(kernel))._parsed


def climb(monkeypatch, *rungs):
    monkeypatch.setattr(selftest, "RUNGS", rungs)
    device = discovery.find_device()
    results = selftest.self_test(device)
    history.History(device).add(history.rung_entry("open"))
    return results


@each_chip
def test_all_that_the_compiler_can_find_has_a_case_that_holds_it(chip):
    isa = instruction_set(chip)
    findable = set()
    for form in isa.forms:
        kinds = "".join(field.kind for field in form.fields).replace("s", "#")
        if find_operation(chip, f"{form.unit.name}.{form.name}", kinds):
            findable.add(form.label)
    held = set()
    for entry in entries(Frame(chip)):
        if entry.id.startswith("instruction/"):
            name = entry.form.label.partition(":")[0]
            lines = [line.replace(OWN, "") for line in entry.make().row if name in line or line.endswith(":")]
            packets = code_packets(assemble("\n".join([*lines, "NOP 6"]), chip=chip), isa)
            held |= {slot.form.label for packet in packets for slot in packet.slots} & {entry.form.label}
    assert len(held) > 350
    assert findable - held == set()


@each_chip
def test_every_case_runs_and_gives_its_answer_on_the_emulator(offline, chip):
    found = survey.Survey(chip)
    found.run(CompilerOptions("offline", chip), lambda blob, x: emulate(blob, [x], Settings()).outputs)
    assert {form.label for form in found.passed_forms} == {form.label for form in selectable_forms(chip)}


@pytest.mark.parametrize("chip", ["4000", "5010"])
def test_a_later_chip_climbs_the_new_rungs(stand_in, few_forms, offline, chip, monkeypatch):
    stand_in.config.device_id, stand_in.config.tiles = CHIPS[chip]
    stand_in.config.elf = (1, 2, 2) if chip == "4000" else (2, 0, 0)
    stand_in.config.runtime = (11, 13, 0)
    few_forms[:] = ["VAU.MUL.F16", "PEU.PVV16"]
    results = climb(monkeypatch, "forms", "external")
    assert [result.status for result in results] == ["passed"] * 2, results
    untried = history.History(discovery.find_device()).untried_forms(selectable_forms(chip))
    assert "VAU.MUL.F16:v,v,v" not in untried and "VAU.ADD.F16:v,v,v" in untried


def spoiling(case):
    def tamper(blob, outputs):
        outputs[0][case * ROWS, 0] ^= 1

    return tamper


def test_a_wrong_form_keeps_only_its_own_kernels_from_the_device(stand_in, few_forms, monkeypatch):
    few_forms[:] = ["BRU.JMP", "IAU.NOT", "IAU.XOR"]
    ids = [entry.id for entry in survey.entries(Frame("3720"))]
    stand_in.tamper = spoiling(ids.index("instruction/IAU.NOT:i,i"))
    (result,) = climb(monkeypatch, "forms")
    assert result.status == "wrong" and "1 differ: instruction/IAU.NOT:i,i" in result.detail
    assert objection(holding("IAU.XOR i1 i18 i18"), 0) is None
    assert "IAU.NOT:i,i has not passed" in objection(holding("IAU.NOT i1 i18"), 0)
    assert "IAU.OR:i,i,i has not passed" in objection(holding("IAU.OR i1 i18 i18"), 0)
    monkeypatch.setattr(history, "latency", lambda form, chip: 99)
    assert objection(holding("IAU.XOR i1 i18 i18"), 0)


@pytest.mark.parametrize("status", ["wrong", "lost"])
def test_a_wrong_assumption_or_a_loss_vouches_for_no_form(stand_in, few_forms, monkeypatch, status):
    few_forms[:] = ["BRU.JMP"]
    history.History(discovery.find_device()).set_passed_forms(selectable_forms("3720"))
    stand_in.tamper = spoiling(1)
    if status == "lost":
        stand_in.fail("job", codes.DEVICE_LOST)
    (result,) = climb(monkeypatch, "forms")
    assert result.status == status and "latency/store-then-load" in result.detail
    assert "BRU.JMP" in objection(holding("NOP 1"), 0)


def test_external_kernels_wait_for_their_rung(stand_in, offline, monkeypatch):
    device = discovery.find_device()
    (trial,) = selftest._Ladder(device).external()
    blob = BlobFile(trial.blob)
    assert origin.rungs_needed(blob) == ["open", "external"]
    past = history.History(device)
    past.add(history.rung_entry("open"))
    assert "an external kernel has not passed" in objection(blob, 0)
    assert [result.status for result in climb(monkeypatch, "external")] == ["passed"]
    past.set_passed_forms(selectable_forms("3720"))
    assert objection(blob, 0) is None


def test_the_forms_need_none_of_intels_compilers_on_npu3720(few_forms, monkeypatch):
    monkeypatch.setattr("blobkit.intel.offline.is_available", lambda *_: False)
    few_forms[:] = ["IAU.NOT"]
    assert [result.status for result in climb(monkeypatch, "forms")] == ["passed"]


def test_doctor_says_that_an_older_pass_leaves_the_forms_untried(stand_in, cli):
    history.History(discovery.find_device()).add(history.rung_entry("open"))
    (check,) = (one for one in cli("doctor", "--json")[1]["checks"] if one["name"] == "self_test")
    assert check["status"] == "warning" and "but not forms" in check["detail"]
