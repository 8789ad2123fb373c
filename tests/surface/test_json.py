"""The JSON keys of real runs: of every command that takes --json, and of every public `to_json`."""

import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import blobkit as npu
from blobkit import probes, samples
from blobkit.cli import main
from blobkit.device import linux, telemetry
from tests.data import BLOBS
from tests.evidence import ROOT
from tests.kernels import elementwise
from tests.surface import command_line, record
from tests.surface.json_keys import key_lines

_QUICK = "--examples 4 --seed 0 --max-elements 64 --no-database"
_PROBE = f"probe negate.c --backend emulator --compiler builtin {_QUICK}"
# By name, the exit code and the arguments. Later runs use the files of earlier ones.
ON_ANY_MACHINE = {
    "asm": (0, "asm k.s -o k.elf"),
    "bench": (0, "bench f32.blob f32.blob --backend emulator"),
    "cc": (0, "cc gelu.c -o gelu.elf --toolchain open"),
    "cc -S": (0, "cc gelu.c -S -o gelu.s --toolchain open"),
    "patch": (0, "patch f32.blob --kernel gelu.c --toolchain open -o gelu.blob"),
    "check": (1, "check gelu.blob --against f32.blob --backend emulator"),
    "compile --list": (0, "compile model.xml --list"),
    "demo": (0, "demo --backend emulator"),
    "diff": (1, "diff f32.blob gelu.blob"),
    "disasm": (0, "disasm gelu.blob"),
    "discover": (0, "discover abi narrow.blob narrow.blob"),
    "error": (2, "inspect absent.blob"),
    "extract": (0, "extract f32.blob -o parts"),
    "inspect": (0, "inspect mlp.blob"),
    "inspect PATCHED": (0, "inspect gelu.blob"),
    "inspect NPU4000": (0, "inspect later.blob"),
    "inspect FOLDER": (0, "inspect blobs"),
    "inspect SET": (0, "inspect set.zip"),
    "inspect --at": (0, "inspect f32.blob --at 24"),
    "inspect --records": (0, "inspect f32.blob --records"),
    "inspect --sections": (0, "inspect f32.blob --sections"),
    "native": (0, "native -o native"),
    "probe": (0, f"{_PROBE} --report passed.json"),
    "probe FAILING": (1, f"{_PROBE} --against reference.py:gelu --reproducer bad.json --report failed.json"),
    "probe --replay": (1, "probe --replay bad.json --backend emulator"),
    "probe --merge": (0, "probe --merge passed.json"),
    "probe --compare": (1, "probe --compare passed.json failed.json"),
    "run": (0, "run gelu.blob --input x.npy -o y.npz --backend emulator --profile"),
    "verify": (1, "verify damaged.blob"),
    "view": (0, "view f32.blob -o page.html"),
    "wrap": (0, "wrap f32.blob --as openvino -o export.blob"),
}
WITH_AN_NPU = {
    "bench": (0, "bench f32.blob --backend npu --runs 2 --warmup 0"),
    "doctor": (0, "doctor"),
    "doctor --self-test": (0, "doctor --self-test"),
    "run": (0, "run f32.blob --input x.npy -o y.npz --backend npu"),
}
WITH_INTELS_COMPILER = {
    "compile": (0, "compile model.xml --custom type:Abs=negate.c --compiler offline -o model.blob"),
    "debug": (1, "debug model.xml --custom type:Abs=negate.c --backend emulator -o small.xml"),
    "probe --models": (0, "probe --models --only Abs --examples 1 --seed 0 --backend emulator"),
    "setup": (0, "setup"),
}
ON_LINUX = {"top": (0, "top")}


def graph():
    x = npu.input("x", shape=(1, 32), dtype="f16")
    return npu.Graph([x], [npu.custom(x, source=elementwise("-a"), name="y")])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("blobs").mkdir()
    copies = {
        "f32.blob": samples.ABS_F32,
        "blobs/f32.blob": samples.ABS_F32,
        "gelu.c": samples.GELU,
        "reference.py": samples.FOLDER / "reference.py",
        "mlp.blob": BLOBS["mlp"],
        "narrow.blob": BLOBS["abs_f16_narrow"],
        "later.blob": next((ROOT / "tests").rglob("deep_abs_4000.blob")),
        "set.zip": next((ROOT / "tests").rglob("program-set.v1.zip")),
    }
    for name, source in copies.items():
        shutil.copy(source, name)
    Path("k.s").write_text("BRU.JMP i30\nNOP 6\n")
    Path("negate.c").write_bytes(elementwise("-a"))
    Path("damaged.blob").write_bytes(_with_a_misaligned_section(samples.ABS_F32.read_bytes()))
    np.save("x.npy", np.ones(npu.open("f32.blob").inputs[0].shape, np.float32))
    x = npu.input("x", shape=(1, 32), dtype="f16")
    ir = npu.serialize_ir(npu.Graph([x], [npu.Abs(x, _name="y")]))
    Path("model.xml").write_bytes(ir.xml)
    Path("model.bin").write_bytes(ir.weights)


def _with_a_misaligned_section(raw):
    table = int.from_bytes(raw[0x28:0x30], "little")
    alignment = table + 2 * 64 + 48  # sh_addralign of section 2
    return raw[:alignment] + (1 << 20).to_bytes(8, "little") + raw[alignment + 8 :]


@pytest.fixture
def keys_of(folder, capsys):
    def run(runs):
        for name, (code, arguments) in runs.items():
            finished = main([*arguments.split(), "--json"])
            printed = capsys.readouterr()
            assert finished == code, f"{arguments}: {printed.err}"
            yield from key_lines(name, json.loads(printed.out))

    return run


def test_commands_on_any_machine(assert_kept, keys_of):
    assert_kept("json-commands", keys_of(ON_ANY_MACHINE))


def test_commands_with_an_npu(assert_kept, keys_of, few_forms):
    lines = list(keys_of(WITH_AN_NPU))
    ran_on = npu.open("f32.blob").check(np.abs, backend="npu").device
    lines += key_lines("DeviceRecord", ran_on.to_json())
    lines += key_lines("DeviceInfo", ran_on.device.to_json())
    assert_kept("json-npu", lines)


def test_commands_with_intels_compiler(assert_kept, keys_of, offline):
    assert_kept("json-intel", keys_of(WITH_INTELS_COMPILER))


@pytest.mark.skipif(sys.platform == "win32", reason="`top` reads Linux's sysfs")
def test_top(assert_kept, keys_of, tmp_path, monkeypatch):
    device = tmp_path / "sys/bus/pci/devices/0000:00:0b.0"
    device.mkdir(parents=True)
    for name, text in {"vendor": "0x8086", "device": "0x7d1d", "class": "0x120000"}.items():
        (device / name).write_text(text)
    (tmp_path / linux.MODULE).mkdir()
    (device / "driver").symlink_to(tmp_path / linux.MODULE)
    monkeypatch.setattr(linux, "ROOT", tmp_path)
    monkeypatch.setattr(telemetry, "time", SimpleNamespace(sleep=lambda _: None, monotonic=lambda: 0))
    assert_kept("json-top", keys_of(ON_LINUX))


def test_every_command_that_prints_json_has_a_run():
    runs = (ON_ANY_MACHINE, WITH_AN_NPU, WITH_INTELS_COMPILER, ON_LINUX)
    covered = {arguments.split()[0] for table in runs for _, arguments in table.values()}
    for path, command in command_line.commands().items():
        if any("--json" in parameter.opts for parameter in command.params):
            assert path.split()[1] in covered


def objects_with_to_json():
    program = npu.compile(graph(), compiler="builtin", backend="emulator")
    yield program.ir_provenance
    yield npu.NpuProvenance.from_json(program.ir_provenance.to_json())
    yield program.patch_evidence[0]
    yield npu.ArtifactIdentity.from_bytes(program.graph_blob)
    yield npu.open(samples.ABS_F32).check(np.negative, backend="emulator")
    yield npu.open(samples.ABS_F32).estimate()
    group = npu.ActGroupContract(("f16",), "f16", (32,), 32, 1)
    yield group
    yield npu.CarrierContract((group,))
    yield npu.ProgramContract((("x", (1, 32), "f16"),), (("y", (1, 32), "f16"),), 1)
    yield from npu.list_kernels(graph())
    yield npu.KnownFault("node", "name", "condition", "effect", "evidence")
    yield npu.GeneratedKernel("node", "Abs", "reason", "element", 0, False, "ONNX Runtime", 1.0, "source")

    settings = {"backend": "emulator", "compiler": "builtin", "max_elements": 64}
    subject = probes.Subject("negate.c", "reference.py:gelu", **settings)
    report = probes.run_campaign(subject, examples=4, seed=0)
    yield subject
    yield report
    yield report.counterexamples[0].example
    yield report.counterexamples[0].result
    yield probes.compare_reports(report, report)
    yield probes.run_suite(only="latency/SAU.*", backend="emulator")
    table = probes.Table("title", ["heading"], [["cell"]])
    yield table
    yield probes.Findings("answer", [table])


def test_to_json(assert_kept, folder):
    objects = list(objects_with_to_json())
    assert_kept("json-objects", (line for one in objects for line in key_lines(_name(one), one.to_json())))

    recorded = record.read(record.FOLDER / "python.txt")
    promised = {line.partition(".")[0] for line in recorded if line.endswith(".to_json: method")}
    # A Point's JSON is a list, two come from the stand-in NPU, and `debug` prints a DebugReport's.
    assert promised - {"Point", "DeviceInfo", "DeviceRecord", "DebugReport"} <= {
        type(one).__name__ for one in objects
    }


def _name(value):
    name = type(value).__name__
    return f"{name}({value.kind})" if isinstance(value, probes.Report) else name
