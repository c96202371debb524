"""Arguments that overlap on some calls, and views that reach what is written."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tests.support.hazards.calls import compiled_for, right_for
from tests.support.hazards.data import eighths, positives

LINE, SQUARE, COUNT = eighths(0, 200), eighths(1, (20, 20)), np.arange(50)
WAVE = eighths(0, 40) + 1j * eighths(1, 40)
FROZEN = eighths(2, 100)
FROZEN.flags.writeable = False
PAIRS = [
    (LINE[:100], other)
    for other in (
        LINE[100:],
        LINE[1:101],
        LINE[:100],
        LINE[99::-1],
        LINE[99:199],
        np.broadcast_to(LINE[50:51], 100),
    )
]
PAIRS += [(LINE[1:101], LINE[:100]), (LINE[::2], LINE[1::2])]


@compiled_for(*PAIRS)
def test_overlap_in_scalar_loop(x, y):
    for i in range(len(x)):
        x[i] = y[i] * 0.5 + 1


@compiled_for(*PAIRS)
def test_overlap_with_invariant_load(x, y):
    t = 0.0
    for i in range(len(x)):
        x[i] += y[50]
        t += y[i]
    return t


@compiled_for(*PAIRS)
def test_overlap_between_statements(x, y):
    t = y * 2
    s = y[3]
    x += 1
    u = y * 2
    x[y > 0] = t[y > 0]
    return (t, u, s, y[3], y.sum())


@compiled_for(*PAIRS)
def test_overlap_in_time_loop(x, y):
    for _ in range(7):
        x[1:-1] = (y[2:] + y[:-2]) / 2


@right_for(*PAIRS)
def test_overlap_both_written(x, y):
    for _ in range(7):
        x[1:-1] = (y[2:] + y[:-2]) / 2
        x, y = (y, x)


@right_for(
    (LINE[:50], np.array([1] * 50)),
    (LINE[:50], LINE.view(int)[:50]),
    (LINE[:50], LINE.view("i4")[1:51]),
    (LINE[:50], LINE.view("u1")[:50]),
)
def test_overlap_of_other_dtypes(x, k):
    t = k + 1
    x *= 3
    u = k + 1
    x[:] = k
    for i in range(1, len(x)):
        x[i] = k[i - 1] % 7
    return (t, u)


@compiled_for((WAVE, eighths(3, 40)), (WAVE, WAVE.real), (WAVE, WAVE.imag), (WAVE, WAVE.imag[::-1]))
def test_overlap_with_a_part(z, r):
    z *= 2
    z += r
    z.real = r
    return r + 1


@compiled_for(
    (SQUARE, eighths(3, 20)), *[(SQUARE, v) for v in (SQUARE[0], SQUARE[:, 3], SQUARE.diagonal())]
)
def test_overlap_with_a_row(a, v):
    a -= v
    a[:] = a + v[:, None]
    for i in range(len(a)):
        a[i] += v


@right_for(
    (LINE[:9],),
    (as_strided(LINE, (9,), (0,)),),
    (LINE[:9].reshape(3, 3),),
    (as_strided(LINE, (3, 3), (8, 8)),),
    (LINE[:18].reshape(3, 6)[:, :3],),
    (as_strided(LINE, (3, 3), (16, 8)),),
)
def test_self_overlap(x):
    x += 1
    return x * 2


@right_for((eighths(0, 100), 1), (FROZEN, 0), (FROZEN, 1), (eighths(0, 100), 0))
def test_read_only_untaken(x, k):
    if x[0] * k:
        x[0] = 1
    return x + 1


@right_for((np.zeros(0),), (FROZEN[:0],))
def test_read_only_empty(x):
    x += 1


@right_for((eighths(0, 100),), (FROZEN,))
def test_read_only_noop(x):
    x[:] = x
    x[x > 99] = 0


@right_for((eighths(0, 100),), (FROZEN,))
def test_read_only_dead_write(x):
    x[:0] = 1


@compiled_for((COUNT, COUNT.copy()), (COUNT, COUNT), (COUNT, COUNT[::-1]))
def test_index_aliases_target(x, p):
    for k in range(len(p)):
        x[p[k]] = k * 7 % 50


@right_for((COUNT, COUNT.copy()), (COUNT, COUNT), (COUNT, COUNT[::-1]))
def test_index_aliases_target_at(x, p):
    np.add.at(x, p, p)
    x %= 50
    x[p] = p[::-1]


@right_for(SQUARE)
def test_out_overlaps(a):
    np.sum(a, 0, out=a[0])
    np.add(a[1:], a[:-1], out=a[:-1])
    np.clip(a.T, -3, 3, out=a)
    np.copyto(a[1:], a[:-1], where=a[1:] > 0)
    np.take(a[0], [3, 2, 1], out=a[0, :3])
    np.fill_diagonal(a, a[0])
    np.putmask(a, a > 1, a.T)


@right_for(SQUARE)
def test_put_overlaps(a):
    np.put(a, [1, 2, 3], a[0, :3])


@right_for(eighths(0, 9), eighths(0, 30))
def test_strided_self_copy(x):
    n = len(x) // 2
    x[: 2 * n : 2] = x[:n]
    x[:n] = x[1 : 2 * n : 2]
    x[1 : 2 * n : 2] = x[:n]


@compiled_for(
    (positives(0, 60), 3),
    (positives(0, 60), 0),
    (positives(0, 60), -3),
    (positives(0, 60), 1),
    (positives(0, 60), 70),
)
def test_shift_distance(x, k):
    for i in range(5, 50):
        x[i] = x[i - k] + 1


@compiled_for((positives(0, 60),))
def test_negative_wrap_in_loop(x):
    for i in range(len(x)):
        x[i] = x[i - 1] * 0.5 + x[i - 2] * 0.25


@compiled_for((positives(0, (4, 4)),), (positives(0, (90, 90)),))
def test_inplace_transpose(x):
    x += x.T
    x[:] = x @ x
    np.matmul(x, x, out=x)
    np.cumsum(x[::-1], axis=0, out=x)
    x -= x[0]
    x /= x[-1, -1]
    x -= x.mean(0)


@compiled_for((positives(0, 9), np.array([3, 2, 1, 0, 8, 7, 6, 5, 4])))
def test_permute_self(x, p):
    x[p] = x
    x[:] = x[p]
    p[p] = p[::-1]
    p[:] = p[p]


@compiled_for(positives(0, (4, 3)))
def test_swap_rows_by_views(x):
    x[0], x[1] = (x[1], x[0])
    x[[2, 3]] = x[[3, 2]]
    x[0, 0], x[0, 1] = (x[0, 1], x[0, 0])


@compiled_for(np.array([1, 2, 0, 3]))
def test_swap_target_order(p):
    p[0], p[p[0]] = (p[p[0]], p[0])
    i = 0
    i = p[i] = 3


@compiled_for(eighths(0))
def test_mask_self(x):
    m = x > 0
    m[m] = x[m] > 2
    y = x[m]
    m[:] = True
    x[:] = 0
    return (y, m)


@compiled_for(eighths(0))
def test_selection_is_copy(x):
    y = x[x > 0]
    y += 1
    z = y[1:]
    z *= 2
    x[x > 0][0] = 99
    return (y, z)


@compiled_for(positives(0, (5, 3)))
def test_iterating_rows_views(x):
    for r in x:
        r /= r[0]
        x[-1] += r
    for v in x[:, 1]:
        x[:, 1] += v


@right_for((positives(0, 5),), (np.broadcast_to(1.0, 5),))
def test_broadcast_views(x):
    b = np.broadcast_to(x, (3, 5))
    d = np.diagonal(b)
    w = np.lib.stride_tricks.sliding_window_view(x, 2)
    return (
        b,
        d,
        w,
        np.broadcast_arrays(x, b)[1],
        x.real,
        x.imag,
        x.conj(),
        np.squeeze(x),
        np.atleast_1d(x),
        np.ascontiguousarray(x),
        x.astype(float, copy=False),
        x.view(),
        x[:],
        x.reshape(5),
        np.ravel(x),
        np.flip(x),
        np.real(x),
    )


@right_for(np.arange(5), positives(0, 5), np.array([True]))
def test_noop_functions_identity(x):
    return (
        np.round(x),
        x.round(),
        np.diff(x, 0),
        np.roll(x, 0),
        np.tile(x, 1),
        np.pad(x, 0),
        np.clip(x, None, None),
        np.nan_to_num(x),
        np.nan_to_num(x, copy=False),
        np.concatenate([x]),
        np.meshgrid(x)[0],
        np.conj(x),
        x.conjugate(),
        np.einsum("i", x),
        np.transpose(x),
        np.split(x, 1)[0],
        np.moveaxis(x, 0, 0),
        np.array(x, ndmin=2, copy=None),
    )
