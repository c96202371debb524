"""Calling conventions and foreign types."""

import collections
import functools
import inspect

import numpy as np

from tests.support.breaks import untraced_sort
from tests.support.hazards.cases import may_fall_back, must_compile
from tests.support.hazards.data import GRID, N, attempt, booleans, eighths, positives, seeded


@must_compile
def test_keyword_arguments(wrap):
    """Keywords bind by name, keep their order, and a bad call raises TypeError."""

    def f(a, b, /, *rest, mode="add", **named):
        total = a + b if mode == "add" else a - b
        for term in (*rest, *named.values()):
            total = total * 2 + term
        return total

    f = wrap(f)
    a, b, c = eighths(0), eighths(1), eighths(2)
    good = f(a, b), f(a, b, c, mode="sub"), f(a, b, p=b, q=c), f(a, b, q=c, p=b)
    return (*good, attempt(f, a), attempt(f, a, b=b))


@must_compile
def test_nested_containers(wrap):
    """Dicts, lists and named tuples go in and come out with their types and order."""
    point = collections.namedtuple("point", "x y")

    def f(data):
        p, (first, second) = data["point"], data["pair"]
        first += 1
        return {"z": point(p.y * 2, p.x + first), "a": [second * 3, None, "text", 4]}

    f = wrap(f)
    seen = []
    for s in (0, 10):
        pair = [eighths(s), eighths(s + 1)]
        out = f({"point": point(eighths(s + 2), eighths(s + 3)), "pair": pair})
        seen.append((list(out), type(out["z"]).__name__, tuple(out["z"]), out["a"], pair))
    return tuple(seen)


@may_fall_back
def test_list_arguments(wrap):
    """A list stays a list: * repeats it, and the caller sees changes to it."""

    def f(x, items):
        items[0] = items[0] + 1
        return x[:6] + np.array(items * 2), items * 2

    f = wrap(f)
    return seeded(f, lambda s: (eighths(s), [1.0, 2.0, s + 3.0]))


@must_compile
def test_array_namespace(wrap):
    """Code written against the array API namespace works as it does on NumPy."""

    def f(x):
        xp = x.__array_namespace__()
        e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
        ones = xp.ones(x.shape[-1], dtype=x.dtype, device=x.device)
        return e / xp.sum(e, axis=-1, keepdims=True) + ones, xp.astype(x.mT, xp.int32)

    f = wrap(f)
    return seeded(f, lambda s: (positives(s, GRID),))


@may_fall_back
def test_library_calls_between_fused_parts(wrap):
    """Sorting, matrix products and concatenation mix with elementwise work."""

    def f(a):
        b = untraced_sort(a * 2) @ (a.T + 1)
        return np.concatenate((b[0] - 1, np.roll(a[0], 3))) * 0.5

    f = wrap(f)
    return seeded(f, lambda s: (eighths(s, GRID),))


@must_compile
def test_nested_and_recursive_decoration(wrap):
    """Decorated functions can call each other, and themselves."""

    def g(x):
        x += 1
        return x * 0.5

    def f(x, depth):
        if depth == 0:
            return x * 1.0
        return f(g(x), depth - 1) + 1

    g = wrap(g)
    f = wrap(f)
    return seeded(f, lambda s: (eighths(s), 2 + s // 10))


@must_compile
def test_function_metadata(wrap):
    """The name, docstring and signature survive, and partial application works."""

    def f(x, gain=2.0):
        """Scale x."""
        return x * gain

    f = wrap(f)
    scaled = functools.partial(f, gain=3.0)(positives(0))
    return f.__name__, f.__doc__, str(inspect.signature(f)), scaled


@may_fall_back
def test_ndarray_subclass(wrap):
    """A subclass keeps its type and its own operators, even after a plain call."""

    class Saturating(np.ndarray):
        def __add__(self, other):
            return np.minimum(np.add(self, other), 3.0)

    def f(x):
        return x * 2 + 1

    f = wrap(f)
    x = positives(0)
    results = f(x), f(x.view(Saturating))
    return tuple((type(r).__name__, np.asarray(r)) for r in results)


@may_fall_back
def test_masked_array(wrap):
    """A masked array keeps its mask, and reductions skip the masked elements."""

    def f(x):
        return x * 2 + 1, x.sum()

    f = wrap(f)
    x = eighths(0)
    plain = f(x)
    result, total = f(np.ma.masked_array(x, booleans(1)))
    return plain, np.ma.filled(result, -99.0), np.ma.getmaskarray(result), total


@may_fall_back
def test_object_dtype(wrap):
    """Object arrays compute with Python's own unbounded integers."""

    def f(x):
        return x * x + 1

    f = wrap(f)
    result = f(np.array([2**70 + i for i in range(N)], dtype=object))
    return str(result.dtype), result.tolist()


@may_fall_back
def test_datetimes(wrap):
    """Datetime arithmetic converts units and spreads NaT."""

    def f(days, step):
        later = days + step
        return later, later > days, (later - days) / step

    f = wrap(f)
    days = np.arange(N).astype("M8[D]")
    days[5] = np.datetime64("NaT", "D")
    results = [f(days, np.timedelta64(36, unit)) for unit in ("h", "s")]
    return tuple((str(t.dtype), np.asarray(t).view("i8"), a, b) for t, a, b in results)


@may_fall_back
def test_structured_fields(wrap):
    """Fields of a structured array are views that can be read and updated."""

    def f(records):
        records["x"] += records["v"] * 0.5
        return records["x"] * 2

    f = wrap(f)
    records = np.zeros(N, [("x", "f8"), ("v", "f4")])
    records["v"] = eighths(0)
    return f(records), f(records), records["x"].copy(), records["v"].copy()
