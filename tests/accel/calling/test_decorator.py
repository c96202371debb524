"""A kernel can stand wherever its function stood."""

import copy
import functools
import gc
import inspect
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel import kernel
from tests.support.breaks import untraced_sort

X = np.arange(9.0)


def scale(x: np.ndarray, gain: float = 2.0) -> np.ndarray:
    """Scale x."""
    return x * gain


@kernel(strict=True)
def shift(x):
    return x + 1


class Model:
    gain = 3.0

    @kernel(strict=True)
    def method(self, x):
        return x * self.gain

    @kernel(strict=True)
    @classmethod
    def of_class(cls, x):
        return x * cls.gain

    @kernel(strict=True)
    @staticmethod
    def static(x):
        return x * 3.0


def test_metadata_is_the_functions():
    fast = kernel(scale)
    for name in ("__name__", "__qualname__", "__doc__", "__module__", "__annotations__"):
        assert getattr(fast, name) == getattr(scale, name)
    assert fast.__wrapped__ is kernel(fast).__wrapped__ is scale
    assert inspect.signature(fast) == inspect.signature(scale)
    assert inspect.getfullargspec(fast) == inspect.getfullargspec(scale)
    assert inspect.getsource(fast) == inspect.getsource(scale)
    assert copy.copy(fast) is copy.deepcopy(fast) is fast


def test_bad_options_are_refused_at_once():
    with pytest.raises(ValueError, match="tpu"):
        kernel(device="tpu")
    with pytest.raises(TypeError, match="takes a function"):
        kernel("f8(f8)")
    with pytest.raises(ValueError, match="at least 1"):
        accel.set_num_threads(0)


def test_methods_bind():
    for call in (Model().method, Model.of_class, Model().of_class, Model.static, Model().static):
        assert_array_equal(call(X), X * 3)
    assert_array_equal(Model.method(Model(), X), X * 3)


def test_other_callables_compile_and_do_not_bind():
    class Holder:
        method = kernel(Model().method, strict=True)
        ufunc = kernel(np.negative, strict=True)

    assert_array_equal(kernel(functools.partial(scale, gain=3.0), strict=True)(X), X * 3)
    assert_array_equal(Holder().method(X), X * 3)
    assert_array_equal(Holder().ufunc(X), -X)


def test_a_wrapper_around_a_kernel_is_not_skipped():
    @functools.wraps(shift)
    def doubled(x):
        return shift(x) * 2

    assert_array_equal(kernel(lambda x: doubled(x), strict=True)(X), (X + 1) * 2)


def test_defaults_can_be_changed_through_the_kernel(either_entry):
    fast = kernel(lambda x, gain=2.0: x * gain, strict=True)
    fast(X)
    fast.__defaults__ = (5.0,)
    assert_array_equal(fast(X), X * 5)


def test_any_keyword_may_be_passed(either_entry):
    fast = kernel(lambda self, args, kwargs: self + args * kwargs, strict=True)
    for _ in range(2):
        assert_array_equal(fast(kwargs=X, self=X, args=2.0), X * 3)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickling_by_name(protocol):
    assert pickle.loads(pickle.dumps(shift, protocol)) is shift
    assert pickle.loads(pickle.dumps(Model.method, protocol)) is Model.method
    again = pickle.loads(pickle.dumps(kernel(scale, fastmath=True), protocol))
    assert (again.__wrapped__, again.options.fastmath) == (scale, True)


def test_fallback_error_pickles():
    error = pickle.loads(pickle.dumps(accel.FallbackError("why", "file.py", 3)))
    assert (str(error), error.reason, error.line) == ("file.py:3: why", "why", 3)


def test_a_kernel_and_its_closure_are_collected(either_entry):
    def make():
        table = np.ones(9)
        fast = kernel(lambda x: x * table, strict=True)
        fast(X), fast(X)
        return weakref.ref(fast), weakref.ref(table)

    references = make()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_disabling(monkeypatch):
    monkeypatch.setenv("ACCEL_DISABLE", "1")
    fast = kernel(lambda x: x.tolist() * 2, strict=True)
    assert fast(X) == fast(X) == X.tolist() * 2
    assert not any(fast.cache_info())


def test_debugging_says_why(monkeypatch, capsys):
    monkeypatch.setenv("ACCEL_DEBUG", "1")
    kernel(lambda x: untraced_sort(x))(X)
    assert "untraced_sort" in capsys.readouterr().err
