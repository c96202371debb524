"""SciPy's helpers in plain Python, to be walked like the user's code.

A module is named for a package of SciPy's, and is imported only once that is called. Its
`EQUIVALENTS` cover the usual arguments, and leave the others to SciPy by `only_if`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer.python.equivalents import only_if

PACKAGES = ("integrate", "linalg", "ndimage", "signal", "spatial", "special", "stats")


def reals(given: Any) -> Any:
    """As float64, if that is what SciPy would compute it in."""
    only_if(isinstance(given, int | float | np.number | list | tuple) or type(given) is np.ndarray)
    array = np.asarray(given)
    only_if(array.dtype == np.float64 or array.dtype == np.int64)
    return np.asarray(array, np.float64)


class StandIn:
    """For an object of SciPy's that never leaves the call. Make one with `stand_in`."""

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        only_if(False)

    def __getattr__(self, name: str) -> Any:
        only_if(False)

    def __eq__(self, other: object) -> Any:
        only_if(False)


def each_position(array: Any) -> Any:
    raise NotImplementedError("only the walker calls it")


def stand_in(kind: type, /, **attributes: Any) -> Any:
    raise NotImplementedError("only the walker calls it")
