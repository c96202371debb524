"""Containers, functions and settings that change between calls."""

import collections
import copy
import enum
import itertools
import types
import warnings

import numpy as np
import pytest

from tests.support.hazards.cases import may_fall_back, must_compile
from tests.support.hazards.changes import X, around, deleting, outcome, setting, storing


@may_fall_back
def test_dict_kinds(wrap):
    f = wrap(lambda x, d: x * d["k"] + d.get("j", 1))

    class Dd(dict):
        def __getitem__(self, k):
            return 9

    ds = [
        {"k": 2},
        collections.defaultdict(lambda: 3),
        collections.OrderedDict(k=4),
        Dd(k=1),
        collections.ChainMap({"k": 5}),
        types.MappingProxyType({"k": 6}),
        collections.Counter(),
        {"k": 2, "j": 3},
        {},
    ]
    return ([outcome(f, X, d) for d in ds * 2], [dict(d) for d in ds])


@must_compile
def test_global_containers(wrap):
    c = {"a": [1.0, 2.0], "b": (3,)}

    def f(x):
        for k, v in c.items():
            x = x * 2 + sum(v) + v[-1]
        return x

    return around(
        wrap(f),
        storing(c["a"], 0, 5),
        lambda: c["a"].append(7.0),
        storing(c, "z", [X]),
        lambda: c.__setitem__("a", c.pop("a")),
        c.clear,
    )


@must_compile
def test_set_membership(wrap):
    given = {1, 2}
    t = frozenset(given)
    items = [1, 2]
    f = wrap(lambda x: x + (3 in items) + (3 in t))
    g = wrap(lambda x: x + (3 in given))
    return (around(f, lambda: items.append(3)), around(g, lambda: given.add(3)))


@must_compile
def test_equal_but_different_constants(wrap):
    c = types.SimpleNamespace(k=0.0)
    f = wrap(lambda x: (np.copysign(x, c.k), c.k))
    d = {"k": (1,)}
    g = wrap(lambda x: x.astype("i1") * d["k"][0])
    return (
        around(
            f,
            setting(c, "k", -0.0),
            setting(c, "k", 0),
            setting(c, "k", False),
            setting(c, "k", np.float32(0)),
        ),
        around(g, storing(d, "k", (1.0,)), storing(d, "k", (True,))),
    )


@must_compile
def test_dict_key_types(wrap):
    f = wrap(lambda x, d: [x.astype("i1") * k for k in d])
    g = wrap(lambda x, d: [x.astype("i1") * k[0] for k in d])
    return (
        [f(X, {k: 0}) for k in (1, 1.0, True, 0.0, -0.0) * 2],
        [g(X, {(k,): 0}) for k in (1, 1.0, True, 0.0, -0.0) * 2],
        [f(X, collections.OrderedDict({k: 0})) for k in (1, 1.0, True)],
    )


@must_compile
def test_dtype_args(wrap):
    f = wrap(lambda x, t: x.astype(t) + 1)
    return [
        outcome(f, X, t)
        for t in (
            "f4",
            np.float32,
            float,
            int,
            np.dtype("f4"),
            np.dtype(">f4"),
            "i8",
            None,
            complex,
            bool,
        )
        * 2
    ]


@must_compile
def test_global_array_reshaped(wrap):
    a = np.arange(8.0)
    f = wrap(lambda x: a.sum(axis=0) * x[0] + a.shape[0])

    def resize():
        a.resize((5, 4), refcheck=False)

    def frozen():
        a.flags.writeable = False

    def retype():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            a.dtype = np.int64

    return around(f, resize, frozen, retype)


@must_compile
def test_global_aliases_argument(wrap):
    g = np.ones(8)
    box = {"t": g}

    def f(x):
        x += 1
        x[1:] += box["t"][:-1]
        return box["t"] * 1

    f = wrap(f)
    a = np.ones(8)
    return [f(a), f(a), f(g), f(g[::-1]), f(a), f(g.view()), storing(box, "t", a)(), f(a), f(g)]


@must_compile
def test_aliased_lists(wrap):

    def f(a, b):
        a[0] += 1
        return (b[0] * 2, a is b)

    f = wrap(f)
    a, b = ([np.ones(3)], [np.ones(3)])
    return [f(a, b), f(a, b), f(a, a), f(a, [a[0]]), f(a, b)]


@must_compile
def test_returned_identity_later(wrap):
    f = wrap(lambda a, b: (a, b[:], np.asarray(b)))
    out = []
    a, b = (np.ones(3), np.ones(3))
    for p in [(a, a), (a, b), (b, b), (a, a[:])] * 2:
        r = f(*p)
        out.append([u is v for u in r + p for v in r + p])
    return out


@must_compile
def test_results_are_fresh(wrap):
    f = wrap(lambda x: (np.zeros(3), np.array([1.0, 2]), [1, 2], {"a": 1}, np.arange(4), np.eye(2)))
    out = []
    for _ in range(4):
        r = f(X)
        out.append(copy.deepcopy(r))
        r[0][:] = 5
        r[1][:] = 5
        r[2].append(1)
        r[3]["b"] = 2
        r[4][:] = 0
    return out


@must_compile
def test_module_patched(wrap):
    m = types.ModuleType("m")
    m.k = 2
    m.g = np.sin
    f = wrap(lambda x: m.g(x) * m.k * getattr(m, "z", 1))
    return around(
        f, setting(m, "g", np.cos), setting(m, "k", 3), setting(m, "z", 4), deleting(m, "k")
    )


@may_fall_back
def test_iterators_consumed(wrap):

    def f(x, it):
        for k in it:
            x = x + k
        return x

    f = wrap(f)
    it = iter([1, 2])
    z = (k for k in (3, 4))
    c = itertools.count()
    g = wrap(lambda x: x + next(c))
    return [
        f(X, it),
        f(X, it),
        f(X, z),
        f(X, z),
        f(X, range(3)),
        f(X, range(1, 9, 2)),
        f(X, {1: 2}.values()),
        g(X),
        g(X),
        g(X),
    ]


@may_fall_back
def test_seterr_call(wrap):
    log = []
    f = wrap(lambda x: 1 / (x - x))
    with np.errstate(all="ignore"):
        f(X)
        f(X)
    with np.errstate(all="call", call=lambda *a: log.append(a)):
        f(X)
    return log


@may_fall_back
def test_seterr_inside(wrap):

    def f(x):
        old = np.seterr(all="raise")
        try:
            return 1 / (x - x) + x * 2
        finally:
            np.seterr(**old)

    return around(wrap(f))


@may_fall_back
def test_catch_warnings_inside(wrap):

    def f(x):
        x = x.copy()
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            try:
                x += 1
                y = np.log(x - x) * 2
                x += 1
            except RuntimeWarning:
                y = None
        return (x, y)

    return around(wrap(f))


@may_fall_back
def test_scipy_errstate(wrap):
    special = pytest.importorskip("scipy.special")
    f = wrap(lambda x: special.gamma(x * 0 - 1) + 1)
    a = around(f)
    with special.errstate(all="raise"):
        b = around(f)
    return (a, b, around(f))


@must_compile
def test_raises_then_fixed(wrap):
    state = {}
    ns = types.SimpleNamespace()

    def f(x):
        return x * state["k"] + ns.j

    r = around(wrap(f), storing(state, "k", 1), setting(ns, "j", 2), state.clear)
    return r


@must_compile
def test_untaken_branch_errors_then_fixed(wrap):
    state = {}
    items = []
    ns = types.SimpleNamespace()

    def f(x):
        x = x * 1
        if x[0] > 0:
            return x * state["k"] + items[0] + ns.j
        return x

    f = wrap(f)
    f(-X)
    return around(f, storing(state, "k", 1), lambda: items.append(2), setting(ns, "j", 2))


@must_compile
def test_untaken_branch_errors_after_write(wrap):
    state = {}
    items = []
    ns = types.SimpleNamespace()

    def g(x, a):
        return a

    def f(x):
        x += 1
        if x[0] > 0:
            return x * state["k"] + items[0] + ns.j + g(x)
        return x

    f = wrap(f)
    f(-X * 9)
    return around(
        lambda x: f(x.copy()),
        storing(state, "k", 1),
        lambda: items.append(2),
        setting(ns, "j", 2),
        setting(g, "__defaults__", (3,)),
    )


@must_compile
def test_writeable_changes(wrap):
    f = wrap(lambda x: (x[1:], x.T, x.reshape(-1, 1)))
    a = X.copy()
    b = X.copy()
    b.flags.writeable = False
    return [[v.flags.writeable for v in f(u)] for u in (a, b, a, b)]


@must_compile
def test_view_base(wrap):
    f = wrap(lambda x: (x[1:], (x * 2)[1:], x * 2, x[x > 1], np.concatenate([x, x]), x[[1, 2]]))
    out = []
    for a in (X, X[::2], X[1:]):
        r = f(a)
        out.append((r[0].base is (a if a.base is None else a.base), [v.flags.owndata for v in r]))
    return out


@may_fall_back
def test_user_exception_after_write(wrap):

    def f(x):
        for i in range(len(x)):
            x[i] += 1
            if x[i] > 2.5:
                raise ValueError(f"bad {i} {x[i]:.2f}", x[:i])

    f = wrap(f)
    out = []
    for _ in range(3):
        a = X.copy()
        try:
            f(a)
        except ValueError as e:
            out.append((e.args, a, e.__context__, e.__traceback__.tb_next is not None))
    return out


@may_fall_back
def test_generator_arg_order(wrap):

    def f(x):
        x = x.copy()
        g = (x[i] for i in range(3))
        x += 1
        m = map(lambda v: v * 2, x)
        x += 1
        z = zip(x, x[1:])
        x += 1
        return (sum(g), list(m), [a * b for a, b in z])

    return around(wrap(f))


@may_fall_back
def test_str_args(wrap):
    f = wrap(lambda x, given: (x + len(given), given.upper(), given * 2, given == "a"))

    class St(str):
        def upper(self):
            return 5

    return [outcome(f, X, given) for given in ("a", "bc", b"a", St("a"), np.str_("a")) * 2]


@may_fall_back
def test_mutable_constants(wrap):
    b = bytearray(b"a")

    class E(enum.Enum):
        A = [1]

    f = wrap(lambda x: x + b[0])
    g = wrap(lambda x: x + E.A.value[0])
    return (around(f, storing(b, 0, 1)), around(g, storing(E.A.value, 0, 5)))
