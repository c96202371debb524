"""Guessing whether a statement touches most of a Func. It decides speed and memory, no value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from lower.analysis.accesses import SHORT, Access, accesses
from lower.analysis.effects import effects, may_skip_rest
from tracer.ir import index
from tracer.ir.expr import Expr, Func, Role, Sym, is_op
from tracer.ir.program import Block, For, Parallel, Realize
from tracer.ir.walk import blocks_of

_Terms: TypeAlias = dict[tuple[Expr, ...], float]
_LEAST_SHARE = 1 / 8
_FEW_ELEMENTS = 1 << 16


def sweeps(
    block: Block, outer: Mapping[Sym, Expr] = {}, only: Func | None = None
) -> Iterator[tuple[Realize, Access]]:
    """The accesses, at any depth, that touch most of their Func. `outer` has loops' extents."""
    for s in block:
        if only and only not in effects(s).funcs:
            continue
        if isinstance(s, Realize):
            wanted = (a for a in accesses(s) if only in (None, a.func))
            yield from ((s, a) for a in wanted if covers_most(s, a, outer))
        elif isinstance(s, For | Parallel) and not may_skip_rest(s):
            yield from sweeps(s.body, {**outer, s.var: s.extent}, only)
        else:
            yield from (found for body in blocks_of(s) for found in sweeps(body, outer, only))


def covers_most(s: Realize, access: Access, outer: Mapping[Sym, Expr] = {}) -> bool:
    if (index.static(index.mul(*access.func.extents)) or _FEW_ELEMENTS) < _FEW_ELEMENTS:
        return True
    unused = {**outer, **{r.var: r.extent for r in s.domain}}
    for e, whole in zip(access.index, access.func.extents, strict=True):
        if (index.static(whole) or SHORT + 1) <= SHORT:
            continue
        if e.funcs:
            return False
        slopes = {var: index.slope(e, var) for var in e.free & unused.keys()}
        if None in slopes.values() or any(sym.role is Role.TILE_NUMBER for sym in e.free):
            continue  # a reshape, a roll or a loop over tiles
        span = index.add(*[index.mul(k, unused.pop(var)) for var, k in slopes.items() if k])
        if not _is_comparable(_terms(span), _terms(whole)):
            return False
    return True


def _is_comparable(part: _Terms, whole: _Terms) -> bool:
    """Whether they share a leading term, as `n - 2` and `n + 2*k` do."""
    degree = max(map(len, whole), default=0)
    leading = (atoms for atoms in whole if len(atoms) == degree and whole[atoms] > 0)
    return any(abs(part.get(atoms, 0)) >= _LEAST_SHARE * whole[atoms] for atoms in leading)


def _terms(e: Expr) -> _Terms:
    """Roughly: roundings and clamps at zero are left out."""
    total: defaultdict[tuple[Expr, ...], float] = defaultdict(float)
    for atoms, scale in index.terms_of(e):
        inner, divisor = {atoms: 1.0}, 1
        if len(atoms) == 1 and is_op(atoms[0], "maximum") and atoms[0].args[1] is index.ZERO:
            inner = _terms(atoms[0].args[0])
        elif len(atoms) == 1 and is_op(atoms[0], "quotient") and index.static(atoms[0].args[1]):
            inner, divisor = _terms(atoms[0].args[0]), index.static(atoms[0].args[1]) or 1
        for term, weight in inner.items():
            total[term] += weight * scale / divisor
    return total
