"""Lists of many like objects from outside, such as particles. A loop over one is traced once.

An item is a Member, which is its position. Each attribute is a list from outside in its own right,
a column, and is packed and stored back as those are. What this cannot do is unrolled instead.
"""

from __future__ import annotations

import ast
import types
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from tracer.arrays.values.scalars import index_of, python_int
from tracer.ir import index
from tracer.ir.expr import FALSE, Expr
from tracer.ir.index import AXES
from tracer.ir.program import For, Let
from tracer.ir.walk import statements_in
from tracer.python.containers import array_lists, contents, outside_items, record_lists
from tracer.python.operations import lookup
from tracer.python.operations.lookup import class_attribute
from tracer.python.state.changes import Changed, Store, from_the_start
from tracer.python.state.objects import (
    MISSING,
    ArrayList,
    Builtin,
    Crowd,
    Instance,
    List,
    Member,
    Outside,
)
from tracer.python.state.walker import Walker
from tracer.traces import crowds, stores
from tracer.traces.guards import HasType, Holds
from tracer.traces.refusals import Unsupported
from tracer.traces.schemas import is_label
from tracer.traces.sources import Source, Viewed

_POSITIONS = ast.Pass()
_STEPS_PER_COLUMN = 12  # of Python's for each object, that packing a column costs as much as


def _give_up(why: str) -> NoReturn:
    raise Unsupported(f"a list of objects that {why}")


def _crowd(w: Walker, given: Outside) -> Crowd:
    label, kind = f"crowd {id(given.value)}", type(given.value[0])
    if kind in w.approach.boxed:
        _give_up("are in memory")
    if label not in w.crowds:
        w.outside.watch(kind)
        w.outside.holds(given.source, partial(crowds.are_all, kind))
        w.crowds[label] = Crowd(label, given, kind)
    return w.crowds[label]


def adopt(w: Walker, given: Outside) -> List:
    """The List that stands for it."""
    crowd, count = _crowd(w, given), index_of(outside_items.length(w, given))
    origin = outside_items.origin_of(given)
    with w.at_the_start():
        items = record_lists.new(w, w.site, origin, count, Member(crowd, 0))
        assert items.form.codec
        if items.form.codec.schema(w).width > 1:
            _give_up("takes others")
        items.buffer.write((count,), (AXES[0], index.ZERO), AXES[0])
    if outside_items.is_written(w, given):
        _give_up("is rearranged")
    start = ArrayList(items.form, items.buffer, python_int(count), python_int(count))
    variable: List = from_the_start(List("objects", start))
    store = Store(stores.replace_items, given.source)
    w.changes.containers[id(given.value)] = Changed(given, variable, start, store)
    w.changes.rearranged.add(variable)
    return variable


def attribute(w: Walker, member: Member, name: str) -> Any:
    crowd = member.crowd
    found = class_attribute(crowd.type, name)
    if hasattr(type(found), "__get__") and type(found) is not types.MemberDescriptorType:
        if not lookup.is_computed(found) and crowd.type.__dictoffset__:
            _holds(w, crowd, "lacks", name, partial(crowds.lack_their_own, name))
        if (value := lookup.bind_method(w, member, name)) is MISSING:
            _give_up("compute an attribute once")
        return value
    column = _column(w, crowd, name)
    crowd.is_busy |= len(w.loops) > 1
    if isinstance(column, Crowd):
        return Member(column, member.position)
    if name in crowd.shared:
        return column
    return array_lists.item_at(w, contents.contents_of(w, column), member.position)


def assign(w: Walker, member: Member, name: str, value: Any) -> None:
    crowd = member.crowd
    column, found = _column(w, crowd, name), class_attribute(crowd.type, name)
    is_own = found is MISSING or type(found) is types.MemberDescriptorType
    if not is_own:  # a default, which storing the whole column would copy to those that lack it
        _holds(w, crowd, "has", name, partial(crowds.have_their_own, name))
    is_plain = class_attribute(crowd.type, "__setattr__") is object.__setattr__
    if type(column) is not List or name in crowd.shared or not is_plain:
        _give_up("are given other objects")
    crowd.must_be_distinct = True
    crowd.is_busy |= len(w.loops) > 1
    w.changes.note_store(column, value)
    outside_items.before_overwriting(w, column)
    array_lists.set_item(w, contents.contents_of(w, column), member.position, value)


def appender(w: Walker, member: Any, name: str) -> Builtin | None:
    """`member.name.append`, if each has a list there. One log has the items, and who gets each."""
    if type(member) is not Member or class_attribute(member.type, name) is not MISSING:
        return None
    crowd = member.crowd
    if name not in crowd.appended:
        given = _values(w, crowd, name)
        if name in crowd.columns or not crowds.are_all(list, given.value) or _are_one(given.value):
            return None
        w.outside.holds(given.source, partial(crowds.are_all, list))
        lists = [from_the_start(List("appended", ())) for _ in range(2)]
        crowd.appended[name] = given, lists[0], lists[1]
        log = from_the_start(List("log", tuple(lists)))
        store = Store(partial(crowds.append_to_column, name), crowd.given.source)
        w.changes.containers[id(given.value)] = Changed(given, log, None, store)
    _, positions, items = crowd.appended[name]

    def append(w: Walker, item: Any, /) -> None:
        contents.append(w, items, item)
        site, w.site = w.site, _POSITIONS  # a list's form is learned by its site
        contents.append(w, positions, member.position)
        w.site = site

    return Builtin(append)


def _holds(w: Walker, crowd: Crowd, what: str, name: str, test: Any) -> None:
    if (what, name) not in crowd.tested:
        if not test(crowd.given.value):
            _give_up("differ in their attributes")
        crowd.tested.add((what, name))
        w.outside.holds(crowd.given.source, test)


def _column(w: Walker, crowd: Crowd, name: str) -> Any:
    """A List, another Crowd, or the one object that all have."""
    if name not in crowd.columns:
        crowd.columns[name] = _new_column(w, crowd, name)
    return crowd.columns[name]


def _values(w: Walker, crowd: Crowd, name: str) -> Outside:
    view, kept = partial(crowds.column, name), w.approach.columns
    if (found := class_attribute(crowd.type, name)) is not MISSING:  # a property could replace it
        w.outside.guard(HasType, lookup.in_class(w, crowd.type, name), type(found))
    try:
        values = kept.setdefault((crowd.label, name), view(crowd.given.value))
    except AttributeError:
        _give_up("lack an attribute")
    return Outside(values, Viewed(crowd.given.source, view), True)


def _are_one(values: list[Any]) -> bool:
    return len(set(map(id, values))) == 1


def _new_column(w: Walker, crowd: Crowd, name: str) -> Any:
    if name in crowd.appended:
        _give_up("read the lists that they append to")
    values = (given := _values(w, crowd, name)).value
    if _are_one(values) and not _is_a_value(values[0]):
        crowd.shared.add(name)
        return w.outside.read(values[0], Viewed(given.source, crowds.the_one), True, name)
    if outside_items.is_crowd(values):
        return _crowd(w, given)
    outside_items.pack_if_possible(w, given, is_adopted=True)
    if not outside_items.is_packed(w, given):
        _give_up("hold what cannot be packed")
    column, changed = w.adopt(given), w.changes.containers
    store = Store(partial(crowds.store_column, name), crowd.given.source)
    changed[id(values)] = replace(changed[id(values)], store=store)
    return column


def _is_a_value(value: Any) -> bool:
    return isinstance(value, int | float | complex | np.generic | tuple) or is_label(value)


def are_one(w: Walker, a: Any, b: Any) -> Expr:
    """`a is b`, for two of one class, of which one at least is a Member."""
    members = [x for x in (a, b) if type(x) is Member]
    for member in members:
        member.crowd.must_be_distinct = True
    if any(type(x) is Instance and x.is_copied for x in (a, b)) and w.numbered:
        _give_up("are compared with copies")
    if len(members) < 2 or a.crowd is not b.crowd:
        return FALSE
    return index.equal(index_of(a.position), index_of(b.position))


def finish(w: Walker) -> None:
    """Guard that no object is changed under one name and read under another."""
    written = {field.store.target for field in w.changes.fields.values()}
    for kind in dict.fromkeys(crowd.type for crowd in w.crowds.values()):
        alike = [crowd for crowd in w.crowds.values() if crowd.type is kind]
        others = w.changes.objects[kind]
        if any(not w.changes.class_keys.isdisjoint(crowd.columns) for crowd in alike):
            _give_up("read what changes in their class")
        if written.isdisjoint(others) and not any(crowd.must_be_distinct for crowd in alike):
            continue
        _guard_distinct(w, {crowd.given.source: crowd.given.value for crowd in alike}, others)
    if logs := [log[0] for crowd in w.crowds.values() for log in crowd.appended.values()]:
        lists = {given.source: given.value for given in logs}
        lists |= {source: inner for source, (inner, _) in w.changes.inside.items()}
        _guard_distinct(w, lists, w.changes.objects[list])
    if not any(crowd.is_busy for crowd in w.crowds.values()):
        _check_it_pays(w)


def _guard_distinct(w: Walker, lists: dict[Source, Any], others: dict[Source, Any]) -> None:
    test = partial(crowds.are_distinct, len(lists))
    if not test(*lists.values(), *others.values()):
        _give_up("have other names too")
    w.builder.guards.append(Holds((*lists, *others), test))


def _check_it_pays(w: Walker) -> None:
    """With one light pass over the objects, packing them would take longer than Python does."""
    columns = sum(1 + len(crowd.columns) for crowd in w.crowds.values())
    loops = [s for s in statements_in(tuple(w.builder.frame.statements)) if isinstance(s, For)]
    inside = [s for loop in loops for s in statements_in(loop.body)]
    steps = sum(_STEPS_PER_COLUMN if getattr(s, "domain", ()) else type(s) is Let for s in inside)
    is_long = any(len(crowd.given.value) > outside_items.SHORT for crowd in w.crowds.values())
    if not is_long or steps < _STEPS_PER_COLUMN * columns:
        _give_up("is too little work")
