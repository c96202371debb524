"""The inline routines against NumPy, on each kind of target that this machine can run."""

import ctypes
import itertools
from functools import cache

import numpy as np
import pytest

from bench.ulp import CASES, FLAG_FUNCTIONS, Compiled, compile_ufunc, samples, targets, ulps
from lower.cpu import jit, linking
from lower.cpu.abi import FLAG_BITS
from lower.cpu.math import routine, sin_and_cos
from lower.cpu.math.delegate import kinds
from lower.target import Target
from tracer.ir.ops import OPS

TARGETS = targets()
each_case = pytest.mark.parametrize(("name", "dtype"), CASES, ids=str)
each_target = pytest.mark.parametrize(
    "target",
    [key for key, target in TARGETS.items() if target.has_routine(OPS["exp"], np.dtype("d"))],
)


@cache
def compiled(name, dtype, target, lanes=16):
    ufunc = getattr(np, name)
    return compile_ufunc(ufunc, [dtype] * ufunc.nin, lanes, TARGETS[target], flags=0)


def apply(function, *arrays):
    """Run a routine on arrays of any length."""
    count = len(arrays[0])
    return function(*(np.resize(array, -(-count // 64) * 64) for array in arrays))[:count]


def special_arguments(name, dtype):
    """Values at the edges of the range and of each function's domain; for two, every pair."""
    real = np.finfo(dtype)
    edges = [real.smallest_subnormal, real.tiny, 0.5, 1, np.sqrt(real.tiny), np.sqrt(real.max)]
    edges += [np.log(real.max), np.log(real.max) + np.log(2), real.maxexp]
    edges = np.array(edges, real.dtype)
    others = [0, 1e-10, np.pi / 2, 2, 2.5, 3, 1e4, 2**23 + 1, 2**52 + 1, 1e30, real.max]
    others = np.array([*others, np.inf, np.nan], real.dtype)
    sizes = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf), others])
    values = np.concatenate([sizes, -sizes])
    if dtype.kind == "f" and getattr(np, name).nin == 1:
        return [values]
    pairs = np.array(list(itertools.product(values, values)))
    return [pairs.view(dtype)[:, 0]] if dtype.kind == "c" else list(pairs.T.copy())


def numpy_flags(ufunc, arrays, lanes):
    """What NumPy raises for each group of lanes."""
    raised = np.zeros(len(arrays[0]) // lanes, int)

    def record(_, flags):
        raised[group] = flags

    with np.errstate(all="call", call=record):
        for group in range(len(raised)):
            ufunc(*(array[group * lanes : (group + 1) * lanes] for array in arrays))
    return raised


def assert_none(wrong, *columns):
    assert not wrong.any(), list(zip(*(column[wrong][:8] for column in columns), strict=True))


def same_bits(a, b):
    same = np.ones(len(a), bool)
    for x, y in ((a.real, b.real), (a.imag, b.imag)):
        same &= ((x == y) & (np.signbit(x) == np.signbit(y))) | (np.isnan(x) & np.isnan(y))
    return same


@each_target
@each_case
def test_within_four_ulp_of_numpy(name, dtype, target):
    arrays = samples(np.random.default_rng(1), name, dtype, 1 << 15)
    got = compiled(name, dtype, target)(*arrays)
    with np.errstate(all="ignore"):
        want = getattr(np, name)(*arrays)
    assert_none(ulps(got, want) > 4, *arrays, got, want)


@each_target
@each_case
def test_special_values(name, dtype, target):
    arrays = special_arguments(name, dtype)
    got = apply(compiled(name, dtype, target), *arrays)
    with np.errstate(all="ignore"):
        want = getattr(np, name)(*arrays)
    wrong = ulps(got, want) > 4
    for part in (np.real, np.imag):
        wrong |= (np.signbit(part(got)) != np.signbit(part(want))) & ~np.isnan(part(want))
    trivial = np.all([~np.isfinite(x) | (x == 0) for x in arrays], axis=0) & (want == 0)
    assert_none(wrong | (trivial & (got != 0)), *arrays, got, want)


@each_target
@each_case
@pytest.mark.parametrize("lanes", [1, 2, 16])
def test_flags_are_numpys(name, dtype, target, lanes):
    random = samples(np.random.default_rng(2), name, dtype, 512)
    arrays = [
        np.concatenate(pair) for pair in zip(special_arguments(name, dtype), random, strict=True)
    ]
    # Each argument in all lanes, and then among other arguments.
    count = len(arrays[0])
    order = np.r_[np.repeat(np.arange(count), lanes), np.arange(count // lanes * lanes)]
    spread = [array[order] for array in arrays]
    function = compiled(name, dtype, target, lanes)
    function(*spread)
    got, want = function.flags, numpy_flags(getattr(np, name), spread, lanes)
    assert_none((got ^ want) & ~FLAG_BITS["under"] != 0, *(x[::lanes] for x in spread), got, want)


@each_target
@each_case
def test_a_lane_ignores_the_others(name, dtype, target):
    rng = np.random.default_rng(3)
    both = zip(special_arguments(name, dtype), samples(rng, name, dtype, 4096), strict=True)
    arrays = [np.concatenate(pair) for pair in both]
    order = rng.permutation(len(arrays[0]))
    arrays = [array[order] for array in arrays]
    alone = apply(compiled(name, dtype, target, 1), *arrays)
    together = apply(compiled(name, dtype, target), *arrays)
    assert_none(~same_bits(alone, together), *arrays, alone, together)


@each_target
@pytest.mark.parametrize("lanes", [2, 4, 8, 32, 64])
@pytest.mark.parametrize(("name", "char"), [("power", "f"), ("power", "d"), ("exp", "D")])
def test_every_number_of_lanes(name, char, lanes, target):
    dtype = np.dtype(char)
    arrays = samples(np.random.default_rng(4), name, dtype, 1024)
    alone, together = (compiled(name, dtype, target, n)(*arrays) for n in (1, lanes))
    assert_none(~same_bits(alone, together), *arrays, alone, together)


@each_target
@pytest.mark.parametrize("lanes", [1, 2, 8])
@pytest.mark.parametrize("dtype", [np.dtype("d"), np.dtype("f")], ids=str)
def test_sin_and_cos_together_are_as_apart(dtype, lanes, target):
    (x,) = samples(np.random.default_rng(7), "sin", dtype, 1024)
    found, pair = sin_and_cos(dtype, lanes, TARGETS[target]), np.result_type(dtype, 1j)
    both = Compiled(found, [dtype], pair, lanes, TARGETS[target])(x)
    for name, got in (("sin", both.real), ("cos", both.imag)):
        assert_none(~same_bits(got, compiled(name, dtype, target)(x)), x, got)


def exact_results(dtype):
    """Rows of a function's name, its arguments, and results that a float holds exactly."""
    real = np.finfo(dtype)
    exponents = np.arange(real.minexp, real.maxexp)
    tens = np.arange(23 if dtype == np.float64 else 11)
    whole = np.arange(-250, 251)
    anything = samples(np.random.default_rng(5), "exp", dtype, 1 << 14)[0]
    powers = [(b, e, b**e) for b in range(-99, 100) for e in range(53) if abs(b**e) < 2**real.nmant]
    yield "power", *zip(*powers, strict=True)
    yield "power", np.full(len(tens), 10), tens, [10**k for k in tens.tolist()]
    yield "power", np.full(len(exponents), 2), exponents, np.ldexp(1.0, exponents)
    yield "power", whole**2, np.full(len(whole), 0.5), abs(whole)
    yield "power", anything, np.ones_like(anything), anything
    yield "power", anything, np.zeros_like(anything), np.ones_like(anything)
    yield "power", np.ones_like(anything), anything, np.ones_like(anything)
    yield "exp2", exponents, np.ldexp(1.0, exponents)
    yield "log2", np.ldexp(1.0, exponents), exponents
    yield "log10", [10**k for k in tens.tolist()], tens
    yield "log10", [1 / 10**k for k in tens.tolist()], -tens
    yield "cbrt", whole**3, whole
    yield "hypot", 3 * whole, 4 * whole, 5 * abs(whole)
    yield "hypot", anything, np.zeros_like(anything), abs(anything)
    yield "exp", [0, -np.inf, -1e4], [1, 0, 0]
    yield "expm1", [1e-30, -np.inf, -1e4], [1e-30, -1, -1]
    yield "log", [1], [0]
    yield "cosh", [0], [1]
    yield "tanh", [1e-30, 25, np.inf, -1e30], [1e-30, 1, 1, -1]
    yield "sin", [1e-30, np.pi / 2, -np.pi / 2], [1e-30, 1, -1]
    yield "cos", [0, np.pi, 2 * np.pi], [1, -1, 1]
    yield "arcsin", [1, -1], [np.pi / 2, -np.pi / 2]
    yield "arccos", [1, 0, -1], [0, np.pi / 2, np.pi]
    yield "arctan", [1, np.inf], [np.pi / 4, np.pi / 2]
    yield "arctan2", [0, 7, 7, 7, 0, -0.0], [7, 7, 0, -7, -7, -0.0], np.r_[:5, -4] * np.pi / 4


@each_target
@pytest.mark.parametrize("dtype", [np.dtype("d"), np.dtype("f")], ids=str)
def test_exact_results(dtype, target):
    for name, *columns in exact_results(dtype):
        *arrays, want = (np.array(column, dtype) for column in columns)
        got = apply(compiled(name, dtype, target), *arrays)
        assert_none(~same_bits(got, want), np.full(len(got), name), *arrays, got, want)


@each_target
@pytest.mark.parametrize("dtype", [np.dtype("d"), np.dtype("f")], ids=str)
@pytest.mark.parametrize("name", ["sin", "cos", "tanh"])
def test_bounded_functions_stay_within_one(name, dtype, target):
    (x,) = samples(np.random.default_rng(6), name, dtype, 1 << 15)
    assert_none(abs(compiled(name, dtype, target)(x)) > 1, x)


@each_case
@pytest.mark.parametrize("lanes", [1, 4])
def test_arm_gets_code_without_library_calls(name, dtype, lanes):
    target = Target("aarch64-unknown-linux-gnu", "generic", "+neon")
    ufunc = getattr(np, name)
    assembly = jit.assembly(compile_ufunc(ufunc, [dtype] * ufunc.nin, lanes, target).text, target)
    called = {line.split()[1] for line in assembly.splitlines() if line.split()[:1] == ["bl"]}
    assert ("fmadd" if lanes == 1 else "fmla") in assembly
    assert all(callee.startswith(("numpy.", "accel_", "math.")) for callee in called)


@pytest.mark.parametrize("lanes", [1, 16])
@pytest.mark.parametrize("dtype", [np.dtype("d"), np.dtype("f")], ids=str)
def test_avx512_keeps_its_tables_in_registers(dtype, lanes):
    features = "+avx2,+fma,+avx512f,+avx512bw,+avx512vl,+avx512dq"
    target = Target("x86_64-unknown-linux-gnu", "x86-64-v4", features)
    assembly = jit.assembly(compile_ufunc(np.power, [dtype] * 2, lanes, target).text, target)
    assert ("vpermt2p" in assembly or "vpermi2p" in assembly) == (lanes > 1)


GUARDED_LOOP = """
define i32 @run({arguments}, ptr %wanted, ptr %out) {{
  entry: call void @accel_set_flags(i32 0)
    br label %loop
  loop: %turn = phi i64 [0, %entry], [%next, %skip]
    %is_wanted = load volatile i1, ptr %wanted
    br i1 %is_wanted, label %compute, label %skip
  compute: %y = call {result} @{name}({arguments}) alwaysinline
    store volatile {result} %y, ptr %out
    br label %skip
  skip: %next = add i64 %turn, 1
    %more = icmp slt i64 %next, 3
    br i1 %more, label %loop, label %done
  done: %flags = call i32 @accel_get_flags()
    ret i32 %flags
}}"""


@each_target
@pytest.mark.parametrize("name", ["exp", "expm1", "sin", "cos"])
def test_a_vector_of_usual_arguments_gets_the_same_bits(name, target):
    """It takes a path of its own. This also reaches every row of the tables."""
    x = np.linspace(-9, 9, 1 << 14)
    got, beside_a_nan = (
        compiled(name, x.dtype, target)(y)[::2] for y in (x.repeat(2), np.c_[x, x * np.nan].ravel())
    )
    assert_none(~same_bits(got, beside_a_nan) | (ulps(got, getattr(np, name)(x)) > 3), x, got)


@each_target
@each_case
def test_a_routine_that_is_skipped_raises_no_flag(name, dtype, target):
    """LLVM may hoist arithmetic out of a loop, and so ahead of the branches that guard it."""
    arrays, machine = special_arguments(name, dtype), TARGETS[target]
    rows = np.stack(arrays, axis=1).view(arrays[0].real.dtype)
    result_dtype = compiled(name, dtype, target).dtype
    found = routine(OPS[name], [dtype] * len(arrays), result_dtype, 1, machine)
    kind = kinds(dtype)[0]
    loop = GUARDED_LOOP.format(
        name=found.name,
        arguments=", ".join(f"{kind} %x{i}" for i in range(rows.shape[1])),
        result=f"{{{kind}, {kind}}}" if result_dtype.kind == "c" else kind,
    )
    text = "\n".join([loop, *{**FLAG_FUNCTIONS, **found.definitions}.values()])
    library = linking.load([jit.compile_object(text, machine)], found.imports)
    types = [np.ctypeslib.as_ctypes_type(rows.dtype)] * rows.shape[1] + [ctypes.c_char_p] * 2
    run = ctypes.CFUNCTYPE(ctypes.c_int, *types)(library.address("run"))
    flags = np.array([run(*row, b"\0", ctypes.create_string_buffer(16)) for row in rows.tolist()])
    assert_none(flags & ~FLAG_BITS["under"] != 0, rows, flags)
