"""`blobkit.open` and the Blob that it gives."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blobkit._base.errors import InputError, blaming, warn
from blobkit._base.files import StrPath, refuse_overwriting, write_atomic
from blobkit._base.jobs import job, remember_sources, require_unchanged
from blobkit.formats.blob import BlobFile
from blobkit.formats.blob_source import BlobSource
from blobkit.formats.container.metadata import Port
from blobkit.formats.kernels.kernel import Kernel
from blobkit.formats.kernels.kernel_elf import write_kernel_elf
from blobkit.formats.layout import Buffer
from blobkit.patches.splice import Change, choose_group, pair_groups, splice
from blobkit.running import DEFAULT_RANGE

if TYPE_CHECKING:
    from blobkit.formats.kernels.extension import Extension
    from blobkit.formats.tasks.schedule import ActTask
    from blobkit.inspection.differences import Difference
    from blobkit.oracle.timing.estimate import Estimate
    from blobkit.patches.toolchains import Target
    from blobkit.patches.verify import Finding
    from blobkit.running.arrays import Inputs
    from blobkit.running.checking import CheckResult
    from blobkit.running.profile import Profile
    from blobkit.running.sessions import RunResult


@job
def open(source: StrPath | bytes) -> Blob:
    """The blob in a file, or in bytes, in any wrapper. `FILE#PART` chooses among several; so does `parts`."""
    name = _name_of(source)
    found = BlobSource.of(source)
    with blaming(name):
        if not found.needs_choice:
            found.blob  # noqa: B018 (so that a file of another kind is refused here)
    return Blob(found, name)


class Blob:
    """A compiled model. It never changes: `patch` gives a new one. Make it with `blobkit.open`."""

    def __init__(
        self, source: BlobSource | Sequence[Buffer], name: str = "the blob", change: Change | None = None
    ) -> None:
        self._content = source if isinstance(source, BlobSource) else BlobSource(source)
        self._name = name
        self.change = change  # what the patch that made this blob did
        remember_sources(self)

    @property
    def _source(self) -> BlobSource:
        require_unchanged(*self._content.buffers)
        return self._content

    @property
    def _parsed(self) -> BlobFile:
        with blaming(self._name):
            return self._source.blob

    def __repr__(self) -> str:
        return f"<Blob {self._name!r}, {sum(map(len, self._content.pieces)):,} bytes>"

    @cached_property
    @job
    def parts(self) -> dict[str, Blob]:
        """By name, each blob of a file that holds several. Empty for a file of one, and for a part."""
        source = self._source
        with blaming(self._name):
            names = [part.name for part in source.parts if part.name and source.chosen is None]
        return {name: Blob(source.choosing(name), f"{self._name}#{name}") for name in names}

    @property
    def chip(self) -> str:
        with blaming(self._name):
            return self._parsed.chip

    @property
    def inputs(self) -> tuple[Port, ...]:
        with blaming(self._name):
            return self._parsed.metadata.inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        with blaming(self._name):
            return self._parsed.metadata.outputs

    @property
    def descriptor_size(self) -> int | None:
        """The size of the tensor descriptors that its kernels receive; None if it has no kernel."""
        with blaming(self._name):
            return self._parsed.descriptor_size

    @job
    def to_bytes(self) -> bytes:
        """The whole file, wrappers included."""
        return b"".join(self._source.pieces)

    @job
    def save(self, path: StrPath) -> None:
        """Write the blob atomically. The files that it was made from are refused."""
        refuse_overwriting(path, [self._source.path])
        write_atomic(path, *(memoryview(piece) for piece in self._source.pieces))

    @job
    def inspect(self) -> dict[str, Any]:
        """What `blobkit inspect --json` prints."""
        from blobkit.inspection.summary import summarize, summarize_parts

        source = self._source
        with blaming(self._name):
            if source.needs_choice:
                return summarize_parts(source.raw, source.parts)
            return summarize(source.blob)

    @job
    def verify(self) -> list[Finding]:
        """Everything that is structurally wrong, or plainly too slow for the driver; empty if nothing is."""
        from blobkit.running.estimating import verify_with_time

        if self.parts:
            found = ((name, finding) for name, part in self.parts.items() for finding in part.verify())
            return [replace(finding, message=f"part {name}: {finding.message}") for name, finding in found]
        with blaming(self._name):
            return verify_with_time(self._parsed)

    @job
    def diff(self, other: Blob | StrPath | bytes) -> list[Difference]:
        """How another blob differs in meaning; empty if only placement and wrappers do."""
        from blobkit.inspection.differences import Difference, compare, prepare

        other = other if isinstance(other, Blob) else open(other)
        if self.parts and other.parts:
            if list(self.parts) != list(other.parts):
                return [Difference("parts", "names", ", ".join(self.parts), ", ".join(other.parts))]
            found = ((name, d) for name, part in self.parts.items() for d in part.diff(other.parts[name]))
            return [replace(d, subject=f"part {name}: {d.subject}") for name, d in found]
        sides = []
        for blob in (self, other):
            with blaming(blob._name):
                sides.append(prepare(blob._parsed))
        return compare(*sides)

    @job
    def extract(self, folder: StrPath) -> list[Path]:
        """Write the bare blob, its sections, constants and kernels into a new or empty folder."""
        from blobkit.inspection.extraction import blob_files, write_files

        with blaming(self._name):
            return write_files(folder, blob_files(self._source))

    @job
    def to_html(
        self,
        *,
        profile: Profile | None = None,
        model: StrPath | None = None,
        errors: Mapping[str, Any] | StrPath | None = None,
    ) -> str:
        """The page that `blobkit view` writes.

        A `profile` puts the kernels' cycles on the time axis. Without one, `model` names the nodes.
        `errors` is the JSON of `debug`, or a file of it, to plot.
        """
        from blobkit.inspection.views.layer_errors import plotted_errors
        from blobkit.inspection.views.page import render
        from blobkit.running.profile import time_axis

        plot = None if errors is None else plotted_errors(errors)
        with blaming(self._name):
            return render(self._parsed, Path(self._name).name, time_axis(self._parsed, profile, model), plot)

    @job
    def disassemble(self, group: int | None = None) -> str:
        """A group's kernel as text that `asm` turns back into the same code."""
        from blobkit.formats.shave.listing import disassemble

        with blaming(self._name):
            return disassemble(self._kernel(group))

    @job
    def kernel_elf(self, group: int | None = None) -> bytes:
        """A group's kernel as a linked ELF."""
        with blaming(self._name):
            return write_kernel_elf(self._kernel(group))

    def _kernel(self, group: int | None) -> Kernel:
        return self._parsed.kernel(choose_group(self._parsed, group).code)

    @job
    def patch(
        self,
        kernel: StrPath | bytes | Blob,
        group: int | None = None,
        *,
        kernel_group: int | None = None,
        kernel_chip: str | None = None,
        definitions: Sequence[str] = (),
        include_dirs: Sequence[StrPath] = (),
        toolchain: str = "auto",
        optimization: str = "2",
        fast_math: bool = False,
    ) -> Blob:
        """A copy in which one group runs another kernel: C, assembly, a linked ELF or another blob's.

        A path is read; bytes are C text, an ELF or a blob.
        """
        from blobkit._base.clang import CSource
        from blobkit.kernels.reading import read_kernel

        with blaming(self._name):
            file = self._parsed
            found: CSource | Kernel | BlobFile
            if isinstance(kernel, Blob):
                found = kernel._parsed
            else:
                found = read_kernel(
                    kernel, chip=file.chip, definitions=definitions, include_dirs=include_dirs
                )
            if isinstance(found, BlobFile):
                with blaming(_name_of(kernel)):
                    found.groups  # noqa: B018 (so that its own damage is reported under its name)
                chosen, donated = pair_groups(file, group, found, kernel_group)
                found = found.kernel(donated.code)
            else:
                chosen = choose_group(file, group)
            if isinstance(found, CSource):
                from blobkit.kernels.building import build_for_shave
                from blobkit.kernels.usage import type_warnings
                from blobkit.patches.toolchains import BuildOptions

                first = chosen.invocations[0]
                dtypes = [operand.dtype for operand in (*first.inputs, *first.outputs)]
                warn(type_warnings(found, dtypes, f"group {chosen.index}"))
                target = self._target(file.kernel(chosen.code).notes.extension, chosen.invocations)
                found = build_for_shave(
                    found, target, BuildOptions(toolchain, optimization, fast_math)
                ).kernel
            pieces, change = splice(file, chosen, _for_chip(found, kernel_chip))
        warn(change.warnings)
        return Blob(replace(self._source, pieces=pieces), f"{self._name} (patched)", change)

    def _target(self, extension: Extension | None = None, tasks: Sequence[ActTask] = ()) -> Target:
        from blobkit.kernels.building import target_in

        with blaming(self._name):
            return target_in(self._parsed, extension, tasks)

    @job
    def run(
        self,
        inputs: Inputs,
        *,
        backend: str = "auto",
        cycle_budget: int | None = None,
        allow_unwritten: bool = False,
        keep_subnormals: bool = False,
    ) -> RunResult:
        """Run one inference. `inputs` maps names to arrays, lists them in order, or is the only one."""
        from blobkit.oracle.emulator import Settings
        from blobkit.running.backends import run_once

        with blaming(self._name):
            result = run_once(
                self._parsed, inputs, backend, Settings.of(cycle_budget, allow_unwritten, keep_subnormals)
            )
        warn(result.warnings)
        return result

    @job
    def estimate(self, inputs: Inputs | None = None, *, run: bool = True, seed: int = 0) -> Estimate:
        """How long a device would take over one inference. It needs no device, and measures nothing.

        The emulator counts the kernels' cycles on `inputs`, or on random ones. Without `run`, each call
        counts as one pass over its output, which is quick and too low.
        """
        from blobkit.oracle.emulator import Settings
        from blobkit.oracle.timing.estimate import estimate_time
        from blobkit.running.arrays import in_port_order, random_inputs
        from blobkit.running.estimating import run_and_estimate

        with blaming(self._name):
            if not run:
                return estimate_time(self._parsed.schedule)
            given = random_inputs(self.inputs, seed, DEFAULT_RANGE) if inputs is None else inputs
            arrays = in_port_order(self.inputs, given)
            result, estimate = run_and_estimate(self._parsed, arrays, Settings(allow_unwritten=True))
        warn(result.warnings)
        return estimate

    @job
    def profile(
        self,
        inputs: Inputs,
        *,
        backend: str = "auto",
        cycle_budget: int | None = None,
        allow_unwritten: bool = False,
        keep_subnormals: bool = False,
        model: StrPath | None = None,
    ) -> Profile:
        """`run` on the emulator, with its cycles down to the C line, and its estimated time by node.

        `model` is the file that it was compiled from. It gives the names of the nodes, and the cost of the
        layers that custom kernels replaced.
        """
        from blobkit.oracle.emulator import Settings
        from blobkit.running.profile import profile_run

        with blaming(self._name):
            settings = Settings.of(cycle_budget, allow_unwritten, keep_subnormals)
            profile = profile_run(self._parsed, inputs, backend, settings, model)
        warn(profile.result.warnings)
        return profile

    @job
    def check(
        self,
        against: Callable[..., Any] | Blob | StrPath,
        inputs: Inputs | None = None,
        *,
        atol: float | None = None,
        rtol: float | None = None,
        ulp: float | None = None,
        custom: Mapping[str, Any] | None = None,
        seed: int = 0,
        value_range: tuple[float, float] = DEFAULT_RANGE,
        group: int | None = None,
        definitions: Sequence[str] = (),
        include_dirs: Sequence[StrPath] = (),
        backend: str = "auto",
        cycle_budget: int | None = None,
        allow_unwritten: bool = False,
        keep_subnormals: bool = False,
    ) -> CheckResult:
        """Run, and compare with a function, `FILE.py:NAME`, a C file's host build, a model or another blob.

        Without `inputs`, they are drawn from `value_range` with `seed`. Against a model, `custom` says what
        computes some of its nodes, as in `compile_model`: a kernel, whose host build runs, or a function.
        """
        from blobkit.oracle.compare import Tolerance
        from blobkit.oracle.emulator import Settings
        from blobkit.running.arrays import in_port_order
        from blobkit.running.checking import Reference, judge

        tolerance = Tolerance(atol, rtol, ulp)
        reference = Reference(
            against._parsed if isinstance(against, Blob) else against,
            group,
            definitions,
            include_dirs,
            custom,
        )
        with blaming(self._name):
            given = reference.draw_inputs(self._parsed, seed, value_range) if inputs is None else inputs
            arrays = in_port_order(self.inputs, given)
            result = self.run(
                arrays,
                backend=backend,
                cycle_budget=cycle_budget,
                allow_unwritten=allow_unwritten,
                keep_subnormals=keep_subnormals,
            )
            settings = Settings.of(cycle_budget, allow_unwritten, keep_subnormals)
            expected, name = reference.evaluate(self._parsed, arrays, backend, settings)
            trials = reference.trials(self._parsed, arrays)
            return judge(self._parsed, result, expected, name, tolerance, reference.is_exact, trials)


def _for_chip(kernel: Kernel, chip: str | None) -> Kernel:
    if chip and kernel.notes.chip not in (None, chip):
        raise InputError(
            f"the kernel was built for NPU{kernel.notes.chip}, not NPU{chip}", "Leave --kernel-chip out."
        )
    return replace(kernel, notes=replace(kernel.notes, chip=kernel.notes.chip or chip))


def _name_of(given: StrPath | bytes | Blob) -> str:
    if isinstance(given, Blob):
        return given._name
    return "the blob" if isinstance(given, bytes | bytearray | memoryview) else os.fspath(given)
