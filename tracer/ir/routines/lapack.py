"""NumPy's loops around LAPACK. Their module is private, so a loop of another form gets no row."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from tracer.ir import index
from tracer.ir.expr import Expr
from tracer.ir.routines.table import Convention, Shapes, core_ranks, row

_LOOPS = import_module("numpy.linalg._umath_linalg")
# NumPy's stand-in for a missing LAPACK keeps its variables in static memory.
_IS_REENTRANT = bool(np.show_config("dicts")["Build Dependencies"]["lapack"].get("found"))

# name: the use and the core rank of each operand, and the cost in LU factorisations.
_FORMS = {
    "solve": ("rrw", (2, 2, 2), 2),
    "solve1": ("rrw", (2, 1, 1), 1),
    "inv": ("rw", (2, 2), 3),
    "det": ("rw", (2, 0), 1),
    "slogdet": ("rww", (2, 0, 0), 1),
    "cholesky_lo": ("rw", (2, 2), 1),
    "cholesky_up": ("rw", (2, 2), 1),
    "eigvalsh_lo": ("rw", (2, 1), 8),
    "eigvalsh_up": ("rw", (2, 1), 8),
    "eigh_lo": ("rww", (2, 1, 2), 16),
    "eigh_up": ("rww", (2, 1, 2), 16),
    "svd": ("rw", (2, 1), 12),
    "svd_s": ("rwww", (2, 2, 1, 2), 30),
    "svd_f": ("rwww", (2, 2, 1, 2), 30),
    "qr_r_raw": ("uw", (2, 1), 3),
    "qr_reduced": ("rrw", (2, 1, 2), 3),
    "qr_complete": ("rrw", (2, 1, 2), 3),
    "lstsq": ("rrrwwww", (2, 2, 0, 2, 1, 0, 1), 30),
}
# Before NumPy 2.1, one loop had two names: for wide matrices, and for tall ones.
_BY_SHAPE = {
    "svd": "svd_{}",
    "svd_s": "svd_{}_s",
    "svd_f": "svd_{}_f",
    "qr_r_raw": "qr_r_raw_{}",
    "lstsq": "lstsq_{}",
}


def _cost(weight: int, shapes: Shapes) -> Expr:
    """On small matrices the time goes by the element."""
    return index.mul(weight, *shapes[0], index.add(shapes[0][-1], 400))


def _by_shape(pattern: str, *operands: Any) -> None:
    rows, columns = operands[0].shape[-2:]
    ufunc = getattr(_LOOPS, pattern.format("m" if rows < columns else "n"))
    ufunc(*operands, signature=tuple(x.dtype for x in operands))


for _name, (_uses, _cores, _weight) in _FORMS.items():
    _ufunc = getattr(_LOOPS, _name, None)
    _oracle: Callable[..., None] | None = None
    if _ufunc is None and _name in _BY_SHAPE:
        _ufunc = getattr(_LOOPS, _BY_SHAPE[_name].format("n"), None)
        _oracle = partial(_by_shape, _BY_SHAPE[_name])
    if isinstance(_ufunc, np.ufunc) and core_ranks(_ufunc) == _cores:
        row(
            f"lapack.{_name}",
            Convention.LOOP,
            _uses,
            ufunc=_ufunc,
            oracle=_oracle,
            cost=partial(_cost, _weight),
            cores=_cores,
            is_reentrant=_IS_REENTRANT,
            # NumPy turns `invalid` into a LinAlgError and ignores the rest, but for determinants.
            is_quiet="det" not in _name,
            uses_blas=True,
        )
