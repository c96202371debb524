"""Keep our frames out of the count that `stacklevel` makes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

_F = TypeVar("_F", bound=Callable[..., Any])


def uncounted(function: _F) -> _F:
    """For a function that stands between a kernel's caller and the user's code.

    `warnings` and `logging` skip the frames of the import system, which they know by two words in
    the file's name. Python has no other way for a frame to step aside.
    """
    name = f"<{function.__module__}, uncounted like importlib._bootstrap>"
    function.__code__ = function.__code__.replace(co_filename=name)
    return function
