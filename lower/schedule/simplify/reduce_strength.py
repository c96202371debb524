"""Cheaper forms of powers, divisions and moduli, within the contract's accuracy."""

from __future__ import annotations

import math

import numpy as np

from lower.analysis.masks import usually
from lower.analysis.traversal import with_body
from lower.context import Context
from tracer.ir import ops
from tracer.ir.expr import BOOL, DATA, Apply, Const, Expr, all_of, apply, cast, choose, const, is_op
from tracer.ir.ops import OPS
from tracer.ir.program import Program
from tracer.ir.rewrite import rebuild, rewriter
from tracer.ir.walk import map_all_operands

# Each product adds a rounding error; these are the largest exponents that stay within 4 ULP.
_MAX_WHOLE = 6
_MAX_OTHER = 3
_MAX_WIDENED = 32  # float32, computed in float64
_MAX_INTEGER = 64
_ORDERINGS = ("less", "less_equal", "greater", "greater_equal")
_DOUBLE = np.dtype(np.float64)


def reduce_strength(program: Program, context: Context) -> Program:
    cheaper = rewriter(_cheaper, lambda e: e.traits & DATA)
    return with_body(program, tuple([map_all_operands(s, cheaper) for s in program.body]))


def _cheaper(e: Expr) -> Expr:
    if type(e) is not Apply:
        return e
    if is_op(e, "add") and e.dtype.kind == "f":  # as a table of directions leaves them
        for x, y in (e.args, e.args[::-1]):
            for name, unit in (("add", 1), ("subtract", -1)):
                if is_op(y, "multiply") and (one := const(unit, e.dtype)) in y.args:
                    return _cheaper(_op(name, x, y.args[y.args[0] is one]))
    if is_op(e, "power") and isinstance(e.args[1], Const):
        if e.dtype.kind == "f" and e.dtype.itemsize >= 4:
            return _float_power(e, e.args[0], float(e.args[1].value))
        # Extents are made of int64, and must stay the expressions that they are.
        if e.dtype.kind in "iu" and e.funcs and 1 <= e.args[1].value <= _MAX_INTEGER:
            return _product(e.args[0], int(e.args[1].value))
    if e.op.name in _ORDERINGS and is_op(e.args[0], "absolute"):
        (z,), bound = e.args[0].args, e.args[1]
        if z.dtype.kind == "c" and isinstance(bound, Const) and 1e-6 < bound.value < 1e6:
            return _compared_by_squares(e, z, float(bound.value))
    if is_op(e, "square") and is_op(e.args[0], "absolute") and e.args[0].args[0].dtype.kind == "c":
        return _squared_modulus(e, e.args[0].args[0])
    if is_op(e, "add") and e.dtype.kind == "f" and e.args[0] is const(0, e.dtype):
        term = e.args[1]  # the start of a short sum matters only if its first term can be -0.0
        if is_op(term, "square") or (is_op(term, "multiply") and term.args[0] is term.args[1]):
            return term
    is_even = e.op.even and e.args[0].dtype.kind == "f"
    if is_even and is_op(e.args[0], "negative"):
        return rebuild(e, e.args[0].args)  # so that f(x) and f(-x) share their work
    if is_op(e, "divide") and e.dtype.kind == "f" and isinstance(e.args[1], Const):
        mantissa, exponent = math.frexp(e.args[1].value)
        if abs(mantissa) == 0.5 and abs(exponent) < -np.finfo(e.dtype).minexp:  # so 1 / it is exact
            return _op("multiply", e.args[0], const(1 / float(e.args[1].value), e.dtype))
        return _quotient_of_narrow(e.args[0], e.args[1].value) or e
    return e


def _quotient_of_narrow(x: Expr, divisor: np.floating) -> Expr | None:
    """`image / 255` as two products, if that gives the same bits for every value of the dtype."""
    source = x.args[0].dtype if is_op(x, "cast") else x.dtype
    if source.kind not in "iu" or source.itemsize > 2 or x.dtype.itemsize < 4:
        return None
    if not 1e-9 < divisor < 1e9:
        return None
    # The first part is so short that its product is exact.
    size, kept = float(divisor), np.finfo(x.dtype).nmant - 8 * source.itemsize
    first = 1 / size - 1 / size % 2.0 ** (math.frexp(1 / size)[1] - kept)
    high, low = x.dtype.type(first), x.dtype.type((1 - first * size) / size)
    every = np.arange(np.iinfo(source).min, np.iinfo(source).max + 1).astype(x.dtype)
    if (every * high + every * low).tobytes() != (every / divisor).tobytes():
        return None
    return _op("add", *[_op("multiply", x, const(part, x.dtype)) for part in (high, low)])


def _op(name: str, *args: Expr) -> Expr:
    return apply(OPS[name], args, args[0].dtype)


def _unless_rare(usual: Expr, quick: Expr, general: Expr) -> Expr:
    return choose(usually(usual), quick, choose(usual, quick, general))


def _product(x: Expr, n: int) -> Expr:
    if n == 1:
        return x
    if n % 2:
        return _op("multiply", _product(x, n - 1), x)
    half = _product(x, n // 2)
    return _op("multiply", half, half)


def _squared_modulus(e: Expr, z: Expr) -> Expr:
    """With no root. A NaN is left to `abs`, for which an infinite part outweighs it."""
    parts = (apply(part, (z,), e.dtype) for part in (ops.REAL, ops.IMAG))
    total = _op("add", *[_product(x, 2) for x in parts])
    return _unless_rare(apply(OPS["equal"], (total, total), BOOL), total, e)


def _compared_by_squares(e: Apply, z: Expr, bound: float) -> Expr:
    """`abs(z) > bound` and the like. The root is taken near the bound, and for unusual numbers."""
    dtype = e.args[0].dtype
    parts = [apply(part, (z,), dtype) for part in (ops.REAL, ops.IMAG)]
    limit = const(2.0 ** (np.finfo(dtype).maxexp // 2 - 1), dtype)  # so that no square overflows
    is_small = all_of(*[apply(OPS["less"], (_op("fabs", x), limit), BOOL) for x in parts])
    gap = _op("subtract", _op("add", *[_product(x, 2) for x in parts]), const(bound**2, dtype))
    gap = choose(usually(is_small), gap, const(0, dtype))
    margin = const(64 * np.finfo(dtype).eps * bound**2, dtype)
    is_clear = apply(OPS["greater"], (_op("fabs", gap), margin), BOOL)
    return choose(usually(is_clear), apply(e.op, (gap, const(0, dtype)), BOOL), e)


def _float_power(e: Expr, x: Expr, exponent: float) -> Expr:
    if exponent.is_integer() and 1 <= exponent <= _MAX_WHOLE:
        return _product(x, int(exponent))
    if not (2 * exponent).is_integer() or not 0 < abs(exponent) <= _MAX_OTHER:
        if e.dtype == _DOUBLE or not exponent.is_integer() or not 0 < exponent <= _MAX_WIDENED:
            return e
        return cast(_product(cast(x, _DOUBLE), int(exponent)), e.dtype)
    # Near the ends of the range an intermediate would overflow, and zeros, infinities and negative
    # bases have rules of their own: those elements take the general power.
    limit = 2.0 ** (np.finfo(e.dtype).maxexp // 4)
    size = _op("fabs", x) if exponent.is_integer() else x
    signed = np.dtype(f"i{e.dtype.itemsize}")
    bits, low, high = (
        apply(ops.BITCAST, (v,), signed)
        for v in (size, *(const(end, e.dtype) for end in (1 / limit, limit)))
    )
    signs = _op("bitwise_or", _op("subtract", bits, low), _op("subtract", high, bits))
    ordinary = apply(OPS["greater_equal"], (signs, const(0, signed)), BOOL)
    whole, one = int(abs(exponent)), const(1, e.dtype)
    if exponent.is_integer():
        value = _op("divide", one, _product(x, whole))
    elif not whole:
        value = _op("sqrt", x) if exponent > 0 else _op("divide", one, _op("sqrt", x))
    elif exponent > 0:
        value = _op("multiply", _product(x, whole), _op("sqrt", x))
    else:  # the product need not wait for the root
        value = _op("divide", _op("sqrt", x), _product(x, whole + 1))
    return _unless_rare(ordinary, value, e)
