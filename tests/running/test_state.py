"""Models with ReadValue and Assign carry their state from run to run."""

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest

import blobkit as npu
from tests.kernels import elementwise
from tests.running.stateful import SHAPE, STEPS, running_sum, save, variable, wanted

CLOSE = {"atol": 4e-3, "rtol": 4e-3}


@pytest.fixture(scope="module")
def model(offline, tmp_path_factory):
    return save(running_sum("zeros"), tmp_path_factory.mktemp("state"))


def compiled(path, chip="3720", custom=None, backend="emulator", **options):
    return npu.compile_model(path, custom, chip=chip, compiler="offline", backend=backend, **options)


def results(program, steps=STEPS):
    return [program.run_one(x) for x in steps]


@pytest.mark.parametrize("chip", ["3720", "4000", "5010"])
@pytest.mark.parametrize("initial", ["zeros", "constant", "input"])
def test_state_passes_from_run_to_run_until_a_reset(offline, tmp_path, chip, initial):
    path = save(running_sum(initial), tmp_path)
    program = compiled(path, chip)
    assert [c.name for c in (*program.input_contracts, *program.output_contracts)] == ["x", "y"]
    for _ in range(2):
        np.testing.assert_allclose(results(program), wanted(initial), **CLOSE)
        program.reset_state()


@pytest.mark.parametrize("initial", ["zeros", "constant"])
def test_a_state_can_be_kept_and_restored(offline, tmp_path, initial):
    program = compiled(save(running_sum(initial), tmp_path))
    assert ("total" in program.get_state()) == (initial == "zeros")
    results(program, STEPS[:1])
    kept = program.get_state()
    assert sorted(kept) == ["previous", "total"]
    np.testing.assert_allclose(kept["previous"], STEPS[0], **CLOSE)
    expected = results(program, STEPS[1:])
    program.reset_state()
    program.set_state(kept)
    np.testing.assert_array_equal(results(program, STEPS[1:]), expected)


def test_a_wrong_state_changes_nothing(model):
    program = compiled(model)
    results(program, STEPS[:1])
    with pytest.raises(npu.InputError, match=r"(?s)no variable 'sum'.*total: f32"):
        program.set_state({"sum": STEPS[0]})
    with pytest.raises(npu.InputError, match="variable total has shape"):
        program.set_state({"previous": STEPS[0], "total": STEPS[0][0]})
    np.testing.assert_allclose(results(program, STEPS[1:]), wanted()[1:], **CLOSE)


@pytest.mark.parametrize(
    ("name", "format"), [("m.blob", None), ("m.blob", "openvino"), ("m.onnx", None), ("m.zip", None)]
)
def test_saved_programs_start_afresh(offline, tmp_path, name, format):
    path = save(running_sum("constant"), tmp_path)
    program = compiled(path)
    results(program)
    if name.endswith(".zip"):
        program.export(tmp_path / name)
    else:
        program.save(tmp_path / name, format=format)
    np.testing.assert_allclose(
        results(npu.load(tmp_path / name, backend="emulator")), wanted("constant"), **CLOSE
    )


def test_a_custom_kernel_works_on_the_state(model):
    program = compiled(model, custom={"type:Abs": elementwise("a < 0 ? -a : a", ("f32",))})
    np.testing.assert_allclose(results(program), wanted(), **CLOSE)


def test_a_caller_may_carry_the_state_under_the_names_of_the_ports(model):
    program = compiled(model)
    ports = {port.name: np.zeros(SHAPE, np.float32) for port in program.blob.inputs}
    for x, expected in zip(STEPS, wanted(), strict=True):
        outputs = program.run(ports | {"x": x})
        np.testing.assert_allclose(outputs.pop("y"), expected, **CLOSE)
        ports = {name.replace("assign", "read_value"): value for name, value in outputs.items()}
        program.reset_state()


def test_programs_of_a_set_share_one_state(offline, tmp_path):
    path = save(running_sum("constant", rows=-1), tmp_path)
    programs = compiled(path, shapes=[{"x": (1, 32)}, {"x": (2, 32)}])
    steps = [STEPS[0], np.concatenate(STEPS[1:]), STEPS[1]]
    for _ in range(2):
        np.testing.assert_allclose(results(programs, steps), wanted("constant", steps), **CLOSE)
        programs.reset_state()


def test_a_state_that_grows_is_refused(offline, tmp_path):
    x = ops.parameter(SHAPE, np.float32, name="x")
    cache = variable("cache", [-1, 32])
    grown = ops.concat([ops.read_value(cache), x], 0)
    with pytest.raises(npu.UnsupportedError, match="state of a fixed size"):
        compiled(save(ov.Model([ops.result(grown)], [ops.assign(grown, cache)], [x]), tmp_path))


def test_on_a_device(any_npu, model):
    with compiled(model, backend="npu") as program:
        for _ in range(2):  # the first run is in a child
            np.testing.assert_allclose(results(program), wanted(), **CLOSE)
            program.reset_state()
        x, y = program.shared_input(), program.shared_output()
        for step, expected in zip(STEPS, wanted(), strict=True):
            x[...] = step
            np.testing.assert_allclose(program.run_one(x, output=y), expected, **CLOSE)
        assert program.backend == "npu"


def test_the_command_line_goes_on_from_an_earlier_output(cli, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("compile", model, "--compiler", "offline", "-o", "m.blob")[0] == 0
    run = ("run", "m.blob", "--backend", "emulator", "--input", "x.npy")
    state = ()
    for number, (x, expected) in enumerate(zip(STEPS, wanted(), strict=True)):
        np.save("x.npy", x)
        assert cli(*run, *state, "-o", f"{number}.npz")[0] == 0
        np.testing.assert_allclose(np.load(f"{number}.npz")["y"], expected, **CLOSE)
        state = ("--state", f"{number}.npz")
    assert cli(*run, "-o", "y.npy")[0] == 0
    np.savez("other.npz", y=STEPS[0])
    code, _, error = cli(*run, "--state", "other.npz", "-o", "y.npy")
    assert code == 2 and "an earlier run" in error
    check = ("check", "m.blob", "--backend", "emulator", "--atol", "0.02", "--against")
    assert cli(*check, model)[0] == 0
