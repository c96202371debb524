"""Side effects and control flow."""

import contextlib
import io
import math
import warnings

import numpy as np

from tests.support.hazards.cases import may_fall_back, must_compile
from tests.support.hazards.data import GRID, N, attempt, eighths, positives, seeded, tiled


@may_fall_back
def test_print_runs_every_call(wrap):
    """print runs once per call and shows real values."""

    def f(x):
        print("largest", x.max())
        return x * 2

    f = wrap(f)
    with contextlib.redirect_stdout(io.StringIO()) as text:
        results = tuple(f(eighths(0) + k) for k in range(3))
    return results, text.getvalue()


@may_fall_back
def test_append_and_counter(wrap):
    """Appends and counters happen exactly once per call, also before a branch on data."""
    history, calls = [], 0

    def f(x):
        nonlocal calls
        calls += 1
        history.append(x.sum())
        x += 1
        return x * 2 if x[0] > 5 else x * 3

    f = wrap(f)
    arrays = [positives(seed) + 4 * seed for seed in range(3)]
    return [f(x) for x in arrays], arrays, history, calls


@must_compile
def test_data_dependent_if(wrap):
    """A branch on the data is decided on each call, and a write before it runs once."""

    def f(x):
        x += 1
        if x.sum() > 0:
            return x * 2
        return (x < -3).sum()

    f = wrap(f)
    arrays = (positives(0), positives(1) - 5, positives(2))
    return tuple((f(x), x) for x in arrays)


@must_compile
def test_data_dependent_while(wrap):
    """A loop that runs until convergence takes as many turns as the data needs."""

    def f(x):
        turns = 0
        while x.max() > 1:
            x = x * 0.5
            turns += 1
        return x, turns

    f = wrap(f)
    return tuple(f(positives(0) * scale) for scale in (4, 1000, 0.1))


@must_compile
def test_data_leaves_as_python_value(wrap):
    """float(), int(), math and the max builtin see the data of the current call."""

    def f(x):
        top = float(x.max())
        return x / math.sqrt(top), x[: int(top)] * 2, max(x[0], x[1]), x[2].item()

    f = wrap(f)
    return tuple(f(positives(seed) * 10**seed) for seed in range(3))


@must_compile
def test_truth_of_array(wrap):
    """The truth of a one-element array is its value; of a longer one, ValueError."""

    def f(x):
        return x + 1 if x > 0 else x - 1

    f = wrap(f)
    return f(np.ones(1)), f(-np.ones(1)), attempt(f, np.ones(N))


@must_compile
def test_type_inspection(wrap):
    """Inside the function, arguments look like the arrays and scalars they are."""

    def f(x, s):
        checks = (
            isinstance(x, np.ndarray),
            type(x) is np.ndarray,
            isinstance(s, float),
            np.isscalar(x.sum()),
            x.flags.c_contiguous,
            hasattr(x, "mask"),
        )
        return x * s, checks

    f = wrap(f)
    x = positives(0, GRID)
    return f(x, 2.0), f(x.T, 2.0), f(x, 2)


@must_compile
def test_long_python_loop(wrap):
    """Thousands of loop turns, with a count that varies, neither hang nor overflow."""

    def f(a, b, turns):
        for _ in range(turns):
            a, b = 0.75 * a + 0.25 * b, 0.25 * a + 0.75 * b + 0.125
        return a, b

    f = wrap(f)
    return tuple(f(positives(0), positives(1), turns) for turns in (0, 3, 3000))


@must_compile
def test_elementwise_recurrence(wrap):
    """A Python loop over elements sees the element that it has just written."""

    def f(x):
        for i in range(1, len(x)):
            x[i] += 0.5 * x[i - 1]

    f = wrap(f)
    return seeded(f, lambda s: (positives(s),))


@may_fall_back
def test_user_exception(wrap):
    """A raised exception keeps its type and payload, and finally still runs."""

    class RejectedError(Exception):
        pass

    def f(x):
        try:
            x *= 2
            if x.min() < 0:
                raise RejectedError("negative", x.min())
            x += 1
        finally:
            x[0] = 0

    f = wrap(f)
    seen = []
    for x in (positives(0), eighths(1), positives(2)):
        try:
            seen.append((f(x), x))
        except RejectedError as error:
            seen.append((type(error).__name__, error.args, x))
    return tuple(seen)


@may_fall_back
def test_errstate_raise_outside(wrap):
    """The caller's errstate turns float errors into FloatingPointError."""

    def f(a, b):
        return 1 / (a / b)

    f = wrap(f)
    a, b = positives(0), positives(1)
    holed = b.copy()
    holed[-1] = 0
    with np.errstate(all="ignore"):
        quiet = f(a, holed)
    with np.errstate(all="raise"):
        return quiet, f(a, b), attempt(f, a, holed), attempt(f, a * 1e300, b * 1e-300)


@may_fall_back
def test_errstate_inside(wrap):
    """An errstate block inside the function covers just its own lines."""

    def f(a, b):
        with np.errstate(divide="ignore"):
            ratio = a / b
        with np.errstate(invalid="raise"):
            return ratio, np.sqrt(a)

    f = wrap(f)
    a, b = positives(0), tiled([1.0, 0.0])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return attempt(f, a, b), attempt(f, a + 1, b), attempt(f, -a, b)


@must_compile
def test_runtime_warnings(wrap):
    """By default a float error warns on the calls where it happens, and only those."""

    def f(x):
        return np.log(x) + 1

    f = wrap(f)
    seen = []
    for x in (positives(0), tiled([1.0, 0.0]), positives(1), -positives(2)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            with np.errstate(divide="warn", invalid="warn"):
                result = f(x)
        seen.append((result, sorted({w.category.__name__ for w in caught})))
    return tuple(seen)


@may_fall_back
def test_generator_function(wrap):
    """A generator runs lazily and sees writes made between its steps."""

    def f(x):
        for k in range(3):
            yield x * k

    f = wrap(f)
    x, seen = positives(0), []
    for item in f(x):
        seen.append(item)
        x += 1
    return tuple(seen)
