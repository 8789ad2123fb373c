"""`wrap`: from any file that holds a blob to the one that an application loads."""

from __future__ import annotations

from dataclasses import replace

from blobkit._base.errors import InputError, blaming
from blobkit._base.files import StrPath
from blobkit._base.jobs import job
from blobkit.blob import Blob
from blobkit.blob import open as open_blob
from blobkit.formats.container.variables import without_state
from blobkit.formats.wrappers.ep_context import EP_CONTEXT
from blobkit.formats.wrappers.interface import Interface, read_interface
from blobkit.programs.program import Program
from blobkit.programs.wrapping import Payload, check_format, interface_of, wrapped


@job
def wrap(
    source: Program | Blob | StrPath | bytes,
    format: str,
    *,
    openvino: str | None = None,
    model: StrPath | None = None,
) -> Blob:
    """The same blob as "bare", as an "openvino" export, or as an "onnx" model for ONNX Runtime.

    `openvino` is the release that is to load it. `model` is the file that it was compiled from, whose port
    names, layouts and metadata it then takes.
    """
    check_format(format)
    if isinstance(source, Program):
        blob = source.blob
        payload = source._payload
    else:
        blob = source if isinstance(source, Blob) else open_blob(source)
        payload = Payload(
            blob._parsed, without_state(blob.inputs), without_state(blob.outputs), _own_interface(blob)
        )
    if model is not None:
        payload = replace(payload, interface=interface_of(model))
        for name in _absent_ports(blob, payload.interface):
            raise InputError(
                f"it has no port {name!r}", "Give the model that the blob was compiled from.", file=model
            )
    with blaming(blob._name):
        return Blob(wrapped(payload, format, openvino), f"{blob._name} (as {format})")


def _own_interface(blob: Blob) -> Interface:
    """That of the EPContext model that the blob lies in, if the blob is all of that model."""
    wrappers = blob._parsed.part.wrappers
    if not wrappers or wrappers[0].kind != EP_CONTEXT:
        return Interface()
    interface = read_interface(blob._source.raw)
    return Interface() if _absent_ports(blob, interface) else interface


def _absent_ports(blob: Blob, interface: Interface) -> list[str]:
    sides = ((blob.inputs, interface.input_names), (blob.outputs, interface.output_names))
    return [
        port.name
        for ports, names in sides
        for port in without_state(ports)
        if names and {port.name, *port.aliases}.isdisjoint(names)
    ]
