"""What makes one turn of a loop depend on another, and how many turns apart the two are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from math import gcd
from typing import Any, TypeAlias

from lower.analysis.accesses import Access, accesses
from lower.analysis.effects import bound_in, effects
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import INDEX, Expr, Func, Sym, all_of
from tracer.ir.program import (
    RERUN,
    UNDO,
    Allocate,
    Block,
    Check,
    For,
    If,
    Leave,
    Let,
    Realize,
    Scope,
)
from tracer.ir.records import record
from tracer.ir.rewrite import reads_in, substituter
from tracer.ir.walk import blocks_of, escapes, exprs_of, find_all, statements_in

# For each loop of a nest, outermost first, a number of turns; None if it may be any.
Distance: TypeAlias = tuple[int | None, ...]
# Conditions, each as a function and its operands. Distances settle most questions without them.
_Given: TypeAlias = tuple[tuple[Any, ...], ...]

_MAX_PAIRS = 400  # of accesses to one Func; with more, it counts as carried


@record(frozen=True)
class Touch:
    access: Access
    given: _Given  # what is known of the Syms that are bound inside the loop

    @property
    def conditions(self) -> list[Expr]:
        return [relation(*operands) for relation, *operands in self.given]


def touches(block: Block, given: _Given = ()) -> Iterator[Touch]:
    for s in block:
        if isinstance(s, Realize):
            inside = (*given, *[(index.within, r.var, 0, r.extent) for r in s.domain])
            if len(s.definitions) == 1 and s.definitions[0].initial is None:
                inside += () if (mask := s.definitions[0].where).funcs else ((all_of, mask),)
            yield from (Touch(access, inside) for access in accesses(s))
            continue
        if effects(s).funcs:
            yield from [Touch(Access(r.func, r.args), given) for r in reads_in(exprs_of(s))]
            counter = [(index.within, s.var, 0, s.extent)] if isinstance(s, For) else []
            for body in blocks_of(s):
                yield from touches(body, (*given, *counter))
        if isinstance(s, Let) and s.sym.dtype == INDEX and not s.value.funcs:
            given = (*given, (index.equal, s.sym, s.value))


def carried_funcs(loop: For, facts: Facts, aliases: Aliases) -> set[Func]:
    """The Funcs from outside in which one turn may write an element that another turn touches."""
    return set(each_carried(loop, facts, aliases))


def each_carried(loop: For, facts: Facts, aliases: Aliases) -> Iterator[Func]:
    """Those that take no proof come first, since one is often all that the caller needs."""
    used = effects(loop)
    written = sorted(used.writes - bound_in(loop.body), key=lambda func: (func.ndim, func.name))
    unsettled = []
    for func in written:
        if not func.ndim or func in used.exposes or (aliases.of(func) - {func}) & used.funcs:
            yield func
        else:
            unsettled.append(func)
    by_func: defaultdict[Func, dict[Touch, None]] = defaultdict(dict)
    for touch in touches(loop.body):
        by_func[touch.access.func][touch] = None
    turns = TwoTurns(loop, facts)
    for func in unsettled:
        pairs = [(w, t) for w in by_func[func] if w.access.writes for t in by_func[func]]
        if len(pairs) > _MAX_PAIRS or not all(turns.never_meet(w, t) for w, t in pairs):
            yield func


def varying_in(block: Block) -> set[Sym]:
    """The Syms that may take several values while the block runs."""
    nests = find_all(Realize, block)
    axes = {r.var for s in nests for r in s.domain}
    return axes | {s for s in bound_in(block) if isinstance(s, Sym)}


def distance(
    a: Access, b: Access, counters: Sequence[Sym], varying: Collection[Sym]
) -> Distance | None:
    """The turns from one in which `a` touches an element to one in which `b` does.

    None if there are no such turns. A subscript says nothing if it has one of the `varying` Syms,
    or if the two differ by more than a constant.
    """
    equations: list[tuple[dict[Sym, int], int]] = []  # the sum of step * turns is the gap
    for x, y in zip(a.index, b.index, strict=True):
        if x.funcs or y.funcs or not (x.free | y.free).isdisjoint(varying):
            continue
        slopes = {var: index.slope(x, var) for var in counters if var in x.free}
        steps = {var: n for var, e in slopes.items() if e and (n := index.static(e))}
        if (gap := index.static(index.sub(x, y))) is not None and len(steps) == len(slopes):
            equations.append((steps, gap))
    known: dict[Sym, int] = {}
    for steps, gap in equations * len(counters):  # each round settles a counter, if any can
        gap -= sum(step * known[var] for var, step in steps.items() if var in known)
        unknown = [var for var in steps if var not in known]
        divisor = gcd(*[steps[var] for var in unknown])
        if gap % divisor if divisor else gap:
            return None
        if len(unknown) == 1:
            known[unknown[0]] = gap // steps[unknown[0]]
    return tuple(map(known.get, counters))


class TwoTurns:
    """Some turn of a loop, and a later one."""

    def __init__(self, loop: For, facts: Facts) -> None:
        self.var, self.varying = loop.var, varying_in(loop.body)
        gap = Sym("gap")
        later = index.add(loop.var, 1, gap)
        self.facts = facts.assuming(
            index.at_least(loop.var, 0), index.at_least(gap, 0), index.less(later, loop.extent)
        ).assuming(index.less(loop.var, loop.extent))
        others = {s: Sym(s.name, s.dtype) for s in sorted(self.varying, key=lambda s: s.serial)}
        self.in_later_turn = substituter({**others, loop.var: later})

    def never_meet(self, a: Touch, b: Touch) -> bool:
        if distance(a.access, b.access, [self.var], self.varying) in (None, (0,)):
            return True
        return self._apart(a, b) and self._apart(b, a)

    def may_follow(self, first: Touch, second: Touch) -> bool:
        """Whether `second` may touch an element that `first` did in an earlier turn."""
        found = distance(first.access, second.access, [self.var], self.varying)
        if found is None:
            return False
        return not self._apart(first, second) if found[0] is None else found[0] > 0

    def _apart(self, first: Touch, second: Touch) -> bool:
        later = self.in_later_turn
        facts = self.facts.assuming(*first.conditions, *map(later, second.conditions))
        pairs = zip(first.access.index, second.access.index, strict=True)
        gaps = [index.sub(x, later(y)) for x, y in pairs if not x.funcs and not y.funcs]
        return any(facts.at_least(gap, 1) or facts.at_least(-1, gap) for gap in gaps)


def may_reorder(loop: For) -> bool:
    """Whether only the accesses to its arrays tie the order in which the loop does its work.

    That allows for Checks after which Python starts the call afresh, whichever fails first.
    """
    return not escapes(loop) and all(
        s.failure.code in (RERUN, UNDO)
        if isinstance(s, Check)
        else isinstance(s, Let | Allocate | Realize | For | If | Scope | Leave)
        for s in statements_in(loop.body)
    )
