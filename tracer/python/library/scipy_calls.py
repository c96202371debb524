"""Calls of SciPy's functions that have an equivalent."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from tracer.arrays import Array
from tracer.arrays.values.scalars import static_int
from tracer.python import scipy_equivalents
from tracer.python.state.objects import MISSING, Builtin, Instance, describe
from tracer.python.state.scopes import Function
from tracer.python.state.walker import Walker
from tracer.traces.guards import Is
from tracer.traces.refusals import Unsupported, Why


def equivalent_of(function: Any) -> Any:
    """Or None."""
    package = function.__module__.split(".")[1]
    if package not in scipy_equivalents.PACKAGES:
        return None
    return import_module(f"{scipy_equivalents.__name__}.{package}").EQUIVALENTS.get(function)


def call(w: Walker, callee: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Or MISSING."""
    if w.dialect or w.outside.lazy or (equivalent := equivalent_of(callee.value)) is None:
        return MISSING
    w.outside.guard(Is, callee.source, callee.value)  # many have one decorator's code
    try:
        inspect.signature(equivalent).bind(*args, **kwargs)
    except TypeError:
        return MISSING
    try:
        return w.call_own(equivalent, *args, **kwargs)
    except Unsupported as error:
        if type(error) is not Unsupported or error.why is Why.UNPAID:
            raise
        raise Unsupported(f"this call of {describe(callee)}", Why.CALL) from None


def _stand_in(w: Walker, kind: type, /, **attributes: Any) -> Instance:
    """No result can hold a Builtin."""
    return Instance(kind, {**attributes, " inside": Builtin(_stand_in)})


def _each_position(w: Walker, array: Array) -> tuple[Any, ...]:
    """As constants, so that a loop over them is unrolled."""
    return tuple(itertools.product(*(range(static_int(n)) for n in array.shape)))


IMPLEMENTATIONS: dict[Any, Any] = {
    scipy_equivalents.stand_in: _stand_in,
    scipy_equivalents.each_position: _each_position,
}
