"""Code that is written for the array API standard, and so should compile for every library."""

import numpy as np

from tests.support.libraries import special

EXACT_UNARY = """abs negative positive square reciprocal sign ceil floor trunc round isfinite isinf
    isnan signbit logical_not bitwise_invert"""
CLOSE_UNARY = """acos acosh asin asinh atan atanh cos cosh exp expm1 log log10 log1p log2 sin sinh
    sqrt tan tanh"""
EXACT_BINARY = """add subtract multiply divide floor_divide remainder copysign nextafter equal
    not_equal less less_equal greater greater_equal logical_and logical_or logical_xor bitwise_and
    bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"""
CLOSE_BINARY = "pow atan2 hypot logaddexp"
OPERATORS = "+ - * / // % & | ^ << >> < <= == != >= >"

# template: whether its values are exact. Which zero min and max give is left open.
UNARY = {
    **{f"xp.{name}(a)": True for name in EXACT_UNARY.split()},
    **{f"xp.{name}(a)": False for name in CLOSE_UNARY.split()},
    **dict.fromkeys(("-a", "+a", "~a", "abs(a)"), True),
}
BINARY = {
    **{f"xp.{name}(a, b)": True for name in EXACT_BINARY.split()},
    **{f"xp.{name}(a, b)": False for name in CLOSE_BINARY.split()},
    **{f"a {symbol} b": True for symbol in OPERATORS.split()},
    **dict.fromkeys(("xp.maximum(a, b) + 0", "xp.minimum(a, b) + 0"), True),
    **dict.fromkeys(
        ("xp.clip(a, b) + 0", "xp.clip(a, None, b) + 0", "xp.where(a != b, a, b)"), True
    ),
    "a ** b": False,
}
DTYPES = ["?", "u1", "i1", "i4", "i8", "f4", "f8"]
_PAIRS = "f8:f8 f4:f4 f4:f8 i8:i8 i1:i1 u1:i1 i4:f4 i8:f4 ?:? ?:i4"


def operand_pairs():
    """Every value meets every other, in arrays, 0-d arrays and Python numbers."""
    for left, right in (pair.split(":") for pair in _PAIRS.split()):
        yield special(left)[:, None], special(right)
    yield special("i4")[:, None], np.array([1, 2, 7, 40], "i4")
    for dtype, single in (("f4", 0.1), ("f8", 0.5), ("i1", 300), ("i4", 2.5), ("f4", 3)):
        yield special(dtype), np.array(single)
        yield np.array(single), special(dtype)
    numbers = ("f4", 0.1), ("f8", 3), ("f8", 0.5), ("f4", -0.5), ("f8", -2), ("f4", 1e300)
    for dtype, number in (*numbers, ("i1", 3), ("i1", 300), ("u1", -1), ("i8", 2.5), ("?", True)):
        yield special(dtype), number
        yield number, special(dtype)


def sweep(oracle, template, exact):
    """No pair of operands gives another answer. Returns how many were traced."""
    outcomes = []
    for a, b in operand_pairs():
        data = {"a": a, "b": b} if isinstance(a, np.ndarray) else {"b": b, "a": a}
        outcomes.append(oracle.outcome(template, data, exact))
    return outcomes.count("same")


EXACT = """
xp.sum(A)
xp.sum(C, axis=1)
xp.sum(A, axis=(0, 1), keepdims=True)
xp.sum(i8), xp.sum(u8), xp.prod(i8), xp.sum(x32, dtype=xp.float64)
xp.max(F, axis=0), xp.min(A), xp.max(odd), xp.argmax(odd), xp.argmin(A, axis=1, keepdims=True)
xp.any(m), xp.all(A > 0, axis=0), xp.count_nonzero(A, axis=1)
xp.sum(empty, axis=0)
xp.cumulative_sum(x32), xp.cumulative_sum(C, axis=2), xp.cumulative_sum(i8)
A @ B, xp.matmul(A.T, F), x @ y
A.shape, A.ndim, A.dtype, x32.dtype == xp.float32, A.device
xp.finfo(x32.dtype).eps, xp.iinfo(i8.dtype).max, xp.isdtype(x.dtype, "real floating")
xp.result_type(x32, x), x + xp.pi, xp.where(m, x, xp.inf)
xp.astype(x, xp.int32), xp.astype(x, x.dtype), xp.astype(x, x.dtype, copy=False)
xp.asarray(x), xp.asarray(x, copy=True), xp.asarray(x, dtype=xp.float32)
x[0], xp.asarray([1.5, r]), xp.asarray(n), xp.asarray([[1, 2]], dtype=xp.int8)
xp.zeros(A.shape), xp.ones((n, 2), dtype=A.dtype, device=A.device), xp.full((2, n), r)
xp.zeros_like(F), xp.ones_like(i8), xp.full_like(x32, 0.1)
xp.arange(x.shape[0]), xp.arange(2, 9, n, dtype=xp.float32)
xp.reshape(A, (-1,)), xp.reshape(F, (n, 8)), xp.reshape(A, (4, 6))
xp.permute_dims(C, (1, 2, 0)), xp.moveaxis(C, 0, -1), A.T, C.mT, xp.matrix_transpose(A)
xp.expand_dims(x, axis=0), xp.squeeze(A[:1, :], axis=0), xp.broadcast_to(x, (n, 12)) + 1
xp.flip(x), xp.flip(F, axis=1), xp.roll(x, n), xp.roll(F, -1, axis=0)
xp.concat([x, y]), xp.concat((F, F), axis=1), xp.stack([x32, x], axis=1)
xp.diff(x), xp.diff(A, axis=0), xp.take(A, at, axis=1)
x[n], x[-1], x[1:-1], x[::2], A[1, 2], A[:, n], A[..., None], A[1, ...], x[...]
x[m], x[at], A[at, at], xp.sum(x[x > 0])
x[k], s + s, s * x32, xp.exp(s * 0), float(s), int(k), bool(s > 1)
x += y; x
x32 *= 0.1; x32
t = s; s += 1; t
x[1:-1] = y[2:] - y[:-2]; x[0] = r; x[-1] = s; x
x[1:-1] += 1; A[0, :] = A[1, :]; x[n] *= 2; x, A
x[m] = 0; i8[0] = n; x, i8
t = x[0]; x[0] = 9; t
x, (x, y), x is y
for _ in range(n):\\n    x, y = y, x + y; x, y
for _ in range(n):\\n    x, y = y, x; x, y
t = xp.sum(x[:1])\\nfor v in y:\\n    t = t + v; t
while xp.max(xp.abs(x)) > 1:\\n    x = x / 2; x
if xp.sum(x) > 0:\\n    x = -x; x
isinstance(x, np.ndarray), type(x) is type(y), hasattr(x, "flags")
"""
CLOSE = """
xp.mean(A, axis=0), xp.std(A), xp.var(C, axis=1, correction=1), xp.cumulative_prod(x32)
e = xp.exp(A - xp.max(A, axis=-1, keepdims=True)); e / xp.sum(e, axis=-1, keepdims=True)
x**2, x32**n, 2**x, xp.abs(x) ** r, odd**0.5, odd**-0.5, odd**-1, odd**0, i**2
"""
# The libraries raise for these, or would give something that NumPy does not.
OTHER = """
x + A
A[9, 0]
x[at + 20]
x[0] = 1; x[at + 20]
x[::-1]
x[:100], x[0]
A[0]
len(x)
[row for row in A]
xp.max(empty, axis=0)
xp.sum(A, axis=()), x
xp.mean(i)
xp.std(x[:1], correction=1)
i += 0.5; i
x32 += x; x32
x += A; x
i8[0] = 300; i8
i[0] = 2.5; i
x[at] = 1; x
x[1:] += x[:-1]; x
x[1:] = x[:-1]; x
i // (i - i)
i ** (i - 30)
xp.clip(x, 2, 1)
xp.arange(0.0, 1.0, 0.1) + x[0]
xp.arange(n, 0) + k
xp.linspace(0, 1, 7) + x[0]
xp.reshape(F, (24,), copy=False)
xp.reshape(A, (-2, 3))
xp.squeeze(A, axis=0)
x + np.ones(12)
np.sum(x)
x * np.float32(0.1), np.float64(3) / x
x.sum()
x.size == 12
C.T
bool(x[:1])
x == None
x + [1.0] * 12
xp.asarray([r] * n) + x32[0]
t = []\\nfor j in range(n):\\n    t.append(x * j); xp.stack(t)
"""
# Each may be traced or not, but must never come out differently.
ODD = """
sum([x, y]), max(s, s * 2), min(s, 1.0)
a, b, c, d = A; a, d
x[k:], x[:k], A[k:, k]
x[m] = y[m]; x
x[m] = x[m] * 2; x
t = x[m]; t += 1; t, x
A[m[:4]], F[m[:4]], F[:, m[:6]], F[F > 0]
A + F, F + A, F + 1, F * x[:6], F[:, ::2] + 1, C.mT + 1, xp.where(A > 0, F, 0.0)
t = xp.reshape(xp.sum(C, axis=1), (-1,)); t[0] = 1; t
xp.mean(empty, axis=0)
xp.var(empty)
empty + 1, empty.T, empty[:, 1], xp.reshape(empty, (3, 0)), xp.concat([empty, A[:, :3]])
s[...] = 2; s
s[()], s[None], s[...]
xp.sum(s), xp.max(s), xp.argmax(s), xp.any(s), xp.prod(k)
x[0], f"{s}", str(x.dtype)
xp.astype(m, xp.float32), xp.astype(odd, xp.bool), xp.astype(i, xp.uint8)
xp.asarray(x, dtype=x.dtype) is x, xp.astype(x, x.dtype, copy=False) is x, (+x) is x
t = 0.0\\nfor j in range(12):\\n    t += x32[j]; t
t = x32[0]\\nfor j in range(12):\\n    t += x32[j]; t, x32
for j in range(1, 12):\\n    x[j] = x[j - 1]; x
for j in range(1, 4):\\n    A[j, :] += A[j - 1, :]; A
for j in range(n):\\n    x = x * (j if j else 0.5); x
for j in range(n):\\n    i = i * (j if j else 0.5); i
for j in range(n):\\n    x = x ** j; x
i8 << 9, i8 >> 9, u8 << 1
i8 == 300, i8 < -200
i + 2**63
x + 2**70
u8 * 0.5, u8 / 255, -u8, u8 - 1
m + m, m * m, m & True, ~m, m + 1
3 in i
import copy; copy.copy(x)
import copy; copy.deepcopy(x)
x.real, x.imag
xp.full((2,), 300, dtype=xp.int8) + k
xp.full((2,), True) , xp.asarray(True), xp.asarray([]), xp.full((2,), r, dtype=xp.int32), x
xp.clip(x32, s, s), xp.clip(i, 0.5, 2), xp.clip(x)
xp.roll(A, (1, 2), axis=(0, 1)), xp.roll(F, 2), xp.concat([A, F], axis=None)
xp.var(x, correction=0.5)
xp.var(x, correction=20)
xp.broadcast_to(x, (2, 12))
t = xp.broadcast_to(x, (2, 12)); t[0, 0] = 1; x
x[at, None]
A[at, 1]
A[None, at]
x[True]
A[1, :] = x[None, :6]; A
x[:] = s; y[:] = m; x, y
i8[:] = i; i8
x32[0] = 1e300; x32
i[0] = float("nan"); i
x[0] = 1; x + A[0, :]
x[0] = 1; i // (i - i)
"""


def lines(text):
    return [line.replace("\\n", "\n") for line in text.strip().splitlines()]
