"""Every operation that is written in line, on every dtype, against NumPy's values and flags."""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

from lower.cpu import abi, jit
from lower.cpu.emit import emit
from lower.cpu.emit.operations import is_in_line
from lower.loops.ir import Load, Store
from tests.emit.machines import (
    ARM,
    DTYPES,
    HOST,
    array,
    assert_identical,
    each_element,
    load,
    program,
    target_named,
)
from tracer.ir import index, ops
from tracer.ir.expansions import table, terms
from tracer.ir.expr import BOOL, INDEX, Sym, apply, const
from tracer.ir.ops import OPS, Op
from tracer.ir.program import If

UNDERFLOW, INVALID = abi.FLAG_BITS["under"], abi.FLAG_BITS["invalid"]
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


@cache
def samples(case):
    """Lists of operands with NumPy's answer. Special values are grouped by the flags they raise."""
    choices = [special_values(dtype) for dtype in case.dtypes]
    rng = np.random.default_rng(1)
    random = [random_values(dtype, rng) for dtype in case.dtypes]
    if case.constant is not None:
        choices[-1] = np.array([case.constant], case.dtypes[-1])
        random[-1] = np.full_like(random[-1], case.constant)
    special = [grid.ravel() for grid in np.meshgrid(*choices)]
    if case.op.name == "power":
        for operands in (special, random):
            operands[1] = np.maximum(operands[1], 0)
    if case.uniform:
        dividends = np.concatenate([choices[0], random[0]])
        divisors = [*choices[1], *random[1][:20]]
        groups = [[dividends, np.full_like(dividends, y)] for y in divisors]
    elif not by_numpy(case, special)[1]:
        groups = [special, random]
    else:
        flags = np.array(
            [by_numpy(case, [x[k : k + 1] for x in special])[1] for k in range(len(special[0]))]
        )
        groups = [[x[flags == 0] for x in special], random]
        groups += [[x[k : k + 1] for x in special] for k in np.flatnonzero(flags)]
    return [(operands, *by_numpy(case, operands)) for operands in groups if len(operands[0])]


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


def check(case, operands, want, want_flags, got, flags, target):
    name, kind = case.op.name, case.dtypes[0].kind
    ignored = 0
    if case.op is ops.CAST and kind in "fc" and case.dtype.kind in "iu":
        valid = is_valid_cast(operands[0], case.dtype)
        want, got = want[valid], got[valid]
        ignored = 0 if valid.all() or np.isnan(operands[0].real).any() else INVALID
    elif name in EXTREMES and kind == "f":
        want, got = want + 0, got + 0  # the sign of a zero is left open
    elif name in ("multiply", "square") and kind == "c" and target.has("fma") != HOST.has("fma"):
        finite = np.isfinite(want)
        error = np.abs(want[finite] - got[finite])
        assert np.all(error <= 2 * np.finfo(want.dtype).eps * np.abs(want[finite])), str(case)
        want, got, ignored = want[:0], got[:0], INVALID
    elif name in RELATIONS and kind == "c":
        ignored = want_flags & INVALID  # whether these signal depends on NumPy's C compiler
    elif name in DIVISIONS and kind == "f":
        ignored = want_flags & UNDERFLOW  # from a quotient that NumPy only takes the sign of
    elif case.op is ops.BITCAST and case.dtype.char == "e":
        ignored = INVALID  # widening a signalling NaN
    assert_identical(want, got, str(case))
    assert flags & ~ignored == want_flags & ~ignored, (str(case), operands)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    ("machine", "lanes"), [("host", 1), ("host", 16), ("avx2", 8), ("baseline", 2)]
)
def test_operations_match_numpy(machine, lanes, dtype):
    target, cases = target_named(machine), list(cases_for(dtype))
    loops, keys = batch(cases, lanes)
    run = load(loops, target)
    unused = {key: np.empty(0, key[1]) for key in keys}
    for which, case in enumerate(cases):
        for operands, want, want_flags in samples(case):
            got = np.empty_like(want)
            arrays = unused | {(k, x.dtype): x for k, x in enumerate(operands)}
            arrays["out", got.dtype] = got
            _, _, flags = run([arrays[key] for key in keys], [which, len(got)])
            with np.errstate(all="ignore"):
                check(case, operands, want, want_flags, got, flags, target)


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("numbers", [[800.0] * 9, [1.0, 800.0] * 5])
def test_a_routine_in_an_arm_of_an_expansion_sees_only_its_own_lanes(monkeypatch, lanes, numbers):
    capped = Op("capped_exp", None, 20)
    formulas = {("capped_exp", "f"): lambda x: terms.rarely(x > 700, x, terms.op.exp(x))}
    monkeypatch.setattr(table, "_FORMULAS", table._FORMULAS | formulas)
    x = np.array(numbers)
    got = np.empty_like(x)
    _, _, flags = load(batch([Case(capped, (x.dtype,), x.dtype)], lanes)[0])([x, got], [0, len(x)])
    np.testing.assert_array_max_ulp(got, np.where(x > 700, x, np.e), 4)
    assert not flags


@pytest.mark.parametrize("char", "?bLedF")
def test_operations_compile_for_arm_with_no_helper_library(char):
    loops, _ = batch(list(cases_for(np.dtype(char))), 4)
    assembly = jit.assembly(emit(loops, ARM).text, ARM)
    assert "bl\t__" not in assembly


@pytest.mark.parametrize("machine", ["host", "baseline"])
def test_every_half_and_every_tie_between_two(machine):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    ordered = halves[:0x7C00].astype(np.float64)
    ties = np.append((ordered[:-1] + ordered[1:]) / 2, 65520.0)
    sources = [halves]
    for near in (ties, ties.astype(np.float32)):
        sources.append(np.concatenate([near, np.nextafter(near, 0), -np.nextafter(near, np.inf)]))
    for x, goal in zip(sources, "dee", strict=True):
        case = Case(ops.CAST, (x.dtype,), np.dtype(goal))
        want, _ = by_numpy(case, [x])
        got = np.empty_like(want)
        load(batch([case], 8)[0], target_named(machine))([x, got], [0, len(x)])
        assert_identical(want, got)


@pytest.mark.parametrize(("name", "char"), [*itertools.product(DIVISIONS, "efd")])
def test_float_division_near_whole_quotients(name, char):
    rng, dtype = np.random.default_rng(2), np.dtype(char)
    y = rng.uniform(0.01, 3, 30_000).astype(dtype) * rng.choice([-1, 1], 30_000).astype(dtype)
    quotients = np.rint(2 ** rng.uniform(-1, np.finfo(dtype).nmant, y.size))
    x = (y * quotients * rng.choice([-1, 1], y.size)).astype(dtype)
    x = np.nextafter(x, x * rng.integers(0, 3, y.size).astype(dtype))
    got = np.empty_like(x)
    load(batch([Case(OPS[name], (dtype, dtype), dtype)], 2)[0])([x, y, got], [0, len(x)])
    assert_identical(OPS[name].ufunc(x, y), got)
