"""Calls of ufuncs. NumPy chooses the loop; its dtypes then say what to cast."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from tracer.arrays.computing.mapping import elementwise, elementwise_into
from tracer.arrays.computing.reductions import check_all, warns_unless_all
from tracer.arrays.registry import ufunc_method
from tracer.arrays.values.arguments import as_array, dtype_of, operand, to_dtype
from tracer.arrays.values.array import Array
from tracer.arrays.values.elements import UNSIGNED, ask_numpy, cast_element, convert, element, fits
from tracer.arrays.values.inputs import is_supported
from tracer.arrays.values.layout import plain_order
from tracer.arrays.values.scalars import Scalar, expr_of, is_python_number, type_of
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.ir import index, ops
from tracer.ir.expr import BOOL, INDEX, Const, DType, Expr, apply, cast, choose, const, where
from tracer.ir.index import AXES, ONE
from tracer.ir.routines import libm
from tracer.traces.guards import Holds
from tracer.traces.refusals import Unsupported, Why

ORDERINGS = (np.less, np.less_equal, np.greater, np.greater_equal)
COMPARISONS = (*ORDERINGS, np.equal, np.not_equal)

# Loops run on other threads without the GIL, so only those that never call Python are allowed.
SCIPY_UFUNCS = """erf erfc erfcx erfi erfcinv erfinv expit logit log_expit gamma gammaln gammasgn
    rgamma loggamma psi ndtr ndtri log_ndtr xlogy xlog1py entr rel_entr kl_div huber pseudo_huber
    j0 j1 y0 y1 i0 i1 i0e i1e k0 k1 k0e k1e jv yv iv kv jve yve ive kve hankel1 hankel2 beta betaln
    binom poch gammainc gammaincc exp1 expi exprel exp10 exp2 expm1 log1p cosm1 cbrt boxcox boxcox1p
    inv_boxcox inv_boxcox1p ellipk ellipe ellipkinc ellipeinc ellipj dawsn wofz voigt_profile spence
    airy fresnel sici shichi sindg cosdg tandg chdtr chdtrc owens_t stdtr stdtrit betainc
    gammaincinv"""


def check_origin(ufunc: np.ufunc) -> None:
    name = ufunc.__name__
    if ufunc.signature is None:
        if getattr(np, name, None) is ufunc or ufunc in libm.UFUNCS:
            return
        special = sys.modules.get("scipy.special")
        is_known = name in SCIPY_UFUNCS.split() and getattr(special, name, None) is ufunc
        if special and is_known and _scipy_is_quiet(special.geterr):
            return
    raise Unsupported(f"the ufunc {name}")


def _scipy_is_quiet(geterr: Callable[[], dict[str, str]]) -> bool:
    """Whether `scipy.special` ignores errors, as it does by default. Later calls must agree."""
    state, guards = geterr(), current().guards
    if not any(isinstance(g, Holds) and getattr(g.test, "func", None) is _reports for g in guards):
        guards.append(Holds((), partial(_reports, geterr, state)))
    return all(action == "ignore" for kind, action in state.items() if kind != "memory")


def _reports(geterr: Callable[[], dict[str, str]], state: dict[str, str]) -> bool:
    return geterr() == state


@cache
def _resolved(
    ufunc: np.ufunc, given: tuple[Any, ...], dtype: DType | None, casting: Any
) -> tuple[DType, ...]:
    # A weak int goes in as its name, since `int == np.dtype(int)` would confuse the cache.
    kinds = tuple(
        {"int": int, "float": float, "complex": complex}[k] if type(k) is str else k for k in given
    )
    options: dict[str, Any] = {"casting": casting}
    if dtype is not None:
        options["signature"] = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    return ufunc.resolve_dtypes(kinds, **options)


def loop_dtypes(
    ufunc: np.ufunc,
    operands: Sequence[Any],
    outs: Sequence[Array | None] = (None,),
    dtype: DType | None = None,
    casting: Any = "same_kind",
) -> tuple[DType, ...]:
    """The dtypes of the inputs and outputs of the loop that NumPy would run."""
    strong = all(map(is_python_number, operands)) and dtype is None
    if strong and any(type_of(x) is int and dtype_of(x) != INDEX for x in operands):
        raise Unsupported("a ufunc of Python ints that need more than 63 bits", Why.LARGE_INT)
    given = [
        type_of(x).__name__ if type_of(x) in (int, float, complex) and not strong else dtype_of(x)
        for x in operands
    ]
    written = [None if out is None else out.dtype for out in outs]
    loop = ask_numpy(_resolved, ufunc, (*given, *written), dtype, casting)
    if not all(map(is_supported, loop)):
        raise Unsupported(f"{ufunc.__name__} of these dtypes")
    return loop


def apply_ufunc(
    ufunc: np.ufunc,
    /,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: Any = "K",
    subok: Any = True,
) -> Any:
    check_origin(ufunc)
    operands, outs = [operand(x) for x in args[: ufunc.nin]], _outputs(ufunc, args, out)
    if where is not True:
        where = operand(where)
        if any(o is None for o in outs) or dtype_of(where) != BOOL:
            raise Unsupported("where= without out=, or with other than booleans")
    dtype = None if dtype is None else to_dtype(dtype)
    loop = loop_dtypes(ufunc, operands, outs, dtype, casting)
    operands, computes = _prepare(ufunc, operands, loop, where, outs[0] is not None)
    if ufunc.nout > 1 and any(o is not None for o in outs):
        raise Unsupported("out= for a ufunc with several results")
    if outs[0] is not None:
        return elementwise_into(outs[0], computes[0], *operands, where=where)
    ndim = max((x.ndim for x in operands if isinstance(x, Array)), default=0)
    layout = None if order == "K" else plain_order(order, ndim)
    results = tuple(elementwise(ufunc.__name__, f, *operands, order=layout) for f in computes)
    return results if ufunc.nout > 1 else results[0]


def _outputs(ufunc: np.ufunc, args: Sequence[Any], out: Any) -> list[Array | None]:
    positional = args[ufunc.nin :]
    if len(args) < ufunc.nin or len(positional) > ufunc.nout or (positional and out is not None):
        current().raises(f"wrong arguments for {ufunc.__name__}")
    outs = [*positional] if out is None else [*out] if type(out) is tuple else [out]
    if not all(o is None or isinstance(o, Array) for o in outs):
        raise Unsupported("out= that is not an array")
    if out is not None and len(outs) != ufunc.nout:
        current().raises("out= must have one entry for each result")
    return outs + [None] * (ufunc.nout - len(outs))


def _prepare(
    ufunc: np.ufunc, operands: list[Any], loop: tuple[DType, ...], mask: Any, has_out: bool
) -> tuple[list[Any], list[Callable[..., Expr]]]:
    """The operands with Python numbers converted, and a function of elements for each result."""
    if ufunc in COMPARISONS and loop[0].kind in "iu":
        exact = _exact_comparison(ufunc, operands, loop)
        if exact is not None:
            return exact[0], [exact[1]]
    if ufunc in ORDERINGS and loop[0].kind == "c":
        for x in operands:  # NumPy's loop raises the flag for a NaN
            is_number = partial(apply_ufunc, np.equal, x, x)
            warns_unless_all(f"invalid value encountered in {ufunc.__name__}", is_number, "invalid")
    converted = [
        convert(x, dtype) if is_python_number(x) else x
        for x, dtype in zip(operands, loop, strict=False)
    ]
    if ufunc is np.power:
        return converted, [_power(converted, loop[0], mask, has_out)]
    # Apart, the results of these two have inline forms, and NumPy's loop is not run for each.
    if ufunc is np.divmod and loop[0].kind in "iu":
        return converted, [partial(on_elements, f, loop) for f in (np.floor_divide, np.remainder)]
    if ufunc is np.modf and loop[0].itemsize > 2:
        return converted, [partial(_fraction, loop[0]), partial(on_elements, np.trunc, loop)]
    return converted, [partial(on_elements, ufunc, loop, output=k) for k in range(ufunc.nout)]


def _fraction(dtype: DType, x: Expr) -> Expr:
    x = cast_element(x, dtype)
    finite = where(element("isinf", x), const(0, dtype), x)
    return element("copysign", element("subtract", finite, element("trunc", finite)), x)


def on_elements(ufunc: np.ufunc, loop: Sequence[DType], *elements: Expr, output: int = 0) -> Expr:
    args = [cast_element(e, dtype) for e, dtype in zip(elements, loop, strict=False)]
    return apply(ops.op_for(ufunc, output), args, loop[ufunc.nin + output])


def _exact_comparison(
    ufunc: np.ufunc, operands: list[Any], loop: tuple[DType, ...]
) -> tuple[list[Any], Callable[..., Expr]] | None:
    """Integers compare by value even where no dtype holds both. None if one does."""
    if loop[0] != loop[1]:
        return operands, partial(compare_wide, ufunc)
    for k, x in enumerate(operands):
        if type_of(x) is not int or dtype_of(operands[1 - k]).kind not in "iu":
            continue
        if isinstance(x, Scalar):
            if not current().ensure(fits(x.expr, loop[k])):
                return operands, partial(compare_wide, ufunc)
        elif not np.iinfo(loop[k]).min <= x <= np.iinfo(loop[k]).max:
            sign = 1 if x > 0 else -1
            outcome = const(ufunc(0, sign) if k else ufunc(sign, 0), BOOL)
            return [outcome, operands[1 - k]], lambda known, _: known
    return None


def compare_wide(ufunc: np.ufunc, a: Expr, b: Expr) -> Expr:
    name = ufunc.__name__
    if (a.dtype == UNSIGNED) == (b.dtype == UNSIGNED):
        common = UNSIGNED if a.dtype == UNSIGNED else INDEX
        return element(name, cast(a, common), cast(b, common))
    signed, if_negative = (b, ufunc(0, -1)) if a.dtype == UNSIGNED else (a, ufunc(-1, 0))
    otherwise = element(name, cast(a, UNSIGNED), cast(b, UNSIGNED))
    return where(element("less", cast(signed, INDEX), 0), const(if_negative, BOOL), otherwise)


@cache
def _half_power_is_sqrt(dtype: DType) -> bool:
    """Some versions of NumPy take this short cut for one exponent; it shows at minus infinity."""
    with np.errstate(all="ignore"):
        return bool(np.isnan(np.power(np.full(2, -np.inf, dtype), 0.5)[0]))


def _power(operands: list[Any], dtype: DType, mask: Any, has_out: bool) -> Callable[..., Expr]:
    base, exponent = operands
    uniform = not isinstance(exponent, Array) or not exponent.ndim
    if dtype.kind == "i" and dtype_of(exponent).kind == "i":
        _check_exponent(base, exponent, mask, has_out)

    def compute(x: Expr, y: Expr) -> Expr:
        x, y = cast_element(x, dtype), cast_element(y, dtype)
        if isinstance(y, Const) and y.value == 2 and dtype.kind != "c":
            return element("square", x)
        if dtype.kind == "i":
            return element("power", x, element("maximum", y, 0))
        power = element("power", x, y)
        if uniform and dtype.kind == "f" and _half_power_is_sqrt(dtype):
            return choose(element("equal", y, 0.5), element("sqrt", x), power)
        return power

    return compute


def _check_exponent(base: Any, exponent: Any, mask: Any, has_out: bool) -> None:
    def acceptable(y: Expr, _: Expr, used: Expr) -> Expr:
        return where(used, index.at_least(cast(y, INDEX), 0), const(True, BOOL))

    message = "Integers to negative integer powers are not allowed."
    # Only NumPy can tell which elements of `out` it writes before it raises.
    failure = message if has_out else raising(ValueError, message)
    if isinstance(exponent, Array) or not current().ensure(
        index.at_least(cast(expr_of(exponent), INDEX), 0)
    ):
        check_all(elementwise("exponent", acceptable, exponent, base, mask), failure)


@ufunc_method("outer")
def outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    left, right = as_array(a), as_array(b)
    column = left.remap((*left.extents, *[ONE] * right.ndim), AXES[: left.ndim])
    return apply_ufunc(ufunc, column, right, **options)
