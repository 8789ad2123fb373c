"""What a C header declares, as clang sees it. Names that end in an underscore are private."""

import json
import re
import subprocess
import sys
from pathlib import Path

import ziglang

from tests.evidence import ROOT

# Each with the macros that open its conditional parts.
HEADERS = {
    "blobkit/kernel.h": ["BLOBKIT_SCOPE_ROW", "BLOBKIT_INDEX_AT"],
    "blobkit/shave.h": [],
    "npunlock/npu3720_kernel.h": ["MLIBM_DEFINE_LINK_COMPAT", "BLOBKIT_MOVITOOLS"],
    "blobkit.h": [],
}
_FIELDS = ("BYTES", "DATA", "DTYPE", "RANK", "DIMS", "STRIDES")
_SUPPLIED_BY_BLOBKIT = ["BLOBKIT_OPERANDS", *(f"BLOBKIT_DESCRIPTOR_{field}" for field in _FIELDS)]
_PUBLIC = re.compile(r"(bk_|blobkit_|act_abi_|BLOBKIT_|ACT_ABI_)\w*[^\W_]|strtof|__truncdfsf2|__fixsfdi")
_MACRO = re.compile(r"^#define (\w+)(\([^)]*\))? ?(.*)$", re.MULTILINE)
_GROWS = {"BLOBKIT_API_VERSION"}


def find(name):
    (path,) = (ROOT / "blobkit").rglob(name)
    return path


def describe(name, path, defined=()):
    given = [*_SUPPLIED_BY_BLOBKIT, *defined]
    for macro, parameters, body in _MACRO.findall(_clang(path, given, "-E", "-dM")):
        is_guard = macro.endswith("_H")
        if _PUBLIC.fullmatch(macro) and macro not in given and not is_guard:
            yield f"{name} {macro}: {_macro_kind(macro, parameters, body.strip())}"
    tree = json.loads(_clang(path, given, "-fsyntax-only", "-Xclang", "-ast-dump=json"))
    for node in tree["inner"]:
        for subject, fact in _declarations(node):
            if _PUBLIC.fullmatch(subject.partition(".")[0]):
                yield f"{name} {subject}: {fact}"


def _clang(path, macros, *options):
    # One target on every host, so that types are spelled alike.
    command = [sys.executable, "-m", "ziglang", "clang", "--target=x86_64-none-elf", "-ffreestanding", "-w"]
    command += [
        "-I",
        find("blobkit/kernel.h").parents[1],
        "-I",
        Path(ziglang.__file__).parent / "lib/include",
    ]
    command += [*(f"-D{macro}" for macro in macros), *options, "-x", "c", path]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _macro_kind(macro, parameters, body):
    if parameters:
        return f"macro, arity {len(re.findall(r'[^(), ]+', parameters))}"
    is_number = re.fullmatch(r"\d\w*", body)
    return f"macro, {body}" if is_number and macro not in _GROWS else "macro"


def _declarations(node):
    name = node.get("name", "")
    inner = node.get("inner", [])
    if node["kind"] == "FunctionDecl":
        yield name, f"function, {node['type']['qualType']}"
    elif node["kind"] == "TypedefDecl":
        yield name, f"type, {node['type']['qualType']}"
    elif node["kind"] == "RecordDecl":
        for at, field in enumerate(one for one in inner if one["kind"] == "FieldDecl"):
            yield f"{name}.{field['name']}", f"member {at}, {field['type']['qualType']}"
    elif node["kind"] == "EnumDecl":
        value = -1
        for constant in (one for one in inner if one["kind"] == "EnumConstantDecl"):
            value = next(_stated_values(constant), value + 1)
            yield constant["name"], f"constant, {value}"


def _stated_values(node):
    if node["kind"] == "ConstantExpr":
        yield int(node["value"])
    for child in node.get("inner", []):
        yield from _stated_values(child)
