"""The replay, and how it sorts tasks for an observer of memory."""

from collections import Counter
from types import SimpleNamespace

import pytest

from blobkit.formats.blob import BlobFile
from blobkit.formats.replay.walk import MemoryObserver, replay
from blobkit.formats.tasks.ordering import execution_order
from tests.data.later_chips import FP32_BLOBS


def recorder(name, seen):
    return SimpleNamespace(observe=lambda task: seen.append(name + task))


@pytest.mark.parametrize(
    ("through", "expected"), [(None, "1a 2a 1b 2b 1c 2c"), ("ba", "1a 2a 1b 2b"), ("a", "1a 2a"), ("", "")]
)
def test_observers_take_turns_until_the_awaited_tasks_have_run(through, expected):
    seen = []
    replay("abc", recorder("1", seen), recorder("2", seen), through=through)
    assert seen == expected.split()


def test_an_observer_of_memory_cannot_leave_out_a_kind_of_task():
    kinds = MemoryObserver.__abstractmethods__
    assert kinds == {"copy", "convert", "transform", "compute", "invoke"}
    with pytest.raises(TypeError, match="convert"):
        type("Forgetful", (MemoryObserver,), dict.fromkeys(kinds - {"convert"}, print))()


@pytest.mark.parametrize("chip", FP32_BLOBS)
def test_a_converting_transfer_is_told_from_a_copy(chip):
    seen = Counter()

    def noting(kind):
        return lambda self, task, *dtypes: seen.update([(kind, *dtypes)])

    methods = {kind: noting(kind) for kind in MemoryObserver.__abstractmethods__}
    schedule = BlobFile(FP32_BLOBS[chip].read_bytes()).schedule
    replay(execution_order(schedule), type("Noting", (MemoryObserver,), methods)())
    assert set(seen) - {("compute",)} == {("copy",), ("convert", "f32", "f16"), ("invoke",)}
    assert seen["invoke",] == len(schedule.invocations)
