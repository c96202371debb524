"""Dicts whose keys are known only at run time, with `defaultdict` and `Counter`."""

from __future__ import annotations

import operator
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from tracer.arrays.values.scalars import index_of, python_int, scalar
from tracer.ir import index
from tracer.ir.expr import Expr, all_of
from tracer.python.containers import codecs, contents, hash_tables, stored
from tracer.python.containers.hash_tables import Table
from tracer.python.control import branches, unions
from tracer.python.loops import iteration, repeating
from tracer.python.operations.keys import raise_key_error
from tracer.python.state.objects import MISSING, Builtin, Indexed, Stream, describe, real_type
from tracer.python.state.scopes import Loop
from tracer.python.state.stored import Container, Family, Kind, Stored
from tracer.python.state.walker import Walker
from tracer.temporarily import temporarily
from tracer.traces.packing import room_for
from tracer.traces.refusals import Unsupported


def new(
    w: Walker, family: Family, origin: object = None, setting: Any = None, room: int = 0
) -> Container:
    origin = origin or codecs.origin_at(w, w.site, family.type)
    return hash_tables.new(
        w, stored.new_kind(w, family, origin, setting), index.of(room_for(range(room)))
    )


def _encoded(table: Table, key: Any, value: Any) -> tuple[list[Expr], list[Expr]]:
    table.values.learn(table.w, value)  # now, in case the key has the walk start again
    return table.key_words(key, is_kept=True), table.values.encode(table.w, value)


def if_present(
    w: Walker,
    mapping: Stored,
    key: Any,
    then: Callable[[Table, Expr], Any],
    otherwise: Callable[[], Any],
) -> Any:
    table = Table(w, mapping)
    at = table.look_up(key)
    return branches.fork(w, index.at_least(at, 0), lambda: then(table, at), otherwise)


def _get(w: Walker, mapping: Stored, key: Any, default: Any = None, /) -> Any:
    return if_present(w, mapping, key, Table.value_at, lambda: default)


def _get_item(w: Walker, mapping: Stored, key: Any) -> Any:
    return if_present(w, mapping, key, Table.value_at, partial(raise_key_error, w, key))


def set_item(w: Walker, mapping: Stored, key: Any, value: Any) -> None:
    table = Table(w, mapping)
    words, held = _encoded(table, key, value)
    at = table.find(words)

    def overwrite() -> Any:
        table.overwrite(at, held)
        return python_int(at)

    row = branches.fork(
        w, index.at_least(at, 0), overwrite, lambda: python_int(table.insert(words, held))
    )
    Table(w, mapping).remember(words, index_of(row))


def _with_entry(w: Walker, mapping: Stored, key: Any, make: Callable[[], Any]) -> Any:
    """The key's value. If it has none, it gets the one that `make` gives."""

    def insert() -> Any:
        before = stored.unchanged(w, mapping)
        value = make()
        before()
        table = Table(w, mapping)
        return python_int(table.insert(*_encoded(table, key, value)))

    at = index_of(if_present(w, mapping, key, lambda _, at: python_int(at), insert))
    table = Table(w, mapping)
    table.remember(table.key_words(key, is_kept=False), at)
    return table.value_at(at)


def _set_default(w: Walker, mapping: Stored, key: Any, default: Any = None, /) -> Any:
    return _with_entry(w, mapping, key, lambda: default)


def _get_or_make(w: Walker, mapping: Stored, key: Any) -> Any:
    def make() -> Any:
        with temporarily(w, made_for=("default", mapping.kind.origin)):
            return w.call(mapping.kind.setting, (), {})

    if mapping.kind.setting is None:
        return _get_item(w, mapping, key)
    return _with_entry(w, mapping, key, make)


def _pop(w: Walker, mapping: Stored, key: Any, default: Any = MISSING, /) -> Any:
    def take(table: Table, at: Expr) -> Any:
        value = table.value_at(at)
        table.remove(at)
        return value

    def absent() -> Any:
        return raise_key_error(w, key) if default is MISSING else default

    return if_present(w, mapping, key, take, absent)


def discard(w: Walker, mapping: Stored, key: Any) -> None:
    if_present(w, mapping, key, Table.remove, lambda: None)


def remove(w: Walker, mapping: Stored, key: Any) -> None:
    if_present(w, mapping, key, Table.remove, partial(raise_key_error, w, key))


def _pop_item(if_empty: str, w: Walker, mapping: Stored, last: Any = True) -> Any:
    def take_first() -> Any:
        item = _pair_at(table, at := table.first_live())
        table.remove(at)
        return item

    table, empty = Table(w, mapping), partial(raise_key_error, w, if_empty)
    if table.is_always_empty:
        empty()
    take = partial(branches.fork, w, w.truth(last), table.remove_last, take_first)
    return branches.fork(w, index.at_least(table.count, 1), take, empty)


def length(w: Walker, mapping: Stored) -> Any:
    table = Table(w, mapping)
    return 0 if table.is_always_empty else python_int(table.count)


def contains(w: Walker, mapping: Stored, key: Any) -> Any:
    return scalar(index.at_least(Table(w, mapping).look_up(key), 0), bool)


def entries(
    w: Walker,
    mapping: Stored,
    item: Callable[[Table, Expr], Any],
    order: Callable[[Table], Indexed] | None = None,
) -> Stream:
    """What `item` gives for each entry. `order` gives their rows, if not as they were inserted."""

    def feed(consumer: Loop) -> None:
        first = Table(w, mapping)

        def turn(position: Any) -> None:
            table, at = Table(w, mapping), index_of(position)

            def visit() -> None:
                consumer.turn(item(table, at))
                now = Table(w, mapping)
                same = index.equal(now.used, table.used), index.equal(now.removals, table.removals)
                w.insist(all_of(*same), "a dict or set changes its size while it is iterated over")

            branches.fork(w, table.is_live(at), visit, lambda: None, consumer.is_live)

        if not first.is_always_empty:
            positions = order(first) if order else Indexed(first.used, lambda k: k, False)
            loop = replace(iteration.around(consumer, consumer.node), turn=turn)
            repeating.repeat(w, loop, positions)

    return Stream(feed, None)


def _pair_at(table: Table, at: Expr) -> tuple[Any, Any]:
    return table.key_at(at), table.value_at(at)


def is_dict(value: Any) -> bool:
    is_stored = isinstance(value, Stored) and issubclass(real_type(value), dict)
    return is_stored or contents.is_mapping(value)


def _each_pair(w: Walker, source: Any, action: Callable[[Any, Any], None]) -> None:
    if is_dict(source := unions.single(w, source)):
        source = view("items", w, source)
    elif hasattr(real_type(source), "keys"):
        raise Unsupported(f"a dict that is made from {describe(source)}")

    def turn(pair: Any) -> None:
        action(*branches.for_each_type(w, lambda: iteration.unpack(w, pair, 2)))

    iteration.each(w, source, turn)


def update(w: Walker, mapping: Stored, source: Any = (), /, **named: Any) -> None:
    _each_pair(w, source, partial(stored.invoke, w, mapping, "__setitem__"))
    for name, value in named.items():
        set_item(w, mapping, name, value)


def _copy(w: Walker, mapping: Stored) -> Container:
    update(w, result := new(w, mapping.kind.family, setting=mapping.kind.setting), mapping)
    return result


def _merged(w: Walker, mapping: Stored, other: Any) -> Container:
    if real_type(other) is not dict or real_type(mapping) is Counter:
        raise Unsupported(f"or_ on {describe(mapping)} and {describe(other)}")
    update(w, result := _copy(w, mapping), other)
    return result


def new_defaultdict(w: Walker, factory: Any = None, /, *args: Any, **named: Any) -> Container:
    if factory is not None and w.call(callable, (factory,), {}) is not True:
        w.fail(TypeError, "first argument must be callable or None")
    update(w, result := new(w, DEFAULT_DICTS, setting=unions.single(w, factory)), *args, **named)
    return result


# OrderedDict


def new_ordered(w: Walker, /, *args: Any, **named: Any) -> Container:
    update(w, result := new(w, ORDERED_DICTS), *args, **named)
    return result


def _move_to_end(w: Walker, mapping: Stored, key: Any, last: Any = True) -> None:
    if last is not True:
        raise Unsupported("moving a key to the start of an OrderedDict")
    if_present(w, mapping, key, Table.move_to_end, partial(raise_key_error, w, key))


# Counter


def _count(combine: Any, w: Walker, counter: Stored, source: Any = None, /) -> None:
    def add(key: Any, count: Any = 1) -> None:
        old = stored.invoke(w, counter, "get", key, 0)
        stored.invoke(w, counter, "__setitem__", key, w.operate(combine, old, count))

    def copy() -> None:  # the counts keep their types
        update(w, counter, source)

    if (source := unions.single(w, source)) is None:
        return
    if not is_dict(source):
        return iteration.each(w, source, add)
    has_some = index.at_least(index_of(length(w, counter)), int(combine is operator.add))
    branches.fork(w, has_some, lambda: _each_pair(w, source, add), copy)


def new_counter(w: Walker, source: Any = None, /, **named: Any) -> Container:
    if source is not None and named:
        raise Unsupported("a Counter of both items and keywords")
    result = new(w, COUNTERS)
    stored.invoke(w, result, "update", source)
    update(w, result, **named)
    return result


def _most_common(w: Walker, counter: Stored, n: Any = None) -> Any:
    by_count = Builtin(lambda w, pair: pair[1])
    ranked = w.call(sorted, (view("items", w, counter),), {"key": by_count, "reverse": True})
    if n is None:
        return ranked
    return w.call(operator.getitem, (ranked, slice(w.call(max, (n, 0), {}))), {})


# Views. Their state is the dict, which may be of any kind, or a Union of several.


def view(part: str, w: Walker, mapping: Any) -> Container:
    return Container(Kind(_VIEWS[part], None), (mapping,))


def _viewed(w: Walker, shown: Container) -> Any:
    return unions.single(w, unions.single(w, shown.value)[0])


def _iterate_view(part: str, w: Walker, shown: Container) -> Any:
    mapping = _viewed(w, shown)
    if not isinstance(mapping, Stored):
        return w.call(w.call(getattr, (mapping, part), {}), (), {})
    return entries(w, mapping, {"keys": Table.key_at, "values": Table.value_at}.get(part, _pair_at))


def _view_family(part: str, **more: Callable[..., Any]) -> Family:
    methods: dict[str, Callable[..., Any]] = {
        "__iter__": partial(_iterate_view, part),
        "__len__": lambda w, shown: w.call(len, (_viewed(w, shown),), {}),
    }
    return Family(type(getattr({}, part)()), methods | more)


def _has_key(w: Walker, shown: Container, key: Any) -> Any:
    return w.call(operator.contains, (_viewed(w, shown), key), {})


_VIEWS = {
    "keys": _view_family("keys", __contains__=_has_key),
    "values": _view_family("values"),
    "items": _view_family("items"),
}

_METHODS: dict[str, Callable[..., Any]] = {
    "__len__": length,
    "__contains__": contains,
    "__getitem__": _get_item,
    "__setitem__": set_item,
    "__delitem__": remove,
    "__iter__": lambda w, mapping: entries(w, mapping, Table.key_at),
    "get": _get,
    "setdefault": _set_default,
    "pop": _pop,
    "popitem": lambda w, mapping: _pop_item("popitem(): dictionary is empty", w, mapping),
    "update": update,
    "copy": _copy,
    "__or__": _merged,
    "clear": lambda w, mapping: Table(w, mapping).clear(),
    **{part: partial(view, part) for part in _VIEWS},
}
_COUNTER_METHODS: dict[str, Callable[..., Any]] = {
    "__getitem__": lambda w, counter, key: _get(w, counter, key, 0),
    "__delitem__": discard,
    "update": partial(_count, operator.add),
    "subtract": partial(_count, operator.sub),
    "most_common": _most_common,
    "total": lambda w, counter: w.call(sum, (view("values", w, counter),), {}),
}
DICTS = Family(dict, _METHODS)
DEFAULT_DICTS = Family(defaultdict, _METHODS | {"__getitem__": _get_or_make})
ORDERED_DICTS = Family(
    OrderedDict,
    _METHODS | {"popitem": partial(_pop_item, "dictionary is empty"), "move_to_end": _move_to_end},
)
COUNTERS = Family(Counter, _METHODS | _COUNTER_METHODS)
