"""Every function in the main namespace of the array API standard, 2024.12."""

import array_api_compat.numpy
import numpy as np
import pytest

import accel
from tests.support.oracle import assert_same, interpret
from tests.support.snippets import DATA, function_of, relations

# Left to NumPy: NumPy's own unique_values, and __array_namespace_info__.
ARGUMENTS = {
    """abs acos acosh asin asinh atan atanh ceil cos cosh exp expm1 floor isfinite isinf isnan log
    log1p log2 log10 negative positive reciprocal round sign signbit sin sinh square sqrt tan tanh
    trunc asarray from_dlpack ones_like zeros_like flip matrix_transpose tril triu nonzero unstack
    all any argmax argmin count_nonzero max mean min prod std sum var diff""": "A",
    "abs conj imag real sign": "z",
    "sort argsort unique_all unique_counts unique_inverse": "A",
    """add atan2 copysign divide equal floor_divide greater greater_equal hypot less less_equal
    logaddexp maximum minimum multiply nextafter not_equal pow remainder subtract tensordot vecdot
    broadcast_arrays result_type""": "A, B",
    "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift": "i32, 3",
    "bitwise_invert logical_not": "m",
    "logical_and logical_or logical_xor": "m, x > 0",
    "all any argmax argmin count_nonzero max mean min prod sum": "A, axis=1, keepdims=True",
    "std var": "A, axis=0, correction=1",
    "cumulative_sum cumulative_prod": "A, axis=1, include_initial=True",
    "concat stack": "[A, B], axis=1",
    "ones zeros": "(2, k), dtype=xp.int32, device=x.device",
    "arange": "1, 9, k",
    "empty": "(0, k), dtype=xp.float32",
    "empty_like": "hollow",
    "eye": "3, 4, k=1",
    "full": "(2, k), h",
    "full_like": "A, k, dtype=xp.int8",
    "linspace": "0, h, 5, endpoint=False",
    "meshgrid": "x, w, indexing='ij'",
    "astype": "x, xp.float32, copy=False",
    "can_cast": "x, xp.float32",
    "finfo": "x32.dtype",
    "iinfo": "i8.dtype",
    "isdtype": "x.dtype, ('integral', 'real floating')",
    "clip": "x32, -1, h",
    "take": "A, i, axis=1",
    "take_along_axis": "A, j[None, :], axis=1",
    "matmul": "A, B.mT",
    "broadcast_to": "w, (2, 6)",
    "expand_dims": "A, axis=1",
    "moveaxis": "T, 0, -1",
    "permute_dims": "T, (2, 0, 1)",
    "repeat roll": "A, 2, axis=1",
    "reshape": "A, (3, -1)",
    "squeeze": "column, axis=1",
    "tile": "A, (2, 1)",
    "searchsorted": "xp.arange(5.0), x, side='right'",
    "where": "m, x, y",
}
CALLS = [(name, arguments) for names, arguments in ARGUMENTS.items() for name in names.split()]


@pytest.mark.parametrize("xp", [np, array_api_compat.numpy], ids=["numpy", "compat"])
@pytest.mark.parametrize(("name", "arguments"), CALLS)
def test_traces(xp, name, arguments):
    if not hasattr(xp, name):
        pytest.skip(f"this version of NumPy has no {name}")
    f, names = function_of(f"xp.{name}({arguments})" + ".max" * name.endswith("info"))
    f.__globals__["xp"] = xp
    plain, traced = ([DATA[name]() for name in names] for _ in range(2))
    with np.errstate(all="ignore"):
        want, got = f(*plain), interpret(f, *traced)
    assert_same(want, got)
    assert relations(got, traced) == relations(want, plain)


def test_the_table_covers_the_standard():
    strict = pytest.importorskip("array_api_strict")
    functions = {
        name
        for name in strict.__all__
        if type(getattr(strict, name)).__name__ == "function" and "array_api_strict" not in name
    }
    newer, left_to_numpy = {"isin", "broadcast_shapes"}, {"unique_values"}
    missing = functions - {name for name, _ in CALLS} - newer - left_to_numpy
    assert {name for name in missing if not name.startswith("__")} == set()


def _softmax_by_compat(x):
    xp = array_api_compat.array_namespace(x, None, 1.0)
    shifted = xp.clip(x - xp.max(x, axis=-1, keepdims=True), min=-30)
    weights = xp.exp(xp.astype(shifted, xp.float32))
    floor = xp.full((), 1e-9, dtype=weights.dtype, device=array_api_compat.device(x))
    return weights / (xp.sum(weights, axis=-1, keepdims=True) + floor)


def _standardise_by_method(x):
    xp = x.__array_namespace__()
    return (x - xp.mean(x, axis=0)) / xp.std(x, axis=0, correction=1)


@pytest.mark.parametrize("f", [_softmax_by_compat, _standardise_by_method])
def test_code_that_asks_for_its_namespace_compiles(f):
    x = np.random.default_rng(0).normal(size=(30, 20))
    assert_same(f(x), accel.kernel(f, strict=True, cache=False)(x), by_norm=True)
