"""`scipy.fft`, which is built on the same library as NumPy's, but takes its own way through it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft

from tracer.arrays.computing.reductions import is_set
from tracer.arrays.families import frequencies, transforms  # noqa: F401  it has the rows of the helpers
from tracer.arrays.registry import FUNCTIONS, implements
from tracer.arrays.selecting.views import window
from tracer.arrays.values.arguments import to_axis
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.elements import FLOAT, element, real_dtype
from tracer.building.builder import current, quietly
from tracer.ir import index
from tracer.ir.expr import Expr, all_of, any_of, cast, const, negation, where
from tracer.ir.index import AXES
from tracer.traces.refusals import Unsupported

# SciPy keeps its plans and NumPy's loops do not, so a few long lines are better left to SciPy.
_SHORT_LINE, _MANY_LINES = 512, 16
_Steps = list[tuple[str, int, Expr]]  # the kind, the axis and the number of points


def _chain(array: Array, steps: _Steps, scale: Expr, scaled_step: int) -> Array:
    for k, (kind, axis, points) in enumerate(steps):
        factor = scale if k == scaled_step else const(1, scale.dtype)
        array = transforms.run_transform(kind, array, axis, points, factor, None)
    return array


def _completed(half: Array, steps: _Steps, is_inverse: bool) -> Array:
    """The whole spectrum of a real signal, from the half along the first step's axis."""
    _, axis, points = steps[0]
    at, mirrored = list[Expr](AXES[: half.ndim]), list[Expr](AXES[: half.ndim])
    for _, dim, length in steps:
        mirrored[dim] = where(index.at_least(at[dim], 1), index.sub(length, at[dim]), index.ZERO)
    is_own = index.less(at[axis], half.extents[axis])
    value = half.at([where(is_own, a, b) for a, b in zip(at, mirrored, strict=True)])
    # SciPy conjugates a point that is its own mirror image, which shows in its `angle`.
    has_image = any_of(*(negation(index.equal(at[dim], mirrored[dim])) for _, dim, _ in steps))
    is_as_found = negation(is_own) if is_inverse else all_of(is_own, has_image)
    extents = window(half, axis, 0, points).extents
    return define("spectrum", extents, where(is_as_found, value, element("conjugate", value)))


@quietly()
def _transform(kind: str, array: Array, dims: list[int], lengths: list[Any], norm: Any) -> Array:
    builder, plain = current(), kind.replace("r", "")
    kinds = [*[plain] * (len(dims) - 1), kind]
    steps = [
        (name, dim, transforms.length_of(name, array, dim, n))
        for name, dim, n in zip(kinds, dims, lengths, strict=True)
    ]
    for _, dim, points in steps:
        lines = index.mul(*array.extents[:dim], *array.extents[dim + 1 :])
        hints = builder.hint(points), builder.hint(lines)
        if None not in hints and hints[0] > _SHORT_LINE and hints[1] < _MANY_LINES:
            raise Unsupported("a few long transforms, for which SciPy keeps its plans")
    real = real_dtype(array.dtype) if array.dtype.kind in "fc" else FLOAT
    scale = transforms.scale_of(kind, norm, index.mul(*(points for *_, points in steps)), FLOAT)
    scale = const(1, real) if scale is None else cast(scale, real)
    if kind == "irfft":
        return _chain(array, steps, scale, len(steps) - 1)
    if kind != "rfft" and array.dtype.kind == "c":
        return _chain(array, steps, scale, 0)
    steps = [("rfft", *steps[-1][1:]), *(("fft", *step[1:]) for step in steps[:-1])]
    half = _chain(array, steps, scale, 0)
    return half if kind == "rfft" else _completed(half, steps, kind == "ifft")


def _signal(x: Any, overwrite_x: Any, workers: Any) -> Array:
    is_valid = workers is None or (type(workers) is int and (workers > 0 or workers == -1))
    if is_set(overwrite_x) or not is_valid:
        raise Unsupported("these arguments of a Fourier transform")
    return transforms.signal_of(x)


def _one_dimension(kind: str) -> Callable[..., Array]:
    def transform(
        x: Any,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Array:
        array = _signal(x, overwrite_x, workers)
        return _transform(kind, array, [to_axis(axis, array.ndim)], [n], norm)

    return transform


def _many_dimensions(kind: str, default_axes: Any) -> Callable[..., Array]:
    def transform(
        x: Any,
        s: Any = None,
        axes: Any = default_axes,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
    ) -> Array:
        array = _signal(x, overwrite_x, workers)
        return _transform(kind, array, *transforms.axes_and_lengths(array, s, axes), norm)

    return transform


for _kind in ("fft", "ifft", "rfft", "irfft"):
    implements(getattr(scipy.fft, _kind))(_one_dimension(_kind))
    implements(getattr(scipy.fft, f"{_kind}2"))(_many_dimensions(_kind, (-2, -1)))
    implements(getattr(scipy.fft, f"{_kind}n"))(_many_dimensions(_kind, None))
for _name in ("fftshift", "ifftshift", "fftfreq", "rfftfreq"):
    implements(getattr(scipy.fft, _name))(FUNCTIONS[getattr(np.fft, _name)])
