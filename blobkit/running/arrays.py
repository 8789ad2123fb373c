"""Arrays for a blob's ports: checking them, making them up, and their .npy and .npz files."""

from __future__ import annotations

import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from blobkit._base.errors import BlobkitError, InputError, UnknownFormatError, UnsupportedError, blaming
from blobkit._base.files import StrPath, atomic_output, open_input
from blobkit.formats.container.metadata import Port
from blobkit.formats.container.variables import ASSIGN_PREFIX, READ_PREFIX, is_state, without_state
from blobkit.formats.dtypes import dtype_name, numpy_dtype
from blobkit.running import DEFAULT_RANGE

Array = NDArray[Any]
Inputs = Mapping[str, Array] | Sequence[Array] | Array

MAX_RANDOM_BYTES = 1 << 30
_ZIP_MAGIC = b"PK"


def describe(port: Port) -> str:
    return f"{port.name}: {port.dtype}{list(port.shape)}"


def find_port(ports: Sequence[Port], name: str, kind: str = "input") -> Port:
    port = next((p for p in ports if p.name == name), None) or next(
        (p for p in ports if name in p.aliases), None
    )
    if port is None:
        raise InputError(
            f"there is no {kind} named {name!r}", f"The {kind}s: {'; '.join(map(describe, ports))}."
        )
    return port


def require_match(port: Port, shape: Sequence[int], dtype: np.dtype[Any], kind: str = "input") -> None:
    if tuple(shape) != port.shape:
        raise InputError(
            f"{kind} {port.name} has shape {list(shape)}, and the blob needs {list(port.shape)}",
            "Reshape the array, or compile the model for this shape.",
        )
    if dtype_name(dtype) != port.dtype:
        raise InputError(
            f"{kind} {port.name} has dtype {dtype}, and the blob needs {numpy_dtype(port.dtype)}",
            f"Convert it with .astype(np.{numpy_dtype(port.dtype)}).",
        )


def in_port_order(ports: Sequence[Port], given: Inputs, kind: str = "input") -> list[Array]:
    """One array for each port, from a mapping by name, a sequence or a lone array. Nothing is cast.

    A variable of the model's state that is not given starts afresh.
    """
    if isinstance(given, Mapping):
        by_port = {find_port(ports, name, kind): array for name, array in given.items()}
        if len(by_port) < len(given):
            raise InputError(f"an {kind} is given under two of its names", "Give each once.")
    else:
        listed = [given] if isinstance(given, np.ndarray | np.generic) else list(given)
        if len(listed) > len(ports):
            raise InputError(
                f"{len(listed)} {kind}s were given", f"It has {'; '.join(map(describe, ports))}."
            )
        by_port = dict(zip(ports, listed, strict=False))
    for port in ports if kind == "input" else ():
        if is_state(port.name) and port not in by_port:
            by_port[port] = np.zeros(port.shape, numpy_dtype(port.dtype))
    if missing := [describe(port) for port in ports if port not in by_port]:
        raise InputError(f"missing {kind} {'; '.join(missing)}", f"Give every {kind}.")
    arrays = [np.asanyarray(by_port[port]) for port in ports]
    for port, array in zip(ports, arrays, strict=True):
        require_match(port, array.shape, array.dtype, kind)
    return arrays


def random_inputs(
    ports: Sequence[Port],
    seed: int,
    value_range: tuple[float, float],
    valid: Mapping[str, range] | None = None,
) -> dict[str, Array]:
    """Uniform values within the range, as far as each port's type reaches.

    An integer port in `valid` stays within that, and uses all of it unless `value_range` was chosen.
    """
    low, high = value_range
    if not (low <= high and np.isfinite(high - low)) or seed < 0:
        raise InputError(
            f"cannot draw from {low} to {high} with seed {seed}", "Give LOW <= HIGH and a seed >= 0."
        )
    if sum(port.nbytes for port in ports) > MAX_RANDOM_BYTES:
        raise UnsupportedError(
            f"its inputs pass the limit of {MAX_RANDOM_BYTES:,} bytes", "Supply them yourself."
        )
    generator = np.random.default_rng(seed)
    arrays: dict[str, Array] = {}
    for port in ports:
        dtype = numpy_dtype(port.dtype)
        if dtype.kind == "f":
            largest = float(np.finfo(dtype).max)
            values: Any = np.clip(generator.uniform(low, high, port.shape), -largest, largest)
        else:
            least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            bounds = (low, high)
            if allowed := (valid or {}).get(port.name):
                least = max(least, allowed[0])
                most = min(most, allowed[-1])
                bounds = (least, most) if tuple(value_range) == DEFAULT_RANGE else bounds
            first, last = (min(max(int(bound), least), most) for bound in bounds)
            values = generator.integers(first, last, port.shape, dtype, endpoint=True)
        arrays[port.name] = np.asarray(values, dtype)
    return arrays


def read_inputs(ports: Sequence[Port], arguments: Sequence[str]) -> tuple[dict[str, Array], list[str]]:
    """The arrays that `NAME=F.npy`, a lone `F.npy` or `F.npz` give, and the files that were read."""
    arrays: dict[str, Array] = {}
    files = []
    for argument in arguments:
        port, path = _split(ports, argument)
        files.append(path)
        for name, array in _read_file(ports, port, path):
            if arrays.setdefault(name, array) is not array:
                raise InputError(f"input {name} is given twice", "Give each input once.", file=path)
    return arrays, files


def read_state(ports: Sequence[Port], path: str) -> dict[str, Array]:
    """The inputs that carry on from the state among the outputs in an .npz file."""
    stored = [port for port in ports if is_state(port.name)]
    if not stored:
        raise InputError("the model keeps no state", "Leave --state out.")
    arrays = {}
    with blaming(path), open_input(path) as stream, _as_array_errors(), zipfile.ZipFile(stream) as archive:
        for port in stored:
            member = f"{port.name.replace(READ_PREFIX, ASSIGN_PREFIX, 1)}.npy"
            if member not in archive.namelist():
                raise InputError(f"it has no {member}", "Give the .npz file that an earlier run wrote.")
            arrays[port.name] = _read_array(archive.open(member), port)
    return arrays


def _split(ports: Sequence[Port], argument: str) -> tuple[Port | None, str]:
    names = sorted((name for port in ports for name in (port.name, *port.aliases)), key=len, reverse=True)
    name = next((name for name in names if argument.startswith(f"{name}=")), None)
    if name is None and ("=" not in argument or os.path.exists(argument)):  # noqa: PTH110
        return None, argument
    name = argument.partition("=")[0] if name is None else name
    return find_port(ports, name), argument[len(name) + 1 :]


def _read_file(ports: Sequence[Port], port: Port | None, path: str) -> list[tuple[str, Array]]:
    with blaming(path), open_input(path) as stream, _as_array_errors():
        is_archive = stream.read(len(_ZIP_MAGIC)) == _ZIP_MAGIC
        stream.seek(0)
        if not is_archive:
            if port is None and len(without_state(ports)) != 1:
                raise InputError(
                    "which input is this?", f"Write NAME=FILE. It has {'; '.join(map(describe, ports))}."
                )
            return [((port or ports[0]).name, _read_array(stream, port or ports[0]))]
        with zipfile.ZipFile(stream) as archive:
            members = {name.removesuffix(".npy"): name for name in archive.namelist()}
            if port and len(members) == 1:
                wanted = [(port, member) for member in members.values()]
            else:
                wanted = (
                    [(port, members[port.name])]
                    if port
                    else [(find_port(ports, k), m) for k, m in members.items()]
                )
            return [(one.name, _read_array(archive.open(member), one)) for one, member in wanted]


@contextmanager
def _as_array_errors() -> Iterator[None]:
    try:
        yield
    except BlobkitError:
        raise
    except (
        ValueError,
        TypeError,
        KeyError,
        EOFError,
        SyntaxError,
        RuntimeError,
        tokenize.TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ):
        raise UnknownFormatError(
            "this is not a whole NumPy file with that input in it", "Write it with np.save or np.savez."
        ) from None


def _read_array(stream: IO[bytes], port: Port) -> Array:
    """The header is checked first, so that a wrong file is refused before it is read."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(stream)
    require_match(port, shape, dtype)
    flat = np.frombuffer(stream.read(port.nbytes), dtype)
    return flat.reshape(shape, order="F" if fortran_order else "C").astype(numpy_dtype(port.dtype), order="C")


def write_outputs(path: StrPath, arrays: Mapping[str, Array]) -> None:
    """An .npz of all arrays, or an .npy of the only one."""
    single = Path(path).suffix.lower() == ".npy"
    if single:
        arrays = {name: array for name, array in arrays.items() if not is_state(name)}
    if single and len(arrays) != 1:
        raise InputError(f"an .npy file cannot hold {len(arrays)} outputs", "Name an .npz file.", file=path)
    with atomic_output(path) as stream:
        if single:
            npy.write_array(stream, next(iter(arrays.values())), allow_pickle=False)
            return
        # np.savez would mistake an output named "file" for its own argument.
        with zipfile.ZipFile(stream, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    npy.write_array(member, array, allow_pickle=False)
