"""Which operations have a vector routine of our own. Scheduling asks, so this imports little."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lower.target import Target
from tracer.ir.ops import Op

# By the kind of the operands: the op's name, and the module of this package that defines it.
MODULES: dict[str, dict[str, str]] = {"f": {}, "c": {}}
_DTYPES = frozenset(map(np.dtype, ("f4", "f8", "c8", "c16")))


def is_inline(op: Op, dtypes: Sequence[np.dtype[Any]], target: Target | None = None) -> bool:
    """Whether `routine` computes an op on operands of these dtypes without NumPy's loop."""
    if target is not None and not _has_fused_multiply_add(target):
        return False
    return dtypes[0] in _DTYPES and op.name in MODULES[dtypes[0].kind]


def _has_fused_multiply_add(target: Target) -> bool:
    is_arm = target.triple.startswith(("aarch64", "arm64"))
    return is_arm or (target.has("fma") and target.has("avx2"))
