"""A trace's guards in words: which calls its code serves."""

from __future__ import annotations

import inspect
import reprlib
from types import FunctionType

from tracer.ir.expr import conjuncts, is_op
from tracer.ir.index import sub
from tracer.ir.printer import format_expr
from tracer.ir.program import Program
from tracer.trace import (
    Argument,
    ArrayInput,
    Attribute,
    CellContents,
    Disjoint,
    Equals,
    Guard,
    HasKeys,
    HasLength,
    HasType,
    Is,
    Item,
    Pinned,
    SameObject,
    ScalarInput,
    Source,
    Trace,
    Viewed,
)


def describe(function: FunctionType, trace: Trace) -> list[str]:
    names = _Names(function, trace)
    lines = [line for guard in trace.guards.checks if (line := _condition(guard, names))]
    lines = [line for line in lines if "defaults__" not in line]  # but not their values
    lines += _requirements(trace.program)
    watched = [names.of(g.source) for g in trace.guards.checks if isinstance(g, Is)]
    if visible := [name for name in dict.fromkeys(watched) if "__" not in name]:
        lines.append(f"these stay the same objects: {', '.join(visible)}")
    return list(dict.fromkeys(lines))


class _Names:
    """How the user's source would spell each value."""

    def __init__(self, function: FunctionType, trace: Trace) -> None:
        code, count = function.__code__, trace.guards.positional
        positional = list(code.co_varnames[: min(code.co_argcount, count)])
        rest = inspect.getargs(code).varargs or "args"
        positional += [f"{rest}[{k}]" for k in range(count - len(positional))]
        self._arguments = [*positional, *trace.guards.keywords]
        cells = zip(function.__closure__ or (), code.co_freevars, strict=True)
        self._cells = {id(cell): name for cell, name in cells}

    def of(self, source: Source) -> str:
        match source:
            case Argument(position):
                return self._arguments[position]
            case CellContents(cell):
                return self._cells.get(id(cell), "<a helper's free variable>")
            case Item(Pinned(dict()), str(name)):  # globals and builtins
                return name
            case Item(Attribute(Pinned(FunctionType() as owner), "__defaults__"), int(k)):
                named = owner.__code__.co_varnames[: owner.__code__.co_argcount]
                return named[-len(owner.__defaults__ or ()) :][k]
            case Item(Attribute(_, "__kwdefaults__"), str(name)):
                return name
            case Viewed(base):
                return self.of(base)
            case Item(base, key):
                return f"{self.of(base)}[{key!r}]"
            case Attribute(base, name):
                return f"{self.of(base)}.{name}"
        return getattr(source.value, "__name__", type(source.value).__name__)


def _condition(guard: Guard, names: _Names) -> str | None:
    match guard:
        case ArrayInput(source, dtype, extents, _, writeable, _):
            shape = ", ".join(sym.name for sym in extents)
            return f"{names.of(source)}: {dtype}[{shape}]{', written' if writeable else ''}"
        case ScalarInput(source, kind, _):
            return f"{names.of(source)}: any {kind.__name__}"
        case Equals(source, value):
            return f"{names.of(source)} == {reprlib.repr(value)}"
        case HasType(source, kind):
            return f"{names.of(source)}: {kind.__name__}"
        case HasLength(source, length):
            return f"len({names.of(source)}) == {length}"
        case HasKeys(source, keys):
            return f"list({names.of(source)}) == {reprlib.repr(list(keys))}"
        case SameObject(first, second, same):
            return f"{names.of(first)} is {'' if same else 'not '}{names.of(second)}"
        case Disjoint(first, second):
            return f"{names.of(first)} and {names.of(second)} do not overlap"
    return None


def _requirements(program: Program) -> list[str]:
    """The conditions on extents and strides. `a >= b` and `b >= a` are shown as one."""
    conditions = [c for required in program.requires for c in conjuncts(required)]
    nonnegative = {c.args[0] for c in conditions if is_op(c, "nonnegative")}
    lines, shown = [], set()
    for condition in conditions:
        text = format_expr(condition)
        if is_op(condition, "nonnegative") and sub(0, condition.args[0]) in nonnegative:
            if sub(0, condition.args[0]) in shown:
                continue
            shown.add(condition.args[0])
            text = " == ".join(text.rsplit(" >= ", 1))
        lines.append(text)
    return lines
