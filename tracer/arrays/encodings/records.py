"""Structured arrays. Whole records move as rows of words, and a field is an array over those."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tracer.arrays.encodings.times import Times
from tracer.arrays.selecting import indexing
from tracer.arrays.selecting.views import alias
from tracer.arrays.values.arguments import items_of, to_axis
from tracer.arrays.values.array import Array
from tracer.arrays.values.encoded import Encoded, is_encoded
from tracer.arrays.values.inputs import input_array, is_supported
from tracer.arrays.values.scalars import Traced, is_number, is_twin, static_int, type_of
from tracer.building.builder import Reserved, current
from tracer.building.exit_values import Outputs
from tracer.ir import index, ops
from tracer.ir.expr import INDEX, DType, Expr, Func
from tracer.ir.index import AXES, ONE, ZERO
from tracer.ir.program import FieldSlot, Hold, Slot, Take
from tracer.traces.encodings import as_words, word_of
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.results import ResultExpr
from tracer.traces.sources import Source, Viewed

_BYTE = np.dtype(np.uint8)


class _Storage:
    """A Func of words, with the Funcs of its fields. All are bound at one place, ahead of loops."""

    def __init__(self, words: Func, place: Reserved) -> None:
        self.words, self._place = words, place
        self._whole = Slot("records")
        self._bytes: Func | None = None
        self._fields: dict[tuple[int, DType], Func] = {}

    def field(self, name: str, start: int, dtype: DType) -> Func:
        """It has the axes of the records, and then those of `dtype`."""
        if (start, dtype) not in self._fields:
            self._fields[start, dtype] = func = self._describe(name, start, dtype)
            with current().filling(self._place):
                slot = FieldSlot(name, self._whole, start, start + dtype.itemsize)
                current().emit(Hold(slot, self._as_bytes(), index.of(start)))
                current().emit(Take(func, slot))
            current().effects.fields[func] = self.words, slot
        return self._fields[start, dtype]

    def _as_bytes(self) -> Func:
        if self._bytes is None:
            self._bytes = Func("bytes", _BYTE, (), ())
            current().emit(Hold(self._whole, self.words, ZERO))
            current().emit(Take(self._bytes, self._whole))
        return self._bytes

    def _describe(self, name: str, start: int, dtype: DType) -> Func:
        words, size = self.words, dtype.base.itemsize
        unit = math.gcd(words.dtype.itemsize, start, size)
        shape = tuple(map(index.of, dtype.shape))
        outer = [index.mul(step, words.dtype.itemsize // unit) for step in words.strides[:-1]]
        inner = [index.mul(step, size // unit) for step in index.dense_strides(shape)]
        element = INDEX if dtype.base.kind in "mM" else dtype.base
        extents, strides = (*words.extents[:-1], *shape), (*outer, *inner)
        packing = None if unit == size else unit
        return Func(f"{words.name}.{name}", element, extents, strides, packing=packing)


class Records(Encoded):
    """`plain` has one more axis, which runs along each record. One record is a view of its row."""

    plain: Array

    def __init__(
        self,
        plain: Array,
        dtype: DType,
        kind: type,
        storage: _Storage | None = None,
        start: int | None = None,
    ) -> None:
        super().__init__(plain, dtype, kind)
        if storage is None or storage.words is not plain.func:
            storage = _Storage(plain.func, current().reserve())
        self._storage: _Storage = storage
        self._start = start  # if these are a field of larger records: where in those

    @property
    def extents(self) -> tuple[Expr, ...]:
        return self.plain.extents[:-1]

    @property
    def form(self) -> object:
        return self.dtype, self.type, self._start

    @property
    def _is_one(self) -> bool:
        return self.type is self.dtype.type

    @property
    def _names(self) -> tuple[str, ...]:
        return self.dtype.names or ()

    def like(self, plain: Array, kind: type | None = None) -> Records:
        return Records(plain, self.dtype, kind or self.type, self._storage, self._start)

    def length(self) -> Expr | None:
        return index.of(len(self._names)) if self._is_one else super().length()

    def has_field(self, name: str) -> bool:
        is_named = self.type in (np.recarray, np.record) and name in self._names
        return is_named and not hasattr(self.type, name)

    def export(self, outputs: Outputs) -> ResultExpr:
        self._whole_words("returning a nested field")
        return super().export(outputs)

    def _whole_words(self, use: str) -> Array:
        if self._start is not None:
            raise self.refusal(use)
        return self.plain

    def field(self, name: str) -> Any:
        """As an array, even of one record."""
        if self.dtype.fields is None or name not in self._names:
            raise self.refusal(f"the missing field {name!r}")
        dtype, start = self.dtype.fields[name][:2]
        start += self._start or 0
        if dtype.names and self.type is not np.recarray and is_encoded(dtype):
            return Records(self.plain, dtype, np.ndarray, self._storage, start)
        base = dtype.base
        is_time = base.kind in "mM" and is_encoded(base)
        if not (is_time or (is_supported(base) and not is_twin(base))):
            raise self.refusal(f"a field of dtype {dtype}")
        column = self._column(self._storage.field(name, start, dtype), start)
        return Times(column, base) if is_time else column

    def _column(self, func: Func, start: int) -> Array:
        """The part of a field's Func that belongs to these records."""
        words, resolve, ndim = self.plain, current().resolve, self.ndim
        *at, along = words.coordinates
        is_one_word = resolve(words.extents[-1]) is ONE
        is_row = along is AXES[ndim] and resolve(words.func.strides[-1]) is ONE
        if not (is_one_word or is_row) or any(AXES[ndim] in e.free for e in at):
            raise self.refusal("a field after this rearrangement")
        inner, word = func.extents[len(at) :], words.dtype.itemsize
        steps = [index.mul(step, word // func.unit) for step in words.steps[:-1]]
        whole = Array(func)
        whole.writeable = words.writeable
        whole.origin = index.add(index.mul(words.origin, word // func.unit), start // func.unit)
        whole.lens = ops.BITCAST if func.packing else None  # so that routines work on a copy
        coordinates = [*at, *AXES[ndim : ndim + len(inner)]]
        column = whole.remap(
            [*self.extents, *inner], coordinates, [*steps, *func.strides[len(at) :]]
        )
        outer = [rank and rank + len(inner) for rank in words.ranks[:-1]]
        column.ranks = (*outer, *range(len(inner), 0, -1))
        return column

    def _name_of(self, key: Any) -> Any:
        """One record takes the number of a field too."""
        if self._is_one and issubclass(type_of(key), int | np.integer):
            if not -len(self._names) <= (position := static_int(key)) < len(self._names):
                raise self.refusal(f"the missing field {position}")
            return self._names[position]
        if self._is_one and type(key) is not str:
            raise self.refusal("this subscript")
        return key

    def get_item(self, key: Any) -> Any:
        if type(key := self._name_of(key)) is str:
            column = self.field(key)
            is_scalar = self._is_one and not column.ndim
            return Traced.operations.get_item(column, ()) if is_scalar else column
        if type(key) is list and key and all(type(name) is str for name in key):
            if not set(key) <= set(self._names) or len(set(key)) < len(key):
                raise self.refusal("these fields")
            return Records(
                alias(self.plain), self.dtype[key], self.type, self._storage, self._start
            )
        parts = key if type(key) is tuple else (key,)
        has_ellipsis = any(part is ... for part in parts)
        found = indexing.get_item(self.plain, (*parts, *[...] * (not has_ellipsis), slice(None)))
        return self.like(found, None if has_ellipsis or found.ndim > 1 else self.dtype.type)

    def set_item(self, key: Any, value: Any) -> None:
        self.plain.check_writeable()
        if type(key := self._name_of(key)) is str:
            Traced.operations.set_item(self.field(key), ..., value)
            return
        parts = key if type(key) is tuple else (key,)
        if any(type(p) is list and p and type(p[0]) is str for p in parts):
            raise self.refusal("assigning several fields")
        parts = parts if any(part is ... for part in parts) else (*parts, ...)
        if isinstance(value, Records) and self._has_words_of(value):
            return indexing.set_item(self.plain, (*parts, slice(None)), value.plain)
        # The positions must not change as the fields are written, one after the other.
        parts = tuple(p.copy() if isinstance(p, Array) else p for p in parts)
        for name, item in zip(self._names, self._by_field(value), strict=True):
            column = self.field(name)
            Traced.operations.set_item(
                column, (*parts, *[slice(None)] * (column.ndim - self.ndim)), item
            )
        return None

    def _has_words_of(self, other: Records) -> bool:
        """Whether a copy of its words is one of its fields, and of nothing else."""
        is_full = sum(self.dtype[name].itemsize for name in self._names) == self.dtype.itemsize
        is_alike = (self.dtype, self.plain.dtype) == (other.dtype, other.plain.dtype)
        return is_full and is_alike and self._start is other._start is None

    def _by_field(self, value: Any) -> Sequence[Any]:
        if isinstance(value, Records) and value.dtype == self.dtype:
            return [value.field(name) for name in self._names]
        if isinstance(value, tuple) and len(value) == len(self._names):
            dtypes = (self.dtype[name] for name in self._names)
            if all(
                d.shape or d.names or not _is_many(v) for d, v in zip(dtypes, value, strict=True)
            ):
                return value
        if is_number(value):
            return [value] * len(self._names)
        raise self.refusal("this assignment to whole elements")

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name = function.__name__
        is_method = function is getattr(np.ndarray, name, None)
        is_plain = function is getattr(np, name, None) and self.type is np.ndarray
        given = args[0] if args else None
        if name in ("shape", "ndim", "size") and len(args) == 1 and not kwargs:
            return self.attribute(name, lambda: None)
        if name == "asarray" and is_plain and len(args) == 1 and given is self and not kwargs:
            return self
        if not (is_method or is_plain) or name not in _MOVERS or kwargs.keys() - {"axis"}:
            raise self.refusal(name)
        count, has_axis = _MOVERS[name]
        is_joined = name == "concatenate" and isinstance(given, list | tuple)
        many: Any = given if is_joined else [given]
        is_alike = all(isinstance(x, Records) and x.dtype == self.dtype for x in many)
        if name == "concatenate" and is_alike:  # NumPy drops any padding
            is_alike = all(map(self._has_words_of, many))
        if not is_alike or len(args) != count:
            raise self.refusal(f"{name} with these arguments")
        if has_axis:
            if "axis" not in kwargs and self.ndim != 1 and name != "concatenate":
                raise self.refusal(f"{name} along all axes")
            kwargs = {"axis": to_axis(kwargs.get("axis", 0), self.ndim)}
        words = [x._whole_words(name) for x in many]
        made = Traced.operations.call(
            function, (words if many is given else words[0], *args[1:]), kwargs
        )
        return self.like(made, self.dtype.type if made.ndim == 1 and name == "take" else None)


def _is_many(value: Any) -> bool:
    return isinstance(value, list | tuple) or (
        isinstance(value, Array | Encoded) and value.ndim > 0
    )


# Each with its number of positional arguments, and whether it takes an axis.
_MOVERS = {
    **dict.fromkeys(("copy", "array", "zeros_like", "empty_like"), (1, False)),
    **dict.fromkeys(("concatenate", "flip"), (1, True)),
    **dict.fromkeys(("take", "roll", "repeat"), (2, True)),
}


def input_of(source: Source, value: Any, name: str) -> Records:
    builder, words = current(), as_words(value)
    plain = input_array(Viewed(source, as_words), words, name)
    builder.equate(plain.extents[-1], words.shape[-1])
    return Records(plain, value.dtype, type(value), _Storage(plain.func, builder.prologue))


def create(dtype: DType, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Records:
    if len(args) + len(kwargs) != 2 or not args:
        raise Unsupported(f"{function.__name__} of records with these arguments", Why.DTYPE)
    word = word_of(dtype)

    def blank(maker: Any, shape: Any) -> Records:
        extents = (*items_of(shape), dtype.itemsize // word.itemsize)
        return Records(Traced.operations.call(maker, (extents, word), {}), dtype, np.ndarray)

    if function is np.zeros or function is np.empty:
        return blank(function, args[0])
    rows = args[0]
    if (
        function is not np.array
        or type(rows) is not list
        or not all(type(r) is tuple for r in rows)
    ):
        raise Unsupported(f"{function.__name__} of records", Why.DTYPE)
    result = blank(np.zeros, len(rows))
    for position, row in enumerate(rows):
        result.set_item(position, row)
    return result
