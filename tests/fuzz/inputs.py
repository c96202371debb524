"""Arguments: their values, their layouts, and memory that faults just beyond their ends."""

import ctypes
import math
import mmap
import random
from dataclasses import dataclass

import numpy as np

LAYOUTS = ("C", "F", "rotated", "strided", "padded", "reversed", "broadcast")
_SPECIALS = (0.0, -0.0, np.inf, -np.inf, np.nan, 1e-42, 3e38, 1e300)
_PERIOD = 10_007  # a prime, so no shift by rows or tiles finds the same values
_EDGES = [s * 2**k + d for k in (53, 62, 63, 64) for s in (1, 1, -1) for d in (-2, -1, 0, 1, 3)]


@dataclass(frozen=True)
class Input:
    name: str
    dtype: str = ""  # NumPy's name; or int, float or bool, with no `shape`, for a Python scalar
    shape: tuple[str | int, ...] | None = None  # names of sizes, or extents; None for a scalar
    layout: str = "C"
    values: str = "small"  # "wide" includes the dtype's extremes; "edges" are near 2**53 to 2**64
    alias: str | None = None  # an expression over earlier inputs, which then stands for all else

    def __str__(self):
        shape = "scalar" if self.shape is None else f"[{', '.join(map(str, self.shape))}]"
        described = f"{self.dtype} {shape}, {self.layout} layout, {self.values} values"
        return f"{self.name} = {self.alias or described}"


def make_arguments(inputs, sizes, seed, guard=None):
    """The inputs by name, then the sizes. `guard` is the end, "low" or "high", to protect."""
    made = {}
    for spec in inputs:
        rng = np.random.default_rng([seed, *spec.name.encode()])
        if spec.alias:
            made[spec.name] = eval(spec.alias, {"np": np, "random": random, "seed": seed}, made)
        elif spec.dtype == "int" and spec.values == "edges":
            made[spec.name] = _EDGES[rng.integers(len(_EDGES))]
        elif spec.shape is None:
            value = _values(rng, np.dtype(spec.dtype), (), spec.values)[()]
            made[spec.name] = value.item() if spec.dtype in ("int", "float", "bool") else value
        else:
            shape = tuple(sizes.get(extent, extent) for extent in spec.shape)
            values = _values(rng, np.dtype(spec.dtype), shape, spec.values)
            made[spec.name] = _laid_out(values, spec.layout if shape else "C", guard)
    return made | sizes


def _values(rng, dtype, shape, style):
    if math.prod(shape) > 5 * _PERIOD:  # drawing them all would take longer than the program
        return np.resize(_values(rng, dtype, (_PERIOD,), style), shape)
    if style == "edges":
        fitting = [k for k in _EDGES if dtype.kind == "f" or _holds(dtype, k)]
        return np.asarray(rng.choice(np.array(fitting, dtype), shape))
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "c":
        z = np.empty(shape, dtype)
        z.real, z.imag = (_values(rng, z.real.dtype, shape, style) for _ in range(2))
        return z
    if style == "whole":  # so that sums are exact in any order
        return np.asarray(rng.integers(-2, 3, shape)).astype(dtype)
    if dtype.kind == "f":
        common, rare = 4 * rng.standard_normal(shape), rng.choice(_SPECIALS, shape)
    else:
        info = np.iinfo(dtype)
        common = rng.integers(max(info.min, -9), 10, shape, dtype)
        extremes = rng.choice(np.array([info.min, info.max], dtype), shape)
        anything = rng.integers(info.min, info.max, shape, dtype, endpoint=True)
        rare = np.where(rng.random(shape) < 0.3, extremes, anything)
    share = 0 if style == "small" else 0.05 if dtype.kind == "f" else 0.5
    with np.errstate(all="ignore"):
        return np.where(rng.random(shape) < share, rare, common).astype(dtype)


def _holds(dtype, number):
    return np.iinfo(dtype).min <= number <= np.iinfo(dtype).max


def _laid_out(values, layout, guard):
    def empty(shape):
        return _guarded(shape, values.dtype, guard) if guard else np.zeros(shape, values.dtype)

    *outer, last = shape = values.shape or (1,)
    if layout == "broadcast":
        return np.broadcast_to(_laid_out(values[:1], "C", guard), shape)
    array = {
        "C": lambda: empty(values.shape),
        "F": lambda: empty(shape[::-1]).T,
        "rotated": lambda: np.moveaxis(empty((last, *outer)), 0, -1),
        "strided": lambda: empty((*outer, max(2 * last - 1, 0)))[..., ::2],
        "padded": lambda: empty((*outer, last + 3))[..., 3:],
        "reversed": lambda: np.flip(empty(shape)),
    }[layout]()
    array[...] = values
    return array


def _guarded(shape, dtype, end):
    size, page = int(np.prod(shape)) * dtype.itemsize, mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = mmap.mmap(-1, inner + 2 * page, flags=mmap.MAP_PRIVATE)
    for offset in 0, page + inner:
        _protect(memory, offset, 0)
    return np.ndarray(shape, dtype, memory, page if end == "low" else page + inner - size)


def fenced(array, changed, end):
    """A copy that can be stored to only in the pages where a mask is true.

    A page begins at the first such element if `end` is "low", or else ends at the last.
    """
    offsets, page = np.flatnonzero(changed) * array.itemsize, mmap.PAGESIZE
    edge = 0 if not len(offsets) else offsets[0] if end == "low" else offsets[-1] + array.itemsize
    start = int(-edge % page)
    memory = mmap.mmap(-1, start + array.nbytes + page, flags=mmap.MAP_PRIVATE)
    copy = np.ndarray(array.shape, array.dtype, memory, start)
    copy[...] = array
    for offset in set(range(0, len(memory), page)) - set((start + offsets) // page * page):
        _protect(memory, offset, mmap.PROT_READ)
    return copy


def _protect(memory, offset, access):
    address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(memory, offset)))
    status = ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), access)
    assert status == 0
