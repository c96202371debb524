"""The notation of expansions: expressions with Python's operators, and ufuncs as `op.name`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tracer.ir import expr, ops
from tracer.ir.expr import BOOL, Const, DType, Expr
from tracer.ir.ops import OPS, Op


def _operator(name: str, reflected: bool = False) -> Callable[[Term, Operand], Term]:
    return lambda x, y: call(OPS[name], y, x) if reflected else call(OPS[name], x, y)


class Term:
    """A plain number beside a Term takes its dtype."""

    def __init__(self, e: Expr) -> None:
        self.expr, self.dtype = e, e.dtype
        self.constant = e.value if isinstance(e, Const) else None

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __floordiv__, __xor__ = _operator("floor_divide"), _operator("bitwise_xor")
    __lshift__, __rshift__ = _operator("left_shift"), _operator("right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]

    def __and__(self, other: Operand) -> Term:
        if isinstance(other, Term) and self.dtype == BOOL:
            return Term(expr.all_of(self.expr, other.expr))
        return op.bitwise_and(self, other)

    def __or__(self, other: Operand) -> Term:
        if isinstance(other, Term) and self.dtype == BOOL:
            return Term(expr.any_of(self.expr, other.expr))
        return op.bitwise_or(self, other)

    def __invert__(self) -> Term:
        return op.invert(self)

    def __neg__(self) -> Term:
        return op.negative(self)

    def __abs__(self) -> Term:
        return op.absolute(self)

    def __bool__(self) -> bool:
        raise TypeError("a Term has no value yet: use `where`")

    def like(self, x: Operand) -> Term:
        return x if isinstance(x, Term) else Term(expr.const(x, self.dtype))

    def to(self, dtype: DType) -> Term:
        return Term(expr.cast(self.expr, dtype))

    def bits_as(self, dtype: DType) -> Term:
        return call(ops.BITCAST, self, dtype=dtype)

    @property
    def parts(self) -> tuple[Term, Term]:
        """The real and the imaginary part."""
        if expr.is_op(self.expr, "complex"):
            return Term(self.expr.args[0]), Term(self.expr.args[1])
        part = np.finfo(self.dtype).dtype
        return call(ops.REAL, self, dtype=part), call(ops.IMAG, self, dtype=part)


Operand: TypeAlias = Term | complex


def _alike(*operands: Operand) -> list[Term]:
    model = next(x for x in operands if isinstance(x, Term))
    return [model.like(x) for x in operands]


def call(operation: Op, *operands: Operand, dtype: DType | None = None) -> Term:
    """By default the result has the dtype that the ufunc gives, or else that of the operands."""
    args = [x.expr for x in _alike(*operands)]
    if dtype is None and operation.ufunc is not None:
        dtype = operation.ufunc.resolve_dtypes((*[a.dtype for a in args], None))[-1]
    return Term(expr.apply(operation, args, args[0].dtype if dtype is None else dtype))


class _Ufuncs:
    def __getattr__(self, name: str) -> Callable[..., Term]:
        return lambda *operands: call(OPS[name], *operands)


op = _Ufuncs()


def where(condition: Term, then: Operand, otherwise: Operand) -> Term:
    """Both arms are computed, and raise their flags."""
    return Term(expr.where(condition.expr, *[x.expr for x in _alike(then, otherwise)]))


def rarely(condition: Term, then: Term, otherwise: Term) -> Term:
    """Only the chosen arm raises flags. `then` may cost a branch."""
    return Term(expr.choose(condition.expr, then.expr, otherwise.expr))


def swapped_unless(condition: Term, x: Operand, y: Operand) -> tuple[Term, Term]:
    return where(condition, x, y), where(condition, y, x)


def complex_of(real: Operand, imag: Operand) -> Term:
    parts = _alike(real, imag)
    return call(ops.COMPLEX, *parts, dtype=np.result_type(parts[0].dtype, np.complex64))
