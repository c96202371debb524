"""A container from outside as arrays, made as a call begins. `unpacking` is the way back.

Each packer is a view for `sources.Viewed`. It gives None for what does not fit it, which fails the
guards. Lengths come as numbers, and arrays are padded, so that no trace is specialised on them.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence, Sized
from functools import reduce
from itertools import chain, compress, starmap
from operator import attrgetter, countOf, itemgetter
from typing import Any, TypeAlias

import numpy as np

from tracer.ir.records import record
from tracer.traces.schemas import (
    EXACT_IN_A_FLOAT,
    FLOAT,
    MAX_LABELS,
    PYTHON_NUMBERS,
    UNSIGNED,
    WORD,
    Schema,
    is_label,
    merged,
)

_Array: TypeAlias = np.ndarray[Any, Any]

_OfOthers: TypeAlias = Callable[[type, list[Any], int], Schema]
_PADDING = 2
_MAX_DEPTH, _MAX_FIELDS = 4, 32
_NUMBERS = frozenset(
    (*PYTHON_NUMBERS, *(np.dtype(code).type for code in "?bBhHiIefdFD"), np.int64, np.uint64)
)
_TIMES = (np.datetime64, np.timedelta64)
_C_CONTIGUOUS, _ALIGNED, _WRITEABLE, _WARNS = 0x1, 0x100, 0x400, -(2**31)  # an ndarray's flags


class Misfit(Exception):
    """These values cannot be packed."""


def _refuse(kind: type, values: list[Any], depth: int) -> Schema:
    raise Misfit


def schema_of(values: Collection[Any], depth: int = 0, of_others: _OfOthers = _refuse) -> Schema:
    """Its `nested` has the Schema of the items of any lists among them, once for each place."""
    found = Schema()
    for kind in dict.fromkeys(map(type, values)):
        alike: list[Any] = [value for value in values if type(value) is kind]
        if kind in _NUMBERS:
            mine = Schema(numbers=(kind,))
        elif is_label(alike[0]) and len(labels := dict.fromkeys(alike)) <= MAX_LABELS:
            mine = Schema(labels=tuple(sorted(labels, key=repr)))
        elif kind in _TIMES:
            mine = Schema(times=tuple(dict.fromkeys(value.dtype for value in alike)))
        elif depth == _MAX_DEPTH:
            raise Misfit
        elif kind is list:
            mine = Schema(nested=(schema_of([*chain.from_iterable(alike)], depth + 1, of_others),))
        elif (
            issubclass(kind, tuple)
            and kind.__len__ is tuple.__len__
            and kind.__iter__ is tuple.__iter__
        ):
            lengths = sorted({*map(len, alike)})
            mine = reduce(merged, (_of_tuples(alike, n, depth, of_others) for n in lengths))
        else:
            mine = of_others(kind, alike, depth)
        found = merged(found, mine)
    return found


def _of_tuples(values: Sequence[Any], length: int, depth: int, of_others: _OfOthers) -> Schema:
    if length > _MAX_FIELDS:
        raise Misfit
    columns = zip(*(value for value in values if len(value) == length), strict=True)
    fields = tuple(schema_of(column, depth + 1, of_others) for column in columns)
    return Schema(tuples=((type(values[0]), fields),))


def _numbers(kind: type, values: Collection[Any]) -> _Array:
    if countOf(map(type, values), kind) != len(values):
        raise Misfit
    try:
        return np.fromiter(values, kind, len(values))
    except OverflowError:
        raise Misfit from None


def _padded(array: _Array) -> _Array:
    return array if len(array) >= _PADDING else np.append(array, np.zeros(_PADDING, array.dtype))


@record(frozen=True)
class Numbers:
    """For a list of numbers of one type. It gives their count, and an array."""

    kind: type

    def __call__(self, items: list[Any]) -> tuple[int, _Array] | None:
        try:
            return len(numbers := _numbers(self.kind, items)), _padded(numbers)
        except (Misfit, ValueError):  # the latter if another thread has shortened it
            return None


@record(frozen=True)
class Rows:
    """For any container whose items have Schemas. A nested list is a position in `inner`.

    It gives the count, the words of the rows, and the nested lists in the order of their handles.
    For each of `inner` there follow a count of lists, where each begins, and their items' words.
    """

    keys: Schema
    values: Schema
    inner: tuple[Schema, ...] = ()

    def __call__(self, container: Any) -> tuple[Any, ...] | None:
        packer = Packer()
        try:
            count, words = packer.container(container, self.keys, self.values)
            nested = [*chain.from_iterable(starmap(packer.inner_lists, enumerate(self.inner)))]
            packer.finish(container)
        except Misfit:
            return None
        return count, words, packer.lists, *nested


def keys_and_values(container: Any) -> tuple[list[Any], list[Any]]:
    if isinstance(container, dict):
        return [*container], [*container.values()]
    return ([*container], []) if isinstance(container, set) else ([], [*container])


def new_rows(count: int, width: int) -> tuple[_Array, _Array]:
    words = np.zeros((count + _PADDING) * max(width, 1), WORD)
    return words, words.reshape(-1, max(width, 1))[:count]


class Packer:
    def __init__(self) -> None:
        self.lists: list[list[Any]] = []  # the first has the handle 1
        # Nested containers that have no handles yet, by kind, with the column for those.
        self._found: dict[int, list[tuple[Sequence[Any], _Array]]] = {}
        self._parts: list[tuple[_Array, _Array, _Array]] = []  # rows that stand in for some others

    def container(self, container: Any, keys: Schema, values: Schema) -> tuple[int, _Array]:
        """Its length, and the words of its rows."""
        given = keys_and_values(container)
        words, rows = new_rows(count := max(map(len, given)), keys.width + values.width)
        for schema, items, start in zip((keys, values), given, (0, keys.width), strict=True):
            if len(items) not in (0, count):  # another thread has changed it
                raise Misfit
            self.fill(schema, items, rows[:, start:])
        return count, words

    def inner_lists(self, position: int, schema: Schema) -> tuple[int, _Array, _Array]:
        """How many lists are of one kind, where each begins, and the words of their items."""
        lists = self._number(position)
        starts = np.zeros(len(lists) + _PADDING, WORD)
        np.cumsum(np.fromiter(map(len, lists), WORD, len(lists)), out=starts[1 : len(lists) + 1])
        inside = [*chain.from_iterable(lists)]
        words, rows = new_rows(len(inside), schema.width)
        if len(inside) != starts[len(lists)]:
            raise Misfit
        self.fill(schema, inside, rows)
        return len(lists), starts, words

    def form(self, value: Any) -> Any:
        kind = type(value)
        if kind in _NUMBERS or kind is list:
            return kind
        if issubclass(kind, tuple):
            return kind, tuple.__len__(value)
        return (kind, value) if is_label(value) else (value.dtype,) if kind in _TIMES else object

    def nested_form(self, position: int) -> Any:
        return list

    def part_of(self, rows: _Array, chosen: _Array) -> _Array:
        """Rows to fill in place of the chosen ones."""
        part = np.zeros((np.count_nonzero(chosen), rows.shape[1]), WORD)
        self._parts.append((rows, chosen, part))
        return part

    def fill(self, schema: Schema, values: Sequence[Any], rows: _Array) -> None:
        if not (schema.has_tag and values):
            return self.fill_option(schema, 0, values, rows) if values else None
        tags_by_form: dict[Any, int] = {}
        for group, forms in (
            ("labels", [(type(label), label) for label in schema.labels]),
            ("tuples", [(kind, len(fields)) for kind, fields in schema.tuples]),
            ("nested", [*map(self.nested_form, schema.nested)]),
            ("objects", schema.objects),
            ("times", [(dtype,) for dtype in schema.times]),
            ("numbers", schema.numbers),
        ):
            for k, form in enumerate(forms):
                tags_by_form.setdefault(form, schema.tag_of(group, k))
        try:
            tags = np.array([tags_by_form[self.form(value)] for value in values], WORD)
        except KeyError:
            raise Misfit from None
        for tag in set(tags.tolist()):
            part = self.part_of(rows[:, : schema.width], chosen := tags == tag)
            part[:, 0] = tag
            self.fill_option(schema, tag, [*compress(values, chosen.tolist())], part)

    def fill_option(self, schema: Schema, tag: int, values: Sequence[Any], rows: _Array) -> None:
        if not schema.options:
            raise Misfit
        if (which := tag - schema.tag_of("numbers", 0)) >= 0:
            _write_numbers(
                schema, _numbers(schema.numbers[which], values), rows[:, schema.has_tag :]
            )
        elif (which := tag - schema.tag_of("times", 0)) >= 0:
            if {*map(self.form, values)} != {(schema.times[which],)}:
                raise Misfit
            rows[:, schema.handle_at] = np.array(values, schema.times[which]).view(WORD)
        elif tag >= schema.tag_of("objects", 0):
            raise Misfit
        elif (which := tag - schema.tag_of("nested", 0)) >= 0:
            form = self.nested_form(schema.nested[which])
            if {*map(type if form is list else self.form, values)} != {form}:
                raise Misfit
            self._found.setdefault(schema.nested[which], []).append(
                (values, rows[:, schema.handle_at])
            )
        elif (which := tag - schema.tag_of("tuples", 0)) >= 0:
            kind, fields = schema.tuples[which]
            if countOf(map(type, values), kind) != len(values) or {*map(len, values)} != {
                len(fields)
            }:
                raise Misfit
            for k, (part, span) in enumerate(schema.fields_of(which)):
                self.fill(part, [*map(itemgetter(k), values)], rows[:, span])
        elif {*map(self.form, values)} != {self.form(schema.labels[tag])}:
            raise Misfit

    def each_place(self, position: int, first: int) -> list[Any]:
        """Give handles, from this one on, to the arrays of one kind. Each place has its own."""
        arrays: list[Any] = []
        for values, column in self._found.pop(position, []):
            column[:] = np.arange(len(values)) + (first + len(arrays))
            arrays += values
        return arrays

    def _number(self, position: int) -> list[list[Any]]:
        """Give handles to the lists of one kind."""
        found = self._found.pop(position, [])
        lists = {id(one): one for values, _ in found for one in values}
        handles = dict(zip(lists, range(len(self.lists) + 1, 2**62), strict=False))
        for values, column in found:
            column[:] = [*map(handles.__getitem__, map(id, values))]
        self.lists += lists.values()
        return [*lists.values()]

    def finish(self, *containers: Any) -> None:
        lists = [*containers, *self.lists]
        if self._found or len({*map(id, lists)}) < len(lists):
            raise Misfit  # one list is in places of two kinds
        for rows, chosen, part in reversed(self._parts):
            rows[chosen] = part


def _write_numbers(schema: Schema, numbers: _Array, rows: _Array) -> None:
    if numbers.dtype in (WORD, UNSIGNED) and numbers.dtype != schema.dtype:
        limit = EXACT_IN_A_FLOAT if schema.dtype == FLOAT else 2**63
        if numbers.max() >= limit or int(numbers.min()) <= -limit:
            raise Misfit
    rows[:, 0].view(schema.dtype)[:] = numbers.real
    if schema.is_complex:
        rows[:, 1].view(FLOAT)[:] = numbers.imag


@record(frozen=True)
class Arrays:
    """For a list of arrays that are dense and in C order. Nothing is copied.

    It gives their count; the address and then the extents of each; an array like them, which
    stands for them all; and the arrays themselves, to keep them alive.
    """

    dtype: np.dtype[Any]
    is_common: tuple[bool, ...]  # for each axis: whether they all have one extent along it
    writeable: bool

    @classmethod
    def like(cls, items: list[Any]) -> Arrays | None:
        if countOf(map(type, items), np.ndarray) < len(items) or not items[0].ndim:
            return None
        axes = zip(*map(attrgetter("shape"), items), strict=False)
        is_common = tuple(len(set(extents)) == 1 for extents in axes)
        found = cls(items[0].dtype, is_common, items[0].flags.num & _WRITEABLE != 0)
        return found if found(items) else None

    def __call__(self, items: list[Any]) -> tuple[Any, ...] | None:
        arrays, rank = tuple(items), len(self.is_common)
        if countOf(map(type, arrays), np.ndarray) < len(arrays):
            return None
        wanted = _C_CONTIGUOUS | _ALIGNED | _WRITEABLE * self.writeable
        mask = _C_CONTIGUOUS | _ALIGNED | _WRITEABLE | _WARNS
        for dtype, number, ndim, flags in set(map(_DESCRIPTION, arrays)):
            if (dtype, number, ndim, flags & mask) != (self.dtype, self.dtype.num, rank, wanted):
                return None
        words, rows = new_rows(len(arrays), 1 + rank)
        rows[:, 0] = np.fromiter(map(id, arrays), WORD, len(arrays))
        extents = np.fromiter(chain.from_iterable(map(attrgetter("shape"), arrays)), WORD)
        rows[:, 1:] = extents.reshape(-1, rank)
        shape = [_PADDING] * rank
        for axis in compress(range(rank), self.is_common if arrays else ()):
            if (rows[:, 1 + axis] != (extent := arrays[0].shape[axis])).any():
                return None
            shape[axis] = extent
        return len(arrays), words, np.empty(shape, self.dtype), arrays


_DESCRIPTION = attrgetter("dtype", "dtype.num", "ndim", "flags.num")


def lacks(lists: Sequence[object], *others: object) -> bool:
    return set(map(id, others)).isdisjoint(map(id, lists))


def room_for(items: Sized) -> int:
    """The capacity of a hash table or a ring."""
    return max(8, 1 << (len(items) - 1).bit_length())
