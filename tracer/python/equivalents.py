"""Library functions in plain Python, to be walked like the user's code."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np


def only_if(condition: Any) -> None:
    """The walker leaves the call to the library unless this holds."""


def enumerate_(iterable: Iterable[Any], count: int) -> Iterator[Any]:
    for item in iterable:
        yield count, item
        count += 1


def map_(function: Callable[..., Any], iterable: Iterable[Any]) -> Iterator[Any]:
    for item in iterable:
        yield function(item)


def keys_of(key: Callable[..., Any], items: list[Any]) -> list[Any]:
    return [key(item) for item in items]


def filter_(function: Any, iterable: Iterable[Any], /) -> Iterator[Any]:
    for item in iterable:
        if item if function is None else function(item):
            yield item


def chain(*iterables: Iterable[Any]) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


def starmap(function: Callable[..., Any], iterable: Iterable[Any], /) -> Iterator[Any]:
    for args in iterable:
        yield function(*args)


def count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


def repeat(object: Any, times: Any = None) -> Iterator[Any]:
    if times is None:
        while True:
            yield object
    else:
        for _ in range(times):
            yield object


def accumulate(iterable: Iterable[Any], func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    total, combine = initial, operator.add if func is None else func
    if total is not None:
        yield total
    for item in iterable:
        total = item if total is None else combine(total, item)
        yield total


def pairwise(iterable: Iterable[Any]) -> Iterator[Any]:
    last: tuple[Any, ...] = ()
    for item in iterable:
        if last:
            yield last[0], item
        last = (item,)


def pairs(pool: Any) -> Iterator[Any]:
    for i in range(len(pool)):
        for j in range(i + 1, len(pool)):
            yield pool[i], pool[j]


def triples(pool: Any) -> Iterator[Any]:
    for i in range(len(pool)):
        for j in range(i + 1, len(pool)):
            for k in range(j + 1, len(pool)):
                yield pool[i], pool[j], pool[k]


def _with_positions(array: Any) -> Iterator[Any]:
    for position in np.ndindex(array.shape):
        yield position, array[position]


def ndenumerate(arr: Any) -> Iterator[Any]:
    return _with_positions(np.asarray(arr))


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = np.asanyarray(x)
    is_single = np.isscalar(condlist) or not (
        isinstance(condlist[0], list | np.ndarray) or x.ndim == 0
    )
    conditions = [np.array(c, dtype=bool) for c in ([condlist] if is_single else condlist)]
    if len(conditions) == len(funclist) - 1:
        otherwise = ~conditions[0]
        for condition in conditions[1:]:
            otherwise = otherwise & ~condition
        conditions.append(otherwise)
    if len(conditions) != len(funclist) or any(c.shape != conditions[0].shape for c in conditions):
        raise ValueError("the conditions and the functions do not match")
    y = np.zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        if not callable(piece):
            y[condition] = piece
        elif x.size > 0 and condition.any():
            y[condition] = piece(x[condition], *args, **kw)
    return y


def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    lines = np.moveaxis(np.asarray(arr), axis, -1)
    outer, axis = lines.shape[:-1], axis % lines.ndim
    if lines.size == 0 and 0 in outer:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    origin: Any = (0,) * len(outer)
    first = np.asarray(func1d(lines[(*origin, ...)], *args, **kwargs))
    results = np.zeros_like(first, shape=outer + first.shape)
    results[origin] = first
    if len(outer) == 1:
        for row in range(1, outer[0]):
            results[row] = np.asarray(func1d(lines[row], *args, **kwargs))
    else:
        for position in np.ndindex(outer):
            if position != origin:
                results[position] = np.asarray(func1d(lines[position], *args, **kwargs))
    return results.transpose(
        (*range(axis), *range(len(outer), results.ndim), *range(axis, len(outer)))
    )


def vectorized(function: Callable[..., Any], dtype: Any, *args: Any) -> Any:
    """A call of `np.vectorize(function)`, which hands over Python numbers but for a first trial."""
    arrays = [np.asarray(arg) for arg in args]
    if dtype is None:
        if any(array.size == 0 for array in arrays):
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        dtype = np.asarray(function(*[array[(0,) * array.ndim] for array in arrays])).dtype
    stretched = np.broadcast_arrays(*arrays)
    results = np.empty(stretched[0].shape, dtype)
    for position in np.ndindex(results.shape):
        results[position] = function(*[array.item(position) for array in stretched])
    return results


def polyfit(x: Any, y: Any, deg: int, *args: Any, **kwargs: Any) -> Any:
    x, y = np.asarray(x) + 0.0, np.asarray(y) + 0.0
    only_if(not (args or kwargs) and x.dtype == y.dtype == np.float64 and type(deg) is int)
    only_if(x.ndim == y.ndim == 1 and len(x) == len(y) > deg >= 0)
    powers = np.vander(x, deg + 1)
    lengths = np.sqrt((powers * powers).sum(axis=0))
    scaled, _, rank, _ = np.linalg.lstsq(powers / lengths, y, len(x) * 2.0**-52)
    only_if(rank > deg)
    return scaled / lengths


def modular_power(base: int, exponent: int, modulus: int) -> int:
    """For an exponent that is not negative."""
    result, base = 1 % modulus, base % modulus
    while exponent:
        if exponent & 1:
            result = result * base % modulus
        base, exponent = base * base % modulus, exponent >> 1
    return result


def compare_fields(compare: Any, names: tuple[str, ...], one: Any, other: Any) -> Any:
    """A dataclass's comparison."""
    if one.__class__ is not other.__class__:
        return NotImplemented
    return compare(*[tuple([getattr(each, name) for name in names]) for each in (one, other)])


def have_equal_fields(compare: Any, names: tuple[str, ...], one: Any, other: Any) -> Any:
    """Its `==` since Python 3.13."""
    if one.__class__ is not other.__class__:
        return NotImplemented
    result = True
    for name in names if one is not other else ():
        result = result and compare(getattr(one, name), getattr(other, name))
    return result


EQUIVALENTS: dict[Any, Callable[..., Any]] = {
    filter: filter_,
    itertools.chain: chain,
    itertools.count: count,
    itertools.repeat: repeat,
    itertools.starmap: starmap,
    itertools.accumulate: accumulate,
    np.apply_along_axis: apply_along_axis,
    np.ndenumerate: ndenumerate,
    np.piecewise: piecewise,
    np.polyfit: polyfit,
}
