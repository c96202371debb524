"""Turns a case into a test: `case(kernel)` must give what `case(lambda f: f)` gives."""

import pytest

import accel
from tests.support.hazards.record import assert_compiles_as_recorded, level_of
from tests.support.oracle import assert_same


def must_compile(case):
    """At least one of the case's calls has to run wholly compiled."""
    return _as_test(case, compiled=True)


def may_fall_back(case):
    """Plain NumPy is a fine answer, but what does compile is held to its `record`."""
    return _as_test(case, compiled=False)


def _as_test(case, compiled):
    @pytest.mark.filterwarnings("error:.*the compiler failed:accel.FallbackWarning")
    def test():
        kernels = []

        def wrap(f):
            kernels.append(accel.kernel(f))
            return kernels[-1]

        assert_same(case(lambda f: f), case(wrap))
        if compiled:
            assert level_of(kernels) == "whole", "every call fell back"
        else:
            assert_compiles_as_recorded(case, kernels)

    test.__name__, test.__doc__ = case.__name__, case.__doc__
    test.is_recorded = not compiled
    return test
