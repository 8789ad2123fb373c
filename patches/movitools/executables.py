"""MoviTools as Intel's executables, run as Intel's npu_compiler runs them for its own kernels."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from blobkit._base import wine
from blobkit._base.clang import ENTRY_POINT
from blobkit._base.errors import ToolError, UnsupportedError
from blobkit._base.process import run_tool
from blobkit.formats.chips import CHIPS
from blobkit.patches.movitools.location import MoviTools
from blobkit.patches.movitools.stages import StageResult, last_words, readable

_PREEMPTION = (
    "-mshave-preemption-checks=restore",
    "-mshave-low-impact-preemption",
    "-mshave-preemption-max-loop-depth=1",
)


class ExecutableStages:
    def __init__(self, installation: MoviTools, chip: str, timeout: float) -> None:
        if chip not in CHIPS:
            raise UnsupportedError(
                f"blobkit does not know MoviTools' name for NPU{chip}", f"It knows {', '.join(CHIPS)}."
            )
        self._compiler, self._linker = installation.tools
        self._libraries = installation.library_folder(chip)
        self._windows = installation.layout == "win64"
        self._generation = CHIPS[chip].family
        self._timeout = timeout

    def compile(self, source: bytes, options: Sequence[str]) -> StageResult:
        macros = ("-D__act_shave__", f"-DUSE_{self._generation}_INSTRUCTIONS")
        arguments = [f"-mcpu={self._generation}xx", *options, *macros, *_PREEMPTION]
        arguments += ["-ffunction-sections", "-fdata-sections", "-c", "entry.c", "-o", "entry.o"]
        return self._run(self._compiler, arguments, {"entry.c": source})

    def link(self, object_file: bytes, script: bytes, libraries: Sequence[str]) -> StageResult:
        spell = wine.windows_path if self._windows else str
        arguments = ["--script", "kernel.ld", "-entry", ENTRY_POINT, "--gc-sections", "--strip-debug"]
        arguments += ["--discard-all", "-zmax-page-size=16", "entry.o", "-EL"]
        arguments += [*(spell(self._libraries / name) for name in libraries), "--output", "kernel.elf"]
        return self._run(self._linker, arguments, {"entry.o": object_file, "kernel.ld": script})

    def _run(self, tool: Path, arguments: Sequence[str], inputs: Mapping[str, bytes]) -> StageResult:
        """The last argument names the output."""
        with tempfile.TemporaryDirectory(prefix="blobkit-", ignore_cleanup_errors=True) as scratch:
            for name, content in inputs.items():
                Path(scratch, name).write_bytes(content)
            if self._windows:
                done = wine.run_program(tool, arguments, timeout=self._timeout, cwd=scratch)
            else:
                done = run_tool([tool, *arguments], timeout=self._timeout, cwd=scratch)
            messages = readable(done.stdout, done.stderr)
            output = Path(scratch, arguments[-1])
            if done.returncode == 1:
                return StageResult(None, messages)
            if done.returncode or not output.is_file():
                raise ToolError(
                    f"{tool.name} ended with status {done.returncode} and no result{last_words(messages)}",
                    "Check that it runs on this machine, or try --toolchain open.",
                )
            return StageResult(output.read_bytes(), messages)
