"""Source text, however an editor saved it."""

import pytest

from blobkit import InputError
from blobkit._base.files import decode_source

CODE = "int answer = 42;\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_unicode_comes_back_whole(encoding, line_end):
    text = f"// é 加一 😀\n{CODE}"
    saved = text.replace("\n", line_end) + "\x1a"
    assert decode_source(saved.encode(encoding), "k.c") == text


@pytest.mark.parametrize(
    ("encoding", "comment"),
    [("cp1252", "à “é”"), ("cp1251", "привет"), ("gbk", "加一"), ("shift_jis", "日本語のコメント")],
)
def test_code_under_comments_in_a_legacy_code_page_is_kept(encoding, comment):
    lines = decode_source((f"// {comment}\n" * 30 + CODE).encode(encoding), "k.c").splitlines(keepends=True)
    assert [line for line in lines if not line.startswith("// ")] == [CODE]


def test_binary_data_is_refused():
    with pytest.raises(InputError, match=r"k\.c: this is binary data"):
        decode_source(bytes(range(1, 256)) + bytes(8), "k.c")
