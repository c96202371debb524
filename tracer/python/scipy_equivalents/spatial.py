"""Distances between points."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial import distance

from tracer.python.equivalents import only_if
from tracer.python.scipy_equivalents import reals


def cdist(XA: Any, XB: Any, metric: str = "euclidean") -> Any:
    a, b = np.ascontiguousarray(reals(XA)), np.ascontiguousarray(reals(XB))
    only_if(a.ndim == b.ndim == 2 and a.shape[1] == b.shape[1])
    only_if(metric in ("euclidean", "sqeuclidean", "cityblock"))
    with np.errstate(all="ignore"):
        gaps = a[:, None] - b
        sums = (np.abs(gaps) if metric == "cityblock" else gaps * gaps).sum(-1)
        return np.sqrt(sums) if metric == "euclidean" else sums


def euclidean(u: Any, v: Any) -> Any:
    u, v = reals(u), reals(v)
    only_if(u.ndim == v.ndim == 1)
    with np.errstate(all="ignore"):
        length = np.sqrt(((u - v) ** 2).sum())
    only_if(1e-140 < length < 1e140 or (u == v).all())  # BLAS scales the rest
    only_if(np.isfinite(length))
    return _LENGTH(length)


_LENGTH = type(distance.euclidean([0.0], [1.0]))
EQUIVALENTS = {distance.cdist: cdist, distance.euclidean: euclidean}
