"""`math.gamma` and `math.lgamma`, to be walked like the user's code.

Python does not take these from the C library. They use its Lanczos approximation, with its order
of operations, so they give its bits. The caller has ruled out the poles, and checks for overflow.
"""

from __future__ import annotations

import math

from tracer.python.library import libm

_exp, _log, _sin, _cos = map(libm.ufunc, ("exp", "log", "sin", "cos"))
_pow = libm.ufunc("pow", 2)

_G = 6.024680040776729583740234375
_LOG_PI = 1.1447298858494002
_NUMERATOR = (
    *(23531376880.41076, 42919803642.6491, 35711959237.35567, 17921034426.03721),
    *(6039542586.352028, 1439720407.3117216, 248874557.86205417, 31426415.585400194),
    *(2876370.6289353725, 186056.26539522348, 8071.672002365816, 210.82427775157936),
    2.5066282746310002,
)
_DENOMINATOR = (
    *(0.0, 39916800.0, 120543840.0, 150917976.0, 105258076.0, 45995730.0, 13339535.0),
    *(2637558.0, 357423.0, 32670.0, 1925.0, 66.0, 1.0),
)
_LAST_EXACT_FACTORIAL = 23.0


def _lanczos_sum(x: float) -> float:
    top = bottom = 0.0
    if x < 5.0:
        for a, b in zip(_NUMERATOR[::-1], _DENOMINATOR[::-1], strict=True):
            top, bottom = top * x + a, bottom * x + b
    else:
        for a, b in zip(_NUMERATOR, _DENOMINATOR, strict=True):
            top, bottom = top / x + a, bottom / x + b
    return top / bottom


def _sin_of_pi_times(x: float) -> float:
    """For a positive `x`."""
    y = math.fmod(x, 2.0)
    if y < 0.25:
        return float(_sin(math.pi * y))
    if y < 0.75:
        return float(_cos(math.pi * (y - 0.5)))
    if y < 1.25:
        return float(_sin(math.pi * (1.0 - y)))
    if y < 1.75:
        return -float(_cos(math.pi * (y - 1.5)))
    return float(_sin(math.pi * (y - 2.0)))


def lgamma(x: float) -> float:
    size = abs(x)
    if not math.isfinite(x):
        return size
    if x == 1.0 or x == 2.0:
        return 0.0
    if size < 1e-20:
        return -float(_log(size))
    result = _log(_lanczos_sum(size)) - _G
    result += (size - 0.5) * (_log(size + _G - 0.5) - 1)
    if x < 0.0:
        result = _LOG_PI - _log(abs(_sin_of_pi_times(size))) - _log(size) - result
    return float(result)


def gamma(x: float) -> float:
    size = abs(x)
    if not math.isfinite(x):
        return x
    if size < 1e-20:
        return 1.0 / x
    if x <= _LAST_EXACT_FACTORIAL and math.fmod(x, 1.0) == 0.0:
        product, factor = 1.0, 2.0
        while factor < x:
            product, factor = product * factor, factor + 1.0
        return product
    sine = _sin_of_pi_times(size) if x < 0.0 else 1.0
    if size > 200.0:
        return math.copysign(0.0, -sine) if x < 0.0 else math.inf
    y = size + (_G - 0.5)
    error = y - size - (_G - 0.5) if size > _G - 0.5 else y - (_G - 0.5) - size
    error = error * _G / y
    series, growth = _lanczos_sum(size), _exp(y)
    # A large power is taken in two halves, which do not overflow.
    power = _pow(y, size - 0.5 if size < 140.0 else size / 2.0 - 0.25)
    again = 1.0 if size < 140.0 else float(power)
    if x < 0.0:
        result = -math.pi / sine / size * growth / series
        return float((result - error * result) / power / again)
    result = series / growth
    return float((result + error * result) * power * again)
