"""Integrals of samples."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from tracer.python.equivalents import only_if
from tracer.python.scipy_equivalents import reals


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return np.trapezoid(reals(y), None if x is None else reals(x), dx, axis)


def cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, *, initial: Any = None) -> Any:
    y, steps = reals(y), dx if x is None else np.diff(reals(x))
    only_if(y.ndim == 1 and len(y) > 1 and (x is None or steps.shape == (len(y) - 1,)))
    only_if(initial is None or initial == 0)
    sums = np.cumsum(steps * (y[1:] + y[:-1]) / 2.0)
    return sums if initial is None else np.concatenate((np.zeros(1), sums))


EQUIVALENTS = {getattr(integrate, f.__name__): f for f in (trapezoid, cumulative_trapezoid)}
