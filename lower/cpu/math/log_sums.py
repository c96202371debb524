"""The logarithm of a sum of exponentials: the larger operand, and a little for the smaller."""

from __future__ import annotations

from lower.cpu.math.code import Value, where
from lower.cpu.math.exponential import exp, exp_limits, normal_limit
from lower.cpu.math.floats import exceeds, fence, is_nan, is_negative, zero_where
from lower.cpu.math.logarithm import log1p
from lower.cpu.math.rare import defer, harmless


def logaddexp(x: Value, y: Value) -> Value:
    defer(has_nan := is_nan(x) | is_nan(y))
    x, y = harmless(x, has_nan), harmless(y, has_nan)
    are_equal = x.equals(y)  # they may be infinite
    gap = zero_where(are_equal, x) - zero_where(are_equal, y)
    larger, is_far = fence(where(is_negative(gap), y, x)), exceeds(gap, normal_limit(x))
    little = zero_where(is_far, log1p(exp(-abs(zero_where(is_far, gap)))))
    total = larger + little
    is_subnormal = is_far & ~exceeds(gap, -exp_limits(x)[0])
    cancels = is_negative(larger) & (abs(total).bits() < (2 * little).bits())
    defer(is_subnormal | cancels)
    return total
