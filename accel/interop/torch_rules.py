"""Rules for PyTorch, wherever its values or its spellings are not the standard's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from accel.interop import elementwise, standard
from accel.interop.asking import QUESTION, Asked, Rule, converted
from accel.interop.elementwise import computed, insist, numpy
from tracer.arrays import Array, Method
from tracer.arrays.values.arguments import as_array, to_axis
from tracer.arrays.values.elements import element
from tracer.arrays.values.layout import is_contiguous
from tracer.arrays.values.scalars import expr_of, index_of, is_number, static_bool, type_of
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import Expr, all_of, any_of, choose, const
from tracer.traces.dialect import Size
from tracer.traces.refusals import Unsupported

_SHARED = standard.RULES


class Maxima(NamedTuple):
    """Stands for `torch.return_types.max` while tracing."""

    values: Any
    indices: Any


class Minima(NamedTuple):
    values: Any
    indices: Any


# Elementwise


def _formula(compute: Callable[[Expr], Expr]) -> Rule:
    return Rule(lambda asked, x, /: computed(compute, asked.dtype, x))


def _reciprocal(e: Expr) -> Expr:
    return element("divide", const(1, e.dtype), e)


def _rsqrt(e: Expr) -> Expr:
    return _reciprocal(element("sqrt", e))


def _sigmoid(e: Expr) -> Expr:
    return _reciprocal(element("add", element("exp", element("negative", e)), 1))


def _sign(e: Expr) -> Expr:
    """0 for NaN."""
    if e.dtype.kind == "b":
        return e
    return choose(element("equal", e, e), element("sign", e), const(0, e.dtype))


def _divide_operator(asked: Asked, a: Any, b: Any, /) -> Any:
    if isinstance(a, Array):
        return _SHARED["divide"].compute(asked, a, b)
    return computed(lambda p, q: element("multiply", _reciprocal(q), p), asked.dtype, a, b)


def _divisor(asked: Asked, b: Any) -> Any:
    b = converted(b, asked.dtype)
    if asked.dtype.kind != "f":
        insist(numpy(np.not_equal, b, 0), "an integer division by what may be zero")
    return b


def _floor_divide(asked: Asked, a: Any, b: Any, /) -> Any:
    return _SHARED["floor_divide"].compute(asked, a, _divisor(asked, b))


def _remainder(asked: Asked, a: Any, b: Any, /) -> Any:
    """A zero keeps the sign of the dividend."""

    def remainder(p: Expr, q: Expr) -> Expr:
        rest = element("fmod", p, q)
        signs_differ = element("not_equal", element("less", rest, 0), element("less", q, 0))
        return choose(
            all_of(element("not_equal", rest, 0), signs_differ), element("add", rest, q), rest
        )

    if asked.dtype.kind == "f":
        return computed(remainder, asked.dtype, a, b)
    return _SHARED["remainder"].compute(asked, a, _divisor(asked, b))


_SHORT_POWERS: dict[float, Callable[[Expr], Expr]] = {
    2: lambda e: element("multiply", e, e),
    3: lambda e: element("multiply", element("multiply", e, e), e),
    0.5: lambda e: element("sqrt", e),
    -0.5: _rsqrt,
    -1: _reciprocal,
    -2: lambda e: _reciprocal(element("multiply", e, e)),
}


def _plain_power(p: Expr, q: Expr) -> Expr:
    """NumPy's loop may take a square root instead, which differs at -0.0 and -inf."""
    edge = any_of(element("equal", p, 0), element("isinf", p))
    base = choose(all_of(element("equal", q, 0.5), edge), element("absolute", p), p)
    return element("power", base, q)


def _power(asked: Asked, base: Any, exponent: Any, /) -> Any:
    if asked.dtype.kind != "f":
        exponent = converted(exponent, asked.dtype)
        insist(numpy(np.greater_equal, exponent, 0), "an integer to what may be a negative power")
        return _SHARED["pow"].compute(asked, base, exponent)
    for value, compute in _SHORT_POWERS.items() if is_number(exponent) else ():
        if type_of(exponent) is not bool and (type_of(exponent) is not int or type(value) is int):
            is_equal = current().decide(element("equal", expr_of(exponent), value))
            if is_equal:
                return computed(compute, asked.dtype, base)
            if is_equal is None and type(value) is float:  # it would matter at -0.0 and -inf
                raise Unsupported("a power whose exponent is a float that varies within the call")
    return computed(_plain_power, asked.dtype, base, exponent)


def _softmax(asked: Asked, x: Any, /, axis: Any) -> Any:
    x = converted(x, asked.dtype)
    if axis is None:
        raise Unsupported("softmax without a dimension")
    weights = numpy(np.exp, x - numpy(np.max, x, axis=axis, keepdims=True))
    return weights / numpy(np.sum, weights, axis=axis, keepdims=True)


# Reductions


def _extreme(name: str, pair: Any) -> Rule:
    def extreme(asked: Asked, x: Any, /, axis: Any = None, keepdims: Any = False) -> Any:
        if isinstance(axis, Array):
            return _SHARED[f"{name}imum"].compute(asked, x, axis)
        values = _SHARED[name].compute(asked, x, axis, keepdims)
        if axis is None:
            return values
        return pair(values, _SHARED[f"arg{name}"].compute(asked, x, axis, keepdims))

    return Rule(extreme)


def _spread(function: Any) -> Rule:
    compute = standard.spread(function, 1, np.float64).compute

    def spread(
        asked: Asked,
        x: Any,
        /,
        axis: Any = None,
        unbiased: Any = True,
        keepdims: Any = False,
        *,
        correction: Any = None,
    ) -> Any:
        correction = int(static_bool(unbiased)) if correction is None else correction
        return compute(asked, x, axis, correction=correction, keepdims=keepdims)

    return Rule(spread)


# Shapes and creation


def _listed(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """`f(2, 3)` and `f((2, 3))` mean the same."""
    return tuple(items[0]) if len(items) == 1 and isinstance(items[0], tuple | list) else items


def _sized(name: str) -> Rule:
    return Rule(
        lambda asked, *shape: _SHARED[name].compute(asked, _listed(shape)), takes_shape=True
    )


def _reshape(asked: Asked, x: Any, /, *shape: Any) -> Any:
    return standard.reshape(asked, x, _listed(shape))


def _view(asked: Asked, x: Any, /, *shape: Any) -> Any:
    if not (is_contiguous(x) and all(map(is_number, _listed(shape)))):
        raise Unsupported("view of a tensor that is not contiguous, or as another dtype")
    return _reshape(asked, x, *shape)


def _flatten(asked: Asked, x: Any, /) -> Any:
    return x if x.ndim == 1 else numpy(np.reshape, x, -1)


def _contiguous(asked: Asked, x: Any, /) -> Any:
    return x if is_contiguous(x) else numpy(np.copy, x, order="C")


def _size(asked: Asked, x: Any, /, axis: Any = None) -> Any:
    return Size(x.shape) if axis is None else x.shape[to_axis(axis, x.ndim)]


def _arange(asked: Asked, start: Any, /, stop: Any = None, step: Any = 1) -> Any:
    """An empty range that runs the wrong way is an error."""
    result = standard.arange(asked, start, stop, step)
    first, last = map(index_of, (0, start) if stop is None else (start, stop))
    upwards = all_of(index.at_least(last, first), index.at_least(index_of(step), 1))
    current().check(upwards, "an arange that may not run upwards")
    return result


def _cast(asked: Asked, x: Any, dtype: Any = None, /) -> Any:
    return converted(x, asked.dtype)


def _masked_fill(asked: Asked, x: Any, mask: Any, value: Any, /) -> Any:
    return _SHARED["where"].compute(asked, mask, value, x)


def _on_matrices(function: Any, ndim: int) -> Rule:
    def multiply(asked: Asked, a: Any, b: Any, /) -> Any:
        if a.ndim != ndim or b.ndim != ndim:
            raise Unsupported("a product of tensors of these dimensions")
        return numpy(function, converted(a, asked.dtype), converted(b, asked.dtype))

    return Rule(multiply)


def _aliases(table: dict[str, Rule], pairs: str) -> dict[str, Rule]:
    return {new: table[old] for new, old in (pair.split(":") for pair in pairs.split())}


# The standard's functions, as array_api_compat wraps PyTorch in them.
COMPAT: dict[str, Rule] = _SHARED | {
    "floor_divide": Rule(_floor_divide),
    "remainder": Rule(_remainder),
    "pow": Rule(_power),
    "var": standard.spread(np.var, working=np.float64),
    "std": standard.spread(np.std, working=np.float64),
    "cumulative_sum": standard.scan(np.cumsum, np.float64),
    "cumulative_prod": standard.scan(np.cumprod, np.float64),
}

OPERATORS = elementwise.operators(COMPAT | {"divide": Rule(_divide_operator)})

_ALIKE = """abs acos acosh asin asinh atan atanh cos cosh exp expm1 log log10 log1p log2 sin sinh
    sqrt tan tanh negative positive square reciprocal add subtract multiply divide floor_divide
    remainder pow maximum minimum atan2 hypot copysign nextafter logaddexp bitwise_and bitwise_or
    bitwise_xor bitwise_left_shift bitwise_right_shift isfinite isinf isnan signbit logical_not
    logical_and logical_or logical_xor not_equal less less_equal greater greater_equal ceil floor
    trunc round clip matmul sum prod mean argmax argmin any all count_nonzero broadcast_to moveaxis
    flip roll diff"""
_RENAMED = """sub:subtract mul:multiply div:divide true_divide:divide neg:negative absolute:abs
    bitwise_not:bitwise_invert eq:equal ne:not_equal lt:less le:less_equal gt:greater
    ge:greater_equal clamp:clip amax:max amin:min cumsum:cumulative_sum cumprod:cumulative_prod
    unsqueeze:expand_dims squeeze:squeeze movedim:moveaxis arctan2:atan2"""

_MAKERS = "where concat stack full full_like zeros_like ones_like empty_like"
_UPDATES = "add sub mul div neg abs exp log sqrt tanh sigmoid relu pow clamp masked_fill"

# Each is both `torch.f(x, ...)` and `x.f(...)`.
_BOTH: dict[str, Rule] = {
    **{name: COMPAT[name] for name in _ALIKE.split()},
    **_aliases(COMPAT, _RENAMED),
    "exp2": elementwise.unary(np.exp2),
    "rsqrt": _formula(_rsqrt),
    "sigmoid": _formula(_sigmoid),
    "sign": _formula(_sign),
    "relu": Rule(lambda asked, x, /: elementwise.clip(asked, x, 0)),
    "softmax": Rule(_softmax),
    "max": _extreme("max", Maxima),
    "min": _extreme("min", Minima),
    "var": _spread(np.var),
    "std": _spread(np.std),
    "clone": Rule(lambda asked, x, /: numpy(np.copy, x)),
    "reshape": Rule(_reshape, takes_shape=True),
    "flatten": Rule(_flatten, takes_shape=True),
    "permute": Rule(lambda asked, x, /, *axes: numpy(np.transpose, x, _listed(axes))),
    "transpose": Rule(lambda asked, x, a, b, /: numpy(np.swapaxes, x, a, b)),
    "t": standard.PROPERTIES["T"],
    "numel": standard.SIZE,
    "masked_fill": Rule(_masked_fill),
    "dot": _on_matrices(np.dot, 1),
    "outer": _on_matrices(np.outer, 1),
    "mm": _on_matrices(np.matmul, 2),
    "is_floating_point": QUESTION,
}

FUNCTIONS: dict[str, Rule] = {
    **_BOTH,
    **{name: _sized(name) for name in ("zeros", "ones", "empty")},
    **{name: COMPAT[name] for name in _MAKERS.split()},
    **_aliases(COMPAT, "cat:concat asarray:asarray as_tensor:asarray"),
    "tensor": Rule(lambda asked, value, /: standard.asarray(asked, value, copy=True)),
    "arange": Rule(_arange, takes_shape=True),
    **dict.fromkeys(("finfo", "iinfo", "result_type", "is_tensor"), QUESTION),
}

METHODS: dict[str, Rule] = {
    **_BOTH,
    **dict.fromkeys(("to", "float", "double", "long", "int", "bool"), Rule(_cast)),
    "view": Rule(_view, takes_shape=True),
    "contiguous": Rule(_contiguous, takes_shape=True),
    "size": Rule(_size),
    "dim": standard.PROPERTIES["ndim"],
    "item": Rule(lambda asked, x, /: Method("item", as_array(x))(), takes_shape=True),
}

# `x.add_(y)` writes `x.add(y)` to x.
IN_PLACE = {f"{name}_" for name in _UPDATES.split()}
