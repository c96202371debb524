"""Arrays of other libraries. Nothing here imports a library before one of its arrays is seen."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from tracer.dialect import Dialect

# By a type's package and name: the module whose `library_of` serves it. Subclasses are not served.
_SERVED = {
    ("torch", "Tensor"): "torch_tensors",
    ("array_api_strict", "Array"): "strict_arrays",
    ("cupy", "ndarray"): "cupy_arrays",
    ("numba", "DeviceNDArray"): "numba_arrays",
}


def recognise(value: Any) -> Dialect | None:
    kind = type(value)
    module = _SERVED.get((str(kind.__module__).partition(".")[0], kind.__name__))
    return import_module(f"{__name__}.{module}").library_of(value) if module else None
