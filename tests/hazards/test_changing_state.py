"""State that changes between calls."""

import importlib.util
import math
import pathlib
import tempfile
import types

import numpy as np

from tests.support.hazards.cases import may_fall_back, must_compile
from tests.support.hazards.data import N, positives

_GAIN = 2.0
_TABLE = np.ones(N)


def _helper(x):
    return x + 1.0


@must_compile
def test_global_rebound(wrap):
    """A rebound global is read afresh, also when its type changes."""
    global _GAIN

    def f(x):
        return x * _GAIN

    f = wrap(f)
    x, seen, saved = np.arange(N), [], _GAIN
    try:
        for value in (2.0, 3.0, 3, positives(0)):
            _GAIN = value
            seen.append(f(x))
    finally:
        _GAIN = saved
    return tuple(seen)


@must_compile
def test_global_array_mutated(wrap):
    """Changes inside a global array are seen, also through work on it alone."""

    def f(x):
        return x * _TABLE, x + np.sqrt(_TABLE).sum(), x * _TABLE[500]

    f = wrap(f)
    x = positives(0)
    try:
        first = f(x), f(x)
        _TABLE[500] = 49.0
        return first, f(x)
    finally:
        _TABLE[500] = 1.0


@must_compile
def test_closure_cell_changed(wrap):
    """A closure variable is read at each call."""
    shift = 0

    def f(x):
        return x + shift

    f = wrap(f)
    x, seen = positives(0), []
    for value in (0, 1, 2.5):
        shift = value
        seen.append(f(x))
    return tuple(seen)


@must_compile
def test_method_reads_attributes(wrap):
    """A decorated method binds self and sees changed instance and class attributes."""

    class Model:
        offset = 1.0

        def __init__(self, gain):
            self.gain = gain

        def f(self, x):
            return x * self.gain + self.offset

        f = wrap(f)

    one, other, x = Model(2.0), Model(3.0), positives(0)
    seen = [one.f(x), other.f(x)]
    one.gain = 5.0
    seen.append(one.f(x))
    Model.offset = 9.0
    return (*seen, one.f(x))


@may_fall_back
def test_method_writes_attributes(wrap):
    """Attributes that a method sets hold real values after every call."""

    class Stepper:
        def __init__(self):
            self.state, self.steps = np.zeros(N), 0

        def f(self, x):
            self.state = self.state * 0.5 + x
            self.steps += 1

        f = wrap(f)

    stepper = Stepper()
    for seed in range(3):
        stepper.f(positives(seed))
    return stepper.state, stepper.steps


@must_compile
def test_helper_replaced(wrap):
    """Rebinding a helper of a helper, or swapping its code, takes effect."""
    global _helper

    def middle(x):
        return _helper(x) * 2

    def f(x):
        return middle(x) + 1

    f = wrap(f)
    x, saved = positives(0), _helper
    try:
        seen = [f(x)]
        _helper = types.FunctionType((lambda x: x * 10.0).__code__, globals())
        seen.append(f(x))
        _helper.__code__ = (lambda x: x * x).__code__
        return (*seen, f(x))
    finally:
        _helper = saved


@must_compile
def test_helper_file_edited(wrap):
    """An unchanged function picks up the edit of a helper in another file."""
    seen = []
    with tempfile.TemporaryDirectory() as folder:
        paths = [pathlib.Path(folder, name) for name in ("outer.py", "inner.py")]
        paths[0].write_text("def f(x):\n    return inner.step(x) * 2\n")
        for body in ("x + 1", "x * x + 20"):
            paths[1].write_text(f"def step(x):\n    return {body}\n")
            modules = []
            for path in paths:
                spec = importlib.util.spec_from_file_location(path.stem, path)
                modules.append(importlib.util.module_from_spec(spec))
                spec.loader.exec_module(modules[-1])
            modules[0].inner = modules[1]
            f = wrap(modules[0].f)
            seen.extend(f(positives(seed)) for seed in (0, 1))
    return tuple(seen)


@must_compile
def test_redefined_without_source(wrap):
    """Functions with one name, one line number and no source file stay distinct."""
    seen = []
    for model in (lambda x: x * 2.0, lambda x: x * 3.0, lambda x: x + 3.0):
        code = model.__code__.replace(co_filename="<stdin>", co_name="f")
        f = wrap(types.FunctionType(code, {"__name__": "__main__"}))
        seen.extend(f(positives(seed)) for seed in (0, 1))
    return tuple(seen)


@must_compile
def test_default_arguments(wrap):
    """A default array keeps what was written to it, from inside or outside."""
    store = np.zeros(N)

    def f(x, total=store, gain=2.0):
        total += x * gain
        return total + 0.5

    f = wrap(f)
    x = positives(0)
    seen = [f(x), f(x)]
    store[:] = 100
    return (*seen, f(x), f(x, gain=3.0), f(x, np.zeros(N)), store)


@must_compile
def test_scalar_changes_every_call(wrap):
    """Two hundred values of a scalar each give their own result, without a long wait."""

    def f(x, t, i):
        return x * math.exp(-t) + t * t + i

    f = wrap(f)
    x = positives(0)
    return (np.stack([f(x, i * 0.01, i) for i in range(200)]),)


@may_fall_back
def test_global_random_state(wrap):
    """Each call draws new numbers from the global stream and advances it."""

    def f(x):
        return x + np.random.random(N)

    f = wrap(f)
    x, saved = positives(0), np.random.get_state()
    try:
        np.random.seed(7)
        return f(x), f(x), f(x), np.random.random()
    finally:
        np.random.set_state(saved)
