"""Reading a name, which on some paths may be unbound, or hold what no join could carry."""

from __future__ import annotations

from typing import Any

from tracer.building.exit_values import raising
from tracer.python.control import unions
from tracer.python.numbers.integers import opposite
from tracer.python.state.objects import Conflict, Union
from tracer.python.state.variables import UNBOUND, Unbound
from tracer.python.state.walker import Unroll, Walker
from tracer.traces.refusals import Unsupported


def usable(w: Walker, held: Any) -> Any:
    """What a variable holds, as a value."""
    if type(held) is Conflict:
        raise Unroll(held.reason, held.loop)
    return unions.narrow(w, w.outside.look(held))


def load(w: Walker, name: str) -> Any:
    variable = w.scope.find(name)
    if variable is None:
        try:
            is_global = name in w.scope.declared_global
            return w.outside.free_name(w.scope.call.home, name, is_global=is_global)
        except (KeyError, ValueError):
            raise Unsupported(
                f"the name {name!r} is not defined", raises=w.builder.certain
            ) from None
    value = usable(w, variable.value)
    if type(value) not in (Union, Unbound):
        return value
    message = f"cannot access local variable {name!r} where it is not associated with a value"
    if value is UNBOUND:
        w.fail(UnboundLocalError, message)
    if type(value) is Union and (unbound := [c for c, v in value.options if v is UNBOUND]):
        w.builder.check(opposite(unbound[0]), raising(UnboundLocalError, message))
        return unions.union([o for o in value.options if o[1] is not UNBOUND], value.common_value)
    return value
