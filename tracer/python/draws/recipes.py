"""Methods that are made of other methods, in plain Python to be walked like the user's code.

They run on a real generator too, which is how `methods` checks each against the method itself.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

# Without replacement, a Generator shuffles a population larger than this if it takes enough of it.
_FEW_ITEMS = 10_000


def insist(condition: Any) -> None:
    """Unless this holds, the call is left to Python."""
    assert condition


def set_key(generator: Any, seed: Any) -> None:
    """Seed the Twister of a `random.Random`."""
    super(type(generator), generator).seed(seed)


# Choosing


def choice(
    rng: Any,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: Any = 0,
    shuffle: Any = True,
) -> Any:
    items = _population(a, size)
    count = operator.index(a) if items is None else items.shape[axis]
    if p is not None:
        chosen = _weighted(rng, _chances(p, count), size, replace)
    elif replace:
        chosen = rng.integers(0, count, size)
    else:
        chosen = _shaped(_distinct(rng, count, _wanted(size, count), shuffle), size)
    if items is None:
        return int(chosen) if size is None else chosen
    return items.take(chosen, axis)


def legacy_choice(rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    items = _population(a, size)
    insist(items is None or items.ndim == 1)
    count = operator.index(a) if items is None else len(items)
    if p is not None:
        chosen = _weighted(rng, _chances(p, count), size, replace)
    elif replace:
        chosen = rng.randint(0, count, size)
    else:
        wanted = _wanted(size, count)
        chosen = _shaped(rng.permutation(count)[:wanted], size)
    if items is None:
        return int(chosen) if size is None else chosen
    return items[chosen]


def _population(a: Any, size: Any) -> Any:
    """None for a number. A size of `()` gives an array in some cases and a scalar in others."""
    insist(size is None or len(_leading(size)) > 0)
    return None if np.ndim(a) == 0 else np.asarray(a)


def _wanted(size: Any, count: Any) -> Any:
    wanted = 1 if size is None else np.empty(size, np.bool_).size
    if wanted > count:
        raise ValueError("Cannot take a larger sample than population when replace is False")
    return wanted


def _shaped(chosen: Any, size: Any) -> Any:
    return chosen[0] if size is None else chosen.reshape(size)


def _chances(p: Any, count: Any) -> Any:
    given = np.asarray(p)
    insist(given.ndim == 1 and given.dtype.kind != "c")
    is_rough = isinstance(p, np.ndarray) and given.dtype.kind == "f"
    tolerance = float(np.sqrt(np.finfo(given.dtype if is_rough else np.float64).eps))
    chances = given.astype(np.float64, copy=False)
    if len(chances) != count:
        raise ValueError("a and p must have same size")
    if (chances < 0).any():
        raise ValueError("Probabilities are not non-negative")
    if not abs(chances.sum() - 1) < tolerance / 2 and not abs(_total(chances) - 1) <= tolerance:
        raise ValueError("Probabilities do not sum to 1")
    return chances


def _total(numbers: Any) -> Any:
    """Kahan's sum, by which NumPy decides."""
    total = lost = np.float64(0)
    for x in numbers:
        term = x - lost
        lost, total = total + term - total - term, total + term
    return total


def _weighted(rng: Any, chances: Any, size: Any, replace: Any) -> Any:
    if replace:
        return _cumulative(chances).searchsorted(rng.random(size), "right")
    wanted = _wanted(size, len(chances))
    if np.count_nonzero(chances) < wanted:
        raise ValueError("Fewer non-zero entries in p than size")
    left, chosen, found = chances.copy(), np.empty(wanted, np.int64), np.int64(0)
    while found < wanted:
        for k in _cumulative(left).searchsorted(rng.random(wanted - found), "right"):
            if left[k] > 0:
                left[k], chosen[found] = 0, k
                found += 1
    return _shaped(chosen, size)


def _cumulative(chances: Any) -> Any:
    sums = chances.cumsum()
    return sums / sums[-1]


def _distinct(rng: Any, count: Any, wanted: Any, is_shuffled: Any) -> Any:
    chosen = np.empty(wanted, np.int64)
    if count > _FEW_ITEMS and wanted > count // (50 if is_shuffled else 20):
        everything = np.arange(count)
        _shuffle_end(rng, everything, wanted)
        chosen[:] = everything[count - wanted :]
        return chosen
    seen = empty_set(wanted)
    for k in range(wanted):  # Floyd's method
        last = np.int64(count) - wanted + k
        chosen[k] = rng.integers(0, last, endpoint=True)
        if not add(seen, chosen[k]):
            add(seen, last)
            chosen[k] = last
    if is_shuffled:
        _shuffle_end(rng, chosen, wanted)
    return chosen


def _shuffle_end(rng: Any, items: Any, length: Any) -> None:
    for k in range(length):
        i = len(items) - 1 - k
        j = rng.integers(0, i, endpoint=True)
        items[i], items[j] = items[j], items[i]


def empty_set(room: Any) -> Any:
    size = np.int64(8)
    while size < 2 * room:
        size *= 2
    return np.full(size, -1, np.int64)


def add(members: Any, number: Any) -> bool:
    """Whether it is new."""
    place = np.int64(number) & len(members) - 1
    while members[place] != -1:
        if members[place] == number:
            return False
        place = place + 1 & len(members) - 1
    members[place] = number
    return True


# Reordering


def permutation(rng: Any, x: Any, axis: Any = 0) -> Any:
    if isinstance(x, (int, np.integer)):
        insist(not isinstance(x, (bool, np.unsignedinteger)))
        items = np.arange(int(x))
    else:
        items = np.asarray(x)
        insist(items.ndim > 0)
        if items.ndim > 1:
            return items[
                (slice(None),) * range(items.ndim)[axis] + (rng.permutation(items.shape[axis]),)
            ]
        insist(isinstance(axis, (int, np.integer)) and -1 <= axis <= 0)
        items = items.copy()
    rng.shuffle(items)
    return items


def legacy_permutation(rng: Any, x: Any) -> Any:
    return permutation(rng, x)


def shuffle_list(rng: Any, x: Any) -> None:
    x[:] = [x[k] for k in rng.permutation(len(x))]


# Vectors


def dirichlet(rng: Any, alpha: Any, size: Any = None) -> Any:
    shapes = np.asarray(alpha)
    insist(shapes.ndim == 1)
    insist(shapes.min() > 0 and shapes.max() >= 0.1)  # below that, a Generator breaks sticks
    parts = rng.standard_gamma(shapes, (*_leading(size), len(shapes)))
    return parts * (1.0 / parts.cumsum(-1)[..., -1:])


def multinomial(rng: Any, n: Any, pvals: Any, size: Any = None) -> Any:
    given = np.asarray(pvals)
    insist(isinstance(n, (int, np.signedinteger)) and given.ndim == 1 and given.dtype.kind != "c")
    chances = given.astype(np.float64)
    insist(n >= 0 and len(chances) > 0 and ((chances >= 0) & (chances <= 1)).all())
    insist(_total(chances[:-1]) <= 1.0 + 1e-12)
    counts = np.zeros((*_leading(size), len(chances)), np.int64)
    with np.errstate(all="ignore"):  # once for all the draws, which would each see to it
        for row in counts.reshape(-1, len(chances)):
            _deal(rng, np.int64(n), chances, row)
    return counts


def _deal(rng: Any, left: Any, chances: Any, counts: Any) -> None:
    share = np.float64(1)
    for k in range(len(chances) - 1):
        if left == 0:
            break
        insist(share > 0)
        if chances[k] > 0:
            counts[k] = rng.binomial(left, np.minimum(chances[k] / share, 1.0))
        left, share = left - counts[k], share - chances[k]
    counts[-1] = left


def _leading(size: Any) -> tuple[Any, ...]:
    if size is None:
        return ()
    return tuple(size) if isinstance(size, (tuple, list)) else (size,)


# Python's


def seed(rng: Any, a: Any = None, version: Any = 2) -> None:
    set_key(rng, a)
    rng.gauss_next = None


def sample(rng: Any, population: Any, k: Any) -> Any:
    insist(isinstance(population, (list, tuple, range)) and isinstance(k, int))
    count = len(population)
    if not 0 <= k <= count:
        raise ValueError("Sample larger than population or is negative")
    table = 0 if k <= 5 else 4  # a set of k numbers is taken to need 21 words more than this
    while 0 < table < 3 * k:
        table *= 4
    chosen = np.empty(k, np.int64)
    if count <= 21 + table:
        pool = np.arange(count)
        for i in range(k):
            j = rng._randbelow(count - i)
            chosen[i], pool[j] = pool[j], pool[count - i - 1]
    else:
        seen = empty_set(k)
        for i in range(k):
            chosen[i] = rng._randbelow(count)
            while not add(seen, chosen[i]):
                chosen[i] = rng._randbelow(count)
    return [population[int(j)] for j in chosen]
