"""The assignments in which NumPy does not read everything before it writes.

Between one-dimensional views that run the same way, it copies element by element, like `memmove`.
With unequal strides, as in `a[::2] = a[:n]` or `m[i] = m[:, j]`, it may read what it has written.
It also takes the items of a list in turn, and does not look whether a mask overlaps the target.
"""

from __future__ import annotations

from typing import Any

from tracer.arrays.values.array import Array
from tracer.arrays.values.scalars import found_in
from tracer.building.builder import current
from tracer.ir import index, ops
from tracer.ir.expr import Expr, all_of, any_of, where
from tracer.ir.index import AXES, ZERO
from tracer.ir.program import If
from tracer.ir.rewrite import substitute
from tracer.traces.refusals import Unsupported, Why


def may_overlap(target: Array, value: Any) -> bool:
    """Whether the value, or an array in this nest of lists, may share memory with the target."""
    return any(current().effects.may_alias(target.func, a.func) for a in found_in(Array, value))


def overlaps(target: Array, value: Any) -> bool:
    """Like `may_overlap` for one array, but Slots are presumed to hold different ones."""
    if not may_overlap(target, value):
        return False
    return not (_are_out_of_slots(target, value) and _presume_apart(target, value))


def _are_out_of_slots(a: Array, b: Array) -> bool:
    return a.func is not b.func and not _are_two_arguments(a, b)


def _presume_apart(a: Array, b: Array) -> bool:
    """If the finished trace shows that this is not certain, the next attempt gets False."""
    builder = current()
    if builder.line in builder.effects.may_overlap_lines:
        return False
    builder.effects.presumed_apart.append((a.func, b.func, builder.line))
    return True


def check_mask_is_apart(target: Array, mask: Any) -> None:
    """A mask may be the target itself or lie beside it, but must not be shifted along it."""
    if not overlaps(target, mask):
        return
    builder, reason = current(), "an assignment under a mask that overlaps its target"
    if _are_two_arguments(target, mask) or target.ndim != mask.ndim:
        raise Unsupported(reason)
    gap = _size(_gap(target, mask))
    pairs = zip((*target.steps, *target.extents), (*mask.steps, *mask.extents), strict=True)
    is_parallel = all_of(*(index.equal(a, b) for a, b in pairs))
    reaches = zip(target.steps, target.extents, strict=True)
    span = index.add(*(index.mul(_size(step), index.sub(n, 1)) for step, n in reaches))
    ways = [index.equal(gap, 0), index.less(span, gap)]
    for step in target.steps:  # as two columns of a matrix do, they may interleave
        pitch = index.maximum(_size(step), 1)
        on_grid = (index.equal(index.remainder(other, pitch), 0) for other in target.steps)
        ways.append(all_of(*on_grid, index.less(0, index.remainder(gap, pitch))))
    is_apart = all_of(is_parallel, any_of(*ways))
    if _are_out_of_slots(target, mask) and not builder.is_fixed(is_apart):
        raise Unsupported(reason)  # at run time they may just as well be different arrays
    builder.check(is_apart, reason)


def _are_two_arguments(a: Array, b: Array) -> bool:
    """Where one lies in the other is then not known."""
    effects = current().effects
    return a.func is not b.func and all(effects.whole(x.func) in effects.inputs for x in (a, b))


def _gap(a: Array, b: Array) -> Expr:
    return index.sub(index.add(a.origin, a.offset), index.add(b.origin, b.offset))


def _size(e: Expr) -> Expr:
    return current().simplify(index.maximum(e, index.sub(0, e)))


def copy_elements(target: Array, source: Array, element: Expr) -> None:
    """`target[...] = source`, where `element` is the source's at `AXES`."""
    in_turn = _copies_in_turn(target, source)
    builder = current()
    known = in_turn is not None and builder.decide(in_turn)
    if known is False:
        target.write(target.extents, AXES[: target.ndim], element)
    elif _are_two_arguments(target, source) or target.lens is not source.lens:
        raise Unsupported(
            "a copy between overlapping arguments or dtypes whose strides differ", Why.OVERLAP
        )
    elif known:
        _copy_in_turn(target, source, element)
    else:
        assert in_turn is not None
        with builder.block(in_turn) as then:
            _copy_in_turn(target, source, element)
        with builder.block() as otherwise:
            target.write(target.extents, AXES[:1], element)
        builder.emit(If(in_turn, tuple(then), tuple(otherwise)))


def check_masked_copy(target: Array, source: Any, mask: Any) -> None:
    check_mask_is_apart(target, mask)
    in_turn = _copies_in_turn(target, source) if isinstance(source, Array) else None
    if in_turn is not None and overlaps(target, source) and current().decide(in_turn) is not False:
        raise Unsupported(
            "a masked copy between overlapping views whose strides differ", Why.OVERLAP
        )


def _copies_in_turn(target: Array, source: Array) -> Expr | None:
    """The condition for NumPy to do so; None where the difference cannot show."""
    builder = current()
    if target.ndim != 1 or source.ndim == 0:
        return None
    if target.lens is not source.lens and ops.BITCAST not in (target.lens, source.lens):
        return None
    if not may_overlap(target, source) or builder.at_most_one(source.extents[-1]):
        return None
    steps = target.steps[0], source.steps[-1]
    is_unknown = _are_out_of_slots(target, source) and not builder.is_fixed(index.sub(*steps))
    if is_unknown and _presume_apart(target, source):
        return None  # a branch here would keep every copy between swapped arrays from fusing
    return None if builder.equate(*steps) else index.at_least(index.mul(*steps), 1)


def _copy_in_turn(target: Array, source: Array, element: Expr) -> None:
    builder, count = current(), target.extents[0]
    step, last = source.steps[-1], index.sub(count, 1)
    # NumPy turns both views to run upwards, then goes down if the source starts below the target
    # and reaches into it.
    upwards = index.at_least(step, 0)
    gap = _gap(target, source)
    far_gap = index.add(gap, index.mul(index.sub(target.steps[0], step), last))

    def descends(distance: Expr, stride: Expr) -> Expr:
        return all_of(index.less(ZERO, distance), index.less(distance, index.mul(count, stride)))

    with builder.loop(count) as k:
        back = index.sub(last, k)
        rising = where(descends(gap, step), back, k)
        falling = where(descends(far_gap, index.sub(0, step)), k, back)
        at = builder.simplify(where(upwards, rising, falling))
        target.write((), (at,), substitute(element, {AXES[0]: at}))
