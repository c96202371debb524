"""Aliasing and mutation."""

import weakref

import numpy as np

from tests.support.hazards.cases import may_fall_back, must_compile
from tests.support.hazards.data import GRID, N, eighths, layout_of, positives, seeded


@must_compile
def test_same_array_twice(wrap):
    """Two parameters may be one array on a later call, and two again after it."""

    def f(a, b):
        a += 1
        a *= b
        return b + 0.5

    f = wrap(f)
    a, b, c, d, e = (positives(s) for s in range(5))
    return f(a, b), f(c, c), f(d, e), a, b, c, d, e


@must_compile
def test_overlapping_arguments(wrap):
    """Distinct arguments that overlap in memory act as if the source were copied."""

    def f(target, source):
        target[:] = source * 2 + 1

    f = wrap(f)
    a, b, c, d = (eighths(s) for s in range(4))
    f(a[1:], eighths(9)[1:])
    f(b[1:], b[:-1])
    f(c[:-1], c[1:])
    f(d, d[::-1])
    return a, b, c, d


@must_compile
def test_overlapping_slices(wrap):
    """A shifted or reversed copy within one array reads the old values."""

    def f(a, b, c):
        a[1:] = a[:-1]
        b[1:] += b[:-1]
        c[:] = c[::-1]

    f = wrap(f)
    return seeded(f, lambda s: (eighths(s), eighths(s + 1), eighths(s + 2)))


@must_compile
def test_inplace_stencil_loop(wrap):
    """Every sweep of an in-place stencil reads only the sweep before."""

    def f(u, sweeps):
        for _ in range(sweeps):
            u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4
            u[0] = u[1]

    f = wrap(f)
    return seeded(f, lambda s: (positives(s, GRID), 3 + s // 10))


@must_compile
def test_value_taken_before_write(wrap):
    """An expression keeps the values it saw, while a view follows later writes."""

    def f(x):
        doubled, view, element = x * 2, x[::2], x[0]
        x[:] = 7
        return doubled + element, view + 1

    f = wrap(f)
    return seeded(f, lambda s: (eighths(s),))


@must_compile
def test_rebinding_versus_mutation(wrap):
    """a = a + 1 leaves the caller's array alone; += changes arrays but not scalars."""

    def f(a, b, z):
        a = a + 1
        alias = a
        a *= 2
        b += alias
        total = b.sum()
        kept = total
        total += 1
        z += 1
        return alias, kept, total

    f = wrap(f)
    return seeded(f, lambda s: (eighths(s), eighths(s + 1), np.array(1.0)))


@must_compile
def test_returned_views_alias(wrap):
    """Returned slices, transposes and reshapes are views of the argument."""

    def f(x):
        return x[2:9, ::2], x.T, x.reshape(-1), x[4], x[::-1]

    f = wrap(f)
    seen = []
    for seed in (0, 1):
        x = eighths(seed, GRID)
        views = f(x)
        x += 1
        seen.extend((v, np.shares_memory(v, x), layout_of(v)) for v in views)
    return tuple(seen)


@must_compile
def test_returned_identity(wrap):
    """The argument comes back as itself, and no-op arithmetic as a new array."""

    def f(x):
        y = x * 2
        return x, np.asarray(x), y, y, y[1:], x * 2, x * 1, +x, x.astype(x.dtype)

    f = wrap(f)
    seen = []
    for seed in (0, 1):
        x = positives(seed)
        results = (x, *f(x))
        seen.append([a is b for a in results for b in results])
        seen.append([np.shares_memory(a, b) for a in results for b in results])
    return tuple(seen)


@must_compile
def test_ravel_is_view_or_copy(wrap):
    """A write through ravel reaches a C-ordered argument but not a Fortran one."""

    def f(x):
        flat = x.ravel()
        flat += 1
        x.flatten()[:] = 0
        np.asarray(x[:4])[0] = 99

    f = wrap(f)
    arrays = (eighths(0, GRID), np.asfortranarray(eighths(1, GRID)), eighths(2, GRID))
    return tuple((f(x), x) for x in arrays)


@may_fall_back
def test_write_through_reinterpreted_view(wrap):
    """Writes through .view(dtype) and .imag are seen through the original array."""

    def f(x, z):
        before = x + 1
        bits = x.view(np.int64)
        bits &= 2**63 - 1
        z.imag[:] = x
        return before, x + 1, z * 2

    f = wrap(f)
    return seeded(f, lambda s: (eighths(s), positives(s, N, np.complex128)))


@must_compile
def test_out_and_where(wrap):
    """out= returns its array, may be an input, and where= leaves the rest alone."""

    def f(a, b, out):
        np.multiply(a, b, out=a)
        return np.divide(a, b, out=out, where=b != 0)

    f = wrap(f)
    seen = []
    for seed in (0, 10):
        a, b, out = eighths(seed), eighths(seed + 1), np.full(N, -99.0)
        seen.append((f(a, b, out) is out, a, out))
    return tuple(seen)


@may_fall_back
def test_mutating_methods(wrap):
    """sort, fill and resize change the array that they are called on."""

    def f(x, y):
        x.sort()
        y[::2].fill(3)
        grown = x * 2
        grown.resize((40, 30), refcheck=False)
        return grown, x + y

    f = wrap(f)
    return seeded(f, lambda s: (positives(s), positives(s + 1)))


@must_compile
def test_argument_reused_after_return(wrap):
    """A result is settled on return, so the caller may refill the argument at once."""

    def f(x):
        return (x * 2 + 1).max()

    f = wrap(f)
    x, seen = np.zeros(2_000_000), []
    for value in range(1, 6):
        seen.append(f(x))
        x[::-1] = value
    return tuple(seen)


@must_compile
def test_arguments_are_not_kept_alive(wrap):
    """Neither arguments nor results outlive the caller's references to them."""

    def f(x):
        return x * 2 + 1

    f = wrap(f)
    seen = []
    for seed in (0, 1):
        x = positives(seed)
        y = f(x)
        references = weakref.ref(x), weakref.ref(y)
        del x, y
        seen.append([reference() is None for reference in references])
    return tuple(seen)
