"""`as_strided`, for views that stay within the array whose memory they use."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

from numpy.lib import stride_tricks

from tracer.arrays.computing.externs import require_ndarrays
from tracer.arrays.computing.reductions import is_set
from tracer.arrays.registry import implements
from tracer.arrays.selecting.reshaping import flattened
from tracer.arrays.selecting.views import permuted
from tracer.arrays.values.arguments import items_of, to_extents
from tracer.arrays.values.array import OVERLAPPING, Array
from tracer.arrays.values.layout import contiguity
from tracer.arrays.values.scalars import index_of
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import Expr, all_of
from tracer.ir.index import AXES, ZERO
from tracer.traces.refusals import Unsupported

_FAR = 2**29  # a few extents times steps below this cannot overflow


def _multiple(stride: Expr, step: Expr) -> Expr | None:
    """`stride / step`, if that is whole. It is a constant unless the step is."""
    builder = current()
    if not builder.hint(step) or builder.hint(stride) is None:
        return None
    times, rest = divmod(int(builder.hint(stride)), int(builder.hint(step)))
    if rest or builder.resolve(stride) is builder.resolve(index.mul(times, step)):
        return None if rest else index.of(times)
    quotient = builder.simplify(index.quotient(stride, step))
    return quotient if builder.ensure(index.equal(index.mul(quotient, step), stride)) else None


def _placed(
    base: Array, start: list[Expr], extents: list[Expr], strides: list[Expr]
) -> tuple[list[Expr], bool] | None:
    """The base's coordinates of the view's element, and whether two elements may share them."""
    builder = current()
    at, low, high, used = list(start), list(start), list(start), list[int]()
    steps = [index.mul(step, base.dtype.itemsize) for step in base.steps]
    by_size = sorted(range(base.ndim), key=lambda dim: -abs(builder.hint(steps[dim]) or 0))
    for axis, extent, stride in zip(AXES, extents, strides, strict=False):
        fitting = ((dim, m) for dim in by_size if (m := _multiple(stride, steps[dim])))
        if (found := next(fitting, None)) is None:
            return None
        dim, times = found
        if not builder.ensure(all_of(index.within(times, -_FAR, _FAR), index.less(extent, _FAR))):
            return None
        reach = index.mul(times, index.sub(extent, 1))
        at[dim] = index.add(at[dim], index.mul(times, axis))
        low[dim] = index.add(low[dim], index.minimum(reach, 0))
        high[dim] = index.add(high[dim], index.maximum(reach, 0))
        used += [dim] * (1 if builder.prove(index.at_least(times, 1)) else 2)
    ends = zip(low, high, base.extents, strict=True)
    inside = all_of(*(all_of(index.at_least(a, 0), index.less(b, n)) for a, b, n in ends))
    return (at, len(set(used)) < len(used)) if builder.ensure(inside) else None


def _ranks(steps: list[Expr]) -> tuple[int, ...]:
    """The order of the steps by size, which later calls must repeat."""
    builder = current()
    sizes = [index.maximum(step, index.sub(0, step)) for step in steps]
    moving = [dim for dim, size in enumerate(sizes) if builder.decide(index.at_least(size, 1))]
    moving.sort(key=lambda dim: (builder.hint(sizes[dim]), -dim))
    for inner, outer in pairwise(moving):
        builder.ensure(index.at_least(index.sub(sizes[outer], sizes[inner]), int(outer > inner)))
    return tuple(1 + moving.index(dim) if dim in moving else 0 for dim in range(len(steps)))


@implements(stride_tricks.as_strided)
def as_strided(
    x: Any, shape: Any = None, strides: Any = None, subok: Any = False, writeable: Any = True
) -> Array:
    require_ndarrays("a strided view")
    if not isinstance(x, Array) or x.lens or shape is None or strides is None or is_set(subok):
        raise Unsupported("these arguments of as_strided")
    if not all(isinstance(given, tuple | list) for given in (shape, strides)):
        raise Unsupported("a shape or strides that are not a tuple")
    builder, extents = current(), to_extents(shape)
    in_bytes = [builder.simplify(index_of(stride)) for stride in items_of(strides)]
    if len(in_bytes) != len(extents):
        builder.raises("mismatch in length of strides and shape")
    builder.check(index.at_least(index.mul(x.count, *extents), 1), "an empty strided view")
    base, start = Array(x.func), list(x.locate([ZERO] * x.ndim))
    if not (placed := _placed(base, start, extents, in_bytes)):
        order = sorted(range(base.ndim), key=lambda dim: -(builder.hint(base.steps[dim]) or 0))
        if base.ndim > 1 and builder.ensure(contiguity(base, order)):
            base = flattened(permuted(base, order))
            placed = _placed(base, [x.offset], extents, in_bytes)
    if not placed:
        raise Unsupported("a strided view that may reach outside its array")
    at, may_overlap = placed
    steps = [builder.simplify(index.quotient(stride, x.dtype.itemsize)) for stride in in_bytes]
    view = base.remap(extents, at, steps)
    view.ranks = _ranks(steps)
    view.origin, view.writeable = x.origin, is_set(writeable) and x.writeable
    if view.writeable and may_overlap:
        view.writeable = OVERLAPPING
    return view
