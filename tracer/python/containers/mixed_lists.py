"""Lists whose numbers differ in type, as in a `[0] * n` that is filled from an array, and tables.

The buffer has a last axis of two: a number, and the position of its type in the form's `kinds`.
A table is a list of equally long lists of numbers, and reading a row gives a view of its buffer.
Both cost more than a plain ArrayList, so they are used only after a walk has failed without.
"""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from tracer import arrays
from tracer.arrays import Array
from tracer.arrays.values.array import empty
from tracer.arrays.values.scalars import PYTHON_DTYPES, expr_of, index_of, python_int, scalar
from tracer.ir import index
from tracer.ir.expr import INDEX, DType, Expr, any_of, cast, const, where
from tracer.ir.index import AXES
from tracer.python.containers import codecs
from tracer.python.control import unions
from tracer.python.numbers import integers
from tracer.python.state.objects import ArrayList, ItemType, List, Union, real_type
from tracer.python.state.variables import now
from tracer.python.state.walker import Unroll, Walker

_EXACT_IN_A_FLOAT = 2.0**53


def dtype_of(kind: type) -> DType:
    return PYTHON_DTYPES.get(kind) or np.dtype(kind)


def types_in(w: Walker, item: Any) -> frozenset[type]:
    """Those that a number may have; with `list`, those in a row. `object` is anything else."""
    item = unions.narrow(w, item)
    if type(item) is not List:
        kinds = [real_type(option) for _, option in unions.options(w, item)]
        numbers = (int, float, complex, np.number, np.bool_)
        kinds = [object if kind is np.timedelta64 else kind for kind in kinds]  # an np.number
        return frozenset(kind if issubclass(kind, numbers) else object for kind in kinds)
    held = unions.narrow(w, item.value)
    inner = held.form.seen if isinstance(held, ArrayList) else frozenset((object,))
    if type(held) is tuple and List not in map(type, held):
        inner = frozenset().union(*(types_in(w, number) for number in held))
    return inner | {object if list in inner else list}


def ask_for_tags(w: Walker, form: ItemType) -> None:
    """Walk again with this list in our form, if that is new and can help."""
    known = w.approach.mixed_lists.get(form.origin, frozenset())
    kinds = (known | form.seen) - {list}
    if form.seen <= known or not kinds or object in kinds or w.dialect:
        return
    if len({dtype_of(kind).kind == "c" for kind in kinds}) == 1:
        w.approach.mixed_lists[form.origin] = known | form.seen
        w.revise(form.origin)


def ask_for_another_form(w: Walker, form: ItemType) -> None:
    """With tags, or else as records. It returns if neither is new and can help."""
    ask_for_tags(w, form)
    holds_arrays = form.references or form.origin in w.packed
    if form.is_row or not (holds_arrays or form.seen.isdisjoint((list, object))):
        codecs.move_to_memory(w, form.origin)


def refuse(w: Walker, form: ItemType, what: str) -> NoReturn:
    ask_for_another_form(w, form)
    raise Unroll(f"{what} a list that grows in a run-time loop", form.loop)


def reused(w: Walker, form: ItemType, *how: object) -> ItemType:
    """One form for all lists of numbers that begin alike, so that `last = new` settles."""
    return w.forms.setdefault((form.dtype, bool(form.kinds), *how), form)


def new(w: Walker, loop: Any, origin: object, count: Expr, width: Expr | None = None) -> ArrayList:
    """An empty ArrayList with room for `count` numbers, or for as many rows of this width."""
    seen = w.approach.mixed_lists[origin] - {list}
    kinds = sorted(seen, key=lambda kind: (kind in PYTHON_DTYPES, kind.__name__))
    dtype = np.result_type(*map(dtype_of, kinds))
    form = ItemType(loop, dtype, None, False, None, 0, origin, seen, (*kinds,))
    if width is None:
        form = reused(w, form, origin, *kinds)
        return ArrayList(form, empty("items", dtype, (count, index.of(2))), 0, 0)
    form.is_row = True
    table = ItemType(loop, dtype, (width,), False, None, 0, origin, seen | {list}, (*kinds,))
    table.row = form
    return ArrayList(table, empty("items", dtype, (count, width, index.of(2))), 0, 0)


def width_of(w: Walker, row: List) -> Expr:
    held = unions.single(w, row.value)
    count = index_of(held.count if isinstance(held, ArrayList) else len(held))
    return w.builder.simplify(index.maximum(count, 0))


def _admit(w: Walker, form: ItemType, item: Any) -> None:
    form.seen |= (kinds := types_in(w, item))
    if not kinds - {list} <= set(form.kinds) or (list in kinds) != bool(form.row):
        refuse(w, form, "items of different kinds in")


def _encoded(w: Walker, form: ItemType, number: Any) -> tuple[Expr, Expr]:
    """The value and the tag."""
    number = unions.narrow(w, number)
    common_value = number.common_value if type(number) is Union else None
    is_shared = common_value is not None and expr_of(common_value).dtype == form.dtype
    value: Expr | None = None
    tag: Expr | None = None
    for when, option in unions.options(w, number):
        mine = const(form.kinds.index(real_type(option)), form.dtype)
        tag = mine if tag is None else where(when, mine, tag)
        if not is_shared:
            e = _exactly(w, integers.settled(w, option), form.dtype, when)
            value = e if value is None else where(when, e, value)
    assert tag is not None
    return value or expr_of(common_value), tag


def _exactly(w: Walker, number: Any, dtype: DType, when: Expr) -> Expr:
    e = integers.exactly(w, number, INDEX) if real_type(number) is int else expr_of(number)
    if e.dtype.kind in "iu" and e.dtype.itemsize == 8 and dtype.kind == "f":
        size = integers.compute("absolute", cast(e, dtype))
        fits = integers.holds("less", size, _EXACT_IN_A_FLOAT)
        w.builder.check(any_of(integers.opposite(when), fits), "a list of floats and huge ints")
    return cast(e, dtype)


def write(w: Walker, form: ItemType, buffer: Array, item: Any, at: Expr, *over: Expr) -> None:
    """Store an item at a position, which may range `over` an extent."""
    _admit(w, form, item)
    if form.row:
        _write_row(w, form, buffer, unions.single(w, item), at)
        return
    for column, e in enumerate(_encoded(w, form, item)):
        buffer.write(over, (at, index.of(column)), e)


def _write_row(w: Walker, form: ItemType, buffer: Array, row: List, at: Expr) -> None:
    assert form.row and form.shape
    if form.lent or not w.builder.equate(width_of(w, row), form.shape[0]):
        refuse(w, form, "adding this row to")
    form.grown = now()
    held, target = unions.single(w, row.value), buffer.remap(buffer.extents[1:], (at, *AXES[:2]))
    if not isinstance(held, ArrayList):
        for position, number in enumerate(held):
            write(w, form.row, target, number, index.of(position))
        return
    if held.form.type is None and not held.form.kinds:
        refuse(w, held.form, "making a row of")
    held.form.type_used = True
    with w.builder.loop(form.shape[0]) as k:
        if held.form.kinds:
            number = _decoded(w, held.form, held.buffer, k)
        else:
            number = scalar(held.buffer.at((k,)), held.form.type)
        write(w, form.row, target, number, k)


def _decoded(w: Walker, form: ItemType, rows: Array, at: Expr) -> Any:
    value, tag = (w.builder.let(rows.at((at, index.of(column)))) for column in range(2))
    if len(form.kinds) == 1:
        return scalar(cast(value, dtype_of(form.kinds[0])), form.kinds[0])
    options, common_value = [], None
    tests = [integers.holds("equal", tag, k) for k in range(len(form.kinds) - 1)]
    for kind, when in zip(form.kinds, (*tests, integers.opposite(any_of(*tests))), strict=True):
        if dtype_of(kind) == form.dtype:
            options.append((when, scalar(value, kind)))
            common_value = options[-1][1] if common_value is None else common_value
        else:  # another type's value might warn if it were narrowed
            own = where(when, value, const(0, form.dtype))
            options.append((when, scalar(cast(own, dtype_of(kind)), kind)))
    return unions.union(options, common_value)


def read(w: Walker, form: ItemType, rows: Array, at: Expr) -> Any:
    if not form.row:
        return _decoded(w, form, rows, at)
    # A view must not outlive its buffer, which a table that still grows may replace.
    if any(form.born < loop.time < form.grown for loop in w.loops):
        refuse(w, form, "reading rows of")
    form.lent, width = True, python_int(rows.extents[1])
    return List(
        "list", ArrayList(form.row, rows.remap(rows.extents[1:], (at, *AXES[:2])), width, width)
    )


def narrower(form: ItemType) -> type | None:
    """The type that NumPy goes by if no number has the widest, unless there are several."""
    others = [kind for kind in form.kinds if dtype_of(kind) != form.dtype]
    return others[-1] if len(set(map(dtype_of, others))) == 1 else None


def has_widest(w: Walker, form: ItemType, rows: Array) -> Expr:
    """Whether NumPy would give the numbers the buffer's dtype and shape."""
    widest = [k for k, kind in enumerate(form.kinds) if dtype_of(kind) == form.dtype]
    if not widest:
        refuse(w, form, "making an array of the unlike numbers in")
    if len(widest) == len(form.kinds):
        is_alike = index.at_least(rows.count, 1)
    else:
        found = (arrays.call(np.any, (rows[..., 1] == k,), {}) for k in widest)
        is_alike = any_of(*map(expr_of, found))
    if form.dtype == np.float64 and not form.row:
        is_alike = any_of(is_alike, index.at_least(0, rows.count))
    return is_alike
