"""Building a kernel for the place where it is to run: as SHAVE code, or for the host."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from blobkit._base.clang import CSource
from blobkit._base.errors import warn
from blobkit._base.files import StrPath
from blobkit.formats.blob import BlobFile
from blobkit.formats.kernels.descriptor import DEFAULT_DESCRIPTOR_SIZE
from blobkit.formats.kernels.extension import Extension
from blobkit.formats.tasks.schedule import ActTask
from blobkit.patches.cc import Compilation
from blobkit.patches.movitools.location import is_placeholder
from blobkit.patches.toolchains import BuildOptions, Target, build_kernel, source_for

if TYPE_CHECKING:
    from blobkit.oracle.host import HostStandIn


def target_in(blob: BlobFile, extension: Extension | None = None, tasks: Iterable[ActTask] = ()) -> Target:
    """For a kernel that these invocations of the blob run, whose parameter blocks carry `extension`."""
    reads_ddr = any(blob.schedule.lsu1_only(task) for task in tasks)
    return Target(blob.chip, blob.descriptor_size or DEFAULT_DESCRIPTOR_SIZE, extension, reads_ddr)


def movitools_folder(named: StrPath | None, toolchain: str = "auto") -> StrPath | None:
    """npunlock's programs demand a `movi_dll_dir`, so users without MoviTools name some other folder."""
    if named is None or toolchain != "auto" or not is_placeholder(named):
        return named
    warn([f"{os.fspath(named)} holds no MoviTools, so that movi_dll_dir is ignored"])
    return None


def build_for_shave(source: CSource, target: Target, options: BuildOptions) -> Compilation:
    built = build_kernel(source, target, options)
    warn(built.warnings)
    return built


def build_for_host(source: CSource, target: Target, keep_subnormals: bool = False) -> HostStandIn:
    from blobkit.oracle.host import HostStandIn, build_host_kernel

    kernel = build_host_kernel(source_for(source, target), target.descriptor_size)
    return HostStandIn(kernel, None if keep_subnormals else target.chip)
