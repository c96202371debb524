"""Sorting networks: short lines sorted by plain expressions, so that many fill the lanes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from tracer.arrays.values.array import Array
from tracer.arrays.values.elements import element
from tracer.ir import index
from tracer.ir.expr import Expr, const, where
from tracer.ir.index import AXES


def elements_of(lines: Array, length: int) -> list[Expr]:
    """The line at `AXES`."""
    return [lines.at([*AXES[: lines.ndim - 1], index.of(k)]) for k in range(length)]


def _exchanges(length: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort."""
    run = 1
    while run < length:
        gap = run
        while gap:
            for start in range(gap % run, length - gap, 2 * gap):
                for low in range(start, min(start + gap, length - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap
            gap //= 2
        run *= 2


def in_order(values: Sequence[Expr]) -> list[Expr]:
    """The real numbers sorted, with an infinity for each NaN. Zeros may get either sign."""
    result, dtype = list(values), values[0].dtype
    if dtype.kind == "f":
        result = [where(element("isnan", x), const(np.inf, dtype), x) for x in values]
    for low, high in _exchanges(len(result)):
        a, b = result[low], result[high]
        result[low] = where(element("less", b, a), b, a)
        result[high] = where(element("less", a, b), b, a)
    return result


def count_present(values: Sequence[Expr]) -> Expr:
    """How many are not NaN, in their own dtype, which keeps the lanes as they are."""
    zero, one = (const(k, values[0].dtype) for k in (0, 1))
    terms = [where(element("isnan", x), zero, one) for x in values]
    return reduce(lambda a, b: element("add", a, b), terms)


def picked(values: Sequence[Expr], position: Expr) -> Expr:
    if (known := index.static(position)) is not None:
        return values[known]
    result = values[0]
    for k, value in enumerate(values[1:], 1):
        result = where(index.at_least(position, k), value, result)
    return result
