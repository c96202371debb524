"""Tracing runs none of the user's code, however a class hooks into Python."""

import abc
import contextlib
import enum
import linecache

import numpy as np
import pytest

from tracer.python import trace
from tracer.traces.refusals import Unsupported
from tracer.traces.trace import History

RAN = []
HOOKS = """eq ne lt hash bool len iter contains getitem call index int float add radd mul neg
    str repr format getattr getattribute array instancecheck subclasscheck get""".split()  # noqa: SIM905


def hooks(base, but=()):
    """Methods that note their calls. They are not functions, so the walker cannot enter them."""

    def hook(name):
        def method(*args):
            RAN.append(name)
            return getattr(base, name)(*args)

        return method

    return {f"__{name}__": hook(f"__{name}__") for name in HOOKS if name not in but}


class Shown(enum.Enum):
    ONE = 1

    def __str__(self):
        RAN.append("__str__")
        return "one"


class Duck(abc.ABC):  # noqa: B024
    @classmethod
    def __subclasshook__(cls, other):
        RAN.append("__subclasshook__")
        return False


class Subscripted:
    def __class_getitem__(cls, key):
        RAN.append("__class_getitem__")

    @property
    def dtype(self):
        RAN.append("dtype")


class Claims:
    @property
    def __class__(self):
        RAN.append("__class__")
        return tuple


SUBJECTS = {
    "object": type("Spy", (), hooks(object))(),
    "class": type("Meta", (type,), hooks(type))("Spied", (), {}),
    "instance": type("Meta", (type,), hooks(type, ["call"]))("Spied", (), {})(),
    "float": type("Number", (float,), hooks(float))(1),
    "scalar": type("Scalar", (np.float64,), hooks(np.float64))(1),
    "tuple": type("Items", (tuple,), hooks(tuple))((1, 2)),
    "dict": type("Table", (dict,), hooks(dict))(),
    "str": type("Text", (str,), hooks(str))("f8"),
    "enum": Shown.ONE,
    "abc": Duck,
    "generic": Subscripted,
    "claims": Claims(),
}
USES = """v; x + v; v + x; -v; v == 1; 1 if v else 2; len(v); v[0]; x[v]; v(); v.a; [*v]; 1 in v
    v in (1, 2); {1: 2}[v]; {v: 1}; f'{v}'; str(v); '%s' % v; float(v); range(v); x.astype(v)
    np.array([v]); np.zeros(v); isinstance(x, v); isinstance(v, float); hasattr(v, 'a')
    type(v).__name__; np.isscalar(v); max(v, v); (v, 1) == (1, v); v if x[0] else 1
    [v for _ in range(len(x))]""".replace("\n", ";").split(";")


@pytest.mark.parametrize("subject", SUBJECTS)
def test_tracing_runs_no_hook(subject):
    found = {}
    for use in map(str.strip, USES):
        source, name, scope = f"def f(x, v):\n    return {use}\n", f"<use {use}>", {"np": np}
        linecache.cache[name] = len(source), None, source.splitlines(True), name
        exec(compile(source, name, "exec"), scope)
        RAN.clear()
        with contextlib.suppress(Unsupported):
            trace(scope["f"], (np.ones(3), SUBJECTS[subject]), {}, History())
        if RAN:
            found[use] = set(RAN)
    assert found == {}
