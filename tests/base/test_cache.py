"""The cache's size limit."""

import os

from blobkit._base import cache


def test_the_entries_unused_for_longest_make_room(tmp_path, monkeypatch):
    monkeypatch.setenv("BLOBKIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES_OF_A_KIND", 7 << 19)
    made = []

    def fetch(name):
        cache.cached("blobs", [name], lambda: made.append(name) or bytes(1 << 20))

    for age, name in enumerate("abc"):
        fetch(name)
        os.utime(tmp_path / "blobs" / cache.digest([name]), (1e9 + age, 1e9 + age))
    for name in "adac":
        fetch(name)
    assert made == list("abcd")
    assert {path.name for path in (tmp_path / "blobs").iterdir()} == {cache.digest([name]) for name in "acd"}
