"""Functions that cannot be traced whole, through the decorator."""

import contextlib
import copy
import functools
import heapq
import logging
import sys
import threading
import traceback
import warnings
import weakref

import numpy as np
import pytest

from accel import kernel
from tests.support.breaks import untraced_sort
from tests.support.oracle import assert_same

log = logging.getLogger(__name__)
GAIN = 2.0


def data(seed=0, shape=101):
    return np.random.default_rng(seed).uniform(0.5, 2.0, shape)


def check(f, *args, calls=3):
    """The first call finds the breaks and later ones use what it found. Returns the kernel."""
    fast = kernel(f)
    for _ in range(calls):
        ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
        assert_same((f(*theirs), theirs), (fast(*ours), ours), by_norm=True)
    return fast


def compiled_lines(fast, f=None):
    """The lines of each compiled region of `f`, counted from its `def`."""
    f = f or fast.__wrapped__
    parts = [
        part for part in fast.dispatcher.regions.splitter.parts if part.function == f.__qualname__
    ]
    start = f.__code__.co_firstlineno
    return sorted((part.first_line - start, part.last_line - start) for part in parts)


def test_a_container_is_copied_for_a_loop_but_not_for_one_change():
    def f(heap, x):
        for k in range(3):
            log.debug("turn")
            heapq.heappush(heap, (np.sum(x * x + k), k))
        log.debug("full")
        total = 0.0
        while heap:
            total = total / 2 + heapq.heappop(heap)[0]
        return total

    fast = check(f, [(np.float64(k), k) for k in range(50)], data())
    assert "heap is not worth copying" in fast.explain([], data()).full()
    assert compiled_lines(fast) == [(3, 3), (5, 8)]


def test_work_on_both_sides_of_a_break_is_compiled():
    def f(x, y):
        a = x * y + 1
        b = untraced_sort(a * a - x) / y + a
        return np.exp(-b) * 2

    fast = check(f, data(0), data(1))
    assert compiled_lines(fast) == [(1, 2), (2, 3)]
    info = fast.cache_info()
    assert (info.fallbacks, info.compiles + info.disk_hits) == (3, 2)
    (found,) = fast.dispatcher.regions.splitter.breaks.found
    assert "sort" in found.reason
    assert (found.file, found.line) == (__file__, f.__code__.co_firstlineno + 2)


def test_a_lone_operation_stays_in_numpy():
    def f(x):
        return untraced_sort(x * 2).sum()

    assert compiled_lines(check(f, data())) == []


def test_loop_bodies_are_regions():
    def f(rng, x, steps):
        for step in range(steps):
            x = x * 0.5 + np.sqrt(x) * rng.permuted(np.linspace(0, 1, len(x)))
            if (x * x).max() > 2.9:
                continue
            x = np.abs(x - 0.1) + step
            if x.sum() > 600:
                break
        return x, step

    assert compiled_lines(check(f, np.random.default_rng(1), data(), 9)) == [(2, 2), (2, 7)]


def test_a_rare_branch_leaves_its_loop_compiled(capsys):
    def f(x, steps):
        t = 0.0
        for step in range(steps):
            t = t * 0.5 + x[step % 7]
            if step % 50 == 0:
                print(step)
            x[step % 5] = t / 2
        return t

    fast = check(f, data(), 120, calls=2)
    assert capsys.readouterr().out.split() == ["0", "50", "100"] * 4
    assert (2, 6) in compiled_lines(fast)


@pytest.mark.parametrize("limit", [0, 3, 100])
def test_a_last_message_leaves_its_loop_compiled(limit):
    def f(x, limit, messages):
        for turn in range(limit):
            new = (x + 2 / x) / 2
            if np.abs(new - x).max() < 1e-9:
                messages.append(untraced_sort([turn]))
                break
            x = new
        else:
            messages.append(untraced_sort([limit]))
        return x

    assert compiled_lines(check(f, data(), limit, []))[0][0] == 1


@pytest.mark.parametrize("turns", [0, 4])
def test_a_name_bound_only_in_a_loop(turns):
    def f(x, turns, seen):
        x += 1
        for _ in range(turns):
            last = (x * x).sum()
            x *= 0.5
        seen.append(untraced_sort(x))
        return last if turns else None

    assert compiled_lines(check(f, data(), turns, [])) == [(1, 4)]


def test_an_unbound_name_fails_where_it_is_read():
    def f(x, flag):
        if flag:
            y = x * 2 + 1
        x.sort(kind="heapsort")
        x *= x + 1
        return y + x

    fast, x, want = kernel(f), data(), untraced_sort(data())
    with pytest.raises(UnboundLocalError):
        fast(x, False)
    assert_same(want * (want + 1), x)
    assert_same(f(data(), True), fast(data(), True))


def test_identity_and_aliasing_cross_borders():
    def f(x):
        y = x * 2 + 1
        same, view, given = y, y[::2], x
        y.sort(kind="heapsort")
        view *= view + 1
        return y, same, view, given

    fast, x = kernel(f), data()
    for _ in range(3):
        y, same, view, given = fast(x)
        assert y is same and view.base is y and given is x
        assert_same(f(x)[0], y)


def test_a_handler_sees_the_locals_so_far():
    def f(x, index):
        y = z = None
        try:
            y = x * 2 + 1
            z = y[index] * 2 + x[index]
        except (IndexError, KeyboardInterrupt):  # Python has to run this `try`
            return y, z
        return z

    fast = kernel(f)
    for index in (np.array([1, 2]), np.array([1, 500]), np.array([3, 4])):
        assert_same(f(data(), index), fast(data(), index))
    assert (3, 3) in compiled_lines(fast)


def test_a_context_manager_may_swallow_an_error():
    def f(x, y):
        a = x
        with contextlib.suppress(ValueError):
            a = x * 2 + 1
            a = a * y + 1
        return a

    check(f, data(), data(1, 5))


def test_errstate_covers_the_regions_inside_it():
    def f(x):
        with np.errstate(divide="ignore"):
            return untraced_sort(1 / (x - x) + 1) * 2 - np.log(x - x)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(compiled_lines(check(f, data()))) == 2


def test_a_closure_sees_later_bindings():
    def f(x):
        def peek():
            return untraced_sort(y)

        y = x * 2 + 1
        first = peek()
        y = y * y + x
        return first, peek(), lambda: y

    fast = kernel(f)
    for _ in range(3):
        want, got = f(data()), fast(data())
        assert_same((*want[:2], want[2]()), (*got[:2], got[2]()))
        assert got[2].__qualname__ == want[2].__qualname__


def test_fresh_closures_share_their_regions():
    def f(u, k):
        u = untraced_sort(u)

        def rate(v):
            return untraced_sort(untraced_sort(v * v + 1) * k) * k - v

        for _ in range(3):
            u = u + 0.01 * rate(u)
        return u

    fast = check(f, data(0), data(1), calls=1)
    before = fast.cache_info()
    assert_same(f(data(2), data(3)), fast(data(2), data(3)), by_norm=True)
    assert fast.cache_info()[3:] == before[3:]
    assert (
        sum(part.function.endswith("rate") for part in fast.dispatcher.regions.splitter.parts) == 2
    )


def ranked(x, scale=1.0):
    return untraced_sort(x * x + 1) * scale + x


def test_a_helper_is_split_and_stays_fresh(monkeypatch):
    def f(x):
        return ranked(x) + ranked(x, scale=3.0)

    fast, x, original = check(f, data()), data(), ranked
    assert compiled_lines(fast, ranked) == [(1, 1), (1, 1)]
    monkeypatch.setattr(ranked, "__defaults__", (5.0,))
    assert_same(f(x), fast(x))
    monkeypatch.setattr(
        ranked, "__code__", (lambda x, scale: untraced_sort(x) * scale - 1).__code__
    )
    assert_same(f(x), fast(x))
    monkeypatch.setitem(globals(), "ranked", functools.partial(original, scale=7.0))
    assert_same(f(x), fast(x))


def test_the_function_itself_stays_fresh(monkeypatch):
    def f(x, shift=1.0, *, scale=2.0):
        return untraced_sort(x) * scale * GAIN + shift

    fast, x = check(f, data()), data()
    f.__defaults__, f.__kwdefaults__["scale"] = (4.0,), 9.0
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert_same(f(x), fast(x))
    f.__code__ = (lambda x, shift, *, scale: untraced_sort(x) - shift).__code__
    assert_same(f(x), fast(x))


def test_a_global_is_read_before_the_break_that_changes_it(monkeypatch):
    def bump(x):
        global GAIN
        GAIN += 1
        return x

    def f(x):
        return GAIN * (x + 1) + GAIN * bump(x) + GAIN * x

    fast, x = kernel(f), data()
    for _ in range(3):
        monkeypatch.setitem(globals(), "GAIN", 2.0)
        assert_same(2.0 * (x + 1) + 2.0 * x + 3.0 * x, fast(x))


class Base:
    def rate(self, x):
        return x * x


class Model(Base):
    def __init__(self):
        self.__state, self.steps = data(), 0

    def rate(self, x):
        log.debug("step %d", self.steps)
        log.debug("rate %s", self.__state + 0.1 * super().rate(x))
        self.__state = untraced_sort(np.sqrt(self.__state) * 2)
        return self.__state


def test_methods_keep_private_names_and_super():
    def f(model, x):
        return model.rate(x) + model.rate(x)

    assert compiled_lines(check(f, Model(), data()), Model.rate) == [(2, 2), (3, 3)]


def test_comprehensions_and_conditional_expressions_hold_regions():
    def f(rows, w, flag):
        row = "kept"
        spectra = [untraced_sort(row * w + 1) for row in rows if row[0] > 0.6]
        return spectra, row, untraced_sort(w * w + 1) if flag else w

    assert compiled_lines(check(f, data(0, (5, 16)), data(1, 16), True)) == [(2, 2), (3, 3)]


def test_logging_and_tracebacks_name_the_users_lines(caplog):
    def f(x):
        log.warning("%s", (x * x + 1).max())
        y = untraced_sort(x) * 2 + 1
        return np.linalg.eig(y * y + 1)

    fast, start = kernel(f), f.__code__.co_firstlineno
    for _ in range(3):
        with pytest.raises(np.linalg.LinAlgError) as caught:
            fast(data())
        ours = [frame for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__]
        assert (ours[-1].name, ours[-1].lineno) == ("f", start + 3)
    assert [frame.name for frame in ours[1:]] == ["f"]
    assert [(r.funcName, r.lineno) for r in caplog.records] == [("f", start + 1)] * 3


def test_temporaries_are_let_go():
    references = []

    def spy(x):
        references.append(weakref.ref(x))
        return sys.getsizeof(x)

    def f(x):
        size = spy(x * 2 + 1)
        return [reference() is None for reference in references], size > 0

    fast = kernel(f)
    for calls in (1, 2, 3):
        assert fast(data()) == ([True] * calls, True)


def test_a_local_that_is_never_read_again_stays_alive():
    class Resource:
        pass

    def f(x):
        x = untraced_sort(x)
        resource = Resource()
        reference = weakref.ref(resource)
        x = x * 2 + 1
        try:
            return reference() is not None
        finally:
            x += 1

    fast = kernel(f)
    assert [fast(data()) for _ in range(3)] == [True] * 3


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (untraced_sort(x * 2 + 1), sorted(locals())),
        lambda x: (untraced_sort(x * 2 + 1), eval("x * 2")),
        lambda x: (untraced_sort(x * 2 + 1), sorted(sys._getframe().f_locals)),
    ],
)
def test_functions_that_look_at_their_frame_are_left_alone(f):
    assert compiled_lines(check(f, data())) == []


def test_a_subclass_does_not_spoil_the_split_for_plain_arrays():
    def f(x):
        x.sort(kind="heapsort")
        y = x * 2 + 1
        return y * y - x

    fast, masked = kernel(f), np.ma.masked_greater(data(), 1.8)
    assert_same(f(masked.copy()).filled(0), fast(masked.copy()).filled(0))
    assert compiled_lines(fast) == []
    assert_same(f(data()), fast(data()))
    assert compiled_lines(fast) == [(2, 3)]


def test_what_is_taken_out_of_a_subclass_is_compiled():
    def f(masked):
        x = masked.filled(0.0)
        return x * x + 1

    fast, masked = kernel(f), np.ma.masked_greater(data(), 1.8)
    assert_same(f(masked), fast(masked))
    assert compiled_lines(fast) == [(2, 2)]


def test_threads_find_breaks_together():
    def f(x):
        for _ in range(3):
            x = ranked(untraced_sort(x * 0.5 + 1)[::-1] * 0.1) / 3 + untraced_sort(x * x - 1)[0]
        return x

    fast, barrier, results = kernel(f), threading.Barrier(4), {}

    def work(seed):
        barrier.wait(60)
        results[seed] = [fast(data(seed)) for _ in range(3)]

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(120)
    for seed in range(4):
        assert_same([f(data(seed))] * 3, results[seed], by_norm=True)


def test_a_growing_list_does_not_compile_again_and_again():
    def f(x, history):
        for _ in range(40):
            x = np.sqrt(x * x + history[-1]) / len(history)
            history.append(float(untraced_sort(x)[0]))
        return x

    info = check(f, data(), [1.0]).cache_info()
    assert 0 < info.compiles + info.disk_hits <= 10


def test_a_branch_that_is_skipped_at_first_is_still_compiled():
    def f(x):
        previous = change = None
        for _ in range(3):
            x = untraced_sort(x)[::-1]
            if previous is not None:
                change = np.abs(x * x - previous).max()
            previous = x
        return change

    assert compiled_lines(check(f, data())) == [(5, 5)]
