"""A split function that raises has had the effects of the plain one, and no more."""

import numpy as np
import pytest

from accel import kernel


def noted(x, log):
    log.append(len(x))
    return np.sin(x) * 2 + 1


def missing_method(x, log, rng):
    results = None
    results.append(noted(x * 2 + 1, log))


def missing_method_of_a_draw(x, log, rng):
    log.absent(rng.normal(size=3) * 2 + x[0])


def bad_index_before_a_draw(x, log, rng):
    x[len(log) + 5, 1:] += rng.normal(size=2) * 2 + 1


def good_index_before_a_draw(x, log, rng):
    x[1, 1:] += rng.normal(size=2) * 2 + 1
    raise KeyError


@pytest.mark.parametrize(
    "function",
    [missing_method, missing_method_of_a_draw, bad_index_before_a_draw, good_index_before_a_draw],
)
def test_an_error_comes_between_the_same_effects(function):
    def outcome(run):
        x, log, rng = np.ones((3, 3)), [], np.random.default_rng(0)
        with pytest.raises((AttributeError, LookupError)) as raised:
            run(x, log, rng)
        return raised.type, x.tolist(), log, rng.random()

    def after_a_break(x, log, rng):
        log.clear()
        function(x, log, rng)

    fast = kernel(after_a_break)
    assert [outcome(fast) for _ in range(3)] == [outcome(after_a_break)] * 3
