"""What is in a tuple, list or dict, whether the walked code made it or it came from outside."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

from tracer.ir import index
from tracer.python.containers import adoption, array_lists, codecs, outside_items
from tracer.python.control import branches, unions
from tracer.python.state.objects import ArrayList, Dict, List, Outside, describe, is_named_tuple
from tracer.python.state.walker import Walker
from tracer.traces.dialect import Size
from tracer.traces.refusals import Unsupported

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


def contents_of(w: Walker, container: List | Dict) -> Any:
    if container in w.growing:
        raise w.growing[container]
    return unions.single(w, container.value)


def items_of(w: Walker, sequence: Any) -> tuple[Any, ...]:
    if isinstance(sequence, Outside):
        outside_items.before_reading(w, sequence)
        return w.outside.items(sequence)
    items = contents_of(w, sequence) if isinstance(sequence, List) else sequence
    if isinstance(items, ArrayList):
        array_lists.refuse(items, "unrolling")
    return tuple(items)


def entries_of(w: Walker, mapping: Any) -> dict[Any, Any]:
    if not is_mapping(mapping):
        raise Unsupported(f"a dict is expected, not {describe(mapping)}")
    if isinstance(mapping, Outside):
        outside_items.before_reading(w, mapping)
    return w.outside.entries(mapping) if isinstance(mapping, Outside) else contents_of(w, mapping)


def keys_of(w: Walker, mapping: Any) -> tuple[Any, ...]:
    if isinstance(mapping, Outside):
        outside_items.before_reading(w, mapping)
    return w.outside.keys(mapping) if isinstance(mapping, Outside) else (*contents_of(w, mapping),)


def like(sequence: Any, items: Sequence[Any]) -> Any:
    if is_list(sequence):
        return List("list", tuple(items))
    return Size(items) if type(sequence) is Size else tuple(items)


def check_is_own(w: Walker, container: Any) -> None:
    if not isinstance(container, List | Dict):
        adoption.ask_for(w, container)


def end_of(w: Walker, target: Any) -> Any:
    """The list that takes what is appended to this one."""
    if type(target) is Outside and is_list(target):
        if target.source in w.outside.read_whole:
            adoption.ask_for(w, target)
        return w.changes.tail(target)
    check_is_own(w, target)
    return target


def replace_items(w: Walker, target: Any, items: Sequence[Any]) -> None:
    check_is_own(w, target)
    w.trail.assign(target, tuple(items))


def append(w: Walker, target: Any, item: Any) -> None:
    target = end_of(w, target)

    def operation() -> None:
        if target in w.growing:
            w.growing[target].appends.append((w.stretch, index.ONE))
        elif isinstance(held := contents_of(w, target), ArrayList):
            w.trail.assign(target, array_lists.append(w, held, item))
        elif w.predates_loop(target):
            w.growing[target] = array_lists.Grows(w, target, item, is_indexed=_is_in_long_loop(w))
            operation()
        else:
            w.trail.assign(target, (*held, item))

    branches.for_each_type(w, operation)


def _is_in_long_loop(w: Walker) -> bool:
    """Whether the innermost loop would stay one even if those around it were unrolled."""
    counters = w.builder.counters
    return any(n.free and n.free.isdisjoint(counters) for n in [*counters.values()][-1:])


def as_records(w: Walker, target: List, *samples: Any, role: type = list) -> ArrayList:
    """The contents of a list, which are made those of a list of records if they are not yet.

    `role` tells it from another that is made so at the same place.
    """
    held = contents_of(w, target)
    if isinstance(held, ArrayList):
        if not held.form.codec:
            codecs.move_to_memory(w, held.form.origin)
            array_lists.refuse(held, "this use of")
        return held
    if w.predates_loop(target):
        raise array_lists.Grows(w, target, (*held, *samples)[-1], is_indexed=True, as_records=True)
    origin = codecs.origin_at(w, w.site, role)
    w.trail.assign(target, records := array_lists.as_records(w, held, w.site, origin, *samples))
    return records


def is_array_list(w: Walker, sequence: Any) -> bool:
    return isinstance(sequence, List) and isinstance(contents_of(w, sequence), ArrayList)
