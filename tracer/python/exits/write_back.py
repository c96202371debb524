"""Storing a call's changes to objects from outside as it ends, and the guards that this needs."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from tracer.arrays.values.scalars import input_scalar
from tracer.python.control import unions
from tracer.python.state.changes import Field, Holder
from tracer.python.state.objects import MISSING, Union
from tracer.python.state.variables import UNBOUND
from tracer.python.state.walker import Walker
from tracer.traces import stores
from tracer.traces.guards import Holds, SameObject
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.results import Call, Constant, Passed, ResultExpr, TupleOf
from tracer.traces.sources import KeptObject, Source, Viewed

_MOST_COMPARED = 12  # objects in pairs; for more, one look at them all is faster


def with_stores(w: Walker, result: ResultExpr, export: Callable[[Any], ResultExpr]) -> ResultExpr:
    calls = [*_stores(w, export)]
    if not calls:
        return result
    # All values come first, since a source must find what was there before the call.
    values = [arg for call in calls for arg in call.args if not isinstance(arg, Constant)]
    return Call(operator.getitem, (TupleOf((result, *values, *calls)), Constant(0)))


def _stores(w: Walker, export: Callable[[Any], ResultExpr]) -> Iterator[Call]:
    for field in w.changes.fields.values():
        if (was_deleted := w.usable(field.was_deleted.value)) is not False:
            what = Constant(stores.discard_attribute), Passed(field.store.target)
            yield Call(stores.store_if, (export(was_deleted), *what, Constant(field.key)))
        is_set = w.usable(field.is_set.value)
        is_known = is_set if type(is_set) is bool else unions.known(w, is_set.expr)
        if is_known is False or (value := _if_set(w, field)) is UNBOUND:
            continue
        store, args = field.store.function, (Passed(field.store.target), Constant(field.key))
        if field.start is MISSING:
            call = Call(store, (*args, export(value)))
        else:
            if type(field.holder.value) is dict:  # where a sum is cheaper to store
                store, args = operator.setitem, (Passed(field.holder.source), args[1])
            sums = export(field.start), export(value), Constant(True)
            call = Call(stores.store_item, (Constant(store), *args, *sums))
        due = () if is_known else (export(is_set), Constant(call.function))
        yield Call(stores.store_if, (*due, *call.args)) if due else call
    for changed in w.changes.containers.values():
        if changed.variable.value is not changed.start:
            w.changes.stored[id(changed.outside.value)] = changed.outside
            own = changed.variable.holding(changed.variable.value)
            given = [Passed(changed.store.target), export(own)]
            if changed.before is not None:
                adds = changed.variable not in w.changes.overwritten
                given += export(changed.before), Constant(adds)
            yield Call(changed.store.function, tuple(given))


def _if_set(w: Walker, field: Field) -> Any:
    value = w.usable(field.value)
    if type(value) is not Union:
        return value
    return unions.union(
        [o for o in value.options if o[1] is not UNBOUND and o[1] is not MISSING],
        value.common_value,
    )


def targets(w: Walker) -> tuple[Source, ...]:
    found = [field.store for field in w.changes.fields.values()]
    found += [w.changes.containers[key].store for key in w.changes.stored]
    roots = w.arenas.inputs.sources if w.arenas and w.arenas.have_inputs else ()
    return tuple(dict.fromkeys((*(store.target for store in found), *roots)))


def require_no_other_threads(w: Walker) -> None:
    """What the call has rearranged is stored whole, which would undo another thread's changes."""
    changes = w.changes
    is_rearranged = any(
        changes.containers[k].variable in changes.rearranged for k in changes.stored
    )
    if is_rearranged or any(is_changed for _, is_changed in changes.inside.values()):
        source = Viewed(KeptObject(bool), stores.is_alone)
        with w.at_the_start():
            w.builder.warns_unless(input_scalar(source, stores.is_alone(), "is_alone").expr)


def guard_identities(w: Walker) -> None:
    """What was one object in this call must be one in later calls, and likewise what was two."""
    changes = w.changes
    dicts = [Holder(value, source, False, False) for source, value in changes.objects[dict].items()]
    dicts += changes.read_whole.values()
    for key in dict.fromkeys(key for _, key in changes.fields):
        written = {owner for owner, name in changes.fields if name == key}
        _keep_apart(w, written, [*changes.holders[key].values(), *dicts])
    namespaces = [
        h for found in (*changes.holders.values(), changes.read_whole) for h in found.values()
    ]
    for kind in dict.fromkeys(type(c.outside.value) for c in changes.containers.values()):
        alike = [Holder(value, s, False, False) for s, value in changes.objects[kind].items()]
        _keep_apart(w, set(changes.containers), alike + namespaces * (kind is dict))


def _keep_apart(w: Walker, written: set[int], holders: Iterable[Holder]) -> None:
    firsts: dict[int, Holder] = {}  # of those that are written
    others: dict[Source, Holder] = {}
    for holder in holders:
        if id(holder.value) not in written:
            others[holder.source] = holder
        elif (first := firsts.setdefault(id(holder.value), holder)).source != holder.source:
            if _might_be_one(first, holder):
                w.outside.guard(SameObject, first.source, holder.source, True)
            if first.is_namespace != holder.is_namespace:
                reason = "a change to a namespace that is used as a dict"
                raise Unsupported(reason, Why.OUTSIDE_WRITE)
    if len(firsts) > _MOST_COMPARED:
        sources = tuple(holder.source for holder in firsts.values())
        w.outside.guard(Holds, (*sources, *others), partial(stores.are_apart, len(sources)))
        return
    among = itertools.combinations(firsts.values(), 2)
    for a, b in (*among, *itertools.product(firsts.values(), others.values())):
        if _might_be_one(a, b):
            w.outside.guard(SameObject, a.source, b.source, False)


def _might_be_one(a: Holder, b: Holder) -> bool:
    is_fixed = all(h.is_fixed or isinstance(h.source, KeptObject) for h in (a, b))
    are_alike = type(a.value) is type(b.value) or all(isinstance(h.value, dict) for h in (a, b))
    return are_alike and not is_fixed
