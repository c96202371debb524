"""Containers that live in memory at run time, as the walker holds them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any

from tracer.ir.records import record
from tracer.python.state.variables import Variable


@record(frozen=True, eq=False, repr=False)
class Family:
    """A class such as `set`. Each method takes the Walker and the container first."""

    type: type
    methods: Mapping[str, Callable[..., Any]]
    properties: Mapping[str, Callable[..., Any]] = field(default_factory=dict)


@record(frozen=True, repr=False)
class Kind:
    """What the containers that are made at one place have in common."""

    family: Family
    origin: Any  # what identifies that place in the next trace of the call
    setting: Any = None  # such as a default factory
    pool: Any = None  # the Pool of the containers inside it, and its own if it is nested

    @property
    def is_view(self) -> bool:
        """Of a dict's keys, values or items. Its state is that dict."""
        return self.origin is None


class Container(Variable):
    """One that is in no other. Its value is a tuple: a buffer of rows, and some counts."""

    __slots__ = ("kind",)

    def __init__(self, kind: Kind, state: Any) -> None:
        super().__init__(kind.family.type.__name__, state)
        self.kind = kind


@record(frozen=True, eq=False, repr=False)
class Nested:
    """A reference to one that is inside another."""

    kind: Kind
    handle: Any  # an int


Stored = Container | Nested
