"""`sorted` and `list.sort`. A stable order is unique, unless a key is NaN: Python sorts those."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracer.arrays.computing.reductions import check_all
from tracer.arrays.families.order.sorting import lexical_order
from tracer.arrays.selecting.views import flip
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.scalars import expr_of, index_of, is_number, python_int, static_bool
from tracer.ir import index
from tracer.ir.expr import Expr, where
from tracer.ir.index import AXES
from tracer.python import equivalents
from tracer.python.containers import array_lists, codecs, contents, conversion, mixed_lists
from tracer.python.control import branches, unions
from tracer.python.numbers.integers import holds, opposite, settled
from tracer.python.operations import ordering
from tracer.python.state.objects import ArrayList, Conflict, List, Union, is_constant, real_type
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported

_MOST_EXCHANGED = 5  # items, which stay in registers
_HAS_NAN = "a sort by keys that are NaN"


def sort(w: Walker, target: Any, /, *, key: Any = None, reverse: Any = False) -> None:
    contents.check_is_own(w, target)
    if real_type(reverse) not in (bool, int):
        raise Unsupported("this `reverse` of a sort")
    if array_lists.is_row(target):
        mixed_lists.refuse(w, contents.contents_of(w, target).form, "sorting a row of")
    descends = static_bool(conversion.constant(w, reverse))
    items = keys = List("list", contents.contents_of(w, target))
    if key is not None:
        w.trail.assign(target, Conflict("a list is used while it is being sorted"))
        keys = w.call_own(equivalents.keys_of, key, items)
    w.trail.assign(target, _sorted(w, items, keys, descends))


def _sorted(w: Walker, items: List, keys: List, descends: bool) -> Any:
    held, found = contents.contents_of(w, items), contents.contents_of(w, keys)
    if type(held) is tuple and type(found) is tuple:
        if is_constant(found) or len(held) < 2:
            order = (
                w.compute(_order_of_constants, found, descends) if held[1:] else range(len(held))
            )
            return tuple(held[k] for k in order)
        if len(held) <= _MOST_EXCHANGED:
            return _by_exchanges(w, list(zip(found, held, strict=True)), descends)
    held, found = _in_memory(w, items, list), _in_memory(w, keys, tuple)
    columns = _columns(w, found)[::-1]
    if not descends:
        return array_lists.sliced(w, held, lexical_order(columns))
    backwards = flip(lexical_order([flip(column) for column in columns]))
    order = index.sub(backwards.count, index.add(backwards.at(AXES[:1]), 1))
    return array_lists.sliced(w, held, define("order", backwards.extents, order))


def _order_of_constants(keys: tuple[Any, ...], descends: bool) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=descends)


def _numbers(w: Walker, key: Any) -> Iterator[Expr]:
    """Those by which a key is compared, in order."""
    key = settled(w, unions.narrow(w, key))
    numbers = [(when, option) for when, option in unions.options(w, key) if is_number(option)]
    if len(numbers) == 1 and type(key) is Union:  # as is one entry of a dict that is a record
        w.insist(numbers[0][0], "a sort by keys of unlike types")
        key = numbers[0][1]
    if type(key) is tuple and key:
        for part in key:
            yield from _numbers(w, part)
    elif all(type(label) is str for _, label in unions.options(w, key)):
        yield _rank(w, key)
    elif codecs.is_time(key):
        w.insist(holds("not_equal", ticks := expr_of(key.plain), -(2**63)), _HAS_NAN)
        yield ticks
    elif (number := ordering.exact(w, key)) is not None:
        yield number
    else:
        raise Unsupported("a sort by keys that are not real numbers or strings, or tuples of them")


def _rank(w: Walker, text: Any) -> Expr:
    """Of a string, among the few that it may be."""
    (_, first), *rest = options = unions.options(w, text)
    labels = sorted({label for _, label in options})
    rank = index.of(labels.index(first))
    for when, label in rest:
        rank = where(when, index.of(labels.index(label)), rank)
    return rank


def _by_exchanges(w: Walker, pairs: list[tuple[Any, Any]], descends: bool) -> tuple[Any, ...]:
    """Only neighbours change places, which keeps equal ones in order."""
    for number in (x for key, _ in pairs for x in _numbers(w, key) if x.dtype.kind == "f"):
        w.insist(opposite(holds("isnan", number)), _HAS_NAN)
    for end in range(1, len(pairs)):
        for k in reversed(range(end)):
            a, b = pairs[k : k + 2]
            is_wrong = ordering.less(w, *(a[0], b[0])[:: 1 if descends else -1])
            pairs[k : k + 2] = _exchanged(w, is_wrong, a, b)
    return tuple(item for _, item in pairs)


def _exchanged(w: Walker, condition: Expr, a: Any, b: Any) -> Any:
    return branches.fork(w, condition, lambda: (b, a), lambda: (a, b))


def _in_memory(w: Walker, items: List, role: type) -> ArrayList:
    held = contents.contents_of(w, items)
    return held if isinstance(held, ArrayList) else contents.as_records(w, items, role=role)


def _columns(w: Walker, keys: ArrayList) -> list[Array]:
    """An array for each of the numbers in a key."""
    builder, columns = w.builder, list[Array]()
    count, place = builder.simplify(index.maximum(index_of(keys.count), 0)), builder.reserve()
    with builder.loop(count) as turn:
        for number in _numbers(w, array_lists.item_at(w, keys, python_int(turn))):
            with builder.filling(place):
                columns.append(empty("keys", number.dtype, [count]))
            columns[-1].write((), [turn], number)
    for column in (x for x in columns if x.dtype.kind == "f"):
        check_all(column == column, _HAS_NAN)
    return columns
