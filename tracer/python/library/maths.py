"""`math` and `cmath`, which raise outside their domains."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tracer.arrays.values.array import Array
from tracer.arrays.values.scalars import scalar
from tracer.ir import index, ops
from tracer.ir.expansions import terms
from tracer.ir.expansions.digits import UINT64
from tracer.ir.expansions.terms import Term
from tracer.ir.expr import INDEX, Expr, all_of, any_of, apply, choose, negation
from tracer.python.containers import conversion
from tracer.python.library import coercions, libm, sums
from tracer.python.loops import iteration
from tracer.python.numbers import integers, norms
from tracer.python.numbers.integers import FLOAT, compute, holds
from tracer.python.operations import arithmetic, operators
from tracer.python.state.objects import MISSING, Builtin, is_constant, real_type
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported

_LARGEST_EXPONENT = math.log(sys.float_info.max)


def _unless(name: str, *limit: float) -> Callable[[Expr], Expr]:
    """Written as a refusal, since a NaN passes through."""
    return lambda x: negation(holds(name, x, *limit))


def _unless_size(name: str) -> Callable[[Expr], Expr]:
    return lambda x: negation(holds(name, compute("absolute", x), 1))


def _does_not_overflow(x: Expr) -> Expr:
    return any_of(negation(holds("greater", x, _LARGEST_EXPONENT)), holds("isinf", x))


# Where the operand alone tells whether Python raises.
_DOMAINS: dict[str, Callable[[Expr], Expr]] = {
    "sqrt": _unless("less", 0),
    **dict.fromkeys(("log", "log2", "log10"), _unless("less_equal", 0)),
    "log1p": _unless("less_equal", -1),
    **dict.fromkeys(("sin", "cos", "tan"), _unless("isinf")),
    **dict.fromkeys(("asin", "acos"), _unless_size("greater")),
    "atanh": _unless_size("greater_equal"),
    "acosh": _unless("less", 1),
    **dict.fromkeys(("exp", "expm1"), _does_not_overflow),
}
_NEVER_RAISE = ("atan", "atan2", "tanh", "asinh", "fabs", "copysign", "nextafter")
_JUDGED_BY_RESULT = ("sinh", "cosh", "exp2", "pow")
_SPELLINGS = {"pow": "power"} | {
    f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
}


def _reals(w: Walker, args: tuple[Any, ...]) -> list[Any]:
    return [coercions.on_number(w, arg, partial(arithmetic.to_float, w)) for arg in args]


def _ufunc(function: Any, w: Walker, *args: Any) -> Any:
    name, values = function.__name__, _reals(w, args)
    op = ops.OPS[_SPELLINGS.get(name, name)]
    if op.ufunc is None or op.ufunc.nin != len(args):
        raise Unsupported(f"math.{name} with these arguments")
    operands = [arithmetic.as_inexact(w, value) for value in values]
    result = arithmetic.rounded_as_needed(w, name, op, *operands)
    if name in _DOMAINS:
        error = OverflowError if _DOMAINS[name] is _does_not_overflow else ValueError
        w.expect(_DOMAINS[name](*operands), function, *values, error=error)
    elif name in _JUDGED_BY_RESULT:
        is_fine = arithmetic.stays_finite(result, *operands)
        if name == "pow" and w.builder.handlers:
            is_undefined = any_of(holds("isnan", result), holds("equal", operands[0], 0))
            w.expect(any_of(is_fine, negation(is_undefined)), function, *values, error=ValueError)
        w.expect(is_fine, function, *values, error=OverflowError)
    return arithmetic.result(w, result, float)


def _from_libm(function: Any, w: Walker, x: Any) -> Any:
    """With the very bits that Python gets, one element at a time."""
    name, (number,) = function.__name__, _reals(w, (x,))
    value = arithmetic.as_inexact(w, number)
    if name in _DOMAINS:
        w.expect(_DOMAINS[name](value), function, number, error=ValueError)
    return arithmetic.result(w, apply(ops.op_for(libm.ufunc(name)), (value,), value.dtype), float)


def _log(w: Walker, x: Any, base: Any = MISSING) -> Any:
    """A ratio of logarithms is often rounded to count digits, which its last bit can change."""

    def natural(value: Any) -> Any:
        if is_constant(value):
            return w.compute(math.log, value)
        counts = base is not MISSING or issubclass(real_type(value), conversion.INTEGERS)
        return (_from_libm if counts else _ufunc)(math.log, w, value)

    if base is MISSING:
        return natural(x)
    return operators.binary(w, operator.truediv, natural(x), natural(base))


def _test(name: str, w: Walker, x: Any) -> Any:
    return scalar(holds(name, arithmetic.as_inexact(w, *_reals(w, (x,)))), bool)


def _rounded(op: str, w: Walker, x: Any) -> Any:
    def rounded(number: Any) -> Any:
        if not hasattr(real_type(number), f"__{op}__"):  # most of NumPy's types
            if op == "trunc":
                w.fail(TypeError, f"{real_type(number).__name__} doesn't define __trunc__ method")
            number = arithmetic.to_float(w, number)
        return arithmetic.to_int(w, number, op)

    if isinstance(x, Array):
        raise Unsupported(f"math.{op} on an array")
    return coercions.on_number(w, x, rounded)


def _scaled(factor: float, w: Walker, x: Any) -> Any:
    return operators.binary(w, operator.mul, _reals(w, (x,))[0], factor)


def _hypot(w: Walker, *coordinates: Any) -> Any:
    values = [arithmetic.as_inexact(w, x) for x in _reals(w, coordinates)]
    return arithmetic.result(w, norms.norm(values), float) if values else 0.0


def _dist(w: Walker, p: Any, q: Any) -> Any:
    points = [_reals(w, iteration.collect(w, point)) for point in (p, q)]
    gaps = [
        operators.binary(w, operator.sub, a, b)
        for a, b in w.compute(list, zip(*points, strict=True))
    ]
    return _hypot(w, *gaps)


def _fmod(w: Walker, x: Any, y: Any) -> Any:
    values = _reals(w, (x, y))
    a, b = (arithmetic.as_inexact(w, value) for value in values)
    undefined = any_of(holds("isinf", a), holds("equal", b, 0))
    is_nan = any_of(holds("isnan", a), holds("isnan", b))
    w.expect(any_of(is_nan, negation(undefined)), math.fmod, *values, error=ValueError)
    return arithmetic.result(w, compute("fmod", a, b), float)


def _modf(w: Walker, x: Any) -> Any:
    value = arithmetic.as_inexact(w, *_reals(w, (x,)))
    return tuple(
        scalar(apply(ops.op_for(np.modf, k), (value,), value.dtype), float) for k in (0, 1)
    )


def _gamma(function: Any, w: Walker, x: Any) -> Any:
    from tracer.python.library import gamma  # slow to import

    (number,) = _reals(w, (x,))
    value = arithmetic.as_inexact(w, number)
    is_pole = all_of(holds("less_equal", value, 0), holds("equal", compute("floor", value), value))
    if function is math.lgamma:
        is_pole = all_of(is_pole, holds("isfinite", value))
    w.expect(negation(is_pole), function, number, error=ValueError)
    result = w.call_own(getattr(gamma, function.__name__), number)
    is_fine = arithmetic.stays_finite(arithmetic.as_inexact(w, result), value)
    w.expect(is_fine, function, number, error=OverflowError)
    return result


def _isclose(w: Walker, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    w.compute(math.isclose, 0, 0, rel_tol=_tolerance(rel_tol), abs_tol=_tolerance(abs_tol))
    x, y, relative, absolute = (
        arithmetic.as_inexact(w, v) for v in _reals(w, (a, b, rel_tol, abs_tol))
    )
    size = compute("maximum", compute("absolute", x), compute("absolute", y))
    gap = compute("absolute", compute("subtract", x, y))
    near = holds(
        "less_equal", gap, compute("maximum", compute("multiply", relative, size), absolute)
    )
    finite = all_of(holds("isfinite", x), holds("isfinite", y))
    return scalar(choose(finite, near, holds("equal", x, y)), bool)


def _tolerance(value: Any) -> Any:
    if not is_constant(value):
        raise Unsupported("math.isclose with a tolerance that is not a constant")
    return value


def _gcd(w: Walker, *values: Any) -> Any:
    words = [integers.exactly(w, iteration.as_int(w, value)) for value in values]
    common = functools.reduce(partial(compute, "gcd"), map(integers.magnitude, words))
    if all(word.dtype == UINT64 for word in words):
        return scalar(common, int)
    return scalar(integers.exactly(w, scalar(common, int), INDEX), int)


def _isqrt(w: Walker, n: Any) -> Any:
    number = iteration.as_int(w, n)
    has_root = integers.compare(w, operator.ge, number, 0)
    w.expect(has_root, math.isqrt, number, error=ValueError, protects=True)
    square = Term(integers.exactly(w, number)).to(UINT64)
    root = terms.op.minimum(terms.op.sqrt(square.to(FLOAT)).to(INDEX), 2**32 - 1).to(UINT64)
    root = (root - (root * root > square).to(UINT64)).to(INDEX)  # a float's may be 1 too large
    w.ranges.note(root.expr, index.ZERO, index.of(2**32))
    return scalar(root.expr, int)


def _complex_ufunc(function: Any, w: Walker, z: Any) -> Any:
    value = coercions.make_complex(w, z)
    operand = arithmetic.as_inexact(w, value, arithmetic.COMPLEX)
    result = compute(function.__name__, operand)
    finite = all_of(holds("isfinite", operand), holds("isfinite", result))
    w.insist(finite, "a special value in cmath", protects=False)
    return arithmetic.result(w, result, complex)


_REAL: dict[str, Callable[..., Any]] = {
    **{
        n: partial(_ufunc, getattr(math, n)) for n in (*_DOMAINS, *_NEVER_RAISE, *_JUDGED_BY_RESULT)
    },
    **{name: partial(_test, name) for name in ("isnan", "isinf", "isfinite")},
    **{name: partial(_rounded, name) for name in ("floor", "ceil", "trunc")},
    "log": _log,
    "degrees": partial(_scaled, 180 / math.pi),
    "radians": partial(_scaled, math.pi / 180),
    "hypot": _hypot,
    "dist": _dist,
    "fsum": sums.exact_sum,
    "fmod": _fmod,
    "modf": _modf,
    **{name: partial(_from_libm, getattr(math, name)) for name in ("erf", "erfc", "cbrt")},
    **{name: partial(_gamma, getattr(math, name)) for name in ("gamma", "lgamma")},
    "isclose": _isclose,
    "gcd": _gcd,
    "isqrt": _isqrt,
}
_COMPLEX = ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")


def implementation(function: Any) -> Callable[..., Any]:
    """Any of them runs on constants while tracing."""
    name = function.__name__
    traced = _REAL.get(name) if function.__module__ == "math" else None
    if function.__module__ == "cmath" and name in _COMPLEX:
        traced = partial(_complex_ufunc, function)

    def call(w: Walker, *args: Any, **kwargs: Any) -> Any:
        if traced is None or is_constant((*args, *kwargs.values())):
            return conversion.on_constants(w, function, args, kwargs)
        return w.call(Builtin(traced), args, kwargs)

    return call
