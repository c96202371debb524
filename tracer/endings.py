"""How a program ends: the values that it hands over, and the recipe that uses them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from tracer.ir.expr import INDEX, Const, Expr, Func
from tracer.ir.program import Slot
from tracer.ir.records import record
from tracer.trace import Call, Constant, Output, Recipe, TupleOf


@record(frozen=True)
class Ending:
    recipe: Recipe
    values: tuple[Expr | Func | Slot, ...] = ()


class Outputs:
    """Collects the values of one Exit while its recipe is put together."""

    def __init__(self) -> None:
        self._positions: dict[Expr | Func | Slot, int] = {}
        self._recipes: dict[int, tuple[object, Recipe]] = {}  # the object pins its id
        # Of the views that have been in Slots: what tells each apart, its owner, and itself.
        self.views: list[tuple[tuple[Expr, ...], Recipe, Recipe]] = []

    def output(self, value: Expr | Func | Slot, kind: type) -> Output:
        return Output(self._positions.setdefault(value, len(self._positions)), kind)

    def recipe(self, value: Any) -> Recipe:
        """For a Scalar, an Array, an index Expr, an immutable constant, or a tuple of those.

        One object always gets one recipe, so it keeps its identity.
        """
        if id(value) not in self._recipes:
            self._recipes[id(value)] = value, self._new_recipe(value)
        return self._recipes[id(value)][1]

    def ending(self, recipe: Recipe) -> Ending:
        return Ending(recipe, tuple(self._positions))

    def _new_recipe(self, value: Any) -> Recipe:
        if isinstance(value, Exported):
            return value.export(self)
        if isinstance(value, Const):
            return Constant(value.value.item())
        if isinstance(value, Expr):
            return self.output(value, int if value.dtype == INDEX else value.dtype.type)
        if type(value) is tuple:
            items = tuple(map(self.recipe, value))
            constants = [item.value for item in items if isinstance(item, Constant)]
            return Constant(tuple(constants)) if len(constants) == len(items) else TupleOf(items)
        return Constant(value)


class Exported:
    """A traced value, which knows how to leave the program."""

    __slots__ = ()

    def export(self, outputs: Outputs) -> Recipe:
        raise NotImplementedError


def calling(function: Callable[..., Any], *args: Any) -> Ending:
    """The ending that calls `function` on the run-time values of `args`."""
    outputs = Outputs()
    return outputs.ending(Call(function, tuple(map(outputs.recipe, args))))


def raising(error: type[BaseException], message: str, *args: Any) -> Ending:
    """The ending that raises `error(message.format(*args))`."""
    return calling(_raise, error, message, *args)


def _raise(error: type[BaseException], message: str, *args: Any) -> NoReturn:
    raise error(message.format(*args) if args else message)
