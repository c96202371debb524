"""Arrays of other libraries. Nothing here imports a library before one of its arrays is seen.

Each module in `_SERVED` gives the tracer a `library.Library`, but for Dask's, which gives a Lazy.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

from tracer.traces.dialect import Dialect, Lazy
from tracer.traces.guards import Guards, HasType

# By a type's package and name: the module whose `library_of` serves it. Subclasses are not served.
_SERVED = {
    ("torch", "Tensor"): "torch_tensors",
    ("array_api_strict", "Array"): "strict_arrays",
    ("cupy", "ndarray"): "cupy_arrays",
    ("numba", "DeviceNDArray"): "numba_arrays",
    ("dask", "Array"): "dask_arrays",
}


def recognise(value: Any) -> Dialect | Lazy | None:
    module = _module_for(type(value))
    return import_module(f"{__name__}.{module}").library_of(value) if module else None


def has_dask_arrays(guards: Guards) -> bool:
    """Whether a trace met a Dask array, among the arguments or anywhere else."""
    kinds = (guard.type for guard in guards.checks if isinstance(guard, HasType))
    return any(_module_for(kind) == "dask_arrays" for kind in kinds)


def _module_for(kind: type) -> str | None:
    return _SERVED.get((str(kind.__module__).partition(".")[0], kind.__name__))
