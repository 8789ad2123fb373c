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
    order, seen, stack = [], {root}, [(root, iter(children(root)))]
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
            if latches := [
                block for block in self.predecessors[header] if position[block] >= position[header]
            ]:
                self._add_loop(header, latches, entry)
        if self.loops:
            self.order = postorder(entry, self._exits_first)[::-1]

    def _exits_first(self, block: Node) -> list[Node]:
        return sorted(block.successors, key=self.depth, reverse=True)[::-1]

    def _add_loop(self, header: Node, latches: list[Node], entry: Node) -> None:
        blocks, pending = {header}, list(latches)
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

    def entrances(self, loop: Loop[Node]) -> list[Node]:
        return [block for block in self.predecessors[loop.header] if block not in loop.blocks]

    def body(self, loop: Loop[Node]) -> list[Node]:
        return [block for block in self.order if block in loop.blocks]
