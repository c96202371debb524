"""Helpers that change between calls, or that change something themselves."""

import builtins
import functools
import threading
import types

import numpy as np

from tests.support.hazards.cases import may_fall_back, must_compile
from tests.support.hazards.changes import X, around, deleting, outcome, setting, storing


@must_compile
def test_builtin_shadowed(wrap):
    ns = {}

    def f(x):
        return abs(x - 1)

    f = types.FunctionType(f.__code__, ns)
    ns["__builtins__"] = builtins
    return around(wrap(f), storing(ns, "abs", np.negative), lambda: ns.pop("abs"))


@must_compile
def test_helper_defaults(wrap):

    def g(x, a=1, *, b=2):
        return x * a + b

    f = wrap(lambda x: g(x))
    return around(
        f,
        setting(g, "__defaults__", (3,)),
        storing(g.__kwdefaults__, "b", 5),
        setting(g, "__defaults__", (X, 9)),
        setting(g, "__kwdefaults__", None),
        setting(g, "__defaults__", None),
    )


@must_compile
def test_missing_default_added(wrap):

    def g(x, a):
        return x * a

    f = wrap(lambda x: g(x) if x[0] > 0 else x)
    r = around(f, setting(g, "__defaults__", (3,)))
    f(-X)
    return r


@must_compile
def test_function_attribute(wrap):

    def g(x):
        return x * g.k

    g.k = 2
    return around(wrap(lambda x: g(x)), setting(g, "k", 3), deleting(g, "k"))


@must_compile
def test_closures_as_arguments(wrap):
    mk = lambda k: lambda x, j=k: x * k + j
    f = wrap(lambda x, g: g(x))
    return [
        f(X, g)
        for g in (
            mk(1),
            mk(2),
            mk(2.5),
            mk(X),
            np.exp,
            abs,
            functools.partial(np.add, 2),
            functools.partial(np.add, 3),
            np.add.accumulate,
            np.multiply.accumulate,
            X.__add__,
            (X * 2).__add__,
            X.dot,
            (X * 2).dot,
        )
        * 2
    ]


@must_compile
def test_partial_keywords(wrap):
    p = functools.partial(lambda x, k=1: x * k, k=2)
    return around(wrap(lambda x: p(x)), storing(p.keywords, "k", 3), p.keywords.clear)


@may_fall_back
def test_lru_helper(wrap):
    log = []

    @functools.lru_cache
    def g(n):
        log.append(n)
        return np.ones(n)

    def f(x):
        t = g(len(x))
        t += 1
        return x * t

    return (around(wrap(f), g.cache_clear), log)


@may_fall_back
def test_callback_mutates_between(wrap):
    state = {"k": 1.0}
    t = np.ones(7)

    def poke():
        state["k"] += 1
        t[:] += 1
        print(end="")

    def f(x):
        a = x * state["k"] + t
        poke()
        b = x * state["k"] + t
        return (a, b, (x * t + 1) * (poke() or 2) + t * state["k"], t * 2 + [poke(), t][1])

    return around(wrap(f))


@may_fall_back
def test_nonlocal_changed_in_call(wrap):
    k = 1

    def bump():
        nonlocal k
        k += 1
        return k

    def f(x):
        out = []
        for i in range(3):
            out.append(x * k + 1 + bump() * x + k * x)
        return out

    return around(wrap(f))


@may_fall_back
def test_thread_local(wrap):
    loc = threading.local()
    loc.k = 1
    f = wrap(lambda x: x * loc.k)
    out = around(f)

    def work():
        out.append(outcome(f, X))
        loc.k = 5
        out.append(f(X))

    t = threading.Thread(target=work)
    t.start()
    t.join()
    return (out, f(X))


@may_fall_back
def test_rng_order(wrap):

    def f(x, r):
        a = x * r.random(7) + r.normal() * x
        for i in range(5):
            if a[i] > 1:
                a[i] += r.random()
        return (
            a,
            np.where(a > 1, r.random(7), r.random(7)) * 2 + 1,
            r.integers(9) if a[0] > 9 else 0,
        )

    f = wrap(f)
    r = np.random.default_rng(0)
    return ([f(X, r) for _ in range(3)], r)


@must_compile
def test_keyword_positions(wrap):
    f = wrap(lambda a, b=2, *c, d=3, **e: (a * b + d, c, e))
    return [
        outcome(f, *a, **k)
        for a, k in [
            ((X,), {}),
            ((), dict(a=X)),
            ((), dict(b=X, a=2)),
            ((X, X, X), {}),
            ((X,), dict(d=1, c=4)),
            ((X,), dict(a=1)),
            ((), {}),
            ((X,), dict(c=4, d=1)),
        ]
        * 2
    ]
