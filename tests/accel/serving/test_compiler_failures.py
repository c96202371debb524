"""Code that the compiler once failed on, and what `explain` says when it does fail."""

import numpy as np
import pytest

from accel import FallbackWarning, kernel


def test_a_length_from_several_sums_of_numpy_integers():
    def positions(x, width):
        return np.arange(len(x) + np.sum((1, 1)) - width) + 1

    fast = kernel(positions, strict=True)
    for n in (12, 15):
        assert fast(np.ones(n), 3).tolist() == positions(np.ones(n), 3).tolist()


def fail(*args, **kwargs):
    raise AssertionError("broken")


def test_explain_reports_the_failure_of_an_earlier_call(monkeypatch):
    fast = kernel(lambda x: x * 2 + 1, cache=False)
    monkeypatch.setattr("lower.cpu.linking.load", fail)
    with pytest.warns(FallbackWarning, match="broken"):
        fast(np.ones(3))
    assert "the compiler failed (AssertionError: broken)" in fast.explain(np.ones(3)).reason


def test_explain_finds_a_failure_of_the_emitter_before_any_call(monkeypatch):
    monkeypatch.setattr("accel.explain.plan.emit", fail)
    assert "broken" in kernel(lambda x: x * 2 + 1).explain(np.ones(3)).reason
