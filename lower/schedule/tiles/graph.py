"""The order that a block's statements must keep, as a graph whose nodes can be merged."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from lower.analysis.effects import effects
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.program import Block, Check, Exit, Leave
from tracer.ir.walk import statements_in

# Stand-ins that statements read and write like Funcs, to keep orders that no data implies.
_CONTROL = "whether later statements run"
_CALLER = "what the caller would see after a failed Check"
_SLOTS = "all Slots"


def _needs(block: Block, aliases: Aliases) -> Iterator[set[int]]:
    """For each statement, the earlier ones that it must follow."""
    writer: dict[object, int] = {}
    readers: defaultdict[object, list[int]] = defaultdict(list)
    for position, s in enumerate(block):
        used = effects(s)
        reads: set[object] = {_CONTROL, *used.reads, *used.syms}
        writes: set[object] = {*used.binds, *aliases.of_all(used.writes)}
        if any(map(aliases.visible, used.writes)):
            reads.add(_CALLER)
        if used.checks:
            writes.add(_CALLER)
        if used.uses_slots:
            writes.add(_SLOTS)
        needs = {writer[name] for name in reads | writes if name in writer}
        if used.diverts:
            # What comes before a mere Check may still sink below it, to join later statements.
            jumps = (t for t in statements_in((s,)) if isinstance(t, Exit | Leave))
            if not isinstance(s, Check) and any(jumps):
                needs.update(readers[_CONTROL])
                readers[_CONTROL].clear()
            writer[_CONTROL] = position
        for name in writes:
            needs.update(readers.pop(name, ()))
            writer[name] = position
        for name in reads - writes:
            readers[name].append(position)
        yield needs


def _members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


class Graph:
    """Nodes are positions in the block. A cluster is named by its last node."""

    def __init__(self, block: Block, aliases: Aliases) -> None:
        self.needs = list(_needs(block, aliases))
        self.followers: list[list[int]] = [[] for _ in block]
        self.cluster = list(range(len(block)))
        self.members = {node: [node] for node in self.cluster}
        self._above = [0] * len(block)  # bit sets of all that comes before, and after
        self._below = [0] * len(block)
        for node, needs in enumerate(self.needs):
            for need in needs:
                self._above[node] |= self._above[need] | 1 << need
                self.followers[need].append(node)
        for node in reversed(self.cluster):
            for follower in self.followers[node]:
                self._below[node] |= self._below[follower] | 1 << follower

    def nodes(self, clusters: Iterable[int]) -> list[int]:
        return sorted(node for c in clusters for node in self.members[c])

    def _extent(self, nodes: list[int]) -> tuple[int, int, int]:
        inside = above = below = 0
        for node in nodes:
            inside |= 1 << node
            above |= self._above[node]
            below |= self._below[node]
        return inside, above & ~inside, below & ~inside

    def between(self, nodes: list[int]) -> int | None:
        """A node that would have to run both after and before these, if they ran as one."""
        _, above, below = self._extent(nodes)
        return next(_members(above & below), None)

    def merge(self, nodes: list[int]) -> int:
        inside, above, below = self._extent(nodes)
        for node in _members(above):
            self._below[node] |= inside | below
        for node in _members(below):
            self._above[node] |= inside | above
        for node in nodes:
            self.members.pop(node, None)
            self.cluster[node] = nodes[-1]
            self._above[node], self._below[node] = above, below
        self.members[nodes[-1]] = nodes
        return nodes[-1]

    def with_siblings(self, keys: Mapping[int, object]) -> Iterator[list[int]]:
        """The nodes in a valid order. Those with equal keys go together, if none needs another."""
        latest: dict[object, int] = {}
        for node, key in keys.items():
            if key in latest:
                nodes = self.nodes([self.cluster[latest[key]], node])
                if self.between(nodes) is None and self.needs[node].isdisjoint(nodes):
                    self.merge(nodes)
            latest[key] = node
        return (self.members[cluster] for cluster in self.in_order())

    def in_order(self) -> Iterator[int]:
        """The clusters in a valid order that stays close to the block's own."""
        if len(self.members) == len(self.cluster):
            yield from self.cluster
            return
        waiting = {
            c: {self.cluster[need] for node in nodes for need in self.needs[node]} - {c}
            for c, nodes in self.members.items()
        }
        ready = sorted(c for c, needs in waiting.items() if not needs)
        while ready:
            yield (c := heapq.heappop(ready))
            for node in self.members[c]:
                for follower in {self.cluster[f] for f in self.followers[node]}:
                    if c in waiting[follower]:
                        waiting[follower].remove(c)
                        if not waiting[follower]:
                            heapq.heappush(ready, follower)
