"""Turning a loop whose turns are independent into an axis of the statements in its body.

From there on it is array code: it is inlined, tiled, threaded and laid out like any other.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from lower.analysis.accesses import accesses, is_small
from lower.analysis.dependences import each_carried
from lower.analysis.effects import bound_in, effects
from lower.analysis.lifetimes import is_large
from lower.analysis.pins import has_fixed_loops
from lower.analysis.products import product_of
from lower.analysis.widenings import in_strips
from lower.context import Context
from lower.notes import Remark
from lower.schedule.fuse.straighten import NotStraight, straighten
from lower.schedule.loops.triangles import squared_off
from lower.schedule.passes import on_statements
from tracer.ir import index, ops
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import (
    BOOL,
    FALSE,
    TRUE,
    Apply,
    Choose,
    Expr,
    Func,
    Read,
    Sym,
    apply,
    both,
    choose,
    const,
    is_op,
    negation,
    read,
)
from tracer.ir.ops import OPS, Op
from tracer.ir.program import (
    RAISED,
    RERUN,
    Allocate,
    Block,
    Check,
    Definition,
    Exit,
    For,
    If,
    Let,
    Range,
    Realize,
    Statement,
)
from tracer.ir.rewrite import rewriter
from tracer.ir.walk import copied, find_all, map_blocks, map_operands, statements_in

_RAGGED = "its inner extents change from turn to turn"
_MAX_ERRORS = 3  # each keeps a copy of the loop


def _vectorized(s: For, facts: Facts, aliases: Aliases, context: Context, triangles: bool) -> Block:
    def widen(loop: For, facts: Facts) -> Block:
        return as_axis(loop, facts, aliases, context, triangles=triangles)

    try:
        widened = widen(s, facts)  # which also shows that the sizes below serve for every turn
        if s.var not in context.widenings.in_strips:
            return widened
        largest = _large_temporaries(squared_off(s, facts) or s)
        sizes = [index.mul(f.dtype.itemsize, *f.extents) for f in largest]
        room = index.quotient(context.options.large_bytes, index.add(1, *sizes))
        return in_strips(s, room, facts, widen)
    except NotStraight as reason:
        text = f"the loop is not vectorised: {reason}"
        context.notes.append(Remark(s.line, text, obstacle=str(reason)))
        return (s,)


vectorize_loops = on_statements(For)(partial(_vectorized, triangles=True))
vectorize_rectangular_loops = on_statements(For)(partial(_vectorized, triangles=False))


def _large_temporaries(loop: For) -> list[Func]:
    return [s.func for s in find_all(Allocate, loop.body) if is_large(s.func)]


def as_axis(
    original: For,
    facts: Facts,
    aliases: Aliases,
    context: Context,
    prepare: Callable[[Block], Block] = tuple,
    triangles: bool = True,  # whether slices may grow or shrink with the counter
) -> Block:
    """Raises NotStraight if it cannot be done. `prepare` may change the straightened body."""
    if has_fixed_loops(original):
        raise NotStraight("the loops inside it are scheduled by hand")
    loop = replace(original, body=prepare(straighten(original.body, aliases)))
    square = squared_off(loop, facts) if triangles else None
    loop = square or loop
    for func in each_carried(loop, facts, aliases):
        loop = _with_reduction(loop, func, aliases)
    outgrowing = _outgrowing(loop)
    length = facts.simplify(index.maximum(loop.extent, 0))
    widener = _Widener(Range(loop.var, length))
    widened = _with_errors_from(original, widener.block(loop.body))
    is_product = any(isinstance(s, Realize) and product_of(s) for s in widened)
    if outgrowing and not is_product:  # only a product gains more than strips cost
        raise NotStraight(f"{outgrowing.name} would be needed for all turns at once")
    if square and not is_product:  # or than masks do
        raise NotStraight(_RAGGED)
    for func in _large_temporaries(loop):
        context.widenings.note(loop.var, func, widener.funcs[func])
    return widened


def _raises(s: Statement) -> bool:
    return isinstance(s, Check) and s.failure.code == RAISED


def _with_errors_from(original: For, widened: Block) -> Block:
    """Test all turns before anything is written; if one would fail, the loop itself runs."""
    if not any(map(_raises, statements_in(widened))):
        return widened
    last = max(k for k, s in enumerate(widened) if any(map(_raises, statements_in((s,)))))
    head, inner = widened[: last + 1], bound_in(widened)
    nested = any(_raises(t) for s in head if isinstance(s, For) for t in statements_in(s.body))
    if nested or any(effects(s).writes - inner for s in head):
        raise NotStraight("a turn may raise an error after it has written")
    if sum(map(_raises, head)) > _MAX_ERRORS:
        raise NotStraight("a turn may raise errors in too many places")

    def rerun_unless(s: Check) -> If:
        ending = (*copied((original,)), Exit(RERUN))  # the loop is sure to exit first
        return If(negation(s.condition), ending, line=s.line)

    return tuple(rerun_unless(s) if isinstance(s, Check) and _raises(s) else s for s in widened)


def _with_reduction(loop: For, func: Func, aliases: Aliases) -> For:
    """The loop with its one use of a carried Func restated as an accumulation."""
    users = [s for s in loop.body if not aliases.of(func).isdisjoint(effects(s).funcs)]
    s = users[0]
    if len(users) == 1 and isinstance(s, Realize) and (d := _as_accumulation(s.definitions[0])):
        inner = bound_in(loop.body) | {loop.var}
        fixed = not any(e.funcs or e.free & inner for e in d.index)
        if fixed and aliases.of(func).isdisjoint(d.value.funcs | d.where.funcs):
            accumulation = replace(s, definitions=(d,))
            return replace(loop, body=tuple(accumulation if t is s else t for t in loop.body))
    raise NotStraight(f"each turn depends on the last through {func.name}")


def _as_accumulation(d: Definition) -> Definition | None:
    if d.combine:
        return d if d.initial is None and (d.in_order or d.func.dtype.kind in "biu") else None
    element, combiners = read(d.func, d.index), set[Op | None]()

    def step(value: Expr) -> tuple[Expr, Expr]:
        """Whether the element changes, and the term that it is combined with if so."""
        if value is element:
            return FALSE, const(0, value.dtype)
        if isinstance(value, Choose):
            (if_then, then), (if_not, otherwise) = map(step, value.args[1:])
            test = value.args[0]
            if if_not is FALSE:
                return both(test, if_then), then
            if if_then is FALSE:
                return both(negation(test), if_not), otherwise
            return choose(test, if_then, if_not), choose(test, then, otherwise)
        if is_op(value, "subtract") and value.args[0] is element:
            combiners.add(OPS["add"])
            return TRUE, apply(OPS["negative"], value.args[1:], value.dtype)
        if isinstance(value, Apply) and value.op in ops.COMBINERS and element in value.args:
            term = value.args[value.args[0] is element]
            combiners.add(value.op if term.dtype == value.dtype else None)
            return TRUE, term
        combiners.add(None)
        return TRUE, value

    changes, term = step(d.value)
    if len(combiners) != 1 or None in combiners:
        return None
    in_order = d.func.dtype.kind in "fc"
    return Definition(
        d.func, d.index, term, combiners.pop(), both(d.where, changes), None, in_order
    )


def _outgrowing(loop: For) -> Func | None:
    """A temporary that, with one more axis, would outgrow the arrays that the loop works on."""
    inner = bound_in(loop.body)
    statements = list(statements_in(loop.body))
    nests = [s for s in statements if isinstance(s, Realize)]
    shapes = [e for s in statements if isinstance(s, Allocate) for e in s.func.extents]
    shapes += [r.extent for s in nests for r in s.domain]
    shapes += [s.extent for s in statements if isinstance(s, For)]
    if any(loop.var in e.free or e.free & inner for e in shapes):
        raise NotStraight(_RAGGED)
    spanned = [
        {r.extent for r in s.domain if r.var in a.free}
        for s in nests
        for a in accesses(s)
        if a.func not in inner and any(_follows(e, loop.var) for e in a.index)
    ]
    if not spanned:
        raise NotStraight("it runs along no array")
    for s in statements:
        if isinstance(s, Allocate):
            large = {e for e in s.func.extents if not is_small(e)}
            repeated = sum(not is_small(e) for e in s.func.extents) > len(large)
            if not any(large <= extents for extents in spanned) or (repeated and s.func.ndim > 2):
                return s.func
    return None


def _follows(e: Expr, var: Sym) -> bool:
    return index.slope(e, var) not in (None, index.ZERO)


class _Widener:
    """Gives each statement, and each temporary, one more axis."""

    def __init__(self, axis: Range) -> None:
        self.axis = axis
        self.funcs: dict[Func, Func] = {}
        self.scalars: dict[Expr, Expr] = {}
        self.expr = rewriter(self._redirect)

    def _redirect(self, e: Expr) -> Expr:
        if isinstance(e, Read) and e.func in self.funcs:
            return read(self.funcs[e.func], (self.axis.var, *e.args))
        return self.scalars.get(e, e)

    def block(self, block: Block) -> Block:
        return tuple(t for s in block for t in self._statement(s))

    def _define(self, d: Definition, s: Statement, domain: tuple[Range, ...] = ()) -> Realize:
        return Realize((self.axis, *domain), (d,), line=s.line)

    def _statement(self, s: Statement) -> Block:
        if isinstance(s, Allocate):
            old, length = s.func, self.axis.extent
            if all(map(is_small, old.extents)):  # a short vector is better kept as rows of turns
                strides = (index.ONE, *[index.mul(stride, length) for stride in old.strides])
            else:
                strides = (index.mul(*old.extents), *old.strides)
            self.funcs[old] = Func(old.name, old.dtype, (length, *old.extents), strides)
            return (Allocate(self.funcs[old], line=s.line),)
        if isinstance(s, For):
            return (map_blocks(s, self.block),)
        s = map_operands(s, self.expr)
        if isinstance(s, Let):
            func = index.dense_func(s.sym.name, s.sym.dtype, [self.axis.extent])
            self.scalars[s.sym] = read(func, [self.axis.var])
            return Allocate(func), self._define(Definition(func, (self.axis.var,), s.value), s)
        if isinstance(s, Check):
            holds = index.dense_func("holds", BOOL)
            every = Definition(holds, (), s.condition, OPS["logical_and"], initial=TRUE)
            return Allocate(holds), self._define(every, s), replace(s, condition=read(holds))
        assert isinstance(s, Realize)
        (d,) = s.definitions
        if d.func in self.funcs:
            d = replace(d, func=self.funcs[d.func], index=(self.axis.var, *d.index))
        return (self._define(d, s, s.domain),)
