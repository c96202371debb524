"""Kernels give what CuPy and PyTorch give on a GPU. No stand-in can tell what that is."""

import numpy as np
import pytest

from accel import FallbackError, kernel
from accel.interop.remote import remote
from bench.gpu_check.array_cases import arrays_of
from tests.cuda.conftest import ON_A_GPU
from tests.support import standard_cases as cases
from tests.support.libraries import DATA, Oracle, special
from tracer.traces.refusals import Unsupported

pytestmark = pytest.mark.skipif(not ON_A_GPU, reason="it takes a real GPU")


def located(array):
    parts = array.__cuda_array_interface__
    return remote(parts["data"][0], np.dtype(parts["typestr"]), parts["shape"], parts["strides"])


@pytest.fixture(params=["cupy", "torch"])
def oracle(request, gpu):
    put, get = arrays_of(request.param) or pytest.skip(f"no {request.param} for a GPU")
    return Oracle(put, get, located)


def compiled(f, *args):
    try:
        return kernel(f, strict=True)(*args)
    except FallbackError as error:
        raise Unsupported(str(error)) from None


def outcomes(oracle, snippet, datas):
    """The libraries' kernels contract and use reciprocals, so last bits are not compared."""
    found, faults = [], []
    for data in datas:
        try:
            found.append(oracle.outcome(snippet, data, exact=False, run=compiled))
        except AssertionError as fault:
            faults.append(str(fault))
    assert not faults, "\n".join(faults)
    return found


@pytest.mark.parametrize("snippet", cases.lines(cases.EXACT) + cases.lines(cases.CLOSE))
def test_standard_code_compiles(oracle, snippet):
    assert outcomes(oracle, snippet, [DATA]) != ["refused"], oracle.reason


@pytest.mark.parametrize("snippet", cases.lines(cases.OTHER) + cases.lines(cases.ODD))
def test_odd_code_comes_out_the_same(oracle, snippet):
    if "at + 20" in snippet and oracle.array_type.__module__ == "torch":
        pytest.skip("a bad index ends PyTorch's use of the GPU")
    outcome = oracle.outcome(snippet, exact=False, run=lambda f, *args: kernel(f)(*args))
    assert outcome in ("same", "raises")


@pytest.mark.parametrize("template", cases.UNARY)
def test_unary_functions(oracle, template):
    assert "same" in outcomes(oracle, template, [{"a": special(d)} for d in cases.DTYPES])


@pytest.mark.parametrize("template", cases.BINARY)
def test_binary_functions(oracle, template):
    pairs = cases.operand_pairs()
    datas = [{"a": a, "b": b} if isinstance(a, np.ndarray) else {"b": b, "a": a} for a, b in pairs]
    assert "same" in outcomes(oracle, template, datas)
