"""A kernel's warnings are those of the plain function: words, place, filters and errors."""

import math
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from accel import kernel
from accel.serving import float_errors, witness
from tests.support.breaks import untraced_sort

pytestmark = pytest.mark.usefixtures("either_entry")
X = np.arange(1.0, 40.0)
HUGE = np.full(5, 1e308)
NANS = np.full((3, 4), np.nan)


def copied(args):
    return [a.copy() if isinstance(a, np.ndarray) else a for a in args]


def heard(f, *args, **silenced):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if silenced:
            warnings.filterwarnings("ignore", **silenced)
        f(*copied(args))
    return [*dict.fromkeys((w.category, str(w.message), w.filename, w.lineno) for w in caught)]


def raised(f, *args, **which):
    """The warning that ends the call under an error filter, and the arguments after it."""
    args = copied(args)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", **which)
        try:
            f(*args)
        except Warning as warning:
            return repr(warning), repr(args)
    return None, repr(args)


@pytest.fixture
def witnesses(monkeypatch):
    """One item for each time that NumPy is asked."""
    asked, listen = [], witness.listen
    monkeypatch.setattr(witness, "listen", lambda *args: asked.append(0) or listen(*args))
    return asked


def roots_and_logs(x, y):
    root = np.sqrt(x)
    return root * np.log(y) + x / 3


def in_place(x):
    x -= 1
    np.log(x, out=x)


def fill(out, x):
    out[:] = np.log(x) + np.sqrt(x + 5)


def growth(x, n):
    total = x[0]
    for _ in range(n):
        total = total * total
    return total


def python_growth(out, a):
    for k in range(len(out)):
        a *= a
        out[k] += a


LOUD = {
    "two operations": (roots_and_logs, X - 5, X - 9),
    "in place": (in_place, X - 3),
    "into an output": (fill, X, X - 3),
    "scalars": (growth, X + 1, 20),
    "a sum": (lambda x: (x * 1.5).sum(), HUGE),
    "divmod": (lambda a, b: np.divmod(a, b), X, X * 0),
    "a cast": (lambda x: (x + 1).astype(np.int32), NANS),
    "nanmean": (lambda x: np.nanmean(x * 2, axis=0) + 1, NANS),
    "nanmax": (lambda x: np.nanmax(x * 2, axis=0), NANS),
    "nanvar": (lambda x: np.nanvar(x, axis=0, ddof=3), np.ones((3, 4))),
    "an empty selection": (lambda x: x[x < 0].mean(), X),
}
SILENT = {
    "Python floats": (python_growth, X, 10.0),
    "inf - inf": (lambda x, a: x + (a - a), X, math.inf),
    "einsum": (lambda x: np.einsum("i,i->", x, x) + 1, HUGE),
    "vdot": (lambda x: np.vdot(x, x) + 1, HUGE),
    "convolve": (lambda x: np.convolve(x, x) + 1, HUGE),
    "bincount": (lambda k, x: np.bincount(k, x) + 1, np.zeros(5, int), HUGE),
}


@pytest.mark.parametrize("name", [*LOUD, *SILENT])
def test_warnings_are_numpys(name):
    plain, *args = (LOUD | SILENT)[name]
    fast, expected = kernel(plain, strict=True), heard(plain, *args)
    assert bool(expected) == (name in LOUD)
    for _ in range(3):
        assert heard(fast, *args) == expected
    assert fast.cache_info().fallbacks == 0
    assert raised(fast, *args) == raised(plain, *args)


def test_the_same_flag_may_come_from_another_operation():
    fast = kernel(roots_and_logs, strict=True)
    for args in [(-X, X), (X, -X), (-X, -X), (X, X), (X, -X)]:
        assert heard(fast, *args) == heard(roots_and_logs, *args)


def test_filters_by_message_module_and_line():
    fast, line = kernel(roots_and_logs, strict=True), roots_and_logs.__code__.co_firstlineno + 1
    for which in ({"message": ".* in log"}, {"module": __name__}, {"lineno": line}):
        for args in [(-X, -X), (X, -X)]:
            assert heard(fast, *args, **which) == heard(roots_and_logs, *args, **which)
            assert raised(fast, *args, **which) == raised(roots_and_logs, *args, **which)


@pytest.mark.parametrize("action", ["always", "default", "ignore"])
def test_a_call_that_always_warns_stops_asking(action, witnesses, monkeypatch):
    monkeypatch.setattr(float_errors, "EAGER_SECONDS", 0)
    fast = kernel(in_place, strict=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter(action)
        for _ in range(50):
            fast(X.copy())
    assert (len(witnesses), len(caught)) == {"always": (4, 50), "default": (1, 1)}.get(
        action, (0, 0)
    )
    assert fast.cache_info().fallbacks == 0


def test_results_do_not_depend_on_the_filters():
    def total(out, x):
        out += np.tanh(x).sum()
        return np.log(x * 0), np.exp(x).sum()

    fast, x, results = kernel(total, strict=True), np.random.default_rng(0).random(5000), []
    for which in ("ignore", ""), ("always", ""), ("error", "overflow"):
        with warnings.catch_warnings(record=True):
            warnings.filterwarnings(*which)
            out = np.zeros(1)
            results.append((fast(out, x)[1], out[0]))
    assert len(set(results)) == 1
    assert fast.cache_info().fallbacks == 0


def warmed(plain, *args):
    fast = kernel(plain, strict=True)
    for _ in range(float_errors.WATCHED_CALLS):
        fast(*copied(args))
    return fast


def test_a_warm_call_that_overwrites_its_input_names_the_only_possible_operation():
    assert heard(warmed(in_place, X + 1), -X) == heard(in_place, -X) != []
    assert heard(warmed(in_place, X + 1), -X, message=".* in log") == []


def test_where_the_cause_is_lost_the_next_call_warns():
    def shift(x, a):
        x += a * a

    fast = warmed(shift, X, 2.0)
    assert [heard(fast, X, 1e200) for _ in range(2)] == [[], []]
    fast = warmed(shift, X, 2.0)
    assert [heard(fast, HUGE, 1e154) for _ in range(2)] == [[], heard(shift, HUGE, 1e154)]


def test_overlapping_arguments_have_a_witness(witnesses):
    def smear(a, b):
        a[:] = np.sqrt(b) / np.cumsum(b - 2)

    def through_views(f):
        return heard(lambda x: f(x[1:], x[:-1]), X - 3)

    assert through_views(kernel(smear, strict=True)) == through_views(smear) != []
    assert witnesses


def test_a_probe_finds_the_operations_where_numpy_cannot_be_asked(witnesses):
    state, rng = np.zeros(39), np.random.default_rng(0)

    def step(x, y, a):
        state[:] = np.sqrt(x) * np.log(y) + x / 3 + a * a + np.exp(y) ** 2
        for k in range(len(x)):
            if x[k] > 30:
                state[k] += x[k] / (y[k] - 35) + rng.random()

    fast = kernel(step, strict=True)
    for args in (-X, X, 1.0), (X, -X, 1.0), (X, X, 1e200), (X, X * 10, 1.0), (X - 9, X - 1, 1e200):
        assert sorted(heard(fast, *args), key=str) == sorted(heard(step, *args), key=str) != []
    rng.bit_generator.state = (twin := np.random.default_rng(1)).bit_generator.state
    heard(fast, X, -X, 1.0)
    assert rng.random() == twin.random(10)[-1]
    assert not witnesses


def test_state_that_cannot_be_copied_is_written_once(witnesses):
    state = np.zeros(3)

    def step():
        state[:] += 1
        return np.log(state - 9)

    assert [message for _, message, *_ in heard(kernel(step, strict=True))] == [
        "invalid value encountered in log"
    ]
    assert_array_equal(state, 1)
    assert not witnesses


def test_python_floats_are_not_named_by_a_probe():
    state = np.zeros(5)

    def step(x, dt):
        state[:] = dt / 0.5 * x

    assert heard(kernel(step, strict=True), HUGE, 4.0) == heard(step, HUGE, 4.0) != []


def test_a_long_loop_is_not_run_to_its_end_in_python(monkeypatch):
    def late(x, n):
        total = x[0]
        for k in range(n):
            total += x[k & 7]
        return np.log(-total)

    monkeypatch.setattr(float_errors, "MAX_LOOP_SECONDS", 0.001)
    assert heard(kernel(late, strict=True), X, 10**8) == heard(late, X, 10)


def test_numpy_is_not_asked_if_it_needs_much_memory(witnesses, monkeypatch):
    def pairs(x):
        return np.sqrt(x[:, None] - x).sum()

    monkeypatch.setattr(float_errors, "MAX_WITNESS_BYTES", 1000)
    assert heard(kernel(pairs, strict=True), X) == heard(pairs, X)
    assert not witnesses


def running_product(x, out):
    total = x[0]
    for k in range(len(x)):
        out[k] = total
        total = total * x[k]


@pytest.mark.parametrize(
    "case",
    [
        (running_product, np.arange(1, 40, dtype=np.int32), np.zeros(39)),
        (lambda x, k: x[k[0] + k[1]], X, np.array([255, 3], np.uint8)),
        (lambda k: -k[0], np.array([3], np.uint8)),
        (lambda k: abs(k), np.int8(-128)),
    ],
)
def test_integer_scalars_that_wrap_raise_under_an_error_filter(case):
    plain, *args = case
    fast = kernel(plain, strict=True)
    for _ in range(2):
        heard(fast, *args)
    assert raised(fast, *args) == raised(plain, *args)
    assert raised(plain, *args)[0]
    with np.errstate(over="ignore"):
        assert raised(fast, *args) == raised(plain, *args)
    assert fast.cache_info().fallbacks == 1


@pytest.mark.parametrize(
    "case",
    [
        (lambda x: np.nanmean(x, axis=0), NANS),
        (lambda x: np.nanmin(x, axis=0), NANS),
        (lambda x: np.nanstd(x, axis=0), NANS),
        (lambda x: x[x < 0].mean(), X),
        (lambda x: x[x < 2].var(ddof=1), X),
        (lambda x: x.mean(axis=0, where=x < 0), NANS),
    ],
)
def test_errstate_does_not_hide_numpys_own_words_from_an_error_filter(case):
    plain, x = case
    fast = kernel(plain, strict=True)
    with np.errstate(all="ignore"):
        heard(fast, x)
        assert raised(fast, x) == raised(plain, x)
        assert raised(plain, x)[0]
        assert raised(fast, np.full_like(x, -1)) == raised(plain, np.full_like(x, -1))
    assert fast.cache_info().fallbacks == 1


def test_ordering_complex_nans_raises_under_an_error_filter():
    def below(z):
        return z < 1j

    assert raised(kernel(below, strict=True), NANS + 0j) == raised(below, NANS + 0j)


def test_isclose_warns_of_a_tolerance_that_is_not_finite():
    def close(x, tolerance):
        return np.isclose(x, 1, atol=tolerance), np.allclose(x, 1, rtol=x[0])

    fast = kernel(close, strict=True)
    for tolerance in (0.5, math.inf, math.nan):
        assert heard(fast, X, tolerance) == heard(close, X, tolerance)
    assert raised(fast, X * math.inf, 0.5) == raised(close, X * math.inf, 0.5)


def test_a_warning_that_the_function_raises_itself_leaves_one_write():
    def checked(x):
        x += 1
        if np.isnan(np.log(-x).sum()):
            raise RuntimeWarning("negative")

    x = np.zeros(3)
    with pytest.warns(RuntimeWarning, match="in log"), pytest.raises(RuntimeWarning, match="neg"):
        kernel(checked, strict=True)(x)
    assert_array_equal(x, 1)


@pytest.mark.parametrize(
    "work", [untraced_sort, np.negative, None], ids=["split", "small", "plain"]
)
def test_stacklevel_points_at_the_caller(work):
    def old(x):
        warnings.warn("going away", FutureWarning, stacklevel=2)
        return work and work(np.tanh(x * x + 1))

    fast = kernel(old)
    for _ in range(3):
        assert heard(fast, X) == heard(old, X)


@pytest.mark.parametrize(
    "plain", [lambda x: (x * 1j + x).astype("f4"), lambda x: np.nanvar(x, dtype=complex)]
)
def test_dropping_an_imaginary_part_warns_in_every_call(plain):
    fast, category = kernel(plain, strict=True), np.exceptions.ComplexWarning
    for _ in range(3):
        with pytest.warns(category) as caught:
            np.testing.assert_allclose(fast(X), plain(X), rtol=1e-14, strict=True)
        assert len(caught) == 2
    assert fast.cache_info().fallbacks == 0
    assert raised(fast, X, category=category) == raised(plain, X, category=category)


def test_ignoring_all_errors_keeps_the_native_entry_open():
    fast = kernel(in_place, strict=True)
    with np.errstate(all="ignore"):
        for _ in range(float_errors.WATCHED_CALLS):
            fast(-X)
    assert fast.dispatcher.variants[0].report.is_curious.cell_contents is False


def spread(row, rows):
    return np.broadcast_arrays(row, np.ones((rows, 3)))[0]


@pytest.mark.parametrize("plain", [lambda x: x + 1, lambda x: x[:, 1:], lambda x: x.fill(7)])
@pytest.mark.parametrize("rows", [1, 2])
def test_a_result_of_broadcast_arrays_warns_only_of_writes(plain, rows):
    fast = kernel(plain)
    for _ in range(2):
        fast(np.zeros((rows, 3)))
        assert heard(lambda: fast(spread(X[:3].copy(), rows))) == heard(
            lambda: plain(spread(X[:3].copy(), rows))
        )


@pytest.mark.parametrize("rows", [1, 2])
def test_a_returned_result_of_broadcast_arrays_can_be_written(rows):
    fast = kernel(lambda a, b: np.broadcast_arrays(a, b)[0], strict=True)
    for _ in range(2):
        row = np.zeros(3)
        with pytest.warns(DeprecationWarning, match="broadcast_arrays"):
            fast(row, np.ones((rows, 3))).fill(7)
        assert_array_equal(row, 7)
