"""Python values as rows of int64 words, which is how containers hold them at run time."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tracer.ir.records import record

WORD, UNSIGNED, FLOAT = np.dtype(np.int64), np.dtype(np.uint64), np.dtype(np.float64)
PYTHON_NUMBERS = (bool, int, float, complex)
EXACT_IN_A_FLOAT = 2**53
MAX_LABELS = 64


@record(frozen=True)
class Pin:
    """A label for a value that is the same throughout a call, and that objects refer to."""

    number: int


class Keyed(NamedTuple):
    """An object as a key, if it is equal to others by its fields."""

    itself: Any
    fields: Any


class Schema(NamedTuple):
    """The forms that a value may take, which are its options.

    Its words are a tag, if there are several options; a number; a handle; and the fields of each
    kind of tuple. Those that its own option does not use are zero.
    """

    labels: tuple[Any, ...] = ()  # constants, such as strings and None
    tuples: tuple[tuple[type, tuple[Schema, ...]], ...] = ()
    nested: tuple[Any, ...] = ()  # containers, which a handle refers to
    objects: tuple[type, ...] = ()  # the classes of those in arenas, whose handle is their row
    times: tuple[np.dtype[Any], ...] = ()  # dates and durations, with their ticks for a handle
    numbers: tuple[type, ...] = ()

    @property
    def options(self) -> int:
        return sum(map(len, self))

    @property
    def has_tag(self) -> bool:
        return self.options > 1

    @property
    def is_complex(self) -> bool:
        return any(np.dtype(kind).kind == "c" for kind in self.numbers)

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the word that holds a number, or either part of a complex one."""
        dtypes = set(map(np.dtype, self.numbers))
        if any(dtype.kind in "fc" for dtype in dtypes):
            return FLOAT
        return UNSIGNED if dtypes == {UNSIGNED} else WORD

    @property
    def handle_at(self) -> int:
        return self.has_tag + bool(self.numbers) + self.is_complex

    @property
    def fields_at(self) -> int:
        return self.handle_at + bool(self.nested or self.objects or self.times)

    @property
    def width(self) -> int:
        return self.fields_at + sum(part.width for _, fields in self.tuples for part in fields)

    def tag_of(self, group: str, position: int) -> int:
        return sum(map(len, self[: self._fields.index(group)])) + position

    def fields_of(self, which: int) -> Iterator[tuple[Schema, slice]]:
        """Those of one kind of tuple, with their words."""
        start = self.fields_at
        for position, (_, fields) in enumerate(self.tuples):
            for part in fields:
                if position == which:
                    yield part, slice(start, start + part.width)
                start += part.width

    def parts(self) -> Iterator[Schema]:
        """Itself, and its fields at any depth."""
        yield self
        for _, fields in self.tuples:
            for part in fields:
                yield from part.parts()


def merged(a: Schema, b: Schema) -> Schema:
    """The least Schema that has the options of both."""
    tuples = {(kind, len(fields)): fields for kind, fields in a.tuples}
    for kind, fields in b.tuples:
        known = tuples.get((kind, len(fields)), fields)
        tuples[kind, len(fields)] = tuple(map(merged, known, fields))
    return Schema(
        tuple(dict.fromkeys(a.labels + b.labels)),
        tuple((kind, fields) for (kind, _), fields in tuples.items()),
        tuple(dict.fromkeys(a.nested + b.nested)),
        tuple(dict.fromkeys(a.objects + b.objects)),
        tuple(dict.fromkeys(a.times + b.times)),
        tuple(sorted({*a.numbers, *b.numbers}, key=lambda k: (k in PYTHON_NUMBERS, k.__name__))),
    )


def is_label(value: Any) -> bool:
    is_plain_member = isinstance(value, enum.Enum) and not isinstance(value, int | float | str)
    return value is None or type(value) in (str, bytes, Pin) or is_plain_member
