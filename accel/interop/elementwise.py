"""Rules for the elementwise functions and operators of the array API standard."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from accel.interop.asking import Asked, Rule, converted
from tracer import arrays
from tracer.arrays import Array
from tracer.arrays.computing.mapping import elementwise
from tracer.arrays.values.elements import element
from tracer.building.builder import current
from tracer.ir.expr import BOOL, DType, Expr, any_of, choose
from tracer.traces.refusals import Unsupported


def numpy(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Trace a call of one of NumPy's functions."""
    return arrays.call(function, args, kwargs)


def computed(compute: Callable[..., Expr], dtype: DType, *operands: Any) -> Any:
    return elementwise("value", compute, *(converted(x, dtype) for x in operands), keep_array=True)


def insist(conditions: Any, otherwise: str) -> None:
    """Go on only if all the booleans hold. If not, the library itself runs the call."""
    current().check(arrays.truth(numpy(np.all, conditions)), otherwise)


def unary(ufunc: np.ufunc) -> Rule:
    return Rule(lambda asked, x, /: numpy(ufunc, converted(x, asked.dtype)))


def binary(ufunc: np.ufunc) -> Rule:
    return Rule(
        lambda asked, a, b, /: numpy(ufunc, converted(a, asked.dtype), converted(b, asked.dtype))
    )


def _of_reals(ufunc: np.ufunc) -> Rule:
    """Integers may meet in a dtype of their own before they become floats."""

    def compute(asked: Asked, a: Any, b: Any, /) -> Any:
        common = asked.promote(a, b)
        return numpy(ufunc, *(converted(converted(x, common), asked.dtype) for x in (a, b)))

    return Rule(compute)


def _test(ufunc: np.ufunc) -> Rule:
    return Rule(lambda asked, x, /: numpy(ufunc, x))


def _comparison(ufunc: np.ufunc) -> Rule:
    def compare(asked: Asked, a: Any, b: Any, /) -> Any:
        common = asked.promote(a, b)
        return numpy(ufunc, converted(a, common), converted(b, common))

    return Rule(compare)


def _rounding(ufunc: np.ufunc) -> Rule:
    return Rule(lambda asked, x, /: x if x.dtype.kind in "biu" else numpy(ufunc, x))


def _where(asked: Asked, condition: Any, a: Any, b: Any, /) -> Any:
    return numpy(np.where, converted(condition, BOOL), *(converted(x, asked.dtype) for x in (a, b)))


def clip(asked: Asked, x: Any, /, min: Any = None, max: Any = None) -> Any:
    """A NaN in any operand is the result, and where the bounds cross the upper one wins."""

    def bounded(beyond: str) -> Callable[[Expr, Expr], Expr]:
        return lambda e, bound: choose(
            any_of(element(beyond, e, bound), element("not_equal", bound, bound)), bound, e
        )

    for beyond, bound in (("less", min), ("greater", max)):
        if isinstance(bound, Array) and not np.can_cast(bound.dtype, asked.dtype):
            raise Unsupported("clipping to bounds of a wider dtype")
        if bound is not None:
            x = computed(bounded(beyond), asked.dtype, x, bound)
    return x


def _named(make: Callable[[np.ufunc], Rule], names: str) -> dict[str, Rule]:
    return {name: make(getattr(np, name)) for name in names.split()}


RULES: dict[str, Rule] = {
    **_named(
        unary,
        """acos acosh asin asinh atan atanh cos cosh exp expm1 log log10 log1p log2 sin sinh sqrt
        tan tanh negative square reciprocal bitwise_invert sign abs""",
    ),
    **_named(
        binary,
        """add subtract multiply divide floor_divide remainder pow maximum minimum bitwise_and
        bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift""",
    ),
    **_named(_of_reals, "atan2 hypot copysign nextafter logaddexp"),
    **_named(_test, "isfinite isinf isnan signbit logical_not"),
    **_named(
        _comparison,
        "equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor",
    ),
    **_named(_rounding, "ceil floor trunc"),
    "positive": Rule(lambda asked, x, /: x),
    "round": _rounding(np.rint),
    "where": Rule(_where),
    "clip": Rule(clip),
    "matmul": binary(np.matmul),
}

_OPERATORS = """add:add sub:subtract mul:multiply truediv:divide floordiv:floor_divide mod:remainder
    pow:pow matmul:matmul and:bitwise_and or:bitwise_or xor:bitwise_xor lshift:bitwise_left_shift
    rshift:bitwise_right_shift lt:less le:less_equal gt:greater ge:greater_equal eq:equal
    ne:not_equal neg:negative pos:positive abs:abs invert:bitwise_invert"""


def operators(rules: dict[str, Rule]) -> dict[Any, Rule]:
    pairs = (pair.split(":") for pair in _OPERATORS.split())
    return {getattr(operator, f"__{symbol}__"): rules[name] for symbol, name in pairs}
