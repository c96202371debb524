"""A trace's guards in words: which calls its code serves."""

from __future__ import annotations

import inspect
import re
import reprlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import FunctionType, MappingProxyType
from typing import Any, TypeGuard

import numpy as np

from tracer.ir import index
from tracer.ir.expr import Apply, Const, Expr, Func, Poly, Sym, conjuncts, is_op
from tracer.ir.printer import format_expr
from tracer.ir.rewrite import postorder, substitute
from tracer.traces.call_depth import levels_left
from tracer.traces.encodings import as_ticks, as_words
from tracer.traces.guards import (
    ArrayInput,
    Disjoint,
    Equals,
    Guard,
    Guards,
    HasLength,
    HasType,
    SameObject,
    ScalarInput,
)
from tracer.traces.sources import (
    Argument,
    Attribute,
    CellContents,
    Item,
    KeptObject,
    Source,
    Viewed,
)
from tracer.traces.trace import Trace

_HUGE = 10**9  # no user writes such a bound
_EXTENT_NAMES = "nmkpqrstuvw"
_MOST_VALUES = 8


def describe(function: FunctionType, trace: Trace) -> list[str]:
    """What a user could change between calls. Modules and helpers are guarded too."""
    names, checks = Names(function, trace.guards), trace.guards.checks
    encoded = _encoded_dtypes(checks)
    others = (g for g in checks if _base(getattr(g, "source", None)) not in encoded)
    values = list(dict.fromkeys(text for guard in others if (text := _value(guard, names))))
    if len(values) > _MOST_VALUES + 1:
        values[_MOST_VALUES:] = [f"and {len(values) - _MOST_VALUES} more values"]
    conditions = dict.fromkeys([*_conditions(trace, names), *_aliasing(checks, names)])
    fixed = {text.partition(" == ")[0] for text in conditions}
    letters = _extent_names(trace)
    arrays = _by_kind(
        (names.of(g.source), _array_kind(g, encoded.get(_base(g.source)), letters))
        for g in trace.guards.arrays
    )
    numbers = _by_kind(
        (names.of(g.source), f"any {encoded.get(_base(g.source), g.type.__name__)}")
        for g in checks
        if _is_users_number(g) and names.of(g.source) not in fixed
    )
    lines = [*arrays, "; ".join(numbers), ", ".join([*conditions, *values])]
    return [line for line in lines if line]


def _encoded_dtypes(checks: tuple[Guard, ...]) -> dict[object, Any]:
    """Of the dates and records, which the program takes as integers."""
    sources = (g.source for g in checks if isinstance(g, ArrayInput | ScalarInput))
    viewed = {s.base for s in sources if isinstance(s, Viewed) and s.view in (as_ticks, as_words)}
    tests = (g for g in checks if isinstance(g, Equals) and isinstance(g.value, np.dtype))
    return {_base(g.source): g.value for g in tests if _base(g.source) in viewed}


def _base(source: Source | None) -> object:
    match source:
        case Viewed(base) | Attribute(base, "dtype"):
            return base
    return source


def _is_users_number(guard: Guard) -> TypeGuard[ScalarInput]:
    return isinstance(guard, ScalarInput) and getattr(guard.source, "view", None) is not levels_left


def _by_kind(named: Iterable[tuple[str, str]]) -> list[str]:
    kinds: defaultdict[str, list[str]] = defaultdict(list)
    for name, kind in named:
        kinds[kind].append(name)
    return [f"{', '.join(own)}: {kind}" for kind, own in kinds.items()]


class Names:
    """How the user's source would spell each value."""

    def __init__(self, function: FunctionType, guards: Guards) -> None:
        code, count = function.__code__, guards.positional
        positional = list(code.co_varnames[: min(code.co_argcount, count)])
        rest = inspect.getargs(code).varargs or "args"
        positional += [f"{rest}[{k}]" for k in range(count - len(positional))]
        self._arguments = [*positional, *guards.keywords]
        cells = zip(function.__closure__ or (), code.co_freevars, strict=True)
        self._cells = {id(cell): name for cell, name in cells}

    def of(self, source: Source) -> str:
        match source:
            case Argument(position):
                return self._arguments[position]
            case CellContents(cell):
                return self._cells.get(id(cell), "<a helper's free variable>")
            case Item(KeptObject(dict()), str(name)):  # globals and builtins
                return name
            case Item(Attribute(KeptObject(FunctionType() as owner), "__defaults__"), int(k)):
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

    def is_on_argument(self, guard: Guard) -> bool:
        on_value = isinstance(guard, ArrayInput | ScalarInput | Equals | HasType)
        return on_value and isinstance(getattr(guard, "source", None), Argument)


def brief(value: object) -> str:
    return str(value) if isinstance(value, np.dtype | np.generic) else reprlib.repr(value)


def memory_order(func: Func) -> str:
    dims = [dim for dim, extent in enumerate(func.extents) if extent is not index.ONE]
    extents, strides = [func.extents[d] for d in dims], tuple(func.strides[d] for d in dims)
    if strides == index.dense_strides(extents):
        return "in C order"
    if strides == index.dense_strides(extents, range(len(dims))[::-1]):
        return "in F order"
    return "broadcast" if index.ZERO in strides else "strided"


def requirement(condition: Expr, trace: Trace, names: Names) -> str:
    """A condition on extents and numbers. If the reverse is required too, it is an equation."""
    spelled: dict[Sym, Expr] = {}
    for guard in trace.guards.checks:
        if isinstance(guard, ArrayInput):
            name = names.of(guard.source)
            spelled |= {n: Sym(f"{name}.shape[{d}]") for d, n in enumerate(guard.extents)}
        elif isinstance(guard, ScalarInput):
            spelled[guard.sym] = Sym(names.of(guard.source), guard.sym.dtype)
    text = "; ".join(format_expr(substitute(condition, spelled)).splitlines())
    if is_op(condition, "nonnegative") and _reverse(condition) in trace.program.requires:
        return " == ".join(
            sorted(text.rsplit(" >= ", 1), key=lambda side: side[0] in "-0123456789")
        )
    return re.sub(r"^(-?\d+) >= (.*)$", r"\2 <= \1", text) if " or " not in text else text


def _reverse(condition: Expr) -> Expr:
    return index.at_least(0, condition.args[0])


def _extent_names(trace: Trace) -> dict[Sym, Expr]:
    """Extents that have to be equal are one Sym, and so get one letter."""
    extents = [e for func in trace.program.inputs for e in func.extents]
    syms = [e for e in postorder(extents) if isinstance(e, Sym)]
    numbers = {g.sym for g in trace.guards.checks if isinstance(g, ScalarInput)}
    taken = {sym.name for sym in numbers}
    letters = [c for c in (*_EXTENT_NAMES, *(f"n{k}" for k in range(len(syms)))) if c not in taken]
    free = [sym for sym in syms if sym not in numbers]
    return {sym: Sym(letter) for sym, letter in zip(free, letters, strict=False)}


def _array_kind(guard: ArrayInput, encoded: Any, letters: dict[Sym, Expr]) -> str:
    extents, dtype = guard.func.extents, guard.dtype if encoded is None else encoded
    if dtype.names:
        extents, dtype = extents[:-1], f"records({', '.join(dtype.names)})"
    shape = ", ".join(format_expr(substitute(extent, letters)) for extent in extents)
    order = memory_order(guard.func)
    order = "" if order == "in C order" and len(extents) < 2 else f" {order}"
    return f"{dtype}[{shape}]{order}{', written' * guard.writeable}"


def _value(guard: Guard, names: Names) -> str:
    match guard:
        case HasLength(KeptObject(MappingProxyType())) | Equals(
            Attribute(KeptObject(type()), "__name__")
        ):
            return ""  # that a class stays as it is
        case Equals(source) | HasLength(source) if _is_a_librarys(source):
            return ""
        case Equals(source, value):
            text = f"{names.of(source)} == {brief(value)}"
        case HasLength(source, length):
            text = f"len({names.of(source)}) == {length}"
        case HasType(Argument() as source, kind):
            text = f"{names.of(source)}: {kind.__name__}"
        case _:
            return ""
    return "" if "defaults__" in text else text


def _is_a_librarys(source: Source) -> bool:
    """Nobody changes pi, or the tracer's own tables."""
    while isinstance(source, Item | Attribute):
        source = source.base
    scope = source.value if isinstance(source, KeptObject) and type(source.value) is dict else {}
    return f"{scope.get('__name__')}.".startswith(("math.", "numpy.", "tracer.python."))


def _aliasing(checks: tuple[Guard, ...], names: Names) -> Iterator[str]:
    for guard in checks:
        if isinstance(guard, SameObject) and guard.same:
            yield f"{names.of(guard.first)} is {names.of(guard.second)}"
    if any(isinstance(guard, Disjoint) for guard in checks):
        yield "no overlap with what is written"


def _conditions(trace: Trace, names: Names) -> Iterator[str]:
    """Those on numbers. The shapes show the rest, but for extents being large enough."""
    numbers = {g.sym for g in trace.guards.checks if _is_users_number(g)}
    shown: set[Expr] = set()
    for condition in (c for required in trace.program.requires for c in conjuncts(required)):
        on_numbers = not numbers.isdisjoint(condition.free)
        is_reverse = is_op(condition, "nonnegative") and _reverse(condition) in shown
        if on_numbers and not is_reverse and not _rules_out_overflow(condition):
            shown.add(condition)
            yield requirement(condition, trace, names)


def _rules_out_overflow(condition: Expr) -> bool:
    return any(
        (isinstance(e, Apply) and e.op.name.endswith(("isfinite", "isinf", "overflows")))
        or (isinstance(e, Const) and abs(e.value) >= _HUGE)
        or (isinstance(e, Poly) and any(abs(factor) >= _HUGE for _, factor in e.terms))
        for e in postorder((condition,))
    )
