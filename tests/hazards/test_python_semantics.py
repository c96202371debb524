"""Loops, containers, strings and operands whose meaning is Python's."""

import contextlib
import enum
import functools
import types
from math import inf, nan

import numpy as np

from tests.support.breaks import untraced_sort
from tests.support.hazards.calls import compiled_for, right_for
from tests.support.hazards.data import booleans, integers, positives, tiled


@compiled_for((positives(0, (6, 6)), 0), (positives(0, (6, 6)), 5), (positives(0, (6, 6)), 6))
def test_carried_order(a, n):
    for _ in range(n):
        a = a.T * 2
    return (a, a + 1, a.sum(0), a.reshape(-1))


@compiled_for((positives(0, (6, 6)), 0), (positives(0, (6, 6)), 5), (-positives(0, (6, 6)), 6))
def test_joined_order(a, n):
    b = a.T * 2 if a[0, 0] > 0 else a * 2
    return (b + 1, b.sum(0), b.reshape(-1))


@compiled_for((positives(0, 5), 0), (positives(0, 5), 1), (positives(0, 5), 7))
def test_zero_trip_identity(x, n):
    y = x
    for i in range(n):
        y = y * 2
    y += 1
    return y


@compiled_for(
    (positives(0, 5), positives(1, 5), 0),
    (positives(0, 5), positives(1, 5), 5),
    (positives(0, 5), positives(1, 5), 6),
)
def test_swap_buffers(u, v, n):
    for i in range(n):
        v[1:-1] = u[2:] + u[:-2]
        u, v = (v, u)
    return (u, v[1:])


@compiled_for((positives(0, 5), 0), (positives(0, 5), 3))
def test_loop_variable_after(x, n):
    for i in range(n):
        x += 1
    return i


@compiled_for(positives(0, 300, "f4"), positives(0, 300), exact=True)
def test_loop_sum_keeps_order(x):
    s = 0.0
    p = 1.0
    c = 0.0
    for v in x:
        y = v - c
        t = s + y
        c = t - s - y
        s = t
        p += v
    return (s, p)


@compiled_for(
    tiled([nan, 1.0, 3.0, 3.0, -0.0, 0.0]),
    tiled([1.0, nan, 3.0, 3.0]),
    tiled([-0.0, 0.0]),
    np.zeros(0),
)
def test_loop_extreme(x):
    best, at, lo = (-inf, -1, inf)
    for i in range(len(x)):
        if x[i] > best:
            best, at = (x[i], i)
        lo = min(lo, x[i])
    return (best, at, lo)


@compiled_for(integers(0, "u1", 300), integers(0, "i8", 300) >> 9, booleans(0, 300))
def test_loop_total_type(x):
    s = 0
    with np.errstate(over="ignore"):
        for v in x:
            s += v
    return s


@compiled_for(
    (positives(0, 5), True),
    (positives(0, 5), 1),
    (positives(0, 5), np.True_),
    (positives(0, 5), 1.0),
    (positives(0, 5), np.int8(1)),
    (positives(0, 5), np.array(1)),
)
def test_flag_types(x, k):
    return (x * k, k + k, x[:2] ** k)


@right_for(positives(0, 3))
def test_formatted(x):
    s = f"{x[0]:.2f} {x}"
    x += 1
    return (s, "%d" % x[0], str(x.shape), repr(x[1]))


@right_for({"x": positives(0, 3)})
def test_formatted_dict(d):
    s = f"{d}"
    d["x"] += 1
    return s


@right_for(positives(0, 3))
def test_late_binding(x):
    fs = [lambda: x * k for k in range(3)]
    g = (x * k for k in range(2))
    x = x + 1
    return ([f() for f in fs], list(g))


@right_for(positives(0, 3))
def test_list_alias(x):
    a = [x] * 2
    b = a
    b += [x + 1]
    a[0] += 1
    t = (x,)
    return (a, b, a is b)


@right_for(positives(0, 3))
def test_tuple_iadd(x):
    t = (x,)
    t[0] += 1


@right_for(positives(0, 3))
def test_dict_keys(x):
    d = {1: x, 1.0: x + 1, True: x + 2}
    return list(d.items())


@right_for(
    (positives(0, 3), [1, 2, 3]),
    (positives(0, 3), [1.0, 2, 3]),
    (positives(0, 3), [1, 2]),
    (positives(0, 3), [[1], [2]]),
    (positives(0, 3), (1, 2, 3j)),
    (positives(0, 3), range(3)),
    (positives(0, 3, "f4"), [np.float32(1)] * 3),
    (positives(0, 3), None),
    (positives(0, 3), "a"),
)
def test_sequence_operand(x, v):
    return (x * v, v + x, x == v)


@right_for((np.float64(2), [1, 2]), (np.int64(2), [1, 2]), (2, [1, 2]))
def test_scalar_times_list(k, v):
    return k * v


@right_for((np.float64(2), [1, 2]), (np.int64(2), [1, 2]), (2, [1, 2]))
def test_list_times_scalar(k, v):
    return v * k


class Level(enum.IntEnum):
    A = 1
    B = 2


@right_for((positives(0, 3, "f4"), Level.A), (positives(0, 3, "f4"), Level.B))
def test_int_enum(x, k):
    return (x * k, x[k], k + 1)


class MyF(float):
    def __mul__(s, o):
        return 42


@right_for((positives(0, 3, "f4"), 2.0), (positives(0, 3, "f4"), MyF(2)))
def test_float_subclass(x, k):
    return (k * x, x * k)


@right_for(np.array([0, 1, 2, 255], "u1").view(bool))
def test_odd_bools(b):
    return (
        b.sum(),
        b & b[::-1],
        b == b[::-1],
        ~b,
        b.astype(int),
        np.where(b, 1, 2),
        np.count_nonzero(b),
    )


@right_for(positives(0, (3, 4)), np.asfortranarray(positives(0, (3, 4))))
def test_shape_assign(x):
    y = x.view()
    y.shape = (12,)
    return y


@right_for(positives(0, 4))
def test_flags_base(x):
    y = x * 2
    return (y.base is None, y[1:].base is y, y.flags.owndata)


@right_for((np.array(1.5),), (np.float64(1.5),), (1.5,))
def test_zero_d_inplace(z):
    w = z
    z += 1
    return (w, z, w is z)


@right_for(positives(0, 9))
def test_region_handler_sees_partial(x):
    y = t = None
    try:
        x += 1
        y = x * 2 + 1
        t = y[20]
        x += 1
    except IndexError:
        return (y, t)


@right_for(positives(0, 9))
def test_region_suppress(x):
    k = 0
    with contextlib.suppress(IndexError):
        for i in range(20):
            k += 1
            x[i] = x[i] * 2 + 1
    return (k, i)


@right_for((positives(0, 9), []))
def test_region_log_holds_views(x, log):
    for i in range(6):
        y = x * 2 + 1
        log.append(y)
        log.append(x)
        y += 1
        x[i] = y.sum()


@right_for((positives(0, 9), []))
def test_region_error_order(x, log):
    for i in range(12):
        log.append(i)
        x[i] = x[i] * 2 + untraced_sort(x * 2 + 1)[0]
        log.append(x.sum() * 2)


@right_for((positives(0, 9), types.SimpleNamespace(a=0, u=np.ones(9))))
def test_region_attribute_alias(x, s):
    old = s.u
    s.u = s.u * 2 + x
    old += 1
    s.u[0] = old[1]
    s.a += 1
    s.u += s.a * x + 1
    return old


@right_for((positives(0, 9), {}))
def test_region_argument_order(x, d):

    def g():
        x[:] += 1
        d[len(d)] = x.sum()
        return 2

    return ((x * 2 + 1) * g() + x * 3, x + g(), untraced_sort(x * g() + x))


@right_for(positives(0, 9))
def test_region_short_circuit(x):
    out = []
    for k in (1, 20):
        out.append(k < 9 and untraced_sort(x[k] * x + 1)[0] > 1 and x[k] * x + 2)
    return out


@right_for(positives(0, 9))
def test_region_finally_return(x):
    try:
        return (x * 2 + 1, x)
    finally:
        x += 1


@right_for(positives(0, 9))
def test_region_del(x):
    y = untraced_sort(x * 2 + 1)
    del y
    return y * 2 + 1


@right_for(positives(0, (4, 4)))
def test_region_setflags(x):
    y = x * 2 + 1
    y.flags.writeable = False
    y += x * 2


@right_for(positives(0, (4, 4)))
def test_region_errstate(x):
    with np.errstate(all="ignore"):
        y = untraced_sort(1 / (x - x) + 1)
        z = y - y + 1
    return untraced_sort(x).real * 2 + z


@right_for((positives(0, 4), 0), (positives(0, 4), 3))
def test_walrus_and_else(x, n):
    while (n := (n - 1)) >= 0:
        x = x * 2
    else:
        x = x + n
    return (x, [(t := (v * 2)) for v in x], t)


@compiled_for(positives(0, 2))
def test_list_updated_by_an_array_becomes_an_array(x):
    added = subtracted = multiplied = items = [1.0, 2.0]
    added += x
    subtracted -= x
    multiplied *= x
    return (added, subtracted, multiplied, items)


@compiled_for(positives(0, 40))
def test_list_of_mixed_types_grows_before_any_other_operation(x):
    items = [1.0, 2.0]
    items += (v for v in x)
    return items


@right_for(positives(0, 2))
def test_default_beside_several_arguments(x):
    return max(x[0], x[1], default=0)


@right_for(positives(0, 2))
def test_next_with_an_argument_too_many(x):
    return next((v for v in x), 0, 1)


@right_for(positives(0, 2))
def test_reduce_with_an_argument_too_many(x):
    return functools.reduce(lambda a, b: a + b, x, 0, 1)
