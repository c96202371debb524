"""Sets whose members are known only at run time."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from tracer.arrays.values.scalars import scalar
from tracer.ir import index
from tracer.ir.expr import all_of
from tracer.python.containers import codecs, stored
from tracer.python.containers.hash_tables import Table
from tracer.python.control import branches, unions
from tracer.python.loops import iteration
from tracer.python.numbers.integers import COMPARISONS, opposite
from tracer.python.operations import dicts, set_order
from tracer.python.state.objects import Members, Outside, Stream, describe, real_type
from tracer.python.state.stored import Container, Family, Stored
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported


def new(w: Walker, origin: object, source: Any = (), *, is_in_order: bool = True) -> Container:
    result = dicts.new(w, SETS, origin)
    if not is_in_order:
        _lose_order(w, result)
    stored.invoke(w, result, "update", source)
    return result


def _lose_order(w: Walker, members: Stored) -> None:
    codecs.note_order(w, members.kind, is_needed=False)


def _is_set(value: Any) -> bool:
    return real_type(value) in (set, frozenset)


def in_any_order(w: Walker, value: Any) -> Any:
    """An iterable, for a use in which the order of a set cannot matter."""
    if isinstance(value, Stored) and _is_set(value):
        return dicts.entries(w, value, Table.key_at)
    if type(value) is Members:
        codecs.move_to_memory(w, value.origin, value.items)
    if _is_set(value) and type(value) is not Members:
        found = w.outside.members(value) if type(value) is Outside else value
        return tuple(sorted(found, key=repr))
    return value


def _iterate(w: Walker, members: Stored) -> Stream:
    codecs.note_order(w, members.kind, is_needed=True)
    return dicts.entries(w, members, Table.key_at, set_order.rows_in_order)


def _add(w: Walker, members: Stored, item: Any) -> None:
    table = Table(w, members)
    words = table.key_words(item, is_kept=True)

    def insert() -> None:
        table.insert(words, ())

    branches.fork(w, index.at_least(table.find(words), 0), lambda: None, insert)


def _removing(action: Callable[..., None], w: Walker, members: Stored, item: Any) -> None:
    _lose_order(w, members)
    action(w, members, item)


def _each(name: str, w: Walker, members: Stored, *sources: Any) -> None:
    for source in [unions.single(w, source) for source in sources]:
        if _is_set(source) or dicts.is_dict(source):  # Python makes room for all of them at once
            _lose_order(w, members)
        iteration.each(w, in_any_order(w, source), partial(stored.invoke, w, members, name))


def _holds(w: Walker, members: Any, item: Any) -> Any:
    return w.truth(w.call(operator.contains, (members, item), {}))


def _as_set(w: Walker, other: Any) -> Any:
    other = unions.single(w, other)
    origin = "operand", codecs.origin_at(w, w.site, set)
    return other if _is_set(other) else new(w, origin, other, is_in_order=False)


def _result(w: Walker, source: Any = ()) -> Container:
    return new(w, ("result", codecs.origin_at(w, w.site, set)), source, is_in_order=False)


def _add_those(w: Walker, result: Container, source: Any, other: Any, *, inside: bool) -> None:
    def turn(item: Any) -> None:
        found = _holds(w, other, item)
        add = partial(stored.invoke, w, result, "add", item)
        branches.fork(w, found if inside else opposite(found), add, lambda: None)

    iteration.each(w, in_any_order(w, source), turn)


def _union(w: Walker, members: Any, *others: Any) -> Container:
    _each("add", w, result := _result(w, members), *others)
    return result


def _difference(w: Walker, members: Any, other: Any) -> Container:
    _add_those(w, result := _result(w), members, _as_set(w, other), inside=False)
    return result


def _intersection(w: Walker, members: Any, other: Any) -> Container:
    """Of two equal members, such as 1 and 1.0, Python keeps that of the set it goes through."""
    result, other = _result(w), unions.single(w, other)

    def through(source: Any, rest: Any) -> Callable[[], None]:
        return partial(_add_those, w, result, source, rest, inside=True)

    is_larger = _is_set(other) and w.operate(operator.gt, *(_size(w, s) for s in (other, members)))
    branches.fork(w, w.truth(is_larger), through(members, other), through(other, members))
    return result


def _symmetric_difference(w: Walker, members: Any, other: Any) -> Container:
    result, other = _result(w), _as_set(w, other)
    for source, rest in (members, other), (other, members):
        _add_those(w, result, source, rest, inside=False)
    return result


def _size(w: Walker, members: Any) -> Any:
    return w.call(len, (members,), {})


def _all(w: Walker, source: Any, other: Any, *, inside: bool) -> Any:
    def look(end: branches.Junction) -> bool:
        def turn(item: Any) -> None:
            found = _holds(w, other, item)
            branches.fork(
                w, opposite(found) if inside else found, lambda: end.jump(False), lambda: None
            )

        iteration.each(w, in_any_order(w, unions.single(w, source)), turn, leaves=True)
        return True

    return branches.converge(w, look)


def _compare(function: Any, w: Walker, members: Any, other: Any) -> Any:
    if function is operator.ne:
        return scalar(opposite(w.truth(_compare(operator.eq, w, members, other))), bool)
    sizes = w.truth(w.operate(function, _size(w, members), _size(w, other)))
    part, whole = (other, members) if function in (operator.ge, operator.gt) else (members, other)
    return scalar(all_of(sizes, w.truth(_all(w, part, whole, inside=True))), bool)


def _in_place(combine: Callable[..., Container], w: Walker, members: Stored, other: Any) -> Stored:
    result = combine(w, members, other)
    Table(w, members).clear()
    _each("add", w, members, result)
    return members


def _by_each(name: str, w: Walker, members: Stored, other: Any) -> Stored:
    _each(name, w, members, other)
    return members


def _operator(function: Callable[..., Any], *, reflected: bool = False) -> Callable[..., Any]:
    def operate(w: Walker, members: Stored, other: Any) -> Any:
        if not _is_set(other) or (reflected and real_type(other) is not set):
            raise Unsupported(f"an operator on a set and {describe(other)}")
        return function(w, other, members) if reflected else function(w, members, other)

    return operate


_COMBINATIONS = {
    "or": _union,
    "and": _intersection,
    "sub": _difference,
    "xor": _symmetric_difference,
}

SETS = Family(
    set,
    {
        "__len__": dicts.length,
        "__contains__": dicts.contains,
        "__iter__": _iterate,
        "add": _add,
        "update": partial(_each, "add"),
        "discard": partial(_removing, dicts.discard),
        "remove": partial(_removing, dicts.remove),
        "difference_update": partial(_each, "discard"),
        "clear": lambda w, members: Table(w, members).clear(),
        "copy": _result,
        **{function.__name__[1:]: function for function in _COMBINATIONS.values()},
        **{f"__{name}__": _operator(f) for name, f in _COMBINATIONS.items()},
        **{f"__r{name}__": _operator(f, reflected=True) for name, f in _COMBINATIONS.items()},
        **{f"__{f.__name__}__": _operator(partial(_compare, f)) for f in COMPARISONS},
        "__ior__": _operator(partial(_by_each, "add")),
        "__isub__": _operator(partial(_by_each, "discard")),
        "__iand__": _operator(partial(_in_place, _intersection)),
        "__ixor__": _operator(partial(_in_place, _symmetric_difference)),
        "issubset": lambda w, members, other: _all(w, members, _as_set(w, other), inside=True),
        "issuperset": lambda w, members, other: _all(w, other, members, inside=True),
        "isdisjoint": lambda w, members, other: _all(w, other, members, inside=False),
    },
)
