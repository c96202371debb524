"""`heapq` and `bisect`. Items are compared and moved as Python does, so ties come out the same."""

from __future__ import annotations

import bisect
import heapq
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from tracer.arrays.values.scalars import index_of
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expr import INDEX, Expr, cast
from tracer.python.containers import array_lists, contents, nested_lists, outside_items, rows
from tracer.python.control import branches, emitting
from tracer.python.numbers.integers import compute, opposite
from tracer.python.operations import ordering
from tracer.python.state.objects import ArrayList, List, describe, real_type
from tracer.python.state.stored import Nested
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported


class _Heap:
    def __init__(self, w: Walker, items: ArrayList) -> None:
        assert items.form.codec
        self.w, self.codec, self.buffer = w, items.form.codec, items.buffer
        self.count, self.width = index_of(items.count), self.codec.schema(w).width

    def words(self, at: Expr) -> list[Expr]:
        return rows.get(self.buffer, at, self.width)

    def less(self, a: list[Expr], b: list[Expr]) -> Expr:
        first, second = (self.codec.decode(self.w, words) for words in (a, b))
        if self.w.builder.handlers and not ordering.is_plain(self.w, first, second):
            raise Unsupported("a heap whose items may not compare, inside a `try`")
        return ordering.less(self.w, first, second)

    def rise(self, item: list[Expr], place: emitting.Cell, top: Expr) -> None:
        """Put the item at this place, or nearer the top, past all that are greater."""
        with emitting.until(self.w) as stop_if:
            stop_if(index.at_least(top, at := place.get()))
            above = self.w.builder.let(compute("right_shift", index.sub(at, 1), 1), always=True)
            stop_if(opposite(self.less(item, parent := self.words(above))))
            rows.put(self.buffer, at, parent)
            place.set(above)
        rows.put(self.buffer, place.get(), item)

    def sink(self, item: list[Expr], top: Expr) -> None:
        """Put the item at the top. It goes to a leaf by the lesser children, and rises again."""
        w, place = self.w, emitting.Cell(self.w, "place", top)
        with emitting.until(w) as stop_if:
            left = index.add(index.mul(at := place.get(), 2), 1)
            stop_if(index.at_least(left, self.count))
            place.set(left)
            with emitting.when(w, index.less(right := index.add(left, 1), self.count)):
                is_left = self.less(self.words(left), self.words(right))
                place.set(index.sub(right, w.builder.let(cast(is_left, INDEX), always=True)))
            rows.put(self.buffer, at, self.words(place.get()))
        self.rise(item, place, top)


def _on_list(operation: Callable[..., Any], w: Walker, heap: Any, /, *args: Any) -> Any:
    def attempt(target: Any) -> Any:
        if real_type(target) is not list:
            raise Unsupported(f"{describe(target)} as a heap")
        if type(target) is Nested:
            return nested_lists.changing(w, target, lambda items: operation(w, items, *args))
        contents.check_is_own(w, target)
        w.changes.note_method(target, "sort")
        outside_items.before_overwriting(w, target)
        return operation(w, target, *args)

    return branches.for_each_option(w, heap, attempt)


def _is_empty(w: Walker, heap: List) -> bool:
    held = contents.contents_of(w, heap)
    if isinstance(held, ArrayList):
        return bool(held.form.codec and not held.form.codec.schema(w).options)
    return not held


def _push(w: Walker, heap: List, item: Any) -> None:
    if _is_empty(w, heap) and not w.predates_loop(heap):
        return contents.append(w, heap, item)
    contents.as_records(w, heap, item)
    contents.append(w, heap, item)
    held = _Heap(w, contents.contents_of(w, heap))
    last = index.sub(held.count, 1)
    held.rise(held.words(last), emitting.Cell(w, "place", last), index.ZERO)


def _opened(w: Walker, heap: List, *samples: Any) -> _Heap:
    """One that must not be empty."""
    if _is_empty(w, heap):
        w.fail(IndexError, "index out of range")
    held = _Heap(w, contents.as_records(w, heap, *samples))
    w.builder.check(index.at_least(held.count, 1), raising(IndexError, "index out of range"))
    return held


def _pop(w: Walker, heap: List) -> Any:
    before = _opened(w, heap)
    least, last = before.words(index.ZERO), before.words(index.sub(before.count, 1))
    item = before.codec.decode(w, least)
    before.codec.drop(w, before.buffer, index.ZERO)
    w.trail.assign(heap, rest := array_lists.shortened(w, contents.contents_of(w, heap)))
    _Heap(w, rest).sink(last, index.ZERO)
    return item


def _replace(w: Walker, heap: List, item: Any) -> Any:
    held = _opened(w, heap, item)
    words, least = held.codec.encode(w, item), held.codec.decode(w, held.words(index.ZERO))
    held.codec.drop(w, held.buffer, index.ZERO)
    held.sink(words, index.ZERO)
    return least


def _push_and_pop(w: Walker, heap: List, item: Any) -> Any:
    def compare() -> Any:
        held = _opened(w, heap, item)
        stays = ordering.less(w, held.codec.decode(w, held.words(index.ZERO)), item)
        return branches.fork(w, stays, partial(_replace, w, heap, item), lambda: item)

    if not _is_empty(w, heap):
        contents.as_records(w, heap, item)
    return branches.fork(w, w.truth(heap), compare, lambda: item)


def _heapify(w: Walker, heap: List) -> None:
    if not _is_empty(w, heap):
        held = _Heap(w, contents.as_records(w, heap))
        parents = index.quotient(held.count, 2)
        with w.builder.loop(parents) as k:
            held.sink(held.words(top := index.sub(parents, index.add(k, 1))), top)


def _first(are_largest: bool, w: Walker, n: Any, iterable: Any, key: Any = None) -> Any:
    ranked = w.call(sorted, (iterable,), {"key": key, "reverse": are_largest})
    return w.call(operator.getitem, (ranked, slice(w.call(max, (n, 0), {}))), {})


def _bisect(is_right: bool, a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    low = operator.index(lo)
    high = -1 if hi is None else operator.index(hi)
    if low < 0:
        raise ValueError("lo must be non-negative")
    if high == -1:
        high = len(a)
    while low < high:
        middle = low + ((high - low) >> 1)
        item = a[middle] if key is None else key(a[middle])
        if x < item if is_right else not item < x:
            high = middle
        else:
            low = middle + 1
    return low


def _insort(
    is_right: bool, a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None
) -> None:
    a.insert(_bisect(is_right, a, x if key is None else key(x), lo, hi, key=key), x)


def _walked(function: Any, is_right: bool, w: Walker, /, *args: Any, **kwargs: Any) -> Any:
    return w.call_own(function, is_right, *args, **kwargs)


IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {
    heapq.heappush: partial(_on_list, _push),
    heapq.heappop: partial(_on_list, _pop),
    heapq.heapreplace: partial(_on_list, _replace),
    heapq.heappushpop: partial(_on_list, _push_and_pop),
    heapq.heapify: partial(_on_list, _heapify),
    heapq.nlargest: partial(_first, True),
    heapq.nsmallest: partial(_first, False),
    bisect.bisect_left: partial(_walked, _bisect, False),
    bisect.bisect_right: partial(_walked, _bisect, True),
    bisect.insort_left: partial(_walked, _insort, False),
    bisect.insort_right: partial(_walked, _insort, True),
}
