"""`bench` on the emulator, and `run --profile`."""

import numpy as np

import blobkit as npu
from blobkit import samples
from blobkit.running.bench import Latency
from tests.data import BLOBS
from tests.device.kernels import doubling, inputs_for


def test_latency_statistics():
    assert Latency.of([1000 * n for n in range(200, 0, -1)]) == Latency(1, 100.5, 198)
    assert Latency.of([7000]) == Latency(7, 7, 7)


def test_bench_on_the_emulator_gives_cycles_and_their_limits(cli, tmp_path):
    doubling().save(tmp_path / "double.blob")
    arguments = ("bench", samples.ABS_F16, tmp_path / "double.blob", "--backend", "emulator")
    code, report, _ = cli(*arguments, "--json")
    stock, custom = report["results"]
    assert code == 0 and custom["latency_us"] is None and custom["device"] is None
    assert custom["shave_cycles"] == doubling().run(inputs_for(doubling()), backend="emulator").shave_cycles
    assert custom["relative"] == custom["shave_cycles"] / stock["shave_cycles"]
    assert "memory stalls" in report["notes"][0] and "memory stalls" in cli(*arguments)[1]
    code, _, err = cli(*arguments, tmp_path / "absent.blob")
    assert code == 2 and "absent.blob" in err


def test_a_profile_adds_up_and_finds_the_hot_line(cli, tmp_path):
    doubling().save(tmp_path / "double.blob")
    np.save(tmp_path / "x.npy", *inputs_for(doubling()))
    arguments = ("run", tmp_path / "double.blob", "--input", tmp_path / "x.npy", "-o", tmp_path / "y.npz")
    code, report, _ = cli(*arguments, "--profile", "--json")
    (group,) = report["profile"]
    assert (code, report["backend"], group["cycles"]) == (0, "emulator", report["shave_cycles"])
    for breakdown in ("invocations", "functions", "lines"):
        assert sum(entry["cycles"] for entry in group[breakdown]) == group["cycles"]
    assert (group["lines"][0]["file"], group["lines"][0]["line"]) == ("kernel.c", 5)
    assert 0 < group["occupancy"]["LSU0"] + group["occupancy"]["LSU1"] <= 2
    assert "kernel.c:5" in cli(*arguments, "--profile")[1]
    assert cli(*arguments, "--profile", "--backend", "npu")[0] == 2
    profile = npu.open(tmp_path / "double.blob").profile(inputs_for(doubling()))
    assert (profile.groups, profile.result.shave_cycles) == (report["profile"], report["shave_cycles"])


def test_intels_kernels_have_a_profile_without_lines(cli, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((1, 512), np.float16))
    code, out, _ = cli(
        "run", BLOBS["abs_sqrt_abs"], "--input", tmp_path / "x.npy", "-o", tmp_path / "y.npz", "--profile"
    )
    assert (code, out.count("Group "), out.count("Units in use"), out.count("Line")) == (0, 3, 3, 0)
