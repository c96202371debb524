"""Linear systems, determinants and Cholesky factors."""

import warnings

import numpy as np
import pytest

import accel
from tests.support.function_checks import assert_compiles, assert_identical
from tests.support.oracle import assert_same
from tests.support.snippets import assert_raises_alike, cases


@cases("""
    np.linalg.solve(Q, x[:5]), np.linalg.solve(Q.T, Q[:, :2]), np.linalg.solve(Q, i)
    np.linalg.solve(T[..., :4], A), np.linalg.solve(A[:, :4], T), np.linalg.solve(T[..., 2:], x[:4])
    np.linalg.inv(Q), np.linalg.inv(Q.T)
    np.linalg.solve(Q, z[:5]), np.linalg.inv(Q + 1j * Q.T), np.linalg.inv(T[..., ::-1][..., :4])
    np.linalg.inv(x32[:9].reshape(3, 3)), np.linalg.solve(x32[:9].reshape(3, 3), i8[:3])
    np.linalg.det(Q), np.linalg.det(T[..., :4]), np.linalg.det(M[:, :4]), np.linalg.det(Q * 1j)
    np.linalg.slogdet(Q), np.linalg.slogdet(Q * 1j).sign, np.linalg.slogdet(0 * T[..., :4])
    np.linalg.inv(one[None]), np.linalg.inv(odd[3:].reshape(3, 3)), np.linalg.solve(Q, odd[:5])
    np.linalg.cholesky(A @ A.T), np.linalg.cholesky(T @ T.mT, upper=True)
""")
def test_results_have_lapacks_bits(snippet):
    assert_identical(snippet)
    assert_compiles(snippet)


@cases("""
    np.linalg.inv(A)
    np.linalg.det(x)
    np.linalg.solve(Q, x)
    np.linalg.inv(x16[:4].reshape(2, 2))
    x[0] = 1; np.linalg.inv(Q * 0)
    x[0] = 1; T[1, 0] = 0; np.linalg.solve(T[..., :4], A)
    x[0] = 1; np.linalg.cholesky(-A @ A.T)
""")
def test_errors(snippet):
    assert_raises_alike(snippet)


def test_a_singular_matrix_stops_a_loop_after_its_earlier_writes_and_without_a_warning():
    def invert_all(matrices):
        for matrix in matrices:
            matrix[:] = np.linalg.inv(matrix)

    want, got = np.tile(2 * np.eye(3), (2, 8, 1, 1))
    for run, matrices in (invert_all, want), (accel.kernel(invert_all, strict=True), got):
        matrices[5, 1] = 0
        with warnings.catch_warnings(action="error"), pytest.raises(np.linalg.LinAlgError):
            run(matrices)
    assert_same(want, got, exact=True)
