"""SciPy's helpers inside compiled code."""

import numpy as np
import pytest
from scipy import integrate, linalg, ndimage, signal, special, stats
from scipy.spatial import distance

from accel import kernel
from tests.support.oracle import assert_same
from tests.support.walking import Walked, agrees
from tracer.traces.refusals import Unsupported

RNG = np.random.default_rng(0)
X, Y, IMAGE = RNG.normal(size=9), RNG.normal(size=9), RNG.normal(size=(6, 7))
A = IMAGE[:3] @ IMAGE[:3].T + np.triu(np.ones((3, 3)), 1) / 8
ENDS = np.array([-np.inf, -1.0, 0.0, 0.3, 1.0, 7.0, np.nan])
FROZEN = stats.norm(1, scale=2)


def close(function, *args):
    walked = Walked(function)
    assert_same(function(*args), walked(*args), by_norm=True)
    assert walked.reruns == 0


@pytest.mark.parametrize(
    ("dist", "shapes", "methods"),
    [
        (stats.norm, (), "pdf logpdf cdf sf"),
        (stats.expon, (), "pdf logpdf cdf sf"),
        (stats.uniform, (), "pdf logpdf cdf sf"),
        (stats.gamma, (2.5,), "pdf logpdf cdf sf"),
        (stats.chi2, (3,), "cdf sf"),
        (stats.t, (4,), "cdf sf"),
        (stats.beta, (2, 3.5), "logpdf cdf"),
    ],
)
def test_distributions(dist, shapes, methods):
    names = tuple(methods.split())
    agrees(lambda x: [getattr(dist, name)(x, *shapes, scale=2) for name in names], (ENDS,))
    if dist is not stats.beta:
        agrees(lambda q: dist.ppf(q, *shapes, 1.0), (0.25,))


def test_frozen_discrete_and_drawn():
    agrees(lambda x: (stats.norm(x, 2).pdf(0.5), FROZEN.cdf(x[0])), (X,))
    agrees(lambda k: stats.poisson.pmf(k, 2.5), (np.arange(5),))
    agrees(lambda rng: stats.expon.rvs(1, 2, size=3, random_state=rng), (RNG,))
    close(lambda x, a: stats.multivariate_normal.pdf(x, x[0], a), IMAGE[:, :3], A)


def test_statistics():
    def summary(x, y):
        slope, intercept, *rest = line = stats.linregress(x, y)
        moments = stats.skew(x), stats.kurtosis(y), stats.zscore(x), stats.pearsonr(x, y)[1]
        return slope, intercept, rest, line.intercept_stderr, moments, np.polyfit(x, y, 2)

    close(summary, X, Y)


def test_small_matrices():
    def algebra(a, b):
        factors = linalg.cholesky(a), linalg.cholesky(a, lower=True), linalg.cho_factor(a)
        solved = linalg.solve(a, b), linalg.cho_solve(factors[2], b), linalg.solve_triangular(a, a)
        return factors, solved, linalg.inv(a), linalg.det(a), linalg.norm(b), linalg.norm(a)

    close(algebra, A, X[:3])


def test_sums_and_distances():
    close(lambda a: (special.softmax(a, 1), special.log_softmax(a), special.logsumexp(a, 0)), IMAGE)
    agrees(lambda a: special.logsumexp(a), (np.full(2, -np.inf),), (ENDS[:-1],), (ENDS,))
    close(lambda x, y: integrate.cumulative_trapezoid(y, x, initial=0), X, Y)
    close(lambda a: (distance.cdist(a, a[:2]), distance.euclidean(a[0], a[1])), IMAGE)


@pytest.mark.parametrize("image", [IMAGE, (9 * IMAGE).astype(np.int32)])
def test_filters(image):
    def filtered(a, k):
        return (
            ndimage.convolve(a, k),
            ndimage.correlate(a, k, mode="constant", cval=0.5),
            signal.convolve2d(a, k, "same", "wrap"),
            signal.convolve2d(a, k, boundary="symm"),
        )

    close(filtered, image, np.array([[1, 0, 2], [-3, 5, 7]]))


def test_scipy_runs_what_it_has_rules_of_its_own_for():
    agrees(lambda s: stats.norm.pdf(0.0, scale=s), (np.ones(2),), (-np.ones(2),), may_rerun=True)
    agrees(lambda a: linalg.inv(a), (A,), (np.zeros((3, 3)),), may_rerun=True)
    for escapes in (
        lambda x: stats.linregress(x, x[::-1]),
        lambda x: stats.norm(x).mean(),
        lambda x: isinstance(stats.pearsonr(x, x[::-1]), tuple),
        lambda x: stats.skew(x, bias=False),
    ):
        with pytest.raises(Unsupported):
            Walked(escapes)(X)


def test_compiled_in_a_loop():
    def likelihoods(x):
        return np.array([stats.t.sf(mean, 3) + stats.norm.logpdf(x, mean).sum() for mean in x])

    assert_same(likelihoods(X), kernel(likelihoods, strict=True)(X), by_norm=True)


def lorenz(state, t):
    x, y, z = state
    return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]) * 2 - state


def pendulum(state, t):
    return np.array([state[1], -np.sin(state[0])]) * 2 - state


@pytest.mark.parametrize(("slope", "size", "compiles"), [(lorenz, 3, 1), (pendulum, 2, 0)])
def test_what_a_solver_calls_is_compiled_if_it_keeps_its_bits(slope, size, compiles):
    def solve(start):
        return integrate.odeint(slope, start, [0.0, 0.5])

    compiled = kernel(solve)
    assert np.array_equal(compiled(X[:size]), solve(X[:size]))
    assert compiled.cache_info().compiles + compiled.cache_info().disk_hits == compiles
