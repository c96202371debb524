"""Array API code gives what each library gives, or is left to the library."""

import numpy as np
import pytest

from accel import kernel
from tests.support import standard_cases as cases
from tests.support.libraries import Oracle, special


@pytest.fixture(params=["array_api_strict", "torch"])
def oracle(request):
    library = pytest.importorskip(request.param)
    if request.param == "torch":
        return Oracle(library.from_numpy, library.Tensor.numpy)
    return Oracle(library.asarray, lambda array: array._array)


@pytest.mark.parametrize("template", cases.UNARY)
def test_unary_functions(oracle, template):
    exact = cases.UNARY[template]
    outcomes = [oracle.outcome(template, {"a": special(d)}, exact) for d in cases.DTYPES]
    assert "same" in outcomes
    assert "refused" not in outcomes[-2:], oracle.reason


@pytest.mark.parametrize("template", cases.BINARY)
def test_binary_functions(oracle, template):
    assert cases.sweep(oracle, template, cases.BINARY[template]) >= 2


@pytest.mark.parametrize("snippet", cases.lines(cases.EXACT))
def test_exact_code(oracle, snippet):
    oracle.check(snippet)


@pytest.mark.parametrize("snippet", cases.lines(cases.CLOSE))
def test_inexact_code(oracle, snippet):
    oracle.check(snippet, exact=False)


@pytest.mark.parametrize("snippet", cases.lines(cases.OTHER))
def test_what_is_left_to_the_library_comes_out_the_same(oracle, snippet):
    outcome = oracle.outcome(snippet, run=lambda f, *args: kernel(f)(*args))
    assert outcome in ("same", "raises")


def test_odd_code_is_traced_faithfully_or_refused(oracle):
    outcomes = [oracle.outcome(snippet, exact=False) for snippet in cases.lines(cases.ODD)]
    assert outcomes.count("same") >= 20


def twice(f, *args):
    """The second call goes through the native entry."""
    fast = kernel(f, strict=True)
    fast(*(a * 1 if hasattr(a, "dtype") and "bool" not in str(a.dtype) else a for a in args))
    return fast(*args)


@pytest.mark.parametrize("snippet", cases.lines(cases.EXACT)[::4])
def test_compiled_code(oracle, snippet):
    oracle.check(snippet, run=twice)


def scaled(x, factor):
    return x * factor + x


def test_one_kernel_serves_each_library_in_its_own_way(oracle):
    fast, data = kernel(scaled), np.arange(5, dtype=np.float32)
    theirs = oracle.adopt(data)
    with pytest.raises(Exception):  # noqa: B017, the libraries differ on which
        fast(np.ones(2), theirs)
    for _ in range(3):
        assert type(fast(theirs, 2.0)) is oracle.array_type
        assert type(fast(data, 2.0)) is np.ndarray
        assert type(fast(data, data)) is np.ndarray
    assert fast.cache_info().fallbacks == 1
    assert "x: float32" in str(fast.explain(theirs, 2.0))
