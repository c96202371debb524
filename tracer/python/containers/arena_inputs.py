"""Objects from outside whose class is boxed: a tree, say, or a list of agents of several kinds.

The roots are the objects and containers that the walk has met. Each call takes a census of all
that can be reached from them by the attributes that the code uses, and the arenas start with that.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from tracer.arrays import Array
from tracer.arrays.values.inputs import is_supported
from tracer.arrays.values.scalars import is_twin
from tracer.ir import index
from tracer.ir.expr import Expr
from tracer.ir.index import AXES
from tracer.ir.program import BorrowItem
from tracer.python.containers import array_pools, codecs, outside_items, rows
from tracer.python.containers.arenas import GIVEN, Arenas, origin_of
from tracer.python.containers.codecs import Codec, Unstorable
from tracer.python.containers.outside_items import Packed
from tracer.python.control import boxing
from tracer.python.state.objects import Boxed, Outside
from tracer.python.state.stored import Kind
from tracer.traces import arenas, packing
from tracer.traces.guards import Holds
from tracer.traces.refusals import Unsupported
from tracer.traces.schemas import Schema, merged
from tracer.traces.sources import Item, Source
from tracer.traces.unpacking import COUNTS, HEADER_WIDTH

_SMALL = 16  # elements: the shape of such arrays is compiled in


class Inputs:
    def __init__(self, owner: Arenas) -> None:
        self.w, self.owner, owner.inputs = owner.w, owner, self
        self.objects: list[tuple[Outside, int]] = []  # each with its row
        self.containers: list[tuple[Outside, Kind, Array]] = []  # each with its rows
        self.callables: dict[int, Any] = {}  # that attributes hold, by `id`
        self._surveyed: dict[object, int] = {}  # how many objects each attribute was learned from

    @property
    def roots(self) -> list[Outside]:
        return [given for given, _ in self.objects] + [given for given, *_ in self.containers]

    @property
    def sources(self) -> list[Source]:
        return [given.source for given in self.roots]

    def admit(self, given: Outside) -> Boxed:
        """The census numbers these first, so their rows are constants."""
        self.w.changes.check_allowed()
        kind = type(given.value)
        earlier = {id(o.value): row for o, row in self.objects if type(o.value) is kind}
        self.objects.append((given, row := earlier.get(id(given.value), len(earlier))))
        self.survey()
        return Boxed(kind, row)

    def load(self, given: Outside, kind: Kind) -> tuple[Kind, Expr, Array]:
        """A container with objects in it: its Kind, its length and its rows."""
        w, pair = self.w, (codecs.keys_of(kind), codecs.values_of(kind))
        for codec, items in zip(pair, packing.keys_and_values(given.value), strict=True):
            self._learn(codec, items)
        count = outside_items.length(w, given).expr
        with w.at_the_start(self.owner.start):
            buffer = rows.new("items", count, sum(codec.schema(w).width for codec in pair))
        self.containers.append((given, kind, buffer))
        self.survey()
        pool = self.owner.pool if pair[1].has_nested(w) else None
        return Kind(kind.family, kind.origin, kind.setting, pool), count, buffer

    def survey(self) -> None:
        """Learn what the objects hold in the attributes that have been asked for."""
        owner = self.owner
        links = {kind: tuple(layout.looked_for) for kind, layout in owner.layouts.items()}
        found = arenas.reachable(
            links, [o.value for o, _ in self.objects], [c[0].value for c in self.containers]
        )
        for kind, objects in found.items():
            for name in links[kind] if objects else ():
                if self._surveyed.get((kind, name)) != len(objects):
                    self._surveyed[kind, name] = len(objects)
                    column = arenas.column(kind, name, objects)
                    if values := [value for value in column if value is not arenas.ABSENT]:
                        owner.add_field(kind, name)
                        self._learn(Codec(origin_of(kind, name)), values, owner.layouts[kind])
            if objects:
                owner.note(kind, GIVEN)

    def _learn(self, codec: Codec, values: Any, layout: Any = None) -> None:
        """`layout` is that of the class, if they are the values of an attribute."""
        w = self.w

        def of_others(kind: type, alike: list[Any], depth: int) -> Schema:
            if kind in w.approach.boxed:
                return Schema(objects=(kind,))
            if kind is np.ndarray:
                return self._of_arrays(codec.origin, alike, depth, layout)
            is_shared = len(distinct := {id(value): value for value in alike}) == 1
            is_met = any(id(value) in distinct for value in w.changes.objects[kind].values())
            if layout and not depth and is_shared and is_met:
                return Schema(labels=tuple(map(self.owner.pin_for, distinct)))
            boxing.ask_for(w, [kind])
            if layout and not depth and is_shared and callable(alike[0]):
                self.callables |= distinct
                return Schema(labels=tuple(map(self.owner.pin_for, distinct)))
            raise packing.Misfit

        try:
            outside_items.learn(w, codec, packing.schema_of(values, 0, of_others))
        except packing.Misfit:
            raise Unstorable("objects from outside that hold what cannot be packed") from None

    def _of_arrays(self, origin: object, alike: list[Any], depth: int, layout: Any) -> Schema:
        found = Schema()
        for dtype, ndim in dict.fromkeys((array.dtype, array.ndim) for array in alike):
            fits = is_supported(dtype) and not is_twin(dtype) and 0 < ndim <= HEADER_WIDTH - COUNTS
            if depth or not (layout and fits):
                raise packing.Misfit
            (shape, *others), key = {a.shape for a in alike if a.ndim == ndim}, (origin, ndim)
            if others or np.prod(shape) > _SMALL or layout.shapes.setdefault(key, shape) != shape:
                layout.shapes.pop(key, None)
                array_pools.note_many_shapes(self.w, key)
            kind = Kind(array_pools.ARRAYS, (array_pools.ARRAYS, dtype, ndim))
            found = merged(found, Schema(nested=(kind,)))
        return found

    def finish(self) -> None:
        """Guard the census, and load it ahead of all else."""
        w, owner = self.w, self.owner
        self.survey()
        if w.premises.are_stale:
            return
        census, values = self._census(), [given.value for given in self.roots]
        pins = [self._pinned(number) for number in census.pins]
        parts: list[Any] = []
        if not census(parts, *values, *(pin.value for pin in pins)):
            raise Unstorable("objects from outside that hold what cannot be packed")
        if not (owner.is_busy or (owner.is_in_use and arenas.are_few(parts))):
            raise Unsupported("a single pass over objects, which Python would finish sooner")
        sources = (owner.census, *self.sources, *(pin.source for pin in pins))
        w.builder.guards.append(Holds(sources, census))
        if not owner.is_busy:
            w.builder.guards.append(Holds((owner.census,), arenas.are_few))
        w.changes.inside[Item(owner.census, arenas.LISTS)] = (
            parts[arenas.LISTS],
            owner.are_lists_changed,
        )
        pool = owner.pool if census.of_type(list) or census.of_type(np.ndarray) else None
        self._load(census, Packed(w, owner.census, parts), pool)

    def _pinned(self, number: int) -> Any:
        value = self.owner.pins[number]
        if hasattr(found := self.w.changes.outside_of(value) or value, "source"):
            return found
        return Outside(value, self.w.outside.keep(value), False)

    def _census(self) -> arenas.Census:
        w, owner = self.w, self.owner
        kinds = [kind for _, kind, _ in self.containers]
        tables, descriptions = owner.described(*kinds, for_reading=True)
        first = sum(len(table.fields) for table in tables)
        keys = [*w.approach.pins]
        pins = [
            number
            for number, key in enumerate(keys)
            if type(key) is int and owner.find_pin(owner.pin_for(key))
        ]
        return arenas.Census(
            tables,
            tuple(
                tuple(name for name in layout.looked_for if name not in layout.fields)
                for layout in owner.layouts.values()
            ),
            tuple((type(given.value), row) for given, row in self.objects),
            tuple(d[2:] for d in descriptions[first : first + len(kinds)]),
            descriptions,
            tuple(pins),
            tuple(
                (kind, name, shape)
                for kind, layout in owner.layouts.items()
                for ((_, _, name), _), shape in layout.shapes.items()
            ),
        )

    def _load(self, census: arenas.Census, parts: Packed, pool: Any) -> None:
        w, at = self.w, itertools.count(arenas.PACKED)
        with w.at_the_start(self.owner.start):
            for arena in self.owner.arenas.values():
                count = parts.number(next(at))
                arena.replace(index.add(count, 1), parts.rows(next(at), count, arena.width), count)
                arena.count.set(count)
            for _, _, buffer in self.containers:
                given = parts.rows(
                    next(at), buffer.extents[0], index.static(buffer.extents[1]) or 1
                )
                buffer.write(buffer.extents, AXES[:2], given.at(AXES[:2]))
            for _, (_, _, _, items) in census.of_type(list):
                lists = parts.number(next(at)), parts.array(next(at)), parts.array(next(at))
                outside_items.add_lists(w, pool, *lists, items.width)
            for _, (_, (_, ndim), _, _) in census.of_type(np.ndarray):
                count = parts.number(next(at))
                given, model = parts.rows(next(at), count, 1 + ndim), parts.array(next(at))
                outside_items.stands_for_many(w, model)
                with w.builder.loop(count) as k:
                    address, *extents = rows.get(given, k, 1 + ndim)
                    handle = pool.add(w, (rows.new("nothing", 0, 1),))
                    w.builder.emit(BorrowItem(pool.arrays, model.func, address, handle))
                    rows.put(pool.headers(w, handle), handle, (0, 0, *extents))
