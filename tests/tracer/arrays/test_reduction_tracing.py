"""Reductions, statistics and scans."""

from tests.support.snippets import assert_agrees, assert_raises_alike, cases


@cases("""
    x.sum(), i8.sum(), u8.prod(), m.sum(), x16.sum(), z.sum()
    x.max(), odd.min(), m.max(), x.any(), odd.all()
    T.sum(0), T.sum((0, 2)), T.max(-1, keepdims=True), T.sum(())
    P.sum(1), F.T.min(0), np.sum(T, axis=k - 2), P.any(0, keepdims=True)
    none.sum(), none.prod(), none.all(), hollow.sum(0), hollow.max(1)
    point.sum(), np.sum(h), np.sum([x, y], 0), np.sum(-0.0 * abs(x))
    i8.sum(dtype="i1"), x.sum(where=m), i8.max(where=m, initial=-3)
    A.sum(1, where=w > 0, initial=h), none.min(initial=k)
    A.sum(0, out=w), np.max(A, 1, out=column, keepdims=True), x.sum(out=point)
    x.mean(), i8.mean(), x16.mean(), x32.mean(), z.mean()
    m.mean(), P.mean(1), A.mean(0, keepdims=True), x.mean(where=m), x.mean(dtype="f4")
    x.var(), i8.std(), x32.std(ddof=1), z.var(), T.var((0, 1))
    A.std(1, keepdims=True), x.var(where=m), np.std(x, correction=k), x.var(ddof=h)
    A.std(0, out=w), np.ptp(A, 0), np.ptp(i8), np.count_nonzero(x), np.count_nonzero(A, axis=1)
    x.argmax(), odd.argmax(), odd.argmin(), m.argmax(), F.argmin()
    P.argmax(1), A.argmin(0, keepdims=True), T.argmax(keepdims=True), point.argmax()
    np.add.reduce(A), np.maximum.reduce(T, (0, 1)), np.bitwise_xor.reduce(u8)
    np.logical_or.reduce([m, x > 0]), np.fmax.reduce(odd)
    np.subtract.reduce(A, 1), np.hypot.reduce(x), np.logaddexp.reduce(A, keepdims=True)
    np.gcd.reduce(i32), np.bitwise_and.reduce(i8)
    np.add.accumulate(i8), np.maximum.accumulate(odd[1:]), np.multiply.accumulate(F, 1)
    np.subtract.accumulate(P, axis=-1), np.add.accumulate(none)
    np.add.accumulate(x[m]), np.add.accumulate(x[x > 99])
    np.add.accumulate(x, out=x), np.logical_or.accumulate(m)
""")
def test_agrees_with_numpy(snippet):
    assert_agrees(snippet)


@cases("""
    none.max()
    hollow.argmin(0)
    A.sum(2)
    A.sum((0, 0))
    x.max(where=m)
    A.sum(0, out=x)
    np.bitwise_or.reduce(x)
    y += 1; x[: i[1]].min()
""")
def test_raises_as_numpy_does(snippet):
    assert_raises_alike(snippet)
