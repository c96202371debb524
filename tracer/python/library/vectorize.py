"""`np.vectorize`, as a loop around the function."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer.arrays import Array
from tracer.arrays.values.layout import is_contiguous
from tracer.python import equivalents
from tracer.python.containers import conversion
from tracer.python.state.objects import Builtin, Outside, Partial, describe, real_type
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported


def new(w: Walker, pyfunc: Any, otypes: Any = None) -> Partial:
    codes = w.compute(np.vectorize, abs, conversion.constant(w, otypes)).otypes
    return Partial(Builtin(_call), (pyfunc, codes), {}, np.vectorize)


def from_outside(w: Walker, wrapper: Outside) -> Partial:
    names = "pyfunc", "otypes", "signature", "cache", "excluded"
    pyfunc, codes, signature, cache, excluded = (w.outside.attribute(wrapper, n) for n in names)
    if signature is not None or cache is not False or w.outside.members(excluded):
        raise Unsupported("vectorize with a signature, a cache or excluded arguments")
    return Partial(Builtin(_call), (pyfunc, conversion.constant(w, codes)), {}, np.vectorize)


def _call(w: Walker, pyfunc: Any, codes: Any, first: Any, *rest: Any) -> Any:
    if w.dialect or (codes is not None and len(codes) != 1):
        raise Unsupported("vectorize with several results, or on another library's arrays")
    for arg in (first, *rest):
        # Memory order decides the order of the calls, and NumPy's numbers may stay what they are.
        is_plain = isinstance(arg, Array) and (arg.ndim < 2 or is_contiguous(arg))
        if not (is_plain or real_type(arg) in (bool, int, float, complex)):
            raise Unsupported(f"vectorize on {describe(arg)}, or on an array not in C order")
    return w.call_own(equivalents.vectorized, pyfunc, codes and codes[0], first, *rest)
