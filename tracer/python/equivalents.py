"""Library functions in plain Python, to be walked like the user's code."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np


def enumerate_(iterable: Iterable[Any], count: int) -> Iterator[Any]:
    for item in iterable:
        yield count, item
        count += 1


def map_(function: Callable[..., Any], iterable: Iterable[Any]) -> Iterator[Any]:
    for item in iterable:
        yield function(item)


def filter_(function: Any, iterable: Iterable[Any], /) -> Iterator[Any]:
    for item in iterable:
        if item if function is None else function(item):
            yield item


def chain(*iterables: Iterable[Any]) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


def count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


def accumulate(iterable: Iterable[Any], func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    total, combine = initial, operator.add if func is None else func
    if total is not None:
        yield total
    for item in iterable:
        total = item if total is None else combine(total, item)
        yield total


def _with_positions(array: Any) -> Iterator[Any]:
    for position in np.ndindex(array.shape):
        yield position, array[position]


def ndenumerate(arr: Any) -> Iterator[Any]:
    return _with_positions(np.asarray(arr))


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = np.asarray(x)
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


EQUIVALENTS: dict[Any, Callable[..., Any]] = {
    filter: filter_,
    itertools.chain: chain,
    itertools.count: count,
    itertools.accumulate: accumulate,
    np.ndenumerate: ndenumerate,
    np.piecewise: piecewise,
}
