"""New arrays: from a shape, a range, nested sequences, or another array."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tracer.arrays.computing.mapping import elementwise, elementwise_into, unchanged
from tracer.arrays.registry import FUNCTIONS, implements, numpy_accepts
from tracer.arrays.selecting.indexing import assign
from tracer.arrays.selecting.overlapping import check_masked_copy
from tracer.arrays.selecting.views import expand_dims, real
from tracer.arrays.values.arguments import (
    MAX_EXTENT,
    as_array,
    check_device,
    dtype_of,
    operand,
    sample_of,
    to_dtype,
    to_extents,
    unwrapped,
)
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.broadcasting import without_leading_ones
from tracer.arrays.values.elements import FLOAT, ask_numpy, cast_element, convert, element, fits
from tracer.arrays.values.layout import is_contiguous, order_like, plain_order
from tracer.arrays.values.scalars import (
    index_of,
    is_number,
    is_python_number,
    static_bool,
    static_int,
    type_of,
)
from tracer.arrays.values.selection import is_lazy
from tracer.building import cautions
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expr import BOOL, INDEX, DType, Expr, all_of, cast, const, where
from tracer.ir.index import AXES
from tracer.traces.refusals import Unsupported


def _new(
    name: str, fill: int | None, dtype: DType, extents: Sequence[Expr], order: list[int]
) -> Array:
    if fill is None:
        return empty(name, dtype, extents, order)
    return define(name, extents, const(fill, dtype), order)


def _from_shape(name: str, fill: int | None) -> Callable[..., Array]:
    def create(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Array:
        check_device(device)
        extents = to_extents(shape)
        return _new(name, fill, to_dtype(dtype), extents, plain_order(order, len(extents)))

    return create


def _from_model(name: str, fill: int | None) -> Callable[..., Array]:
    def create(
        a: Any,
        dtype: Any = None,
        order: Any = "K",
        subok: Any = True,
        shape: Any = None,
        *,
        device: Any = None,
    ) -> Array:
        check_device(device)
        model = as_array(a)
        extents = model.extents if shape is None else to_extents(shape)
        if len(extents) == model.ndim:
            layout = order_like(model, order)
        else:
            layout = plain_order("C" if order == "K" else order, len(extents))
        return _new(name, fill, to_dtype(dtype, model.dtype), extents, layout)

    return create


uninitialised = implements(np.empty)(_from_shape("empty", None))
zeros = implements(np.zeros)(_from_shape("zeros", 0))
ones = implements(np.ones)(_from_shape("ones", 1))
empty_like = implements(np.empty_like)(_from_model("empty", None))
zeros_like = implements(np.zeros_like)(_from_model("zeros", 0))
ones_like = implements(np.ones_like)(_from_model("ones", 1))


@implements(np.ndarray)
def _ndarray(shape: Any, dtype: Any = None, *, order: Any = None) -> Array:
    return uninitialised(shape, dtype, order)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    source, mask = operand(src), where if where is True else operand(where)
    if not isinstance(dst, Array) or dtype_of(mask) != BOOL:
        raise Unsupported("these arguments of copyto")
    if dtype_of(source).kind == "c" and dst.dtype.kind not in "cb":
        raise Unsupported("a cast that discards an imaginary part")
    sample = type_of(source)(1) if is_number(source) else sample_of(source)
    ask_numpy(np.copyto, np.empty(1, dst.dtype), sample, casting)
    if type_of(source) is int and not numpy_accepts(np.full, 1, 256, np.uint8):  # so it is weak
        source = convert(source, dst.dtype)
    elif isinstance(source, Array):
        source = without_leading_ones(source, dst.ndim)
        if mask is True and dst.ndim == 1:
            return assign(dst, source)
    check_masked_copy(dst, source, mask)
    elementwise_into(dst, unchanged, source, where=mask)


@implements(np.full)
def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Array:
    value = operand(fill_value)
    if dtype is None and type_of(value) is int and dtype_of(value) != INDEX:
        raise Unsupported("an array of a Python int whose dtype depends on its value")
    result = uninitialised(shape, dtype_of(value) if dtype is None else dtype, order, device=device)
    copyto(result, value, "unsafe")
    return result


@implements(np.full_like)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    result = empty_like(a, dtype, order, subok, shape, device=device)
    copyto(result, fill_value, "unsafe")
    return result


@implements(method="fill")
def fill(a: Any, value: Any, /) -> None:
    if not (isinstance(a, Array) and is_number(value)):
        raise Unsupported("fill with other than a number")
    a.check_writeable()
    assign(a, value)


def copied(array: Array, dtype: DType | None = None, order: Any = "K") -> Array:
    compute = partial(cast_element, dtype=dtype or array.dtype)
    layout = None if is_lazy(array) and array.ndim == 1 else order_like(array, order)
    result: Array = elementwise("copy", compute, array, keep_array=True, order=layout)
    return result


def _has_order(array: Array, order: Any) -> bool:
    if order in (None, "K", "k") or (is_lazy(array) and array.ndim == 1):
        return True
    if order in ("A", "a"):
        raise Unsupported("order='A' without a copy")
    return is_contiguous(array, order)


@implements(np.array)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: Any = False,
    ndmin: Any = 0,
) -> Array:
    copy = None if copy is None else static_bool(copy)
    result = as_array(object, None if dtype is None else to_dtype(dtype))
    dtype, is_new = to_dtype(dtype, result.dtype), result is not object
    if (copy and not is_new) or dtype != result.dtype or not _has_order(result, order):
        result, is_new = copied(result, dtype, order), True
    if is_new and copy is False:
        current().raises("unable to avoid a copy while creating an array as requested")
    missing = static_int(ndmin) - result.ndim
    return expand_dims(result, range(missing)) if missing > 0 else result


@implements(np.asarray, np.asanyarray)
def asarray(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None
) -> Array:
    check_device(device)
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.copy)
def copy(a: Any, order: Any = "K", subok: Any = False) -> Array:
    return array(a, order=order)


@implements(method="copy")
def _copy_method(a: Any, order: Any = "C") -> Any:
    return copied(a, order=order or "C") if isinstance(a, Array) else a


@implements(method="astype")
def astype(
    a: Any,
    dtype: Any,
    order: Any = "K",
    casting: Any = "unsafe",
    subok: Any = True,
    copy: Any = True,
) -> Any:
    dtype = to_dtype(dtype)
    if not ask_numpy(np.can_cast, dtype_of(a), dtype, casting):
        current().raises(f"cannot cast from {dtype_of(a)} to {dtype} under the rule {casting!r}")
    if dtype_of(a).kind == "c" and dtype.kind not in "cb":
        cautions.discards_imaginary_part()
        a, copy = real(a), True
    if not isinstance(a, Array):
        return elementwise("astype", partial(cast_element, dtype=dtype), a)
    return array(a, dtype, copy=static_bool(copy) or None, order=order)


@implements(np.astype)
def _astype_function(x: Any, dtype: Any, /, *, copy: Any = True, device: Any = None) -> Any:
    check_device(device)
    if not isinstance(x, Array):
        ask_numpy(np.astype, type_of(x)(1) if is_number(x) else None, FLOAT)
    return astype(x, dtype, copy=copy)


def _scalar_type(dtype: DType, value: Any = 0, /) -> Any:
    if is_python_number(value):
        return elementwise("convert", unchanged, convert(value, dtype))
    if is_number(value):
        return astype(value, dtype)
    return unwrapped(asarray(value, dtype))


# By size, since a C long has 32 bits on Windows.
_NUMBERS = map(np.dtype, (*"?bBhH", "i4", "u4", "i8", "u8", *"efdFD"))
FUNCTIONS.update({dtype.type: partial(_scalar_type, dtype) for dtype in _NUMBERS})


@implements(np.arange)
def arange(*args: Any, dtype: Any = None, device: Any = None, **named: Any) -> Array:
    check_device(device)
    if len(args) == 4 and dtype is None:
        *given, dtype = args
        args = tuple(given)
    bounds = dict(zip(("start", "stop", "step"), args, strict=False))
    if len(args) > 3 or not named.keys() <= {"start", "stop", "step"} - bounds.keys():
        raise Unsupported("these arguments of arange")
    bounds = {name: value for name, value in (bounds | named).items() if value is not None}
    if "stop" not in bounds and args:
        bounds["stop"] = bounds.pop("start", None)
    start, stop, step = bounds.get("start", 0), bounds.get("stop"), bounds.get("step", 1)
    if not all(map(is_number, (start, stop, step))):
        raise Unsupported("arange of other than numbers")
    natural = np.result_type(INDEX, *map(dtype_of, (start, stop, step)))
    dtype = to_dtype(dtype, natural)
    if natural == INDEX and dtype.kind in "iuf":
        return _integer_range(start, stop, step, dtype)
    if dtype.kind != "f" or any(dtype_of(x) not in (INDEX, FLOAT) for x in (start, stop, step)):
        raise Unsupported("arange of these types")
    return _float_range(convert(start, FLOAT), convert(stop, FLOAT), convert(step, FLOAT), dtype)


def _integer_range(start: Any, stop: Any, step: Any, dtype: DType) -> Array:
    builder = current()
    if not (type(start) is type(step) is int and (start, step) == (0, 1)) and any(
        dtype_of(x) != INDEX for x in (start, stop, step)
    ):
        _check_narrow_bounds(start, stop, step)
    first, end, stride = (index_of(x) for x in (start, stop, step))
    for e in (first, end, stride):
        builder.check(index.within(e, -(2**61), 2**61), "arange of numbers beyond 2**61")
    sign = -1 if builder.ensure(index.less(stride, 0)) else 1
    size = index.mul(stride, sign)
    builder.check(index.at_least(size, 1), "the step of arange is zero or changes sign")
    length = index.mul(index.sub(end, first), sign)
    if not builder.ensure(index.at_least(length, 0)):
        length = index.maximum(length, 0)
    builder.check(index.at_least(MAX_EXTENT, length), "arange over more than 2**48 numbers")
    length = length if size is index.ONE else index.ceil_quotient(length, size)
    value = index.add(first, index.mul(stride, AXES[0]))
    if dtype.kind == "f" and dtype != FLOAT:
        return _filled_range(length, cast(first, FLOAT), cast(stride, FLOAT), dtype)
    if dtype.kind != "f" and dtype != INDEX:  # NumPy checks the first two, and lets the rest wrap
        valid = all_of(fits(first, dtype), fits(index.add(first, stride), dtype))
        builder.check(valid, "arange starts outside its dtype's range")
    return define("arange", [length], cast(value, dtype))


def _check_narrow_bounds(start: Any, stop: Any, step: Any) -> None:
    """NumPy finds the length in the bounds' own dtypes, where it might wrap."""
    first, end, stride = (index_of(x) for x in (start, stop, step))
    for other, result in ((stop, index.sub(end, first)), (step, index.add(first, stride))):
        dtype = np.result_type(*(type_of(x)(1) for x in (start, other)))
        if dtype.kind not in "iu":
            raise Unsupported("arange of these types")
        valid = all_of(*(fits(e, dtype) for e in (first, index_of(other), result)))
        current().check(valid, "an arange whose length wraps in the dtype of its bounds")


def _float_range(start: Expr, stop: Expr, step: Expr, dtype: DType) -> Array:
    builder = current()
    builder.check(element("not_equal", step, 0), raising(ZeroDivisionError, "division by zero"))
    distance = element("subtract", stop, start)
    steps = element("divide", distance, step)
    ordinary = element("logical_xor", element("equal", steps, 0), element("not_equal", distance, 0))
    builder.check(
        all_of(element("less", element("fabs", steps), MAX_EXTENT), ordinary),
        "arange of extreme numbers",
    )
    return _filled_range(index.maximum(cast(element("ceil", steps), INDEX), 0), start, step, dtype)


def _filled_range(length: Expr, start: Expr, step: Expr, dtype: DType) -> Array:
    """NumPy stores the first two elements and extends them by their rounded difference."""
    first, second = cast(start, dtype), cast(element("add", start, step), dtype)
    working = np.promote_types(dtype, np.float32)
    base = cast(first, working)
    delta = element("subtract", cast(second, working), base)
    later = element("add", base, element("multiply", cast(AXES[0], working), delta))
    early = where(index.at_least(AXES[0], 1), second, first)
    return define("arange", [length], where(index.at_least(AXES[0], 2), cast(later, dtype), early))
