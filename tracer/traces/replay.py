"""Guards and results, carried out in plain Python. The native entry must do the same."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tracer.ir.expr import Func, Sym
from tracer.ir.program import Program
from tracer.traces.dialect import Remote
from tracer.traces.guards import (
    ArrayInput,
    Disjoint,
    Equals,
    Guard,
    Guards,
    HasKeys,
    HasLength,
    HasType,
    Holds,
    Is,
    Lacks,
    SameObject,
    ScalarInput,
    has_these_keys,
    is_equal,
    is_writeable,
)
from tracer.traces.mappings import meet_in_a_file
from tracer.traces.results import Constant, Output, Passed, ResultExpr, TupleOf
from tracer.traces.sources import (
    Argument,
    Attribute,
    CellContents,
    Item,
    KeptObject,
    Source,
    Viewed,
)


class _Unavailable(LookupError):
    """A source cannot be evaluated in this call."""


class Binding:
    """The values of one call's sources, and the inputs and parameters that its guards found."""

    def __init__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self._arguments = (*args, *kwargs.values())
        self._values: dict[Source, Any] = {}
        self._arrays: dict[Func, np.ndarray[Any, Any]] = {}
        self.numbers: dict[Sym, Any] = {}

    @property
    def arrays(self) -> list[np.ndarray[Any, Any]]:
        """All that the guards have bound."""
        return [*self._arrays.values()]

    def inputs(self, program: Program) -> list[np.ndarray[Any, Any]]:
        return [self._arrays[func] for func in program.inputs]

    def parameters(self, program: Program) -> list[Any]:
        """NumPy scalars, each of its parameter's dtype."""
        return [self.numbers[sym] for sym in program.parameters]

    def value(self, source: Source) -> Any:
        if isinstance(source, Argument):
            return self._arguments[source.position]
        if isinstance(source, KeptObject):
            return source.value
        if source not in self._values:
            try:
                self._values[source] = self._look_up(source)
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise _Unavailable(source) from error
        return self._values[source]

    def _look_up(self, source: CellContents | Attribute | Item | Viewed) -> Any:
        if isinstance(source, CellContents):
            return source.cell.cell_contents
        base = self.value(source.base)
        if isinstance(source, Viewed):
            return source.view(base)
        return getattr(base, source.name) if isinstance(source, Attribute) else base[source.key]

    def passes(self, guard: Guard) -> bool:
        """Test one guard, after all those before it have passed."""
        try:
            return _TESTS[type(guard)](self, guard)
        except _Unavailable:
            return False

    def _bind_scalar(self, guard: ScalarInput) -> bool:
        value = self.value(guard.source)
        if type(value) is not guard.type:
            return False
        try:
            number = self.numbers[guard.sym] = guard.sym.dtype.type(value)
        except OverflowError:
            return False
        return guard.type is not int or bool(number.item() == value)

    def _bind_array(self, guard: ArrayInput) -> bool:
        array = self.value(guard.source)
        if not (
            type(array) in (np.ndarray, Remote)
            and array.dtype == guard.dtype
            and array.dtype.num == guard.dtype.num  # `long` and `longlong` are equal
            and array.dtype.metadata is None
            and array.ndim == len(guard.extents)
            and array.flags.aligned
            and (not guard.writeable or is_writeable(array))
            and not any(stride % array.itemsize for stride in array.strides)
        ):
            return False
        self._arrays[guard.func] = array
        sizes = (*array.shape, *(stride // array.itemsize for stride in array.strides))
        self.numbers.update(zip(guard.extents + guard.strides, map(np.int64, sizes), strict=True))
        return True


def _are_disjoint(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> bool:
    return not np.may_share_memory(a, b) and not meet_in_a_file(a, b)


_TESTS: dict[type, Callable[[Binding, Any], bool]] = {
    Is: lambda b, g: b.value(g.source) is g.value,
    HasType: lambda b, g: type(b.value(g.source)) is g.type,
    Equals: lambda b, g: is_equal(b.value(g.source), g.value),
    HasLength: lambda b, g: len(b.value(g.source)) == g.length,
    HasKeys: lambda b, g: has_these_keys(g.keys, b.value(g.source)),
    Lacks: lambda b, g: g.key not in b.value(g.source),
    SameObject: lambda b, g: (b.value(g.first) is b.value(g.second)) == g.same,
    ScalarInput: Binding._bind_scalar,
    ArrayInput: Binding._bind_array,
    Disjoint: lambda b, g: _are_disjoint(b.value(g.first), b.value(g.second)),
    Holds: lambda b, g: bool(g.test(*map(b.value, g.sources))),
}


def bind(guards: Guards, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Binding | None:
    """What the program needs for this call, or None if a guard fails."""
    if len(args) != guards.positional or tuple(kwargs) != guards.keywords:
        return None
    binding = Binding(args, kwargs)
    return binding if all(map(binding.passes, guards.checks)) else None


def build(result_expr: ResultExpr, values: Sequence[Any], binding: Binding) -> Any:
    """The call's result, from the values of the Exit that it took."""
    return _built(result_expr, values, binding, {})


def _built(
    result_expr: ResultExpr, values: Sequence[Any], binding: Binding, done: dict[ResultExpr, Any]
) -> Any:
    if isinstance(result_expr, Constant):
        return result_expr.value
    if isinstance(result_expr, Passed):
        return binding.value(result_expr.source)
    if result_expr not in done:
        if isinstance(result_expr, Output):
            value = values[result_expr.position]
            done[result_expr] = value if result_expr.type is np.ndarray else result_expr.type(value)
        elif isinstance(result_expr, TupleOf):
            items = [_built(item, values, binding, done) for item in result_expr.items]
            done[result_expr] = tuple(items)
        else:
            args = [_built(arg, values, binding, done) for arg in result_expr.args]
            done[result_expr] = result_expr.function(*args)
    return done[result_expr]
