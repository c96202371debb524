"""`numpy.polynomial.polynomial`, whose coefficients start at the lowest power."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer.arrays.families.creation import copied
from tracer.arrays.families.signals import MAX_UNROLLED_COEFFICIENTS
from tracer.arrays.registry import implements
from tracer.arrays.values.arguments import as_array, operand
from tracer.arrays.values.elements import FLOAT
from tracer.building.builder import current
from tracer.ir import index
from tracer.traces.refusals import Unsupported


@implements(np.polynomial.polynomial.polyval)
def polyval(x: Any, c: Any) -> Any:
    coefficients, points = as_array(c), operand(x)
    few = index.within(coefficients.count, 1, MAX_UNROLLED_COEFFICIENTS)
    if coefficients.ndim != 1 or not current().ensure(few):
        raise Unsupported("these coefficients of a polynomial")
    if coefficients.dtype.kind not in "fc":
        coefficients = copied(coefficients, FLOAT)
    highest, *others = reversed(list(coefficients))
    y = highest + points * 0
    for coefficient in others:
        y = coefficient + y * points
    return y
