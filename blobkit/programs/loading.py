"""Opening saved programs: blobkit's bundles, npunlock's, and bare blobs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from blobkit._base.errors import BlobkitError, DamagedError, UnsupportedError, blaming
from blobkit._base.files import StrPath, map_file, split_part
from blobkit._base.keywords import also_named
from blobkit.blob import Blob
from blobkit.blob import open as open_blob
from blobkit.formats.wrappers.bundle_zip import MAGIC, Bundle, read_bundle
from blobkit.graph import Graph, TensorSpec
from blobkit.programs import program, program_set
from blobkit.programs.program import Origin, Program, TensorContract, contracts_of
from blobkit.programs.program_set import ProgramSet
from blobkit.programs.records import NpuProvenance

_PROGRAM_SCHEMAS = (program.SCHEMA, "npunlock.program.v1")


@contextmanager
def reading_manifest() -> Iterator[None]:
    try:
        yield
    except BlobkitError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise DamagedError(f"its manifest is incomplete ({type(error).__name__}: {error})") from None


@also_named(path="source")
def load(
    path: StrPath,
    *,
    backend: str = "auto",
    allow_unwritten: bool | None = None,
    timeout_ms: float | None = None,
    native_dir: object = None,
    libraries: object = None,
) -> Any:
    """The Program, or the ProgramSet, in a file that `export` wrote. A blob, or `FILE#PART`, opens too.

    `allow_unwritten` overrides the program's own. The last three keywords are npunlock's, and have no effect.
    """
    with blaming(path):
        file, part = split_part(path)
        raw = map_file(file)
        if part is not None or raw[: len(MAGIC)] != MAGIC:
            return program_of(open_blob(path), None, backend, allow_unwritten)
        bundle = read_bundle(raw)
        with reading_manifest():
            if bundle.schema == program_set.SCHEMA:
                manifests = bundle.manifest["programs"]
                return ProgramSet(_program(bundle, one, path, backend, allow_unwritten) for one in manifests)
            return _program(bundle, bundle.manifest, path, backend, allow_unwritten)


def _program(
    bundle: Bundle, manifest: Mapping[str, Any], path: StrPath, backend: str, allow_unwritten: bool | None
) -> Program:
    if manifest["schema"] not in _PROGRAM_SCHEMAS:
        advice = "Open it with load_prepared." if "prepared" in manifest["schema"] else "Upgrade blobkit."
        raise UnsupportedError(f"`load` does not know the schema {manifest['schema']!r}", advice)
    inputs, outputs = ([_contract(port) for port in manifest[side]] for side in ("inputs", "outputs"))
    reports = [bundle.members[entry["path"]] for entry in manifest["patch_reports"]]
    provenance = NpuProvenance.from_json(manifest["provenance"]) if manifest["provenance"] else None
    origin = Origin(
        manifest.get("compiler", "driver"),
        provenance=provenance,
        patch_reports=lambda: reports,
        may_be_npunlocks=manifest["schema"] != program.SCHEMA or "may_be_npunlocks" in manifest,
    )
    if allow_unwritten is None and "allow_unwritten" in manifest:
        allow_unwritten = bool(manifest["allow_unwritten"])
    blob = Blob([bundle.members[manifest["graph"]["path"]]], os.fspath(path))
    return Program(blob, inputs, outputs, origin, backend, allow_unwritten)


def _contract(port: Mapping[str, Any]) -> TensorContract:
    spec = TensorSpec(port["shape"], port["dtype"])
    return TensorContract(str(port["name"]), spec.shape, spec.dtype)


def program_of(blob: Blob, graph: Graph | None, backend: str, allow_unwritten: bool | None) -> Program:
    """Its ports take their names from `graph`, or else from the blob."""
    own = [[TensorContract(p.name, p.shape, p.dtype) for p in side] for side in (blob.inputs, blob.outputs)]
    inputs, outputs = contracts_of(graph) if graph else own
    return Program(
        blob, inputs, outputs, Origin(graph=graph, may_be_npunlocks=True), backend, allow_unwritten
    )
