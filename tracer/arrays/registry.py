"""The table of what can be traced: NumPy's callables, by identity, and ndarray's attributes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias, TypeVar

_F = TypeVar("_F", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # ufuncs need no row, unless they are generalised
UFUNC_METHODS: dict[str, Callable[..., Any]] = {}  # each takes the ufunc first
METHODS: dict[str, Callable[..., Any]] = {}  # each takes the array or NumPy scalar first
PROPERTIES: dict[str, Callable[..., Any]] = {}
# A number of elements, or a function of the call's arguments that gives one or None.
Limit: TypeAlias = int | Callable[..., int | None]
GAINS_UP_TO: dict[Callable[..., Any], Limit] = {}  # by implementation; see `building.lone`


def implements(
    *functions: Any, method: str = "", attribute: str = "", gains_up_to: Limit | None = None
) -> Callable[[_F], _F]:
    """Enter a function in the table, for NumPy callables and for ndarray's methods or attributes.

    It takes NumPy's parameter names. A call that does not fit its signature is refused, so it
    lists only the keywords that it honours. A None, for what this NumPy lacks, is skipped.
    """

    def enter(implementation: _F) -> _F:
        FUNCTIONS.update({f: implementation for f in functions if f is not None})
        METHODS.update(dict.fromkeys(method.split(), implementation))
        PROPERTIES.update(dict.fromkeys(attribute.split(), implementation))
        if gains_up_to is not None:
            GAINS_UP_TO[implementation] = gains_up_to
        return implementation

    return enter


def ufunc_method(name: str) -> Callable[[_F], _F]:
    def enter(implementation: _F) -> _F:
        UFUNC_METHODS[name] = implementation
        return implementation

    return enter


@cache
def numpy_accepts(function: Callable[..., Any], *args: Any) -> bool:
    """Whether this version of NumPy takes a call that others reject."""
    try:
        function(*args)
    except (OverflowError, ValueError):
        return False
    return True
