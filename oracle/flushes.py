"""How many subnormal numbers each operation of a blob turned into zeros."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blobkit.formats.blob import BlobFile
from blobkit.formats.groups.group import Group
from blobkit.formats.kernels.names import known_kernel
from blobkit.formats.tasks.schedule import Task


def without_subnormals(array: NDArray[Any], flushed_bits: Container[int] = (16, 32)) -> NDArray[Any]:
    """With each subnormal as a zero of its sign, if it holds floats of one of these widths."""
    if array.dtype.kind != "f" or 8 * array.itemsize not in flushed_bits:
        return array
    is_tiny = np.abs(array) < np.finfo(array.dtype).smallest_normal
    return np.where(is_tiny, np.copysign(array.dtype.type(0), array), array)


class Flushes(Mapping[str, int]):
    """By operation, the most first: a group of SHAVE invocations, or a DPU task.

    The names wait until they are asked for, since finding the groups of a large blob takes time.
    """

    def __init__(self, blob: BlobFile, by_task: Mapping[Task, int]) -> None:
        self._blob = blob
        self.by_task = {task: count for task, count in by_task.items() if count}

    @cached_property
    def _by_operation(self) -> dict[str, int]:
        names: dict[Task, str] = {}
        for group in self._blob.groups if self.by_task else ():
            names |= dict.fromkeys(group.invocations, self._name(group))
        counts: Counter[str] = Counter()
        for task, count in self.by_task.items():
            counts[names.get(task, str(task))] += count
        return dict(counts.most_common())

    def _name(self, group: Group) -> str:
        kernel = self._blob.kernel(group.code)
        stock = known_kernel(kernel.text)
        name = kernel.notes.node or kernel.notes.name or (stock.names[0] if stock else "")
        return f"group {group.index} ({name})" if name else f"group {group.index}"

    def __getitem__(self, operation: str) -> int:
        return self._by_operation[operation]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_operation)

    def __len__(self) -> int:
        return len(self._by_operation)

    def __repr__(self) -> str:
        return repr(self._by_operation)
