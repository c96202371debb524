"""Making one procedure of matching runs, and a call in place of each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from lower.analysis.accesses import constant_fill
from lower.analysis.calls import Procedure
from lower.analysis.coverage import sweeps
from lower.analysis.effects import bound_in, effects, own_effects
from lower.schedule.repeats.listing import Listing, Name, count_mentions, names_used
from lower.schedule.repeats.matching import Hole, Match, differences
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases, SlotGraph
from tracer.ir.expr import BOOL, INDEX, TRUE, Const, Expr, Func, Sym, apply, const, read
from tracer.ir.ops import OPS
from tracer.ir.program import (
    RERUN,
    UNDO,
    Allocate,
    Block,
    Check,
    Exit,
    Extern,
    Let,
    Operand,
    Program,
    Quiet,
    Realize,
    Slot,
    Statement,
    Take,
    scalar_store,
)
from tracer.ir.records import replace
from tracer.ir.rewrite import postorder, rebuild, substitute
from tracer.ir.routines.table import READ, RETURNED, UPDATED, VALUE, WRITTEN
from tracer.ir.walk import (
    exits_in,
    exprs_of,
    find_all,
    map_blocks,
    map_operands,
    may_undo,
    statements_in,
)

_CODE = np.dtype(np.int32)


class Outline:
    """The border between some matching runs and the rest of their program.

    All names are those of the model, which is the first match.
    """

    def __init__(self, listing: Listing, aliases: Aliases, matches: Sequence[Match]) -> None:
        self.listing, self.aliases, self.matches = listing, aliases, matches
        self.model = model = matches[0]
        self.body = listing.run(model.start, model.length)
        self.bound = bound_in(self.body)
        self._slots = SlotGraph(self.body)
        self.written = self._reached(func for s in self.body for func in effects(s).writes)
        funcs = [name for name in model.names if isinstance(name, Func)]
        self.given = [func for func in funcs if not model.is_own(func)]
        self.fresh = [func for func in funcs if model.is_own(func) and func not in self.bound]
        own = [*self.fresh, *(n for n in model.names if n in self.bound or isinstance(n, Slot))]
        wanted = {name for match in matches for name in self._used_elsewhere(match, own)}
        self.results = [name for name in own if name in wanted]

    def _reached(self, writes: Iterable[Func]) -> set[Func]:
        """A write to what a loop or a branch has chosen may go to any of the choices."""
        found = {*writes}
        return found | {f for f in self._slots.origins(found) if isinstance(f, Func)}

    def _used_elsewhere(self, match: Match, own: Sequence[Name]) -> Iterator[Name]:
        made = (self.listing.allocates[match.names[func]] for func in self.fresh)
        inside = count_mentions((*self.listing.run(match.start, match.length), *made))
        return (n for n in own if self.listing.mentions[match.names[n]] > inside[match.names[n]])

    def obstacle(self, is_undoable: bool) -> int | None:
        """The position of the first statement that has to stay in the caller."""
        stuck = {*self._stuck_results(), *self._overlapping()}
        if is_undoable:  # the caller saves whole arrays, so it would restore too many elements
            stuck.update(f for f in self.given if f in self.written and not self._is_replaced(f))
        for position, s in enumerate(self.body if stuck else ()):
            for t in statements_in((s,)):
                touched = {*names_used(t)} - {*self.given} | self._reached(own_effects(t).writes)
                if stuck & (touched | own_effects(t).binds):
                    return position
        return None

    def _stuck_results(self) -> Iterator[Name]:
        """The caller allocates an array that it is to get, so must know its shape beforehand."""
        taken = {s.func for s in find_all(Take, self.body)}
        for name in self.results:
            if isinstance(name, Slot) or name in taken:
                yield name
            elif isinstance(name, Func):
                is_unknown = any(e.free & self.bound for e in name.extents + name.strides)
                if is_unknown or self._may_stay_blank(name):
                    yield name

    def _may_stay_blank(self, func: Func) -> bool:
        """Then `zero_lazily` needs to see its Allocate and its fill together."""
        writers = tuple(s for s in self.body if func in effects(s).writes)
        is_filled = any(isinstance(s, Realize) and constant_fill(s) for s in writers[:1])
        return is_filled and not any(a.writes for _, a in sweeps(writers[1:], only=func))

    def _overlapping(self) -> Iterator[Func]:
        for a, b in combinations(self.given, 2) if self.written.intersection(self.given) else ():
            changed = self.written & {a, b}
            if changed and any(m.names[a] in self.aliases.of(m.names[b]) for m in self.matches):
                yield from changed

    def _is_replaced(self, func: Func) -> bool:
        """Whether every element is assigned, or else the caller's caller sees none."""
        if not any(self.aliases.visible(match.names[func]) for match in self.matches):
            return True
        return any(
            (d.func, d.index, d.where) == (func, tuple([r.var for r in s.domain]), TRUE)
            and tuple([r.extent for r in s.domain]) == func.extents
            for s in self.body
            if isinstance(s, Realize)
            for d in s.definitions
        )

    @cached_property
    def arrays_made(self) -> list[Func]:
        return [name for name in self.results if isinstance(name, Func)]

    @cached_property
    def _cells(self) -> dict[Sym, Func]:
        """A number is handed back in one of these."""
        numbers = (name for name in self.results if isinstance(name, Sym))
        return {sym: index.dense_func(sym.name, sym.dtype) for sym in numbers}

    @cached_property
    def _syms(self) -> list[Sym]:
        return [n for n in self.model.names if isinstance(n, Sym) and n not in self.bound]

    @cached_property
    def _holes(self) -> dict[Hole, Sym]:
        holes = differences(self.matches)
        return {hole: Sym("given", self.model.holes[hole].dtype) for hole in holes}

    def procedure(self, name: str) -> Procedure:
        uses = [UPDATED if func in self.written else READ for func in self.given]
        uses += WRITTEN * (len(self.arrays_made) + len(self._cells))
        uses += VALUE * (len(self._syms) + len(self._holes))
        uses += RETURNED * any(exits_in(self.body))
        weight = self.listing.weight(self.model.start, self.model.length)
        return Procedure.of(self._program(), name, "".join(uses), weight)

    def _program(self) -> Program:
        waiting = {func for func in self.fresh if func not in self.arrays_made}
        body: list[Statement] = []
        for s in _without_allocates(self.body, {*self.arrays_made}):
            first_used = sorted(waiting & effects(s).funcs, key=self.fresh.index)
            waiting.difference_update(first_used)
            body += *map(self.listing.allocates.__getitem__, first_used), self._general(s)
        line = self.body[-1].line
        body += [scalar_store(cell, (), sym, line) for sym, cell in self._cells.items()]
        unsure = self.listing.facts[0].maybe_unallocated
        return Program(
            (*self.given, *self.arrays_made, *self._cells.values()),
            (*self._syms, *self._holes.values()),
            (*body, Exit(0, line=line)),
            self._facts(),
            maybe_unallocated=tuple(
                f for f in self.given if any(m.names[f] in unsure for m in self.matches)
            ),
        )

    def _facts(self) -> tuple[Expr, ...]:
        """What is known of the parameters at every call."""
        syms, facts = frozenset(self._syms), self.listing.facts[self.model.start]
        candidates = sorted((c for c in facts.known if c.free <= syms), key=lambda c: c.serial)
        for sym in (sym for sym in self._syms if sym.dtype == INDEX):
            lows, highs = facts.limits_of(sym)
            candidates += (index.at_least(sym, e) for e in (*map(index.of, range(3)), *lows))
            candidates += (index.at_least(e, sym) for e in highs)

        def holds(condition: Expr, match: Match) -> bool:
            theirs = substitute(condition, {sym: match.names[sym] for sym in condition.free})
            return bool(self.listing.facts[match.start].decide(theirs))

        plain = (c for c in dict.fromkeys(candidates) if c.free and c.free <= syms)
        return tuple(c for c in plain if all(holds(c, match) for match in self.matches))

    def _general(self, s: Statement) -> Statement:
        """With a parameter in each hole. A failure is only reported: the caller does the rest."""
        if isinstance(s, Exit):
            return Exit(RERUN, line=s.line)
        if isinstance(s, Check):
            s = replace(s, failure=Exit(RERUN, line=s.failure.line))
        if self._holes:
            if isinstance(s, Extern):
                s = replace(s, arguments=tuple(map(self._shifted, s.arguments)))
            s = map_operands(s, self._with_parameters(exprs_of(s)).__getitem__)
        return map_blocks(s, lambda block: tuple(map(self._general, block)))

    def _shifted(self, x: Operand | Expr) -> Operand | Expr:
        if isinstance(x, Operand) and (shift := self._holes.get((x, 0))):
            return replace(x, offset=index.add(x.offset, shift))
        return x

    def _with_parameters(self, exprs: Sequence[Expr]) -> dict[Expr, Expr]:
        done: dict[Expr, Expr] = {}
        for node in postorder(exprs):
            args = [done[a] for a in node.args]
            for k, old in enumerate(args):
                if given := self._holes.get((node, k)):
                    is_number = isinstance(old, Const) and old.dtype != INDEX
                    args[k] = given if is_number else index.add(old, given)
            done[node] = rebuild(node, args)
        return done

    def call(self, procedure: Procedure, match: Match) -> Block:
        """What stands in place of the run, and of the Allocates of its fresh Funcs."""
        run = self.listing.run(match.start, match.length)
        names, line = match.names, run[-1].line
        cells = {names[sym]: replace(cell) for sym, cell in self._cells.items()}
        made = [*(names[func] for func in self.arrays_made), *cells.values()]
        arguments: list[Operand | Expr] = [_whole(names[func]) for func in self.given]
        arguments += *map(_whole, made), *(names[sym] for sym in self._syms)
        arguments += (match.holes[hole] for hole in self._holes)
        after: list[Statement] = [Let(sym, read(cell), line=line) for sym, cell in cells.items()]
        if RETURNED in procedure.uses:
            made.append(code := index.dense_func("code", _CODE))
            arguments.append(_whole(code))
            is_done = apply(OPS["equal"], (read(code), const(0, _CODE)), BOOL)
            failure = Exit(UNDO if may_undo(run) else RERUN, line=line)
            after.insert(0, Check(is_done, failure, line=line))
        allocates = [Allocate(func, line=line) for func in made]
        return (*allocates, Extern(procedure, tuple(arguments), line=line), *after)


def _whole(func: Func) -> Operand:
    return Operand(func, index.ZERO, func.extents, func.strides)


def _without_allocates(block: Block, funcs: set[Func]) -> Block:
    """What a Quiet allocates stays bound after it, so may be a result."""
    kept = (s for s in block if not (isinstance(s, Allocate) and s.func in funcs))
    return tuple(
        map_blocks(s, lambda b: _without_allocates(b, funcs)) if isinstance(s, Quiet) else s
        for s in kept
    )
