"""Python's numbers and NumPy's scalars, which differ from each other and from arrays."""

import math
import operator
from math import inf, nan

import numpy as np

from tests.support.hazards.calls import compiled_for, right_for
from tests.support.hazards.data import positives


@compiled_for(np.array([-inf, 4.0]), np.array([-0.0, 2.0]))
def test_numpy_scalar_to_the_half(x):
    return (
        x[0] ** 0.5,
        np.power(x[0], 0.5),
        x[0] ** np.float64(0.5),
        np.power(x[0, ...], 0.5),
        x[0, ...] ** 0.5,
    )


@compiled_for(
    (np.array([-inf, 4.0]), 0.5), (np.array([-0.0, 2.0]), 0.5), (np.array([-inf, 4.0], "f4"), 0.5)
)
def test_numpy_scalar_to_a_varying_half(x, p):
    return (
        x[0] ** p,
        np.power(x[0], p),
        x[0] ** np.float64(p),
        np.power(x[0, ...], p),
        x[0, ...] ** p,
        np.power(x[0], x * 0 + p),
    )


@compiled_for((0.1 + 0.7j, 0.3 - 0.9j), (1.1 + 0.3j, 1.1 - 0.3j), (1e100 + 1e100j, 3j), exact=True)
def test_python_complex_arithmetic(a, b):
    return (a * b, a / b, a * a, a**2, a**3, a * 2.5, a / 3.0)


@compiled_for(
    positives(0, 50) + 1j * positives(1, 50),
    (positives(0, 50) + 1j * positives(1, 50)).astype("c8"),
    exact=True,
)
def test_numpy_complex_scalars(z):
    out = np.empty((6, len(z)), z.dtype)
    for i in range(len(z)):
        v = z[i]
        out[0, i] = v * v
        out[1, i] = v**2
        out[2, i] = v**3
        out[3, i] = v / z[0]
        out[4, i] = v * v.conjugate()
        out[5, i] = v * (1.1 + 0.3j)
    return out


@compiled_for(
    np.array([2**62, 4]), np.array([3, 4]), np.array([100, 100], "i1"), np.array([3, 200], "u1")
)
def test_numpy_scalar_overflow_warns(x):
    return (x[0] * x[1], x[0] + x[1], x[0] - x[1])


@compiled_for(
    ([0.1] * 10,),
    ([1e16, 1.0, -1e16],),
    ([1, 0.1, 0.2, 3, 0.3],),
    ([inf, 1.0, 2.0],),
    ([-0.0, -0.0],),
    exact=True,
)
def test_builtin_sum(v):
    return (sum(v), sum(x * x for x in v), sum(v, 0.3), sum(v, np.float64(0.1)))


@compiled_for(positives(0, 300), exact=True)
def test_builtin_sum_loop(v):
    return (
        sum(float(x) for x in v),
        sum(v),
        sum(math.sqrt(i) for i in range(len(v))),
        sum(1 / (i + 1) for i in range(len(v)) if v[i] > 1),
    )


@compiled_for((1e308, 1e308), (3.0, 4.0), (inf, nan))
def test_math_hypot(a, b):
    return math.hypot(a, b)


@compiled_for(
    (0.0, -1.0), (-8.0, 1 / 3), (2.0, 2000.0), (0.0, 0.0), (-inf, 0.5), (nan, 0.0), (-2.0, 3.0)
)
def test_math_pow(a, b):
    return math.pow(a, b)


@right_for(
    (0.0, -1.0),
    (-8.0, 1 / 3),
    (2.0, 2000.0),
    (0.0, 0.0),
    (-inf, 0.5),
    (nan, 0.0),
    (-2.0, 3.0),
    (-0.0, 0.5),
    (2, -1),
    (0, -1),
    (2, 64),
    (-2, 63),
)
def test_python_pow(a, b):
    return a**b


@compiled_for((5.0, 0.0), (5.0, inf), (-5.0, inf), (-0.0, 3.0), (6.0, -3.0), (1.0, 0.1))
def test_python_float_divmod(a, b):
    return (a % b, a // b, divmod(a, b))


@right_for(
    nan, inf, 2.5, -0.5, 1e30, np.float32(2.5), np.int8(3), True, np.array(2.5), np.array([2.5])
)
def test_rounding_builtins(a):
    return (round(a), math.floor(a), math.ceil(a), int(a))


@right_for(
    np.float32(2.5), np.int64(2**62 + 1), np.uint64(2**64 - 1), np.bool_(True), np.float16(1.5)
)
def test_floor_of_numpy_scalars(a):
    return (math.floor(a), math.ceil(a))


@right_for(np.float32(2.5), np.int64(2**62 + 1), np.bool_(True), 2.5)
def test_trunc_of_numpy_scalars(a):
    return math.trunc(a)


@right_for(np.bool_(True), np.array(2.5), np.int8(25))
def test_round_of_numpy_scalars(a):
    return round(a)


@compiled_for((nan, 1.0), (1.0, nan), (0.0, -0.0), (1, 1.0), (np.float32(1), 1.0), (True, 1))
def test_builtin_min_max(a, b):
    return (min(a, b), max(a, b), max([a, b]))


@right_for(nan, 1.0)
def test_nan_identity(a):
    return (a in (a, 2.0), [a] == [a], (a, 1).count(a), a in [np.nan])


@right_for((np.nan,), (np.float64("nan"),))
def test_nan_is(a):
    return a is np.nan


@compiled_for(
    (np.array([1, 2, 3], "u1"), 2),
    (np.array([1, 2, 3], "u1"), 300),
    (np.array([1, 2, 3], "u1"), -1),
    (np.array([1, 2, 3], "u1"), 2.7),
    (np.array([1, 2, 3], "u1"), np.int64(300)),
    (np.array([1, 2, 3], "i4"), nan),
    (np.array([1, 2, 3], "i4"), np.float64(1e20)),
)
def test_assignment_ranges(x, v):
    x[0] = 9
    x[1] = v
    x[2:] = v


@right_for(
    (np.array([1, 2, 3], "u1"), 2),
    (np.array([1, 2, 3], "u1"), 300),
    (np.array([1, 2, 3], "u1"), -1),
    (np.array([1, 2, 3], "f4"), 1e300),
    (np.array([1, 2, 3], "f2"), 70000),
)
def test_where_range(x, v):
    return np.where(x > 1, x, v)


@right_for(
    (np.array([1, 2, 3], "u1"), 2),
    (np.array([1, 2, 3], "u1"), 300),
    (np.array([1, 2, 3], "u1"), -1),
    (np.array([1, 2, 3], "f4"), 1e300),
    (np.array([1, 2, 3], "f2"), 70000),
)
def test_clip_range(x, v):
    return (np.clip(x, 0, v), np.clip(x, v, None))


@right_for(
    (np.array([1, 2, 3], "u1"), 2),
    (np.array([1, 2, 3], "u1"), 300),
    (np.array([1, 2, 3], "u1"), -1),
    (np.array([1, 2, 3], "f4"), 1e300),
    (np.array([1, 2, 3], "u1"), 2.5),
)
def test_full_range(x, v):
    return (np.full_like(x, v), np.full(3, v), np.full(3, v, x.dtype))


@right_for(
    (np.array([1, 2, 3], "u1"), 2),
    (np.array([1, 2, 3], "u1"), 300),
    (np.array([1, 2, 3], "u1"), -1),
    (np.array([1, 2, 3], "f4"), 1e300),
    (np.array([1, 2, 3], "u1"), 2.5),
)
def test_fill_range(x, v):
    x.fill(v)
    return (np.pad(x, 1, constant_values=v), np.append(x, v))


@right_for(3, 300, -1, 2.7, nan, np.int64(300), np.float64(300.0), True, 2**63)
def test_scalar_constructors(v):
    return (np.uint8(v), np.int8(v), np.float32(v), np.bool_(v))


@right_for(3, 2**63, 2**63 - 1, 2**64, -(2**63), True)
def test_array_of_int(v):
    return (np.array(v).dtype.str, np.array([v, 1]).dtype.str, np.array([v + 1]).dtype.str)


@right_for(
    (positives(0, 5, "f4"), 16777217),
    (positives(0, 5, "f4"), 1e-50),
    (positives(0, 5, "f4"), 1e50),
    (np.arange(5) + 2**53, float(2**53)),
    (positives(0, 5, "f4"), 2**200),
)
def test_weak_compare(x, v):
    return (x == v, x < v, x + v)


@right_for(
    (positives(0, 5), 1),
    (positives(0, 5), np.int64(2**62)),
    (positives(0, 5), np.uint64(2**63 + 5)),
)
def test_range_of_numpy_integers(x, k):
    t = 0
    for i in range(k, k + 2):
        t = i
    return t


@right_for(np.uint64(2**63 + 5), np.int8(3))
def test_operator_index(k):
    return operator.index(k)


@right_for(
    (5, 3), (-5, 3), (2**62, 4), (-(2**63), -1), (2**53 + 1, 1), (7, 0), (True, True), (2**70, 3)
)
def test_python_ints(a, b):
    return (
        a // b,
        a % b,
        a / b,
        a * b,
        -a,
        abs(a),
        a << 3,
        a >> 70,
        a & -b,
        a == float(a),
        round(a),
        divmod(a, b),
        ~int(a),
    )


@right_for(np.float16(2), np.float32(0.1), np.int8(3), np.bool_(1), np.complex64(1j))
def test_numpy_scalar_unary(a):
    return (abs(a), a * 1.5, a / 3, a**2, 2**a, a + True, -a)


@right_for((np.array([3, 4], "u1"),), (np.array([3, 4], "i1"),), (np.array([4, 3], "u8"),))
def test_unsigned_difference(x):
    with np.errstate(over="ignore"):
        return (
            x[0] - x[1],
            int(x[0]) - int(x[1]),
            x[x[0] - x[0]],
            len(x) - x[1],
            list(range(x[0], x[1])),
        )


@right_for(np.array([1, 2, 3]))
def test_int_truncation(x):
    x[0] = 2.9
    x[1] /= 4
    x[2] += 0.9
    x[x > 1] = -1.5
    y = np.zeros_like(x)
    y[:] = x / 2
    return y


@right_for(positives(0, 3))
def test_complex_into_real(x):
    x[:] = x * 1j
