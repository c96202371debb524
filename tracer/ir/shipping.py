"""Programs as bytes, for the workers. Expressions are interned, so they are rebuilt, not copied."""

from __future__ import annotations

import io
import pickle
from dataclasses import fields
from typing import Any

from tracer.ir import index, ops
from tracer.ir.expr import Apply, Choose, Const, DType, Expr, Poly, Read, Sym, const, intern
from tracer.ir.program import Program, Statement
from tracer.ir.rewrite import postorder
from tracer.ir.walk import exprs_of, statements_in


def pack(program: Program) -> bytes:
    # Operands first, so that the pickler never goes deep; Syms in the order that proofs rely on.
    nodes = postorder([e for s in statements_in(program.body) for e in exprs_of(s)])
    file = io.BytesIO()
    _Pickler(file).dump((program.parameters, nodes, program))
    return file.getvalue()


def unpack(packed: bytes) -> Program:
    program: Program = pickle.loads(packed)[-1]
    return program


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        match value:
            case Sym() if value in index.AXES:
                return _axis, (index.AXES.index(value),)
            case Sym():
                return _sym, (value.name, value.dtype, value.guess)
            case Const():
                return const, (value.value, value.dtype)
            case Apply():
                return intern, (Apply, value.op, value.args, value.dtype)
            case Choose():
                return intern, (Choose, value.dtype, value.args)
            case Read():
                return intern, (Read, value.func, value.args)
            case Poly():
                return index.sum_of_products, (value.terms,)
            case ops.Op() if value.ufunc:
                return ops.op_for, (value.ufunc, value.output)
            case ops.Op():
                return _other_op, (value.name,)
            case Statement():  # without what analyses have noted on it
                state = {field.name: getattr(value, field.name) for field in fields(value)}
                return object.__new__, (type(value),), state
            case int():  # a line that knows its function, which must not travel
                return int, (int(value),)
        return NotImplemented


def _axis(number: int) -> Expr:
    return index.AXES[number]


def _sym(name: str, dtype: DType, guess: int) -> Sym:
    return Sym(name, dtype, guess=guess)


def _other_op(name: str) -> ops.Op:
    return next(op for op in vars(ops).values() if isinstance(op, ops.Op) and op.name == name)
