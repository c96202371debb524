"""Layout inference, by the algorithm of Tilus.

Tilus sorts all pairs of instruction and rule, applies the first that proposes anything, and starts
again. A rule that declined can only change its mind when a layout near it becomes known, so a
priority queue that is refilled from those neighbours gives the same order in near-linear time.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

from lower.analysis.accesses import stride_order
from lower.context import Context
from lower.errors import LayoutError
from lower.layout.pins import pinned_layout
from lower.layout.rules import RULES, Rule, transfer_layout
from lower.layout.seeds import seed_strength
from lower.layout.shared import SharedLayout
from lower.layout.state import Layouts
from lower.layout.tensors import Instruction, Layout, Nest, Tensor, Transfer, tile_program
from lower.layout.validation import insert_conversions, validate
from tracer.ir import index
from tracer.ir.expr import Func


def infer_layouts(
    nests: list[Nest], scratch: frozenset[Func], context: Context, rules: Sequence[Rule] = RULES
) -> Layouts:
    """Values follow the tile of their nest, so they are left out unless an access turns it."""
    layouts = Layouts(tile_program(nests, scratch, has_values=False), context)
    _solve(layouts, pinned := _pinned(layouts), rules)
    transfers = (t for nest in nests if nest.axes[1:] for t in layouts.program.transfers[nest])
    if any(transfer_layout(t, layouts) is not layouts.known[t.nest] for t in transfers):
        layouts = Layouts(tile_program(nests, scratch, has_values=True), context)
        _solve(layouts, pinned, rules)
        insert_conversions(layouts)
    validate(layouts)
    return layouts


def _solve(layouts: Layouts, pinned: dict[Tensor, Layout], rules: Sequence[Rule]) -> None:
    solver = _Solver(layouts, rules)
    for tensor, layout in pinned.items():
        layouts.pinned.add(tensor)
        solver.record(tensor, layout, "pinned")
    solver.run()
    if stuck := [i for i in layouts.program.instructions if solver.is_open(i)]:
        lines = sorted({i.nest.statement.line for i in stuck})
        raise LayoutError(f"no rule gives a layout to {len(stuck)} instruction(s) of lines {lines}")


def _pinned(layouts: Layouts) -> dict[Tensor, Layout]:
    pinned: dict[Tensor, Layout] = {}
    pin = layouts.context.options.pin
    for nest, transfers in layouts.program.transfers.items():
        if pin and (layout := pin(nest.statement)):
            if len(layout.shape) != len(nest.axes):
                raise LayoutError(
                    f"line {nest.statement.line} has {len(nest.axes)} axes: {layout.summary}"
                )
            pinned[nest] = layout
        if layout := pinned_layout(nest):
            pinned[nest] = layout
        for t in (t for t in transfers if t.shared):
            # Collapsed axes count on the dense layout that the scratch was declared with.
            slopes = (index.slope(e, var) for e in t.access.index for var in nest.axes)
            if not t.access.is_indirect and None in slopes:
                pinned[t.access.func] = SharedLayout(tuple(stride_order(t.access.func)))
    for d in (d for nest in layouts.program.nests for d in nest.statement.definitions):
        for own in d.pins:
            if own.shared and d.func in layouts.program.scratch:
                pinned[d.func] = own.shared
    return pinned


class _Solver:
    def __init__(self, layouts: Layouts, rules: Sequence[Rule]) -> None:
        self.layouts, self.rules = layouts, rules
        self.instructions = layouts.program.instructions
        self.tensors = {i: set(i.tensors) for i in self.instructions}
        self.users: defaultdict[Tensor, list[int]] = defaultdict(list)
        for position, i in enumerate(self.instructions):
            for tensor in self.tensors[i]:
                self.users[tensor].append(position)
        self.has_choice = any(nest.axes[1:] for nest in layouts.program.nests)  # of axes
        self.queue: list[tuple[tuple[object, ...], int, int]] = []

    def is_open(self, i: Instruction) -> bool:
        return not self.layouts.known.keys() >= self.tensors[i]

    def record(self, tensor: Tensor, layout: Layout, rule: str) -> None:
        self.layouts.known[tensor] = layout
        self.layouts.chosen_by[tensor] = rule
        self._enqueue(self.users[tensor])

    def _enqueue(self, positions: Iterable[int]) -> None:
        known = self.layouts.known
        for position in positions:
            if not self.is_open(i := self.instructions[position]):
                continue
            touched = not known.keys().isdisjoint(self.tensors[i])
            for rank, rule in enumerate(self.rules):
                if not isinstance(i, rule.applies_to):
                    continue
                if rule.seeds or rule.last_resort:
                    if i.nest in known:
                        continue
                elif not touched:
                    continue
                weakness: list[int] = []
                if rule.seeds and self.has_choice and isinstance(i, Transfer):
                    weakness = [-n for n in seed_strength(i, self.layouts)]
                # Known layouts spread as far as they can before a new seed is planted.
                key = (rule.last_resort, not touched, rank, weakness, -position)
                heapq.heappush(self.queue, (key, position, rank))

    def run(self) -> None:
        self._enqueue(p for p, i in enumerate(self.instructions) if isinstance(i, Transfer))
        while self.queue:
            _, position, rank = heapq.heappop(self.queue)
            if self.is_open(i := self.instructions[position]):
                rule = self.rules[rank]
                for tensor, layout in rule.propose(i, self.layouts).items():
                    if tensor not in self.layouts.known:
                        self.record(tensor, layout, rule.propose.__name__.replace("_", " "))
