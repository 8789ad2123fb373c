"""The whole loop on a packaged sample."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from blobkit import samples
from blobkit._base.errors import InputError
from blobkit._base.files import write_atomic
from blobkit._base.progress import log
from blobkit.cli import options
from blobkit.cli.output import print_json, say
from blobkit.cli.running import what_ran

if TYPE_CHECKING:
    from blobkit.blob import Blob

TOLERANCE = 1e-6


@click.command()
@click.option(
    "--keep", metavar="FOLDER", help="Leave the kernel, the blobs and the reference here, to try out."
)
@options.backend
@options.as_json
def demo(keep: str | None, backend: str, as_json: bool) -> int:
    """Compile a GELU written in C, splice it into a blob from Intel's compiler, run it and check it."""
    from blobkit.blob import open as open_blob
    from blobkit.samples import reference

    log.info("[1/3] Opening an FP32 Abs blob made by Intel's compiler")
    carrier = open_blob(samples.ABS_F32)
    log.info("[2/3] Compiling gelu.c to SHAVE code, and splicing it in")
    patched = carrier.patch(samples.GELU)
    log.info("[3/3] Running the blob, and comparing with NumPy")
    result = replace(patched.check(reference.gelu, atol=TOLERANCE, backend=backend), reference="NumPy")
    if keep is not None:
        _keep(Path(keep), patched)
    change = patched.change
    (found,) = result.outputs.values()
    assert change
    kernel = change.new_kernel
    if as_json:
        facts = {
            "max_abs_error": found.max_abs_error,
            "chip": patched.chip,
            "kernel": asdict(kernel),
        }
        print_json({**result.to_json(), "schema": "blobkit.demo.v1", **facts})
    else:
        say(f"Kernel: FP32 GELU, {kernel.size:,} bytes of SHAVE code ({kernel.toolchain} toolchain)")
        say(f"Blob:   NPU{patched.chip}, {found.count:,} elements in {len(change.invocations)} invocations")
        say(what_ran(result))
        say(f"Max error against NumPy: {found.max_abs_error:.2e} (limit {TOLERANCE:g})")
        say(*(("PASS", "green") if result.passed else ("FAIL", "red")))
    return int(not result.passed)


def _keep(folder: Path, patched: Blob) -> None:
    copied = (samples.GELU, samples.ABS_F32, samples.ABS_F16, samples.FOLDER / "reference.py")
    files = {folder / path.name: path.read_bytes() for path in copied} | {
        folder / "gelu.blob": patched.to_bytes()
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        changed = [path for path, content in files.items() if path.exists() and path.read_bytes() != content]
    except OSError as error:
        raise InputError(f"cannot use this folder: {error.strerror}", "Name another.", file=folder) from None
    if changed:
        raise InputError("this file exists, with other content", "Name an empty folder.", file=changed[0])
    for path, content in files.items():
        write_atomic(path, content)
    log.info("Kept %s in %s", ", ".join(path.name for path in files), folder)


COMMANDS = (demo,)
