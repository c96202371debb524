"""What a statement reads, writes, needs and binds, nested blocks included."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from tracer.ir.expr import Expr, Func, Sym, union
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
from tracer.ir.records import record
from tracer.ir.walk import blocks_of, escapes, find_all, operands_of, statements_in


@record(frozen=True)
class Effects:
    reads: frozenset[Func]
    writes: frozenset[Func]
    exposes: frozenset[Func]  # used as storage, not element by element: held, returned, passed on
    syms: frozenset[Sym]  # used; may include some that are bound inside
    binds: frozenset[Sym | Func]  # for the statements after this one
    uses_slots: bool
    checks: bool  # has a Check
    diverts: bool  # later statements must not start before this one has let them

    @cached_property
    def funcs(self) -> frozenset[Func]:
        return union([self.reads, self.writes, self.exposes])


def effects(statement: Statement) -> Effects:
    """They are kept on the statement, which never changes. A weak table would cost far more."""
    found: Effects | None = getattr(statement, "_effects", None)
    if found is None:
        found = _combine(statement, own_effects(statement))
        object.__setattr__(statement, "_effects", found)
    return found


def own_effects(s: Statement) -> Effects:
    """The effects of a statement without its blocks."""
    operands = operands_of(s)
    exprs = [e for e in operands if isinstance(e, Expr)]
    whole = frozenset(f for f in operands if isinstance(f, Func))
    writes: frozenset[Func] = frozenset()
    binds: frozenset[Sym | Func] = frozenset()
    reads = union([e.funcs for e in exprs])
    if isinstance(s, Realize):
        reads |= {d.func for d in s.definitions if d.combine and d.initial is None}
        writes, whole = whole, writes
    elif isinstance(s, Allocate | Take):
        exprs += [*s.func.extents, *s.func.strides]
        binds, whole = frozenset(whole), frozenset()
    elif isinstance(s, Let):
        binds = frozenset((s.sym,))
    elif isinstance(s, Extern):
        writes = frozenset(operand.func for operand in s.outputs)
        reads |= {operand.func for operand in s.inputs}
    return Effects(
        reads=reads | (whole - writes),
        writes=writes,
        exposes=whole,
        syms=union([e.free for e in exprs]),
        binds=binds,
        uses_slots=isinstance(s, Hold | Take),
        checks=isinstance(s, Check),
        diverts=isinstance(s, Exit | Leave | While) or (isinstance(s, Check) and s.protects),
    )


def _combine(statement: Statement, own: Effects) -> Effects:
    parts = [own, *(effects(s) for block in blocks_of(statement) for s in block)]
    if len(parts) == 1:
        return own
    return Effects(
        reads=frozenset().union(*[p.reads for p in parts]),
        writes=frozenset().union(*[p.writes for p in parts]),
        exposes=union([p.exposes for p in parts]),
        syms=frozenset().union(*[p.syms for p in parts]),
        binds=union([p.binds for p in parts]) if isinstance(statement, Quiet) else own.binds,
        uses_slots=any(p.uses_slots for p in parts),
        checks=any(p.checks for p in parts),
        diverts=any(p.diverts for p in parts),
    )


def may_skip_rest(s: Statement) -> bool:
    """A Check does not count: it ends in an error, or in Python making the later writes."""
    return effects(s).diverts and (bool(escapes(s)) or any(find_all(Exit, (s,))))


def bound_in(block: Block) -> set[Sym | Func]:
    """Everything that is bound at any depth, the axes of domains aside."""
    found: set[Sym | Func] = set()
    for s in statements_in(block):
        if isinstance(s, For | Parallel):
            found.add(s.var)
        elif isinstance(s, Let | Allocate | Take):
            found |= effects(s).binds
    return found


def mentions(block: Block) -> Counter[Func]:
    """For each Func, how many of the block's own statements use it."""
    return Counter(func for s in block for func in effects(s).funcs)
