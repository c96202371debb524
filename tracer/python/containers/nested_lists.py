"""A list inside another container. Each operation is done on a List that stands in for it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from tracer.arrays.values.scalars import index_of
from tracer.python.containers import array_lists, codecs, record_lists
from tracer.python.containers.codecs import values_of
from tracer.python.control import branches, unions
from tracer.python.state.objects import ArrayList, Indexed, List
from tracer.python.state.stored import Nested
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported


def opened(w: Walker, nested: Nested) -> List:
    """For reading. A change to it does not reach the nested list."""
    codec = values_of(nested.kind)
    assert codec.pool
    buffer, count, *_ = codec.pool.load(w, nested, codec.schema(w).width)
    return List("list", ArrayList(record_lists.form_of(w, w.site, codec), buffer, count, count))


def changing(w: Walker, nested: Nested, operation: Callable[[List], Any]) -> Any:
    if nested.kind.pool.given:
        codecs.move_to_memory(w, ("written", nested.kind.pool.origin))
        codecs.move_to_memory(w, ("written inside", nested.kind.pool.origin))
    items = opened(w, nested)
    before, result = items.value, operation(items)

    def save() -> None:
        after = unions.single(w, items.value)
        if not (isinstance(after, ArrayList) and after.form is before.form):
            raise Unsupported("this change to a list inside another container")
        assert nested.kind.pool
        nested.kind.pool.save(w, nested, (after.buffer, after.count))

    if items.value is not before:
        branches.for_each_type(w, save)
    return nested if result is items else result


def _function(function: Any, w: Walker, nested: Nested, *args: Any) -> Any:
    if function in _ON_TWO_LISTS and type(args[0]) is Nested:
        args = (opened(w, args[0]),) if args[0].kind.family.type is list else args
    if function in (operator.setitem, operator.delitem, operator.iadd):
        return changing(w, nested, lambda items: w.call(function, (items, *args), {}))
    return w.call(function, (opened(w, nested), *args), {})


def _method(name: str, w: Walker, nested: Nested, /, *args: Any, **kwargs: Any) -> Any:
    def call(items: List) -> Any:
        return w.call(w.call(getattr, (items, name), {}), args, kwargs)

    return (
        call(opened(w, nested)) if name in ("index", "count", "copy") else changing(w, nested, call)
    )


def _iterate(w: Walker, nested: Nested) -> Indexed:
    held = opened(w, nested).value
    return Indexed(index_of(held.count), partial(array_lists.item_at, w, held), False, list)


_ON_TWO_LISTS = (operator.add, operator.iadd, operator.eq, operator.ne)
_FUNCTIONS = (len, operator.getitem, operator.setitem, operator.delitem, operator.contains)
_NAMES = "append extend insert pop remove clear reverse sort index count copy"

METHODS: dict[str, Callable[..., Any]] = {
    **{f"__{f.__name__}__": partial(_function, f) for f in (*_FUNCTIONS, *_ON_TWO_LISTS)},
    **{name: partial(_method, name) for name in _NAMES.split()},
    "__radd__": lambda w, nested, other: w.operate(operator.add, other, opened(w, nested)),
    "__iter__": _iterate,
}
