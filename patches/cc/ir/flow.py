"""Control flow graphs: block order and loops, for the SSA form and for machine code alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

T = TypeVar("T")
Node = TypeVar("Node", bound="_Node")


class _Node(Protocol):
    @property
    def successors(self: T) -> Sequence[T]: ...


def postorder(root: T, children: Callable[[T], Iterable[T]]) -> list[T]:
    order = []
    seen = {root}
    stack = [(root, iter(children(root)))]
    while stack:
        for child in stack[-1][1]:
            if child not in seen:
                seen.add(child)
                stack.append((child, iter(children(child))))
                break
        else:
            order.append(stack.pop()[0])
    return order


@dataclass(eq=False)
class Loop(Generic[Node]):
    header: Node
    latches: list[Node]
    blocks: set[Node]
    parent: Loop[Node] | None = None
    children: list[Loop[Node]] = field(default_factory=list)

    @property
    def depth(self) -> int:
        return 1 + (self.parent.depth if self.parent else 0)


class Flow(Generic[Node]):
    """The blocks that `entry` reaches. In `order`, each follows its dominators and loops stay together."""

    def __init__(self, entry: Node) -> None:
        self.order = postorder(entry, lambda block: block.successors[::-1])[::-1]
        self.predecessors: dict[Node, list[Node]] = {block: [] for block in self.order}
        for block in self.order:
            for successor in dict.fromkeys(block.successors):
                self.predecessors[successor].append(block)
        self.loops: list[Loop[Node]] = []  # outer ones first
        self.loop_of: dict[Node, Loop[Node]] = {}
        position = {block: index for index, block in enumerate(self.order)}
        for header in self.order:
            latches = [block for block in self.predecessors[header] if position[block] >= position[header]]
            if latches:
                self._add_loop(header, latches, entry)
        if self.loops:
            self.order = postorder(entry, self._exits_first)[::-1]

    def _exits_first(self, block: Node) -> list[Node]:
        return sorted(block.successors, key=self.depth, reverse=True)[::-1]

    def _add_loop(self, header: Node, latches: list[Node], entry: Node) -> None:
        blocks = {header}
        pending = list(latches)
        while pending:
            if (block := pending.pop()) not in blocks:
                blocks.add(block)
                pending += self.predecessors[block]
        if entry in blocks and entry is not header:  # a goto enters it from the side
            return
        loop = Loop(header, latches, blocks, self.loop_of.get(header))
        if loop.parent:
            loop.parent.children.append(loop)
        self.loops.append(loop)
        self.loop_of.update(dict.fromkeys(blocks, loop))

    def depth(self, block: Node) -> int:
        return self.loop_of[block].depth if block in self.loop_of else 0

    def dominators(self) -> dict[Node, set[Node]]:
        """For each block, those that lie on every path to it, itself included."""
        entry, *others = self.order
        found = {entry: {entry}}
        changed = True
        while changed:
            changed = False
            for block in others:
                known = [found[source] for source in self.predecessors[block] if source in found]
                common = set.intersection(*known) | {block}
                if common != found.get(block):
                    found[block] = common
                    changed = True
        return found

    def entrances(self, loop: Loop[Node]) -> list[Node]:
        return [block for block in self.predecessors[loop.header] if block not in loop.blocks]

    def body(self, loop: Loop[Node]) -> list[Node]:
        return [block for block in self.order if block in loop.blocks]
