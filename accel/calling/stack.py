"""Whether Python is in a state to run our code: with room on the stack, and not shutting down."""

import sys
from collections.abc import Callable
from typing import TypeVar

# In levels of Python's recursion limit.
TO_SERVE = 20
TO_COMPILE = 250  # enough to import the compiler, which must not be left half done
_SHALLOW = 200
_T = TypeVar("_T")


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


def in_one_piece(function: Callable[..., _T], *args: object) -> _T:
    """Call it with memory at hand for all the frames that it will need.

    Python maps that in pieces of 16 KiB, and unmaps each as its first frame returns. Code that
    recurses to and fro across such a border makes two system calls each time.
    """
    return function(*args)


# A frame of just over 256 KiB gets a piece of twice that.
in_one_piece.__code__ = in_one_piece.__code__.replace(co_stacksize=2**15)


def is_shallow() -> bool:
    """Whether code that overflows the stack from here would do so from anywhere."""
    try:
        sys._getframe(_SHALLOW)
    except ValueError:
        return True
    return False
