"""Each kernel has a bug under -DBUG. `BLOBKIT_PROBE_EXAMPLES=2000` lengthens the correct versions' runs."""

import os

import pytest

from blobkit import probes
from tests.probes.support import KERNELS, subject

# The symptom, and the first input of the smallest example that shows it.
MINIMAL = {
    "assumed_alignment": ("mismatch", "i16[3] = "),
    "chunk_for_whole": ("mismatch", "i32[2] = all 0"),
    "dropped_tail": ("fault", "f16[33] = all 0.0"),  # four chunks, the first of them of nine
    "half_overflow": ("mismatch", "f16[1] = "),
    "lost_nan": ("mismatch", "f16[1] = nan"),
    "overrun": ("fault", "f32[9] = all 0.0"),
    "short_counter": ("fault", "i16[262141] = all 0"),  # the first chunk has 65,536
    "signed_zero": ("mismatch", "f32[1] = -0.0"),
    "stale_stack": ("unstable", "u8[1] = 15"),
    "swapped_broadcast": (None, "f32["),
    "uninitialised": ("unstable", "u32[1] = 0"),
    "wrong_width": ("fault", "f32[5] = all 0.0"),
}


def test_every_kernel_is_listed():
    assert {path.stem for path in KERNELS.glob("*.c")} == set(MINIMAL)


@pytest.mark.parametrize("name", MINIMAL)
def test_the_bug_is_found_and_shrunk(name):
    report = probes.run_campaign(subject(name, bug=True, max_elements=1 << 20), examples=200, seed=0)
    (found,) = report.counterexamples
    symptom, first_input = MINIMAL[name]
    assert not report.passed
    assert found.result.blame == "kernel"
    assert found.result.symptom == (symptom or found.result.symptom)
    assert found.inputs[0].startswith(f"input 0: {first_input}")
    if name == "swapped_broadcast":
        assert max(array.size for array in found.example.inputs) <= 5


@pytest.mark.parametrize("name", MINIMAL)
def test_the_correct_version_passes(name):
    examples = int(os.environ.get("BLOBKIT_PROBE_EXAMPLES", 15))
    sizes = {"max_elements": 1 << 20} if examples > 15 else {}
    report = probes.run_campaign(subject(name, **sizes), examples=examples, seed=0)
    assert report.counts == {"passed": examples}


@pytest.mark.parametrize("name", ["overrun", "stale_stack", "uninitialised"])
def test_memory_bugs_need_no_reference(name):
    settings = {"against": None, "reduces": name == "uninitialised"}
    report = probes.run_campaign(subject(name, bug=True, **settings), seed=0)
    assert [one.result.blame for one in report.counterexamples] == ["kernel"]
    # The correct version also meets the example that the database kept.
    assert probes.run_campaign(subject(name, **settings), examples=10, seed=0).counts == {"passed": 11}


def test_exhaustive_finds_the_one_wrong_input():
    def wrong_once(x):
        return -x + (x == 1234) * 8

    report = probes.run_campaign(subject("dropped_tail", against=wrong_once), exhaustive=True)
    assert report.cases[0].shapes == ((65536,),)
    assert report.counterexamples[0].inputs == ("input 0: f16[1] = 1234",)
    assert probes.run_campaign(subject("dropped_tail"), exhaustive=True).passed


def test_a_domain_keeps_the_bug_out_of_reach():
    assert probes.run_campaign(subject("half_overflow", bug=True, domain=(-3e4, 3e4)), examples=25, seed=0)
