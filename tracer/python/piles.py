"""Lists that collect numbers or arrays in a run-time loop. Their items are copied to a buffer."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from tracer import arrays
from tracer.arrays import Array
from tracer.arrays.array import define, empty
from tracer.arrays.layout import memory_order
from tracer.builder import Reserved
from tracer.endings import raising
from tracer.ir import index
from tracer.ir.expr import DType, Expr, Func, cast
from tracer.ir.index import AXES
from tracer.ir.program import Allocate, Block, Extern, For, Hold, Realize, Slot, Take, While
from tracer.ir.walk import blocks_of, statements_in
from tracer.python import branches, integers, unions
from tracer.python.carriers import Border
from tracer.python.objects import List, Pile, PileForm, Union, real_type
from tracer.python.walker import Unroll, Walker
from tracer.trace import Unsupported
from tracer.values import PYTHON_DTYPES, NotStatic, expr_of, index_of, is_number, python_int, scalar

_FIRST_CAPACITY = 16
_NOT_ALIKE = "a list that grows in a loop must hold numbers of one dtype, or arrays that stack"


class Grows(Unsupported):
    """A plain list is appended to in a run-time loop, which must start again with a Pile."""

    def __init__(self, target: List, item: Any) -> None:
        super().__init__(_NOT_ALIKE)
        self.list, self.item = target, item


def refuse(pile: Pile, what: str) -> NoReturn:
    raise Unroll(f"{what} a list that grows in a run-time loop", pile.form.loop)


def start(w: Walker, growth: Grows, loop: ast.AST, border: Border) -> None:
    """Turn the list into a Pile that can hold what it has, and items like the new one."""
    held, sample = unions.narrow(w, growth.list.value), growth.item
    if type(held) is not tuple:
        raise NotStatic(_NOT_ALIKE)
    items = [_item(w, value) for value in (*held, sample)]
    dtypes = [_dtype(item) for item in items]
    dtype = np.result_type(*dtypes)
    shape, ragged = None, False
    if isinstance(sample, Array):
        shape, ragged = sample.extents, sample.ndim > 0 and not border.sees(sample.extents[0])
        if not all(map(border.sees, shape[ragged:])):
            raise NotStatic(_NOT_ALIKE)
    anchored = dtype in dtypes[:-1] or (not held and shape is None and dtype == np.float64)
    form = PileForm(loop, dtype, shape, ragged, real_type(items[0]), 0)
    buffer = empty("items", dtype, (index.of(len(held)), *(shape or ())[ragged:]))
    pile = Pile(form, buffer, 0, 0)
    for value in held:
        pile = append(w, pile, value)
    form.least = 0 if anchored else len(held) + 1
    w.trail.assign(growth.list, pile)


def _item(w: Walker, value: Any) -> Any:
    value = unions.narrow(w, value)
    if isinstance(value, Union):
        dtypes = {expr_of(v).dtype if is_number(v) else None for _, v in value.options}
        if len(dtypes) > 1 or value.stand_in is None:
            raise NotStatic(_NOT_ALIKE)
        return value.stand_in
    value = integers.settled(w, value)
    if not (is_number(value) or isinstance(value, Array)):
        raise NotStatic(_NOT_ALIKE)
    return value


def _dtype(item: Any) -> DType:
    return item.dtype if isinstance(item, Array) else expr_of(item).dtype


def filled(w: Walker, value: Any, count: Expr) -> Pile:
    """`[value] * count`, for a number."""
    element, count = expr_of(value), w.builder.simplify(index.maximum(count, 0))
    form = PileForm(w.site, element.dtype, None, False, real_type(value), 1)
    return Pile(form, define("items", (count,), element), python_int(count), python_int(count))


def _admitted(w: Walker, form: PileForm, value: Any) -> Any:
    item = _item(w, value)
    dtype = _dtype(item)
    fits = dtype == form.dtype or (not form.least and np.can_cast(dtype, form.dtype))
    if not fits or isinstance(item, Array) != (form.shape is not None):
        raise NotStatic(_NOT_ALIKE)
    is_mixed = type(unions.narrow(w, value)) is Union
    if is_mixed or real_type(item) is not form.type or dtype != form.dtype:
        if form.type_used:
            raise NotStatic(_NOT_ALIKE)
        form.type = None
    return item


def _numbers_of_one_type(pile: Pile, what: str) -> None:
    if pile.form.shape is not None or pile.form.type is None:
        refuse(pile, what)
    pile.form.type_used = True


def set_item(w: Walker, pile: Pile, position: Any, value: Any) -> None:
    _numbers_of_one_type(pile, "replacing items of")
    if not is_number(position):
        refuse(pile, "slicing")
    arrays.set_item(_rows(w, pile), position, _admitted(w, pile.form, value))


def pop(w: Walker, pile: Pile) -> tuple[Pile, Any]:
    """The Pile without its last item, and that item."""
    _numbers_of_one_type(pile, "taking items from")
    pile.form.shrinks = True
    pile.form.least = max(pile.form.least, pile.form.dtype != np.float64)
    item, rest = item_at(w, pile, -1), python_int(index.sub(index_of(pile.count), 1))
    return Pile(pile.form, pile.buffer, rest, rest), item


def append(w: Walker, pile: Pile, value: Any) -> Pile:
    form, item = pile.form, _admitted(w, pile.form, value)
    is_array = form.shape is not None
    if form.shape is not None:
        pairs = list(zip(item.extents, form.shape, strict=False))[form.ragged :]
        alike = item.ndim == len(form.shape) and all(w.builder.equate(a, b) for a, b in pairs)
        if not alike or list(memory_order(item)) != list(range(item.ndim)):
            raise NotStatic(_NOT_ALIKE)
        _note_collected(w, item)

    used, rows = index_of(pile.used), item.extents[0] if form.ragged else index.ONE
    buffer = _with_room(w, pile, rows, spare=True)
    extents = item.extents if is_array else ()
    axes = AXES[: len(extents)]
    at = (index.add(used, axes[0]), *axes[1:]) if form.ragged else (used, *axes)
    element = item.at(axes) if is_array else expr_of(item)
    buffer.write(extents, at, cast(element, form.dtype))
    return Pile(
        form,
        buffer,
        python_int(index.add(index_of(pile.count), 1)),
        python_int(index.add(used, rows)),
    )


def _with_room(w: Walker, pile: Pile, rows: Expr, *, spare: bool) -> Array:
    old: Array = pile.buffer
    used = index_of(pile.used)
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
    pile = variable.value
    buffer = _with_room(w, pile, w.builder.simplify(rows), spare=len(w.loops) > 1)
    w.builder.assume(index.at_least(buffer.extents[0], index.add(index_of(pile.used), rows)))
    w.trail.assign(variable, Pile(pile.form, buffer, pile.count, pile.used))


def gain(w: Walker, before: Any, after: Pile) -> tuple[Expr, Expr] | None:
    """How many items and rows were added."""
    if not isinstance(before, Pile) or before.form is not after.form or after.form.shrinks:
        return None
    count = index.sub(index_of(after.count), index_of(before.count))
    rows = index.sub(index_of(after.used), index_of(before.used))
    return w.builder.simplify(count), w.builder.simplify(rows)


def advanced(pile: Pile, step: tuple[Expr, Expr], turns: Expr) -> Pile:
    count = index.add(index_of(pile.count), index.mul(step[0], turns))
    used = index.add(index_of(pile.used), index.mul(step[1], turns))
    return Pile(pile.form, pile.buffer, python_int(count), python_int(used))


def _rows(w: Walker, pile: Pile) -> Array:
    buffer: Array = pile.buffer
    used = w.builder.simplify(index.maximum(index_of(pile.used), 0))
    return buffer.remap((used, *buffer.extents[1:]), AXES[: buffer.ndim])


def _filled_rows(w: Walker, pile: Pile) -> Array:
    failure = raising(
        ValueError, "line {}: compiled code needs this list to be longer", w.builder.line
    )
    w.insist(index.at_least(index_of(pile.count), pile.form.least), failure)
    return _rows(w, pile)


def as_array(w: Walker, pile: Pile) -> Array:
    """`np.array(pile)`."""
    if pile.form.ragged:
        refuse(pile, "stacking arrays of different lengths from")
    copy: Array = _filled_rows(w, pile).copy()
    return copy


def joined(w: Walker, function: Any, pile: Pile, axis: Any = 0) -> Any:
    """`function(pile, axis)`, for NumPy's functions that join a sequence of arrays."""
    form = pile.form
    ndim = len(form.shape or ())
    if not isinstance(axis, int):
        refuse(pile, "joining along a run-time axis")
    w.builder.check(
        index.at_least(index_of(pile.count), 1), raising(ValueError, "need at least one array")
    )
    rows = _filled_rows(w, pile)
    end_to_end = {
        np.concatenate: ndim and axis in (0, -ndim),
        np.vstack: ndim > 1,
        np.hstack: ndim == 1,
    }
    result: Any
    if end_to_end.get(function):
        merged = (python_int(index.mul(*rows.extents[:2])), *rows.shape[2:])
        result = rows.copy() if form.ragged else rows.copy().reshape(merged)
    elif form.ragged:
        refuse(pile, "stacking arrays of different lengths from")
    elif function is np.stack and (ndim < 2 or axis in (0, -ndim - 1)):
        result = arrays.call(np.moveaxis, (rows, 0, axis), {}).copy()
    elif function in (np.vstack, np.hstack) and ndim < 2:
        result = (rows[:, None] if function is np.vstack and not ndim else rows).copy()
    elif function is np.column_stack and ndim == 1:
        result = rows.T.copy()
    else:
        refuse(pile, f"{function.__name__} on")
    return result


def item_at(w: Walker, pile: Pile, position: Any) -> Any:
    form = pile.form
    if form.ragged or form.type is None:
        refuse(pile, "reading items of different kinds from")
    form.type_used = True
    if form.shape is None:
        return scalar(expr_of(arrays.get_item(_rows(w, pile), position)), form.type)
    item = arrays.get_item(_rows(w, pile), (position, ...)).copy()
    _note_collected(w, item)  # a write to it would have to reach the list
    return item


def sliced(w: Walker, pile: Pile, key: slice) -> Pile:
    if pile.form.ragged or pile.form.type is None:
        refuse(pile, "slicing")
    pile.form.type_used = True
    rows = arrays.get_item(_rows(w, pile), key).copy()
    form = replace(pile.form, least=int(rows.ndim > 1 or rows.dtype != np.float64))
    return Pile(form, rows, rows.shape[0], rows.shape[0])


def as_list(w: Walker, pile: Pile) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """A function and its arguments, to make the real list when the program ends."""
    _numbers_of_one_type(pile, "returning")
    is_numpy = pile.form.type not in PYTHON_DTYPES
    return list if is_numpy else operator.methodcaller("tolist"), (_rows(w, pile),)


def _note_collected(w: Walker, array: Array) -> None:
    w.collected[w.builder.reserve()] = array.func


def check_copies_are_faithful(w: Walker, body: Block) -> None:
    """A list refers to its arrays, so a copy will not do for one that is written afterwards."""
    family: dict[Func | Slot, Func | Slot] = {}

    def head(member: Func | Slot) -> Func | Slot:
        while member in family:
            member = family[member]
        return member

    inputs = list(w.builder.effects.inputs)
    links: list[tuple[Func | Slot, Func | Slot]] = [
        (a, b) for a in inputs for b in inputs if w.builder.effects.may_alias(a, b)
    ]
    links += [(s.func, s.slot) for s in statements_in(body) if isinstance(s, Hold | Take)]
    for a, b in links:
        if head(a) is not head(b):
            family[head(a)] = head(b)
    collected: set[Func | Slot] = set()
    fresh: set[Func] = set()  # allocated since anything of their family was collected

    def scan(block: Block, repeat: bool) -> None:
        for statement in block:
            if isinstance(statement, Allocate):
                fresh.add(statement.func)
            elif isinstance(statement, Reserved) and statement in w.collected:
                collected.add(root := head(w.collected[statement]))
                fresh.difference_update([f for f in fresh if head(f) is root])
            elif any(head(f) in collected and f not in fresh for f in _written_by(statement)):
                raise Unsupported("an array is changed after it was put in a list")
            for inner in blocks_of(statement):
                if repeat and isinstance(statement, For | While):
                    scan(inner, False)
                scan(inner, repeat)

    scan(body, True)


def _written_by(statement: object) -> list[Func]:
    if isinstance(statement, Realize):
        return [definition.func for definition in statement.definitions]
    return [out.func for out in statement.outputs] if isinstance(statement, Extern) else []
