"""Making one array of the items of an ArrayList, as `np.array` and `np.stack` do."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer import arrays
from tracer.arrays import Array
from tracer.arrays.computing.reductions import check_all
from tracer.arrays.values.array import define, empty
from tracer.arrays.values.scalars import PYTHON_DTYPES, index_of, python_int
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expr import INDEX, TRUE, Expr, cast
from tracer.ir.index import AXES
from tracer.python.containers import mixed_lists, record_lists
from tracer.python.containers.array_lists import refuse, rows_of, use_types
from tracer.python.containers.list_items import has_unsigned_ints
from tracer.python.numbers import integers
from tracer.python.state.objects import ArrayList, ItemType, Union
from tracer.python.state.walker import Walker

_TOO_SHORT = "a list that has no item of its widest type"


def _has_enough(w: Walker, array_list: ArrayList, *, is_typed: bool = False) -> Expr:
    """Whether NumPy would give an array of these items the buffer's dtype and shape."""
    form = array_list.form
    if form.codec:
        return record_lists.has_widest(w, form.codec, rows_of(w, array_list))
    if form.kinds:
        return mixed_lists.has_widest(w, form, rows_of(w, array_list))
    if is_typed and form.shape is None and form.least <= 1:
        return TRUE
    return index.at_least(index_of(array_list.count), form.least) if form.least else TRUE


def _stacked(w: Walker, array_list: ArrayList) -> Array:
    """The items as a new array, with the buffer's dtype."""
    form, rows = array_list.form, rows_of(w, array_list)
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
        return record_lists.as_array(w, codec, rows_of(w, array_list))
    if array_list.form.ragged:
        refuse(array_list, "stacking arrays of different lengths from")
    form, copy = array_list.form, _stacked(w, array_list)
    if is_typed and has_unsigned_ints(form):
        copy.listed = int
        return copy
    copy = _as_numpy_types(w, form, copy)
    if form.type is not np.ndarray:
        python = (k for k in (*form.seen, *form.fields) if k in PYTHON_DTYPES)
        copy.listed = next((k for k in python if PYTHON_DTYPES[k] == copy.dtype), copy.dtype.type)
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
    if has_unsigned_ints(form):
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
        return references.concatenate(rows_of(w, array_list))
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


def _as_numpy_types(w: Walker, form: ItemType, rows: Array) -> Array:
    """NumPy makes int64s of Python's ints if they all fit, and otherwise goes by their values."""
    if not has_unsigned_ints(form):
        return rows
    use_types(w, form, "making an array of")
    check_all(arrays.call(np.less, (rows, 2**63), {}), "an array of Python ints beyond 2**63")
    signed: Array = rows.astype(INDEX)
    return signed


def as_positions(w: Walker, array_list: ArrayList) -> Array | None:
    """A list of integers as a subscript, where NumPy takes an empty one for integers too."""
    form = array_list.form
    if form.codec:
        return record_lists.as_positions(w, form.codec, rows_of(w, array_list))
    are_integers = form.dtype.kind in "iu" and {bool, np.bool_}.isdisjoint(
        {*form.kinds, *form.seen}
    )
    if w.dialect or form.shape is not None or not are_integers:
        return None
    rows = _as_numpy_types(w, form, rows_of(w, array_list))
    copy: Array = (rows[..., 0] if form.kinds else rows).copy()
    return copy
