"""Ufuncs, operators, promotion and conversions."""

import numpy as np
import pytest

from tests.support.oracle import interpret
from tests.support.snippets import assert_agrees, assert_raises_alike, cases, function_of
from tracer.traces.refusals import Unsupported

UFUNCS = sorted(
    {f.__name__ for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature}
    - {"isnat"}
)


@pytest.mark.parametrize("name", UFUNCS)
def test_every_ufunc(name):
    ufunc = getattr(np, name)
    kinds = {loop[: ufunc.nin] for loop in ufunc.types}
    operands = ["odd", "x32"] if "d" * ufunc.nin in kinds else ["i32", "u8"]
    operands = ["x", "i32"] if name == "ldexp" else operands
    assert_agrees(f"np.{name}({', '.join(operands[: ufunc.nin])})")


@cases("""
    x32 * 0.1 + 3, x32 * h, x32 * s32, x32 * s64, x32 * point, x32 * 2j, i8 * h
    i8 + u8, i8 / i8, i32 * x32, u64 + i64, m + m, m * 3, m + True, np.sqrt(u8), x16 * k
    u8 + k, u8 / big, u8 < big, u8 == n, big > u8, u8 != -1, u8 < 2**70, -(2**70) >= i64
    u64 > i64, i8 <= u64, u64 == i64, u64 > n, u64 < 2**63, i64 < 2**63
    u8 < int(i64[0]), u64 >= int(i64[1]), int(u64[1]) > i8
    x + 2**70, x32 + 1e300, np.logical_and(u8, 300), np.add(k, 1), np.sqrt(k), np.less(k, 4)
    odd**2, odd**0.5, odd**-1, odd**0, odd**1, odd**3, odd**h, odd**k, 2**x, h**x, x**y
    np.power(odd, 0.5), np.power(odd, h), np.power(odd, 2), x16**h, z**2, z**h, z**-1
    m**2, i8**2, i8**k, i8**2.0, i8**h, x32**s64, x32 ** np.float64(2), i64 ** abs(i64), u8**u8
    odd ** float(one[0] - 1), m**k
    -x, +x, abs(z), ~m, ~i8, i8 << 2, 1 << u8, i8 // 5, 7 % i8, divmod(x, 2), divmod(7, i32)
    x[0] + 1, x[0] * x32[1], i8[0] + 1, i8[0] / 2, -u8[0], m[0] & m[1], x[0] > h, s64 + k, s64 - 1
    z[0] * z[1], z[0] ** 2, 2 * z[0], 1j * x[0], x[0] * 1j, 1j * x32[0], 1j == x[0]
    np.float32(2) * k, np.float64(1) / 0, np.sqrt(2 * np.pi), np.int8(3) + np.int8(4)
    point + 1, point[...], point[()], np.where(point > 0, point, 0), -point, point * x
    A + w, A * column, column - w, one + A, hollow + w, none + one, x + [1] * 12, (1, 2) * column
    F + 1, F * F, P * 2, S + 1, wide + 1, A.T - 1, F + column, F * w, np.add(F, 1, order="C")
    x += y; x *= 2; x32 -= x; i8 += i64; u8 //= 2; m |= x > 0; x **= 2; y **= h; point += 1; x
    x[1:] += x[:-1]; A -= A[0]; Q += Q.T; A[:, 0] *= 2; None
    np.add(x, y, out=x), np.negative(x, y), np.multiply(w, 2, out=(A,)), np.add(1, 2, out=point)
    np.divide(x, y, out=odd, where=y != 0), np.add(A, 1, out=B, where=w > 0)
    np.add(i8, i8, dtype=int), np.sqrt(x, dtype="f4"), np.add(x, 1, out=i8, casting="unsafe")
    np.multiply.outer(x, w), np.subtract.outer(A, w), np.add.outer(x32, 2.0)
    np.where(m, x, 0), np.where(x, 1, 0.5), np.where(m, x32, h)
    np.where(M, column, w), np.where(m, u8, k)
    np.clip(odd, -1, 2), x.clip(2, -1), np.clip(x, None, y)
    x.clip(min=0), np.clip(i8, -h, k), np.clip(k, 0, 2)
    np.clip(x, 0, 1, out=x), u8.clip(k, 100), np.clip(A, w, column)
    np.round(x), np.round(odd / 3, 2), x32.round(1)
    np.round(i32, -1), i8.round(), np.round(z / 3, 1)
    np.round(P / 3, 1), np.round(F / 3, 1), np.round(x[0] / 3, 2), np.round(h), np.round(x * 10, -1)
    x.astype("f4"), x.astype(int), i64.astype(np.uint8)
    x.astype(bool), P.astype(complex), x[0].astype("f4")
    x.astype(float, copy=False), F.astype("f4", order="C"), np.astype(x, np.float32), z.astype(bool)
    np.float32(x), np.int64(h), np.uint8(k), np.int8(i64[0]), np.float64(point), np.bool_(x[0])
    z.real, z.imag, x.real, x.imag, z.conj()
    x.conj(), z[0].real, np.imag(z[1]), np.real(h), z[::2].imag
    z.real[1:] = x[1:]; z.imag *= 2; z.real = z.imag; z + 1
    bits = x.view(np.int64); bits &= 2**63 - 1; bits, x + 1, m.view("u1") + 1, x32[0].view("u4")
    x[0].item(), i8[1].item(), one.item(), A.item(7)
    A.item(1, 2), m[0].item(), w.tolist(), u64[0].item()
    i64[0] = 2.9; i8[1] = h; x32[0] = k; m[0] = h; u8[0] = i64[2]; z[0] = k; i32[2] = x[3]; None
""")
def test_agrees_with_numpy(snippet):
    assert_agrees(snippet)


@cases("""
    x + w
    A + x
    m - m
    x & 1
    u8 + 300
    u8 + big
    u8 + n
    i8 += x; None
    w += A; None
    one += x; None
    frozen += 1; None
    i64**-1
    i64**n
    x += 1; i64**i64
    x += 1; u8 + int(i64.min())
    x += 1; i8[0] = i64.max() * 100; None
    x += 1; i64[0] = odd[4]; None
    x += 1; i64[0] = odd[2]; None
    x[0] = 1j; None
    x.astype(int, casting="safe")
    1 if x else 2
""")
def test_raises_as_numpy_does(snippet):
    assert_raises_alike(snippet)


def test_scipy_ufunc():
    special = pytest.importorskip("scipy.special")

    def f(x):
        return special.erf(x) + special.expit(2 * x)

    x = np.linspace(-2, 2, 9)
    np.testing.assert_array_equal(interpret(f, x), f(x))


@cases("""
    np.add(x, 1, where=x > 0)
    np.add(x, 1, signature="dd->d")
    x.astype(object)
    np.array(x.astype(complex), float)
    x.view("f4")
    x == None
""")
def test_refuses_what_it_cannot_match(snippet):
    with pytest.raises(Unsupported):
        interpret(function_of(snippet)[0], np.ones(4))
