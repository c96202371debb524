"""What has been written when an error comes, and lengths that turn out to be 1."""

import math

import numpy as np
import pytest

from tests.support.hazards.calls import compiled_for, right_for
from tests.support.hazards.data import positives


@right_for(
    (positives(0, 9), np.array([1, 2, 3])),
    (positives(0, 9), np.array([1, 2, 30, 4])),
    (positives(0, 9), np.array([-30, 2, 3])),
)
def test_put_writes_until_bad_index(a, i):
    a += 1
    np.put(a, i, 5.0)


@compiled_for(np.array([20, 9, 1]), np.array([20, 9, 0]), np.array([30, 1, 0]))
def test_conditional_extents(x):
    n = int(x[0])
    m = int(x[1])
    y = np.zeros(7)
    for i in range(n // 7 if x[2] else m // 3):
        y[i if m > 2 else n // 9] += 1
    z = np.ones(n // 3 if x[2] else m // 2)
    return (y[: n // 5 if x[2] else m // 2], z * 2, z.sum(), np.outer(z, z) @ np.outer(z, z))


@compiled_for(
    (positives(0, 9), np.array([2, 5])),
    (positives(0, 9), np.array([2, 3])),
    (positives(0, 9), np.array([2, 4])),
)
def test_length_one_is_assigned_after_a_write(x, p):
    x += 1
    x[:3] = x[p[0] : p[1]]


@compiled_for(
    (positives(0, 9), np.array([2, 5])),
    (positives(0, 9), np.array([2, 3])),
    (positives(0, 9), np.array([2, 4])),
)
def test_length_one_broadcasts_after_a_write(x, p):
    x += 1
    return x[:3] * x[p[0] : p[1]]


@compiled_for(
    (positives(0, 9), np.array([2, 5, 8])),
    (positives(0, 9), np.array([2, 3, 8])),
    (positives(0, 9), np.array([2, 7, 8])),
)
def test_either_length_may_be_one_after_a_write(x, p):
    x += 1
    return x[p[1] : p[2]] * x[p[0] : p[1]]


@compiled_for(
    (np.array([1.0, 2, 3, 4]), np.array([1.0, 2, 3, 4])),
    (np.array([1.0, -2, -3, -4]), np.array([1.0, 2, 3, 4])),
)
def test_selection_of_one_broadcasts_after_a_write(x, y):
    y += 1
    y[y > 0] = x[x > 0]
    return x[x > 0] + y[y > 0]


@pytest.mark.usefixtures("any_effort")
@right_for(
    (positives(0, 5), True),
    (positives(0, 5), 1),
    (positives(0, 5), np.True_),
    (positives(0, 5), 1.0),
    (positives(0, 5), np.uint64(1)),
    (positives(0, 5), np.array(1)),
    (positives(0, 5), None),
    (positives(0, 5), ...),
    (positives(0, 5), slice(1, 3)),
    (positives(0, 5), slice(2, None)),
    (positives(0, 5), [1, 2]),
    (positives(0, 5), [True] * 5),
    (positives(0, 5), (1,)),
    (positives(0, 5), 2**70),
    (positives(0, 5), []),
)
def test_index_types(x, k):
    return x[k]


@right_for(
    (positives(0, 5), np.array([1, 2], "u8")),
    (positives(0, 5), np.array([2**64 - 1], "u8")),
    (positives(0, 5), np.array([-1, -5], "i1")),
    (positives(0, 300), np.array([-1, 127], "i1")),
    (positives(0, 0), np.array([], int)),
    (positives(0, 0), np.array([0])),
)
def test_index_dtypes(x, i):
    return (x[i], np.take(x, i), x[i[0]] if len(i) else 0)


@right_for((positives(0, 5), np.array([1, 7, -9])))
def test_take_modes(x, i):
    return (np.take(x, i, mode="wrap"), np.take(x, i, mode="clip"))


@compiled_for((positives(0, 5), np.array([1, 2, 3])), (positives(0, 5), np.array([1, 7, 3])))
def test_scatter_error_order(x, i):
    x[0] = 5
    x[i] = 0
    x[4] = 1


@compiled_for((positives(0, 5), np.array([1, 2, 3])), (positives(0, 5), np.array([1, 7, 3])))
def test_add_at_error_order(x, i):
    x[0] = 5
    np.add.at(x, i, 1)
    x[4] = 1


@compiled_for((positives(0, 50), np.arange(50)), (positives(0, 50), np.arange(50) * 2))
def test_loop_error_order(x, p):
    for i in range(len(p)):
        x[i] += 1
        x[i] *= x[p[i]]


@compiled_for(
    (positives(0, 50), positives(1, 50), 50),
    (positives(0, 50), positives(1, 40), 50),
    (positives(0, 50), positives(1, 50), 60),
)
def test_loop_overrun(x, y, n):
    for i in range(n):
        x[i] = 1
        y[i] = 2


@compiled_for((positives(0, 50), positives(1, 50)), (positives(0, 50), positives(1, 40)))
def test_shape_error_after_write(x, y):
    x += 1
    z = x + y
    x += 1


@compiled_for(
    (positives(0, 50), positives(1, 50)),
    (positives(0, 50), np.where(np.arange(50) == 30, -1.0, 1.0)),
)
def test_math_error_in_loop(x, y):
    for i in range(len(x)):
        x[i] = 0
        x[i] = math.sqrt(y[i]) + 1
        y[i] = 0


@compiled_for((positives(0, 50), 2), (positives(0, 50), 0))
def test_dead_errors(x, k):
    x[0] = 1
    t = 1 / k
    u = x[100 - 49 * k]
    x[1] = 2


@right_for((np.array([1, 2, 3]), np.array([1, 2, 3])), (np.array([1, 2, 3]), np.array([1, -2, 3])))
def test_inplace_negative_power(x, p):
    x **= p


@compiled_for((positives(0, 3000), 1.99), (positives(0, 3000), 5.0), (positives(0, 3000), 0.0))
def test_break_stops_writes(x, t):
    for i in range(len(x)):
        if x[i] > t:
            break
        x[i] = 0
    else:
        i = -1
    return i


@compiled_for(
    (np.ones((400, 400)), np.array([0] * 399 + [0])),
    (np.ones((400, 400)), np.array([0] * 200 + [400] + [0] * 199)),
)
def test_error_in_parallel_loop(a, p):
    for i in range(len(a)):
        a[i] = np.sin(a[i])
        a[i, p[i]] = 7


@compiled_for((positives(0, 200000), np.arange(200000) % 5))
def test_large_scatter_last_wins(v, p):
    out = np.zeros(5)
    out[p] = v
    o2 = np.zeros(5)
    for i in range(len(p)):
        o2[p[i]] = v[i]
    return (out, o2)


@compiled_for(
    (positives(0, 9), np.array([3, 4, 1, 9])),
    (positives(0, 9), np.array([3, 4, 4, 5])),
    (positives(0, 9), np.array([-2, -1, 0, 99])),
    (positives(0, 9), np.array([3, 5, 5, 7])),
)
def test_rows_of_varying_length(x, p):
    for k in range(len(p) - 1):
        x[k] = (x[p[k] : p[k + 1]] * x[p[k] + 1 : p[k + 1] + 1]).sum()


@compiled_for(
    (positives(0, (9, 9)), np.array([[4, 4], [2, 3]])),
    (positives(0, (9, 9)), np.array([[4, 4], [0, 3]])),
    (positives(0, (9, 9)), np.array([[4, 4], [9, 9]])),
    (positives(0, (9, 9)), np.array([[4, 4], [8, 8]])),
)
def test_patches_at_the_border(a, c):
    w = np.arange(9.0).reshape(3, 3)
    for y, x in c:
        a[0, 0] += (a[y - 1 : y + 2, x - 1 : x + 2] * w).sum()


@right_for(
    (positives(0, 6), 2),
    (positives(0, 6), 4),
    (positives(0, 6), -1),
    (positives(0, 6), 0),
    (positives(0, 6), 3),
    (positives(0, 6), 2.0),
)
def test_reshape_argument(x, k):
    x += 1
    return x.reshape(k, -1) * 2


@right_for(
    (positives(0, 6), 2),
    (positives(0, 6), -1),
    (positives(0, 6), 0),
    (positives(0, 6), 2.0),
    (positives(0, 6), 2**50),
)
def test_size_argument(x, k):
    x += 1
    return (np.ones(k), np.arange(k), np.linspace(0, 1, k))
