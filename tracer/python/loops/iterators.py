"""The iterators that wrap other iterables: `enumerate`, `zip`, `map` and their kin."""

from __future__ import annotations

import itertools
import operator
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tracer.arrays import Array
from tracer.arrays.selecting.reshaping import flattened
from tracer.arrays.values.scalars import index_of, python_int
from tracer.ir import index
from tracer.ir.expr import Expr
from tracer.python import equivalents
from tracer.python.containers import conversion
from tracer.python.loops.iteration import as_int, forwards, has_one_clause, indexed, unwrapped
from tracer.python.state.objects import (
    Generator,
    Indexed,
    Outside,
    Range,
    Stream,
    describe,
    real_type,
)
from tracer.python.state.stored import Stored
from tracer.python.state.variables import Variable
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported


def _is_streamed(value: Any) -> bool:
    """Whether its items may have to be taken in turn, and not by position."""
    if not isinstance(value, Generator):
        return isinstance(value, Stream) or (
            isinstance(value, Stored) and real_type(value) not in (list, deque)
        )
    return not has_one_clause(value) or _is_streamed(value.first)


def iterator_of(
    kind: type, length: Expr, item: Callable[[Any], Any], static: bool, computes: bool = False
) -> Indexed:
    return Indexed(length, item, static, kind, Variable("iterator", False), computes=computes)


def _wrapping(items: Indexed, kind: type, item: Callable[[Any], Any], **changes: Any) -> Indexed:
    """An iterator with an item for each of these."""
    spent = Variable("iterator", False)
    return replace(items, item=item, type=kind, spent=spent, flat=None, **changes)


def like_library(w: Walker, kind: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Walk one of our `equivalents` in place of the library's `kind`."""
    result = w.call_own(function, *args, **kwargs)
    return replace(result, type=kind) if isinstance(result, Stream) else result


def flat(w: Walker, array: Array) -> Indexed:
    elements = flattened(array)
    items = iterator_of(np.flatiter, array.count, partial(w.arrays.get_item, elements), False)
    items.flat = array
    return items


def over(w: Walker, iterable: Any) -> Any:
    """`iter(iterable)`."""
    if hasattr(real_type(iterable := unwrapped(w, iterable)), "__next__"):
        return iterable
    items = forwards(w, iterable)
    return _wrapping(items, type(iter(())), items.item)


def enumerated(w: Walker, iterable: Any, start: Any = 0) -> Any:
    if _is_streamed(iterable := unwrapped(w, iterable)):
        return like_library(w, enumerate, equivalents.enumerate_, iterable, as_int(w, start))
    items, start = forwards(w, iterable), as_int(w, start)

    def item(position: Any) -> Any:
        return w.operate(operator.add, position, start), items.item(position)

    return _wrapping(items, enumerate, item)


def zipped(w: Walker, *iterables: Any, strict: Any = False) -> Indexed:
    sources = [forwards(w, iterable) for iterable in iterables]
    length = sources[0].length if sources else index.ZERO
    for other in (source.length for source in sources[1:]):
        if not w.builder.equate(length, other):
            if conversion.constant(w, strict):
                raise Unsupported("zip(strict=True) on lengths that may differ")
            if any(source.computes for source in sources[:-1]):
                raise Unsupported("zip may compute an item only to drop it")
            length = w.builder.simplify(index.minimum(length, other))
    static = any(source.static for source in sources)
    computes = any(source.computes for source in sources)
    rows = iterator_of(zip, length, lambda k: tuple([s.item(k) for s in sources]), static, computes)
    return replace(rows, checks=tuple(check for s in sources for check in s.checks))


def mapped(w: Walker, function: Any, *iterables: Any) -> Any:
    if len(iterables) == 1 and _is_streamed(iterables[0]):
        return like_library(w, map, equivalents.map_, function, *iterables)
    rows = zipped(w, *iterables)
    return _wrapping(rows, map, lambda k: w.call(function, rows.item(k), {}), computes=True)


def backwards(w: Walker, iterable: Any) -> Any:
    if isinstance(iterable, Generator | Stream | Indexed) and iterable.spent:
        w.fail(TypeError, f"{real_type(iterable).__name__!r} object is not reversible")
    if own := w.special_method(iterable, "__reversed__"):
        return w.call(own, (), {})
    if w.special_method(iterable, "__iter__") and not isinstance(iterable, Stored):
        raise Unsupported(f"reversing {describe(iterable)}")
    if real_type(iterable) is set:
        w.fail(TypeError, "'set' object is not reversible")
    items = indexed(w, iterable)

    def item(position: Any) -> Any:
        return items.item(python_int(index.sub(index.sub(items.length, 1), index_of(position))))

    return iterator_of(reversed, items.length, item, items.static)


def pairwise(w: Walker, iterable: Any) -> Any:
    iterable = unwrapped(w, iterable)
    if not isinstance(iterable, Range | tuple | Outside):  # each item must be taken once, in turn
        return like_library(w, itertools.pairwise, equivalents.pairwise, iterable)
    items = indexed(w, iterable)

    def item(position: Any) -> Any:
        return items.item(position), items.item(python_int(index.add(index_of(position), 1)))

    return iterator_of(itertools.pairwise, index.sub(items.length, 1), item, items.static)
