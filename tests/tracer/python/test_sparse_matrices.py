import numpy as np
import pytest

import accel
from tests.support.oracle import Rerun, assert_same, interpret
from tests.support.snippets import relations
from tracer.traces.refusals import Unsupported

sparse = pytest.importorskip("scipy.sparse")
CLASSES = sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array, sparse.csc_array


def random_matrix(kind, rows, columns, dtype="f8"):
    rng = np.random.default_rng(rows)
    values = rng.normal(size=(rows, columns)) * 9 * (rng.random((rows, columns)) < 0.4)
    return kind(values.astype(dtype))


def products(A, x, X):
    left = (X.T @ A.T, A.dot(x) @ A, A.transpose() @ (A @ X))
    return A @ x, A @ X, left, A.diagonal(), A.diagonal(-2), A.diagonal(99), A.shape, A.nnz, A.dtype


@pytest.mark.parametrize(("kind", "dtype"), [*zip(CLASSES, ("f8", "f4", "i2", "f8"), strict=True)])
def test_products_are_scipys(kind, dtype):
    X = np.random.default_rng(0).normal(size=(7, 3))
    args = random_matrix(kind, 5, 7, dtype), X[:, 0], X
    want, got = products(*args), interpret(products, *args)
    assert_same(want, got, by_norm=True)
    assert_same(want[3:], got[3:], exact=True)
    assert relations(got, ()) == relations(want, ())


def test_one_kernel_serves_any_matrix_and_sees_it_change():
    def f(A, x):
        for _ in range(2):
            x = x - 0.01 * (A.T * (A * x))
        return x

    fast = accel.kernel(f, strict=True, cache=False)
    for n in (20, 31, 300, 45):
        A, x = random_matrix(sparse.csr_matrix, n + 3, n), np.ones(n)
        assert_same(f(A, x), fast(A, x), by_norm=True)
        A.data = A.data * 2
        assert_same(f(A, x), fast(A, x), by_norm=True)
    assert fast.cache_info().compiles <= 2


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_a_matrix_shares_the_parts_that_scipy_shares(kind, dtype):
    def f(data, indices, indptr, x):
        A = kind((data, indices, indptr), shape=(len(x), len(x)))
        data *= 2
        indices[0] = 2
        return A @ x, A.diagonal(), isinstance(A, kind), A.indices.dtype

    def parts():
        positions = np.array([0, 0, 2, 1], dtype), np.array([0, 2, 2, 4], dtype)
        return np.arange(1.0, 5), *positions, np.array([1.0, 10, 100])

    assert_same(f(*parts()), interpret(f, *parts()), exact=True)


def test_a_small_view_is_copied_by_scipy():
    def f(data, indices, x):
        A = sparse.csr_array((data[:2], indices, np.arange(3)), shape=(2, 2))
        data *= 2
        return A @ x

    fast = accel.kernel(f, cache=False)
    for make in lambda: np.ones(2), lambda: np.ones(9)[:2], lambda: np.ones(9):
        rest = np.arange(2), np.ones(2)
        assert_same(f(make(), *rest), fast(make(), *rest), exact=True)
    for data in np.ones(9)[:2], np.ones(9):
        with pytest.raises(Unsupported, match="may have copied"):
            interpret(f, data, *rest)


def test_what_is_left_to_scipy():
    def made(data, indices, indptr):
        return sparse.csr_array((data, indices, indptr), shape=(2, 2))

    parts = np.ones(3), np.array([0, 1, 1]), np.array([0, 1, 3])
    A = made(*parts)
    for f, *args in (made, *parts), (lambda A, x: A * x, A, np.ones(2)), (lambda A: A @ A, A):
        with pytest.raises(Unsupported):
            interpret(f, *args)
    with pytest.raises(Rerun):
        interpret(lambda *p: made(*p).data.sum(), *parts[:2], np.array([0, 1, 2]))
    with pytest.raises(ValueError, match="index pointer"):
        interpret(lambda *p: made(*p).data.sum(), *parts[:2], np.array([1, 1, 3]))


@pytest.mark.parametrize("width", [(), (3,), (9,)])
def test_a_large_csc_product_is_the_same_on_any_number_of_threads(width):
    def f(A, x):
        return A @ x + 1

    fast = accel.kernel(f, strict=True, cache=False)
    for rows, columns in (7000, 13), (9, 12_001), (3, 2):
        A = random_matrix(sparse.csc_array, rows, columns)
        x = np.random.default_rng(0).random((columns, *width))
        assert_same(f(A, x), shared := fast(A, x), by_norm=True)
        try:
            accel.set_num_threads(1)
            assert_same(shared, fast(A, x), exact=True)
        finally:
            accel.set_num_threads(None)


@pytest.mark.parametrize("kind", CLASSES[:2])
def test_wrong_indices_reach_no_memory_outside(kind):
    A = random_matrix(kind, 9, 9)
    A.indices[[1, 4]], A.indptr[[2, 6]] = (-(2**31), 2**31 - 1), (-7, 10**9)
    assert np.isfinite(interpret(lambda A, x: A @ x, A, np.ones(9))).all()


@pytest.mark.parametrize("kind", CLASSES[:2])
def test_a_wide_product_is_shared_among_threads_and_keeps_scipys_bits(kind):
    def step(A, X):
        return (A @ X) * 2 + 1

    A, X = random_matrix(kind, 40, 9), np.random.default_rng(0).random((9, 53))
    fast = accel.kernel(step, strict=True)
    assert_same(step(A, X), fast(A, X), exact=True)
    code = fast.explain(A, X).code("loops")
    assert code.count("parallel") == (1 if A.format == "csr" else 3)
