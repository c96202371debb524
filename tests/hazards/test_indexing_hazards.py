"""Indexing."""

import warnings

import numpy as np

from tests.support.hazards.cases import must_compile
from tests.support.hazards.data import N, attempt, booleans, eighths, integers, positives, seeded


@must_compile
def test_mask_is_computed_once(wrap):
    """A mask keeps its values while the array it came from is updated."""

    def f(x):
        negative = x < 0
        x[negative] *= -3
        x[~negative] = 0.5
        x[x > 10] = 10

    f = wrap(f)
    return seeded(f, lambda s: (eighths(s),))


@must_compile
def test_mask_selection_size_varies(wrap):
    """The size of a masked selection follows the data, down to zero."""

    def f(x):
        picked = x[x > 0]
        return picked * 2, picked.size, picked.sum()

    f = wrap(f)
    return f(eighths(0)), f(eighths(1)), f(-positives(2)), f(positives(3))


@must_compile
def test_masked_elements_are_not_evaluated(wrap):
    """Elements outside a mask raise no floating-point error."""

    def f(x, out):
        good = x > 0
        out[good] = np.sqrt(x[good]) + 1 / x[good]

    f = wrap(f)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        seen = seeded(f, lambda s: (eighths(s), np.zeros(N)))
    return seen, [w.category.__name__ for w in caught]


@must_compile
def test_mask_of_wrong_length(wrap):
    """A mask of another length raises IndexError, even one of length one."""

    def f(x, m):
        return x[m] + 1

    f = wrap(f)
    x = eighths(0)
    return tuple(attempt(f, x, booleans(1, n)) for n in (N, N - 1, 1))


@must_compile
def test_fancy_index_duplicates(wrap):
    """With repeated indices += counts once and the last assigned value wins."""

    def f(a, b, index, values):
        a[index] += 1
        b[index] = values

    f = wrap(f)
    return seeded(f, lambda s: (np.zeros(256), np.zeros(256), integers(s, np.uint8), eighths(s)))


@must_compile
def test_ufunc_at_accumulates(wrap):
    """add.at counts every repeat of an index."""

    def f(counts, index):
        np.add.at(counts, index, 1)
        return counts * 2

    f = wrap(f)
    return seeded(f, lambda s: (np.zeros(256, np.int64), integers(s, np.uint8)))


@must_compile
def test_separated_fancy_indices(wrap):
    """Index arrays with a slice between them move their axis to the front."""

    def f(x, i):
        return x[i, :, i] * 2, x[:, i, i] * 2, x[0, :, i] * 2, x[None, ..., 1] * 2

    f = wrap(f)
    return seeded(f, lambda s: (eighths(s, (7, 11, 15)), (np.arange(5) + s) % 7))


@must_compile
def test_index_error_keeps_earlier_writes(wrap):
    """A bad index raises IndexError after earlier writes and before later ones."""

    def f(x, index, log):
        log += 1
        picked = x[index]
        log += 10
        return picked

    f = wrap(f)
    x, log, seen = eighths(0), np.zeros(N), []
    for last in (5, N, -N, -N - 1):
        index = np.arange(N)
        index[-1] = last
        seen.append((attempt(f, x, index, log), log.copy()))
    return tuple(seen)


@must_compile
def test_slice_bounds_from_arguments(wrap):
    """Slice bounds clamp, count from the end when negative, and -0 means the start."""

    def f(x, k, step):
        return x[:-k] * 2, x[k::step] + 1

    f = wrap(f)
    x = eighths(0)
    bounds = ((1, 1), (0, 1), (-5, 3), (5000, 2), (9, -2), (2, 0))
    return tuple(attempt(f, x, k, step) for k, step in bounds)
