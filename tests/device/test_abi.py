"""The binding against Level Zero's real headers and loader.

The graph extension's headers are in no package. Put intel/level-zero-npu-extensions' *.h in a folder and name
it in BLOBKIT_TEST_ZE_HEADERS; a ze_api.h there takes the place of the installed one.
"""

import ctypes
import os
import re
from pathlib import Path

import pytest

from blobkit._base.clang import run_zig
from blobkit.device import abi, discovery, linux
from tests.device.stand_in import SOURCE
from tests.evidence import missing

INSTALLED = Path("/usr/include/level_zero")
FOLDERS = [Path(os.environ.get("BLOBKIT_TEST_ZE_HEADERS", "missing")), INSTALLED]
STRUCTS = [kind for kind in vars(abi).values() if isinstance(kind, type) and abi.Struct in kind.__bases__]
# A function type as one number: a hexadecimal digit for the size of its result and of each parameter.
PRELUDE = """
template <class R, class... A> constexpr unsigned long long sizes(R (*)(A...)) {
    unsigned long long digits = sizeof(R);
    ((digits = digits * 16 + sizeof(A)), ...);
    return digits;
}
"""


def find_header(name):
    return next((folder / name for folder in FOLDERS if (folder / name).is_file()), None)


def is_extension(c_name):
    return "graph" in c_name.lower() or "npu_ext" in c_name


def signature(parameters):
    return "0x4" + "".join(f"{ctypes.sizeof(kind):x}" for kind in parameters)


def struct_claims(kind):
    name = kind.__name__
    yield f"sizeof({name}) == {ctypes.sizeof(kind)}"
    for field, _ in kind._fields_:
        place = getattr(kind, field)
        yield f"offsetof({name}, {field}) == {place.offset} && sizeof({name}::{field}) == {place.size}"
    if kind.stype_value is not None:
        yield f"ZE_STRUCTURE_TYPE_{name[3:-2].upper()} == {kind.stype_value}"


def common_claims(extension):
    for kind in STRUCTS:
        if is_extension(kind.__name__) == extension:
            yield from struct_claims(kind)
    for name, value in vars(abi).items():
        if name.startswith("ZE_") and is_extension(name) == extension:
            yield f"{name} == {value}"


def core_claims():
    claims = list(common_claims(extension=False))
    for name, parameters in abi.FUNCTIONS.items():
        claims.append(f"sizes((decltype(&{name}))0) == {signature(parameters)}")
    claims += [f"ZE_RESULT_{'ERROR_' * (code > 1)}{code.name} == {code.value}" for code in abi.Result]
    if "zeInitDrivers" not in find_header("ze_api.h").read_text(encoding="utf-8"):  # Debian 12's is older
        claims = [claim for claim in claims if "initdriver" not in claim.lower().replace("_", "")]
    return claims


def extension_claims():
    yield from common_claims(extension=True)
    for table, slots in (("graph", abi.GRAPH_SLOTS), ("driver_npu", abi.NPU_SLOTS)):
        for name, (slot, _, parameters) in slots.items():
            yield f"offsetof(ze_{table}_dditable_ext_t, {name}) == {slot} * sizeof(void *)"
            yield f"sizes((decltype(ze_{table}_dditable_ext_t::{name}))0) == {signature(parameters)}"
    for name, (code, _) in abi.PRECISIONS.items():
        yield f"ZE_GRAPH_ARGUMENT_PRECISION_{name} == {code}"
    yield f"ZE_GRAPH_EXT_VERSION_CURRENT >= {abi.pack_version(abi.NEWEST_GRAPH_VERSION)}"


def false_claims(headers, claims, target, folder):
    """What the compiler says against them."""
    from blobkit._base.clang import zig_folder

    source = folder / "claims.cpp"
    lines = [f'#include "{header}"' for header in headers]
    source.write_text("\n".join([*lines, PRELUDE, *(f"static_assert({claim});" for claim in claims)]))
    includes = [f"-I{path}" for path in (*FOLDERS, zig_folder() / "lib/include")]
    options = ["-std=c++17", "-fsyntax-only", "-ffreestanding", "-nostdinc", "-w", "-target", target]
    done = run_zig(["clang", *options, *includes, source])
    return [line for line in done.stderr.decode().splitlines() if "error:" in line]


@pytest.fixture(params=["x86_64-linux-gnu", "x86_64-windows-msvc"])
def target(request):
    if not find_header("ze_api.h"):
        missing("Level Zero's headers (libze-dev)")
    return request.param


def test_the_core_declarations_match_the_headers(target, tmp_path):
    claims = core_claims()
    assert len(claims) > 120
    assert false_claims(["ze_api.h", "loader/ze_loader.h"], claims, target, tmp_path) == []


def test_a_wrong_declaration_would_be_seen(target, tmp_path):
    wrong = ["sizeof(ze_fence_desc_t) == 20", "sizes((decltype(&zeFenceHostSynchronize))0) == 0x484"]
    assert len(false_claims(["ze_api.h"], wrong, target, tmp_path)) == 2


def test_the_extensions_match_their_headers(target, tmp_path):
    if not find_header("ze_graph_ext.h"):
        pytest.skip("needs the graph extension's headers, in BLOBKIT_TEST_ZE_HEADERS")
    headers = ["ze_graph_ext.h", "ze_driver_npu_ext.h"]
    assert false_claims(headers, list(extension_claims()), target, tmp_path) == []


def test_the_real_loader_with_no_device_gives_exit_3_and_advice(cli, tmp_path):
    from blobkit import samples
    from blobkit.device.options import loader_path

    if discovery.system_has_npu():
        pytest.skip("needs a machine with no NPU")
    try:
        library = ctypes.CDLL(loader_path())
    except OSError:
        missing("Level Zero's loader (libze1)")
    assert {name for name in abi.FUNCTIONS if not hasattr(library, name)} <= {"zeInitDrivers"}
    code, report, _ = cli("bench", samples.ABS_F16, "--backend", "npu", "--json")
    assert code == 3
    assert "no NPU" in report["error"] or "no Intel NPU" in report["error"]
    assert "blobkit doctor" in report["advice"]


def as_a_driver():
    """stand_in.c behind the tables through which a loader reaches a driver, as the headers order them."""
    defined = set(re.findall(r"EXPORT u32 (\w+)", SOURCE.read_text()))
    lines = ["#define EXPORT static", f'#include "{SOURCE}"']
    for api in ("ze", "zet", "zes"):
        header = (INSTALLED / f"{api}_ddi.h").read_text(encoding="utf-8")  # newer tables would overflow
        for members, getter in re.findall(
            r"(?s)typedef struct \w+\s*\{([^}]*)\}[^{]*?(\w+ProcAddrTable)\(", header
        ):
            names = [api + name for name in re.findall(r"_pfn(\w+)_t\s", members)]
            filled = "".join(
                f"table[{slot}] = {name}; " for slot, name in enumerate(names) if name in defined
            )
            lines.append(f"u32 {getter}(u32 version, void **table) {{ {filled}return 0; }}")
    return "\n".join(lines)


def test_a_blob_runs_through_the_real_loader(stand_in, monkeypatch, tmp_path):
    from blobkit.running.backends import open_session
    from tests.device.kernels import runs_abs, stock

    if not (INSTALLED / "ze_ddi.h").is_file() or not linux.find_library("libze_loader.so.1"):
        missing("Level Zero's loader and headers for Linux (libze-dev)")
    if discovery.system_has_npu():
        pytest.skip("needs a machine with no NPU")
    (tmp_path / "driver.c").write_text(as_a_driver())
    built = run_zig(
        ["cc", "-shared", "-fPIC", "-O1", "-s", "-w", "driver.c", "-o", "driver.so"], cwd=tmp_path
    )
    assert built.returncode == 0, built.stderr.decode()
    # Under a name of its own, since blobkit remembers what each loader has said.
    (tmp_path / "loader.so").symlink_to(linux.find_library("libze_loader.so.1"))
    monkeypatch.setenv("BLOBKIT_ZE_LOADER", str(tmp_path / "loader.so"))
    monkeypatch.setenv("ZE_ENABLE_ALT_DRIVERS", str(tmp_path / "driver.so"))
    assert runs_abs(open_session(stock(), "npu", isolate=True))
    assert stand_in.jobs == ["child"]
