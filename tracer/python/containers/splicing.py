"""Adding and removing items anywhere in an ArrayList, by moving the rows after them."""

from __future__ import annotations

from typing import Any

from tracer.arrays import Array
from tracer.arrays.selecting.subscripts import to_position, wrapped
from tracer.arrays.values.array import define
from tracer.arrays.values.scalars import index_of, python_int
from tracer.ir import index
from tracer.ir.expr import Expr
from tracer.ir.index import AXES
from tracer.python.containers import array_lists
from tracer.python.state.objects import ArrayList
from tracer.python.state.walker import Walker


def _check_movable(items: ArrayList) -> None:
    form = items.form
    if form.references or form.row or not (form.shape is None or form.fields or form.codec):
        array_lists.refuse(items, "moving the items of")


def _move(buffer: Array, source: Expr, target: Expr, count: Expr) -> None:
    row, *rest = AXES[: buffer.ndim]
    domain = index.maximum(count, 0), *buffer.extents[1:]
    buffer.write(
        domain, (index.add(target, row), *rest), buffer.at((index.add(source, row), *rest))
    )


def insert(w: Walker, items: ArrayList, position: Expr, item: Any) -> ArrayList:
    _check_movable(items)
    count, longer = index_of(items.count), array_lists.append(w, items, item)
    at = w.builder.let(index.clamp(wrapped(position, count), 0, count), "position", always=True)
    buffer: Array = longer.buffer
    within_row = AXES[: buffer.ndim - 1]
    new = define("item", buffer.extents[1:], buffer.at((count, *within_row)))
    _move(buffer, at, index.add(at, 1), index.sub(count, at))
    buffer.write(new.extents, (at, *within_row), new.at(within_row))
    return longer


def pop(w: Walker, items: ArrayList, position: Any) -> tuple[ArrayList, Any]:
    _check_movable(items)
    count = w.builder.simplify(index.maximum(index_of(items.count), 0))
    at = to_position(position, count, 0)
    item, shorter = array_lists.item_at(w, items, python_int(at)), array_lists.shortened(w, items)
    if items.form.codec:
        items.form.codec.drop(w, items.buffer, at)
    _move(items.buffer, index.add(at, 1), at, index.sub(index_of(shorter.count), at))
    return shorter, item
