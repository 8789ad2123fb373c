"""Putting a blob into the file that an application loads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from blobkit._base.errors import InputError, UnsupportedError, blaming, warn
from blobkit._base.files import StrPath, map_file
from blobkit._base.jobs import note_read
from blobkit.formats.blob import BlobFile
from blobkit.formats.container import elf
from blobkit.formats.container.metadata import Port
from blobkit.formats.container.tensor_names import with_tensor_names
from blobkit.formats.layout import Buffer, c_string
from blobkit.formats.wrappers.ep_context_writer import (
    FIRST_WITH_CONTEXT_BINARY,
    name_in_blob,
    write_ep_context,
)
from blobkit.formats.wrappers.export_writer import (
    ExportFacts,
    Release,
    parse_release,
    release_of,
    write_export,
)
from blobkit.formats.wrappers.interface import ANY_LAYOUT, Interface, read_interface
from blobkit.formats.wrappers.wrapper import Pieces

FORMATS = ("bare", "openvino", "onnx")


@dataclass(frozen=True)
class Payload:
    """A blob, and what is known about it that it does not hold itself."""

    blob: BlobFile
    inputs: Sequence[Port]  # in the blob's order, under the names that the application uses
    outputs: Sequence[Port]
    interface: Interface = field(default_factory=Interface)
    compiled_by: str | None = None  # the OpenVINO release


def format_for(path: StrPath, format: str | None) -> str:
    """The format that is asked for, or else the one that the file's name implies."""
    is_onnx = Path(path).suffix.lower() == ".onnx"
    if format is None:
        return "onnx" if is_onnx else "bare"
    check_format(format)
    if is_onnx and format != "onnx":
        raise InputError(
            f"the name says ONNX, but the format is {format}", "Name the file .blob, for example.", file=path
        )
    return format


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}", f"Choose one of {', '.join(FORMATS)}.")


def interface_of(model: StrPath) -> Interface:
    with blaming(model):
        interface = read_interface(map_file(model))
    # Its weights are not read, but no output may replace them either.
    for path in (Path(model), Path(model).resolve()):
        note_read(*(path.parent / name for name in interface.weight_files))
    if Path(model).suffix.lower() == ".xml":
        note_read(Path(model).with_suffix(".bin"))
    return interface


def wrapped(payload: Payload, format: str, openvino: str | None = None) -> Pieces:
    """The whole file. `openvino` is the release that is to load it."""
    check_format(format)
    trailer = payload.blob.trailer
    if trailer and trailer.fields.init_sizes:
        raise UnsupportedError(
            "this export is weightless: it runs only with its init schedules and the model's weights",
            "Export the model without ENABLE_WEIGHTLESS. `blobkit extract` takes the schedules out.",
        )
    batch_size = (trailer.fields.batch_size if trailer else 0) or 0
    if format == "bare":
        if openvino is not None:
            raise InputError("a bare blob names no OpenVINO release", "Leave the release out.")
        if batch_size > 1:
            warn(
                [f"OpenVINO ran this blob once for each of a batch of {batch_size}; the bare blob takes one"]
            )
        return [_without_padding(payload.blob)]

    inputs = _as_in_model(payload.inputs, payload.interface.input_names)
    outputs = _as_in_model(payload.outputs, payload.interface.output_names)
    release = _release(payload, format, openvino)
    name_of = name_in_blob if format == "onnx" else lambda port: port.name
    blob = _named(payload.blob, list(map(name_of, inputs)), list(map(name_of, outputs)))
    export = write_export(blob, _facts(payload, batch_size), release)
    if format == "openvino":
        return export
    return write_ep_context(
        export,
        release,
        payload.blob.metadata.name,
        _for_application(inputs, payload.interface.input_names, batch_size),
        _for_application(outputs, payload.interface.output_names, batch_size),
        payload.interface.metadata,
    )


def _release(payload: Payload, format: str, openvino: str | None) -> Release:
    if openvino is not None:
        return parse_release(openvino)
    if format == "onnx":  # ONNX Runtime brings its own OpenVINO, and later ones read earlier trailers
        return FIRST_WITH_CONTEXT_BINARY
    trailer = payload.blob.trailer
    if trailer and trailer.fields.openvino:
        return Release(*trailer.fields.openvino)
    if payload.compiled_by:
        return parse_release(payload.compiled_by)
    return release_of(payload.blob.versions.compiler)


def _facts(payload: Payload, batch_size: int) -> ExportFacts:
    trailer = payload.blob.trailer
    recorded = trailer.fields.layouts if trailer else None

    def layouts(ports: Sequence[Port], side: str) -> list[str]:
        kept = list(map(c_string, recorded[side])) if recorded else []
        if len(kept) != len(ports):
            kept = [ANY_LAYOUT] * len(ports)
        given = payload.interface.layouts
        return [
            next((given[name] for name in (port.name, *port.aliases) if name in given), layout)
            for port, layout in zip(ports, kept, strict=True)
        ]

    return ExportFacts(
        payload.blob.versions,
        payload.blob.metadata.tiles,
        layouts(payload.inputs, "inputs"),
        layouts(payload.outputs, "outputs"),
        batch_size,
    )


def _without_padding(blob: BlobFile) -> memoryview:
    whole = blob.elf.raw
    return whole if any(whole[blob.elf.end :]) else whole[: blob.elf.end]


def _named(blob: BlobFile, inputs: Sequence[str], outputs: Sequence[str]) -> Buffer:
    """The bare blob, whose tensor names include these."""
    section = next(blob.elf.of_type(elf.SHT_METADATA))
    named = with_tensor_names(section.data, inputs, outputs)
    if named == section.data:
        return _without_padding(blob)
    return b"".join(blob.elf.with_contents({section.index: named}))


def _as_in_model(ports: Sequence[Port], names: Sequence[str]) -> list[Port]:
    """Of each port's names, the one that the model has."""
    free = set(names)
    renamed = []
    for port in ports:
        name = next((one for one in (port.name, *port.aliases) if one in free), port.name)
        free.discard(name)
        renamed.append(replace(port, name=name))
    return renamed


def _for_application(ports: Sequence[Port], order: Sequence[str], batch_size: int) -> list[Port]:
    if batch_size:
        ports = [replace(port, shape=(batch_size, *port.shape[1:])) for port in ports]
    places = {name: place for place, name in enumerate(order)}
    return sorted(ports, key=lambda port: places.get(port.name, len(order)))
