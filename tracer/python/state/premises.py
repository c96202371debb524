"""What a walk has taken to be true of its containers, and since when.

A later statement may show that a dict has to be a hash table, or that its values take more forms.
The code from the first use on is then stale, and only that need be walked again.
"""

from __future__ import annotations

import math
from contextlib import AbstractContextManager
from typing import Any

from tracer.python.state.variables import now
from tracer.temporarily import temporarily

_THE_START = -1


class Premises:
    def __init__(self) -> None:
        self.stale_since: float = math.inf
        self._first_uses: dict[object, tuple[int, Any]] = {}  # when, and what was taken to be so
        self._is_for_good = False

    @property
    def are_stale(self) -> bool:
        return self.stale_since < math.inf

    def use(self, key: object, premise: Any = None) -> None:
        if key not in self._first_uses:
            self._first_uses[key] = now(), premise
        if self._is_for_good:
            self._first_uses[key] = _THE_START, self._first_uses[key][1]

    def as_used(self, key: object) -> Any:
        """None if this walk has not."""
        return self._first_uses.get(key, (_THE_START, None))[1]

    def for_good(self) -> AbstractContextManager[None]:
        """Around the making of what no rollback takes back."""
        return temporarily(self, _is_for_good=True)

    def revise(self, key: object = None) -> None:
        """Without a key that has been used, all of the walk is stale."""
        self.stale_since = min(self.stale_since, self._first_uses.get(key, (_THE_START,))[0])

    def forget_since(self, time: int) -> None:
        """All that was stale has been rolled back."""
        self._first_uses = {key: use for key, use in self._first_uses.items() if use[0] < time}
        self.stale_since = math.inf
