"""From the directives of a schedule to the loops of each Definition. Illegal ones stop here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import TypeAlias

from tracer.ir.schedule import Loop
from tracer.language.expressions import RVar, Variable
from tracer.language.funcs import Definition, Directive, Func, bare_variable

MAX_LANES = 64
MAX_UNROLL = 256  # copies of one Definition's body

Nest: TypeAlias = dict[Variable, Loop]  # outermost first


def scheduled_variables(d: Definition) -> tuple[Variable, ...]:
    """The RDom of a scan stays outermost, and in order."""
    return tuple(d.vars.values()) if d.is_scan else d.variables


def nests_of(func: Func, directives: Sequence[Directive]) -> list[Nest]:
    """One for each Definition."""
    nests = [
        {v: Loop(v.name, axis) for axis, v in enumerate(scheduled_variables(d))}
        for d in func.definitions
    ]
    for number, directive in enumerate(directives):
        named = directive.variables[: None if directive.kind == "reorder" else 1]
        for var in named:
            if not any(var in nest for nest in nests):
                raise no_such_loop(func, nests, var)
        for k, d in enumerate(func.definitions):
            if any(var in nests[k] for var in named):
                nests[k] = _follow(directive, number, d, nests[k])
    return nests


def no_such_loop(func: Func, nests: Sequence[Nest], var: Variable) -> ValueError:
    if any(d.is_scan and var in set(d.rvars) for d in func.definitions):
        return ValueError(f"{func.name} is a scan over {var}, so that loop cannot be scheduled")
    loops = ", ".join(map(repr, dict.fromkeys(v for nest in nests for v in nest)))
    return ValueError(
        f"{func.name} has no loop over {var}; its loops are over {loops or 'nothing'}"
    )


def _follow(directive: Directive, number: int, d: Definition, nest: Nest) -> Nest:
    var, factor = directive.variables[0], directive.factor
    what = f"{d.func.name}.{directive.kind}({var})"
    if directive.kind == "reorder":
        return _reordered(d, nest, [v for v in directive.variables if v in nest])
    loop = nest[var]
    if directive.kind == "split":
        assert factor is not None
        return _split(what, nest, directive.variables, (number, factor))
    if directive.kind == "parallel":
        if _is_reduced(d, loop):
            raise ValueError(f"{what}: its turns write the same elements")
        return nest | {var: replace(loop, parallel=True)}
    if (factor := factor or _turns(d, loop)) is None:
        raise ValueError(f"{what} needs a factor, or else a split, to give it a constant length")
    if directive.kind == "unroll":
        return nest | {var: replace(loop, unroll=factor)}
    if _keeps_order(d, loop):
        raise ValueError(f"{what}: its turns must run in order, or the result would change")
    lanes = 1 << (factor - 1).bit_length()
    if directive.factor not in (None, lanes):
        raise ValueError(f"{what}: the number of lanes must be a power of two, not {factor}")
    nest = nest | {var: replace(loop, lanes=lanes)}
    if prod(loop.lanes or 1 for loop in nest.values()) > MAX_LANES:
        raise ValueError(f"{what}: a vector has at most {MAX_LANES} lanes")
    return nest


def _split(what: str, nest: Nest, names: Sequence[Variable], split: tuple[int, int]) -> Nest:
    (var, outer, inner), (number, factor) = names, split
    loop = nest[var]
    if outer is inner or any(new is not var and new in nest for new in (outer, inner)):
        raise ValueError(f"{what}: {outer} and {inner} must be two Vars that are not yet loops")
    if loop.lanes or loop.unroll > 1 or loop.parallel:
        raise ValueError(f"{what} must come before {var} is vectorised, unrolled or made parallel")
    span = loop.step * factor
    if span >= 2**31:
        raise ValueError(f"{what}: a factor of {factor} is too large")
    parts = {
        outer: replace(loop, name=outer.name, step=span),
        inner: replace(loop, name=inner.name, splits=(*loop.splits, (number, span))),
    }
    return {
        v: new for old in nest for v, new in (parts if old is var else {old: nest[old]}).items()
    }


def _reordered(d: Definition, nest: Nest, order: list[Variable]) -> Nest:
    moved, in_turn = set(order), iter(order)
    result = {(v := next(in_turn) if old in moved else old): nest[v] for old in nest}
    before, after = ([id(v) for v in n if _keeps_order(d, n[v])] for n in (nest, result))
    if before != after:
        raise ValueError(
            f"{d.func.name}.reorder: the loops over its RDom must stay in order, "
            "or the result would change"
        )
    return result


def _is_reduced(d: Definition, loop: Loop) -> bool:
    """Whether two turns may write one element."""
    var = scheduled_variables(d)[loop.axis]
    return isinstance(var, RVar) and not any(bare_variable(e) is var for e in d.index)


def _keeps_order(d: Definition, loop: Loop) -> bool:
    """Only integers give the same total in any order."""
    return _is_reduced(d, loop) and not (d.accumulation and d.func.dtype.kind in "biu")


def _turns(d: Definition, loop: Loop) -> int | None:
    """The most that a loop can have, if that is a constant."""
    spans = [span for _, span in loop.splits]
    if isinstance(var := scheduled_variables(d)[loop.axis], RVar):
        spans.append(max(len(var.points), 1))
    return -(-min(spans) // loop.step) if spans else None


def arrange(d: Definition, nest: Nest, levels: Mapping[Variable, int]) -> tuple[list[Loop], int]:
    """The loops, and how many of them lie outside the part that steps by a register tile."""
    loops = _rejoined(d, [replace(loop, level=levels.get(v)) for v, loop in nest.items()])
    if prod(loop.unroll for loop in loops) > MAX_UNROLL:
        raise ValueError(f"{d.func.name} would be unrolled more than {MAX_UNROLL} times")
    outer = next(k for k in range(len(loops) + 1) if _is_one_nest(d, loops[k:]))
    for loop in loops[:outer]:
        if loop.lanes:
            raise ValueError(
                f"{d.func.name}.vectorize({loop.name}): reorder it inside {loops[outer - 1].name}"
                if loop is not loops[outer - 1]
                else f"{d.func.name}.vectorize({loop.name}): {_why_not_inside(loop)}"
            )
        if loop.parallel and loop.unroll > 1:
            raise ValueError(f"{d.func.name}: {loop.name} cannot be both parallel and unrolled")
    return loops, outer


def _why_not_inside(loop: Loop) -> str:
    if loop.parallel or loop.level is not None:
        cause = "is parallel" if loop.parallel else "has a Func computed at it"
        return f"it also {cause}; split it, and vectorise the inner part"
    return "reorder it innermost"


def _is_whole(d: Definition, loop: Loop) -> bool:
    """Whether one register tile covers it, so that it leaves no loop behind."""
    turns = _turns(d, loop)
    return turns is not None and (loop.lanes or 1) * loop.unroll >= turns


def _is_one_nest(d: Definition, loops: Sequence[Loop]) -> bool:
    """A Realize has a rectangular domain, and runs its reductions innermost."""
    if len({loop.axis for loop in loops}) < len(loops):
        return False
    for loop in loops:
        if loop.parallel or loop.level is not None or (loop.unroll > 1 and _keeps_order(d, loop)):
            return False
    reduced = [_is_reduced(d, loop) for loop in loops if not _is_whole(d, loop)]
    return reduced == sorted(reduced)


def _rejoined(d: Definition, loops: list[Loop]) -> list[Loop]:
    """Undo each split whose inner loop is one register tile: tiles handle their own tails."""
    for k in reversed(range(len(loops) - 1)):
        outer, inner = loops[k : k + 2]
        size = (inner.lanes or 1) * inner.unroll
        halves = (outer.axis, outer.splits) == (inner.axis, inner.splits[:-1]) and inner.splits
        plain = not any(loop.parallel or loop.level is not None for loop in (outer, inner))
        whole = halves and outer.step == inner.splits[-1][1] == inner.step * size
        alone = sum(inner.splits[-1] in loop.splits for loop in loops) == 1 if halves else False
        if whole and alone and plain and size > 1 and not outer.lanes:
            unroll = outer.unroll * inner.unroll
            loops[k : k + 2] = [replace(inner, splits=outer.splits, unroll=unroll)]
    return loops


def may_be_parallel(d: Definition, loop: Loop) -> bool:
    return not (_is_reduced(d, loop) or loop.lanes or loop.unroll > 1)
