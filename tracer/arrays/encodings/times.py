"""datetime64 and timedelta64. NumPy chooses the units; the work is done on their counts."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tracer.arrays.computing.mapping import elementwise
from tracer.arrays.computing.reductions import check_all
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.encodings.clockwork import LOOPS
from tracer.arrays.encodings.units import NAT, rescaled
from tracer.arrays.selecting import indexing
from tracer.arrays.values.arguments import as_array, dtype_of, operand, sample_of, to_axis, truth
from tracer.arrays.values.array import Array
from tracer.arrays.values.elements import ask_numpy, cast_element, convert
from tracer.arrays.values.encoded import Encoded, is_encoded
from tracer.arrays.values.inputs import input_array, is_supported
from tracer.arrays.values.scalars import (
    Traced,
    found_in,
    input_scalar,
    is_number,
    is_python_number,
    scalar,
)
from tracer.ir.expansions.terms import Term, where
from tracer.ir.expr import INDEX, DType, Expr
from tracer.traces.encodings import as_ticks
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Source, Viewed


class Times(Encoded):
    """`plain` is an Array or a number of int64."""

    def __init__(self, plain: Any, dtype: DType) -> None:
        super().__init__(plain, dtype, np.ndarray if isinstance(plain, Array) else dtype.type)

    @property
    def extents(self) -> tuple[Expr, ...]:
        return self.plain.extents if isinstance(self.plain, Array) else ()

    def like(self, plain: Any) -> Times:
        return Times(plain, self.dtype)

    def get_item(self, key: Any) -> Times:
        return self.like(indexing.get_item(self.plain, key))

    def set_item(self, key: Any, value: Any) -> None:
        indexing.set_item(self.plain, key, _counts(value, self.dtype))

    def truth(self) -> Expr:
        return truth(self.plain) if self.dtype.kind == "m" else super().truth()

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name = function.__name__
        if isinstance(function, np.ufunc):
            if len(args) == function.nin and kwargs.keys() <= {"out"}:
                return _ufunc(function, *args, **kwargs)
        elif function in (np.datetime64, np.timedelta64):
            return make_scalar(function, *args, **kwargs)
        elif function in (getattr(np, name, None), getattr(np.ndarray, name, None)):
            is_plain = len(args) <= 3 and not kwargs.keys() & {"out", "initial", "where"}
            if is_plain and name in FUNCTIONS:
                return _fitting(FUNCTIONS[name], function, *args, **kwargs)
        raise self.refusal(name)


def input_of(source: Source, value: Any, name: str) -> Times:
    admit = input_array if isinstance(value, np.ndarray) else input_scalar
    return Times(admit(Viewed(source, as_ticks), as_ticks(value), name), value.dtype)


def _numpy(function: Any, *args: Any, **kwargs: Any) -> Any:
    return Traced.operations.call(function, args, kwargs)


def _fitting(rule: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        inspect.signature(rule).bind(function, *args, **kwargs)
    except TypeError:
        raise _refuse(f"{function.__name__} with these arguments") from None
    return rule(function, *args, **kwargs)


def _refuse(what: str) -> Unsupported:
    return Unsupported(f"{what} with dates or durations", Why.DTYPE)


# Conversions


def _literal(kind: type, text: str, *unit: Any) -> Times:
    if text.strip().lower() in ("now", "today") or text[10:].strip("0123456789:.T "):
        raise _refuse("the clock or a time zone")
    value = ask_numpy(kind, text, *unit)
    return Times(as_ticks(value), value.dtype)


def _counts(value: Any, dtype: DType) -> Any:
    """Times, integers, a text or a list of those, in this unit."""
    if isinstance(value, list | tuple):
        return [_counts(item, dtype) for item in value]
    value = _literal(dtype.type, value) if type(value) is str else value
    if isinstance(value, Times) and value.dtype.kind == dtype.kind:
        is_checked = not isinstance(value.plain, Array) and np.datetime_data(dtype)[0] == "generic"
        if is_checked and value.dtype != dtype:
            raise _refuse("dropping a unit")
        if value.dtype == dtype:
            return value.plain
        convert_one = partial(rescaled, source=value.dtype, goal=dtype)
        return elementwise(
            "rescaled", convert_one, value.plain, keep_array=value.type is np.ndarray
        )
    is_plain = is_number(value) or isinstance(value, Array)
    if not (is_plain and np.can_cast(dtype_of(value), INDEX)) or dtype == np.dtype("M8"):
        raise _refuse("this conversion")
    return value


def _with_unit(dtype: DType, value: Any) -> DType:
    """A dtype without a unit takes that of the values."""
    found = [x.dtype for x in found_in(Encoded, value) if x.dtype.kind == dtype.kind]
    if np.datetime_data(dtype)[0] != "generic":
        return dtype
    if not found and not (is_number(value) or isinstance(value, Array)):
        raise _refuse("a unit that depends on the values")
    result: DType = ask_numpy(np.result_type, dtype, *found)
    return result


def make_scalar(kind: type, value: Any = None, *unit: Any) -> Times:
    """`np.datetime64(value, unit)` or `np.timedelta64(value, unit)`."""
    if not all(type(part) is str for part in unit):
        raise _refuse("this unit")
    if type(value) is str:
        return _literal(kind, value, *unit)
    if isinstance(value, Times) and value.type is kind:
        dtype = ask_numpy(kind, np.zeros((), value.dtype)[()], *unit).dtype
    elif is_number(value):
        dtype = ask_numpy(kind, sample_of(value), *unit).dtype
    else:
        raise _refuse("this conversion")
    return Times(scalar(convert(_counts(value, dtype), INDEX)), dtype)


def _asked(spec: Any) -> DType:
    if not isinstance(spec, str | type | np.dtype):
        raise _refuse("this dtype")
    dtype: DType = ask_numpy(np.dtype, spec)
    if not (is_supported(dtype) or (is_encoded(dtype) and dtype.kind in "mM")):
        raise _refuse(f"the dtype {dtype}")
    return dtype


def _astype(_: Any, a: Any, dtype: Any, *, copy: Any = True) -> Any:
    goal, method = _asked(dtype), np.ndarray.astype
    if copy is not True:
        raise _refuse("astype without a copy")
    if goal.kind not in "mM":
        if goal.kind not in "iuf":
            raise _refuse(f"a cast to {goal}")
        plain, result = a.plain, None
    else:
        goal, result = INDEX, _with_unit(goal, a)
        plain = _counts(a, result)
    if isinstance(plain, Array):
        plain = _numpy(method, plain, goal)
    else:
        plain = elementwise("astype", partial(cast_element, dtype=goal), plain)
    return plain if result is None else Times(plain, result)


def _view(_: Any, a: Any, dtype: Any) -> Any:
    plain, goal = _plain(a), _asked(dtype)
    if dtype_of(plain) != INDEX or not (goal == INDEX or goal.kind in "mM"):
        raise _refuse("this view")
    plain = _numpy(np.ndarray.view, plain) if isinstance(plain, Array) else plain
    return plain if goal == INDEX else Times(plain, goal)


def _array(function: Any, value: Any, dtype: Any = None) -> Any:
    goal = _common(value) if dtype is None else _asked(dtype)
    if goal.kind not in "mM":
        raise _refuse(f"an array of {goal}")
    goal = _with_unit(goal, value)
    plain = _numpy(function, _counts(value, goal), INDEX)
    is_same = isinstance(value, Times) and plain is value.plain
    if not is_same and plain is value:  # the integers that it was given
        plain = _numpy(np.copy, plain)
    return value if is_same else Times(plain, goal)


def _full(function: Any, shape: Any, fill_value: Any, dtype: Any = None) -> Times:
    if function is np.full_like and dtype is None and not isinstance(shape, Times):
        raise _refuse("full_like of numbers")
    like = shape if function is np.full_like else fill_value
    fill: Times = _array(np.array, fill_value, like.dtype if dtype is None else dtype)
    return fill.like(_numpy(function, _plain(shape), fill.plain, INDEX))


def _blank(function: Any, shape: Any, dtype: Any = None, **options: Any) -> Any:
    goal = shape.dtype if dtype is None else _asked(dtype)
    if goal.kind not in "mM":
        return _numpy(function, _plain(shape), goal, **options)
    return Times(_numpy(function, _plain(shape), INDEX, **options), goal)


def _plain(value: Any) -> Any:
    return value.plain if isinstance(value, Times) else value


def create(dtype: DType, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if function.__name__ not in _MAKERS:
        raise _refuse(function.__name__)
    return Times(np.int64(0), dtype).call(function, args, kwargs)


# Ufuncs


def _ufunc(ufunc: np.ufunc, *args: Any, out: Any = None) -> Any:
    operands = [x if isinstance(x, Times) else operand(x) for x in args]
    given = [x.dtype if isinstance(x, Times) else dtype_of(x) for x in operands]
    if not any(isinstance(x, Times) for x in operands) or not isinstance(out, Times | None):
        raise _refuse(f"{ufunc.__name__} into another dtype")
    if ufunc.nout != 1:
        raise _refuse(ufunc.__name__)
    try:
        *loop, result = ufunc.resolve_dtypes((*given, None))
    except (TypeError, ValueError, OverflowError):  # `==` has an answer even then
        raise _refuse(f"{ufunc.__name__} of these dtypes") from None
    kinds = "".join("t" if dtype.kind in "mM" else dtype.kind for dtype in loop)
    if (ufunc.__name__, kinds) not in LOOPS:
        raise _refuse(ufunc.__name__)
    plain = [
        convert(x, INDEX) if is_python_number(x) and k != "f" else _plain(x)
        for x, k in zip(operands, kinds, strict=True)
    ]
    if ufunc is np.floor_divide and kinds == "tt":
        for x in plain:
            check_all(apply_ufunc(np.not_equal, x, NAT), "NaT in a floor division")

    def compute(*elements: Expr) -> Expr:
        terms = [Term(_in_loop(*parts)) for parts in zip(elements, given, loop, strict=True)]
        value: Expr = LOOPS[ufunc.__name__, kinds](*terms).expr
        return value

    value = elementwise(ufunc.__name__, compute, *plain)
    value = Times(value, result) if result.kind in "mM" else value
    if out is None:
        return value
    if (
        out.type is not np.ndarray
        or not np.can_cast(result, out.dtype, "same_kind")
        or value.ndim > out.ndim
    ):
        raise _refuse(f"{ufunc.__name__} into another dtype")
    out.set_item(..., value)
    return out


def _in_loop(e: Expr, given: DType, wanted: DType) -> Expr:
    if given.kind in "mM":
        return rescaled(e, given, wanted)
    return cast_element(e, INDEX if wanted.kind in "mM" else wanted)


# Other functions


def _common(*values: Any) -> DType:
    """The dtype of Times that NumPy puts together. Anything else among them is refused."""
    pending, found = [*values], []
    for value in pending:
        if isinstance(value, list | tuple):
            pending += value
        elif isinstance(value, Times):
            found.append(value.dtype)
        else:
            raise _refuse("mixing other values")
    if len({dtype.kind for dtype in found}) != 1:
        raise _refuse("mixing both kinds")
    result: DType = ask_numpy(np.result_type, *found)
    return result


def _on_counts(function: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(a, Times) or [*found_in(Encoded, (args, kwargs))] or "dtype" in kwargs:
        raise _refuse(f"{function.__name__} with these arguments")
    is_method = function is not getattr(np, function.__name__, None)
    return _numpy(function, as_array(a.plain) if is_method else a.plain, *args, **kwargs)


def _moved(function: Any, a: Times, *args: Any, **kwargs: Any) -> Times:
    return a.like(_on_counts(function, a, *args, **kwargs))


def _shifted(a: Any, by: int) -> Any:
    """One less makes NaT the greatest count, where NumPy sorts it, and keeps the others' order."""
    if not isinstance(a, Times):
        raise _refuse("these arguments")
    return a.like(
        elementwise(
            "shifted", lambda e: (Term(e) + by).expr, a.plain, keep_array=a.type is np.ndarray
        )
    )


def _ranked(function: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    return _on_counts(function, _shifted(a, -1), *args, **kwargs)


def _ordered(function: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    if function is np.ndarray.sort:
        return a.set_item(..., _ordered(np.sort, a, *args, **kwargs))
    found = _ranked(function, a, *args, **kwargs)
    if isinstance(found, tuple):  # `unique` with its counts
        return _shifted(a.like(found[0]), 1), *found[1:]
    return _shifted(a.like(found), 1)


def _search(function: Any, a: Any, v: Any, side: Any = "left") -> Any:
    dtype = _common(a, v)
    table, keys = (_counts(x, dtype) for x in (a, v))
    if isinstance(table, Array) and table.ndim == 1 and not isinstance(keys, list):
        table, keys = (_shifted(Times(x, dtype), -1).plain for x in (table, keys))
        return _numpy(np.searchsorted, table, keys, side)
    raise _refuse("searchsorted with these arguments")


def _total(function: Any, a: Any, axis: Any = None) -> Times:
    if not isinstance(a, Times) or a.dtype.kind != "m":
        raise _refuse(f"{function.__name__} of dates")
    missing = _on_counts(function, a.like(apply_ufunc(np.equal, a.plain, NAT)), axis=axis)
    total = _on_counts(function, a, axis=axis)
    return a.like(
        elementwise("total", lambda n, t: where(Term(n) > 0, NAT, Term(t)).expr, missing, total)
    )


def _mean(_: Any, a: Any, axis: Any = None) -> Any:
    total, count = _total(np.sum, a, axis), _numpy(np.size, a.plain, axis)
    check_all(apply_ufunc(np.greater, count, 0), "the mean of no durations")
    return _ufunc(np.divide, total, count)


def _diff(_: Any, a: Any, *, axis: Any = -1) -> Any:
    if not (isinstance(a, Times) and a.ndim):
        raise _refuse("diff with these arguments")
    ahead = (slice(None),) * to_axis(axis, a.ndim)
    return _ufunc(
        np.subtract, a.get_item((*ahead, slice(1, None))), a.get_item((*ahead, slice(-1)))
    )


def _ptp(_: Any, a: Any, axis: Any = None) -> Any:
    return _ufunc(np.subtract, _ordered(np.max, a, axis), _moved(np.min, a, axis))


def _joined(function: Any, arrays: Any, axis: Any = 0) -> Times:
    dtype = _common(arrays)
    return Times(_numpy(function, _counts(arrays, dtype), axis), dtype)


def _append(_: Any, arr: Any, values: Any) -> Times:
    dtype = _common(arr, values)
    return Times(_numpy(np.append, *_counts([arr, values], dtype)), dtype)


def _where(_: Any, condition: Any, x: Any, y: Any) -> Times:
    dtype = _common(x, y)
    return Times(_numpy(np.where, operand(condition), *_counts([x, y], dtype)), dtype)


def _clip(_: Any, a: Any, low: Any, high: Any) -> Any:
    _common(a, low, high)
    return _ufunc(np.minimum, _ufunc(np.maximum, a, low), high)


def _arange(_: Any, start: Any, stop: Any, step: Any = 1) -> Times:
    kind = _common(start, stop).kind
    is_timed = isinstance(step, Times) and step.dtype.kind == "m"
    dtype = ask_numpy(np.result_type, start.dtype, stop.dtype, *([step.dtype] if is_timed else []))
    steps = np.dtype(dtype.str.replace("M", "m", 1)) if kind == "M" else dtype
    counts = [*_counts([start, stop], dtype), _counts(step, steps)]
    for count in counts:
        check_all(apply_ufunc(np.not_equal, count, NAT), "a range with NaT")
    return Times(_numpy(np.arange, *counts, dtype=INDEX), dtype)


_MAKERS: dict[str, Callable[..., Any]] = {
    "astype": _astype,
    "view": _view,
    "array": _array,
    "asarray": _array,
    "full": _full,
    "full_like": _full,
    "zeros": _blank,
    "zeros_like": _blank,
    "empty": _blank,
    "empty_like": _blank,
}
# NaT is the least count, which is just what `min` needs.
_MOVERS = """copy reshape ravel flatten transpose swapaxes squeeze expand_dims broadcast_to flip
    roll repeat tile take min amin"""
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_MAKERS,
    **dict.fromkeys(_MOVERS.split(), _moved),
    **dict.fromkeys(("shape", "ndim", "size", "argmin"), _on_counts),
    **dict.fromkeys(("argmax", "argsort"), _ranked),
    **dict.fromkeys(("max", "amax", "sort", "unique"), _ordered),
    **dict.fromkeys(("sum", "cumsum"), _total),
    **dict.fromkeys(("concatenate", "stack"), _joined),
    "searchsorted": _search,
    "mean": _mean,
    "diff": _diff,
    "ptp": _ptp,
    "append": _append,
    "where": _where,
    "clip": _clip,
    "arange": _arange,
}
