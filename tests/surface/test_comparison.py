"""The comparison passes additions, and fails on each kind of removal or change."""

import dataclasses

import click
import pytest

from tests.surface import command_line, headers, python_api, record
from tests.surface.json_keys import key_lines


def breaks(before, after):
    return record.broken_promises(set(before), set(after))


def api(value):
    return python_api.describe({"package.name": value})


@pytest.mark.parametrize(
    ("after", "is_kept"),
    [
        (lambda a, b=1, *, c=2: 0, True),
        (lambda a, b=1, more=0, *, c=2: 0, True),
        (lambda a, b=1, *, more=0, c=2: 0, True),
        (lambda a, b=1, *, c=2, more: 0, False),
        (lambda a, more=0, b=1, *, c=2: 0, False),
        (lambda a, b=1: 0, False),
        (lambda a, b=5, *, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, /, b=1, *, c=2: 0, False),
        (lambda renamed, b=1, *, c=2: 0, False),
        (3, False),
    ],
)
def test_signatures(after, is_kept):
    assert (breaks(api(lambda a, b=1, *, c=2: 0), api(after)) == []) == is_kept


@dataclasses.dataclass
class Answer:
    value: int


def test_members_of_a_returned_class(monkeypatch):
    def ask() -> "list[Answer]": ...

    before = list(api(ask))
    moved = dataclasses.make_dataclass("Answer", ["value", "more"])
    renamed = dataclasses.make_dataclass("Answer", ["worth"])
    for cls, expected in ((moved, []), (renamed, ["Answer.value: attribute  ->  gone"])):
        cls.__module__ = "tests.evidence"
        monkeypatch.setitem(globals(), "Answer", cls)
        assert breaks(before, api(ask)) == expected


def test_bases_methods_and_instance_attributes():
    class Before(ValueError):
        def __init__(self):
            self.cause = self._private = None

        def explain(self): ...

    class After(Exception):
        def __init__(self): ...

    lost = [message.partition("  ->")[0] for message in breaks(api(Before), api(After))]
    assert lost == [
        "name.cause: attribute",
        "name.explain(): requires nothing",
        "name.explain: method",
        "name: is a ValueError",
    ]


@pytest.mark.parametrize(
    ("options", "is_kept"),
    [
        ([click.Option(["-n", "--runs"], default=2), click.Option(["--more"])], True),
        ([click.Option(["-n", "--runs"], default=2), click.Option(["--more"], required=True)], False),
        ([click.Option(["--runs"], default=2)], False),
        ([click.Option(["-n", "--runs"], default=3)], False),
        ([], False),
    ],
)
def test_flags(options, is_kept):
    def lines(parameters):
        return command_line.describe_command("run", click.Command("run", params=parameters))

    assert (breaks(lines([click.Option(["-n", "--runs"], default=2)]), lines(options)) == []) == is_kept


def test_json_keys():
    before = list(key_lines("run", {"schema": "v1", "rows": [{"a": 1}]}))
    assert not breaks(before, key_lines("run", {"schema": "v1", "rows": [{"a": 2, "b": 3}], "more": 0}))
    assert breaks(before, key_lines("run", {"schema": "v1", "rows": [{"b": 1}]}))
    assert breaks(before, key_lines("run", {"schema": "v2", "rows": [{"a": 1}]}))


def test_headers(tmp_path):
    def lines(text):
        (tmp_path / "a.h").write_text(text)
        return list(headers.describe("a.h", tmp_path / "a.h"))

    before = lines("""#define BLOBKIT_N 1
        int bk_f(int x); void bk_kept(int x); enum { BLOBKIT_A, BLOBKIT_B }; struct bk_s { int a, b; };""")
    after = lines("""#define BLOBKIT_N 2
        int bk_f(long x); void bk_kept(int y); enum { BLOBKIT_A, BLOBKIT_C, BLOBKIT_B };
        struct bk_s { int a, c, b; };""")
    assert breaks(before, after) == [
        "a.h BLOBKIT_B: constant, 1  ->  constant, 2",
        "a.h BLOBKIT_N: macro, 1  ->  macro, 2",
        "a.h bk_f: function, int (int)  ->  function, int (long)",
        "a.h bk_s.b: member 1, int  ->  member 2, int",
    ]


def test_recording_never_drops_a_line(tmp_path):
    record.extend(tmp_path / "part.txt", ["b: old", "c: kept"])
    record.extend(tmp_path / "part.txt", ["c: kept", "a: new"])
    assert (tmp_path / "part.txt").read_bytes() == b"a: new\nb: old\nc: kept\n"
