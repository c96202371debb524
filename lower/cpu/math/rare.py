"""The way out for arguments that a routine does not cover: NumPy's loop takes those lanes.

The routines themselves never raise the divide, overflow or invalid flag. They defer each argument
that would, so those flags are NumPy's by construction.
"""

from __future__ import annotations

from lower.cpu.math.code import Code, Routine, Value, where
from lower.cpu.math.floats import fence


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
    return x if x.code.lanes == 1 else fence(where(rare, x.like(substitute), x))


def unless(rare: Value, x: Value) -> Value:
    """Defer these lanes, and go on with zero in their place."""
    defer(rare)
    return harmless(x, rare)


def finish(code: Code, results: tuple[Value, ...], fallback: Routine) -> Routine:
    """End a routine, with what `fallback` gives in the deferred lanes."""
    rare = code.deferred
    if rare is None:
        return code.finish(results)
    code.include(fallback)
    if code.lanes > 1:
        mask = code.assign(f"bitcast {rare} to i{code.lanes}")
        code.branch_rarely(code.assign(f"icmp ne i{code.lanes} {mask}, 0"), "rare", "usual")
        code.start("usual")
    code.give(results)

    code.start("rare")
    type_ = code.result_type(results)
    call = code.assign(
        f"call {type_} @{fallback.name}({', '.join(map(str, code.parameters))}) cold"
    )
    theirs = [
        code.value(ours.kind, f"extractvalue {type_} {call}, {field}")
        if len(results) > 1
        else Value(code, ours.kind, call)
        for field, ours in enumerate(results)
    ]
    if code.lanes > 1:
        theirs = [where(rare, *pair) for pair in zip(theirs, results, strict=True)]
    return code.finish(tuple(theirs))
