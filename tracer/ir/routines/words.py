"""A part of an object's own memory, seen as an array."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from tracer.ir.records import record

WORD = np.dtype(np.uint32)


@record(frozen=True)
class Words:
    """A view for `sources.Viewed`. The native entry makes the same array without calling it.

    The array's base keeps the object alive, and has the object's `lock` if there is one.
    """

    start: int  # in bytes, from the object's address
    count: int

    def __call__(self, owner: object) -> np.ndarray[Any, Any]:
        data = id(owner) + self.start, False
        interface = {"version": 3, "shape": (self.count,), "typestr": WORD.str, "data": data}
        lock = getattr(owner, "lock", None)
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner, lock=lock))
