"""Lists that collect numbers or arrays in a run-time loop.

Their items are packed into a buffer. Where copies of arrays will not do (see `list_aliasing`), the
list holds references to them, and the buffer has their descriptions.
"""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn, TypeAlias

import numpy as np

from tracer import arrays
from tracer.arrays import Array
from tracer.arrays.references import kind_of
from tracer.arrays.selecting.subscripts import to_position
from tracer.arrays.values.array import define, empty
from tracer.arrays.values.layout import memory_order
from tracer.arrays.values.scalars import (
    PYTHON_DTYPES,
    NotStatic,
    expr_of,
    index_of,
    is_number,
    python_int,
    scalar,
)
from tracer.ir import index
from tracer.ir.expansions.digits import UINT64
from tracer.ir.expr import INDEX, Expr, Sym, cast
from tracer.ir.index import AXES
from tracer.python.containers import codecs, mixed_lists, record_lists
from tracer.python.containers.list_items import (
    NOT_ALIKE,
    Row,
    as_item,
    dtype_of,
    fields_of,
    in_word,
    settled,
)
from tracer.python.control import branches, unions
from tracer.python.state.objects import (
    ArrayList,
    Collected,
    Conflict,
    ItemType,
    List,
    Union,
    real_type,
)
from tracer.python.state.walker import Ambiguous, Restart, Unroll, Walker
from tracer.traces.refusals import Retry, Unsupported
from tracer.traces.unpacking import as_lists
from tracer.traces.views import rebuild_views

_FIRST_CAPACITY = 16
_LONGEST_QUEUE = 64  # of arrays: taking the first moves all the others, faster in Python if many

Gain: TypeAlias = tuple[Expr, Expr]  # how many items and rows are added to a list


class Grows(Unsupported):
    """A plain list is appended to in a run-time loop, which must start again with an ArrayList.

    Until the turn ends or the list is read it waits in `w.growing`, so one walk finds all such.
    """

    def __init__(
        self,
        w: Walker,
        target: List,
        item: Any,
        *,
        is_indexed: bool = False,
        as_records: bool = False,
    ) -> None:
        super().__init__(NOT_ALIKE)
        self.list, self.site = target, w.site
        self.given: tuple[Any, ...] = (item,)  # a later walk may have to do without it
        self.line = w.builder.line
        self.appends: list[tuple[object, Expr]] = []  # a `stretch`, and how many it makes
        self.as_records = as_records or record_lists.is_needed_for(w, item)
        try:
            self.item = None if self.as_records else settled(w, item)
        except Unsupported as error:  # it does not stack
            if (
                isinstance(error, Ambiguous | Retry)
                or w.approach.schemas is None
                or not codecs.is_storable(w, item)
            ):
                raise
            self.as_records, self.item = True, None
        is_unlike = type(self.item) is Row and type(item) is tuple and all(map(is_number, item))
        if is_unlike and w.approach.schemas is not None and w.changes.is_stored_back(target):
            self.as_records, self.item = True, None  # only as records can such tuples leave
        self.is_indexed = is_indexed  # by data, so that unrolling the loop would not do
        self.types = frozenset((object,)) if self.as_records else mixed_lists.types_in(w, item)
        is_table = list in self.types and object not in self.types
        self.width = mixed_lists.width_of(w, unions.single(w, item)) if is_table else None

    def can_recur(self, w: Walker) -> bool:
        """Whether another walk can start a list by this one's item."""
        item = self.item.array if type(self.item) is Row else self.item
        extents = item.extents if isinstance(item, Array) else (self.width or index.ZERO,)
        return all(map(w.builder.is_fixed, extents))


def refuse(array_list: ArrayList, what: str) -> NoReturn:
    raise Unroll(f"{what} a list that grows in a run-time loop", array_list.form.loop)


def refuse_item(w: Walker, form: ItemType) -> NoReturn:
    mixed_lists.ask_for_another_form(w, form)
    raise NotStatic(NOT_ALIKE)


def is_row(value: Any) -> bool:
    """Whether this list is a view of a table, which has other Lists for the same one."""
    held = value.value if type(value) is List else None
    options = [option for _, option in held.options] if type(held) is Union else [held]
    return any(isinstance(option, ArrayList) and option.form.is_row for option in options)


def as_records(
    w: Walker, items: tuple[Any, ...], loop: ast.AST, origin: object, *samples: Any
) -> ArrayList:
    """These items, in a list that has room for others like the samples."""
    array_list = record_lists.new(w, loop, origin, index.of(len(items)), *items, *samples)
    return functools.reduce(functools.partial(append, w), items, array_list)


def use_references(w: Walker, origin: object, *varying: int) -> None:
    """Have the lists from this place hold references to arrays, which differ in these columns."""
    known = w.approach.by_reference.get(origin)
    if known is None or not known.issuperset(varying):
        w.approach.by_reference[origin] = frozenset(varying).union(known or ())
        w.premises.revise(origin)


def _refer(w: Walker, form: ItemType, table: Array, position: Expr, value: Any) -> None:
    array, references = unions.single(w, value), form.references
    assert references
    if not isinstance(array, Array) or kind_of(array) != references.kind:
        raise NotStatic(NOT_ALIKE)
    if surprises := references.surprises(array):
        use_references(w, form.origin, *surprises)
        raise Restart
    _note(w, Collected(array, form))
    references.store(table, position, array)


def _retire(w: Walker, value: Any, loop: ast.AST) -> None:
    """The ArrayList has a copy of this list, which a later change would not reach."""
    value = unions.narrow(w, value)
    if is_row(value):
        mixed_lists.refuse(w, unions.single(w, value.value).form, "putting in another a row of")
    if type(value) in (tuple, List):
        parts = value if type(value) is tuple else unions.single(w, value.value)
        if isinstance(parts, ArrayList) and parts.form.references:
            raise Unroll("a list of arrays is put in another", loop)
        for part in parts if type(parts) is tuple else ():
            _retire(w, part, loop)
        if type(value) is List:
            w.trail.assign(
                value, Conflict("a list is used after it was put in a growing one", loop)
            )
    elif isinstance(value, Array):
        _note(w, Collected(value, None))


def filled(w: Walker, value: Any, count: Expr) -> ArrayList:
    """`[value] * count`."""
    count = w.builder.simplify(index.maximum(count, 0))
    if not is_number(value) or codecs.is_in_memory(w, w.site):
        return record_lists.filled(w, w.site, value, count)
    element = expr_of(value)
    if w.site in w.approach.mixed_lists:
        array_list = mixed_lists.new(w, w.site, w.site, count)
        mixed_lists.write(w, array_list.form, array_list.buffer, value, AXES[0], count)
        return ArrayList(array_list.form, array_list.buffer, python_int(count), python_int(count))
    seen = mixed_lists.types_in(w, value)
    form = ItemType(w.site, element.dtype, None, False, real_type(value), 1, w.site, seen)
    form = mixed_lists.reused(w, form, w.site, real_type(value))
    return ArrayList(form, define("items", (count,), element), python_int(count), python_int(count))


def _admitted(w: Walker, form: ItemType, value: Any) -> Any:
    form.seen |= mixed_lists.types_in(w, value)
    given = settled(w, value)
    try:
        item = as_item(w, given)
    except NotStatic:
        refuse_item(w, form)
    if form.dtype.kind in "iu":
        item = in_word(w, item, UINT64 if form.dtype == UINT64 else INDEX)
    dtype = dtype_of(item)
    fits = dtype == form.dtype or (form.takes_narrower and np.can_cast(dtype, form.dtype))
    holds_arrays = form.shape is not None and not form.fields
    if (
        not fits
        or isinstance(item, Array) != holds_arrays
        or len(fields_of(item)) != len(form.fields)
    ):
        refuse_item(w, form)
    if type(given) is Row:
        _retire(w, value, form.loop)
    is_mixed = type(given) in (Union, Row) or fields_of(item) != form.fields
    if is_mixed or real_type(item) is not form.type or dtype != form.dtype:
        if form.type_used:
            refuse_item(w, form)
        form.type = None
    return item


def use_types(w: Walker, form: ItemType, what: str) -> None:
    if form.ragged or (form.type is None and not (form.kinds or form.codec)):
        mixed_lists.refuse(w, form, what)
    form.type_used = True


def _use_in_place(w: Walker, form: ItemType, what: str) -> None:
    """For what cannot be done to copies of arrays."""
    if form.shape is not None and not (form.fields or form.references or form.codec):
        mixed_lists.refuse(w, form, what)
    use_types(w, form, what)


def _position(rows: Array, position: Any) -> Expr:
    return to_position(position, rows.extents[0], 0)


def set_item(w: Walker, array_list: ArrayList, position: Any, value: Any) -> None:
    _use_in_place(w, array_list.form, "replacing items of")
    if not is_number(position):
        refuse(array_list, "slicing")
    rows, position = rows_of(w, array_list), python_int(index_of(position))
    if codec := array_list.form.codec:
        at, words = _position(rows, position), codec.encode(w, value)
        record_lists.replace(w, codec, rows, at, words)
    elif array_list.form.kinds:
        mixed_lists.write(w, array_list.form, rows, value, _position(rows, position))
    elif array_list.form.references:
        _refer(w, array_list.form, rows, _position(rows, position), value)
    else:
        arrays.set_item(rows, position, _admitted(w, array_list.form, value))


def shortened(w: Walker, array_list: ArrayList, by: Expr = index.ONE) -> ArrayList:
    """Without so many of its last items, which it must have."""
    _use_in_place(w, array_list.form, "taking items from")
    if array_list.form.is_row:
        mixed_lists.refuse(w, array_list.form, "shortening a row of")
    array_list.form.shrinks = True
    array_list.form.least = max(array_list.form.least, array_list.form.dtype != np.float64)
    rest = python_int(index.sub(index_of(array_list.count), by))
    return ArrayList(array_list.form, array_list.buffer, rest, rest)


def pop(w: Walker, array_list: ArrayList, *, from_front: bool) -> tuple[ArrayList, Any]:
    """The ArrayList without its last or first item, and that item."""
    _use_in_place(w, array_list.form, "taking items from")
    item = item_at(w, array_list, 0 if from_front else -1)
    rest = shortened(w, array_list).count
    if codec := array_list.form.codec:
        codec.drop(w, array_list.buffer, index.ZERO if from_front else index_of(rest))
    if from_front and array_list.form.references:
        w.insist(index.at_least(_LONGEST_QUEUE, index_of(rest)), "a long queue of arrays")
        array_list.form.references.drop_first(index_of(rest))
    return ArrayList(
        array_list.form, array_list.buffer[1:] if from_front else array_list.buffer, rest, rest
    ), item


def _append_row(w: Walker, array_list: ArrayList, value: Any) -> ArrayList:
    """For an item that takes one row of the buffer, with its tag or as a description."""
    if array_list.form.is_row:
        mixed_lists.refuse(w, array_list.form, "lengthening a row of")
    if array_list.form.references:
        value = unions.single(w, value)
    buffer = _with_room(w, array_list, index.ONE, spare=True)
    if array_list.form.references:
        _refer(w, array_list.form, buffer, index_of(array_list.used), value)
    elif codec := array_list.form.codec:
        record_lists.write(w, codec, buffer, index_of(array_list.used), value)
    else:
        mixed_lists.write(w, array_list.form, buffer, value, index_of(array_list.used))
        _retire(w, value, array_list.form.loop)
    count, used = (
        python_int(index.add(index_of(n), 1)) for n in (array_list.count, array_list.used)
    )
    return ArrayList(array_list.form, buffer, count, used)


def append(w: Walker, array_list: ArrayList, value: Any) -> ArrayList:
    if array_list.form.kinds or array_list.form.references or array_list.form.codec:
        return _append_row(w, array_list, value)
    form, item = array_list.form, _admitted(w, array_list.form, value)
    is_array = isinstance(item, Array)
    if form.shape is not None and is_array:
        pairs = list(zip(item.extents, form.shape, strict=False))[form.ragged :]
        alike = item.ndim == len(form.shape) and all(w.builder.equate(a, b) for a, b in pairs)
        if not alike or list(memory_order(item)) != list(range(item.ndim)):
            raise NotStatic(NOT_ALIKE)
        is_early = type(array_list.count) is int and array_list.count < (form.early or 0)
        is_own = isinstance(unions.narrow(w, value), Array)
        _note(w, Collected(item, form if is_own else None, is_early=is_early))

    used, rows = index_of(array_list.used), item.extents[0] if form.ragged else index.ONE
    buffer = _with_room(w, array_list, rows, spare=True)
    extents = item.extents if is_array else ()
    axes = AXES[: len(extents)]
    at = (index.add(used, axes[0]), *axes[1:]) if form.ragged else (used, *axes)
    if form.fields:
        for column, number in enumerate(item):
            buffer.write((), (used, index.of(column)), cast(expr_of(number), form.dtype))
    else:
        buffer.write(extents, at, cast(item.at(axes) if is_array else expr_of(item), form.dtype))
    return ArrayList(
        form,
        buffer,
        python_int(index.add(index_of(array_list.count), 1)),
        python_int(index.add(used, rows)),
    )


def _with_room(w: Walker, array_list: ArrayList, rows: Expr, *, spare: bool) -> Array:
    old: Array = array_list.buffer
    used = index_of(array_list.used)
    needed = index.add(used, rows)

    def grow() -> Array:
        capacity = index.add(index.mul(needed, 2), _FIRST_CAPACITY) if spare else needed
        new = empty("items", old.dtype, (index.maximum(capacity, 0), *old.extents[1:]))
        if used is not index.ZERO:
            axes = AXES[: old.ndim]
            new.write((used, *old.extents[1:]), axes, old.at(axes))
        return new

    fits = index.at_least(old.extents[0], needed)
    if not w.builder.prove(fits) and w.builder.is_fixed(fits):
        return grow()  # once, before a loop: not worth a branch
    buffer: Array = branches.fork(w, fits, lambda: old, grow)
    return buffer


def reserve(w: Walker, variable: Any, rows: Expr) -> None:
    array_list = variable.value
    array_list.form.is_reserved = True
    buffer = _with_room(w, array_list, w.builder.simplify(rows), spare=len(w.loops) > 1)
    w.builder.assume(index.at_least(buffer.extents[0], index.add(index_of(array_list.used), rows)))
    w.trail.assign(variable, ArrayList(array_list.form, buffer, array_list.count, array_list.used))


def grown(array_list: ArrayList) -> ArrayList:
    """A sample of what it is like after any number of appends."""
    old, counts = array_list.buffer, (python_int(Sym(name)) for name in ("count", "used"))
    func = index.dense_func("items", old.dtype, (index.maximum(Sym("room"), 0), *old.extents[1:]))
    return ArrayList(array_list.form, Array(func), *counts)


def gain(w: Walker, before: Any, after: Any) -> Gain | None:
    if not (isinstance(before, ArrayList) and isinstance(after, ArrayList)):
        return None
    if before.form is not after.form or after.form.shrinks:
        return None
    count = index.sub(index_of(after.count), index_of(before.count))
    rows = index.sub(index_of(after.used), index_of(before.used))
    return w.builder.simplify(count), w.builder.simplify(rows)


def advanced(array_list: ArrayList, step: Gain, turns: Expr) -> ArrayList:
    count = index.add(index_of(array_list.count), index.mul(step[0], turns))
    used = index.add(index_of(array_list.used), index.mul(step[1], turns))
    return ArrayList(array_list.form, array_list.buffer, python_int(count), python_int(used))


def rows_of(w: Walker, array_list: ArrayList) -> Array:
    buffer: Array = array_list.buffer
    used = w.builder.simplify(index.maximum(index_of(array_list.used), 0))
    return buffer.remap((used, *buffer.extents[1:]), AXES[: buffer.ndim])


def item_at(w: Walker, array_list: ArrayList, position: Any) -> Any:
    form = array_list.form
    use_types(w, form, "reading items of different kinds from")
    rows = rows_of(w, array_list)
    if form.codec:
        return record_lists.read(w, form.codec, rows, _position(rows, position))
    if form.kinds:
        return mixed_lists.read(w, form, rows, _position(rows, position))
    if form.shape is None:
        return scalar(expr_of(arrays.get_item(rows, position)), form.type)
    if form.fields:
        row = arrays.get_item(rows, position)
        return tuple(scalar(expr_of(row[k]), kind) for k, kind in enumerate(form.fields))
    at = _position(rows, position)
    if form.references:
        return form.references.load(rows, at)
    item = rows.remap(rows.extents[1:], (at, *AXES[: rows.ndim - 1])).copy()
    is_late = form.early is not None and w.builder.ensure(index.at_least(at, form.early))
    _note(w, Collected(item, form, is_read=True, is_early=not is_late))
    return item


def sliced(w: Walker, array_list: ArrayList, key: slice | Array) -> ArrayList:
    use_types(w, array_list.form, "slicing")
    if array_list.form.row:
        mixed_lists.refuse(w, array_list.form, "slicing the rows of")
    rows = arrays.get_item(rows_of(w, array_list), key).copy()
    if array_list.form.codec:
        array_list.form.codec.check_no_arrays(w, "slicing or sorting")
        return ArrayList(array_list.form, rows, rows.shape[0], rows.shape[0])
    least = int(rows.ndim > 1 or rows.dtype != np.float64)
    form = replace(array_list.form, least=least, is_row=False, is_stacked=False)
    form.early = None if form.early != 0 else 0
    if form.references:
        positions = arrays.get_item(
            define("positions", (rows_of(w, array_list).extents[0],), AXES[0]), key
        )
        form.references = form.references.select(positions)
    if form.shape is None:
        form = mixed_lists.reused(w, form, w.builder.line, form.origin, form.type, form.kinds)
    return ArrayList(form, rows, rows.shape[0], rows.shape[0])


def as_list(w: Walker, array_list: ArrayList) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """A function and its arguments, to make the real list when the program ends."""
    form = array_list.form
    if form.references:
        return rebuild_views, (form.references, rows_of(w, array_list))
    if form.codec:
        return record_lists.as_list(w, form.codec, array_list)
    if form.type is np.ndarray and form.origin not in w.approach.by_reference:
        use_references(w, form.origin)
        raise Restart
    if form.kinds:
        return as_lists, (rows_of(w, array_list), form.kinds)
    _use_in_place(w, form, "returning")
    if array_list.form.fields:
        return _as_tuples, (rows_of(w, array_list), array_list.form.fields)
    is_numpy = array_list.form.type not in PYTHON_DTYPES
    return list if is_numpy else operator.methodcaller("tolist"), (rows_of(w, array_list),)


def _as_tuples(rows: np.ndarray[Any, Any], fields: tuple[type, ...]) -> list[tuple[Any, ...]]:
    pairs = zip(rows.T, fields, strict=True)
    columns = (column.tolist() if kind in PYTHON_DTYPES else column for column, kind in pairs)
    return list(zip(*columns, strict=True))


def _note(w: Walker, entry: Collected) -> None:
    w.collected[w.builder.reserve()] = entry
