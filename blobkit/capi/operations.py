"""What each C function does. A method takes the call's options and buffers, and gives its results."""

from __future__ import annotations

import itertools
import json
import struct
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blobkit._base.errors import BlobkitError
from blobkit._base.files import write_atomic
from blobkit.capi.options import Options

if TYPE_CHECKING:
    from blobkit.blob import Blob
    from blobkit.formats.container.metadata import Port
    from blobkit.running.sessions import Session

Field = bytes | memoryview

_C_OPTIONS = ("define", "include_dir", "toolchain", "optimization", "fast_math", "movi_dll_dir")


def _numbers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


def _open(blob: bytes) -> Blob:
    from blobkit.blob import open as open_blob

    return open_blob(blob)


@contextmanager
def _using_movitools(keywords: dict[str, Any]) -> Iterator[None]:
    from blobkit.patches.movitools import set_default_directory

    set_default_directory(keywords.pop("movi_dll_dir", None))
    try:
        yield
    finally:
        set_default_directory(None)


class Operations:
    def __init__(self) -> None:
        self._programs: dict[bytes, tuple[Sequence[Port], Session]] = {}
        self._numbers = itertools.count()

    def close(self) -> None:
        while self._programs:
            _, (_, session) = self._programs.popitem()
            session.close()

    def compile_kernel(self, options: Options, source: bytes) -> Sequence[Field]:
        from dataclasses import replace

        from blobkit.formats.kernels.kernel_elf import write_kernel_elf
        from blobkit.kernels.building import build_for_shave
        from blobkit.kernels.reading import read_c
        from blobkit.patches.toolchains import BuildOptions, Target

        chosen = options.keywords("chip", "descriptor_size", "name", *_C_OPTIONS)

        def take(*names: str) -> dict[str, Any]:
            return {name: chosen.pop(name) for name in names if name in chosen}

        found = read_c(_without_final_nul(source), **take("definitions", "include_dirs"))
        found = replace(found, **take("name"))
        target = Target(**take("chip", "descriptor_size"))
        built = build_for_shave(found, target, BuildOptions(**chosen))
        return [write_kernel_elf(built.kernel)]

    def compile_graph(self, options: Options, model: bytes, weights: bytes) -> Sequence[Field]:
        from blobkit.programs.models import compile_model

        chosen = options.keywords("chip", "compiler", "build_flags", "shape", "custom", *_C_OPTIONS)
        custom = {selector: _without_final_nul(source) for selector, source in chosen.pop("custom", ())}
        shapes = dict(chosen.pop("shapes", ()))
        # OpenVINO, which reads ONNX and reshapes IR, wants files. It knows them by their suffix.
        is_onnx = model.startswith(b"\x08")
        with tempfile.TemporaryDirectory(prefix="blobkit-", ignore_cleanup_errors=True) as folder:
            path = Path(folder, "model.onnx" if is_onnx else "model.xml")
            write_atomic(path, model if is_onnx else _without_final_nul(model))
            write_atomic(path.with_suffix(".bin"), weights)
            try:
                return [compile_model(path, custom, shapes=shapes, **chosen).to_bytes()]
            except BlobkitError as error:
                if error.file == str(path):
                    error.file = "the model"
                raise

    def patch(self, options: Options, blob: bytes, kernel: bytes) -> Sequence[Field]:
        chosen = options.keywords("group", "kernel_group", "kernel_chip", *_C_OPTIONS)
        with _using_movitools(chosen):
            return [_open(blob).patch(_without_final_nul(kernel), **chosen).to_bytes()]

    def inspect(self, options: Options, blob: bytes) -> Sequence[Field]:
        options.keywords()
        return [json.dumps(_open(blob).inspect()).encode()]

    def load(self, options: Options, blob: bytes) -> Sequence[Field]:
        from blobkit.formats.container.variables import without_state
        from blobkit.formats.dtypes import numpy_dtype
        from blobkit.oracle.emulator import Settings
        from blobkit.running.backends import open_session
        from blobkit.running.state import carrying_state

        chosen = options.keywords(
            "backend", "cycle_budget", "allow_unwritten", "keep_subnormals", "carry_state"
        )
        settings = Settings.of(
            chosen.get("cycle_budget"),
            chosen.get("allow_unwritten", False),
            chosen.get("keep_subnormals", False),
        )
        opened = _open(blob)
        carries_state = chosen.get("carry_state", False)
        inputs, outputs = (
            without_state(side) if carries_state else side for side in (opened.inputs, opened.outputs)
        )
        ports = []
        for port in (*inputs, *outputs):
            numpy_dtype(port.dtype)  # refuses packed types now, and not at the first run
            name = port.name.encode(errors="replace")
            ports += [name, port.dtype.encode(), _numbers(port.nbytes, *port.shape)]
        session = open_session(opened._parsed, chosen.get("backend", "auto"), settings)
        if carries_state:
            session = carrying_state(session, opened._parsed.metadata)
        number = _numbers(next(self._numbers))
        self._programs[number] = inputs, session
        return [number + _numbers(len(inputs), len(outputs)), session.backend.encode(), *ports]

    def run(self, _: Options, number: bytes, *inputs: bytes) -> Sequence[Field]:
        import numpy as np

        from blobkit._base.errors import warn
        from blobkit.formats.dtypes import numpy_dtype

        ports, session = self._programs[number]
        arrays = [
            np.frombuffer(raw, numpy_dtype(port.dtype)).reshape(port.shape)
            for port, raw in zip(ports, inputs, strict=True)
        ]
        result = session.run(arrays)
        warn(result.warnings)
        return [np.ascontiguousarray(array).data.cast("B") for array in result.values()]

    def reset_state(self, _options: Options, number: bytes) -> Sequence[Field]:
        from blobkit.running.state import StatefulSession

        _, session = self._programs[number]
        if isinstance(session, StatefulSession):
            session.assign({})
        return ()

    def release(self, _options: Options, number: bytes) -> Sequence[Field]:
        _, session = self._programs.pop(number)
        session.close()
        return ()


def _without_final_nul(given: bytes) -> bytes:
    """`sizeof` a string literal counts its NUL. Binary data has others, and stays whole."""
    return given[:-1] if given.find(b"\0") == len(given) - 1 else given
