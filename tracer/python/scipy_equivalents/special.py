"""The functions of `scipy.special` that are not ufuncs."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from tracer.python.equivalents import only_if
from tracer.python.scipy_equivalents import reals


def _floats(x: Any) -> Any:
    array = x if type(x) is np.ndarray and x.dtype == np.float32 else reals(x)
    only_if(array.ndim > 0 and array.size > 0)
    return array


def softmax(x: Any, axis: Any = None) -> Any:
    x = _floats(x)
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def log_softmax(x: Any, axis: Any = None) -> Any:
    x = _floats(x)
    only_if(np.isfinite(top := x.max(axis, keepdims=True)).all())
    return x - top - np.log(np.exp(x - top).sum(axis, keepdims=True))


def logsumexp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """The greatest terms are kept out of the sum, which would round the others away."""
    a = _floats(a)
    top = a.max(axis, keepdims=True)
    with np.errstate(all="ignore"):
        is_top = a == top
        ties = is_top.sum(axis, a.dtype, keepdims=True)
        rest = np.where(is_top, 0, np.exp(a - top)).sum(axis, keepdims=True)
        result = np.log1p(rest / ties) + np.log(ties) + top
    result = result if keepdims else np.squeeze(result, axis)
    return result if result.ndim else result[()]


EQUIVALENTS = {getattr(special, f.__name__): f for f in (softmax, log_softmax, logsumexp)}
