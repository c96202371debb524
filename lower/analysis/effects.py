"""What a statement reads, writes, needs and binds, nested blocks included."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, starmap
from typing import Any, NamedTuple

from tracer.ir.expr import Expr, Func, Sym
from tracer.ir.program import (
    Allocate,
    Block,
    Check,
    Exit,
    Extern,
    For,
    Hold,
    Leave,
    Let,
    Parallel,
    Quiet,
    Realize,
    Statement,
    Take,
    While,
)
from tracer.ir.walk import blocks_of, escapes, exprs_of, find_all, operands_of

_NONE: frozenset[Any] = frozenset()


class Effects(NamedTuple):
    reads: frozenset[Func]
    writes: frozenset[Func]
    exposes: frozenset[Func]  # used as storage, not element by element: held, returned, passed on
    funcs: frozenset[Func]  # all three
    syms: frozenset[Sym]  # used; may include some that are bound inside
    binds: frozenset[Sym | Func] = _NONE  # for the statements after this one
    uses_slots: bool = False
    checks: bool = False  # has a Check
    diverts: bool = False  # later statements must not start before this one has let them


def effects(statement: Statement) -> Effects:
    """They are kept on the statement, which never changes. A weak table would cost far more."""
    found: Effects | None = getattr(statement, "_effects", None)
    if found is None:
        found = _find_effects(statement)
        if blocks := blocks_of(statement):
            found = _with_blocks(statement, found, blocks)
        statement._effects = found  # type: ignore[attr-defined]
    return found


@lru_cache(maxsize=512)
def effects_in(block: Block) -> list[Effects]:
    return [*map(effects, block)]


def own_effects(s: Statement) -> Effects:
    """The effects of a statement without its blocks."""
    return _find_effects(s) if blocks_of(s) else effects(s)


def _find_effects(s: Statement) -> Effects:
    if type(s) is Realize:
        return _of_nest(s)
    if type(s) is Let:
        reads = s.value.funcs
        return Effects(reads, _NONE, _NONE, reads, s.value.free, frozenset((s.sym,)))
    if type(s) is Allocate:
        syms = _NONE.union(*[e.free for e in s.func.extents + s.func.strides])
        return Effects(_NONE, _NONE, _NONE, _NONE, syms, frozenset((s.func,)))
    reads = whole = syms = _NONE
    operands = operands_of(s)
    if isinstance(s, Take):
        operands += s.func.extents + s.func.strides
    for x in operands:
        if type(x) is Func:
            whole |= {x}
        elif isinstance(x, Expr):
            reads = reads if x.funcs <= reads else reads | x.funcs
            syms = syms if x.free <= syms else syms | x.free
    if isinstance(s, Take):
        return Effects(reads, _NONE, _NONE, reads, syms, frozenset((s.func,)), uses_slots=True)
    writes, funcs = _NONE, reads | whole
    if isinstance(s, Extern):
        writes = frozenset(operand.func for operand in s.outputs)
        reads |= {operand.func for operand in s.inputs}
    bound = frozenset((s.sym,)) if isinstance(s, Let) else _NONE
    diverts = s.protects if type(s) is Check else isinstance(s, (Exit, Leave, While))
    flags = isinstance(s, Hold), type(s) is Check, diverts
    return Effects(reads | (whole - writes), writes, whole, funcs, syms, bound, *flags)


def _of_nest(s: Realize) -> Effects:
    exprs, reads, syms = [r.extent for r in s.domain], set[Func](), set[Sym]()
    for d in s.definitions:
        exprs += exprs_of(d) if d.pins or d.loops else (d.where, d.value, *d.index)
        if d.initial:
            exprs.append(d.initial)
        elif d.combine:
            reads.add(d.func)
    for e in exprs:
        reads |= e.funcs
        syms |= e.free
    writes = frozenset([d.func for d in s.definitions])
    return Effects(frozenset(reads), writes, _NONE, writes | reads, frozenset(syms))


def _with_blocks(s: Statement, own: Effects, blocks: Sequence[Block]) -> Effects:
    *sets, binds, slots, checks, diverts = zip(own, *chain(*map(effects_in, blocks)), strict=True)
    bound = _NONE.union(*binds) if type(s) is Quiet else own.binds
    return Effects._make(
        (*starmap(_NONE.union, sets), bound, any(slots), any(checks), any(diverts))
    )


def may_skip_rest(s: Statement) -> bool:
    """A Check does not count: it ends in an error, or in Python making the later writes."""
    return effects(s).diverts and (bool(escapes(s)) or any(find_all(Exit, (s,))))


def bound_in(block: Block) -> set[Sym | Func]:
    """Everything that is bound at any depth, the axes of domains aside."""
    return _bound_in(block).copy()


@lru_cache(maxsize=128)
def _bound_in(block: Block) -> set[Sym | Func]:
    found: set[Sym | Func] = set()
    for s in find_all((For, Parallel, Let, Allocate, Take), block):
        found.update((s.var,) if isinstance(s, (For, Parallel)) else effects(s).binds)
    return found


def mentions(block: Block) -> Counter[Func]:
    """For each Func, how many of the block's own statements use it."""
    return Counter([func for used in effects_in(block) for func in used.funcs])
