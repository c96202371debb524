"""The items of a container from outside, as run-time values. Its length is a parameter.

A short one is read item by item instead, with a guard for each, until its length has varied.
"""

from __future__ import annotations

import operator
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tracer import arrays
from tracer.arrays import Array
from tracer.arrays.references import References
from tracer.arrays.values.array import define
from tracer.arrays.values.inputs import is_supported
from tracer.arrays.values.scalars import input_scalar, is_twin, python_int
from tracer.ir import index
from tracer.ir.expr import INDEX, Expr
from tracer.ir.index import AXES
from tracer.ir.program import BorrowItem
from tracer.python.containers import codecs, record_lists, rows
from tracer.python.control import boxing
from tracer.python.state.objects import (
    ArrayList,
    ItemType,
    List,
    Outside,
    is_named_tuple,
    real_type,
)
from tracer.python.state.outside import lasting_key
from tracer.python.state.stored import Kind
from tracer.python.state.walker import Walker
from tracer.traces import crowds, packing
from tracer.traces.dialect import Remote
from tracer.traces.guards import Holds
from tracer.traces.refusals import Retry, Unsupported
from tracer.traces.results import Constant, Passed
from tracer.traces.schemas import Schema
from tracer.traces.sources import Item, Source, Viewed

SHORT = 32
_FEW_OBJECTS = 4
_SHORT_TUPLE = 8  # such as a shape, whose items have to be known
_WHOLE = ("__iter__", "keys", "values", "items", "most_common")
_MAX_LENGTH = 2**48
_NO_LOOP: Any = None


def origin_of(outside: Outside) -> object:
    return "outside", id(outside.value)


def can_be_packed(w: Walker) -> bool:
    is_remote = any(type(given.array) is Remote for given in w.builder.effects.inputs.values())
    return not (w.approach.schemas is None or w.dialect or w.outside.lazy or is_remote)


def is_long_or_varies(w: Walker, outside: Outside) -> bool:
    size = len(outside.value)
    varies = w.builder.history.varies(("length", lasting_key(outside.source)), size)
    return can_be_packed(w) and (varies or size > SHORT)


def is_packed(w: Walker, outside: Outside) -> bool:
    return codecs.is_in_memory(w, ("packed", origin_of(outside)))


def pack_if_possible(w: Walker, outside: Outside, *, is_adopted: bool = False) -> None:
    """Have the container treated as one of the walked code's own, in memory, if it can be."""
    if not can_be_packed(w):
        return
    if not (_fits(outside.value) or _has_objects(w, outside)):
        if len(outside.value) > SHORT or w.arenas:
            boxing.ask_for(w, _classes_in(outside.value))
        return
    assert w.approach.schemas is not None
    w.approach.schemas["packed", origin_of(outside)] = codecs.NOTHING
    if not is_adopted:
        raise Retry(
            "a container from outside is read whole", adopted=frozenset([id(outside.value)])
        )


def before_reading(w: Walker, outside: Outside) -> None:
    """Call it before all the items of a list or dict are read."""
    items = outside.value
    may_be_crowd = w.approach.allows_crowds and type(items) is list and len(items) > _FEW_OBJECTS
    is_many = w.arenas and type(items) in (list, dict) and len(items) > _FEW_OBJECTS
    if is_many and _has_objects(w, outside):
        pack_if_possible(w, outside)
    if may_be_crowd and can_be_packed(w) and is_crowd(items):
        raise Retry("a list of like objects", crowded=frozenset([id(items)]))
    if type(outside.value) in (list, dict) and is_long_or_varies(w, outside):
        is_of_names = type(outside.value) is dict and all(type(k) is str for k in outside.value)
        if outside.value and not is_of_names:
            pack_if_possible(w, outside)


def listed(w: Walker, value: Any) -> Any:
    """A list to read in place of a long tuple from outside. Anything else stays as it is."""
    is_tuple = type(value) is Outside and type(value.value) is tuple
    if not (is_tuple and len(value.value) > _SHORT_TUPLE and is_long_or_varies(w, value)):
        return value
    items = w.approach.columns.setdefault(id(value.value), [*value.value])
    return w.outside.read(items, Viewed(value.source, list), True) if _fits(items) else value


def is_crowd(items: list[Any]) -> bool:
    """Whether they are objects of one plain class of the user's, whose arrays are alike."""
    kind = type(items[0])
    if not (boxing.is_plain(kind) and crowds.are_all(kind, items)):
        return False
    shapes = (
        {name: value.shape for name, value in vars(item).items() if type(value) is np.ndarray}
        for item in (items[:SHORT] if kind.__dictoffset__ else ())
    )
    return len(set(map(repr, shapes))) <= 1


def before_using(w: Walker, value: Any, name: str) -> None:
    """Call it before a method is looked up. Packing pays only for a loop."""
    is_collection = type(value) is Outside and type(value.value) in (
        defaultdict,
        Counter,
        deque,
        set,
    )
    is_reordered = name in ("move_to_end", "popitem") and real_type(value) is OrderedDict
    if (is_collection and (w.loops or name in _WHOLE)) or (is_reordered and type(value) is Outside):
        pack_if_possible(w, value)


def length(w: Walker, outside: Outside) -> Any:
    count = w.outside.read(len(outside.value), Viewed(outside.source, len), True, "len")
    w.builder.require(index.within(count.expr, 0, _MAX_LENGTH))
    return count


def _schemas(container: Any) -> list[Schema]:
    return [*map(packing.schema_of, packing.keys_and_values(container))]


def _classes_in(container: Any) -> set[type]:
    """Those of the user's, among its keys and values and inside them."""
    found: set[type] = set()

    def note(kind: type, *_: Any) -> Schema:
        found.add(kind)
        return Schema()

    with suppress(packing.Misfit):
        for values in packing.keys_and_values(container):
            packing.schema_of(values, 0, note)
    return found if all(map(boxing.is_plain, found)) else set()


def _has_objects(w: Walker, outside: Outside) -> bool:
    """Whether it has boxed ones, or is going to."""
    codec, found = codecs.Codec(origin_of(outside)), w.arenas and _classes_in(outside.value)
    schemas = (codec.known(w), codecs.Codec(("keys", codec.origin)).known(w))
    is_known = any(part.objects for schema in schemas for part in schema.parts())
    return is_known or bool(found and found <= w.approach.boxed)


def _fits(container: Any) -> bool:
    if type(container) is list and container and (packer := packing.Arrays.like(container)):
        return is_supported(packer.dtype) and not is_twin(packer.dtype)
    try:
        pending = [*_schemas(container)]
    except packing.Misfit:
        return False
    for schema in pending:
        for part in schema.parts():
            pending += part.nested
            if not all(kind is tuple or is_named_tuple(kind) for kind, _ in part.tuples):
                return False
    return True


def snapshot(outside: Outside) -> Outside:
    """What is packed is a copy, which no other thread can change."""
    if type(outside.value) is set:  # its copy may have another order, and no call changes it
        return outside
    copy = next(kind.copy for kind in (list, dict, deque) if isinstance(outside.value, kind))
    return Outside(outside.value, Viewed(outside.source, copy), outside.varying)


class Packed:
    """What a packer gives, as inputs of the program."""

    def __init__(self, w: Walker, source: Source, parts: Sequence[Any]) -> None:
        self.w, self.source, self.parts = w, source, parts

    def number(self, position: int) -> Expr:
        found = input_scalar(Item(self.source, position), self.parts[position], "count").expr
        self.w.builder.require(index.within(found, 0, _MAX_LENGTH))
        return found

    def array(self, position: int, name: str = "items") -> Array:
        return arrays.input_array(Item(self.source, position), self.parts[position], name)

    def rows(self, position: int, count: Expr, width: int) -> Array:
        width = max(width, 1)
        at = index.add(index.mul(AXES[0], width), AXES[1])
        return self.array(position).remap((count, index.of(width)), (at,))


def _pack(w: Walker, outside: Outside, packer: Any) -> tuple[Packed, Expr]:
    """With the number of items."""
    if (parts := packer(outside.value)) is None:
        raise codecs.Unstorable(
            "a container from outside with an int that is too large, or in itself"
        )
    packed = Packed(w, Viewed(snapshot(outside).source, packer), parts)
    return packed, packed.number(0)


def learn(w: Walker, codec: codecs.Codec, found: Schema) -> None:
    """Widen the Codec, and those of the lists inside it, to what the container has."""
    inner = Kind(codecs.LISTS, (codecs.LISTS, codec.origin))

    def with_kinds(schema: Schema) -> Schema:
        for items in schema.nested:
            if type(items) is Schema:
                learn(w, codecs.Codec(inner.origin), items)
        nested = dict.fromkeys(inner if type(items) is Schema else items for items in schema.nested)
        for kind, _ in schema.tuples:
            w.outside.watch(kind)
        tuples = tuple((kind, tuple(map(with_kinds, fields))) for kind, fields in schema.tuples)
        return schema._replace(tuples=tuples, nested=tuple(nested))

    codec.widen(w, with_kinds(found))


def load(w: Walker, outside: Outside, family: Any, setting: Any = None) -> tuple[Kind, Expr, Array]:
    """Its Kind, its length and its rows, which have the words of a key and then of a value."""
    kind = Kind(family, origin_of(outside), setting)
    if _has_objects(w, outside):
        return w.arenas.inputs.load(outside, kind)  # type: ignore[no-any-return]
    for codec, found in zip(
        (codecs.keys_of, codecs.values_of), _schemas(outside.value), strict=True
    ):
        learn(w, codec(kind), found)
    changes_inside = codecs.is_in_memory(w, ("written inside", kind.origin))
    descriptions = codecs.described(w, kind, for_reading=not changes_inside)
    (_, _, keys, values), *inner = descriptions
    if any(description[0] is not list for description in inner):
        raise codecs.Unstorable("a dict or set is put in a container from outside")
    packer = packing.Rows(
        _for_packing(keys), _for_packing(values), tuple(_for_packing(d[3]) for d in inner)
    )
    packed, count = _pack(w, outside, packer)
    with w.at_the_start():
        kind = replace(kind, pool=codecs.for_new(w, kind.origin).pool)
    for position, schema in enumerate(packer.inner):
        _load_lists(w, kind, packed, 3 + 3 * position, schema.width)
    if kind.pool:
        kind.pool.born, kind.pool.is_used = -1, True
        if packed.parts[2]:
            kind.pool.given, kind.pool.origin = Item(packed.source, 2), kind.origin
            w.changes.inside[kind.pool.given] = packed.parts[2], changes_inside
            if changes_inside:
                counts = (Passed(Item(packed.source, k)) for k in range(3, len(packed.parts), 3))
                kind.pool.refills = Constant(((list, None, keys, values), *inner)), *counts
        else:  # then all its lists are the walked code's own, and may change
            w.outside.guard(Holds, (Item(packed.source, 2),), operator.not_)
    return kind, count, packed.rows(1, count, keys.width + values.width)


def _for_packing(schema: Schema) -> Schema:
    """A Description counts the container itself among the nested ones, and a packer does not."""
    tuples = tuple((kind, tuple(map(_for_packing, fields))) for kind, fields in schema.tuples)
    return schema._replace(tuples=tuples, nested=tuple(k - 1 for k in schema.nested))


def _load_lists(w: Walker, kind: Kind, packed: Packed, position: int, width: int) -> None:
    count, starts, words = packed.number(position), *map(packed.array, (position + 1, position + 2))
    with w.at_the_start():
        add_lists(w, kind.pool, count, starts, words, width)


def add_lists(w: Walker, pool: Any, count: Expr, starts: Array, words: Array, width: int) -> None:
    """Put in a Pool the lists that a packer gave."""
    own, width = define("items", words.extents, words.at(AXES[:1])), max(width, 1)
    with w.builder.loop(count) as k:
        first, stop = (w.builder.let(starts.at((at,))) for at in (k, index.add(k, 1)))
        size = index.sub(stop, first)
        at = index.add(index.mul(index.add(first, AXES[0]), width), AXES[1])
        pool.add(w, (own.remap((size, index.of(width)), (at,)), python_int(size)))


def stands_for_many(w: Walker, model: Array) -> None:
    inputs = w.builder.effects.inputs
    inputs[model.func] = replace(inputs[model.func], stands_for_many=True)


def of_list(w: Walker, outside: Outside) -> Any:
    """The contents of the List that stands for one from outside."""
    is_many = w.arenas and len(outside.value) > _FEW_OBJECTS and _has_objects(w, outside)
    if outside.value and (is_long_or_varies(w, outside) or is_many):
        pack_if_possible(w, outside, is_adopted=True)
    if not is_packed(w, outside):
        return w.outside.items(outside)
    origin, kinds = origin_of(outside), set(map(type, outside.value))
    if kinds == {np.ndarray}:
        return _of_arrays(w, outside)
    needs_records = codecs.is_in_memory(w, origin) or origin in w.approach.mixed_lists
    needs_records |= _has_objects(w, outside)
    if (
        len(kinds) == 1
        and not needs_records
        and (numbers := packing.schema_of(outside.value[:1]).numbers)
    ):
        packed, count = _pack(w, outside, packing.Numbers(*numbers))
        buffer = packed.array(1).remap((count,), AXES[:1])
        least = int(buffer.dtype != np.float64)
        form = ItemType(
            _NO_LOOP, buffer.dtype, None, False, numbers[0], least, origin, frozenset(numbers)
        )
    else:
        kind, count, buffer = load(w, outside, codecs.LISTS)
        form = record_lists.form_of(w, _NO_LOOP, codecs.values_of(kind))
    if is_written(w, outside):
        with w.at_the_start():
            buffer = define("items", buffer.extents, buffer.at(AXES[: buffer.ndim]))
    return ArrayList(form, buffer, python_int(count), python_int(count))


def _of_arrays(w: Walker, outside: Outside) -> ArrayList:
    packer, origin = packing.Arrays.like(outside.value), origin_of(outside)
    assert packer
    packed, count = _pack(w, outside, packer)
    rank = len(packer.is_common)
    given, model = packed.rows(1, count, 1 + rank), packed.array(2, "item")
    stands_for_many(w, model)
    model.writeable = packer.writeable
    varying = {k for k in range(rank) if not packer.is_common[k]} | {*range(rank, 2 * rank)}
    with w.at_the_start():
        references = References([model], varying | w.approach.by_reference.get(origin, frozenset()))
    shape = (index.of(references.width),)
    form = ItemType(_NO_LOOP, INDEX, shape, False, np.ndarray, 1, origin, frozenset((object,)))
    form.references = references
    with w.at_the_start():
        table = rows.new("descriptions", count, references.width)
        with w.builder.loop(count) as k:
            address, *extents = rows.get(given, k, 1 + rank)
            w.builder.emit(BorrowItem(references.slot, model.func, address, k))
            rows.put(table, k, (*extents, *index.dense_strides(extents), 0, 1))
    return ArrayList(form, table, python_int(count), python_int(count))


def is_written(w: Walker, outside: Outside) -> bool:
    """Whether items are replaced in a list's buffer, which its variable does not show."""
    return codecs.is_in_memory(w, ("written", origin_of(outside)))


def before_overwriting(w: Walker, target: List) -> None:
    if outside := w.changes.outside_of(target):
        codecs.move_to_memory(w, ("written", origin_of(outside)))


def guard_inner_lists(w: Walker) -> None:
    """A list inside a packed container has no other name, if it is changed by either."""
    changes = w.changes
    stored = {o.source: o.value for o in changes.stored.values() if type(o.value) is list}
    for source, (inner, is_changed) in changes.inside.items():
        if is_changed and len(changes.inside) > 1:
            raise Unsupported("a change to a list inside one of several containers from outside")
        if others := changes.objects[list] if is_changed else stored:
            if not packing.lacks(inner, *others.values()):
                raise Unsupported("a list from outside is changed, and is also in another")
            w.outside.guard(Holds, (source, *others), packing.lacks)
