"""Values whose type depends on the path taken, such as a sum that starts as the Python 0.0."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracer.arrays import Array
from tracer.arrays.values.scalars import is_number
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import BOOL, FALSE, TRUE, Apply, Expr, is_op, negation
from tracer.python.numbers.integers import opposite
from tracer.python.state.objects import Conflict, Union, real_type
from tracer.python.state.walker import Ambiguous, Unroll, Walker

_MAX_CONNECTIVES = 3


def union(choices: Sequence[tuple[Expr, Any]], common_value: Any = None) -> Any:
    possible = tuple(choice for choice in choices if choice[0] is not FALSE)
    return possible[0][1] if len(possible) == 1 else Union(possible, common_value)


def known(w: Walker, condition: Expr) -> bool | None:
    """Whether a condition holds, by what is known already.

    This is asked at each use of a Union, so unlike `prove` it does not look into long expressions.
    """
    return _known(w.builder.facts, w.builder.resolve(condition), _MAX_CONNECTIVES)


def _known(facts: Facts, condition: Expr, depth: int) -> bool | None:
    if condition is TRUE or condition in facts.known:
        return True
    if condition is FALSE or not condition.args:
        return False if condition is FALSE or negation(condition) in facts.known else None
    if is_op(condition, "nonnegative"):
        return facts.decide(condition)
    if opposite(condition) in facts.known:
        return False
    if not (depth and isinstance(condition, Apply) and condition.args[0].dtype == BOOL):
        return None
    answers = [_known(facts, part, depth - 1) for part in condition.args]
    match condition.op.name:
        case "logical_not":
            return None if answers[0] is None else not answers[0]
        case "logical_and" | "logical_or":
            decisive = condition.op.name == "logical_or"
            return decisive if decisive in answers else None if None in answers else not decisive
    return None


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
    return union(possible, value.common_value)


def single(w: Walker, value: Any) -> Any:
    """The value, which must have one type. Call it under `branches.for_each_type`."""
    if type(value) is Conflict:
        raise Unroll(value.reason, value.loop)
    if type(narrowed := narrow(w, value)) is Union:
        raise Ambiguous(value)
    return narrowed


def by_value(w: Walker, value: Any, kinds: type | tuple[type, ...] = object) -> Any:
    """For uses that treat numbers of all these types alike: the common value, if there is one."""
    value = narrow(w, value)
    if type(value) is not Union or value.common_value is None:
        return value
    alike = all(is_number(v) and issubclass(real_type(v), kinds) for _, v in value.options)
    return value.common_value if alike else value


def beside(w: Walker, value: Any, other: Any) -> Any:
    """The common value of an operand, if the other operand promotes all its options to one type."""
    if type(value := narrow(w, value)) is not Union:
        return value
    common_value = by_value(w, value)
    if type(common_value) is Union or not (is_number(other) or isinstance(other, Array)):
        return value
    sample = other.dtype.type(1) if isinstance(other, Array) else real_type(other)(1)
    kinds = [real_type(v) for _, v in options(w, value)] + [real_type(common_value)]
    if any(kind in (bool, np.bool_) for kind in kinds):
        return value
    return common_value if len({type(kind(1) + sample) for kind in kinds}) == 1 else value
