"""What a Python value is while it is traced.

Immutable constants, modules, classes and library functions stand for themselves, tuples and slices
hold traced values, and numbers and arrays are Scalars and Arrays. The rest is here.
"""

from __future__ import annotations

import ast
import collections
import enum
import functools
import itertools
import types
from collections.abc import Callable, Iterable
from dataclasses import field
from typing import TYPE_CHECKING, Any

import numpy as np

from tracer.arrays.values.scalars import Traced
from tracer.building.builder import current
from tracer.ir.expr import DType, Expr
from tracer.ir.records import record
from tracer.python.state.scopes import Function
from tracer.python.state.stored import Stored
from tracer.python.state.variables import UNBOUND, Variable, now
from tracer.syntax.trees import Tree
from tracer.traces.dialect import CONSTANT_TYPES, Size
from tracer.traces.sources import Source

if TYPE_CHECKING:
    from tracer.arrays import Array
    from tracer.arrays.references import References
    from tracer.ir.expansions.digits import Long
    from tracer.python.state.scopes import Loop, Scope

MISSING: Any = object()  # no such attribute, or no such argument


@record(eq=False, repr=False)
class Unread:
    """An object from outside that nothing has looked at yet, so that it has no guard."""

    value: Any
    source: Source
    varying: bool  # its numbers are expected to differ from call to call
    name: str = "p"


@record(eq=False, repr=False)
class Outside:
    """An object from outside whose type is guarded. Its parts are guarded as they are read."""

    value: Any
    source: Source
    varying: bool


@record(eq=False, repr=False)
class Closure:
    """A function that the walked code defined."""

    tree: Tree
    scope: Scope
    defaults: dict[str, Any]
    born: int = field(default_factory=now)


@record(eq=False, repr=False)
class Partial:
    """A callable with some arguments given: a bound method or a `functools.partial`."""

    function: Any
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    type: type = types.MethodType
    source: Source | None = None


@record(eq=False, repr=False)
class Builtin:
    """A function of the walker's own. It takes the Walker first."""

    function: Callable[..., Any]


class List(Variable):
    """A list that the walked code made. Its value is a tuple, or an ArrayList."""

    __slots__ = ()


class Dict(Variable):
    """A dict that the walked code made, with constant keys."""

    __slots__ = ("origin",)

    def __init__(self, name: str, entries: Any = UNBOUND, origin: object = None) -> None:
        super().__init__(name, entries)
        self.origin = origin  # by which a later walk can be told to make a hash table of it


class Instance(Variable):
    """An object that the walked code made. Its value is the dict of its attributes."""

    __slots__ = ("is_copied", "type")

    def __init__(self, kind: type, attributes: dict[str, Any]) -> None:
        super().__init__(kind.__name__, attributes)
        self.type = kind
        self.is_copied = False  # see `value_objects`


@record(eq=False, repr=False)
class Crowd:
    """A list of like objects from outside; see `crowds`."""

    label: str
    given: Outside
    type: type
    columns: dict[str, Any] = field(default_factory=dict)
    shared: set[str] = field(default_factory=set)  # the columns that are one object for all
    appended: dict[str, tuple[Outside, List, List]] = field(default_factory=dict)  # see `appender`
    tested: set[object] = field(default_factory=set)
    must_be_distinct: bool = False  # its members are changed, or told apart
    is_busy: bool = False  # a loop within a loop uses them


@record(eq=False, repr=False)
class Member:
    crowd: Crowd
    position: Any  # an int

    @property
    def type(self) -> type:
        return self.crowd.type


@record(eq=False, repr=False)
class Boxed:
    """An object in memory; see `arenas`."""

    type: type
    handle: Any  # an int
    is_new: bool = False  # this is what its constructor was given, and gave


Object = Outside | Instance | Member | Boxed  # what may be of a class of the user's


@record(eq=False, repr=False)
class ItemType:
    """What all the items of an ArrayList have in common."""

    loop: ast.AST
    dtype: DType
    shape: tuple[Expr, ...] | None  # None for numbers
    ragged: bool  # the items differ in length, so they lie end to end along the first axis
    type: type | None  # None if it differs among them
    least: int  # with fewer items than this, NumPy would not give them that dtype and shape
    origin: object = None  # what identifies it in the next trace of the call
    seen: frozenset[Any] = frozenset()  # the `mixed_lists.types_in` all that it was given
    kinds: tuple[Any, ...] = ()  # if each number has a tag: the types that those stand for
    type_used: bool = False  # some code counts on `type`
    shrinks: bool = False
    takes_narrower: bool = False  # it begins with an item of its dtype, so others may be cast to it
    references: References | None = None  # for arrays that are not copied: the buffer is its table
    codec: Any = None  # a Codec, if it holds the items as words; see `record_lists`
    is_stacked: bool = False  # its items are made one array
    is_reserved: bool = False  # its room was made ahead of its loop
    early: int | None = 0  # how many arrays it had before its loop; None if they may be anywhere
    fields: tuple[Any, ...] = ()  # for tuples of numbers: the type of each
    row: ItemType | None = None  # for a table
    is_row: bool = False  # the buffer is a view of a table's
    lent: bool = False  # a row of this table has been read
    grown: int = 0  # when a row was last added
    born: int = field(default_factory=now)


@record(eq=False, repr=False)
class ArrayList:
    """The contents of a list that grows in a run-time loop."""

    form: ItemType
    buffer: Any  # an Array with room to spare
    count: Any  # of items
    used: Any  # of the buffer's rows


@record(eq=False, repr=False)
class Collected:
    """An array that goes into an ArrayList, or a copy that comes out of one."""

    array: Array
    form: ItemType | None  # None if it is only a part of an item
    is_read: bool = False
    is_early: bool = False  # it may have been in the list before its loop

    @property
    def is_copy(self) -> bool:
        return not (self.form and self.form.references)


@record(eq=False, repr=False)
class Range:
    start: Any
    stop: Any
    step: Any


@record(eq=False, repr=False)
class Indexed:
    """Something to iterate over whose items can be found by position."""

    length: Expr
    item: Callable[[Any], Any]
    static: bool  # `item` wants a plain int
    type: type = zip
    spent: Variable | None = None  # for an iterator, which can be used once
    flat: Any = None  # for `array.flat`: that array
    computes: bool = False  # taking an item runs the user's code
    # Each refuses if a container that the items come from no longer has the length that it had.
    checks: tuple[Callable[[], None], ...] = ()


@record(eq=False, repr=False)
class Product:
    """`itertools.product`, which is walked as a nest of loops."""

    factors: tuple[Indexed, ...]
    spent: Variable = field(default_factory=lambda: Variable("product", False))


@record(eq=False, repr=False)
class Generator:
    """A generator expression. It runs when it is consumed."""

    node: ast.GeneratorExp | ast.ListComp | ast.DictComp | ast.SetComp
    scope: Scope
    first: Any  # the outermost iterable, which Python evaluates at once
    spent: Variable = field(default_factory=lambda: Variable("generator", False))


@record(eq=False, repr=False)
class Stream:
    """What a generator function returned. Its body is walked when it is consumed."""

    feed: Callable[[Loop], None]  # walks the body, with a turn of the consumer at each `yield`
    as_expression: Callable[[], Generator] | None  # starts it, if it is as simple as one
    type: type = types.GeneratorType
    spent: Variable = field(default_factory=lambda: Variable("generator", False))


@record(eq=False, repr=False)
class Members:
    """A set that the walked code made. Any use but `in` has it made a hash table."""

    items: tuple[Any, ...]
    origin: object = None


@record(eq=False, repr=False)
class Deferred:
    """A string or an exception that is only built if it leaves the program."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    type: type = str


@record(eq=False, repr=False)
class Rounded:
    """An int that was made from a float."""

    value: Expr  # as a float
    as_word: Callable[[], Expr]  # as an int64, which makes the rounding check that it fits


@record(eq=False, repr=False)
class Wide:
    """A Python int that may need more than 64 bits. A mask can still make it exact."""

    bits: Expr  # the lowest 64, as int64 or uint64
    exact: Expr  # whether they are the whole value
    long: Long | None = None  # all its digits, if there is a bound on how many
    shifted: tuple[Any, Expr] | None = None  # it is this int times 2 to this power
    rounded: Rounded | None = None
    has_either_sign: bool = False  # as the difference of two uint64s has


@record(eq=False, repr=False)
class Union:
    """A value whose type depends on the path taken. Exactly one option's condition holds."""

    options: tuple[tuple[Expr, Any], ...]
    common_value: Any = None  # if all are numbers: one of a single type that always has their value
    is_lopsided: bool = False  # the first option is the usual one, and Python may run the rest


@record(eq=False, repr=False)
class Conflict:
    """A value that could not be carried across a join. That matters only if it is used."""

    reason: str
    loop: ast.AST | None = None  # unrolling this loop would help


FIELD = type(collections.namedtuple("_", "x").x)  # type: ignore[attr-defined]
_TUPLE_PROTOCOL = (
    *("__getitem__", "__iter__", "__reversed__", "__len__", "__contains__", "__bool__"),
    *("__init__", "__getattribute__", "__hash__"),
)
_TYPES: dict[type, type] = {
    List: list,
    Size: tuple,
    Dict: dict,
    Members: set,
    Range: range,
    Product: itertools.product,
    Wide: int,
    Function: types.FunctionType,
    Closure: types.FunctionType,
    Builtin: types.BuiltinFunctionType,
    Generator: types.GeneratorType,
}
_CONSTANT_TYPES = frozenset(
    (
        type(None),
        type(...),
        type(NotImplemented),
        bool,
        int,
        float,
        complex,
        str,
        bytes,
        frozenset,
        types.UnionType,
    )
)
_CONSTANT_BASES = (
    *(np.number, np.bool_, np.dtype, np.finfo, np.iinfo, np.ufunc),
    *(type, enum.Enum, types.ModuleType),
)


def real_type(value: Any) -> type:
    """What `type(value)` gives in the plain function. Not for a Union."""
    if isinstance(
        value, Traced | Partial | Instance | Member | Boxed | Indexed | Stream | Deferred
    ):
        return (value.type is np.ndarray and current().array_type) or value.type
    if isinstance(value, Outside):
        return type(value.value)
    if isinstance(value, Stored):
        return value.kind.family.type
    return _TYPES.get(type(value), type(value))


def is_constant(value: Any) -> bool:
    """Whether this is the real value, whole and immutable."""
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    if type(value) is slice:
        return is_constant((value.start, value.stop, value.step))
    kind = type(value)
    return kind in _CONSTANT_TYPES or issubclass(kind, _CONSTANT_BASES) or kind in CONSTANT_TYPES


def is_named_tuple(kind: type) -> bool:
    """Whether it is one, and its items are reached as in any other."""
    fields = getattr(kind, "_fields", None) if issubclass(kind, tuple) else None
    return (
        fields is not None
        and all(getattr(kind, name, None) is getattr(tuple, name, None) for name in _TUPLE_PROTOCOL)
        and all(type(getattr(kind, name, None)) is FIELD for name in fields)
        and all(_is_generated(getattr(kind, name, None)) for name in ("_asdict", "_replace"))
    )


def _is_generated(method: Any) -> bool:
    return getattr(method, "__module__", None) == "collections"


def retuple(like: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple of the same class, without running that class's code."""
    return tuple.__new__(type(like), items)


def method(function: Callable[..., Any], receiver: Any) -> Partial:
    return Partial(Builtin(function), (receiver,), {}, types.BuiltinFunctionType)


def _full_name(value: Any) -> str:
    """SciPy has namesakes of much in NumPy, which do compile."""
    package, *parts = str(getattr(value, "__module__", None)).split(".")
    if package != "scipy":
        return str(value.__name__)
    return ".".join([package, *(p for p in parts[:1] if not p.startswith("_")), value.__name__])


def describe(value: Any) -> str:
    """For reasons that the user reads."""
    if isinstance(value, Function | Outside):
        value = value.value
    if isinstance(value, Partial) and value.type is not functools.partial:
        return describe(value.function)
    if isinstance(value, Union):
        return "a value whose type varies"
    if isinstance(value, type | np.ufunc | types.FunctionType | types.BuiltinFunctionType):
        return _full_name(value)
    if (type(value).__module__ or "").startswith(("numpy", "_cython")) and callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    return f"an object of type {real_type(value).__name__}"
