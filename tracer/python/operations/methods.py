"""The methods of lists, tuples and dicts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tracer.ir import index
from tracer.python.containers import array_lists, conversion
from tracer.python.containers.contents import (
    append,
    check_is_own,
    contents_of,
    entries_of,
    is_mapping,
    items_of,
    keys_of,
)
from tracer.python.loops import iteration
from tracer.python.loops.iteration import collect, extend
from tracer.python.operations.membership import count_in, index_in
from tracer.python.operations.subscripting import get_item, has_key, set_item
from tracer.python.state.objects import ArrayList, Dict, Indexed, is_constant
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported

_KEYS, _VALUES, _ITEMS = (type(getattr({}, name)()) for name in ("keys", "values", "items"))


def delete_item(w: Walker, base: Any, key: Any) -> None:
    _edit(lambda held, key: held.__delitem__(key))(w, base, key)


def _pop(w: Walker, target: Any, *position: Any) -> Any:
    check_is_own(target)
    held = contents_of(w, target)
    from_front = position == (0,) if is_constant(position) else False
    at_an_end = from_front or not position
    if isinstance(held, ArrayList) and at_an_end:
        rest, item = array_lists.pop(w, held, from_front=from_front)
        w.trail.assign(target, rest)
        return item
    if held and at_an_end and w.loops and w.loops[-1].knows(target):
        raise array_lists.Grows(w, target, held[-1])
    return _edit(list.pop)(w, target, *position)


def _reverse(w: Walker, target: Any) -> None:
    check_is_own(target)
    if array_lists.is_row(target):
        raise Unsupported("reversing a row of a table in place")
    w.trail.assign(target, get_item(w, target, slice(None, None, -1)).value)


def _edit(change: Callable[..., Any], constants: int = 1) -> Callable[..., Any]:
    """A method that runs on a copy of the real list or dict. Its first arguments are constants."""

    def edit(w: Walker, target: Any, *args: Any) -> Any:
        check_is_own(target)
        held: Any = (
            dict(contents_of(w, target)) if isinstance(target, Dict) else [*items_of(w, target)]
        )
        fixed = conversion.constant(w, args[:constants])
        result = w.compute(change, held, *fixed, *args[constants:])
        w.trail.assign(target, held if isinstance(target, Dict) else tuple(held))
        return result

    return edit


def _get(w: Walker, mapping: Any, key: Any, default: Any = None) -> Any:
    return get_item(w, mapping, key) if has_key(w, mapping, key) else default


def _update(w: Walker, target: Any, source: Any = (), /, **named: Any) -> None:
    check_is_own(target)
    pairs = entries_of(w, source).items() if is_mapping(source) else collect(w, source)
    for pair in (*pairs, *named.items()):
        set_item(w, target, *iteration.unpack(w, pair, 2))


def new_dict(w: Walker, source: Any = (), /, **named: Any) -> Dict:
    _update(w, result := Dict("dict", {}), source, **named)
    return result


def _view(kind: type, w: Walker, mapping: Any) -> Indexed:
    """`keys()`, `values()` or `items()`, which show the dict as it is when they are read."""
    keys = keys_of(w, mapping)

    def item(position: int) -> Any:
        if isinstance(mapping, Dict) and keys_of(w, mapping) != keys:
            raise Unsupported("a dict changes its keys while a view of it is in use")
        if kind is _KEYS:
            return keys[position]
        value = get_item(w, mapping, keys[position])
        return value if kind is _VALUES else (keys[position], value)

    return Indexed(index.of(len(keys)), item, True, kind)


SEQUENCE_METHODS: dict[str, Callable[..., Any]] = {"index": index_in, "count": count_in}


LIST_METHODS: dict[str, Callable[..., Any]] = {
    "index": index_in,
    "count": count_in,
    "append": append,
    "pop": _pop,
    "extend": extend,
    "copy": lambda w, target: get_item(w, target, slice(None)),
    "reverse": _reverse,
    "insert": _edit(list.insert),
    "clear": _edit(list.clear),
}


DICT_METHODS: dict[str, Callable[..., Any]] = {
    "get": _get,
    "update": _update,
    "copy": lambda w, mapping: Dict("dict", dict(entries_of(w, mapping))),
    "keys": partial(_view, _KEYS),
    "values": partial(_view, _VALUES),
    "items": partial(_view, _ITEMS),
    **{name: _edit(getattr(dict, name)) for name in ("pop", "setdefault", "clear")},
}
