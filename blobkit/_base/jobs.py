"""What a command or a Python call has read, so that none of its outputs replaces that.

`files.open_input` and `clang.run_zig` note what they read, and `files.atomic_output` asks. A whole command is
one job. In Python, a function that is marked with `job` starts from the files that its arguments were made
from, and hands them on to its result: so `compile_model(...).save(...)` spares the model's weights, while an
unrelated object may be saved over them.
"""

from __future__ import annotations

import errno
import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from blobkit._base.errors import InputError, host_error
from blobkit._base.mapping import MappedFile, mapping_behind

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_MADE_FROM = "_made_from"
_HOST_LIMITS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENAMETOOLONG)


class _Job:
    def __init__(self) -> None:
        self.paths: set[str] = set()
        self.mappings: dict[int, MappedFile] = {}


_current: ContextVar[_Job | None] = ContextVar("job", default=None)
_in_users_code = ContextVar("in_users_code", default=False)
_command: _Job | None = None  # a command's job takes in its other threads too


def _active() -> _Job | None:
    return _current.get() or _command


def is_tracking() -> bool:
    return _active() is not None


def note_read(*paths: str | os.PathLike[str]) -> None:
    """Only needed for a file that a library or a tool reads by itself."""
    if active := _active():
        active.paths.update(os.fspath(Path(path).absolute()) for path in paths)


def note_use(made: object) -> None:
    """The job depends on the files that this object was made from, and on the buffers in its `_views`."""
    if views := getattr(type(made), "_views", None):
        require_unchanged(*views(made))
    if active := _active():
        active.paths.update(_sources_of(made))


def remember_sources(made: object) -> None:
    """Have `made` remember all that the job reads."""
    if active := _active():
        vars(made)[_MADE_FROM] = active.paths


def _sources_of(made: object) -> set[str]:
    sources: set[str] = getattr(made, "__dict__", {}).get(_MADE_FROM, set())
    return sources


def require_unchanged(*buffers: object) -> None:
    """Raise if one is a view of a file that has been written to. The job looks again when it ends."""
    active = _active()
    for mapped in {id(one): one for one in map(mapping_behind, buffers) if one is not None}.values():
        mapped.require_unchanged()
        if active:
            active.mappings[id(mapped)] = mapped


def require_sound_inputs() -> None:
    """Raise if a mapped file changed while the job was using it."""
    if active := _active():
        for mapped in list(active.mappings.values()):
            mapped.require_unchanged()


@contextmanager
def blaming_changed_inputs() -> Iterator[None]:
    """Whatever went wrong with the bytes of a file that changed meanwhile, the change is the cause."""
    try:
        yield
    except Exception:
        require_sound_inputs()
        raise


def refuse_replacing_input(output: str | os.PathLike[str]) -> None:
    """Raise if the job has read `output`, under any name."""
    active = _active()
    if active is None or not os.path.exists(output):  # noqa: PTH110 (it takes any name)
        return
    sources = list(active.paths)
    if Path(os.path.realpath(output)).suffix == ".py":
        sources += _imported_files()
    target = Path(output).stat()
    for source in sources:
        with suppress(OSError):
            if os.path.samestat(target, Path(source).stat()):
                raise overwriting_error(output)


def overwriting_error(output: object) -> InputError:
    return InputError("the output would overwrite an input", "Choose another output path.", file=output)


def _imported_files() -> list[str]:
    """An import may read only cached bytecode, or nothing at all."""
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return [file for file in files if isinstance(file, str)]


@contextmanager
def command_job() -> Iterator[None]:
    """All that this process does meanwhile is one job."""
    global _command
    outer = _command
    _command = _Job()
    try:
        yield
    finally:
        _command = outer


def job(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Mark a public function, a method or a constructor that reads or writes files."""

    @functools.wraps(function)
    def tracked(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        outer = _active()
        token = _current.set(outer or _Job())
        try:
            for given in (*args, *kwargs.values()):
                note_use(given)
            with blaming_changed_inputs():
                result = function(*args, **kwargs)
            made = args[0] if function.__name__ in ("__init__", "__post_init__") else result
            if made is not result or _is_new(result, args):
                remember_sources(made)
            if outer is None:
                require_sound_inputs()
            return result
        except OSError as error:
            if error.errno not in _HOST_LIMITS:
                raise
            raise host_error(error) from None
        finally:
            _current.reset(token)

    return tracked


def _is_new(made: object, given: tuple[object, ...]) -> bool:
    is_ours = type(made).__module__.startswith("blobkit.") and hasattr(made, "__dict__")
    return is_ours and not any(made is one for one in given)


@contextmanager
def noting_opened_files() -> Iterator[None]:
    """For the user's Python, which opens files in its own ways."""
    if is_tracking():
        _watch_opening()
    token = _in_users_code.set(True)
    try:
        yield
    finally:
        _in_users_code.reset(token)


@functools.cache
def _watch_opening() -> None:
    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _in_users_code.get():
            path, _, flags = arguments
            if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_TRUNC):
                note_read(os.fsdecode(path))

    sys.addaudithook(on_event)
