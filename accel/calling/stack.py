"""Whether Python is in a state to run our code: with room on the stack, and not shutting down."""

import sys
from collections.abc import Callable

# In levels of Python's recursion limit.
TO_SERVE = 20
TO_COMPILE = 250  # enough to import the compiler, which must not be left half done
_SHALLOW = 200


def has_room(
    levels: int = TO_COMPILE, is_finalizing: Callable[[], bool] = sys.is_finalizing
) -> bool:
    """At shutdown nothing can be imported, and the globals of any module may be gone."""
    if is_finalizing():
        return False
    try:
        _descend(min(levels, sys.getrecursionlimit() // 2))
    except RecursionError:
        return False
    return True


def _descend(levels: int) -> None:
    if levels:
        _descend(levels - 1)


def is_shallow() -> bool:
    """Whether code that overflows the stack from here would do so from anywhere."""
    try:
        sys._getframe(_SHALLOW)
    except ValueError:
        return True
    return False
