"""What tracing one call yields: a program, when it may be reused, and how to finish a call."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import field
from types import CellType, FunctionType
from typing import Any, TypeAlias

import numpy as np

from tracer.ir.expr import DType, Expr, Func, Sym
from tracer.ir.program import Program
from tracer.ir.records import record


class Unsupported(BaseException):
    """This call cannot be traced, or NumPy would raise in it. Either way, Python should run it.

    It is no Exception, so that library code which runs on traced values cannot swallow it.
    """

    def __init__(self, reason: str, *, raises: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.raises = raises  # the plain function raises here, so `strict` has nothing to report
        # Filled in by the walker. The innermost node being walked in each function, outermost
        # function first; and the guards so far, under which another attempt would end the same.
        self.frames: list[tuple[FunctionType, ast.AST]] = []
        self.guards: Guards | None = None


# Sources: how to find a value at the start of a call, without running any of the user's code.
# Each is evaluated at most once per call; one that cannot be evaluated fails the guards.


@record(frozen=True)
class Argument:
    position: int  # among the positional values, then the keyword values in the order given


@record(frozen=True, eq=False)
class Pinned:
    """An object that the trace keeps alive: a function, its globals, a class. Never an array."""

    value: object


@record(frozen=True, eq=False)
class CellContents:
    cell: CellType


@record(frozen=True)
class Attribute:
    """`getattr(base, name)`; earlier guards make sure that it is a plain lookup."""

    base: Source
    name: str


@record(frozen=True)
class Item:
    """`base[key]` of a dict, list or tuple; earlier guards fix the type of `base`."""

    base: Source
    key: object


@record(frozen=True)
class Viewed:
    """`view(base)`: another library's array as an ndarray over the same memory, or else None."""

    base: Source
    view: Callable[[Any], Any]


Source: TypeAlias = Argument | Pinned | CellContents | Attribute | Item | Viewed


@record(frozen=True, eq=False)
class Is:
    source: Source
    value: object


@record(frozen=True, eq=False)
class HasType:
    source: Source
    type: type  # exactly


@record(frozen=True, eq=False)
class Equals:
    """Same type and value: a str, bytes, bool, int, dtype, or a number compared by its bits."""

    source: Source
    value: object


@record(frozen=True, eq=False)
class HasLength:
    source: Source  # a list, tuple or dict
    length: int


@record(frozen=True, eq=False)
class HasKeys:
    source: Source  # a dict
    keys: tuple[object, ...]  # all of them, in order


@record(frozen=True, eq=False)
class Lacks:
    source: Source  # a dict, such as globals that must not shadow a builtin
    key: object


@record(frozen=True, eq=False)
class SameObject:
    first: Source
    second: Source
    same: bool


@record(frozen=True, eq=False)
class ScalarInput:
    """A number of exactly this type that fits `sym.dtype`; it becomes a parameter."""

    source: Source
    type: type  # bool, int, float, complex or a NumPy scalar type
    sym: Sym


@record(frozen=True, eq=False)
class ArrayInput:
    """An exact ndarray of this dtype and rank: aligned, native, with strides of whole elements.

    Its extents and strides (in elements) become parameters, which `Program.requires` constrains.
    """

    source: Source
    dtype: DType
    extents: tuple[Sym, ...]
    strides: tuple[Sym, ...]
    writeable: bool  # must be; False asks nothing
    func: Func  # one of Program.inputs


def warns_of_writes(array: np.ndarray[Any, Any]) -> bool:
    """As a result of `np.broadcast_arrays` does. So does a look at its `flags.writeable`."""
    return array.flags.num < 0


def is_writeable(array: np.ndarray[Any, Any]) -> bool:
    return not warns_of_writes(array) and array.flags.writeable


@record(frozen=True, eq=False)
class Disjoint:
    """Two arrays whose spans of memory do not meet. It comes after both ArrayInputs."""

    first: Source
    second: Source


@record(frozen=True, eq=False)
class Holds:
    """Any other condition, as a Python function of some values. Slow, so keep it for rare cases."""

    sources: tuple[Source, ...]
    test: Callable[..., bool]


Guard: TypeAlias = (
    Is
    | HasType
    | Equals
    | HasLength
    | HasKeys
    | Lacks
    | SameObject
    | ScalarInput
    | ArrayInput
    | Disjoint
    | Holds
)


@record(frozen=True)
class Guards:
    positional: int  # how many positional arguments the call has
    keywords: tuple[str, ...]  # and which keywords, in order
    checks: tuple[Guard, ...]  # tested in order


# Recipes: how to build the call's result from the values of an Exit. Each recipe object is built
# once per call, so one that appears twice gives the same object twice.


@record(frozen=True, eq=False)
class Output:
    """One of the Exit's values: an ndarray, or a number of this Python or NumPy type."""

    position: int
    type: type


@record(frozen=True, eq=False)
class Passed:
    source: Source  # an object from outside, as it was when the call began


@record(frozen=True, eq=False)
class Constant:
    value: object  # immutable


@record(frozen=True, eq=False)
class TupleOf:
    items: tuple[Recipe, ...]


@record(frozen=True, eq=False)
class Call:
    """`function(*args)`, which makes a view, a dict or a string, or raises the user's exception."""

    function: Callable[..., Any]
    args: tuple[Recipe, ...]


Recipe: TypeAlias = Output | Passed | Constant | TupleOf | Call


@record(frozen=True)
class Trace:
    program: Program
    guards: Guards  # binds every input and parameter of the program
    recipes: tuple[Recipe, ...]  # by exit code
    dialect: Any = None  # if its arrays are not NumPy's; see `tracer.dialect`
    example: tuple[Any, ...] = ()  # the parameters in the call that was traced, for reports
    # Values whose floating-point errors Python and NumPy keep to themselves.
    silent: tuple[Expr, ...] = ()


@record
class History:
    """What a function's earlier traces specialised on, so that what varies can be generalised."""

    seen: dict[object, object] = field(default_factory=dict)
    varied: set[object] = field(default_factory=set)

    def varies(self, key: object, value: object) -> bool:
        """Note this trace's value, and tell whether the key has ever had two."""
        if self.seen.setdefault(key, value) != value:
            self.varied.add(key)
        return key in self.varied
