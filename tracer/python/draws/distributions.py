"""The methods of Generator and RandomState that draw from a distribution with real parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tracer.arrays.computing.reductions import all_
from tracer.arrays.values.arguments import dtype_of, operand, same_extents, to_dtype, to_extents
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.broadcasting import broadcast, fit
from tracer.arrays.values.elements import FLOAT
from tracer.arrays.values.layout import is_contiguous
from tracer.arrays.values.scalars import expr_of, scalar
from tracer.building.exit_values import ExitValue, raising
from tracer.ir.expansions.terms import Term, op
from tracer.ir.expr import INDEX, DType, Expr, cast
from tracer.ir.index import AXES
from tracer.ir.routines import draws
from tracer.python.draws.filling import Extents, fill
from tracer.python.state.objects import MISSING, real_type
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported, Why

LONG = np.dtype(np.dtype("l").str)  # of a RandomState's integers
_SINGLE = np.dtype(np.float32)
_MOST_EVENTS = float(2**63 - 1) - 10 * float(2**63 - 1) ** 0.5


class Rule(NamedTuple):
    holds: Callable[..., Term]
    complaint: str  # NumPy's, with {0} for the parameter's name


class Parameter(NamedTuple):
    name: str
    rule: Rule | None = None
    default: Any = MISSING
    is_integer: bool = False


_UNSIGNED = Rule(lambda x: op.isnan(x) | ~op.signbit(x), "{0} < 0")  # -0.0 fails too
_POSITIVE = Rule(lambda x: ~(x <= 0), "{0} <= 0")
_COUNT = Rule(lambda x: x >= 0, "{0} < 0")
_CHANCE = Rule(lambda x: (x >= 0) & (x <= 1), "{0} < 0, {0} > 1 or {0} is NaN")
_SOME_CHANCE = Rule(lambda x: (x > 0) & (x <= 1), "{0} <= 0, {0} > 1 or {0} contains NaNs")
_NO_CERTAINTY = Rule(lambda x: (x >= 0) & (x < 1), "{0} < 0, {0} >= 1 or {0} is NaN")
_RATE = Rule(lambda x: (x >= 0) & (x <= _MOST_EVENTS), "{0} < 0, {0} is NaN or {0} is too large")

_LOC, _SCALE = Parameter("loc", None, 0.0), Parameter("scale", _UNSIGNED, 1.0)
_A, _DF, _NONC = Parameter("a", _POSITIVE), Parameter("df", _POSITIVE), Parameter("nonc", _UNSIGNED)
_RATIO = Parameter("dfnum", _POSITIVE), Parameter("dfden", _POSITIVE)
_SHAPE = Parameter("shape", _UNSIGNED)

REAL: dict[str, Sequence[Parameter]] = {
    **dict.fromkeys(("random", "standard_normal", "standard_exponential", "standard_cauchy"), ()),
    **dict.fromkeys(("normal", "laplace", "gumbel", "logistic"), (_LOC, _SCALE)),
    **dict.fromkeys(("exponential", "rayleigh"), (_SCALE,)),
    **dict.fromkeys(("chisquare", "standard_t"), (_DF,)),
    **dict.fromkeys(("pareto", "power"), (_A,)),
    "uniform": (Parameter("low", None, 0.0), Parameter("high", None, 1.0)),
    "standard_gamma": (_SHAPE,),
    "gamma": (_SHAPE, _SCALE),
    "beta": (_A, Parameter("b", _POSITIVE)),
    "f": _RATIO,
    "noncentral_f": (*_RATIO, _NONC),
    "noncentral_chisquare": (_DF, _NONC),
    "weibull": (Parameter("a", _UNSIGNED),),
    "vonmises": (Parameter("mu"), Parameter("kappa", _UNSIGNED)),
    "lognormal": (Parameter("mean", None, 0.0), Parameter("sigma", _UNSIGNED, 1.0)),
    "wald": (Parameter("mean", _POSITIVE), Parameter("scale", _POSITIVE)),
    "triangular": (Parameter("left"), Parameter("mode"), Parameter("right")),
}
DISCRETE: dict[str, Sequence[Parameter]] = {
    "binomial": (Parameter("n", _COUNT, is_integer=True), Parameter("p", _CHANCE)),
    "negative_binomial": (Parameter("n", _POSITIVE), Parameter("p", _SOME_CHANCE)),
    "poisson": (Parameter("lam", _RATE, 1.0),),
    "geometric": (Parameter("p", _SOME_CHANCE),),
    "logseries": (Parameter("p", _NO_CERTAINTY),),
    "zipf": (Parameter("a", Rule(lambda x: x > 1, "{0} <= 1 or {0} is NaN")),),
    "hypergeometric": tuple(
        Parameter(name, _COUNT, is_integer=True) for name in ("ngood", "nbad", "nsample")
    ),
}
# Conditions on all the parameters together, without which the call is left to NumPy.
_JOINT: dict[str, Callable[..., Term]] = {
    "triangular": lambda left, mode, right: (left <= mode) & (mode <= right) & (left != right),
    "negative_binomial": lambda n, p: (n < 2.0**30) & (p > 2.0**-30),
    "hypergeometric": lambda good, bad, n: (good < 10**9) & (bad < 10**9) & (n <= good + bad),
}
# These are `start + scale * x` for a draw x of another.
_STANDARD = {
    "normal": "standard_normal",
    "uniform": "random",
    "exponential": "standard_exponential",
}
_OPTIONS: dict[str, dict[str, Any]] = {  # that a Generator takes after the size
    name: {"dtype": None, **({"method": "zig"} if "exponential" in name else {}), "out": None}
    for name in draws.SINGLE
}


def has(front: type, name: str) -> bool:
    if front is np.random.Generator:
        return name in REAL or name in DISCRETE
    return _STANDARD.get(name, name) in draws.LEGACY


def draw(name: str, w: Walker, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The arguments are plain."""
    is_modern, parameters = real_type(generator) is np.random.Generator, (REAL | DISCRETE)[name]
    if name in DISCRETE and not is_modern and LONG != INDEX:
        raise Unsupported(f"{name} of a RandomState, where a C long has 32 bits", Why.CALL)
    defaults = {p.name: p.default for p in parameters} | {"size": None}
    given = _bound(defaults | (_OPTIONS.get(name, {}) if is_modern else {}), args, kwargs)
    dtype, out = to_dtype(given.get("dtype"), FLOAT if name in REAL else INDEX), given.get("out")
    if name in REAL and (dtype not in (FLOAT, _SINGLE) or given.get("method", "zig") != "zig"):
        raise Unsupported(f"{name} with this dtype or method")
    real = dtype if name in REAL else FLOAT
    values = [_converted(given[p.name], INDEX if p.is_integer else real) for p in parameters]
    for p, value in zip(parameters, values, strict=True):
        if p.rule:
            require(w, p.rule.holds, [value], raising(ValueError, p.rule.complaint.format(p.name)))
    if name in _JOINT:
        require(w, _JOINT[name], values, f"{name} with unusual parameters")
    if name == "uniform":
        _check_interval(w, values, is_modern)
    extents = _extents(values, given["size"], _checked_out(out, dtype))
    terms = [element(value, len(extents or ())) for value in values]
    if name in _STANDARD:
        result = _moved(w, generator, name, extents or (), terms)
    else:
        table = draws.SINGLE if dtype == _SINGLE else draws.MODERN if is_modern else draws.LEGACY
        result = fill(w, generator, table[name], dtype, extents or (), [x.expr for x in terms])
    if out is not None:
        out[...] = result
        return out
    if extents is not None:
        return result
    return scalar(cast(result.at(()), FLOAT), float) if name in REAL else scalar(result.at(()), int)


def _bound(defaults: dict[str, Any], args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    given = dict(zip(defaults, args, strict=False))
    bound = defaults | given | kwargs
    is_surplus = len(args) > len(given) or len(bound) > len(defaults) or given.keys() & kwargs
    if is_surplus or any(value is MISSING for value in bound.values()):
        raise Unsupported("a call with these arguments")
    return bound


def _converted(value: Any, dtype: DType) -> Array | Term:
    """A parameter. One of no dimensions counts as a number."""
    value = operand(value)
    if not np.can_cast(dtype_of(value), FLOAT if dtype.kind == "f" else dtype):
        raise Unsupported(f"a distribution's parameter of dtype {dtype_of(value)}", Why.DTYPE)
    if isinstance(value, Array) and value.ndim:
        if value.dtype == dtype:
            return value
        return define("parameter", value.extents, cast(value.at(AXES[: value.ndim]), dtype))
    return Term(expr_of(value[()] if isinstance(value, Array) else value)).to(dtype)


def element(value: Array | Term, ndim: int) -> Term:
    return value if isinstance(value, Term) else Term(value.spread(ndim))


def require(
    w: Walker, holds: Callable[..., Term], values: Sequence[Array | Term], failure: ExitValue | str
) -> None:
    """For every element. Nothing is drawn otherwise, as some samplers would never end."""
    extents = broadcast(value.extents for value in values if isinstance(value, Array))
    condition = holds(*(element(value, len(extents)) for value in values)).expr
    if extents:
        condition = expr_of(all_(define("valid", extents, condition)))
    if isinstance(failure, str):
        w.insist(condition, failure)
    else:
        w.builder.check(condition, failure)


def _check_interval(w: Walker, ends: Sequence[Array | Term], is_modern: bool) -> None:
    too_wide = raising(OverflowError, "high - low range exceeds valid bounds")
    require(w, lambda low, high: op.isfinite(high - low), ends, too_wide)
    if is_modern:
        is_reversed = raising(ValueError, "high - low < 0")
        require(w, lambda low, high: ~op.signbit(high - low), ends, is_reversed)


def _checked_out(out: Any, dtype: DType) -> Array | None:
    if out is None:
        return None
    if not (isinstance(out, Array) and out.dtype == dtype and is_contiguous(out)):
        raise Unsupported("a draw into such an array")
    out.check_writeable()
    return out


def _extents(values: Sequence[Array | Term], size: Any, out: Array | None) -> list[Expr] | None:
    """Of the result; None for a number."""
    arrays = [value for value in values if isinstance(value, Array)]
    if size is None and out is None:
        return broadcast(array.extents for array in arrays) or None
    extents = to_extents(size) if out is None else list(out.extents)
    if out is not None and size is not None:
        same_extents(to_extents(size), extents, "size must match out.shape when used together")
    if out is not None and arrays:
        raise Unsupported("a draw with arrays of parameters into a given array")
    for array in arrays:
        fit(array, extents)
    return extents


def _moved(w: Walker, generator: Any, name: str, extents: Extents, terms: list[Term]) -> Array:
    """The arithmetic is the program's, so it is done in vectors and fuses with what follows."""
    is_modern, scale = real_type(generator) is np.random.Generator, terms[-1]
    if name == "uniform":
        scale = terms[1] - terms[0]
    is_one_step = len(terms) == 1 or terms[0].constant == 0 or scale.constant == 1
    if not (is_one_step or draws.rounds_each_step()) and (is_modern or name == "uniform"):
        sampler = draws.FUSED_UNIFORM if name == "uniform" else draws.FUSED_NORMAL
        return fill(w, generator, sampler, FLOAT, extents, [terms[0].expr, scale.expr])
    sampler = (draws.MODERN if is_modern else draws.LEGACY)[_STANDARD[name]]
    value = scale * Term(fill(w, generator, sampler, FLOAT, extents).at(AXES[: len(extents)]))
    return define(name, extents, (terms[0] + value if len(terms) > 1 else value).expr)
