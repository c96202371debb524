"""Which operations have a vector routine of our own. Scheduling asks, so this imports little."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lower.target import Target
from tracer.ir.ops import Op

# By the kind of the operands: each module of this package, and the ufuncs that it defines.
_FAMILIES = {
    "f": {
        "exponential": "exp exp2 expm1 sinh cosh tanh",
        "logarithm": "log log2 log10 log1p",
        "powers": "power float_power cbrt hypot",
        "trigonometry": "sin cos tan arcsin arccos arctan arctan2",
    },
    "c": {"complex_plane": "absolute exp log sqrt"},
}
MODULES = {
    (kind, name): module
    for kind, families in _FAMILIES.items()
    for module, names in families.items()
    for name in names.split()
}
_DTYPES = frozenset(map(np.dtype, ("f4", "f8", "c8", "c16")))


def is_inline(op: Op, dtypes: Sequence[np.dtype[Any]], target: Target | None = None) -> bool:
    """Whether `routine` computes an op on operands of these dtypes without NumPy's loop."""
    if target is not None and not _has_fused_multiply_add(target):
        return False
    return dtypes[0] in _DTYPES and (dtypes[0].kind, op.name) in MODULES


def _has_fused_multiply_add(target: Target) -> bool:
    is_arm = target.triple.startswith(("aarch64", "arm64"))
    return is_arm or (target.has("fma") and target.has("avx2"))
