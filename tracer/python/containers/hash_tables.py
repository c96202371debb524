"""The hash table under dicts and sets.

Its entries are rows of one buffer, in the order of their insertion, and those of a bucket are
chained. A removed entry stays as a dead row until the buffer is full and is built anew.
"""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

from tracer.arrays import Array
from tracer.arrays.values.scalars import index_of, python_int
from tracer.ir import index
from tracer.ir.expansions.terms import Term
from tracer.ir.expr import FALSE, INDEX, TRUE, Expr, all_of, const, where
from tracer.python.containers import rows, stored
from tracer.python.containers.codecs import Unstorable, bits, keys_of, parts_of, values_of
from tracer.python.control import branches, emitting, unions
from tracer.python.numbers.integers import compute, holds, opposite
from tracer.python.state import classes
from tracer.python.state.objects import Boxed, describe, retuple
from tracer.python.state.stored import Container, Kind, Stored
from tracer.python.state.walker import Walker
from tracer.traces.schemas import FLOAT, UNSIGNED, Keyed, Pin, Schema, merged
from tracer.traces.unpacking import DEAD, END, HEAD, LINKS, NEXT

_LEAST_CAPACITY = 8
_MIXER = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio
_ABSENT = index.of(END)


def _width(w: Walker, kind: Kind) -> int:
    return LINKS + sum(codec(kind).schema(w).width for codec in (keys_of, values_of))


def _no_entries(w: Walker, capacity: Expr, width: int) -> Array:
    buffer = rows.new("entries", capacity, width)
    with w.builder.loop(capacity) as k:
        rows.put(buffer, k, (END,), HEAD)
    return buffer


def new(w: Walker, kind: Kind, capacity: Expr) -> Container:
    """The capacity is a power of two."""
    return Container(kind, (_no_entries(w, capacity, _width(w, kind)), 0, 0, 0))


def _identity(schema: Schema, words: Sequence[Expr]) -> Iterator[Expr]:
    """Words that are the same for keys that are equal, as 1, 1.0 and True are."""
    first_number = schema.tag_of("numbers", 0)
    if first_number and schema.has_tag:
        yield index.minimum(words[0], first_number)
    for word in words[schema.has_tag : schema.handle_at]:
        is_minus_zero = holds("equal", word, -(2**63)) if schema.dtype == FLOAT else FALSE
        yield where(is_minus_zero, index.ZERO, word)
    yield from words[schema.handle_at : schema.fields_at]
    for which, (kind, _) in enumerate(schema.tuples):
        for part, span in [*schema.fields_of(which)][kind is Keyed :]:
            yield from _identity(part, words[span])


def _as_key(w: Walker, key: Any) -> Any:
    """With each object in it that is equal to others by its fields made a Keyed."""
    options = unions.options(w, key)
    if len(options) > 1 and any(isinstance(option, Boxed | tuple) for _, option in options):
        if any(type(v) is Boxed and not _is_by_identity(v.type) for _, v in options):
            raise Unstorable("keys that are objects of several classes")
        return unions.union([(when, _as_key(w, option)) for when, option in options])
    if isinstance(key := unions.narrow(w, key), tuple):
        return retuple(key, [_as_key(w, part) for part in key])
    if type(key) is not Boxed or _is_by_identity(kind := key.type):
        return key
    is_frozen = getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
    if not (is_frozen and all(map(classes.is_generated, (kind.__eq__, kind.__hash__)))):
        raise Unstorable(f"{describe(key)} as a key")
    names = [field.name for field in dataclasses.fields(kind) if field.compare]
    fields = [_as_key(w, w.call(getattr, (key, name), {})) for name in names]
    if any(type(label) is Pin for s in w.arenas.schemas(kind) for label in s.labels):
        raise Unstorable(f"{describe(key)} as a key")  # it is filled in before those are known
    return Keyed(key, (str([*w.arenas.layouts].index(kind)), *fields))


def _is_by_identity(kind: Any) -> bool:
    return kind.__eq__ is object.__eq__ and kind.__hash__ is object.__hash__


def _without_new_numbers(given: Schema, known: Schema) -> Schema:
    """Less the types of number that can be looked for among the known ones as they are."""
    both = merged(known, given)
    fits = known.numbers and (both.dtype, both.is_complex) == (known.dtype, known.is_complex)
    alike = {(kind, len(fields)): fields for kind, fields in known.tuples}
    tuples = tuple(
        (kind, tuple(map(_without_new_numbers, fields, alike[kind, len(fields)])))
        if (kind, len(fields)) in alike
        else (kind, fields)
        for kind, fields in given.tuples
    )
    return given._replace(tuples=tuples, numbers=() if fits else given.numbers)


class Table:
    """A dict or a set as it is at one point of the walk."""

    def __init__(self, w: Walker, container: Stored) -> None:
        self.w, self.container = w, container
        self.keys, self.values = keys_of(container.kind), values_of(container.kind)
        self.schema, self.width = self.keys.schema(w), _width(w, container.kind)
        self.state = stored.state_of(w, container, self.width)
        self.buffer: Array = self.state[0]
        # Rows in use, those of them that are dead, and all removals so far.
        self.used, self.dead, self.removals = map(index_of, self.state[1:])

    @property
    def count(self) -> Expr:
        return index.sub(self.used, self.dead)

    @property
    def is_always_empty(self) -> bool:
        """No walk has seen anything put in it."""
        return not self.schema.options

    def _update(self, buffer: Array, *counts: Expr) -> None:
        stored.update(self.w, self.container, (buffer, *map(python_int, counts)))

    def key_words(self, key: Any, *, is_kept: bool) -> list[Expr]:
        w, key = self.w, _as_key(self.w, key) if self.w.arenas else key
        given = self.keys.schema_of(w, key)
        for part in merged(self.schema, given).parts():
            if part.nested:
                raise Unstorable("a key that cannot be hashed")
            if part.times and len(part.times) + len(part.numbers) > 1:
                raise Unstorable("keys that are dates or durations, in several units")
            if len({len(fields) for _, fields in part.tuples}) < len(part.tuples):
                raise Unstorable("keys that are tuples of several classes")
        self.keys.make_room(w, given if is_kept else _without_new_numbers(given, self.schema))
        self.schema = self.keys.schema(w)
        words = self.keys.words(w, self.schema, key)
        parts = [*parts_of(self.schema, words)]
        for part, own in parts:  # Python finds a NaN by its identity
            for word in own[part.has_tag : part.handle_at] if part.dtype == FLOAT else ():
                w.insist(opposite(holds("isnan", bits(word, FLOAT))), "a key that is NaN")
        for part, own in parts:  # and likewise a NaT
            if part.times:
                w.insist(holds("not_equal", own[part.handle_at], -(2**63)), "a key that is NaT")
        return words

    def _bucket(self, buffer: Array, key: Sequence[Expr]) -> Expr:
        mixed = Term(const(0, UNSIGNED))
        for word in _identity(self.schema, key):
            mixed = mixed ^ Term(bits(word, UNSIGNED))
            mixed = (mixed ^ (mixed >> 32)) * _MIXER
        spread = bits(((mixed >> 32) | (mixed << 32)).expr, INDEX)
        bucket = compute("bitwise_and", spread, index.sub(buffer.extents[0], 1))
        return self.w.builder.let(bucket, "bucket", always=True)

    def _memo(self, key: Sequence[Expr]) -> object:
        return "entry", self.buffer.func, self.used, self.removals, *_identity(self.schema, key)

    def find(self, key: Sequence[Expr]) -> Expr:
        """The row of a key, or else a negative number."""
        w = self.w
        if self.used is index.ZERO:
            return _ABSENT
        known, frame = w.builder.memo.get(self._memo(key), (None, None))
        if frame and frame.is_open:
            return known  # type: ignore[no-any-return]
        entry = emitting.Cell(
            w, "entry", rows.word(self.buffer, self._bucket(self.buffer, key), HEAD)
        )
        with emitting.until(w) as stop_if:
            stop_if(index.less(at := entry.get(), 0))
            there = _identity(self.schema, self._key_words_at(self.buffer, at))
            pairs = zip(there, _identity(self.schema, key), strict=True)
            stop_if(all_of(*(holds("equal", a, b) for a, b in pairs)))
            entry.set(rows.word(self.buffer, at, NEXT))
        w.builder.memo[self._memo(key)] = (found := entry.get()), w.builder.frame
        return found

    def remember(self, key: Sequence[Expr], at: Expr) -> None:
        """Spare the next search for a key that is known to be in this row."""
        self.w.builder.assume(index.at_least(at, 0))
        self.w.builder.memo[self._memo(key)] = at, self.w.builder.frame

    def look_up(self, key: Any) -> Expr:
        if self.is_always_empty and not any(
            p.nested for p in self.keys.schema_of(self.w, key).parts()
        ):
            return _ABSENT
        return self.find(self.key_words(key, is_kept=False))

    def _key_words_at(self, buffer: Array, at: Expr) -> list[Expr]:
        return rows.get(buffer, at, self.schema.width, LINKS)

    def key_at(self, at: Expr) -> Any:
        return self.keys.decode(self.w, self._key_words_at(self.buffer, at))

    def value_at(self, at: Expr) -> Any:
        first = LINKS + self.schema.width
        return self.values.decode(self.w, rows.get(self.buffer, at, self.width - first, first))

    def is_live(self, at: Expr) -> Expr:
        if self.dead is index.ZERO:
            return TRUE
        return holds("not_equal", rows.word(self.buffer, at, NEXT), DEAD)

    def overwrite(self, at: Expr, value: Sequence[Expr]) -> None:
        self.values.drop(self.w, self.buffer, at, LINKS + self.schema.width)
        rows.put(self.buffer, at, value, LINKS + self.schema.width)
        stored.update(self.w, self.container, self.state, is_new=False)

    def link(self, buffer: Array, at: Expr, words: Sequence[Expr]) -> None:
        """Write an entry, and put it first in its bucket."""
        bucket = self._bucket(buffer, words)
        rows.put(buffer, at, (rows.word(buffer, bucket, HEAD), *words), NEXT)
        rows.put(buffer, bucket, (at,), HEAD)

    def insert(self, key: Sequence[Expr], value: Sequence[Expr]) -> Expr:
        """For a key that is absent. Gives its row."""
        w, as_it_is = self.w, self.state[:3]
        has_room = index.less(self.used, self.buffer.extents[0])
        buffer, used, dead = branches.fork(w, has_room, lambda: as_it_is, self._rebuilt)
        self.link(buffer, at := index_of(used), (*key, *value))
        self._update(buffer, index.add(at, 1), index_of(dead), self.removals)
        return at

    def _rebuilt(self) -> tuple[Any, ...]:
        w, capacity = self.w, self.buffer.extents[0]
        is_crowded = index.less(capacity, index.mul(self.count, 2))
        if self.dead is not index.ZERO:
            capacity = w.builder.let(
                where(is_crowded, index.mul(capacity, 2), capacity), always=True
            )
        else:
            capacity = index.mul(capacity, 2)
        buffer = _no_entries(w, index.maximum(capacity, _LEAST_CAPACITY), self.width)
        filled = emitting.Cell(w, "filled", index.ZERO)
        with w.builder.loop(self.used) as k, emitting.when(w, self.is_live(k)):
            self.link(
                buffer, at := filled.get(), rows.get(self.buffer, k, self.width - LINKS, LINKS)
            )
            filled.set(index.add(at, 1))
        return buffer, python_int(self.count), 0

    @property
    def has_hint(self) -> bool:
        """Whether the first row, once it is dead, tells how many are known to be."""
        return self.container.kind.family.type is OrderedDict and self.width > LINKS

    def first_live(self) -> Expr:
        """There must be one."""
        w, row = self.w, emitting.Cell(self.w, "first", index.ZERO)
        with emitting.when(w, opposite(self.is_live(index.ZERO))):
            row.set(rows.word(self.buffer, 0, LINKS) if self.has_hint else index.ZERO)
            with emitting.until(w) as stop_if:
                stop_if(self.is_live(at := row.get()))
                row.set(index.add(at, 1))
            if self.has_hint:
                rows.put(self.buffer, 0, (row.get(),), LINKS)
        return row.get()

    def move_to_end(self, at: Expr) -> None:
        words = rows.get(self.buffer, at, self.width - LINKS, LINKS)
        self.remove(at, is_moved=True)
        Table(self.w, self.container).insert(words[: self.schema.width], words[self.schema.width :])

    def remove(self, at: Expr, *, is_moved: bool = False) -> None:
        w, buffer = self.w, self.buffer
        bucket = self._bucket(buffer, self._key_words_at(buffer, at))
        # The word that points at the entry: a bucket's HEAD, or another entry's NEXT.
        row, column = emitting.Cell(w, "row", bucket), emitting.Cell(w, "column", index.of(HEAD))
        with emitting.until(w) as stop_if:
            target = w.builder.let(buffer.at((row.get(), column.get())))
            stop_if(holds("equal", target, at))
            row.set(target)
            column.set(index.of(NEXT))
        buffer.write((), (row.get(), column.get()), rows.word(buffer, at, NEXT))
        rows.put(buffer, at, (DEAD,), NEXT)
        if not is_moved:
            self.values.drop(w, buffer, at, LINKS + self.schema.width)
        if self.has_hint:
            rows.put(buffer, at, (0,), LINKS)
        self._update(buffer, self.used, index.add(self.dead, 1), index.add(self.removals, 1))

    def remove_last(self) -> tuple[Any, Any]:
        """The latest key and its value. There must be one."""
        w = self.w
        last = emitting.Cell(w, "last", self.used)
        with emitting.until(w) as stop_if:
            last.set(at := index.sub(last.get(), 1))
            stop_if(self.is_live(at))
        w.ranges.note_small_counter(at := last.get())
        item = self.key_at(at), self.value_at(at)
        self.remove(at)
        dead = index.sub(index.add(self.dead, at, 1), self.used)
        self._update(self.buffer, at, dead, index.add(self.removals, 1))
        return item

    def clear(self) -> None:
        self.values.drop_all(self.w, self.count)
        buffer = _no_entries(self.w, index.of(_LEAST_CAPACITY), self.width)
        self._update(buffer, index.ZERO, index.ZERO, index.add(self.removals, 1))
