"""npunlock's cache of whole programs, and the identities of files that its keys are made of."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from blobkit._base.cache import digest
from blobkit._base.errors import BlobkitError, InputError
from blobkit._base.files import StrPath, map_file
from blobkit.formats.chips import NPU3720
from blobkit.formats.layout import Buffer
from blobkit.kernels.building import movitools_folder
from blobkit.patches.movitools.location import MATH_LIBRARY, find_movitools
from blobkit.programs.cached import CacheStatus
from blobkit.programs.loading import load
from blobkit.programs.program import Contract, Program


@dataclass(frozen=True)
class ArtifactIdentity:
    size: int
    sha256: str

    @classmethod
    def from_bytes(cls, value: Buffer) -> ArtifactIdentity:
        return cls(len(value), hashlib.sha256(value).hexdigest())

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def movitools_manifest(root: StrPath) -> dict[str, dict[str, Any]]:
    """The size and hash of each file of MoviTools, by its path there. Empty for a folder that lacks it."""
    found = find_movitools(root) if movitools_folder(root) else None
    if found is None:
        return {}
    files = [*found.tools, *found.library_folder(NPU3720.name).glob(MATH_LIBRARY)]
    return {
        file.relative_to(found.root).as_posix(): ArtifactIdentity.from_bytes(map_file(file)).to_json()
        for file in files
    }


class ProgramCache:
    """Programs in a folder, each under a `request`: any JSON that says what went into it."""

    def __init__(self, directory: StrPath) -> None:
        if not os.fspath(directory) or Path(directory).is_file():
            raise InputError(f"{os.fspath(directory)!r} cannot be a cache's folder", "Name a folder.")
        self.directory = Path(directory).expanduser().absolute()
        self.status = CacheStatus("miss")  # of the last call

    def _path(self, request: Mapping[str, object]) -> Path:
        return self.directory / f"{digest([json.dumps(dict(request), sort_keys=True)])}.program"

    def load(
        self,
        request: Mapping[str, object],
        *,
        contract: Contract[Program] | None = None,
        timeout_ms: float | None = None,
        libraries: object = None,
    ) -> Program | None:
        """None unless there is one that is whole, meets the contract and has the request's "provenance"."""
        path = self._path(request)
        self.status = CacheStatus("miss")
        if not path.exists():
            return None
        started = time.perf_counter()
        try:
            program: Program = load(path)
            provenance = program.provenance and program.provenance.to_json()
            if request.get("provenance", provenance) != provenance:
                raise InputError("the cached program comes from another compiler or driver")
            if contract:
                contract.validate(program)
        except (ValueError, OSError) as error:
            self.status = CacheStatus("invalid", str(error), 1000 * (time.perf_counter() - started))
            return None
        self.status = CacheStatus("hit", None, 1000 * (time.perf_counter() - started))
        return program

    def store(self, request: Mapping[str, object], program: Program) -> None:
        """A failure is only noted in `status`."""
        before = self.status
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            program.export(self._path(request))
        except (BlobkitError, OSError) as error:
            self.status = CacheStatus("write-error", str(error), before.load_ms)
            return
        if before.state == "invalid":
            self.status = CacheStatus("refreshed", before.diagnostic, before.load_ms)
        else:
            self.status = CacheStatus("stored", None, before.load_ms)
