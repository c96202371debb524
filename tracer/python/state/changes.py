"""Changes to objects from outside. They are variables while the program runs; see `write_back`.

A call that fails has therefore changed nothing but arrays. It undoes those, and Python runs it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from tracer.arrays.values.scalars import Scalar, expr_of, is_number
from tracer.ir.expr import Expr, any_of, negation
from tracer.ir.records import record
from tracer.python.state.objects import MISSING, List, Outside, Union
from tracer.python.state.variables import UNBOUND, Trail, Variable
from tracer.syntax import liveness
from tracer.traces.refusals import Retry, Unsupported, Why
from tracer.traces.sources import Source

# Reads what a field held as the call began, or gives MISSING. Its argument: numbers will vary.
Original: TypeAlias = Callable[[bool], Any]

_BEFORE_THE_CALL = -1  # a time of birth that every Mark knows
_LEAVE_IN_PLACE = ("append", "extend", "get", "keys", "values", "items", "copy", "index", "count")


def from_the_start(variable: Variable) -> Any:
    variable.born = _BEFORE_THE_CALL
    return variable


@record(frozen=True, eq=False, repr=False)
class Holder:
    """Where fields lie: a dict, a cell, a class, or an object that has slots."""

    value: Any
    source: Source
    is_fixed: bool = False  # later calls have this very one
    is_namespace: bool = True  # and not a dict that the code subscripts

    @classmethod
    def of_dict(cls, given: Outside) -> Holder:
        return cls(given.value, given.source, is_namespace=False)


@record(frozen=True, eq=False, repr=False)
class Store:
    """How to make a change real: `function(target, value)`, or for a field with its key between."""

    function: Callable[..., None]
    target: Source


class Field(Variable):
    """An attribute, an entry of a dict, a global or a cell. It starts UNBOUND unless `is_read`."""

    __slots__ = (
        "holder",
        "is_read",
        "is_set",
        "key",
        "overtaken_by",
        "start",
        "store",
        "was_deleted",
    )

    def __init__(self, holder: Holder, key: Any, store: Store, *, is_read: bool) -> None:
        super().__init__(key if type(key) is str else "entry")
        self.holder, self.key, self.store, self.is_read = holder, key, store, is_read
        self.start: Any = MISSING  # if it is a number that has only been added to
        self.is_set: Variable = from_the_start(Variable(f"{self.name}_is_set", False))
        self.was_deleted: Variable = from_the_start(Variable(f"{self.name}_was_deleted", False))
        self.overtaken_by: dict[Field, None] = {}  # later ones that may be set while this is not


@record(frozen=True, eq=False, repr=False)
class Changed:
    """A container from outside. The variable has all of it, or for a `tail` what was appended."""

    outside: Outside
    variable: Variable
    start: Any
    store: Store
    is_tail: bool = False
    guards_before: int = 0  # how many there were when the first item was appended
    before: Any = None  # its items as the call began, if the store can keep other threads' changes


class Walk(Protocol):
    """What Changes needs of the Walker that holds it."""

    approach: Any
    arenas: Any
    builder: Any
    calls: Any
    dialect: Any
    outside: Any
    trail: Trail

    def adopt(self, outside: Any, /) -> Any: ...
    def usable(self, held: Any, /) -> Any: ...
    def insist(self, condition: Expr, reason: str, /) -> None: ...


class Changes:
    def __init__(self, w: Walk) -> None:
        self._w = w
        self.fields: dict[tuple[int, Any], Field] = {}  # in the order of their first writes
        self.containers: dict[int, Changed] = {}
        self.stored: dict[int, Outside] = {}  # those of them that some exit stores back
        # The lists in those that were packed, and whether any is changed.
        self.inside: dict[Source, tuple[list[Any], bool]] = {}
        self.class_keys: set[str] = set()  # of the fields that classes hold
        # All that might be one of those in a later call: the holders by key, the rest by type.
        self.holders: defaultdict[Any, dict[Source, Holder]] = defaultdict(dict)
        self.objects: defaultdict[type, dict[Source, Any]] = defaultdict(dict)
        self.read_whole: dict[Source, Holder] = {}  # as when an object is copied
        self.sum: Any = MISSING  # what `+=` or `-=` is storing
        self.overwritten: set[Any] = set()  # the containers in which something else is stored
        self.rearranged: set[Any] = set()  # and those whose items may be taken out or moved
        self.reads = 0  # of fields that may have changed
        self._was_read: set[tuple[int, Any]] = set()

    def admit(self, outside: Outside) -> Any:
        """What stands for an object from outside, given what earlier walks found out about it."""
        w, key = self._w, id(outside.value)
        self.objects[type(outside.value)][outside.source] = outside.value
        if type(outside.value) in w.approach.boxed:
            return w.arenas.inputs.admit(outside)
        if (
            key in w.approach.adopted
            or key in w.approach.crowded
            or self._is_filled_to_read(outside)
        ):
            self.reads += 1
            return w.adopt(outside)
        if key in w.approach.appended_to:
            self.tail(outside)
        return outside

    def _is_filled_to_read(self, outside: Outside) -> bool:
        """Whether it is an empty list that the code seems to read whole, and so fills first.

        To adopt it at once saves the walk that would find that out.
        """
        w, items = self._w, outside.value
        if type(items) is not list or items or w.dialect or w.outside.lazy:
            return False
        if id(items) in self.containers:
            return not self.containers[id(items)].is_tail
        is_new = sum(other is items for other in self.objects[list].values()) == 1
        name = getattr(outside.source, "name", None)
        return is_new and any(name in liveness.iterated_attributes(call.tree) for call in w.calls)

    def are_pending(self) -> bool:
        """Whether the path that is being walked may have made any."""
        if self._w.arenas and self._w.arenas.must_store_back:
            return True
        flags = (flag for f in self.fields.values() for flag in (f.is_set, f.was_deleted))
        return any(flag.value is not False for flag in flags) or any(
            changed.variable.value is not changed.start for changed in self.containers.values()
        )

    def read(self, holder: Holder, key: Any, original: Original) -> Any:
        """The field's value, or MISSING. A Union has UNBOUND for that."""
        w, place = self._w, (id(holder.value), key)
        self.holders[key][holder.source] = holder
        field = self.fields.get(place)
        value = w.usable(field.value) if field else UNBOUND
        if field is None or value is UNBOUND:
            self._was_read.add(place)
            return original(key in w.approach.read_first)
        if may_be_missing(value) and not field.is_read:
            raise Retry("a field that may still be as it was", read_first=frozenset([key]))
        w.outside.looks += 1
        self.reads += 1
        return value

    def write(self, holder: Holder, key: Any, value: Any, original: Original, store: Store) -> None:
        """MISSING deletes it."""
        w, place = self._w, (id(holder.value), key)
        self.check_allowed()
        self.holders[key][holder.source] = holder
        if place not in self.fields:
            is_read = place in self._was_read or key in w.approach.read_first
            start = original(key in w.approach.read_first) if is_read else MISSING
            is_constant = is_number(start) and not isinstance(start, Scalar | bool)
            if is_constant and key not in w.approach.read_first:
                raise Retry(
                    "a number that the next call will find changed", read_first=frozenset([key])
                )
            field = self.fields[place] = from_the_start(Field(holder, key, store, is_read=is_read))
            field.value = UNBOUND if start is MISSING else start
            field.start = start if isinstance(start, Scalar) else MISSING
            if isinstance(holder.value, type):
                self.class_keys.add(key)
        field = self.fields[place]
        field.start = field.start if value is self.sum else MISSING
        if value is MISSING:
            later = [*self.fields.values()][[*self.fields].index(place) + 1 :]
            field.overtaken_by |= {f: None for f in later if f.holder.value is holder.value}
            w.trail.assign(field.was_deleted, True)
        elif isinstance(holder.value, dict) and field.is_set.value is not True:
            self._keep_order(field)
        w.trail.assign(field, value)
        w.trail.assign(field.is_set, value is not MISSING)

    def _keep_order(self, field: Field) -> None:
        """New keys are stored in the order of the source, which has to be that of the run."""
        w, holder = self._w, field.holder
        for earlier in self.fields.values():
            if earlier is field:
                break
            if earlier.holder.value is holder.value and earlier.is_set.value is not True:
                earlier.overtaken_by[field] = None
        names = Outside(holder.value, holder.source, False)
        for later in field.overtaken_by:
            if later.is_set.value is False:
                continue
            kept = (f for f in (field, later) if f.was_deleted.value is False)
            if not any(w.outside.has_key(names, f.key) for f in kept):
                is_first = negation(expr_of(later.is_set.value))
                in_order = any_of(expr_of(field.is_set.value), is_first)
                w.insist(in_order, "new attributes in an order that depends on the data")

    def note_store(self, container: Any, value: Any) -> None:
        if value is not self.sum and isinstance(container, Variable):
            self.overwritten.add(container)

    def note_method(self, container: Any, name: str) -> None:
        if name not in _LEAVE_IN_PLACE and isinstance(container, Variable):
            self.rearranged.add(container)

    def tail(self, outside: Outside) -> List:
        """A list for what is appended to one from outside, which then need not be read."""
        if id(outside.value) not in self.containers:
            self.check_allowed()
            tail, store = List("appended", ()), Store(list.extend, outside.source)
            self.containers[id(outside.value)] = Changed(
                outside, from_the_start(tail), (), store, True, len(self._w.builder.guards)
            )
        found = self.containers[id(outside.value)].variable
        assert isinstance(found, List)
        return found

    def tail_so_far(self, value: Any) -> List | None:
        is_appended_to = type(value) is Outside and id(value.value) in self.containers
        return self.tail(value) if is_appended_to else None

    def outside_of(self, variable: Any) -> Outside | None:
        """The container from outside that this variable stands for, if any."""
        own = (c for c in self.containers.values() if c.variable is variable and not c.is_tail)
        return next((changed.outside for changed in own), None)

    def is_stored_back(self, variable: Variable) -> bool:
        return any(changed.variable is variable for changed in self.containers.values())

    def check_allowed(self) -> None:
        if self._w.dialect or self._w.outside.lazy:
            reason = "a change to an object from outside, among arrays of another library"
            raise Unsupported(reason, Why.OUTSIDE_WRITE)


def may_be_missing(value: Any) -> bool:
    return type(value) is Union and any(v is UNBOUND or v is MISSING for _, v in value.options)
