"""The SHAVE runtime built for wasm32, with no libc, so that its functions can be applied to NumPy arrays."""

import re
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import wasmtime

from blobkit._base.cache import cached, source_digest
from blobkit._base.clang import run_zig, zig_folder

RUNTIME = Path(__file__).parents[4] / "patches" / "cc" / "runtime"
FLAGS = ("-O2", "-ffreestanding", "-fno-builtin", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror")
FLAGS += ("-Xclang", "-mlong-double-64")
DTYPES = {
    "float": np.float32,
    "double": np.float64,
    "long double": np.float64,
    "int": np.int32,
    "long": np.int32,
    "long long": np.int64,
    "uint16_t": np.uint16,
    "int32_t": np.int32,
    "uint32_t": np.uint32,
    "int64_t": np.int64,
    "uint64_t": np.uint64,
}
DECLARATION = re.compile(rf"(?:^|; +)({'|'.join(DTYPES)}) (\w+)\(([^()]*)\)", re.MULTILINE)


def zig(*arguments, stdin=b""):
    done = run_zig(arguments, stdin=stdin)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def clang(target, *arguments, stdin=b""):
    return zig(
        "clang",
        f"--target={target}",
        *FLAGS,
        "-isystem",
        zig_folder() / "lib" / "include",
        *arguments,
        stdin=stdin,
    )


@cache
def signatures():
    """Name to (result, parameters), for each function over numbers. A pointer is a second result."""
    files = ("include/math.h", "soft_double.c", "conversions.c", "integers.c")
    found = {}
    for result, name, listed in DECLARATION.findall("\n".join((RUNTIME / f).read_text() for f in files)):
        parameters = [re.sub(r" (?!long|double)\w+$", "", entry.strip()) for entry in listed.split(",")]
        if all(entry.rstrip(" *") in DTYPES for entry in parameters):
            found[name] = result, parameters
    return found


def driver():
    """For each function, a loop that applies it to arrays."""
    lines = ["#include <stdint.h>"]
    for name, (result, parameters) in signatures().items():
        arrays = "".join(f", {kind.rstrip(' *')} *p{i}" for i, kind in enumerate(parameters))
        arguments = ", ".join(f"{'&' * kind.endswith('*')}p{i}[i]" for i, kind in enumerate(parameters))
        lines.append(f"{result} {name}({', '.join(parameters)});")
        lines.append(f"void map_{name}(int n, {result} *r{arrays}) {{")
        lines.append(f"    for (int i = 0; i < n; i++) r[i] = {name}({arguments});\n}}")
    return "\n".join(lines)


def link():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "driver.c").write_text(driver())
        for source in (folder / "driver.c", *RUNTIME.glob("*.c")):
            clang("wasm32", "-c", source, "-o", folder / f"{source.stem}.o")
        zig("wasm-ld", "--no-entry", "--export-all", *folder.glob("*.o"), "-o", folder / "runtime.wasm")
        return (folder / "runtime.wasm").read_bytes()


class HostedRuntime:
    def __init__(self):
        self.store = wasmtime.Store()
        code = cached("test-runtime", [source_digest(RUNTIME), driver(), *FLAGS], link)
        self.exports = wasmtime.Instance(self.store, wasmtime.Module(self.store.engine, code), []).exports(
            self.store
        )
        self.heap = self.exports["memory"].data_len(self.store)

    def memory(self, size):
        """The first `size` bytes of the heap."""
        memory = self.exports["memory"]
        lacking = self.heap + size - memory.data_len(self.store)
        memory.grow(self.store, max(0, lacking // 65536 + 1))
        return np.frombuffer(memory.get_buffer_ptr(self.store, size, self.heap), np.uint8)

    def call(self, name, *arguments):
        return self.exports[name](self.store, *arguments)

    def __call__(self, name, *arrays):
        """Apply a function to each element. The result is a tuple if the function also stores one."""
        result, parameters = signatures()[name]
        count, kinds = len(arrays[0]), [result, *parameters]
        heap = self.memory(8 * count * len(kinds)).reshape(len(kinds), -1)
        views = [row.view(DTYPES[kind.rstrip(" *")])[:count] for row, kind in zip(heap, kinds, strict=True)]
        for view, array in zip(views[1:], arrays, strict=False):
            view[:] = array
        self.call(f"map_{name}", count, *(self.heap + 8 * count * index for index in range(len(kinds))))
        return (views[0].copy(), views[-1].copy()) if kinds[-1].endswith("*") else views[0].copy()


hosted_runtime = cache(HostedRuntime)
