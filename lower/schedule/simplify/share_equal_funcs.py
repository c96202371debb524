"""Computing a stored value once, where two temporaries would hold the same.

Inlined values need no such pass: equal expressions are one object.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from lower.analysis.accesses import covering_axes, reduced_axes
from lower.analysis.effects import effects
from lower.analysis.pins import has_user_schedule
from lower.analysis.traversal import Place
from lower.context import Context
from lower.schedule.passes import on_blocks
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.expr import INDEX, TRUE, Expr, Func, Sym, read
from tracer.ir.program import Allocate, Block, Let, Realize, Statement
from tracer.ir.redirect import Point, ReplaceReads
from tracer.ir.rewrite import substitute, substituter
from tracer.ir.walk import map_operands


@on_blocks()
def share_equal_funcs(block: Block, place: Place, aliases: Aliases, context: Context) -> Block:
    private = place.private(block)
    writers = Counter([f for s in block for f in effects(s).writes])
    versions: Counter[Func] = Counter()
    first: dict[object, tuple[Func, tuple[Expr, ...]]] = {}
    # For a duplicate: its axes by dimension, and the first Func's element in terms of those.
    same: dict[Func, tuple[dict[Sym, int], Expr]] = {}

    scalars: dict[object, Sym] = {}  # the first Let of each version of a reduction's result
    repeated: dict[Sym, Expr] = {}

    def value_at(func: Func, point: Point) -> Expr:
        dims, element = same[func]
        return substitute(element, {var: point[dim] for var, dim in dims.items()})

    result, share = list[Statement](), ReplaceReads(same, value_at)
    for s in block:
        if type(s) is Allocate:
            result.append(s)
            continue
        if isinstance(s, Realize) and not repeated.keys().isdisjoint(effects(s).syms):
            s = replace(s, definitions=map_operands(s, substituter(repeated)).definitions)
        s = s if same.keys().isdisjoint(effects(s).reads) else share(s)
        if isinstance(s, Let) and s.value.funcs and not any(f.ndim for f in s.value.funcs):
            seen = frozenset((f, versions[f]) for f in s.value.funcs)
            if (earlier := scalars.setdefault((s.value, seen), s.sym)) is not s.sym:
                repeated[s.sym] = earlier
        elif isinstance(s, Realize) and (dims := _defined_whole(s)) is not None:
            d = s.definitions[0]
            if writers[d.func] == 1 and not aliases.of(d.func) - {d.func}:
                seen = frozenset((f, versions[f]) for f in effects(s).reads)
                key = (
                    s.domain,
                    frozenset(dims),
                    d.value,
                    d.combine,
                    d.where,
                    d.initial,
                    d.in_order,
                    seen,
                )
                if key in first and d.func in private:
                    same[d.func] = dims, read(*first[key])
                else:
                    first.setdefault(key, (d.func, d.index))
        for func in (written := effects(s).writes) and aliases.of_all(written):
            versions[func] += 1
        result.append(s)
    return tuple(result)


def _defined_whole(s: Realize) -> dict[Sym, int] | None:
    """The Func's axes, if the statement settles every element; a constant is cheaper left alone."""
    d = s.definitions[0]
    settles = d.initial is not None if d.combine else d.where is TRUE and not reduced_axes(s, d)
    settles = settles and not has_user_schedule(d)
    is_data = d.value.funcs or any(sym.dtype != INDEX for sym in d.value.free)
    return covering_axes(s.domain, d) if settles and is_data and s.domain else None
