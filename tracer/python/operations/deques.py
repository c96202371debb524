"""`collections.deque`: a ring of rows, as many as a power of two."""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import Any

from tracer.arrays import Array
from tracer.arrays.selecting.subscripts import wrapped
from tracer.arrays.values.scalars import index_of, python_int
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expr import FALSE, Expr, all_of, where
from tracer.python.containers import codecs, rows, stored
from tracer.python.control import branches, emitting
from tracer.python.loops import iteration
from tracer.python.numbers.integers import compute
from tracer.python.operations import membership
from tracer.python.state.objects import Indexed
from tracer.python.state.stored import Container, Family, Stored
from tracer.python.state.walker import Walker

_FIRST_CAPACITY, NO_LIMIT = 16, -1


class _Ring:
    """A deque as it is at one point of the walk."""

    def __init__(self, w: Walker, container: Stored) -> None:
        self.w, self.container, self.codec = w, container, codecs.values_of(container.kind)
        self.width = self.codec.schema(w).width
        self.state = stored.state_of(w, container, self.width)
        self.buffer: Array = self.state[0]
        self.count, self.first, self.limit = map(index_of, self.state[1:])

    def row(self, position: Expr) -> Expr:
        mask = index.sub(self.buffer.extents[0], 1)
        row = compute("bitwise_and", index.add(self.first, position), mask)
        return self.w.builder.let(row, "row", always=True)

    def read(self, position: Expr) -> Any:
        if not self.codec.schema(self.w).options:  # no walk has seen anything put in it
            self.w.fail(IndexError, "deque index out of range")
        return self.codec.decode(self.w, rows.get(self.buffer, self.row(position), self.width))

    def save(self) -> None:
        counts = map(python_int, (self.count, self.first, self.limit))
        stored.update(self.w, self.container, (self.buffer, *counts))

    def make_room(self) -> None:
        def grown() -> tuple[Any, Any]:
            capacity = index.maximum(index.mul(self.buffer.extents[0], 2), _FIRST_CAPACITY)
            buffer = rows.new("items", capacity, self.width)
            with self.w.builder.loop(self.count) as k:
                rows.put(buffer, k, rows.get(self.buffer, self.row(k), self.width))
            return buffer, 0

        has_room = index.less(self.count, self.buffer.extents[0])
        as_it_is = self.buffer, python_int(self.first)
        self.buffer, first = branches.fork(self.w, has_room, lambda: as_it_is, grown)
        self.first = index_of(first)

    def position(self, key: Any) -> Expr:
        given = index_of(iteration.as_int(self.w, key))
        inside = index.within(given, index.sub(0, self.count), self.count)
        self.w.builder.check(inside, raising(IndexError, "deque index out of range"))
        return wrapped(given, self.count)


def new(w: Walker, iterable: Any = (), maxlen: Any = None) -> Container:
    def limit_of(given: Any) -> Any:
        if given is None:
            return NO_LIMIT
        if w.call(isinstance, (given, int), {}) is not True:
            w.fail(TypeError, "an integer is required")
        is_natural = index.at_least(index_of(limit := iteration.as_int(w, given)), 0)
        w.builder.check(is_natural, raising(ValueError, "maxlen must be non-negative"))
        return limit

    limit = branches.for_each_option(w, maxlen, limit_of)
    kind = stored.new_kind(w, DEQUES, codecs.origin_at(w, w.site, deque))
    buffer = rows.new("items", _FIRST_CAPACITY, codecs.values_of(kind).schema(w).width)
    _extend("append", w, result := Container(kind, (buffer, 0, 0, limit)), iterable)
    return result


def _append(w: Walker, container: Stored, item: Any, *, at_front: bool = False) -> None:
    words = codecs.values_of(container.kind).encode(w, item)
    ring = _Ring(w, container)
    ring.make_room()
    row = ring.row(index.of(-1) if at_front else ring.count)
    rows.put(ring.buffer, row, words)
    is_full = all_of(index.at_least(ring.limit, 0), index.at_least(ring.count, ring.limit))
    if is_full is not FALSE:
        with emitting.when(w, is_full):
            ring.codec.drop(
                w, ring.buffer, ring.row(index.sub(ring.count, 1) if at_front else index.ZERO)
            )
    if at_front:
        ring.first = row
    elif is_full is not FALSE:
        ring.first = where(is_full, ring.row(index.ONE), ring.first)
    ring.count = where(is_full, ring.count, index.add(ring.count, 1))
    ring.save()


def _pop(w: Walker, container: Stored, *, at_front: bool = False) -> Any:
    ring = _Ring(w, container)
    w.builder.check(index.at_least(ring.count, 1), raising(IndexError, "pop from an empty deque"))
    ring.count = index.sub(ring.count, 1)
    item = ring.read(index.ZERO if at_front else ring.count)
    ring.codec.drop(w, ring.buffer, ring.row(index.ZERO if at_front else ring.count))
    ring.first = ring.row(index.ONE) if at_front else ring.first
    ring.save()
    return item


def _extend(name: str, w: Walker, container: Stored, iterable: Any) -> None:
    iteration.each(w, iterable, partial(stored.invoke, w, container, name))


def _get_item(w: Walker, container: Stored, key: Any) -> Any:
    ring = _Ring(w, container)
    return ring.read(ring.position(key))


def _set_item(w: Walker, container: Stored, key: Any, item: Any) -> None:
    ring = _Ring(w, container)
    row = ring.row(ring.position(key))
    words = ring.codec.encode(w, item)
    ring.codec.drop(w, ring.buffer, row)
    rows.put(ring.buffer, row, words)
    stored.update(w, container, ring.state, is_new=False)


def _rotate(w: Walker, container: Stored, n: Any = 1) -> None:
    ring, steps = _Ring(w, container), index_of(iteration.as_int(w, n))
    to_right = compute("remainder", steps, index.maximum(ring.count, 1))
    to_right = w.builder.let(to_right, always=True)
    to_left = index.sub(ring.count, to_right)
    # Items move one by one from one end to the other, whichever way fewer have to.
    is_right = index.at_least(to_left, to_right)
    with w.builder.loop(index.minimum(to_left, to_right)) as k:
        near = where(is_right, index.sub(-1, k), k)
        far = index.add(near, ring.count)
        source, target = ring.row(where(is_right, far, near)), ring.row(where(is_right, near, far))
        rows.put(ring.buffer, target, rows.get(ring.buffer, source, ring.width))
    ring.first = ring.row(where(is_right, index.sub(0, to_right), to_left))
    ring.save()


def _clear(w: Walker, container: Stored) -> None:
    ring = _Ring(w, container)
    ring.codec.drop_all(w, ring.count)
    ring.count = index.ZERO
    ring.save()


def _iterate(w: Walker, container: Stored) -> Indexed:
    ring = _Ring(w, container)
    return Indexed(ring.count, lambda position: ring.read(index_of(position)), False, deque)


def _limit(w: Walker, container: Stored) -> Any:
    limit = _Ring(w, container).limit
    return branches.fork(w, index.at_least(limit, 0), lambda: python_int(limit), lambda: None)


DEQUES = Family(
    deque,
    {
        "__len__": lambda w, container: python_int(_Ring(w, container).count),
        "__getitem__": _get_item,
        "__setitem__": _set_item,
        "__iter__": _iterate,
        "append": _append,
        "appendleft": partial(_append, at_front=True),
        "pop": _pop,
        "popleft": partial(_pop, at_front=True),
        "extend": partial(_extend, "append"),
        "extendleft": partial(_extend, "appendleft"),
        "rotate": _rotate,
        "clear": _clear,
        "count": membership.count_in,
        "index": membership.index_in,
        "copy": lambda w, container: new(w, container, _limit(w, container)),
    },
    {"maxlen": _limit},
)
