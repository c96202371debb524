"""Choosing the form of an ArrayList, when a plain list is found to grow in a run-time loop."""

from __future__ import annotations

import ast
import functools
from typing import Any

import numpy as np

from tracer.arrays import Array
from tracer.arrays.references import References, kind_of
from tracer.arrays.values.array import empty
from tracer.arrays.values.scalars import NotStatic
from tracer.ir import index
from tracer.ir.expr import INDEX
from tracer.python.containers import codecs, mixed_lists
from tracer.python.containers.array_lists import Grows, append, as_records, refuse_item
from tracer.python.containers.list_items import NOT_ALIKE, as_item, dtype_of, fields_of, made_alike
from tracer.python.control import unions
from tracer.python.control.joins import BlockBoundary
from tracer.python.state.objects import ArrayList, ItemType, real_type
from tracer.python.state.walker import Unroll, Walker


def start(w: Walker, growth: Grows, loop: ast.AST, boundary: BlockBoundary) -> ArrayList:
    """An ArrayList that holds what the list has, and has room for items like the new one."""
    held, sample = unions.narrow(w, growth.list.value), growth.item
    w.builder.line = growth.line
    if w.dialect:
        raise Unroll(f"a list that grows in a run-time loop, with arrays of {w.dialect.name}", loop)
    if type(held) is not tuple:
        raise NotStatic(NOT_ALIKE)
    origin = loop, growth.site
    w.premises.use(origin)
    is_seen = isinstance(sample, Array) and w.changes.is_stored_back(growth.list)
    if is_seen and origin not in w.packed:  # the caller will get the very arrays
        w.approach.by_reference.setdefault(origin, frozenset())
    if origin in w.approach.by_reference:
        return _start_references(w, held, sample, loop, origin)
    if growth.as_records or codecs.is_in_memory(w, origin):
        return as_records(w, held, loop, origin, *growth.given)
    if isinstance(sample, Array):
        w.packed.add(origin)
    if origin in w.approach.mixed_lists:
        if growth.width and not boundary.sees(growth.width):
            raise NotStatic(NOT_ALIKE)
        array_list = mixed_lists.new(w, loop, origin, index.of(len(held)), growth.width)
        return functools.reduce(functools.partial(append, w), held, array_list)
    seen = growth.types.union(*(mixed_lists.types_in(w, value) for value in held))
    try:
        items = made_alike(w, [as_item(w, value) for value in (*held, sample)])
    except NotStatic:
        refuse_item(w, ItemType(loop, INDEX, None, False, None, 0, origin, seen))
    dtypes = [dtype_of(item) for item in items]
    dtype = np.result_type(*dtypes)
    shape, ragged = None, False
    sample = items[-1]
    if isinstance(sample, Array):
        shape, ragged = sample.extents, sample.ndim > 0 and not boundary.sees(sample.extents[0])
        if not all(map(boundary.sees, shape[ragged:])):
            raise NotStatic(NOT_ALIKE)
    elif type(sample) is tuple:
        shape = (index.of(len(sample)),)
    form = ItemType(loop, dtype, shape, ragged, real_type(items[0]), 0, origin, seen)
    form.fields = fields_of(items[0])
    if shape is None or form.fields:
        form = mixed_lists.reused(w, form, origin, *map(real_type, items), form.fields)
    buffer = empty("items", dtype, (index.of(len(held)), *(shape or ())[ragged:]))
    form.early = form.early if shape is None else len(held)
    form.takes_narrower = True
    array_list = functools.reduce(functools.partial(append, w), held, ArrayList(form, buffer, 0, 0))
    form.takes_narrower = dtype in dtypes[:-1]
    is_like_empty = not held and shape is None and dtype == np.float64
    form.least = max(form.least, 0 if form.takes_narrower or is_like_empty else len(held) + 1)
    return array_list


def _start_references(
    w: Walker, held: tuple[Any, ...], sample: Any, loop: ast.AST, origin: object
) -> ArrayList:
    items = [unions.narrow(w, value) for value in (*held, sample)]
    if not all(isinstance(x, Array) and kind_of(x) == kind_of(items[0]) for x in items):
        raise NotStatic(NOT_ALIKE)
    references = References(items, w.approach.by_reference[origin])
    shape, seen = (index.of(references.width),), frozenset((object,))
    form = ItemType(loop, INDEX, shape, False, np.ndarray, int(not held), origin, seen)
    form.references = references
    table = empty("descriptions", INDEX, (index.of(len(held)), *shape))
    return functools.reduce(functools.partial(append, w), held, ArrayList(form, table, 0, 0))
