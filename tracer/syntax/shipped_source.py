"""Source that travels with a pickled function.

A function that is pickled by value arrives without its file or its notebook cell, and its loops and
branches could not be traced. Source counts only if it compiles to the code, so a stale or
mistaken excerpt does no harm.
"""

from __future__ import annotations

import linecache
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import TypeAlias, TypeGuard

from tracer.syntax.code_objects import closure_of, codes_in

Excerpt: TypeAlias = tuple[str, int, str]  # a function's name, its first line's number, its text

# Not by file name, which cloudpickle leaves out.
_received: dict[tuple[str, int], dict[str, None]] = {}


def excerpts_for(root: object) -> list[Excerpt]:
    """Of a function and of its helpers, where no other process could import them."""
    found: list[Excerpt] = []
    functions = [root] if _is_local(root) else []
    for function in functions:
        code = function.__code__
        key = code.co_name, code.co_firstlineno
        stop = max(end or 0 for _, end, _, _ in code.co_positions())
        lines = linecache.getlines(code.co_filename, function.__globals__)
        own = "".join(lines[code.co_firstlineno - 1 : stop])
        found += [(*key, text) for text in ([own] if own else _received.get(key, ()))]
        functions += [f for f in _used_by(function) if _is_local(f) and f not in functions]
    return found


def receive(excerpts: list[Excerpt]) -> None:
    for name, line, text in excerpts:
        _received.setdefault((name, line), {})[text] = None


def received_for(code: CodeType) -> Iterator[list[str]]:
    """Each excerpt that might be this code's, as the lines of a file."""
    for text in list(_received.get((code.co_name, code.co_firstlineno), ())):
        yield ["\n"] * (code.co_firstlineno - 1) + [f"{line}\n" for line in text.split("\n")]


def _is_local(value: object) -> TypeGuard[FunctionType]:
    if type(value) is not FunctionType:
        return False
    return value.__module__ in ("__main__", None) or "<" in value.__qualname__


def _used_by(function: FunctionType) -> Iterator[object]:
    for code in codes_in(function.__code__):
        yield from map(function.__globals__.get, code.co_names)
    yield from closure_of(function).values()
