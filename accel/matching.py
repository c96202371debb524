"""Whether two results are the same, as far as rounding lets them be."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from accel.copying import SHARED

# By the size of the real type, and relative to an array's largest element: a regrouped sum or
# another `exp` moves an element that is the result of cancellation by far more than its own ULP.
TOLERANCE = {2: 4e-3, 4: 1e-4, 8: 1e-9}


def difference(want: Any, got: Any, at: str = "result", *, exact: bool = False) -> str | None:
    """The first difference in type, structure, shape or value, in words; None if there is none."""
    seen: dict[tuple[int, int], object] = {}  # objects may refer to themselves
    stack = [(want, got, at)]
    while stack:
        want, got, at = stack.pop()
        if want is got or (id(want), id(got)) in seen:
            continue
        seen[id(want), id(got)] = want, got
        if type(want) is not type(got):
            return f"{at} has type {type(got).__name__}, expected {type(want).__name__}"
        if _is_numeric(want):
            if problem := _array_difference(_as_array(want), _as_array(got), exact):
                return f"{at} {problem}"
            continue
        wanted, found = dict(_parts(want)), dict(_parts(got))
        if list(wanted) != list(found):
            return f"{at} has other items: {len(found)} of them, expected {len(wanted)}"
        by_value = any("__eq__" in vars(kind) for kind in type(want).__mro__[:-1])
        if not wanted and by_value and want != got:
            return f"{at} is {got!r}, expected {want!r}"
        stack += [(wanted[name], found[name], at + name) for name in reversed(wanted)]
    return None


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.generic | float | complex) or hasattr(value, "__dlpack__")


def _as_array(value: Any) -> np.ndarray[Any, Any]:
    if isinstance(value, np.ndarray | np.generic | float | complex):
        return np.asarray(value)
    return np.from_dlpack(value)


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    """What a value holds, each part with the suffix that selects it."""
    if isinstance(value, tuple | list):
        yield from ((f"[{k}]", item) for k, item in enumerate(value))
    elif isinstance(value, dict):
        yield from ((f"[{key!r}]", item) for key, item in value.items())
    elif isinstance(value, np.random.Generator):
        yield ".bit_generator.state", value.bit_generator.state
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
