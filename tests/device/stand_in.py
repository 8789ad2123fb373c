"""The other half of stand_in.c: it reads blobs, runs them in the emulator, and orders faults.

The library asks over a loopback socket, so one StandIn serves the test's process and all its children.
"""

import os
import socketserver
import struct
import tempfile
import threading
from dataclasses import astuple, dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from blobkit._base import wine
from blobkit._base.cache import cached
from blobkit._base.clang import run_zig
from blobkit._base.errors import BlobkitError, KernelFault
from blobkit.formats.blob import BlobFile
from blobkit.formats.dtypes import numpy_dtype
from blobkit.formats.wrappers.ir_payload import parse_payload
from blobkit.oracle.emulator import Settings, emulate

SOURCE = Path(__file__).with_suffix(".c")

NOT_READY, DEVICE_LOST, OUT_OF_HOST_MEMORY, OUT_OF_DEVICE_MEMORY = 1, 0x70000001, 0x70000002, 0x70000003
UNINITIALIZED, UNSUPPORTED_VERSION, UNSUPPORTED_FEATURE, INVALID_ARGUMENT = range(0x78000001, 0x78000005)
INVALID_NATIVE_BINARY, UNKNOWN = 0x7800000F, 0x7FFFFFFE
CRASH, HANG = 0x0BAD0001, 0x0BAD0002  # the library aborts its process, or never returns

_CHIPS = {0x7D1D: "3720", 0xAD1D: "3720", 0x643E: "4000", 0xB03E: "5010"}
_PRECISIONS = {"f32": 1, "f16": 2, "u16": 3, "u8": 4, "i32": 5, "i16": 6, "i8": 7, "u32": 10, "i64": 17}


@dataclass
class Configuration:
    """Set these before the first use of the device. The default is a Meteor Lake on a recent Linux driver."""

    devices: int = 1
    device_id: int = 0x7D1D
    tiles: int = 2
    driver_version: int = 1770000000
    table_minor: int = 16
    negotiates: bool = False  # the table comes only through ZE_extension_driver_npu, as on Windows
    only_aliases: bool = False  # the plain name gives version 1.0, as on old drivers
    init_stage: int = 2
    has_compiler: bool = True
    loader: tuple = (1, 28, 2)
    elf: tuple = (1, 2, 2)
    runtime: tuple = (7, 0, 4)
    compiler: tuple = (7, 28)
    idle: bool = False  # jobs end at once and do nothing, and calls are not reported: for timing the host

    def to_bytes(self):
        words = np.hstack(astuple(self))
        return struct.pack(f"<{len(words)}I", *map(int, words))


class Call(NamedTuple):
    name: str  # a C function; or "job", "load", "relocate" or "compile", for the work behind one
    in_child: bool


@dataclass
class _Fault:
    name: str
    code: int
    after: int
    times: float


def build_library(windows=os.name == "nt"):
    """The library's bytes."""
    if windows:
        parts = ("convert", "environment", "heap", "private", "runtime", "stdio", "string")
        libraries = ["-lws2_32", *(f"-lapi-ms-win-crt-{part}-l1-1-0" for part in parts)]
        return wine.build_program(SOURCE, "-shared", *libraries).read_bytes()

    def build():
        with tempfile.TemporaryDirectory() as folder:
            done = run_zig(["cc", "-shared", "-fPIC", "-O1", "-s", SOURCE, "-o", "stand_in.so"], cwd=folder)
            assert done.returncode == 0, done.stderr.decode()
            return Path(folder, "stand_in.so").read_bytes()

    return cached("tests", (SOURCE.read_bytes(),), build)


_parse = lru_cache(32)(BlobFile)


class StandIn:
    """A machine with an NPU. `environment` makes blobkit, here or in a child, use it.

    fail(name, code)  makes a call return a code, CRASH or HANG; fail("job", NOT_READY) is a job that runs on
    tamper            a function (BlobFile, list of output arrays) that changes results in place
    compiler          a function (xml, weights, flags) -> blob, that raises ValueError(log) to refuse
    settings          those of the emulator; its faults become DEVICE_LOST
    """

    def __init__(self, folder, windows=os.name == "nt"):
        self.config = Configuration()
        self.settings = Settings(allow_unwritten=True)
        self.tamper = self.compiler = self.last_emulation = None
        self.calls, self.violations, self.devices_used, self._faults = [], [], [], []
        # A copy of its own gives each StandIn fresh static variables, and blobkit a new loader.
        self.library = Path(folder, "stand_in.dll" if windows else "stand_in.so")
        self.library.write_bytes(build_library(windows))
        self._turn = threading.Lock()
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler)
        self._server.daemon_threads, self._server.stand_in = True, self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        port = str(self._server.server_address[1])
        self.environment = {"BLOBKIT_ZE_LOADER": str(self.library), "STAND_IN_PORT": port}

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def fail(self, name, code, *, after=0, times=1):
        """Let `after` calls pass, then fail `times` of them (math.inf for all)."""
        self._faults.append(_Fault(name, code, after, times))

    def heal(self):
        self._faults.clear()

    def count(self, name):
        return sum(call.name == name for call in self.calls)

    @property
    def jobs(self):
        """For each time that a job was looked at: "child" or "here"."""
        return ["child" if call.in_child else "here" for call in self.calls if call.name == "job"]

    def answer(self, name, pid, pieces):
        if name == "violation":
            self.violations.append(b": ".join(pieces).decode())
            return 0, b""
        self.calls.append(Call(name, pid != os.getpid()))
        for fault in self._faults:
            if fault.name == name and fault.times:
                fault.after -= 1
                if fault.after < 0:
                    fault.times -= 1
                    return fault.code, b""
        work = getattr(self, f"_on_{name}", None)
        return work(*pieces) if work else (0, b"")

    def _on_configuration(self):
        return 0, self.config.to_bytes()

    def _on_compile(self, payload, flags):
        if not self.config.has_compiler:
            return UNSUPPORTED_FEATURE, b""
        version, (xml, weights) = parse_payload(payload)
        if version != self.config.compiler:
            return UNSUPPORTED_VERSION, b""
        try:
            return 0, self.compiler(bytes(xml), bytes(weights), flags.decode())
        except ValueError as error:
            return UNSUPPORTED_FEATURE, str(error).encode()

    def _on_load(self, raw, device):
        self.devices_used.append(int.from_bytes(device, "little"))
        try:
            blob = _parse(raw)
            metadata, versions = blob.metadata, blob.versions
        except BlobkitError:
            return INVALID_ARGUMENT if raw.startswith(b"\x7fELF") else INVALID_NATIVE_BINARY, b"not a blob"
        if blob.chip != _CHIPS.get(self.config.device_id) or metadata.tiles > self.config.tiles:
            return INVALID_NATIVE_BINARY, b"wrong chip or tile count"
        for needed, have in (
            (versions.loader_abi, self.config.elf),
            (versions.mapped_inference, self.config.runtime),
        ):
            major, minor, _ = map(int, needed.split("."))
            if major != have[0] or minor > have[1]:
                return INVALID_NATIVE_BINARY, f"version {needed} is not compatible".encode()
        ports = [(0, port) for port in metadata.inputs] + [(1, port) for port in metadata.outputs]
        return 0, b"".join(
            struct.pack(
                "<8I", side, _PRECISIONS.get(port.dtype, 0), *(*port.shape, *[1] * 5)[:5], port.nbytes
            )
            for side, port in ports
        )

    def _on_relocate(self, raw):
        try:
            _parse(raw).schedule  # noqa: B018
        except BlobkitError as error:
            return UNKNOWN, error.cause.encode()
        return 0, b""

    def _on_job(self, raw, *buffers):
        blob = _parse(raw)
        inputs = [
            np.frombuffer(buffer, numpy_dtype(port.dtype))
            .reshape([port.shape[axis] for axis in _order(port)])
            .transpose(np.argsort(_order(port)))
            for port, buffer in zip(blob.metadata.inputs, buffers, strict=True)
        ]
        try:
            with self._turn:
                self.last_emulation = emulate(blob, inputs, self.settings)
                outputs = list(self.last_emulation.outputs)
        except BlobkitError as error:
            return DEVICE_LOST if isinstance(error, KernelFault) else UNKNOWN, b""
        if self.tamper:
            self.tamper(blob, outputs)
        stored = (
            array.transpose(_order(port)) for port, array in zip(blob.metadata.outputs, outputs, strict=True)
        )
        return 0, b"".join(array.tobytes() for array in stored)


def _order(port):
    return port.order or tuple(range(len(port.shape)))


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        stand_in = self.server.stand_in
        try:
            name, pid, count = struct.unpack("<48sII", self.rfile.read(56))
            pieces = [self.rfile.read(struct.unpack("<Q", self.rfile.read(8))[0]) for _ in range(count)]
        except struct.error:  # its process was stopped
            return
        try:
            code, data = stand_in.answer(name.rstrip(b"\0").decode(), pid, pieces)
        except Exception as error:  # noqa: BLE001 (the library must be answered, and the test must fail)
            stand_in.violations.append(f"the stand-in itself raised {error!r}")
            code, data = UNKNOWN, b""
        self.wfile.write(struct.pack("<II", code, len(data)) + data)
