"""Convolutions of images with small weights."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from tracer.python.equivalents import only_if
from tracer.python.scipy_equivalents.ndimage import MOST_WEIGHTS, padded, weighted_sum

_MODES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    image, weights = np.asarray(in1), np.asarray(in2)
    only_if(image.ndim == weights.ndim == 2 and 0 < weights.size <= MOST_WEIGHTS)
    dtype = np.result_type(image, weights)
    only_if(dtype.kind in "if" and dtype.itemsize > 2 and type(fillvalue) is int)
    only_if(mode in ("full", "same", "valid") and boundary in _MODES and fillvalue == 0)
    image, weights = image.astype(dtype), weights[::-1, ::-1].astype(dtype)
    if mode == "valid":
        only_if(image.shape[0] >= weights.shape[0] and image.shape[1] >= weights.shape[1])
    else:
        widths = [
            (n - 1, n - 1) if mode == "full" else (n // 2, (n - 1) // 2) for n in weights.shape
        ]
        image = padded(image, widths, _MODES[boundary], 0)
    return weighted_sum(image, weights, False)


EQUIVALENTS = {signal.convolve2d: convolve2d}
