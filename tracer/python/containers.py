"""Tuples, lists and dicts: those that the walked code made, and those from outside."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tracer import arrays
from tracer.arrays import Array, flats
from tracer.arrays.subscripts import to_position
from tracer.dialect import Size
from tracer.ir import index
from tracer.ir.expr import Expr, any_of
from tracer.python import (
    attributes,
    branches,
    integers,
    iteration,
    library,
    numbers,
    operators,
    piles,
    unions,
)
from tracer.python.objects import (
    Conflict,
    Dict,
    Indexed,
    List,
    Outside,
    Pile,
    Range,
    Union,
    Wide,
    describe,
    is_constant,
    is_named_tuple,
    real_type,
)
from tracer.python.variables import Variable
from tracer.python.walker import MAX_STATIC_TURNS, MAX_UNROLL, Unroll, Walker
from tracer.trace import Unsupported
from tracer.values import (
    Scalar,
    Traced,
    expr_of,
    index_of,
    is_number,
    python_int,
    scalar,
    static_int,
)

_SHORT_LIST = 8  # a longer `[0] * n` is kept in memory, so that `n` and positions in it may vary
_KEYS, _VALUES, _ITEMS = (type(getattr({}, name)()) for name in ("keys", "values", "items"))
_MAPPINGS = (dict, collections.OrderedDict)


def is_list(value: Any) -> bool:
    return type(value) is List or (type(value) is Outside and type(value.value) is list)


def is_sequence(value: Any) -> bool:
    if type(value) is Outside:
        kind = type(value.value)
        return kind in (list, tuple) or is_named_tuple(kind)
    return isinstance(value, tuple | List)


def is_mapping(value: Any) -> bool:
    return type(value) is Dict or (type(value) is Outside and type(value.value) in _MAPPINGS)


def contents(w: Walker, container: List | Dict) -> Any:
    held = unions.single(w, container.value)
    if type(held) is Conflict:
        raise Unroll(held.reason, held.loop)
    return held


def items_of(w: Walker, sequence: Any) -> tuple[Any, ...]:
    if isinstance(sequence, Outside):
        return w.outside.items(sequence)
    items = contents(w, sequence) if isinstance(sequence, List) else sequence
    if isinstance(items, Pile):
        piles.refuse(items, "unrolling")
    return tuple(items)


def entries_of(w: Walker, mapping: Any) -> dict[Any, Any]:
    if not is_mapping(mapping):
        raise Unsupported(f"a dict is expected, not {describe(mapping)}")
    return w.outside.entries(mapping) if isinstance(mapping, Outside) else contents(w, mapping)


def keys_of(w: Walker, mapping: Any) -> tuple[Any, ...]:
    return w.outside.keys(mapping) if isinstance(mapping, Outside) else (*contents(w, mapping),)


def like(sequence: Any, items: Sequence[Any]) -> Any:
    if is_list(sequence):
        return List("list", tuple(items))
    return Size(items) if type(sequence) is Size else tuple(items)


def repeated(w: Walker, sequence: Any, count: Any) -> Any:
    items, count = items_of(w, sequence), integers.settled(w, count)
    if is_list(sequence) and len(items) == 1 and is_number(items[0]) and w.site not in w.unrolled:
        known = w.builder.hint(index_of(count))
        if known is None or known > _SHORT_LIST:
            return List("list", piles.filled(w, items[0], index_of(count)))
    count = static_int(count)
    if len(items) * count > MAX_UNROLL:
        raise Unsupported(f"a list of more than {MAX_UNROLL} items; make it an array")
    return like(sequence, items * count)


def concatenated(w: Walker, a: Any, b: Any) -> Any:
    if not (_is_pile(w, a) or _is_pile(w, b)):
        return like(b if type(b) is Size else a, items_of(w, a) + items_of(w, b))
    result = List("list", ())
    for part in a, b:
        extend(w, result, part)
    return result


def collect(w: Walker, iterable: Any) -> tuple[Any, ...]:
    """All the items of something whose length is known while tracing."""
    iterable = unions.single(w, iterable)
    return items_of(w, iterable) if is_sequence(iterable) else iteration.unrolled(w, iterable)


def length(w: Walker, value: Any) -> Any:
    if isinstance(value, Outside) and (is_sequence(value) or is_mapping(value)):
        return w.outside.length(value)
    if isinstance(value, List | Dict):
        held = contents(w, value)
        return held.count if isinstance(held, Pile) else len(held)
    if isinstance(value, Array) and value.ndim and hasattr(real_type(value), "__len__"):
        return value.shape[0]
    if real_type(value) in (range, np.flatiter) and isinstance(value, Indexed):
        return python_int(w.builder.simplify(index.maximum(value.length, 0)))
    if isinstance(value, Range):
        return python_int(w.builder.simplify(index.maximum(iteration.indexed(w, value).length, 0)))
    if isinstance(value, tuple) or is_constant(value):
        return w.compute(len, value)
    if isinstance(value, Traced):
        w.fail(TypeError, "len() of unsized object")
    return attributes.call_special(w, value, "__len__")


def has_key(w: Walker, mapping: Any, key: Any) -> bool:
    key = library.constant(w, key)
    w.compute(hash, key)
    return (
        w.outside.has_key(mapping, key)
        if isinstance(mapping, Outside)
        else key in contents(w, mapping)
    )


def _subscript(w: Walker, key: Any) -> Any:
    if type(key) is tuple:
        return tuple([_subscript(w, part) for part in key])
    if _is_pile(w, key) and (positions := piles.as_positions(w, contents(w, key))) is not None:
        return positions
    key = unions.by_value(w, key, library.INTEGERS) if _is_union_without_bools(key) else key
    return library.as_integers(w, key)


def _is_union_without_bools(key: Any) -> bool:
    return type(key) is Union and all(real_type(v) is not bool for _, v in key.options)


def get_item(w: Walker, base: Any, key: Any) -> Any:
    w.step()
    return branches.for_each_type(w, lambda: _get_item(w, unions.single(w, base), key))


def _get_item(w: Walker, base: Any, key: Any) -> Any:
    if isinstance(base, Traced | arrays.Flags | np.generic):
        return w.arrays.get_item(base, _subscript(w, key))
    if is_mapping(base):
        key = library.constant(w, key)
        if key not in (base.value if isinstance(base, Outside) else contents(w, base)):
            has_key(w, base, key)
            w.fail(KeyError, key)
        return w.outside.item(base, key) if isinstance(base, Outside) else contents(w, base)[key]
    if is_sequence(base):
        return _sequence_item(w, base, _subscript(w, key))
    if isinstance(base, Range):
        if is_constant((base.start, base.stop, base.step, key)):
            return library.adopt(w.compute(operator.getitem, library.plain(w, base), key))
        return iteration.range_item(w, base, _subscript(w, key))
    if isinstance(base, Indexed) and base.flat is not None:
        return flats.get_item(base.flat, _subscript(w, key))
    if base is np.s_ or base is np.index_exp:
        return key if base is np.s_ or type(key) is tuple else (key,)
    if arrays.implementation(base) and not callable(base):
        return library.call(w, base, (key,), {})
    if type(base) in (str, bytes) or base is None:
        return w.compute(operator.getitem, base, base and library.constant(w, key))
    return attributes.call_special(w, base, "__getitem__", key)


def _sequence_item(w: Walker, sequence: Any, key: Any) -> Any:
    if isinstance(sequence, List) and isinstance(pile := contents(w, sequence), Pile):
        if type(key) is slice:
            return List("list", piles.sliced(w, pile, key))
        return piles.item_at(w, pile, python_int(index_of(key)))
    if type(key) is slice:
        return like(
            sequence, w.compute(operator.getitem, items_of(w, sequence), _static_slice(key))
        )
    varies = isinstance(key, Traced) and issubclass(key.type, library.INTEGERS)
    if varies and (picked := _pick(w, sequence, key)) is not None:
        return picked
    if _is_a_choice(w, sequence, key):
        items = items_of(w, sequence)
        return _for_each_position(w, key, len(items), items.__getitem__)
    position = static_int(key)
    if not isinstance(sequence, Outside):
        return w.compute(operator.getitem, items_of(w, sequence), position)
    if not 0 <= position < len(sequence.value):
        position = w.compute(operator.getitem, range(w.outside.length(sequence)), position)
    return w.outside.item(sequence, position)


def _is_a_choice(w: Walker, sequence: Any, key: Any) -> bool:
    """Whether the key picks one of a few items at run time, as `levels[n % 3]` does."""
    if not (isinstance(key, Scalar) and issubclass(key.type, library.INTEGERS)):
        return False
    varies = not w.builder.is_fixed(w.builder.simplify(key.expr))
    return varies and 0 < len(items_of(w, sequence)) <= _SHORT_LIST


def _for_each_position(w: Walker, key: Any, count: int, action: Callable[[int], Any]) -> Any:
    position = to_position(python_int(index_of(key)), index.of(count), 0)

    def onwards(k: int) -> Any:
        if k == count - 1:
            return action(k)
        return branches.fork(
            w, index.at_least(k, position), partial(action, k), partial(onwards, k + 1)
        )

    return onwards(0)


def _static_slice(key: slice) -> slice:
    return slice(*(x if x is None else static_int(x) for x in (key.start, key.stop, key.step)))


def _pick(w: Walker, sequence: Any, key: Any) -> Any:
    """An item at a position that varies. None if the position should be specialised on instead."""
    position = w.builder.simplify(expr_of(key))
    if w.builder.is_fixed(position) and not _has_varied(w, position):
        return None
    items = items_of(w, sequence)
    is_table = all(map(is_number, items)) and len({real_type(item) for item in items}) == 1
    _unroll_counters(w, position, must=not is_table)
    if not is_table:
        if isinstance(sequence, List):
            _move_to_memory(w, sequence, index_of(key))
        return None

    def look_up(column: Sequence[Any]) -> Expr:
        table = arrays.call(np.array, (list(column),), {})
        return expr_of(arrays.get_item(table, python_int(index_of(key))))

    if real_type(items[0]) is int:
        return integers.picked(w, items, look_up)
    return scalar(look_up(items), real_type(items[0]))


def _has_varied(w: Walker, position: Expr) -> bool:
    return w.builder.history.varies(("position", w.builder.line), w.builder.hint(position))


def _unroll_counters(w: Walker, position: Any, *, must: bool) -> None:
    """Ask for the short loops that a position counts to be unrolled, so that it is a constant."""
    builder = w.builder
    counters = [sym for sym in position.free if not builder.is_fixed(sym)]
    if not all(sym in builder.counters and sym in w.counted_by for sym in counters):
        return
    for sym in sorted(counters, key=lambda sym: sym.serial):
        turns = builder.counters[sym]
        count = builder.hint(turns) if must else index.static(turns)
        if count is not None and count <= MAX_STATIC_TURNS and w.counted_by[sym] not in w.unrolled:
            raise Unroll("a position in a list that is known only at run time", w.counted_by[sym])


def set_item(w: Walker, base: Any, key: Any, value: Any) -> None:
    w.step()
    if type(value) is Wide and value.rounded and not isinstance(base, Array):
        value = integers.settled(w, value)
    branches.for_each_type(w, lambda: _set_item(w, unions.single(w, base), key, value))


def _set_item(w: Walker, base: Any, key: Any, value: Any) -> None:
    if isinstance(base, Array):
        value = numbers.for_dtype(w, value, base.dtype)
        stand_in = unions.by_value(w, value)
        if is_number(stand_in) and (
            base.dtype.kind in "fc" or expr_of(stand_in).dtype == base.dtype
        ):
            value = stand_in
        w.arrays.set_item(base, _subscript(w, key), library.as_items(w, value))
    elif isinstance(base, Indexed) and base.flat is not None:
        flats.set_item(base.flat, _subscript(w, key), library.plain(w, value))
    elif isinstance(base, Dict):
        has_key(w, base, key)
        w.trail.assign(base, contents(w, base) | {library.constant(w, key): value})
    elif isinstance(base, List) and isinstance(pile := contents(w, base), Pile):
        piles.set_item(w, pile, _subscript(w, key), value)
    elif isinstance(base, List):
        items, key = list(items_of(w, base)), _subscript(w, key)
        if type(key) is slice:
            w.compute(operator.setitem, items, _static_slice(key), collect(w, value))
        else:
            if isinstance(key, Traced) and not isinstance(key, Array):
                _unroll_counters(w, expr_of(key), must=True)
                _move_to_memory(w, base, index_of(key))
            if _is_a_choice(w, base, key):
                _for_each_position(w, key, len(items), lambda k: _set_item(w, base, k, value))
                return
            w.compute(operator.setitem, items, static_int(key), value)
        replace_items(w, base, items)
    else:
        attributes.call_special(w, base, "__setitem__", key, value)


def _move_to_memory(w: Walker, target: List, position: Expr) -> None:
    """Have a list of numbers made a Pile, if a loop indexes it at positions that vary."""
    items, varies = items_of(w, target), not w.builder.is_fixed(w.builder.simplify(position))
    if varies and items and all(map(is_number, items)) and w.loops and w.loops[-1].knows(target):
        raise piles.Grows(w, target, items[-1], is_indexed=True)


def holds_itself(container: Any, item: Any) -> bool:
    """Whether `container[key] += ...` has nothing to store, once the item was updated in place."""
    return isinstance(item, Array) and (is_list(container) or is_mapping(container))


def delete_item(w: Walker, base: Any, key: Any) -> None:
    _edit(lambda held, key: held.__delitem__(key))(w, base, key)


def _check_is_own(container: Any) -> None:
    if not isinstance(container, List | Dict):
        raise Unsupported(f"a change to {describe(container)} from outside the function")


def replace_items(w: Walker, target: Any, items: Sequence[Any]) -> None:
    _check_is_own(target)
    w.trail.assign(target, tuple(items))


def append(w: Walker, target: Any, item: Any) -> None:
    _check_is_own(target)

    def operation() -> None:
        held = contents(w, target)
        if isinstance(held, Pile):
            w.trail.assign(target, piles.append(w, held, item))
        elif w.loops and w.loops[-1].knows(target):
            raise piles.Grows(w, target, item)
        else:
            w.trail.assign(target, (*held, item))

    branches.for_each_type(w, operation)


def _pop(w: Walker, target: Any, *position: Any) -> Any:
    _check_is_own(target)
    held = contents(w, target)
    from_front = position == (0,) if is_constant(position) else False
    at_an_end = from_front or not position
    if isinstance(held, Pile) and at_an_end:
        rest, item = piles.pop(w, held, from_front=from_front)
        w.trail.assign(target, rest)
        return item
    if held and at_an_end and w.loops and w.loops[-1].knows(target):
        raise piles.Grows(w, target, held[-1])
    return _edit(list.pop)(w, target, *position)


def _reverse(w: Walker, target: Any) -> None:
    _check_is_own(target)
    if piles.is_row(target):
        raise Unsupported("reversing a row of a table in place")
    w.trail.assign(target, get_item(w, target, slice(None, None, -1)).value)


def extend(w: Walker, target: Any, iterable: Any) -> None:
    _check_is_own(target)
    if is_sequence(iterable) and not isinstance(getattr(iterable, "value", None), Pile):
        iterable = items_of(w, iterable)
    iteration.each(w, iterable, lambda item: append(w, target, item))


def _edit(change: Callable[..., Any], constants: int = 1) -> Callable[..., Any]:
    """A method that runs on a copy of the real list or dict. Its first arguments are constants."""

    def edit(w: Walker, target: Any, *args: Any) -> Any:
        _check_is_own(target)
        held: Any = (
            dict(contents(w, target)) if isinstance(target, Dict) else [*items_of(w, target)]
        )
        fixed = library.constant(w, args[:constants])
        result = w.compute(change, held, *fixed, *args[constants:])
        w.trail.assign(target, held if isinstance(target, Dict) else tuple(held))
        return result

    return edit


def _index(w: Walker, sequence: Any, value: Any) -> Any:
    if not _is_pile(w, sequence) and is_constant((items := items_of(w, sequence), value)):
        return w.compute(items.index, value)

    absent = partial(w.fail, ValueError, "the value is not in the sequence")
    return _search(w, sequence, value, lambda position: position, absent)


def _search(
    w: Walker, iterable: Any, value: Any, found: Callable[[Any], Any], absent: Callable[[], Any]
) -> Any:
    """Take items only until one equals the value; `found` is given its position."""

    def look(end: branches.Junction) -> Any:
        def test(pair: tuple[Any, Any]) -> None:
            equals = operators.equal(w, pair[1], value)
            branches.branch(w, site, equals, lambda: end.jump(found(pair[0])), lambda: None)

        iteration.each(w, iteration.enumerated(w, iterable), test, leaves=True)
        return absent()

    site = w.site
    return branches.converge(w, look)


def _is_pile(w: Walker, sequence: Any) -> bool:
    return isinstance(sequence, List) and isinstance(contents(w, sequence), Pile)


def holds(w: Walker, sequence: Any, value: Any) -> Expr:
    """`value in sequence`."""
    if _is_pile(w, sequence) or not is_sequence(sequence):
        return expr_of(_search(w, sequence, value, lambda _: True, lambda: False))
    return any_of(*(operators.equal(w, item, value) for item in items_of(w, sequence)))


def _count(w: Walker, sequence: Any, value: Any) -> Any:
    def add(item: Any) -> None:
        found = scalar(operators.equal(w, item, value), bool)
        w.trail.assign(total, operators.binary(w, operator.add, total.value, found))

    iteration.each(w, sequence, add, total := Variable("count", 0))
    return total.value


def _get(w: Walker, mapping: Any, key: Any, default: Any = None) -> Any:
    return get_item(w, mapping, key) if has_key(w, mapping, key) else default


def _update(w: Walker, target: Any, source: Any = (), /, **named: Any) -> None:
    _check_is_own(target)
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


SEQUENCE_METHODS: dict[str, Callable[..., Any]] = {"index": _index, "count": _count}
LIST_METHODS: dict[str, Callable[..., Any]] = {
    "index": _index,
    "count": _count,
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
