import pytest

from blobkit._base import wine
from blobkit._base.errors import MissingToolError, ToolError

ECHO = """
#include <windows.h>
void start(void) {
    static char text[64];
    static WCHAR path[1024];
    DWORD size;
    ReadFile(GetStdHandle(STD_INPUT_HANDLE), text, sizeof text, &size, NULL);
    if (!size) Sleep(INFINITE);
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), text, size, &size, NULL);
    WriteFile(GetStdHandle(STD_ERROR_HANDLE), "err", 3, &size, NULL);
    GetEnvironmentVariableW(L"WANTED", path, 1024);
    ExitProcess(GetFileAttributesW(path) == INVALID_FILE_ATTRIBUTES ? 1 : 42);
}
"""


def test_a_program_is_built_once_sees_host_files_and_has_a_deadline(windows, tmp_path):
    source = tmp_path / "écho one.c"
    source.write_text(ECHO)
    program = wine.build_program(source)
    built = program.stat().st_mtime_ns
    assert wine.build_program(source).stat().st_mtime_ns == built
    result = wine.run_program(
        program, timeout=60, stdin=b"a\r\n\0", env={"WANTED": wine.windows_path(source)}
    )
    assert (result.returncode, result.stdout, result.stderr) == (42, b"a\r\n\0", b"err")
    with pytest.raises(ToolError, match="did not finish"):
        wine.run_program(program, timeout=0.3)


def test_a_build_error_is_relayed(tmp_path):
    (tmp_path / "bad.c").write_text("#error unfinished\n")
    with pytest.raises(ToolError, match="unfinished"):
        wine.build_program(tmp_path / "bad.c")


def test_a_chosen_wine_never_falls_back(monkeypatch, tmp_path):
    monkeypatch.setenv("BLOBKIT_WINE", str(tmp_path / "absent"))
    with pytest.raises(MissingToolError, match="BLOBKIT_WINE"):
        wine.require_wine()
