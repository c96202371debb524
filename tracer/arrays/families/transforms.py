"""The Fourier transforms of NumPy and of SciPy, as calls of NumPy's loops along one axis each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from tracer.arrays.computing.externs import (
    call_routine,
    for_each,
    in_memory,
    require_ndarrays,
    routine,
)
from tracer.arrays.computing.reductions import deliver
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.families.creation import copied
from tracer.arrays.registry import implements
from tracer.arrays.selecting.views import moveaxis
from tracer.arrays.values.arguments import as_array, items_of, to_axis, to_extent
from tracer.arrays.values.array import Array, empty
from tracer.arrays.values.elements import element, real_dtype
from tracer.arrays.values.layout import order_like
from tracer.arrays.values.scalars import index_of
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import DType, Expr, cast, const
from tracer.ir.program import If
from tracer.traces.refusals import Unsupported

_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def signal_of(a: Any) -> Array:
    require_ndarrays("a Fourier transform")
    array = as_array(a)
    if array.dtype == np.float16 or not array.ndim:
        raise Unsupported("a Fourier transform of float16, or of a number")
    current().check(index.at_least(array.count, 1), "a Fourier transform of nothing")
    return array


def scale_of(kind: str, norm: Any, points: Expr, dtype: DType) -> Expr | None:
    """The factor on the result of a transform, unless that is 1."""
    if not (norm is None or type(norm) is str) or norm not in _OPPOSITE:
        raise Unsupported("this norm of a Fourier transform")
    norm = _OPPOSITE[norm] if kind[0] == "i" else norm
    if norm in (None, "backward"):
        return None
    size = cast(points, dtype)
    root = element("sqrt", size) if norm == "ortho" else size
    return element("reciprocal", root)


def length_of(kind: str, array: Array, axis: int, n: Any) -> Expr:
    own = array.extents[axis]
    if n is not None:
        points = to_extent(n)
    else:
        points = index.mul(index.sub(own, 1), 2) if kind == "irfft" else own
    current().check(index.at_least(points, 1), "a Fourier transform of no points")
    return current().resolve(points)


def run_transform(
    kind: str, array: Array, axis: int, points: Expr, scale: Expr, order: Sequence[int] | None
) -> Array:
    """One of `fft`, `ifft`, `rfft` and `irfft`, in the precision of the scale."""
    builder, real = current(), scale.dtype
    if kind == "rfft" and array.dtype.kind == "c":
        builder.raises("a real transform of complex numbers")
    complex_, extents = np.result_type(real, 1j), list(array.extents)
    extents[axis] = index.add(index.quotient(points, 2), 1) if kind == "rfft" else points
    lines = moveaxis(in_memory(array, real if kind == "rfft" else complex_), axis, -1)
    factor = for_each(scale, lines.extents[:-1])
    result = empty(kind, real if kind == "irfft" else complex_, extents, order)
    operands = lines, factor, moveaxis(result, axis, -1)
    if kind != "rfft":
        call_routine(f"fft.{kind}", *operands)
        return result
    is_odd = builder.simplify(index.at_least(index.remainder(points, 2), 1))
    if (decided := builder.decide(is_odd)) is not None:
        call_routine(f"fft.rfft_n_{'odd' if decided else 'even'}", *operands)
        return result
    with builder.block() as odd:
        call_routine("fft.rfft_n_odd", *operands)
    with builder.block() as even:
        call_routine("fft.rfft_n_even", *operands)
    builder.emit(If(is_odd, tuple(odd), tuple(even)))
    return result


@cache
def _keeps_memory_order() -> bool:
    return np.fft.fft(np.ones((2, 2), order="F")).flags.f_contiguous


def _working_dtype(kind: str, given: DType, scale: DType | type) -> DType:
    """The precision of the loop that NumPy picks, which need not be that of the result."""
    ufunc = routine("fft.rfft_n_even" if kind == "rfft" else f"fft.{kind}").ufunc
    assert ufunc is not None
    try:
        return ufunc.resolve_dtypes((given, scale, None))[1]
    except TypeError as error:
        current().raises(error)


def _along(kind: str, array: Array, axis: int, n: Any, norm: Any) -> Array:
    points, real = length_of(kind, array, axis, n), np.result_type(real_dtype(array.dtype), 1.0)
    scale = scale_of(kind, norm, points, real)
    working = _working_dtype(kind, array.dtype, int if scale is None else real)
    scale = const(1, working) if scale is None else cast(scale, working)
    order = order_like(array) if _keeps_memory_order() else None
    result = run_transform(kind, array, axis, points, scale, order)
    dtype = real if kind == "irfft" else np.result_type(real, 1j)
    return result if result.dtype == dtype else copied(result, dtype)


def _one_dimension(kind: str) -> Callable[..., Any]:
    def transform(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
        array = signal_of(a)
        return deliver(_along(kind, array, to_axis(axis, array.ndim), n, norm), out)

    return transform


def _opposite(norm: Any) -> Any:
    return _OPPOSITE.get(norm, norm) if norm is None or type(norm) is str else norm


@implements(np.fft.hfft)
def hfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Array:
    array = apply_ufunc(np.conjugate, signal_of(a))
    return _along("irfft", array, to_axis(axis, array.ndim), n, _opposite(norm))


@implements(np.fft.ihfft)
def ihfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    array = signal_of(a)
    half = _along("rfft", array, to_axis(axis, array.ndim), n, _opposite(norm))
    return apply_ufunc(np.conjugate, half)


def axes_and_lengths(array: Array, s: Any, axes: Any) -> tuple[list[int], list[Any]]:
    """A length of None is the default for its axis."""
    is_listed = [x is None or isinstance(x, tuple | list | range) for x in (s, axes)]
    dims = [to_axis(axis, array.ndim) for axis in items_of(axes)] if axes is not None else None
    lengths = [] if s is None else list(items_of(s))
    if dims is None:
        dims = list(range(array.ndim))[-len(lengths) :]
    if not (all(is_listed) and dims) or len(set(dims)) < len(dims):
        raise Unsupported("these axes of a Fourier transform")
    if s is None:
        return dims, [None] * len(dims)
    if len(lengths) != len(dims) or any(n is None for n in lengths):
        raise Unsupported("these lengths of a Fourier transform")
    builder = current()
    for k, n in enumerate(lengths):
        if builder.ensure(index.equal(index_of(n), -1)):
            lengths[k] = array.extents[dims[k]]
        else:
            builder.check(index.at_least(index_of(n), 1), "a Fourier transform of no points")
    return dims, lengths


def _many_dimensions(kind: str, default_axes: Any) -> Callable[..., Any]:
    def transform(
        a: Any, s: Any = None, axes: Any = default_axes, norm: Any = None, out: Any = None
    ) -> Any:
        array = signal_of(a)
        if s is not None and axes is None:
            raise Unsupported("lengths without axes, of which NumPy warns")
        if out is not None and (s is not None or "r" in kind):
            raise Unsupported("out= of this Fourier transform")
        *others, last = zip(*axes_and_lengths(array, s, axes), strict=True)
        steps = [(kind.replace("r", ""), *other) for other in others]
        for name, axis, n in [*steps, (kind, *last)][:: 1 if kind == "irfft" else -1]:
            array = _along(name, array, axis, n, norm)
        return deliver(array, out)

    return transform


for _kind in ("fft", "ifft", "rfft", "irfft"):
    implements(getattr(np.fft, _kind))(_one_dimension(_kind))
    implements(getattr(np.fft, f"{_kind}2"))(_many_dimensions(_kind, (-2, -1)))
    implements(getattr(np.fft, f"{_kind}n"))(_many_dimensions(_kind, None))
