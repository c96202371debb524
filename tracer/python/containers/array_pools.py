"""The arrays inside containers. They are held by reference, so a write by any name is seen."""

from __future__ import annotations

import numpy as np

from tracer.arrays import Array
from tracer.arrays.references import is_dense
from tracer.arrays.values.layout import memory_order
from tracer.ir import index
from tracer.ir.expr import TRUE, Expr, where
from tracer.ir.program import HoldItem, TakeItem
from tracer.python.containers import rows
from tracer.python.containers.pools import FREE, Pool
from tracer.python.control import emitting
from tracer.python.state.stored import Family, Kind
from tracer.python.state.walker import Walker
from tracer.traces.schemas import Schema
from tracer.traces.unpacking import COUNTS, HEADER_WIDTH

ARRAYS = Family(np.ndarray, {})


def kind_of(array: Array) -> Kind | None:
    """None unless it is dense and in C order, since a header has no room for strides."""
    is_plain = array.writeable is True and not array.lens and array.dtype == array.func.dtype
    is_in_order = list(memory_order(array)) == list(range(array.ndim)) and is_dense(array)
    fits = is_plain and is_in_order and array.ndim <= HEADER_WIDTH - COUNTS
    return Kind(ARRAYS, (ARRAYS, array.dtype, array.ndim)) if fits else None


def _is_known(w: Walker, fact: str, origin: object) -> bool:
    return (fact, origin) in (w.approach.schemas or ())


def _learn(w: Walker, fact: str, origin: object) -> None:
    assert w.approach.schemas is not None
    if not _is_known(w, fact, origin):
        w.approach.schemas[fact, origin] = Schema()
        w.revise()


def has_views(w: Walker, origin: object) -> bool:
    return _is_known(w, "views", origin)


def has_many_shapes(w: Walker, key: object) -> bool:
    return _is_known(w, "shapes", key)


def note_many_shapes(w: Walker, key: object) -> None:
    _learn(w, "shapes", key)


def add(w: Walker, pool: Pool, origin: object, array: Array) -> Expr:
    """Its handle. `origin` is that of the container's values."""
    if array.whole is not TRUE:
        _learn(w, "views", origin)
        array.identity = array.identity or index.of(w.builder.effects.tick())
    _note_shape(w, (origin, array.ndim), array)
    handle = emitting.Cell(w, "handle", free := rows.word(pool.headers(w, index.ZERO), 0, FREE))
    with emitting.when(w, index.at_least(free, 1)):
        headers = pool.headers(w, free)
        rows.put(headers, 0, (rows.word(headers, free, 0),), FREE)
    with emitting.when(w, index.less(free, 1)):
        handle.set(pool.add(w, (rows.new("nothing", 0, 1),)))
    at, start = handle.get(), index.add(array.origin, array.offset)
    w.builder.emit(HoldItem(pool.arrays, array.func, array.offset, at))
    identity = where(array.whole, index.ZERO, array.identity or index.ZERO)
    rows.put(pool.headers(w, at), at, (identity, start, *array.extents))
    return at


def _note_shape(w: Walker, key: object, array: Array) -> None:
    """Code that follows takes all to have this shape, until one has not."""
    if has_many_shapes(w, key):
        return
    usual = w.shapes.setdefault(key, array.extents)
    if not all(map(w.builder.is_fixed, usual)) or not all(
        map(w.builder.equate, usual, array.extents)
    ):
        note_many_shapes(w, key)


def load(w: Walker, pool: Pool, origin: object, kind: Kind, handle: Expr) -> Array:
    _, dtype, ndim = kind.origin
    identity, start, *extents = rows.get(pool.headers(w, handle), handle, COUNTS + ndim)
    shape = w.shapes.get((origin, ndim)) or [index.maximum(extent, 0) for extent in extents]
    array = Array(index.dense_func("item", dtype, shape))
    if has_views(w, origin):
        identity = where(index.at_least(handle, 1), identity, index.ZERO)  # 0 is no array's
        array.origin, array.whole, array.identity = start, index.less(identity, 1), identity
    w.builder.emit(TakeItem(array.func, pool.arrays, handle))
    return array


def release(w: Walker, pool: Pool, handle: Expr) -> None:
    """The array that has it is let go when another gets it, which is soon."""
    headers = pool.headers(w, handle)
    rows.put(headers, handle, (rows.word(headers, 0, FREE),))
    rows.put(headers, 0, (handle,), FREE)
