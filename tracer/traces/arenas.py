"""Objects as the rows of arenas: from the real ones as a call begins, and back as it ends.

A row starts with a mask. It has a bit for each attribute that the object has, and another for
each that the call has assigned or deleted.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, compress, islice, repeat
from operator import is_not
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from tracer.ir.records import record
from tracer.traces import packing
from tracer.traces.packing import Misfit, Packer
from tracer.traces.schemas import WORD, Pin, Schema
from tracer.traces.unpacking import Description, OpenPool, Reader, Rows

ASSIGNED = 31  # how far the second bit of an attribute is from the first
DISORDERED = 2 * ASSIGNED  # the bit of an object that got its attributes in an unusual order
# A census has the objects of each class, the lists in them, how many of those are of each
# Description, the arrays in them, and then all that the program takes.
OBJECTS, LISTS, LIST_COUNTS, ARRAYS, PACKED = range(5)
ABSENT: Any = object()
_FEW = 32
_MOST_ROUNDS = 16  # of following references. A longer chain is faster made along with the garbage


@record(frozen=True)
class Table:
    kind: type
    fields: tuple[tuple[str, Schema], ...]

    def columns(self) -> Iterator[tuple[str, Schema, int, slice]]:
        """Each attribute, with its bit and its words."""
        start = 1
        for position, (name, schema) in enumerate(self.fields):
            yield name, schema, 1 << position, slice(start, start := start + schema.width)


def _is_slot(kind: type, name: str) -> bool:
    found = (vars(base)[name] for base in kind.__mro__ if name in vars(base))
    return type(next(found, None)) is MemberDescriptorType


def column(kind: type, name: str, objects: Sequence[Any]) -> list[Any]:
    """What each has of its own under this name, or ABSENT."""
    if _is_slot(kind, name):
        return [*map(getattr, objects, repeat(name), repeat(ABSENT))]
    dicts = map(vars, objects) if kind.__dictoffset__ else repeat({}, len(objects))
    return [names.get(name, ABSENT) for names in dicts]


def reachable(
    links: Mapping[type, Sequence[str]], objects: Sequence[Any], containers: Sequence[Any]
) -> dict[type, list[Any]]:
    """The objects of these classes that these attributes lead to, the given ones first."""
    found: dict[type, list[Any]] = {kind: [] for kind in links}
    ways = {k: [(name, _is_slot(k, name)) for name in names] for k, names in links.items()}
    pending, seen = [*objects], set()
    for container in containers:
        pending += chain(*packing.keys_and_values(container))
    for value in pending:
        kind = type(value)
        if (kind in found or kind is list or isinstance(value, tuple)) and id(value) not in seen:
            seen.add(id(value))
            if kind not in found:
                pending += value if kind is list else tuple.__iter__(value)
                continue
            found[kind].append(value)
            for name, is_slot in ways[kind]:
                if is_slot or kind.__dictoffset__:
                    pending.append(getattr(value, name, None) if is_slot else vars(value).get(name))
    return found


class _ObjectPacker(Packer):
    def __init__(self, inner: Sequence[Description], pins: Mapping[int, Pin]) -> None:
        super().__init__()
        self.inner, self.pins = inner, pins
        self.rows: dict[int, int] = {}  # by `id`

    def form(self, value: Any) -> Any:
        if id(value) in self.pins:
            return Pin, self.pins[id(value)]
        if type(value) is np.ndarray:
            return value.dtype, value.ndim
        return type(value) if id(value) in self.rows else super().form(value)

    def nested_form(self, position: int) -> Any:
        kind, setting, *_ = self.inner[position]
        return setting if kind is np.ndarray else list if kind is list else None

    def fill_option(self, schema: Schema, tag: int, values: Sequence[Any], rows: Rows) -> None:
        if 0 <= (which := tag - schema.tag_of("objects", 0)) < len(schema.objects):
            if {*map(type, values)} != {schema.objects[which]}:
                raise Misfit
            rows[:, schema.handle_at] = [*map(self.rows.__getitem__, map(id, values))]
        else:
            super().fill_option(schema, tag, values, rows)


@record(frozen=True)
class Census:
    """A test for a guard. Its arguments are a list to fill, and then the roots: objects,
    containers, and what the pins stand for."""

    tables: tuple[Table, ...]
    absent: tuple[tuple[str, ...], ...]  # for each class: the names that none may have of its own
    objects: tuple[tuple[type, int], ...]  # the class and the row of each root
    containers: tuple[tuple[Schema, Schema], ...]  # of the keys and the values of each
    descriptions: tuple[Description, ...]  # of the attributes, the containers, and what they hold
    pins: tuple[int, ...]
    shapes: tuple[tuple[type, str, tuple[int, ...]], ...]  # that the arrays in an attribute have

    def of_type(self, kind: type) -> list[tuple[int, Description]]:
        first = sum(len(table.fields) for table in self.tables) + len(self.containers)
        return [(k, d) for k, d in enumerate(self.descriptions) if k >= first and d[0] is kind]

    def __call__(self, parts: list[Any], *roots: Any) -> bool:
        with suppress(Misfit, KeyError):  # the latter if another thread has changed a link
            parts[:] = self._taken(iter(roots))
        return bool(parts)

    def _taken(self, roots: Iterator[Any]) -> list[Any]:
        objects, containers = ([*islice(roots, len(x))] for x in (self.objects, self.containers))
        pins = {id(value): Pin(number) for value, number in zip(roots, self.pins, strict=True)}
        packer, inner = _ObjectPacker(self.descriptions, pins), self.descriptions

        def may_link(schema: Schema) -> bool:
            return any(
                part.objects or any(inner[k][0] is list for k in part.nested)
                for part in schema.parts()
            )

        links = {t.kind: [name for name, s in t.fields if may_link(s)] for t in self.tables}
        found = reachable(links, objects, containers)
        for alike in found.values():
            packer.rows.update(zip(map(id, alike), range(len(alike)), strict=True))
        if [packer.rows[id(root)] for root in objects] != [row for _, row in self.objects]:
            raise Misfit
        if len(pins) < len(self.pins):
            raise Misfit
        packed: list[Any] = []
        for table, absent in zip(self.tables, self.absent, strict=True):
            packed += len(found[table.kind]), self._rows(packer, table, absent, found[table.kind])
        for container, (keys, values) in zip(containers, self.containers, strict=True):
            packed.append(packer.container(container, keys, values)[1])
        counts = []
        for position, (_, _, _, items) in self.of_type(list):
            packed += (lists := packer.inner_lists(position, items))
            counts.append((position, lists[0]))
        held: list[Any] = []
        for position, (_, (dtype, ndim), _, _) in self.of_type(np.ndarray):
            alike = packer.each_place(position, len(packer.lists) + len(held) + 1)
            if not (described := packing.Arrays(dtype, (False,) * ndim, True)(alike)):
                raise Misfit
            packed += described[:3]
            held += alike
        packer.finish(*containers)
        return [[*found.values()], packer.lists, (inner, counts), held, *packed]

    def _rows(self, packer: Packer, table: Table, absent: Sequence[str], objects: Any) -> Rows:
        kind = table.kind
        if objects and kind.__dictoffset__:
            dicts = [*map(vars, objects)]
            if len({*map(id, dicts)}) < len(dicts) or not set(absent).isdisjoint(chain(*dicts)):
                raise Misfit
        for name in filter(lambda name: _is_slot(kind, name), absent):
            if any(value is not ABSENT for value in column(kind, name, objects)):
                raise Misfit
        words, rows = packing.new_rows(len(objects), 1 + sum(s.width for _, s in table.fields))
        for name, schema, bit, span in table.columns() if objects else ():
            values = column(kind, name, objects)
            is_there = np.fromiter(map(is_not, values, repeat(ABSENT)), bool, len(values))
            rows[:, 0] |= is_there * bit
            for shape in (shape for k, n, shape in self.shapes if (k, n) == (kind, name)):
                arrays = (value for value in values if type(value) is np.ndarray)
                if any(a.shape != shape and a.ndim == len(shape) for a in arrays):
                    raise Misfit
            if is_there.all():
                packer.fill(schema, values, rows[:, span])
            else:
                part = packer.part_of(rows[:, span], is_there)
                packer.fill(schema, [*compress(values, is_there.tolist())], part)
        return words


def are_few(census: list[Any]) -> bool:
    return sum(map(len, census[OBJECTS])) <= _FEW


class _Open(NamedTuple):
    table: Table
    rows: Rows
    made: dict[int, Any]  # by row
    blank: list[int]  # those of them that have yet to get their attributes


class OpenArenas(Reader):
    """Objects are made blank as the result asks for them, and filled in last."""

    def __init__(
        self,
        descriptions: Sequence[Description],
        pool: OpenPool | None,
        tables: Sequence[Table],
        buffers: Sequence[tuple[list[Rows], int]],
        census: list[Any] | None,
        are_lists_changed: bool,
    ) -> None:
        super().__init__(descriptions, pool, self)
        self._arenas: dict[type, _Open] = {}
        self._changed = census[LIST_COUNTS] if census and are_lists_changed else ((), ())
        for k, (table, ((buffer,), count)) in enumerate(zip(tables, buffers, strict=True)):
            given = census[OBJECTS][k] if census else ()
            assigned = np.flatnonzero(buffer[: len(given), 0] >> ASSIGNED).tolist()
            self._arenas[table.kind] = _Open(
                table, buffer[:count], dict(enumerate(given)), assigned
            )

    def objects(self, kind: type, handles: Sequence[int]) -> list[Any]:
        _, _, made, blank = self._arenas[kind]
        new = [handle for handle in dict.fromkeys(handles) if handle not in made]
        make: Any = SimpleNamespace.__new__ if kind is SimpleNamespace else object.__new__
        made.update(zip(new, map(make, repeat(kind)), strict=False))
        blank += new
        return [*map(made.__getitem__, handles)]

    def one(self, kind: type, handle: int) -> Any:
        """The handle is of no use if this is an option that was not taken."""
        return (
            self.objects(kind, [handle])[0] if 0 <= handle < len(self._arenas[kind].rows) else None
        )

    def complete(self, pins: Sequence[Any]) -> None:
        self.pins, first, rounds = pins, 1, 0
        refiller = Reader(self._changed[0], self.pool, self)
        for position, count in self._changed[1]:
            assert self.pool
            for handle in range(first, first := first + count):
                self.pool.made[handle].clear()
                refiller.fill_later(position, handle, self.pool.buffers[0][handle].tolist())
        refiller.finish()
        while self.pending or any(arena.blank for arena in self._arenas.values()):
            self.finish()
            for kind, arena in self._arenas.items() if rounds == _MOST_ROUNDS else ():
                self.objects(kind, range(len(arena.rows)))
            self.fill(self._arenas)
            rounds += 1

    def fill(self, kinds: Iterable[type]) -> None:
        for arena in map(self._arenas.__getitem__, kinds):
            handles = np.array(arena.blank, WORD)
            arena.blank.clear()
            self._fill(arena, handles)

    def _fill(self, arena: _Open, handles: Rows) -> None:
        rows = arena.rows[handles]
        is_namespace = arena.table.kind is SimpleNamespace
        store: Any = setattr if is_namespace else object.__setattr__
        for name, schema, bit, span in arena.table.columns() if len(rows) else ():
            state = rows[:, 0] & (bit | bit << ASSIGNED)
            for handle in handles[state == bit << ASSIGNED].tolist():
                with suppress(AttributeError):  # it may have come and gone
                    (delattr if is_namespace else object.__delattr__)(arena.made[handle], name)
            chosen = state == bit | bit << ASSIGNED
            targets = map(arena.made.__getitem__, handles[chosen].tolist())
            deque(map(store, targets, repeat(name), self.values(schema, rows[chosen, span])), 0)
