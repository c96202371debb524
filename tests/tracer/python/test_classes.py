"""A change to a class is seen by the next call."""

import abc

import numpy as np

from accel import kernel

X = np.arange(3.0)


def assert_sees(change, function, *args):
    fast = kernel(function, strict=True)
    before = function(*args)
    assert [fast(*args) for _ in range(3)] == [before] * 3
    change()
    assert fast(*args) == function(*args) != before


def test_a_new_name():
    class Old:
        pass

    assert_sees(lambda: setattr(Old, "__name__", "New"), lambda v: type(v).__name__, Old())
    assert_sees(lambda: setattr(Old, "__qualname__", "New"), lambda: f"{Old}")


def test_new_bases():
    first, second = type("First", (), {}), type("Second", (), {})
    child = type("Child", (first,), {})
    assert_sees(
        lambda: setattr(child, "__bases__", (second,)), lambda v: isinstance(v, first), child()
    )


def test_registering_with_an_abstract_class():
    abstract = abc.ABCMeta("Abstract", (), {})
    assert_sees(lambda: abstract.register(np.ndarray), lambda x: isinstance(x, abstract), X)


def test_an_operator_that_a_base_class_lacked():
    class Base:
        pass

    class Number(Base):
        def __add__(self, other):
            return 1

    def updated(v):
        v += 1
        return v

    assert_sees(lambda: setattr(Base, "__iadd__", lambda self, other: 2), updated, Number())


def test_a_constructor_that_a_class_lacked():
    class Box:
        size = 1

    def initialise(self):
        self.size = 2

    assert_sees(lambda: setattr(Box, "__init__", initialise), lambda: Box().size)
