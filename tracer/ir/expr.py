"""Expressions: immutable, and interned so that equal ones are the same object.

Build them with the functions here and in `index`, never with the classes (Sym and Func aside).
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tracer.ir import ops
from tracer.ir.ops import OPS, Op
from tracer.ir.records import record

DType: TypeAlias = np.dtype[Any]
BOOL: DType = np.dtype(np.bool_)
INDEX: DType = np.dtype(np.int64)

_T = TypeVar("_T")
_serials = itertools.count()
# A weak table would cost more than the nodes do, so this one is swept when it has grown.
_interned: dict[tuple[Any, ...], Any] = {}
_LEAST_SWEPT = 50_000
_sweep_at = _LEAST_SWEPT
_NOTHING: frozenset[Any] = frozenset()


def union(sets: Iterable[frozenset[_T]]) -> frozenset[_T]:
    """The union, which is one of the given sets wherever that is possible."""
    result: frozenset[_T] = _NOTHING
    for other in sets:
        if not other <= result:
            result = other if result <= other else result | other
    return result


# Bits of `Expr.traits`, by which a walk passes over operands that cannot concern it.
CHOOSES = 1  # has a Choose
TESTS = 2  # has a condition, a clamp or a quotient: something that facts may settle
DATA = 4  # has a Read, a Choose or a floating-point value: more than arithmetic on indices
_BOUNDED = frozenset(("quotient", "minimum", "maximum"))
_OF_DTYPES = {"b": TESTS, "f": DATA, "c": DATA}


class Expr:
    """One element's value. `free`, `funcs` and `traits` sum up all the nodes below it."""

    __slots__ = ("__weakref__", "args", "dtype", "free", "funcs", "height", "serial", "traits")

    def __init__(self, dtype: DType, args: tuple[Expr, ...] = (), traits: int = 0) -> None:
        self.dtype = dtype
        self.args = args
        self.serial = next(_serials)
        free, funcs, height = _NOTHING, _NOTHING, 0
        for a in args:  # `union` twice, written out because every node pays for it
            more: frozenset[Any] = a.free
            if more is not free and not more <= free:
                free = more if free <= more else free | more
            if (more := a.funcs) and not more <= funcs:
                funcs = more if funcs <= more else funcs | more
            if a.height >= height:
                height = a.height + 1
            traits |= a.traits
        self.height: int = height  # the longest way down to a node without operands
        self.free: frozenset[Sym] = free
        self.funcs: frozenset[Func] = funcs
        self.traits: int = traits | _OF_DTYPES.get(dtype.kind, 0)


class Const(Expr):
    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        super().__init__(value.dtype)
        self.value = value  # a NumPy scalar

    def __repr__(self) -> str:
        return str(self.value)


class Role(Enum):
    """What a pass made a Sym or a Func for. Later passes choose among correct forms by it."""

    TILE_NUMBER = auto()
    TILE_SIZE = auto()
    TILE_COUNT = auto()
    PARTIAL_RESULTS = auto()
    FAILURE = auto()  # a flag that makes all other turns of a Parallel needless


class Sym(Expr):
    """A name that is bound once: a parameter, a Let, a loop counter or an axis of a domain."""

    __slots__ = ("guess", "name", "role")

    def __init__(
        self, name: str, dtype: DType = INDEX, *, guess: int = 1000, role: Role | None = None
    ) -> None:
        Expr.__init__(self, dtype)
        self.guess = guess  # a typical value, which steers heuristics and never a result
        self.name = name  # for reports only; it need not be unique
        self.role = role
        self.free = frozenset((self,))

    def __repr__(self) -> str:
        return self.name


class Apply(Expr):
    __slots__ = ("op",)

    def __init__(self, op: Op, args: tuple[Expr, ...], dtype: DType) -> None:
        Expr.__init__(self, dtype, args, TESTS if op.name in _BOUNDED and dtype == INDEX else 0)
        self.op = op

    def __repr__(self) -> str:
        return f"<{self.op.name}: {self.dtype}>"


class Choose(Expr):
    """`args[1] if args[0] else args[2]`. Unlike `where`, it evaluates only the chosen arm."""

    __slots__ = ()

    def __init__(self, dtype: DType, args: tuple[Expr, ...]) -> None:
        Expr.__init__(self, dtype, args, CHOOSES | DATA)


class Read(Expr):
    """The element of `func` at `args`, as it is when the enclosing statement begins.

    The index must be in range wherever the Read is evaluated.
    """

    __slots__ = ("func",)

    def __init__(self, func: Func, index: tuple[Expr, ...]) -> None:
        Expr.__init__(self, func.dtype, index, DATA)
        self.func = func
        self.funcs = self.funcs | {func}

    def __repr__(self) -> str:
        return f"{self.func.name}{list(self.args)}"


Monomial: TypeAlias = tuple[Expr, ...]


class Poly(Expr):
    """Index arithmetic in normal form: a sum of coefficient * product of atoms.

    An atom is any INDEX expression but a Const or a Poly; `args` lists them.
    """

    __slots__ = ("terms",)

    def __init__(self, terms: tuple[tuple[Monomial, int], ...]) -> None:
        args: dict[Expr, None] = {}
        for atoms, _ in terms:
            for a in atoms:
                args[a] = None
        Expr.__init__(self, INDEX, tuple(args))
        self.terms = terms

    def __repr__(self) -> str:
        return " + ".join("*".join(map(repr, (c, *atoms))) for atoms, c in self.terms)


@record(frozen=True, eq=False)
class Func:
    """An array's storage. Its Definitions are the statements that write it, in program order."""

    name: str  # for reports only
    dtype: DType
    extents: tuple[Expr, ...]
    strides: tuple[Expr, ...]  # in elements
    role: Role | None = None
    # Of a field of packed records: the bytes that its strides count, which are fewer than an
    # element has. Only Reads and Definitions may use such a Func.
    packing: int | None = None

    @property
    def unit(self) -> int:
        """The bytes from one address to the next."""
        return self.packing or self.dtype.itemsize

    @property
    def ndim(self) -> int:
        return len(self.extents)

    def is_like(self, other: Func) -> bool:
        """Whether either could stand in the other's storage."""
        is_shaped = (self.extents, self.strides) == (other.extents, other.strides)
        return is_shaped and (self.dtype, self.packing) == (other.dtype, other.packing)

    def __repr__(self) -> str:
        return self.name


def intern(*key: Any) -> Expr:
    """The one node of a class, `key[0]`, with these fields."""
    node: Expr | None = _interned.get(key)
    if node is None:
        node = _interned[key] = key[0](*key[1:])
        if len(_interned) > _sweep_at:
            sweep()
    return node


def existing(*key: Any) -> Expr | None:
    """What `intern` would give, unless it would have to make it."""
    return _interned.get(key)


def sweep() -> None:
    """Forget the nodes that only the table holds. Users are newer than operands, so go first."""
    global _sweep_at
    probe = {0: object()}
    unused = sys.getrefcount(probe.get(0))
    keys = [*_interned]
    while keys:
        if sys.getrefcount(_interned.get(key := keys.pop())) == unused:
            del _interned[key]
    _sweep_at = max(_LEAST_SWEPT, 2 * len(_interned))


def const(value: Any, dtype: DType) -> Const:
    if type(value) is int and (known := _interned.get((Const, dtype, value))):
        return known  # type: ignore[no-any-return]
    scalar = dtype.type(value)
    # By bits: -0.0 is not 0.0, and NaN is itself.
    key = (Const, dtype, int(scalar) if dtype.kind in "iu" else scalar.tobytes())
    node: Const | None = _interned.get(key)
    if node is None:
        node = _interned[key] = Const(scalar)
    return node


TRUE = const(True, BOOL)
FALSE = const(False, BOOL)


def read(func: Func, index: Sequence[Expr] = ()) -> Expr:
    return intern(Read, func, tuple(index))


def apply(op: Op, args: Sequence[Expr], dtype: DType) -> Expr:
    """`op(*args)`. Constants fold unless that would lose a floating-point warning or an error."""
    if op is ops.WHERE and (isinstance(args[0], Const) or args[1] is args[2]):
        return args[2] if args[0] is FALSE else args[1]
    for a in args:
        if type(a) is not Const:
            return intern(Apply, op, tuple(args), dtype)
    return _folded(op, dtype, *args)


@lru_cache(maxsize=1024)
def _folded(op: Op, dtype: DType, *args: Const) -> Expr:
    try:
        with np.errstate(all="raise", under="ignore"):
            return const(ops.evaluate(op, [a.value for a in args], dtype)[()], dtype)
    except (FloatingPointError, ValueError):
        return intern(Apply, op, args, dtype)


def cast(value: Expr, dtype: DType) -> Expr:
    return value if value.dtype == dtype else apply(ops.CAST, (value,), dtype)


def where(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    return apply(ops.WHERE, (condition, then, otherwise), then.dtype)


def choose(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    if isinstance(condition, Const) or then is otherwise:
        return otherwise if condition is FALSE else then
    return intern(Choose, then.dtype, (condition, then, otherwise))


def is_op(e: Expr, name: str) -> bool:
    return type(e) is Apply and e.op.name == name


def _connect(name: str, conditions: Iterable[Expr], neutral: Expr, decisive: Expr) -> Expr:
    result = neutral
    for c in dict.fromkeys(conditions):
        if c is decisive:
            return c
        if c is not neutral:
            result = c if result is neutral else apply(OPS[name], (result, c), BOOL)
    return result


def all_of(*conditions: Expr) -> Expr:
    return _connect("logical_and", conditions, TRUE, FALSE)


def any_of(*conditions: Expr) -> Expr:
    return _connect("logical_or", conditions, FALSE, TRUE)


def both(first: Expr, second: Expr) -> Expr:
    """`first and second`, where `second` may be evaluated only if `first` holds."""
    lazy = second.funcs and first is not TRUE
    return choose(first, second, FALSE) if lazy else all_of(first, second)


def negation(condition: Expr) -> Expr:
    if is_op(condition, "logical_not") and condition.args[0].dtype == BOOL:
        return condition.args[0]
    return apply(OPS["logical_not"], (condition,), BOOL)


def conjuncts(*conditions: Expr) -> list[Expr]:
    """The conditions that `all_of` would join to give these."""
    found = []
    for c in conditions:
        if is_op(c, "logical_and") and c.args[0].dtype == BOOL:
            found += conjuncts(*c.args)
        elif c is not TRUE:
            found.append(c)
    return found
