"""Products and combinations of iterables."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

from tracer.arrays import Array
from tracer.arrays.values.scalars import index_of, static_int
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.python import equivalents
from tracer.python.containers import contents, conversion
from tracer.python.loops.iteration import as_int, collect, indexed, new_range
from tracer.python.loops.iterators import iterator_of, like_library
from tracer.python.operations import subscripting
from tracer.python.state.objects import Indexed, Product, Range, is_constant, real_type
from tracer.python.state.walker import MAX_UNROLL, Walker
from tracer.traces.refusals import Unsupported

_FEW_COMBINATIONS = 64


def product(w: Walker, *iterables: Any, repeat: Any = 1) -> Product:
    return Product(tuple(indexed(w, _read_now(w, v)) for v in iterables) * static_int(repeat))


def _read_now(w: Walker, iterable: Any) -> Any:
    """The present items, which later writes will not change."""
    if real_type(iterable) is range:
        return iterable
    if isinstance(iterable, Array) and iterable.ndim == 1 and not w.dialect:
        return iterable.copy()
    return collect(w, iterable)


def ndindex(w: Walker, *shape: Any) -> Product:
    if len(shape) == 1 and contents.is_sequence(shape[0]):
        shape = contents.items_of(w, shape[0])
    for extent in shape:
        is_valid = w.truth(w.operate(operator.ge, as_int(w, extent), 0))
        w.builder.check(is_valid, raising(ValueError, "negative dimensions are not allowed"))
    return product(w, *(new_range(w, extent) for extent in shape))


def combinations(w: Walker, iterable: Any, r: Any) -> Any:
    """Many pairs or triples from a range, a vector or a long list are a nest of loops."""
    loops_for, r = {2: equivalents.pairs, 3: equivalents.triples}, static_int(r)
    is_vector = isinstance(iterable, Array) and iterable.ndim == 1 and not w.dialect
    if r in loops_for and contents.is_array_list(w, iterable):
        pool = subscripting.get_item(w, iterable, slice(None))
        return like_library(w, itertools.combinations, loops_for[r], pool)
    if r in loops_for and (is_vector or isinstance(iterable, Range)):
        length = w.builder.hint(index_of(subscripting.length(w, iterable)))
        if length is None or math.comb(length, r) > _FEW_COMBINATIONS:
            return like_library(w, itertools.combinations, loops_for[r], _read_now(w, iterable))
    return combinatoric(itertools.combinations)(w, iterable, r)


def combinatoric(function: Callable[..., Any]) -> Callable[..., Any]:
    """An `itertools` function that only rearranges the items of one short sequence."""

    def traced(w: Walker, iterable: Any, *args: Any, **kwargs: Any) -> Indexed:
        if not is_constant((*args, *kwargs.values())):
            args = conversion.constant(w, args)
        found = w.compute(function, collect(w, iterable), *args, **kwargs)
        items = tuple(itertools.islice(found, MAX_UNROLL + 1))
        if len(items) > MAX_UNROLL:
            raise Unsupported(f"{function.__name__} gives more than {MAX_UNROLL} items")
        return iterator_of(type(found), index.of(len(items)), items.__getitem__, True)

    return traced
