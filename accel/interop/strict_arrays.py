"""array-api-strict: NumPy's values, and an error for all that the standard leaves open."""

from __future__ import annotations

from typing import Any

import array_api_compat
import array_api_strict as xp
import numpy as np

from accel.interop import elementwise, standard
from accel.interop.asking import QUESTION, Asked, AskedLibrary, Rule
from accel.interop.elementwise import insist, numpy
from tracer.arrays import Array
from tracer.arrays.values.scalars import index_of
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import all_of
from tracer.traces.dialect import CONSTANT_TYPES
from tracer.traces.guards import Guard, Holds
from tracer.traces.refusals import Unsupported
from tracer.traces.views import rebuild_view

_ANY = xp.asarray(0)
_DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64"
CONSTANT_TYPES.update(
    map(type, (_ANY.dtype, _ANY.device, xp.finfo(xp.float32), xp.iinfo(xp.int32)))
)


def _shift(name: str) -> Rule:
    def shift(asked: Asked, x: Any, by: Any, /) -> Any:
        insist(numpy(np.greater_equal, by, 0), "a shift by a negative amount")
        return standard.RULES[name].compute(asked, x, by)

    return Rule(shift)


def _clip(asked: Asked, x: Any, /, min: Any = None, max: Any = None) -> Any:
    if min is not None and max is not None:
        insist(numpy(np.logical_not, numpy(np.greater, min, max)), "clipping with crossed bounds")
    return elementwise.clip(asked, x, min, max)


def _linspace(asked: Asked, start: Any, stop: Any, /, num: Any, *, endpoint: Any = True) -> Any:
    return numpy(np.linspace, start, stop, num, dtype=asked.dtype, endpoint=endpoint)


_RULES = standard.RULES | {
    "bitwise_left_shift": _shift("bitwise_left_shift"),
    "bitwise_right_shift": _shift("bitwise_right_shift"),
    "clip": Rule(_clip),
    "linspace": Rule(_linspace, takes_shape=True),
}


class StrictArrays(AskedLibrary):
    name = "array_api_strict"
    array_type = type(_ANY)

    def __init__(self) -> None:
        super().__init__()
        self.dtypes = {getattr(xp, name): np.dtype(name) for name in _DTYPES.split()}
        self.operators = elementwise.operators(standard.RULES)
        self.methods = {"__array_namespace__": QUESTION}
        self.properties = {**standard.PROPERTIES, "size": standard.SIZE}
        self.serve(xp, _RULES)
        self.serve(array_api_compat, {"size": standard.SIZE})

    def view(self, array: Any) -> np.ndarray[Any, Any] | None:
        if array.device != _ANY.device or array.dtype not in self.dtypes:
            return None
        try:
            view = np.from_dlpack(array)
        except (BufferError, NotImplementedError, ValueError):  # read-only, in an older DLPack
            return None
        return view if view.flags.aligned else None

    def wrap(self, result: Any) -> Any:
        return xp.asarray(result)

    def rebuild_view(self, owner: Any, whole: bool, *layout: Any) -> Any:
        # Not every version of DLPack can say that an array is writeable.
        return owner if whole else xp.asarray(rebuild_view(owner._array, whole, *layout))

    def guards(self) -> list[Guard]:
        flags = xp.get_array_api_strict_flags()
        return [Holds((), lambda: xp.get_array_api_strict_flags() == flags)]

    def sample(self, ones: np.ndarray[Any, Any]) -> Any:
        return xp.asarray(ones)

    def promoted(self, namespace: Any, *samples: Any) -> Any:
        return xp.result_type(*(x for x in samples if type(x) is self.array_type))

    def ask(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("api_version") is not None:
            raise Unsupported("api_version, which changes the settings of array_api_strict")
        return super().ask(function, *args, **kwargs)

    def check_key(self, array: Array, parts: tuple[Any, ...]) -> tuple[Any, ...]:
        """A slice must lie within its axis."""
        used = [part for part in parts if part is not None]
        for position, part in enumerate(used):
            if isinstance(part, slice):
                from_end = any(earlier is ... for earlier in used[:position])
                extent = array.extents[position - len(used) if from_end else position]
                for bound in (index_of(b) for b in (part.start, part.stop) if b is not None):
                    inside = all_of(
                        index.at_least(extent, bound), index.at_least(bound, index.sub(0, extent))
                    )
                    current().check(inside, "a slice that may reach past its axis")
        return parts


_LIBRARY = StrictArrays()


def library_of(array: Any) -> StrictArrays:
    return _LIBRARY
