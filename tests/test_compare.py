import numpy as np
import pytest

import accel
from accel import kernel

x = np.linspace(0, 1, 1000)


def test_it_checks_and_times_a_kernel_or_a_plain_function():
    def f(x, *, function):
        return np.exp(x) * function

    for subject in f, kernel(f):
        c = accel.compare(subject, x, function=2.0)
        assert (c.matches, c.fell_back) == (True, False)
        assert c.speedup == c.numpy_seconds / c.kernel_seconds
        assert "f: matches NumPy" in str(c)


def test_it_works_on_copies_that_still_overlap():
    def f(a, b):
        a += 1
        return 1 // int(b[0])  # zero, unless the write to `a` reached it

    memory = np.zeros(9)
    assert accel.compare(f, memory[:-1], memory[1:]).matches
    assert not memory.any()


def test_it_reports_a_difference_in_an_argument():
    calls = []

    def unrepeatable(a):
        calls.append(None)
        a[2] = len(calls)

    c = accel.compare(unrepeatable, np.zeros(4))
    assert (c.matches, c.fell_back) == (False, True)
    assert "args[0] differs in 1 elements: [2] is 2.0, expected 1.0" in str(c)


def test_both_see_the_same_random_numbers_and_the_state_is_put_back():
    np.random.seed(1)
    assert accel.compare(lambda x: x * 2 + np.random.random(x.size), x).matches
    assert np.random.random() == np.random.RandomState(1).random()


def test_a_method_runs_on_a_copy_of_its_object():
    class Counter:
        def __init__(self):
            self.total = np.zeros(1000)

        @kernel
        def add(self, x):
            self.total[:] += x

    counter = Counter()
    assert accel.compare(counter.add, x).matches
    assert not counter.total.any()


def test_an_error_of_the_plain_function_is_raised():
    with pytest.raises(ValueError, match="broadcast"):
        accel.compare(lambda a, b: a + b, x, x[:3])
