"""How to build a call's result from the values of an Exit.

Each expression is evaluated once per call, so one that appears twice gives the same object twice.
"""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeAlias

from tracer.ir.records import record
from tracer.traces.sources import Source


@record(frozen=True, eq=False)
class Output:
    """One of the Exit's values: an ndarray, or a number of this Python or NumPy type."""

    position: int
    type: type


@record(frozen=True, eq=False)
class Passed:
    source: Source  # an object from outside, as it was when the call began


@record(frozen=True, eq=False)
class Constant:
    value: object  # immutable


@record(frozen=True, eq=False)
class TupleOf:
    items: tuple[ResultExpr, ...]


@record(frozen=True, eq=False)
class Call:
    """`function(*args)`, which makes a view, a dict or a string, or raises the user's exception."""

    function: Callable[..., Any]
    args: tuple[ResultExpr, ...]


ResultExpr: TypeAlias = Output | Passed | Constant | TupleOf | Call


def chosen(flags: tuple[bool, ...], options: tuple[Any, ...]) -> Any:
    return options[flags.index(True)]


def new_instance(kind: type, attributes: tuple[tuple[str, Any], ...]) -> Any:
    instance: Any = kind() if kind is SimpleNamespace else object.__new__(kind)
    for name, value in attributes:
        object.__setattr__(instance, name, value)
    return instance
