"""Objects with methods and operators of their own, and classes that change between calls."""

import collections
import dataclasses
import enum
import functools

from tests.support.hazards.cases import may_fall_back, must_compile
from tests.support.hazards.changes import X, around, deleting, outcome, setting, storing


@must_compile
def test_instance_shadows_method(wrap):

    class Params:
        def g(self, x):
            return x + 1

    p = Params()

    class Derived(Params):
        def g(self, x):
            return x * 9

    f = wrap(lambda x: p.g(x))
    return around(
        f,
        setting(Params, "g", lambda self, x: x + 2),
        setting(p, "g", lambda x: x + 3),
        deleting(p, "g"),
        setting(p, "__class__", Derived),
        deleting(Derived, "g"),
        setting(Params, "g", staticmethod(lambda x: x * 4)),
    )


@must_compile
def test_attribute_becomes_property(wrap):

    class Params:
        pass

    p = Params()
    p.k = 2.0
    log = []
    f = wrap(lambda x: x * p.k)
    return (
        around(
            f,
            setting(Params, "k", property(lambda self: (log.append(1), 5.0)[1])),
            deleting(Params, "k"),
            deleting(p, "k"),
            setting(Params, "__getattr__", lambda self, n: (log.append(2), 7.0)[1]),
        ),
        log,
    )


@must_compile
def test_property_changes(wrap):

    class B:
        @property
        def k(self):
            return self.a * 2

    class Params(B):
        pass

    p = Params()
    p.a = 1.0
    f = wrap(lambda x: x * p.k)
    return around(
        f,
        setting(p, "a", 3),
        setting(B.k.fget, "__code__", (lambda self: self.a * 5).__code__),
        setting(Params, "k", 4.0),
    )


@must_compile
def test_constructor_changes(wrap):

    class Params:
        k = 1

        def __init__(self, x):
            self.x = x

    f = wrap(lambda x: Params(x).x * Params(x).k)

    def state(self, n, v):
        object.__setattr__(self, n, v * 3)

    return around(
        f,
        setting(Params, "k", 2),
        setting(Params, "__init__", lambda self, x: setattr(self, "x", x * 2)),
        setting(Params, "__setattr__", state),
        deleting(Params, "__setattr__"),
        setting(Params, "x", property(lambda self: 9, lambda self, v: None)),
    )


@must_compile
def test_dataclass_changes(wrap):

    @dataclasses.dataclass
    class Params:
        x: object
        k: float = 2.0

        def __post_init__(self):
            self.k += 1

    f = wrap(lambda x: Params(x).x * Params(x).k)

    def init(self, x):
        self.x = x
        self.k = 77

    return around(
        f, setting(Params, "__post_init__", lambda self: None), setting(Params, "__init__", init)
    )


@must_compile
def test_dataclass_post_init_added_by_subclass(wrap):

    @dataclasses.dataclass
    class Params:
        x: object

    class Derived(Params):
        def __post_init__(self):
            self.x = self.x * 2

    @dataclasses.dataclass(init=False)
    class R(Params):
        k: list = dataclasses.field(default_factory=list)

    return (around(wrap(lambda x: Derived(x).x + 1)), around(wrap(lambda x: hasattr(R(x), "k"))))


@must_compile
def test_truth_added(wrap):

    class Params:
        pass

    p = Params()
    f = wrap(lambda x: x + 1 if p else x - 1)
    return around(f, setting(Params, "__bool__", lambda self: False))


@may_fall_back
def test_enum_truth_and_ops(wrap):
    log = []

    class E(enum.Enum):
        A = 1

        def __bool__(self):
            log.append(1)
            return len(log) % 2 == 0

    f = wrap(lambda x: x + 1 if E.A else x - 1)
    return (around(f), log)


@may_fall_back
def test_enum_eq(wrap):
    state = {"v": True}

    class E(enum.Enum):
        A = 1

        def __eq__(self, other):
            return state["v"]

        __hash__ = enum.Enum.__hash__

    f = wrap(lambda x: x + 1 if E.A == 1 else x - 1)
    return around(f, storing(state, "v", False))


@may_fall_back
def test_named_tuple_overrides(wrap):

    class V(collections.namedtuple("V", "a b")):
        def __add__(self, other):
            return V(self.a + other.a, self.b + other.b)

        def __mul__(self, k):
            return V(self.a * k, self.b * k)

        def __eq__(self, other):
            return True

        def __len__(self):
            return 5

        def __iter__(self):
            return iter((self.b, self.a))

        def __contains__(self, k):
            return True

        def __bool__(self):
            return False

    v = V(X, X * 2)
    w = V(1.0, 2.0)

    def un(x, v):
        a, b = v
        return a * x

    fs = [
        lambda x, v: (v + v)[0] + x,
        lambda x, v: (v * 2)[1] + x,
        lambda x, v: x + len(v),
        un,
        lambda x, v: x + (V(1, 2) == V(3, 4)),
        lambda x, v: (V(x, x) + V(x, x))[0],
        lambda x, v: x + len(V(x, x)),
        lambda x, v: x + (7 in V(1, 2)),
        lambda x, v: x if v else -x,
        lambda x, v: x + [*V(1, 2)][0],
    ]
    return [around(wrap(f), args=(X, u)) for f in fs for u in (v, w)]


@may_fall_back
def test_named_tuple_getitem(wrap):

    class V(collections.namedtuple("V", "a b")):
        def __getitem__(self, k):
            return 42

        @property
        def a(self):
            return 7

    return [around(wrap(f)) for f in (lambda x: x + V(1, 2)[0], lambda x: x + V(1, 2).a)]


@may_fall_back
def test_cached_property(wrap):

    class Params:
        a = 1.0

        @functools.cached_property
        def k(self):
            return self.a * 2

    p = Params()
    return around(
        wrap(lambda x: x * p.k), setting(p, "a", 5.0), deleting(p, "k"), setting(p, "k", 3)
    )


@must_compile
def test_slots(wrap):

    class Params:
        __slots__ = ("k",)

    p = Params()
    p.k = 1
    return around(
        wrap(lambda x: x * getattr(p, "k", 9)),
        setting(p, "k", 2),
        deleting(p, "k"),
        setting(p, "k", 4),
    )


@may_fall_back
def test_isinstance_class_property(wrap):

    class Params:
        __class__ = property(lambda self: int)

    p = Params()
    return around(wrap(lambda x: x + isinstance(p, int)))


@may_fall_back
def test_str_side_effect(wrap):
    log = []

    class Params:
        def __str__(self):
            log.append(1)
            return str(len(log))

    class Err(Exception):
        def __init__(self):
            log.append(2)

    p = Params()

    def f(x):
        given = str(p)
        t = f"{p}"
        e = Err()
        return (x + 1, t)

    return (around(wrap(f)), log)


@may_fall_back
def test_operator_objects(wrap):

    class U:
        __array_ufunc__ = None

        def __rmul__(self, other):
            return other + 100

    class W:
        def __array__(self, dtype=None, copy=None):
            return X * 3

    class Z:
        __array_priority__ = 100

        def __rmul__(self, other):
            return 5

    class Ix:
        def __index__(self):
            return 2

    f = wrap(lambda x, k: x * k)
    g = wrap(lambda x, k: x[k:] + 1)
    return ([outcome(f, X, k) for k in (2, U(), W(), Z()) * 2], [g(X, k) for k in (1, Ix())])


@may_fall_back
def test_subclass_reflected_first(wrap):

    class A:
        def __add__(self, other):
            return 1

        def __lt__(self, other):
            return 3

    class B(A):
        def __radd__(self, other):
            return 2

        def __gt__(self, other):
            return 4

    a, b = (A(), B())
    return (around(wrap(lambda x: x + (a + b))), around(wrap(lambda x: x + (a < b))))


@may_fall_back
def test_same_type_not_reflected(wrap):

    class A:
        def __radd__(self, other):
            return 2

        def __eq__(self, other):
            return False

        def __bool__(self):
            return 1

    a = A()
    return (
        around(wrap(lambda x: x + (a + a))),
        around(wrap(lambda x: x + (a in [a]))),
        around(wrap(lambda x: x + (a != 1))),
        around(wrap(lambda x: x + ([a] == [a]))),
    )


@must_compile
def test_class_attributes_via_cls(wrap):

    class A:
        k = 1

        @classmethod
        def g(cls, x):
            return x * cls.k

    class B(A):
        pass

    f = wrap(lambda x: B.g(x) + B().g(x))
    return around(f, setting(A, "k", 2), setting(B, "k", 3), deleting(B, "k"))


@must_compile
def test_super_changes(wrap):

    class A:
        def g(self, x):
            return x + 1

    class Mid(A):
        pass

    class B(Mid):
        def g(self, x):
            return super().g(x) * 2

    b = B()
    return around(
        wrap(lambda x: b.g(x)),
        setting(A, "g", lambda self, x: x + 2),
        setting(Mid, "g", lambda self, x: x + 3),
    )


@must_compile
def test_named_tuple_with_operators(wrap):

    class V(collections.namedtuple("V", "a b")):
        def __add__(self, other):
            return V(self.a + other.a, self.b + other.b)

        def __mul__(self, k):
            return V(self.a * k, self.b * k)

        __rmul__ = __mul__

        def __neg__(self):
            return V(-self.a, -self.b)

        def __lt__(self, other):
            return self.b < other.b

    def f(u, v):
        w = u + v * 2 + 3 * -u
        w += v
        return (*w, *V(1, 2) + V(3, 4), V(1, 5) < V(2, 0))

    return around(wrap(f), args=(V(X, X * 2), V(X * 3, X)))
