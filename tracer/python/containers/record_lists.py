"""Lists whose items a Codec holds: tuples of unlike things, labels, and other containers."""

from __future__ import annotations

import ast
import dataclasses
from functools import reduce
from typing import Any

import numpy as np

from tracer import arrays
from tracer.arrays import Array
from tracer.arrays.values.array import define, empty
from tracer.arrays.values.scalars import expr_of, index_of, is_number, python_int
from tracer.ir import index, ops
from tracer.ir.expr import FALSE, INDEX, TRUE, Expr, all_of, any_of, apply, cast
from tracer.ir.index import AXES
from tracer.python.containers import codecs, rows
from tracer.python.containers.codecs import Codec, Unstorable, bits
from tracer.python.control import unions
from tracer.python.numbers.integers import holds
from tracer.python.state.objects import ArrayList, ItemType, List, Wide
from tracer.python.state.stored import Kind, Nested
from tracer.python.state.walker import Walker
from tracer.traces import unpacking
from tracer.traces.schemas import FLOAT, PYTHON_NUMBERS, Schema


def is_needed_for(w: Walker, item: Any) -> bool:
    """Whether we can hold this item, and no other form of list can."""

    def is_numeric(value: Any) -> bool:
        if isinstance(value, tuple):
            return type(value) is tuple and all(map(is_numeric, value))
        options = [option for _, option in unions.options(w, value)]
        if len(options) > 1:
            return all(is_number(option) or isinstance(option, Wide | Array) for option in options)
        return is_number(options[0]) or isinstance(options[0], Wide | List | Array)

    return w.approach.schemas is not None and not is_numeric(item) and codecs.is_storable(w, item)


def form_of(w: Walker, loop: ast.AST, codec: Codec) -> ItemType:
    """The same for all lists that can be one another in a later turn of a loop."""
    shape = (index.of(max(codec.schema(w).width, 1)),)
    form = ItemType(loop, INDEX, shape, False, None, 1, codec.origin, frozenset((object,)))
    form.codec = codec
    return (codec.pool.forms if codec.pool else w.forms).setdefault((codec, shape), form)


def new(w: Walker, loop: ast.AST, origin: object, room: Expr, *samples: Any) -> ArrayList:
    """An empty one."""
    Codec(origin).make_room(w, *(Codec(origin).schema_of(w, sample) for sample in samples))
    codec = codecs.for_new(w, origin)
    return ArrayList(form_of(w, loop, codec), rows.new("items", room, codec.schema(w).width), 0, 0)


def filled(w: Walker, site: ast.AST, value: Any, count: Expr) -> ArrayList:
    """`[value] * count`."""
    result = new(w, site, site, count, value)
    assert result.form.codec
    for column, word in enumerate(result.form.codec.encode(w, value)):
        result.buffer.write((count,), (AXES[0], index.of(column)), word)
    return ArrayList(result.form, result.buffer, python_int(count), python_int(count))


def read(w: Walker, codec: Codec, buffer: Array, at: Expr) -> Any:
    if not codec.schema(w).options:
        w.fail(IndexError, "list index out of range")  # no walk has seen anything put in it
    return codec.decode(w, rows.get(buffer, at, codec.schema(w).width))


def write(w: Walker, codec: Codec, buffer: Array, at: Expr, item: Any) -> None:
    rows.put(buffer, at, codec.encode(w, item))


def replace(w: Walker, codec: Codec, buffer: Array, at: Expr, words: list[Expr]) -> None:
    codec.drop(w, buffer, at)
    rows.put(buffer, at, words)


def as_list(w: Walker, codec: Codec, items: ArrayList) -> tuple[Any, tuple[Any, ...]]:
    shared = codecs.leaving(w, Kind(codecs.LISTS, codec.origin, pool=codec.pool))
    return unpacking.container, (*shared, items.buffer, items.count)


def _columns(schema: Schema) -> list[tuple[Schema, int]]:
    """Those of the array that NumPy would make, each with its first word."""
    found = [(schema, 0)]
    if len(schema.tuples) == schema.options == 1:
        found = [(part, span.start) for part, span in schema.fields_of(0)]
    if not found or any(len(part.numbers) < part.options for part, _ in found):
        raise Unstorable("an array of a list that holds more than numbers or tuples of them")
    return found


def _dtype_of(schema: Schema) -> np.dtype[Any]:
    kinds = [np.dtype(kind) for part, _ in _columns(schema) for kind in part.numbers]
    return reduce(np.promote_types, kinds) if kinds else FLOAT


def has_widest(w: Walker, codec: Codec, items: Array) -> Expr:
    """Whether NumPy would give an array of the items the dtype that `as_array` does."""
    schema = codec.schema(w)
    if _inner(codec, schema):
        return index.at_least(items.extents[0], 1)
    found: Expr = FALSE
    dtype, some = _dtype_of(schema), index.at_least(items.extents[0], 1)
    if not schema.options:
        return TRUE
    if not any(part.has_tag for part, _ in _columns(schema)):
        return some
    for part, start in _columns(schema):
        widest = [tag for tag, kind in enumerate(part.numbers) if np.dtype(kind) == dtype]
        if len(widest) == part.options:
            return some
        if widest:
            tags = items.at((AXES[0], index.of(start)))
            hits = define(
                "widest", items.extents[:1], any_of(*(holds("equal", tags, k) for k in widest))
            )
            found = any_of(found, expr_of(arrays.call(np.any, (hits,), {})))
    if found is FALSE:
        raise Unstorable("an array of a list whose numbers are of unlike types")
    return found


def as_positions(w: Walker, codec: Codec, items: Array) -> Array | None:
    """A list of integers as a subscript."""
    schema = codec.schema(w)
    are_integers = sum(np.dtype(kind).kind == "i" for kind in schema.numbers) == schema.options
    column = items.at((AXES[0], index.of(schema.has_tag)))
    return define("positions", items.extents[:1], column) if are_integers else None


def _inner(codec: Codec, schema: Schema) -> Kind | None:
    """If all the items are lists: their Kind."""
    if len(schema.nested) == schema.options == 1 and schema.nested[0].family is codecs.LISTS:
        kind: Kind = schema.nested[0]
        return dataclasses.replace(kind, pool=codec.pool and codec.pool.in_use())
    return None


def _as_table(w: Walker, inner: Kind, items: Array) -> Array:
    """For a list of lists, of which there is one at least."""
    codec = codecs.values_of(inner)

    def row(at: Expr) -> Array:
        nested = Nested(inner, python_int(rows.word(items, at, 0)))
        buffer, count, *_ = inner.pool.load(w, nested, codec.schema(w).width)
        return buffer.remap((index.maximum(index_of(count), 0), buffer.extents[1]), AXES[:2])  # type: ignore[no-any-return]

    model = as_array(w, codec, row(index.ZERO))
    result = empty("items", model.dtype, (items.extents[0], *model.extents))
    axes = AXES[: model.ndim]
    with w.builder.loop(items.extents[0]) as k:
        w.insist(has_widest(w, codec, words := row(k)), "an array of lists of unlike numbers")
        numbers = as_array(w, codec, words)
        w.insist(
            all_of(*map(index.equal, numbers.extents, model.extents)),
            "an array of lists of unlike lengths",
        )
        result.write(model.extents, (k, *axes), numbers.at(axes))
    result.listed = model.listed
    return result


def as_array(w: Walker, codec: Codec, items: Array) -> Array:
    schema, count = codec.schema(w), items.extents[0]
    if inner := _inner(codec, schema):
        if _inner(codec, codecs.values_of(inner).schema(w)):
            raise Unstorable("an array of lists of lists of lists")
        return _as_table(w, inner, items)
    columns, dtype = _columns(schema), _dtype_of(schema)
    result = empty("items", dtype, (count, index.of(len(columns))) if schema.tuples else (count,))
    for k, (part, start) in enumerate(columns):
        first = start + part.has_tag
        number = bits(items.at((AXES[0], index.of(first))), part.dtype)
        if part.is_complex:
            imaginary = bits(items.at((AXES[0], index.of(first + 1))), FLOAT)
            number = apply(ops.COMPLEX, (number, imaginary), np.dtype(np.complex128))
        result.write((count,), (AXES[0], index.of(k))[: result.ndim], cast(number, dtype))
    kinds = (kind for part, _ in columns for kind in part.numbers if kind in PYTHON_NUMBERS)
    result.listed = next((kind for kind in kinds if np.dtype(kind) == dtype), dtype.type)
    return result
