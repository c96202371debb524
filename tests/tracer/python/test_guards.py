import collections
import dataclasses
import enum
import functools
import types

import numpy as np
import pytest

from tests.support.oracle import assert_same
from tests.support.walking import Walked, agrees
from tracer.traces.guards import Holds
from tracer.traces.refusals import Unsupported

X = np.arange(5.0)
GAIN = 2.0
Point = collections.namedtuple("Point", "x y", defaults=(1.5,))


class Mode(enum.Enum):
    ADD = 1
    SCALE = 2


@dataclasses.dataclass
class Settings:
    gain: float = 2.0
    mode: Mode = Mode.ADD
    tags: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.double = 2 * self.gain


class Base:
    offset = 1

    def __init__(self, gain):
        self.__gain = gain

    @property
    def gain(self):
        return self.__gain

    def apply(self, x):
        return x * self.gain + self.offset

    @staticmethod
    def twice(x):
        return 2 * x

    @classmethod
    def shifted(cls, x):
        return x + cls.offset


class Derived(Base):
    def __call__(self, x):
        return self.twice(self.apply(x)) + self.shifted(x)

    def apply(self, x):
        return super().apply(x) - 3


@dataclasses.dataclass(slots=True, frozen=True)
class Slotted:
    gain: float


def has_holds(walked):
    return any(isinstance(g, Holds) for traced in walked.traces for g in traced.guards.checks)


def scaler(gain):
    return lambda x, offset=gain: x * gain + offset


@pytest.mark.parametrize(
    ("make", "use"),
    [
        (Settings, lambda p, x: x + p.double if p.mode is Mode.ADD else x * p.mode.value),
        (Slotted, lambda p, x: x * p.gain),
        (Point, lambda p, x: x * p.x + p[-1] + p._replace(y=3).y),
        (lambda v: {"gain": v, "other": object}, lambda p, x: x * p["gain"] + p.get("no", 1)),
        (lambda v: [v, (v, X)], lambda p, x: x * p[0] + p[1][1] + len(p)),
        (lambda v: types.SimpleNamespace(a=Slotted(v)), lambda p, x: x * p.a.gain),
        (Derived, lambda p, x: p(x)),
        (lambda v: Derived(v).apply, lambda p, x: p(x)),
        (lambda v: functools.partial(np.multiply, v), lambda p, x: p(x)),
    ],
)
def test_fresh_objects_with_new_numbers_share_a_trace(make, use):
    walked = Walked(use)
    for value in (2.0, 3.0, -0.5):
        assert_same(use(make(value), X), walked(make(value), X))
    assert len(walked.traces) == 1
    assert not has_holds(walked)


def test_numbers_in_closures_are_generalised_once_they_vary():
    walked = agrees(lambda f, x: f(x), *((scaler(v), X) for v in (1.0, 1.0, 2.0, 3.0, 4.0)))
    assert len(walked.traces) == 2


def test_changes_outside_are_seen(monkeypatch):
    model = Derived(2.0)

    def f(x, scale=3.0):
        return model(x) * GAIN * scale + abs(x) + np.exp(x)

    walked = Walked(f)
    changes = [
        lambda: None,
        lambda: monkeypatch.setitem(globals(), "GAIN", 5),
        lambda: monkeypatch.setitem(globals(), "abs", np.negative),
        lambda: monkeypatch.setattr(Base, "offset", 7),
        lambda: monkeypatch.setattr(Base, "gain", property(lambda self: 0.5)),
        lambda: monkeypatch.setattr(Base, "apply", lambda self, x: x),
        lambda: monkeypatch.setattr(np, "exp", np.sin),
        lambda: setattr(model, "twice", lambda x: 9 * x),
        lambda: setattr(f, "__defaults__", (4.0,)),
    ]
    for change in changes:
        change()
        assert_same(f(X), walked(X))


def test_what_is_only_passed_on_is_not_guarded():
    def f(x, log, n):
        return x + 1, log, n

    walked = Walked(f)
    for log, n in (([], 1), ([1, 2], 10**30), (print, "text")):
        result = walked(X, log, n)
        assert result[1] is log
        assert result[2] is n
    assert len(walked.traces) == 1


def test_objects_made_inside():
    def f(x, gain):
        settings, model = Settings(gain, tags=["a"]), Derived(gain)
        settings.gain += x.sum()
        return settings, Point(model(x)), Slotted(gain).gain, Settings().tags, dict(a=1, **{"b": x})

    agrees(f, (X, 2.0), (X, 3))


def test_updating_an_outside_array_in_place_is_no_side_effect():
    def f(state, named, x):
        state.u += x
        named["v"] *= 2

    agrees(f, (types.SimpleNamespace(u=X + 1), {"v": X + 2}, X))


def test_identity_of_arguments():
    walked = Walked(lambda a, b: a is b)
    assert [walked(*pair) for pair in ((X, X), (X, X + 0), (X, X))] == [True, False, True]
    walked = Walked(lambda a, b: a is b)
    assert [walked(*pair) for pair in ((X, X + 0), (X, X))] == [False, True]


def test_a_kernel_is_walked_as_its_plain_function():
    inner = Walked(lambda x: x * 2)
    assert_same(X * 2 + 1, Walked(lambda x: inner(x) + 1)(X))
    assert not inner.traces


def test_local_imports_and_type_tests():
    def f(x, s):
        import math as m

        from numpy.linalg import LinAlgError

        kinds = isinstance(s, int | float), type(x).__name__, np.isscalar(s), callable(s)
        return m.pi * x, kinds, issubclass(LinAlgError, ValueError), np.finfo(x.dtype).eps, f"{s}!"

    agrees(f, (X, 1), (X.astype("f4"), np.float32(2)), (X, "a"))


def _printing(x):
    print(x)


def _random(x, log):
    return np.random.bytes(8)


def _strict_errors(x, log):
    with np.errstate(all="raise"):
        return x + 1


@pytest.mark.parametrize(
    "function",
    [lambda x, log: _printing(x), _random, _strict_errors],
)
def test_side_effects_are_refused_and_never_run(function, capsys):
    log, state = [], np.random.get_state()[2]
    with pytest.raises(Unsupported) as caught:
        Walked(function)(X, log)
    assert caught.value.frames[0][0] is function
    assert caught.value.guards.positional == 2
    assert (log, Base.offset, GAIN, capsys.readouterr().out) == ([], 1, 2.0, "")
    assert np.random.get_state()[2] == state


def test_frames_lead_to_the_innermost_node():
    def f(x):
        for _ in range(100):
            x = [_printing(x + 1) for _ in range(2)]

    with pytest.raises(Unsupported, match="print") as caught:
        Walked(f)(X)
    assert [(g, node.func.id) for g, node in caught.value.frames] == [
        (f, "_printing"),
        (_printing, "print"),
    ]


@pytest.mark.parametrize(
    "array",
    [np.ma.masked_array(X), X.astype(object), X.astype("S3"), X.astype(X.dtype.newbyteorder())],
)
def test_foreign_arrays_are_refused_under_guards_that_plain_ones_fail(array):
    from tracer.traces.replay import bind

    with pytest.raises(Unsupported) as caught:
        Walked(lambda x: x + 1)(array)
    assert bind(caught.value.guards, (array,), {})
    assert not bind(caught.value.guards, (X,), {})
