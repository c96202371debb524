"""Looking for a value in a container: `in`, `index` and `count`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tracer import arrays
from tracer.arrays import Array
from tracer.arrays.values.scalars import expr_of, scalar
from tracer.ir.expr import BOOL, Expr, all_of, any_of, const
from tracer.python.containers import contents, conversion, outside_items, stored
from tracer.python.containers.contents import is_array_list, is_sequence, items_of
from tracer.python.loops import iteration, iterators
from tracer.python.operations import keys, operators, subscripting
from tracer.python.operations.operators import binary, truth
from tracer.python.state.objects import Members, Outside, Range, is_constant, real_type
from tracer.python.state.stored import Stored
from tracer.python.state.variables import Variable
from tracer.python.state.walker import Walker


def index_in(w: Walker, sequence: Any, value: Any) -> Any:
    is_static = is_sequence(sequence) and not is_array_list(w, sequence)
    if is_static and is_constant((items := items_of(w, sequence), value)):
        return w.compute(items.index, value)

    absent = partial(w.fail, ValueError, "the value is not in the sequence")
    return _search(w, sequence, value, lambda position: position, absent)


def _search(
    w: Walker, iterable: Any, value: Any, found: Callable[[Any], Any], absent: Callable[[], Any]
) -> Any:
    """Take items only until one equals the value; `found` is given its position."""
    pairs = iterators.enumerated(w, iterable)
    return iteration.first(
        w, pairs, lambda pair: operators.equal(w, pair[1], value), lambda p: found(p[0]), absent
    )


def holds(w: Walker, sequence: Any, value: Any) -> Expr:
    """`value in sequence`."""
    if is_array_list(w, sequence) or not is_sequence(sequence):
        return expr_of(_search(w, sequence, value, lambda _: True, lambda: False))
    return any_of(*(operators.equal(w, item, value) for item in items_of(w, sequence)))


def count_in(w: Walker, sequence: Any, value: Any) -> Any:
    def add(item: Any) -> None:
        found = scalar(operators.equal(w, item, value), bool)
        w.trail.assign(total, operators.binary(w, operator.add, total.value, found))

    iteration.each(w, sequence, add, total := Variable("count", 0))
    return total.value


def _in_set(w: Walker, container: Any, value: Any) -> Expr:
    if isinstance(container, Outside):
        if w.loops and (
            len(container.value) > keys.FEW or outside_items.is_long_or_varies(w, container)
        ):
            outside_items.before_using(w, container, "__contains__")
        container = w.outside.members(container)
    items = container.items if isinstance(container, Members) else sorted(container, key=repr)
    return any_of(*(keys.same(w, item, value) for item in items))


def contains(w: Walker, container: Any, value: Any) -> Expr:
    if contents.is_mapping(container):
        return expr_of(subscripting.with_key(w, container, value, lambda _: True, lambda: False))
    if isinstance(container, Stored):
        test = stored.method(container, "__contains__")
        return truth(w, w.call(test, (value,), {})) if test else holds(w, container, value)
    if real_type(container) is not set:
        outside_items.before_using(w, container, "__contains__")
    if isinstance(container, Array):
        return arrays.truth(w.arrays.call(np.any, (binary(w, operator.eq, container, value),), {}))
    if type(container) in (str, bytes):
        return const(w.compute(operator.contains, container, conversion.constant(w, value)), BOOL)
    is_interval = (
        isinstance(container, Range) and type(container.step) is int and container.step == 1
    )
    if is_interval and issubclass(real_type(value), conversion.INTEGERS):
        above = truth(w, binary(w, operator.le, container.start, value))
        return all_of(above, truth(w, binary(w, operator.lt, value, container.stop)))
    if real_type(container) in (set, frozenset):
        return _in_set(w, container, value)
    if own := w.special_method(container, "__contains__"):
        return truth(w, w.call(own, (value,), {}))
    return holds(w, container, value)
