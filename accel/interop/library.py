"""What all libraries share: results that go back as their own arrays, and NumPy kept to numbers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tracer import arrays
from tracer.arrays import Array, Method
from tracer.ir.expr import DType
from tracer.traces.guards import ArrayInput, Guard
from tracer.traces.refusals import Unsupported
from tracer.traces.results import Call, Output, Passed, ResultExpr, TupleOf
from tracer.traces.sources import Viewed
from tracer.traces.trace import Trace
from tracer.traces.views import rebuild_view

if TYPE_CHECKING:
    from lower.cuda.driver import Stream

Ints: TypeAlias = tuple[int, ...]


class Library(ABC):
    """A Dialect. As it stands here, it means by every operation what NumPy does."""

    name: str
    array_type: type = np.ndarray
    gpu: int | None = None  # the ordinal of the GPU that its arrays are on
    has_arithmetic = True  # so that the undecorated function can run on its arrays
    warns = True  # of floating-point errors, as NumPy does

    # Arrays in and out, on every call

    @abstractmethod
    def view(self, array: Any) -> np.ndarray[Any, Any] | None: ...

    @abstractmethod
    def wrap(self, result: Any) -> Any:
        """The library's array over a new ndarray, or on a GPU over a `host.Result`."""

    def window(self, owner: Any, dtype: DType, start: int, shape: Ints, strides: Ints) -> Any:
        """A view of one of its arrays. `start` and `strides` are in bytes."""
        raise NotImplementedError

    def note_writes(self, *written: Any) -> None:
        """These arrays were changed behind the library's back."""
        return

    def stream(self, inputs: Sequence[Any]) -> AbstractContextManager[Stream]:
        """Where to run a call on these GPU arrays, in order with the other work on them."""
        raise NotImplementedError

    # Tracing

    def guards(self) -> list[Guard]:
        return []

    def knows(self, value: Any) -> bool:
        return False

    def implementation(self, function: Any) -> Callable[..., Any] | None:
        return arrays.implementation(function)

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return arrays.call(function, args, kwargs)

    def attribute(self, value: Any, name: str) -> Any:
        return arrays.attribute(value, name)

    def set_attribute(self, array: Any, name: str, value: Any) -> None:
        raise Unsupported(f"setting an attribute of an array of {self.name}")

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        return arrays.operate(function, *operands)

    def get_item(self, value: Any, key: Any) -> Any:
        return arrays.get_item(value, key)

    def set_item(self, array: Any, key: Any, value: Any) -> None:
        arrays.set_item(array, key, value)

    def on_numbers(self, operation: Callable[..., Any], *args: Any) -> Any:
        """One of NumPy's own operations, so long as it neither takes an array nor makes one."""
        if not has_array(args) and not has_array(result := operation(*args)):
            return result
        name = getattr(args[0], "name", None) if isinstance(args[0], Method) else None
        what = name or getattr(args[0], "__name__", "an operation")
        raise Unsupported(f"NumPy's {what} in a function that works on arrays of {self.name}")

    # Results

    def finish(self, trace: Trace) -> Trace:
        inputs = trace.guards.arrays
        views = TupleOf(tuple(Passed(guard.source) for guard in inputs))
        originals = TupleOf(tuple(Passed(original(guard)) for guard in inputs))
        written = tuple(Passed(original(guard)) for guard in inputs if guard.writeable)

        def converted(result_expr: ResultExpr, done: dict[object, ResultExpr]) -> ResultExpr:
            key = result_expr.position if isinstance(result_expr, Output) else result_expr
            match result_expr:
                case _ if key in done:
                    pass
                case Passed(Viewed(base)):
                    done[key] = Passed(base)
                case Output(_, np.ndarray):
                    done[key] = Call(self._owner, (result_expr, views, originals))
                case TupleOf(items):
                    done[key] = TupleOf(tuple(converted(item, done) for item in items))
                case Call(function, args):
                    done[key] = self.result_expr(function, tuple(converted(a, done) for a in args))
            return done.get(key, result_expr)

        results = [converted(result_expr, {}) for result_expr in trace.results]
        if written:  # first, since the result expression may raise
            results = [Call(_second, (Call(self.note_writes, written), r)) for r in results]
        return replace(trace, results=tuple(results))

    def result_expr(self, function: Callable[..., Any], args: tuple[ResultExpr, ...]) -> ResultExpr:
        return Call(self.rebuild_view if function is rebuild_view else function, args)

    def _owner(self, value: Any, views: Sequence[Any], originals: Sequence[Any]) -> Any:
        """Which array leaves a loop, an input or a new one, may be known only now."""
        for view, array in zip(views, originals, strict=True):
            if value is view:
                return array
        return self.wrap(value)

    def rebuild_view(
        self, owner: Any, whole: bool, dtype: DType, start: int, shape: Ints, strides: Ints, _: bool
    ) -> Any:
        """As the tracer's own, but of one of the library's arrays. Its views are all writeable."""
        return owner if whole else self.window(owner, dtype, start * all(shape), shape, strides)


def original(guard: ArrayInput) -> Any:
    """The source of the library's own array."""
    assert isinstance(guard.source, Viewed)
    return guard.source.base


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value.owner if isinstance(value, Method) else value


def has_array(value: Any) -> bool:
    return any(isinstance(leaf, Array) for leaf in leaves(value))


def _second(first: object, second: Any) -> Any:
    return second
