"""Dates and records as plain integers over the same memory, and back. These run on every call."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

_WORDS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def as_ticks(times: Any) -> Any:
    """A datetime64 or timedelta64, or an array of them, as int64s that count its unit."""
    return times.view(np.int64)


def word_of(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return _WORDS[math.gcd(dtype.itemsize, 8)]


def as_words(records: Any) -> Any:
    """With one more axis, along which the bytes of each record lie in the widest words that fit."""
    cells = np.asarray(records)[..., None]
    words = cells.view(_WORDS[math.gcd(records.itemsize, 8, *records.strides)])
    return words if words.flags.aligned else cells.view(np.uint8)


def decoded(
    done: dict[object, Any], plain: Any, dtype: np.dtype[Any], kind: type, *given: tuple[Any, Any]
) -> Any:
    """The inverse of those two, as a `kind`. `given` has arguments, each after its plain form.

    What leaves a call by several ways is one object, so `done` has the call's earlier ones.
    """
    for known, argument in given:
        if plain is known:
            return argument
    value = plain.view(dtype) if dtype.kind != "V" else plain.view(dtype)[..., 0]
    if kind is not np.ndarray:
        value = value.view(kind) if kind is np.recarray else value[()]
    return done.setdefault((id(plain), dtype, kind), (value, plain))[0]
