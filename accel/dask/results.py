"""A call's result from its result expression, with Dask arrays in the place of NumPy's."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask.array as da
import numpy as np

from accel.dask import NotChunkable
from accel.interop.library import leaves
from tracer.arrays.lazy import computed
from tracer.arrays.values.scalars import PYTHON_DTYPES
from tracer.traces import replay
from tracer.traces.results import Call, Constant, Output, Passed, ResultExpr, TupleOf, new_instance
from tracer.traces.sources import Viewed
from tracer.traces.views import rebuild_view

_ONLY_HOLD = list, dict, tuple.__new__, new_instance  # they do not look at their items


class Owner:
    """A Dask array, and the strides in elements that the trace takes it to have."""

    def __init__(self, array: Any, strides: Sequence[int]) -> None:
        self.array, self.strides = array, strides


def prepare(
    result_expr: ResultExpr, values: Sequence[Any], binding: replay.Binding
) -> Callable[[], Any]:
    """What gives the result. `values` are those of the Exit: Owners, NumPy inputs and numbers.

    It computes those that the plain function would, such as `float(x.sum())`, and no others.
    """
    lazy = _build(result_expr, values, binding)
    wanted = sorted({k for k in _computed_in(result_expr) if isinstance(values[k], Owner)})

    def finish() -> Any:
        ready = list(values)
        for k, data in zip(wanted, da.compute(*(values[k].array for k in wanted)), strict=True):
            ready[k] = _laid_out(np.asarray(data), values[k].strides)
        return _build(result_expr, ready, binding)

    return finish if wanted else lambda: lazy


def _computed_in(result_expr: ResultExpr) -> Iterator[int]:
    match result_expr:
        case Output(position, kind) if kind in PYTHON_DTYPES:
            yield position
        case Call(function, (Output(position),)) if function is computed:
            yield position
        case TupleOf(parts) | Call(_, parts):
            for part in parts:
                yield from _computed_in(part)


def _laid_out(array: np.ndarray[Any, Any], strides: Sequence[int]) -> np.ndarray[Any, Any]:
    order = sorted(range(array.ndim), key=lambda dim: -strides[dim])
    return np.asarray(array.transpose(order), order="C").transpose(np.argsort(order))


def _build(result_expr: ResultExpr, values: Sequence[Any], binding: replay.Binding) -> Any:
    done: dict[ResultExpr, Any] = {}

    def owner(part: ResultExpr) -> Any:
        if isinstance(part, Passed) and isinstance(part.source, Viewed):
            described = binding.value(part.source)
            strides = [stride // described.itemsize for stride in described.strides]
            return Owner(binding.value(part.source.base), strides)
        if isinstance(part, Call) and part.function is computed:
            return owner(part.args[0])
        if isinstance(part, Output):
            return values[part.position]
        return replay.build(part, (), binding)

    def make(part: ResultExpr) -> Any:
        match part:
            case TupleOf(items):
                return tuple(map(built, items))
            case Call(function, (base, *args)) if function is rebuild_view:
                array, details = owner(base), [built(arg) for arg in args]
                return (_view if isinstance(array, Owner) else function)(array, *details)
            case Call(function, (value,)) if function is computed:
                return built(value)
            case Call(function, args):
                arguments = [built(arg) for arg in args]
                are_lazy = (hasattr(type(x), "__dask_graph__") for x in leaves(arguments))
                if function not in _ONLY_HOLD and any(are_lazy):
                    raise NotChunkable("it makes text or a Python object from the data")
                return function(*arguments)
            case Constant(value):
                return value
        value = owner(part)
        if isinstance(value, Owner):
            return value.array
        return (
            part.type(value) if isinstance(part, Output) and part.type is not np.ndarray else value
        )

    def built(part: ResultExpr) -> Any:
        if part not in done:
            done[part] = make(part)
        return done[part]

    return built(result_expr)


def _view(
    owner: Owner,
    whole: bool,
    dtype: np.dtype[Any],
    start: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    writeable: bool,
) -> Any:
    """The slices and the transposition, or else the reshaping, that give these addresses."""
    array, size = owner.array, owner.array.dtype.itemsize
    if whole:
        return array
    refusal = NotChunkable("it returns a view that is no slice, transposition or reshaping")
    if array.dtype.kind == "c" and 2 * dtype.itemsize == size and dtype.kind == "f":
        array = array.imag if start % size else array.real
        start -= start % size
    if any(stride % size for n, stride in zip(shape, strides, strict=True) if n > 1):
        raise refusal
    if dtype != array.dtype or 0 in shape:
        raise refusal
    dims = [dim for dim in range(array.ndim) if array.shape[dim] > 1]
    dims.sort(key=lambda dim: -owner.strides[dim])
    key: list[Any] = [0] * array.ndim
    offset = start // size
    for dim in dims:
        key[dim], offset = divmod(offset, owner.strides[dim])
    moving = [(n, stride // size) for n, stride in zip(shape, strides, strict=True) if n > 1]
    order: list[int] = []
    for n, stride in moving:
        dim = next((d for d in dims if stride and stride % owner.strides[d] == 0), -1)
        if dim < 0 or dim in order:
            break
        step = stride // owner.strides[dim]
        if not 0 <= (last := key[dim] + step * (n - 1)) < array.shape[dim]:
            break
        stop = last + (1 if step > 0 else -1)
        key[dim] = slice(key[dim], None if stop < 0 else stop, step)
        order.append(dim)
    else:
        moved = array[tuple(key)].transpose([sorted(order).index(dim) for dim in order])
        return moved[tuple(slice(None) if n > 1 else None for n in shape)]
    dense = all(s == math.prod(n for n, _ in moving[k + 1 :]) for k, (_, s) in enumerate(moving))
    if dense and not start and math.prod(shape) == array.size:
        units = [dim for dim in range(array.ndim) if dim not in dims]
        return array.transpose(units + dims).reshape(shape)
    raise refusal
