"""One call, from its arguments to its Trace."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

from tracer.arrays.lazy import MetLazy, WithLazyArrays
from tracer.arrays.memmaps import MetMemmap, WithMemmaps
from tracer.dialect import Dialect, Recogniser, Switch
from tracer.effects import MayOverlap
from tracer.python import calls, equivalents, integers, operators, recipes, structure, unions
from tracer.python.objects import Function, Unread
from tracer.python.walker import PathEnded, Unroll, Walker
from tracer.stand_ins import check_stand_ins
from tracer.trace import Argument, Guard, Guards, History, Trace, Unsupported
from tracer.values import NotStatic


def trace_call(
    function: FunctionType,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    history: History,
    recognise: Recogniser | None = None,
) -> Trace:
    unrolled: set[ast.AST] = set()
    mixtures: dict[object, frozenset[type]] = {}
    by_reference: dict[object, frozenset[int]] = {}
    packed: set[object] = set()
    while_packed: Unsupported | None = None  # why tracing failed before all lists held references
    dialect: Dialect | None = None
    chose_dialect: tuple[Guard, ...] = ()  # a refusal holds only for calls that choose the same
    unstretched: Trace | None = None
    wasteful: Trace | None = None  # it is right, but its lists copy what they could refer to
    has_memmaps, allows_short = False, True
    lazy: MetLazy | None = None
    wary_lines: set[int] = set()
    while True:
        w = Walker(history, unrolled, recognise, dialect)
        if has_memmaps:
            w.arrays, w.builder.has_memmaps = WithMemmaps(), True
        if lazy:
            w.arrays = w.outside.lazy = WithLazyArrays(lazy, w.arrays, partial(_is_in_library, w))
        w.builder.stretches, w.mixtures = unstretched is not None, dict(mixtures)
        w.by_reference, w.packed, w.allows_short = dict(by_reference), packed, allows_short
        w.builder.effects.wary_lines = wary_lines
        try:
            result = _attempt(w, function, args, kwargs)
            if w.by_reference != by_reference:
                wasteful, by_reference = result, w.by_reference
            elif w.builder.stretches or not w.builder.should_stretch:
                return result
            else:
                unstretched = result
        except MayOverlap as doubt:
            wary_lines |= doubt.lines
        except MetMemmap:
            has_memmaps, chose_dialect = True, tuple(w.builder.guards)
        except MetLazy as met:
            lazy, chose_dialect = met.with_traceback(None), tuple(w.builder.guards)
        except Switch as switch:
            dialect, chose_dialect = switch.dialect, tuple(w.builder.guards)
        except Unsupported as error:
            if (w.mixtures, w.by_reference) != (mixtures, by_reference):
                mixtures, by_reference = w.mixtures, w.by_reference
                continue
            if w.has_short:
                allows_short = False
                continue
            if isinstance(error, Unroll) and error.loop and error.loop not in unrolled:
                unrolled.add(error.loop)
                continue
            if earlier := unstretched or wasteful:
                return earlier
            error.guards = Guards(len(args), tuple(kwargs), (*chose_dialect, *w.builder.guards))
            if not isinstance(error, Unroll | NotStatic):
                raise
            if while_packed or packed <= by_reference.keys():
                raise while_packed or error from None
            # References allow more than packing does, but unrolling gives faster code than either.
            while_packed = error
            by_reference = dict.fromkeys(packed, frozenset[int]()) | by_reference
            unrolled.clear()
        except RecursionError:
            raise Unsupported("limit: the code nests too deeply") from None
        finally:
            w.release()


def _attempt(
    w: Walker, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Trace:
    w.builder.python_operator = partial(_python_operator, w)
    with w.builder:
        if w.dialect:
            w.builder.array_type = w.dialect.array_type
            w.builder.guards += w.dialect.guards()
        callee = w.outside.read(function, w.outside.pin(function))
        if not isinstance(callee, Function):
            raise Unsupported("the callable is not a function of the user's")
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        labels = [*(*names, *["arg"] * len(args))[: len(args)], *kwargs]
        given = [
            Unread(v, Argument(k), True, labels[k]) for k, v in enumerate((*args, *kwargs.values()))
        ]
        named = dict(zip(kwargs, given[len(args) :], strict=True))
        with contextlib.suppress(PathEnded):
            recipes.leave_with(w, calls.call_function(w, callee, given[: len(args)], named))
        if w.builder.effects.stand_ins:
            kept = {entry.array.func for entry in w.collected.values()}
            check_stand_ins(tuple(w.builder.frame.statements), w.builder.effects, kept)
        if w.collected:
            from tracer.python.pile_copies import check_lists  # few traces need it

            check_lists(w, tuple(w.builder.frame.statements))
        result = w.builder.finish(len(args), tuple(kwargs))
    program = replace(result.program, body=structure.tidy(result.program.body))
    result = replace(result, program=program, dialect=w.dialect)
    return w.dialect.finish(result) if w.dialect else result


def _is_in_library(w: Walker) -> bool:
    return w.scope.call.home.value.__globals__ is vars(equivalents)


def _python_operator(w: Walker, function: Any, *operands: Any) -> Any:
    """For NumPy's functions, when they compute with Python numbers."""
    operation = operators.binary if len(operands) == 2 else operators.unary
    result = unions.single(w, operation(w, function, *operands))
    if isinstance(result, tuple):
        return tuple(integers.settled(w, item) for item in result)
    return integers.settled(w, result)
