"""The one assignment in which NumPy does not read everything before it writes.

Between one-dimensional views that run the same way, it copies element by element, like `memmove`.
With unequal strides, as in `a[::2] = a[:n]` or `m[i] = m[:, j]`, it may read what it has written.
"""

from __future__ import annotations

from tracer.arrays.array import Array
from tracer.builder import current
from tracer.ir import index
from tracer.ir.expr import Expr, all_of, where
from tracer.ir.index import AXES, ZERO
from tracer.ir.program import If
from tracer.ir.rewrite import substitute
from tracer.trace import Unsupported


def copy_elements(target: Array, source: Array, element: Expr) -> None:
    """`target[...] = source`, where `element` is the source's at `AXES`."""
    in_turn = _copies_in_turn(target, source)
    builder = current()
    known = in_turn is not None and builder.decide(in_turn)
    if known is False:
        target.write(target.extents, AXES[: target.ndim], element)
    elif target.func is not source.func:
        raise Unsupported("a copy between overlapping arguments whose strides differ")
    elif known:
        _copy_in_turn(target, source, element)
    else:
        assert in_turn is not None
        with builder.block(in_turn) as then:
            _copy_in_turn(target, source, element)
        with builder.block() as otherwise:
            target.write(target.extents, AXES[:1], element)
        builder.emit(If(in_turn, tuple(then), tuple(otherwise)))


def _copies_in_turn(target: Array, source: Array) -> Expr | None:
    """The condition for NumPy to do so; None where the difference cannot show."""
    builder, effects = current(), current().effects
    if target.ndim != 1 or source.ndim == 0 or target.lens is not source.lens:
        return None
    both_given = target.func in effects.inputs and source.func in effects.inputs
    if not (target.func is source.func or both_given):
        return None
    if not effects.may_alias(target.func, source.func) or builder.at_most_one(source.extents[-1]):
        return None
    steps = target.steps[0], source.steps[-1]
    return None if builder.equate(*steps) else index.at_least(index.mul(*steps), 1)


def _copy_in_turn(target: Array, source: Array, element: Expr) -> None:
    builder, count = current(), target.extents[0]
    step, last = source.steps[-1], index.sub(count, 1)
    # NumPy turns both views to run upwards, then goes down if the source starts below the target
    # and reaches into it.
    upwards = index.at_least(step, 0)
    gap = index.sub(target.offset, source.offset)
    far_gap = index.add(gap, index.mul(index.sub(target.steps[0], step), last))

    def descends(distance: Expr, stride: Expr) -> Expr:
        return all_of(index.less(ZERO, distance), index.less(distance, index.mul(count, stride)))

    with builder.loop(count) as k:
        back = index.sub(last, k)
        rising = where(descends(gap, step), back, k)
        falling = where(descends(far_gap, index.sub(0, step)), k, back)
        at = builder.simplify(where(upwards, rising, falling))
        target.write((), (at,), substitute(element, {AXES[0]: at}))
