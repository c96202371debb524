import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

from accel import kernel


def lorenz(t, state, sigma, rho, beta):
    x, y, z = state
    return np.array([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])


def rosenbrock(x):
    step, miss = x[1:] - x[:-1] * x[:-1], 1 - x[:-1]
    return (100 * step * step + miss * miss).sum()


@pytest.mark.parametrize(
    ("method", "vectorized"), [("RK45", False), ("LSODA", False), ("Radau", True)]
)
def test_the_right_hand_side_of_solve_ivp(method, vectorized):
    fast = kernel(lorenz, strict=True)
    want, got = (
        solve_ivp(f, (0, 2), [1, 1, 1], method, vectorized=vectorized, args=(10, 28, 8 / 3))
        for f in (lorenz, fast)
    )
    # The arithmetic is exact, so the solver takes the very same steps.
    assert got.success and np.array_equal(got.t, want.t) and np.array_equal(got.y, want.y)
    assert fast.cache_info().misses <= 4 < 50 < fast.cache_info().hits


def test_an_event_keeps_its_attributes():
    @kernel(strict=True)
    def lands(t, y):
        return y[0]

    lands.terminal, lands.direction = True, -1
    falls = kernel(lambda t, y: [y[1], -2.0], strict=True)
    solution = solve_ivp(falls, (0, 10), [9.0, 0.0], events=lands)
    assert solution.status == 1 and solution.t[-1] == pytest.approx(3)


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "Nelder-Mead"])
def test_the_objective_of_minimize(method):
    fast = kernel(rosenbrock, strict=True)
    found = minimize(fast, [-1.2, 1.0, 0.5], method=method)
    np.testing.assert_allclose(found.x, 1, atol=1e-3)
    assert fast.cache_info()[:3] == (found.nfev - 1, 1, 0)


def test_an_objective_that_returns_its_gradient():
    @kernel(strict=True)
    def loss(w, x, y):
        miss = x @ w - y
        return miss @ miss, 2 * x.T @ miss

    x = np.random.default_rng(0).random((50, 3))
    found = minimize(loss, np.zeros(3), (x, x @ [1, 2, 3]), jac=True)
    np.testing.assert_allclose(found.x, [1, 2, 3], atol=1e-5)
