"""The time model: its arithmetic on schedules made by hand, and its use on real blobs."""

from dataclasses import replace

import numpy as np
import pytest

import blobkit as npu
from blobkit import samples
from blobkit._base.errors import KernelFault
from blobkit.formats import chips
from blobkit.formats.blob import BlobFile
from blobkit.formats.tasks.schedule import Barrier, DmaTask, Pattern, Schedule
from blobkit.oracle.emulator import Settings
from blobkit.oracle.timing.estimate import critical_path_of, estimate_time, slots_of
from blobkit.running.preflight import preflight
from tests.data import BLOBS
from tests.data.later_chips import BLOBS as LATER
from tests.device.kernels import doubling, inputs_for
from tests.evidence import from_shared

ROUND = replace(chips.NPU3720.costs, launch_us=100, barrier_us=2, dma_task_us=1, dma_bytes_per_us=1000)
ON_EACH_CHIP = [BLOBS["mlp"], LATER["4000"], LATER["5010"]]
SPINNING = b"""
#include <blobkit/kernel.h>
BLOBKIT_KERNEL(args) {
    const __fp16 *x = bk_data(args, 0);
    __fp16 *y = bk_data(args, 1);
    for (volatile int turn = 0; turn < TURNS; turn++) {}
    for (unsigned i = 0, n = bk_count(args, 1); i < n; i++) y[i] = x[i];
}
"""


def transfer(port, size, waits=(), posts=(), loops=()):
    pattern = Pattern(0, size, loops)
    where = {"index": 0, "queue": f"DMA {port}", "port": port, "site": None}
    return DmaTask(**where, waits=waits, posts=posts, source=pattern, destinations=(pattern,))


def timed(*tasks, barriers=()):
    return estimate_time(Schedule("3720", (), (), (), barriers, tasks, {}, tuple), costs=ROUND)


def with_costs(monkeypatch, **changes):
    monkeypatch.setitem(chips.CHIPS, "3720", replace(chips.NPU3720, costs=replace(ROUND, **changes)))


def test_engines_overlap_until_a_barrier_joins_them():
    assert timed(transfer(0, 9000), transfer(0, 4000)).total_us == 115
    assert timed(transfer(0, 9000), transfer(1, 4000)).total_us == 110
    slow = transfer(0, 9000, posts=(0,))
    last = transfer(1, 2000, waits=(0,))
    estimate = timed(slow, transfer(1, 4000, posts=(0,)), last, barriers=(Barrier(0, 2, 1, None),))
    assert critical_path_of(estimate) == {slow: 10, last: 5}
    assert {part: time for part, time in estimate.parts_us.items() if time} == {
        "launch": 100,
        "dma": 13,
        "barriers": 2,
    }
    assert estimate.busy_us == {"DMA 0": 10, "DMA 1": 8}


def test_short_runs_cost_a_burst_unless_they_touch():
    assert timed(transfer(0, 2, loops=((1000, 2),))).total_us == 103
    assert timed(transfer(0, 2, loops=((1000, 4),))).total_us == 165


@pytest.mark.parametrize("path", ON_EACH_CHIP, ids=lambda path: path.stem)
def test_the_times_keep_to_the_schedule_and_add_up(path):
    blob = npu.open(path)
    estimate = blob.estimate()
    assert sum(estimate.parts_us.values()) == pytest.approx(estimate.total_us)
    assert all(estimate.parts_us[part] > 0 for part in ("launch", "dma", "dpu", "barriers"))
    assert estimate.calls_not_run == 0 < blob.estimate(run=False).calls_not_run
    assert blob.estimate(run=False).total_us < estimate.total_us
    slots = slots_of(estimate)
    assert len(slots) == len(blob._parsed.schedule.tasks)
    for task, slot in slots.items():
        for other, its in slots.items():
            if set(task.waits) & set(other.posts):
                assert slot.start > its.end
            elif other is not task and its.lane == slot.lane:
                assert slot.start >= its.end or its.start >= slot.end


def test_a_tiles_two_shaves_share_its_calls_and_each_starts_cold():
    blob = doubling()
    estimate = blob.estimate(inputs_for(blob))
    calls = [slot for task, slot in slots_of(estimate).items() if task.engine == "ACT"]
    assert len({slot.lane for slot in calls}) == len(calls) == 4
    assert all(slot.parts["cold_code"] > 0 and slot.parts["shave_stalls"] > 0 for slot in calls)
    cycles = blob.run(inputs_for(blob), backend="emulator").shave_cycles
    assert sum(slot.parts["shave"] for slot in calls) == pytest.approx(4 * 2.7 + cycles / 545)


def test_bench_gives_the_estimate_on_either_backend(cli, stand_in):
    expected = npu.open(samples.ABS_F16).estimate().total_us
    assert 280 < expected < 520  # the least and the median that a device took over a tiny graph
    for backend in ("emulator", "npu"):
        arguments = ("bench", samples.ABS_F16, "--backend", backend, "--runs", 2, "--warmup", 0)
        (result,) = cli(*arguments, "--json")[1]["results"]
        assert result["estimated_us"] == expected == pytest.approx(sum(result["estimated_parts_us"].values()))
        assert f"an estimated {expected:,.1f} us = launch" in cli(*arguments)[1]


def test_inspect_gives_intels_figure(cli):
    path = from_shared("corpus") / "2026.5.1/3720/exp_f16_1x2048.blob"
    # The compiler's trace of this schedule ends at 7.28 us.
    assert npu.open(path).inspect()["intel_estimate"] == {"us": pytest.approx(7.28, abs=0.02), "mhz": 1300}
    assert "estimates 7.3 us at 1,300 MHz" in cli("inspect", path)[1]


def test_the_preflight_stops_a_kernel_that_nears_the_hang_timeout(monkeypatch):
    with_costs(monkeypatch, shave_mhz=1)  # so that few cycles are needed
    quick, slow = (
        npu.open(samples.ABS_F16).patch(SPINNING, definitions=[f"TURNS={turns}"]) for turns in (100, 200_000)
    )
    inputs = [np.ones(quick.inputs[0].shape, np.float16)]
    assert preflight(quick._parsed, inputs, Settings()) == ()
    assert slow.verify() == []  # only a run can tell
    with pytest.raises(KernelFault, match=r"pre-flight: .*estimated .* after 2 s; the longest task is invoc"):
        preflight(slow._parsed, inputs, Settings())
    with pytest.warns(UserWarning, match="may reset the NPU"):
        assert slow.estimate().hang_risk


def test_verify_finds_slow_transfers_without_a_run(monkeypatch, cli):
    assert "time)" in cli("verify", samples.ABS_F16)[1]
    with_costs(monkeypatch, dma_task_us=700_000)
    code, report, _ = cli("verify", samples.ABS_F16, "--json")
    assert (code, [finding["check"] for finding in report["findings"]]) == (1, ["time"])


def test_none_of_intels_blobs_nears_the_timeout():
    paths = sorted(from_shared("corpus").glob("2026.5.1/*/*.blob"))
    assert len(paths) > 100
    assert [path.name for path in paths[::5] if npu.open(path).verify()] == []


def test_verify_heeds_intels_own_figure():
    raw = bytearray(samples.ABS_F16.read_bytes())
    blob = BlobFile(bytes(raw))
    section = next(section for section in blob.elf.sections if section.name == ".perf.metrics")
    last_tick = blob.elf_offset + section.offset + 16 + 24 * 8
    raw[last_tick : last_tick + 8] = (3 * 38_400_000).to_bytes(8, "little")
    (finding,) = npu.open(bytes(raw)).verify()
    assert "Intel's own figure, one inference takes an estimated 3.00 s" in finding.message
