"""Emitting a draw, of one number or of an array."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, TypeAlias

from tracer.arrays.values.array import Array, define, empty
from tracer.building.builder import quietly
from tracer.ir import index
from tracer.ir.expr import DType, Expr
from tracer.ir.index import AXES, ONE, ZERO
from tracer.ir.program import ERROR_KINDS, Operand
from tracer.ir.rewrite import substitute
from tracer.ir.routines.draws import SET_UP_WORDS, Kept, Sampler
from tracer.python.draws import states
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported, Why

Extents: TypeAlias = Sequence[Expr]


def fill(
    w: Walker,
    generator: Any,
    sampler: Sampler,
    dtype: DType,
    extents: Extents,
    parameters: Sequence[Expr] = (),
) -> Array:
    """A new array, drawn in row-major order. A parameter may depend on the position, `AXES`."""
    if not sampler.is_sound():
        raise Unsupported(f"this NumPy draws {sampler.routine.title} in its own way", Why.CALL)
    state = states.state_of(w, generator)
    kept = []
    if sampler.keeps is Kept.SPARE:
        kept.append(states.window(states.spare_of(w, generator)))
    elif sampler.keeps is Kept.SET_UP:
        kept.append(states.window(define("set_up", [index.of(SET_UP_WORDS)], ZERO)))
    out, axes = empty("draw", dtype, extents), AXES[: len(extents)]
    varying = [k for k, axis in enumerate(axes) if any(axis in e.free for e in parameters)]
    looped = out.extents[: max(varying, default=-1) + 1]
    is_loud = sampler.raises_flags and w.builder.quiet != ERROR_KINDS
    with quietly() if is_loud else nullcontext(), w.builder.loops(looped) as at:
        first = [*at, *[ZERO] * (out.ndim - len(at))]
        count = index.mul(*out.extents[len(at) :])
        run = Operand(out.func, index.address(first, out.func.strides), (count,), (ONE,))
        values = [
            w.builder.let(substitute(e, dict(zip(axes, at, strict=False)))) for e in parameters
        ]
        state.call(w, sampler.routine, run, *values, *kept)
    return out
