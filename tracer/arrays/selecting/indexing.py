"""`a[key]` and `a[key] = value`, in all their forms."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from tracer.arrays.computing.reductions import check_all
from tracer.arrays.selecting.overlapping import (
    check_mask_is_apart,
    copy_elements,
    may_overlap,
    overlaps,
)
from tracer.arrays.selecting.subscripts import to_position, to_span, wrapped
from tracer.arrays.values.arguments import as_array, same_extents
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.broadcasting import broadcast, fit, without_leading_ones
from tracer.arrays.values.elements import cast_element, convert
from tracer.arrays.values.inputs import MAX_RANK
from tracer.arrays.values.layout import memory_order, result_order
from tracer.arrays.values.scalars import expr_of, is_number, is_python_number, scalar, type_of
from tracer.arrays.values.selection import expanded, is_lazy, mask_of, select, under_mask
from tracer.arrays.values.short_axes import short_length
from tracer.building.builder import current
from tracer.building.exit_values import calling
from tracer.ir import index
from tracer.ir.expr import INDEX, DType, Expr, any_of, cast
from tracer.ir.index import AXES, ONE
from tracer.ir.records import record
from tracer.ir.rewrite import substitute
from tracer.traces.refusals import Unsupported

_MOST_COMPONENTS = 16  # that lowering takes one by one


@record
class Subscript:
    """A key, split into a view by its basic parts and the index arrays that apply to that."""

    view: Array
    arrays: list[tuple[int, Array]]  # each with the first axis of `view` that it indexes
    adjacent: bool  # nothing but integers lies between the index arrays and the integers
    is_element: bool  # the key has an integer for each axis, and nothing else

    @property
    def sole_mask(self) -> tuple[int, Array] | None:
        alone = len(self.arrays) == 1 and self.adjacent
        return self.arrays[0] if alone and self.arrays[0][1].dtype.kind == "b" else None


def _is_integer(value: Any) -> bool:
    kind = type_of(value)
    return kind is int or issubclass(kind, np.integer)


def _part(value: Any) -> Any:
    if value is None or value is ... or isinstance(value, slice) or _is_integer(value):
        return value
    if not isinstance(value, Array | list | tuple | range):
        if is_number(value) and not issubclass(type_of(value), bool | np.bool_):
            current().raises(
                "only integers, slices, ellipsis, newaxis and arrays are valid indices"
            )
        raise Unsupported(f"a subscript of type {type_of(value).__name__}")
    is_empty = not isinstance(value, Array) and not value
    array = as_array(value, INDEX if is_empty else None)
    if array.dtype.kind not in "biu":
        current().raises("arrays used as indices must be of integer or boolean type")
    if array.dtype.kind == "b" and not array.ndim:
        raise Unsupported("a single boolean as a subscript")
    return array


def _width(part: Any) -> int:
    """How many axes a part of a key uses up."""
    if isinstance(part, Array) and part.dtype.kind == "b":
        return part.ndim
    return 0 if part is None or part is ... else 1


def parse(array: Array, key: Any) -> Subscript:
    builder = current()
    parts = [_part(part) for part in (key if isinstance(key, tuple) else (key,))]
    spare, ellipses = array.ndim - sum(map(_width, parts)), sum(part is ... for part in parts)
    if spare < 0 or ellipses > 1:
        builder.raises("too many indices for array")
    advanced = [k for k, part in enumerate(parts) if isinstance(part, Array) or _is_integer(part)]
    adjacent = not advanced or advanced[-1] - advanced[0] < len(advanced)
    is_element = not spare and all(
        _is_integer(p) or (isinstance(p, Array) and not p.ndim) for p in parts
    )

    extents: list[Expr] = []
    at: list[Expr] = []
    arrays = []
    for part in parts if ellipses else [*parts, ...]:
        if len(extents) + spare > MAX_RANK:
            raise Unsupported("an array of too many dimensions")
        if part is None:
            extents.append(ONE)
        elif isinstance(part, slice):
            start, step, length = to_span(part, array.extents[len(at)])
            at.append(index.add(start, index.mul(step, AXES[len(extents)])))
            extents.append(length)
        elif _is_integer(part) or (is_element and part is not ...):
            at.append(to_position(part, array.extents[len(at)], len(at)))
        else:
            if part is not ...:
                arrays.append((len(extents), part))
            for _ in range(spare if part is ... else _width(part)):
                extents.append(array.extents[len(at)])
                at.append(AXES[len(extents) - 1])
    view = array.remap(extents, at)
    for axis, flags in arrays:
        if flags.dtype.kind == "b":
            message = "boolean index did not match indexed array"
            same_extents(extents[axis : axis + flags.ndim], flags.extents, message, IndexError)
    return Subscript(view, arrays, adjacent, is_element)


@record
class Points:
    """The elements that index arrays pick: `at`, for `AXES` over `extents`."""

    extents: list[Expr]
    at: list[Expr]
    order: list[int]  # the memory order that NumPy gives them
    checks: list[tuple[Array, int]]  # the index arrays that may be out of range, with their axes
    count: Expr  # of the index arrays' common shape


def points_of(subscript: Subscript) -> Points:
    view = subscript.view
    indices: dict[int, Array] = {}
    safe = set()
    for axis, array in subscript.arrays:
        if array.dtype.kind == "b":
            for dim, column in enumerate(nonzero(array), axis):
                indices[dim] = column
                safe.add(dim)
        else:
            indices[axis] = array
    common = broadcast((array.extents for array in indices.values()), IndexError)
    others = [dim for dim in range(view.ndim) if dim not in indices]
    first = min(indices, default=0) if subscript.adjacent else 0
    last = first + len(common)
    places = {dim: k if k < first else k + len(common) for k, dim in enumerate(others)}

    at: list[Expr] = []
    checks = []
    for dim, extent in enumerate(view.extents):
        if dim in places:
            at.append(AXES[places[dim]])
            continue
        array = indices[dim]
        formula = None if dim in safe else _formula_in_range(array, extent)
        if formula is not None:
            at.append(substitute(formula, dict(zip(AXES, array.spread_axes(last), strict=False))))
        elif dim in safe:
            at.append(array.spread(last))
        else:
            position = wrapped(cast(array.spread(last), INDEX), extent)
            at.append(index.clamp(position, 0, index.sub(extent, 1)))
            checks.append((array, dim))
    rest = [view.extents[dim] for dim in others]
    plain = all(extent is ONE for extent in rest)
    outer = result_order(list(indices.values()) if plain else [], len(common))
    order = [first + k for k in outer] + [places[d] for d in memory_order(view) if d in places]
    return Points([*rest[:first], *common, *rest[first:]], at, order, checks, index.mul(*common))


def _formula_in_range(array: Array, extent: Expr) -> Expr | None:
    """The elements of an array such as `arange(n)` as arithmetic, if all are valid positions."""
    if array.dtype != INDEX or (formula := expanded(array)).funcs:
        return None
    builder = current()
    with builder.ranging(dict(zip(AXES, array.extents, strict=False))):
        return formula if builder.ensure(index.within(formula, 0, extent)) else None


def check_bounds(view: Array, points: Points) -> None:
    """Later statements clamp their positions, so only an empty axis needs them to wait."""
    builder, unused = current(), index.at_least(0, points.count)
    for array, axis in points.checks:
        extent = view.extents[axis]
        # Handing over an array that was computed here would force it into memory.
        given = array if array.func in builder.effects.inputs else None
        failure = calling(_out_of_bounds, given, extent, error=IndexError)
        if not builder.ensure(index.at_least(extent, 1)):
            builder.check(any_of(index.at_least(extent, 1), unused), failure)
        valid = index.within(
            cast(array.at(AXES[: array.ndim]), INDEX), index.sub(0, extent), extent
        )
        if builder.resolve(array.count) is not builder.resolve(points.count):
            valid = any_of(valid, builder.simplify(unused))
        check_all(define("in_bounds", array.extents, valid, memory_order(array)), failure)


def _out_of_bounds(indices: Any, size: int) -> NoReturn:
    wrong: Any = () if indices is None else indices[(indices < -size) | (indices >= size)]
    name = f"index {wrong[0]}" if len(wrong) else "an index"
    raise IndexError(f"{name} is out of bounds for an axis with size {size}")


def nonzero(array: Array) -> list[Array]:
    """The coordinates of the true elements, only to be read."""
    mask = mask_of(array)
    return [mask.table.remap([mask.count], [AXES[0], index.of(dim)]) for dim in range(array.ndim)]


def _element_position(array: Array, key: Any) -> list[Expr] | None:
    parts = key if type(key) is tuple else (key,)
    if len(parts) != array.ndim or not all(map(_is_integer, parts)):
        return None
    return [to_position(part, array.extents[dim], dim) for dim, part in enumerate(parts)]


def get_item(value: Any, key: Any) -> Any:
    if is_python_number(value):
        current().raises("a number is not subscriptable")
    array = as_array(value)
    if (at := _element_position(array, key)) is not None:
        return scalar(array.at(at))
    subscript = parse(array, key)
    view = subscript.view
    if not subscript.arrays:
        return scalar(view.at(())) if subscript.is_element else view
    if subscript.sole_mask:
        axis, flags = subscript.sole_mask
        return select(view, flags, axis)
    points = points_of(subscript)
    check_bounds(view, points)
    return define("gather", points.extents, view.at(points.at), points.order)


def _source(
    value: Any, dtype: DType, extents: list[Expr] | tuple[Expr, ...], checked: bool
) -> Expr:
    """The element to assign at `AXES`. Fancy assignment does not check NumPy numbers' range."""
    if is_number(value):
        checked = checked or is_python_number(value)
        return convert(value, dtype) if checked else cast_element(expr_of(value), dtype)
    array = without_leading_ones(as_array(value, dtype), len(extents))
    fit(array, extents)
    return cast_element(array.spread(len(extents)), dtype)


def assign(target: Array, value: Any) -> None:
    """`target[...] = value`."""
    if not isinstance(value, Array) and not is_number(value):
        items, value = value, as_array(value, target.dtype)
        if value.ndim > target.ndim:
            raise Unsupported("assigning a sequence of more dimensions than its target")
        if value.ndim == target.ndim and may_overlap(target, items):
            _assign_in_turn(target, items, value)
            return
    source = _source(value, target.dtype, target.extents, checked=True)
    if source is target.at(AXES[: target.ndim]):  # `a[i] += b` ends by assigning a view to itself
        return
    if isinstance(value, Array):
        copy_elements(target, value, source)
    else:
        target.write(target.extents, AXES[: target.ndim], source)


def _assign_in_turn(target: Array, items: Any, stacked: Array) -> None:
    """`a[:] = a[1], a[0]` is no swap: the second item is read after the first was written."""
    if not all(map(current().equate, target.extents, stacked.extents)):
        raise Unsupported("assigning a list of the target's own parts that may have to broadcast")
    for position, item in enumerate(items):
        assign(get_item(target, (position, ...)), item)


def set_item(array: Any, key: Any, value: Any) -> None:
    if not isinstance(array, Array):
        current().raises("a number does not support item assignment")
    array.check_writeable()
    if is_number(value) and (at := _element_position(array, key)) is not None:
        array.write((), at, convert(value, array.dtype))
        return
    _settle_planes(array, key)
    subscript = parse(array, key)
    view = subscript.view
    if not subscript.arrays:
        if subscript.is_element and not is_number(value) and as_array(value).ndim:
            raise Unsupported("assigning a sequence to one element")
        assign(view, value)
        return
    if not is_number(value):
        value = as_array(value, view.dtype)
    if subscript.sole_mask and (flags := subscript.sole_mask[1]).ndim == array.ndim == view.ndim:
        if not is_lazy(value) and overlaps(view, value) and value.ndim:
            raise Unsupported("a masked assignment from another part of the same array")
        check_mask_is_apart(view, flags)
    if subscript.sole_mask and _assign_under_mask(view, *subscript.sole_mask, value):
        return
    points = points_of(subscript)
    source = _source(value, view.dtype, points.extents, checked=False)
    check_bounds(view, points)
    view.write(points.extents, points.at, source)


def _settle_planes(array: Array, key: Any) -> None:
    """`f[:, :, k] = ...` shows that a short last axis counts components, and so will not vary."""
    if not isinstance(key, tuple) or len(key) < 2 or not _is_integer(key[-1]):
        return
    spans_rest = len(key) == array.ndim or key[0] is Ellipsis
    if array.ndim > 2 and spans_rest and all(k is Ellipsis or type(k) is slice for k in key[:-1]):
        short_length(array.extents[-1], _MOST_COMPONENTS)


def _assign_under_mask(view: Array, axis: int, flags: Array, value: Any) -> bool:
    """Assign without finding the mask's positions, if the value allows it."""
    condition = flags.at(AXES[axis : axis + flags.ndim])
    tail = view.ndim - axis - flags.ndim
    if isinstance(value, Array) and value.ndim > view.ndim - flags.ndim + 1:
        raise Unsupported("a masked assignment of a value with surplus dimensions")
    if isinstance(value, Array) and (value.ndim > tail or is_lazy(value)):
        mask = mask_of(flags)
        value, condition = under_mask(value, mask, tail), mask.at(axis)
        if value is None:
            return False
    source = _source(value, view.dtype, view.extents, checked=False)
    view.write(view.extents, AXES[: view.ndim], source, where=condition)
    return True
