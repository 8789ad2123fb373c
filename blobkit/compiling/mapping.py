"""Which invocations belong to which node: by name, from a twin of the blob that was built for profiling.

The twin is not shipped, since it has other barriers and an extra output. Its names carry over only if both
builds have the same invocations on the same memory.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Sequence

from blobkit.compiling.strategies import Misfit
from blobkit.formats.blob import BlobFile
from blobkit.formats.profiling import invocation_names, node_of
from blobkit.formats.schedule import ActTask, Code

# What the compiler appends to a name when it only cuts an operation up. Anything else marks other work.
_ONLY_CUT = re.compile(
    r"(/(tile_\d+|cluster_\d+|slice_\d+|batch_\d+|output tile \[[\d, ]*\]|unrolled_\d+|vf_tile_\d+))*"
)
_CONVERSION = re.compile(r"/converted_to_\w+")


class Names:
    def __init__(self, blob: BlobFile, twin: BlobFile) -> None:
        self.blob, self.twin = blob, twin
        self.in_twin = _pair_up(blob, twin)
        names = invocation_names(twin) or []
        if self.in_twin is None or (self.in_twin and not names):
            self.names: dict[ActTask, str] | None = None
        else:
            self.names = {task: names[other.index] for task, other in self.in_twin.items()}

    def find(self, name: str, op: str, aliases: Collection[str] = ()) -> list[ActTask]:
        """The invocations of the `op` called `name`. A Convert may go by the name of one of `aliases`."""
        if self.names is None:
            raise Misfit("its profiling build came out differently, so no invocation can be named")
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
        users = {node_of(full) for task, full in (self.names or {}).items() if task.code == code}
        if strays := users - {*owners, *stock}:
            raise Misfit(f"a part of it may have been renamed to {min(strays)}")
        if absent := set(stock) - users:
            raise Misfit(f"it may have been merged with node {min(absent)}")


def _pair_up(blob: BlobFile, twin: BlobFile) -> dict[ActTask, ActTask] | None:
    own, others = ([task for task in one.schedule.invocations if task.code] for one in (blob, twin))
    if _identities(blob, own) != _identities(twin, others):
        return None
    return dict(zip(own, others, strict=True))


def _identities(blob: BlobFile, tasks: Sequence[ActTask]) -> list[Hashable]:
    def place(address: int) -> int | None:
        segment = blob.schedule.segment_at(range(address, address))
        return address if segment and segment.tile is not None else None

    texts = {code: blob.kernel(code).text for code in {task.code for task in tasks} if code}
    return [
        (
            texts[task.code],
            task.parameters.attributes,
            tuple((place(o.address), o.dtype, o.shape, o.order) for o in (*task.inputs, *task.outputs)),
        )
        for task in tasks
        if task.code
    ]
