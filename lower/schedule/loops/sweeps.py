"""A time loop in the form that `tile_time` needs: statements that each work on a few rows.

The arrays that a turn takes from Slots or allocates become a fixed set of buffers, which change
their roles from one turn to the next.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

from lower.analysis.accesses import (
    Access,
    accesses,
    exprs_in,
    extent_of,
    is_conditional,
    is_scatter,
    is_small,
    pure_axes,
    shifted_axis,
    stride_order,
)
from lower.analysis.effects import bound_in, effects, mentions, own_effects
from lower.analysis.lifetimes import MOST_KEPT
from lower.analysis.pins import has_user_schedule
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Choose, Expr, Func, Sym, is_op, negation, read
from tracer.ir.program import (
    Allocate,
    Block,
    Check,
    For,
    Hold,
    If,
    Let,
    Realize,
    Slot,
    Statement,
    Take,
)
from tracer.ir.records import record
from tracer.ir.redirect import renamed
from tracer.ir.rewrite import reads_in, substitute, substituter
from tracer.ir.walk import find_all, map_blocks, map_operands, statements_in

_MOST_REACH = 8  # rows
_MOST_STATEMENTS = 96
_MOST_PATHS = 2000
_LEAST_ROWS = 32


class NoSweep(Exception):
    """The loop does not have that form."""


@record(frozen=True)
class Buffers:
    """Each is known by the Func that stands for it in a turn."""

    slots: dict[Func, Slot]  # that holds it as a turn starts
    successors: dict[Func, Func]  # what it is in the next turn
    fresh: list[Func]  # which the loop allocated in every turn
    replaced: list[Func]  # whose first storage the loop never wrote to, so they start as copies
    left_in: dict[Slot, Func]  # for the code after the loop

    def takes(self, slots: dict[Func, Slot]) -> Block:
        return tuple(Take(func, slot) for func, slot in slots.items())

    def holds(self, slots: dict[Func, Slot]) -> Block:
        moved = ((f, g) for f, g in self.successors.items() if f is not g)
        return tuple(Hold(slots[g], f, index.ZERO) for f, g in moved)

    def later(self, func: Func) -> list[Func]:
        """What a Func's storage is called in each following turn, until it has that name again."""
        names = [self.successors.get(func, func)]
        while names[-1] is not func:
            names.append(self.successors[names[-1]])
        return names


class Rows(NamedTuple):
    """Where a statement works. Without an axis, that is one row."""

    position: Expr
    axis: Sym | None
    offsets: list[tuple[Access, int]]  # from the position, of each access to an array that changes
    wraps: bool


@record(frozen=True)
class Sweep:
    body: Block  # Realizes, and the Lets, Ifs and Checks that read nothing which changes
    buffers: Buffers
    rows: dict[Realize, Rows]
    dims: dict[Func, int]  # along which the rows of each array that changes are counted
    height: Expr  # the most rows that one of those has
    wraps: bool  # some offsets count from the last row on to the first, or back


def as_sweep(loop: For, facts: Facts, aliases: Aliases) -> Sweep:
    _require_plain(loop)
    body, buffers = _with_buffers(loop, facts, aliases)
    written = {f for s in body for f in effects(s).writes}
    changing = written | {g for f in written for g in buffers.later(f)}
    body = _with_reads_inlined(body, changing)
    _require_no_waiting(body, loop.var)
    nests = list(find_all(Realize, body))
    uses = mentions(tuple(nests))
    records = (s.definitions[0].func for s in nests if _is_record(s, loop, facts))
    changing -= {f for f in records if uses[f] == 1 and f not in buffers.slots}
    dims, edges = _row_numbers(nests, changing, buffers, bound_in((loop,)))
    height = reduce(index.maximum, [f.extents[dim] for f, dim in dims.items()] or [index.ONE])
    rows = {s: _rows(s, dims, edges, height, facts) for s in nests}
    if not any(r.axis for r in rows.values()):
        raise NoSweep
    return Sweep(body, buffers, rows, dims, height, any(r.wraps for r in rows.values()))


def _require_plain(loop: For) -> None:
    for count, s in enumerate(statements_in(loop.body)):
        if isinstance(s, Realize):
            is_plain = not has_user_schedule(s.definitions[0])
        else:
            is_plain = type(s) in (Let, If) or (
                type(s) in (Allocate, Take, Hold, Check) and s in loop.body
            )
        if not is_plain or count > _MOST_STATEMENTS:
            raise NoSweep


def _with_buffers(loop: For, facts: Facts, aliases: Aliases) -> tuple[Block, Buffers]:
    """The body without its Takes, Holds and Allocates, and with one name for each buffer."""
    slots: dict[Func, Slot] = {}
    held: dict[Slot, Func] = {}
    names: dict[Func, Func] = {}
    for s in loop.body:
        if isinstance(s, Take | Allocate):
            if isinstance(s, Take) and s.slot not in held:
                slots[s.func], held[s.slot] = s.slot, s.func
            names[s.func] = held[s.slot] if isinstance(s, Take) else s.func
        elif isinstance(s, Hold):
            if s.func not in names or s.offset is not index.ZERO:
                raise NoSweep
            held[s.slot] = names[s.func]
    successors = {held[slot]: func for func, slot in slots.items()}
    if len(successors) < len(slots):
        raise NoSweep  # two Slots come to share an array
    fresh, replaced = [s.func for s in loop.body if isinstance(s, Allocate)], []
    for func in fresh:  # it takes the place of the array that the turn lets go of
        last = func
        while last in successors:
            replaced.append(last := successors[last])
        successors[last] = func
    used, inner = effects(loop), bound_in((loop,))
    written = {names.get(f, f) for f in used.writes}
    alike = all(f.is_like(g) for f, g in (*names.items(), *successors.items()))
    steady = all(inner.isdisjoint(e.free) for f in names for e in (*f.extents, *f.strides))
    if not (alike and steady and written.isdisjoint(replaced)):
        raise NoSweep
    if not facts.maybe_unallocated.isdisjoint(replaced):
        raise NoSweep
    for func in used.writes.difference(fresh):
        if len({names.get(f, f) for f in aliases.of(func) & used.funcs}) > 1:
            raise NoSweep
    left_in = {slot: func for slot, func in held.items() if slot not in slots.values()}
    slots |= {func: Slot(func.name) for func in fresh}
    rest = (s for s in loop.body if not isinstance(s, Take | Hold | Allocate))
    body = tuple(renamed(s, {f: g for f, g in names.items() if f is not g}) for s in rest)
    return body, Buffers(slots, successors, fresh, replaced, left_in)


def _with_reads_inlined(body: Block, changing: set[Func]) -> Block:
    """An element that changes is read by the statement that uses it, since that has a row."""
    values: dict[Sym, Expr] = {}
    stale: set[Sym] = set()

    def inlined(block: Block) -> Block:
        result: list[Statement] = []
        for s in block:
            if not stale.isdisjoint(own_effects(s).syms):
                raise NoSweep
            s = map_operands(s, substituter(values))
            reads_state = not changing.isdisjoint(own_effects(s).funcs)
            if isinstance(s, Realize):
                stale.update(sym for sym, e in values.items() if e.funcs & effects(s).writes)
            elif isinstance(s, Let) and reads_state:
                values[s.sym] = s.value
                continue
            elif reads_state:
                raise NoSweep
            result.append(map_blocks(s, inlined))
        return tuple(result)

    return inlined(body)


def _require_no_waiting(body: Block, counter: Sym) -> None:
    """Checks are made ahead of their turns, which would miss a flag that another thread sets."""
    flags: set[Sym] = set()
    for s in body:
        if isinstance(s, Let | Check):
            e = s.value if isinstance(s, Let) else s.condition
            if flags & e.free or any(counter not in r.free for r in reads_in([e])):
                if isinstance(s, Check):
                    raise NoSweep
                flags.add(s.sym)


def _is_record(s: Realize, loop: For, facts: Facts) -> bool:
    """Whether its writes keep their order without a row, as those of `history[t] = u[2]` do."""
    (d,), varying = s.definitions, bound_in((loop,))
    if d.combine or is_conditional(s) or d.func in d.value.funcs or is_scatter(s, d, facts):
        return False
    stays = not s.domain and all(a.writes or varying.isdisjoint(a.free) for a in accesses(s))
    return stays or any(index.static(index.sub(e, loop.var)) is not None for e in d.index)


class _Edge(NamedTuple):
    """A temporary that is made from a few rows, and counts as lying in those."""

    dim: int | None
    origin: Expr


def _row_numbers(
    nests: list[Realize], changing: set[Func], buffers: Buffers, varying: set[Sym | Func]
) -> tuple[dict[Func, int], dict[Func, _Edge]]:
    dims = {func: _row_dimension(func) for func in sorted(changing, key=lambda f: f.name)}
    edges: dict[Func, _Edge] = {}
    for func in (f for f in buffers.fresh if f in changing and buffers.later(f) == [f]):
        writers = [s for s in nests if func in effects(s).writes]
        if len(writers) != 1 or is_conditional(s := writers[0]) or (own := pure_axes(s)) is None:
            continue
        sources = (a for a in accesses(s) if not a.writes)
        rows = (row for a in sources if (row := _row_of(a, dims, edges)) is not None)
        if (row := next(rows, None)) is None or row.funcs or row.free & varying:
            continue
        axes = [var for var in own if var in row.free]
        if not axes:
            edges[func] = _Edge(None, row)
        elif (found := shifted_axis(row, axes)) and is_small(extent_of(s, found[0])):
            edges[func] = _Edge(own[found[0]], found[1])
    whole = {func: dim for func, dim in dims.items() if func not in edges and dim is not None}
    if len(whole) + len(edges) < len(dims) or len({*buffers.fresh} - {*edges}) > MOST_KEPT:
        raise NoSweep
    return whole, edges


def _row_dimension(func: Func) -> int | None:
    dim = next((dim for dim in stride_order(func) if not is_small(func.extents[dim])), None)
    is_short = dim is None or (index.static(func.extents[dim]) or _LEAST_ROWS) < _LEAST_ROWS
    return None if is_short else dim


def _row_of(a: Access, dims: Mapping[Func, int | None], edges: dict[Func, _Edge]) -> Expr | None:
    dim, origin = edges.get(a.func) or (dims.get(a.func), None)
    return origin if dim is None else index.add(a.index[dim], origin or 0)


def _rows(
    s: Realize, dims: dict[Func, int], edges: dict[Func, _Edge], height: Expr, facts: Facts
) -> Rows:
    found = {a: row for a in accesses(s) if (row := _row_of(a, dims, edges)) is not None}
    position = next(reversed(found.values()), index.ZERO)  # the write comes last
    axes = [r.var for r in s.domain if r.var in position.free]
    steps = [index.slope(position, var) for var in axes]
    if position.funcs or axes[1:] or not all(e and (index.static(e) or 0) > 0 for e in steps):
        raise NoSweep
    if any(r.extent.funcs for r in s.domain):
        raise NoSweep
    axis, offsets, wraps = axes[0] if axes else None, [], False
    for a, row in found.items():
        for case in _cases(index.sub(row, position), a, s, axis, facts):
            offset, laps = _around(case, height)
            offsets.append((a, offset))
            wraps |= laps
    return Rows(position, axis, offsets, wraps)


def _cases(gap: Expr, a: Access, s: Realize, axis: Sym | None, facts: Facts) -> list[Expr]:
    """The gap between two rows, which may depend on the axis if only a border makes the access."""
    if axis is None or axis not in gap.free or a.writes:
        return [gap]
    end = extent_of(s, axis)
    inside = facts.assuming(index.within(axis, 0, end))
    cases: list[Expr] = []
    for path in _paths_to(read(a.func, a.index), s, axis):
        known = inside.assuming(*path)
        if known.at_least(_MOST_REACH - 1, axis):
            rows = [index.of(n) for n in range(_MOST_REACH)]
        elif known.at_least(axis, index.sub(end, _MOST_REACH)):
            rows = [index.sub(end, n + 1) for n in range(_MOST_REACH)]
        else:
            return [gap]
        rows = [row for row in rows if known.decide(index.equal(axis, row)) is not False]
        cases += [substitute(gap, {axis: row}) for row in rows]
    return cases


def _paths_to(goal: Expr, s: Realize, axis: Sym) -> set[frozenset[Expr]]:
    """For each way in which the statement comes to evaluate a read, the tests of the axis on it."""
    todo = [(e, frozenset[Expr]()) for e in exprs_in(s.definitions)]
    seen = set(todo)
    for e, path in todo:
        below = [(a, path) for a in e.args]
        if isinstance(e, Choose) and axis in (test := e.args[0]).free and not test.funcs:
            below[1:] = (e.args[1], path | {test}), (e.args[2], path | {negation(test)})
        new = [pair for pair in below if goal.funcs <= pair[0].funcs and pair not in seen]
        seen.update(new)
        todo += new
        if len(todo) > _MOST_PATHS:
            raise NoSweep
    return {path for e, path in todo if e is goal}


def _around(gap: Expr, height: Expr) -> tuple[int, bool]:
    """A gap as a few rows, and whether that is by way of the place where the two ends meet."""
    whole_laps = [e for e in gap.args if is_op(e, "remainder") and e.args[1] is height]
    for e in whole_laps:
        slope, rest = index.split(gap, e)
        gap = index.add(index.mul(slope, _as_index(e.args[0])), rest)
    for laps in (0, 1, -1):
        offset = index.static(index.add(gap, index.mul(height, laps)))
        if offset is not None and abs(offset) <= _MOST_REACH:
            return offset, bool(laps or whole_laps)
    raise NoSweep


def _as_index(e: Expr) -> Expr:
    """NumPy's sums of positions, as those of `np.arange(n) + 1`, in the normal form."""
    if is_op(e, "add") or is_op(e, "subtract"):
        return (index.add if is_op(e, "add") else index.sub)(*map(_as_index, e.args))
    return e
