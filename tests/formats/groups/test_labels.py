"""Labels that follow data through memory, against a dictionary of bytes."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import blobkit
from blobkit.formats.blob import BlobFile
from blobkit.formats.container.segments import Segment
from blobkit.formats.groups import label_runs
from blobkit.formats.groups.group import find_groups
from blobkit.formats.groups.label_arrays import LabelArrays
from blobkit.formats.groups.label_runs import LabelRuns, TooFineError
from blobkit.formats.tasks.schedule import DmaTask, Pattern, Schedule
from tests.data import BLOBS

SCRATCH, INPUT = Segment("scratch", 1000, 400), Segment("input", 2000, 400)
SCHEDULE = Schedule("3720", (SCRATCH, INPUT), (INPUT,), (), (), (), {}, tuple)


def transfer(source, destination):
    place = {"index": 0, "queue": "DMA", "waits": (), "posts": (), "site": None, "port": 0}
    return DmaTask(source=source, destinations=(destination,), **place)


def addresses(pattern):
    steps = itertools.product(*([k * stride for k in range(count)] for count, stride in pattern.loops))
    return [pattern.address + sum(step) + byte for step in steps for byte in range(pattern.width)]


@st.composite
def transfers(draw):
    """Two sides of one size, each a single run or rows that do not overlap."""
    width, rows, planes = (draw(st.integers(1, most)) for most in (4, 5, 3))

    def side(segment):
        address = segment.address + draw(st.integers(190, 210))
        if draw(st.booleans()):
            return Pattern(address, width * rows * planes)
        inner = width + draw(st.integers(0, 3))
        if draw(st.booleans()):
            strides = inner * rows + draw(st.integers(0, 3)), inner
        else:
            strides = inner, inner * planes + draw(st.integers(0, 3))
        signed = (stride * draw(st.sampled_from([1, 1, -1])) for stride in strides)
        return Pattern(address, width, tuple(zip((planes, rows), signed, strict=True)))

    source = side(draw(st.sampled_from([SCRATCH, INPUT])))
    return transfer(source, side(SCRATCH))


fills = st.tuples(st.integers(1120, 1220), st.integers(0, 150), st.integers(2, 5))


@pytest.mark.parametrize("kind", [LabelRuns, LabelArrays])
@given(steps=st.lists(fills | transfers(), min_size=4, max_size=12))
def test_each_byte_has_the_label_that_its_data_came_with(kind, steps):
    memory, expected = (
        kind(SCHEDULE),
        dict.fromkeys(range(1000, 1400), 0) | dict.fromkeys(range(2000, 2400), 1),
    )
    for step in steps:
        if isinstance(step, tuple):
            start, size, label = step
            memory.fill(None, range(start, start + size), label)
            expected |= dict.fromkeys(range(start, start + size), label)
            continue
        moved = [expected[address] for address in addresses(step.source)]
        try:
            memory.copy(step)
        except TooFineError:
            assert len({expected[address] for address in step.source.span}) > 1
            continue
        expected |= zip(addresses(step.destinations[0]), moved, strict=True)
    assert {at: memory.labels_in(None, range(at, at + 1)) for at in expected} == {
        at: {label} for at, label in expected.items()
    }
    assert memory.labels_in(None, range(1180, 1230)) == {expected[at] for at in range(1180, 1230)}


def test_runs_give_up_on_millions_of_rows():
    rows = Pattern(0, 1, ((1 << 16, 1 << 20), (1 << 16, 4)))
    with pytest.raises(TooFineError):
        LabelRuns(SCHEDULE).copy(transfer(Pattern(0, 1), rows))


def test_arrays_find_the_same_groups_as_runs(corpus, monkeypatch):
    schedules = [BlobFile(path.read_bytes()).schedule for path in corpus.glob("2026.5.1/*/*.blob")]
    by_runs = [find_groups(schedule) for schedule in schedules]
    assert any(len({group.code for group in groups}) < len(groups) for groups in by_runs)
    monkeypatch.setattr(label_runs, "_MAX_STEPS", -(1 << 40))
    assert [find_groups(schedule) for schedule in schedules] == by_runs


def test_inspect_does_without_numpy():
    script = "import sys, blobkit; groups = blobkit.open(sys.argv[1]).inspect()['groups']\n"
    script += "print(len(groups), 'numpy' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script, BLOBS["abs_sqrt_abs"]], text=True)
    assert printed.split() == ["3", "False"]


def test_a_mismatch_is_traced_through_a_converting_transfer(corpus):
    blob = blobkit.open(corpus / "2026.5.1/4000/abs_f32_1x2048.blob")
    result = blob.check(lambda x: np.abs(x) + (np.arange(2048) % 2047 == 0), backend="emulator", atol=0.01)
    (output,) = result.outputs.values()
    invocations = {task["index"] for task in blob.inspect()["groups"][0]["invocations"]}
    assert [mismatch.index for mismatch in output.mismatches] == [(0, 0), (0, 2047)]
    assert {mismatch.invocation for mismatch in output.mismatches} <= invocations
