"""Add releases of Intel's compiler to the table of kernel names. It stores hashes and names, and no code.

python -m blobkit.formats.kernels.make_names openvino-2026.5.1-...-win_amd64.whl
python -m blobkit.formats.kernels.make_names 2026.5.1=path/to/openvino_intel_npu_compiler.dll
"""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from blobkit._base.errors import BlobkitError, InputError
from blobkit._base.files import write_atomic
from blobkit.formats.chips import first_of_family
from blobkit.formats.container.elf import Elf
from blobkit.formats.kernels.library import MAX_LIBRARY_BYTES, extract_kernels
from blobkit.formats.kernels.names import TABLE, KnownKernel, code_digest

HEADING = "# SHA-256 of .text (first digits)\tnames\tchips\tOpenVINO releases"
_LIBRARY = "openvino/libs/openvino_intel_npu_compiler.dll"
_RELEASE = re.compile(r"(?:openvino-)?(\d{4}\.\d+\.\d+)[-=]")
_KERNEL = re.compile(r"(\w+)_(\d{4})xx\w*")


def _kernels_of(source: str) -> tuple[str, dict[str, bytes]]:
    is_wheel = source.endswith(".whl")
    release = _RELEASE.match(Path(source).name if is_wheel else source)
    if release is None:
        raise InputError("its release is unknown", "Give an OpenVINO wheel, or RELEASE=LIBRARY.", file=source)
    if not is_wheel:
        return release[1], extract_kernels(source[release.end() :])
    try:
        with zipfile.ZipFile(source) as wheel, wheel.open(_LIBRARY) as library:
            raw = library.read(MAX_LIBRARY_BYTES)
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read it: {error}", "Give the wheel for Windows.", file=source) from None
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "library.dll")
        copy.write_bytes(raw)
        return release[1], extract_kernels(copy)


def with_release(table: dict[str, KnownKernel], release: str, kernels: dict[str, bytes]) -> None:
    for full_name, image in kernels.items():
        match = _KERNEL.fullmatch(full_name)
        text = next((section.data for section in Elf(image).sections if section.name == ".text"), None)
        if match and text:
            old = table.get(code_digest(text), KnownKernel((), (), ()))
            chip = first_of_family(match[2])
            new = match[1], chip.name if chip else match[2], release
            merged = (
                sorted({*known, more}, key=lambda s: (len(s), s))
                for known, more in zip(old, new, strict=True)
            )
            table[code_digest(text)] = KnownKernel(*map(tuple, merged))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="+", metavar="WHEEL|RELEASE=LIBRARY")
    parser.add_argument("--table", type=Path, default=TABLE, help="the table to extend or make")
    options = parser.parse_args(arguments)
    rows = options.table.read_text(encoding="ascii").splitlines()[1:] if options.table.exists() else []
    table = {row.partition("\t")[0]: KnownKernel.from_row(row) for row in rows}
    try:
        for source in options.sources:
            release, kernels = _kernels_of(source)
            with_release(table, release, kernels)
            print(f"{release}: {len(kernels):,} kernels", file=sys.stderr)
        rows = [known.to_row(digest) for digest, known in sorted(table.items(), key=lambda entry: entry[1])]
        write_atomic(options.table, "\n".join([HEADING, *rows, ""]).encode())
    except BlobkitError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
