"""Changes to objects from outside: attributes, entries, globals, cells and lists."""

import contextlib
import dataclasses
import threading
import types
import warnings

import numpy as np
import pytest

from accel import FallbackError, kernel
from tests.support.walking import Walked, agrees, outcome
from tracer.ir.program import For
from tracer.traces.refusals import Unsupported

X = np.array([0.5, -1.0, 2.0, 3.5, -0.25, 1.0, 4.0])
Y = np.linspace(-2, 3, 11)
COUNT = 0


class Box:
    def __init__(self, **fields):
        vars(self).update(fields)


def test_numbers_are_carried_round_a_loop():
    def f(s, x):
        for v in x:
            s.n += 1
            s.mean += (v - s.mean) / s.n
            if v > s.peak:
                s.peak, s.at = v, s.n
        return s.n

    calls = [(Box(n=n, mean=0.0, peak=peak), x) for n, peak, x in [(0, 0.0, X), (5, 9.0, Y)]]
    walked = agrees(f, *calls, exact=True)
    assert len(walked.traces) == walked.count(For) == 1


def test_a_field_that_starts_as_none():
    def f(s, rows):
        for row in rows:
            s.total = row * 1.0 if s.total is None else s.total + row
            s.last = row

    rows = np.outer(X, Y)
    agrees(f, (Box(total=None, last=None), rows), (Box(total=Y), rows), (Box(total=None), rows[:0]))


def test_a_field_that_is_only_written_does_not_specialise():
    def f(s, x):
        for k in range(len(x)):
            if x[k] > 3.2:
                s.rest = x[k:]

    assert len(agrees(f, (Box(), X), (Box(rest="a"), X), (Box(), Y), (Box(rest=X), Y)).traces) == 1


def test_a_field_that_may_be_missing():
    def f(s, x):
        for v in x:
            if v > 0 and not hasattr(s, "first"):
                s.first = v
            s.sum = getattr(s, "sum", 0.0) + v
        return s.first

    agrees(f, (Box(), X), (Box(), -abs(X)), (Box(first=1, sum=2.0), X))


def test_a_field_that_is_written_on_one_path_and_then_read():
    def f(s, x):
        if x[0] > 0:
            s.a = x[1]
        return s.a

    agrees(f, (Box(a=X[3]), X), (Box(a=X[3]), Y), (Box(), Y))


def test_a_default_in_the_class_is_not_copied_unless_it_is_set():
    class Counter(Box):
        hits = 0

    def f(s, x):
        for v in x:
            if v > 3.2:
                s.hits += 1

    agrees(f, (Counter(), X), (Counter(), Y), (Counter(hits=4), X))


def test_new_attributes_come_in_the_order_of_the_run():
    def f(s, x):
        for v in x:
            if v > 0:
                s.up = v
            else:
                s.down = v

    agrees(f, (Box(), X), (Box(up=0, down=0), Y))
    agrees(f, (Box(), X), (Box(), Y), may_rerun=True)


def test_two_names_for_one_object():
    def f(a, b):
        a.v += 1
        b.v *= 2
        a.w, b.u = b.u, a.w
        return a.v

    one, shared = Box(v=1, w=X, u=Y), Box(v=3, w=X, u=Y)
    agrees(f, (one, shared), (one, one), (shared, one))
    walked, twin = Walked(f), Box()
    walked(one, Box(v=3, w=X, u=Y))
    twin.__dict__ = vars(shared)
    assert walked(shared, twin) == 8


def test_many_objects_are_told_apart():
    def f(items):
        for item in items:
            item.v += 1.0

    boxes = [Box(v=float(k)) for k in range(20)]
    agrees(f, (boxes,), ([*boxes[:-1], boxes[3]],))


def test_identity_is_kept():
    def f(s, x, n):
        for _ in range(n):
            s.old, s.new = s.new, s.old
        s.a = s.b = x * 2
        s.given, s.me = x, s
        s.log.append(s.a)
        return s.a, s.log

    s = Box(old=X, new=(other := -X), log=(log := []))
    result = Walked(f)(s, X, 5)
    assert result[0] is s.a is s.b is log[0] and result[1] is log
    assert s.given is X and s.me is s and s.new is X and s.old is other


@pytest.mark.parametrize("at", [[0, 1, 2], [0, 1, 99, 2]])
def test_the_state_after_an_exception(at):
    def f(s, at):
        for k in at:
            s.x[k] += 1
            s.n += 1
            s.log.append(k)
        if s.n > 4:
            raise ValueError("too many")

    at = np.array(at)
    agrees(f, (Box(x=X, n=0, log=[]), at), (Box(x=X, n=3, log=[1]), at))
    s, want = Box(x=X.copy(), n=3, log=[]), Box(x=X.copy(), n=3, log=[])
    for function, state in (kernel(f, strict=True), s), (f, want):
        with pytest.raises((IndexError, ValueError)):
            function(state, at)
    assert (s.n, s.log, s.x.tolist()) == (want.n, want.log, want.x.tolist())


def test_globals():
    def f(x):
        global COUNT
        for v in x:
            COUNT += int(v > 0)
        return helper()

    def helper():
        return COUNT

    start, walked = COUNT, Walked(f)
    assert [walked(X), walked(X), walked(X), COUNT] == [start + k for k in (5, 10, 15, 15)]
    assert len(walked.traces) == 1


def test_cells():
    def make():
        total = 0.0

        def add(x):
            nonlocal total
            for v in x:
                total += float(v)

        return add, lambda: total

    def f(add, read, x):
        add(x)
        return read()

    walked, (add, read), (other, _) = Walked(f), make(), make()
    assert [walked(add, read, X), walked(other, read, X), walked(add, read, X)] == [
        9.75,
        9.75,
        19.5,
    ]


def test_a_module_and_a_class_hold_fields_too():
    module = types.ModuleType("settings")
    module.level = 1

    class Counted:
        made = 0

        def __init__(self):
            Counted.made += 1
            self.number = self.made

    def f(n):
        for _ in range(n):
            module.level += Counted().number

    walked = Walked(f)
    walked(5), walked(6)
    assert (Counted.made, module.level) == (11, 67)


def test_a_dict_of_parameters():
    def f(p, x, n):
        for _ in range(n):
            p["w"] = p["w"] - p["rate"] * x
            p["t"] += 1
        return sum(p.values())

    agrees(f, ({"w": X, "rate": 0.5, "t": 0}, X, 6), ({"w": Y, "rate": 0.1, "t": 3}, Y, 0))


def test_a_dict_that_gains_and_loses_keys():
    def f(p, q, x):
        p["new"] = p.pop("old") + x
        p.setdefault("rate", 2)
        p.update(t=len(q))
        return p, list(q)

    given = {"old": 1.0, "t": 0}
    agrees(f, (given, {"t": 1}, X), (given, given, X), ({}, {}, X))
    assert Walked(f)(given, {}, X)[0] is given


def test_a_dict_that_is_also_a_namespace_is_refused():
    def f(s, names):
        s.b = 1
        return len(names)

    walked, s = Walked(f), Box(a=1)
    assert walked(Box(a=1), {"a": 1}) == 1
    with pytest.raises(Unsupported, match="namespace"):
        walked(s, vars(s))


def test_appending_does_not_read_the_list():
    def f(log, other, x):
        for v in x:
            if v > 0:
                log.append(v)
        other.extend([1, "a"])
        other += [x]

    walked = agrees(f, ([], [], X), ([None] * 999, ["b"], Y))
    assert len(walked.traces) == 1
    assert Walked(lambda a, b: (a.append(1), b.append(2), a.append(3), len(b)))(*[[]] * 2)[3] == 3


def test_the_length_and_the_end_of_a_list_that_grows():
    def f(log, n):
        before = len(log)
        for _ in range(n):
            log.append(log[-1] + log[-2] / len(log))
        return before, log[-1]

    calls = ([1.0, 2.0], 40), ([0.5] * 500, 50), ([3.0] * 7, 1), ([3.0] * 8, 0), ([1.0], 3)
    assert len(agrees(f, *calls[:2], exact=True).traces) == 1
    agrees(f, *calls, exact=True)


def test_a_list_that_is_read_and_changed():
    def f(weights, log, n):
        for _ in range(n):
            for k in range(len(weights)):
                weights[k] = weights[k] * 0.5
            log.append(float(weights[0].sum()))
        return sum(log), weights.pop(), weights

    agrees(f, ([X, Y], [], 40), ([X, Y], [1.0], 50))


def test_setters_descriptors_and_hooks():
    class Doubled:
        def __get__(self, owner, kind):
            return owner._d

        def __set__(self, owner, value):
            owner._d = 2 * value

    class Gauge(Box):
        d = Doubled()
        level = property(lambda self: self._level, lambda self, v: setattr(self, "_level", abs(v)))

    class Logged(Box):
        def __setattr__(self, name, value):
            super().__setattr__(name, value)
            object.__setattr__(self, "writes", self.writes + 1)

    def f(gauge, logged, x):
        for v in x:
            gauge.level -= v
            gauge.d = logged.v = gauge.level
        return gauge.d

    agrees(f, (Gauge(_level=1.0, _d=0.0), Logged(writes=0), X))


def test_slots_and_frozen_objects():
    @dataclasses.dataclass(slots=True)
    class Slotted:
        a: float

    @dataclasses.dataclass(frozen=True)
    class Frozen:
        a: float

    def f(s):
        s.a += 1.0

    agrees(f, (Slotted(1.0),), (types.SimpleNamespace(a=2.0),))
    with pytest.raises(dataclasses.FrozenInstanceError):
        kernel(f)(Frozen(1.0))


def test_a_property_that_takes_the_place_of_a_field():
    class Plain:
        pass

    def f(s):
        s.a = 1

    walked, s = Walked(f), Plain()
    walked(s)
    Plain.a = property(None, lambda self, v: setattr(self, "b", v))
    walked(s)
    assert s.b == 1


def test_a_warning_does_not_repeat_the_changes():
    @kernel(strict=True)
    def f(s, x):
        s.n += 1
        s.log.append(s.n)
        return np.log(x)

    s = Box(n=0, log=[])
    for _ in range(3):
        with pytest.warns(RuntimeWarning, match="log"):
            f(s, X)
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        f(s, X)
    assert (s.n, s.log) == (4, [1, 2, 3, 4])
    with pytest.raises(ValueError, match="no C form"):
        f.explain(s, X).code("c")


@pytest.mark.parametrize("sets_it_too", [False, True])
def test_a_loop_that_another_thread_stops(sets_it_too):
    def f(s):
        s.running = True
        while s.running:
            s.turns += 1
            if sets_it_too and s.turns > 10**15:
                s.running = False

    with contextlib.ExitStack() as stack:
        stack.callback((done := threading.Event()).set)
        threading.Thread(target=done.wait).start()
        with pytest.raises(FallbackError, match="waits for"):
            kernel(f, strict=True)(Box(turns=0))


class Scratchpad:
    def __init__(self):
        self.old, self.kept = 1.0, 2.0


def test_deleting_attributes():
    def tidy(pad, x):
        for value in x:
            pad.temporary = value
            if value > 1:
                del pad.old
            pad.kept += pad.temporary
            del pad.temporary
        return hasattr(pad, "old")

    def renew(pad):
        del pad.old
        pad.old = 3.0

    for x in ([0.5], [0.5, 2.0], [2.0, 2.0]):
        ours, theirs, x = Scratchpad(), Scratchpad(), np.array(x)
        want, got = outcome(tidy, (theirs, x)), outcome(Walked(tidy), (ours, x))
        assert want[:2] == got[:2] and vars(want[2][0]) == vars(got[2][0])
    Walked(renew)(pad := Scratchpad())
    assert [*vars(pad).items()] == [("kept", 2.0), ("old", 3.0)]
