"""Running all of a chip's cases on a device, many to a blob, to learn which forms it runs as modelled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from blobkit._base.errors import KernelFault
from blobkit._base.progress import log
from blobkit.compiling.compilers import CompilerOptions
from blobkit.doctor.forms.cases import Entry, entries
from blobkit.doctor.forms.harness import ROWS, Frame, Harness
from blobkit.formats.blob import BlobFile
from blobkit.formats.shave.forms import Form
from blobkit.oracle.compare import compare
from blobkit.oracle.emulator import Settings, emulate
from blobkit.running.arrays import Array

_BATCH_BYTES = 1 << 17  # of input, and again of output: both must lie in CMX

Runner = Callable[[BlobFile, Array], Sequence[Array]]


@dataclass
class Survey:
    chip: str
    tried: list[Entry] = field(default_factory=list)
    wrong: list[Entry] = field(default_factory=list)
    running: Sequence[Entry] = ()  # the batch that was last begun

    def run(self, options: CompilerOptions, on_device: Runner) -> None:
        frame = Frame(self.chip)
        harness = Harness(frame, options, _BATCH_BYTES // (ROWS * frame.row_bytes))
        listed = list(entries(frame))
        for start in range(0, len(listed), harness.capacity):
            log.info("Self-test: forms, case %d of %d", start + 1, len(listed))
            self.running = listed[start : start + harness.capacity]
            self._run_batch(harness, on_device)

    def _run_batch(self, harness: Harness, on_device: Runner) -> None:
        cases = [entry.make() for entry in self.running]
        blob = harness.blob(cases)
        given = harness.input(cases)
        modelled = harness.views(cases, emulate(blob, [given], Settings()).outputs)
        got = harness.views(cases, on_device(blob, given))
        for entry, case, ours, theirs in zip(self.running, cases, modelled, got, strict=True):
            if case.expected is not None and not compare(ours, case.expected, case.tolerance).passed:
                raise KernelFault(f"the emulator itself fails {entry.id}", "Please report this.")
            self.tried.append(entry)
            if not compare(theirs, ours, case.tolerance).passed:
                self.wrong.append(entry)

    @property
    def passed_forms(self) -> set[Form]:
        """Those with no wrong case; none at all if an assumption was wrong."""
        failed = {entry.form for entry in self.wrong}
        return set() if None in failed else {entry.form for entry in self.tried if entry.form} - failed
