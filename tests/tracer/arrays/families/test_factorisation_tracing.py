import numpy as np
import pytest

from tests.support.function_checks import assert_identical
from tests.support.oracle import Rerun, assert_same, interpret
from tests.support.snippets import assert_agrees, assert_raises_alike, cases


@cases("""
    np.linalg.eigh(Q), np.linalg.eigvalsh(Q.T, "u"), np.linalg.eigh(z[:9].reshape(3, 3), "U")
    np.linalg.eigh(T[..., :4]), np.linalg.eigvalsh(x32[:4].reshape(2, 2)), np.linalg.eigh(Q > 0)[1]
    np.linalg.svd(A), np.linalg.svd(F.T, False), np.linalg.svdvals(T), np.linalg.svd(z[None])
    np.linalg.qr(A), np.linalg.qr(A.T), np.linalg.qr(F.T, "complete"), np.linalg.qr(T, "r")
    np.linalg.qr(x32.reshape(3, 4), "complete"), np.linalg.svd(x32.reshape(4, 3), False).Vh
    np.linalg.lstsq(A.T, w), np.linalg.lstsq(A, B, 0.3), np.linalg.lstsq(wide.T, F.T)
    np.linalg.lstsq(x32.reshape(6, 2), x32[:6]), np.linalg.lstsq(z.reshape(4, 3), x[:4])
    np.linalg.matrix_rank(wide), np.linalg.matrix_rank(T, 6.0), np.linalg.matrix_rank(A, rtol=h)
""")
def test_factorisations_have_numpys_bits(snippet):
    assert_identical(snippet)


@cases("""
    np.linalg.pinv(A), np.linalg.pinv(T, 0.4), np.linalg.pinv(z.reshape(4, 3), rtol=None)
""")
def test_pseudo_inverses(snippet):
    assert_agrees(snippet)


@cases("""
    np.linalg.eigh(A)
    np.linalg.svd(x)
    np.linalg.svd(odd[4:].reshape(2, 4))
    np.linalg.lstsq(A, w)
""")
def test_errors_are_numpys(snippet):
    assert_raises_alike(snippet)


def test_numpy_decides_about_eigenvalues_that_are_not_finite():
    with pytest.raises(Rerun):
        interpret(lambda a: np.linalg.eigvalsh(a), np.full((1, 1), np.nan))


def solved(a, b):
    products = a @ a.mT + np.eye(a.shape[-1])
    factors = np.linalg.cholesky(products), np.linalg.cholesky(np.triu(products), upper=True)
    systems = np.linalg.solve(a, b), np.linalg.solve(a, b[0, :, 0]), np.linalg.solve(a[0], b)
    return np.linalg.inv(a), np.linalg.det(a), systems, factors


@pytest.mark.parametrize("order", [2, 3, 5])
def test_stacks_of_small_matrices(order):
    rng = np.random.default_rng(order)
    a, b = rng.normal(size=(70, order, order)), rng.normal(size=(70, order, 2))
    a[1] = np.eye(order)[::-1]  # it needs its pivots
    assert_same(solved(a, b), interpret(solved, a, b), by_norm=True)


def test_lapack_judges_small_matrices_that_are_in_doubt():
    def f(a):
        return np.linalg.det(a)[:4], np.linalg.inv(a)[:4]

    a = np.tile(np.eye(3), (64, 1, 1))
    a[0] = np.arange(9).reshape(3, 3) + 1e-12 * np.eye(3)
    a[1], a[2, 0, 1], a[3] = 1e-110 * (1 + np.eye(3)), np.nan, np.diag([1e200, 1e200, 1e-200])
    with np.errstate(all="ignore"):
        assert_same(f(a), interpret(f, a), exact=True)
        a[40] = 1
        with pytest.raises(np.linalg.LinAlgError, match="Singular"):
            interpret(f, a)
        with pytest.raises(np.linalg.LinAlgError, match="positive definite"):
            interpret(lambda a: np.linalg.cholesky(a[4:]), a)
