"""Lists that collect numbers or arrays in a run-time loop.

Their items are packed into a buffer. Where copies of arrays will not do (see `list_aliasing`), the
list holds references to them, and the buffer has their descriptions.
"""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn, TypeAlias

import numpy as np

from tracer import arrays
from tracer.arrays import Array
from tracer.arrays.computing.reductions import check_all
from tracer.arrays.references import References, kind_of
from tracer.arrays.selecting.subscripts import to_position
from tracer.arrays.values.array import define, empty
from tracer.arrays.values.layout import memory_order
from tracer.arrays.values.scalars import (
    PYTHON_DTYPES,
    NotStatic,
    Scalar,
    expr_of,
    index_of,
    is_number,
    python_int,
    scalar,
)
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expansions.digits import UINT64
from tracer.ir.expr import INDEX, TRUE, DType, Expr, cast
from tracer.ir.index import AXES
from tracer.ir.records import record
from tracer.python.containers import codecs, mixed_lists, record_lists
from tracer.python.control import branches, unions
from tracer.python.control.joins import BlockBoundary
from tracer.python.numbers import integers
from tracer.python.state.objects import (
    ArrayList,
    Collected,
    Conflict,
    ItemType,
    List,
    Union,
    real_type,
)
from tracer.python.state.walker import Ambiguous, Unroll, Walker
from tracer.traces.refusals import Retry, Unsupported
from tracer.traces.unpacking import as_lists
from tracer.traces.views import rebuild_views

_FIRST_CAPACITY = 16
_LONGEST_QUEUE = 64  # of arrays: taking the first moves all the others, faster in Python if many
_NOT_ALIKE = "a list that grows in a loop must hold numbers, tuples or arrays that stack"
_TOO_SHORT = "a list that has no item of its widest type"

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
        super().__init__(_NOT_ALIKE)
        self.list, self.given, self.site = target, item, w.site
        self.line = w.builder.line
        self.frames: list[object] = []  # of the builder, at each append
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
        self.is_indexed = is_indexed  # by data, so that unrolling the loop would not do
        self.types = frozenset((object,)) if self.as_records else mixed_lists.types_in(w, item)
        self.width = mixed_lists.width_of(w, unions.single(w, item)) if self._is_row else None

    @property
    def _is_row(self) -> bool:
        return list in self.types and object not in self.types


@record(eq=False, repr=False)
class _Row:
    """A list, or a tuple of unlike things, as an array. It can be stacked, but not read back."""

    array: Array


def refuse(array_list: ArrayList, what: str) -> NoReturn:
    raise Unroll(f"{what} a list that grows in a run-time loop", array_list.form.loop)


def _refuse_item(w: Walker, form: ItemType) -> NoReturn:
    mixed_lists.ask_for_another_form(w, form)
    raise NotStatic(_NOT_ALIKE)


def is_row(value: Any) -> bool:
    """Whether this list is a view of a table, which has other Lists for the same one."""
    held = value.value if type(value) is List else None
    options = [option for _, option in held.options] if type(held) is Union else [held]
    return any(isinstance(option, ArrayList) and option.form.is_row for option in options)


def start(w: Walker, growth: Grows, loop: ast.AST, boundary: BlockBoundary) -> None:
    """Turn the list into an ArrayList that can hold what it has, and items like the new one."""
    held, sample = unions.narrow(w, growth.list.value), growth.item
    w.builder.line = growth.line
    if w.dialect:
        raise Unroll(f"a list that grows in a run-time loop, with arrays of {w.dialect.name}", loop)
    if type(held) is not tuple:
        raise NotStatic(_NOT_ALIKE)
    origin = loop, growth.site
    if origin in w.by_reference:
        w.trail.assign(growth.list, _start_references(w, held, sample, loop, origin))
        return
    if growth.as_records or codecs.is_in_memory(w, origin):
        w.trail.assign(growth.list, as_records(w, held, loop, origin, growth.given))
        return
    if isinstance(sample, Array):
        w.packed.add(origin)
    if origin in w.mixed_lists:
        if growth.width and not boundary.sees(growth.width):
            raise NotStatic(_NOT_ALIKE)
        array_list = mixed_lists.new(w, loop, origin, index.of(len(held)), growth.width)
        w.trail.assign(
            growth.list, functools.reduce(functools.partial(append, w), held, array_list)
        )
        return
    seen = growth.types.union(*(mixed_lists.types_in(w, value) for value in held))
    try:
        items = _alike(w, [_item(w, value) for value in (*held, sample)])
    except NotStatic:
        _refuse_item(w, ItemType(loop, INDEX, None, False, None, 0, origin, seen))
    dtypes = [_dtype(item) for item in items]
    dtype = np.result_type(*dtypes)
    shape, ragged = None, False
    sample = items[-1]
    if isinstance(sample, Array):
        shape, ragged = sample.extents, sample.ndim > 0 and not boundary.sees(sample.extents[0])
        if not all(map(boundary.sees, shape[ragged:])):
            raise NotStatic(_NOT_ALIKE)
    elif type(sample) is tuple:
        shape = (index.of(len(sample)),)
    anchored = dtype in dtypes[:-1] or (not held and shape is None and dtype == np.float64)
    form = ItemType(loop, dtype, shape, ragged, real_type(items[0]), 0, origin, seen)
    form.fields = _fields(items[0])
    if shape is None or form.fields:
        form = mixed_lists.reused(w, form, origin, *map(real_type, items), form.fields)
    buffer = empty("items", dtype, (index.of(len(held)), *(shape or ())[ragged:]))
    array_list, form.early = (
        ArrayList(form, buffer, 0, 0),
        form.early if shape is None else len(held),
    )
    for value in held:
        array_list = append(w, array_list, value)
    form.least = max(form.least, 0 if anchored else len(held) + 1)
    w.trail.assign(growth.list, array_list)


def as_records(
    w: Walker, items: tuple[Any, ...], loop: ast.AST, origin: object, *samples: Any
) -> ArrayList:
    """These items, in a list that has room for others like the samples."""
    array_list = record_lists.new(w, loop, origin, index.of(len(items)), *items, *samples)
    return functools.reduce(functools.partial(append, w), items, array_list)


def _start_references(
    w: Walker, held: tuple[Any, ...], sample: Any, loop: ast.AST, origin: object
) -> ArrayList:
    items = [unions.narrow(w, value) for value in (*held, sample)]
    if not all(isinstance(x, Array) and kind_of(x) == kind_of(items[0]) for x in items):
        raise NotStatic(_NOT_ALIKE)
    references = References(items, w.by_reference[origin])
    shape, seen = (index.of(references.width),), frozenset((object,))
    form = ItemType(loop, INDEX, shape, False, np.ndarray, int(not held), origin, seen)
    form.references = references
    table = empty("descriptions", INDEX, (index.of(len(held)), *shape))
    return functools.reduce(functools.partial(append, w), held, ArrayList(form, table, 0, 0))


def _refer(w: Walker, form: ItemType, table: Array, position: Expr, value: Any) -> None:
    array, references = unions.single(w, value), form.references
    assert references
    if not isinstance(array, Array) or kind_of(array) != references.kind:
        raise NotStatic(_NOT_ALIKE)
    if surprises := references.surprises(array):
        w.by_reference[form.origin] = w.by_reference.get(form.origin, frozenset()) | surprises
        raise Unroll("the arrays in a list differ in their shapes or strides", None)
    _note(w, Collected(array, form))
    references.store(table, position, array)


def settled(w: Walker, value: Any) -> Any:
    """An item that needs no check any more, and so can outlive the walk that made it."""
    value = unions.narrow(w, value)
    if type(value) is tuple:
        parts = tuple([integers.settled(w, unions.narrow(w, part)) for part in value])
        if all(map(is_number, parts)) and len(set(map(_dtype, alike := _alike(w, parts)))) == 1:
            return tuple(alike)
    if type(value) in (tuple, List) and not w.dialect:
        return _Row(arrays.call(np.array, (w.plain(value),), {}))
    return integers.settled(w, value)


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


def _item(w: Walker, value: Any) -> Any:
    value = settled(w, value)
    if isinstance(value, Union):
        dtypes = {expr_of(v).dtype if is_number(v) else None for _, v in value.options}
        if len(dtypes) > 1 or value.common_value is None:
            raise NotStatic(_NOT_ALIKE)
        return value.common_value
    if type(value) is _Row:
        return value.array
    if not (is_number(value) or isinstance(value, Array) or type(value) is tuple):
        raise NotStatic(_NOT_ALIKE)
    return value


def _alike(w: Walker, items: Sequence[Any]) -> list[Any]:
    """The items, with one dtype for Python's ints. Only among themselves can that be uint64."""
    if any(_dtype(item).kind in "fc" for item in items):
        return [*items]
    is_unsigned = all(map(_is_of_ints, items)) and UINT64 in map(_dtype, items)
    return [_in_word(w, item, UINT64 if is_unsigned else INDEX) for item in items]


def _is_of_ints(item: Any) -> bool:
    return set(_fields(item) or (real_type(item),)) == {int}


def _in_word(w: Walker, item: Any, dtype: DType) -> Any:
    if not _is_of_ints(item) or _dtype(item) == dtype:
        return item
    if type(item) is tuple:
        return tuple([_in_word(w, part, dtype) for part in item])
    return Scalar(integers.exactly(w, item, dtype), int)


def _has_unsigned_ints(form: ItemType) -> bool:
    return form.dtype == UINT64 and int in (*form.seen, *form.fields)


def _fields(item: Any) -> tuple[type, ...]:
    return tuple(map(real_type, item)) if type(item) is tuple else ()


def _dtype(item: Any) -> DType:
    if type(item) is tuple:
        return _dtype(item[0])
    return item.dtype if isinstance(item, Array) else expr_of(item).dtype


def filled(w: Walker, value: Any, count: Expr) -> ArrayList:
    """`[value] * count`."""
    count = w.builder.simplify(index.maximum(count, 0))
    if not is_number(value) or codecs.is_in_memory(w, w.site):
        return record_lists.filled(w, w.site, value, count)
    element = expr_of(value)
    if w.site in w.mixed_lists:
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
        item = _item(w, given)
    except NotStatic:
        _refuse_item(w, form)
    if form.dtype.kind in "iu":
        item = _in_word(w, item, UINT64 if form.dtype == UINT64 else INDEX)
    dtype = _dtype(item)
    fits = dtype == form.dtype or (not form.least and np.can_cast(dtype, form.dtype))
    holds_arrays = form.shape is not None and not form.fields
    if (
        not fits
        or isinstance(item, Array) != holds_arrays
        or len(_fields(item)) != len(form.fields)
    ):
        _refuse_item(w, form)
    if type(given) is _Row:
        _retire(w, value, form.loop)
    is_mixed = type(given) in (Union, _Row) or _fields(item) != form.fields
    if is_mixed or real_type(item) is not form.type or dtype != form.dtype:
        if form.type_used:
            _refuse_item(w, form)
        form.type = None
    return item


def _use_types(w: Walker, form: ItemType, what: str) -> None:
    if form.ragged or (form.type is None and not (form.kinds or form.codec)):
        mixed_lists.refuse(w, form, what)
    form.type_used = True


def _use_in_place(w: Walker, form: ItemType, what: str) -> None:
    """For what cannot be done to copies of arrays."""
    if form.shape is not None and not (form.fields or form.references or form.codec):
        mixed_lists.refuse(w, form, what)
    _use_types(w, form, what)


def _position(rows: Array, position: Any) -> Expr:
    return to_position(position, rows.extents[0], 0)


def set_item(w: Walker, array_list: ArrayList, position: Any, value: Any) -> None:
    _use_in_place(w, array_list.form, "replacing items of")
    if not is_number(position):
        refuse(array_list, "slicing")
    rows, position = _rows(w, array_list), python_int(index_of(position))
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
            raise NotStatic(_NOT_ALIKE)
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


def _rows(w: Walker, array_list: ArrayList) -> Array:
    buffer: Array = array_list.buffer
    used = w.builder.simplify(index.maximum(index_of(array_list.used), 0))
    return buffer.remap((used, *buffer.extents[1:]), AXES[: buffer.ndim])


def _has_enough(w: Walker, array_list: ArrayList, *, is_typed: bool = False) -> Expr:
    """Whether NumPy would give an array of these items the buffer's dtype and shape."""
    form = array_list.form
    if form.codec:
        return record_lists.has_widest(w, form.codec, _rows(w, array_list))
    if form.kinds:
        return mixed_lists.has_widest(w, form, _rows(w, array_list))
    if is_typed and form.shape is None and form.least <= 1:
        return TRUE
    return index.at_least(index_of(array_list.count), form.least) if form.least else TRUE


def _stacked(w: Walker, array_list: ArrayList) -> Array:
    """The items as a new array, with the buffer's dtype."""
    form, rows = array_list.form, _rows(w, array_list)
    form.is_stacked = True
    if form.references:
        return form.references.stack(rows)
    stacked: Array = (rows[..., 0] if form.kinds else rows).copy()
    return stacked


def as_array(w: Walker, array_list: ArrayList, *, is_typed: bool = False) -> Array:
    """`np.array(array_list)`. `is_typed`: each item is about to be converted to a given dtype."""
    enough = _has_enough(w, array_list, is_typed=is_typed)
    if enough is not TRUE and w.builder.decide(index.at_least(0, index_of(array_list.count))):
        return _no_items()
    w.insist(enough, _TOO_SHORT)
    return _usual_array(w, array_list, is_typed)


def as_either_array(w: Walker, array_list: ArrayList, *, is_typed: bool) -> Union | None:
    """The same, for a list that is empty in some calls, or has no number of its widest type.

    None if that need not or cannot be allowed for.
    """
    form, count = array_list.form, index_of(array_list.count)
    narrower = mixed_lists.narrower(form)
    if (
        not w.approach.allows_short
        or form.least > 1
        or (
            form.codec and any(part.has_tag or part.nested for part in form.codec.schema(w).parts())
        )
        or (form.references and form.references.is_ragged)
    ):
        return None
    if not narrower and (
        form.row or any(mixed_lists.dtype_of(k) != form.dtype for k in form.kinds)
    ):
        return None
    enough = _has_enough(w, array_list, is_typed=is_typed)
    if w.builder.decide(enough) or w.builder.decide(index.at_least(0, count)):
        return None
    usual, lacks = _usual_array(w, array_list, is_typed), integers.opposite(enough)
    if narrower:
        if form.row or form.dtype != np.float64:
            w.insist(index.at_least(usual.count, 1), _TOO_SHORT)
        number = cast(usual.at(AXES[: usual.ndim]), mixed_lists.dtype_of(narrower))
        rare = define("items", usual.extents, number, where=lacks)
        rare.listed = narrower
    else:
        rare = _no_items()
    w.has_short = True
    return Union(((enough, usual), (lacks, rare)), is_lopsided=True)


def _no_items() -> Array:
    return empty("items", np.dtype(np.float64), (index.ZERO,))


def _usual_array(w: Walker, array_list: ArrayList, is_typed: bool) -> Array:
    if codec := array_list.form.codec:
        return record_lists.as_array(w, codec, _rows(w, array_list))
    if array_list.form.ragged:
        refuse(array_list, "stacking arrays of different lengths from")
    form, copy = array_list.form, _stacked(w, array_list)
    if is_typed and _has_unsigned_ints(form):
        copy.listed = int
        return copy
    copy = _as_numpy_types(w, form, copy)
    if form.type is not np.ndarray:
        python = (k for k in (*form.seen, *form.fields) if k in PYTHON_DTYPES)
        copy.listed = next((k for k in python if PYTHON_DTYPES[k] == copy.dtype), copy.dtype.type)
    return copy


def _as_numpy_types(w: Walker, form: ItemType, rows: Array) -> Array:
    """NumPy makes int64s of Python's ints if they all fit, and otherwise goes by their values."""
    if not _has_unsigned_ints(form):
        return rows
    _use_types(w, form, "making an array of")
    check_all(arrays.call(np.less, (rows, 2**63), {}), "an array of Python ints beyond 2**63")
    signed: Array = rows.astype(INDEX)
    return signed


def as_positions(w: Walker, array_list: ArrayList) -> Array | None:
    """A list of integers as a subscript, where NumPy takes an empty one for integers too."""
    form = array_list.form
    if form.codec:
        return record_lists.as_positions(w, form.codec, _rows(w, array_list))
    are_integers = form.dtype.kind in "iu" and {bool, np.bool_}.isdisjoint(
        {*form.kinds, *form.seen}
    )
    if w.dialect or form.shape is not None or not are_integers:
        return None
    rows = _as_numpy_types(w, form, _rows(w, array_list))
    copy: Array = (rows[..., 0] if form.kinds else rows).copy()
    return copy


def joined(w: Walker, function: Any, array_list: ArrayList, axis: Any = 0) -> Any:
    """`function(array_list, axis)`, for NumPy's functions that join a sequence of arrays."""
    form = array_list.form
    references = form.references
    ndim = references.ndim if references else len(form.shape or ())
    if not isinstance(axis, int):
        refuse(array_list, "joining along a run-time axis")
    if form.codec:
        refuse(array_list, "joining the unlike items of")
    if _has_unsigned_ints(form):
        refuse(array_list, "joining the large ints of")
    w.builder.check(
        index.at_least(index_of(array_list.count), 1),
        raising(ValueError, "need at least one array"),
    )
    end_to_end = {
        np.concatenate: ndim and axis in (0, -ndim),
        np.vstack: ndim > 1,
        np.hstack: ndim == 1,
    }
    if references and references.order != list(range(ndim)):
        refuse(array_list, "joining arrays that are not in C order from")
    if references and end_to_end.get(function):
        return references.concatenate(_rows(w, array_list))
    w.insist(_has_enough(w, array_list), _TOO_SHORT)
    rows = _stacked(w, array_list)
    result: Any
    if end_to_end.get(function):
        merged = (python_int(index.mul(*rows.extents[:2])), *rows.shape[2:])
        result = rows if form.ragged else rows.reshape(merged)
    elif form.ragged:
        refuse(array_list, "stacking arrays of different lengths from")
    elif function is np.stack and axis in (0, -ndim - 1):
        result = rows
    elif function is np.stack and ndim < 2:
        result = arrays.call(np.moveaxis, (rows, 0, axis), {}).copy()
    elif function in (np.vstack, np.hstack) and ndim < 2:
        result = rows[:, None].copy() if function is np.vstack and not ndim else rows
    elif function is np.column_stack and ndim == 1:
        result = rows.T.copy()
    else:
        refuse(array_list, f"{function.__name__} on")
    return result


def item_at(w: Walker, array_list: ArrayList, position: Any) -> Any:
    form = array_list.form
    _use_types(w, form, "reading items of different kinds from")
    if form.codec:
        rows = _rows(w, array_list)
        return record_lists.read(w, form.codec, rows, _position(rows, position))
    if form.kinds:
        rows = _rows(w, array_list)
        return mixed_lists.read(w, form, rows, _position(rows, position))
    if form.shape is None:
        return scalar(expr_of(arrays.get_item(_rows(w, array_list), position)), form.type)
    if form.fields:
        row = arrays.get_item(_rows(w, array_list), position)
        return tuple(scalar(expr_of(row[k]), kind) for k, kind in enumerate(form.fields))
    rows = _rows(w, array_list)
    at = _position(rows, position)
    if form.references:
        return form.references.load(rows, at)
    item = rows.remap(rows.extents[1:], (at, *AXES[: rows.ndim - 1])).copy()
    is_late = form.early is not None and w.builder.ensure(index.at_least(at, form.early))
    _note(w, Collected(item, form, is_read=True, is_early=not is_late))
    return item


def sliced(w: Walker, array_list: ArrayList, key: slice | Array) -> ArrayList:
    _use_types(w, array_list.form, "slicing")
    if array_list.form.row:
        mixed_lists.refuse(w, array_list.form, "slicing the rows of")
    rows = arrays.get_item(_rows(w, array_list), key).copy()
    if array_list.form.codec:
        array_list.form.codec.check_no_arrays(w, "slicing or sorting")
        return ArrayList(array_list.form, rows, rows.shape[0], rows.shape[0])
    least = int(rows.ndim > 1 or rows.dtype != np.float64)
    form = replace(array_list.form, least=least, is_row=False, is_stacked=False)
    form.early = None if form.early != 0 else 0
    if form.references:
        positions = arrays.get_item(
            define("positions", (_rows(w, array_list).extents[0],), AXES[0]), key
        )
        form.references = form.references.select(positions)
    if form.shape is None:
        form = mixed_lists.reused(w, form, w.builder.line, form.origin, form.type, form.kinds)
    return ArrayList(form, rows, rows.shape[0], rows.shape[0])


def as_list(w: Walker, array_list: ArrayList) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """A function and its arguments, to make the real list when the program ends."""
    form = array_list.form
    if form.references:
        return rebuild_views, (form.references, _rows(w, array_list))
    if form.codec:
        return record_lists.as_list(w, form.codec, array_list)
    if form.type is np.ndarray and form.origin not in w.by_reference:
        w.by_reference[form.origin] = frozenset()
        raise Unroll("returning a list of arrays", None)
    if form.kinds:
        return as_lists, (_rows(w, array_list), form.kinds)
    _use_in_place(w, form, "returning")
    if array_list.form.fields:
        return _as_tuples, (_rows(w, array_list), array_list.form.fields)
    is_numpy = array_list.form.type not in PYTHON_DTYPES
    return list if is_numpy else operator.methodcaller("tolist"), (_rows(w, array_list),)


def _as_tuples(rows: np.ndarray[Any, Any], fields: tuple[type, ...]) -> list[tuple[Any, ...]]:
    pairs = zip(rows.T, fields, strict=True)
    columns = (column.tolist() if kind in PYTHON_DTYPES else column for column, kind in pairs)
    return list(zip(*columns, strict=True))


def _note(w: Walker, entry: Collected) -> None:
    w.collected[w.builder.reserve()] = entry
