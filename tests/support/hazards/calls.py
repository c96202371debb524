"""Turns a function and some calls of it into a test.

Every call is made twice, on copies, with and without `@kernel`. The results, their memory order,
what they share with the arguments, the arguments afterwards, the type of any exception and the
categories of any warnings must agree.
"""

import warnings

import numpy as np

import accel
from accel.measuring.copying import faithful_copy
from tests.support.hazards.record import assert_compiles_as_recorded
from tests.support.oracle import assert_same


def compiled_for(*calls, exact=False):
    """Each call that returns must run wholly compiled. A call is a tuple, or a sole argument."""
    return lambda function: _as_test(function, calls, True, exact)


def right_for(*calls, exact=False):
    """NumPy may run any of the calls, but what does compile is held to its `record`."""
    return lambda function: _as_test(function, calls, False, exact)


def _as_test(function, calls, compiled, exact):
    def test():
        fast = accel.kernel(function)
        for number, call in enumerate(calls * 2):
            args = call if type(call) is tuple else (call,)
            fallbacks = fast.cache_info().fallbacks
            want, got = observe(function, args), observe(fast, args)
            assert_same(want, got, exact=exact, at=f"call {number}")
            if compiled and not want["error"] and fast.cache_info().fallbacks > fallbacks:
                raise AssertionError(f"call {number} fell back:\n{fast.explain(*args)}")
        if not compiled and function.__module__:  # a generated case has no name to go by
            assert_compiles_as_recorded(function, [fast])

    test.__name__, test.__doc__ = function.__name__, function.__doc__
    test.is_recorded = not compiled
    return test


def observe(function, args):
    args, result, error = faithful_copy(args), None, None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*args)
        except Exception as raised:
            error = type(raised).__name__
    made = _arrays(result)
    known = _arrays(args) + made
    return {
        "error": error,
        "result": result,
        "arguments": args,
        "warnings": " ".join(sorted({w.category.__name__ for w in caught})),
        "flags": [(a.flags.c_contiguous, a.flags.f_contiguous, a.flags.writeable) for a in made],
        "sharing": [(a is b, np.shares_memory(a, b)) for a in made for b in known],
    }


def _arrays(value):
    if isinstance(value, tuple | list):
        return [array for item in value for array in _arrays(item)]
    return [value] if isinstance(value, np.ndarray) else []
