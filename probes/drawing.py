"""The examples of a campaign, which depend on its seed alone, and those that failed before."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar
from unittest.mock import patch

import hypothesis
import numpy as np
from hypothesis.database import DirectoryBasedExampleDatabase
from hypothesis.strategies import SearchStrategy

from blobkit._base.cache import cache_root, digest
from blobkit._base.errors import InputError
from blobkit.formats.dtypes import numpy_dtype
from blobkit.probes.example import JSON_ERRORS, Example
from blobkit.probes.strategies import examples
from blobkit.probes.subject import Subject
from blobkit.running.arrays import Array

BATCH = 25  # examples for each derived seed; a shard takes whole batches
_WARM_UP = 3  # Hypothesis starts every batch with its simplest examples
_CONSTANT_SOURCE = "hypothesis.internal.conjecture.providers.HypothesisProvider._maybe_draw_constant"
_EXHAUSTIVE_BITS = 16


class _Digested(Protocol):
    @property
    def digest(self) -> str: ...


_Drawn = TypeVar("_Drawn", bound=_Digested)


def drawn(subject: Subject, seed: int, total: int, shard: tuple[int, int]) -> Iterator[tuple[str, Example]]:
    """Shard K of N, counted from 1. Together the shards have exactly the examples of an unsharded run."""
    for start in shard_starts(total, shard):
        skipped = _WARM_UP if start else 0
        batch = _batch(examples(subject), _derived(seed, start), BATCH + skipped)[skipped:]
        for number, example in zip(range(start, total), batch, strict=False):
            yield f"{seed}/{number}/{example.digest[:8]}", example


def drawn_apart(
    strategy: SearchStrategy[_Drawn], seed: int, total: int, shard: tuple[int, int]
) -> Iterator[tuple[str, _Drawn]]:
    """Each from a seed of its own. Within a batch, half are near copies: too dear where each is compiled."""
    for start in shard_starts(total, shard):
        for number in range(start, min(start + BATCH, total)):
            for example in _batch(strategy, _derived(seed, number), 2)[-1:]:  # the first is the simplest
                yield f"{seed}/{number}/{example.digest[:8]}", example


def _derived(seed: int, number: int) -> int:
    return int(digest([f"{seed} {number}"])[:16], 16)


def shard_starts(total: int, shard: tuple[int, int]) -> range:
    return range(0, total, BATCH)[shard[0] - 1 :: shard[1]]


def shard_size(total: int, shard: tuple[int, int]) -> int:
    return sum(min(BATCH, total - start) for start in shard_starts(total, shard))


def _batch(strategy: SearchStrategy[_Drawn], seed: int, count: int) -> list[_Drawn]:
    found: list[_Drawn] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=count,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(example: _Drawn) -> None:
        found.append(example)

    # Hypothesis also draws the constants of whatever modules are imported, so a seed would not say it all.
    with patch(_CONSTANT_SOURCE, lambda *_, **__: None, create=True):
        collect()
    return found


def every_input(subject: Subject) -> list[tuple[str, Example]]:
    """For each signature, one example that holds every input in the domain."""
    found = []
    for number, signature in enumerate(subject.signatures):
        kinds = list(map(numpy_dtype, signature.inputs))
        if subject.kernel_scope != "element" or sum(8 * kind.itemsize for kind in kinds) > _EXHAUSTIVE_BITS:
            raise InputError(
                f"cannot try every input of a {signature} kernel with the scope {subject.kernel_scope}",
                f"That needs an element-wise kernel with {_EXHAUSTIVE_BITS} bits of input, such as one f16.",
            )
        values = list(map(_every_bit_pattern, kinds))
        with np.errstate(invalid="ignore"):
            values = [one[domain.holds(one)] for one, domain in zip(values, subject.domains, strict=True)]
        inputs = tuple(grid.ravel() for grid in np.meshgrid(*values, indexing="ij"))
        found.append((f"exhaustive/{number}", Example(inputs, signature.outputs)))
    return found


def _every_bit_pattern(kind: np.dtype[Any]) -> Array:
    return np.arange(256**kind.itemsize).astype(f"u{kind.itemsize}").view(kind)


class Database:
    """The shrunk examples on which a kernel has failed. They run first, until they pass."""

    def __init__(self, subject: Subject) -> None:
        self._store = DirectoryBasedExampleDatabase(cache_root() / "examples-v1")
        kernel = subject.kernel if isinstance(subject.kernel, bytes) else str(Path(subject.kernel).absolute())
        promises = subject.promises()
        drawing = [promises[key] for key in ("dtype", "scope", "broadcast", "domain", "max_elements")]
        self._key = digest([kernel, subject.reference_name, repr(drawing)]).encode()
        self._stored: dict[str, bytes] = {}

    def examples(self) -> list[tuple[str, Example]]:
        found = {}
        with suppress(OSError):
            for raw in sorted(self._store.fetch(self._key)):
                with suppress(*JSON_ERRORS):
                    example = Example.from_json(json.loads(raw))
                    name = f"database/{example.digest[:8]}"
                    found[name] = example
                    self._stored[name] = raw
        return list(found.items())

    def remember(self, examples: Iterable[Example]) -> None:
        with suppress(OSError):
            for example in examples:
                self._store.save(self._key, json.dumps(example.to_json()).encode())

    def forget(self, names: Iterable[str]) -> None:
        with suppress(OSError):
            for name in self._stored.keys() & names:
                self._store.delete(self._key, self._stored[name])
