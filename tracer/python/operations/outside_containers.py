"""Dicts, sets and deques from outside, as containers in memory that are stored back at the end."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any, NoReturn

from tracer.arrays.values.scalars import python_int
from tracer.ir import index
from tracer.python.containers import hash_tables, outside_items, rows
from tracer.python.containers.hash_tables import Table
from tracer.python.operations import deques, dicts, sets
from tracer.python.state.changes import Changed, Store, from_the_start
from tracer.python.state.objects import Outside
from tracer.python.state.stored import Container, Family
from tracer.python.state.walker import Walker
from tracer.traces import packing, stores
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Viewed
from tracer.traces.unpacking import LINKS


def _refuse_change(w: Walker, *args: Any) -> NoReturn:
    raise Unsupported("a change to a set from outside the function", Why.OUTSIDE_WRITE)


_CHANGES = ("add", "update", "discard", "remove", "difference_update", "clear")
_IN_PLACE = ("__ior__", "__isub__", "__iand__", "__ixor__")
# A change that is stored back would not leave a set in the order that Python's own would.
_GIVEN_SETS = Family(
    set,
    {
        **sets.SETS.methods,
        **dict.fromkeys((*_CHANGES, *_IN_PLACE), _refuse_change),
        "__iter__": dicts.DICTS.methods["__iter__"],  # it was packed in its order
    },
)
_FAMILIES: dict[type, Family] = {
    dict: dicts.DICTS,
    defaultdict: dicts.DEFAULT_DICTS,
    Counter: dicts.COUNTERS,
    OrderedDict: dicts.ORDERED_DICTS,
    set: _GIVEN_SETS,
    deque: deques.DEQUES,
}


def adopt(w: Walker, outside: Outside) -> Container:
    kind, setting = type(outside.value), None
    if kind is defaultdict:
        setting = w.outside.attribute(outside, "default_factory", False)
    made, count, given = outside_items.load(w, outside, _FAMILIES[kind], setting)
    capacity = w.outside.read(
        packing.room_for(outside.value), Viewed(outside.source, packing.room_for), True, "room"
    ).expr
    w.builder.require(index.within(capacity, 1, 2**48), index.at_least(capacity, count))
    limit = _limit(w, outside) if kind is deque else None
    width = index.static(given.extents[1]) or 0
    with w.at_the_start():
        if kind is deque:
            buffer = rows.new("items", capacity, width)
            with w.builder.loop(count) as k:
                rows.put(buffer, k, rows.get(given, k, width))
            state = buffer, python_int(count), 0, limit
        else:
            table = Table(w, hash_tables.new(w, made, capacity))
            with w.builder.loop(count) as k:
                table.link(table.buffer, k, rows.get(given, k, table.width - LINKS))
            state = table.buffer, python_int(count), 0, 0
    container: Container = from_the_start(Container(made, state))
    store = Store(stores.replace_queue if kind is deque else stores.replace_entries, outside.source)
    start = None if outside_items.is_written(w, outside) else state
    before = None if kind is deque else outside_items.snapshot(outside)
    w.changes.containers[id(outside.value)] = Changed(
        outside, container, start, store, before=before
    )
    if kind is deque:
        w.changes.rearranged.add(container)
    return container


def _limit(w: Walker, outside: Outside) -> Any:
    limit = w.outside.attribute(outside, "maxlen", True)
    return deques.NO_LIMIT if limit is None else limit
