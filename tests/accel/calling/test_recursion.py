"""A recursive kernel goes as deep as its function, and any call works with little stack left."""

import functools
import sys
import warnings

import numpy as np
import pytest

from accel import kernel

SLACK = 40  # levels that a kernel may use beyond those of its function


def room():
    def descend(n):
        try:
            return descend(n + 1)
        except RecursionError:
            return n

    return descend(0)


def with_room(levels, action):
    def descend(n):
        return descend(n - 1) if n else action()

    return descend(room() - levels)


def fill(a, i=0):
    if i < len(a) and not a[i]:
        a[i] = 1
        fill(a, i + 1)


def by_global(patch):
    patch.setitem(globals(), "fill", kernel(fill))
    return fill


def by_closure(patch):
    @kernel
    def go(a, i=0, *, value=1):
        if i < len(a) and not a[i]:
            a[i] = value
            go(a, i + 1)

    return go


def by_method(patch):
    class Filler:
        @kernel
        def go(self, a, i=0):
            if i < len(a) and not a[i]:
                a[i] = 1
                self.on(a, i + 1)

        def on(self, a, i):
            if i < len(a):
                a[i] = 1
                self.go(a, i + 1)

    return Filler().go


def by_two_kernels_and_a_table(patch):
    @kernel
    def even(a, i=0):
        if i < len(a) and not a[i]:
            a[i] = 1
            table["odd"](a, i + 1)

    @kernel
    def odd(a, i):
        if i < len(a) and not a[i]:
            a[i] = 1
            following = table["even"]
            following(a, i + 1)

    table = {"even": even, "odd": odd}
    return even


def by_argument(patch):
    @kernel
    def go(again, a, i=0):
        if i < len(a) and not a[i]:
            a[i] = 1
            again(again, a, i + 1)

    return functools.partial(go, go)


def by_split_function(patch):
    @kernel
    def go(a, i=0):
        if i == len(a):
            return
        a[i : i + 1] = a[i : i + 1] * 2 + 1
        sys.getrefcount(a)
        go(a, i + 1)

    return go


def without_source(patch):
    source = """def go(a, i=0):
        if i < len(a) and not a[i]:
            a[i] = 1
            go(a, i + 1)
    """
    exec(source, scope := {})
    scope["go"] = kernel(scope["go"])
    return scope["go"]


@pytest.mark.parametrize("disabled", ["", "1"])
@pytest.mark.parametrize(
    "make",
    [
        *(by_global, by_closure, by_method, by_two_kernels_and_a_table),
        *(by_argument, by_split_function, without_source),
    ],
)
def test_a_recursion_takes_no_more_levels_than_undecorated(make, disabled, monkeypatch):
    monkeypatch.setenv("ACCEL_DISABLE", disabled)
    function = make(monkeypatch)
    for length in (0, room() - SLACK, room() - SLACK):
        function(a := np.zeros(length))
        assert a.tolist() == [1] * length


def test_a_recursion_stays_off_the_c_stack(run_script):
    source = """
    @kernel
    def count(a, i):
        return count(a, i + 1) + 1 if i < len(a) and a[i] else 0

    sys.setrecursionlimit(10**6)
    print(count(np.ones(200_000), 0))
    """
    assert run_script(source) == ["200000"]


def test_a_recursion_sees_its_name_and_defaults_change():
    @kernel
    def go(n, step=1):
        if n == 50:
            changes.pop()()
        return go(n - step) + 1 if n > 0 else 0

    def rebind():
        nonlocal go
        go = abs

    changes = [rebind, lambda: setattr(first, "__defaults__", (2,))]
    first = go
    assert first(60) == 10 + 1 + 25
    assert first(60) == 5 + 1 + 48


def test_a_recursion_is_traced_to_its_limit_only_once(monkeypatch):
    @kernel
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    monkeypatch.setattr("tracer.python.state.walker.MAX_STEPS", 300)
    assert fibonacci(15) == 610
    assert fibonacci.cache_info()[:2] == (0, 1)


def test_regions_compile_at_inner_levels():
    @kernel
    def down(x, n):
        sys.getrefcount(x)
        return down(x, n - 1) if n else (np.sin(x) * 2 + 1).sum()

    x = np.ones(100_000)
    assert down(x, 100) == pytest.approx((np.sin(x) * 2 + 1).sum())
    assert down.dispatcher.regions.splitter.parts


@pytest.mark.parametrize("levels", [8, 100, 270])
def test_a_deep_first_call_runs_and_a_later_one_compiles(levels):
    def nested(x, n):
        return nested(x, n - 1) + 1 if n else x

    function, x = kernel(lambda x: nested(x, 30 * (levels > 100))), np.arange(3.0)
    with warnings.catch_warnings(action="error"):
        for _ in range(2):
            assert with_room(levels, lambda: function(x))[0] == 30 * (levels > 100)
        fallbacks = function.cache_info().fallbacks
        function(x)
    assert function.cache_info().fallbacks == fallbacks
    assert function.cache_info().misses


def test_calls_at_exit(run_script):
    source = """
    import atexit

    def total(x):
        return (x * 2 + 1)[0]

    used = kernel(total)

    class Last:
        def __del__(self, x=np.ones(3), kernels=(kernel(total), used)):
            print(*[f(x) for f in kernels])

    used(np.ones(300_000, int))
    atexit.register(lambda: print(kernel(total)(np.ones(2))))
    last = Last()
    """
    assert run_script(source) == ["3.0"] * 3
