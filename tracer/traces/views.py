"""Rebuilding a returned view over the array that owns its storage. This runs on every call."""

from __future__ import annotations

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from tracer.traces.guards import is_writeable, warns_of_writes

if TYPE_CHECKING:
    from numpy.typing import NDArray


def rebuild_view(
    owner: NDArray[Any],
    whole: bool,
    dtype: np.dtype[Any],
    start: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    writeable: bool | None,
) -> NDArray[Any]:
    """`start` and `strides` are in bytes."""
    if whole or (not owner.size and 0 not in shape):  # or it is on a path that was not taken
        return owner
    if 0 in shape:
        start = 0
    flags = owner.flags
    if writeable and flags.num >= 0 and flags.forc:  # as most are; it takes after its owner
        return np.ndarray(shape, dtype, owner, start, strides)
    if flags.forc and not warns_of_writes(owner):
        view: NDArray[Any] = np.ndarray(shape, dtype, owner, start, strides)
    else:
        view = _view_of_strided(owner, dtype, start, shape, strides)
    if writeable is False or not (warns_of_writes(owner) or flags.writeable):
        view.flags.writeable = False
    elif writeable is None or warns_of_writes(owner):
        view.flags.writeable = True
        view.flags._warn_on_write = True  # type: ignore[attr-defined]
    return view


def one_view(is_alike: bool, owner: Any, other_owner: Any, view: Any, other: Any) -> Any:
    return other if is_alike and owner is other_owner else view


def rebuild_views(references: tuple[Any, ...], table: NDArray[Any]) -> list[NDArray[Any]]:
    """The arrays of a list; see `tracer.arrays.references`."""
    owners, dtype, step_bytes, skipped_bytes, writeable = references
    if table[:, -1].all():
        return list(owners[: len(table)])
    ndim = table.shape[1] // 2 - 1
    columns = zip(
        owners,
        table[:, -1].tolist(),
        (table[:, -2] * step_bytes + skipped_bytes).tolist(),
        table[:, :ndim].tolist(),
        (table[:, ndim:-2] * step_bytes).tolist(),
        strict=False,
    )
    return [
        rebuild_view(owner, whole, dtype, start, tuple(shape), tuple(strides), writeable)
        for owner, whole, start, shape, strides in columns
    ]


def as_memmap(array: NDArray[Any], origin: Any = None) -> NDArray[Any]:
    """`origin` is the memmap whose file it lies in. NumPy's empty slices of one are ndarrays."""
    if not array.size or type(array) is np.memmap:
        return array
    if origin is None:
        return array.view(np.memmap)
    # The chain of bases must lead to the file, since `flush` follows it.
    if origin.flags.forc:
        start = array.__array_interface__["data"][0] - origin.__array_interface__["data"][0]
        view = np.ndarray.__new__(np.memmap, array.shape, array.dtype, origin, start, array.strides)
        view.flags.writeable = array.flags.writeable
    else:
        view = array.view(np.memmap)
        vars(view)["flush"] = origin.flush
    view.__array_finalize__(origin)
    return view


def into_memmap(array: NDArray[Any]) -> NDArray[Any]:
    """A memmap that owns its data. An array's class cannot be changed, so this is a copy."""
    return array.view(np.memmap).copy("K") if array.size else array


def _view_of_strided(
    owner: NDArray[Any],
    dtype: np.dtype[Any],
    start: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
) -> NDArray[Any]:
    """NumPy builds views only on contiguous buffers, so look for one underneath."""
    root = owner.base if type(owner.base) is np.ndarray else owner
    root = root.transpose(sorted(range(root.ndim), key=lambda dim: -root.strides[dim]))
    address = owner.__array_interface__["data"][0] + start
    if root.flags.forc and not warns_of_writes(root) and is_writeable(root) >= is_writeable(owner):
        return np.ndarray(
            shape, dtype, root, address - root.__array_interface__["data"][0], strides
        )
    interface = {"version": 3, "typestr": dtype.str, "shape": shape, "strides": strides}
    window = SimpleNamespace(base=owner, __array_interface__=interface | {"data": (address, False)})
    return np.asarray(window)
