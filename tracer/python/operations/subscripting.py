"""Tuples, lists and dicts: those that the walked code made, and those from outside."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tracer import arrays
from tracer.arrays import Array, Encoded
from tracer.arrays.selecting import flats
from tracer.arrays.selecting.subscripts import to_position
from tracer.arrays.values.scalars import (
    Scalar,
    Traced,
    expr_of,
    index_of,
    is_number,
    python_int,
    scalar,
    static_int,
)
from tracer.ir import index
from tracer.ir.expr import Expr
from tracer.python.containers import array_lists, codecs, conversion, list_stacking, outside_items
from tracer.python.containers.contents import (
    as_records,
    check_is_own,
    contents_of,
    is_array_list,
    is_list,
    is_mapping,
    is_sequence,
    items_of,
    keys_of,
    like,
    replace_items,
)
from tracer.python.control import branches, unions
from tracer.python.loops import iteration
from tracer.python.loops.iteration import collect, extend
from tracer.python.numbers import integers
from tracer.python.operations import arithmetic, keys, lookup, numpy_calls, storing, wording
from tracer.python.state.objects import (
    ArrayList,
    Dict,
    Indexed,
    List,
    Members,
    Outside,
    Range,
    Union,
    Wide,
    is_constant,
    real_type,
)
from tracer.python.state.stored import Container
from tracer.python.state.walker import MAX_STATIC_TURNS, MAX_UNROLL, Unroll, Walker
from tracer.traces.dialect import Size
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Viewed
from tracer.traces.stores import length_before

_MAX_LENGTH = 2**48  # of a list
_SHORT_LIST = 8  # a longer `[0] * n` is kept in memory, so that `n` and positions in it may vary


def repeated(w: Walker, sequence: Any, count: Any) -> Any:
    items, count = items_of(w, sequence), integers.settled(w, count)
    if is_list(sequence) and len(items) == 1 and w.site not in w.approach.unrolled:
        known = w.builder.hint(index_of(count))
        can_be = is_number(items[0]) or (
            w.approach.schemas is not None and codecs.is_storable(w, items)
        )
        if can_be and not codecs.has_array(w, items) and (known is None or known > _SHORT_LIST):
            return List("list", array_lists.filled(w, items[0], index_of(count)))
    count = static_int(count)
    if len(items) * count > MAX_UNROLL:
        raise Unsupported(
            f"a list of more than {MAX_UNROLL} items; make it an array", Why.MANY_ITEMS
        )
    return like(sequence, items * count)


def concatenated(w: Walker, a: Any, b: Any) -> Any:
    if not (is_array_list(w, a) or is_array_list(w, b)):
        return like(b if type(b) is Size else a, items_of(w, a) + items_of(w, b))
    extend(w, result := iteration.listed(w, a), b)
    return result


def length(w: Walker, value: Any) -> Any:
    value = outside_items.listed(w, value)
    if tail := w.changes.tail_so_far(value):
        before = w.outside.read(len(value.value), Viewed(value.source, length_before), True, "len")
        w.builder.require(index.within(before.expr, 0, _MAX_LENGTH))
        return python_int(index.add(before.expr, index_of(length(w, tail))))
    if isinstance(value, Outside) and (is_sequence(value) or is_mapping(value)):
        if is_list(value) and outside_items.is_long_or_varies(w, value):
            return outside_items.length(w, value)
        return w.outside.length(value)
    if isinstance(value, List | Dict):
        w.outside.looks += w.changes.outside_of(value) is not None  # see `waiting`
        held = contents_of(w, value)
        return held.count if isinstance(held, ArrayList) else len(held)
    if isinstance(value, Array) and value.ndim and hasattr(real_type(value), "__len__"):
        return value.shape[0]
    if isinstance(value, Encoded) and (count := value.length()):
        return python_int(count)
    if real_type(value) in (range, np.flatiter) and isinstance(value, Indexed):
        return python_int(w.builder.simplify(index.maximum(value.length, 0)))
    if isinstance(value, Range):
        return python_int(w.builder.simplify(index.maximum(iteration.indexed(w, value).length, 0)))
    if isinstance(value, tuple) or is_constant(value):
        return w.compute(len, value)
    if isinstance(value, Traced):
        w.fail(TypeError, "len() of unsized object")
    return lookup.call_special(w, value, "__len__")


def has_key(w: Walker, mapping: Any, key: Any) -> bool:
    key = conversion.constant(w, key)
    w.compute(hash, key)
    if isinstance(mapping, Outside):
        return w.outside.has_key(mapping, key)
    return key in contents_of(w, mapping)


def with_key(
    w: Walker, mapping: Any, key: Any, found: Callable[[Any], Any], absent: Callable[[], Any]
) -> Any:
    """Look for a key. `found` is given it as a constant."""
    if keys.varies(w, key):
        is_given = type(mapping) is Outside
        if len(mapping.value if is_given else keys_of(w, mapping)) > keys.FEW or (
            is_given and outside_items.is_long_or_varies(w, mapping)
        ):
            keys.move_to_memory(w, mapping)
        known = w.outside.keys(mapping) if is_given else keys_of(w, mapping)
        return keys.search(w, known, key, found, absent)
    key = conversion.constant(w, key)
    return found(key) if has_key(w, mapping, key) else absent()


def _subscript(w: Walker, key: Any) -> Any:
    key = conversion.as_list(w, key)
    if type(key) is tuple:
        return tuple([_subscript(w, part) for part in key])
    if (
        is_array_list(w, key)
        and (positions := list_stacking.as_positions(w, contents_of(w, key))) is not None
    ):
        return positions
    key = unions.by_value(w, key, conversion.INTEGERS) if _is_union_without_bools(key) else key
    return conversion.as_integers(w, key)


def _is_union_without_bools(key: Any) -> bool:
    return type(key) is Union and all(real_type(v) is not bool for _, v in key.options)


def get_item(w: Walker, base: Any, key: Any) -> Any:
    w.step()
    return branches.for_each_type(w, lambda: _get_item(w, unions.single(w, base), key))


def _get_item(w: Walker, base: Any, key: Any) -> Any:
    if isinstance(base, Traced | arrays.Flags | np.generic):
        return w.arrays.get_item(base, _subscript(w, key))
    if is_mapping(base):
        if keys.varies(w, key):
            return with_key(
                w, base, key, partial(_get_item, w, base), partial(keys.raise_key_error, w, key)
            )
        key = conversion.constant(w, key)
        if key not in (base.value if isinstance(base, Outside) else contents_of(w, base)):
            has_key(w, base, key)
            w.fail(KeyError, key)
        return w.outside.item(base, key) if isinstance(base, Outside) else contents_of(w, base)[key]
    if is_sequence(base):
        sequence = base if type(key) is slice else outside_items.listed(w, base)
        return _sequence_item(w, sequence, _subscript(w, key))
    if isinstance(base, Range):
        if is_constant((base.start, base.stop, base.step, key)):
            return conversion.adopt(w.compute(operator.getitem, conversion.plain(w, base), key))
        return iteration.range_item(w, base, _subscript(w, key))
    if isinstance(base, Indexed) and base.flat is not None:
        return flats.get_item(base.flat, _subscript(w, key))
    if base is np.s_ or base is np.index_exp:
        return key if base is np.s_ or type(key) is tuple else (key,)
    if arrays.implementation(base) and not callable(base):
        return numpy_calls.call(w, base, (key,), {})
    if type(base) in (str, bytes) or base is None:
        return w.compute(operator.getitem, base, base and conversion.constant(w, key))
    return lookup.call_special(w, base, "__getitem__", key)


def _from_the_end(w: Walker, outside: Outside, tail: List, position: int) -> Any:
    """An item of a list that is appended to, found without reading all the others."""

    def given(count: int) -> Any:
        if count == -position:
            return _sequence_item(w, tail, position)
        has_more = index.less(count, index_of(length(w, tail)))
        earlier = partial(w.outside.item, outside, position + count)
        return branches.fork(w, has_more, partial(given, count + 1), earlier)

    return given(0)


def _sequence_item(w: Walker, sequence: Any, key: Any) -> Any:
    tail = w.changes.tail_so_far(sequence)
    if tail and type(key) is int and -min(len(sequence.value), _SHORT_LIST) <= key < 0:
        return _from_the_end(w, sequence, tail, key)
    if isinstance(sequence, List) and isinstance(array_list := contents_of(w, sequence), ArrayList):
        if type(key) is slice:
            return List("list", array_lists.sliced(w, array_list, key))
        return array_lists.item_at(w, array_list, python_int(index_of(key)))
    if type(key) is slice:
        return like(
            sequence, w.compute(operator.getitem, items_of(w, sequence), _static_slice(key))
        )
    varies = isinstance(key, Traced) and issubclass(key.type, conversion.INTEGERS)
    if varies and (picked := _pick(w, sequence, key)) is not None:
        return picked
    if is_array_list(w, sequence):  # that has made it one
        return _sequence_item(w, sequence, key)
    if _is_a_choice(w, sequence, key):
        items = items_of(w, sequence)
        return _for_each_position(w, key, len(items), items.__getitem__)
    position = static_int(key)
    if not isinstance(sequence, Outside):
        return w.compute(operator.getitem, items_of(w, sequence), position)
    is_counted = is_list(sequence) and outside_items.is_long_or_varies(w, sequence)
    if not -len(sequence.value) * is_counted <= position < len(sequence.value):
        position = w.compute(operator.getitem, range(w.outside.length(sequence)), position)
    return w.outside.item(sequence, position)


def _is_a_choice(w: Walker, sequence: Any, key: Any) -> bool:
    """Whether the key picks one of a few items at run time, as `levels[n % 3]` does."""
    if not (isinstance(key, Scalar) and issubclass(key.type, conversion.INTEGERS)):
        return False
    varies = not w.builder.is_fixed(w.builder.simplify(key.expr))
    return varies and 0 < len(items_of(w, sequence)) <= _SHORT_LIST


def _for_each_position(w: Walker, key: Any, count: int, action: Callable[[int], Any]) -> Any:
    position = to_position(python_int(index_of(key)), index.of(count), 0)
    return iteration.choose(w, position, count, action)


def _static_slice(key: slice) -> slice:
    return slice(*(x if x is None else static_int(x) for x in (key.start, key.stop, key.step)))


def _pick(w: Walker, sequence: Any, key: Any) -> Any:
    """An item at a position that varies. None if the position should be specialised on instead."""
    position = w.builder.simplify(expr_of(key))
    if w.builder.is_fixed(position) and not _has_varied(w, position):
        return None
    is_one_look = type(sequence) is Outside and not w.loops  # not worth packing all the items
    items = w.outside.items(sequence) if is_one_look else items_of(w, sequence)
    is_table = all(map(is_number, items)) and len({real_type(item) for item in items}) == 1
    _unroll_counters(w, position, must=not is_table)
    if not is_table:
        if isinstance(sequence, List):
            _move_to_memory(w, sequence, index_of(key))
        elif is_list(sequence) and len(items) > _SHORT_LIST and not w.builder.is_fixed(position):
            outside_items.pack_if_possible(w, sequence)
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
        if (
            count is not None
            and count <= MAX_STATIC_TURNS
            and w.counted_by[sym] not in w.approach.unrolled
        ):
            raise Unroll(
                "a position in a list that is known only at run time",
                w.counted_by[sym],
                Why.RUN_TIME_VALUE,
            )


def set_item(w: Walker, base: Any, key: Any, value: Any) -> None:
    w.step()
    if type(value) is Wide and value.rounded and not isinstance(base, Array):
        value = integers.settled(w, value)
    keys.before_change(w, base, key, value)
    branches.for_each_type(w, lambda: _set_item(w, unions.single(w, base), key, value))


def _set_item(w: Walker, base: Any, key: Any, value: Any) -> None:
    w.changes.note_store(base, value)
    if isinstance(base, Array):
        value = arithmetic.for_dtype(w, value, base.dtype)
        common_value = unions.by_value(w, value)
        if is_number(common_value) and (
            base.dtype.kind in "fc" or expr_of(common_value).dtype == base.dtype
        ):
            value = common_value
        wording.set_item(w, base, _subscript(w, key), conversion.as_items(w, value))
    elif isinstance(base, Encoded):
        w.arrays.set_item(base, _subscript(w, key), conversion.plain(w, value))
    elif isinstance(base, Indexed) and base.flat is not None:
        flats.set_item(base.flat, _subscript(w, key), conversion.plain(w, value))
    elif isinstance(base, Dict):
        keys.before_change(w, base, key, value)
        has_key(w, base, key)
        w.trail.assign(base, contents_of(w, base) | {keys.constant(w, key): value})
    elif isinstance(base, List) and isinstance(array_list := contents_of(w, base), ArrayList):
        outside_items.before_overwriting(w, base)
        array_lists.set_item(w, array_list, _subscript(w, key), value)
    elif isinstance(base, List):
        items, key = list(items_of(w, base)), _subscript(w, key)
        if type(key) is slice:
            w.compute(operator.setitem, items, _static_slice(key), collect(w, value))
        else:
            if isinstance(key, Traced) and not isinstance(key, Array):
                _unroll_counters(w, expr_of(key), must=True)
                _move_to_memory(w, base, index_of(key))
                if is_array_list(w, base):
                    return _set_item(w, base, key, value)
            if _is_a_choice(w, base, key):
                _for_each_position(w, key, len(items), lambda k: _set_item(w, base, k, value))
                return
            w.compute(operator.setitem, items, static_int(key), value)
        replace_items(w, base, items)
    elif type(base) is Outside and type(base.value) is dict and _has_entry(w, base, key):
        storing.set_entry(w, base, key, value)
    elif is_list(base) or is_mapping(base):
        check_is_own(w, base)
    else:
        lookup.call_special(w, base, "__setitem__", key, value)


def _has_entry(w: Walker, mapping: Outside, key: Any) -> bool:
    return is_constant(key) and w.compute(mapping.value.__contains__, key)


def _move_to_memory(w: Walker, target: List, position: Expr) -> None:
    """Have a list made an ArrayList, if it is indexed at positions that vary."""
    items, varies = items_of(w, target), not w.builder.is_fixed(w.builder.simplify(position))
    if not (varies and items):
        return
    if w.predates_loop(target) and all(map(is_number, items)):
        raise array_lists.Grows(w, target, items[-1], is_indexed=True)
    # A few labels, tuples or rows are better picked by branches. Empty lists are there to grow.
    is_constant_size = all(
        type(v) not in (Dict, Members, Container) and (type(v) is not List or v.value)
        for v in items
    )
    is_few = len(items) <= _SHORT_LIST and is_constant_size
    if not is_few and w.approach.schemas is not None and codecs.is_storable(w, items):
        as_records(w, target)


def holds_itself(container: Any, item: Any) -> bool:
    """Whether `container[key] += ...` has nothing to store, once the item was updated in place."""
    return isinstance(item, Array) and (is_list(container) or is_mapping(container))
