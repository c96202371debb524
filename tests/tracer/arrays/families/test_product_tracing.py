"""Products, einsum and norms."""

import numpy as np
import pytest

import accel
from tests.support.function_checks import assert_identical
from tests.support.oracle import assert_same, interpret, trace_call
from tests.support.snippets import assert_agrees, assert_raises_alike, cases
from tracer.ir.program import Extern
from tracer.ir.walk import statements_in


@cases("""
    x @ y, A @ w, w @ F.T, A @ B.T, F.T @ S, T @ w, w[:4] @ T, T @ A.T, A @ P.mT, T @ P.mT
    i8 @ i8, u8 @ i8, m @ m, M @ M.T, x16 @ x16, x32 @ x, z @ z, i32.reshape(3, 4) @ A
    none @ none, hollow @ w, hollow.T @ hollow, column @ column.T, one @ one, wide @ A.T
    T[:, None] @ P.mT, T[:1] @ P.mT, odd[:, None] @ odd[None], x[m] @ y[m]
    np.matmul(A, B.T, out=Q[:4, :4]), np.matmul(Q, Q, out=Q), np.matmul(i8, i8, dtype="f8")
    np.dot(x, y), A.dot(w), np.dot(A, B.T), np.dot(T, P.mT), np.dot(w[:4], T), np.dot(h, k)
    np.dot([1, 2, 3], T[:, 0]), np.dot(A.T, F), np.dot(A, w, out=x[:4])
    np.inner(A, B), np.inner(T, w), np.vdot(z, z * 1j), np.vdot(A, F), np.vdot(A, F.T)
    np.outer(x, w), np.outer(F, i8), np.outer(h, w), np.linalg.outer(x, z)
    np.tensordot(T, A), np.tensordot(A, B, 0), np.tensordot(T, P, (2, 2)), np.tensordot(x, y, 1)
    np.tensordot(T, P, ([2, 0], [-1, 0])), np.tensordot(A.T, T, ([1], [1]))
    np.vecdot(A, w), np.vecdot(z, z), np.vecdot(T, P, axis=0), np.vecdot(P, P)
    np.trace(Q), A.trace(1), np.trace(T, -1, 1, 2), np.linalg.trace(T), np.trace(M)
    np.kron(A, Q), np.kron(w, F), np.kron(x, i8), np.kron(h, A), np.linalg.diagonal(T)
    np.cross(x[:3], y[:3]), np.cross(A[:, :3], i8[:3]), np.cross(T, P, axis=0)
    np.linalg.matrix_power(Q, 1), np.linalg.matrix_power(Q, 3), np.linalg.matrix_power(Q, 6)
    np.einsum("ij,kj->ik", A, B), np.einsum("ij,kj", F, F), np.einsum("i,i", x, y)
    np.einsum("ii", Q), np.einsum("ii->i", Q), np.einsum("ij->ji", A), np.einsum("ji", A)
    np.einsum("kji,k->i", T, w[:3]), np.einsum("kji,kji,k->", T, P, w[:3]), np.einsum("ij->", F)
    np.einsum("...j,j", T, w), np.einsum("b...,b...->...", T, P), np.einsum("i,j", x, -0.0 * w)
    np.einsum("bij,bkj->bik", T, P), np.einsum("bij,bkj->kbi", T, T), np.einsum("ij,ij->ij", F, F)
    np.einsum("ij,ij->i", A, column), np.einsum(",i", h, x32), np.einsum("i,i", m, m)
    np.einsum(A, [0, 1], B, [2, 1], [2, 0]), np.einsum(T, [..., 1], w, [1]), np.einsum("i->", i8)
    np.einsum("ij,kj,kl->il", A, B, A, optimize=True), np.einsum("i,i", x, y, optimize=True)
    np.einsum("ij,ij->j", A, B, out=w), np.einsum("i,i", i8, i8, dtype="f4")
    np.einsum("ii->i", Q)[:] = 7; Q
""")
def test_is_identical_to_numpy(snippet):
    assert_identical(snippet)


@cases("""
    np.linalg.norm(x), np.linalg.norm(z), np.linalg.norm(i8), np.linalg.norm(P), np.linalg.norm(h)
    [np.linalg.norm(x32, p) for p in (0, 1, 2, 3, -1, 0.5, np.inf, -np.inf)], np.linalg.norm(x, k)
    [np.linalg.norm(A, p) for p in ("fro", 1, -1, np.inf, -np.inf)], np.linalg.norm(none)
    np.linalg.norm(P, axis=1), np.linalg.norm(T, 1, (2, 0)), np.linalg.norm(T, keepdims=True)
    np.linalg.vector_norm(T, axis=(0, 2), ord=1), np.linalg.matrix_norm(T, keepdims=True)
""")
def test_agrees_with_numpy(snippet):
    assert_agrees(snippet)


@cases("""
    A @ B
    x @ w
    column @ A
    x @ point
    T @ T[:2].mT
    np.dot(A, x)
    np.vdot(x, w)
    np.tensordot(A, Q, 1)
    np.einsum("ij,jk", A, B)
    np.einsum("ii", A)
    np.einsum("i", A)
    np.einsum("ij->k", A)
    np.einsum("i,i", x, y, dtype="f4")
    np.linalg.norm(T, 1)
    np.linalg.norm(x, "fro")
""")
def test_raises_as_numpy_does(snippet):
    assert_raises_alike(snippet)


def _stack(shape, dtype="f8"):
    return np.random.default_rng(len(shape)).integers(-4, 5, shape).astype(dtype)


MATRIX_PRODUCTS = {
    "plain": (lambda a, b: a @ b, (20, 30), (30, 40)),
    "transposed": (lambda a, b: a.T @ b.T, (30, 20), (40, 30)),
    "with itself": (lambda a, b: a @ a.T, (20, 30), (2,)),
    "strided": (lambda a, b: a[::-2, 1::2] @ b[:, ::3], (40, 60), (30, 40)),
    "sliced": (lambda a, b: a[3:, 5:] @ b[:-5, 1:], (20, 30), (30, 40)),
    "mixed dtypes": (lambda a, b: a.astype("f4") @ (b + 1j), (20, 30), (30, 40)),
    "real parts": (lambda a, b: (a * 1j).imag @ b, (20, 30), (30, 40)),
    "booleans": (lambda a, b: (a > 3) @ (b > 2), (20, 30), (30, 40)),
    "stack": (lambda a, b: a @ b, (10, 20, 30), (30, 40)),
    "stack on the right": (lambda a, b: a @ b, (20, 30), (10, 30, 40)),
    "batches": (lambda a, b: a @ b, (11, 1, 12, 20, 30), (10, 12, 30, 20)),
    "tensordot": (lambda a, b: np.tensordot(a, b, ([0, 2], [1, 0])), (20, 17, 30), (30, 20, 18)),
    "einsum": (lambda a, b: np.einsum("bik,bjk->jbi", a, b), (10, 20, 30), (10, 40, 30)),
    "diagonal": (lambda a, b: np.einsum("iik,kj->ij", a, b), (20, 20, 30), (30, 40)),
    "no terms": (lambda a, b: a[:, 30:] @ b[30:], (20, 30), (30, 40)),
}


@pytest.mark.parametrize("name", MATRIX_PRODUCTS)
def test_matrix_products_call_numpys_loop(name):
    f, *shapes = MATRIX_PRODUCTS[name]
    args = [_stack(shape) for shape in shapes]
    calls = [s for s in statements_in(trace_call(f, *args).program.body) if isinstance(s, Extern)]
    assert len(calls) == 1
    want = f(*args)
    for got in (interpret(f, *args), accel.kernel(f, strict=True, cache=False)(*args)):
        np.testing.assert_array_equal(got, want, strict=True)
        assert got.strides == want.strides


@pytest.mark.parametrize("shapes", [((40,), (40,)), ((30, 40), (40,)), ((2000, 3), (3, 3))])
def test_other_products_can_fuse(shapes):
    def f(a, b):
        return (a + 1) @ b

    args = [_stack(shape) for shape in shapes]
    assert not any(isinstance(s, Extern) for s in statements_in(trace_call(f, *args).program.body))
    assert_same(f(*args), accel.kernel(f, strict=True, cache=False)(*args), exact=True)


def test_products_of_slices_that_grow_in_a_loop():
    def f(a, b):
        total = np.zeros((20, 20))
        for k in range(len(b)):
            total += a[:, :k] @ b[:k]
            total[0] += a[0, :k] @ b[:k]
        return total

    args = _stack((20, 30)), _stack((30, 20))
    assert_same(f(*args), accel.kernel(f, strict=True, cache=False)(*args), exact=True)
