"""The references that `check` compares a run with."""

from __future__ import annotations

import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from blobkit._base.clang import CSource
from blobkit._base.errors import InputError
from blobkit._base.files import StrPath, read_source
from blobkit._base.jobs import noting_opened_files
from blobkit.formats.blob import BlobFile
from blobkit.formats.container.metadata import Port
from blobkit.formats.groups.group import Group, is_installed
from blobkit.formats.tasks.schedule import ActTask
from blobkit.kernels.building import build_for_host, target_in
from blobkit.oracle.emulator import Settings, StandIn, emulate
from blobkit.patches.splice import choose_group
from blobkit.running.arrays import Array, find_port

MODEL_SUFFIXES = (".xml", ".onnx")
_FUNCTION = re.compile(r"(.+\.py)(?::([^\W\d][\w.]*))?", re.DOTALL | re.IGNORECASE)
_DEFAULT_FUNCTION = "reference"


def names_function(against: StrPath) -> bool:
    return bool(_FUNCTION.fullmatch(os.fspath(against)))


@contextmanager
def _users_code(name: str) -> Iterator[None]:
    """Errors become one line that points into the user's file, and prints stay out of the results."""
    try:
        with redirect_stdout(sys.stderr), noting_opened_files():
            yield
    except (Exception, SystemExit) as error:  # noqa: BLE001 (the user's code may raise anything)
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == name
        ]
        raise InputError(
            f"the reference raised {type(error).__name__}: {error}",
            "Fix it. It takes the inputs in order, and returns an array for each output.",
            file=f"{name}:{lines[-1]}" if lines else name,
        ) from None


def load_function(against: StrPath) -> Callable[..., Any]:
    """The function that `FILE.py:NAME` names. Its folder is importable while the file loads."""
    match = _FUNCTION.fullmatch(os.fspath(against))
    assert match
    path = match[1]
    name = match[2] or _DEFAULT_FUNCTION
    text = read_source(path)
    module = ModuleType("blobkit_reference")
    module.__file__ = str(Path(path).absolute())
    sys.modules[module.__name__] = module  # dataclasses look their module up
    sys.path.insert(0, folder := str(Path(path).absolute().parent))
    try:
        with _users_code(path):
            exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    finally:
        sys.path.remove(folder)
    function: Any = module
    for part in name.split("."):
        function = getattr(function, part, None)
    if not callable(function):
        known = ", ".join(key for key, value in vars(module).items() if callable(value)) or "none"
        raise InputError(
            f"it has no function {name}", f"Write FILE.py:NAME. Its functions: {known}.", file=path
        )

    @wraps(function)
    def guarded(*inputs: Array, **attributes: Any) -> Any:
        with _users_code(path):
            return function(*inputs, **attributes)

    return guarded


def as_outputs(ports: Sequence[Port], result: Any) -> list[Array]:
    """A reference's result as one array for each port: from a mapping by name, a sequence or one array."""
    if isinstance(result, Mapping):
        by_port = {find_port(ports, str(name), "output"): value for name, value in result.items()}
        values = [by_port[port] for port in ports if port in by_port]
    else:
        values = (
            list(result)
            if isinstance(result, tuple) or (isinstance(result, list) and len(ports) > 1)
            else [result]
        )
    if len(values) != len(ports):
        raise InputError(
            f"the reference gives {len(values)} outputs, and the blob {len(ports)}",
            "Return one array for each.",
        )
    arrays = [np.asarray(value) for value in values]
    for port, array in zip(ports, arrays, strict=True):
        if array.dtype.kind not in "biuf" or array.shape != port.shape:
            raise InputError(
                f"the reference gives {array.dtype}{list(array.shape)} for output {port.name}, "
                f"which is {port.dtype}{list(port.shape)}",
                "Return real numbers in the output's shape.",
            )
    return arrays


def run_host_build(
    blob: BlobFile, source: CSource, group_index: int | None, inputs: Sequence[Array], settings: Settings
) -> list[Array]:
    """The blob's outputs with the host build of `source` in place of one group's SHAVE code."""
    stand_ins: dict[ActTask, StandIn] = {}
    for group in _groups_of(blob, source, group_index):
        target = target_in(blob, blob.kernel(group.code).notes.extension)
        stand_ins |= dict.fromkeys(
            group.invocations, build_for_host(source, target, settings.keep_subnormals)
        )
    return list(emulate(blob, inputs, replace(settings, stand_ins=stand_ins)).outputs)


def _groups_of(blob: BlobFile, source: CSource, index: int | None) -> list[Group]:
    patched = [group for group in blob.groups if is_installed(blob.schedule, group.code)]
    namesakes = [group for group in patched if blob.kernel(group.code).notes.name == Path(source.name).stem]
    if index is None and (namesakes or len(patched) == 1):
        return namesakes or patched
    return [choose_group(blob, index)]
