"""Helpers that have a `functools.lru_cache`.

On arguments that are known ahead, the guards ask the real cache, so its very objects are used. On
others the helper is walked in line, if it is so plain that no cache could give another answer.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NoReturn

from tracer.arrays.values.scalars import Scalar, is_number
from tracer.ir.expr import Func
from tracer.ir.program import Allocate, For, Statement, Take, While
from tracer.ir.walk import exprs_of, operands_of, statements_in
from tracer.python.control import unions
from tracer.python.state.objects import Outside, Wide, is_constant, real_type
from tracer.python.state.scopes import Function
from tracer.python.state.walker import PathEnded, Walker
from tracer.traces.cached_calls import cached_result
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Viewed

CACHED = type(functools.cache(len))
_MOST_ARGUMENTS = 4  # that a call is traced for, since each makes code of its own


def call(w: Walker, cached: Outside, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    function = w.outside.attribute(cached, "__wrapped__")
    if not isinstance(function, Function):
        if "array_api_compat" not in str(getattr(function, "__module__", "")):
            _refuse("is no function of the user's")
        return w.call(function, args, kwargs)  # its answers never change
    if any(outer.home.value is function.value for outer in w.calls):
        _refuse("calls itself")
    given = [unions.narrow(w, w.outside.look(v)) for v in (*args, *kwargs.values())]
    are_ints = all(real_type(v) is int for v in given)
    if are_ints and not is_constant(tuple(given)):
        point = w.save()
        result, is_plain = _walked(w, function, given, kwargs)
        if is_plain and _is_of_numbers(w, result):
            return result
        w.restore(point)
    fixed = [_fixed(w, value, position) for position, value in enumerate(given)]
    point = w.save()
    _walked(w, function, fixed, kwargs)
    w.restore(point)
    named = tuple(zip(kwargs, fixed[len(args) :], strict=True))
    ask = functools.partial(cached_result, tuple(fixed[: len(args)]), named)
    source = w.cached_calls.setdefault((cached.source, repr(ask.args)), Viewed(cached.source, ask))
    try:
        return w.outside.read(ask(cached.value), source, False, function.value.__name__)
    except LookupError:
        _refuse("raises")


def _refuse(why: str) -> NoReturn:
    raise Unsupported(f"a function with a cache, which {why}", Why.CALL)


def _fixed(w: Walker, value: Any, position: object) -> Any:
    if is_constant(value):
        return value
    if type(value) is tuple:
        return tuple([_fixed(w, item, (position, k)) for k, item in enumerate(value)])
    if not isinstance(value, Scalar) or (known := w.builder.hint(value.expr)) is None:
        _refuse("is given what is known only at run time")
    keys = [("cached", w.site, position, k) for k in range(_MOST_ARGUMENTS)]
    if known != known or all(w.builder.history.differs(key, known.item()) for key in keys):
        raise Unsupported("the arguments of a cached function keep changing", Why.KEEPS_CHANGING)
    return value.type(w.builder.specialise(value.expr))


def _walked(w: Walker, function: Function, given: list[Any], names: Any) -> tuple[Any, bool]:
    """The result, and whether it came cheaply from the arguments alone. Refuses any effect."""
    mark, start = w.trail.mark(), len(w.builder.frame.statements)
    looks, changed_reads = w.outside.looks, w.changes.reads
    count = len(given) - len(names)
    try:
        result = w.call(function, given[:count], dict(zip(names, given[count:], strict=True)))
    except PathEnded:
        _refuse("raises")
    if set(w.trail.changes(mark)) - {w.objects_made} or w.changes.reads > changed_reads:
        _refuse("uses what the call changes")
    inside = list(statements_in(tuple(w.builder.frame.statements[start:])))
    if _reaches_out(inside):
        _refuse("uses arrays from outside")
    has_loops = any(isinstance(s, For | While) or getattr(s, "domain", ()) for s in inside)
    return result, w.outside.looks == looks and not has_loops


def _reaches_out(statements: Sequence[Statement]) -> bool:
    own = {s.func for s in statements if isinstance(s, Allocate | Take)}
    named = {x for s in statements for x in operands_of(s) if isinstance(x, Func)}
    return not own >= named.union(*(e.funcs for s in statements for e in exprs_of(s)))


def _is_of_numbers(w: Walker, value: Any) -> bool:
    return all(
        all(_is_of_numbers(w, item) for item in option)
        if type(option) is tuple
        else is_number(option) or type(option) is Wide
        for _, option in unions.options(w, value)
    )
