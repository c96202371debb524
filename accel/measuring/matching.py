"""Whether two results are the same, as far as rounding lets them be."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from accel.measuring.copying import SHARED

# By the size of the real type, and relative to an array's largest element: a regrouped sum or
# another `exp` moves an element that is the result of cancellation by far more than its own ULP.
TOLERANCE = {2: 4e-3, 4: 1e-4, 8: 1e-9}


def difference(want: Any, got: Any, at: str = "result", *, exact: bool = False) -> str | None:
    """The first difference in type, structure, shape or value, in words; None if there is none."""
    for wanted, found, place in _pairs(want, got, at):
        if problem := _shallow_difference(wanted, found, exact):
            return f"{place} {problem}"
    return None


def largest_error(want: Any, got: Any) -> tuple[float, float]:
    """Over all numbers that correspond: absolute, and relative to their array's largest element."""
    absolute = relative = 0.0
    for wanted, found, _ in _pairs(want, got, ""):
        if type(wanted) is type(found) and (_is_numeric(wanted) or type(wanted) is int):
            error, scale = _array_error(_as_array(wanted), _as_array(found))
            absolute = max(absolute, error)
            relative = max(relative, error and (error / scale if scale else math.inf))
    return absolute, relative


def _pairs(want: Any, got: Any, at: str) -> Iterator[tuple[Any, Any, str]]:
    """The two values and then their corresponding parts, each pair with the path to it."""
    seen: dict[tuple[int, int], object] = {}  # objects may refer to themselves
    stack = [(want, got, at)]
    while stack:
        want, got, at = stack.pop()
        if want is got or (id(want), id(got)) in seen:
            continue
        seen[id(want), id(got)] = want, got
        yield want, got, at
        if type(want) is type(got) and not _is_numeric(want):
            wanted, found = dict(_parts(want)), dict(_parts(got))
            shared = [name for name in wanted if name in found]
            stack += [(wanted[name], found[name], at + name) for name in reversed(shared)]


def _shallow_difference(want: Any, got: Any, exact: bool) -> str | None:
    if type(want) is not type(got):
        return f"has type {type(got).__name__}, expected {type(want).__name__}"
    if _is_numeric(want):
        return _array_difference(_as_array(want), _as_array(got), exact)
    wanted, found = ([name for name, _ in _parts(value)] for value in (want, got))
    if wanted != found:
        return f"has other items: {len(found)} of them, expected {len(wanted)}"
    by_value = any("__eq__" in vars(kind) for kind in type(want).__mro__[:-1])
    return f"is {got!r}, expected {want!r}" if not wanted and by_value and want != got else None


def _fields(value: Any) -> tuple[str, ...]:
    return (isinstance(value, np.ndarray | np.void) and value.dtype.names) or ()


def _is_numeric(value: Any) -> bool:
    if _fields(value):
        return False
    is_array = hasattr(type(value), "__dlpack__") or hasattr(type(value), "__array__")
    return isinstance(value, float | complex) or (is_array and not isinstance(value, Mapping))


def _as_array(value: Any) -> np.ndarray[Any, Any]:
    if hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray | np.generic):
        return np.from_dlpack(value)
    return np.asarray(value)


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    """What a value holds, each part with the suffix that selects it."""
    if names := _fields(value):
        yield from ((f"[{name!r}]", value[name]) for name in names)
    elif isinstance(value, tuple | list):
        yield from ((f"[{k}]", item) for k, item in enumerate(value))
    elif isinstance(value, Mapping):
        yield from ((f"[{key!r}]", item) for key, item in value.items())
    elif isinstance(value, np.random.Generator):
        yield ".bit_generator.state", value.bit_generator.state
    elif isinstance(value, np.random.BitGenerator):
        yield ".state", value.state
    elif isinstance(value, np.random.RandomState):
        yield ".get_state()", value.get_state(legacy=False)
    elif isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        yield ".getstate()", value.getstate()
    elif not isinstance(value, SHARED):
        state = object.__getstate__(value)  # None, a dict, or that and another for slots
        for attributes in state if isinstance(state, tuple) else (state,):
            if isinstance(attributes, dict):
                yield from ((f".{name}", item) for name, item in attributes.items())


def _array_difference(want: Any, got: Any, exact: bool) -> str | None:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}"
    with np.errstate(all="ignore"):
        wrong = np.asarray(want != got)
        if wrong.any():
            wrong &= (want == want) | (got == got)
        if wrong.any() and want.dtype.kind in "fc" and not exact:
            size = min(np.finfo(want.dtype).dtype.itemsize, 8)
            largest = np.abs(want[np.isfinite(want)]).max(initial=0)
            wrong &= ~(np.abs(got - want) <= TOLERANCE[size] * largest)
    if not wrong.any():
        return None
    first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    values = f"is {got[first]}, expected {want[first]}"
    return f"differs in {wrong.sum()} elements: {list(first)} {values}" if first else values


def _array_error(want: Any, got: Any) -> tuple[float, float]:
    """The largest distance between elements, and the largest finite element."""
    if want.shape != got.shape or not {want.dtype.kind, got.dtype.kind} <= set("biufc"):
        return 0.0, 0.0
    wide = np.result_type(want, got, np.float64)
    with np.errstate(all="ignore"):
        unequal = (want != got) & ((want == want) | (got == got))
        if not unequal.any():
            return 0.0, 0.0
        error = np.abs(want[unequal].astype(wide) - got[unequal]).max()
        scale = np.abs(want[np.isfinite(want)].astype(wide)).max(initial=0)
    if want.dtype.kind in "iu":
        error = max(error, 1)  # large integers may differ and yet round to one float
    return math.inf if np.isnan(error) else float(error), float(scale)
