"""One call, from its arguments to its Trace."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

from tracer.arrays.memmaps import WithMemmaps
from tracer.arrays.values.scalars import NotStatic
from tracer.building import lone
from tracer.building.view_or_copy import check_view_or_copy
from tracer.python import equivalents
from tracer.python.containers import adoption, conversion, outside_items
from tracer.python.control import reading, unions
from tracer.python.exits import exporting, tidy, write_back
from tracer.python.interpret import calls, expressions, statements
from tracer.python.library import last_bits
from tracer.python.numbers import integers
from tracer.python.operations import crowds, lookup, operators
from tracer.python.state.objects import Outside, Unread
from tracer.python.state.scopes import Function
from tracer.python.state.variables import Variable
from tracer.python.state.walker import Approach, PathEnded, Restart, Unroll, Walker
from tracer.traces.dialect import Recogniser
from tracer.traces.effort import Meter
from tracer.traces.guards import Guard, Guards
from tracer.traces.refusals import Retry, Unsupported, Why
from tracer.traces.schemas import Schema
from tracer.traces.sources import Argument
from tracer.traces.trace import History, Trace

_ABOUT_ARRAYS = ("dialect", "has_memmaps", "lazy", "copies_lazy_views")


class Interpreter(Walker):
    evaluate = expressions.evaluate
    condition = expressions.condition
    assign = statements.assign
    call = calls.call
    operate = operators.binary
    truth = operators.truth
    plain = conversion.plain

    def adopt(self, outside: Outside) -> Variable:
        is_new = id(outside.value) not in self.changes.containers
        with self.premises.for_good():
            if is_new and id(outside.value) in self.approach.crowded:
                return crowds.adopt(self, outside)
            if (
                is_new
                and type(outside.value) is not list
                and outside_items.is_packed(self, outside)
            ):
                from tracer.python.operations import outside_containers  # few traces need it

                return outside_containers.adopt(self, outside)
            return adoption.adopt(self, outside)

    special_method = lookup.special_method
    usable = reading.usable


def trace_call(
    function: FunctionType,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    history: History,
    recognise: Recogniser | None,
    meter: Meter,
) -> Trace:
    schemas: dict[object, Schema] = {}
    attempts = partial(_trace_from, function, args, kwargs, history, recognise, meter)
    layouts: dict[type, Any] = {}
    try:
        try:
            return attempts(Approach(schemas=schemas, layouts=layouts))
        except Unsupported as error:
            if not layouts or error.raises or error.why in (Why.CALL, Why.UNPAID):
                raise
            schemas.clear()  # a few objects may be unrolled instead
            return replace(attempts(Approach(schemas=schemas)), answers=None)
    except Unsupported as error:
        # With loops unrolled, its containers may need no memory.
        if (schemas or layouts) and not error.raises and error.why is not Why.CALL:
            error.answers = None
            with contextlib.suppress(Unsupported):
                return replace(attempts(Approach()), answers=None)
        raise


def _trace_from(
    function: FunctionType,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    history: History,
    recognise: Recogniser | None,
    meter: Meter,
    first: Approach,
) -> Trace:
    approach = first
    packed: set[object] = set()
    while_packed: Unsupported | None = None  # why tracing failed before all lists held references
    chose_arrays: tuple[Guard, ...] = ()  # a refusal holds only for calls with such arrays too
    improvable: Trace | None = None  # it is right, but a later attempt should give better code
    while_looping: Unsupported | None = None  # why it failed before recursion was walked in line
    while True:
        w = _start(history, approach, recognise, meter)
        try:
            result = _attempt(w, function, args, kwargs)
            if w.premises.are_stale:
                approach = replace(approach)
            elif w.builder.should_broadcast_at_run_time and not approach.broadcasts_at_run_time:
                approach = replace(approach, broadcasts_at_run_time=True)
            else:
                return replace(result, answers=w.builder.answers() if approach is first else None)
            improvable = result
        except Restart:
            approach = replace(approach)
        except Retry as retry:
            approach = approach.changed(retry.changes)
            if retry.changes.keys() & _ABOUT_ARRAYS:
                chose_arrays = tuple(w.builder.guards)
        except Unsupported as error:
            if another := _another_approach(w, error):
                approach = another
                continue
            if improvable:
                return improvable
            error.guards = Guards(len(args), tuple(kwargs), (*chose_arrays, *w.builder.guards))
            error.answers = w.builder.answers() if approach is first else None
            if approach.recursive and error.why is not Why.CALL:
                while_looping = error
                approach = replace(approach, recursive={}, inlines_recursion=True)
                continue
            if not isinstance(error, Unroll | NotStatic):
                raise while_looping or error  # noqa: B904
            if while_packed or packed | w.packed <= approach.by_reference.keys():
                raise while_looping or while_packed or error from None
            # References allow more than packing does, but unrolling gives faster code than either.
            while_packed = error
            references = dict.fromkeys(packed | w.packed, frozenset[int]()) | approach.by_reference
            approach = replace(approach, by_reference=references, unrolled=frozenset())
        except RecursionError:
            if while_looping:
                raise while_looping from None
            raise Unsupported("limit: the code nests too deeply", Why.LIMIT) from None
        finally:
            packed |= w.packed
            w.release()


def _start(
    history: History, approach: Approach, recognise: Recogniser | None, meter: Meter
) -> Walker:
    w = Interpreter(history, approach, recognise, meter)
    if approach.has_memmaps:
        w.arrays, w.builder.has_memmaps = WithMemmaps(), True
    if approach.lazy:
        from tracer.arrays.lazy import WithLazyArrays  # only Dask needs it

        w.arrays = w.outside.lazy = WithLazyArrays(
            approach.lazy, approach.copies_lazy_views, w.arrays, partial(_is_in_library, w)
        )
    w.builder.broadcasts_at_run_time = approach.broadcasts_at_run_time
    w.builder.effects.may_overlap_lines = approach.may_overlap_lines
    return w


def _another_approach(w: Walker, error: Unsupported) -> Approach | None:
    """One that what the failed walk has learned suggests."""
    approach = w.approach
    if error.why is Why.UNPAID:
        return None
    if (changes := adoption.stale_reads(w)) or w.premises.are_stale:
        return approach.changed(changes)
    approach.lessons.clear()  # they may be of what has just failed
    if w.has_short:
        return replace(approach, allows_short=False)
    if isinstance(error, Unroll) and error.loop and error.loop not in approach.unrolled:
        return replace(approach, unrolled=approach.unrolled | {error.loop})
    if approach.crowded and not error.raises:
        return replace(approach, crowded=frozenset(), allows_crowds=False)
    if w.unboxed - approach.boxed and not error.raises and error.why is not Why.CALL:
        return replace(approach, boxed=approach.boxed | w.unboxed, unrolled=frozenset())
    return None


def _attempt(
    w: Walker, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Trace:
    w.builder.python_operator = partial(_python_operator, w)
    with w.builder:
        if w.approach.boxed:
            from tracer.python.containers import arena_inputs, arenas  # few traces need them

            w.arenas = arena_inputs.Inputs(arenas.Arenas(w)).owner
        w.prologue = w.builder.reserve()
        if w.dialect:
            w.builder.array_type = w.dialect.array_type
            w.builder.guards += w.dialect.guards()
        callee = w.outside.read(function, w.outside.keep(function))
        if not isinstance(callee, Function):
            raise Unsupported("the callable is not a function of the user's")
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        labels = [*(*names, *["arg"] * len(args))[: len(args)], *kwargs]
        given = [
            Unread(v, Argument(k), True, labels[k]) for k, v in enumerate((*args, *kwargs.values()))
        ]
        named = dict(zip(kwargs, given[len(args) :], strict=True))
        with contextlib.suppress(PathEnded):
            exporting.leave_with(w, calls.call_function(w, callee, given[: len(args)], named))
        if changes := adoption.stale_reads(w):
            raise Retry("a container is both read and changed", **changes)
        if w.arenas and w.arenas.have_inputs:
            w.arenas.inputs.finish()
        if w.premises.are_stale:
            raise Restart
        write_back.guard_identities(w)
        write_back.require_no_other_threads(w)
        if w.crowds:
            crowds.finish(w)
        outside_items.guard_inner_lists(w)
        w.builder.effects.confirm_unchanged()
        if w.builder.effects.view_or_copy:
            kept = {entry.array.func for entry in w.collected.values()}
            check_view_or_copy(tuple(w.builder.frame.statements), w.builder.effects, kept)
        if w.collected:
            from tracer.python.containers.list_aliasing import check_lists  # few traces need it

            check_lists(w, tuple(w.builder.frame.statements))
        result = w.builder.finish(len(args), tuple(kwargs))
    is_atomic = bool(write_back.targets(w) or w.skips_cleanup)
    program = replace(result.program, body=tidy.tidy(result.program.body), is_atomic=is_atomic)
    result = replace(result, program=program, dialect=w.dialect, changed=write_back.targets(w))
    if w.dialect:
        return w.dialect.finish(result)
    if w.is_straight and w.has_one_operation:
        result = replace(result, gains_if=lone.gains_if(program, w.gains_up_to))
    elif w.is_straight:
        result = replace(result, gains_if=lone.gains_beside_a_product(program))
    return result if w.outside.lazy else last_bits.with_exact_last_bits(result, w.builder.pythons)


def _is_in_library(w: Walker) -> bool:
    return w.scope.call.home.value.__globals__ is vars(equivalents)


def _python_operator(w: Walker, function: Any, *operands: Any) -> Any:
    """For NumPy's functions, when they compute with Python numbers."""
    operation = operators.binary if len(operands) == 2 else operators.unary
    result = unions.single(w, operation(w, function, *operands))
    if isinstance(result, tuple):
        return tuple(integers.settled(w, item) for item in result)
    return integers.settled(w, result)
