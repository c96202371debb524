"""Which Funcs make one turn of a loop depend on another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from lower.analysis.accesses import Access, accesses
from lower.analysis.effects import bound_in, effects
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import INDEX, Expr, Func, Sym
from tracer.ir.program import Block, For, Let, Realize
from tracer.ir.records import record
from tracer.ir.rewrite import reads_in, substituter
from tracer.ir.walk import blocks_of, exprs_of, statements_in

_MAX_PAIRS = 400  # of accesses to one Func; with more, it counts as carried


@record(frozen=True)
class _Touch:
    access: Access
    given: tuple[Expr, ...]  # what is known of the Syms that are bound inside the loop


def _touches(block: Block, given: tuple[Expr, ...]) -> Iterator[_Touch]:
    for s in block:
        if isinstance(s, Realize):
            inside = (*given, *[index.within(r.var, 0, r.extent) for r in s.domain])
            yield from (_Touch(access, inside) for access in accesses(s))
            continue
        yield from (_Touch(Access(r.func, r.args), given) for r in reads_in(exprs_of(s)))
        counter = [index.within(s.var, 0, s.extent)] if isinstance(s, For) else []
        for body in blocks_of(s):
            yield from _touches(body, (*given, *counter))
        if isinstance(s, Let) and s.sym.dtype == INDEX and not s.value.funcs:
            given = (*given, index.equal(s.sym, s.value))


def carried_funcs(loop: For, facts: Facts, aliases: Aliases) -> set[Func]:
    """The Funcs from outside in which one turn may write an element that another turn touches."""
    used, inner = effects(loop), bound_in(loop.body)
    written = used.writes - inner
    carried = {f for f in written if f in used.exposes or (aliases.of(f) - {f}) & used.funcs}
    by_func: defaultdict[Func, dict[_Touch, None]] = defaultdict(dict)
    for touch in _touches(loop.body, ()):
        by_func[touch.access.func][touch] = None
    turns = _TwoTurns(loop, facts, inner)
    for func in written - carried:
        touches = list(by_func[func])
        pairs = [(w, t) for w in touches if w.access.writes for t in touches]
        if len(pairs) > _MAX_PAIRS or not all(turns.never_meet(w, t) for w, t in pairs):
            carried.add(func)
    return carried


class _TwoTurns:
    """Some turn of a loop, and a later one."""

    def __init__(self, loop: For, facts: Facts, inner: set[Sym | Func]) -> None:
        self.var = loop.var
        self.varying = {s for s in inner if isinstance(s, Sym)}
        nests = (s for s in statements_in(loop.body) if isinstance(s, Realize))
        self.varying |= {r.var for s in nests for r in s.domain}
        gap = Sym("gap")
        later = index.add(loop.var, 1, gap)
        self.facts = facts.assuming(
            index.at_least(loop.var, 0), index.at_least(gap, 0), index.less(later, loop.extent)
        ).assuming(index.less(loop.var, loop.extent))
        others = {s: Sym(s.name, s.dtype) for s in sorted(self.varying, key=lambda s: s.serial)}
        self.in_later_turn = substituter({**others, loop.var: later})

    def never_meet(self, a: _Touch, b: _Touch) -> bool:
        for x, y in zip(a.access.index, b.access.index, strict=True):
            if x.funcs or y.funcs or not self.varying.isdisjoint(x.free | y.free):
                continue
            distance, slope = index.static(index.sub(x, y)), index.slope(x, self.var)
            step = None if slope is None else index.static(slope)
            if distance is None or step is None:
                continue
            # They meet when the turns are `distance / step` apart, if that is a whole number.
            if (distance == 0 or distance % step) if step else distance:
                return True
        return self._apart(a, b) and self._apart(b, a)

    def _apart(self, first: _Touch, second: _Touch) -> bool:
        later = self.in_later_turn
        facts = self.facts.assuming(*first.given, *map(later, second.given))
        pairs = zip(first.access.index, second.access.index, strict=True)
        gaps = [index.sub(x, later(y)) for x, y in pairs if not x.funcs and not y.funcs]
        return any(facts.at_least(gap, 1) or facts.at_least(-1, gap) for gap in gaps)
