"""A hash of all that decides a Program's code. It is the same in every process.

Names and lines are left out. Syms, Funcs, Slots and Labels are numbered as they first appear, and
the terms of a Poly are sorted by content, since their own order depends on what was built earlier.
"""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from hashlib import blake2b
from typing import Any

import numpy as np

from tracer.ir.expr import Apply, Const, Expr, Func, Poly, Read, Sym
from tracer.ir.index import AXES
from tracer.ir.ops import OPS, Op
from tracer.ir.program import Program
from tracer.ir.rewrite import postorder
from tracer.ir.routines.table import Routine

_AXIS_NAMES: dict[object, str] = {axis: f"axis{k}" for k, axis in enumerate(AXES)}


def digest(program: Program) -> str:
    describer = Describer()
    describer.describe(program.parameters)  # the shapes of inputs may list them in any order
    return _hash(describer.describe(program))


def _hash(text: str) -> str:
    return blake2b(text.encode(), digest_size=20).hexdigest()


@cache
def _fields(kind: type) -> tuple[str, ...]:
    return tuple(f.name for f in fields(kind) if f.name not in ("name", "line"))


@cache
def _describe_op(op: Op) -> str:
    ufunc = op.ufunc
    if ufunc is None or OPS.get(op.name) is op:
        return op.name
    # Two libraries may use one name. Code calls the loop by `op.name`, so that counts as well.
    origin = getattr(ufunc, "__module__", None), ufunc.__name__, ufunc.__doc__
    return _hash(ascii((op.name, op.output, origin, ufunc.signature, ufunc.types)))


class Describer:
    """Gives equal texts for what is equal but for its names, if each has a Describer of its own."""

    def __init__(self) -> None:
        self.names: list[Sym | Func] = []  # as they first appear
        self._known = dict(_AXIS_NAMES)
        self._count = 0

    def describe(self, value: Any) -> str:
        if isinstance(value, Expr):
            if value not in self._known:
                for node in postorder((value,), lambda e: e not in self._known):
                    self._known[node] = self._node(node)
            return self._known[value]
        if isinstance(value, tuple):
            return f"({','.join([self.describe(item) for item in value])})"
        if isinstance(value, Op):
            return _describe_op(value)
        if isinstance(value, Routine):
            return value.name
        if is_dataclass(value):
            return self._named(value) if hasattr(value, "name") else self._record(value)
        if isinstance(value, np.dtype):
            return value.char  # `long` and `longlong` are equal, but make arrays of other types
        if isinstance(value, frozenset):
            return self.describe(tuple(sorted(value)))
        if value is None or isinstance(value, int | str | Enum):
            return ascii(value)
        raise TypeError(f"a {type(value).__name__} has no digest")

    def _record(self, value: Any) -> str:
        kind: type = type(value)
        parts = tuple([getattr(value, name) for name in _fields(kind)])
        return _hash(kind.__name__ + self.describe(parts))

    def _named(self, value: Any) -> str:
        """Something with an identity of its own: a Func, Slot, Label or Register."""
        if value not in self._known:
            self._known[value] = self._numbered(self._record(value))
            if isinstance(value, Func):
                self.names.append(value)
        return self._known[value]

    def _numbered(self, text: str) -> str:
        self._count += 1
        return f"{text}#{self._count}"

    def _node(self, e: Expr) -> str:
        known = self._known
        if isinstance(e, Sym):
            self.names.append(e)
            return self._numbered(e.dtype.str)
        if isinstance(e, Const):
            return f"{e.dtype.str}={e.value.tobytes().hex()}"
        if isinstance(e, Poly):
            terms = [f"{c}*{'*'.join(sorted([known[a] for a in atoms]))}" for atoms, c in e.terms]
            return _hash("+".join(sorted(terms)))
        head: Op | Func | str = "choose"
        if isinstance(e, Apply | Read):
            head = e.op if isinstance(e, Apply) else e.func
        return _hash(f"{self.describe(head)}{e.dtype.str}({','.join([known[a] for a in e.args])})")
