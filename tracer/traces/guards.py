"""The conditions under which a trace may serve another call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tracer.ir.expr import DType, Func, Sym
from tracer.ir.records import record
from tracer.traces.sources import Source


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


@record(frozen=True)
class IsSubclass:
    """A test for Holds. `register` can make it true, and only another process false again."""

    kind: Any
    bases: Any
    expected: bool

    def __call__(self) -> bool:
        return issubclass(self.kind, self.bases) == self.expected


@record(frozen=True, eq=False)
class Gives:
    """A test for Holds. Unlike a closure it can be stored, if its function has a public name."""

    function: Callable[..., Any]
    expected: Any

    def __call__(self, *values: Any) -> bool:
        return bool(self.function(*values) == self.expected)


def has_key(key: object, container: Any) -> bool:
    return container is not None and key in container


def is_equal(a: Any, b: Any) -> bool:
    """The test of Equals. It tells 1 from 1.0, 0.0 from -0.0, and records from plain structures."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, float | complex | np.inexact):
        return np.asarray(a).tobytes() == np.asarray(b).tobytes()
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(is_equal, a, b))
    if isinstance(a, np.ndarray):  # in a dtype's metadata
        return False
    if isinstance(a, frozenset):
        own = {member: member for member in a}
        return a == b and all(is_equal(own[member], member) for member in b)
    return bool(a == b) and (not isinstance(a, np.dtype) or _are_alike(a, b))


def _are_alike(a: Any, b: Any) -> bool:
    """In what `==` of dtypes overlooks."""
    if a.type is not b.type or a.isalignedstruct != b.isalignedstruct:
        return False
    parts = [(a[name], b[name]) for name in a.names or ()] + [(a.base, b.base)] * bool(a.shape)
    notes = [(*(dtype.metadata or {}).items(),) for dtype in (a, b)]
    return is_equal(*notes) and all(is_equal(*pair) for pair in parts)


def has_these_keys(keys: tuple[Any, ...], mapping: Any) -> bool:
    return len(keys) == len(mapping) and all(map(is_equal, keys, mapping))


def is_shorter(length: int, items: tuple[Any, ...] | None) -> bool:
    return len(items or ()) < length


def is_on_file(memmap: Any) -> bool:
    """One that has no file or no elements gives views by other rules."""
    return bool(memmap._mmap is not None and memmap.size)


def definer(kind: type, name: str, after: type | None = None) -> Any:
    """The first of a class and its bases, beyond `after`, that has the name; or None."""
    for base in kind.__mro__[kind.__mro__.index(after) + 1 :] if after else kind.__mro__:
        if name in vars(base):
            return base
    return None


def is_defined_by(base: type | None, name: str, after: type | None, kind: type) -> bool:
    return definer(kind, name, after) is base


def lacks_attribute(name: str, owner: object) -> bool:
    return not hasattr(owner, name)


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

    @property
    def arrays(self) -> list[ArrayInput]:
        return [guard for guard in self.checks if isinstance(guard, ArrayInput)]

    @property
    def written(self) -> list[ArrayInput]:
        return [guard for guard in self.arrays if guard.writeable]
