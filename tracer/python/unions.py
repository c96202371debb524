"""Values whose type depends on the path taken, such as a sum that starts as the Python 0.0."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracer.arrays import Array
from tracer.ir.expr import FALSE, TRUE, Expr
from tracer.python.integers import opposite
from tracer.python.objects import Conflict, Union, real_type
from tracer.python.walker import Ambiguous, Unroll, Walker
from tracer.values import is_number


def union(choices: Sequence[tuple[Expr, Any]], stand_in: Any = None) -> Any:
    possible = tuple(choice for choice in choices if choice[0] is not FALSE)
    return possible[0][1] if len(possible) == 1 else Union(possible, stand_in)


def known(w: Walker, condition: Expr) -> bool | None:
    """Whether a condition holds, by what is known already."""
    if (answer := w.builder.prove(condition)) is not None:
        return answer
    return False if w.builder.prove(opposite(condition)) else None


def options(w: Walker, value: Any) -> Sequence[tuple[Expr, Any]]:
    """The options that are still possible here."""
    value = narrow(w, value)
    return value.options if type(value) is Union else ((TRUE, value),)


def narrow(w: Walker, value: Any) -> Any:
    """The value, less the options that are ruled out here."""
    if type(value) is not Union:
        return value
    if value in w.narrowed:
        return narrow(w, w.narrowed[value])
    possible = []
    for condition, option in value.options:
        answer = known(w, condition)
        if answer:
            return option
        if answer is None:
            possible.append((condition, option))
    if len(possible) in (0, len(value.options)):
        return value
    return union(possible, value.stand_in)


def single(w: Walker, value: Any) -> Any:
    """The value, which must have one type. Call it under `branches.for_each_type`."""
    if type(value) is Conflict:
        raise Unroll(value.reason, value.loop)
    if type(narrowed := narrow(w, value)) is Union:
        raise Ambiguous(value)
    return narrowed


def by_value(w: Walker, value: Any, kinds: type | tuple[type, ...] = object) -> Any:
    """For uses that treat numbers of all these types alike: the stand-in, if there is one."""
    value = narrow(w, value)
    if type(value) is not Union or value.stand_in is None:
        return value
    alike = all(is_number(v) and issubclass(real_type(v), kinds) for _, v in value.options)
    return value.stand_in if alike else value


def beside(w: Walker, value: Any, other: Any) -> Any:
    """The stand-in of an operand, if the other operand promotes all its options to one type."""
    if (stand_in := by_value(w, value)) is value or type(value) is not Union:
        return stand_in
    if type(stand_in) is Union or not (is_number(other) or isinstance(other, Array)):
        return narrow(w, value)
    sample = other.dtype.type(1) if isinstance(other, Array) else real_type(other)(1)
    kinds = [real_type(v) for _, v in options(w, value)] + [real_type(stand_in)]
    if any(kind in (bool, np.bool_) for kind in kinds):
        return narrow(w, value)
    return stand_in if len({type(kind(1) + sample) for kind in kinds}) == 1 else narrow(w, value)
