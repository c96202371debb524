"""Shapes and layouts."""

import numpy as np

from tests.support.hazards.cases import may_fall_back, must_compile
from tests.support.hazards.data import GRID, N, attempt, eighths, layout_of, positives, seeded


@must_compile
def test_empty_arrays(wrap):
    """Arrays with a zero-length axis broadcast and keep their shapes."""

    def f(a, b):
        return a * b + 1, (a * b).sum(axis=0)

    f = wrap(f)
    shapes = (((4, 3), (3,)), ((0, 3), (3,)), ((3, 0), (1,)), ((3, 1), (0,)))
    return tuple(f(np.ones(p), np.ones(q)) for p, q in shapes)


@must_compile
def test_scalars_versus_zero_d(wrap):
    """Arithmetic on 0-d arrays gives scalars, while [...] and where give 0-d arrays."""

    def f(z, x):
        return z + 1, z[...], z[()], np.where(z > 0, z, 0), x[3], x[3, ...], x.sum()

    f = wrap(f)
    return seeded(f, lambda s: (np.array(s + 1.5), eighths(s)))


@must_compile
def test_only_scalar_arguments(wrap):
    """With no array in sight, Python and NumPy scalars keep their own types."""

    def f(a, b):
        return a * b + 1, a / b, a > b

    f = wrap(f)
    return f(3, 2), f(3.0, 2), f(np.float32(3), 2), f(np.int8(3), np.int8(2))


@must_compile
def test_outputs_of_different_shapes(wrap):
    """Each output has its own shape and is not broadcast to a common one."""

    def f(a, row, column):
        return a + row, row * 2, column - 1, row * column

    f = wrap(f)
    return seeded(f, lambda s: (eighths(s, GRID), eighths(s, 29), eighths(s, (37, 1))))


@must_compile
def test_broadcasting_changes_between_calls(wrap):
    """An axis of length one broadcasts on one call, and a mismatch raises on the next."""

    def f(a, b):
        return a * b + 1

    f = wrap(f)
    a = positives(0, GRID)
    shapes = ((1, 1), GRID, (1, 29), (37, 1), (37, 28), (38, 29), GRID)
    return tuple(attempt(f, a, positives(1, shape)) for shape in shapes)


@must_compile
def test_many_lengths(wrap):
    """Values derived from the length follow it from call to call."""

    def f(x):
        n = len(x)
        return x[: n // 2] / n + x.shape[0], x[-3:] * 2, x[5:2000].sum()

    f = wrap(f)
    return tuple(f(positives(n, n)) for n in (N, 1, 2, 3, 7, 8, 9, 64, 65, 2048))


@must_compile
def test_result_memory_order(wrap):
    """Results are laid out like their inputs, except that .copy() is in C order."""

    def f(x):
        return x * 2 + 1, x.copy(), np.zeros_like(x), x.astype(np.float32), x.T + 1

    f = wrap(f)
    c = positives(0, (7, 11, 15))
    results = [f(x) for x in (c, np.asfortranarray(c), c.transpose(1, 2, 0))]
    return tuple((r, layout_of(r)) for result in results for r in result)


@must_compile
def test_layout_changes_between_calls(wrap):
    """Same shape and dtype in C, Fortran, reversed or stepped layout: same values."""

    def f(x):
        return x[0] * 2, x.ravel() + 1, x[1:, :-1] - x[:-1, 1:]

    f = wrap(f)
    big = eighths(0, (74, 58))
    c = big[:37, :29].copy()
    layouts = (c, np.asfortranarray(c), c[::-1, ::-1], big[::2, ::-2], big[:37, :29])
    return (f(np.ones((1, 1))), *[f(x) for x in layouts])


@may_fall_back
def test_unaligned_input(wrap):
    """Arrays at odd addresses and with odd strides can be read and written."""

    def f(x):
        x *= 2
        return x + 1

    f = wrap(f)
    shifted = np.zeros(8 * N + 1, np.uint8)[1:].view(np.float64)
    packed = np.zeros(N, [("tag", "u1"), ("value", "f8")])
    shifted[:] = packed["value"] = positives(0)
    results = f(positives(0)), f(shifted), f(packed["value"])
    return results, shifted, packed["value"].copy(), packed["tag"].copy()


@may_fall_back
def test_byte_swapped_input(wrap):
    """Byte-swapped data is read by value, also after a call with native data."""

    def f(x):
        x += 1
        return x * 2

    f = wrap(f)
    native = positives(0)
    swapped = native.astype(native.dtype.newbyteorder())
    return f(native), f(swapped), swapped.astype(np.float64)


@must_compile
def test_read_only_input(wrap):
    """A read-only array can be read; writing raises and earlier writes stay."""

    def f(out, x):
        out[:] = x * 2
        x += 1

    f = wrap(f)
    out, x, frozen = np.zeros(N), positives(0), positives(1)
    frozen.flags.writeable = False
    return f(out, x), attempt(f, out, frozen), out, x, frozen, layout_of(frozen)
