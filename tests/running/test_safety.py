"""The pre-flight, the isolated first run, the self-test and the rule that `auto` follows."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import blobkit
from blobkit import samples
from blobkit.device import discovery, history, linux, origin
from blobkit.device.errors import DeviceLost
from blobkit.doctor import selftest
from blobkit.formats.blob import BlobFile
from blobkit.formats.container import elf
from blobkit.oracle.emulator import Settings
from blobkit.patches.cc.target.operations import selectable_forms
from blobkit.running.backends import open_session
from blobkit.running.preflight import preflight
from tests.data import BLOBS
from tests.device import stand_in as codes
from tests.device.kernels import doubling, inputs_for, runs_abs, stock
from tests.device.make_blobs import QUANTISED
from tests.formats.readers.support import with_tables_as_output
from tests.patches.movitools.conftest import install  # noqa: F401


def run(blob, backend="npu"):
    return blob.run(inputs_for(blob), backend=backend)


def test_only_a_blobs_first_run_is_in_a_child(stand_in, monkeypatch):
    for blob in (doubling(), doubling(), blobkit.open(samples.ABS_F16)):
        run(blob)
    assert stand_in.jobs == ["child", "here", "child"]
    monkeypatch.setenv("BLOBKIT_NPU_ISOLATE", "1")
    run(doubling())
    assert stand_in.jobs[3:] == ["child"]


def test_a_new_driver_makes_every_blob_new_again(stand_in):
    device = discovery.find_device()
    history.History(device).add("entry")
    assert history.History(device).has("entry")
    assert not history.History(replace(device, driver_version=1)).has("entry")


def test_a_faulty_kernel_never_reaches_the_device_unless_the_user_insists(stand_in, monkeypatch):
    with pytest.raises(blobkit.KernelFault, match=r"(?s)pre-flight: invocation.*not sent.*SKIP_PREFLIGHT"):
        run(doubling(extra=1))
    assert not stand_in.count("load")
    with pytest.raises(DeviceLost):
        open_session(doubling(extra=1)._parsed, "npu", preflight=False).run(inputs_for(stock()))
    monkeypatch.setenv("BLOBKIT_SKIP_PREFLIGHT", "1")
    with pytest.raises(DeviceLost):
        run(doubling(extra=1))


def test_a_model_that_the_emulator_refuses_is_still_checked():
    good, bad = (blobkit.open(with_tables_as_output(doubling(QUANTISED, extra=n)._parsed)) for n in (0, 1))
    with pytest.raises(blobkit.UnsupportedError, match="does not model"):
        run(good, "emulator")
    (warning,) = preflight(good._parsed, inputs_for(good), Settings())
    assert "storage elements" in warning and "zeros" in warning
    with pytest.raises(blobkit.KernelFault, match=r"(?s)pre-flight: invocation.*zeros"):
        preflight(bad._parsed, inputs_for(bad), Settings())


def test_a_blob_whose_barriers_would_hang_is_stopped(stand_in):
    site = next(site for site in stock().schedule.sites() if "barrier" in site.layout.name)
    data = bytearray(stock().elf.sections[site.section].data)
    site.layout.update(data, site.offset, producer_count=99)
    with pytest.raises(blobkit.KernelFault, match=r"pre-flight: .*barrier"):
        run(blobkit.open(b"".join(stock().with_contents({site.section: data}))))
    assert not stand_in.count("load")


def test_a_blob_that_blobkit_cannot_load_is_left_to_the_driver_only_on_request(stand_in):
    table = next(table for table in stock().elf.of_type(elf.SHT_RELA) if len(table.data))
    data = bytearray(table.data)
    elf.RELOCATION.update(data, 0, r_offset=1 << 40)
    blob = BlobFile(b"".join(stock().with_contents({table.index: data})))
    with pytest.raises(blobkit.DamagedError, match=r"(?s)pre-flight.*SKIP_PREFLIGHT"):
        runs_abs(open_session(blob, "npu"))
    with pytest.raises(blobkit.UnsupportedError, match="bad relocation"):
        runs_abs(open_session(blob, "npu", preflight=False))


def test_auto_sends_only_tried_kinds_of_code_to_the_device(stand_in, caplog):
    x = blobkit.input("x", shape=(1, 2048), dtype="f32")
    graph = blobkit.Graph([x], [blobkit.custom(x, source=samples.GELU)])
    linked = blobkit.compile(graph, compiler="builtin", toolchain="open").blob._parsed
    transplanted = blobkit.open(samples.ABS_F16).patch(BLOBS["exp_f16"])._parsed
    blobs = (stock(), transplanted, doubling()._parsed, linked)

    def backends():
        return [open_session(blob).backend for blob in blobs]

    assert backends() == ["npu", "npu", "emulator", "emulator"]
    assert "doctor --self-test" in caplog.text
    past = history.History(discovery.find_device())
    past.add(history.rung_entry("open"))  # all that the first release recorded of open code
    assert backends() == ["npu", "npu", "emulator", "emulator"]
    past.set_passed_forms(selectable_forms("3720"))
    assert backends() == ["npu", "npu", "npu", "emulator"]
    past.add(history.rung_entry("builtin"))
    assert backends() == ["npu"] * 4
    assert open_session(stock(), settings=Settings(profile=True)).backend == "emulator"


def test_auto_does_not_fall_back_after_a_loss(stand_in):
    stand_in.fail("job", codes.DEVICE_LOST)
    with pytest.raises(DeviceLost):
        runs_abs(open_session(stock()))


def test_auto_starts_nothing_on_a_machine_with_no_npu(monkeypatch, tmp_path):
    if sys.platform == "win32" and discovery.system_has_npu():
        pytest.skip("needs a machine with no NPU")
    monkeypatch.setattr(linux, "ROOT", tmp_path)
    monkeypatch.delenv("BLOBKIT_ZE_LOADER", raising=False)
    monkeypatch.setattr(subprocess, "Popen", None)
    with closing(open_session(stock())) as session:
        assert session.backend == "emulator"


def statuses(results):
    return [result.status for result in results if result.name != "movitools"]


def test_the_self_test_stops_at_the_first_loss_and_forgets_earlier_passes(stand_in, cli):
    past = history.History(discovery.find_device())
    past.add(history.rung_entry("open"))
    stand_in.fail("job", codes.DEVICE_LOST, after=1)
    code, out, _ = cli("doctor", "--self-test")
    ladder = [
        line[2:10].strip() for line in out.partition("Self-test on")[2].splitlines() if line[2:3].strip()
    ]
    assert (code, ladder[1:]) == (1, ["passed", "lost", *["not run"] * 5])
    assert stand_in.jobs == ["child", "child"]
    assert open_session(doubling()._parsed).backend == "emulator"
    checks = cli("doctor", "--json")[1]["checks"]
    assert [check["problem"] for check in checks if check["name"] == "hangs"][-1:] == ["device_lost"]


@pytest.mark.parametrize("junk", [1234, np.nan])
def test_a_wrong_result_fails_its_rung(stand_in, junk, monkeypatch):
    def spoil_open_code(blob, outputs):
        if "open" in origin.toolchains(blob):
            outputs[0].flat[7] = junk

    stand_in.tamper = spoil_open_code
    monkeypatch.setattr(selftest, "RUNGS", ("stock", "transplant", "movitools", "open", "builtin"))
    results = selftest.self_test(discovery.find_device())
    assert statuses(results) == ["passed", "passed", "wrong", "wrong"]
    assert "1 of 2048 differ; element 7" in results[3].detail
    assert open_session(doubling()._parsed).backend == "emulator"


def test_the_self_test_compiles_its_carriers_where_the_samples_do_not_fit(stand_in, monkeypatch):
    asked = []

    def compile_for_one_tile(xml, weights, flags):
        asked.append(xml)
        raise ValueError("no luck")

    stand_in.config.tiles, stand_in.compiler = 1, compile_for_one_tile
    monkeypatch.setattr(selftest, "RUNGS", ("stock",))
    (result,) = selftest.self_test(discovery.find_device())
    assert b'type="Abs"' in asked[0]
    assert result.status == "failed" and "no luck" in result.detail


def test_movitools_has_a_rung_of_its_own_and_needs_none_for_auto(stand_in, install, monkeypatch):  # noqa: F811
    monkeypatch.setenv("BLOBKIT_MOVITOOLS_DIR", str(install("linux64").root))
    result = run(blobkit.open(samples.ABS_F32).patch(samples.GELU), "auto")
    assert result.backend == "npu" and "moviCompile" in result.device.toolchains["movitools"]
    monkeypatch.setattr(selftest, "RUNGS", ("movitools",))
    assert [rung.status for rung in selftest.self_test(discovery.find_device())] == ["passed"]
