"""The vocabulary of native modules: records, outside symbols and primitives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias, TypeVar

Word: TypeAlias = Any
Int: TypeAlias = Any  # 32 bits in memory and in calls
Byte: TypeAlias = Any
NULL: Word = 0
WORD = 8
_F = TypeVar("_F")

FIELDS: dict[str, tuple[int, int]] = {}  # name: (offset, bytes)
# How to get the address of each Symbol that the process does not export. Cached code is linked
# without importing its source, so such a Symbol belongs in a module that its loader imports.
FINDERS: dict[str, Callable[[], int]] = {}


class Record:
    """A C struct, declared by annotations. A subclass continues its base."""

    BYTES: ClassVar[int] = 0

    def __init_subclass__(cls) -> None:
        for name, annotation in cls.__annotations__.items():
            width = {"Byte": 1, "Int": 4}.get(annotation, WORD)
            offset = -(-cls.BYTES // width) * width
            if FIELDS.setdefault(name, (offset, width)) != (offset, width):
                raise TypeError(f"another record has a field called {name}")
            cls.BYTES = offset + width

    @staticmethod
    def offset(name: str) -> int:
        return FIELDS[name][0]


class Symbol:
    """A function or a variable outside the module. Without `find`, the process exports it.

    In a signature, such as "wi>w", `w` is a word, `i` an int, and `d` a double held as its bits.
    """

    def __init__(self, name: str, signature: str = "", find: Callable[[], int] | None = None):
        self.name = name
        self.signature = signature
        if find:
            FINDERS[name] = find

    def __call__(self, *arguments: Word) -> Word:
        raise TypeError(f"{self.name} can be called from native code only")


class Primitive(Symbol):
    """An operation that the translator expands. A *place* is `x.field` or `x[i]`."""


def variable(name: str, find: Callable[[], int] | None = None) -> Word:
    """The address of an outside variable."""
    return Symbol(name, find=find)


def inline(function: _F) -> _F:
    """Marks a function that is compiled into its callers."""
    return function


stack = Primitive("stack")  # (bytes) -> memory that lasts until the function returns
address_of = Primitive("address_of")  # (place)
invoke = Primitive("invoke")  # (address, *words) -> the int that the function there returns
pause = Primitive("pause")  # () tells the core that this loop is waiting
read_mxcsr = Primitive("stmxcsr")  # () -> x86's floating-point register
write_mxcsr = Primitive("ldmxcsr")  # (value)

# These are sequentially consistent. Those that write return what the place held before.
atomic_load = Primitive("atomic_load")  # (place)
atomic_swap = Primitive("xchg")  # (place, value)
atomic_add = Primitive("add")  # (place, value)
atomic_or = Primitive("or")  # (place, value)
compare_and_swap = Primitive("compare_and_swap")  # (place, expected, value)
