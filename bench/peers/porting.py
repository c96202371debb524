"""What the peers' modules share."""

from collections.abc import Callable
from types import FunctionType
from typing import Any


class Ports(dict[str, Callable[..., Any]]):
    """Ports by the name of their workload. Calling it on a function adds that function."""

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self[function.__name__] = function
        return function


def copied(function: Any, scope: dict[str, Any]) -> Any:
    """A new function with the same code, and these globals."""
    new = FunctionType(
        function.__code__, scope, function.__name__, function.__defaults__, function.__closure__
    )
    new.__kwdefaults__ = function.__kwdefaults__
    return new


def with_globals(function: Any, **replacements: Any) -> Any:
    """The function as if its module, helpers included, had bound these names: `np=jax.numpy`."""
    new = with_helpers(function, lambda helper: helper)
    new.__globals__.update(replacements)
    return new


def with_helpers(function: Any, decorate: Callable[[Any], Any]) -> Any:
    """The function as if each other one in its module had this decorator."""
    scope = dict(function.__globals__)
    for name, value in function.__globals__.items():
        if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
            scope[name] = decorate(copied(value, scope))
    return copied(function, scope)
