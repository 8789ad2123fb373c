"""The binding against drivers old, new and broken."""

import _thread
import math
import os
import threading
from contextlib import closing

import numpy as np
import pytest

import blobkit
from blobkit.device import abi, discovery, driver, runner
from blobkit.device.context import Context, Graph
from blobkit.device.errors import DeviceLost, explain
from blobkit.formats.blob import BlobFile
from blobkit.formats.container import elf
from blobkit.formats.container.metadata import TENSOR, iter_lists
from blobkit.running import npu_session as sessions
from blobkit.running.backends import open_session
from tests.device import stand_in as codes
from tests.device.fixtures import live_objects
from tests.device.kernels import inputs_for, runs_abs, stock


@pytest.fixture
def session(stand_in):
    """In its steady state."""
    with closing(open_session(stock(), "npu", timeout=0.2)) as opened:
        assert runs_abs(opened) and runs_abs(opened)
        yield opened


@pytest.mark.parametrize(
    "config",
    [
        {"table_minor": 0, "loader": (1, 8, 12)},
        {"table_minor": 4},
        {"table_minor": 5},
        {"table_minor": 6, "only_aliases": True, "loader": (1, 18, 4)},
        {"table_minor": 9, "init_stage": 1},
        {"table_minor": 12, "negotiates": True},
        {"table_minor": 25, "negotiates": True},
    ],
    ids=str,
)
def test_every_version_of_the_table_works_and_all_is_released(stand_in, config):
    vars(stand_in.config).update(config)
    with closing(open_session(stock(), "npu")) as session:
        assert runs_abs(session) and runs_abs(session, 1)
        assert live_objects(stand_in) > 0
    assert live_objects(stand_in) == 0
    assert session.device.graph_extension_version == 1 << 16 | config["table_minor"]
    assert session.device.mapped_inference == ("7.0.4" if config["table_minor"] >= 6 else None)


def test_a_loader_whose_new_way_of_starting_fails_is_started_the_old_way(stand_in):
    stand_in.fail("zeInitDrivers", codes.UNINITIALIZED)
    assert discovery.find_device().name == "Stand-in NPU"
    assert stand_in.count("zeInit") == 1


def test_devices_are_chosen_by_name_or_by_variable(stand_in, monkeypatch):
    stand_in.config.devices = 3
    assert [(d.index, d.driver_index, d.device_index) for d in discovery.list_devices()][2] == (2, 1, 2)
    monkeypatch.setenv("BLOBKIT_DEVICE", "2")
    for backend in ("npu:1", "npu"):
        with closing(open_session(stock(), backend)) as session:
            assert runs_abs(session)
    assert stand_in.devices_used == [1, 2]
    with pytest.raises(blobkit.MissingToolError, match=r"(?s)no npu:3.*npu:2: NPU3720"):
        open_session(stock(), "npu:3")


@pytest.mark.parametrize("backend", ["gpu", "npu:", "npu:-1", "npu:one", "npu:\u0663", "emulator:0", None])
def test_bad_backend_names_are_refused(backend):
    with pytest.raises(blobkit.InputError):
        open_session(stock(), backend)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("DEVICE", "x"),
        ("NPU_TIMEOUT", "0"),
        ("NPU_TIMEOUT", "nan"),
        ("NPU_TIMEOUT", "soon"),
        ("SKIP_PREFLIGHT", "2"),
    ],
)
def test_bad_variables_are_named(variable, value, monkeypatch):
    monkeypatch.setenv(f"BLOBKIT_{variable}", value)
    with pytest.raises(blobkit.InputError, match=f"BLOBKIT_{variable}"):
        open_session(stock(), "npu")


def test_a_missing_loader_is_a_missing_tool(monkeypatch, tmp_path):
    monkeypatch.setenv("BLOBKIT_ZE_LOADER", str(tmp_path / "nothing.so"))
    (tmp_path / "json.py").write_text("raise SystemExit('the child imported from the working folder')")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(blobkit.MissingToolError, match=r"(?s)cannot load Level Zero.*doctor"):
        open_session(stock(), "npu")


@pytest.mark.parametrize(
    ("fault", "words"), [(codes.CRASH, "(?s)crashed.*as ordered"), (codes.HANG, "did not answer")]
)
def test_a_driver_that_crashes_or_hangs_while_listing_spares_this_process(
    stand_in, monkeypatch, fault, words
):
    if fault == codes.HANG:
        monkeypatch.setattr(discovery, "LISTING_DEADLINE", 0.5)
    stand_in.fail("zeDeviceGet", fault)
    with pytest.raises(blobkit.ToolError, match=words):
        open_session(stock(), "npu")
    assert open_session(stock(), "auto").backend == "emulator"


def test_the_steady_state_makes_three_calls_and_copies_nothing(stand_in, session):
    class Subclass(np.ndarray):
        pass

    x, y = (session.allocate((33, 65), "f16").view(Subclass) for _ in range(2))
    before = stand_in.count("zeMemAllocHost")
    session.run([x], [y])
    assert stand_in.count("zeMemAllocHost") == before
    assert [memory.address for memory in list(session._loaded.runner._lists)[-1]] == [
        x.ctypes.data,
        y.ctypes.data,
    ]
    stand_in.calls.clear()
    session.run([x], [y])
    called = [call.name for call in stand_in.calls if call.name != "job"]
    assert called == ["zeCommandQueueExecuteCommandLists", "zeFenceHostSynchronize", "zeFenceReset"]
    session.close()
    assert live_objects(stand_in) == 3  # the arrays and their context
    del x, y
    assert live_objects(stand_in) == 0


def test_a_session_that_is_dropped_is_released_in_order(stand_in):
    session = open_session(stock(), "npu")
    assert runs_abs(session) and runs_abs(session)
    del session
    assert live_objects(stand_in) == 0


def test_ports_that_are_not_row_major(stand_in):
    section = next(stock().elf.of_type(elf.SHT_METADATA))
    data = bytearray(section.data)
    offset = next(head.data_offset for name, _, head, _ in iter_lists(section.data) if name == "inputs")
    TENSOR.update(data, offset, order=0x21)
    blob = BlobFile(b"".join(stock().with_contents({section.index: data})))
    (values,) = inputs_for(blob)
    with closing(open_session(blob, "npu")) as session:
        x = session.allocate((33, 65), "f16")
        x[...] = values
        for _ in range(2):
            assert np.array_equal(session.run([x])["y"], np.abs(values).T.reshape(33, 65))


@pytest.mark.parametrize(
    ("call", "code", "words"),
    [
        ("job", codes.DEVICE_LOST, "hung or was reset"),
        ("job", codes.UNKNOWN, "the job failed"),
        ("zeCommandQueueExecuteCommandLists", codes.UNKNOWN, "the job failed"),
    ],
)
def test_a_loss_is_not_retried_and_the_next_run_starts_afresh(stand_in, session, call, code, words):
    x, y = (session.allocate((33, 65), "f16") for _ in range(2))
    x[...] = -1
    stand_in.calls.clear()
    stand_in.fail(call, code)
    with pytest.raises(DeviceLost, match=f"(?s){words}.*Nothing was retried") as raised:
        session.run([x], [y])
    assert raised.value.exit_code == 1
    assert stand_in.count("zeCommandQueueExecuteCommandLists") == 1
    stand_in.calls.clear()
    for value in (2, 3):  # the old context's arrays are still good, as ordinary ones
        x[...] = -value
        assert (session.run([x], [y])["y"] == value).all()
    assert stand_in.jobs == ["child", "here"]
    assert stand_in.count("zeContextCreate") == 2


def test_a_job_that_outlasts_its_timeout_keeps_its_buffers_until_it_ends(stand_in, session):
    stand_in.fail("job", codes.NOT_READY, times=math.inf)
    with pytest.raises(DeviceLost, match=r"(?s)did not finish in 0\.\d s.*BLOBKIT_NPU_TIMEOUT"):
        runs_abs(session)
    session.close()
    assert not any(call.name == "zeMemFree" and not call.in_child for call in stand_in.calls)
    stand_in.heal()
    runner._release_finished()
    assert live_objects(stand_in) == 0


def test_ctrl_c_ends_the_wait_and_the_session_goes_on(stand_in):
    def interrupt_once_waiting():
        while stand_in.count("job") < 4:
            threading.Event().wait(0.01)
        _thread.interrupt_main()

    with closing(open_session(stock(), "npu")) as session:
        assert runs_abs(session) and runs_abs(session)
        stand_in.fail("job", codes.NOT_READY, times=math.inf)
        threading.Thread(target=interrupt_once_waiting, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            runs_abs(session, 1)
        stand_in.heal()
        assert runs_abs(session, 2)
    assert live_objects(stand_in) == 0


@pytest.mark.parametrize(
    ("call", "fault", "words"),
    [
        ("job", codes.NOT_READY, "did not finish"),
        ("job", codes.DEVICE_LOST, "hung or was reset"),
        ("zeFenceHostSynchronize", codes.CRASH, "crashed"),
    ],
)
def test_a_first_run_that_goes_wrong_stays_in_its_child(stand_in, call, fault, words):
    stand_in.fail(call, fault, times=math.inf)
    with pytest.raises(DeviceLost, match=words):
        runs_abs(open_session(stock(), "npu", timeout=0.1))
    assert all(call.in_child for call in stand_in.calls)
    assert stand_in.count("zeCommandQueueExecuteCommandLists") == 1


def test_a_child_that_never_returns_is_stopped(stand_in, monkeypatch):
    monkeypatch.setattr(sessions, "LOADING_SECONDS", 1)
    stand_in.fail("zeFenceHostSynchronize", codes.HANG)
    with pytest.raises(blobkit.BlobkitError, match="its process was stopped"):
        runs_abs(open_session(stock(), "npu", timeout=0.1))


def test_a_failure_at_any_step_of_loading_is_explained_and_leaks_nothing(stand_in):
    with closing(open_session(stock(), "npu")) as session:
        assert runs_abs(session)
        steps = "zeContextCreate pfnCreate2 pfnGetArgumentProperties3 zeCommandQueueCreate zeFenceCreate "
        steps += (
            "pfnGraphInitialize zeMemAllocHost zeCommandListCreate pfnAppendGraphExecute zeCommandListClose"
        )
        for step in steps.split():
            stand_in.fail(step, codes.OUT_OF_HOST_MEMORY)
            with pytest.raises(
                blobkit.ToolError, match=rf"(?s)not enough memory.*{step}.*Close other programs"
            ):
                runs_abs(session)
            assert runs_abs(session)
            session.close()
            assert live_objects(stand_in) == 0, step
        stand_in.fail("zeMemAllocHost", codes.OUT_OF_HOST_MEMORY)
        with pytest.raises(blobkit.ToolError, match="not enough memory"):
            session.allocate((4,), "f32")


@pytest.mark.parametrize(
    ("config", "cause", "advice"),
    [
        ({"device_id": 0x643E}, "is for NPU3720, and npu:0 is an NPU4000", "--compiler driver"),
        ({"tiles": 1}, "needs 2 tiles", "NPU_TILES"),
        ({"elf": (1, 1, 9)}, "the driver is too old", "Install"),
        ({"runtime": (6, 1, 0)}, "the firmware is too old", "firmware"),
        ({"runtime": (8, 0, 0)}, "the blob is too old for this firmware", "--compiler driver"),
    ],
)
def test_a_blob_that_does_not_fit_is_refused_before_import(stand_in, config, cause, advice):
    vars(stand_in.config).update(config)
    with pytest.raises(blobkit.UnsupportedError, match=rf"(?s){cause}.*blob: .*7\.0\.4.*device: .*{advice}"):
        open_session(stock(), "npu")
    assert not stand_in.count("load")
    assert open_session(stock(), "auto").backend == "emulator"


def test_newer_minor_versions_and_older_patch_levels_fit(stand_in):
    vars(stand_in.config).update(elf=(1, 10, 0), runtime=(7, 0, 0))
    assert runs_abs(open_session(stock(), "npu"))


def test_a_driver_too_old_to_state_its_versions_gives_its_own_reason(stand_in):
    vars(stand_in.config).update(table_minor=5, runtime=(6, 1, 0))
    with pytest.raises(blobkit.UnsupportedError, match=r"(?s)INVALID_NATIVE_BINARY.*says: version 7\.0\.4"):
        runs_abs(open_session(stock(), "npu"))


def test_buffers_shorter_than_the_driver_expects_are_refused(stand_in):
    context = Context(driver.open_device(str(stand_in.library), 0))
    with pytest.raises(blobkit.UnsupportedError, match=r"expects buffers of \[4290, 4290\]"):
        runner.Runner(context, bytes(stock().raw), [4290], [4288], 1)
    with pytest.raises(blobkit.UnsupportedError, match="empty"):
        Graph(context, b"")


def test_the_stand_in_notices_a_broken_rule(stand_in):
    context = Context(driver.open_device(str(stand_in.library), 0))
    graph = Graph(context, bytes(stock().raw))
    assert context.api["zeContextDestroy"](context.handle) == codes.INVALID_ARGUMENT
    assert "!context->users" in stand_in.violations.pop()
    graph.close()


def test_every_code_has_a_meaning_and_a_remedy():
    for code in list(abi.Result)[1:]:
        error = explain("zeCall", code.value)
        assert code.name in error.cause and "does not know" not in error.cause and error.advice
    assert "0x7800ffff" in explain("zeCall", 0x7800FFFF).cause
    assert "\x1b" not in explain("pfnCreate2", abi.Result.UNKNOWN, "\x1b[2J").cause


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_neither_uses_nor_frees_its_parents_session(stand_in, session):
    stand_in.calls.clear()
    if (pid := os.fork()) == 0:
        try:
            runs_abs(session)
        except blobkit.InputError:
            session.close()
            session._loaded = None
            os._exit(0)
        finally:
            os._exit(1)
    assert (os.waitpid(pid, 0)[1], stand_in.calls) == (0, [])
    assert runs_abs(session)
