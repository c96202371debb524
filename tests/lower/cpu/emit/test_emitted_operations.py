"""Every operation that is written in line, on every dtype, against NumPy's values and flags."""

import itertools
from functools import cache

import numpy as np
import pytest

from lower.cpu import abi, jit
from lower.cpu.emit import emit
from tests.support.machines import (
    ARM,
    DTYPES,
    HOST,
    assert_identical,
    kernels_are_cold,
    load,
    target_named,
)
from tests.support.operations import (
    DIVISIONS,
    EXTREMES,
    RELATIONS,
    Case,
    batch,
    by_numpy,
    cases_for,
    is_valid_cast,
    random_values,
    special_values,
)
from tracer.ir import ops
from tracer.ir.expansions import table, terms
from tracer.ir.ops import OPS, Op

UNDERFLOW, INVALID = abi.FLAG_BITS["under"], abi.FLAG_BITS["invalid"]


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
    check_all(machine, lanes, dtype)


@pytest.mark.parametrize("dtype", [np.dtype(char) for char in "?qd"], ids=str)
def test_operations_match_numpy_in_cold_code(dtype, all_cold):
    check_all("host", 1, dtype)


@pytest.fixture
def all_cold(monkeypatch):
    monkeypatch.setattr("lower.cpu.emit.statements.is_hot", lambda s: False)
    with kernels_are_cold(True):
        yield


def check_all(machine, lanes, dtype):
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


@pytest.mark.parametrize("char", "ed")
def test_cold_operations_compile_for_arm_with_quiet_comparisons(char, all_cold):
    loops, _ = batch(list(cases_for(np.dtype(char))), 1)
    assembly = jit.assembly(emit(loops, ARM).text, ARM, level=0)
    assert "bl\t__" not in assembly and "\tfcmpe\t" not in assembly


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
