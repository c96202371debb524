"""How to find a value at the start of a call, without running any of the user's code.

Each source is evaluated at most once per call; one that cannot be evaluated fails the guards.
"""

from __future__ import annotations

from collections.abc import Callable
from types import CellType
from typing import Any, TypeAlias

from tracer.ir.records import record


@record(frozen=True)
class Argument:
    position: int  # among the positional values, then the keyword values in the order given


@record(frozen=True, eq=False)
class KeptObject:
    """An object that the trace keeps alive: a function, its globals, a class. Never an array."""

    value: object


@record(frozen=True, eq=False)
class CellContents:
    cell: CellType


@record(frozen=True)
class Attribute:
    """`getattr(base, name)`; earlier guards make sure that it is a plain lookup."""

    base: Source
    name: str


@record(frozen=True)
class Item:
    """`base[key]` of a dict, list or tuple; earlier guards fix the type of `base`."""

    base: Source
    key: object


@record(frozen=True)
class Viewed:
    """`view(base)`: another library's array as an ndarray over the same memory, or else None."""

    base: Source
    view: Callable[[Any], Any]


Source: TypeAlias = Argument | KeptObject | CellContents | Attribute | Item | Viewed
