"""LLVM functions for the ufuncs that are more than a few instructions.

A routine takes and gives `lanes` elements, a power of two from 1 to 64: scalars for one lane, else
vectors. A bool is an i1. A float16 travels as a float that is already rounded to half. A complex
operand is two arguments in a row, and a complex result is a struct of two. Every lane must hold
real data, because every lane raises its floating-point flags.

The common functions are written out here, within 4 ULP of NumPy and with its divide, overflow and
invalid flags. On one target, a lane's result does not depend on the other lanes or their number.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from importlib import import_module

from lower.cpu.math.code import Code, Routine, Value, shuffle
from lower.cpu.math.delegate import delegate, kinds, routine_name
from lower.cpu.math.floats import fence
from lower.cpu.math.rare import finish
from lower.target import Target
from tracer.ir.expr import DType
from tracer.ir.ops import OPS, Op

__all__ = ["Routine", "routine", "sin_and_cos"]


def routine(
    op: Op, arg_dtypes: Sequence[DType], dtype: DType, lanes: int, target: Target
) -> Routine:
    """The function for an op. Unless the target has a routine, it calls NumPy's loop."""
    return _routine(op, tuple(arg_dtypes), dtype, lanes, target)


@lru_cache(maxsize=256)
def _routine(
    op: Op, arg_dtypes: tuple[DType, ...], dtype: DType, lanes: int, target: Target
) -> Routine:
    if not target.has_routine(op, arg_dtypes[0]):
        return delegate(op, arg_dtypes, dtype, lanes, target)
    module = import_module(f"{__name__}.{op.routine_for(arg_dtypes[0])}")
    name = routine_name("math", op, (*arg_dtypes, dtype), lanes)
    return _write(name, getattr(module, op.name), [op], arg_dtypes, dtype, lanes, target)


@lru_cache(maxsize=16)
def sin_and_cos(dtype: DType, lanes: int, target: Target) -> Routine:
    """A struct of both, for little more than the cost of one. Only where sin has a routine.

    LLVM's code generator does not find the work that the two routines have in common.
    """
    from lower.cpu.math import trigonometry

    ops = [OPS["sin"], OPS["cos"]]
    name = routine_name("math.sin_and", ops[1], (dtype,), lanes)
    return _write(name, trigonometry.sin_and_cos, ops, (dtype,), dtype, lanes, target)


def _write(
    name: str,
    formula: Callable[..., Value | tuple[Value, ...]],
    ops: list[Op],
    arg_dtypes: tuple[DType, ...],
    dtype: DType,
    lanes: int,
    target: Target,
) -> Routine:
    """The routine for a formula that gives the result of each op in turn."""
    parameters = [kind for arg_dtype in arg_dtypes for kind in kinds(arg_dtype)]
    code = Code(name, lanes, target)
    if lanes == 2 and parameters[0] == "float":
        whole = _write(f"{name}.twice", formula, ops, arg_dtypes, dtype, 4, target)
        return _in_both_halves(code, whole, parameters, kinds(dtype) * len(ops))

    def written(code: Code, *fallbacks: Routine) -> Routine:
        result = formula(*map(code.parameter, parameters))
        return finish(code, result if isinstance(result, tuple) else (result,), *fallbacks)

    loops = [delegate(op, arg_dtypes, dtype, lanes, target, cold=True) for op in ops]
    general = written(code, *loops)
    if target.has_masks or not code.has_substitutes:
        return general
    code = Code(f"{name}.usual", lanes, target)
    code.branches_away = True
    return replace(written(code, general), general=general)


def _in_both_halves(
    code: Code, whole: Routine, parameters: list[str], result_kinds: tuple[str, ...]
) -> Routine:
    """Two floats fill half a register, and stray values in the other half would raise flags."""

    def resized(x: Value, picks: list[int]) -> str:
        return shuffle(code, x.type, x.text, "poison", picks)

    doubled = [
        Value(code, x.kind, resized(x, [0, 1, 0, 1])) for x in map(code.parameter, parameters)
    ]
    code.lanes = 4  # for the call alone
    results = code.apply(whole, list(map(fence, doubled)), result_kinds, "alwaysinline")
    halves = tuple(Value(code, x.kind, resized(fence(x), [0, 1])) for x in results)
    code.lanes = 2
    return code.finish(halves)
