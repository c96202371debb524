"""The way out for arguments that a routine does not cover: NumPy's loop takes those lanes.

A routine computes every lane on a path that raises no divide, overflow or invalid flag. Arguments
that should raise one are deferred, so that the flag is NumPy's own, or are mended after
`return_unless`, which is cheaper and suits special values that are common in data.

Without AVX-512 it is dear to give deferred lanes harmless values. So such a routine is written a
second time, to branch away at once as a scalar does, and to call the first for the whole vector.
"""

from __future__ import annotations

from lower.cpu.math.code import Code, Routine, Value, by_register, where
from lower.cpu.math.floats import beyond, clamp, exceeds, fence


def defer(rare: Value) -> None:
    """Leave these lanes to NumPy's loop. Unless it branches away, the routine goes on with them."""
    code = rare.code
    code.deferred = rare if code.deferred is None else code.deferred | rare
    if code.branches_away:
        usual = f"usual{len(code.lines)}"
        code.branch_rarely(_any(rare), "rare", usual)
        code.start(usual)


def harmless(x: Value, rare: Value, substitute: float = 0.0) -> Value:
    """`x`, with a value that raises no flag in lanes that have been deferred."""
    code = x.code
    if not code.branches_away:
        code.has_substitutes = True
        return fence(where(rare, x.like(substitute), x))
    # This keeps LLVM from hoisting the uses of `x` above the branch.
    constraint = "x" if code.target.triple.startswith("x86") else "w"
    count = min(code.lanes, code.target.vector_bits // x.width)
    type_ = x.kind if count == 1 else f"<{count} x {x.kind}>"
    barrier = f'call {type_} asm sideeffect "", "={constraint},0"'
    return by_register(lambda r: code.assign(f"{barrier}({type_} {r}) nounwind"), x.kind, count, x)


def unless(rare: Value, x: Value) -> Value:
    """Defer these lanes, and go on with zero in their place."""
    defer(rare)
    return harmless(x, rare)


def confined(x: Value, lowest: float, highest: float) -> Value:
    """Raise `x` to a negative limit, and defer it above a positive one. A NaN stays."""
    if x.code.lanes == 1:
        return clamp(unless(beyond(x, highest), x), lowest)
    if x.code.branches_away:
        return unless(exceeds(x, min(-lowest, highest)), x)
    defer(rare := beyond(x, highest))
    x.code.has_substitutes = True
    return fence(where(rare | beyond(x, lowest), x.like(lowest), x))


def return_unless(unusual: Value, *results: Value) -> None:
    """Return now if no lane is unusual or deferred. The code that follows seldom runs."""
    code = unusual.code
    if code.deferred is not None and not code.branches_away:
        unusual |= code.deferred
    _return_if_none(unusual, results, "unusual")


def _any(mask: Value) -> str:
    code = mask.code
    bits = code.assign(f"bitcast {mask} to i{code.lanes}")
    return code.assign(f"icmp ne i{code.lanes} {bits}, 0")


def _return_if_none(mask: Value, results: tuple[Value, ...], otherwise: str) -> None:
    code = mask.code
    done = f"done{len(code.lines)}"
    code.branch_rarely(_any(mask), otherwise, done)
    code.start(done)
    code.give(results)
    code.start(otherwise)


def finish(code: Code, results: tuple[Value, ...], *fallbacks: Routine) -> Routine:
    """End a routine. In the deferred lanes, one fallback gives all results, or each gives one."""
    rare = code.deferred
    if rare is None:
        return code.finish(results)
    if code.branches_away:
        code.give(results)
        code.start("rare")
    else:
        _return_if_none(rare, results, "rare")
    kinds = [result.kind for result in results[: len(results) // len(fallbacks)]]
    theirs = [x for other in fallbacks for x in code.apply(other, code.parameters, kinds, "cold")]
    if not code.branches_away:
        theirs = [where(rare, *pair) for pair in zip(theirs, results, strict=True)]
    return code.finish(tuple(theirs))
