"""NumPy's Fourier transforms of one dimension. Their module is private, so each is tried first."""

from __future__ import annotations

from importlib import import_module

import numpy as np

from tracer.ir.routines.table import loop_row, per_element

_LOOPS = import_module("numpy.fft._pocketfft_umath")
_LINES_PER_PLAN = 8  # every call works out its roots of unity, at up to half the cost of a line

# What each makes of its input, before it scales that by its second argument.
_EXAMPLES: dict[str, tuple[list[complex], list[complex]]] = {
    "fft": ([0j, 1, 0, 0], [1, -1j, -1, 1j]),
    "ifft": ([0j, 1, 0, 0], [1, 1j, -1, -1j]),
    "rfft_n_even": ([0.0, 1, 0, 0], [1, -1j, -1]),
    "rfft_n_odd": ([1.0, 1, 1], [3, 0j]),
    "irfft": ([0, 1j, 0], [0.0, -2, 0, 2]),
}


def _works(ufunc: object, given: list[complex], wanted: list[complex]) -> bool:
    if not isinstance(ufunc, np.ufunc) or ufunc.signature not in ("(n),()->(m)", "(m),()->(n)"):
        return False
    got = ufunc(given, 0.5, out=np.zeros_like(wanted))
    return bool(abs(2 * got - wanted).max() < 1e-12)


for _name, _example in _EXAMPLES.items():
    if _works(getattr(_LOOPS, _name, None), *_example):
        _ufunc = getattr(_LOOPS, _name)
        loop_row(
            f"fft.{_name}", _ufunc, cost=per_element(50), is_reentrant=True, batch=_LINES_PER_PLAN
        )
