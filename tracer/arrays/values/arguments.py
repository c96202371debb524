"""Reading the arguments of NumPy calls: arrays, dtypes, axes and shapes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.elements import ask_numpy, cast_element, convert
from tracer.arrays.values.encoded import Encoded, NeedsEncoding, is_encoded
from tracer.arrays.values.inputs import MAX_RANK, is_supported
from tracer.arrays.values.scalars import (
    Scalar,
    expr_of,
    index_of,
    is_number,
    is_twin,
    scalar,
    static_int,
    type_of,
)
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.ir import index, ops
from tracer.ir.expr import BOOL, INDEX, DType, Expr, apply, cast, negation
from tracer.ir.index import AXES
from tracer.traces.refusals import Unsupported, Why

MISSING: Any = np._NoValue
MAX_LITERAL_ITEMS = 1024
MAX_EXTENT = 2**48


def to_dtype(spec: Any, default: DType | None = None) -> DType:
    """What a `dtype` argument means; None means `default`, or else float64."""
    if spec is None and default is not None:
        return default
    if not (spec is None or isinstance(spec, str | type | np.dtype | list | dict)):
        raise Unsupported(f"a dtype given as {type_of(spec).__name__}")
    dtype: DType = ask_numpy(np.dtype, spec)
    if is_encoded(dtype):
        raise NeedsEncoding(dtype)
    if not is_supported(dtype):
        raise Unsupported(f"the dtype {dtype}", Why.DTYPE)
    if is_twin(dtype):
        raise Unsupported(f"the dtype {dtype.type.__name__}", Why.DTYPE)
    return dtype


def dtype_of(value: Any) -> DType:
    """The dtype of an Array or a number; a Python number has its default one."""
    return value.dtype if isinstance(value, Array) else expr_of(value).dtype


def sample_of(value: Any) -> Any:
    """Something plain that promotes like an Array or a number."""
    if isinstance(value, Array):
        return np.ones(1, value.dtype)
    return value.type(1) if isinstance(value, Scalar) else value


def result_type(*values: Any) -> DType:
    return to_dtype(ask_numpy(np.result_type, *map(sample_of, values)))


def operand(value: Any) -> Any:
    """An Array or a number as it is, so that a Python number stays weak; a sequence as an Array."""
    return value if isinstance(value, Array) or is_number(value) else as_array(value)


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """`np.asarray(value)`. `dtype` applies only to what is not an Array yet."""
    if isinstance(value, Array):
        _check_listed(value, dtype)
        return value
    if isinstance(value, range):
        start, step = index_of(value.start), index_of(value.step)
        if dtype in (None, INDEX) and value and max(map(abs, (value.start, value.stop))) < 2**62:
            return define(
                "range", [index.of(len(value))], index.add(start, index.mul(step, AXES[0]))
            )
        if len(value) > MAX_LITERAL_ITEMS:
            raise Unsupported("an array of a long range")
    leaves: list[tuple[tuple[int, ...], Any]] = []
    extents = _gather_leaves(value, (), leaves)
    if dtype is None:
        dtypes = {dtype_of(leaf) for _, leaf in leaves}
        if any(
            type_of(v) is int and isinstance(v, Scalar) and v.expr.dtype != INDEX for _, v in leaves
        ):
            raise Unsupported("an array of a Python int whose dtype depends on its value")
        dtype = to_dtype(np.result_type(*dtypes) if dtypes else None)
    if is_number(value):
        own = isinstance(sample_of(value), np.generic)
        return define(
            "array", (), cast_element(expr_of(value), dtype) if own else convert(value, dtype)
        )
    result = empty("array", dtype, extents)
    for position, leaf in leaves:
        at = [*map(index.of, position), *AXES[: len(extents) - len(position)]]
        if isinstance(leaf, Array):
            _check_listed(leaf, dtype)
            item = cast_element(leaf.at(AXES[: leaf.ndim]), dtype)
        else:
            item = convert(leaf, dtype)
        result.write(extents[len(position) :], at, item)
    return result


def _check_listed(array: Array, dtype: DType | None) -> None:
    """NumPy casts an array's elements whatever they are, but a list's numbers have to fit."""
    if array.listed is None or dtype is None or np.can_cast(array.dtype, dtype):
        return
    with current().loops(array.extents) as at:
        convert(scalar(array.at(at), array.listed), dtype)


def _gather_leaves(
    value: Any, position: tuple[int, ...], leaves: list[tuple[tuple[int, ...], Any]]
) -> tuple[Expr, ...]:
    """Collect the numbers and Arrays in nested sequences; gives the extents of the whole."""
    if len(leaves) >= MAX_LITERAL_ITEMS or len(position) > MAX_RANK:
        raise Unsupported(f"an array of more than {MAX_LITERAL_ITEMS} listed items", Why.MANY_ITEMS)
    if isinstance(value, Array) or is_number(value):
        leaves.append((position, value))
        return value.extents if isinstance(value, Array) else ()
    if not (isinstance(value, tuple) or type(value) in (list, range)):
        raise Unsupported(f"{type_of(value).__name__} where NumPy expects an array")
    shapes = [_gather_leaves(item, (*position, k), leaves) for k, item in enumerate(value)]
    for shape in shapes[1:]:
        same_extents(shapes[0], shape, "setting an array element with a sequence")
    return (index.of(len(value)), *(shapes[0] if shapes else ()))


def same_extents(
    a: Sequence[Expr], b: Sequence[Expr], message: str, error: type[Exception] = ValueError
) -> None:
    """Go on only if two shapes are equal; otherwise NumPy raises this error."""
    builder = current()
    if len(a) != len(b):
        builder.raises(message)
    for one, other in zip(a, b, strict=True):
        if not builder.equate(one, other):
            if builder.is_fixed(index.sub(one, other)):
                builder.raises(message)
            builder.check(index.equal(one, other), raising(error, message))


def _no_bool(value: Any) -> Any:
    """Some functions of NumPy take one for an axis or a length, and most raise."""
    if type_of(value) is bool:
        raise Unsupported("an axis or a length that is a bool")
    return value


def to_axis(axis: Any, ndim: int) -> int:
    number = static_int(_no_bool(axis))
    if not -ndim <= number < ndim:
        current().raises(f"axis {number} is out of bounds for array of dimension {ndim}")
    return number % ndim


def to_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """An axis or a sequence of them, in the order given; None means all."""
    if axis is None:
        return tuple(range(ndim))
    axes = tuple(to_axis(a, ndim) for a in items_of(axis))
    if len(set(axes)) < len(axes):
        current().raises("repeated axis")
    return axes


def items_of(value: Any) -> Iterator[Any]:
    """The items of a sequence, or else the value alone."""
    many = isinstance(value, tuple | list | range) or (isinstance(value, Array) and value.ndim)
    return iter(value if many else (value,))


def to_extent(value: Any) -> Expr:
    """A length that the user gives. It is checked, so arithmetic on it cannot overflow."""
    builder, e = current(), index_of(_no_bool(value))
    builder.check(index.at_least(e, 0), raising(ValueError, "negative dimensions are not allowed"))
    if not _is_known_extent(e):
        builder.check(index.at_least(MAX_EXTENT, e), raising(MemoryError, "array is too big"))
    return builder.resolve(e)


def _is_known_extent(e: Expr) -> bool:
    return any(e in func.extents for func in current().effects.inputs)


def to_extents(shape: Any) -> list[Expr]:
    extents = [to_extent(n) for n in items_of(shape)]
    check_size(extents)
    return extents


def check_size(extents: Sequence[Expr]) -> None:
    """Go on only if the number of elements, and of their bytes, is far from overflowing."""
    builder = current()
    if len(extents) > MAX_RANK:
        raise Unsupported(f"an array of {len(extents)} dimensions")
    if len(extents) < 2 or any(
        sorted(map(id, extents)) == sorted(map(id, f.extents)) for f in builder.effects.inputs
    ):
        return
    too_big = raising(ValueError, "array is too big")
    size = extents[0]
    for extent in extents[1:]:
        builder.check(negation(apply(ops.MULTIPLY_OVERFLOWS, (size, extent), BOOL)), too_big)
        size = index.mul(size, extent)
    builder.check(index.at_least(2**58, size), too_big)


def check_device(device: Any) -> None:
    if not (device is None or (isinstance(device, str) and device == "cpu")):
        raise Unsupported("a device other than the CPU")


def item(value: Any) -> Any:
    """The only element of an Array, as a NumPy number; a number as it is."""
    if not isinstance(value, Array):
        return value
    same_extents([value.count], [index.ONE], "the array must have exactly one element")
    return scalar(value.at([index.ZERO] * value.ndim))


def truth(value: Any) -> Expr:
    if isinstance(value, Encoded):
        return value.truth()
    if isinstance(value, Array) and current().ensure(index.at_least(0, value.count)):
        raise Unsupported("the truth of an empty array")
    return cast(expr_of(item(value)), BOOL)


def unwrapped(array: Array) -> Any:
    """A result without dimensions becomes a scalar, as most NumPy functions have it."""
    return array if array.ndim else scalar(array.at(()))
