"""Containers from outside that the walked code changes, other than by appending to a list.

The call is traced again, and then treats such a container as one of its own from the start.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

from tracer.python.containers import outside_items
from tracer.python.state.changes import Changed, Store, from_the_start
from tracer.python.state.objects import Dict, List, Outside, describe
from tracer.python.state.outside import lasting_key
from tracer.python.state.variables import Variable
from tracer.python.state.walker import Walker
from tracer.traces import stores
from tracer.traces.guards import Guard, HasType, SameObject
from tracer.traces.refusals import Retry, Unsupported, Why
from tracer.traces.sources import Attribute, Item, Source, Viewed

_MOST_SIZES = 4  # of one container that a function is traced for


class Kind(NamedTuple):
    new: Callable[[], Variable]
    contents: Callable[[Walker, Outside], Any]  # for that variable
    store: Callable[..., None]  # given the real one, and one with its final contents


KINDS: dict[type, Kind] = {
    list: Kind(lambda: List("list"), outside_items.of_list, stores.replace_items),
    dict: Kind(
        lambda: Dict("dict"), lambda w, given: w.outside.entries(given), stores.replace_entries
    ),
}


def ask_for(w: Walker, container: Any) -> NoReturn:
    reason = f"a change to {describe(container)} that Python holds"
    if type(container) is Outside and type(container.value) in KINDS:
        raise Retry(reason, adopted=frozenset([id(container.value)]))
    if type(container) is Outside and type(container.value) is OrderedDict:
        outside_items.pack_if_possible(w, container)
    raise Unsupported(reason, Why.OUTSIDE_WRITE)


def adopt(w: Walker, outside: Outside) -> Variable:
    changed, key = w.changes.containers, id(outside.value)
    if key not in changed:
        w.changes.check_allowed()
        kind = KINDS[type(outside.value)]
        variable, store = from_the_start(kind.new()), Store(kind.store, outside.source)
        changed[key] = Changed(outside, variable, None, store)  # it may contain itself
        try:
            variable.value = kind.contents(w, outside)
            if type(variable.value) in (tuple, dict):
                _limit_sizes(w, outside)
        finally:
            del changed[key]
        start = None if outside_items.is_written(w, outside) else variable.value
        before: Any = outside_items.snapshot(outside)
        if type(items := variable.value) in (tuple, dict):
            before = Dict("before", items) if type(items) is dict else items
        changed[key] = Changed(outside, variable, start, store, before=before)
    return changed[key].variable


def _limit_sizes(w: Walker, outside: Outside) -> None:
    """Each size takes a trace of its own, so a container that grows is left to Python."""
    place, size = lasting_key(outside.source), len(outside.value)
    # The History keeps the first value under each key, so the first sizes fill these in turn.
    if all(w.builder.history.differs(("size", k, place), size) for k in range(_MOST_SIZES)):
        raise Unsupported(f"the size of {describe(outside)} keeps changing", Why.KEEPS_CHANGING)


def stale_reads(w: Walker) -> dict[str, frozenset[int]]:
    """What to change in the Approach if the walk has read a container without seeing its changes.

    Every read leaves a guard, so no reader has to know of this.
    """
    appended, adopted = set[int](), set[int]()
    tails = {key: changed for key, changed in w.changes.containers.items() if changed.is_tail}
    with_fields = {key for key, _ in w.changes.fields}
    if not (tails or with_fields):
        return {}
    keys = {
        source: id(value)
        for kind in KINDS
        for source, value in w.changes.objects[kind].items()
        if id(value) in tails or id(value) in with_fields
    }
    for position, guard in enumerate(w.builder.guards if keys else ()):
        for source, part in _reads(guard):
            key = keys.get(source, 0)
            if key in tails and not _is_kept_up(part):
                is_late = position >= tails[key].guards_before
                (adopted if is_late or key in w.approach.appended_to else appended).add(key)
            elif key in with_fields and isinstance(part, Viewed):
                adopted.add(key)
    # What reads a list of one object mostly reads that of each like it. One walk is saved for each.
    names = {_name(source) for source, key in keys.items() if key in adopted and key in tails}
    adopted |= {key for source, key in keys.items() if key in tails and _name(source) in names}
    found = {"appended_to": frozenset(appended - adopted), "adopted": frozenset(adopted)}
    return {name: more for name, more in found.items() if more}


def _name(source: Source) -> object:
    """That of the attribute, if it is one."""
    match source:
        case Attribute(_, name) | Item(Attribute(_, "__dict__"), name):
            return name
    return source


def _reads(guard: Guard) -> Iterator[tuple[Source, Source | None]]:
    """Each object whose contents the guard is about, with the part of it, if it is only one."""
    named = [getattr(guard, name, None) for name in ("source", "first", "second")]
    for source in (*filter(None, named), *getattr(guard, "sources", ())):
        if not isinstance(guard, HasType | SameObject):
            yield source, None
        while isinstance(source, Attribute | Item | Viewed):
            yield source.base, source
            source = source.base


def _is_kept_up(part: Source | None) -> bool:
    """Whether it was read in one of the two ways that allow for a list's tail."""
    if isinstance(part, Item):
        return type(part.key) is int and part.key < 0
    return isinstance(part, Viewed) and part.view is stores.length_before
