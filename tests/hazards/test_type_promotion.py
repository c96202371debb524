"""Type promotion."""

import numpy as np

from tests.support.hazards.cases import may_fall_back, must_compile
from tests.support.hazards.data import N, attempt, both_ways, integers, positives, seeded, tiled


@must_compile
def test_weak_float_literal(wrap):
    """A Python float literal does not widen a float32 array."""

    def f(x):
        return x * 0.1 + 3

    f = wrap(f)
    return seeded(f, lambda s: (positives(s, dtype=np.float32),))


@must_compile
def test_weak_scalar_arithmetic(wrap):
    """Python scalars combine in double precision and the outcome is still weak."""

    def f(x, h):
        return x * (2.0 * h), x * ((h + 1e-9) - h), x / (h * h)

    f = wrap(f)
    x = positives(0, dtype=np.float32)
    return f(x, 1.0), f(x, 3.0), f(x, 7)


@must_compile
def test_strong_scalars(wrap):
    """NumPy scalars and 0-d arrays promote by dtype where Python scalars do not."""

    def f(x, s):
        return x + s

    f = wrap(f)
    scalars = (2.0, np.float64(2), np.array(2.0), np.float32(2), np.int64(2), 2j, 2.0)
    arrays = (positives(0, dtype=np.float32), integers(1, np.int8))
    return tuple(f(x, s) for x in arrays for s in scalars)


@must_compile
def test_python_int_out_of_range(wrap):
    """A Python int that the array's dtype cannot hold raises OverflowError."""

    def f(x, k):
        return x + k

    f = wrap(f)
    x = integers(0, np.uint8)
    return tuple(attempt(f, x, k) for k in (3, 255, 256, -1, 4))


@must_compile
def test_compare_with_out_of_range_int(wrap):
    """Comparison with a Python int is exact even outside the dtype's range."""

    def f(x, k):
        return x < k, x == k

    f = wrap(f)
    x = integers(0, np.uint8)
    return tuple(f(x, k) for k in (44, 300, -1, 2**70))


@must_compile
def test_uint64_with_int64(wrap):
    """uint64 and int64 add as float64, yet compare exactly."""

    def f(u, i):
        return u + i, u > i, u == i

    f = wrap(f)
    u = tiled([2**63, 2**64 - 1, 2**53 + 1, 0], np.uint64)
    i = tiled([2**63 - 1, -1, 2**53, 0], np.int64)
    return both_ways(f, u, i)


@must_compile
def test_mixed_dtype_pairs(wrap):
    """Each pair of dtypes has its own result dtype for products and quotients."""

    def f(a, b):
        return a * b, a / b

    f = wrap(f)
    base = np.arange(N) % 100 + 1
    kinds = ("i1 u1", "i1 i1", "i2 f4", "i4 f4", "u4 i4", "f8 c8")
    pairs = [kind.split() for kind in kinds]
    return tuple(f(base.astype(p), base[::-1].astype(q)) for p, q in pairs)


@must_compile
def test_float_function_of_small_int(wrap):
    """sqrt of int8 is float16, of int16 float32; square and abs keep the dtype."""

    def f(x):
        return np.sqrt(x), np.square(x), np.abs(x)

    f = wrap(f)
    return tuple(f((np.arange(N) % 100).astype(t)) for t in ("i1", "i2", "i4"))


@must_compile
def test_inplace_casting_rule(wrap):
    """In-place operators keep the target's dtype and refuse a cast across kinds."""

    def f(x, y):
        x += y

    f = wrap(f)
    single, whole, byte = positives(0, N, "f4"), np.arange(N), integers(1, np.int8)
    outcomes = (
        attempt(f, single, positives(2)),
        attempt(f, byte, np.arange(N)),
        attempt(f, whole, positives(2)),
    )
    return outcomes, single, whole, byte


@must_compile
def test_astype_round_trip(wrap):
    """A narrowing cast followed by a widening one does not cancel."""

    def f(x, k):
        return (
            x - x.astype(np.float32).astype(np.float64),
            k.astype(np.int8).astype(np.int64),
            k.astype(np.bool_).astype(np.int64),
            k.astype(np.uint64).astype(np.float64),
        )

    f = wrap(f)
    return seeded(f, lambda s: (positives(s), integers(s, np.int64) << 8))


@may_fall_back
def test_float16_rounds_every_step(wrap):
    """float16 intermediates are rounded, and overflow, after each operation."""

    def f(x):
        return (x + 2048) - 2048, (x * 60000) / 60000

    f = wrap(f)
    return both_ways(f, positives(0, dtype=np.float16))


@must_compile
def test_python_big_ints(wrap):
    """Arithmetic on Python int arguments never wraps at 64 bits."""

    def f(x, k):
        return x + (k * k) % 1000, x * float(k**3)

    f = wrap(f)
    x = positives(0)
    return f(x, 12), f(x, 2**40 + 3), f(x, 10**30 + 7)
