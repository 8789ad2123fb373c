"""Prepared graphs as files: blobkit's own, and npunlock's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from blobkit._base import VERSION
from blobkit._base.errors import InputError, UnsupportedError, blaming
from blobkit._base.files import StrPath, map_file, write_atomic
from blobkit.blob import Blob
from blobkit.compiling.carrier import Carrier, Placement
from blobkit.compiling.requests import Request, fingerprint, lasting_fingerprint
from blobkit.formats.blob import BlobFile
from blobkit.formats.wrappers.bundle_zip import Bundle, member_entry, read_bundle, write_bundle
from blobkit.graph import Graph
from blobkit.programs.bindings import unfit
from blobkit.programs.carried import CarriedGraph, Defaults
from blobkit.programs.first_namings import first_release_namings
from blobkit.programs.loading import reading_manifest
from blobkit.programs.program import Origin, Program, contracts_of
from blobkit.programs.records import NpuProvenance

SCHEMA = "blobkit.prepared.v1"  # written wherever it will do, so that earlier releases can read the file
SECOND_SCHEMA = "blobkit.prepared.v2"  # adds external kernels, scratch memory and operands of other types
_NPUNLOCK_SCHEMA = "npunlock.prepared.v"
_CARRIER = "carrier.blob"


def write_prepared(
    path: StrPath, graph: Graph, requests: Sequence[Request], carrier: Carrier, build_flags: str
) -> None:
    raw = bytes(carrier.blob.raw)
    manifest = {
        "schema": SCHEMA if all(one.fits_first_schema for one in carrier.placements) else SECOND_SCHEMA,
        "blobkit": VERSION,
        "compiler": carrier.compiler,
        "carrier": member_entry(_CARRIER, raw),
        "graph_sha256": fingerprint(graph, tuple(requests), graph.layer_names),
        "structure_sha256": lasting_fingerprint(graph, tuple(requests)),
        "build_flags": build_flags,
        "provenance": NpuProvenance.from_json(carrier.provenance).to_json(),
        "placements": [placement.to_json() for placement in carrier.placements],
    }
    write_atomic(path, write_bundle(Bundle(manifest, {_CARRIER: raw})))


def read_prepared(path: StrPath, graph: Graph, requests: tuple[Request, ...]) -> tuple[Carrier, str]:
    """The carrier, and the build flags that made it."""
    with blaming(path):
        bundle = read_bundle(map_file(path))
        is_own = bundle.schema in (SCHEMA, SECOND_SCHEMA)
        if not is_own and not bundle.schema.startswith(_NPUNLOCK_SCHEMA):
            advice = "Open it with `load`." if "program" in bundle.schema else "Upgrade blobkit."
            raise UnsupportedError(f"`load_prepared` does not know the schema {bundle.schema!r}", advice)
        with reading_manifest():
            manifest = bundle.manifest
            blob = BlobFile(bundle.members[_CARRIER])
            Program(Blob([blob.raw]), *contracts_of(graph), Origin())  # it refuses other ports
            provenance = NpuProvenance.from_json(manifest["provenance"] or {}).to_json()
            carrier = Carrier(blob, str(manifest.get("compiler", "driver")), (), provenance)
            if is_own:
                placements = _own_placements(manifest, graph, requests)
            else:
                placements = _npunlock_placements(manifest, graph, requests, carrier)
            carrier = replace(carrier, placements=placements)
            carrier.check()
            return carrier, str(manifest["build_flags"])


def _is_same_graph(manifest: Mapping[str, Any], graph: Graph, requests: tuple[Request, ...]) -> bool:
    if "structure_sha256" in manifest:
        return str(manifest["structure_sha256"]) == lasting_fingerprint(graph, requests)
    namings = chain([graph.layer_names], first_release_namings(graph))
    return any(manifest["graph_sha256"] == fingerprint(graph, requests, names) for names in namings)


def _own_placements(
    manifest: Mapping[str, Any], graph: Graph, requests: tuple[Request, ...]
) -> tuple[Placement, ...]:
    if not _is_same_graph(manifest, graph, requests) or len(manifest["placements"]) != len(requests):
        raise InputError(
            "it was prepared from another graph", "Only kernel source may differ. Prepare it again."
        )
    return tuple(map(Placement.from_json, manifest["placements"]))


def _npunlock_placements(
    manifest: Mapping[str, Any], graph: Graph, requests: Sequence[Request], carrier: Carrier
) -> tuple[Placement, ...]:
    """Its saved bindings, or the only group that fits. Its IR hashes are of another serialiser's text."""
    groups = CarriedGraph(graph, (), carrier, None, Defaults()).groups
    saved = manifest.get("bindings") or [None] * len(requests)
    placements = []
    for request, binding in zip(requests, saved, strict=True):
        fitting = [group for group in groups if unfit(request, [group]) is None]
        chosen = [groups[index] for index in binding["group_indices"]] if binding else fitting
        reason = "it needs a parameter block of blobkit's" if request.extension else unfit(request, chosen)
        if not binding and len(fitting) != 1:
            reason = f"the bundle saves no binding, and {len(fitting)} groups fit"
        invocations = () if reason else tuple(index for group in chosen for index in group.invocation_indices)
        placements.append(Placement(invocations, reason=reason or "saved by npunlock"))
    return tuple(placements)
