"""What the tests of the commands share."""

import json

import pytest

from blobkit import samples
from blobkit.cli import main
from blobkit.formats.blob import BlobFile
from blobkit.formats.byte_map import iter_records
from blobkit.formats.container import metadata

MARKUP = "</script><img src=x onerror=alert(1)>{{script}}<!--"
ESCAPES = "\x1b[2J\x1b]0;title\x07\r\n\u202e[red]"
HOSTILE = MARKUP + ESCAPES


@pytest.fixture
def run(capsys):
    """Run a command; the result is its exit code and its output, parsed if it was asked for as JSON."""

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        return code, json.loads(output.out) if "--json" in arguments else output.out + output.err

    return run


def with_names(name, section_name=None):
    """The Abs sample with this name on its model and tensors, and another on its code section."""
    blob = BlobFile(samples.ABS_F16.read_bytes())
    raw = bytearray(blob.raw)
    for offset, layout in iter_records(blob):
        if layout in (metadata.IDENTIFICATION, metadata.TENSOR, metadata.NODE):
            for field in layout.fields:
                if field.name in ("blob_name", "name", "tensor_names", "friendly_name"):
                    layout.update(raw, offset, **{field.name: name.encode().ljust(field.size, b"\0")})
    if section_name is None:
        return bytes(raw)
    names = blob.elf.sections[blob.elf.header.e_shstrndx]
    for section in blob.elf.sections:
        if section.name in (".text.KernelText", ".text.KernelParams"):
            layout = blob.elf.layouts.section
            layout.update(raw, blob.elf.table_span.start + section.index * layout.size, sh_name=names.size)
    contents = {names.index: bytes(names.data) + section_name.encode() + b"\0"}
    return b"".join(BlobFile(bytes(raw)).with_contents(contents))
