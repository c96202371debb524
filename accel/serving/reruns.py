"""Calls that compiled code hands over to Python, and when to stop trying it first."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from accel.calling.frames import uncounted

ROUND = 16  # reruns, after which their share of the calls is looked at


class Reruns:
    """Runs the plain function for one variant. A call that raises there was not wasted work that
    a later one could be spared, so it does not count.
    """

    def __init__(
        self, plain: Callable[..., Any], counts: Sequence[int], retire: Callable[[Reruns], None]
    ) -> None:
        """`counts` are the kernel's hits and misses, which the native entry adds to."""
        self._plain, self._counts, self._retire = plain, counts, retire
        self._in_round = self._calls_before = 0

    @uncounted
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._plain(*args, **kwargs)
        calls = sum(self._counts[:2])
        if not self._in_round:
            self._calls_before = calls - 1
        self._in_round = (self._in_round + 1) % ROUND
        if not self._in_round and calls - self._calls_before < 2 * ROUND:
            self._retire(self)
        return result
