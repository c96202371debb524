"""The methods of lists, tuples and dicts."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from tracer.arrays.values.scalars import index_of
from tracer.python.containers import (
    array_lists,
    codecs,
    contents,
    conversion,
    mixed_lists,
    splicing,
    stored,
)
from tracer.python.containers.contents import (
    append,
    check_is_own,
    contents_of,
    entries_of,
    is_list,
    is_mapping,
    items_of,
)
from tracer.python.control import branches, unions
from tracer.python.loops import iteration
from tracer.python.loops.iteration import extend
from tracer.python.operations import keys
from tracer.python.operations.membership import count_in, index_in
from tracer.python.operations.subscripting import get_item, set_item, with_key
from tracer.python.state.objects import ArrayList, Dict, Union, describe, is_constant, real_type
from tracer.python.state.stored import Container, Stored
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported


def delete_item(w: Walker, base: Any, key: Any) -> None:
    def delete(target: Any) -> None:
        w.changes.note_method(target, "pop")
        if isinstance(target, Stored):
            stored.invoke(w, target, "__delitem__", key)
        elif is_list(target) and type(key) is not slice:
            _pop(w, target, key)
        else:
            _edit(lambda held, key: held.__delitem__(key))(w, target, key)

    branches.for_each_option(w, base, delete)


def _for_each_form(operation: Callable[..., Any]) -> Callable[..., Any]:
    """For a method of a container whose form, or whose key's type, may depend on the path."""
    return lambda w, *args: branches.for_each_type(w, lambda: operation(w, *args))


def _insert(w: Walker, target: Any, position: Any, item: Any) -> None:
    check_is_own(w, target)
    held, position = contents_of(w, target), iteration.as_int(w, position)
    if isinstance(held, ArrayList):
        return w.trail.assign(target, splicing.insert(w, held, index_of(position), item))
    if w.predates_loop(target) and codecs.is_storable(w, item) and not codecs.has_array(w, item):
        raise array_lists.Grows(w, target, item, is_indexed=True)
    if keys.varies(w, position):
        contents.as_records(w, target, item)
        return _insert(w, target, position, item)
    _edit(list.insert)(w, target, position, item)


def _clear(w: Walker, target: Any) -> None:
    check_is_own(w, target)
    held = contents_of(w, target)
    is_kept = isinstance(held, ArrayList) and (
        held.form.shape is None or held.form.fields or held.form.codec
    )
    if is_kept and held.form.codec:
        held.form.codec.drop_all(w, index_of(held.count))
    w.trail.assign(target, array_lists.shortened(w, held, index_of(held.count)) if is_kept else ())


def _pop(w: Walker, target: Any, *position: Any) -> Any:
    check_is_own(w, target)
    held = contents_of(w, target)
    from_front = position == (0,) if is_constant(position) else False
    at_an_end = from_front or not position
    if isinstance(held, ArrayList):
        if at_an_end:
            rest, item = array_lists.pop(w, held, from_front=from_front)
        else:
            rest, item = splicing.pop(w, held, iteration.as_int(w, *position))
        w.trail.assign(target, rest)
        return item
    if held and w.predates_loop(target):
        raise array_lists.Grows(w, target, held[-1], is_indexed=keys.varies(w, position))
    if keys.varies(w, position):
        if not held:
            w.fail(IndexError, "pop from empty list")
        contents.as_records(w, target)
        return _pop(w, target, *position)
    return _edit(list.pop)(w, target, *position)


def _reverse(w: Walker, target: Any) -> None:
    check_is_own(w, target)
    if array_lists.is_row(target):
        mixed_lists.refuse(w, contents_of(w, target).form, "reversing a row of")
    w.trail.assign(target, get_item(w, target, slice(None, None, -1)).value)


def sort(w: Walker, target: Any, /, *, key: Any = None, reverse: Any = False) -> None:
    from tracer.python.operations import sorting  # slow to import

    with w.as_one_operation() if key is None else nullcontext():  # it costs more to unpack the list
        branches.for_each_type(w, lambda: sorting.sort(w, target, key=key, reverse=reverse))


def _edit(change: Callable[..., Any]) -> Callable[..., Any]:
    """A method that runs on a copy of the real list or dict. Its first argument is a constant."""

    def edit(w: Walker, target: Any, *args: Any) -> Any:
        if args:
            keys.before_change(w, target, *args[: 2 if change is dict.setdefault else 1])
        check_is_own(w, target)
        held: Any = (
            dict(contents_of(w, target)) if isinstance(target, Dict) else [*items_of(w, target)]
        )
        fixed = conversion.constant(w, args[:1])
        result = w.compute(change, held, *fixed, *args[1:])
        w.trail.assign(target, held if isinstance(target, Dict) else tuple(held))
        return result

    return edit


def _get(w: Walker, mapping: Any, key: Any, default: Any = None) -> Any:
    return with_key(w, mapping, key, partial(get_item, w, mapping), lambda: default)


def _update(w: Walker, target: Any, source: Any = (), /, **named: Any) -> None:
    check_is_own(w, target)
    if isinstance(source, Stored):
        keys.move_to_memory(w, target)
    pairs = (*entries_of(w, source).items(),) if is_mapping(source) else source
    if hasattr(real_type(pairs), "keys"):
        raise Unsupported(f"a dict that is made from {describe(source)}")
    for some in pairs, (*named.items(),):
        iteration.each(w, some, lambda pair: set_item(w, target, *iteration.unpack(w, pair, 2)))


def empty_dict(w: Walker, site: ast.AST, room: int = 0) -> Dict | Container:
    """A hash table, if an earlier walk found that the dict which is made here needs to be one."""
    origin = codecs.origin_at(w, site, dict)
    if not codecs.is_in_memory(w, origin):
        return Dict("dict", {}, origin)
    from tracer.python.operations import dicts  # few traces need it

    return dicts.new(w, dicts.DICTS, origin, room=room)


def new_dict(w: Walker, source: Any = (), /, **named: Any) -> Dict | Container:
    result = empty_dict(w, w.site)
    w.call(w.call(getattr, (result, "update"), {}), (source,), named)
    return result


def from_keys(w: Walker, iterable: Any, value: Any = None, /) -> Dict | Container:
    result = empty_dict(w, w.site)
    iteration.each(w, iterable, lambda key: set_item(w, result, key, value))
    return result


def _view_of_any(part: str, w: Walker, mapping: Any) -> Any:
    """For a dict whose identity or keys depend on the path."""
    from tracer.python.operations import dicts

    return dicts.view(part, w, mapping)


def _view(part: str, w: Walker, mapping: Any) -> Any:
    """`keys()`, `values()` or `items()`, which show the dict as it is when they are read."""
    if type(mapping) is Dict and type(unions.narrow(w, mapping.value)) is Union:
        keys.move_to_memory(w, mapping)
        return _view_of_any(part, w, mapping)
    known = iteration.over_keys(w, mapping)

    def item(position: int) -> Any:
        key = known.item(position)
        if part == "keys":
            return key
        value = get_item(w, mapping, key)
        return value if part == "values" else (key, value)

    return replace(known, item=item, type=type(getattr({}, part)()))


VIEWS = {part: partial(_view_of_any, part) for part in ("keys", "values", "items")}
SEQUENCE_METHODS: dict[str, Callable[..., Any]] = {"index": index_in, "count": count_in}


LIST_METHODS: dict[str, Callable[..., Any]] = {
    **SEQUENCE_METHODS,
    "append": append,
    "pop": _for_each_form(_pop),
    "remove": _for_each_form(
        lambda w, target, item: delete_item(w, target, index_in(w, target, item))
    ),
    "extend": extend,
    "copy": lambda w, target: get_item(w, target, slice(None)),
    "reverse": _reverse,
    "sort": sort,
    "insert": _for_each_form(_insert),
    "clear": _for_each_form(_clear),
}


DICT_METHODS: dict[str, Callable[..., Any]] = {
    "get": _for_each_form(_get),
    "update": _update,
    "copy": _for_each_form(new_dict),
    **{part: partial(_view, part) for part in VIEWS},
    **{name: _for_each_form(_edit(getattr(dict, name))) for name in ("pop", "setdefault", "clear")},
}
