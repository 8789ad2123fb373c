"""What must hold on any NPU. Each test runs on the stand-in and, with `-m npu`, on the real device."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

import blobkit
from blobkit import samples
from blobkit.device.origin import slots_to_vouch_for
from blobkit.device.runner import MAX_COMMAND_LISTS
from blobkit.running.backends import open_session
from tests.data import BLOBS
from tests.device.kernels import doubling, inputs_for, runs_abs, stock

pytestmark = pytest.mark.usefixtures("any_npu")


@pytest.fixture
def session(any_npu):
    with closing(open_session(stock(), "npu")) as opened:
        assert runs_abs(opened)
        yield opened


@pytest.mark.parametrize("name", ["abs_f32", "abs_converted", "abs_sqrt_abs", "maximum_row", "mlp"])
def test_intels_blobs_give_what_the_emulator_gives(name):
    blob = blobkit.open(BLOBS[name])
    for seed in (0, 1):  # the first run is in a child, and the second here
        inputs = inputs_for(blob, seed)
        result = blob.run(inputs, backend="npu")
        assert (result.backend, result.shave_cycles) == ("npu", None)
        np.testing.assert_allclose(result["y"], blob.run(inputs, backend="emulator")["y"], 4e-3, 4e-3)


def test_a_patched_blob_is_checked_and_says_what_made_it():
    assert doubling().check(lambda x: x + x, backend="npu").backend == "npu"
    assert doubling().check(lambda x: x + x, backend="npu").passed
    assert not doubling().check(np.abs, backend="npu").passed
    record = doubling().run(inputs_for(doubling()), backend="npu").device.to_json()
    assert (record["chip"], record["blob_compiler"]) == ("3720", stock().versions.compiler)
    assert record["driver_version"] and "ziglang" in record["toolchains"]["open"]


def test_results_are_not_overwritten_by_the_next_run(session):
    (x,), (other,) = inputs_for(stock(), 1), inputs_for(stock(), 2)
    first = session.run([x])
    session.run([other])
    assert np.array_equal(first["y"], np.abs(x))


def test_shared_arrays_start_zeroed_and_outlive_the_session(session):
    x, y = (session.allocate((33, 65), "f16") for _ in range(2))
    assert not x.any() and x.dtype == np.float16
    for seed in (1, 2):
        x[...] = inputs_for(stock(), seed)[0]
        assert session.run([x], [y])["y"] is y
        assert np.array_equal(y, np.abs(x))
    session.close()
    assert np.array_equal(y, np.abs(x))


def test_any_layout_of_array_works(session):
    (values,) = inputs_for(stock())
    transposed = session.allocate((65, 33), "f16").T
    offset = session.allocate((2, 33, 65), "f16")[1]
    swapped = session.allocate((33, 65), "f16").view(">f2")
    for x in (np.asfortranarray(values), transposed, offset, swapped):
        x[...] = values
        y = np.zeros((33, 130), np.float16)[:, ::2]
        session.run([x], [y])
        assert np.array_equal(y, np.abs(values))


def test_one_array_may_be_both_input_and_output(session):
    x = session.allocate((33, 65), "f16")
    x[...] = -2
    session.run([x], [x])
    assert (x == 2).all()


def test_more_sets_of_buffers_than_command_lists(session):
    y = session.allocate((33, 65), "f16")
    for number in range(MAX_COMMAND_LISTS + 3):
        x = session.allocate((33, 65), "f16")  # which may get the address of one that was freed
        x[...] = -number
        assert (session.run([x], [y])["y"] == number).all()


def test_threads_may_share_a_session(session):
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda seed: runs_abs(session, seed), range(6)))


def test_a_program_runs_on_shared_arrays():
    from blobkit.samples.reference import gelu

    x = blobkit.input("x", shape=(1, 256), dtype="f32")
    graph = blobkit.Graph([x], [blobkit.custom(x, source=samples.GELU)])
    with blobkit.compile(graph, compiler="builtin", toolchain="open", backend="npu") as program:
        source, target = program.shared_input(), program.shared_output()
        for low in (-3, -1):
            source[...] = np.linspace(low, 3, 256)
            program.run_one(source, output=target)
            np.testing.assert_allclose(target, gelu(source), atol=1e-5)
        assert program.backend == "npu"


def test_the_commands_report_the_device(cli, tmp_path):
    (x,) = inputs_for(stock())
    np.save(tmp_path / "x.npy", x)
    common = (samples.ABS_F16, "--input", tmp_path / "x.npy", "--backend", "npu")
    code, report, _ = cli("run", *common, "-o", tmp_path / "y.npy", "--json")
    assert (code, report["backend"], report["device"]["chip"]) == (0, "npu", "3720")
    assert np.array_equal(np.load(tmp_path / "y.npy"), np.abs(x))
    assert "driver" in cli("run", *common, "-o", tmp_path / "y.npy")[1]

    code, report, _ = cli("bench", BLOBS["exp_f16"], *common, "--runs", 4, "--warmup", 1, "--json")
    first, second = report["results"]
    assert (code, first["relative"], second["runs"]) == (0, 1, 4)
    (note,) = report["notes"]
    assert "not a measurement" in note and second["estimated_us"] > 0
    latency = second["latency_us"]
    assert 0 < latency["min"] <= latency["median"] <= latency["p99"]
    assert 1e6 / latency["p99"] <= second["throughput_per_second"] <= 1e6 / latency["min"]
    assert second["device"]["driver_version"]
    assert "Median (us)" in cli("bench", *common, "--runs", 1, "--warmup", 0)[1]


def test_the_self_test_passes(cli, request):
    if "stand_in" in request.node.name:
        request.getfixturevalue("few_forms")[:] = {
            x.form.label for x in slots_to_vouch_for(doubling()._parsed)
        }
    code, report, _ = cli("doctor", "--self-test", "--json")
    statuses = {rung["name"]: rung["status"] for rung in report["self_test"]["rungs"]}
    assert list(statuses) == ["stock", "transplant", "movitools", "open", "forms", "builtin", "external"]
    assert statuses.pop("external") in ("passed", "skipped")
    assert statuses.pop("movitools") in ("passed", "skipped")
    assert (code, set(statuses.values())) == (0, {"passed"})
    assert doubling().run(inputs_for(doubling())).backend == "npu"
