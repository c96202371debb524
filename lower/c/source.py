"""The body of the function as it is written: its lines, and the names that are in scope."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from itertools import count

from lower.c.operations import LIBM_NAMES
from tracer.ir.records import record

_WORDS = """alignas alignof asm auto bool break case char complex const constexpr continue default
    do double else enum errno extern false float for goto if imaginary inline int long nullptr
    register restrict return short signed sizeof static static_assert struct switch thread_local
    true typedef typeof typeof_unqual union unsigned void volatile while
    i386 linux mips sparc sun unix math_errhandling
    acquire describe hand_over hold_item item_list memchr memcpy release release_items share
    too_large done results status storage"""
_RESERVED = frozenset(_WORDS.split()) | LIBM_NAMES
_LIKE_A_TYPE_OR_HELPER = re.compile(r"_(t|[biufc]\d+)$")
_LONGEST_NAME = 40


def identifier(name: str) -> str:
    """Letters, digits and underscores that resemble a name, which may be any string."""
    return "_".join(re.findall("[A-Za-z0-9]+", name))[:_LONGEST_NAME] or "value"


def _variable_name(name: str) -> str:
    name = identifier(name)
    if name == "I" or sum(c.isupper() for c in name) > 1:  # it might be one of the library's macros
        name = name.lower()
    if name[0].isdigit():
        name = f"n{name}"
    return f"{name}_" if name in _RESERVED or _LIKE_A_TYPE_OR_HELPER.search(name) else name


@record(eq=False)
class Variable:
    name: str
    unsigned: bool  # an int64 that is held as a uint64_t, so that arithmetic wraps
    by_lane: bool  # an array, with an element for each lane
    line: int  # where it is declared; -1 for a parameter
    is_read: bool = False


class Source:
    def __init__(self) -> None:
        self.variables: dict[Hashable, Variable] = {}  # those in scope, by what they stand for
        self._names: dict[str, Variable] = {}
        self._lines: list[str] = []
        self._depth = 1

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    def name(
        self, key: Hashable, hint: str, *, unsigned: bool = False, by_lane: bool = False
    ) -> Variable:
        """A new variable, for the next line to declare."""
        stem = _variable_name(hint)
        names = (f"{stem.rstrip('_')}_{k}" if k > 1 else stem for k in count(1))
        name = next(name for name in names if name not in self._names)
        variable = Variable(name, unsigned, by_lane, len(self._lines))
        self.variables[key] = self._names[variable.name] = variable
        return variable

    def read(self, key: Hashable) -> str:
        self.variables[key].is_read = True
        return self.variables[key].name

    @contextmanager
    def braces(self, head: str = "") -> Iterator[None]:
        if head == "else":
            self._lines[-1] += " else {"
        else:
            self.line(f"{head} {{".lstrip())
        self._depth += 1
        with self._scope():
            yield
        self._depth -= 1
        self.line("}")

    @contextmanager
    def counter(self, key: Hashable, hint: str) -> Iterator[str]:
        """The name that the head of a `for` declares."""
        with self._scope():
            self.name(key, hint, unsigned=True)
            yield self.read(key)

    @contextmanager
    def _scope(self) -> Iterator[None]:
        variables, names = len(self.variables), len(self._names)
        yield
        while len(self.variables) > variables:
            self.variables.popitem()
        self._forget(names)

    def text(self) -> str:
        self._forget(0)
        return "\n".join(self._lines)

    def _forget(self, kept: int) -> None:
        while len(self._names) > kept:
            _, variable = self._names.popitem()
            if not variable.is_read and variable.line >= 0:  # or the C compiler would warn
                self._lines[variable.line] += f" (void){variable.name};"
