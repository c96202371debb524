"""Random draws, with the very stream of NumPy's generators and of Python's.

A generator's state is an array that the program writes, so order, liveness and undoing need nothing
more. `methods` is the way in; this module only tells, cheaply, whether to import that.
"""

from __future__ import annotations

import types
from typing import Any

from tracer.python.state.objects import Outside
from tracer.python.state.outside import is_foreign
from tracer.python.state.scopes import Function

_MODULES = ("numpy.random", f"{__name__}.")


def is_random(thing: Any) -> bool:
    """Whether a class or a function comes from NumPy's `random`, Python's, or this package."""
    module = thing.__module__
    if module == "random":
        return is_foreign(thing)
    return type(module) is str and module.startswith(_MODULES)


def may_draw(callee: Any) -> bool:
    if type(callee) is Function:
        return is_random(callee.value)
    if type(callee) is not Outside:
        return type(callee) is type and is_random(callee)
    if type(callee.value) is types.BuiltinFunctionType:
        return is_random(type(callee.value.__self__))
    return type(callee.value).__name__ == "cython_function_or_method" and is_random(callee.value)


def is_walked(function: types.FunctionType) -> bool:
    """Python's distributions are walked as they stand, down to `random` and `getrandbits`."""
    return function.__code__.co_qualname.startswith("Random.") and is_random(function)
