"""Dask's arrays among NumPy's. They compute alike, but a result is lazy only if Dask's would be.

Once a walk meets one, every operation passes through `WithLazyArrays`, which notes of each result
whether it is lazy. That is not known of a value that a loop or a branch has chosen.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tracer import arrays
from tracer.arrays.families.creation import copied
from tracer.arrays.values import selection
from tracer.arrays.values.array import Array
from tracer.arrays.values.scalars import NOT_IN_PLACE, Scalar, Traced, found_in
from tracer.building.builder import current
from tracer.traces.dialect import Lazy, Operations, Remote
from tracer.traces.refusals import Retry, Unsupported
from tracer.traces.results import Call, ResultExpr
from tracer.traces.views import rebuild_view

_DISPATCHED = type(np.sum)  # such a function hands a call on to the library of its operands
_TAKE_SEQUENCES = ("stack", "concat", "block", "select", "choose")  # parts of their names


def computed(value: Any) -> Any:
    """Marks the values in a result expression that the plain function would not leave lazy."""
    return value


class WithLazyArrays:
    """The operations of `tracer.arrays`."""

    implementation = staticmethod(arrays.implementation)

    def __init__(
        self, library: Lazy, copies: bool, inner: Operations, is_library: Callable[[], bool]
    ) -> None:
        """`is_library` says whether the code being walked stands for a function of NumPy's."""
        self._library, self._copies = library, copies
        self._inner, self._is_library = inner, is_library
        self._viewed: set[object] = set()
        self._written: set[object] = set()
        self._known: dict[object, tuple[bool | None, Any]] = {}  # the value pins its id
        self._has_computed = False

    def is_lazy(self, value: Any) -> bool | None:
        if not isinstance(value, Traced) or (isinstance(value, Scalar) and value.is_python):
            return False
        if (key := _key(value)) in self._known:
            return self._known[key][0]
        if given := current().effects.inputs.get(key):
            return type(given.array) is Remote
        return False if isinstance(value, Scalar) and current().is_fixed(value.expr) else None

    def exported(self, value: Any, result_expr: ResultExpr) -> ResultExpr:
        is_lazy = self.is_lazy(value)
        if is_lazy is None and self._has_computed:
            raise Unsupported("a result that may or may not be a Dask array")
        if is_lazy is not False:
            return result_expr
        if isinstance(result_expr, Call) and result_expr.function is rebuild_view:
            return Call(rebuild_view, (Call(computed, result_expr.args[:1]), *result_expr.args[1:]))
        return Call(computed, (result_expr,))

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = self._inner.call(function, args, kwargs)
        operands = [*args, *kwargs.values()]
        for target in found_in(Traced, kwargs.get("out")):
            self._note_use(target, self._written)
        name = getattr(function, "__name__", "")
        if isinstance(function, arrays.Method):
            return self._noted(result, [function.owner], [function.owner, *operands])
        if self._is_library() or any(part in name for part in _TAKE_SEQUENCES):
            return self._noted(result, list(found_in(Traced, operands)), operands)
        is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
        is_handed_on = is_ufunc or (type(function) is _DISPATCHED and self._library.has(function))
        return self._noted(result, operands if is_handed_on else [], operands)

    def attribute(self, value: Any, name: str) -> Any:
        return self._noted(self._inner.attribute(value, name), [value], [value])

    def set_attribute(self, array: Any, name: str, value: Any) -> None:
        if self.is_lazy(array) is not False:
            raise Unsupported("setting an attribute of a Dask array")
        self._inner.set_attribute(array, name, value)

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        deciding = list(operands)
        if function in NOT_IN_PLACE and isinstance(operands[0], Array):
            if self._resolved(operands[0]):
                function = NOT_IN_PLACE[function]  # Dask has no operators in place
            else:
                deciding = []
        return self._noted(self._inner.operate(function, *operands), deciding, list(operands))

    def get_item(self, value: Any, key: Any) -> Any:
        return self._noted(self._inner.get_item(value, key), [value], [value, key])

    def set_item(self, array: Any, key: Any, value: Any) -> None:
        self._noted(None, [array], [key, value])
        self._note_use(array, self._written)
        self._inner.set_item(array, key, value)

    def _resolved(self, array: Array) -> bool:
        is_lazy = self.is_lazy(array)
        if is_lazy is None and self._has_computed:
            raise Unsupported("an update of what may or may not be a Dask array")
        return is_lazy is not False

    def _noted(self, result: Any, deciding: list[Any], operands: list[Any]) -> Any:
        """The result, which is lazy if one of the deciding operands is."""
        answers = {self.is_lazy(operand) for operand in deciding}
        is_lazy = True if True in answers else None if None in answers else False
        given = list(found_in(Traced, operands))
        if is_lazy is False and any(self.is_lazy(x) is not False or _is_data(x) for x in given):
            self._has_computed = True

        def note(value: Any) -> Any:
            if type(value) in (tuple, list):
                return type(value)(map(note, value))
            if not isinstance(value, Traced):
                return value
            if isinstance(value, Array):
                shared = [x for x in given if _key(x) == _key(value)]
                if shared and not self._needs_copy(value, shared, is_lazy):
                    return value
                value = copied(value, order="K") if shared else value
            self._known[_key(value)] = is_lazy, value
            return value

        return note(result)

    def _needs_copy(self, view: Array, operands: list[Any], is_lazy: bool | None) -> bool:
        if self.is_lazy(operands[0]) is False:
            return False
        if is_lazy is False:
            return self._resolved(operands[0])
        if any(view is x for x in operands) or _key(view) in current().effects.inputs:
            return False
        self._note_use(view, self._viewed)
        return self._copies

    def _note_use(self, array: Any, uses: set[object]) -> None:
        """Dask has no views: a write to one of its arrays changes no other."""
        uses.add(_key(array))
        if not (self._copies or self._viewed.isdisjoint(self._written)):
            raise Retry("a write to a lazy array", copies_lazy_views=True)


def _key(value: Any) -> Any:
    """Views share their storage's. To ask a selection for its storage would make it."""
    if isinstance(value, Scalar):
        return value.expr
    return id(value) if selection.is_lazy(value) else value.func


def _is_data(value: Any) -> bool:
    """Whether it is a Python float that may have been computed from a lazy array."""
    is_float = isinstance(value, Scalar) and value.type in (float, complex)
    return is_float and not current().is_fixed(value.expr)
