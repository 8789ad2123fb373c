"""What the stand-in tools do: check their arguments, and make real SHAVE code with the open compiler."""

import re
import shlex
import shutil
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

from blobkit._base import wine
from blobkit._base.clang import CSource, run_zig, zig_folder
from blobkit._base.errors import CompileError
from blobkit.formats.kernels.kernel import KernelNotes
from blobkit.formats.kernels.kernel_elf import write_kernel_elf
from blobkit.patches.cc import compile_c
from blobkit.patches.cc.front.frontend import RUNTIME_DIR
from tests.windows import spool

SOURCE = Path(__file__).with_suffix(".c")
ARCHIVES = ("mlibm.a", "mlibc_lite.a", "mlibcrt.a")
DLLS = {
    "moviCompile64.dll": ('-DSTAGE="compile"', "-DENTRY=main", "-DLENGTH=size_t", "-ffreestanding"),
    "moviAsm64.dll": ('-DSTAGE="assemble"', "-DENTRY=process", "-DLENGTH=uint32_t"),
    "moviLLD64.dll": ('-DSTAGE="link"', "-DLINKER"),
}
LINUX_TOOL = f"""#!{sys.executable} -S
import os, sys
sys.path.insert(0, {str(Path(spool.__file__).parent)!r})
from spool import ask
fields = map(os.fsencode, ["program", os.getcwd(), "", "", *sys.argv])
status, _, messages = ask(os.environ["STAND_IN_SPOOL"], *fields)
sys.stderr.buffer.write(messages)
sys.exit(status[0])
"""

# The published command lines.
DLL_COMPILE = (
    r"moviCompile\.dll -cc1 -triple shave -target-cpu 3720xx -S -O(.)( -ffast-math)?(?: -fno-jump-tables)? "
    r"-x c entry\.c "
    r"-ffunction-sections -fdata-sections -o -"
)
DLL_ASSEMBLE = "moviAsm.dll --cv 3720xx --noSPrefixing"
DLL_LINK = "moviLLD.dll -flavor gnu -EL -e controlled_act -z max-page-size=0x10 --gc-sections"
PROGRAM_COMPILE = (
    r"-mcpu=(\d+)xx -O(.)( -ffast-math)?(?: -fno-jump-tables)? -D__act_shave__ -DUSE_\1_INSTRUCTIONS "
    r"-mshave-preemption-checks=restore -mshave-low-impact-preemption -mshave-preemption-max-loop-depth=1 "
    r".*-c (\S+) -o (\S+)"
)
PROGRAM_LINK = (
    r"--script (\S+) -entry controlled_act --gc-sections --strip-debug --discard-all "
    r"-zmax-page-size=16 (\S+) -EL"
)


@cache
def built(*options):
    return wine.build_program(SOURCE, *options)


class StandIn:
    """An installation in `root`. `calls` lists the stages that ran, and `links` each link's archives."""

    def __init__(self, root, layout, folder):
        self.root, self.spool, self.layout = root, folder, layout
        self.calls, self.links, self.scripts, self.chips = [], [], [], []
        self.linked_elf = None  # what the linker gives, whatever it is given
        self.runtime_defines = ("strtof", "__truncdfsf2", "__fixsfdi")
        tools = root / ("bin" if layout == "dll" else f"{layout}/bin")
        tools.mkdir(parents=True)
        if layout == "dll":
            for name, options in DLLS.items():
                shutil.copy(built("-shared", *options), tools / name)
            shutil.copy(tools / "moviAsm64.dll", tools / "moviSupport.dll")
        for name in () if layout == "dll" else ("moviCompile", "moviLLD"):
            if layout == "win64":
                shutil.copy(built("-DPROGRAM"), tools / f"{name}.exe")
            else:
                (tools / name).write_text(LINUX_TOOL)
                (tools / name).chmod(0o755)
        for name in ["lib"] if layout == "dll" else [f"common/moviCompile/lib/{n}xxxx" for n in (37, 40)]:
            (root / name).mkdir(parents=True)
            for archive in ARCHIVES:
                (root / name / archive).write_bytes(b"!<arch>\n")

    def answer(self, stage, cwd, first, second, *argv):
        argv = [argument.decode() for argument in argv]
        if stage == b"program":
            return self._program(Path(cwd.decode()), argv, Path)
        cwd = spool.host_path(cwd.decode("utf-16-le"))
        if stage == b"command line":
            words = [word.strip('"') for word in shlex.split(first.decode("utf-16-le"), posix=False)]
            return self._program(cwd, words, spool.host_path)
        if stage == b"compile":
            return self._compile(first, re.fullmatch(DLL_COMPILE, " ".join(argv))[1])
        if stage == b"assemble":
            self.calls.append("assemble")
            assert " ".join(argv) == DLL_ASSEMBLE
            return 0, b"\0object\0" + first.split(b"assembly\n", 1)[1], b""
        assert " ".join(argv[:9]) == DLL_LINK
        assert all(name.isascii() for name in argv), "the DLL's code page is unknown"
        archives = [spool.host_path(name) if ":" in name else cwd / name for name in argv[9:]]
        return self._link(first, second, archives)

    def _program(self, cwd, argv, to_path):
        if "moviCompile" in argv[0].replace("\\", "/").rpartition("/")[2]:
            chip, level, _, source, target = re.fullmatch(PROGRAM_COMPILE, " ".join(argv[1:])).groups()
            self.chips.append(chip)
            status, output, messages = self._compile((cwd / source).read_bytes(), level)
            output = output.replace(b"assembly\n", b"\0object\0", 1)
        else:
            script, source = re.fullmatch(PROGRAM_LINK, " ".join(argv[1:11])).groups()
            *archives, flag, target = argv[11:]
            assert flag == "--output"
            inputs = ((cwd / name).read_bytes() for name in (source, script))
            status, output, messages = self._link(*inputs, list(map(to_path, archives)))
        if not status:
            (cwd / target).write_bytes(output)
        return status, b"", messages

    def _compile(self, source, level):
        """clang sees the text alone: no macros, and no headers but those that the executables bring."""
        self.calls.append("compile")
        assert not re.search(rb"(?m)^[^/*\n]*\b_Float16\b", source)  # nothing shows that MoviTools has it
        own = () if self.layout == "dll" else (RUNTIME_DIR / "include", zig_folder() / "lib" / "include")
        options = ["--target=riscv32", "-nostdinc", "-fsyntax-only", "-Wno-implicit-function-declaration"]
        done = run_zig(["clang", *options, *(f"-isystem{f}" for f in own), "-x", "c", "-"], stdin=source)
        return done.returncode, b"assembly\n" + level.encode() + source, done.stderr

    def _link(self, object_file, script, archives):
        self.calls.append("link")
        assert object_file.startswith(b"\0object\0")
        assert all(archive.is_file() for archive in archives)
        self.links.append([archive.name for archive in archives])
        self.scripts.append(script)
        if self.linked_elf is not None:
            return 0, self.linked_elf, b""
        level, source = chr(object_file[8]), object_file[9:].decode()
        # As in the real archive, tanhf drags in references that the archive does not satisfy.
        if re.search(r"\btanhf\((?!float\))", source) and "#define MLIBM_DEFINE_LINK_COMPAT" not in source:
            defined = self.runtime_defines if len(archives) > 1 else ()
            if absent := {"strtof", "__truncdfsf2", "__fixsfdi"}.difference(defined):
                return 1, b"", "".join(f"moviLLD: error: undefined symbol: {n}\n" for n in absent).encode()
        try:
            kernel = compile_c(CSource(source), optimization=level).kernel
        except CompileError as error:
            if "controlled_act" in error.cause:
                return 0, b"\x7fELF", b"moviLLD: warning: cannot find entry symbol controlled_act"
            name = re.search(r"'(\w+)'", error.cause)[1]
            return 1, b"", f"moviLLD: error: undefined symbol: {name}\n>>> referenced by entry.c".encode()
        return 0, write_kernel_elf(replace(kernel, notes=KernelNotes(functions=kernel.notes.functions))), b""
