"""NumPy's inner loops, found by name and called from generated code."""

import ctypes
import subprocess
import sys

import numpy as np
import pytest

from bench.ulp import compile_ufunc, targets
from lower.cpu import numpy_loops
from lower.cpu.abi import FLAG_BITS
from lower.target import Target
from tests.support import ROOT
from tracer.ir.ops import OPS, op_for

TARGETS = targets()
DOUBLE = np.dtype("d")


def call(symbol, operands, dimensions, steps):
    loop, data = (ctypes.c_void_p * 2).from_address(numpy_loops.resolve(symbol))
    lists = ([operand.ctypes.data for operand in operands], dimensions, steps)
    arrays = [(ctypes.c_int64 * len(items))(*items) for items in lists]
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(loop)(*arrays, data)


def values(dtype, count=128):
    rng = np.random.default_rng(count)
    if dtype.kind == "c":
        return rng.normal(0, 2, 2 * count).view(complex).astype(dtype)
    return rng.uniform(0 if dtype.kind in "bu" else -9, 9, count).round().astype(dtype)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("lanes", [1, 4, 64])
@pytest.mark.parametrize(
    ("name", "chars", "output"),
    [
        ("arcsinh", "f", 0),
        ("logaddexp2", "dd", 0),
        ("tanh", "D", 0),
        ("power", "FF", 0),
        ("gcd", "hh", 0),
        ("ldexp", "ei", 0),
        ("logical_xor", "??", 0),
        ("frexp", "d", 0),
        ("frexp", "d", 1),
        ("divmod", "ff", 1),
    ],
)
def test_delegated_routines_give_numpys_bits(name, chars, output, lanes, target):
    ufunc, dtypes = getattr(np, name), [np.dtype(char) for char in chars]
    arrays = [np.roll(values(dtype), shift) for shift, dtype in enumerate(dtypes)]
    with np.errstate(all="ignore"):
        want = ufunc(*arrays)
    got = compile_ufunc(ufunc, dtypes, lanes, TARGETS[target], output)(*arrays)
    np.testing.assert_array_equal(got, want[output] if ufunc.nout > 1 else want, strict=True)


@pytest.mark.parametrize("target", TARGETS)
def test_every_half_survives_the_round_trip(target):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = np.where(np.isnan(halves), np.float16("nan"), halves)
    got = compile_ufunc(np.positive, [halves.dtype], 8, TARGETS[target])(halves)
    assert got.tobytes() == halves.tobytes()


@pytest.mark.parametrize("ufunc", [np.maximum, np.fmod])
def test_earlier_flags_are_kept(ufunc):
    function = compile_ufunc(ufunc, [DOUBLE] * 2, 8, TARGETS["host"], flags=FLAG_BITS["over"])
    function(np.ones(8), np.zeros(8))
    invalid = FLAG_BITS["invalid"] if ufunc is np.fmod else 0
    assert list(function.flags) == [FLAG_BITS["over"] | invalid]


def test_a_target_without_fma_uses_numpys_loop():
    baseline = Target("x86_64-unknown-linux-gnu", "x86-64", "+sse2")
    assert OPS["exp"].routine_for(DOUBLE)
    assert not baseline.has_routine(OPS["exp"], DOUBLE)
    assert not OPS["exp"].routine_for(np.dtype("e"))


def test_matmul_follows_the_documented_convention():
    a, b, out = (
        np.arange(12.0).reshape(2, 2, 3),
        np.arange(24.0).reshape(2, 3, 4),
        np.empty((2, 2, 4)),
    )
    operands = (a, b, out)
    steps = [x.strides[0] for x in operands] + [step for x in operands for step in x.strides[1:]]
    call(numpy_loops.loop_symbol(np.matmul, [DOUBLE] * 3), operands, [2, 2, 3, 4], steps)
    np.testing.assert_array_equal(out, a @ b)


def test_ufuncs_that_share_a_name_keep_their_own_loops():
    special = pytest.importorskip("scipy.special")
    symbols = [numpy_loops.loop_symbol(u, [DOUBLE] * 2) for u in (np.expm1, special.expm1)]
    loops = [ctypes.string_at(numpy_loops.resolve(symbol), 16) for symbol in symbols]
    assert symbols[0] != symbols[1]
    assert loops[0] != loops[1]


def test_a_symbol_resolves_in_a_process_that_traced_the_ufunc():
    special = pytest.importorskip("scipy.special")
    symbol = numpy_loops.loop_symbol(special.erf, [DOUBLE] * 2)
    script = f"""
from tests.lower.cpu.math.test_numpy_loops import *
from scipy.special import erf
op_for(erf)
x, y = np.linspace(-2, 2, 9), np.empty(9)
call({symbol!r}, (x, y), [9], [8, 8])
assert (y == erf(x)).all()
"""
    assert op_for(special.erf).name in symbol
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


@pytest.mark.parametrize(
    "symbol", ["exp", "numpy_loop.unheard_of.f8.f8", "numpy_loop.exp.i8.i8", "other.exp.f8.f8"]
)
def test_an_unknown_symbol_is_refused(symbol):
    with pytest.raises(LookupError):
        numpy_loops.resolve(symbol)
