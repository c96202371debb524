"""`int`, `float` and `complex`, and the arguments of other functions that want one number."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tracer import arrays
from tracer.arrays import Array
from tracer.arrays.values.scalars import is_number, scalar
from tracer.ir import ops
from tracer.ir.expr import apply
from tracer.python.containers import conversion
from tracer.python.control import branches, unions
from tracer.python.operations import arithmetic
from tracer.python.state.objects import MISSING, describe, real_type
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported


def on_number(w: Walker, value: Any, operation: Callable[[Any], Any]) -> Any:
    """Apply a function that wants one number of any type, which a 0-d array can stand for."""

    def attempt() -> Any:
        number = unions.single(w, unions.by_value(w, value))
        if isinstance(number, Array):
            if number.ndim:
                raise Unsupported("an array where a number is expected")
            number = arrays.item(number)
        if number is None:
            w.fail(TypeError, "a number is expected, not 'NoneType'")
        if not (is_number(number) or arithmetic.is_python_number(number)):
            raise Unsupported(f"a number is expected, not {describe(number)}")
        return operation(number)

    return branches.for_each_type(w, attempt)


def _exactly(result: Any, kind: type) -> Any:
    if real_type(result) is not kind:
        raise Unsupported(f"a conversion to {kind.__name__} that gives {describe(result)}")
    return result


def make_int(w: Walker, value: Any = 0, *base: Any) -> Any:
    if base or type(value) in (str, bytes):
        return conversion.on_constants(w, int, (value, *base), {})
    if own := w.special_method(value, "__int__"):
        return _exactly(w.call(own, (), {}), int)
    return on_number(w, value, partial(arithmetic.to_int, w))


def make_float(w: Walker, value: Any = 0.0) -> Any:
    if type(value) in (str, bytes):
        return w.compute(float, value)
    if own := w.special_method(value, "__float__"):
        return _exactly(w.call(own, (), {}), float)
    return on_number(w, value, partial(arithmetic.to_float, w))


def make_complex(w: Walker, real: Any = 0, imag: Any = MISSING) -> Any:
    if imag is MISSING:
        return on_number(
            w, real, lambda z: scalar(arithmetic.as_inexact(w, z, arithmetic.COMPLEX), complex)
        )
    parts = [arithmetic.as_inexact(w, make_float(w, part)) for part in (real, imag)]
    return scalar(apply(ops.COMPLEX, parts, arithmetic.COMPLEX), complex)
