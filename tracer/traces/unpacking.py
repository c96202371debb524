"""Making the real containers from their rows of words, when a call ends."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice, repeat
from typing import Any, TypeAlias

import numpy as np

from tracer.traces.schemas import PYTHON_NUMBERS, Keyed, Pin, Schema

Rows: TypeAlias = np.ndarray[Any, Any]
# A container's type, its default factory, and the Schemas of its keys and of its values.
# In those, a nested container is a position among the call's Descriptions.
Description: TypeAlias = tuple[type, Any, Schema, Schema]

# A hash table's row begins with the first entry of a bucket, and the next entry in its own bucket.
HEAD, NEXT, LINKS = 0, 1, 2
END, DEAD = -1, -2  # what NEXT may be besides

# A nested container's header has its buffer's rows, their start in the storage, and its counts.
CAPACITY, START, COUNTS, HEADER_WIDTH = 0, 1, 2, 5


class OpenPool:
    """The buffers of nested containers, by handle, and the objects that were made of them."""

    def __init__(
        self,
        buffers: list[Rows],
        arrays: list[Rows],
        given: Sequence[Any],
        descriptions: Sequence[Description] = (),
        *counts: int,
    ) -> None:
        """`given` are lists from outside. If they have changed, so many are of each Description."""
        self.buffers, self.arrays = buffers, arrays
        # The handle 0 is that of an option which was not taken.
        self.made: dict[int, Any] = dict(enumerate((None, *given)))
        reader, handles = Reader(descriptions, self), iter(range(1, len(given) + 1))
        for position, count in enumerate(counts, 1):
            for handle in islice(handles, count):
                self.made[handle].clear()
                reader.fill_later(position, handle, buffers[0][handle].tolist())
        reader.finish()


def container(
    descriptions: Sequence[Description],
    pool: OpenPool | None,
    arenas: Any,
    buffer: Rows,
    *counts: int,
) -> Any:
    """The one that the first Description is of."""
    reader, result = Reader(descriptions, pool, arenas), _empty(descriptions[0], counts)
    reader.pending[0].append((result, buffer, counts))
    reader.finish()
    return result


def nested_container(
    descriptions: Sequence[Description], pool: OpenPool, arenas: Any, handle: int
) -> Any:
    reader = Reader(descriptions, pool, arenas)
    (result,) = reader.nested(0, np.array([handle]))
    reader.finish()
    return result


def _empty(description: Description, counts: Sequence[int]) -> Any:
    kind, factory, *_ = description
    if kind is deque:
        return deque(maxlen=None if counts[2] < 0 else counts[2])
    return defaultdict(factory) if kind is defaultdict else kind()


def _in_use(kind: type, buffer: Rows, counts: Sequence[int]) -> Rows:
    if kind is deque:
        return buffer.take(np.arange(counts[1], counts[1] + counts[0]), 0, mode="wrap")
    return buffer[: counts[0]]


class Reader:
    """Containers are made empty, and filled later with all others of their kind."""

    def __init__(
        self, descriptions: Sequence[Description], pool: OpenPool | None, arenas: Any = None
    ) -> None:
        self.descriptions, self.pool, self.arenas = descriptions, pool, arenas
        self.pins: Sequence[Any] = ()
        self.pending: defaultdict[int, list[tuple[Any, Rows, Sequence[int]]]] = defaultdict(list)

    def finish(self) -> None:
        while self.pending:
            position, batch = self.pending.popitem()
            kind, _, keys, values = self.descriptions[position]
            rows = np.concatenate([_in_use(kind, buffer, counts) for _, buffer, counts in batch])
            if kind in (list, deque):
                items = iter(self.values(values, rows))
                for target, _, counts in batch:
                    target.extend(islice(items, counts[0]))
                continue
            rows = rows[rows[:, NEXT] != DEAD, LINKS:]
            items = iter(self.values(keys, rows))
            if kind is not set:
                items = zip(items, self.values(values, rows[:, keys.width :]), strict=True)
            update: Any = (kind if kind in (set, OrderedDict) else dict).update
            for target, _, counts in batch:
                update(target, islice(items, counts[0] - counts[1]))

    def nested(self, position: int, handles: Rows) -> list[Any]:
        assert self.pool
        buffers, made = self.pool.buffers, self.pool.made
        if self.descriptions[position][0] is np.ndarray:
            return list(map(self.pool.arrays.__getitem__, handles.tolist()))
        for handle, header in zip(handles.tolist(), buffers[0][handles].tolist(), strict=True):
            if handle not in made:
                made[handle] = _empty(self.descriptions[position], header[COUNTS:])
                self.fill_later(position, handle, header)
        return list(map(made.__getitem__, handles.tolist()))

    def fill_later(self, position: int, handle: int, header: list[int]) -> None:
        assert self.pool
        buffer = self.pool.buffers[handle]
        if header[START] or buffer.ndim == 1:
            width = max(self.descriptions[position][3].width, 1)  # only a list lies so
            buffer = buffer.reshape(-1)[header[START] :][: header[CAPACITY] * width].reshape(
                -1, width
            )
        self.pending[position].append((self.pool.made[handle], buffer, header[COUNTS:]))

    def values(self, schema: Schema, rows: Rows) -> Iterable[Any]:
        if not len(rows):
            return ()
        if not schema.has_tag:
            return self._option(schema, 0, rows)
        tags = rows[:, 0]
        options = [iter(self._option(schema, k, rows[tags == k])) for k in range(schema.options)]
        return map(next, map(options.__getitem__, tags.tolist()))

    def _option(self, schema: Schema, tag: int, rows: Rows) -> Iterable[Any]:
        if (which := tag - schema.tag_of("numbers", 0)) >= 0:
            return _numbers(schema, schema.numbers[which], rows[:, schema.has_tag :])
        if (which := tag - schema.tag_of("times", 0)) >= 0:
            return rows[:, schema.handle_at].view(schema.times[which])
        if (which := tag - schema.tag_of("objects", 0)) >= 0:
            handles = rows[:, schema.handle_at].tolist()
            return self.arenas.objects(schema.objects[which], handles)  # type: ignore[no-any-return]
        if (which := tag - schema.tag_of("nested", 0)) >= 0:
            return self.nested(schema.nested[which], rows[:, schema.handle_at]) if len(rows) else ()
        if (which := tag - schema.tag_of("tuples", 0)) < 0:
            label = schema.labels[tag]
            is_pin = type(label) is Pin and len(rows)
            return repeat(self.pins[label.number] if is_pin else label, len(rows))
        if schema.tuples[which][0] is Keyed:
            part, span = next(schema.fields_of(which))
            keys = [*self.values(part, rows[:, span])]
            self.arenas.fill(part.objects)  # they are about to be hashed
            return keys
        columns = [self.values(part, rows[:, span]) for part, span in schema.fields_of(which)]
        tuples = zip(*columns, strict=True) if columns else repeat((), len(rows))
        kind = schema.tuples[which][0]
        return tuples if kind is tuple else map(partial(tuple.__new__, kind), tuples)


def _numbers(schema: Schema, kind: type, rows: Rows) -> Iterable[Any]:
    if np.dtype(kind).kind == "c":
        numbers = rows[:, :2].copy().view(np.complex128)[:, 0]
    else:
        numbers = rows[:, 0].view(schema.dtype)
    numbers = numbers.astype(kind, copy=False)
    return numbers.tolist() if kind in PYTHON_NUMBERS else numbers


def as_lists(rows: np.ndarray[Any, Any], kinds: tuple[type, ...]) -> list[Any]:
    """Of numbers that each have the position of their type beside them."""
    if rows.ndim > 2:
        return [as_lists(row, kinds) for row in rows]
    return [kinds[int(tag.real)](value) for value, tag in rows.tolist()]
