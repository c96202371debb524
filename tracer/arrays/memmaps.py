"""`np.memmap` inputs. They compute as ndarrays do, but some of their results are memmaps too.

Once a walk meets one, every operation passes through `WithMemmaps`, which notes each result's Form.
An array whose Form is not known can be computed with, but cannot be returned or asked its type.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tracer import arrays
from tracer.arrays.values.array import Array, Form
from tracer.arrays.values.scalars import found_in
from tracer.building.builder import current
from tracer.building.exit_values import Exported, Outputs
from tracer.ir.expr import TRUE, Func
from tracer.ir.index import AXES
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.results import Call, ResultExpr
from tracer.traces.views import into_memmap

# By name: what NumPy's functions, methods and attributes give for a memmap.
_CONVERSIONS = {"array", "asarray", "ascontiguousarray", "asfortranarray"}
_GIVE_NDARRAYS = {
    *("sum", "prod", "mean", "std", "var", "min", "max", "amin", "amax", "any", "all", "ptp"),
    *("cumsum", "cumprod", "clip", "diff", "where", "outer", "bincount", "histogram", "pad"),
    *("nansum", "nanmean", "nanstd", "nanmin", "nanmax", "norm"),
    *("concatenate", "stack", "vstack", "hstack", "column_stack", "broadcast_to"),
}
_KEEP_THE_CLASS = {
    *("T", "transpose", "swapaxes", "moveaxis", "reshape", "ravel", "flatten", "copy", "astype"),
    *("empty_like", "zeros_like", "ones_like", "full_like"),
}
_NO_SUBOK = {"reshape", "transpose", "swapaxes", "moveaxis", "where", "clip", "pad"}
_MAY_GIVE_THEIR_OPERAND = {"asanyarray", "astype", "real", "atleast_1d", "atleast_2d"}
_OWN_ATTRIBUTES = {"filename", "offset", "mode", "flush", "_mmap", "__dict__", "flat"}


class _Owner(Exported):
    """New storage that belongs to a memmap, and that any views of it must lie in."""

    def __init__(self, func: Func) -> None:
        self._func = func

    def export(self, outputs: Outputs) -> ResultExpr:
        return Call(into_memmap, (outputs.output(self._func, np.ndarray),))


class WithMemmaps:
    """The operations of `tracer.arrays`."""

    implementation = staticmethod(arrays.implementation)
    set_attribute = staticmethod(arrays.set_attribute)
    set_item = staticmethod(arrays.set_item)

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = arrays.call(function, args, kwargs)
        if isinstance(function, arrays.Method):
            name, args = function.name, (function.owner, *args)
        elif isinstance(getattr(function, "__self__", function), np.ufunc):
            return _from_ufunc(result, (args, kwargs))
        else:
            name = "array" if function is np.copy else getattr(function, "__name__", "")
        if result is kwargs.get("out"):
            return result
        # `subok` and `shape` can change the class. By position, they come third or later.
        is_usual = not {"subok", "shape"} & set(kwargs) and (len(args) < 3 or name in _NO_SUBOK)
        return _named(name if is_usual else "", result, (args, kwargs))

    def attribute(self, value: Any, name: str) -> Any:
        return _named(name, arrays.attribute(value, name), value)

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        return _from_ufunc(arrays.operate(function, *operands), operands)

    def get_item(self, value: Any, key: Any) -> Any:
        result = arrays.get_item(value, key)
        if isinstance(result, Array) and isinstance(value, Array):
            is_view = result.func is value.func
            if is_view and value.form in (Form.ON_FILE, None):
                result.form = value.form
            else:
                result.form = Form.NDARRAY
        return result


def _from_ufunc(result: Any, operands: Any) -> Any:
    given = list(found_in(Array, operands))
    for array in found_in(Array, result):
        if not any(array is out for out in given):
            array.form = Form.NDARRAY
    return result


def _named(name: str, result: Any, operands: Any) -> Any:
    given = list(found_in(Array, operands))
    are_plain = all(array.form is Form.NDARRAY for array in given)
    for array in found_in(Array, result):
        if not any(array is operand for operand in given):
            if are_plain or name in _GIVE_NDARRAYS or name in _CONVERSIONS:
                array.form = Form.NDARRAY
            elif name in _KEEP_THE_CLASS and len(given) == 1:
                is_copy = given[0].form is Form.ON_FILE and array.func is not given[0].func
                array.form = Form.IN_MEMORY if is_copy else given[0].form
                if array.form is Form.IN_MEMORY and array.func is not given[0].func:
                    current().memo["memmap", array.func] = _Owner(array.func)
        elif array.form is not Form.NDARRAY and name not in _MAY_GIVE_THEIR_OPERAND:
            if name not in _CONVERSIONS or not (array.form or _is_input(array)):
                raise Unsupported(f"{name or 'this call'} of what may be a memmap")
            result = array.remap(array.extents, AXES[: array.ndim])
            result.form = Form.NDARRAY
    return result


def _is_input(array: Array) -> bool:
    return array.whole is TRUE and array.func in current().effects.inputs


def possible_types(value: Any) -> tuple[type, ...]:
    """For an array that is or may be a memmap; otherwise nothing."""
    if not (isinstance(value, Array) and current().has_memmaps) or value.form is Form.NDARRAY:
        return ()
    return (np.memmap,) if _is_input(value) else (np.memmap, np.ndarray)


def check_attribute(value: Any, name: str) -> None:
    if name in _OWN_ATTRIBUTES and possible_types(value):
        raise Unsupported(f"memmap.{name} cannot be traced", Why.CALL)
