"""A sample of each family, through lowering and LLVM."""

from tests.support.function_checks import assert_compiles
from tests.support.snippets import cases


@cases("""
    x @ y, A @ w, A @ B.T, T @ P.mT, i8 @ i8, M @ M.T, x16 @ x16, z @ z, x[m] @ y[m]
    np.einsum("kji,kji,k->", T, P, w[:3]), np.einsum("ii->i", Q), np.kron(w, F), np.trace(Q)
    np.linalg.norm(P, axis=1), np.cross(T, P, axis=0), np.cov(A), np.average(A, 1, w + 9)
    np.cumsum(P, 1), np.diff(A, prepend=0), np.gradient(A, 0.7, np.arange(6.0) ** 2, edge_order=2)
    np.stack((x, i8), -1), np.vstack([w, A]), np.array_split(x, 5), np.delete(x, k)
    np.pad(F, (1, k)), np.pad(A, 2, "reflect"), np.pad(w, (17, 8), "symmetric"), np.tile(F, (2, 3))
    np.repeat(F, [0, 2, 1, 3], axis=0), np.repeat(x, abs(i64)), np.add.reduceat(x, [0, 4, 4, 9, 2])
    np.fill_diagonal(A, h); np.eye(3, 5, n), np.triu(P, n), np.diag(i8, n), np.triu_indices(4, 1)
    np.linspace(h, big, 7), np.meshgrid(x, w), np.mgrid[0 : 1 : k * 1j, 0:k], np.r_[x, h, 1:k]
    np.bincount(abs(i32), x), np.histogram(odd, 4, (-1, 9)), np.histogram(odd, [-2.5, 0, 0, 1, 9])
    np.searchsorted(none, x), np.digitize(odd, [1, 0, -1]), np.interp(odd, [-1, 0, 1, 3], w[:4])
    np.nanmax(odd), np.nanstd(odd[4:]), np.nan_to_num(odd), np.isclose(odd, odd[:, None])
    np.convolve(x, w, "same"), np.correlate(w, z, "full"), np.polyval(np.tile(x, 3), w / 7)
    np.select([x > 2, m], [x, y]), np.take_along_axis(T, j[None, None], 2), np.fft.fftshift(Q)
""")
def test_compiles(snippet):
    assert_compiles(snippet)
