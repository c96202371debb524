"""Getting a value across a join, or round a loop.

A Join is shown each value that may arrive. It keeps what they share, and splits the rest into
Components, which are plain scalars, and ArrayVariables. Values of different types become a Union.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import field, replace
from functools import cached_property, partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from tracer.arrays import Array, ArrayVariable, Encoded
from tracer.arrays.values.array import empty
from tracer.arrays.values.layout import memory_order
from tracer.arrays.values.scalars import PYTHON_DTYPES, Scalar, expr_of, is_number, scalar
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expansions.digits import UINT64
from tracer.ir.expr import (
    BOOL,
    FALSE,
    INDEX,
    TRUE,
    DType,
    Expr,
    Func,
    Sym,
    all_of,
    any_of,
    cast,
    const,
    where,
)
from tracer.ir.program import Allocate, Statement, Take
from tracer.ir.records import record
from tracer.ir.walk import statements_in
from tracer.python.control import boxing, unions, value_objects
from tracer.python.numbers import integers
from tracer.python.state.objects import (
    ArrayList,
    Boxed,
    Builtin,
    Closure,
    Conflict,
    Dict,
    Instance,
    ItemType,
    List,
    Member,
    Outside,
    Partial,
    Range,
    Union,
    Unread,
    Wide,
    describe,
    is_constant,
    real_type,
    retuple,
)
from tracer.python.state.scopes import Function
from tracer.python.state.stored import Container, Nested
from tracer.python.state.variables import UNBOUND, Variable
from tracer.python.state.walker import Savepoint, Walker
from tracer.traces.refusals import Retry, Unsupported
from tracer.traces.schemas import MAX_LABELS

MAX_OPTIONS = 8
_FEW_STRINGS = 4  # each is a case of its own, and any more share one


class Mismatch(Unsupported):
    """No Join can hold these values."""


@record(eq=False, repr=False)
class Component:
    name: str
    dtype: DType
    is_python_int: bool = False


Flat: TypeAlias = dict[Any, Any]  # Components to Exprs, and ArrayVariables to Arrays
Getter: TypeAlias = Callable[[Component], Expr]


@record(eq=False, repr=False)
class BlockBoundary:
    """The edge of a branch or loop. What was bound inside is out of scope beyond it."""

    w: Walker
    start: Savepoint
    inside: Sequence[Statement] = field(default_factory=list)
    repeats: bool = False

    @cached_property
    def _storage(self) -> set[Func]:
        found = statements_in(tuple(self.inside))
        return {s.func for s in found if isinstance(s, Allocate | Take)}

    def enclose(self, statements: Sequence[Statement]) -> None:
        self.inside = statements
        self.__dict__.pop("_storage", None)

    def knows(self, func: Func) -> bool:
        return func not in self._storage

    def sees(self, e: Expr) -> bool:
        serial, builder = self.start.program.serial, self.w.builder
        return all(s.serial < serial or builder.is_fixed(s) for s in e.free)

    def shows(self, value: Any) -> bool:
        """Whether a value can be used beyond the boundary as it is."""
        match value:
            case Scalar():
                return self.sees(value.expr)
            case Array():
                parts = (*value.extents, *value.steps, value.offset, value.origin, value.whole)
                return self.knows(value.func) and all(map(self.sees, parts))
            case Encoded():
                return self.shows(value.plain)
            case Boxed():
                return self.shows(value.handle)
            case Variable():
                return self.start.variables.knows(value)
            case Closure():
                return value.born < self.start.variables.time
            case Partial():
                return self.shows((value.function, *value.args, *value.keywords.values()))
            case tuple():
                return all(map(self.shows, value))
        if value is UNBOUND or isinstance(value, Unread | Outside | Function | Builtin):
            return True
        return is_constant(value) or type(value).__module__.startswith(("numpy", "builtins"))


class Case(Protocol):
    """Carries the values of one type."""

    def widen(self, value: Any) -> bool: ...
    def parts(self) -> list[Any]: ...
    def flatten(self, value: Any, out: Flat) -> None: ...
    def rebuild(self, get: Getter) -> Any: ...


class Join:
    def __init__(self, name: str, boundary: BlockBoundary, *, varies: bool = False) -> None:
        """`varies`: expect other values of the first one's type, before any has been seen."""
        self.name, self.boundary, self.varies = name, boundary, varies
        self.cases: dict[object, Case] = {}
        self._flags: list[Component] = []  # one for each case but the last
        self._shared: Component | None = None  # holds the numbers of all types, if one dtype can
        self._common_type: type | None = None
        self._strings: list[str] = []

    @property
    def _only(self) -> Case | None:
        return None if self._flags else next(iter(self.cases.values()), None)

    @property
    def is_awkward(self) -> bool:
        """Whether it mixes arrays with anything else."""
        kinds = [type(case) for key, case in self.cases.items() if key is not UNBOUND]
        return len(kinds) > 1 and _ArrayCase in kinds

    def classes_in_several_forms(self) -> Iterator[type]:
        """Those of which it holds both certain objects and ones that are carried field by field."""
        fixed = [case.value for case in self.cases.values() if isinstance(case, _FixedCase)]
        kinds = [real_type(value) for value in fixed if isinstance(value, Instance | Outside)]
        yield from (kind for kind in kinds if (Instance, kind) in self.cases)
        for case in self.cases.values():
            for inner in case.fields if isinstance(case, _RecordCase) else ():
                yield from inner.classes_in_several_forms()

    def widen(self, value: Any) -> bool:
        """Make room for this value too. True if what `rebuild` gave before is now too narrow."""
        w = self.boundary.w
        if type(value) is not Union and len(self.cases) <= 1:  # as nearly always
            if not self.cases:
                key = self._key(value := w.outside.look(value))
                self.cases[key] = self._new_case(value)
                self._arrange()
                return True
            if case := self.cases.get(self._key(value := w.outside.look(value))):
                changed = case.widen(value)
                self._arrange()
                return changed
        options = [w.outside.look(v) for _, v in unions.options(w, value)]
        keyed = [(self._key(option), option) for option in options]
        new = [(key, option) for key, option in keyed if key not in self.cases]
        was_guess = self.varies and len(self.cases) == 1
        changed = bool(new)
        for key, option in keyed:
            if key not in self.cases:
                self.cases[key] = self._new_case(option)
            elif not (new and was_guess):  # else it came from the guess; the next walk will tell
                changed |= self.cases[key].widen(option)
        if len(self.cases) > MAX_OPTIONS:
            boxing.suspect(self.boundary.w, options)
            raise Mismatch(f"{self.name!r} takes too many different forms")
        before = self.parts()
        self._arrange()
        return changed or before != self.parts()

    def _key(self, value: Any) -> object:
        if isinstance(value, Conflict):
            raise Mismatch(value.reason)
        if type(value) is Wide or is_number(value):
            return real_type(value)
        if isinstance(value, Array):
            return np.ndarray, value.dtype, value.writeable, *memory_order(value)
        if (record := _record(self.boundary, value)) is not None:
            return record[0]
        if not self.boundary.shows(value):
            raise Mismatch(
                f"{self.name!r} holds {describe(value)} that was made in a loop or branch"
            )
        if value is UNBOUND:
            return value
        if type(value) is str and value not in self._strings:
            self._strings += [value] * (len(self._strings) < _FEW_STRINGS)
            if value not in self._strings:
                return str
        return (type(value), value) if type(value) in (str, bytes) else id(value)

    def _new_case(self, value: Any) -> Case:
        if type(value) is Wide or is_number(value):
            return _NumberCase(self.name, self.boundary, value)
        if isinstance(value, Array):
            return _ArrayCase(self.name, self.boundary, value, self.varies and not self.cases)
        if (record := _record(self.boundary, value)) is not None:
            return _RecordCase(self, record[1], record[2], self._guesses(value, record[1]))
        return _StringCase(self.name, value) if self._key(value) is str else _FixedCase(value)

    def _guesses(self, value: Any, fields: Sequence[Any]) -> list[bool]:
        """Which fields to expect other values in. A value object is replaced, data and all."""
        is_guess = self.varies and not self.cases
        if is_guess and type(value) is dict and value_objects.NUMBER in value:
            return [key == value_objects.NUMBER or _is_data(v) for key, v in value.items()]
        return [is_guess and value_objects.is_one(self.boundary.w, value)] * len(fields)

    def _arrange(self) -> None:
        """Let numbers of different types share a Component, so that their uses can share code."""
        while len(self._flags) < len(self.cases) - 1:
            self._flags.append(Component(f"{self.name}_is", BOOL))
        numbers = [case for case in self.cases.values() if type(case) is _NumberCase]
        for case in numbers:
            case.loose = self.varies and len(self.cases) == 1
            case.part = case.own
        self._shared = self._common_type = None
        if len(numbers) < 2 or any(case.needs_sign for case in numbers):
            return
        for lead in sorted(
            numbers, key=lambda case: (case.kind in PYTHON_DTYPES, case.kind is int)
        ):
            if all(case.fits(lead.own.dtype) for case in numbers):
                self._shared, self._common_type = lead.own, lead.kind
                for case in numbers:
                    case.part = lead.own
                return

    def widen_like(self, earlier: Join) -> None:
        """Make room for what a Join for the same variable held in an earlier walk, where we can."""
        alike = {_in_any_walk(key): case for key, case in self.cases.items()}
        for key, other in earlier.cases.items():
            case = alike.get(_in_any_walk(key))
            if isinstance(other, _NumberCase):
                self.widen(other.sample())
            elif isinstance(other, _FixedCase):
                if other.value is UNBOUND or is_constant(other.value):
                    self.widen(other.value)
            elif type(key) is tuple and earlier._is_plain(key):
                self.widen(other.rebuild(_any_value))
            elif isinstance(case, _RecordCase) and isinstance(other, _RecordCase):
                case.widen_like(other)
            elif isinstance(case, _ArrayCase) and isinstance(other, _ArrayCase):
                case.loosen_like(other)
            elif isinstance(other, _ArrayCase) and (new := other.afresh(self.boundary)):
                self.cases[key] = new
                self._arrange()

    def _is_plain(self, key: Any) -> bool:
        """Whether its values are numbers, None, boxed objects or tuples of those."""
        if isinstance(case := self.cases[key], _RecordCase):
            is_whole = type(key) is tuple and key[0] in (tuple, Boxed)
            return is_whole and all(all(map(f._is_plain, f.cases)) for f in case.fields)
        if isinstance(case, _NumberCase):
            return not case.needs_sign and (case.only is None or is_constant(case.only))
        return bool(key == id(None))

    def parts(self) -> list[Any]:
        if only := self._only:
            return only.parts()
        own = [*self._flags, *([self._shared] if self._shared else ())]
        return list(dict.fromkeys(own + [p for case in self.cases.values() for p in case.parts()]))

    def flatten(self, value: Any, out: Flat) -> None:
        """Components that do not matter for this value are left out."""
        w = self.boundary.w
        if (only := self._only) and type(value) is not Union:
            return only.flatten(w.outside.look(value), out)
        flags = dict(zip(self.cases, self._flags, strict=False))
        found: Flat = dict.fromkeys(self._flags, FALSE)
        common_value = value.common_value if isinstance(value, Union) else None
        for condition, option in unions.options(w, value):
            option = w.outside.look(option)
            key, mine = self._key(option), dict[Any, Any]()
            case = self.cases[key]
            case.flatten(option, mine)
            if self._shared and isinstance(case, _NumberCase):
                mine[self._shared] = case.expr(option)
            if key in flags:
                found[flags[key]] = any_of(found[flags[key]], condition)
            for part, e in mine.items():
                found[part] = where(condition, e, found[part]) if part in found else e
        if (
            self._shared
            and common_value is not None
            and expr_of(common_value).dtype == self._shared.dtype
        ):
            found[self._shared] = expr_of(common_value)
        return out.update(found)

    def rebuild(self, get: Getter) -> Any:
        if only := self._only:
            return only.rebuild(get)
        values = [case.rebuild(get) for case in self.cases.values()]
        flags = [get(flag) for flag in self._flags]
        flags.append(integers.opposite(any_of(*flags)))
        common_value = scalar(get(self._shared), self._common_type) if self._shared else None
        options = [
            (all_of(flag, when), option)
            for flag, value in zip(flags, values, strict=True)
            for when, option in (value.options if type(value) is Union else [(TRUE, value)])
        ]
        return unions.union(options, common_value)


def _is_data(value: Any) -> bool:
    return isinstance(value, Array) or (isinstance(value, Scalar) and value.expr.dtype.kind in "fc")


def _in_any_walk(key: Any) -> object:
    """A Case's key, less what is made anew in each walk."""
    if type(key) is tuple and key[0] is Container:
        return Container, key[1].family, key[1].origin
    if type(key) is ItemType:  # all that settles the dtype and the axes of its buffer
        axes = len(key.shape or ()) - key.ragged + bool(key.kinds)
        return ArrayList, key.origin, key.dtype, axes
    return key


class _FixedCase:
    def __init__(self, value: Any) -> None:
        self.value = value

    def widen(self, value: Any) -> bool:
        return False

    def parts(self) -> list[Any]:
        return []

    def flatten(self, value: Any, out: Flat) -> None:
        pass

    def rebuild(self, get: Getter) -> Any:
        return self.value


class _StringCase:
    def __init__(self, name: str, value: str) -> None:
        self.strings, self.part = [value], Component(name, INDEX)

    def widen(self, value: str) -> bool:
        self.strings += (new := [value] * (value not in self.strings))
        if len(self.strings) > MAX_LABELS:
            raise Mismatch(f"{self.part.name!r} holds too many different strings")
        return bool(new)

    def parts(self) -> list[Any]:
        return [self.part]

    def flatten(self, value: str, out: Flat) -> None:
        out[self.part] = const(self.strings.index(value), INDEX)

    def rebuild(self, get: Getter) -> Any:
        tests = [integers.holds("equal", get(self.part), k) for k in range(len(self.strings) - 1)]
        tests.append(integers.opposite(any_of(*tests)))
        return unions.union(list(zip(tests, self.strings, strict=True)))


class _NumberCase:
    def __init__(self, name: str, boundary: BlockBoundary, value: Any) -> None:
        self.w, self.kind = boundary.w, real_type(value)
        # Other paths evaluate it too, so it must be too plain to raise a warning.
        is_plain = not isinstance(value, Wide | Scalar) or (
            isinstance(value, Scalar) and isinstance(value.expr, Sym) and boundary.shows(value)
        )
        self.only = value if is_plain else None
        self.loose = False  # carry it even though only one value has been seen
        self.own = self.part = Component(name, _dtype_of(value), self.kind is int)
        self.sign = Component(f"{name}_is_negative", BOOL)
        self._hints: set[str] = set()
        self.widen(value)

    @property
    def needs_sign(self) -> bool:
        """Whether its ints are likely to fit neither an int64 nor a uint64."""
        return ("negative" if "unsigned" in self._hints else "either") in self._hints

    def widen(self, value: Any) -> bool:
        before = self.parts()
        if self.only is not None and not _same_number(self.only, value):
            self.only = None
        self._hints |= _size_hints(self.w, value)
        if self.own.dtype == INDEX and (_dtype_of(value) != INDEX or self.needs_sign):
            self.own = self.part = replace(self.own, dtype=UINT64)
        return before != self.parts()

    def fits(self, dtype: DType) -> bool:
        if self.own.dtype == dtype:
            return True
        if self.kind not in (int, float) or type(self.only) is not self.kind or dtype.kind == "b":
            return False
        with np.errstate(all="ignore"):
            try:
                back = dtype.type(self.only).item()
            except (OverflowError, ValueError):
                return False
        return bool(back == self.only) and (self.kind is int or dtype.kind in "fc")

    def sample(self) -> Any:
        if is_constant(self.only) and self.only is not None:
            return self.only
        return Scalar(Sym(self.own.name, self.own.dtype), self.kind)

    def parts(self) -> list[Any]:
        if self.needs_sign:
            return [self.part, self.sign]
        return [self.part] if self.only is None or self.loose else []

    def expr(self, value: Any) -> Expr:
        if self.kind is int and self.own.dtype == self.part.dtype:
            return integers.exactly(self.w, value, self.part.dtype)
        return cast(expr_of(value), self.part.dtype)

    def flatten(self, value: Any, out: Flat) -> None:
        if self.needs_sign:
            out[self.part], out[self.sign] = integers.as_signed_word(self.w, value)
        elif self.parts():
            out[self.part] = self.expr(value)

    def rebuild(self, get: Getter) -> Any:
        if self.needs_sign:
            return integers.of_signed_word(get(self.part), get(self.sign))
        return scalar(get(self.part), self.kind) if self.parts() else self.only


def _size_hints(w: Walker, number: Any) -> set[str]:
    if real_type(number) is not int:
        return set()
    hints = {"unsigned"} if _dtype_of(number) == UINT64 else set()
    if (long := integers.outgrown(number)) and long.high <= 0:
        return {"negative"}
    if type(number) is Wide:
        return hints | ({"negative" if hints else "either"} if number.has_either_sign else set())
    return hints | ({"negative"} if (w.builder.hint(expr_of(number)) or 0) < 0 else set())


def _dtype_of(number: Any) -> DType:
    if type(number) is int and not -(2**63) <= number < 2**64:
        raise Mismatch("a Python int that needs more than 64 bits")
    return number.bits.dtype if type(number) is Wide else expr_of(number).dtype


def _same_number(a: Any, b: Any) -> bool:
    return type(b) is not Wide and _dtype_of(a) == _dtype_of(b) and expr_of(a) is expr_of(b)


class _ArrayCase:
    def __init__(self, name: str, boundary: BlockBoundary, value: Array, varies: bool) -> None:
        self.name, self.boundary, self.only = name, boundary, value
        self.variable: ArrayVariable | None = None
        if not boundary.shows(value) or (varies and not value.lens):
            self._loosen()
        if self.variable and boundary.repeats and not (value.whole is TRUE or varies):
            self.variable.forget_identity()  # each walk of a loop makes its views anew

    def _loosen(self) -> ArrayVariable:
        if self.variable is None:
            if self.only.lens:
                raise Mismatch(f"{self.name!r} holds a view with another dtype than its storage")
            self.variable = ArrayVariable(self.name, self.only, self.boundary.start.program)
        return self.variable

    def loosen_like(self, other: _ArrayCase) -> None:
        if other.variable and not self.only.lens:
            self._loosen().loosen_like(other.variable)

    def afresh(self, boundary: BlockBoundary) -> _ArrayCase | None:
        other = copy.copy(self)
        other.boundary = boundary
        other.variable = self.variable and self.variable.afresh(boundary.start.program)
        return other if other.variable else None

    def widen(self, value: Array) -> bool:
        if self.variable is None and value is self.only:
            return False
        was_fixed, variable = self.variable is None, self._loosen()
        if not variable.accepts(value):
            raise Mismatch(f"{self.name!r} holds a view with another dtype than its storage")
        return variable.widen(value) or was_fixed

    def parts(self) -> list[Any]:
        return [_Held(self.variable, self.only.ndim)] if self.variable else []

    def flatten(self, value: Array, out: Flat) -> None:
        out.update(dict.fromkeys(self.parts(), value))

    def rebuild(self, get: Getter) -> Any:
        return self.variable.load() if self.variable else self.only


@record(frozen=True, repr=False)
class _Held:
    variable: ArrayVariable
    ndim: int


def _any_value(part: Component) -> Expr:
    return Sym(part.name, part.dtype)


def zero(part: Component) -> Expr:
    return const(0, part.dtype)


def scalar_parts(parts: Sequence[Any]) -> list[Component]:
    return [part for part in parts if isinstance(part, Component)]


def declare_arrays(parts: Sequence[Any]) -> None:
    for part in parts:
        if isinstance(part, _Held):
            part.variable.declare()


def store_arrays(parts: Sequence[Any], flat: Flat) -> None:
    """A Slot is never left empty, even on a path where nothing will look into it."""
    for part in parts:
        if isinstance(part, _Held) and part in flat:
            part.variable.store(flat[part])
        elif isinstance(part, _Held):
            builder = current()  # in a recursion, every call has such a path
            with builder.filling(builder.prologue) if builder.has_recursion else nullcontext():
                nothing = empty("nothing", part.variable.dtype, [index.ZERO] * part.ndim)
            part.variable.store(nothing)


class _RecordCase:
    def __init__(
        self, owner: Join, fields: Sequence[Any], make: Callable[..., Any], varying: Sequence[bool]
    ) -> None:
        self.make = make
        self.fields = [Join(owner.name, owner.boundary, varies=varies) for varies in varying]
        self.boundary = owner.boundary
        self._widen(fields)

    def _widen(self, fields: Sequence[Any]) -> bool:
        return any([c.widen(value) for c, value in zip(self.fields, fields, strict=True)])

    def widen_like(self, earlier: _RecordCase) -> None:
        for join, other in zip(self.fields, earlier.fields, strict=True):
            join.widen_like(other)

    def _fields_of(self, value: Any) -> Sequence[Any]:
        record = _record(self.boundary, value)
        assert record is not None
        return record[1]

    def widen(self, value: Any) -> bool:
        return self._widen(self._fields_of(value))

    def parts(self) -> list[Any]:
        return [part for join in self.fields for part in join.parts()]

    def flatten(self, value: Any, out: Flat) -> None:
        for join, item in zip(self.fields, self._fields_of(value), strict=True):
            join.flatten(item, out)

    def rebuild(self, get: Getter) -> Any:
        return self.make(*[join.rebuild(get) for join in self.fields])


def _record(
    boundary: BlockBoundary, value: Any
) -> tuple[object, Sequence[Any], Callable[..., Any]] | None:
    """For a value that is carried field by field: its form, its fields and its constructor."""
    match value:
        case tuple():
            return (type(value), len(value)), value, lambda *items: retuple(value, items)
        case dict():
            keys = tuple(value)
            return (dict, keys), [*value.values()], lambda *v: dict(zip(keys, v, strict=True))
        case slice() | Range():
            return type(value), (value.start, value.stop, value.step), type(value)
        case Encoded():
            return value.form, (value.plain,), value.like
        case ArrayList():
            fields = (value.buffer, value.count, value.used)
            return value.form, fields, lambda *parts: ArrayList(value.form, *parts)
        case Instance() | Outside() if value_objects.can_copy(boundary.w, value):
            kind, parts = real_type(value), value_objects.parts_to_copy(boundary.w, value)
            return (Instance, kind), (parts,), lambda v: value_objects.copy(kind, v)
        case Member():
            return value.crowd, (value.position,), partial(Member, value.crowd)
        case Boxed():
            return (Boxed, value.type), (value.handle,), partial(Boxed, value.type)
        case Nested():
            return (Nested, value.kind), (value.handle,), partial(Nested, value.kind)
        case Container() if not boundary.shows(value):
            return (Container, value.kind), (value.value,), value.holding
        case Instance() if not boundary.shows(value):
            return (Instance, value.type), (value.value,), lambda v: Instance(value.type, v)
        case List() | Dict() if not boundary.shows(value):
            return type(value), (value.value,), value.holding
    return None


def snapshot(boundary: BlockBoundary, values: dict[Any, Any]) -> dict[Any, Any]:
    """Copy the containers that were made inside the boundary, since other paths may change them.

    One that is reached twice would come out of a join as two, so it becomes a Conflict.
    """
    owners: dict[Variable, Any] = {}
    shared: set[Any] = set()
    retries: list[Retry | None] = []

    def copy(value: Any, root: Any) -> Any:
        if isinstance(value, tuple):
            items = [copy(item, root) for item in value]
            same = all(a is b for a, b in zip(items, value, strict=True))
            return value if same else retuple(value, items)
        if type(value) is Union and value.common_value is None:
            options = copy(value.options, root)
            return value if options is value.options else Union(options)
        if type(value) is dict:
            return {key: copy(item, root) for key, item in value.items()}
        if not isinstance(value, Variable) or boundary.shows(value):
            return value
        if isinstance(value, Instance) and value_objects.is_one(boundary.w, value):
            return value_objects.copy(value.type, copy(value.value, root))
        if value in owners:
            if isinstance(value, Instance):
                boxing.suspect(boundary.w, [value])
                retries.append(value_objects.proposal(boundary.w, value.type))
            shared.update((root, owners[value]))
            return value
        owners[value] = root
        if isinstance(value, Instance):
            return Instance(value.type, copy(value.value, root))
        return value.holding(copy(value.value, root))

    copies = {root: copy(value, root) for root, value in values.items()}
    if retry := next(filter(None, retries), None):
        raise retry
    return copies | dict.fromkeys(shared, Conflict("an object has two names after a branch"))
