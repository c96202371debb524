"""What the host plan needs from a GPU.

A Device stands for one GPU and one stream on it: everything asked of it happens in the order
asked, though only `copy_to_host` waits. Addresses are plain integers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

POINTER = "*"
ALIGNMENT = 256  # of every allocation, in bytes


class KernelSource(Protocol):
    """One kernel, before it is compiled."""

    @property
    def name(self) -> str:
        """Of a plain, undecorated function that `source` defines."""

    @property
    def source(self) -> str:
        """The text of a Python module."""

    @property
    def threads(self) -> int:
        """The size of the blocks that it will be launched with."""

    @property
    def signature(self) -> tuple[str, ...]:
        """For each argument POINTER, which points to bytes, or the name of a NumPy dtype."""


class Memory(Protocol):
    """An allocation. It lasts until it is freed or the last reference to it goes."""

    @property
    def address(self) -> int: ...


class Strided(NamedTuple):
    """An array in device memory."""

    address: int  # of its first element
    dtype: np.dtype[Any]
    extents: tuple[int, ...]
    strides: tuple[int, ...]  # in elements


class Device(Protocol):
    @property
    def capability(self) -> tuple[int, int]: ...

    def allocate(self, size: int) -> Memory:
        """`size` bytes, which may be none, with any contents. Raises MemoryError."""

    def free(self, memory: Memory) -> None:
        """Work already asked for may still use the memory."""

    def copy_to_device(self, address: int, source: np.ndarray[Any, Any]) -> None:
        """Copy the bytes of a contiguous array, which the caller may change straight after."""

    def copy_to_host(self, destination: np.ndarray[Any, Any], address: int) -> None:
        """Fill a contiguous array, once all earlier work is done."""

    def load(self, kernel: KernelSource) -> Any:
        """A handle for `launch`. A kernel is compiled only the first time."""

    def launch(
        self, handle: Any, grid: int, block: int, shared_bytes: int, arguments: Sequence[Any]
    ) -> None:
        """Run `grid` blocks of `block` threads, with that much dynamic shared memory."""

    def can_matmul(self, dtype: np.dtype[Any]) -> bool:
        """Whether a library is at hand to do `matmul`. numba's own arrays have none."""

    def matmul(self, out: Strided, left: Strided, right: Strided) -> None:
        """`np.matmul(left, right, out=out)`, for operands of one dtype that `out` is apart from."""
