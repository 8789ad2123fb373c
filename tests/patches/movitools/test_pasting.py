"""Pasted text must mean to a preprocessor what the original means. clang judges both."""

import re
from pathlib import Path

import pytest

import blobkit
from blobkit._base.clang import CSource, run_zig, zig_folder
from blobkit.patches import movitools
from blobkit.patches.movitools.pasting import paste

HEADERS = Path(movitools.__file__).parent / "include"
HERE = "__FILE_NAME__ __LINE__"
FILES = {
    "plain.h": f"plain {HERE}",
    "once.h": f"// a comment\n#pragma once\nonce {HERE}\n",
    "ping.h": f'#ifndef PING\n#define PING\n#include "pong.h"\nping {HERE}\n#endif\n',
    "pong.h": f'#pragma once\n#include "ping.h"\npong {HERE}\n',
    "sub/outer.h": f'#include "plain.h"\n#include "../once.h"\nouter {HERE}\n',
    "sub/plain.h": f"inner {HERE}\n",
    "extra/plain.h": f"extra {HERE}\n",
}
SOURCES = [
    '#include "plain.h"\n@\n#include "plain.h"\n#include <plain.h>\n@',
    '#include "once.h"\n#include "sub/outer.h"\n#include "once.h"\n@',
    '#include "pong.h"\n#include "ping.h"\n@',
    '#if 0\n#include "once.h"\n#include "absent.h"\n#elif 1\n@\n'
    '#include "once.h"\n#else\n#include "plain.h"\n#endif\n@',
    '/*\n#include "plain.h"\n*/ @\n// \\\n#include "plain.h"\n"/*"\n#include "plain.h"\n\'"\' @',
    '/* a\n */ # /* b */ include \\\n "plain.h" /* c\n d */\n@\n#include"once.h"// e\n@',
    '#line 70 "other.y"\n#include "plain.h"\n@\n#ifdef NO\n#endif /* x\n */\n@',
    '#if 0\nit\'s\n#endif\n#include "plain.h"\n@ FLAG VALUE TWICE(4) EMPTY',
]
MACROS = ("FLAG", "VALUE=a=b", "TWICE(x)=x+x", "EMPTY=")


def preprocess(arguments, text=""):
    done = run_zig(
        ["clang", "--target=riscv32", "-nostdinc", "-E", "-P", "-xc", *arguments], stdin=text.encode()
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("text", SOURCES, ids=range(len(SOURCES)))
def test_tokens_files_and_lines_are_kept(tmp_path, text):
    for name, content in {**FILES, "k.c": text.replace("@", HERE)}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    expected = preprocess([tmp_path / "k.c", "-I", tmp_path / "extra", *(f"-D{macro}" for macro in MACROS)])
    pasted = paste(CSource.from_file(tmp_path / "k.c", MACROS, [tmp_path / "extra"]), ())
    assert preprocess(["-"], pasted.text) == expected


def test_a_file_name_stays_text():
    pasted = paste(CSource("__FILE__", 'a"\nb\\'), ())
    assert preprocess(["-"], pasted.text) == [rb'"a\"\\nb\\"']


@pytest.mark.parametrize("definition", ["A=1\nint x;", "A=\\", "1A", "A B", "A=\0"])
def test_a_macro_stays_on_its_line(definition):
    with pytest.raises(blobkit.CompileError, match="does not define a macro"):
        paste(CSource("", definitions=(definition,)), ())


def test_headers_that_multiply_are_refused(tmp_path):
    for level in range(30):
        (tmp_path / f"{level}.h").write_text(f'#include "{level + 1}.h"\n' * 2)
    with pytest.raises(blobkit.UnsupportedError, match="its headers come to over"):
        paste(CSource('#include "0.h"', folder=tmp_path), ())


def test_the_standard_headers_agree_with_clangs():
    """Each constant and type is compared by the code that it compiles to."""
    text = "".join(path.read_text() for path in HEADERS.iterdir())
    values = re.findall(r"#define (\w+_(?:MIN|MAX|DIG|EXP|BIT|RADIX|EPSILON)) ", text)
    values += [f"{name}(1)" for name in re.findall(r"#define (\w+_C)\(", text)]
    types = re.findall(r"\b(\w+_t)[,;]", text)
    assert len(values) > 70
    assert len(types) > 30
    lines = [f"#include <{path.name}>" for path in HEADERS.iterdir()]
    lines += [f"__typeof__({value}) v{i} = {value};" for i, value in enumerate(values)]
    lines += [f"int s{i} = {value} * 0 - 1 < 0;" for i, value in enumerate(values)]
    lines += [f"long long t{i}[] = {{sizeof({name}), ({name})-1}};" for i, name in enumerate(types)]
    command = [
        "clang",
        "--target=riscv32",
        "-nostdinc",
        "-ffreestanding",
        "-S",
        "-xc",
        "-",
        "-o-",
        "-isystem",
    ]
    ours, clangs = (
        run_zig([*command, folder], stdin="\n".join(lines).encode())
        for folder in (HEADERS, zig_folder() / "lib" / "include")
    )
    assert (ours.returncode, ours.stdout) == (0, clangs.stdout), ours.stderr
