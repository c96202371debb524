"""What the tracer sees of a call's arrays without asking about their parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tracer.traces.guards import is_writeable

SMALL_EXTENT = 8  # such as 3 coordinates: worth compiling for, in or after an array of LARGE_SIZE
LARGE_SIZE = 4096


def outline(arrays: Sequence[np.ndarray[Any, Any]]) -> list[object]:
    """Two calls that agree in this, and in the answers to its questions, are traced alike."""
    return [*map(_of_array, arrays), _sharing(arrays)]


def _of_array(array: np.ndarray[Any, Any]) -> list[object]:
    steps = [stride // array.itemsize for stride in array.strides]
    return [
        [min(n, SMALL_EXTENT + 1 if array.ndim > 1 else 2) for n in array.shape],
        array.size >= LARGE_SIZE,
        [max(-2, min(step, 2)) for step in steps],
        sorted(range(array.ndim), key=lambda dim: -abs(steps[dim])),
        is_writeable(array),
    ]


def _sharing(arrays: Sequence[np.ndarray[Any, Any]]) -> list[list[int]]:
    """The pairs whose spans of memory meet."""
    pairs: list[list[int]] = []
    reaching: list[tuple[int, int]] = []
    for (low, high), k in sorted((byte_bounds(a), k) for k, a in enumerate(arrays) if a.size):
        reaching = [(end, other) for end, other in reaching if end > low]
        pairs += [sorted((other, k)) for _, other in reaching]
        reaching.append((high, k))
    return sorted(pairs)
