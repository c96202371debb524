"""The way out for arguments that a routine does not cover: NumPy's loop takes those lanes.

A routine computes every lane on a path that raises no divide, overflow or invalid flag. Arguments
that should raise one are deferred, so that the flag is NumPy's own, or are mended after
`return_unless`, which is cheaper and suits special values that are common in data.
"""

from __future__ import annotations

from lower.cpu.math.code import Code, Routine, Value, where
from lower.cpu.math.floats import beyond, clamp, fence


def defer(rare: Value) -> None:
    """Leave these lanes to NumPy's loop. In a vector, the routine still goes on with them."""
    code = rare.code
    code.deferred = rare if code.deferred is None else code.deferred | rare
    if code.lanes == 1:
        usual = f"usual{len(code.lines)}"
        code.branch_rarely(rare.text, "rare", usual)
        code.start(usual)


def harmless(x: Value, rare: Value, substitute: float = 0.0) -> Value:
    """`x`, with a value that raises no flag in lanes that have been deferred."""
    if x.code.lanes > 1:
        return fence(where(rare, x.like(substitute), x))
    # A scalar has branched away already. This keeps LLVM from hoisting its uses above that branch.
    register = "x" if x.code.target.triple.startswith("x86") else "w"
    return x.code.value(x.kind, f'call {x.type} asm sideeffect "", "={register},0"({x}) nounwind')


def unless(rare: Value, x: Value) -> Value:
    """Defer these lanes, and go on with zero in their place."""
    defer(rare)
    return harmless(x, rare)


def confined(x: Value, lowest: float, highest: float) -> Value:
    """Raise `x` to a negative limit, and defer it above a positive one. A NaN stays."""
    rare = beyond(x, highest)
    defer(rare)
    if x.code.lanes == 1:
        return clamp(harmless(x, rare), lowest)
    return fence(where(rare | beyond(x, lowest), x.like(lowest), x))


def return_unless(unusual: Value, *results: Value) -> None:
    """Return now if no lane is unusual or deferred. The code that follows seldom runs."""
    code = unusual.code
    if code.deferred is not None and code.lanes > 1:
        unusual |= code.deferred
    _return_if_none(unusual, results, "unusual")


def _return_if_none(mask: Value, results: tuple[Value, ...], otherwise: str) -> None:
    code = mask.code
    bits = code.assign(f"bitcast {mask} to i{code.lanes}")
    done = f"done{len(code.lines)}"
    code.branch_rarely(code.assign(f"icmp ne i{code.lanes} {bits}, 0"), otherwise, done)
    code.start(done)
    code.give(results)
    code.start(otherwise)


def finish(code: Code, results: tuple[Value, ...], *fallbacks: Routine) -> Routine:
    """End a routine. In the deferred lanes, one fallback gives all results, or each gives one."""
    rare = code.deferred
    if rare is None:
        return code.finish(results)
    if code.lanes > 1:
        _return_if_none(rare, results, "rare")
    else:
        code.give(results)
        code.start("rare")
    kinds = [result.kind for result in results[: len(results) // len(fallbacks)]]
    theirs = [x for other in fallbacks for x in code.apply(other, code.parameters, kinds, "cold")]
    if code.lanes > 1:
        theirs = [where(rare, *pair) for pair in zip(theirs, results, strict=True)]
    return code.finish(tuple(theirs))
