"""Tracing for the arrays of a library other than NumPy.

A trace speaks one dialect throughout: each of its Arrays stands for an array of that library, and
the walker hands every operation on them to the Dialect instead of to `tracer.arrays`. A walk begins
in NumPy's terms, and starts again when it reads an array that some Dialect claims.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from tracer.traces.guards import Guard
from tracer.traces.trace import Trace

# Types of immutable values, such as a library's dtypes, that the walker may hold as constants.
CONSTANT_TYPES: set[type] = set()


class Operations(Protocol):
    """As in `tracer.arrays`."""

    def implementation(self, function: Any) -> Callable[..., Any] | None: ...
    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any: ...
    def attribute(self, value: Any, name: str) -> Any: ...
    def set_attribute(self, array: Any, name: str, value: Any) -> None: ...
    def operate(self, function: Callable[..., Any], *operands: Any) -> Any: ...
    def get_item(self, value: Any, key: Any) -> Any: ...
    def set_item(self, array: Any, key: Any, value: Any) -> None: ...


class Dialect(Operations, Protocol):
    name: str
    array_type: type  # what `type()` gives for an Array

    def view(self, array: Any) -> np.ndarray[Any, Any] | None:
        """An ndarray over the array's own memory, or None if it cannot be served."""

    def knows(self, value: Any) -> bool:
        """Whether this is one of the library's functions that `call` takes."""

    def guards(self) -> list[Guard]:
        """On the library's settings."""

    def finish(self, trace: Trace) -> Trace:
        """Make the results, which were written for ndarrays, give the library's arrays."""


class Size(tuple[Any, ...]):
    """The shape of a tensor. The walker takes it for a tuple, and it leaves as a `torch.Size`."""

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


class Lazy(NamedTuple):
    """A library whose arrays stand for NumPy's own, so that they need no Dialect."""

    view: Callable[[Any], Any]  # a Remote that describes the array; None if there is an objection
    objection: Callable[[Any], str | None]
    has: Callable[[Any], bool]  # whether it has a lazy form of this function of NumPy's


Recogniser: TypeAlias = Callable[[Any], Dialect | Lazy | None]


class Remote(np.ndarray[Any, Any]):
    """Describes an array on a GPU, or one that is not computed yet. Never read an element."""

    def __repr__(self) -> str:
        return f"<array of {self.dtype} and shape {self.shape} on a device>"

    __str__ = __repr__
