"""Which invocations belong to which node: by name, from a twin of the blob that was built for profiling.

The twin is not shipped, since it has other barriers and an extra output. The names of one kernel's
invocations carry over only if both builds run it on the same memory in the same order, or for a single node.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Sequence

from blobkit.compiling.strategies import Misfit
from blobkit.formats.blob import BlobFile
from blobkit.formats.readers.profiling import invocation_names, node_of
from blobkit.formats.tasks.schedule import ActTask, Code

# What the compiler appends to a name when it only cuts an operation up. Anything else marks other work.
_ONLY_CUT = re.compile(r"(/(tile_\d+|cluster_\d+|slice_\d+|batch_\d+|output tile \[[\d, ]*\]|fq_in))*")
_ONLY_CUT_AT_END = re.compile(f"{_ONLY_CUT.pattern}$")
_CONVERSION = re.compile(r"/converted_to_\w+")


class Names:
    def __init__(self, blob: BlobFile, twin: BlobFile) -> None:
        self.blob, self.twin = blob, twin
        self.in_twin: dict[ActTask, ActTask] = {}  # where an invocation is certain to be the same chunk
        self.names: dict[ActTask, str] = {}  # empty where the twin cannot tell
        names, others = invocation_names(twin.elf, twin.schedule), _by_kind(twin)
        for kind, own in _by_kind(blob).items():
            same = others.get(kind, []) if names else []
            given = [names[task.index] for task in same] if names else []
            if _chunks(blob, own) == _chunks(twin, same):
                self.in_twin |= zip(own, same, strict=True)
            elif len(own) != len(same) or len({_ONLY_CUT_AT_END.sub("", name) for name in given}) > 1:
                given = [""] * len(own)
            self.names |= zip(own, given, strict=True)
        self.names = dict(sorted(self.names.items(), key=lambda entry: entry[0].index))

    def find(self, name: str, op: str, aliases: Collection[str] = ()) -> list[ActTask]:
        """The invocations of the `op` called `name`. A Convert may go by the name of one of `aliases`."""
        prefix = f"{name}?t_{op}"
        found = [
            task
            for task, full in self.names.items()
            if full.casefold().startswith(prefix.casefold())
            and node_of(full) == name
            and _ONLY_CUT.fullmatch(full[len(prefix) :])
        ]
        if not found and op == "Convert":
            found = [
                t
                for t, full in self.names.items()
                if node_of(full) in (name, *aliases) and _CONVERSION.search(full)
            ]
        if not found and not all(self.names.values()):
            raise Misfit("its profiling build came out differently, so its invocations cannot be named")
        if not found:
            became = next((full for full in self.names.values() if node_of(full) == name), None)
            raise Misfit(
                f"it was rewritten as {became.partition('?')[2]}"
                if became
                else "it was merged with another node, folded, or moved to the DPU"
            )
        if len({task.code for task in found}) > 1:
            raise Misfit("it became several different kernels")
        return found

    def require_no_strays(self, code: Code | None, owners: Collection[str], stock: Collection[str]) -> None:
        """A carrier's code may run only for known nodes, and each `stock` node that shares it must be there.

        Otherwise a part of the carrier has lost its name, or has absorbed an equal stock node.
        """
        users = {node_of(full) for task, full in self.names.items() if task.code == code}
        if strays := users - {*owners, *stock}:
            raise Misfit(f"a part of it may have been renamed to {min(strays)!r}")
        if absent := set(stock) - users:
            raise Misfit(f"it may have been merged with node {min(absent)}")

    def require_no_lookalikes(self, tasks: Sequence[ActTask]) -> None:
        """For a carrier whose attributes no other node has: only `tasks` may have them."""
        kinds = {(task.code, task.parameters.attributes) for task in tasks}
        for other in self.names.keys() - set(tasks):
            if (other.code, other.parameters.attributes) in kinds:
                raise Misfit(f"a part of it may have been renamed to {node_of(self.names[other])!r}")


def _by_kind(blob: BlobFile) -> dict[Hashable, list[ActTask]]:
    """The invocations, by their code, attributes and types."""
    texts = {
        code: blob.kernel(code).text for code in {task.code for task in blob.schedule.invocations} if code
    }
    kinds: dict[Hashable, list[ActTask]] = {}
    for task in blob.schedule.invocations:
        if task.code:
            dtypes = tuple(operand.dtype for operand in (*task.inputs, *task.outputs))
            kinds.setdefault((texts[task.code], task.parameters.attributes, dtypes), []).append(task)
    return kinds


def _chunks(blob: BlobFile, tasks: Sequence[ActTask]) -> list[Hashable]:
    def place(address: int) -> int | None:
        segment = blob.schedule.segment_at(range(address, address))
        return address if segment and segment.tile is not None else None

    return [tuple((place(o.address), o.shape, o.order) for o in (*t.inputs, *t.outputs)) for t in tasks]
