"""Filters with small weights, as stencils that fuse with their neighbours."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import ndimage

from tracer.python.equivalents import only_if
from tracer.python.scipy_equivalents import each_position

MOST_WEIGHTS = 49
# NumPy's name for each way to extend an array.
_MODES = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}


def padded(image: Any, widths: Any, mode: str, value: Any) -> Any:
    """`mode` is NumPy's."""
    only_if(all(max(width) < n for width, n in zip(widths, image.shape, strict=True)))
    if mode == "constant":
        return np.pad(image, widths, constant_values=value)
    return np.pad(image, widths, mode)  # type: ignore[call-overload]


def weighted_sum(image: Any, weights: Any, skips_zeros: bool) -> Any:
    """Of each window that fits in the image."""
    rows, columns = (n - k + 1 for n, k in zip(image.shape, weights.shape, strict=True))
    total: Any = 0
    with np.errstate(all="ignore"):
        for i, j in each_position(weights):
            term = weights[i, j] * image[i : i + rows, j : j + columns]
            total = total + (
                np.where(abs(weights[i, j]) > 2.0**-52, term, 0) if skips_zeros else term
            )
    return np.ascontiguousarray(total)


def _filtered(image: Any, weights: Any, mode: str, cval: Any, is_flipped: bool) -> Any:
    only_if(type(image) is np.ndarray and image.dtype.kind in "if" and image.dtype.itemsize > 2)
    only_if((weights := np.asarray(weights)).dtype.kind in "biuf")
    only_if(image.ndim == weights.ndim == 2 and 0 < weights.size <= MOST_WEIGHTS)
    only_if(mode == "constant" or mode in _MODES)
    weights = (weights[::-1, ::-1] if is_flipped else weights).astype(np.float64)
    widths = [((n - is_flipped) // 2, (n - 1 + is_flipped) // 2) for n in weights.shape]
    extended = padded(image.astype(np.float64), widths, _MODES.get(mode, mode), cval)
    with np.errstate(all="ignore"):
        return weighted_sum(extended, weights, True).astype(image.dtype)


def correlate(input: Any, weights: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
    return _filtered(input, weights, mode, cval, False)


def convolve(input: Any, weights: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
    return _filtered(input, weights, mode, cval, True)


EQUIVALENTS = {ndimage.correlate: correlate, ndimage.convolve: convolve}
