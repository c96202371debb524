"""Every op on the values that test it, for all back ends."""

import itertools
from dataclasses import dataclass

import numpy as np

from lower.cpu.emit.operations import is_in_line
from lower.loops.ir import Load, Store
from tests.support.machines import DTYPES, array, each_element, program
from tracer.ir import index, ops
from tracer.ir.expr import BOOL, INDEX, Sym, apply, const
from tracer.ir.ops import OPS, Op
from tracer.ir.program import If

EXTREMES = ("maximum", "minimum", "fmax", "fmin")


RELATIONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


DIVISIONS = ("floor_divide", "remainder", "fmod")


@dataclass(frozen=True)
class Case:
    op: Op
    dtypes: tuple
    dtype: np.dtype
    constant: object = None  # the last operand, if it is known when compiling
    uniform: bool = False  # whether the last operand is the same in all lanes

    def __str__(self):
        return f"{self.op}{[*map(str, self.dtypes)]} -> {self.dtype} {self.constant} {self.uniform}"


def cases_for(dtype):
    for op in OPS.values():
        in_line = is_in_line(op, *[dtype] * op.ufunc.nin)
        if in_line or (op.divides and dtype.kind == "f"):
            types = next((t for t in op.ufunc.types if t[0] == dtype.char), None)
            if types:
                yield Case(op, (dtype,) * op.ufunc.nin, np.dtype(types[-1]))
    for goal in DTYPES:
        if goal != dtype:
            yield Case(ops.CAST, (dtype,), goal)
            if goal.itemsize == dtype.itemsize and goal != BOOL and dtype.kind in "iuc":
                yield Case(ops.BITCAST, (dtype,), goal)
    yield Case(ops.WHERE, (BOOL, dtype, dtype), dtype)
    if dtype.kind == "c":
        part = np.finfo(dtype).dtype
        yield from (Case(op, (dtype,), part) for op in (ops.REAL, ops.IMAG))
        yield Case(ops.COMPLEX, (part, part), dtype)
        for name, number in itertools.product(("divide", "multiply"), (0, 3 - 1j, np.inf, np.nan)):
            yield Case(OPS[name], (dtype, dtype), dtype, number)
    if dtype.kind == "f":
        yield from (Case(OPS["divide"], (dtype, dtype), dtype, c) for c in (0, 3, -0.25))
        yield from (Case(OPS["maximum"], (dtype, dtype), dtype, c) for c in (1, np.nan))
    if dtype.kind in "iu":
        pair = (dtype, dtype)
        for op in (ops.ADD_OVERFLOWS, ops.SUBTRACT_OVERFLOWS, ops.MULTIPLY_OVERFLOWS):
            yield Case(op, pair, BOOL)
        divisors = (0, 7, 8, -1, -7, np.iinfo(dtype).min) if dtype.kind == "i" else (0, 7, 8)
        for name in DIVISIONS[:2]:
            yield Case(OPS[name], pair, dtype, uniform=True)
            yield from (Case(OPS[name], pair, dtype, c) for c in (*divisors, np.iinfo(dtype).max))
        yield from (Case(OPS["power"], pair, dtype, c) for c in (0, 5))
    if dtype.kind in "iu" and dtype.itemsize == 8:
        other = np.dtype("u8" if dtype.kind == "i" else "i8")
        yield from (Case(OPS[name], (dtype, other), BOOL) for name in RELATIONS)
    if dtype == INDEX:
        yield Case(ops.NONNEGATIVE, (dtype,), BOOL)
        yield Case(ops.QUOTIENT, (dtype, dtype), dtype)
        yield Case(ops.QUOTIENT, (dtype, dtype), dtype, uniform=True)
        yield from (Case(ops.QUOTIENT, (dtype, dtype), dtype, c) for c in (-2, 3, 16))


def special_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        numbers = [0, 1, 2, 7, -1, -7, bits - 1, bits, low, low + 1, high, high // 2 + 1]
        return np.array([x % 2**bits for x in numbers], np.uint64).astype(dtype)
    if dtype.kind == "c":
        parts = [0.0, -1.5, 3.0, np.inf, np.nan]
        return np.array([complex(x, y) for x in parts for y in parts] + [-0j], dtype)
    limits = np.finfo(dtype)
    sizes = [0, 0.5, 1, 2.5, 3, limits.max, limits.tiny, limits.smallest_subnormal, np.inf]
    return np.array([*sizes, *(-float(x) for x in sizes), np.nan, 2.0**limits.nmant - 0.5], dtype)


def random_values(dtype, rng, count=600):
    if dtype.kind == "b":
        return rng.integers(0, 2, count).astype(bool)
    if dtype.kind in "iu":
        bits = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
        return bits >> rng.integers(0, 8 * dtype.itemsize, count).astype(dtype)
    real, imag = rng.standard_normal((2, count)) * 2.0 ** rng.integers(-28, 34, (2, count))
    real[::3] = rng.integers(-40, 40, len(real[::3])) / 10
    with np.errstate(all="ignore"):
        return (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)


def by_numpy(case, operands):
    """The result and the flags."""
    raised = [0]
    with np.errstate(all="call", call=lambda _, flags: raised.append(flags)):
        if case.op.ufunc:
            return case.op.ufunc(*operands), raised[-1]
        return ops.evaluate(case.op, operands, case.dtype), raised[-1]


def batch(cases, lanes):
    """One program for many cases; a parameter picks one."""
    which, n = Sym("which"), Sym("n")
    funcs = {}

    def func(position, dtype):
        return funcs.setdefault((position, dtype), array("operand", dtype))

    def branch(case):
        operands = [Sym("x", dtype) for dtype in case.dtypes]
        loads = list(enumerate(operands))
        before = []
        if case.constant is not None:
            operands[-1] = const(case.constant, loads.pop()[1].dtype)
        elif case.uniform:
            k, sym = loads.pop()
            before.append(Load(sym, func(k, sym.dtype), index.ZERO))

        def body(position):
            yield from (Load(sym, func(k, sym.dtype), position) for k, sym in loads)
            yield Store(func("out", case.dtype), position, apply(case.op, operands, case.dtype))

        return (*before, each_element(n, lanes, body))

    branches = [If(index.equal(which, k), branch(case)) for k, case in enumerate(cases)]
    return program(funcs.values(), (which, n), *branches), list(funcs)


def is_valid_cast(x, dtype):
    whole = np.trunc(x.real.astype(np.float64))
    return (whole >= np.iinfo(dtype).min) & (whole < float(np.iinfo(dtype).max + 1))
