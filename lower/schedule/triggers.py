"""Quick tests of whether a pass may have anything to do, asked before its module is imported.

Each holds for all the programs that its passes change, and for some more.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from lower.analysis.accesses import large_axes, may_regroup
from lower.analysis.draws import is_draw
from tracer.ir.expr import Const
from tracer.ir.index import AXES
from tracer.ir.program import (
    Allocate,
    Block,
    Check,
    Extern,
    For,
    If,
    Program,
    Realize,
    Scope,
    Statement,
    Take,
    While,
)
from tracer.ir.walk import contains, find_all, may_undo

Trigger: TypeAlias = Callable[[Program], bool]

IF_IT_WOULD_FUSE = 10  # so many times more statements have to repeat, since each then costs little
_RUN = 6


def _has(kind: Any, test: Callable[[Any], object] = bool) -> Trigger:
    return lambda program: any(map(test, find_all(kind, program.body)))


def _has_nest(block: Block) -> bool:
    return any(s.domain for s in find_all(Realize, block))


def _reduces(s: Realize, rank: int) -> bool:
    return len(s.domain) >= rank and any(d.combine for d in s.definitions)


def _is_innermost(s: For) -> bool:
    return not contains(For, s.body) and not any(map(large_axes, find_all(Realize, s.body)))


def _may_be_serial(s: Realize) -> bool:
    if len(s.domain) != 1:
        return False
    d = s.definitions[0]
    return any(e.funcs for e in d.index) or bool(d.combine and (d.index or not may_regroup(d)))


def _may_be_over_bins(s: For | Realize) -> bool:
    """The loop may have become an axis already, which then keeps its counter's name."""
    if isinstance(s, For):
        return any(_reduces(t, 1) for t in find_all(Realize, s.body))
    return _reduces(s, 2) and any(r.var not in AXES for r in s.domain)


def matrix(program: Program) -> bool:
    made = (s.func for s in find_all(Allocate, program.body))
    return any(func.ndim > 1 for func in made) or loop_over_arrays(program)


def ends_fusion(s: Statement) -> bool:
    """Whether what follows it has to wait for all that went before."""
    is_total = isinstance(s, Realize) and s.domain and not s.definitions[0].index
    return bool(is_total) or isinstance(s, Extern | For | While)


def repeats(program: Program, least: int) -> bool:
    """Whether so many array statements may be in runs of operations that have come before."""
    found: Iterable[Any] = find_all((Realize, Extern, For, While), program.body)
    work = [s for s in found if type(s) is not Realize or s.domain]
    if len(work) <= least:
        return False
    looks = [
        (getattr(s.definitions[0].value, "op", None), len(s.domain))
        if type(s) is Realize
        else getattr(s, "routine", None)
        for s in work
    ]
    runs = [*zip(*[looks[k:] for k in range(_RUN)], strict=False)]
    firsts = {run: k for k, run in reversed([*enumerate(runs)])}
    again = {k + n for k, run in enumerate(runs) if k >= firsts[run] + _RUN for n in range(_RUN)}
    has_barrier = any(ends_fusion(work[k]) for k in again)
    return not least or len(again) > least * (1 if has_barrier else IF_IT_WOULD_FUSE)


def writes_to_undo(program: Program) -> bool:
    return program.revocable or program.is_atomic or may_undo(program.body)


_LOOPS = For, While
loop = _has(For)
scalar_loop = _has(For, _is_innermost)
loop_with_branch = _has(_LOOPS, lambda s: contains(If, s.body))
loop_with_take = _has(_LOOPS, lambda s: contains(Take, s.body))
loop_over_arrays = _has(_LOOPS, lambda s: _has_nest(s.body))
loop_over_bins = _has((For, Realize), _may_be_over_bins)
loop_until_done = _has(Scope, lambda s: contains(_LOOPS, s.body) and _has_nest(s.body))
element_store = _has(Realize, lambda s: s.definitions[0].index and not s.domain)
fill = _has(Realize, lambda s: type(s.definitions[0].value) is Const)
plane = _has(Realize, lambda s: s.domain and Const in map(type, s.definitions[0].index))
reduction_of_rows = _has(Realize, lambda s: _reduces(s, 2))
product = _has(Realize, lambda s: _reduces(s, 3))
serial_nest = _has(Realize, _may_be_serial)
user_schedule = _has(Realize, lambda s: s.definitions[0].loops)
any_schedule = _has(Realize, lambda s: s.definitions[0].loops or s.definitions[0].pins)
lazy_check = _has(Check, lambda s: not s.protects)
argsort = _has(Extern, lambda s: s.routine.name == "order.argsort")
stacked_routine = _has(Extern, lambda s: s.stack)
blas = _has(Extern, lambda s: s.routine.uses_blas)
draw = _has(Extern, is_draw)
