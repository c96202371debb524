"""The helpers of `numpy.fft`, which are index arithmetic."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tracer.arrays.families.joining import roll
from tracer.arrays.operators import operate
from tracer.arrays.registry import implements
from tracer.arrays.values.arguments import as_array, check_device, items_of, to_axis, to_extent
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.scalars import is_number
from tracer.ir import index
from tracer.ir.expr import where
from tracer.ir.index import AXES
from tracer.traces.refusals import Unsupported


def _frequencies(one_sided: bool) -> Callable[..., Any]:
    def frequencies(n: Any, d: Any = 1.0, device: Any = None) -> Any:
        check_device(device)
        count = to_extent(n)
        if not is_number(d):
            raise Unsupported("a sample spacing that is not a number")
        if one_sided:
            cycles = define("cycles", [index.add(index.quotient(count, 2), 1)], AXES[0])
        else:
            positive = index.less(index.mul(AXES[0], 2), count)
            cycles = define("cycles", [count], where(positive, AXES[0], index.sub(AXES[0], count)))
        return cycles * operate(operator.truediv, 1.0, n * d)

    return frequencies


def _centring(sign: int) -> Callable[..., Array]:
    def shift(x: Any, axes: Any = None) -> Array:
        array = as_array(x)
        dims = [
            to_axis(dim, array.ndim)
            for dim in items_of(range(array.ndim) if axes is None else axes)
        ]
        if not dims:
            raise Unsupported("a shift along no axis")
        halves = (index.quotient(array.extents[dim], 2) for dim in dims)
        return roll(array, [index.mul(half, sign) for half in halves], dims)

    return shift


implements(np.fft.fftfreq)(_frequencies(one_sided=False))
implements(np.fft.rfftfreq)(_frequencies(one_sided=True))
implements(np.fft.fftshift)(_centring(1))
implements(np.fft.ifftshift)(_centring(-1))
