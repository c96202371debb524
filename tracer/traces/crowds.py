"""A list of like objects as a list for each attribute: as a call begins, and as it ends."""

from __future__ import annotations

from collections import deque
from itertools import chain, repeat
from operator import attrgetter, contains, countOf
from typing import Any

from tracer.traces import stores


def are_all(kind: type, objects: list[Any]) -> bool:
    return countOf(map(type, objects), kind) == len(objects)


def lack_their_own(name: str, objects: list[Any]) -> bool:
    return not any(map(contains, map(vars, objects), repeat(name)))


def have_their_own(name: str, objects: list[Any]) -> bool:
    return all(map(contains, map(vars, objects), repeat(name)))


def are_distinct(count: int, *given: Any) -> bool:
    """The first `count` are lists of objects, and the rest are objects that may repeat."""
    members = [*map(id, chain(*given[:count]))]
    distinct = set(members)
    return len(distinct) == len(members) and distinct.isdisjoint(map(id, given[count:]))


def column(name: str, objects: list[Any]) -> list[Any]:
    return [*map(attrgetter(name), objects)]


def the_one(objects: list[Any]) -> Any:
    if len(set(map(id, objects))) != 1:
        raise LookupError
    return objects[0]


def append_to_column(name: str, objects: list[Any], log: list[list[Any]]) -> None:
    positions, items = log
    deque(map(list.append, map(column(name, objects).__getitem__, positions), items), 0)


def store_column(name: str, objects: list[Any], values: list[Any], before: Any, adds: bool) -> None:
    if stores.is_alone():
        deque(map(setattr, objects, repeat(name), values), 0)
        return
    for one, old, new in stores.changed(objects, before, values):
        stores.store_item(setattr, one, name, old, new, adds)
