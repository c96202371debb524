"""How many threads the OpenBLAS of NumPy's wheels uses, and which threads Python has.

With another BLAS there are no rows.
"""

from __future__ import annotations

import ctypes
import sys
from typing import Any

from tracer.ir.routines.table import RETURNED, VALUE, Convention, row

# Only where the loader searches a library's dependencies are these found.
_NUMPY = ctypes.CDLL(sys.modules["numpy._core._multiarray_umath"].__file__)
_GET, _SET = (getattr(_NUMPY, f"scipy_openblas_{x}_num_threads64_", None) for x in ("get", "set"))


def _enter(title: str, uses: str, function: Any) -> None:
    address = ctypes.cast(function, ctypes.c_void_p).value
    row(f"blas.{title}", Convention.C, uses, locate=lambda _: address)


if _GET and _SET:
    _enter("get_threads", RETURNED, _GET)
    _enter("set_threads", VALUE, _SET)
    _enter("interpreter", RETURNED, ctypes.pythonapi.PyInterpreterState_Main)
    _enter("first_thread", VALUE + RETURNED, ctypes.pythonapi.PyInterpreterState_ThreadHead)
    _enter("this_thread", RETURNED, ctypes.pythonapi.PyGILState_GetThisThreadState)
    _enter("next_thread", VALUE + RETURNED, ctypes.pythonapi.PyThreadState_Next)
